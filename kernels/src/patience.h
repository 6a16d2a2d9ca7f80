// Waiting for a word of the own heap without crowding the link to it.
#pragma once

#include "lane.h"

namespace moeshmem {

// spin_for_peer, for a wait that packets may end. Each look at a heap in host memory takes
// some of the link from them, so there a long wait looks ever more rarely.
template <bool kPackets, class Ready>
[[nodiscard]] MOESHMEM_DEVICE bool await_peer(const Context& ctx, u32 pe, Ready ready) {
  constexpr u32 kEagerLooks = 32, kStepNs = 64, kLongestNs = 16384;
  u32 looks = 0;
  return spin_for_peer(ctx, pe, [&] {
    if (ready()) return true;
    if (!kPackets || ++looks < kEagerLooks || ctx.atomic_links >> ctx.me & 1) return false;
    // The deadline is checked every 1024 looks, which must stay a small part of it.
    const u64 longest = gpu::min<u64>(kLongestNs, ctx.timeout_ns >> 16);
    const u64 until = gpu::now_ns() + gpu::min(u64{looks - kEagerLooks} * kStepNs, longest);
    while (gpu::now_ns() < until) gpu::pause();
    return false;
  });
}

}  // namespace moeshmem
