// Turns a placement, a mask or a handle into plain ids for the dispatch that follows, and drops
// those of excluded PEs.
#pragma once

#include "control.h"
#include "topk.h"

namespace moeshmem {

// Says why a token is unusable, and returns the id for which the dispatch then fails the batch.
MOESHMEM_DEVICE u32 reject(const PrologueArgs& args, u32 fault, u32 token, i64 value) {
  report_with(args.fault_sink, [&](Status& status) {
    status.fault = fault;
    status.pe = args.context.me;
    status.token = token;
    status.value = value;
    status.other = args.logical;
  });
  return kBadId;
}

// Says whether an expert lives on an excluded PE.
MOESHMEM_DEVICE bool is_lost(const PrologueArgs& args, u32 expert) {
  return expert < args.shape.experts && is_excluded(*args.slot.state, owner_of(args.shape, expert));
}

// Tokens take an expert's replicas in turn, and each PE starts at another. Lost ones are passed
// over.
MOESHMEM_DEVICE u32 replica_for(const PrologueArgs& args, u32 token, u32 index) {
  const RawId id = load_id(args.ids, index);
  const u32 logical = id.expert(args.ids, args.logical);
  if (logical == kNone) return kNone;
  if (logical == kBadId) return reject(args, kFaultLogicalID, token, id.value(args.ids));
  const u32* replicas = reinterpret_cast<const u32*>(args.table) + logical * args.width;
  u32 count = 0;
  while (count < args.width && replicas[count] != kNone) ++count;
  u32 replica = kNone;
  for (u32 tried = 0; tried < count; ++tried) {
    replica = replicas[(token + args.context.me + tried) % count];
    if (!is_lost(args, replica)) break;
  }
  return replica < args.shape.experts ? replica : reject(args, kFaultNoReplica, token, logical);
}

// Returns one choice's expert. By rank, any expert of a PE takes a token there.
MOESHMEM_DEVICE u32 routed_id(const PrologueArgs& args, u32 token, u32 index) {
  const u32 k = index - token * args.choices;
  if (args.op == kProloguePlace) return replica_for(args, token, index);
  for (u32 i = k; args.ids.words && i < args.shape.top_k; i += args.choices) {
    const RawId shown = load_id(args.ids, token * args.shape.top_k + i);
    if (shown.expert(args.ids, args.shape.experts) == kBadId)
      return reject(args, kFaultBadID, token, shown.value(args.ids));
  }
  if (args.op == kPrologueFilter)
    return load_id(args.ids, index).expert(args.ids, args.shape.experts);
  if (args.op == kPrologueMask) return args.table[index] ? first_expert(args.shape, k) : kNone;
  if (!is_handle(args, args.table)) return index ? kNone : reject(args, kFaultHandle, 0, 0);
  // An elastic batch's routes leave out what it lacked, which this one must report too.
  if (args.shape.elastic) {
    const u64 chosen = kHandleHeader + address_of(args.slot.chosen) - address_of(args.slot.batch);
    return reinterpret_cast<const u32*>(args.table + chosen)[index];
  }
  const u32 route = reinterpret_cast<const u32*>(args.table + handle_routes_at(args.shape))[index];
  if (route == kNoRoute) return kNone;
  return args.shape.by_expert ? route_target(route) : first_expert(args.shape, route_target(route));
}

// A workgroup takes whole tokens, so that it can count those that lose an expert.
MOESHMEM_DEVICE void prologue(const PrologueArgs& args) {
  const u32 choices = args.choices, share = (args.tokens + gpu::grid_size() - 1) / gpu::grid_size();
  const u32 first = gpu::block_id() * share, end = gpu::min(args.tokens, first + share);
#pragma unroll 1
  for (u32 index = first * choices + gpu::thread_id(); index < end * choices;
       index += gpu::block_size()) {
    u32 id = routed_id(args, index / choices, index);
    // An elastic exchange counts its losses in the combine.
    if (args.shape.elastic && is_lost(args, args.slot.chosen[index] = id)) id = kNone;
    args.slot.routed_ids[index] = id;
  }
  if (!args.shape.maskable || args.shape.elastic) return;
  gpu::sync_block();
  for (u32 token = first + gpu::thread_id(); token < end; token += gpu::block_size()) {
    bool dropped = false;
    for (i32* id = args.slot.routed_ids + token * choices;
         id < args.slot.routed_ids + (token + 1) * choices; ++id) {
      if (is_lost(args, *id)) *id = -1, dropped = true;
    }
    // The add orders nothing, as the host reads the count only between kernels.
    if (dropped) gpu::add_relaxed(&args.slot.state->dropped, 1);
  }
}

}  // namespace moeshmem
