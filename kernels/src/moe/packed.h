// Results as they travel in FP8. A packed row has a code for each channel and then a scale
// for each 128, both parts padded to 16 bytes. kernels/cpu/packed.go gives the same bits.
#pragma once

#include "quantize.h"
#include "sum.h"

namespace moeshmem {

MOESHMEM_DEVICE u32 pad_to_vectors(u32 bytes) { return (bytes + 15) / 16 * 16; }
MOESHMEM_DEVICE u32 scale_bytes_of(u32 channels) {
  return (channels + kScaleGroup - 1) / kScaleGroup * 4;
}
MOESHMEM_DEVICE u32 packed_bytes(u32 channels) {
  return pad_to_vectors(channels) + pad_to_vectors(scale_bytes_of(channels));
}

// As many as fit a tile, with their scales.
constexpr u32 kPackedPieceChannels = kTileBytes / 1024 * 512;

// A wave packs the piece that starts at channel first of a BF16 row. Its stores need tile.drain().
MOESHMEM_DEVICE void pack_piece(Tile& tile, u8* packed, const u8* row, u32 channels, u32 first) {
  constexpr u32 kScalesAt = 2 * kPackedPieceChannels;
  const u32 count = gpu::min(kPackedPieceChannels, channels - first);
  u8* scales = packed + pad_to_vectors(channels) + scale_bytes_of(first);
  tile.recycle();
  tile.fetch(0, row + 2 * first, 2 * count);
  tile.await();
  quantize(tile.data(), reinterpret_cast<float*>(tile.data() + kScalesAt), count, false);
  tile.publish();
  tile.scatter(Wave{}.leads() ? packed + first : nullptr, 0, pad_to_vectors(count));
  tile.scatter_words(Wave{}.leads() ? scales : nullptr, kScalesAt, scale_bytes_of(count));
}

// The workgroup does so for whole rows.
MOESHMEM_DEVICE void pack_rows(Tile& tile, u8* packed, const u8* rows, u32 count, u32 channels) {
  const u32 pieces = (channels + kPackedPieceChannels - 1) / kPackedPieceChannels;
#pragma unroll 1
  for (u32 index = gpu::wave_id(); index < count * pieces; index += gpu::block_waves()) {
    const u64 row = index / pieces;
    pack_piece(tile, packed + row * packed_bytes(channels), rows + row * channels * 2, channels,
               index % pieces * kPackedPieceChannels);
  }
}

// A wave sums channels [begin, end) of a token's packed rows into its BF16 row, out.
// begin is a multiple of 16.
template <bool kWeighted>
MOESHMEM_DEVICE void sum_packed_rows(const Term& term, u32 channels, u32 begin, u32 end, u8* out) {
  constexpr u32 kPerLane = sizeof(Vec16), kInFlight = gpu::kHasBulkCopy ? 6 : 4;
  const u32 terms = count_terms(term);
#pragma unroll 1
  for (u32 base = begin; base < end; base += gpu::kWave * kPerLane) {
    // Lanes past the end repeat the last one's work.
    const u32 wanted = base + gpu::lane_id() * kPerLane,
              at = gpu::min(wanted, pad_to_vectors(end) - kPerLane),
              scale_at = pad_to_vectors(channels) + at / kScaleGroup * 4;
    float sums[kPerLane] = {};
#pragma unroll 1
    for (u32 first = 0; first < terms; first += kInFlight) {
      Vec16 codes[kInFlight];
      float scales[kInFlight];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        codes[i] = load_term<Vec16>(term, terms, first + i, at);
        scales[i] = load_term<float>(term, terms, first + i, scale_at);
      }
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        if (first + i >= terms) break;
        const float factor = (kWeighted ? gpu::shuffle(term.weight, first + i) : 1) * scales[i];
#pragma unroll
        for (u32 j = 0; j < kPerLane; j += 2) {
          float low, high;
          gpu::unpack_fp8_pair(codes[i][j / 4] >> j % 4 * 8, low, high);
          sums[j] += low * factor;
          sums[j + 1] += high * factor;
        }
      }
    }
#pragma unroll
    for (u32 half = 0; half < kPerLane; half += 8) {
      if (wanted + half < end)
        *reinterpret_cast<Vec16*>(out + 2 * (at + half)) = round_to_bf16(sums + half);
    }
  }
}

}  // namespace moeshmem
