// Passes that turn a placement, a mask or a saved routing into ids for the dispatch that follows.
#pragma once

#include "ids.h"
#include "saved.h"

namespace moeshmem {

template <class Visit>
MOESHMEM_DEVICE void each_in_grid(u32 count, Visit visit) {
#pragma unroll 1
  for (u32 i = gpu::block_id() * gpu::block_size() + gpu::thread_id(); i < count;
       i += gpu::grid_size() * gpu::block_size()) {
    visit(i);
  }
}

// The dispatch fails the batch for this id, once the pass has said why.
MOESHMEM_DEVICE u32 refuse(const PassArgs& args, u32 fault, u32 pe, u32 token, i64 value) {
  report(args.fault_sink, fault, pe, token, value);
  return kBadId;
}

MOESHMEM_DEVICE bool is_lost(const PassArgs& args, u32 expert) {
  return expert < args.shape.experts && is_masked(*args.lane.state, owner_of(args.shape, expert));
}

// Tokens take an expert's replicas in turn, and each PE starts at another. Lost ones are passed
// over.
MOESHMEM_DEVICE u32 replica_for(const PassArgs& args, u32 token, u32 index) {
  const RawId id = load_id(args.ids, index);
  const u32 logical = id.expert(args.ids, args.logical);
  if (logical == kNone) return kNone;
  if (logical == kBadId)
    return refuse(args, kFaultLogicalID, args.logical, token, id.value(args.ids));
  const u32* replicas = reinterpret_cast<const u32*>(args.table) + logical * args.width;
  u32 count = 0;
  while (count < args.width && replicas[count] != kNone) ++count;
  u32 replica = kNone;
  for (u32 tried = 0; tried < count; ++tried) {
    replica = replicas[(token + args.context.me + tried) % count];
    if (!is_lost(args, replica)) break;
  }
  return replica < args.shape.experts
             ? replica
             : refuse(args, kFaultNoReplica, args.context.me, token, logical);
}

// In the rank layout, any expert of a PE takes a token there.
MOESHMEM_DEVICE u32 routed_id(const PassArgs& args, u32 token, u32 index) {
  const u32 k = index - token * args.shape.choices, me = args.context.me;
  if (args.op == kPassPlace) return replica_for(args, token, index);
  for (u32 i = k; args.ids.words && i < args.shape.top_k; i += args.shape.choices) {
    const RawId metadata = load_id(args.ids, token * args.shape.top_k + i);
    if (metadata.expert(args.ids, args.shape.experts) == kBadId)
      return refuse(args, kFaultBadID, me, token, metadata.value(args.ids));
  }
  if (args.op == kPassFilter) return load_id(args.ids, index).expert(args.ids, args.shape.experts);
  if (args.op == kPassMask) return args.table[index] ? first_expert(args.shape, k) : kNone;
  if (!is_saved_routing(args)) return index ? kNone : refuse(args, kFaultRouting, me, 0, 0);
  const u32 route = reinterpret_cast<const u32*>(saved_routes(args))[index];
  if (route == kNoRoute) return kNone;
  return args.by_expert ? route_target(route) : first_expert(args.shape, route_target(route));
}

// A workgroup takes whole tokens, so that it can count those that lose an expert.
MOESHMEM_DEVICE void route(const PassArgs& args) {
  const u32 choices = args.shape.choices,
            share = (args.tokens + gpu::grid_size() - 1) / gpu::grid_size();
  const u32 first = gpu::block_id() * share, end = gpu::min(args.tokens, first + share);
#pragma unroll 1
  for (u32 index = first * choices + gpu::thread_id(); index < end * choices;
       index += gpu::block_size()) {
    args.lane.routed[index] = routed_id(args, index / choices, index);
  }
  if (!args.shape.maskable) return;
  gpu::sync_block();
  for (u32 token = first + gpu::thread_id(); token < end; token += gpu::block_size()) {
    bool dropped = false;
    for (i32* id = args.lane.routed + token * choices;
         id < args.lane.routed + (token + 1) * choices; ++id) {
      if (is_lost(args, *id)) *id = -1, dropped = true;
    }
    if (dropped) gpu::add_relaxed(&args.lane.state->dropped, 1);
  }
}

}  // namespace moeshmem
