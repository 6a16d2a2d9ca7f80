// How a launch ends when something has gone wrong, and how PEs agree on which one was at fault.
#pragma once

#include "slot.h"

namespace moeshmem {

// Returns nonzero once the source has aborted. The load pairs with Failure::tell_peers.
template <class Args>
MOESHMEM_DEVICE u64 abort_word_of(const Args& args, u32 source) {
  return gpu::load_relaxed(&mailbox(args, args.context.me, source).aborted);
}

// Sets a word of this PE's mailbox on pe. If pe is near, the store overtakes any packets.
template <bool kMultinode>
MOESHMEM_DEVICE void tell(const Context& ctx, u32 pe, u64* own_word, u64 value) {
  if (kMultinode && !is_near(ctx, pe)) {
    (void)signal(ctx, own_word, value, kSignalSet, pe);  // which reports a stalled queue
  } else {
    const u64 offset = address_of(own_word) - address_of(heap_at(ctx, ctx.me, 0));
    gpu::store_relaxed(heap_at<u64>(ctx, pe, offset), value);
  }
}

// Does so on every PE that is live. One thread calls.
template <bool kMultinode, class Args>
MOESHMEM_DEVICE void tell_all(const Args& args, u64* own_word, u64 value) {
#pragma unroll 1
  for (u32 pe = 0; pe < args.context.pes; ++pe) {
    if (!is_excluded(*args.slot.state, pe)) tell<kMultinode>(args.context, pe, own_word, value);
  }
  gpu::fence_system();
}

// The fault that ends a launch, if any. It lives in shared memory. Any thread may raise it.
template <bool kMultinode>
class FailureIn {
 public:
  MOESHMEM_DEVICE void clear() {
    word_ = 0;
    if (kMultinode) ended_early_ = 0;
#pragma unroll
    for (u32& some : suspects_) some = 0;
  }
  // Starts a kernel. The whole workgroup calls.
  MOESHMEM_DEVICE void begin() {
    if (gpu::thread_id() == 0) clear();
    gpu::sync_block();
    gpu::pdl_wait();
  }
  MOESHMEM_DEVICE void raise(u32 fault, u32 pe) { word_ = pack(fault, pe); }
  // Raises a fault that must not hide a graver one.
  MOESHMEM_DEVICE void raise_if_first(u32 fault, u32 pe) {
    u32 none = 0;
    // It orders nothing: a barrier follows.
    __atomic_compare_exchange_n(&word_, &none, pack(fault, pe), false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
  }
  // Notes that pe has not done its part in time, or has aborted. A barrier orders the atomics.
  MOESHMEM_DEVICE void suspect(u32 pe) {
    __atomic_fetch_or(&suspects_[pe / 32], 1u << pe % 32, __ATOMIC_RELAXED);
    raise(kFaultTimeout, pe);
  }
  // Notes that pe has aborted before this PE's own wait timed out.
  MOESHMEM_DEVICE void end_early(u32 pe) {
    suspect(pe);
    __atomic_store_n(&ended_early_, 1, __ATOMIC_RELAXED);
  }
  MOESHMEM_DEVICE bool ended_early() const {
    return kMultinode && __atomic_load_n(&ended_early_, __ATOMIC_RELAXED);
  }
  MOESHMEM_DEVICE bool raised() const { return word_; }
  MOESHMEM_DEVICE u32 fault() const { return word_ >> 16; }
  MOESHMEM_DEVICE u32 pe() const { return word_ & 0xFFFF; }

  // Says whether the fault costs only the batch. Across machines, results that nobody awaits could
  // land on later ones.
  MOESHMEM_DEVICE bool fails_only_batch(const Context& ctx) const {
    return fault() == kFaultDeclined || fault() == kFaultShortResults ||
           (fault() == kFaultSkipped && ctx.near == ctx.pes);
  }

  // This barrier gives every thread the same answer, even if one fails right after it.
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
  MOESHMEM_DEVICE static u32 pack(u32 fault, u32 pe) { return fault << 16 | pe; }
  MOESHMEM_DEVICE bool suspected(u32 pe) const { return suspects_[pe / 32] >> pe % 32 & 1; }

  // Any fault but a failed batch leaves the PEs out of step until they recover.
  template <class Args>
  MOESHMEM_DEVICE void announce(const Args& args, i64 value) const {
    u32 fault = this->fault(), pe = this->pe(), at_fault = args.context.me;
    const bool breaks = fault != kFaultBatchFailed && !fails_only_batch(args.context);
    if (fault == kFaultSkipped) at_fault = pe, value = args.slot.state->epoch;
    // The peers of an elastic exchange go on without a PE that has broken, and so are not told.
    if (breaks && fault != kFaultBroken && !args.shape.elastic) {
      tell_peers(args, kAbortPending);
      if (fault == kFaultTimeout) value = at_fault = find_failed_pe(args, fault, pe);
      tell_peers(args, kAbortedFor + at_fault);
    }
    report(args.fault_sink, fault, pe, 0, value);
    // This comes last, or another workgroup could report a broken slot before the cause.
    // It pairs with the loads at the start of each launch.
    if (breaks) gpu::store_relaxed(&args.slot.state->broken, 1u);
  }

  // Peers must learn of an abort, because kernels queued behind this one will overwrite the
  // results.
  template <class Args>
  MOESHMEM_DEVICE static void tell_peers(const Args& args, u64 word) {
    const u32 me = args.context.me;
    tell_all<kMultinode>(args, &mailbox(args, me, me).aborted, word);
  }

  // A suspect may itself be waiting for another PE, and then aborts at about the same time. So one
  // that stays silent for a grace period is at fault, and if none does, the PE that they name is.
  // A silent near PE comes first, since no message reaches a gateway that has died.
  template <class Args>
  MOESHMEM_DEVICE u32 find_failed_pe(const Args& args, u32& fault, u32& pe) const {
    const u64 start = gpu::now_ns();
    for (;;) {
      if (const u32 dead = detail::dead_pe(args.context); dead < args.context.pes) return pe = dead;
      u32 silent = kNone, at_fault = kNone;
#pragma unroll 1
      for (u32 suspect = 0; suspect < args.context.pes; ++suspect) {
        if (!suspected(suspect)) continue;
        const u64 word = abort_word_of(args, suspect);
        if (word == 0)
          silent = gpu::min(silent, suspect + !is_near(args.context, suspect) * kMaxPEs);
        if (word >= kAbortedFor) pe = suspect, at_fault = word - kAbortedFor;
      }
      // If this PE's own wait has not timed out, a silent PE may only be late.
      if (ended_early() && at_fault < args.context.pes) {
        if (suspected(at_fault) && !abort_word_of(args, at_fault)) return pe = at_fault;
        silent = kNone;
      }
      // A suspect that has written kAbortPending is in its own grace period, so it gets a second.
      const u64 grace = args.context.timeout_ns / kGraceShare << (silent == kNone);
      const bool late = gpu::now_ns() - start > grace || gpu::load_relaxed(args.context.abort);
      if (silent != kNone && late) return pe = silent % kMaxPEs;
      if (silent == kNone && (late || at_fault != kNone)) {
        fault = kFaultPeerAborted;
        return at_fault == kNone ? pe : at_fault;
      }
      gpu::pause();
    }
  }

  u32 word_, ended_early_, suspects_[(kMultinode ? kMaxPEs : kMaxNearPEs) / 32];
};

using Failure = FailureIn<false>;
// This one is for kernels that also run in a job of several machines.
using MultinodeFailure = FailureIn<true>;

// The workgroup calls after a sum, because a near PE that has aborted may have overwritten rows
// under it.
template <class Args>
MOESHMEM_DEVICE void check_for_aborts(const Args& args, MultinodeFailure& failure) {
  gpu::sync_block();
  each_in_workgroup(args.context.near, [&](u32 i) {
    const u32 pe = args.context.first + i;
    if (!is_excluded(*args.slot.state, pe) && abort_word_of(args, pe)) failure.suspect(pe);
  });
}

// A PE whose results are unusable declines the round: it says that it will send nothing. That fails
// the batch on every PE, and keeps them in step. This says whether source has declined the round
// that has this flag, and finds the PE at fault.
template <class Args>
MOESHMEM_DEVICE bool has_declined(const Args& args, u32 source, u64 flag, u32& at_fault) {
  // Pairs with fail_batch. It hands nothing over, so it needs no order.
  const u64 rest = gpu::load_relaxed(&mailbox(args, args.context.me, source).declined) ^ flag;
  at_fault = rest;
  return rest < kMaxPEs;
}

// One thread of each workgroup calls. The last one fails the batch, as the others have read the
// state by then. Unless at_fault is kNone, it also declines the round.
template <bool kMultinode, class Args>
MOESHMEM_DEVICE void fail_batch(const Args& args, u32 round, u32 at_fault) {
  SlotState& state = *args.slot.state;
  if (!last_to_arrive(&state.failing, gpu::grid_size())) return;
  state.round = round % (1 << kRoundBits);
  args.slot.batch->failed = state.returning = 1;
  // Only some workgroups may have taken tickets, so the counters are reset here.
  state.tickets = state.taken = 0;
  const u32 me = args.context.me;
  if (at_fault != kNone) {
    tell_all<kMultinode>(args, &mailbox(args, me, me).declined,
                         combine_flag(state.epoch, state.round) | at_fault);
  }
}

// One thread of each workgroup calls, once a launch that belongs to a combine has concluded.
template <bool kMultinode, class Args>
MOESHMEM_DEVICE void fail_batch_if_needed(const Args& args, const FailureIn<kMultinode>& failure,
                                          u32 round) {
  if (failure.fails_only_batch(args.context))
    fail_batch<kMultinode>(args, round, failure.fault() == kFaultSkipped ? kNone : failure.pe());
}

}  // namespace moeshmem
