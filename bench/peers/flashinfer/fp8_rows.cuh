// Rows of FP8 E4M3 with one FP32 scale for each group of channels.
#pragma once

#include <cstdint>

#include "device_array.cuh"
#include "shape.cuh"

// A group whose largest magnitude is a, at least kLeastMagnitude, is multiplied by kFp8Max / a
// and stores the scale a / kFp8Max.
constexpr float kFp8Max = 448.0f;
constexpr float kLeastMagnitude = 1e-4f;

struct Fp8Rows {
  Fp8Rows(const Shape& shape, size_t rows)
      : values(rows * shape.hidden), scales(rows * shape.Groups()) {}

  void Clear() {
    values.Clear();
    scales.Clear();
  }

  DeviceArray<uint8_t> values;  // [rows, hidden]
  DeviceArray<float> scales;    // [rows, groups]
};
