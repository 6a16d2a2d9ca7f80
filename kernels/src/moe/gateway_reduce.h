// With sums_first, a gateway sums its machine's results for each record that it holds, and sends
// that one row. The token's PE then adds those partial sums.
#pragma once

#include "count.h"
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

MOESHMEM_DEVICE void sum_record(const InternodeCombineArgs& args, Tile& tile,
                                const RecordCursor& at) {
  const CombineArgs& call = args.call;
  const Internode& internode = args.internode;
  const bool by_expert = call.shape.by_expert;
  const Record record(internode, message_from(args, at.source, call.slot.state->epoch), at.record);
  const u32 k = gpu::lane_id();
  WeightedRoute own = {k < internode.listed ? record.routes()[k] : kNoRoute, 1};
  if (own.route != kNoRoute &&
      !is_near(call.context, pe_of_target(call.shape, by_expert, route_target(own.route))))
    own.route = kNoRoute;
  if (by_expert && own.route != kNoRoute) own.weight = record.weight(k);
  own = close_gaps(own);
  Term term;
  if (own.route != kNoRoute) {
    const u32* first_rows =
        internode.relayed_rows + internode.gateways->from[at.source].buffer * call.shape.experts;
    const ResultRows rows = locate_result(call, by_expert, own.route, at.source, first_rows);
    term = {pulled_result(call, rows.pe, rows.pulled), own.weight};
  }
  sum_slice(call, tile, term, at.fragment * call.sum.bytes,
            sums_for(args, at.source) + u64{at.record} * call.format.inbox_bytes);
}

MOESHMEM_DEVICE void sum_for_sources(const InternodeCombineArgs& args, Tile& tile) {
  if (combine_fault(args.call)) return;
  gpu::bulk_fence_global();
  each_record_fragment(
      args.call.context.pes, args.call.sum.count,
      [&](u32 source) { return rows_returned(args, source); },
      [&](const RecordCursor& at) { sum_record(args, tile, at); });
}

// One workgroup calls.
MOESHMEM_DEVICE void send_sums(const InternodeCombineArgs& args, MultinodeFailure& failure) {
  const Context& ctx = args.call.context;
  if (combine_fault(args.call)) return;
  check_for_aborts(args.call, failure);
  if (failure.agreed()) return;
  each_in_workgroup(ctx.pes, [&](u32 pe) {
    if (pe != ctx.me && args.internode.gateways->from[pe].pe == ctx.me)
      return_rows(args, failure, pe, sums_for(args, pe), rows_returned(args, pe));
  });
}

}  // namespace moeshmem
