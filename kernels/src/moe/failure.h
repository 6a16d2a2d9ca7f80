// How a launch ends when something has gone wrong, and how PEs settle on who was at fault.
#pragma once

#include "slot.h"

namespace moeshmem {

// Returns the source's Broken word. Pairs with Failure::tell_peers.
template <class Args>
MOESHMEM_DEVICE u64 peer_left(const Args& args, u32 source) {
  return gpu::load_relaxed(&mailbox(args, args.context.me, source).broken);
}

// Sets a word of this PE's mailbox on pe, ahead of any packets if pe is near.
template <bool kMultinode>
MOESHMEM_DEVICE void tell(const Context& ctx, u32 pe, u64* own_word, u64 value) {
  if (kMultinode && !is_near(ctx, pe)) {
    (void)signal(ctx, own_word, value, kSignalSet, pe);  // which reports a stalled queue
  } else {
    const u64 offset = address_of(own_word) - address_of(heap_at(ctx, ctx.me, 0));
    gpu::store_relaxed(heap_at<u64>(ctx, pe, offset), value);
  }
}

// Does so on every PE that is not masked. One thread calls.
template <bool kMultinode, class Args>
MOESHMEM_DEVICE void tell_all(const Args& args, u64* own_word, u64 value) {
#pragma unroll 1
  for (u32 pe = 0; pe < args.context.pes; ++pe) {
    if (!is_masked(*args.lane.state, pe)) tell<kMultinode>(args.context, pe, own_word, value);
  }
  gpu::fence_system();
}

// A fault that ends a launch, in shared memory. Any thread may raise it.
template <bool kMultinode>
class FailureIn {
 public:
  MOESHMEM_DEVICE void clear() {
    word_ = 0;
    if (kMultinode) overheard_ = 0;
#pragma unroll
    for (u32& some : suspects_) some = 0;
  }
  MOESHMEM_DEVICE void raise(u32 fault, u32 pe) { word_ = make_route(fault, pe); }
  // For a fault that must not hide a graver one.
  MOESHMEM_DEVICE void raise_if_first(u32 fault, u32 pe) {
    u32 none = 0;
    // It orders nothing: a barrier follows.
    __atomic_compare_exchange_n(&word_, &none, make_route(fault, pe), false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
  }
  // pe has not done its part in time, or has given up.
  MOESHMEM_DEVICE void suspect(u32 pe) {
    __atomic_fetch_or(&suspects_[pe / 32], 1u << pe % 32, __ATOMIC_RELAXED);
    raise(kFaultTimeout, pe);
  }
  // pe has given up before this one's own wait ran out.
  MOESHMEM_DEVICE void overhear(u32 pe) {
    suspect(pe);
    __atomic_store_n(&overheard_, 1, __ATOMIC_RELAXED);
  }
  MOESHMEM_DEVICE bool overheard() const {
    return kMultinode && __atomic_load_n(&overheard_, __ATOMIC_RELAXED);
  }
  MOESHMEM_DEVICE bool raised() const { return word_; }
  MOESHMEM_DEVICE u32 fault() const { return route_target(word_); }
  MOESHMEM_DEVICE u32 pe() const { return route_place(word_); }

  // Says whether the fault costs only the batch. Across machines, results that nobody awaits could
  // land on later ones.
  MOESHMEM_DEVICE bool voids_batch(const Context& ctx) const {
    return fault() == kFaultDeclined || fault() == kFaultShortResults ||
           (fault() == kFaultSkipped && ctx.near == ctx.pes);
  }

  // A barrier that gives every thread the same answer, even if one fails right after it.
  MOESHMEM_DEVICE bool agreed() const {
    gpu::sync_block();
    const bool failed = raised();
    gpu::sync_block();
    return failed;
  }

  // Ends every launch, and says whether it failed.
  template <class Args>
  MOESHMEM_DEVICE bool conclude(const Args& args, i64 value = 0) const {
    gpu::sync_block();
    if (raised() && gpu::thread_id() == 0) announce(args, value);
    return raised();
  }

 private:
  MOESHMEM_DEVICE bool suspected(u32 pe) const { return suspects_[pe / 32] >> pe % 32 & 1; }

  // Any fault but a void batch leaves the PEs out of step until they recover.
  template <class Args>
  MOESHMEM_DEVICE void announce(const Args& args, i64 value) const {
    u32 fault = this->fault(), pe = this->pe(), blamed = args.context.me;
    const bool breaks = fault != kFaultBatchFailed && !voids_batch(args.context);
    if (fault == kFaultSkipped) blamed = pe, value = args.lane.state->epoch;
    if (breaks && fault != kFaultBroken) {
      tell_peers(args, kBlameUnknown);
      if (fault == kFaultTimeout) value = blamed = find_culprit(args, fault, pe);
      tell_peers(args, kBlame + blamed);
    }
    report(args.fault_sink, fault, pe, 0, value);
    // Only now, or another workgroup could report a broken lane before the cause.
    if (breaks) gpu::store_relaxed(&args.lane.state->broken, 1u);
  }

  // Kernels queued behind this one will overwrite the results.
  template <class Args>
  MOESHMEM_DEVICE static void tell_peers(const Args& args, u64 word) {
    const u32 me = args.context.me;
    tell_all<kMultinode>(args, &mailbox(args, me, me).broken, word);
  }

  // A suspect may itself be waiting for the culprit, and then gives up at about the
  // same time. One that stays silent is at fault; if none does, their word is taken.
  // A near one comes first, since nothing from afar lands at a gateway that has died.
  template <class Args>
  MOESHMEM_DEVICE u32 find_culprit(const Args& args, u32& fault, u32& pe) const {
    const u64 start = gpu::now_ns();
    for (;;) {
      if (const u32 dead = detail::dead_pe(args.context); dead < args.context.pes) return pe = dead;
      u32 silent = kNone, blamed = kNone;
#pragma unroll 1
      for (u32 suspect = 0; suspect < args.context.pes; ++suspect) {
        if (!suspected(suspect)) continue;
        const u64 word = peer_left(args, suspect);
        if (word == 0)
          silent = gpu::min(silent, suspect + !is_near(args.context, suspect) * kMaxPEs);
        if (word >= kBlame) pe = suspect, blamed = word - kBlame;
      }
      // Before this PE's own wait has run out, one that is silent may only be late.
      if (overheard() && blamed < args.context.pes) {
        if (suspected(blamed) && !peer_left(args, blamed)) return pe = blamed;
        silent = kNone;
      }
      // One that has spoken may itself be listening for as long.
      const u64 grace = args.context.timeout_ns / kBlameShare << (silent == kNone);
      const bool late = gpu::now_ns() - start > grace || gpu::load_relaxed(args.context.abort);
      if (silent != kNone && late) return pe = silent % kMaxPEs;
      if (silent == kNone && (late || blamed != kNone)) {
        fault = kFaultPeerAborted;
        return blamed == kNone ? pe : blamed;
      }
      gpu::pause();
    }
  }

  u32 word_, overheard_, suspects_[(kMultinode ? kMaxPEs : kMaxNearPEs) / 32];
};

using Failure = FailureIn<false>;
// For kernels that also run in a job of several machines.
using MultinodeFailure = FailureIn<true>;

}  // namespace moeshmem
