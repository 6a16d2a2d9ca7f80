// The driver's streams, and the graphs that are captured from them.
#include <atomic>
#include <future>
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
  // In a stream that an event has drawn into another's capture, what the fork will queue.
  std::shared_ptr<Graph> branch;
};

// It marks a place in a capture, or else in a stream's work.
struct Event {
  std::shared_ptr<Stream> captured;
  std::shared_future<void> reached;
};

constexpr Handle kLastDefaultStream = 2;

Handles<Stream> streams;
Handles<Event> events;
Handles<Graph> graphs, executable_graphs;

Handle default_stream() {
  static std::mutex mutex;
  static std::unordered_map<int, Handle> by_gpu;
  const std::lock_guard lock(mutex);
  Handle& handle = by_gpu[current_gpu()];
  if (!handle) handle = streams.add(std::make_shared<Stream>());
  return handle;
}

std::shared_ptr<Stream> find_stream(Handle handle) {
  return streams.find(handle <= kLastDefaultStream ? default_stream() : handle);
}

template <class Use>
Result with_stream(Handle handle, Use use) {
  HOSTGPU_REQUIRE_CONTEXT();
  const auto stream = find_stream(handle);
  return stream && stream->gpu == current_gpu() ? use(*stream) : kInvalidHandle;
}

// Asking about a capturing stream's work spoils the capture.
bool spoils_capture(Stream& stream) {
  const std::lock_guard lock(stream.capture_mutex);
  if (stream.capture == kNotCapturing) return false;
  stream.capture = kInvalidated;
  return true;
}

// Has one stream follow another that is being captured. That is a fork from the capture's own
// stream, or a join that leads back to it. The stand-in has no other edges.
Result follow_capture(const std::shared_ptr<Stream>& first, const std::shared_ptr<Stream>& then) {
  const std::scoped_lock lock(first->capture_mutex, then->capture_mutex);
  if (first->branch) {
    if (then->capture != kCapturing || then->capture_id != first->capture_id) return kIllegalState;
    then->captured.push_back([first] { first->worker.wait(); });
    first->branch = nullptr;
    first->capture = kNotCapturing;
    return kSuccess;
  }
  if (then->capture != kNotCapturing) return kIllegalState;
  then->capture = kCapturing;
  then->capture_id = first->capture_id;
  then->branch = std::make_shared<Graph>();
  first->captured.push_back([then, jobs = then->branch] {
    for (const Job& job : *jobs) then->worker.push(job);
  });
  return kSuccess;
}

// Ends the branches of a capture that no join has ended, and says whether there were any.
bool end_branches(uint64_t capture_id) {
  bool any = false;
  for (const auto& [handle, stream] : streams.all()) {
    const std::lock_guard lock(stream->capture_mutex);
    if (!stream->branch || stream->capture_id != capture_id) continue;
    stream->branch = nullptr;
    stream->capture = kNotCapturing;
    any = true;
  }
  return any;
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
      (stream.branch ? *stream.branch : stream.captured).push_back(std::move(job));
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

Result cuStreamCreateWithPriority(Handle* handle, u32 flags, int) {
  return cuStreamCreate(handle, flags);
}

Result cuEventCreate(Handle* handle, u32) {
  HOSTGPU_REQUIRE_CONTEXT();
  *handle = events.add(std::make_shared<Event>());
  return kSuccess;
}

Result cuEventDestroy_v2(Handle handle) {
  HOSTGPU_REQUIRE_CONTEXT();
  return events.remove(handle) ? kSuccess : kInvalidHandle;
}

Result cuEventRecord(Handle handle, Handle on) {
  const auto event = events.find(handle);
  if (!event) return kInvalidHandle;
  return with_stream(on, [&](Stream& stream) {
    const std::lock_guard lock(stream.capture_mutex);
    event->captured = stream.capture == kNotCapturing ? nullptr : find_stream(on);
    if (event->captured) return kSuccess;
    const auto reached = std::make_shared<std::promise<void>>();
    event->reached = reached->get_future();
    stream.worker.push([reached] { reached->set_value(); });
    return kSuccess;
  });
}

Result cuStreamWaitEvent(Handle on, Handle handle, u32) {
  const auto event = events.find(handle);
  if (!event) return kInvalidHandle;
  return with_stream(on, [&](Stream& stream) {
    if (event->captured) return follow_capture(event->captured, find_stream(on));
    if (spoils_capture(stream)) return kCaptureUnsupported;
    stream.worker.push([reached = event->reached] { reached.wait(); });
    return kSuccess;
  });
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
    const bool unjoined = end_branches(stream.capture_id);
    const std::lock_guard lock(stream.capture_mutex);
    const CaptureStatus status = std::exchange(stream.capture, kNotCapturing);
    if (unjoined) return kCaptureUnjoined;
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
