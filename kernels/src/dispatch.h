// One launch sends a batch, receives it, or does both. docs/architecture.md has the protocol.
#pragma once

#include "receive.h"
#include "send.h"

namespace moeshmem {

// Runs beside the flags, on a thread that sets none.
MOESHMEM_DEVICE void record_send(const DispatchArgs& args, const DispatchShared& shared,
                                 u64 epoch) {
  if (gpu::thread_id() != gpu::block_size() - 1) return;
  LaneState& state = *args.lane.state;
  if (const u32 bad = shared.scan.first_bad; bad != kNone && gpu::block_id() == 0) {
    report(args.reporter, kFaultBadID, args.context.me, bad / args.shape.top_k, load_id(args, bad));
  }
  if (!may_advance(state)) return;
  state.epoch = epoch;
  state.pending = !(args.phases & kPhaseReceive);
  state.combined = 0;
  state.round = 0;
  state.tokens = args.tokens;
}

template <bool kExpert, bool kPackets>
MOESHMEM_DEVICE void dispatch(const DispatchArgs& args, DispatchShared& shared, u8* tiles) {
  const bool sends = args.phases & kPhaseSend;
  const LaneState& state = *args.lane.state;
  const u64 epoch = state.epoch + sends;
  const u32 pending = state.pending, combined = state.combined, broken = state.broken;
  u64 flags[2] = {};
  if (gpu::thread_id() < args.context.pes) {
    flags[0] = state.sent_flags[0][gpu::thread_id()];
    flags[1] = state.sent_flags[1][gpu::thread_id()];
  }

  const Ids ids(args);

  // The first rows load while the workgroup finds out where they go. By expert the
  // counts go first, as they have further to travel.
  Tile tile(tiles);
  PieceLoader loader(args, tile);
  if (sends && !kExpert) loader.start();
  shared.scan.clear();

  if (gpu::thread_id() < args.context.pes) {
    shared.last_flags[gpu::thread_id()] = epoch % 2 ? flags[0] : flags[1];
  }
  if (gpu::thread_id() == 0) {
    shared.scan.first_bad = kNone;
    shared.failure.clear();
    // Only one thread's reading counts: another workgroup may be setting broken.
    shared.refuses = broken || (sends && pending);
    if (shared.refuses) shared.failure.raise(broken ? kFaultBroken : kFaultOrder, args.context.me);
  }
  gpu::sync_block();
  if (shared.refuses) return loader.abandon();

  if (sends) {
    if (!Sender<kExpert, kPackets>(args, shared, tile, loader, epoch).run(ids, combined)) return;
    record_send(args, shared, epoch);
  }
  if (!(args.phases & kPhaseReceive)) return;
  if (kExpert) {
    receive_by_expert(args, shared, tile, epoch);
  } else {
    receive_by_rank(args, shared, epoch);
  }
}

}  // namespace moeshmem
