// Collectives that a workgroup calls from a kernel. device.h does not include this header.
//
// One workgroup of each member makes each call, with the same counts and in the same order. On a PE
// outside the team a call does nothing. dst and src are symmetric, and counts are in elements.
// Nothing is written to a member's dst before that member has made the call. When a call returns
// true, dst has the result and src may be reused.
#pragma once

#include "moeshmem/device.h"

namespace moeshmem {

constexpr u64 kTeamMemoryBytes = 256 << 10;

// The symmetric memory of one team's collectives. It must hold zeros before the first of them, and
// again after one has failed, or before another team uses it.
struct TeamMemory {
  // By rank, the number of times that each member has signalled. Only that member writes its flag.
  u64 flags[kMaxPEs];
  // Where remote members put their terms of a reduction.
  u8 terms[kTeamMemoryBytes - kMaxPEs * sizeof(u64)];
};

// A team and its memory. Workgroups whose memories differ can be in collectives at the same time.
struct TeamContext {
  Team team;
  TeamMemory* memory;
};

// The operations of all_reduce. Any other type with such a call operator will do too.
#define MOESHMEM_OPERATION(Name, result)           \
  struct Name {                                    \
    template <class T>                             \
    MOESHMEM_DEVICE T operator()(T a, T b) const { \
      return static_cast<T>(result);               \
    }                                              \
  };
MOESHMEM_OPERATION(Sum, a + b)
MOESHMEM_OPERATION(Product, (a) * (b))
MOESHMEM_OPERATION(Min, b < a ? b : a)
MOESHMEM_OPERATION(Max, a < b ? b : a)
MOESHMEM_OPERATION(And, (a) & (b))
MOESHMEM_OPERATION(Or, a | b)
MOESHMEM_OPERATION(Xor, a ^ b)
#undef MOESHMEM_OPERATION

namespace detail {

MOESHMEM_DEVICE bool await_member(const Context& ctx, const TeamContext& on, u32 rank, u64 count) {
  const u32 pe = team_pe(on.team, rank);
  const bool ok = spin(
      ctx, ctx.timeout_ns, [&] { return near_members(ctx, on.team); },
      // Pairs with the signal in signal_and_await.
      [&] { return gpu::poll(on.memory->flags + rank, [&](u64 flag) { return flag >= count; }); },
      [&](u64 start, u64 now) { add_time(ctx.local->waits[pe].peer, start, now); });
  if (!ok) report(ctx.fault_sink, kFaultTimeout, dead_pe_or(ctx, pe, near_members(ctx, on.team)));
  return ok;
}

// Has the lanes of a wave call step(rank, pe) for every other member. Says whether all succeeded.
template <class Step>
MOESHMEM_DEVICE bool for_others(const Context& ctx, const Team& team, Step step) {
  bool ok = true;
  for (u32 rank = gpu::lane_id(); ok && rank < team.size; rank += gpu::kWave) {
    const u32 pe = team_pe(team, rank);
    if (pe != ctx.me) ok = step(rank, pe);
  }
  return !gpu::ballot(!ok);
}

// Signals every member behind the workgroup's puts, and waits for their signals. With drains it
// also waits until those puts are done with their sources.
MOESHMEM_DEVICE bool signal_and_await(const Context& ctx, const TeamContext& on, u32 me,
                                      bool drains) {
  const Workgroup group;
  group.sync();
  bool ok = true;
  if (gpu::wave_id() == 0) {
    u64* const own = on.memory->flags + me;
    const u64 count = gpu::load_relaxed(own) + 1;  // pairs with the store below, in an earlier call
    ok = for_others(ctx, on.team,
                    [&](u32, u32 pe) { return signal(ctx, own, count, kSignalSet, pe); }) &&
         for_others(ctx, on.team, [&](u32 rank, u32 pe) {
           if (drains && has_ring(ctx, pe) && !check_queue(ctx, pe, sdma::drain(ctx, pe)))
             return false;
           return await_member(ctx, on, rank, count);
         });
    if (gpu::lane_id() == 0) gpu::store_relaxed(own, count);
  }
  return group.from_leader(ok);
}

// What one member puts to another.
struct Piece {
  void* dst;
  const void* src;
  u64 bytes;
};

// Puts piece_for(rank) to each member, and waits for theirs. Each member starts with the one after
// it, so that all links are used at once, and copies its own piece while its packets are in flight.
template <class Group, class PieceFor>
MOESHMEM_DEVICE bool exchange_pieces(const Context& ctx, const Group& group, const TeamContext& on,
                                     u32 me, PieceFor piece_for) {
  static_assert(__is_base_of(Workgroup, Group), "a workgroup makes a collective call");
#pragma unroll 1
  for (u32 step = 1; step < on.team.size; ++step) {
    const u32 rank = (me + step) % on.team.size;
    const Piece piece = piece_for(rank);
    if (piece.bytes != 0 &&
        !put_nbi(ctx, group, piece.dst, piece.src, piece.bytes, team_pe(on.team, rank)))
      return false;
  }
  const Piece own = piece_for(me);
  if (own.bytes != 0 && own.dst != own.src)
    group.copy(static_cast<u8*>(own.dst), static_cast<const u8*>(own.src), own.bytes);
  return signal_and_await(ctx, on, me, true);
}

// Waits until every member is ready for its dst to be written, and exchanges piece_for(me, rank).
template <class Group, class PieceFor>
MOESHMEM_DEVICE bool move_pieces(const Context& ctx, const Group& group, const TeamContext& on,
                                 PieceFor piece_for) {
  const i32 me = team_rank(on.team, ctx.me);
  if (me < 0) return true;
  return signal_and_await(ctx, on, me, false) &&
         exchange_pieces(ctx, group, on, me, [&](u32 rank) { return piece_for(me, rank); });
}

// Sets each of count totals to op over terms_of(0), terms_of(1) and so on, in that order.
template <class T, class TermsOf, class Op>
MOESHMEM_DEVICE void reduce_terms(T* totals, u64 count, u32 members, TermsOf terms_of, Op op) {
  constexpr u32 kInFlight = 4;
  const u32 threads = gpu::block_size();
#pragma unroll 1
  for (u64 first = gpu::thread_id(); first < count; first += kInFlight * threads) {
    T held[kInFlight] = {};
#pragma unroll 1
    for (u32 rank = 0; rank < members; ++rank) {
      const T* terms = terms_of(rank);
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        // Past the end a thread loads its first term again, so that no load is behind a branch.
        const T term = terms[first + i * threads < count ? first + i * threads : first];
        held[i] = rank == 0 ? term : op(held[i], term);
      }
    }
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      if (first + i * threads < count) totals[first + i * threads] = held[i];
    }
  }
}

}  // namespace detail

// Completes the workgroup's puts, and waits for every member to do the same.
MOESHMEM_DEVICE bool barrier(const Context& ctx, const Workgroup& group, const TeamContext& on) {
  const i32 me = team_rank(on.team, ctx.me);
  if (me < 0) return true;
  group.sync();
  return group.from_leader(!group.leads() || quiet(ctx)) &&
         detail::signal_and_await(ctx, on, me, false);
}

// Copies the src of the member whose rank is root to every member's dst. dst may be src.
template <class Group, class T>
MOESHMEM_DEVICE bool broadcast(const Context& ctx, const Group& group, const TeamContext& on,
                               T* dst, const T* src, u64 count, u32 root) {
  return detail::move_pieces(ctx, group, on, [&](u32 me, u32) {
    return detail::Piece{dst, src, me == root ? count * sizeof(T) : 0};
  });
}

// Gives every member all members' count elements, by rank. src may be this member's part of dst.
template <class Group, class T>
MOESHMEM_DEVICE bool all_gather(const Context& ctx, const Group& group, const TeamContext& on,
                                T* dst, const T* src, u64 count) {
  return detail::move_pieces(ctx, group, on, [&](u32 me, u32) {
    return detail::Piece{dst + me * count, src, count * sizeof(T)};
  });
}

// Sends block j of member i's src to block i of member j's dst. A block has count elements, and dst
// must not overlap src.
template <class Group, class T>
MOESHMEM_DEVICE bool all_to_all(const Context& ctx, const Group& group, const TeamContext& on,
                                T* dst, const T* src, u64 count) {
  return detail::move_pieces(ctx, group, on, [&](u32 me, u32 rank) {
    return detail::Piece{dst + me * count, src + rank * count, count * sizeof(T)};
  });
}

// Sets each element of every member's dst to op over the members' src, in rank order, so all get
// the same bits. dst may be src.
//
// Each member reduces one share, and puts it to the others. It loads the terms of near members from
// their src. Remote members put theirs in its TeamMemory, so a long array takes several rounds.
template <class Group, class T, class Op>
MOESHMEM_DEVICE bool all_reduce(const Context& ctx, const Group& group, const TeamContext& on,
                                T* dst, const T* src, u64 count, Op op) {
  static_assert(16 % sizeof(T) == 0, "an element has 1, 2, 4, 8 or 16 bytes");
  const i32 me = team_rank(on.team, ctx.me);
  if (me < 0) return true;
  const u32 members = on.team.size;
  const auto near = [&](u32 rank) { return is_near(ctx, team_pe(on.team, rank)); };
  // Shares are multiples of 16 bytes, so that they are copied as widely as the whole array would
  // be.
  constexpr u64 kUnit = 16 / sizeof(T);
  u64 share = (count + members * kUnit - 1) / (members * kUnit) * kUnit;
  if (!near(0) || !near(members - 1))
    share = gpu::min<u64>(share, sizeof(TeamMemory::terms) / 16 / members * kUnit);
  T* const inbox = reinterpret_cast<T*>(on.memory->terms);

  // The halves of a round share one loop, so that the code of a put is here only once.
  bool reduced = false;
#pragma unroll 1
  for (u64 base = 0; base < count; reduced = !reduced) {
    const auto start = [&](u32 rank) { return gpu::min(base + rank * share, count); };
    const auto length = [&](u32 rank) { return start(rank + 1) - start(rank); };
    T* const totals = dst + start(me);
    if (reduced) {
      const auto terms_of = [&](u32 rank) -> const T* {
        return near(rank) ? ptr(ctx, src + start(me), team_pe(on.team, rank))
                          : inbox + rank * share;
      };
      detail::reduce_terms(totals, length(me), members, terms_of, op);
    }
    const auto piece_for = [&](u32 rank) {
      if (reduced) return detail::Piece{totals, totals, length(me) * sizeof(T)};
      return detail::Piece{inbox + me * share, src + start(rank),
                           near(rank) ? 0 : length(rank) * sizeof(T)};
    };
    if (!detail::exchange_pieces(ctx, group, on, me, piece_for)) return false;
    if (reduced) base += members * share;
  }
  return true;
}

}  // namespace moeshmem
