// The receiving half of a dispatch across machines: await the messages, and take rows from them.
#pragma once

#include "dispatch.h"
#include "message.h"

namespace moeshmem {

// What the workgroup that waits for messages shares.
struct Arrivals {
  // Returns how many of a source's tokens are for the targets [first, end).
  MOESHMEM_DEVICE u32 tokens(u32 source, u32 first, u32 end) const {
    return headers[source] ? headers[source][end] - headers[source][first] : 0;
  }

  const u32* headers[kMaxPEs];  // null for a masked source
  u32 first_rows[kMaxExperts];  // of each expert, on its own PE
  u32 needed_rows[kMaxPEs];
  u32 dissenter, overflowed;  // the first PE of each kind, or kNone
};

MOESHMEM_DEVICE u64 message_flag(const InternodeDispatchArgs& args, u32 source) {
  const u32 gateway = args.internode.roads->from[source].gateway;
  // Pairs with post_messages.
  return gpu::load_acquire(
      &mailbox(args.batch, gateway, source).message[args.batch.lane.state->epoch % 2]);
}

MOESHMEM_DEVICE void await_messages(const InternodeDispatchArgs& args, Arrivals& arrivals,
                                    MultinodeFailure& failure) {
  const Context& ctx = args.batch.context;
  const u64 epoch = args.batch.lane.state->epoch, own_flag = message_flag(args, ctx.me);
  each_in_workgroup(ctx.pes, [&](u32 source) {
    arrivals.headers[source] = nullptr;
    args.internode.tally->arrived[source] = 0;
  });
  await_everyone(args.batch, failure, [&](u32 source) {
    const u64 flag = message_flag(args, source);
    if (!is_of_epoch(flag, epoch)) return false;
    arrivals.headers[source] = reinterpret_cast<const u32*>(message_from(args, source, epoch));
    args.internode.tally->arrived[source] = flag & kFlagRows;
    if (dissents(flag, own_flag)) __atomic_fetch_min(&arrivals.dissenter, source, __ATOMIC_RELAXED);
    return true;
  });
}

// Rows that the last batch used and this one does not get ids of -1 again.
MOESHMEM_DEVICE void count_by_rank(const InternodeDispatchArgs& args, const Arrivals& arrivals) {
  const DispatchArgs& batch = args.batch;
  const u32 me = batch.context.me, top_k = batch.shape.top_k;
  u32* counts = own_words(batch, batch.lane.counts);
  for (u32 source = gpu::wave_id(); source < batch.context.pes; source += gpu::block_waves()) {
    u32* ids = own_words(batch, batch.lane.land_ids) + source * batch.shape.max_tokens * top_k;
    const u32 rows = arrivals.tokens(source, me, me + 1), before = counts[source];
    for (u32 i = rows * top_k + gpu::lane_id(); i < before * top_k; i += gpu::kWave) ids[i] = kNone;
    gpu::sync_wave();
    if (!Wave{}.leads()) continue;
    counts[source] = batch.lane.state->owed[source] = rows;
    args.internode.inlets[source] = me * batch.shape.inbox_rows;
  }
}

// Every PE has every source's counts, so all see the same overflow.
MOESHMEM_DEVICE void lay_out_experts(const InternodeDispatchArgs& args, Arrivals& arrivals) {
  const Shape& shape = args.batch.shape;
  const u32 pes = args.batch.context.pes;
  each_in_workgroup(shape.experts, [&](u32 expert) {
    u32 total = 0;
#pragma unroll 8
    for (u32 source = 0; source < pes; ++source)
      total += arrivals.tokens(source, expert, expert + 1);
    arrivals.first_rows[expert] = room_for(shape, true, total);
  });
  gpu::sync_block();
  each_in_workgroup(pes, [&](u32 pe) {
    u32 rows = 0;
    for (u32 expert = first_expert(shape, pe); expert < first_expert(shape, pe + 1); ++expert) {
      const u32 room = arrivals.first_rows[expert];
      arrivals.first_rows[expert] = rows;
      rows += room;
    }
    arrivals.needed_rows[pe] = rows;
    if (rows > shape.capacity) __atomic_fetch_min(&arrivals.overflowed, pe, __ATOMIC_RELAXED);
  });
  gpu::sync_block();
}

// Finds where each source's tokens lie at one of this machine's experts.
MOESHMEM_DEVICE void locate_sources(const InternodeDispatchArgs& args, const Arrivals& arrivals,
                                    u32 expert) {
  const DispatchArgs& batch = args.batch;
  const Lane& lane = batch.lane;
  const u32 me = batch.context.me, share = expert_share(batch.shape, me);
  const u32 local = expert - first_expert(batch.shape, me), start = arrivals.first_rows[expert];
  u32 row = start;
#pragma unroll 4
  for (u32 source = 0; source < batch.context.pes; ++source) {
    const u32 rows = arrivals.overflowed == kNone ? arrivals.tokens(source, expert, expert + 1) : 0;
    if (source == me) lane.pull_rows[expert] = row;
    if (const Drop drop = args.internode.roads->from[source];
        args.internode.sums_first && drop.gateway == me) {
      args.internode.relayed[drop.slot * batch.shape.experts + expert] = row;
    }
    if (const u32 segment = source * share + local; local < share) {
      lane.segment_rows[segment] = row;
      lane.segment_lens[segment] = rows;
      if (lane.land_tokens) own_words(batch, lane.source_counts)[segment] = rows;
    }
    row += rows;
  }
  if (local >= share) return;
  own_words(batch, lane.counts)[local] = row - start;
  if (batch.counts) batch.counts[local] = row - start;
  own_words(batch, lane.offsets)[local] = arrivals.overflowed == kNone ? start : 0;
  if (batch.load && arrivals.dissenter == kNone)
    gpu::fetch_add_relaxed(&batch.load[local], row - start);
}

MOESHMEM_DEVICE void count_by_expert(const InternodeDispatchArgs& args, Arrivals& arrivals) {
  const DispatchArgs& batch = args.batch;
  const Context& ctx = batch.context;
  const Shape& shape = batch.shape;
  const u32 first = first_expert(shape, ctx.me), end = first_expert(shape, ctx.me + 1);
  // The last batch's rows lose their ids, and unpacking gives this one's theirs.
  for (u32 local = gpu::wave_id(); local < end - first; local += gpu::block_waves()) {
    u32* ids =
        own_words(batch, batch.lane.row_experts) + own_words(batch, batch.lane.offsets)[local];
    const u32 rows = own_words(batch, batch.lane.counts)[local];
    for (u32 i = gpu::lane_id(); i < rows; i += gpu::kWave) ids[i] = kNone;
  }
  lay_out_experts(args, arrivals);
  const u32 first_near = first_expert(shape, ctx.first);
  each_in_workgroup(first_expert(shape, ctx.first + ctx.near) - first_near,
                    [&](u32 i) { locate_sources(args, arrivals, first_near + i); });
  each_in_workgroup(ctx.pes, [&](u32 source) {
    batch.lane.state->owed[source] = arrivals.tokens(source, first, end);
    args.internode.inlets[source] =
        shape.inbox_rows ? ctx.me * shape.inbox_rows : arrivals.tokens(source, 0, first);
  });
}

// One workgroup calls.
MOESHMEM_DEVICE void locate_rows(const InternodeDispatchArgs& args, Arrivals& arrivals,
                                 MultinodeFailure& failure) {
  const DispatchArgs& batch = args.batch;
  LaneState& state = *batch.lane.state;
  if (state.broken || !state.pending) {
    return failure.raise(state.broken ? kFaultBroken : kFaultOrder, batch.context.me);
  }
  if (Workgroup{}.leads()) arrivals.dissenter = arrivals.overflowed = kNone;
  await_messages(args, arrivals, failure);
  if (failure.agreed()) return;
  gpu::pdl_trigger();
  if (args.internode.by_expert) {
    count_by_expert(args, arrivals);
  } else {
    count_by_rank(args, arrivals);
  }
  const u32 dissenter = arrivals.dissenter, overflowed = arrivals.overflowed;
  each_in_workgroup(overflowed == kNone ? 0 : batch.context.pes,
                    [&](u32 source) { args.internode.tally->arrived[source] = 0; });
  if (!Workgroup{}.leads()) return;
  state.pending = 0;
  const u32 pe = dissenter != kNone ? dissenter : overflowed;
  state.is_void = pe != kNone;
  if (pe == kNone) return;
  const u64 own_flag = message_flag(args, batch.context.me);
  report_void_batch(batch, state.epoch, own_flag, pe,
                    dissenter != kNone ? message_flag(args, pe) : own_flag,
                    dissenter != kNone ? 0 : arrivals.needed_rows[pe]);
}

// Copies a piece of an entry to each of this PE's rows that wants it. Lane k has the k-th route.
MOESHMEM_DEVICE void unpack_piece(const InternodeDispatchArgs& args, Tile& tile,
                                  const EntryCursor& at) {
  const DispatchArgs& batch = args.batch;
  const Lane& lane = batch.lane;
  const Shape& shape = batch.shape;
  const u32 me = batch.context.me, k = gpu::lane_id();
  const Entry entry(args.internode, message_from(args, at.source, lane.state->epoch), at.entry);
  const u32 route = k < args.internode.listed ? entry.routes()[k] : kNoRoute;
  const u32 target = route_target(route);
  const bool copies = Choice::first_to_hold(route) && pe_of_target(args, target) == me;
  const gpu::LaneMask all = gpu::ballot(copies);
  if (!all) return;

  u64 row = at.source * shape.max_tokens + route_place(route);
  if (args.internode.by_expert && copies) {
    const u32 segment = at.source * expert_share(shape, me) + target - first_expert(shape, me);
    row = lane.segment_rows[segment] + route_place(route);
  }
  tile.recycle();
  ReceivedPiece piece(batch, tile, at.piece);
  piece.fetch_row(entry.row());
  piece.fetch_scales(entry.scales());
  piece.store(row, copies, copies);
  if (at.piece != 0) return;
  if (copies && lane.land_tokens) {
    own_words(batch, args.internode.by_expert ? lane.row_tokens : lane.land_tokens)[row] =
        entry.token();
  }
  if (args.internode.by_expert) {
    if (copies) own_words(batch, lane.row_experts)[row] = target;
  } else if (const u64 listed = gpu::shuffle(row, gpu::first_bit(all)) * shape.top_k + k;
             k < shape.top_k) {
    own_words(batch, lane.land_ids)[listed] = entry.id(k);
    heap_at<float>(batch.context, me, lane.land_weights)[listed] = entry.weight(k);
  }
}

MOESHMEM_DEVICE void unpack_messages(const InternodeDispatchArgs& args, Tile& tile) {
  const DispatchArgs& batch = args.batch;
  if (batch.lane.state->broken) return;
  gpu::bulk_fence_global();
  each_entry_piece(
      batch.context.pes, batch.expand.count,
      [&](u32 source) { return args.internode.tally->arrived[source]; },
      [&](const EntryCursor& at) { unpack_piece(args, tile, at); });
  tile.recycle();
}

}  // namespace moeshmem
