// The primitives of AMD's gfx942 and gfx950. nvidia.h has the same names, with their contracts.
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem::gpu {

using LaneMask = u64;
constexpr u32 kWave = 64;
constexpr u32 kTiledWaves = 8;
constexpr u32 kTileStride = 4352;
constexpr bool kHasBulkCopy = false;
#ifdef __gfx942__
constexpr float kFp8Max = 240.0f;  // E4M3 FNUZ
#else
constexpr float kFp8Max = 448.0f;
#endif

MOESHMEM_DEVICE u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
MOESHMEM_DEVICE u32 block_id() { return __builtin_amdgcn_workgroup_id_x(); }
MOESHMEM_DEVICE u32 block_size() { return __builtin_amdgcn_workgroup_size_x(); }
// This reads the first hidden argument. The builtin would read the dispatch packet, in host memory.
MOESHMEM_DEVICE u32 grid_size() { return *(const u32*)__builtin_amdgcn_implicitarg_ptr(); }
MOESHMEM_DEVICE void sync_block() {
  // A workgroup-scope release does not wait for global stores, and a later
  // system-scope release by one wave waits only for that wave's.
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
MOESHMEM_DEVICE void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
  __builtin_amdgcn_wave_barrier();
}
MOESHMEM_DEVICE LaneMask ballot(bool vote) { return __builtin_amdgcn_ballot_w64(vote); }
MOESHMEM_DEVICE u32 shuffle(u32 value, u32 lane) {
  return __builtin_amdgcn_ds_bpermute(lane * 4, value);
}
MOESHMEM_DEVICE LaneMask same_lanes(u32 value) {
  LaneMask same = 0;
  for (LaneMask rest = ballot(true); rest;) {
    const u32 next = shuffle(value, __builtin_ctzll(rest));
    const LaneMask equal = ballot(value == next);
    if (value == next) same = equal;
    rest &= ~equal;
  }
  return same;
}

// Lanes run in lockstep, so one that waited for another would wait for ever. They take turns here.
template <class Body>
MOESHMEM_DEVICE void one_lane_at_a_time(Body body) {
  for (LaneMask waiting = ballot(true); waiting; waiting &= waiting - 1) {
    if (thread_id() % kWave == static_cast<u32>(__builtin_ctzll(waiting))) body();
    sync_wave();
  }
}

// A lane that leaves a loop waits at its end for the others, and the compiler moves the work of its
// last iteration there too. With this as its condition, all lanes leave a loop together, so that
// work stays inside, where the other lanes can see it.
MOESHMEM_DEVICE bool done_in_lockstep(bool done) { return !ballot(!done); }

MOESHMEM_DEVICE u64 now_ns() { return __builtin_amdgcn_s_memrealtime() * 10; }  // 100 MHz
MOESHMEM_DEVICE void pdl_wait() {}
MOESHMEM_DEVICE void pdl_trigger() {}
MOESHMEM_DEVICE void pause() { __builtin_amdgcn_s_sleep(1); }
// This is the instruction of __builtin_trap. The builtin would split every caller's control flow.
MOESHMEM_DEVICE void trap() { asm volatile("s_trap 2"); }

// A release starts a write-back of L2 and must wait for it. clang 22 leaves that wait
// out wherever it sees no other access under way, so releases are spelled out here.
MOESHMEM_DEVICE void await_write_back() { asm volatile("s_waitcnt vmcnt(0)" ::: "memory"); }
MOESHMEM_DEVICE void release_system() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
  await_write_back();
}
MOESHMEM_DEVICE void release_device() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  await_write_back();
}

// Without this cast the compiler allows for private memory, which costs a kernel scratch space.
template <class T>
MOESHMEM_DEVICE auto global(T* at) {
  return (__attribute__((address_space(1))) T*)at;
}

// Loads, stores and atomics are on global memory, and have system scope unless their name says
// device.
template <class T>
MOESHMEM_DEVICE T load_relaxed(const T* at) {
  return __atomic_load_n(global(at), __ATOMIC_RELAXED);
}
template <class T>
MOESHMEM_DEVICE T load_acquire(const T* at) {
  return __atomic_load_n(global(at), __ATOMIC_ACQUIRE);
}
// This acquires only once ready(*at) holds, because an acquire empties the caches, which other
// kernels are using.
template <class T, class Ready>
MOESHMEM_DEVICE bool poll(const T* at, Ready ready) {
  if (!ready(load_relaxed(at))) return false;
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
  return true;
}
template <class T>
MOESHMEM_DEVICE void store_relaxed(T* at, T value) {
  __atomic_store_n(global(at), value, __ATOMIC_RELAXED);
}
template <class T>
MOESHMEM_DEVICE void store_release(T* at, T value) {
  release_system();
  store_relaxed(at, value);
}
// Earlier store_relaxed calls write through L2, so ordering after them needs no write-back.
MOESHMEM_DEVICE void store_in_order(u64* at, u64 value) {
  await_write_back();
  store_relaxed(at, value);
}
template <class T>
MOESHMEM_DEVICE T fetch_add_relaxed(T* at, T value) {
  return __atomic_fetch_add(global(at), value, __ATOMIC_RELAXED);
}
template <class T>
MOESHMEM_DEVICE T swap_relaxed(T* at, T value) {
  return __atomic_exchange_n(global(at), value, __ATOMIC_RELAXED);
}
template <class T>
MOESHMEM_DEVICE T compare_swap_relaxed(T* at, T expected, T value) {
  __atomic_compare_exchange_n(global(at), &expected, value, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
  return expected;
}
// PCIe carries only add, swap and compare-and-swap, and the word may be in host memory.
template <class T, class Change>
MOESHMEM_DEVICE T fetch_change_relaxed(T* at, Change change) {
  T held = load_relaxed(at);
  while (!__atomic_compare_exchange_n(global(at), &held, change(held), true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED)) {
  }
  return held;
}
template <class T>
MOESHMEM_DEVICE T fetch_and_relaxed(T* at, T value) {
  return fetch_change_relaxed(at, [=](T held) { return held & value; });
}
template <class T>
MOESHMEM_DEVICE T fetch_or_relaxed(T* at, T value) {
  return fetch_change_relaxed(at, [=](T held) { return held | value; });
}
template <class T>
MOESHMEM_DEVICE T fetch_xor_relaxed(T* at, T value) {
  return fetch_change_relaxed(at, [=](T held) { return held ^ value; });
}
MOESHMEM_DEVICE void store_after_kernels(u64* at, u64 value) { store_release(at, value); }
MOESHMEM_DEVICE void add_relaxed(u64* at, u64 value) { fetch_add_relaxed(at, value); }
MOESHMEM_DEVICE void add_release(u64* at, u64 value) {
  release_system();
  add_relaxed(at, value);
}
MOESHMEM_DEVICE u32 fetch_add_acq_rel_device(u32* at, u32 value) {
  release_device();
  return __scoped_atomic_fetch_add(global(at), value, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_DEVICE);
}
MOESHMEM_DEVICE bool compare_and_swap(u32* at, u32 expected, u32 value) {
  return __atomic_compare_exchange_n(global(at), &expected, value, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
}
MOESHMEM_DEVICE void fence_system() {
  release_system();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
}
MOESHMEM_DEVICE void fence_device() {
  release_device();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
}

// There is no bulk copy unit: waves fill and empty their tiles themselves.
MOESHMEM_DEVICE void bulk_init(u64*) {}
MOESHMEM_DEVICE void bulk_load(u8*, const u8*, u32, u64*) {}
MOESHMEM_DEVICE void bulk_load_last_use(u8*, const u8*, u32, u64*) {}
MOESHMEM_DEVICE void bulk_end_loads(u64*) {}
MOESHMEM_DEVICE void bulk_await_loads(u64*, u32) {}
MOESHMEM_DEVICE void bulk_store(u8*, const u8*, u32) {}
MOESHMEM_DEVICE void bulk_await_store_reads() {}
MOESHMEM_DEVICE void bulk_await_stores() {}
MOESHMEM_DEVICE void bulk_fence_shared() {}
MOESHMEM_DEVICE void bulk_fence_global() {}

// Conversions round to nearest even. The first argument lands in the low bits.
MOESHMEM_DEVICE u32 round_bf16(float value) {
  const u32 bits = __builtin_bit_cast(u32, value);
  return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
MOESHMEM_DEVICE u32 pack_bf16(float low, float high) {
  return round_bf16(low) | round_bf16(high) << 16;
}
// The instruction does not saturate.
MOESHMEM_DEVICE float clamp_fp8(float value) {
  return value != value ? value : __builtin_amdgcn_fmed3f(value, -kFp8Max, kFp8Max);
}
MOESHMEM_DEVICE u32 pack_fp8(float a, float b, float c, float d) {
  const int low = __builtin_amdgcn_cvt_pk_fp8_f32(clamp_fp8(a), clamp_fp8(b), 0, false);
  return __builtin_amdgcn_cvt_pk_fp8_f32(clamp_fp8(c), clamp_fp8(d), low, true);
}
MOESHMEM_DEVICE float unpack_fp8(u8 byte) { return __builtin_amdgcn_cvt_f32_fp8(byte, 0); }
MOESHMEM_DEVICE void unpack_fp8_pair(u32 pair, float& low, float& high) {
  const auto both = __builtin_amdgcn_cvt_pk_f32_fp8(pair, false);
  low = both[0];
  high = both[1];
}
MOESHMEM_DEVICE u32 round_f16(float value) {
  return value != value ? 0x7FFF : __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}
MOESHMEM_DEVICE u32 pack_f16(float low, float high) {
  return round_f16(low) | round_f16(high) << 16;
}
MOESHMEM_DEVICE float unpack_f16(u32 half) {
  return __builtin_bit_cast(_Float16, static_cast<unsigned short>(half));
}
MOESHMEM_DEVICE u32 larger_bf16(u32 a, u32 b) {
  const auto larger = [](u32 x, u32 y) {
    return __builtin_bit_cast(u32, __builtin_fmaxf(__builtin_bit_cast(float, x & 0x7FFF0000),
                                                   __builtin_bit_cast(float, y & 0x7FFF0000)));
  };
  return larger(a, b) | larger(a << 16, b << 16) >> 16;
}

}  // namespace moeshmem::gpu
