// Waits with a timeout, and how a kernel reports a fault to the host.
#pragma once

#include "moeshmem/deadline.h"

namespace moeshmem {

namespace detail {

// Adds the time from start to now, less what other threads have already counted of it.
MOESHMEM_DEVICE void add_time(Stopwatch& watch, u64 start, u64 now) {
  constexpr u64 kMinNs = 2000;  // so that few of many waiters contend
  const u64 until = gpu::load_relaxed(&watch.until);
  // Both pair with other waiters' swaps. A loser's time is counted at its next tick.
  if (now > until + kMinNs && gpu::compare_swap_relaxed(&watch.until, until, now) == until) {
    gpu::add_relaxed(&watch.ns, now - gpu::max(start, until));
  }
}

// Spins until ready(), and calls on_tick(start, now) every kSpinsPerTick polls. Nothing runs after
// the last poll, so counting never delays the caller, and a wait shows in the counters while it
// lasts. limit_ns and needs are those of Deadline::passed.
template <class Needs, class Ready, class OnTick>
[[nodiscard]] MOESHMEM_DEVICE bool spin(const Context& ctx, u64 limit_ns, Needs needs, Ready ready,
                                        OnTick on_tick) {
  constexpr u32 kFirstTick = 8, kSpinsPerTick = 32, kSpinsPerCheck = 1024;
  u64 start = 0;
  Deadline deadline;
#pragma unroll 1
  for (u32 spins = kSpinsPerTick - kFirstTick; !ready();) {
    if (++spins % kSpinsPerTick == 0) {
      const u64 now = gpu::now_ns();
      if (start == 0) {
        start = now;
      } else {
        on_tick(start, now);
      }
      if (spins % kSpinsPerCheck == 0 && deadline.passed(ctx, now - start, limit_ns, needs))
        return false;
    }
    gpu::pause();
  }
  return true;
}

// The needs argument of a wait that no PE's death ends.
struct NoPE {
  MOESHMEM_DEVICE u64 operator()() const { return 0; }
};

// Fails the stream, so that no later work on it runs. A trap loses the process's GPU context, and
// may end the process, so the host first gets some time to say why.
MOESHMEM_DEVICE void fail_stream(const Status* status) {
  constexpr u64 kTimeoutNs = 5'000'000'000;
  const u64 start = gpu::now_ns();
#pragma unroll 1
  // Pairs with the store in Reports.failJob.
  while (!gpu::load_relaxed(&status->logged) && gpu::now_ns() - start < kTimeoutNs) continue;
  gpu::trap();
}

}  // namespace detail

// Spins until ready() holds. Returns false if first the wait times out, the job is aborted, or the
// process of a near PE ends.
template <class Ready>
[[nodiscard]] MOESHMEM_DEVICE bool spin_until(const Context& ctx, Ready ready) {
  return detail::spin(ctx, ctx.timeout_ns, [&] { return ctx.needs; }, ready, [](u64, u64) {});
}

// Like spin_until, and counts the time as a wait for the PE that missing() names, if it names one.
// missing is called rarely. The time counts once, however many threads wait. A wait that is made in
// several parts gives each that share of the timeout.
template <class Missing, class Ready>
[[nodiscard]] MOESHMEM_DEVICE bool spin_for_missing(const Context& ctx, Missing missing,
                                                    Ready ready, u32 parts = 1) {
  const auto needs = [&] { return ctx.needs; };
  return detail::spin(ctx, ctx.timeout_ns / parts, needs, ready, [&](u64 start, u64 now) {
    const u32 pe = missing();
    if (pe < ctx.pes) detail::add_time(ctx.local->waits[pe].peer, start, now);
  });
}

// Like spin_for_missing, for a PE that is known beforehand.
template <class Ready>
[[nodiscard]] MOESHMEM_DEVICE bool spin_for_peer(const Context& ctx, u32 pe, Ready ready) {
  return spin_for_missing(ctx, [&] { return pe; }, ready);
}

// Like spin_until, and counts the time as a wait for the queue to pe. No PE's death ends it.
template <class Ready>
[[nodiscard]] MOESHMEM_DEVICE bool spin_for_queue(const Context& ctx, u32 pe, Ready ready) {
  return detail::spin(ctx, ctx.timeout_ns, detail::NoPE{}, ready, [&](u64 start, u64 now) {
    detail::add_time(ctx.local->waits[pe].queue, start, now);
  });
}

// Has fill(status) write the fault record, unless that still holds an earlier fault. Under
// Config.FailStream it traps, and does not return.
template <class Fill>
MOESHMEM_DEVICE void report_with(const FaultSink& to, Fill fill) {
  Status* status = to.status;
  // Pairs with the host's store in Reports.Take, after which the record is free.
  const u32 taken = gpu::load_acquire(&status->taken);
  if (gpu::compare_and_swap(to.claims, taken, taken + 1)) {
    fill(*status);
    gpu::store_release(&status->posted, taken + 1);  // pairs with the load in Reports.Take
  } else {
    gpu::store_relaxed(&status->missed, 1u);
  }
  if (status->fails_stream) detail::fail_stream(status);
}

// Like report_with, for the fields that most faults have.
MOESHMEM_DEVICE void report(const FaultSink& to, u32 fault, i32 pe, i32 token = 0, i64 value = 0) {
  report_with(to, [&](Status& status) {
    status.fault = fault;
    status.pe = pe;
    status.token = token;
    status.value = value;
  });
}

}  // namespace moeshmem
