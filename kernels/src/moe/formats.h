// What a row's bytes are: the codecs, and the layouts of scales. kernels/cpu gives the same bits.
#pragma once

#include "slot.h"

namespace moeshmem {

// Each of these two makes a group's scale from its largest magnitude, and returns the factor for
// its values.
MOESHMEM_DEVICE float fp8_scale(float peak, bool power_of_two, u32& bits) {
  constexpr float kLeastPeak = 1e-4f;  // keeps a group of zeros finite
  peak = __builtin_fmaxf(kLeastPeak, peak);
  bits = __builtin_bit_cast(u32, peak / gpu::kFp8Max);
  if (power_of_two) bits = (bits + 0x7FFFFF) & 0x7F800000;
  return (power_of_two ? 1 : gpu::kFp8Max) /
         (power_of_two ? __builtin_bit_cast(float, bits) : peak);
}

// The exponent is that of peak / largest, rounded up. As peak has only 8 bits, that is the exponent
// of a little less than twice as much. An infinity's is 255, which means NaN, and its factor is 0.
MOESHMEM_DEVICE float mx_scale(float peak, float largest, u32& exponent) {
  exponent = __builtin_bit_cast(u32, peak * ((2 - 0x1p-9f) / largest)) >> 23;
  return __builtin_bit_cast(float, (254 - gpu::min(exponent, 254u)) << 23);
}

// A wave converts BF16 in place, with any codec that makes E4M3. The channels are a multiple of 8,
// and lie in shared memory. One loop serves all codecs, because a second would slow every short
// dispatch.
MOESHMEM_DEVICE void encode(u32 codec, u8* data, u8* scales, u32 channels) {
  constexpr u32 kPerLane = 16, kMXGroup = 32;
  const bool mx = codec == kCodecMXFP8;
  Vec16* vectors = reinterpret_cast<Vec16*>(data);
#pragma unroll 1
  for (u32 base = 0; base < channels; base += gpu::kWave * kPerLane) {
    const u32 channel = base + gpu::lane_id() * kPerLane;
    Vec16 in[2] = {};
    if (channel < channels) in[0] = vectors[channel / 8];
    if (channel + 8 < channels) in[1] = vectors[channel / 8 + 1];

    u32 peaks = 0;
#pragma unroll
    for (u32 i = 0; i < 8; ++i) peaks = gpu::larger_bf16(peaks, in[i / 4][i % 4]);
    // A lane's group is the lanes whose numbers differ from its own only in these bits.
    const u32 group_bits = (mx ? kMXGroup : kScaleGroup) / kPerLane - 1;
#pragma unroll
    for (u32 step = 1; step < kScaleGroup / kPerLane; step *= 2)
      peaks = gpu::larger_bf16(peaks, gpu::shuffle(peaks, gpu::lane_id() ^ (step & group_bits)));
    const float peak = __builtin_fmaxf(__builtin_fabsf(gpu::low_bf16(peaks)),
                                       __builtin_fabsf(gpu::high_bf16(peaks)));
    u32 scale;
    const float factor = mx ? mx_scale(peak, gpu::kFp8Max, scale)
                            : fp8_scale(peak, codec == kCodecFP8PowerOfTwo, scale);

    Vec16 out;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      const u32 a = in[i / 2][i % 2 * 2], b = in[i / 2][i % 2 * 2 + 1];
      out[i] = gpu::pack_fp8(gpu::low_bf16(a) * factor, gpu::high_bf16(a) * factor,
                             gpu::low_bf16(b) * factor, gpu::high_bf16(b) * factor);
    }
    gpu::sync_wave();  // the output overwrites what other lanes have just read
    if (channel < channels) vectors[channel / kPerLane] = out;
    // MX groups past the end hold zeros, and their scales pad the last word.
    if ((gpu::lane_id() & group_bits) || channel / kScaleGroup * kScaleGroup >= channels) continue;
    if (mx) {
      scales[channel / kMXGroup] = scale;
    } else {
      reinterpret_cast<u32*>(scales)[channel / kScaleGroup] = scale;
    }
  }
}

// Returns the first word of a row's scales.
template <bool kBlockScaled>
MOESHMEM_DEVICE u32* laid_out_scales(const ScaleLayout& layout, u8* all, u32 row) {
  const u32 block = row / layout.block_rows;
  if (const u32 within = row - block * layout.block_rows; kBlockScaled && layout.swizzled) {
    return reinterpret_cast<u32*>(all) + u64{block} * layout.block_words +
           u64{within - within % kSwizzleRows} * layout.row_words + within % 32 * 4 +
           within % kSwizzleRows / 32;
  }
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

// A result that travels in FP8 has a code for each channel and then its scales. Both parts are
// padded to 16 bytes.
MOESHMEM_DEVICE u32 pad_to_vectors(u32 bytes) { return (bytes + 15) / 16 * 16; }
MOESHMEM_DEVICE u32 scale_bytes_of(u32 channels) {
  return (channels + kScaleGroup - 1) / kScaleGroup * 4;
}
MOESHMEM_DEVICE u32 packed_bytes(u32 channels) {
  return pad_to_vectors(channels) + pad_to_vectors(scale_bytes_of(channels));
}

// This many channels fit a tile, with their scales.
constexpr u32 kPackedFragmentChannels = kTileBytes / 1024 * 512;

// A wave packs the fragment that starts at channel first of a BF16 row. Its stores need
// tile.drain().
MOESHMEM_DEVICE void pack_fragment(Tile& tile, u8* packed, const u8* row, u32 channels, u32 first) {
  constexpr u32 kScalesAt = 2 * kPackedFragmentChannels;
  const u32 count = gpu::min(kPackedFragmentChannels, channels - first);
  u8* scales = packed + pad_to_vectors(channels) + scale_bytes_of(first);
  tile.recycle();
  tile.fetch(0, row + 2 * first, 2 * count);
  tile.await();
  encode(kCodecFP8, tile.data(), tile.data() + kScalesAt, count);
  tile.publish();
  tile.scatter(Wave{}.leads() ? packed + first : nullptr, 0, pad_to_vectors(count));
  tile.scatter_words(Wave{}.leads() ? scales : nullptr, kScalesAt, scale_bytes_of(count));
}

// The workgroup does so for whole rows.
MOESHMEM_DEVICE void pack_rows(Tile& tile, u8* packed, const u8* rows, u32 count, u32 channels) {
  const u32 fragments = (channels + kPackedFragmentChannels - 1) / kPackedFragmentChannels;
#pragma unroll 1
  for (u32 index = gpu::wave_id(); index < count * fragments; index += gpu::block_waves()) {
    const u64 row = index / fragments;
    pack_fragment(tile, packed + row * packed_bytes(channels), rows + row * channels * 2, channels,
                  index % fragments * kPackedFragmentChannels);
  }
}

}  // namespace moeshmem
