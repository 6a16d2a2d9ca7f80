// Every call of a team of several machines: data passes in messages, in rounds.
//
// In each round a member sends a stretch of each range, may reduce what it has received and share
// the result, and collects. The first messages carry data too, so a short call crosses the network
// once; nothing reaches a destination until their headers agree.
#pragma once

#include "post.h"
#include "wire.h"

namespace moeshmem::collective {

MOESHMEM_DEVICE Range range_of(const PackedRanges& ranges, u32 rank) {
  const auto start = [&](u32 i) { return u64{ranges.high[i]} << 32 | ranges.low[i]; };
  return {start(rank), start(rank + 1) - start(rank)};
}

// with_wire(body) calls body with the wire.
template <class WithWire>
MOESHMEM_DEVICE bool run_puts(const PutsArgs& puts, Post::Memory& memory, WithWire with_wire) {
  const RoundArgs& rounds = puts.rounds;
  const CollectiveArgs& args = rounds.common;
  Post post(puts, memory);
  if (!post.open()) return false;

  const u32 begin = gpu::block_id() * puts.portion;
  const auto sent = [&](u32 rank) { return range_of(puts.sends, rank).bytes; };
  const auto expected = [&](u32 rank) { return range_of(puts.receives, rank).bytes; };
  u64 base = 0, longest = rounds.longest;
  const auto length = [&](u64 bytes) -> u32 {
    return base < bytes ? gpu::min<u64>(rounds.capacity, bytes - base) : 0;
  };
  // This workgroup's part of that.
  const auto portion = [&](u64 bytes) {
    return gpu::min(gpu::max(length(bytes), begin) - begin, puts.portion);
  };

  // A tree's rounds have two steps: one deals out slices, and one shares them.
  const bool tree = rounds.collect == kCollectPeers && !puts.shared;
  bool dealt = false;
#pragma unroll 1
  do {
    if (!dealt) {
      post.begin_step(puts.shared);
      with_wire([&](auto wire) {
        for_each_piece<decltype(wire)::kPiece>(
            args, [&](u32 rank) { return portion(sent(rank)); },
            [&](u32 rank, u32 at, u32 bytes) {
              const u8* from = args.src + range_of(puts.sends, rank).offset + base + begin;
              wire.send(rounds, post.outgoing(rank), begin + at, from + at, bytes);
            });
      });
    }
    const auto extent = [&](u32 rank) {
      u32 bytes = length(dealt ? puts.slice : sent(rank));
      with_wire([&](auto wire) { bytes = wire.extent(rounds, bytes); });
      return bytes;
    };
    if (!post.exchange(extent, sent)) return false;
    if (base == 0 && !dealt) {
      if (!post.call_roll()) return false;
      if (rounds.ragged && !counts_agree(args, memory.roll, expected, longest)) return false;
    }

    const auto slots = post.incoming();
    dealt = tree && !dealt;
    if (dealt) post.begin_step(true);
    if (dealt && args.reduction == kReduceNone) {
      Workgroup{}.copy(post.outgoing(args.rank) + begin, slots(puts.root) + begin,
                       portion(puts.slice));
    } else if (dealt || rounds.collect == kCollectNone) {
      with_wire([&](auto wire) {
        wire.reduce(rounds, slots, begin, begin + portion(puts.slice),
                    dealt ? nullptr : args.dst + base, post.outgoing(args.rank));
      });
    } else {
      with_wire([&](auto wire) {
        for_each_piece<decltype(wire)::kPiece>(
            args, [&](u32 rank) { return portion(expected(rank)); },
            [&](u32 rank, u32 at, u32 bytes) {
              u8* to = args.dst + range_of(puts.receives, rank).offset + base + begin;
              wire.receive(rounds, to + at, slots(rank), begin + at, bytes);
            });
      });
    }
    if (!dealt) base += rounds.capacity;
  } while (dealt || base < longest);
  return true;
}

}  // namespace moeshmem::collective
