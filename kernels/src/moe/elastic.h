// An elastic exchange goes on without a PE that is overdue. The host decides who that is, in
// internal/control/overdue.go. Only launches of one workgroup wait for peers or change the slot's
// mask, so all workgroups of the launches between them see the same one.
#pragma once

#include "failure.h"

namespace moeshmem {

constexpr u32 kSetWords = kMaxPEs / 64;

// Returns a word of the set of PEs to go on without. For an excluded PE those are all the others.
// It reads host memory.
template <class Args>
MOESHMEM_DEVICE u64 load_unreachable(const Args& args, u32 word) {
  const u32 me = args.context.me;
  // Both pair with addUnlessHas. They hand nothing over, so they need no order.
  const u64 own = gpu::load_relaxed(args.slot.job_excluded + me / 64),
            set = gpu::load_relaxed(args.slot.job_excluded + word);
  return own >> me % 64 & 1 ? ~u64{0} : set;
}

// Thread w gives word w of some PEs, which the slot then masks. The whole workgroup calls.
template <class Args>
MOESHMEM_DEVICE void mask_peers(const Args& args, u64 pes) {
  const u32 word = gpu::thread_id(), me = args.context.me;
  if (word == me / 64) pes &= ~(u64{1} << me % 64);
  if (word < kSetWords && pes) {
    SlotState& state = *args.slot.state;
    state.all_excluded[word] |= pes;
    if (word == 0) state.excluded |= pes;
  }
  gpu::sync_block();
}

// Completes the packets that carry results to masked PEs. Such a PE may not yet know of the mask,
// and will never say that it has its results, which are about to be overwritten.
template <class Args, class Failure>
MOESHMEM_DEVICE void drain_to_masked(const Args& args, Failure& failure) {
  SlotState& state = *args.slot.state;
  const u32 pe = gpu::thread_id();
  if (!args.context.packet_links || pe >= kMaxNearPEs || !is_excluded(state, pe)) return;
  if (state.queued[pe] && !sdma::drain(args.context, pe)) failure.raise(kFaultQueue, pe);
  state.queued[pe] = 0;
}

// The workgroup waits until each PE has arrived or is masked. Every thread then sees the mask.
template <class Args, class Failure, class Arrived>
MOESHMEM_DEVICE void await_or_mask(const Args& args, Failure& failure, Arrived arrived) {
  constexpr u32 kPollsPerCheck = 128, kGaveUp = 1, kOverdue = 2;
  static MOESHMEM_SHARED u32 waiting, outcome;  // waiting counts the PEs that are missing
  const Context& ctx = args.context;
  const u32 first = gpu::thread_id(), stride = gpu::block_size();
  u32 missing = 0;  // bit i stands for PE first + i * stride
  for (u32 pe = first, bit = 1; pe < ctx.pes; pe += stride, bit <<= 1) {
    if (!is_excluded(*args.slot.state, pe) && !arrived(pe)) missing |= bit;
  }
  if (Workgroup{}.leads()) waiting = outcome = 0;
  gpu::sync_block();
  // None of the atomics on shared memory orders anything: a barrier follows.
  if (missing) __atomic_fetch_add(&waiting, __builtin_popcount(missing), __ATOMIC_RELAXED);
  gpu::sync_block();

  u64 since = 0;
  u32 polls = 0;
  // It pairs with the load in overdue.find.
  const auto show = [&](u32 pe, u64 at) {
    gpu::store_relaxed(&ctx.liveness->awaited_since[pe], at);
  };
  // All threads stay until the last PE has come, since on AMD what follows the loop would wait for
  // the rest of the wave, and a PE that had arrived would still be shown as awaited.
  const auto over = [&] {
    const bool checks = missing && ++polls % kPollsPerCheck == 0;
    if (checks && !since) since = gpu::load_relaxed(&ctx.liveness->clock);
    for (u32 rest = missing; rest; rest &= rest - 1) {
      const u32 pe = first + __builtin_ctz(rest) * stride;
      const bool came = arrived(pe), overdue = !came && checks && pe != ctx.me &&
                                               load_unreachable(args, pe / 64) >> pe % 64 & 1;
      if (since && (checks || came)) show(pe, came || overdue ? 0 : since);
      if (overdue) __atomic_fetch_or(&outcome, kOverdue, __ATOMIC_RELAXED);
      if (!came && !overdue) continue;
      missing &= ~(rest & -rest);
      __atomic_fetch_sub(&waiting, 1, __ATOMIC_RELAXED);
    }
    return __atomic_load_n(&waiting, __ATOMIC_RELAXED) == 0;
  };
  const auto count_time = [&](u64 start, u64 now) {
    if (missing) detail::add_time(ctx.local->waits[first].peer, start, now);
  };
  // The host gives its verdict well within this limit.
  const u64 limit = (kElasticTimeouts + 2) * ctx.timeout_ns;
  if (first < ctx.pes) (void)detail::spin(ctx, limit, detail::NoPE{}, over, count_time);
  for (; missing; missing &= missing - 1) {
    const u32 pe = first + __builtin_ctz(missing) * stride;
    show(pe, 0);
    // Unless the job is aborted, this PE is excluded or has lost its host, and so goes on alone.
    if (pe == ctx.me || gpu::load_relaxed(ctx.abort)) failure.suspect(pe);
    __atomic_fetch_or(&outcome, kGaveUp, __ATOMIC_RELAXED);
  }
  gpu::sync_block();
  const u32 ended = outcome;
  u64 pes = 0;
  if (ended && first < kSetWords) pes = ended & kGaveUp ? ~u64{0} : load_unreachable(args, first);
  mask_peers(args, pes);
  drain_to_masked(args, failure);
}

}  // namespace moeshmem
