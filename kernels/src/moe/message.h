// What the kernels for several machines share. internal/abi/internode.go describes a message.
#pragma once

#include "combine.h"
#include "internode_abi.h"

namespace moeshmem {

// A PE cannot be two epochs ahead of a reader, so messages alternate and need no release.
MOESHMEM_DEVICE u64 message_offset(const Internode& internode, u32 slot, u64 epoch) {
  return internode.messages + (epoch % 2 * internode.slots + slot) * internode.message_bytes;
}

// Returns a source's message for this machine.
template <class Args>
MOESHMEM_DEVICE u8* message_from(const Args& args, u32 source, u64 epoch) {
  const Drop drop = args.internode.roads->from[source];
  return heap_at(args.batch.context, drop.gateway,
                 message_offset(args.internode, drop.slot, epoch));
}

class Entry {
 public:
  MOESHMEM_DEVICE Entry(const Internode& internode, u8* message, u32 index)
      : Entry(internode, message + internode.header_bytes + u64{index} * internode.entry_bytes) {}
  MOESHMEM_DEVICE Entry(const Internode& internode, u8* start)
      : internode_(internode), start_(start) {}

  MOESHMEM_DEVICE u8* start() const { return start_; }
  MOESHMEM_DEVICE u32* routes() const { return reinterpret_cast<u32*>(start_); }
  MOESHMEM_DEVICE u32& token() const { return routes()[internode_.listed]; }
  MOESHMEM_DEVICE u32& id(u32 k) const { return routes()[internode_.listed + 1 + 2 * k]; }
  MOESHMEM_DEVICE float& weight(u32 k) const { return reinterpret_cast<float*>(&id(k))[1]; }
  MOESHMEM_DEVICE u8* scales() const { return start_ + internode_.scales_at; }
  MOESHMEM_DEVICE u8* row() const { return start_ + internode_.row_at; }

 private:
  const Internode& internode_;
  u8* start_;
};

template <class Args>
MOESHMEM_DEVICE u32 pe_of_target(const Args& args, u32 target) {
  return args.internode.by_expert ? owner_of(args.batch.shape, target) : target;
}

// A wave's way through the pieces of all sources' entries.
struct EntryCursor {
  // Returns false past the last. entries(source) counts those that matter.
  template <class Entries>
  MOESHMEM_DEVICE bool advance(u32 by, u32 sources, u32 pieces, Entries entries) {
    for (index += by; source < sources; ++source) {
      const u32 all = entries(source) * pieces;
      if (index < all) break;
      index -= all;
    }
    entry = index / pieces;
    piece = index % pieces;
    return source < sources;
  }

  u32 source, index, entry, piece;
};

template <class Entries, class Visit>
MOESHMEM_DEVICE void each_entry_piece(u32 sources, u32 pieces, Entries entries, Visit visit) {
  EntryCursor at = {};
#pragma unroll 1
  for (u32 by = gpu::grid_wave_id(); at.advance(by, sources, pieces, entries);
       by = gpu::grid_waves()) {
    visit(at);
  }
}

// Puts bytes at an offset in pe's heap, and sets a word there behind them. One thread calls.
MOESHMEM_DEVICE void put_with_flag(const Context& ctx, MultinodeFailure& failure, u32 pe,
                                   u64 offset, const u8* src, u64 bytes, u64* word, u64 flag) {
  const bool ok = bytes ? put_signal_nbi(ctx, Thread{}, heap_at(ctx, ctx.me, offset), src, bytes,
                                         word, flag, kSignalSet, pe)
                        : signal(ctx, word, flag, kSignalSet, pe);
  if (!ok) failure.raise(kFaultQueue, pe);
}

// Says whether a remote PE sends this one results: all do, unless gateways sum them first.
template <class Args>
MOESHMEM_DEVICE bool returns_here(const Args& args, u32 pe) {
  const Roads& roads = *args.internode.roads;
  return !args.internode.sums_first || roads.to[roads.machine_of[pe]].gateway == pe;
}

// The workgroup waits until arrived(pe) has held for every PE. A message may be missing because its
// gateway has died, so the first PE to give up may suspect a healthy one. So all join it at once,
// and say whom they miss while it still listens.
template <class Args, class Arrived>
MOESHMEM_DEVICE void await_everyone(const Args& batch, MultinodeFailure& failure, Arrived arrived) {
  static MOESHMEM_SHARED u32 waiting;  // threads that miss a PE
  const u32 pes = batch.context.pes;
  const auto live = [&](u32 pe) { return !is_masked(*batch.lane.state, pe); };
  if (Workgroup{}.leads()) waiting = gpu::min(pes, gpu::block_size());
  gpu::sync_block();
  u32 next = gpu::thread_id();
  if (next >= pes) return;
  const auto over = [&] {
    while (next < pes && (!live(next) || arrived(next))) {
      if ((next += gpu::block_size()) >= pes) __atomic_fetch_sub(&waiting, 1, __ATOMIC_RELAXED);
    }
    each_in_workgroup(pes, [&](u32 pe) {
      if (live(pe) && peer_left(batch, pe)) failure.overhear(pe);
    });
    // Neither orders anything: a barrier follows.
    return __atomic_load_n(&waiting, __ATOMIC_RELAXED) == 0 || failure.overheard();
  };
  (void)spin_for_missing(batch.context, [&] { return next; }, over);
  for (; next < pes; next += gpu::block_size()) {
    if (live(next) && !arrived(next)) failure.suspect(next);
  }
}

// Says whether source has posted its next message without the lane's last round of results.
template <class Args>
MOESHMEM_DEVICE bool has_skipped(const Args& args, u32 source) {
  const LaneState& state = *args.batch.lane.state;
  const u32 gateway = args.internode.roads->from[source].gateway;
  // Pairs with post_messages. It hands nothing over, so it needs no order.
  const u64 flag =
      gpu::load_relaxed(&mailbox(args.batch, gateway, source).message[~state.epoch % 2]);
  return is_of_epoch(flag, state.epoch + 1) && ((flag >> kFlagArrivalShift) - state.round) & 0x80;
}

// Waits for the lane's last round of results, from the near PEs and perhaps the remote ones. A
// round that was declined fails only a caller that needs the results.
template <class Args>
MOESHMEM_DEVICE void await_returns(const Args& args, MultinodeFailure& failure, bool remote_too,
                                   bool needed) {
  const Context& ctx = args.batch.context;
  const LaneState& state = *args.batch.lane.state;
  const u64 flag = combine_flag(state.epoch, state.round);
  await_everyone(args.batch, failure, [&](u32 pe) {
    if (!is_near(ctx, pe) && !(remote_too && returns_here(args, pe))) return true;
    // Pairs with flag_returns.
    if (has_begun(gpu::load_acquire(&mailbox(args.batch, ctx.me, pe).combined), flag)) return true;
    if (u32 origin; has_declined(args.batch, pe, flag, origin)) {
      if (needed) failure.raise_if_first(kFaultDeclined, origin);
      return true;
    }
    if (!has_skipped(args, pe)) return false;
    failure.raise(kFaultSkipped, pe);
    return true;
  });
}

// Results of a combine that was sent and never received may still be landing, where the
// next batch's will.
template <class Args>
MOESHMEM_DEVICE void settle_returns(const Args& args, MultinodeFailure& failure, bool needed) {
  if (args.batch.lane.state->returning) await_returns(args, failure, true, needed);
}

}  // namespace moeshmem
