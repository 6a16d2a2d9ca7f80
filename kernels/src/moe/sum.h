// A token's results are added in FP32, unfused and in a fixed order, and rounded once.
#pragma once

#include "moeshmem/tile.h"

namespace moeshmem {

// One row of a token's sum. Lane k holds the k-th, or null past the last.
struct Term {
  const u8* row = nullptr;
  float weight = 0;
};

MOESHMEM_DEVICE u32 count_terms(const Term& term) { return gpu::count_bits(gpu::ballot(term.row)); }

// The whole wave reads from the k-th term. A load behind a condition would be waited for alone
// on AMD, so past the last term every lane reads one and the same place.
template <class T>
MOESHMEM_DEVICE T load_term(const Term& term, u32 terms, u32 k, u32 at) {
  const u8* row = gpu::shuffle(term.row, gpu::min(k, terms - 1));
  return *reinterpret_cast<const T*>(row + (k < terms ? at : 0));
}

MOESHMEM_DEVICE Vec16 round_to_bf16(const float* eight) {
  Vec16 rounded;
#pragma unroll
  for (u32 j = 0; j < 4; ++j) rounded[j] = gpu::pack_bf16(eight[2 * j], eight[2 * j + 1]);
  return rounded;
}

constexpr u32 kWaveBytes = gpu::kWave * sizeof(Vec16);

// A wave sums bytes [begin, end) of the terms into out, kVectors to a lane at a time.
// load(k, at) returns a vector of the k-th term.
template <bool kWeighted, u32 kVectors, u32 kInFlight, class Load>
MOESHMEM_DEVICE void sum_vectors(const Term& term, u32 terms, u32 begin, u32 end, u8* out,
                                 Load load) {
#pragma unroll 1
  for (; begin < end; begin += kVectors * kWaveBytes) {
    const u32 at = begin + gpu::lane_id() * sizeof(Vec16);
    float sums[kVectors][8] = {};
#pragma unroll 1
    for (u32 first = 0; first < terms; first += kInFlight) {
      Vec16 values[kInFlight][kVectors];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        // Lanes past the end repeat the last one's work.
#pragma unroll
        for (u32 v = 0; v < kVectors; ++v)
          values[i][v] = load(first + i, gpu::min(at + v * kWaveBytes, end - 16));
      }
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        if (first + i >= terms) break;
        const float weight = kWeighted ? gpu::shuffle(term.weight, first + i) : 1;
#pragma unroll
        for (u32 j = 0; j < 4 * kVectors; ++j) {
          sums[j / 4][j % 4 * 2] += weight * gpu::low_bf16(values[i][j / 4][j % 4]);
          sums[j / 4][j % 4 * 2 + 1] += weight * gpu::high_bf16(values[i][j / 4][j % 4]);
        }
      }
    }
#pragma unroll
    for (u32 v = 0; v < kVectors; ++v) {
      const u32 to = at + v * kWaveBytes;
      if (to < end) *reinterpret_cast<Vec16*>(out + to) = round_to_bf16(sums[v]);
    }
  }
}

// A wave sums bytes [begin, end) of a token's rows, straight from memory.
template <bool kWeighted>
MOESHMEM_DEVICE void sum_rows_directly(const Term& term, u32 begin, u32 end, u8* out) {
  constexpr u32 kVectors = 1024 / kWaveBytes;
  const u32 terms = count_terms(term);
  sum_vectors<kWeighted, kVectors, 8 / kVectors>(term, terms, begin, end, out, [&](u32 k, u32 at) {
    return load_term<Vec16>(term, terms, k, at);
  });
}

// The same for long work. A bulk copy unit brings a stretch of all the rows into the tile, which
// keeps more loads in flight than registers can.
template <bool kWeighted>
MOESHMEM_DEVICE void sum_rows(Tile& tile, const Term& term, u32 begin, u32 end, u8* out,
                              bool evict) {
  if (!gpu::kHasBulkCopy) return sum_rows_directly<kWeighted>(term, begin, end, out);
  constexpr u32 kWhole = kTileBytes / kWaveBytes * kWaveBytes;
  const u32 terms = count_terms(term);
  // The tile is shared by the next power of two, save for 5 terms, which are common.
  const u32 share = terms == 5 ? kWhole / 5 / kWaveBytes * kWaveBytes
                               : kWhole >> (31 - __builtin_clz(2 * gpu::max(terms, 1u) - 1));
#pragma unroll 1
  for (u32 first = begin; first < end; first += share) {
    const u32 bytes = gpu::min(share, end - first);
    tile.gather(share, term.row ? term.row + first : nullptr, bytes, evict);
    tile.await();
    sum_vectors<kWeighted, 1, 3>(term, terms, 0, bytes, out + first, [&](u32 k, u32 at) {
      return *reinterpret_cast<const Vec16*>(tile.data() + gpu::min(k, terms - 1) * share + at);
    });
    gpu::sync_wave();
  }
}

}  // namespace moeshmem
