// Waits with a deadline, and how a kernel tells the host what went wrong.
#pragma once

#include "moeshmem/gpu.h"

namespace moeshmem {

// Returns false if the deadline passes, or the job is aborted, before ready() holds.
template <class Ready>
[[nodiscard]] MOESHMEM_DEVICE bool spin_until(const Context& ctx, Ready ready) {
  // The abort word is in host memory, so it is read rarely.
  constexpr u32 kSpinsPerCheck = 1024;
  u64 start = 0;
#pragma unroll 1
  for (u32 spins = 1; !ready(); ++spins) {
    if (spins % kSpinsPerCheck == 0) {
      if (start == 0) start = gpu::now_ns();
      if (gpu::now_ns() - start > ctx.timeout_ns || gpu::load_relaxed(ctx.abort)) return false;
    }
    gpu::pause();
  }
  return true;
}

// Has fill(status) write the record, unless it holds an earlier fault.
template <class Fill>
MOESHMEM_DEVICE void report_with(const Reporter& to, Fill fill) {
  Status* status = to.status;
  // Pairs with the host's store in Reports.Take, after which the record is free.
  const u32 taken = gpu::load_acquire(&status->taken);
  if (!gpu::compare_and_swap(to.claims, taken, taken + 1)) {
    return gpu::store_relaxed(&status->missed, 1u);
  }
  fill(*status);
  gpu::store_release(&status->posted, taken + 1);  // pairs with the load in Reports.Take
}

MOESHMEM_DEVICE void report(const Reporter& to, u32 fault, i32 pe, i32 token = 0, i64 value = 0) {
  report_with(to, [&](Status& status) {
    status.fault = fault;
    status.pe = pe;
    status.token = token;
    status.value = value;
  });
}

}  // namespace moeshmem
