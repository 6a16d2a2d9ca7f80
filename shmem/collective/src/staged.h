// The staged algorithm, for long calls on any memory. Data passes through scratch slots, in rounds.
//
// A workgroup works with the workgroups of the same index on the other members. In each round it
// sends a stripe of each range to its slot on that member, may reduce the slots that it has
// received, and collects its output. Slots are double-buffered by round, so a rendezvous in one
// round also frees the slots of the round before.
#pragma once

#include "headers.h"
#include "wire.h"

namespace moeshmem::collective {

// Waits until the same workgroup of every member has reached this step.
MOESHMEM_DEVICE bool rendezvous(const CollectiveArgs& args, u64 step) {
  gpu::sync_block();
  const auto flags = [](CollectiveMail& mail) { return mail.steps[gpu::block_id()]; };
  return Workgroup{}.from_leader(gpu::wave_id() == 0 && exchange_flags(args, step, flags));
}

// with_wire(body) calls body with the wire.
template <class WithWire>
MOESHMEM_DEVICE bool run_staged(const StagedArgs& staged, HeaderTable& headers,
                                WithWire with_wire) {
  const RoundArgs& rounds = staged.rounds;
  const CollectiveArgs& args = rounds.common;
  const u64 epoch = next_epoch(args);
  u64 step = args.state->steps[gpu::block_id()], longest = rounds.longest;
  if (!exchange_headers<true>(args, headers, epoch, rounds.ragged, staged.sends)) return false;
  const auto expected = [&](u32 rank) { return staged.receives[rank].bytes; };
  if (rounds.ragged && !counts_agree(args, headers, expected, longest)) return false;

  const u64 units = (longest + kStripeUnit - 1) / kStripeUnit,
            share = (units + gpu::grid_size() - 1) / gpu::grid_size();
  const u32 stripe = gpu::min<u64>(rounds.capacity, share * kStripeUnit);
  u32 half = 2 * gpu::block_id();
#pragma unroll 1
  for (u64 base = u64{gpu::block_id()} * stripe; base < longest;
       base += u64{gpu::grid_size()} * stripe, half ^= 1) {
    const auto length = [&](const Range& range) -> u32 {
      return base < range.bytes ? gpu::min<u64>(stripe, range.bytes - base) : 0;
    };
    const auto slot = [&](u32 on, u32 of) {
      return heap_of(args, on) + rounds.scratch +
             (u64{half} * args.team.size + of) * rounds.slot_bytes;
    };
    with_wire([&](auto wire) {
      for_each_fragment<decltype(wire)::kFragment>(
          args, [&](u32 rank) { return length(staged.sends[rank]); },
          [&](u32 rank, u32 at, u32 bytes) {
            wire.send(rounds, slot(rank, args.rank), at,
                      args.src + staged.sends[rank].offset + base + at, bytes);
          });
    });
    if (!rendezvous(args, ++step)) return false;
    if (args.reduction != kReduceNone) {
      const bool last = rounds.collect == kCollectNone;
      with_wire([&](auto wire) {
        u8* slots = slot(args.rank, 0);
        const auto source = [&](u32 rank) { return slots + rank * rounds.slot_bytes; };
        wire.reduce(rounds, source, 0, length(staged.sends[args.rank]),
                    last ? args.dst + base : nullptr, source(args.rank));
      });
      if (last) continue;
      if (!rendezvous(args, ++step)) return false;
    }
    with_wire([&](auto wire) {
      for_each_fragment<decltype(wire)::kFragment>(
          args, [&](u32 rank) { return length(staged.receives[rank]); },
          [&](u32 rank, u32 at, u32 bytes) {
            const u8* from = slot(rounds.collect == kCollectPeers ? rank : args.rank, rank);
            wire.receive(rounds, args.dst + staged.receives[rank].offset + base + at, from, at,
                         bytes);
          });
    });
  }
  if (gpu::thread_id() == 0) args.state->steps[gpu::block_id()] = step;
  return true;
}

}  // namespace moeshmem::collective
