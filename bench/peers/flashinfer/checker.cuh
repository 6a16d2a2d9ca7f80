// Checks results against the inputs, exactly. Each check returns how many rows and counts differ.
#pragma once

#include <algorithm>
#include <vector>

#include "permute.cuh"

constexpr int kCheckThreads = 128;

struct Comparison {
  const uint32_t* got;
  const uint32_t* want;
  int words;
};

static __global__ void CountUnequal(const Comparison* comparisons, int* wrong) {
  const Comparison comparison = comparisons[blockIdx.x];
  bool differs = false;
  for (int i = threadIdx.x; i < comparison.words; i += blockDim.x) {
    differs |= comparison.got[i] != comparison.want[i];
  }
  if (__syncthreads_or(differs) && threadIdx.x == 0) atomicAdd(wrong, 1);
}

// `terms` is [tokens, pes], with null where a PE does not hold the token.
static __global__ void CountWrongSums(Shape shape, const __nv_bfloat16* const* terms,
                                      const __nv_bfloat16* sums, int* wrong) {
  const size_t token = blockIdx.x;
  bool differs = false;
  for (int channel = threadIdx.x; channel < shape.hidden; channel += blockDim.x) {
    float sum = 0;
    for (int pe = 0; pe < shape.pes; ++pe) {
      const __nv_bfloat16* term = terms[token * shape.pes + pe];
      if (term != nullptr) sum += __bfloat162float(term[channel]);
    }
    differs |= __bfloat162float(sums[token * shape.hidden + channel]) !=
               __bfloat162float(__float2bfloat16(sum));
  }
  if (__syncthreads_or(differs) && threadIdx.x == 0) atomicAdd(wrong, 1);
}

// Gathers pairs of device rows that should be equal, to compare them in one launch.
class RowComparisons {
 public:
  template <typename T>
  void Add(const DeviceArray<T>& got, size_t got_row, const DeviceArray<T>& want, size_t want_row,
           int width) {
    pairs_.push_back({reinterpret_cast<const uint32_t*>(got.data() + got_row * width),
                      reinterpret_cast<const uint32_t*>(want.data() + want_row * width),
                      static_cast<int>(width * sizeof(T) / sizeof(uint32_t))});
  }

  int Unequal() const {
    if (pairs_.empty()) return 0;
    const DeviceArray<Comparison> pairs(pairs_);
    DeviceArray<int> wrong(1);
    CountUnequal<<<pairs.size(), kCheckThreads>>>(pairs.data(), wrong.data());
    Must(cudaGetLastError(), "compare rows");
    return wrong.ToHost()[0];
  }

 private:
  std::vector<Comparison> pairs_;
};

// Slots change from one dispatch to the next, so a Checker is good for the latest one only.
class Checker {
 public:
  Checker(const Shape& shape, const std::vector<Batch>& batches, const Exchange& exchange)
      : shape_(shape), batches_(batches) {
    for (int sender = 0; sender < shape.pes; ++sender) {
      const std::vector<int> slots = exchange.SlotsTaken(sender);
      for (int token = 0; token < shape.tokens; ++token) {
        const int* ids = &batches[sender].host_ids[token * shape.topk];
        std::vector<bool> wanted(shape.pes);
        for (int k = 0; k < shape.topk; ++k) wanted[shape.Owner(ids[k])] = true;
        for (int receiver = 0; receiver < shape.pes; ++receiver) {
          const int slot = slots[token * shape.pes + receiver];
          if (wanted[receiver] && slot >= 0 && slot / shape.tokens == sender) {
            deliveries_.push_back({sender, token, receiver, slot});
          } else if (wanted[receiver] || slot >= 0) {
            ++misrouted_;
          }
        }
      }
    }
  }

  size_t RowsDelivered() const { return deliveries_.size(); }

  int WrongInInboxes(const std::vector<Inbox>& inboxes) const {
    RowComparisons rows;
    std::vector<std::vector<int>> counts(shape_.pes, std::vector<int>(shape_.pes));
    for (const auto& [sender, token, receiver, slot] : deliveries_) {
      const Batch& batch = batches_[sender];
      const Inbox& inbox = inboxes[receiver];
      rows.Add(inbox.rows.values, slot, batch.quantized.values, token, shape_.hidden);
      rows.Add(inbox.rows.scales, slot, batch.quantized.scales, token, shape_.Groups());
      rows.Add(inbox.ids, slot, batch.ids, token, shape_.topk);
      rows.Add(inbox.weights, slot, batch.weights, token, shape_.topk);
      ++counts[receiver][sender];
    }
    int wrong = misrouted_ + rows.Unequal();
    for (int pe = 0; pe < shape_.pes; ++pe) wrong += inboxes[pe].Counts() != counts[pe];
    return wrong;
  }

  int WrongInExpertRows(int pe, const ExpertRows& out, int parity) const {
    const std::vector<int> places = out.places.ToHost(), counts = out.counts[parity].ToHost();
    std::vector<int> wanted_counts(out.experts);
    RowComparisons rows;
    int wrong = 0;
    for (const auto& [sender, token, receiver, slot] : deliveries_) {
      if (receiver != pe) continue;
      const Batch& batch = batches_[sender];
      for (int k = 0; k < shape_.topk; ++k) {
        const int expert = batch.host_ids[token * shape_.topk + k] - out.first_expert;
        if (expert < 0 || expert >= out.experts) continue;
        ++wanted_counts[expert];
        const int place = places[slot * shape_.topk + k];
        const int index = place - expert * out.capacity;
        if (index < 0 || index >= std::min(counts[expert], out.capacity)) {
          ++wrong;
          continue;
        }
        rows.Add(out.rows.values, place, batch.quantized.values, token, shape_.hidden);
        rows.Add(out.rows.scales, place, batch.quantized.scales, token, shape_.Groups());
      }
    }
    return wrong + rows.Unequal() + (counts != wanted_counts);
  }

  int WrongInSums(int pe, const std::vector<DeviceArray<__nv_bfloat16>>& results,
                  const DeviceArray<__nv_bfloat16>& sums) const {
    std::vector<const __nv_bfloat16*> host_terms(shape_.Slots());
    for (const auto& [sender, token, receiver, slot] : deliveries_) {
      if (sender != pe) continue;
      host_terms[token * shape_.pes + receiver] =
          results[receiver].data() + static_cast<size_t>(slot) * shape_.hidden;
    }
    const DeviceArray<const __nv_bfloat16*> terms(host_terms);
    DeviceArray<int> wrong(1);
    CountWrongSums<<<shape_.tokens, kCheckThreads>>>(shape_, terms.data(), sums.data(),
                                                     wrong.data());
    Must(cudaGetLastError(), "compare sums");
    return wrong.ToHost()[0];
  }

 private:
  struct Delivery {
    int sender, token, receiver, slot;
  };

  Shape shape_;
  const std::vector<Batch>& batches_;
  std::vector<Delivery> deliveries_;
  int misrouted_ = 0;
};
