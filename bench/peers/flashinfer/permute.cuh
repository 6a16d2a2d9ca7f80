// The pass after FlashInfer's dispatch: one row for each token and local expert, by expert.
#pragma once

#include "exchange.cuh"

// Every expert has room for `capacity` rows, as a masked grouped GEMM takes them. A compact layout
// would cost a counting pass first.
struct ExpertRows {
  ExpertRows(const Shape& shape, int pe, int capacity)
      : first_expert(shape.FirstExpert(pe)),
        experts(shape.LocalExperts(pe)),
        capacity(capacity),
        rows(shape, size_t{1} * experts * capacity),
        places(shape.Slots() * shape.topk),
        counts{DeviceArray<int>(experts), DeviceArray<int>(experts)} {}

  int first_expert, experts, capacity;
  Fp8Rows rows;
  DeviceArray<int> places;     // [slots, topk]: the row made for each id, or -1
  DeviceArray<int> counts[2];  // a call counts in one and zeroes the other, which saves a launch
};

struct PermuteArgs {
  Shape shape;
  int first_expert, experts, capacity;
  const int* received;  // both banks
  const int* ids;
  const uint4* in_values;
  const float* in_scales;
  uint4* out_values;
  float* out_scales;
  int* places;
  int* counts;
  int* next_counts;
};

constexpr int kWarpLanes = 32;
constexpr int kPermuteWarps = 4;
constexpr int kPermuteThreads = kPermuteWarps * kWarpLanes;

// A warp's share of part of a row. The loads are plain ones, which the compiler cannot put off
// until after a store or an atomic, so they are all in flight together.
template <typename T, int kPerLane>
class RowPiece {
 public:
  static constexpr int kLength = kPerLane * kWarpLanes;

  __device__ RowPiece(const T* row, int width, int start)
      : width_(width), first_(start + threadIdx.x % kWarpLanes) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const int column = first_ + i * kWarpLanes;
      items_[i] = column < width_ ? row[column] : T{};
    }
  }

  // Stores the piece once for each lane whose `place` is a row.
  __device__ void Scatter(T* rows, int place) const {
    for (unsigned lanes = __ballot_sync(~0u, place >= 0); lanes != 0; lanes &= lanes - 1) {
      T* row = rows + static_cast<size_t>(__shfl_sync(~0u, place, __ffs(lanes) - 1)) * width_;
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        const int column = first_ + i * kWarpLanes;
        if (column < width_) row[column] = items_[i];
      }
    }
  }

 private:
  int width_, first_;
  T items_[kPerLane];
};

// A warp takes one slot of the sender blockIdx.y, and lane k takes its k-th id.
static __global__ void __launch_bounds__(kPermuteThreads) PermuteKernel(PermuteArgs args) {
  using Values = RowPiece<uint4, 8>;
  using Scales = RowPiece<float, 2>;
  const Shape& shape = args.shape;
  if (blockIdx.x == 0 && blockIdx.y == 0) {
    for (int i = threadIdx.x; i < args.experts; i += blockDim.x) args.next_counts[i] = 0;
  }
  const int lane = threadIdx.x % kWarpLanes;
  const int index = blockIdx.x * kPermuteWarps + threadIdx.x / kWarpLanes;
  if (index >= max(args.received[blockIdx.y], args.received[shape.pes + blockIdx.y])) return;

  const size_t slot = blockIdx.y * shape.tokens + index;
  const int vectors = shape.hidden / sizeof(uint4), groups = shape.Groups();
  const uint4* in_values = args.in_values + slot * vectors;
  const float* in_scales = args.in_scales + slot * groups;
  // The first pieces load while the rows are being claimed.
  const int expert =
      lane < shape.topk ? args.ids[slot * shape.topk + lane] - args.first_expert : -1;
  const Values first_values(in_values, vectors, 0);
  const Scales first_scales(in_scales, groups, 0);

  int place = -1;
  if (expert >= 0 && expert < args.experts) {
    const int claimed = atomicAdd(args.counts + expert, 1);
    if (claimed < args.capacity) place = expert * args.capacity + claimed;
  }
  if (lane < shape.topk) args.places[slot * shape.topk + lane] = place;

  first_values.Scatter(args.out_values, place);
  first_scales.Scatter(args.out_scales, place);
  for (int start = Values::kLength; start < vectors; start += Values::kLength) {
    Values(in_values, vectors, start).Scatter(args.out_values, place);
  }
  for (int start = Scales::kLength; start < groups; start += Scales::kLength) {
    Scales(in_scales, groups, start).Scatter(args.out_scales, place);
  }
}

// `parity` must alternate between calls, starting at 0. This is never a dependent launch: its
// blocks would fill the GPU while the dispatch before it waits for other PEs.
inline void Permute(const Shape& shape, const Inbox& inbox, ExpertRows& out, int parity,
                    cudaStream_t stream) {
  const PermuteArgs args = {
      .shape = shape,
      .first_expert = out.first_expert,
      .experts = out.experts,
      .capacity = out.capacity,
      .received = inbox.counts.data(),
      .ids = inbox.ids.data(),
      .in_values = reinterpret_cast<const uint4*>(inbox.rows.values.data()),
      .in_scales = inbox.rows.scales.data(),
      .out_values = reinterpret_cast<uint4*>(out.rows.values.data()),
      .out_scales = out.rows.scales.data(),
      .places = out.places.data(),
      .counts = out.counts[parity].data(),
      .next_counts = out.counts[1 - parity].data(),
  };
  const dim3 blocks(BlocksFor(shape.tokens, kPermuteWarps), shape.pes);
  PermuteKernel<<<blocks, kPermuteThreads, 0, stream>>>(args);
  Must(cudaGetLastError(), "launch the permuting pass");
}
