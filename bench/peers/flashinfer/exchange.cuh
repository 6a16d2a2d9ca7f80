// FlashInfer's one-sided all-to-all, between PEs that share a GPU.
#pragma once

#include <string>
#include <vector>

#include "batch.cuh"
// Before the kernels' header, which does not include what it uses.
#include "tensorrt_llm/common/dataType.h"
#include "tensorrt_llm/kernels/communicationKernels/moeAlltoAllKernels.h"

namespace a2a = tensorrt_llm::kernels::moe_alltoall;

// The settings that FlashInfer leaves to its caller, with their defaults.
struct Tuning {
  int threads = 256;
  bool dependent_launch = false;

  std::string Describe() const {
    return std::to_string(threads) + " threads a block, PDL " + (dependent_launch ? "on" : "off");
  }
};

// FlashInfer's envUtils.cpp reads the block sizes once in a process. Linking these in its place
// lets one run try them all.
static int block_threads;
namespace tensorrt_llm::common {
int getEnvMoeA2ADispatchBlockSize() { return block_threads; }
int getEnvMoeA2ACombineBlockSize() { return block_threads; }
}  // namespace tensorrt_llm::common

// What one PE receives. Sender s fills counts[s] slots, starting at slot s * tokens.
struct Inbox {
  explicit Inbox(const Shape& shape)
      : rows(shape, shape.Slots()),
        ids(shape.Slots() * shape.topk),
        weights(shape.Slots() * shape.topk),
        counts(shape.pes) {}

  void Clear() {
    rows.Clear();
    ids.Clear();
    weights.Clear();
    counts.Clear();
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
    block_threads = tuning.threads;
    a2a::moe_a2a_prepare_dispatch_launch(params);
    a2a::moe_a2a_dispatch_launch(params);
  }

  // Sums each token's slots of `results`. The epoch is not advanced, so the last dispatch's flags
  // let it straight through: every block waits for them, and on one GPU those blocks would keep
  // out the PEs they wait for. This favours FlashInfer.
  void Combine(int pe, const std::vector<DeviceArray<__nv_bfloat16>>& results,
               DeviceArray<__nv_bfloat16>& sums, Tuning tuning, cudaStream_t stream) {
    auto params = CommonParams<a2a::MoeA2ACombineParams>(pe, tuning, stream);
    params.output_data = sums.data();
    params.elements_per_token = shape_.hidden;
    params.dtype = nvinfer1::DataType::kBF16;
    for (int peer = 0; peer < shape_.pes; ++peer) params.recv_buffers[peer] = results[peer].data();
    block_threads = tuning.threads;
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
    params.ep_size = shape_.pes;
    params.ep_rank = pe;
    params.local_num_tokens = params.max_tokens_per_rank = shape_.tokens;
    params.top_k = shape_.topk;
    params.flag_val = states_[pe].epoch.data();
    params.topk_target_ranks = states_[pe].targets.data();
    params.topk_send_indices = states_[pe].indices.data();
    for (int peer = 0; peer < shape_.pes; ++peer) {
      params.completion_flags[peer] = states_[peer].flags.data();
    }
    return params;
  }

  Shape shape_;
  const std::vector<Batch>& batches_;
  std::vector<State> states_;
};
