// A combine across machines. A near PE's results are pulled. A remote one copies its run aside,
// where a caller that has given up cannot overwrite it, and puts it in the inbox of the tokens' PE.
// With sums_first, each gateway sends its machine's sums instead.
#pragma once

#include "message.h"

namespace moeshmem {

// Returns how many rows go from here to pe's inbox.
MOESHMEM_DEVICE u32 rows_returned(const InternodeCombineArgs& args, u32 pe) {
  const Context& ctx = args.batch.context;
  if (!args.internode.sums_first) return is_near(ctx, pe) ? 0 : args.batch.lane.state->owed[pe];
  return args.internode.roads->from[pe].gateway == ctx.me ? args.internode.tally->arrived[pe] : 0;
}

MOESHMEM_DEVICE u8* inbox_row(const CombineArgs& batch, u64 row) {
  return heap_at(batch.context, batch.context.me, batch.lane.inbox) +
         row * batch.shape.return_bytes;
}

MOESHMEM_DEVICE u8* sums_for(const InternodeCombineArgs& args, u32 pe) {
  const CombineArgs& batch = args.batch;
  if (pe == batch.context.me) return inbox_row(batch, pe * batch.shape.inbox_rows);
  return args.internode.returns + u64{args.internode.roads->from[pe].slot} *
                                      batch.shape.max_tokens * batch.shape.return_bytes;
}

// Waves take the rows of all the remote PEs' runs in turn. By rank, a row's weights follow it.
MOESHMEM_DEVICE void gather_returns(const InternodeCombineArgs& args) {
  const CombineArgs& batch = args.batch;
  const Shape& shape = batch.shape;
  const Lane& lane = batch.lane;
  if (refusal(batch)) return;  // send_returns says so
  const bool by_expert = args.internode.by_expert;
  const u32 me = batch.context.me, segments = by_expert ? expert_share(shape, me) : 1;
  u32 before = 0, next = gpu::grid_wave_id();
#pragma unroll 1
  for (u32 pe = 0; pe < batch.context.pes; ++pe) {
    const u32 end = before + rows_returned(args, pe);
#pragma unroll 1
    for (u32 segment = pe * segments; next < end; ++segment) {
      const u32 first = by_expert ? lane.segment_rows[segment] : pe * shape.max_tokens;
      const u32 rows = by_expert ? lane.segment_lens[segment] : end - before;
      for (; next < before + rows; next += gpu::grid_waves()) {
        const u64 row = first + next - before;
        u8* to = args.internode.returns + u64{next} * shape.return_bytes;
        Wave{}.copy(to, heap_at(batch.context, me, lane.results) + row * shape.result_bytes,
                    shape.result_bytes);
        if (const u32 k = gpu::lane_id(); !by_expert && k < shape.top_k) {
          reinterpret_cast<u32*>(to + shape.result_bytes)[k] =
              own_words(batch, lane.result_weights)[row * shape.top_k + k];
        }
      }
      before += rows;
    }
    before = end;
  }
}

// Each flag pairs with await_returns.
MOESHMEM_DEVICE void flag_returns(const InternodeCombineArgs& args, MultinodeFailure& failure,
                                  u32 pe, const u8* rows, u32 count) {
  const CombineArgs& batch = args.batch;
  const LaneState& state = *batch.lane.state;
  const u64 stride = batch.shape.return_bytes;
  put_with_flag(batch.context, failure, pe, batch.lane.inbox + args.internode.inlets[pe] * stride,
                rows, count * stride, &mailbox(batch, batch.context.me, batch.context.me).combined,
                combine_flag(state.epoch, state.round));
}

// One workgroup calls. With sums_first it tells only the near PEs, and waits for them.
MOESHMEM_DEVICE void send_returns(const InternodeCombineArgs& args, MultinodeFailure& failure) {
  const CombineArgs& batch = args.batch;
  const Context& ctx = batch.context;
  LaneState& state = *batch.lane.state;
  if (const u32 fault = refusal(batch)) return failure.raise(fault, ctx.me);
  if (Workgroup{}.leads()) {
    state.round = (state.round + 1) % (1 << kRoundBits);
    state.returning = 1;
  }
  gpu::sync_block();
  each_in_workgroup(ctx.pes, [&](u32 pe) {
    if (is_masked(state, pe) || (args.internode.sums_first && !is_near(ctx, pe))) return;
    u64 before = 0;
#pragma unroll 4
    for (u32 earlier = 0; earlier < pe; ++earlier) before += rows_returned(args, earlier);
    if (is_near(ctx, pe)) count_stores(ctx, pe, u64{state.owed[pe]} * batch.shape.result_bytes);
    flag_returns(args, failure, pe, args.internode.returns + before * batch.shape.return_bytes,
                 is_near(ctx, pe) ? 0 : state.owed[pe]);
  });
  if (args.internode.sums_first && !failure.agreed()) await_returns(args, failure, false, true);
}

// Returns a source's result on this machine. first_rows is by expert.
MOESHMEM_DEVICE const u8* near_result(const InternodeCombineArgs& args, u32 source,
                                      const u32* first_rows, u32 route) {
  const CombineArgs& batch = args.batch;
  const u32 target = route_target(route);
  const u64 row = args.internode.by_expert ? first_rows[target] : source * batch.shape.max_tokens;
  return heap_at(batch.context, pe_of_target(args, target), batch.lane.results) +
         (row + route_place(route)) * batch.shape.result_bytes;
}

// A term of weight 1 is exact, so one sum serves both layouts.
MOESHMEM_DEVICE void sum_piece(const CombineArgs& batch, Tile& tile, const Term& term, u32 piece,
                               u8* out) {
  const u32 bytes = batch.shape.output_bytes, begin = piece * batch.sum.bytes;
  const u32 end = gpu::min(begin + batch.sum.bytes, bytes);
  if (batch.shape.pack_results) {
    sum_packed_rows<true>(term, bytes / 2, begin / 2, end / 2, out);
  } else {
    sum_rows<true>(tile, term, begin, end, out, batch.evict);
  }
}

// A near PE that has timed out may have overwritten rows under a sum.
MOESHMEM_DEVICE void check_near_stayed(const CombineArgs& batch, MultinodeFailure& failure) {
  gpu::sync_block();
  each_in_workgroup(batch.context.near, [&](u32 i) {
    const u32 pe = batch.context.first + i;
    if (!is_masked(*batch.lane.state, pe) && peer_left(batch, pe)) failure.suspect(pe);
  });
}

// A gateway sums this machine's results for each entry of the messages that it holds.
MOESHMEM_DEVICE void sum_for_sources(const InternodeCombineArgs& args, Tile& tile) {
  const CombineArgs& batch = args.batch;
  if (refusal(batch)) return;
  gpu::bulk_fence_global();
  each_entry_piece(
      batch.context.pes, batch.sum.count, [&](u32 source) { return rows_returned(args, source); },
      [&](const EntryCursor& at) {
        const Entry entry(args.internode, message_from(args, at.source, batch.lane.state->epoch),
                          at.entry);
        const u32 k = gpu::lane_id(), slot = args.internode.roads->from[at.source].slot;
        Listing listing = {k < args.internode.listed ? entry.routes()[k] : kNoRoute, 1};
        if (listing.route != kNoRoute &&
            !is_near(batch.context, pe_of_target(args, route_target(listing.route)))) {
          listing.route = kNoRoute;
        }
        if (args.internode.by_expert && listing.route != kNoRoute) listing.weight = entry.weight(k);
        const auto [route, weight] = close_gaps(listing);
        const u32* first_rows = args.internode.relayed + slot * batch.shape.experts;
        const Term term = {
            route == kNoRoute ? nullptr : near_result(args, at.source, first_rows, route), weight};
        sum_piece(batch, tile, term, at.piece,
                  sums_for(args, at.source) + u64{at.entry} * batch.shape.return_bytes);
      });
}

// One workgroup calls.
MOESHMEM_DEVICE void send_sums(const InternodeCombineArgs& args, MultinodeFailure& failure) {
  const Context& ctx = args.batch.context;
  if (refusal(args.batch)) return;
  check_near_stayed(args.batch, failure);
  if (failure.agreed()) return;
  each_in_workgroup(ctx.pes, [&](u32 pe) {
    if (pe != ctx.me && args.internode.roads->from[pe].gateway == ctx.me)
      flag_returns(args, failure, pe, sums_for(args, pe), rows_returned(args, pe));
  });
}

// One workgroup calls. With no phase it only settles, as a resume must.
MOESHMEM_DEVICE void receive_returns(const InternodeCombineArgs& args, MultinodeFailure& failure) {
  LaneState& state = *args.batch.lane.state;
  u32 fault = args.batch.phases ? refusal(args.batch) : state.broken * kFaultBroken;
  if (!fault && args.batch.phases && !state.returning && !state.combined) fault = kFaultOrder;
  if (fault) return failure.raise(fault, args.batch.context.me);
  settle_returns(args, failure, args.batch.phases);
  if (failure.agreed() || !Workgroup{}.leads()) return;
  state.returning = 0;
  state.combined = args.batch.phases != 0;
}

MOESHMEM_DEVICE Term returned_term(const InternodeCombineArgs& args, u32 token) {
  const CombineArgs& batch = args.batch;
  const Internode& internode = args.internode;
  const bool by_expert = internode.by_expert && !internode.sums_first;
  const u32 at = token * batch.shape.choices + gpu::lane_id();
  Listing listing = {kNoRoute, 1};
  if (by_expert) {
    listing = LoadedListing<true>(batch, token).terms(batch, [&] { report_changed_id(batch, at); });
  } else if (gpu::lane_id() < batch.shape.choices) {
    listing.route = (internode.sums_first ? internode.partials : batch.lane.routes)[at];
  }
  const auto [route, weight] = close_gaps(listing);
  if (route == kNoRoute) return {};
  if (route == kChangedRoute) return {own_result(batch, 0), weight};
  const u32 target = route_target(route), pe = by_expert ? owner_of(batch.shape, target) : target;
  if (!internode.sums_first && is_near(batch.context, pe)) {
    return {near_result(args, batch.context.me, batch.lane.pull_rows, route), weight};
  }
  const u64 run = u64{pe} * batch.shape.inbox_rows + (by_expert ? batch.lane.push_rows[target] : 0);
  return {inbox_row(batch, run + route_place(route)), weight};
}

// Returns false if there was nothing to sum. receive_returns has then said why.
MOESHMEM_DEVICE bool sum_returns(const InternodeCombineArgs& args, MultinodeFailure& failure,
                                 Tile& tile) {
  const CombineArgs& batch = args.batch;
  // Only one thread's reading counts: another workgroup may be setting broken.
  if (Workgroup{}.from_leader(Workgroup{}.leads() ? refusal(batch) : 0)) return false;
  gpu::bulk_fence_global();
#pragma unroll 1
  for (u32 index = gpu::grid_wave_id(); index < batch.tokens * batch.sum.count;
       index += gpu::grid_waves()) {
    const u32 token = index / batch.sum.count;
    sum_piece(batch, tile, returned_term(args, token), index % batch.sum.count,
              batch.out + u64{token} * batch.shape.output_bytes);
  }
  check_near_stayed(batch, failure);
  return true;
}

}  // namespace moeshmem
