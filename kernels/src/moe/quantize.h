// BF16 to FP8 E4M3 with a scale for each 128 channels. kernels/cpu gives the same bits.
#pragma once

#include "dispatch_abi.h"
#include "moeshmem/gpu.h"

namespace moeshmem {

// A wave converts a multiple of 8 channels in place, in shared memory.
MOESHMEM_DEVICE void quantize(u8* data, float* scales, u32 channels, bool power_of_two) {
  constexpr u32 kPerLane = 16;
  constexpr u32 kLanesPerGroup = kScaleGroup / kPerLane;
  constexpr float kLeastPeak = 1e-4f;  // keeps a group of zeros finite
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
#pragma unroll
    for (u32 step = 1; step < kLanesPerGroup; step *= 2) {
      peaks = gpu::larger_bf16(peaks, gpu::shuffle(peaks, gpu::lane_id() ^ step));
    }
    const float peak =
        __builtin_fmaxf(kLeastPeak, __builtin_fmaxf(__builtin_fabsf(gpu::low_bf16(peaks)),
                                                    __builtin_fabsf(gpu::high_bf16(peaks))));
    float scale = peak / gpu::kFp8Max;
    if (power_of_two) {
      scale = __builtin_bit_cast(float, (__builtin_bit_cast(u32, scale) + 0x7FFFFF) & 0x7F800000);
    }
    const float factor = (power_of_two ? 1 : gpu::kFp8Max) / (power_of_two ? scale : peak);

    Vec16 out;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      const u32 a = in[i / 2][i % 2 * 2], b = in[i / 2][i % 2 * 2 + 1];
      out[i] = gpu::pack_fp8(gpu::low_bf16(a) * factor, gpu::high_bf16(a) * factor,
                             gpu::low_bf16(b) * factor, gpu::high_bf16(b) * factor);
    }
    gpu::sync_wave();  // the output overwrites what other lanes have just read
    if (channel < channels) {
      vectors[channel / kPerLane] = out;
      if (channel % kScaleGroup == 0) scales[channel / kScaleGroup] = scale;
    }
  }
}

}  // namespace moeshmem
