// The driver's error texts, devices and contexts.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <set>
#include <string>

#include "driver.hh"
#include "settings.hh"

namespace hostgpu {
namespace {

constexpr Handle kFirstContext = 0xC000;
constexpr int kDeepestContext = 16;

thread_local int context_stack[kDeepestContext];
thread_local int context_depth;

bool exists(int gpu) { return gpu >= 0 && gpu < settings().gpus; }
bool is_context(Handle context) { return context - kFirstContext < u64(settings().gpus); }

// In exclusive-process mode a GPU belongs to the first process that asks, until that ends.
bool admits_this_process(int gpu) {
  if (!settings().exclusive || settings().mps) return true;
  const std::string lock = settings().exclusive + ("/" + std::to_string(settings().visible[gpu]));
  return lockf(open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), F_TLOCK, 0) == 0;
}

}  // namespace

int current_gpu() { return context_depth ? context_stack[context_depth - 1] : kNoContext; }

void log_call(const char* kind) {
  if (!settings().calls) return;
  static const int file = open(settings().calls, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  dprintf(file, "%d %s\n", getpid(), kind);
}

extern "C" {

Result cuGetErrorString(Result result, const char** text) {
  static const std::unordered_map<Result, const char*> texts = {
      {kSuccess, "no error"},
      {kInvalidValue, "invalid argument"},
      {kOutOfMemory, "out of memory"},
      {kUnavailable, "CUDA-capable device(s) is/are busy or unavailable"},
      {kNoDevice, "no CUDA-capable device is detected"},
      {kInvalidDevice, "invalid device ordinal"},
      {kInvalidContext, "invalid device context"},
      {kInvalidHandle, "invalid resource handle"},
      {kIllegalState, "the operation cannot be performed in the present state"},
      {kNotFound, "named symbol not found"},
      {kNotReady, "device not ready"},
      {kPeerAlreadyEnabled, "peer access is already enabled"},
      {kAlreadyRegistered, "part or all of the requested memory range is already mapped"},
      {kNotRegistered, "pointer does not correspond to a registered memory region"},
      {kLaunchFailed, "unspecified launch failure"},
      {kNotSupported, "operation not supported"},
      {kCaptureUnsupported, "operation not permitted when stream is capturing"},
      {kCaptureInvalidated, "operation failed due to a previous error during capture"},
  };
  const auto found = texts.find(result);
  *text = found == texts.end() ? nullptr : found->second;
  return *text ? kSuccess : kInvalidValue;
}

Result cuInit(u32) { return exists(0) ? kSuccess : kNoDevice; }

Result cuDriverGetVersion(int* version) {
  *version = 12000;
  return kSuccess;
}

Result cuDeviceGetCount(int* count) {
  *count = settings().gpus;
  return kSuccess;
}

Result cuDeviceGetName(char* name, int bytes, int gpu) {
  if (!exists(gpu)) return kInvalidDevice;
  std::snprintf(name, bytes, "host threads");
  return kSuccess;
}

Result cuDeviceGetUuid_v2(char* uuid, int gpu) {
  if (!exists(gpu)) return kInvalidDevice;
  write_uuid(uuid, settings().visible[gpu]);
  return kSuccess;
}

Result cuDeviceGetAttribute(int* value, int attribute, int gpu) {
  static const std::unordered_map<int, int> values = {
      {16, kUnits},                        // multiprocessors
      {20, settings().exclusive ? 3 : 0},  // compute mode
      {75, 9},                             // major version
      {76, 0},                             // minor version
      {97, settings().shared_bytes},       // of a workgroup
      {102, 1},                            // virtual memory
      {103, 1},                            // its export as file descriptors
      {110, 1},                            // its use by network cards
      {118, settings().card_ordering},     // who sees a card's writes in order
      {133, settings().mps},               // whether MPS runs
  };
  if (!exists(gpu)) return kInvalidDevice;
  if (!values.count(attribute)) return kInvalidValue;
  *value = values.at(attribute);
  return kSuccess;
}

Result cuDeviceGetP2PAttribute(int* value, int attribute, int from, int to) {
  constexpr int kAccess = 2, kAtomics = 3;
  if (!exists(from) || !exists(to) || from == to) return kInvalidDevice;
  if (attribute != kAccess && attribute != kAtomics) return kInvalidValue;
  *value = attribute == kAccess || settings().nvlink;
  return kSuccess;
}

Result cuDevicePrimaryCtxRetain(Handle* context, int gpu) {
  if (!exists(gpu)) return kInvalidDevice;
  if (!admits_this_process(gpu)) return kUnavailable;
  *context = kFirstContext + gpu;
  return kSuccess;
}

Result cuCtxGetCurrent(Handle* context) {
  *context = context_depth ? kFirstContext + current_gpu() : 0;
  return kSuccess;
}

Result cuCtxPushCurrent_v2(Handle context) {
  if (!is_context(context) || context_depth == kDeepestContext) return kInvalidContext;
  context_stack[context_depth++] = context - kFirstContext;
  return kSuccess;
}

Result cuCtxPopCurrent_v2(Handle* context) {
  if (current_gpu() == kNoContext) return kInvalidContext;
  if (context) *context = kFirstContext + current_gpu();
  --context_depth;
  return kSuccess;
}

Result cuCtxEnablePeerAccess(Handle peer, u32) {
  static std::mutex mutex;
  static std::set<std::pair<int, Handle>> enabled;
  HOSTGPU_REQUIRE_CONTEXT();
  if (!is_context(peer)) return kInvalidContext;
  if (peer == kFirstContext + current_gpu()) return kInvalidDevice;
  const std::lock_guard lock(mutex);
  return enabled.emplace(current_gpu(), peer).second ? kSuccess : kPeerAlreadyEnabled;
}

}  // extern "C"
}  // namespace hostgpu
