// Times FlashInfer 0.7.8's moe_a2a with every PE as a stream of one GPU, and prints one JSON
// object for each operation and token count. It exits 0 when every result is right, 2 on bad flags
// and 1 otherwise.
//
//   time_flashinfer --pes 8 --hidden 7168 --experts 256 --topk 8 --tokens 1,16,128,4096
//
// It is C++20, and links with FlashInfer's moeAlltoAllKernels. It needs IEEE division, so its own
// source must not be compiled with fast math.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "checker.cuh"
#include "exchange.cuh"
#include "graph_timer.cuh"
#include "permute.cuh"
#include "quantize.cuh"

namespace {

constexpr char kPeer[] = "flashinfer";

using TunedCall = std::function<void(int pe, int call, Tuning tuning, cudaStream_t stream)>;

struct Measurement {
  Tuning tuning;
  double us = 0;
  double default_us = 0;  // with FlashInfer's default tuning
};

std::string Field(const char* name, double value) {
  char text[64];
  std::snprintf(text, sizeof text, ", \"%s\": %.2f", name, value);
  return text;
}

// The benchmarks of one shape. Each prints its line and returns its count of wrong results.
class Benchmarks {
 public:
  Benchmarks(const Shape& shape, const GraphTimer& timer)
      : shape_(shape), timer_(timer), batches_(RandomBatches(shape)), exchange_(shape, batches_) {}

  int Dispatch() {
    std::vector<Inbox> inboxes = NewInboxes();
    const Measurement measured = MeasureBest(
        [&](int pe, int, Tuning tuning, cudaStream_t stream) {
          exchange_.Dispatch(pe, batches_[pe].quantized, inboxes, tuning, stream);
        },
        [&] {
          for (Inbox& inbox : inboxes) inbox.Clear();
        });
    const int wrong = Checker(shape_, batches_, exchange_).WrongInInboxes(inboxes);
    Print("dispatch", kPeer, measured, wrong, "FP8 rows");
    return wrong;
  }

  // Follows a dispatch, whose slots and flags it uses.
  int Combine(bool synchronised) {
    std::vector<DeviceArray<__nv_bfloat16>> results, sums;
    for (int pe = 0; pe < shape_.pes; ++pe) {
      results.push_back(RandomRows(shape_, shape_.Slots(), pe));
      sums.emplace_back(batches_[pe].rows.size());
    }
    const Measurement measured = MeasureBest(
        [&](int pe, int, Tuning tuning, cudaStream_t stream) {
          exchange_.Combine(pe, results, sums[pe], synchronised, tuning, stream);
        },
        [&] {
          for (auto& rows : sums) rows.Clear();
        });
    const Checker checker(shape_, batches_, exchange_);
    int wrong = 0;
    for (int pe = 0; pe < shape_.pes; ++pe) wrong += checker.WrongInSums(pe, results, sums[pe]);
    if (synchronised) {
      Print("combine", "flashinfer-synchronised", measured, wrong, "BF16");
    } else {
      Print("combine", kPeer, measured, wrong, "BF16, flags already set");
    }
    return wrong;
  }

  int DispatchToExperts() {
    static_assert(GraphTimer::kCallsPerGraph % 2 == 0, "parity must alternate across replays");
    constexpr int kLastParity = 1;
    // With no combine in between, a fast PE's next dispatch would overwrite rows that a slow PE is
    // still permuting. It can be only one call ahead, so two sets of inboxes are enough.
    std::vector<Inbox> inboxes[2] = {NewInboxes(), NewInboxes()};
    std::vector<Fp8Rows> staged;
    std::vector<ExpertRows> outputs;
    const int capacity = BusiestExpertRows();
    for (int pe = 0; pe < shape_.pes; ++pe) {
      staged.emplace_back(shape_, shape_.tokens);
      outputs.emplace_back(shape_, pe, capacity);
    }
    const auto quantize = [&](int pe, int, cudaStream_t stream) {
      Quantize(shape_, batches_[pe].rows, staged[pe], stream);
    };
    const auto permute = [&](int pe, int call, cudaStream_t stream) {
      Permute(shape_, inboxes[call % 2][pe], outputs[pe], call % 2, stream);
    };
    const Measurement measured = MeasureBest(
        [&](int pe, int call, Tuning tuning, cudaStream_t stream) {
          quantize(pe, call, stream);
          exchange_.Dispatch(pe, staged[pe], inboxes[call % 2], tuning, stream);
          permute(pe, call, stream);
        },
        [&] {
          for (Fp8Rows& rows : staged) rows.Clear();
          for (Inbox& inbox : inboxes[kLastParity]) inbox.Clear();
          for (ExpertRows& output : outputs) output.rows.Clear();
        });
    const Checker checker(shape_, batches_, exchange_);
    int wrong = checker.WrongInInboxes(inboxes[kLastParity]);
    for (int pe = 0; pe < shape_.pes; ++pe) {
      wrong += checker.WrongInExpertRows(pe, outputs[pe], kLastParity);
    }

    const double all_tokens = shape_.pes * shape_.tokens;
    const double fp8_row_bytes = shape_.hidden + shape_.Groups() * sizeof(float);
    const double quantize_bytes = all_tokens * (2 * shape_.hidden + fp8_row_bytes);
    const double permute_bytes =
        (checker.RowsDelivered() + all_tokens * shape_.topk) * fp8_row_bytes;
    const double quantize_us = timer_.Time(quantize), permute_us = timer_.Time(permute);
    Print("dispatch-expert", kPeer, measured, wrong, "BF16 to FP8, fixed room an expert",
          Field("quantize_us", quantize_us) + Field("permute_us", permute_us) +
              Field("quantize_gb_per_s", quantize_bytes / quantize_us / 1e3) +
              Field("permute_gb_per_s", permute_bytes / permute_us / 1e3));
    return wrong;
  }

 private:
  static std::vector<Batch> RandomBatches(const Shape& shape) {
    std::mt19937 random(1);
    std::vector<Batch> batches;
    for (int pe = 0; pe < shape.pes; ++pe) batches.emplace_back(shape, random);
    return batches;
  }

  std::vector<Inbox> NewInboxes() const {
    std::vector<Inbox> inboxes;
    for (int pe = 0; pe < shape_.pes; ++pe) inboxes.emplace_back(shape_);
    return inboxes;
  }

  int BusiestExpertRows() const {
    std::vector<int> rows(shape_.experts);
    for (const Batch& batch : batches_) {
      for (int id : batch.host_ids) ++rows[id];
    }
    return *std::max_element(rows.begin(), rows.end());
  }

  // Finds the fastest tuning, then times it afresh on cleared outputs, so that the run which is
  // reported is also the one checked.
  Measurement MeasureBest(const TunedCall& tuned_call,
                          const std::function<void()>& clear_outputs) const {
    const auto time = [&](Tuning tuning) {
      return timer_.Time(
          [&](int pe, int call, cudaStream_t stream) { tuned_call(pe, call, tuning, stream); });
    };
    Measurement measured;
    measured.default_us = time(Tuning{});
    if (const Tuning other = {false}; time(other) < measured.default_us) measured.tuning = other;
    clear_outputs();
    measured.us = time(measured.tuning);
    return measured;
  }

  void Print(const char* name, const char* peer, const Measurement& measured, int wrong,
             const char* note, const std::string& more_fields = "") const {
    std::printf(
        "{\"name\": \"%s\", \"peer\": \"%s\", \"tokens\": %d, \"us\": %.2f, \"wrong\": %d, "
        "\"settings\": \"%s, %s\", \"default_us\": %.2f%s}\n",
        name, peer, shape_.tokens, measured.us, wrong, note, measured.tuning.Describe().c_str(),
        measured.default_us, more_fields.c_str());
    std::fflush(stdout);
  }

  Shape shape_;
  const GraphTimer& timer_;
  std::vector<Batch> batches_;
  Exchange exchange_;
};

// A combine has a block of 256 threads for each token, and a multiprocessor holds at least four.
// Half of the room is left for the next call's blocks, which a dependent launch lets in early.
bool CombinesFitAtOnce(const Shape& shape) {
  int multiprocessors;
  Must(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0),
       "count multiprocessors");
  return shape.pes * shape.tokens <= 2 * multiprocessors;
}

}  // namespace

int main(int argc, char** argv) try {
  // PEs wait for each other on the GPU. A shared hardware queue, or a kernel loaded at its first
  // launch, would put one behind another's wait.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", std::to_string(kMaxPes).c_str(), 1);
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);

  const std::vector<Shape> shapes = ParseShapes(argc, argv);
  const GraphTimer timer(shapes.front().pes);
  int wrong = 0;
  for (const Shape& shape : shapes) {
    Benchmarks benchmarks(shape, timer);
    wrong += benchmarks.Dispatch();
    wrong += benchmarks.Combine(/*synchronised=*/false);
    if (CombinesFitAtOnce(shape)) wrong += benchmarks.Combine(/*synchronised=*/true);
    wrong += benchmarks.DispatchToExperts();
  }
  return wrong == 0 ? 0 : 1;
} catch (const UsageError& error) {
  std::fprintf(stderr, "time_flashinfer: %s\n", error.what());
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "time_flashinfer: %s\n", error.what());
  return 1;
}
