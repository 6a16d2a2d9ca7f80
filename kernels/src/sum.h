// A token's results are added in FP32, unfused and in a fixed order, and rounded once.
#pragma once

#include "moeshmem/tile.h"

namespace moeshmem {

// One row of a token's sum. Lane k holds the k-th, or null past the last.
struct Term {
  const u8* row = nullptr;
  float weight = 0;
};

// A lane's sum of eight channels. The whole wave calls. load(k) returns those of the k-th term.
template <bool kWeighted, u32 kInFlight, class Load>
MOESHMEM_DEVICE Vec16 sum_channels(const Term& term, u32 terms, Load load) {
  float sums[8] = {};
#pragma unroll 1
  for (u32 first = 0; first < terms; first += kInFlight) {
    Vec16 values[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) values[i] = load(gpu::min(first + i, terms - 1));
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      if (first + i >= terms) break;
      const float weight = kWeighted ? gpu::shuffle(term.weight, first + i) : 1;
#pragma unroll
      for (u32 j = 0; j < 4; ++j) {
        sums[2 * j] += weight * gpu::low_bf16(values[i][j]);
        sums[2 * j + 1] += weight * gpu::high_bf16(values[i][j]);
      }
    }
  }
  Vec16 packed;
#pragma unroll
  for (u32 j = 0; j < 4; ++j) packed[j] = gpu::pack_bf16(sums[2 * j], sums[2 * j + 1]);
  return packed;
}

// A wave sums bytes [begin, end) of a token's rows. A bulk copy unit brings a
// stretch of them all into the tile, which keeps more loads in flight than registers can.
template <bool kWeighted>
MOESHMEM_DEVICE void sum_rows(Tile& tile, const Term& term, u32 begin, u32 end, u8* out,
                              bool evict) {
  constexpr u32 kStep = gpu::kWave * sizeof(Vec16), kWhole = kTileBytes / kStep * kStep;
  const u32 terms = gpu::count_bits(gpu::ballot(term.row));
  // The tile is shared by the next power of two, save for 5 terms, which are common.
  const u32 share = terms == 5 ? kWhole / 5 / kStep * kStep
                               : kWhole >> (31 - __builtin_clz(2 * gpu::max(terms, 1u) - 1));
  const u32 stretch = gpu::kHasBulkCopy ? share : end - begin;
#pragma unroll 1
  for (u32 first = begin; first < end; first += stretch) {
    const u32 bytes = gpu::min(stretch, end - first);
    if (gpu::kHasBulkCopy) {
      tile.gather(stretch, term.row ? term.row + first : nullptr, bytes, evict);
      tile.await();
    }
#pragma unroll 1
    for (u32 base = 0; base < bytes; base += kStep) {
      // Lanes past the end repeat the last one's work.
      const u32 wanted = base + gpu::lane_id() * sizeof(Vec16), at = gpu::min(wanted, bytes - 16);
      const Vec16 sum = sum_channels<kWeighted, gpu::kHasBulkCopy ? 3 : 8>(term, terms, [&](u32 k) {
        const u8* row =
            gpu::kHasBulkCopy ? tile.data() + k * stretch : gpu::shuffle(term.row, k) + first;
        return *reinterpret_cast<const Vec16*>(row + at);
      });
      if (wanted == at) *reinterpret_cast<Vec16*>(out + first + at) = sum;
    }
    gpu::sync_wave();
  }
}

}  // namespace moeshmem
