// How the members of a collective call find each other, keep in step, and give up.
#pragma once

#include "collective_abi.h"
#include "moeshmem/team.h"

namespace moeshmem::collective {

// What each member said of this call, in shared memory.
template <u32 kMembers>
struct RollOf {
  u64 words[kMembers][kHeaderWords];
  u64 epoch;
  u32 ok;
};
using Roll = RollOf<kMaxNearPEs>;

constexpr u64 kHeaderMask = (u64{1} << kHeaderBits) - 1;

MOESHMEM_DEVICE u8* heap_of(const CollectiveArgs& args, u32 rank) {
  return args.context.heaps[rank];
}

MOESHMEM_DEVICE CollectiveMail& mail_of(const CollectiveArgs& args, u32 rank) {
  return *reinterpret_cast<CollectiveMail*>(heap_of(args, rank) + args.mail);
}

// Pairs with the stores in give_up.
MOESHMEM_DEVICE u64 load_left(const CollectiveArgs& args) {
  return gpu::load_relaxed(&mail_of(args, args.rank).left);
}

// Reports why a wait for rank failed. The first to give up tells every member, since
// its caller may now overwrite what they are reading.
MOESHMEM_DEVICE void give_up(const CollectiveArgs& args, u32 rank, u32 reason = kLeftForPeer) {
  u64 left = load_left(args);
  if (!left) {
    left = reason | args.context.me << kLeftWaiterShift | team_pe(args.team, rank);
#pragma unroll 1
    for (u32 to = 0; to < args.team.size; ++to) gpu::store_relaxed(&mail_of(args, to).left, left);
    gpu::fence_system();
  }
  report(args.fault_sink, kFaultPeerAborted, 0, 0, left);
}

// A wave waits until ready(rank) holds for every member, or one has left.
template <class Ready>
MOESHMEM_DEVICE bool await_members(const CollectiveArgs& args, Ready ready) {
  bool ok = true;
#pragma unroll 1
  for (u32 rank = gpu::lane_id(); ok && rank < args.team.size; rank += gpu::kWave) {
    u64 left;
    const auto over = [&] {
      left = load_left(args);
      const bool arrived = ready(rank);
      return arrived || left;
    };
    ok = spin_for_peer(args.context, team_pe(args.team, rank), over) && !left;
    if (!ok) give_up(args, rank);
  }
  return !gpu::ballot(!ok);
}

// A wave raises a flag on every member, behind what it has written or acquired, and awaits theirs.
template <class Flags>
MOESHMEM_DEVICE bool exchange_flags(const CollectiveArgs& args, u64 value, Flags flags_of) {
#pragma unroll 1
  for (u32 rank = gpu::lane_id(); rank < args.team.size; rank += gpu::kWave) {
    // Pairs with the load below.
    gpu::store_release(flags_of(mail_of(args, rank)) + args.rank, value);
  }
  const u64* flags = flags_of(mail_of(args, args.rank));
  return await_members(args, [&](u32 rank) {
    return gpu::poll(flags + rank, [&](u64 flag) { return flag >= value; });
  });
}

// One thread counts its workgroup as running, until end_call. It returns the tickets of those
// that were, for overlaps.
MOESHMEM_DEVICE u64 start_running(const CollectiveArgs& args) {
  // Pairs with itself, and with the subtraction in end_call.
  return gpu::fetch_add_relaxed(&args.state->running, args.ticket);
}

// Says whether any of those is another launch's. The two would share an epoch and the scratch.
MOESHMEM_DEVICE bool overlaps(const CollectiveArgs& args, u64 running) {
  return running != running % (1 << kTicketShift) * args.ticket;
}

// The last wave is the least likely to have data to stage, so it sees to the members.
MOESHMEM_DEVICE bool keeps_roll() { return gpu::thread_id() + gpu::kWave >= gpu::block_size(); }

MOESHMEM_DEVICE u64 next_epoch(const CollectiveArgs& args) {
  // Only a kernel that runs at the same time can be storing it, and then both fail.
  return gpu::load_speculative(args.state->epochs + gpu::block_id()) + 1;
}

template <u32 kMembers>
MOESHMEM_DEVICE void report_pair(const CollectiveArgs& args, const RollOf<kMembers>& roll,
                                 u32 fault, i32 rank, u64 mine, u64 theirs) {
  report_with(args.fault_sink, [&](Status& status) {
    status.fault = fault;
    status.pe = rank < 0 ? -1 : team_pe(args.team, rank);
    status.token = roll.epoch;
    status.tags[0] = args.header[kHeaderTag];
    status.tags[1] = roll.words[gpu::max(rank, 0)][kHeaderTag];
    status.value = mine;
    status.other = theirs;
  });
}

// A wave says whether every member made this call. If one did not, each sees that one did not.
template <u32 kMembers>
MOESHMEM_DEVICE bool calls_agree(const CollectiveArgs& args, const RollOf<kMembers>& roll,
                                 bool ragged) {
  const auto summary = [&](const u64* words) {
    return words[kHeaderCall] << kHeaderBits | words[kHeaderBytes];
  };
  const u64 mine = summary(args.header), compared = ragged ? ~kHeaderMask : ~u64{0};
#pragma unroll 1
  for (u32 first = 0; first < args.team.size; first += gpu::kWave) {
    const u32 rank = first + gpu::lane_id();
    const u64 theirs = rank < args.team.size ? summary(roll.words[rank]) : mine;
    const bool tags_differ =
        rank < args.team.size && roll.words[rank][kHeaderTag] != args.header[kHeaderTag];
    if (const gpu::LaneMask differing = gpu::ballot(((theirs ^ mine) & compared) || tags_differ)) {
      if (gpu::lane_id() == gpu::first_bit(differing) && gpu::block_id() == 0 && !args.refused) {
        report_pair(args, roll, kFaultMismatch, rank, mine, theirs);
      }
      return false;
    }
  }
  return true;
}

// Checks that each member sends the expected(rank) bytes, and finds the longest range.
template <u32 kMembers, class Expected>
MOESHMEM_DEVICE bool counts_agree(const CollectiveArgs& args, const RollOf<kMembers>& roll,
                                  Expected expected, u64& longest) {
  u64 sum = 0;
  i32 differing = -1;
#pragma unroll 1
  for (u32 rank = args.team.size; rank-- > 0;) {
    sum += roll.words[rank][kHeaderSrc];
    longest = gpu::max(longest, roll.words[rank][kHeaderDst]);
    if (roll.words[rank][kHeaderBytes] != expected(rank)) differing = rank;
  }
  if ((sum & kHeaderMask) == 0) return true;
  if (gpu::block_id() == 0 && gpu::thread_id() == 0) {
    const u32 rank = gpu::max(differing, 0);
    report_pair(args, roll, kFaultCounts, differing, expected(rank),
                roll.words[rank][kHeaderBytes]);
  }
  return false;
}

// Every tile of a flat call is whole.
constexpr u32 kFlatTileBytes = gpu::kWave * kFlatLaneBytes, kFlatTileWords = 2 * gpu::kWave;

MOESHMEM_DEVICE u32 flat_tiles(const CollectiveArgs& args) {
  return (static_cast<u32>(args.chunk) + kFlatTileBytes - 1) / kFlatTileBytes;
}

// Where in a heap an epoch's flat call is staged.
MOESHMEM_DEVICE u64 flat_half(const CollectiveArgs& args, u64 epoch) {
  return args.flat + static_cast<u32>(epoch) % 2 * args.flat_words * 8;
}

// A wave records the epoch. The first workgroup's also does so for those that this call does
// without.
MOESHMEM_DEVICE void advance(const CollectiveArgs& args, u64 epoch) {
  if (Wave{}.leads()) args.state->epochs[gpu::block_id()] = epoch;
  if (gpu::block_id() != 0) return;
#pragma unroll 1
  for (u32 block = gpu::grid_size() + gpu::lane_id(); block < kMaxCollectiveWorkgroups;
       block += gpu::kWave) {
    args.state->epochs[block] = epoch;
  }
}

// One thread clears one unused flat word, so that none lasts until its epoch's bits come round
// again.
MOESHMEM_DEVICE void clear_flat_word(const CollectiveArgs& args, u64 epoch) {
  const u32 word = static_cast<u32>(epoch / 2) % args.flat_words;
  if (word >= args.parts * flat_tiles(args) * kFlatTileWords) {
    gpu::store_relaxed(
        reinterpret_cast<u64*>(heap_of(args, args.rank) + flat_half(args, epoch)) + word, u64{0});
  }
}

// Each word of a header carries the epoch, so it needs no fence. With kOrders,
// whoever hears it also sees what this member's earlier kernels wrote.
template <bool kOrders>
MOESHMEM_DEVICE void post_header(const CollectiveArgs& args, u64 epoch, u32 rank, u64 bytes) {
  const u64 stamp = epoch << kHeaderBits;
  u64* words = mail_of(args, rank).headers[epoch % 2][args.rank].words;
  // These pair with the loads in hear_header.
  gpu::store_relaxed(words + kHeaderBytes, stamp | bytes);
  gpu::store_relaxed(words + kHeaderSrc, stamp | args.header[kHeaderSrc]);
  gpu::store_relaxed(words + kHeaderDst, stamp | args.header[kHeaderDst]);
  gpu::store_relaxed(words + kHeaderTag, stamp | args.header[kHeaderTag]);
  if (kOrders) {
    gpu::store_after_kernels(words + kHeaderCall, stamp | args.header[kHeaderCall]);
  } else {
    gpu::store_relaxed(words + kHeaderCall, stamp | args.header[kHeaderCall]);
  }
}

// Copies a member's header to the roll, and says whether it is this epoch's.
template <bool kOrders>
MOESHMEM_DEVICE bool hear_header(const CollectiveArgs& args, Roll& roll, u64 epoch, u32 rank) {
  const u64* words = mail_of(args, args.rank).headers[epoch % 2][rank].words;
  u64 heard[kHeaderWords], stale = 0;
#pragma unroll
  for (u32 i = kHeaderBytes; i < kHeaderWords; ++i) heard[i] = gpu::load_relaxed(words + i);
  heard[kHeaderCall] = kOrders ? gpu::load_acquire(words) : gpu::load_relaxed(words);
#pragma unroll
  for (u32 i = 0; i < kHeaderWords; ++i)
    stale |= roll.words[rank][i] = heard[i] ^ epoch << kHeaderBits;
  return stale <= kHeaderMask;
}

// Begins a call: tells every member what it is, and hears theirs. If the members' counts are
// ragged, sends has what goes to each rank. (A pointer that might be null would make AMD copy
// the kernel's arguments to scratch memory.)
template <bool kOrders>
MOESHMEM_DEVICE bool call_roll(const CollectiveArgs& args, Roll& roll, u64 epoch,
                               bool ragged = false, const Range* sends = nullptr) {
  if (keeps_roll()) {
    // The answer is used only once the headers are on their way, so it delays nothing.
    u64 running = 0;
    if (Wave{}.leads()) running = start_running(args);
    roll.epoch = epoch;
#pragma unroll 1
    for (u32 rank = gpu::lane_id(); gpu::block_id() == 0 && rank < args.team.size;
         rank += gpu::kWave) {
      post_header<kOrders>(args, epoch, rank,
                           ragged ? sends[rank].bytes : args.header[kHeaderBytes]);
    }
    if (overlaps(args, running)) give_up(args, args.rank, kLeftForOverlap);
    const auto heard = [&](u32 rank) { return hear_header<kOrders>(args, roll, epoch, rank); };
    const bool ok = await_members(args, heard) && calls_agree(args, roll, ragged);
    if (gpu::lane_id() == 0) roll.ok = ok;
  }
  gpu::sync_block();
  if (keeps_roll()) {
    advance(args, epoch);
    if (gpu::block_id() == 0 && Wave{}.leads()) clear_flat_word(args, epoch);
  }
  return roll.ok;
}

}  // namespace moeshmem::collective
