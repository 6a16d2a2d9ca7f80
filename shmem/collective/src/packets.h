// The copy engine, for an all-gather or an all-to-all on memory outside the heap. One workgroup
// does all of a member's part.
//
// The packets algorithm is for a destination outside the heap. In each round a member submits a
// stripe for each member's scratch slot. While the copy engine moves those, it collects the round
// before. Slots are double-buffered by round, as in staged.h.
#pragma once

#include "direct.h"
#include "staged.h"
#include "transfers_abi.h"

namespace moeshmem::collective {

// The workgroup submits a copy from memory that packets cannot name.
MOESHMEM_DEVICE bool submit_through_staging(const Context& ctx, u32 pe, u8* to, const u8* from,
                                            u32 bytes) {
  const u32 most = sdma::Staging(ctx, pe).bytes();
  bool ok = true;
#pragma unroll 1
  for (u32 at = 0; ok && at < bytes; at += most) {
    const u32 chunk = gpu::min(bytes - at, most);
    ok = sdma::submit_staged(ctx, Workgroup{}, pe, to + at, chunk,
                             [&](u8* buffer) { Workgroup{}.copy(buffer, from + at, chunk); });
  }
  return ok;
}

// This is push_direct for a source that packets cannot name. The other members may run either.
MOESHMEM_DEVICE bool push_through_staging(const DirectArgs& direct, HeaderTable& headers) {
  const CollectiveArgs& args = direct.common;
  const u64 epoch = next_epoch(args);
  if (!exchange_headers<true>(args, headers, epoch)) return false;
  const u32 peer = gpu::thread_id();
  bool ok = true;
  for_each_stripe(direct, [&](u64 base, u32 bytes) {
#pragma unroll 1
    for (u32 turn = 0, rank = args.rank; turn < args.team.size; ++turn) {
      rank = next_rank(args, rank);
      u8* to = heap_of(args, rank) + headers.words[rank][kHeaderDst] + direct.dst_at + base;
      const u8* from = args.src + rank * direct.src_at + base;
      if (direct.stores >> rank & 1) {
        Workgroup{}.copy(to, from, bytes);
      } else if (direct.packets >> rank & 1) {
        const bool sent =
            submit_through_staging(args.context, team_pe(args.team, rank), to, from, bytes);
        if (rank == peer) ok &= sent;
      }
    }
  });
  if (peer < args.team.size && (direct.packets >> peer & 1) &&
      !(ok && sdma::drain(args.context, team_pe(args.team, peer)))) {
    abort_call(args, peer, kAbortForQueue);
  }
  return finish_direct(args, epoch);
}

MOESHMEM_DEVICE bool run_packets(const PacketsArgs& packets, HeaderTable& headers) {
  const StagedArgs& staged = packets.staged;
  const RoundArgs& rounds = staged.rounds;
  const CollectiveArgs& args = rounds.common;
  const Context& ctx = args.context;
  u64 step = args.state->steps[0];
  if (!exchange_headers<true>(args, headers, next_epoch(args))) return false;

  const auto from = [&](u32 rank) { return args.src + staged.sends[rank].offset; };
  const auto to = [&](u32 rank) { return args.dst + staged.receives[rank].offset; };
  const auto slot = [&](u32 half, u32 on, u32 of) {
    return heap_of(args, on) + rounds.scratch + u64{half * args.team.size + of} * rounds.slot_bytes;
  };
  // Before the first round, base wraps around and has no bytes.
  const auto length = [&](u64 base) -> u32 {
    return base < args.chunk ? gpu::min<u64>(rounds.capacity, args.chunk - base) : 0;
  };
  const bool names_src =
      sdma::reaches(ctx, args.src, staged.sends[args.team.size - 1].offset + args.chunk);
  const bool names_dst = packets.collects && sdma::reaches(ctx, args.dst, args.output);
  // Each of the first threads has the ring to one member.
  const u32 peer = gpu::thread_id(), pe = team_pe(args.team, peer);
  const bool submits = peer < args.team.size && peer != args.rank;
#pragma unroll 1
  for (u64 base = 0, half = 0;; base += rounds.capacity, half ^= 1) {
    const u64 last = base - rounds.capacity;
    bool ok = true;
    if (submits && names_src && length(base))
      ok = sdma::submit_copy(ctx, pe, slot(half, peer, args.rank), from(peer) + base, length(base));
    if (submits && names_dst && length(last) && ok)
      ok = sdma::submit_copy(ctx, pe, to(peer) + last, slot(half ^ 1, args.rank, peer),
                             length(last));
    gpu::sync_wave();
#pragma unroll 1
    for (u32 rank = next_rank(args, args.rank); !names_src && rank != args.rank;
         rank = next_rank(args, rank)) {
      const bool sent =
          submit_through_staging(ctx, team_pe(args.team, rank), slot(half, rank, args.rank),
                                 from(rank) + base, length(base));
      if (rank == peer) ok &= sent;
    }
    const auto copied = [&](u32 rank) {
      if (rank == args.rank) return to(rank) == from(rank) ? 0 : length(base);
      return names_dst ? 0 : length(last);
    };
    for_each_fragment<kCopyFragment>(args, copied, [&](u32 rank, u32 at, u32 bytes) {
      const bool own = rank == args.rank;
      Wave{}.copy(to(rank) + (own ? base : last) + at,
                  (own ? from(rank) + base : slot(half ^ 1, args.rank, rank)) + at, bytes);
    });
    ok = !submits || (ok && sdma::drain(ctx, pe));
    // A rendezvous sees the abort word, and so fails in every thread.
    if (!ok) abort_call(args, peer, kAbortForQueue);
    if (!length(base)) return ok;
    if (!rendezvous(args, ++step)) return false;
    if (gpu::thread_id() == 0) args.state->steps[0] = step;
  }
}

}  // namespace moeshmem::collective
