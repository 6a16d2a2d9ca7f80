// Includes the vendor's primitives, and builds wave operations on them. Grids and workgroups are
// one-dimensional, and workgroups are whole waves.
#pragma once

#include "moeshmem/abi.h"

#define MOESHMEM_DEVICE __attribute__((device, always_inline)) inline
#define MOESHMEM_SHARED __attribute__((shared))
#define MOESHMEM_KERNEL(threads) extern "C" __attribute__((global, launch_bounds(threads, 1))) void

namespace moeshmem {
#ifdef __NVCC__
struct alignas(16) Vec16 {
  u32 words[4];
  MOESHMEM_DEVICE u32& operator[](u32 i) { return words[i]; }
  MOESHMEM_DEVICE u32 operator[](u32 i) const { return words[i]; }
};
#else
using Vec16 = u32 __attribute__((ext_vector_type(4)));
#endif
}  // namespace moeshmem

#ifdef MOESHMEM_HOST
#include "host.hh"  // in internal/testing/hostgpu, for tests
#elif defined(__HIP__)
#include "moeshmem/amd.h"
#undef MOESHMEM_KERNEL
#define MOESHMEM_KERNEL(threads) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void
#define MOESHMEM_ARGUMENTS const
#else
#include "moeshmem/nvidia.h"
// Without this, indexing an array in the arguments copies them to the stack.
#define MOESHMEM_ARGUMENTS __attribute__((grid_constant)) const
#endif

namespace moeshmem::gpu {

// Says whether SDMA hardware reads the rings to near PEs. Otherwise the library's proxy does.
#ifdef __HIP__
constexpr bool kHardwareQueues = true;
#else
constexpr bool kHardwareQueues = false;
#endif

template <class T>
MOESHMEM_DEVICE T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
MOESHMEM_DEVICE T max(T a, T b) {
  return a < b ? b : a;
}

// A plain load that may race with a store. Use it where either value will do, or where a racing
// value is thrown away.
template <class T>
MOESHMEM_DEVICE T load_speculative(const T* at) {
#ifdef MOESHMEM_HOST
  return load_relaxed(at);
#else
  return *at;
#endif
}

MOESHMEM_DEVICE u32 lane_id() { return thread_id() % kWave; }
MOESHMEM_DEVICE u32 wave_id() { return thread_id() / kWave; }
MOESHMEM_DEVICE u32 block_waves() { return block_size() / kWave; }
MOESHMEM_DEVICE u32 grid_waves() { return grid_size() * block_waves(); }
// Consecutive ids are in different workgroups, so that even a little work uses the whole grid.
MOESHMEM_DEVICE u32 grid_wave_id() { return wave_id() * grid_size() + block_id(); }

#ifdef __NVCC__
MOESHMEM_DEVICE u32 count_bits(u32 bits) { return __popc(bits); }
MOESHMEM_DEVICE u32 count_bits(u64 bits) { return __popcll(bits); }
MOESHMEM_DEVICE u32 first_bit(u32 bits) { return __ffs(bits) - 1; }
MOESHMEM_DEVICE u32 first_bit(u64 bits) { return __ffsll(bits) - 1; }
#else
MOESHMEM_DEVICE u32 count_bits(u32 bits) { return __builtin_popcount(bits); }
MOESHMEM_DEVICE u32 count_bits(u64 bits) { return __builtin_popcountll(bits); }
MOESHMEM_DEVICE u32 first_bit(u32 bits) { return __builtin_ctz(bits); }
MOESHMEM_DEVICE u32 first_bit(u64 bits) { return __builtin_ctzll(bits); }
#endif
template <class Bits>
MOESHMEM_DEVICE u32 count_bits_below(Bits bits, u32 position) {
  return count_bits(bits & ((Bits{1} << position) - 1));
}

MOESHMEM_DEVICE u64 shuffle(u64 value, u32 lane) {
  return shuffle(static_cast<u32>(value), lane) |
         static_cast<u64>(shuffle(static_cast<u32>(value >> 32), lane)) << 32;
}
MOESHMEM_DEVICE float shuffle(float value, u32 lane) {
  return __builtin_bit_cast(float, shuffle(__builtin_bit_cast(u32, value), lane));
}
// at must be in global memory. The cast tells AMD's compiler so, which makes accesses cheaper.
template <class T>
MOESHMEM_DEVICE T* shuffle(T* at, u32 lane) {
  const u64 address = shuffle(reinterpret_cast<u64>(at), lane);
#ifdef __AMDGCN__
  return (T*)reinterpret_cast<__attribute__((address_space(1))) T*>(address);
#else
  return reinterpret_cast<T*>(address);
#endif
}

// An exclusive prefix sum. Returns total plus the values of the lower lanes, and adds all values to
// total. Only as many lanes as lanes says take part, which is quicker when they are few.
MOESHMEM_DEVICE u32 running_sum(u32 value, u32& total, u32 lanes = kWave) {
  u32 sum = value;
  for (u32 step = 1; step < lanes; step *= 2) {
    const u32 lower = shuffle(sum, (lane_id() - step) % kWave);
    if (lane_id() >= step) sum += lower;
  }
  const u32 before = total + sum - value;
  total += shuffle(sum, lanes - 1);
  return before;
}

MOESHMEM_DEVICE float low_bf16(u32 pair) { return __builtin_bit_cast(float, pair << 16); }
MOESHMEM_DEVICE float high_bf16(u32 pair) { return __builtin_bit_cast(float, pair & 0xFFFF0000); }

}  // namespace moeshmem::gpu
