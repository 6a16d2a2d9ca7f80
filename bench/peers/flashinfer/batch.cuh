// One PE's seeded random input.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "fp8_rows.cuh"

// Each value is an 8-bit integer over a small power of two, so FP32 sums are exact in any order.
static __global__ void FillRandom(__nv_bfloat16* values, size_t count, uint64_t seed) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  uint64_t bits = ((seed << 40) + i) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  const int numerator = static_cast<int>(bits >> 32 & 511) - 256;
  values[i] = __float2bfloat16(static_cast<float>(numerator) / (1 << (bits >> 61)));
}

inline DeviceArray<__nv_bfloat16> RandomRows(const Shape& shape, size_t rows, uint64_t seed) {
  DeviceArray<__nv_bfloat16> values(rows * shape.hidden);
  FillRandom<<<BlocksFor(values.size(), 256), 256>>>(values.data(), values.size(), seed);
  Must(cudaGetLastError(), "fill rows");
  return values;
}

// The plain quantiser that the fast one is checked against: a thread takes a whole group.
static __global__ void QuantizePlainly(Shape shape, const __nv_bfloat16* rows, uint8_t* values,
                                       float* scales) {
  const int group = blockIdx.x * blockDim.x + threadIdx.x;
  if (group >= shape.tokens * shape.Groups()) return;
  const int channel = group % shape.Groups() * kGroupChannels;
  const size_t begin = static_cast<size_t>(group / shape.Groups()) * shape.hidden + channel;
  const size_t end = begin + min(kGroupChannels, shape.hidden - channel);

  float largest = kLeastMagnitude;
  for (size_t i = begin; i < end; ++i) largest = fmaxf(largest, fabsf(__bfloat162float(rows[i])));
  for (size_t i = begin; i < end; ++i) {
    const float scaled = __bfloat162float(rows[i]) * (kFp8Max / largest);
    values[i] = __nv_cvt_float_to_fp8(scaled, __NV_SATFINITE, __NV_E4M3);
  }
  scales[group] = largest / kFp8Max;
}

// Draws each token's experts uniformly, without repeats.
inline std::vector<int> RandomIds(const Shape& shape, std::mt19937& random) {
  std::vector<int> experts(shape.experts), ids;
  std::iota(experts.begin(), experts.end(), 0);
  for (int token = 0; token < shape.tokens; ++token) {
    for (int k = 0; k < shape.topk; ++k) {
      std::swap(experts[k], experts[k + random() % (shape.experts - k)]);
      ids.push_back(experts[k]);
    }
  }
  return ids;
}

inline std::vector<float> RandomWeights(const Shape& shape, std::mt19937& random) {
  std::vector<float> weights(shape.tokens * shape.topk);
  for (float& weight : weights) weight = std::uniform_real_distribution<float>()(random);
  return weights;
}

struct Batch {
  Batch(const Shape& shape, std::mt19937& random)
      : host_ids(RandomIds(shape, random)),
        ids(host_ids),
        weights(RandomWeights(shape, random)),
        rows(RandomRows(shape, shape.tokens, random())),
        quantized(shape, shape.tokens) {
    QuantizePlainly<<<BlocksFor(quantized.scales.size(), 256), 256>>>(
        shape, rows.data(), quantized.values.data(), quantized.scales.data());
    Must(cudaGetLastError(), "quantise rows");
  }

  std::vector<int> host_ids;        // [tokens, topk]
  DeviceArray<int> ids;             // [tokens, topk]
  DeviceArray<float> weights;       // [tokens, topk]
  DeviceArray<__nv_bfloat16> rows;  // [tokens, hidden]
  Fp8Rows quantized;
};
