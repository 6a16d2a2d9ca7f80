// Long calls on any memory: data passes through the communicator's scratch, in rounds.
//
// A workgroup works with those of the same index on the other members. In each round it sends a
// stretch of each range to its rank's slot on that member, may reduce the slots it has received,
// and collects. Rounds alternate between two halves, so one meeting also frees the other half.
#pragma once

#include "members.h"
#include "wire.h"

namespace moeshmem::collective {

// Checks that what each member sends is what the other expects, and finds the longest range.
MOESHMEM_DEVICE bool counts_agree(const StagedArgs& staged, const Roll& roll, u64& longest) {
  const CollectiveArgs& args = staged.common;
  u64 sum = 0;
  i32 differing = -1;
#pragma unroll 1
  for (u32 rank = args.team.size; rank-- > 0;) {
    sum += roll.words[rank][kHeaderSrc];
    longest = gpu::max(longest, roll.words[rank][kHeaderDst]);
    if (roll.words[rank][kHeaderBytes] != staged.receives[rank].bytes) differing = rank;
  }
  if ((sum & kHeaderMask) == 0) return true;
  if (gpu::block_id() == 0 && gpu::thread_id() == 0) {
    const u32 rank = gpu::max(differing, 0);
    report_pair(args, kFaultCounts, differing < 0 ? -1 : team_pe(args.team, rank),
                staged.receives[rank].bytes, roll.words[rank][kHeaderBytes]);
  }
  return false;
}

// Waits until the same workgroup of every member has come as far.
MOESHMEM_DEVICE bool meet(const CollectiveArgs& args, u64 step) {
  gpu::sync_block();
  const auto flags = [](CollectiveMail& mail) { return mail.steps[gpu::block_id()]; };
  return Workgroup{}.from_leader(gpu::wave_id() == 0 && exchange_flags(args, step, flags));
}

// with_wire(body) calls body with the wire.
template <class WithWire>
MOESHMEM_DEVICE void run_staged(const StagedArgs& staged, Roll& roll, WithWire with_wire) {
  const CollectiveArgs& args = staged.common;
  const u64 epoch = next_epoch(args);
  u64 step = args.state->steps[gpu::block_id()], longest = staged.longest;
  if (!call_roll<true>(args, roll, epoch, staged.ragged, staged.sends)) return;
  if (staged.ragged && !counts_agree(staged, roll, longest)) return;

  const u64 units = (longest + kStretchUnit - 1) / kStretchUnit,
            share = (units + gpu::grid_size() - 1) / gpu::grid_size();
  const u32 stretch = gpu::min<u64>(staged.capacity, share * kStretchUnit);
  u32 half = 2 * gpu::block_id();
#pragma unroll 1
  for (u64 base = u64{gpu::block_id()} * stretch; base < longest;
       base += u64{gpu::grid_size()} * stretch, half ^= 1) {
    const auto length = [&](const Range& range) -> u32 {
      return base < range.bytes ? gpu::min<u64>(stretch, range.bytes - base) : 0;
    };
    const auto slot = [&](u32 on, u32 of) {
      return heap_of(args, on) + staged.scratch +
             (u64{half} * args.team.size + of) * staged.slot_bytes;
    };
    with_wire([&](auto wire) {
      for_each_piece<decltype(wire)::kPiece>(
          args, [&](u32 rank) { return length(staged.sends[rank]); },
          [&](u32 rank, u32 at, u32 bytes) {
            wire.send(staged, slot(rank, args.rank), at,
                      args.src + staged.sends[rank].offset + base + at, bytes);
          });
    });
    if (!meet(args, ++step)) return;
    if (args.reduction != kReduceNone) {
      const bool last = staged.collect == kCollectNone;
      with_wire([&](auto wire) {
        wire.reduce(staged, slot(args.rank, 0), length(staged.sends[args.rank]),
                    last ? args.dst + base : nullptr);
      });
      if (last) continue;
      if (!meet(args, ++step)) return;
    }
    with_wire([&](auto wire) {
      for_each_piece<decltype(wire)::kPiece>(
          args, [&](u32 rank) { return length(staged.receives[rank]); },
          [&](u32 rank, u32 at, u32 bytes) {
            const u8* from = slot(staged.collect == kCollectPeers ? rank : args.rank, rank);
            wire.receive(staged, args.dst + staged.receives[rank].offset + base + at, from, at,
                         bytes);
          });
    });
  }
  if (gpu::thread_id() == 0) args.state->steps[gpu::block_id()] = step;
}

}  // namespace moeshmem::collective
