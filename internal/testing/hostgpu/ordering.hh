// Finds a missing release or acquire, which x86 would forgive.
//
// Each store that a kernel makes is stamped with its workgroup's clock. Releases and
// acquires pass clocks on, and a load whose workgroup has not been passed the stamp
// is a fault, whatever the timing. A workgroup counts as one thread. Writers outside
// this process's kernels leave no stamp, and are trusted.
#pragma once

#include "kernel.hh"

namespace hostgpu {

enum Order : u32 {
  kLoads = 1,
  kStores = 2,
  kUpdates = kLoads | kStores,
  kAcquires = 4,
  kReleases = 8,
  kOnDevice = 16,  // and not at system scope
  kReleasesEarlierKernels = 32,
};

void begin_ordering(u32 unit, int gpu);
void end_ordering();
void note_load(const void* at, u64 bytes);
void note_store(const void* at, u64 bytes);
void note_fence(u32 scope);

// Lives while a kernel makes one atomic access.
class AtomicAccess {
 public:
  AtomicAccess(const void* at, u32 bytes, u32 order);
  ~AtomicAccess();

 private:
  const void* const at_;
  const u32 bytes_, order_;
  u64 before_;
};

}  // namespace hostgpu
