// A segment is the rows that go to one PE. They are stored in its memory, or staged here and then
// leave as packets while the rest are still being staged.
#pragma once

#include "scan.h"

namespace moeshmem {

// Each packet costs the copy engine microseconds, so a short segment is one chunk. A long one
// starts the link early with a first chunk, and each later chunk is twice as long as the one
// before. The last takes the remainder, and leaves together with the flag.
struct StagedSegment {
  // One lane calls once its wave has drained a fragment of the row, which has that many.
  // Returns false if the queue has stalled.
  [[nodiscard]] MOESHMEM_DEVICE bool fragment_staged(const Context& ctx, SlotState& state, u32 row,
                                                     u32 fragments) const {
    const u32 chunk = log2(row / first_chunk + 1), length = first_chunk << chunk;
    if (!last_to_arrive(&state.fragments_done[pe][chunk], length * fragments)) return true;
    const u64 at = start_of(chunk) * row_bytes;
    return sdma::submit_copy(ctx, pe, dst + at, src + at, length * row_bytes);
  }

  // Says whether the row is in a chunk before the last, and so needs fragment_staged.
  MOESHMEM_DEVICE bool leaves_early(u32 row) const { return row < start_of(last_chunk()); }

  // One thread calls once every row is staged. Returns false if the queue has stalled.
  [[nodiscard]] MOESHMEM_DEVICE bool finish(const Context& ctx, u64* word, u64 flag) const {
    const u64 at = start_of(last_chunk()) * row_bytes;
    return sdma::submit_copy(ctx, pe, dst + at, src + at, rows * row_bytes - at, true,
                             sdma::set(address_of(word), flag));
  }

  MOESHMEM_DEVICE u32 last_chunk() const { return log2(rows / first_chunk | 1); }
  MOESHMEM_DEVICE u32 start_of(u32 chunk) const { return (first_chunk << chunk) - first_chunk; }
  MOESHMEM_DEVICE static u32 log2(u32 value) { return 31 - __builtin_clz(value); }

  u32 pe, rows, first_chunk;
  u64 row_bytes;
  u8* dst;
  const u8* src;
};

// Both are null in a lane that has nothing to store.
struct Destination {
  u8* row = nullptr;
  u8* scales = nullptr;
};

template <bool kPackets>
struct Segments {
  // One thread calls for each PE, with the length of its whole segment. A barrier follows.
  MOESHMEM_DEVICE void choose_path(u32 pe, u32 rows) const {
    const bool packs = packs_segment(args.context, pe, u64{rows} * args.format.row_bytes);
    shared.staged_rows[pe] = packs ? rows : 0;
  }

  MOESHMEM_DEVICE bool staged(u32 pe) const { return kPackets && shared.staged_rows[pe]; }

  // array is one of args.region's.
  MOESHMEM_DEVICE u32* recv_words(u32 pe, u64 array, u32 index, u32 each) const {
    return reinterpret_cast<u32*>(shared.heaps[pe] + array) + index * each;
  }

  // Scales that are long enough for a packet of their own follow the rows in one.
  MOESHMEM_DEVICE bool stages_scales(u32 pe) const {
    return staged(pe) && uses_packets(args.context, pe, staged_scale_bytes(pe));
  }

  MOESHMEM_DEVICE Destination destination(u32 pe, u32 index) const {
    return {staged(pe) ? staged_row(pe, index) : buffered_row(pe, index),
            stages_scales(pe) ? staged_scales(pe, index) : buffered_scales(pe, index)};
  }

  // Follows a fragment's stores. Returns false, in every lane, if a queue has stalled.
  MOESHMEM_DEVICE bool stored(Tile& tile, bool stores, u32 pe, u32 index) const {
    const bool early = stores && staged(pe) && segment(pe).leaves_early(index);
    if (!kPackets || !gpu::ballot(early)) return true;
    tile.drain();
    if (early &&
        !segment(pe).fragment_staged(args.context, *args.slot.state, index, args.send.count)) {
      shared.failure.raise(kFaultQueue, pe);
    }
    gpu::sync_wave();
    return !gpu::ballot(shared.failure.raised());
  }

  // One thread calls, once every workgroup has staged its share. The flag goes last.
  [[nodiscard]] MOESHMEM_DEVICE bool finish_staged(u32 pe, u64* word, u64 flag) const {
    if (stages_scales(pe) && !sdma::submit_copy(args.context, pe, buffered_scales(pe, 0),
                                                staged_scales(pe, 0), staged_scale_bytes(pe))) {
      return false;
    }
    return segment(pe).finish(args.context, word, flag);
  }

  MOESHMEM_DEVICE StagedSegment segment(u32 pe) const {
    return {pe,
            shared.staged_rows[pe],
            args.format.chunk_rows,
            args.format.row_bytes,
            buffered_row(pe, 0),
            staged_row(pe, 0)};
  }

  MOESHMEM_DEVICE u8* buffered_row(u32 pe, u32 index) const {
    return shared.heaps[pe] + args.region.rows + u64{index} * args.format.row_bytes;
  }
  MOESHMEM_DEVICE u8* staged_row(u32 pe, u32 index) const {
    return args.slot.staged_rows + u64{pe * args.shape.max_tokens + index} * args.format.row_bytes;
  }

  MOESHMEM_DEVICE u8* staged_scales(u32 pe, u32 index) const {
    return args.slot.staged_scales +
           u64{pe * args.shape.max_tokens + index} * args.format.scale_bytes;
  }
  MOESHMEM_DEVICE u8* buffered_scales(u32 pe, u32 index) const {
    return shared.heaps[pe] + args.region.scales + u64{index} * args.format.scale_bytes;
  }

  MOESHMEM_DEVICE u64 staged_scale_bytes(u32 pe) const {
    return u64{shared.staged_rows[pe]} * args.format.scale_bytes;
  }

  const DispatchArgs& args;
  DispatchShared& shared;
};

}  // namespace moeshmem
