// Where the rows bound for each PE go: into its memory, or into staging and then packets.
#pragma once

#include "scan.h"

namespace moeshmem {

// Null where a lane has nothing to store.
struct Destination {
  u8* row = nullptr;
  u8* scales = nullptr;
};

template <bool kPackets>
struct Runs {
  MOESHMEM_DEVICE bool staged(u32 pe) const {
    return kPackets && (args.context.packet_links >> pe & 1) &&
           shared.run_rows[pe] >= args.shape.min_chunk_rows;
  }

  // Each source owns max_tokens rows of a landing region.
  MOESHMEM_DEVICE u64 landing_row(u32 slot) const {
    return args.context.me * args.shape.max_tokens + slot;
  }

  MOESHMEM_DEVICE u32* landing_words(u32 pe, u64 array, u32 slot, u32 each) const {
    return reinterpret_cast<u32*>(shared.heaps[pe] + array) + landing_row(slot) * each;
  }

  // Scales that are long enough for a packet of their own follow the rows in one.
  MOESHMEM_DEVICE bool stages_scales(u32 pe) const {
    return staged(pe) && shared.run_rows[pe] >= args.shape.min_scale_rows;
  }

  MOESHMEM_DEVICE Destination landing(u32 pe, u32 slot) const {
    return {staged(pe)
                ? staged_row(pe, slot)
                : shared.heaps[pe] + args.lane.land_rows + landing_row(slot) * args.shape.row_bytes,
            stages_scales(pe) ? staged_scales(pe, slot) : landed_scales(pe, slot)};
  }

  // One thread calls, once every workgroup has staged its share.
  [[nodiscard]] MOESHMEM_DEVICE bool submit_scales(u32 pe) const {
    bool ok = true;
    if (!stages_scales(pe)) return ok;
    gpu::one_lane_at_a_time([&] {
      ok = sdma::submit_copy(args.context, pe, landed_scales(pe, 0), staged_scales(pe, 0),
                             u64{shared.run_rows[pe]} * args.shape.scale_bytes);
    });
    return ok;
  }

  // Follows a piece's stores. Returns false, in every lane, if a queue has stalled.
  MOESHMEM_DEVICE bool stored(Tile& tile, bool stores, u32 pe, u32 slot) const {
    const bool stages = stores && staged(pe);
    if (!kPackets || !gpu::ballot(stages)) return true;
    tile.drain();
    if (stages) submit_if_full(pe, slot);
    gpu::sync_wave();
    return !gpu::ballot(shared.failure.raised());
  }

  MOESHMEM_DEVICE u8* staged_row(u32 pe, u32 slot) const {
    return args.lane.staging + u64{pe * args.shape.max_tokens + slot} * args.shape.row_bytes;
  }

  MOESHMEM_DEVICE u8* staged_scales(u32 pe, u32 slot) const {
    return args.lane.staged_scales +
           u64{pe * args.shape.max_tokens + slot} * args.shape.scale_bytes;
  }
  MOESHMEM_DEVICE u8* landed_scales(u32 pe, u32 slot) const {
    return shared.heaps[pe] + args.lane.land_scales + landing_row(slot) * args.shape.scale_bytes;
  }

  // Whoever stages the last piece of a chunk sends it off, and goes back to work.
  MOESHMEM_DEVICE void submit_if_full(u32 pe, u32 slot) const {
    const Chunks chunks(shared.run_rows[pe], args.shape.min_chunk_rows);
    const u32 chunk = chunks.of_row(slot), first = chunks.first_row(chunk);
    if (!last_to_arrive(&args.lane.state->pieces_done[pe][chunk],
                        chunks.length(chunk) * args.send.count)) {
      return;
    }
    const u64 row_bytes = args.shape.row_bytes;
    gpu::one_lane_at_a_time([&] {
      u8* dst = shared.heaps[pe] + args.lane.land_rows + landing_row(first) * row_bytes;
      if (!sdma::submit_copy(args.context, pe, dst, staged_row(pe, first),
                             chunks.length(chunk) * row_bytes)) {
        shared.failure.raise(kFaultQueue, pe);
      }
    });
  }

  const DispatchArgs& args;
  DispatchShared& shared;
};

}  // namespace moeshmem
