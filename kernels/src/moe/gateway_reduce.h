// With sums_first, a gateway sums its machine's results for each record that it holds, and sends
// that one row. The token's PE then adds those partial sums.
#pragma once

#include "control.h"
#include "count.h"
#include "relay.h"
#include "return_gateway.h"

namespace moeshmem {

// Finds the first row, at each of this machine's experts, of each source whose gateway this PE is.
MOESHMEM_DEVICE void locate_relayed_rows(const InternodeDispatchArgs& args,
                                         const CountTable<true>& table) {
  const DispatchArgs& call = args.call;
  const Context& ctx = call.context;
  const u32 first = first_expert(call.shape, ctx.first);
  each_in_workgroup(first_expert(call.shape, ctx.first + ctx.near) - first, [&](u32 i) {
    const u32 expert = first + i;
    u32 row = call.slot.first_rows[expert];
#pragma unroll 4
    for (u32 source = 0; source < ctx.me; ++source) row -= table.received(source, expert);
#pragma unroll 4
    for (u32 source = 0; source < ctx.pes; ++source) {
      if (const Gateway gateway = args.internode.gateways->from[source]; gateway.pe == ctx.me)
        args.internode.relayed_rows[gateway.buffer * call.shape.experts + expert] = row;
      row += table.received(source, expert);
    }
  });
}

MOESHMEM_DEVICE u8* sums_for(const InternodeCombineArgs& args, u32 pe) {
  const CombineArgs& call = args.call;
  if (pe == call.context.me) return pushed_result(call, pe, pe);
  return args.internode.send_buffer + u64{args.internode.gateways->from[pe].buffer} *
                                          call.shape.max_tokens * call.format.inbox_bytes;
}

// By rank, the sums of a record's weights follow its row. Lane k has the route of the k-th term.
MOESHMEM_DEVICE void sum_record_weights(const CombineArgs& call, u32 source, u32 route, u8* row) {
  const u32 top_k = call.shape.top_k, k = gpu::min(gpu::lane_id(), top_k - 1);
  float sum = 0;
  for (gpu::LaneMask rest = gpu::ballot(route != kNoRoute); rest; rest &= rest - 1) {
    const u32 term = gpu::shuffle(route, gpu::first_bit(rest));
    const u64 result = source * call.shape.max_tokens + route_index(term);
    sum += heap_at<float>(call.context, route_target(term),
                          call.slot.result_weights)[result * top_k + k];
  }
  if (gpu::lane_id() < top_k) reinterpret_cast<float*>(row + call.format.row_bytes)[k] = sum;
}

MOESHMEM_DEVICE void sum_record(const InternodeCombineArgs& args, Tile& tile,
                                const RecordCursor& at) {
  const CombineArgs& call = args.call;
  const Internode& internode = args.internode;
  const bool by_expert = call.shape.by_expert;
  const Relay relay(args, at.source);
  const u32 k = gpu::lane_id();
  WeightedRoute own = {k < internode.listed ? relay.route(at.record, k) : kNoRoute, 1};
  if (own.route != kNoRoute &&
      !is_near(call.context, pe_of_target(call.shape, by_expert, route_target(own.route))))
    own.route = kNoRoute;
  if (by_expert && own.route != kNoRoute) own.weight = relay.weight(at.record, k);
  own = close_gaps(own);
  Term term;
  if (own.route != kNoRoute) {
    const u32* first_rows =
        internode.relayed_rows + internode.gateways->from[at.source].buffer * call.shape.experts;
    const ResultRows rows = locate_result(call, by_expert, own.route, at.source, first_rows);
    term = {pulled_result(call, rows.pe, rows.pulled), own.weight};
  }
  u8* row = sums_for(args, at.source) + u64{at.record} * call.format.inbox_bytes;
  sum_slice(call, tile, term, at.fragment * call.sum.bytes, row);
  if (args.weighted && at.fragment == 0) sum_record_weights(call, at.source, own.route, row);
}

// The rows that one count in a gateway's flag stands for.
MOESHMEM_DEVICE u32 sum_unit(const Shape& shape) {
  return (shape.max_tokens + kSumUnits - 1) / kSumUnits;
}

// Some of a source's records. Each chunk but the last ends on a whole unit.
struct SumChunk {
  u32 first = 0, end = 0;
  bool last = false;
};

// Returns the chunk that leaves for a source in this pass. A short segment is one chunk.
MOESHMEM_DEVICE SumChunk chunk_for(const InternodeCombineArgs& args, u32 source) {
  if (source == args.call.context.me || !is_gateway_of(args, source)) return {};
  const u32 records = Relay(args, source).records(), unit = sum_unit(args.call.shape);
  const u32 chunks = gpu::max(1u, gpu::min(records / args.call.format.chunk_rows, args.passes));
  if (args.pass >= chunks) return {};
  const auto start_of = [&](u32 chunk) { return records * chunk / chunks / unit * unit; };
  const bool last = args.pass + 1 == chunks;
  return {start_of(args.pass), last ? records : start_of(args.pass + 1), last};
}

// Returns a PE that has sent no weights in this round, or kNone. It asks the PEs of which asks
// holds. The whole wave calls.
template <class Asks>
MOESHMEM_DEVICE u32 find_unweighted(const CombineArgs& call, Asks asks) {
  const SlotState& state = *call.slot.state;
  // The loads pair with send_results and send_sums, whose later flags have handed the words over.
  const auto rest = [&](u32 pe) {
    return gpu::load_relaxed(&mailbox(call, call.context.me, pe).weighted) ^
           combine_flag(state.epoch, state.round);
  };
  const u32 pe = find_pe(call.context,
                         [&](u32 pe) { return asks(pe) && !is_excluded(state, pe) && rest(pe); });
  return pe != kNone && rest(pe) <= kMaxPEs ? rest(pe) - 1 : pe;  // a gateway may have named it
}

// One workgroup calls, once the pass's chunks are summed. The flags pair with await_returns and
// await_sums.
MOESHMEM_DEVICE void send_sums(const InternodeCombineArgs& args, MultinodeFailure& failure) {
  const CombineArgs& call = args.call;
  const Context& ctx = call.context;
  check_for_aborts(call, failure);
  if (failure.agreed()) return;
  // A source hears from no other PE of this machine, so the word names any that has no weights.
  const u32 unweighted =
      args.weighted ? find_unweighted(call, [&](u32 pe) { return is_near(ctx, pe); }) : kNone;
  each_in_workgroup(ctx.pes, [&](u32 pe) {
    const SumChunk chunk = chunk_for(args, pe);
    if (!chunk.last && chunk.first == chunk.end) return;
    if (chunk.last && args.weighted) tell_weighted(call, failure, pe, unweighted + 1);
    return_rows(args, failure, pe, sums_for(args, pe) + u64{chunk.first} * call.format.inbox_bytes,
                chunk.first, chunk.end, chunk.last ? 0 : chunk.end / sum_unit(call.shape));
  });
}

// The grid sums chunk_of(source) for every source.
template <class ChunkOf>
MOESHMEM_DEVICE void sum_chunks(const InternodeCombineArgs& args, Tile& tile, ChunkOf chunk_of) {
  SumChunk chunk;
  each_record_fragment(
      args.call.context.pes, args.call.sum.count,
      [&](u32 source) {
        chunk = chunk_of(source);
        return chunk.end - chunk.first;
      },
      [&](const RecordCursor& at) {
        sum_record(args, tile, {at.source, chunk.first + at.record, at.fragment});
      });
}

// Sums one pass's chunks, which the last workgroup to finish then sends. This PE's own sums come
// last, as they need no network.
MOESHMEM_DEVICE void sum_for_sources(const InternodeCombineArgs& args, MultinodeFailure& failure,
                                     Tile& tile) {
  const CombineArgs& call = args.call;
  const u32 me = call.context.me;
  if (combine_fault(call)) return;  // send_results has said so
  gpu::bulk_fence_global();
  sum_chunks(args, tile, [&](u32 source) { return chunk_for(args, source); });
  gpu::sync_block();
  const bool last =
      Workgroup{}.leads() && last_to_arrive(&call.slot.state->sums_done, gpu::grid_size());
  if (Workgroup{}.from_leader(u32{last})) send_sums(args, failure);
  if (args.pass + 1 < args.passes) return;
  const SumChunk own = {0, Relay(args, me).records()};
  sum_chunks(args, tile, [&](u32 source) { return source == me ? own : SumChunk{}; });
}

// One workgroup waits for the partial sums of a pass's tokens, while later ones are on the
// network.
MOESHMEM_DEVICE void await_sums(const InternodeCombineArgs& args, MultinodeFailure& failure) {
  static MOESHMEM_SHARED u32 needed[kMaxPEs];  // rows from each gateway
  const CombineArgs& call = args.call;
  const SlotState& state = *call.slot.state;
  if (combine_fault(call) || !state.returning) return;  // the last pass says so
  each_in_workgroup(call.context.pes, [&](u32 pe) { needed[pe] = 0; });
  gpu::sync_block();
  const PassTokens tokens(args);
  each_in_workgroup((tokens.end - tokens.first) * call.choices, [&](u32 i) {
    // It orders nothing: a barrier follows.
    if (const u32 route = args.internode.partial_routes[tokens.first * call.choices + i];
        route != kNoRoute)
      __atomic_fetch_max(&needed[route_target(route)], route_index(route) + 1, __ATOMIC_RELAXED);
  });
  gpu::sync_block();
  await_returns(args, failure, true, [&](u32 pe) {
    // Pairs with send_sums.
    const u64 units = gpu::load_acquire(&mailbox(call, call.context.me, pe).combined) ^
                      combine_flag(state.epoch, state.round);
    return needed[pe] > (units <= kSumUnits ? units * sum_unit(call.shape) : 0);
  });
}

// Follows a combine, and adds the weights that each machine has sent behind its sums.
MOESHMEM_DEVICE void sum_partial_weights(const InternodeCombineArgs& args) {
  const CombineArgs& call = args.call;
  const Context& ctx = call.context;
  const bool failed = combine_fault(call);
  const u32 top_k = call.shape.top_k,
            unweighted =
                find_unweighted(call, [&](u32 pe) { return !failed && returns_here(args, pe); });
  if (unweighted != kNone && gpu::block_id() == 0 && Workgroup{}.leads())
    report(call.fault_sink, kFaultUnweighted, unweighted);
  const u32 terms = failed || unweighted != kNone ? 0 : call.choices;
  each_in_grid(call.tokens * top_k, [&](u32 index) {
    const u32* routes = args.internode.partial_routes + index / top_k * call.choices;
    float sum = terms ? 0 : __builtin_nanf("");
    for (u32 i = 0; i < terms && routes[i] != kNoRoute; ++i) {
      const u8* row = pushed_result(call, ctx.me, route_target(routes[i]), route_index(routes[i]));
      sum += reinterpret_cast<const float*>(row + call.format.row_bytes)[index % top_k];
    }
    args.weight_sums[index] = sum;
  });
}

// One workgroup calls ahead of a resume. It waits for any results that are still landing, and loads
// the handle's relays.
MOESHMEM_DEVICE void prepare_resume(const InternodeControlArgs& args, MultinodeFailure& failure) {
  const ControlArgs& call = args.call;
  SlotState& state = *call.slot.state;
  if (state.broken) return failure.raise(kFaultBroken, call.context.me);
  settle_returns(args, failure, false);
  if (failure.agreed()) return;
  if (args.internode.sums_first && is_handle(call, call.handle)) copy_relays<false>(args);
  if (Workgroup{}.leads()) state.returning = state.combined = 0;
}

}  // namespace moeshmem
