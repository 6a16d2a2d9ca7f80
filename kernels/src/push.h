// The sending half of a combine. A long run of results is pushed as packets into
// its token owner's inbox. Any other stays put, and the owner pulls it.
#pragma once

#include "failure.h"

namespace moeshmem {

// Both ends of a link know a run's length, so they agree.
template <bool kPackets>
MOESHMEM_DEVICE bool is_pushed(const CombineArgs& args, u32 pe, u32 rows) {
  return kPackets && (args.context.packet_links >> pe & 1) && rows >= args.shape.min_push_rows &&
         rows <= args.shape.inbox_rows;
}

// The workgroup copies rows [first, first + rows) of pe's run to buffer.
template <bool kExpert>
MOESHMEM_DEVICE void gather_results(const CombineArgs& args, u32 pe, u32 first, u32 rows,
                                    u8* buffer) {
  const u32 me = args.context.me, segments = kExpert ? expert_share(args.shape, me) : 1;
  const u64 row_bytes = args.shape.result_bytes;
  const u8* results = heap_at(args.context, me, args.lane.results);
  for (u32 i = 0, at = 0; i < segments && at < first + rows; ++i) {
    const u32 row =
        kExpert ? args.lane.segment_rows[pe * segments + i] : pe * args.shape.max_tokens;
    const u32 length = kExpert ? args.lane.segment_lens[pe * segments + i] : first + rows;
    const u32 begin = gpu::max(at, first), end = gpu::min(at + length, first + rows);
    if (begin < end) {
      detail::copy_units<Vec16, 4>(
          gpu::thread_id(), gpu::block_size(), buffer + (begin - first) * row_bytes,
          results + (row + begin - at) * row_bytes, (end - begin) * row_bytes);
    }
    at += length;
  }
}

// Workgroups take chunks in turn. Returns the PE whose queue stalled, or kNone.
template <bool kExpert>
MOESHMEM_DEVICE u32 push_results(const CombineArgs& args) {
  const Context& ctx = args.context;
  const Shape& shape = args.shape;
  const u64 row_bytes = shape.result_bytes;
  const u8* results = heap_at(ctx, ctx.me, args.lane.results);
  // By rank, a run is contiguous already.
  const bool in_place = !kExpert && sdma::reaches(ctx, results, row_bytes * shape.capacity);
  u32 chunk = gpu::block_id();
  for (u32 step = 1; step <= ctx.pes; ++step) {
    const u32 pe = (ctx.me + step) % ctx.pes, run = args.lane.state->owed[pe];
    if (!is_pushed<true>(args, pe, run)) continue;
    u8* inbox = heap_at(ctx, pe, args.lane.inbox) + ctx.me * row_bytes * shape.inbox_rows;
    // Half a staging buffer, since the last chunk may be nearly twice as long.
    const Chunks chunks =
        in_place ? Chunks(run, run)
                 : Chunks(run, shape.min_push_rows, kStagingSlotBytes / 2 / shape.result_bytes);
    for (; chunk < chunks.count; chunk += gpu::grid_size()) {
      const u32 first = chunks.first_row(chunk), rows = chunks.length(chunk);
      bool ok = true;
      if (!in_place) {
        ok = sdma::submit_staged(
            ctx, Workgroup{}, pe, inbox + first * row_bytes, rows * row_bytes,
            [&](u8* buffer) { gather_results<kExpert>(args, pe, first, rows, buffer); });
      } else {
        const u8* src = results + pe * row_bytes * shape.max_tokens;
        if (Workgroup{}.leads()) ok = sdma::submit_copy(ctx, pe, inbox, src, rows * row_bytes);
        ok = Workgroup{}.from_leader(ok);
      }
      if (!ok) return pe;
    }
    chunk -= chunks.count;
  }
  return kNone;
}

// Tells each PE that its results are ready. That also releases the lane's rows.
template <bool kExpert, bool kPackets>
MOESHMEM_DEVICE void send_results(const CombineArgs& args, Failure& failure, u64 flag, u64 masked) {
  const Context& ctx = args.context;
  LaneState& state = *args.lane.state;
  const u32 pe = gpu::thread_id();
  const bool pushed = kPackets && pe < ctx.pes && is_pushed<kPackets>(args, pe, state.owed[pe]);
  // Each flag pairs with await_results. It may find an older flag still in the queue.
  const auto announce = [&] {
    u64* word = &mailbox(args, pe, ctx.me).combined;
    const bool in_gpu_memory = ctx.atomic_links >> pe & 1;
    if (!pushed && in_gpu_memory && (!kPackets || sdma::idle(ctx, pe)))
      return gpu::store_after_kernels(word, flag);
    if (!kPackets) return gpu::store_release(word, flag);
    if (!flag_behind_packets(args, pe, word, flag)) failure.raise(kFaultQueue, pe);
  };
  if (is_live(ctx, masked, pe) && !pushed && gpu::block_id() == 0) announce();
  if (!kPackets) return;

  if (const u32 stalled = push_results<kExpert>(args); stalled != kNone) {
    return failure.raise(kFaultQueue, stalled);
  }
  gpu::sync_block();
  if (pushed && last_to_arrive(&state.blocks_done[pe], gpu::grid_size())) announce();
}

}  // namespace moeshmem
