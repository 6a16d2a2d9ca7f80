// The driver's error texts.
#include "driver.hh"

namespace hostgpu {

extern "C" Result cuGetErrorString(Result result, const char** text) {
  static const std::unordered_map<Result, const char*> texts = {
      {kSuccess, "no error"},
      {kInvalidValue, "invalid argument"},
      {kOutOfMemory, "out of memory"},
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

}  // namespace hostgpu
