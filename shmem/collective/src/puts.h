// The puts algorithm, for every call of a multinode team. Data travels in messages, in rounds.
//
// In each round a member sends a stripe of each range, may reduce what it has received and share
// the result, and collects its output. The first messages carry data as well as headers, so a short
// call crosses the network once. Nothing reaches the output until the headers agree.
#pragma once

#include "messages.h"
#include "wire.h"

namespace moeshmem::collective {

MOESHMEM_DEVICE Range range_of(const PackedRanges& ranges, u32 rank) {
  const auto start = [&](u32 i) { return u64{ranges.high[i]} << 32 | ranges.low[i]; };
  return {start(rank), start(rank + 1) - start(rank)};
}

// with_wire(body) calls body with the wire.
template <class WithWire>
MOESHMEM_DEVICE bool run_puts(const PutsArgs& puts, Messages::Memory& memory, WithWire with_wire) {
  const RoundArgs& rounds = puts.rounds;
  const CollectiveArgs& args = rounds.common;
  Messages messages(puts, memory);
  if (!messages.open()) return false;

  const u32 begin = gpu::block_id() * puts.portion;
  const auto sent = [&](u32 rank) { return range_of(puts.sends, rank).bytes; };
  const auto expected = [&](u32 rank) { return range_of(puts.receives, rank).bytes; };
  u64 base = 0, longest = rounds.longest;
  const auto length = [&](u64 bytes) -> u32 {
    return base < bytes ? gpu::min<u64>(rounds.capacity, bytes - base) : 0;
  };
  // Returns this workgroup's part of the round's stripe.
  const auto portion = [&](u64 bytes) {
    return gpu::min(gpu::max(length(bytes), begin) - begin, puts.portion);
  };

  // A tree's rounds have two steps: the first scatters slices, and the second shares them.
  const bool tree = rounds.collect == kCollectPeers && !puts.shared;
  bool scattered = false;
#pragma unroll 1
  do {
    if (!scattered) {
      messages.begin_step(puts.shared);
      with_wire([&](auto wire) {
        for_each_fragment<decltype(wire)::kFragment>(
            args, [&](u32 rank) { return portion(sent(rank)); },
            [&](u32 rank, u32 at, u32 bytes) {
              const u8* from = args.src + range_of(puts.sends, rank).offset + base + begin;
              wire.send(rounds, messages.outgoing(rank), begin + at, from + at, bytes);
            });
      });
    }
    const auto extent = [&](u32 rank) {
      u32 bytes = length(scattered ? puts.slice : sent(rank));
      with_wire([&](auto wire) { bytes = wire.extent(rounds, bytes); });
      return bytes;
    };
    if (!messages.exchange(extent, sent)) return false;
    if (base == 0 && !scattered) {
      if (!messages.check_headers()) return false;
      if (rounds.ragged && !counts_agree(args, memory.headers, expected, longest)) return false;
    }

    const auto slots = messages.incoming();
    scattered = tree && !scattered;
    if (scattered) messages.begin_step(true);
    if (scattered && args.reduction == kReduceNone) {
      Workgroup{}.copy(messages.outgoing(args.rank) + begin, slots(puts.root) + begin,
                       portion(puts.slice));
    } else if (scattered || rounds.collect == kCollectNone) {
      with_wire([&](auto wire) {
        wire.reduce(rounds, slots, begin, begin + portion(puts.slice),
                    scattered ? nullptr : args.dst + base, messages.outgoing(args.rank));
      });
    } else {
      with_wire([&](auto wire) {
        for_each_fragment<decltype(wire)::kFragment>(
            args, [&](u32 rank) { return portion(expected(rank)); },
            [&](u32 rank, u32 at, u32 bytes) {
              u8* to = args.dst + range_of(puts.receives, rank).offset + base + begin;
              wire.receive(rounds, to + at, slots(rank), begin + at, bytes);
            });
      });
    }
    if (!scattered) base += rounds.capacity;
  } while (scattered || base < longest);
  return true;
}

}  // namespace moeshmem::collective
