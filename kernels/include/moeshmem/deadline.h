// Decides when a wait gives up. The host's waits follow the same rules, in Go.
#pragma once

#include "moeshmem/gpu.h"

namespace moeshmem::detail {

// Returns the PE to report after a wait for missing has failed. A dead PE among needs comes first,
// because missing may only be waiting for that one.
MOESHMEM_DEVICE u32 dead_pe_or(const Context& ctx, u32 missing, u64 needs) {
  // Pairs with the store in monitor.advance.
  const u64 lost = gpu::load_relaxed(&ctx.liveness->lost) & needs;
  return lost ? ctx.first + gpu::first_bit(lost) : missing;
}

// Returns a dead PE that this PE's waits need, or ctx.pes if there is none.
MOESHMEM_DEVICE u32 dead_pe(const Context& ctx) { return dead_pe_or(ctx, ctx.pes, ctx.needs); }

class Deadline {
 public:
  // Says whether to give up. It reads host memory, so call it rarely. needs() has a bit for each
  // near PE whose death ends the wait.
  template <class Needs>
  MOESHMEM_DEVICE bool passed(const Context& ctx, u64 waited_ns, u64 limit_ns, Needs needs) {
    if (gpu::load_relaxed(ctx.abort)) return true;  // pairs with the store in Plane.abort
    if (waited_ns < kLongWaitNs) return waited_ns > limit_ns;
    // These atomics pair with those of monitor.advance.
    Liveness* liveness = ctx.liveness;
    const u64 clock = gpu::load_relaxed(&liveness->clock);
    if (begun_ == 0) begun_ = clock;
    if (begun_ <= gpu::load_relaxed(&liveness->interrupted))
      gpu::store_relaxed(&liveness->stuck, u64{1});
    // A kernel keeps running while its process is stopped, so only time that the host's clock has
    // seen counts. Under MPS a kernel can also outlive its process, so kMaxTimeouts bounds the
    // wait.
    constexpr u64 kMaxTimeouts = 32;
    const u64 ran = clock - begun_;
    return gpu::min(waited_ns, ran + kClockSlackNs) > limit_ns ||
           waited_ns / kMaxTimeouts > limit_ns || gpu::load_relaxed(&liveness->excluded) ||
           (ran >= kDeathGraceNs && (gpu::load_relaxed(&liveness->lost) & needs()));
  }

 private:
  u64 begun_ = 0;  // the host's clock when the wait became long
};

}  // namespace moeshmem::detail
