// What the driver's entry points share.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "fault.hh"
#include "worker.hh"

namespace hostgpu {

// CUDA's numbers.
enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kUnavailable = 46,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kPeerAlreadyEnabled = 704,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kLaunchFailed = 719,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureUnjoined = 904,
};

using Handle = u64;

constexpr int kNoContext = -1;
// The GPU of the calling thread's context, or kNoContext.
int current_gpu();

#define HOSTGPU_REQUIRE_CONTEXT()                          \
  if (current_gpu() == kNoContext) return kInvalidContext; \
  if (context_failed(current_gpu())) return kLaunchFailed

// Queues a job on a stream, or records it if the stream is capturing.
Result enqueue(Handle stream, Job job);
// Says whether a range lies within one allocation, import or registration.
bool is_mapped(const u8* at, u64 bytes);
// Says whether a range starts in one of those and ends outside it.
bool overruns_region(const u8* at, u64 bytes);
// Says whether a range lies within one allocation of this process, or within virtual memory.
bool is_exportable(const u8* at, u64 bytes);
// Makes a range of virtual memory count as mapped, or no longer.
void add_virtual_region(u8* at, u64 bytes);
void remove_virtual_region(const u8* at);
// Waits for all that this process has queued.
void wait_for_all_streams();
// Adds a line with the process and the kind of call to the file that the settings name, if any.
void log_call(const char* kind);

// Handles are never reused, so a stale one gives an error.
template <class T>
class Handles {
 public:
  Handle add(std::shared_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    objects_[++last_] = std::move(object);
    return last_;
  }
  std::shared_ptr<T> find(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }
  std::shared_ptr<T> remove(Handle handle) {
    const std::lock_guard lock(mutex_);
    auto node = objects_.extract(handle);
    return node ? std::move(node.mapped()) : nullptr;
  }
  auto all() {
    const std::lock_guard lock(mutex_);
    return objects_;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<Handle, std::shared_ptr<T>> objects_;
  Handle last_ = 0x1000;  // above the default streams
};

}  // namespace hostgpu
