// FlashInfer's one-sided all-to-all, between PEs that share a GPU.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "batch.cuh"
#include "tensorrt_llm/kernels/moe/communication/moeAlltoAllKernels.h"

namespace a2a = tensorrt_llm::kernels::moe_comm;

// The one setting that FlashInfer leaves to its caller, with its default on Hopper.
struct Tuning {
  bool dependent_launch = true;

  std::string Describe() const { return dependent_launch ? "PDL on" : "PDL off"; }
};

// What one PE receives. Sender s fills slots from s * tokens on, and says how many in one of two
// banks of counts. The other bank is then -1.
struct Inbox {
  explicit Inbox(const Shape& shape)
      : rows(shape, shape.Slots()),
        ids(shape.Slots() * shape.topk),
        weights(shape.Slots() * shape.topk),
        counts(2 * shape.pes) {}

  void Clear() {
    rows.Clear();
    ids.Clear();
    weights.Clear();
    counts.Clear();
  }

  std::vector<int> Counts() const {
    std::vector<int> banks = counts.ToHost();
    const size_t pes = banks.size() / 2;
    for (size_t pe = 0; pe < pes; ++pe) banks[pe] = std::max(banks[pe], banks[pes + pe]);
    banks.resize(pes);
    return banks;
  }

  Fp8Rows rows;
  DeviceArray<int> ids;
  DeviceArray<float> weights;
  DeviceArray<int> counts;
};

class Exchange {
 public:
  Exchange(const Shape& shape, const std::vector<Batch>& batches)
      : shape_(shape), batches_(batches) {
    for (int pe = 0; pe < shape.pes; ++pe) states_.emplace_back(shape);
  }

  // Sends `rows` with the PE's ids and weights, and waits for every other PE's.
  void Dispatch(int pe, const Fp8Rows& rows, std::vector<Inbox>& inboxes, Tuning tuning,
                cudaStream_t stream) {
    auto params = CommonParams<a2a::MoeA2ADispatchParams>(pe, tuning, stream);
    const Batch& batch = batches_[pe];
    params.num_experts = shape_.experts;
    params.token_selected_experts = batch.ids.data();
    params.local_token_counter = states_[pe].tokens_done.data();
    params.send_counters = states_[pe].sent.data();
    params.num_payloads = 4;
    params.payloads[0] = {rows.values.data(), sizeof(uint8_t), shape_.hidden};
    params.payloads[1] = {rows.scales.data(), sizeof(float), shape_.Groups()};
    params.payloads[2] = {batch.ids.data(), sizeof(int), shape_.topk};
    params.payloads[3] = {batch.weights.data(), sizeof(float), shape_.topk};
    for (int peer = 0; peer < shape_.pes; ++peer) {
      const Inbox& inbox = inboxes[peer];
      params.recv_counters[peer] = inbox.counts.data();
      params.recv_buffers[peer][0] = inbox.rows.values.data();
      params.recv_buffers[peer][1] = inbox.rows.scales.data();
      params.recv_buffers[peer][2] = inbox.ids.data();
      params.recv_buffers[peer][3] = inbox.weights.data();
    }
    a2a::moe_a2a_prepare_dispatch_launch(params);
    a2a::moe_a2a_dispatch_launch(params);
  }

  // Sums each token's slots of `results`. A whole call first advances the epoch in a kernel of its
  // own, and then every block waits for every PE. On one GPU that is safe only while all PEs'
  // blocks fit at once. Without `synchronised` that kernel is left out, so the last dispatch's
  // flags let the blocks straight through, which favours FlashInfer.
  void Combine(int pe, const std::vector<DeviceArray<__nv_bfloat16>>& results,
               DeviceArray<__nv_bfloat16>& sums, bool synchronised, Tuning tuning,
               cudaStream_t stream) {
    auto params = CommonParams<a2a::MoeA2ACombineParams>(pe, tuning, stream);
    params.output_data = sums.data();
    params.elements_per_token = shape_.hidden;
    params.dtype = tensorrt_llm::DataType::kBF16;
    params.reduce_stride_per_token = shape_.hidden * sizeof(__nv_bfloat16);
    for (int peer = 0; peer < shape_.pes; ++peer) {
      params.combine_input_buffers[peer] = reinterpret_cast<uint8_t*>(results[peer].data());
    }
    if (synchronised) a2a::moe_a2a_prepare_combine_launch(params);
    a2a::moe_a2a_combine_launch(params);
  }

  // Returns [tokens, pes]: the slot that the last dispatch gave a token on each PE, or -1.
  std::vector<int> SlotsTaken(int pe) const {
    const std::vector<int> targets = states_[pe].targets.ToHost();
    const std::vector<int> indices = states_[pe].indices.ToHost();
    std::vector<int> slots(shape_.Slots(), -1);
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i] < 0) continue;
      slots.at(i / shape_.topk * shape_.pes + targets[i]) = pe * shape_.tokens + indices[i];
    }
    return slots;
  }

 private:
  static constexpr int64_t kTimeoutCycles = 4 * a2a::kAssumedClockHz;

  struct State {
    explicit State(const Shape& shape)
        : epoch(1),
          flags(shape.pes),
          tokens_done(1),
          sent(shape.pes),
          targets(shape.tokens * shape.topk),
          indices(shape.tokens * shape.topk) {}

    DeviceArray<uint32_t> epoch, flags;
    DeviceArray<int> tokens_done, sent, targets, indices;
  };

  template <typename Params>
  Params CommonParams(int pe, Tuning tuning, cudaStream_t stream) const {
    Params params = {};
    params.enable_pdl = tuning.dependent_launch;
    params.stream = stream;
    params.timeout_cycles = kTimeoutCycles;
    params.ep_size = shape_.pes;
    params.ep_rank = pe;
    params.local_num_tokens = params.max_tokens_per_rank = shape_.tokens;
    params.top_k = shape_.topk;
    params.flag_val = states_[pe].epoch.data();
    params.topk_target_ranks = states_[pe].targets.data();
    params.topk_target_indices = states_[pe].indices.data();
    for (int peer = 0; peer < shape_.pes; ++peer) {
      params.completion_flags[peer] = states_[peer].flags.data();
    }
    return params;
  }

  Shape shape_;
  const std::vector<Batch>& batches_;
  std::vector<State> states_;
};
