// The atomics and fences of host.hh. Each reports its memory order to ordering.hh.
#pragma once

#include "ordering.hh"

#ifdef HOSTGPU_CHECKS
#define HOSTGPU_ATOMIC(order) \
  using namespace hostgpu;    \
  const AtomicAccess access(at, sizeof *at, order)
#define HOSTGPU_FENCE(scope) hostgpu::note_fence(scope)
#else
#define HOSTGPU_ATOMIC(order)
#define HOSTGPU_FENCE(scope)
#endif

namespace moeshmem::gpu {

template <class T>
T load_relaxed(const T* at) {
  HOSTGPU_ATOMIC(kLoads);
  return __atomic_load_n(at, __ATOMIC_RELAXED);
}
template <class T>
T load_acquire(const T* at) {
  HOSTGPU_ATOMIC(kLoads | kAcquires);
  return __atomic_load_n(at, __ATOMIC_ACQUIRE);
}
template <class T>
void store_relaxed(T* at, T value) {
  HOSTGPU_ATOMIC(kStores);
  __atomic_store_n(at, value, __ATOMIC_RELAXED);
}
template <class T>
void store_release(T* at, T value) {
  HOSTGPU_ATOMIC(kStores | kReleases);
  __atomic_store_n(at, value, __ATOMIC_RELEASE);
}
#define HOSTGPU_UPDATE(name, builtin)            \
  template <class T>                             \
  T name(T* at, T value) {                       \
    HOSTGPU_ATOMIC(kUpdates);                    \
    return builtin(at, value, __ATOMIC_RELAXED); \
  }
HOSTGPU_UPDATE(fetch_add_relaxed, __atomic_fetch_add)
HOSTGPU_UPDATE(fetch_and_relaxed, __atomic_fetch_and)
HOSTGPU_UPDATE(fetch_or_relaxed, __atomic_fetch_or)
HOSTGPU_UPDATE(fetch_xor_relaxed, __atomic_fetch_xor)
HOSTGPU_UPDATE(swap_relaxed, __atomic_exchange_n)
template <class T>
T compare_swap_relaxed(T* at, T expected, T value) {
  HOSTGPU_ATOMIC(kUpdates);
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
inline void store_after_kernels(u64* at, u64 value) {
  HOSTGPU_ATOMIC(kStores | kReleasesEarlierKernels);
  __atomic_store_n(at, value, __ATOMIC_RELEASE);
}
inline void add_relaxed(u64* at, u64 value) { fetch_add_relaxed(at, value); }
inline void add_release(u64* at, u64 value) {
  HOSTGPU_ATOMIC(kUpdates | kReleases);
  __atomic_fetch_add(at, value, __ATOMIC_RELEASE);
}
inline u32 fetch_add_acq_rel_device(u32* at, u32 value) {
  HOSTGPU_ATOMIC(kUpdates | kAcquires | kReleases | kOnDevice);
  return __atomic_fetch_add(at, value, __ATOMIC_ACQ_REL);
}
inline bool compare_and_swap(u32* at, u32 expected, u32 value) {
  return compare_swap_relaxed(at, expected, value) == expected;
}
inline void fence_system() {
  HOSTGPU_FENCE(0);
  __atomic_thread_fence(__ATOMIC_ACQ_REL);
}
inline void fence_device() {
  HOSTGPU_FENCE(hostgpu::kOnDevice);
  __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

}  // namespace moeshmem::gpu
