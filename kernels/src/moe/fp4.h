// The 4-bit codecs. Hopper and gfx942 cannot convert to E2M1, so every GPU does it with ordinary
// arithmetic. kernels/cpu/fp4.go gives the same bits.
#pragma once

#include "formats.h"

namespace moeshmem {

constexpr float kE2M1Max = 6, kE4M3Max = 448;

// The bits of BF16 magnitudes are ordered as their values are, with NaNs above infinity.
class Peak {
 public:
  MOESHMEM_DEVICE void add(u32 pair) {
    halves_ = __builtin_elementwise_max(halves_, __builtin_bit_cast(Halves, pair & 0x7FFF7FFF));
  }
  MOESHMEM_DEVICE void add(Vec16 pairs) {
#pragma unroll
    for (u32 i = 0; i < 4; ++i) add(pairs[i]);
  }
  // Takes in the peak of the lane whose number differs in these bits. The whole wave calls.
  MOESHMEM_DEVICE void share(u32 lane_bits) {
    add(gpu::shuffle(__builtin_bit_cast(u32, halves_), gpu::lane_id() ^ lane_bits));
  }
  MOESHMEM_DEVICE float value() const { return gpu::low_bf16(gpu::max<u32>(halves_.x, halves_.y)); }

 private:
  using Halves = unsigned short __attribute__((ext_vector_type(2)));
  Halves halves_ = {};
};

// A wave finds the largest magnitude in a row of global memory, since no tile holds the whole row.
MOESHMEM_DEVICE float peak_of_row(const u8* row, u32 bytes) {
  constexpr u32 kInFlight = 4;
  Peak peak;
  if (address_of(row) % 16 == 0) {
    const u32 vectors = bytes / 16;
#pragma unroll 1
    for (u32 at = gpu::lane_id(); at < vectors; at += kInFlight * gpu::kWave) {
      Vec16 held[kInFlight];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i)
        held[i] = reinterpret_cast<const Vec16*>(row)[gpu::min(at + i * gpu::kWave, vectors - 1)];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) peak.add(held[i]);
    }
  } else {
#pragma unroll 1
    for (u32 at = gpu::lane_id(); at < bytes / 2; at += gpu::kWave)
      peak.add(u32{reinterpret_cast<const unsigned short*>(row)[at]});
  }
#pragma unroll 1
  for (u32 step = 1; step < gpu::kWave; step *= 2) peak.share(step);
  return peak.value();
}

// What NVFP4's groups need of a global scale. One that is not a positive normal number makes both
// parts NaN.
struct GlobalScale {
  MOESHMEM_DEVICE explicit GlobalScale(float scale) {
    const bool usable = scale >= __FLT_MIN__ && scale <= __FLT_MAX__;
    sixth = usable ? scale * (1 / kE2M1Max) : __builtin_nanf("");
    inverse = usable ? 1 / scale : __builtin_nanf("");
  }

  // Takes a row's peak to the largest value that a scale and an element can make together.
  MOESHMEM_DEVICE static float of_row(float peak) {
    return peak <= __FLT_MAX__ ? __builtin_fminf(kE4M3Max * kE2M1Max / peak, __FLT_MAX__) : 0;
  }

  float sixth, inverse;
};

// Gives a group its E4M3 scale, and returns the factor for its values.
MOESHMEM_DEVICE float nv_scale(float peak, const GlobalScale& global, u32& code) {
  // The scale is OCP's on every GPU. In FNUZ, half of a value has the same code.
  constexpr float kToDevice = gpu::kFp8Max == kE4M3Max ? 1 : 0.5f;
  code = gpu::pack_fp8(__builtin_fminf(peak * global.sixth, kE4M3Max) * kToDevice, 0, 0, 0);
  return __builtin_fminf(1 / (gpu::unpack_fp8(code) / kToDevice * global.inverse), __FLT_MAX__);
}

// E2M1's codes rise by 2 for each unit up to 2, by 1 up to 4, and by a half up to 6. So a code is
// the least of three lines and of 7. Adding 2^23 rounds each to an integer, with ties to even.
MOESHMEM_DEVICE u32 e2m1_magnitude(float value) {
  constexpr float kRounds = 0x1p23f;
  const float x = __builtin_fabsf(value);
  const float low = __builtin_fminf(__builtin_fmaf(x, 2, kRounds), x + (kRounds + 2));
  const float high = __builtin_fminf(__builtin_fmaf(x, 0.5f, kRounds + 4), kRounds + 7);
  return __builtin_bit_cast(u32, __builtin_fminf(low, high)) - __builtin_bit_cast(u32, kRounds);
}

// Converts 8 channels, of which the first lands in the lowest bits. factor is not negative.
MOESHMEM_DEVICE u32 pack_e2m1(Vec16 pairs, float factor) {
  u32 codes = 0;
#pragma unroll
  for (u32 i = 0; i < 4; ++i) {
    codes += e2m1_magnitude(gpu::low_bf16(pairs[i]) * factor) << 8 * i;
    codes += e2m1_magnitude(gpu::high_bf16(pairs[i]) * factor) << (8 * i + 4);
  }
  // A pair's signs move together, and the second then closes the gap of 12 bits between them.
  const auto signs = [](u32 first, u32 second) {
    const u32 apart = (first >> 12 & 0x00080008) | (second >> 4 & 0x08000800);
    return apart | apart >> 12;
  };
  return codes | (signs(pairs[0], pairs[1]) & 0xFFFF) | signs(pairs[2], pairs[3]) << 16;
}

// A wave converts BF16 in place, as encode does, to NVFP4 if nv and otherwise to MXFP4. E2M1 has no
// NaN, so a group that is not finite gets zeros, and a scale of NaN.
MOESHMEM_DEVICE void encode_fp4(bool nv, const GlobalScale& global, u8* data, u8* scales,
                                u32 channels) {
  constexpr u32 kPerLane = 16, kE4M3NaN = 0x7F, kUE8M0NaN = 0xFF;
  const Vec16* vectors = reinterpret_cast<const Vec16*>(data);
  const u32 group_bits = nv ? 4 : 5;
  // Zeros pad the row to 16 bytes, and its scales to a word.
  const u32 row_end = (channels + 31) / 32 * 32;
  const u32 scale_end = (((channels - 1) >> group_bits) + 4) / 4 * 4;
#pragma unroll 1
  for (u32 base = 0; base < channels; base += gpu::kWave * kPerLane) {
    const u32 channel = base + gpu::lane_id() * kPerLane;
    Vec16 in[2] = {};
    if (channel < channels) in[0] = vectors[channel / 8];
    if (channel + 8 < channels) in[1] = vectors[channel / 8 + 1];
    Peak peak;
    peak.add(in[0]);
    peak.add(in[1]);

    u32 scale;
    float factor;
    if (nv) {
      factor = nv_scale(peak.value(), global, scale);
    } else {
      peak.share(1);
      factor = mx_scale(peak.value(), kE2M1Max, scale);
    }
    u64 out = pack_e2m1(in[0], factor) | u64{pack_e2m1(in[1], factor)} << 32;
    if (!(peak.value() <= __FLT_MAX__) || (channel < channels && global.sixth != global.sixth))
      out = 0, scale = nv ? kE4M3NaN : kUE8M0NaN;

    gpu::sync_wave();  // the output overwrites what other lanes have just read
    if (channel < row_end) reinterpret_cast<u64*>(data)[channel / kPerLane] = out;
    const u32 group = channel >> group_bits;
    if (group << group_bits == channel && group < scale_end)
      scales[group] = channel < channels ? scale : 0;
  }
}

}  // namespace moeshmem
