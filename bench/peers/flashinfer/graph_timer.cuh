// Times a call that all PEs make together, each PE being a stream of one GPU.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

#include "device_array.cuh"

class GraphTimer {
 public:
  static constexpr int kCallsPerGraph = 20;

  // Puts one PE's part of a call on its stream. `call` counts up from 0 within a graph.
  using Enqueue = std::function<void(int pe, int call, cudaStream_t stream)>;

  explicit GraphTimer(int pes) : streams_(pes) {
    for (cudaStream_t& stream : streams_) {
      Must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    }
  }
  GraphTimer(const GraphTimer&) = delete;
  GraphTimer& operator=(const GraphTimer&) = delete;
  ~GraphTimer() {
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
  }

  // Returns the median round's microseconds per call.
  double Time(const Enqueue& enqueue) const {
    std::vector<cudaGraphExec_t> graphs;
    for (size_t pe = 0; pe < streams_.size(); ++pe) graphs.push_back(Capture(pe, enqueue));
    Must(cudaDeviceSynchronize(), "finish setting up");

    Round(graphs, 1);  // warm-up
    const double graph_us = Round(graphs, 1) * kCallsPerGraph;
    const int replays = std::clamp(static_cast<int>(kRoundUs / graph_us), 1, kMaxReplays);
    std::vector<double> rounds(kRounds);
    for (double& us : rounds) us = Round(graphs, replays);

    for (cudaGraphExec_t graph : graphs) Must(cudaGraphExecDestroy(graph), "destroy a graph");
    std::sort(rounds.begin(), rounds.end());
    return rounds[kRounds / 2];
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr int kRounds = 7;
  static constexpr double kRoundUs = 20000;  // long enough to hide the first launch
  static constexpr int kMaxReplays = 20;
  static constexpr int kDeadlineSeconds = 10;

  cudaGraphExec_t Capture(int pe, const Enqueue& enqueue) const {
    cudaStream_t stream = streams_[pe];
    Must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "begin a capture");
    for (int call = 0; call < kCallsPerGraph; ++call) enqueue(pe, call, stream);
    cudaGraph_t captured;
    Must(cudaStreamEndCapture(stream, &captured), "end a capture");
    cudaGraphExec_t graph;
    Must(cudaGraphInstantiate(&graph, captured, 0), "instantiate a graph");
    Must(cudaGraphDestroy(captured), "destroy a capture");
    // An upload at the first launch could wait for a PE that is waiting for this one.
    Must(cudaGraphUpload(graph, stream), "upload a graph");
    return graph;
  }

  double Round(const std::vector<cudaGraphExec_t>& graphs, int replays) const {
    const Clock::time_point start = Clock::now();
    for (int replay = 0; replay < replays; ++replay) {
      for (size_t pe = 0; pe < graphs.size(); ++pe) {
        Must(cudaGraphLaunch(graphs[pe], streams_[pe]), "launch a graph");
      }
    }
    for (cudaStream_t stream : streams_) {
      Await(stream, start + std::chrono::seconds(kDeadlineSeconds));
    }
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
    return elapsed.count() / (replays * kCallsPerGraph);
  }

  // FlashInfer's own deadline does not cover a kernel that cannot start.
  static void Await(cudaStream_t stream, Clock::time_point deadline) {
    cudaError_t status;
    while ((status = cudaStreamQuery(stream)) == cudaErrorNotReady) {
      if (Clock::now() > deadline) {
        std::fprintf(stderr, "time_flashinfer: the PEs did not finish in %d s\n", kDeadlineSeconds);
        std::_Exit(1);  // unwinding would free memory, which waits for the stuck kernel
      }
    }
    Must(status, "run a graph");
    cudaGetLastError();  // or a later launch's check could find "not ready"
  }

  std::vector<cudaStream_t> streams_;
};
