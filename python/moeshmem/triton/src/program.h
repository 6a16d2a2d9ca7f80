// The group that makes a Triton kernel's calls.
#pragma once

#include "moeshmem/group.h"

namespace moeshmem {

// Program: a Workgroup whose size is a constant, and which leaves NVIDIA's shared memory alone.
// Triton aligns its matrices there as if they started at 0, so a word before them would break
// wgmma.
struct Program : Workgroup {
  u64 threads;

  MOESHMEM_DEVICE explicit Program(u64 threads) : threads(threads) {}

  // Triton's own instructions need whole waves, so each meeting ends with them together.
  MOESHMEM_DEVICE void sync() const {
    gpu::sync_block();
    gpu::sync_wave();
  }

  MOESHMEM_DEVICE void copy(u8* dst, const u8* src, u64 bytes) const {
    detail::copy_bytes(gpu::thread_id(), threads, dst, src, bytes);
  }

#ifndef __HIP__
  // A barrier can count votes. So the leader's wave spells the value out, four bits at a time, and
  // 16 further votes say that more will follow.
  MOESHMEM_DEVICE u64 from_leader(u64 value) const {
    u64 rest = gpu::shuffle(value, 0), shared = 0;
#pragma unroll 1
    for (u32 shift = 0, votes = 16; votes >= 16; shift += 4, rest >>= 4) {
      const u32 vote = gpu::thread_id() < rest % 16 + (rest >= 16 ? 16 : 0);
      asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.popc.u32 %0, 0, p;}"
                   : "=r"(votes)
                   : "r"(vote)
                   : "memory");
      shared |= u64{votes % 16} << shift;
    }
    gpu::sync_wave();
    return shared;
  }
#endif
};

}  // namespace moeshmem
