// The vendor header for host threads. It has the names of nvidia.h, which explains them.
#pragma once

#include "atomics.hh"
#include "formats.hh"
#include "kernel.hh"

#undef MOESHMEM_DEVICE
#undef MOESHMEM_SHARED
#undef MOESHMEM_KERNEL
#define MOESHMEM_DEVICE inline
#define MOESHMEM_SHARED __thread
// register_kernels.sed adds the code that registers each kernel.
#define MOESHMEM_KERNEL(threads) HOSTGPU_KERNEL @threads @
#define MOESHMEM_ARGUMENTS const

namespace hostgpu {

// The source line of a barrier or a vote. All its threads must come from the same line.
struct Site {
  static Site here(const char* file = __builtin_FILE(), u32 line = __builtin_LINE()) {
    return {file, line};
  }
  const char* file;
  u32 line;
};

}  // namespace hostgpu

namespace moeshmem::gpu {

constexpr u32 kWave = HOSTGPU_WAVE;
constexpr u32 kTiledWaves = 4;
constexpr float kFp8Max = 448.0f;
#if HOSTGPU_WAVE == 32
using LaneMask = u32;
constexpr u32 kTileStride = 8448;
constexpr bool kHasBulkCopy = true;
#elif HOSTGPU_WAVE == 64
using LaneMask = u64;
constexpr u32 kTileStride = 4352;
constexpr bool kHasBulkCopy = false;
#else
#error "HOSTGPU_WAVE is 32 or 64"
#endif

// Each GPU thread has its own stack, so the compiler may treat these as constant.
[[gnu::const]] u32 thread_id();
[[gnu::const]] u32 block_id();
[[gnu::const]] u32 block_size();
[[gnu::const]] u32 grid_size();
void sync_block(hostgpu::Site site = hostgpu::Site::here());
void sync_wave(hostgpu::Site site = hostgpu::Site::here());
LaneMask ballot(bool vote, hostgpu::Site site = hostgpu::Site::here());
u32 shuffle(u32 value, u32 lane, hostgpu::Site site = hostgpu::Site::here());
inline LaneMask same_lanes(u32 value) {
  LaneMask same = 0;
  for (LaneMask rest = ballot(true); rest;) {
    const u32 next = shuffle(value, __builtin_ctzll(rest));
    const LaneMask equal = ballot(value == next);
    if (value == next) same = equal;
    rest &= ~equal;
  }
  return same;
}

template <class Body>
void one_lane_at_a_time(Body body) {
  body();
}
inline bool done_in_lockstep(bool done) { return done; }

// As on AMD, only the poll that succeeds has acquire order.
template <class T, class Ready>
bool poll(const T* at, Ready ready) {
  return ready(load_relaxed(at)) && ready(load_acquire(at));
}
inline void store_in_order(u64* at, u64 value) { store_release(at, value); }
inline void release_system() { fence_system(); }

u64 now_ns();
void pause();
void trap();
inline void pdl_wait() {}
inline void pdl_trigger() {}

void bulk_init(u64* arrival);
void bulk_load(u8* shared, const u8* from, u32 bytes, u64* arrival);
inline void bulk_load_last_use(u8* shared, const u8* from, u32 bytes, u64* arrival) {
  bulk_load(shared, from, bytes, arrival);
}
void bulk_end_loads(u64* arrival);
void bulk_await_loads(u64* arrival, u32 parity);
void bulk_store(u8* to, const u8* shared, u32 bytes);
void bulk_await_store_reads();
void bulk_await_stores();
inline void bulk_fence_shared() {}
inline void bulk_fence_global() {}

inline u32 pack_bf16(float low, float high) {
  return hostgpu::to_bf16(low) | hostgpu::to_bf16(high) << 16;
}
inline u32 pack_fp8(float a, float b, float c, float d) {
  using hostgpu::to_e4m3;
  return to_e4m3(a) | to_e4m3(b) << 8 | to_e4m3(c) << 16 | to_e4m3(d) << 24;
}
inline float unpack_fp8(u8 byte) { return hostgpu::from_e4m3(byte); }
inline void unpack_fp8_pair(u32 pair, float& low, float& high) {
  low = unpack_fp8(pair & 0xFF);
  high = unpack_fp8(pair >> 8 & 0xFF);
}
inline u32 pack_f16(float low, float high) {
  return hostgpu::to_f16(low) | hostgpu::to_f16(high) << 16;
}
inline float unpack_f16(u32 half) { return hostgpu::from_f16(half); }
inline u32 larger_bf16(u32 a, u32 b) {
  using hostgpu::larger_magnitude;
  return larger_magnitude(a & 0xFFFF, b & 0xFFFF) | larger_magnitude(a >> 16, b >> 16) << 16;
}

}  // namespace moeshmem::gpu
