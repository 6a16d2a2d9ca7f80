// A kernel's fault ends the process with a message, and its trap fails the context.
#pragma once

#include "kernel.hh"

#ifdef HOSTGPU_CHECKS
#include <sanitizer/asan_interface.h>
#endif

namespace hostgpu {

class Workgroup;

[[noreturn, gnu::format(printf, 1, 2)]] void die(const char* format, ...);

// Names the workgroup that the calling OS thread runs, or none.
void attribute_faults_to(const Workgroup* workgroup);

// As on CUDA, a trap fails its GPU's context for good. The kernels that run there end, queued work
// is dropped, and every later call returns an error.
void fail_context(int gpu);
bool context_failed(int gpu);

// forbid and permit tell AddressSanitizer the bounds of memory that did not come from malloc.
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
