// The groups of threads that can issue an operation together, and how each copies.
#pragma once

#include "moeshmem/gpu.h"

namespace moeshmem {

template <class T>
MOESHMEM_DEVICE u64 address_of(const T* at) {
  return reinterpret_cast<u64>(at);
}

namespace detail {

template <class Unit, u32 kInFlight, class Size>
MOESHMEM_DEVICE void copy_units(u32 rank, u32 size, u8* dst, const u8* src, Size bytes) {
  Unit* to = reinterpret_cast<Unit*>(dst);
  const Unit* from = reinterpret_cast<const Unit*>(src);
  const Size units = bytes / sizeof(Unit);
#pragma unroll 1
  for (Size first = rank; first < units; first += kInFlight * size) {
    Unit held[kInFlight] = {};
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      if (gpu::kWave == 64) {
        // On AMD a conditional load is a branch, and such loads do not overlap, so clamp the index.
        held[i] = from[gpu::min(first + i * size, units - 1)];
      } else if (first + i * size < units) {
        held[i] = from[first + i * size];
      }
    }
    if (gpu::kWave == 64)
      asm volatile("" ::: "memory");  // keeps the loads out of the stores' branches
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      if (first + i * size < units) to[first + i * size] = held[i];
    }
  }
}

// Copies with the widest accesses that the two addresses allow.
MOESHMEM_DEVICE void copy_bytes(u32 rank, u32 size, u8* dst, const u8* src, u64 bytes) {
  const u64 skew = address_of(dst) ^ address_of(src);
  const u64 unit = skew % 16 == 0 ? 16 : skew % 4 == 0 ? 4 : 1;
  const u64 head = unit == 1 ? bytes : gpu::min(bytes, -address_of(dst) & (unit - 1));
  const u64 body = (bytes - head) & -unit;
  if (unit == 16) {
    copy_units<Vec16, 4>(rank, size, dst + head, src + head, body);
  } else {
    copy_units<u32, 2>(rank, size, dst + head, src + head, body);
  }
#pragma unroll 1
  for (u64 i = rank; i < bytes - body; i += size) {
    const u64 at = i < head ? i : i + body;
    dst[at] = src[at];
  }
}

}  // namespace detail

// Thread: the calling thread acts alone.
struct Thread {
  MOESHMEM_DEVICE bool leads() const { return true; }
  MOESHMEM_DEVICE void sync() const {}
  MOESHMEM_DEVICE u64 from_leader(u64 value) const { return value; }
  MOESHMEM_DEVICE void copy(u8* dst, const u8* src, u64 bytes) const {
    detail::copy_bytes(0, 1, dst, src, bytes);
  }
  // Runs code in which the leader may wait for other groups' leaders.
  template <class Body>
  MOESHMEM_DEVICE void contend(Body body) const {
    gpu::one_lane_at_a_time(body);
  }
};

// Wave: every lane of the wave calls, with equal arguments.
struct Wave {
  MOESHMEM_DEVICE bool leads() const { return gpu::lane_id() == 0; }
  MOESHMEM_DEVICE void sync() const { gpu::sync_wave(); }
  MOESHMEM_DEVICE u64 from_leader(u64 value) const {
    sync();
    return gpu::shuffle(value, 0);
  }
  MOESHMEM_DEVICE void copy(u8* dst, const u8* src, u64 bytes) const {
    detail::copy_bytes(gpu::lane_id(), gpu::kWave, dst, src, bytes);
  }
  template <class Body>
  MOESHMEM_DEVICE void contend(Body body) const {
    body();
  }
};

// Workgroup: every thread of the workgroup calls, with equal arguments.
struct Workgroup {
  MOESHMEM_DEVICE bool leads() const { return gpu::thread_id() == 0; }
  MOESHMEM_DEVICE void sync() const { gpu::sync_block(); }
  MOESHMEM_DEVICE u64 from_leader(u64 value) const {
    static MOESHMEM_SHARED u64 word;
    if (leads()) word = value;
    sync();
    value = word;
    sync();
    return value;
  }
  MOESHMEM_DEVICE void copy(u8* dst, const u8* src, u64 bytes) const {
    detail::copy_bytes(gpu::thread_id(), gpu::block_size(), dst, src, bytes);
  }
  template <class Body>
  MOESHMEM_DEVICE void contend(Body body) const {
    body();
  }
};

}  // namespace moeshmem
