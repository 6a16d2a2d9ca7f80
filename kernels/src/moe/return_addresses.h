// Chooses where the experts of a tiled batch write their results.
#pragma once

#include "failure.h"
#include "tiled_abi.h"

namespace moeshmem {

// How the results for each PE get there. It lives in shared memory.
class ReturnPaths {
 public:
  // The whole workgroup calls, after a barrier that covers rows(pe), and another follows.
  // packs(pe, bytes) says whether a segment should go as packets.
  template <class Rows, class Packs>
  MOESHMEM_DEVICE void choose(const TiledDispatchArgs& tiled, Failure& failure, Rows rows,
                              Packs packs) {
    const DispatchArgs& args = tiled.call;
    const Context& ctx = args.context;
    const u32 last = gpu::thread_id();
    if (last >= ctx.pes) return;
    const u64 row_bytes = tiled.tiling.result_bytes;
    u8* staged = nullptr;
    bool fits = false;
#pragma unroll 1
    for (u32 pe = 0, staged_rows = 0; pe <= last; ++pe) {
      fits = rows(pe) != 0 && rows(pe) <= args.shape.inbox_rows;
      const bool packets = fits && packs(pe, rows(pe) * row_bytes) &&
                           staged_rows + rows(pe) <= tiled.tiling.staged_rows;
      staged = packets ? args.slot.staged_results + staged_rows * row_bytes : nullptr;
      if (packets) staged_rows += rows(pe);
    }
    u8* inbox = heap_at(ctx, last, args.slot.inbox) + ctx.me * args.slot.inbox_stride;
    starts_[last] = staged ? staged : fits ? inbox : nullptr;
    if (gpu::block_id() != 0) return;
    tiled.tiling.state->staged[last] = staged;
    if (has_ring(ctx, last)) drain_old_packets(args, failure, last);
  }

  // Gives a row its return address. It has that index among the results for source.
  MOESHMEM_DEVICE void address(const TiledDispatchArgs& tiled, u32 source, u32 index,
                               u32 row) const {
    const DispatchArgs& args = tiled.call;
    u8* start = starts_[source];
    u8* first = start ? start : heap_at(args.context, args.context.me, args.slot.results);
    tiled.tiling.returns[row] = first + u64{start ? index : row} * tiled.tiling.result_bytes;
  }

 private:
  // Packets of a combine that pe never received could land on top of the experts' stores, or still
  // read the staging.
  MOESHMEM_DEVICE static void drain_old_packets(const DispatchArgs& args, Failure& failure,
                                                u32 pe) {
    u32& queued = args.slot.state->queued[pe];
    if (queued && !sdma::drain(args.context, pe)) return failure.raise(kFaultQueue, pe);
    queued = 0;
  }

  u8* starts_[kMaxNearPEs];  // or null if the results stay in their rows of the slot
};

// Leaves the experts no work, as their return addresses may be in an inbox that is still being
// read.
MOESHMEM_DEVICE void abandon_rows(const TiledDispatchArgs& tiled) {
  const DispatchArgs& args = tiled.call;
  each_in_grid(expert_share(args.shape, args.context.me),
               [&](u32 local) { own_words(args, args.slot.counts)[local] = 0; });
  each_in_grid(args.shape.capacity,
               [&](u32 row) { own_words(args, args.slot.row_experts)[row] = kNone; });
  if (Workgroup{}.leads()) tiled.tiling.tiles->aborted = 1;
}

MOESHMEM_DEVICE void clear_counters(const TiledDispatchArgs& tiled) {
  const Shape& shape = tiled.call.shape;
  each_in_grid((shape.capacity + shape.alignment - 1) / shape.alignment,
               [&](u32 tile) { tiled.tiling.done[tile] = 0; });
  if (Workgroup{}.leads()) tiled.tiling.tiles->aborted = 0;
}

// One workgroup gives return addresses to a batch whose rows the usual dispatch has placed.
MOESHMEM_DEVICE void address_rows(const TiledDispatchArgs& tiled, Failure& failure) {
  static MOESHMEM_SHARED ReturnPaths paths;
  static MOESHMEM_SHARED u32 counts[kMaxNearPEs];
  const DispatchArgs& args = tiled.call;
  const Slot& slot = args.slot;
  const u32 pes = args.context.pes, share = expert_share(args.shape, args.context.me);
  const u32 broken = slot.state->broken;
  if (gpu::thread_id() < pes)
    counts[gpu::thread_id()] = slot.batch->receive_counts[gpu::thread_id()];
  clear_counters(tiled);
  gpu::sync_block();
  if (!broken) {
    paths.choose(
        tiled, failure, [&](u32 pe) { return counts[pe]; },
        [&](u32 pe, u64 bytes) { return packs_segment(args.context, pe, bytes); });
  }
  if (failure.agreed() || broken) return abandon_rows(tiled);
  // Several waves may share a source, and then take its local experts in turn.
  const u32 parts = gpu::max(gpu::block_waves() / pes, 1u);
#pragma unroll 1
  for (u32 job = gpu::wave_id(); job < pes * parts; job += gpu::block_waves()) {
    const u32 source = job % pes;
#pragma unroll 1
    for (u32 local = gpu::lane_id(), before = 0; local - gpu::lane_id() < share;
         local += gpu::kWave) {
      const u32 at = source * share + gpu::min(local, share - 1), first = slot.source_rows[at];
      const u32 length = slot.source_lens[at], rows = local < share ? length : 0;
      const u32 index = gpu::running_sum(rows, before),
                taken = local % parts == job / pes ? rows : 0;
      // A lane serves a few rows alone, and the whole wave serves more.
      constexpr u32 kFewRows = 16;
#pragma unroll 1
      for (u32 i = 0; taken <= kFewRows && i < taken; ++i)
        paths.address(tiled, source, index + i, first + i);
#pragma unroll 1
      for (gpu::LaneMask rest = gpu::ballot(taken > kFewRows); rest; rest &= rest - 1) {
        const u32 lane = gpu::first_bit(rest), count = gpu::shuffle(taken, lane);
        const u32 from = gpu::shuffle(index, lane), row = gpu::shuffle(first, lane);
#pragma unroll 1
        for (u32 i = gpu::lane_id(); i < count; i += gpu::kWave)
          paths.address(tiled, source, from + i, row + i);
      }
    }
  }
}

}  // namespace moeshmem
