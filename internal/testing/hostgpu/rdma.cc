// What the driver does for network cards.
#include <sys/mman.h>
#include <unistd.h>

#include "driver.hh"
#include "settings.hh"

namespace hostgpu {

extern "C" {

// As on an H100 and an H200, memory that was imported by an IPC handle gives no dma-buf.
Result cuMemGetHandleForAddressRange(int* file, u8* at, u64 bytes, u32 kind, u64 flags) {
  constexpr u32 kDmaBuf = 1;
  HOSTGPU_REQUIRE_CONTEXT();
  if (!settings().dma_bufs) return kNotSupported;
  if (kind != kDmaBuf || flags || (reinterpret_cast<u64>(at) | bytes) % getpagesize() ||
      !is_exportable(at, bytes)) {
    return kInvalidValue;
  }
  *file = memfd_create("dma-buf", MFD_CLOEXEC);
  return *file < 0 ? kOutOfMemory : kSuccess;
}

Result cuFlushGPUDirectRDMAWrites(u32 target, u32 scope) {
  constexpr u32 kToOwner = 100, kToAllDevices = 200;
  HOSTGPU_REQUIRE_CONTEXT();
  log_call("flush");
  return target == 0 && (scope == kToOwner || scope == kToAllDevices) ? kSuccess : kInvalidValue;
}

}  // extern "C"
}  // namespace hostgpu
