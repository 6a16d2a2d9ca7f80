// Where the rows bound for each PE go: into its memory, or into staging and then packets.
#pragma once

#include "scan.h"
#include "staged.h"

namespace moeshmem {

// Null where a lane has nothing to store.
struct Destination {
  u8* row = nullptr;
  u8* scales = nullptr;
};

template <bool kPackets>
struct Runs {
  // One thread calls for each PE, with the length of its whole segment. A barrier follows.
  MOESHMEM_DEVICE void choose_path(u32 pe, u32 rows) const {
    const bool packs = packs_segment(args.context, pe, u64{rows} * args.shape.row_bytes);
    shared.staged_rows[pe] = packs ? rows : 0;
  }

  MOESHMEM_DEVICE bool staged(u32 pe) const { return kPackets && shared.staged_rows[pe]; }

  // Each source owns max_tokens rows of a landing region.
  MOESHMEM_DEVICE u64 landing_row(u32 slot) const {
    return args.context.me * args.shape.max_tokens + slot;
  }

  MOESHMEM_DEVICE u32* landing_words(u32 pe, u64 array, u32 slot, u32 each) const {
    return reinterpret_cast<u32*>(shared.heaps[pe] + array) + landing_row(slot) * each;
  }

  // Scales that are long enough for a packet of their own follow the rows in one.
  MOESHMEM_DEVICE bool stages_scales(u32 pe) const {
    return staged(pe) && uses_packets(args.context, pe, staged_scale_bytes(pe));
  }

  MOESHMEM_DEVICE Destination landing(u32 pe, u32 slot) const {
    return {staged(pe) ? staged_row(pe, slot) : landed_row(pe, slot),
            stages_scales(pe) ? staged_scales(pe, slot) : landed_scales(pe, slot)};
  }

  // Follows a piece's stores. Returns false, in every lane, if a queue has stalled.
  MOESHMEM_DEVICE bool stored(Tile& tile, bool stores, u32 pe, u32 slot) const {
    const bool early = stores && staged(pe) && segment(pe).leaves_early(slot);
    if (!kPackets || !gpu::ballot(early)) return true;
    tile.drain();
    if (early &&
        !segment(pe).fragment_packed(args.context, *args.lane.state, slot, args.send.count)) {
      shared.failure.raise(kFaultQueue, pe);
    }
    gpu::sync_wave();
    return !gpu::ballot(shared.failure.raised());
  }

  // One thread calls, once every workgroup has staged its share. The flag goes last.
  [[nodiscard]] MOESHMEM_DEVICE bool finish_staged(u32 pe, u64* word, u64 flag) const {
    if (stages_scales(pe) && !sdma::submit_copy(args.context, pe, landed_scales(pe, 0),
                                                staged_scales(pe, 0), staged_scale_bytes(pe))) {
      return false;
    }
    return segment(pe).finish(args.context, word, flag);
  }

  MOESHMEM_DEVICE StagedSegment segment(u32 pe) const {
    return {pe,
            shared.staged_rows[pe],
            args.shape.chunk_rows,
            args.shape.row_bytes,
            landed_row(pe, 0),
            staged_row(pe, 0)};
  }

  MOESHMEM_DEVICE u8* landed_row(u32 pe, u32 slot) const {
    return shared.heaps[pe] + args.lane.land_rows + landing_row(slot) * args.shape.row_bytes;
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

  MOESHMEM_DEVICE u64 staged_scale_bytes(u32 pe) const {
    return u64{shared.staged_rows[pe]} * args.shape.scale_bytes;
  }

  const DispatchArgs& args;
  DispatchShared& shared;
};

}  // namespace moeshmem
