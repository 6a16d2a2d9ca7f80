// Tells AddressSanitizer the bounds of memory that did not come from malloc.
#pragma once

#include "kernel.hh"

#ifdef HOSTGPU_CHECKS
#include <sanitizer/asan_interface.h>
#endif

namespace hostgpu {

#ifdef HOSTGPU_CHECKS
constexpr bool kChecks = true;
inline void forbid(const void* at, u64 bytes) { __asan_poison_memory_region(at, bytes); }
inline void permit(const void* at, u64 bytes) { __asan_unpoison_memory_region(at, bytes); }
#else
constexpr bool kChecks = false;
inline void forbid(const void*, u64) {}
inline void permit(const void*, u64) {}
#endif

}  // namespace hostgpu
