// BF16, FP16 and FP8 E4M3, with the bits that NVIDIA's instructions give.
#pragma once

#include "kernel.hh"

namespace hostgpu {

inline u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }
inline float float_of(u32 bits) { return __builtin_bit_cast(float, bits); }

inline u32 shift_to_nearest_even(u32 bits, u32 shift) {
  return (bits + (1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

inline u32 to_bf16(float value) {
  return value != value ? 0x7FFF : shift_to_nearest_even(bits_of(value), 16);
}

inline u32 to_f16(float value) {
  return value != value ? 0x7FFF : __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}

inline float from_f16(u32 half) {
  return __builtin_bit_cast(_Float16, static_cast<unsigned short>(half));
}

constexpr u32 kE4m3Rebias = (127 - 7) << 3;

inline u32 to_e4m3(float value) {
  if (value != value) return 0x7F;
  const u32 sign = bits_of(value) >> 24 & 0x80;
  const float magnitude = __builtin_fabsf(value);
  if (magnitude >= 448) return sign | 0x7E;
  // The last place of 2^14 is that of a subnormal, so the sum does the rounding.
  if (magnitude < 0x1p-6f) return sign | (bits_of(magnitude + 0x1p14f) - bits_of(0x1p14f));
  return sign | (shift_to_nearest_even(bits_of(magnitude), 20) - kE4m3Rebias);
}

inline float from_e4m3(u8 byte) {
  const u32 code = byte & 0x7F;
  if (code == 0x7F) return float_of(0x7FFFFFFF);
  const float magnitude = code < 8 ? code * 0x1p-9f : float_of((code + kE4m3Rebias) << 20);
  return byte & 0x80 ? -magnitude : magnitude;
}

// max.xorsign.abs.bf16.
inline u32 larger_magnitude(u32 a, u32 b) {
  constexpr u32 kInfinity = 0x7F80;
  const u32 x = a & 0x7FFF, y = b & 0x7FFF;
  if (x > kInfinity && y > kInfinity) return 0x7FFF;
  return ((a ^ b) & 0x8000) | (y > kInfinity || (x <= kInfinity && x > y) ? x : y);
}

}  // namespace hostgpu
