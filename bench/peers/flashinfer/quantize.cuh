// The pass before FlashInfer's dispatch: BF16 rows to FP8.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include "fp8_rows.cuh"

constexpr int kQuantizeThreads = 256;
constexpr int kChannelsPerLane = 16;  // two 16-byte loads make one 16-byte store
constexpr int kLanesPerGroup = kGroupChannels / kChannelsPerLane;

static __global__ void __launch_bounds__(kQuantizeThreads)
    QuantizeKernel(Shape shape, const uint4* __restrict__ rows, uint4* __restrict__ values,
                   float* __restrict__ scales) {
  constexpr int kPairs = kChannelsPerLane / 2;
  const unsigned thread = blockIdx.x * kQuantizeThreads + threadIdx.x;
  const unsigned lanes_per_row = shape.Groups() * kLanesPerGroup;
  const unsigned vectors_per_row = shape.hidden / kChannelsPerLane;
  const unsigned token = thread / lanes_per_row, column = thread % lanes_per_row;
  const unsigned vector = token * vectors_per_row + column;
  // Lanes past the end of a row stay for the shuffles.
  const bool active = token < shape.tokens && column < vectors_per_row;

  uint4 loaded[2] = {};
  if (active) {
    loaded[0] = rows[2 * vector];
    loaded[1] = rows[2 * vector + 1];
  }
  const auto* pairs = reinterpret_cast<const __nv_bfloat162*>(loaded);

  __nv_bfloat162 magnitudes = __habs2(pairs[0]);
#pragma unroll
  for (int i = 1; i < kPairs; ++i) magnitudes = __hmax2(magnitudes, __habs2(pairs[i]));
  float largest = fmaxf(kLeastMagnitude, fmaxf(__low2float(magnitudes), __high2float(magnitudes)));
#pragma unroll
  for (int distance = 1; distance < kLanesPerGroup; distance *= 2) {
    largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, distance));
  }
  if (!active) return;

  const float factor = kFp8Max / largest;
  const auto convert_four = [&](int word) {
    const float2 low = __bfloat1622float2(pairs[2 * word]);
    const float2 high = __bfloat1622float2(pairs[2 * word + 1]);
    const float4 scaled = {low.x * factor, low.y * factor, high.x * factor, high.y * factor};
    return __nv_fp8x4_e4m3(scaled).__x;
  };
  values[vector] = make_uint4(convert_four(0), convert_four(1), convert_four(2), convert_four(3));
  if (thread % kLanesPerGroup == 0) scales[thread / kLanesPerGroup] = largest / kFp8Max;
}

inline void Quantize(const Shape& shape, const DeviceArray<__nv_bfloat16>& rows, Fp8Rows& out,
                     cudaStream_t stream) {
  const unsigned blocks = BlocksFor(out.scales.size() * kLanesPerGroup, kQuantizeThreads);
  QuantizeKernel<<<blocks, kQuantizeThreads, 0, stream>>>(
      shape, reinterpret_cast<const uint4*>(rows.data()),
      reinterpret_cast<uint4*>(out.values.data()), out.scales.data());
  Must(cudaGetLastError(), "launch the quantising pass");
}
