// Sends results back in a job of several machines. Near PEs pull theirs. A remote PE's are first
// copied to the send buffer, where a caller that has given up cannot overwrite them.
#pragma once

#include "combine.h"
#include "losses.h"
#include "message.h"

namespace moeshmem {

// Says whether source has posted its next message after fewer rounds than this PE has made.
template <class Args>
MOESHMEM_DEVICE bool has_skipped(const Args& args, u32 source) {
  const SlotState& state = *args.call.slot.state;
  // Pairs with post_messages. It hands nothing over, so it needs no order.
  const u64 flag = gpu::load_relaxed(message_flag(args, source, state.epoch + 1));
  return has_message(flag, state.epoch + 1) && ((flag >> kFlagArrivalShift) - state.round) & 0x80;
}

// Says whether a PE sends results here. All do, unless gateways sum them first.
template <class Args>
MOESHMEM_DEVICE bool returns_here(const Args& args, u32 pe) {
  const GatewayTable& gateways = *args.internode.gateways;
  return !args.internode.sums_first || is_near(args.call.context, pe) ||
         gateways.to[gateways.machine_of[pe]].pe == pe;
}

// Waits for the last round of results from each PE, for as long as awaits(pe) holds. A round that
// was declined fails only a caller that needs the results.
template <class Args, class Awaits>
MOESHMEM_DEVICE void await_returns(const Args& args, MultinodeFailure& failure, bool needed,
                                   Awaits awaits) {
  const Context& ctx = args.call.context;
  const SlotState& state = *args.call.slot.state;
  const u64 flag = combine_flag(state.epoch, state.round);
  await_all(args.call, failure, [&](u32 pe) {
    if (!awaits(pe)) return true;
    // Pairs with return_rows.
    if (has_begun(gpu::load_acquire(&mailbox(args.call, ctx.me, pe).combined), flag)) return true;
    if (u32 at_fault; has_declined(args.call, pe, flag, at_fault)) {
      if (needed) failure.raise_if_first(kFaultDeclined, at_fault);
      return true;
    }
    if (!has_skipped(args, pe)) return false;
    failure.raise(kFaultSkipped, pe);
    return true;
  });
}

// Waits for them if no call has yet. Even a dispatch must, as they may still be landing where the
// next batch's will.
template <class Args>
MOESHMEM_DEVICE void settle_returns(const Args& args, MultinodeFailure& failure, bool needed) {
  if (args.call.slot.state->returning)
    await_returns(args, failure, needed, [&](u32 pe) { return returns_here(args, pe); });
}

// Returns how many of this PE's results go to pe's inbox, if no gateway sums them.
MOESHMEM_DEVICE u32 rows_returned(const InternodeCombineArgs& args, u32 pe) {
  return is_near(args.call.context, pe) ? 0 : args.call.slot.batch->receive_counts[pe];
}

// Returns where a remote PE's results lie in the send buffer, after that many rows for others.
// Those for a masked PE may go on leaving for ever, so in an elastic exchange each has its own
// rows.
MOESHMEM_DEVICE u8* rows_to_send(const InternodeCombineArgs& args, u32 pe, u64 before) {
  const CombineArgs& call = args.call;
  return args.internode.send_buffer +
         (call.shape.elastic ? pe * call.slot.inbox_stride : before * call.format.inbox_bytes);
}

// The waves take the rows for all remote PEs in turn. By rank, each row's weights follow it. An
// elastic exchange pulls nothing, so there a near PE's rows go straight to its inbox.
MOESHMEM_DEVICE void fill_send_buffer(const InternodeCombineArgs& args) {
  const CombineArgs& call = args.call;
  const Shape& shape = call.shape;
  if (combine_fault(call)) return;  // send_results says so
  u32 before = 0, next = gpu::grid_wave_id();
#pragma unroll 1
  for (u32 pe = 0; pe < call.context.pes; ++pe) {
    if (shape.elastic && is_excluded(*call.slot.state, pe)) continue;
    const bool stores = shape.elastic && is_near(call.context, pe);
    const u32 end =
        before + (stores ? call.slot.batch->receive_counts[pe] : rows_returned(args, pe));
    u8* segment =
        stores ? pushed_result(call, pe, call.context.me) : rows_to_send(args, pe, before);
#pragma unroll 1
    for (; next < end; next += gpu::grid_waves()) {
      const u64 row = row_of_result(call, shape.by_expert, pe, next - before);
      u8* to = segment + u64{next - before} * call.format.inbox_bytes;
      Wave{}.copy(to, own_result(call, row), call.format.row_bytes);
      if (const u32 k = gpu::lane_id(); !shape.by_expert && k < shape.top_k) {
        reinterpret_cast<u32*>(to + call.format.row_bytes)[k] =
            own_words(call, call.slot.result_weights)[row * shape.top_k + k];
      }
    }
    before = end;
  }
}

// Like put_with_flag, for a remote PE whose GPU alone reads the bytes and the word. A network card
// may then write that word itself, with no flush.
MOESHMEM_DEVICE void put_for_owner(const Context& ctx, MultinodeFailure& failure, u32 pe,
                                   u64 offset, const u8* src, u64 bytes, u64* word, u64 value) {
  const u64 at = address_of(detail::peer_address(ctx, word, pe));
  const sdma::Slot flag = sdma::word(kAtomicSet + kWordForOwner, sizeof(u64), at, value, 0, 0);
  u8* dst = heap_at(ctx, ctx.me, offset);
  const bool in_place = bytes && detail::sends_in_place(ctx, src, bytes, pe);
  const auto submit = [&] {
    return in_place ? sdma::submit_copy(ctx, pe, detail::peer_address(ctx, dst, pe), src, bytes,
                                        true, flag)
                    : sdma::submit(ctx, pe, 1, [&](u32) { return flag; });
  };
  const bool staged = in_place || !bytes || put_nbi(ctx, Thread{}, dst, src, bytes, pe);
  if (!staged || !detail::on_leader(ctx, Thread{}, pe, submit)) failure.raise(kFaultQueue, pe);
}

// Puts rows as [first, end) of pe's inbox, and raises the flag behind them, which pairs with
// await_returns. units is 0 unless more will follow.
MOESHMEM_DEVICE void return_rows(const InternodeCombineArgs& args, MultinodeFailure& failure,
                                 u32 pe, const u8* rows, u32 first, u32 end, u32 units = 0) {
  const CombineArgs& call = args.call;
  const SlotState& state = *call.slot.state;
  const u64 stride = call.format.inbox_bytes;
  const bool pushed = call.shape.elastic && call.slot.batch->receive_counts[pe];
  const u64 region = call.slot.inbox + call.context.me * call.slot.inbox_stride;
  u64* word = &mailbox(call, call.context.me, call.context.me).combined;
  const u64 flag = combine_flag(state.epoch, state.round) | (pushed ? kResultsPushed : 0) | units;
  if (is_near(call.context, pe)) {  // which pulls its rows, or has had them stored
    if (!signal(call.context, word, flag, kSignalSet, pe)) failure.raise(kFaultQueue, pe);
    return;
  }
  put_for_owner(call.context, failure, pe,
                region + (args.internode.inbox_offsets[pe] + first) * stride, rows,
                (end - first) * stride, word, flag);
}

// Says that this round's results have weights, ahead of their flag. named is 0, or one more than a
// PE that has none. The word pairs with find_unweighted.
MOESHMEM_DEVICE void tell_weighted(const CombineArgs& call, MultinodeFailure& failure, u32 pe,
                                   u32 named) {
  const SlotState& state = *call.slot.state;
  u64* word = &mailbox(call, call.context.me, call.context.me).weighted;
  const u64 value = combine_flag(state.epoch, state.round) | named;
  if (is_near(call.context, pe)) return tell<false>(call.context, pe, word, value);
  put_for_owner(call.context, failure, pe, 0, nullptr, 0, word, value);
}

// One workgroup calls. With sums_first it tells only the near PEs, and waits for them.
MOESHMEM_DEVICE void send_results(const InternodeCombineArgs& args, MultinodeFailure& failure) {
  const CombineArgs& call = args.call;
  const Context& ctx = call.context;
  SlotState& state = *call.slot.state;
  if (const u32 fault = combine_fault(call)) return failure.raise(fault, ctx.me);
  if (Workgroup{}.leads()) {
    state.round = (state.round + 1) % (1 << kRoundBits);
    state.returning = 1;
  }
  gpu::sync_block();
  each_in_workgroup(ctx.pes, [&](u32 pe) {
    if (is_excluded(state, pe) || (args.internode.sums_first && !is_near(ctx, pe))) return;
    u64 before = 0;
#pragma unroll 4
    for (u32 earlier = 0; earlier < pe; ++earlier) before += rows_returned(args, earlier);
    const u32 rows = call.slot.batch->receive_counts[pe];
    if (is_near(ctx, pe)) count_stores(ctx, pe, u64{rows} * call.format.row_bytes);
    if (args.weighted) tell_weighted(call, failure, pe, 0);
    return_rows(args, failure, pe, rows_to_send(args, pe, before), 0, rows_returned(args, pe));
  });
  if (args.internode.sums_first && !failure.agreed())
    await_returns(args, failure, true, [&](u32 pe) { return is_near(ctx, pe); });
}

// One workgroup calls.
MOESHMEM_DEVICE void receive_results(const InternodeCombineArgs& args, MultinodeFailure& failure) {
  SlotState& state = *args.call.slot.state;
  u32 fault = combine_fault(args.call);
  if (!fault && !state.returning && !state.combined) fault = kFaultOrder;
  if (fault) return failure.raise(fault, args.call.context.me);
  settle_returns(args, failure, true);
  if (failure.agreed()) return;
  if (args.call.shape.elastic) {
    // A live PE has no results if its gateway was lost with this PE's message.
    report_losses(args.call, [&](u32 pe) {
      // Pairs with return_rows. The wait has acquired it.
      return gpu::load_relaxed(&mailbox(args.call, args.call.context.me, pe).combined) &
             kResultsPushed;
    });
  }
  if (!Workgroup{}.leads()) return;
  state.returning = 0;
  state.combined = 1;
}

// Returns this lane's term of a token's sum. A gateway's partial sum is routed like a result by
// rank.
MOESHMEM_DEVICE Term returned_term(const InternodeCombineArgs& args, u32 token) {
  const CombineArgs& call = args.call;
  const bool sums_first = args.internode.sums_first,
             by_expert = call.shape.by_expert && !sums_first;
  const u32 me = call.context.me, at = token * call.choices + gpu::lane_id();
  WeightedRoute own = {kNoRoute, 1};
  if (by_expert) {
    own = LoadedRoutes<true>(call, token).terms(call, [&] { report_changed_id(call, at); });
  } else if (gpu::lane_id() < call.choices) {
    own.route = (sums_first ? args.internode.partial_routes : call.slot.routes)[at];
  }
  if (own.route == kNoRoute) return {};
  if (own.route == kChangedRoute) return {own_result(call, 0), own.weight};
  const ResultRows rows = locate_result(call, by_expert, own.route, me, call.slot.first_rows);
  const bool pulled = !sums_first && !call.shape.elastic && is_near(call.context, rows.pe);
  return {pulled ? pulled_result(call, rows.pe, rows.pulled)
                 : pushed_result(call, me, rows.pe, rows.pushed),
          own.weight};
}

// A term of weight 1 is exact, so one weighted sum serves both groupings.
MOESHMEM_DEVICE void sum_slice(const CombineArgs& call, Tile& tile, const Term& term, u32 begin,
                               u8* out) {
  const u32 bytes = call.format.output_bytes, end = gpu::min(begin + call.sum.bytes, bytes);
  if (call.format.codec == kCodecFP8) {
    sum_packed_rows<true>(term, bytes / 2, begin / 2, end / 2, out);
  } else {
    sum_rows<true>(tile, term, begin, end, out, call.evict);
  }
}

// The tokens that one pass of a receive sums.
struct PassTokens {
  MOESHMEM_DEVICE explicit PassTokens(const InternodeCombineArgs& args)
      : first(args.call.tokens * args.pass / args.passes),
        end(args.call.tokens * (args.pass + 1) / args.passes) {}
  u32 first, end;
};

// Returns false if there was nothing to sum. receive_results has then said why.
MOESHMEM_DEVICE bool reduce_returns(const InternodeCombineArgs& args, MultinodeFailure& failure,
                                    Tile& tile) {
  const CombineArgs& call = args.call;
  // Only one thread's reading counts: another workgroup may be setting broken.
  if (Workgroup{}.from_leader(Workgroup{}.leads() ? combine_fault(call) : 0)) return false;
  gpu::bulk_fence_global();
  const PassTokens tokens(args);
#pragma unroll 1
  for (u32 index = tokens.first * call.sum.count + gpu::grid_wave_id();
       index < tokens.end * call.sum.count; index += gpu::grid_waves()) {
    const Slice slice(call, index);
    const Term term = returned_term(args, slice.token);
    const u64 first = u64{slice.token} * call.format.output_bytes;
    if (call.bias || call.second_bias || call.float32) {
      const u32 end = gpu::min(slice.begin + call.sum.bytes, call.format.output_bytes);
      sum_rows_directly<true>(term, slice.begin, end, BiasedOutput{call, first});
    } else {
      sum_slice(call, tile, term, slice.begin, call.out + first);
    }
  }
  check_for_aborts(call, failure);
  return true;
}

}  // namespace moeshmem
