// The management library, which sees past CUDA_VISIBLE_DEVICES, but not past a cgroup.
#include <cstdio>
#include <string>

#include "driver.hh"
#include "settings.hh"

namespace hostgpu {
namespace {

constexpr int kNVMLInvalid = 2, kNVMLNotFound = 6;

std::string name_of(int gpu) {
  char uuid[kUuidBytes], digits[3];
  write_uuid(uuid, gpu);
  std::string name = "GPU";
  for (int i = 0; i < kUuidBytes; ++i) {
    std::snprintf(digits, sizeof(digits), "%02x", static_cast<u8>(uuid[i]));
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) name += '-';
    name += digits;
  }
  return name;
}

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }

int nvmlDeviceGetHandleByUUID(const char* uuid, Handle* device) {
  for (const int gpu : settings().permitted) {
    if (name_of(gpu) != uuid) continue;
    *device = gpu + 1;
    return 0;
  }
  return kNVMLNotFound;
}

int nvmlDeviceGetP2PStatus(Handle from, Handle to, int capability, int* status) {
  constexpr int kRead = 0, kWrite = 1, kSupported = 0, kUnsupported = 5;
  if (!from || !to) return kNVMLInvalid;
  *status =
      capability == kRead || capability == kWrite || settings().nvlink ? kSupported : kUnsupported;
  return 0;
}

}  // extern "C"
}  // namespace hostgpu
