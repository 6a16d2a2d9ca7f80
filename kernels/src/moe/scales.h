// Storing scales as the caller wants them.
#pragma once

#include "slot.h"

namespace moeshmem {

// Returns the first word of a row's scales.
MOESHMEM_DEVICE u32* laid_out_scales(const ScaleLayout& layout, u8* all, u32 row) {
  const u32 block = row / layout.block_rows;
  return reinterpret_cast<u32*>(all) + u64{block} * layout.block_words +
         u64{row - block * layout.block_rows} * layout.row_words;
}

MOESHMEM_DEVICE u32 pack_exponents(u32 a, u32 b, u32 c, u32 d) {
  return a >> 23 | b >> 23 << 8 | c >> 23 << 16 | d >> 23 << 24;
}

// A wave stores count scales, which are a row's from first on, for each lane that has a row.
// first is a multiple of 4.
MOESHMEM_DEVICE void lay_out_scales(const ScaleLayout& layout, u32* row, const u32* scales,
                                    u32 first, u32 count) {
  const u32 shift = 2 * layout.packed;
  const auto scale = [&](u32 i) { return i < count ? scales[i] : 0; };
#pragma unroll 1
  for (u32 base = 0; base << shift < count; base += gpu::kWave) {
    const u32 word = base + gpu::lane_id(), i = word << shift;
    u32 value = scale(i);
    if (layout.packed) value = pack_exponents(value, scale(i + 1), scale(i + 2), scale(i + 3));
    const u64 at = u64{(first >> shift) + word} * layout.column_words;
#pragma unroll 1
    for (gpu::LaneMask rest = gpu::ballot(row); rest; rest &= rest - 1) {
      u32* to = gpu::shuffle(row, gpu::first_bit(rest));
      if (i < count) to[at] = value;
    }
  }
}

}  // namespace moeshmem
