// Waiting for a word of the own heap without crowding the link to it.
#pragma once

#include "slot.h"

namespace moeshmem {

// Follows a look that failed. Each look at a heap in host memory takes some of the link from the
// rows, so there a long wait looks ever more rarely.
MOESHMEM_DEVICE void back_off(const Context& ctx, u32& looks) {
  constexpr u32 kEagerLooks = 8, kStepNs = 128, kLongestNs = 8192;
  if (++looks < kEagerLooks || has_atomics(ctx, ctx.me)) return;
  // The deadline is checked every 1024 looks, which must stay a small part of it.
  const u64 longest = gpu::min<u64>(kLongestNs, ctx.timeout_ns >> 16);
  const u64 until = gpu::now_ns() + gpu::min(u64{looks - kEagerLooks} * kStepNs, longest);
  while (gpu::now_ns() < until) gpu::pause();
}

// spin_for_peer, for a word of the own heap. The shortest kernels never wait for packets to host
// memory, and are quicker without kBacksOff.
template <bool kBacksOff, class Ready>
[[nodiscard]] MOESHMEM_DEVICE bool await_peer(const Context& ctx, u32 pe, Ready ready) {
  u32 looks = 0;
  return spin_for_peer(ctx, pe, [&] {
    if (ready()) return true;
    if (kBacksOff) back_off(ctx, looks);
    return false;
  });
}

}  // namespace moeshmem
