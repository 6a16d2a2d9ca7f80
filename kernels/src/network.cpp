// The kernel by which AMD's network proxy reaches its GPU's memory, where no network card does. It
// has no shared memory and few registers, so that it fits beside the kernels that wait for it.
#include "moeshmem/group.h"
#include "network_abi.h"

namespace moeshmem {

namespace {

// Returns what the word held. These pair with the PE's own kernels' atomics, and with its waits.
template <class T>
MOESHMEM_DEVICE T update(const Access& access) {
  T* word = reinterpret_cast<T*>(access.to);
  const T value = access.value;
  if (access.op == kAtomicRead) return gpu::load_relaxed(word);
  if (access.op == kAtomicAdd) return gpu::fetch_add_relaxed(word, value);
  if (access.op == kAtomicAnd) return gpu::fetch_and_relaxed(word, value);
  if (access.op == kAtomicOr) return gpu::fetch_or_relaxed(word, value);
  if (access.op == kAtomicXor) return gpu::fetch_xor_relaxed(word, value);
  if (access.op == kAtomicCompareSwap)
    return gpu::compare_swap_relaxed(word, static_cast<T>(access.expected), value);
  if (access.held) return gpu::swap_relaxed(word, value);
  gpu::store_relaxed(word, value);
  return 0;
}

// A word of 1 or 2 bytes is only read or set.
template <class T>
MOESHMEM_DEVICE T update_short(const Access& access) {
  volatile T* word = reinterpret_cast<T*>(access.to);
  if (access.op == kAtomicRead) return *word;
  *word = access.value;
  return 0;
}

}  // namespace

MOESHMEM_KERNEL(kNetworkThreads) network_access(MOESHMEM_ARGUMENTS NetworkArgs args) {
#pragma unroll 1
  for (u64 i = 0; i < args.count; ++i) {
    const Access access = args.accesses[i];
    if (access.op == kAccessCopy) {
      // The size is a constant, since the proxy's launch passes no hidden arguments.
      detail::copy_bytes(gpu::thread_id(), kNetworkThreads, access.to, access.from, access.bytes);
    } else if (gpu::thread_id() == 0) {
      // A word may be a flag for the copies before it, or guard those after it.
      gpu::fence_system();
      const u64 held = access.bytes == 8   ? update<u64>(access)
                       : access.bytes == 4 ? update<u32>(access)
                       : access.bytes == 2 ? update_short<unsigned short>(access)
                                           : update_short<u8>(access);
      gpu::fence_system();
      if (access.held) *access.held = held;
    }
    gpu::sync_block();
  }
}

}  // namespace moeshmem
