// The driver's streams, and the graphs that are captured from them.
#include <atomic>
#include <utility>
#include <vector>

#include "driver.hh"

namespace hostgpu {
namespace {

using Graph = std::vector<Job>;

// CUDA's numbers.
enum CaptureStatus : int { kNotCapturing, kCapturing, kInvalidated };

struct Stream {
  const int gpu = current_gpu();
  Worker worker;
  std::mutex capture_mutex;
  CaptureStatus capture = kNotCapturing;
  uint64_t capture_id = 0;
  Graph captured;
};

constexpr Handle kLastDefaultStream = 2;

Handles<Stream> streams;
Handles<Graph> graphs, executable_graphs;

Handle default_stream() {
  static std::mutex mutex;
  static std::unordered_map<int, Handle> by_gpu;
  const std::lock_guard lock(mutex);
  Handle& handle = by_gpu[current_gpu()];
  if (!handle) handle = streams.add(std::make_shared<Stream>());
  return handle;
}

template <class Use>
Result with_stream(Handle handle, Use use) {
  HOSTGPU_REQUIRE_CONTEXT();
  const auto stream = streams.find(handle <= kLastDefaultStream ? default_stream() : handle);
  return stream && stream->gpu == current_gpu() ? use(*stream) : kInvalidHandle;
}

// Asking about a capturing stream's work spoils the capture.
bool spoils_capture(Stream& stream) {
  const std::lock_guard lock(stream.capture_mutex);
  if (stream.capture == kNotCapturing) return false;
  stream.capture = kInvalidated;
  return true;
}

}  // namespace

Result enqueue(Handle handle, Job work) {
  return with_stream(handle, [&](Stream& stream) {
    Job job = [work = std::move(work), gpu = stream.gpu] {
      if (!context_failed(gpu)) work();
    };
    const std::lock_guard lock(stream.capture_mutex);
    if (stream.capture == kInvalidated) return kCaptureInvalidated;
    if (stream.capture == kCapturing) {
      stream.captured.push_back(std::move(job));
    } else {
      stream.worker.push(std::move(job));
    }
    return kSuccess;
  });
}

void wait_for_all_streams() {
  for (const auto& [handle, stream] : streams.all()) stream->worker.wait();
}

extern "C" {

Result cuStreamCreate(Handle* handle, u32) {
  HOSTGPU_REQUIRE_CONTEXT();
  *handle = streams.add(std::make_shared<Stream>());
  return kSuccess;
}

Result cuStreamDestroy_v2(Handle handle) {
  HOSTGPU_REQUIRE_CONTEXT();
  return streams.remove(handle) ? kSuccess : kInvalidHandle;
}

Result cuCtxSynchronize() {
  HOSTGPU_REQUIRE_CONTEXT();
  wait_for_all_streams();
  return kSuccess;
}

Result cuStreamSynchronize(Handle handle) {
  log_call("sync");
  return with_stream(handle, [](Stream& stream) {
    if (spoils_capture(stream)) return kCaptureUnsupported;
    stream.worker.wait();
    return context_failed(stream.gpu) ? kLaunchFailed : kSuccess;
  });
}

Result cuStreamQuery(Handle handle) {
  return with_stream(handle, [](Stream& stream) {
    if (spoils_capture(stream)) return kCaptureUnsupported;
    if (stream.worker.busy()) return kNotReady;
    return context_failed(stream.gpu) ? kLaunchFailed : kSuccess;
  });
}

Result cuStreamIsCapturing(Handle handle, CaptureStatus* status) {
  return with_stream(handle, [&](Stream& stream) {
    const std::lock_guard lock(stream.capture_mutex);
    *status = stream.capture;
    return kSuccess;
  });
}

Result cuStreamGetCaptureInfo(Handle handle, CaptureStatus* status, uint64_t* id) {
  return with_stream(handle, [&](Stream& stream) {
    const std::lock_guard lock(stream.capture_mutex);
    *status = stream.capture;
    *id = stream.capture_id;
    return kSuccess;
  });
}

Result cuStreamBeginCapture_v2(Handle handle, int) {
  static std::atomic<uint64_t> captures;
  return with_stream(handle, [&](Stream& stream) {
    if (handle <= kLastDefaultStream) return kCaptureUnsupported;
    const std::lock_guard lock(stream.capture_mutex);
    if (stream.capture != kNotCapturing) return kIllegalState;
    stream.capture = kCapturing;
    stream.capture_id = ++captures;
    stream.captured.clear();
    return kSuccess;
  });
}

Result cuStreamEndCapture(Handle handle, Handle* graph) {
  return with_stream(handle, [&](Stream& stream) {
    const std::lock_guard lock(stream.capture_mutex);
    const CaptureStatus status = std::exchange(stream.capture, kNotCapturing);
    if (status != kCapturing) return status == kInvalidated ? kCaptureInvalidated : kIllegalState;
    *graph = graphs.add(std::make_shared<Graph>(std::move(stream.captured)));
    return kSuccess;
  });
}

Result cuGraphInstantiateWithFlags(Handle* executable, Handle handle, u64) {
  HOSTGPU_REQUIRE_CONTEXT();
  const auto graph = graphs.find(handle);
  if (!graph) return kInvalidValue;
  *executable = executable_graphs.add(graph);
  return kSuccess;
}

Result cuGraphUpload(Handle executable, Handle stream) {
  return with_stream(stream, [&](Stream&) {
    return executable_graphs.find(executable) ? kSuccess : kInvalidValue;
  });
}

Result cuGraphLaunch(Handle executable, Handle stream) {
  const auto graph = executable_graphs.find(executable);
  if (!graph) return kInvalidValue;
  return enqueue(stream, [graph] {
    for (const Job& job : *graph) job();
  });
}

Result cuGraphDestroy(Handle handle) {
  HOSTGPU_REQUIRE_CONTEXT();
  return graphs.remove(handle) ? kSuccess : kInvalidValue;
}

Result cuGraphExecDestroy(Handle executable) {
  HOSTGPU_REQUIRE_CONTEXT();
  return executable_graphs.remove(executable) ? kSuccess : kInvalidValue;
}

}  // extern "C"
}  // namespace hostgpu
