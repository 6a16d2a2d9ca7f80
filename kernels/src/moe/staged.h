// A segment that is packed in local memory, and leaves as packets while the rest is being packed.
#pragma once

#include "slot.h"

namespace moeshmem {

// Each packet costs the copy engine microseconds, so a short segment is one chunk. A long one
// starts the link early with a first chunk, and each later chunk is twice as long as the one
// before. The last takes the remainder, and leaves together with the flag.
struct StagedSegment {
  // One lane calls once its wave has drained a fragment of the row, which has that many.
  // Returns false if the queue has stalled.
  [[nodiscard]] MOESHMEM_DEVICE bool fragment_packed(const Context& ctx, LaneState& state, u32 row,
                                                     u32 fragments) const {
    const u32 chunk = log2(row / first_chunk + 1), length = first_chunk << chunk;
    if (!last_to_arrive(&state.pieces_done[pe][chunk], length * fragments)) return true;
    const u64 at = start_of(chunk) * row_bytes;
    return sdma::submit_copy(ctx, pe, dst + at, src + at, length * row_bytes);
  }

  // Says whether the row is in a chunk before the last, and so needs fragment_packed.
  MOESHMEM_DEVICE bool leaves_early(u32 row) const { return row < start_of(last_chunk()); }

  // One thread calls once every row is packed. Returns false if the queue has stalled.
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

}  // namespace moeshmem
