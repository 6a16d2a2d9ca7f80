// Whether a dispatch by expert stores its rows straight to their experts. That saves the receivers
// a copy, but needs every peer's counts, for which a send on its own may wait only briefly.
#pragma once

#include "counts.h"

namespace moeshmem {

// One wave calls. Says whether every peer published its last count in time.
MOESHMEM_DEVICE bool counts_arrive(const DispatchArgs& args, const CountTable& table) {
  const u64 start = gpu::now_ns();
  const auto missing = [&](u32 source) {
    // Pairs with publish_counts. Whoever uses the counts waits for them again.
    return table.has(source) && !table.current(gpu::load_relaxed(
                                    table.word(args.context.me, source, args.shape.experts - 1)));
  };
  while (find_pe(args.context, missing) != kNone) {
    if (gpu::ballot(gpu::now_ns() - start > args.counts_wait_ns)) return false;
    gpu::pause();
  }
  return true;
}

// Every wave calls, and gets the same answer. Those that wait for it call meanwhile() first.
template <class Meanwhile>
MOESHMEM_DEVICE bool delivers_directly(const DispatchArgs& args, DispatchShared& shared,
                                       const CountTable& table, u64 epoch, Meanwhile meanwhile) {
  if (args.counts_wait_ns == 0 || args.counts_wait_ns == kAlwaysWait) return args.counts_wait_ns;
  u64* word = &args.lane.state->delivery;
  if (gpu::block_id() == 0 && gpu::wave_id() + 1 == gpu::block_waves()) {
    const bool direct = counts_arrive(args, table);
    if (Wave{}.leads()) gpu::store_relaxed(word, epoch << 1 | direct);
    return direct;
  }
  meanwhile();
  u64 decision = 0;
  // Pairs with the store above. It hands nothing over, so it needs no order.
  const auto decided = [&] { return (decision = gpu::load_relaxed(word)) >> 1 == epoch; };
  if (Wave{}.leads() && !spin_until(args.context, decided)) shared.failure.suspect(args.context.me);
  return gpu::ballot(decision == (epoch << 1 | 1));
}

}  // namespace moeshmem
