// What every algorithm needs of the team: the members' mailboxes, flags, epochs and aborts.
#pragma once

#include "collective_abi.h"
#include "moeshmem/team.h"

namespace moeshmem::collective {

constexpr u32 kMaxTiledThreads = gpu::kTiledWaves * gpu::kWave;
constexpr u32 kThreads =
    kMaxTiledThreads < kMaxCollectiveThreads ? kMaxTiledThreads : kMaxCollectiveThreads;

MOESHMEM_DEVICE u8* heap_of(const CollectiveArgs& args, u32 rank) {
  return args.context.heaps[rank];
}

MOESHMEM_DEVICE CollectiveMail& mail_of(const CollectiveArgs& args, u32 rank) {
  return *reinterpret_cast<CollectiveMail*>(heap_of(args, rank) + args.mail);
}

// Pairs with the stores in abort_call.
MOESHMEM_DEVICE u64 load_abort(const CollectiveArgs& args) {
  return gpu::load_relaxed(&mail_of(args, args.rank).abort);
}

// Encodes that this PE's wait for rank failed. explainAbort, in errors.go, decodes it.
MOESHMEM_DEVICE u64 abort_word(const CollectiveArgs& args, u32 rank, u32 reason) {
  return reason | args.context.me << kAbortWaiterShift | team_pe(args.team, rank);
}

// Reports that a wait for rank failed. The first member to abort tells all the others, because its
// caller may now overwrite what they are reading.
MOESHMEM_DEVICE void abort_call(const CollectiveArgs& args, u32 rank, u32 reason = kAbortForPeer) {
  u64 aborted = load_abort(args);
  if (!aborted) {
    aborted = abort_word(args, rank, reason);
#pragma unroll 1
    for (u32 to = 0; to < args.team.size; ++to)
      gpu::store_relaxed(&mail_of(args, to).abort, aborted);
    gpu::fence_system();
  }
  report(args.fault_sink, kFaultPeerAborted, 0, 0, aborted);
}

// One wave waits until ready(rank) holds for every member, or the call is aborted.
template <class Ready>
MOESHMEM_DEVICE bool await_members(const CollectiveArgs& args, Ready ready) {
  bool ok = true;
#pragma unroll 1
  for (u32 rank = gpu::lane_id(); ok && rank < args.team.size; rank += gpu::kWave) {
    u64 aborted;
    const auto over = [&] {
      aborted = load_abort(args);
      const bool arrived = ready(rank);
      return arrived || aborted;
    };
    ok = spin_for_peer(args.context, team_pe(args.team, rank), over) && !aborted;
    if (!ok) abort_call(args, rank);
  }
  return !gpu::ballot(!ok);
}

// One wave raises a flag on every member, after all that it has written or acquired, and waits for
// the members' flags.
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

// One thread counts its workgroup as running, until end_call. Returns the sum of the tickets of the
// workgroups that were running already.
MOESHMEM_DEVICE u64 start_running(const CollectiveArgs& args) {
  // Pairs with itself, and with the subtraction in end_call.
  return gpu::fetch_add_relaxed(&args.state->running, args.ticket);
}

// Says whether that sum includes a workgroup of another launch, which would share this one's epoch
// and scratch. The sum's low bits count the workgroups.
MOESHMEM_DEVICE bool overlaps(const CollectiveArgs& args, u64 running) {
  return running != running % (1 << kTicketShift) * args.ticket;
}

MOESHMEM_DEVICE u64 next_epoch(const CollectiveArgs& args) {
  // Only an overlapping launch can be storing this word, and then both launches fail.
  return gpu::load_speculative(args.state->epochs + gpu::block_id()) + 1;
}

// A flat call is staged in tiles, one wave's load each. The last tile of a chunk is padded.
constexpr u32 kFlatTileBytes = gpu::kWave * kFlatLaneBytes, kFlatTileWords = 2 * gpu::kWave;

MOESHMEM_DEVICE u32 flat_tiles(const CollectiveArgs& args) {
  return (static_cast<u32>(args.chunk) + kFlatTileBytes - 1) / kFlatTileBytes;
}

// Returns the heap offset of the buffer in which an epoch's flat call is staged.
MOESHMEM_DEVICE u64 flat_half(const CollectiveArgs& args, u64 epoch) {
  return args.flat + static_cast<u32>(epoch) % 2 * args.flat_words * 8;
}

// One wave records its workgroup's epoch. Workgroup 0 also does so for the workgroups that this
// launch lacks, because the next launch may be larger.
MOESHMEM_DEVICE void record_epoch(const CollectiveArgs& args, u64 epoch) {
  if (Wave{}.leads()) args.state->epochs[gpu::block_id()] = epoch;
  if (gpu::block_id() != 0) return;
#pragma unroll 1
  for (u32 block = gpu::grid_size() + gpu::lane_id(); block < kMaxCollectiveWorkgroups;
       block += gpu::kWave) {
    args.state->epochs[block] = epoch;
  }
}

// One thread clears one staged word that this call does not use. Over many calls that clears them
// all, so no stale word survives until the epoch's low bits repeat.
MOESHMEM_DEVICE void clear_flat_word(const CollectiveArgs& args, u64 epoch) {
  const u32 word = static_cast<u32>(epoch / 2) % args.flat_words;
  if (word >= args.parts * flat_tiles(args) * kFlatTileWords) {
    gpu::store_relaxed(
        reinterpret_cast<u64*>(heap_of(args, args.rank) + flat_half(args, epoch)) + word, u64{0});
  }
}

}  // namespace moeshmem::collective
