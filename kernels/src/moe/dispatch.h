// One launch sends a batch, receives it, or does both. docs/architecture.md has the protocol.
#pragma once

#include "receive.h"
#include "send.h"

namespace moeshmem {

MOESHMEM_DEVICE void report_bad_id(const DispatchArgs& args, u32 index) {
  report(args.fault_sink, kFaultBadID, args.context.me, index / args.shape.choices,
         load_id(args.ids, index).value(args.ids));
}

MOESHMEM_DEVICE void begin_epoch(const DispatchArgs& args, u64 epoch, bool pending) {
  LaneState& state = *args.lane.state;
  state.epoch = epoch;
  state.pending = pending;
  state.combined = 0;
  state.round = 0;
  state.taken = 0;
  state.form = form_of(args);
  state.origin = (args.lane.mail << 13 ^ epoch) << 1 | 1;
}

// Runs beside the flags, on a thread that sets none.
MOESHMEM_DEVICE void record_send(const DispatchArgs& args, const DispatchShared& shared,
                                 u64 epoch) {
  if (gpu::thread_id() != gpu::block_size() - 1) return;
  if (const u32 bad = shared.scan.first_bad; bad != kNone && gpu::block_id() == 0)
    report_bad_id(args, bad);
  if (may_advance(*args.lane.state)) begin_epoch(args, epoch, !(args.phases & kPhaseReceive));
}

// One wave calls, once every workgroup has started.
MOESHMEM_DEVICE void announce_start(const DispatchArgs& args, u64 epoch, u64 masked) {
  for (u32 pe = gpu::lane_id(); pe < args.context.pes; pe += gpu::kWave) {
    // Pairs with admit_if_all_started. It hands nothing over, so it needs no order.
    if (is_live(args.context, masked, pe))
      gpu::store_relaxed(&mailbox(args, pe, args.context.me).started, epoch);
  }
}

template <class Batch>
MOESHMEM_DEVICE Batch start_loading(const DispatchArgs& args, Scan& scan) {
  if constexpr (__is_same(Batch, SmallBatch)) {
    return Batch(args, scan);
  } else {
    return Batch(args);
  }
}

template <bool kExpert, bool kPackets, class Batch = Ids, bool kByToken = false>
MOESHMEM_DEVICE void dispatch(const DispatchArgs& args, DispatchShared& shared, u8* tiles) {
  const bool sends = args.phases & kPhaseSend;
  // The last waves have no rows to start, so they see to the peers.
  const u32 pe = gpu::block_size() - 1 - gpu::thread_id();
  u8* heap = pe < args.context.pes ? args.context.heaps[pe] : nullptr;
  Tile tile(tiles);
  constexpr bool kSmall = __is_same(Batch, SmallBatch);
  if (pe == 0) shared.scan.first_bad = kNone;
  if (__is_same(Batch, Ids)) shared.scan.clear();
  if (kSmall && sends) SmallBatch::clear(args, shared.scan);
  gpu::pdl_wait();

  const LaneState& state = *args.lane.state;
  const u64 last_epoch = state.epoch, masked = state.masked;
  const u32 pending = gpu::load_speculative(&state.pending), combined = state.combined,
            broken = state.broken, rounds = state.round;
  u64 flags[2] = {};
  if (heap) {
    flags[0] = gpu::load_speculative(&state.sent_flags[0][pe]);
    flags[1] = gpu::load_speculative(&state.sent_flags[1][pe]);
  }
  const Batch batch = start_loading<Batch>(args, shared.scan);
  if (admits_early(kExpert, kPackets) && sends && gpu::wave_id() + 2 == gpu::block_waves() &&
      gpu::ballot(Wave{}.leads() && last_workgroup(&args.lane.state->started)) && !broken &&
      !pending) {
    announce_start(args, last_epoch + 1, masked);
  }

  // The first rows load while the workgroup finds out where they go. A large batch's
  // counts by expert go first, as they have further to travel.
  PieceLoader<kExpert> loader(args, tile);
  if (sends && (!kExpert || kSmall)) loader.start();
  if constexpr (kSmall) batch.mark();

  const u64 epoch = last_epoch + sends;
  const bool refuses = broken || (sends && pending);
  if (heap) {
    if (sends && !refuses && gpu::block_id() == 0 && is_live(args.context, masked, pe)) {
      // Pairs with await_release. The readers were earlier kernels, so it needs no order.
      gpu::store_relaxed(
          &reinterpret_cast<Mailbox*>(heap + args.lane.mail)[args.context.me].released,
          release_word(epoch, rounds));
    }
    shared.heaps[pe] = heap;
    shared.last_flags[pe] = epoch % 2 ? flags[0] : flags[1];
  }
  if (pe == 0) {
    shared.masked = masked;
    shared.failure.clear();
    // Only one thread's reading counts: another workgroup may be setting broken.
    shared.refuses = refuses;
    if (refuses) shared.failure.raise(broken ? kFaultBroken : kFaultOrder, args.context.me);
  }
  gpu::sync_block();
  if (shared.refuses) return loader.abandon();

  if (sends) {
    Sender<kExpert, kPackets, kByToken> sender(args, shared, tile, loader, epoch);
    sender.run(batch, combined);
    if (!sender.finish()) return;
    record_send(args, shared, epoch);
  }
  if (kSmall && args.phases == kPhaseAwait) {
    await_flags(args, shared, epoch);
    gpu::sync_block();
    gpu::pdl_trigger();
  }
  if (!(args.phases & kPhaseReceive)) return;
  if (kExpert) {
    receive_by_expert(args, shared, tile, epoch);
  } else {
    receive_by_rank<!__is_same(Batch, FewTokens)>(args, shared, epoch);
  }
}

}  // namespace moeshmem
