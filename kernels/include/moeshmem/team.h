// Strided teams, and their barriers. A Team is {start, stride, size} in the job's own PE numbers.
#pragma once

#include "moeshmem/put.h"

namespace moeshmem {

// Returns the team of all PEs.
MOESHMEM_DEVICE Team world(const Context& ctx) { return {0, 1, ctx.pes}; }

// Returns the PE that has a rank in the team.
MOESHMEM_DEVICE u32 team_pe(const Team& team, u32 rank) { return team.start + rank * team.stride; }

// Returns a PE's rank in the team, or -1.
MOESHMEM_DEVICE i32 team_rank(const Team& team, u32 pe) {
  const u32 rank = (pe - team.start) / team.stride;
  return rank < team.size && team_pe(team, rank) == pe ? static_cast<i32>(rank) : -1;
}

namespace detail {

// Says whether barriers go on without pe. It reads host memory, so call it rarely.
MOESHMEM_DEVICE bool is_skipped(const Context& ctx, u32 pe) {
  // Pairs with the store in ShowSkipped.
  return gpu::load_relaxed(ctx.liveness->skipped + pe / 64) >> pe % 64 & 1;
}

// Returns a bit for each member on this machine that is not skipped.
MOESHMEM_DEVICE u64 near_members(const Context& ctx, const Team& team) {
  u64 members = 0;
#pragma unroll 1
  for (u32 rank = 0; rank < team.size; ++rank) {
    const u32 pe = team_pe(team, rank);
    if (is_near(ctx, pe) && !is_skipped(ctx, pe)) members |= u64{1} << (pe - ctx.first);
  }
  return members;
}

// One wave signals every member and waits for their signals. Each pair of PEs counts the barriers
// that it has shared, so a team needs no memory of its own.
MOESHMEM_DEVICE bool rendezvous(const Context& ctx, const Team& team) {
  u64* const arrived = reinterpret_cast<u64*>(ctx.heaps[ctx.me - ctx.first]);
  u64 count = 0;
  bool ok = true;
  for (u32 rank = gpu::lane_id(); rank < team.size; rank += gpu::kWave) {
    const u32 pe = team_pe(team, rank);
    u64* const word = address_on(ctx, arrived + ctx.me, pe);
    count = gpu::load_relaxed(&ctx.local->barriers[pe]) + 1;
    if (is_near(ctx, pe)) {
      gpu::store_release(word, count);  // pairs below
    } else {
      ok &= check_queue(ctx, pe, send_signal(ctx, word, count, kSignalSet, pe));
    }
    gpu::store_relaxed(&ctx.local->barriers[pe], count);
  }
  for (u32 rank = gpu::lane_id(); ok && rank < team.size; rank += gpu::kWave) {
    const u32 pe = team_pe(team, rank);
    if (team.size > gpu::kWave) count = gpu::load_relaxed(&ctx.local->barriers[pe]);
    ok = spin(
        ctx, ctx.timeout_ns, [&] { return near_members(ctx, team); },
        [&] { return gpu::poll(arrived + pe, [&](u64 theirs) { return theirs >= count; }); },
        [&](u64 start, u64 now) {
          add_time(ctx.local->waits[pe].peer, start, now);
          // Every word is at least 0, so that ends the wait, and a healthy poll costs no more.
          if (now - start > kHealthyWaitNs && is_skipped(ctx, pe)) count = 0;
        });
    if (!ok) report(ctx.fault_sink, kFaultTimeout, dead_pe_or(ctx, pe, near_members(ctx, team)));
  }
  return !gpu::ballot(!ok);
}

// Drains every queue, if asked to, and then waits for the team.
template <class Group>
MOESHMEM_DEVICE bool drain_and_rendezvous(const Context& ctx, const Group& group, const Team& team,
                                          bool drains) {
  static_assert(!__is_base_of(Thread, Group), "a wave or a workgroup makes a barrier");
  group.sync();
  bool ok = true;
  if (gpu::wave_id() == 0 || !__is_base_of(Workgroup, Group)) {
    for (u32 pe = gpu::lane_id(); pe < ctx.pes; pe += gpu::kWave) {
      if (drains && has_ring(ctx, pe)) ok &= check_queue(ctx, pe, sdma::drain(ctx, pe));
    }
    ok = !gpu::ballot(!ok);
    gpu::sync_wave();
    ok = ok && rendezvous(ctx, team);
  }
  return group.from_leader(ok);
}

}  // namespace detail

// Completes the group's puts and waits for every PE of the team to do the same. One wave or
// workgroup of a PE is in a barrier or sync at a time, on whatever team. It goes on without the
// excluded PEs that the host's TeamBarrier would.
template <class Group>
MOESHMEM_DEVICE bool barrier(const Context& ctx, const Group& group, const Team& team) {
  return detail::drain_and_rendezvous(ctx, group, team, true);
}
template <class Group>
MOESHMEM_DEVICE bool barrier(const Context& ctx, const Group& group) {
  return barrier(ctx, group, world(ctx));
}

// A barrier that completes the group's stores, and does not wait for packets.
template <class Group>
MOESHMEM_DEVICE bool sync(const Context& ctx, const Group& group, const Team& team) {
  return detail::drain_and_rendezvous(ctx, group, team, false);
}

}  // namespace moeshmem
