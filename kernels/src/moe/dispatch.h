// A dispatch is route, count, deliver and place. Within a machine one launch sends a batch,
// receives it, or does both. docs/architecture.md has the protocol.
#pragma once

#include "deliver_direct.h"
#include "place.h"

namespace moeshmem {

MOESHMEM_DEVICE void report_bad_id(const DispatchArgs& args, u32 index) {
  report(args.fault_sink, kFaultBadID, args.context.me, index / args.choices,
         load_id(args.ids, index).value(args.ids));
}

MOESHMEM_DEVICE void begin_epoch(const DispatchArgs& args, u64 epoch, bool pending) {
  SlotState& state = *args.slot.state;
  state.epoch = epoch;
  state.pending = pending;
  state.combined = 0;
  state.round = 0;
  state.taken = 0;
  args.slot.batch->shape = batch_shape_of(args);
  // The slot's offset is the same on every PE, and tells its dispatches from those of other slots.
  args.slot.batch->dispatch_id = (args.slot.mailboxes << kSlotIDShift ^ epoch) << 1 | 1;
}

// Updates the state on a thread that raises no flag, so that it delays none.
MOESHMEM_DEVICE void record_send(const DispatchArgs& args, const DispatchShared& shared,
                                 u64 epoch) {
  if (gpu::thread_id() != gpu::block_size() - 1) return;
  if (const u32 bad = shared.scan.first_bad; bad != kNone && gpu::block_id() == 0)
    report_bad_id(args, bad);
  if (may_advance(*args.slot.state)) begin_epoch(args, epoch, !(args.phases & kPhaseReceive));
}

// One wave calls, once every workgroup has started.
MOESHMEM_DEVICE void announce_start(const DispatchArgs& args, u64 epoch, u64 excluded) {
  for (u32 pe = gpu::lane_id(); pe < args.context.pes; pe += gpu::kWave) {
    // Pairs with trigger_if_all_started. It hands nothing over, so it needs no order.
    if (is_live(args.context, excluded, pe))
      gpu::store_relaxed(&mailbox(args, pe, args.context.me).started, epoch);
  }
}

// Thread p waits for PE p, so a timeout can name the PE.
template <bool kBacksOff = true>
MOESHMEM_DEVICE void await_flags(const DispatchArgs& args, DispatchShared& shared, u64 epoch) {
  const u32 source = gpu::thread_id();
  if (source >= args.context.pes) return;
  shared.flags[source] = 0;
  if (!is_live(args.context, shared.excluded, source)) return;
  const u64* word = &mailbox(args, args.context.me, source).dispatched;
  u64 flag;
  const auto current = [&](u64 seen) { return is_of_epoch(flag = seen, epoch); };
  // Pairs with Sender::flag.
  const bool arrived =
      await_peer<kBacksOff>(args.context, source, [&] { return gpu::poll(word, current); });
  if (!arrived) return shared.failure.suspect(source);
  shared.flags[source] = flag;
}

// Says whether a source's flag fails the batch: its tokens were unusable, or it has another tag.
MOESHMEM_DEVICE bool dissents(u64 flag, u64 own_flag) {
  return (flag & kFlagRejected) || tag_of(flag) != tag_of(own_flag);
}

// Returns the first such source, or kNone. The whole wave calls.
template <bool kMultinode>
MOESHMEM_DEVICE u32 find_dissenter(const DispatchArgs& args,
                                   const CountShared<kMultinode>& shared) {
  return find_pe(args.context, [&](u32 pe) {
    return dissents(shared.flags[pe], shared.flags[args.context.me]) &&
           shared.has(args.context, pe);
  });
}

// Reports why a batch has failed. pe is the dissenter, or else the PE that needs that many rows.
MOESHMEM_DEVICE void report_failed_batch(const DispatchArgs& args, u64 epoch, u64 own_flag, u32 pe,
                                         u64 flag, u32 needed_rows) {
  if (own_flag & kFlagRejected) return;  // the sender has said why
  report_with(args.fault_sink, [&](Status& status) {
    status.fault = flag & kFlagRejected       ? kFaultPeerRejected
                   : dissents(flag, own_flag) ? kFaultTag
                                              : kFaultCapacity;
    status.pe = pe;
    status.token = tag_of(own_flag);
    status.value = dissents(flag, own_flag) ? epoch : needed_rows;
    status.other = tag_of(flag);
  });
}

// Every PE sees the same flags and counts, so all agree on whether the batch stands. One wave
// calls.
template <bool kMultinode>
MOESHMEM_DEVICE void judge_batch(const DispatchArgs& args, const CountShared<kMultinode>& shared,
                                 u64 epoch, u32 dissenter, u32 overflowed = kNone) {
  if (!Wave{}.leads()) return;
  const u32 pe = dissenter != kNone ? dissenter : overflowed;
  args.slot.batch->failed = pe != kNone;
  if (kMultinode || !(args.phases & kPhaseSend)) args.slot.state->pending = 0;
  if (pe == kNone) return;
  const u64 own_flag = shared.flags[args.context.me];
  report_failed_batch(args, epoch, own_flag, pe, dissenter != kNone ? shared.flags[pe] : own_flag,
                      dissenter != kNone ? 0 : shared.needed_rows[pe]);
}

// A layout by rank needs no more counting than this, since each source has rows of its own.
MOESHMEM_DEVICE void count_by_rank(const DispatchArgs& args, u32 source, u32 rows) {
  own_words(args, args.slot.counts)[source] = args.slot.batch->receive_counts[source] = rows;
}

// Follows layout.await_counts and the wait for the flags. The grid's last waves give the caller the
// counts, judge the batch and keep each source's rows for the combine. Returns false if the batch
// has failed. It then has no rows, as a dissenter's counts and routes may be of another shape.
template <bool kMultinode>
MOESHMEM_DEVICE bool count_by_expert(const DispatchArgs& args,
                                     const CountShared<kMultinode>& shared,
                                     const ReceivedLayout<kMultinode>& layout, u64 epoch) {
  const u32 overflowed = layout.find_overflow(), dissenter = find_dissenter(args, shared);
  const bool failed = (overflowed & dissenter) != kNone;
#pragma unroll 1
  for (u32 job = spare_wave_id(); job < args.context.pes + 2; job += gpu::grid_waves()) {
    if (job == 0) {
      layout.publish(failed);
    } else if (job == 1) {
      judge_batch(args, shared, epoch, dissenter, overflowed);
      if (!kMultinode) layout.table().renew_spare_column();
    } else {
      layout.keep_source_rows(job - 2, failed);
    }
  }
  return !failed;
}

// By rank, the rows are already where the caller reads them.
template <bool kBacksOff>
MOESHMEM_DEVICE void receive_by_rank(const DispatchArgs& args, DispatchShared& shared, u64 epoch) {
  if (gpu::block_id() != 0) return;
  await_flags<kBacksOff>(args, shared, epoch);
  if (const u32 source = gpu::thread_id(); source < args.context.pes)
    count_by_rank(args, source, shared.flags[source] & kFlagRows);
  gpu::sync_block();
  gpu::pdl_trigger();
  if (gpu::wave_id() == 0) judge_batch(args, shared, epoch, find_dissenter(args, shared));
}

// The last waves wait for the counts while the first wait for the flags. Then the grid's last
// waves update the tables while its first ones copy rows.
template <bool kBlockScaled>
MOESHMEM_DEVICE void receive_by_expert(const DispatchArgs& args, DispatchShared& shared, Tile& tile,
                                       u64 epoch) {
  ReceivedLayout<false> layout(args, shared, epoch);
  layout.await_counts();
  const u32 pes = args.context.pes;
  if (!gpu::ballot(shared.failure.raised())) await_flags(args, shared, epoch);
  gpu::sync_block();
  gpu::pdl_trigger();
  if (shared.failure.raised() || !count_by_expert(args, shared, layout, epoch)) return;

  BufferedFragment next;
  next.advance(args, shared, gpu::grid_wave_id());
  if (next.source < pes) gpu::bulk_fence_global();
#pragma unroll 1
  while (next.source < pes) {
    const BufferedFragment buffered = next;
    fetch_buffered(args, shared, tile, buffered);
    next.advance(args, shared, gpu::grid_waves());
    place_near<kBlockScaled>(args, shared, layout, tile, buffered);
    tile.recycle();
  }
}

template <class Batch>
MOESHMEM_DEVICE Batch start_loading(const DispatchArgs& args, Scan& scan) {
  if constexpr (__is_same(Batch, SmallBatchByExpert)) {
    return Batch(args, scan);
  } else {
    return Batch(args);
  }
}

// Batch is how the ids are scanned: Ids for any batch, or one of the small batches.
template <bool kBlockScaled, bool kExpert, bool kPackets, class Batch = Ids, bool kByToken = false,
          class Loader = FragmentLoader<kExpert, kBlockScaled>>
MOESHMEM_DEVICE void dispatch(const DispatchArgs& args, DispatchShared& shared, u8* tiles) {
  const bool sends = args.phases & kPhaseSend;
  // The last waves have no rows to start, so each of their threads looks after one peer.
  const u32 pe = gpu::block_size() - 1 - gpu::thread_id();
  u8* heap = pe < args.context.pes ? args.context.heaps[pe] : nullptr;
  Tile tile(tiles);
  constexpr bool kSmall = __is_same(Batch, SmallBatchByExpert);
  if (pe == 0) shared.scan.first_bad = kNone;
  if (__is_same(Batch, Ids)) shared.scan.clear();
  if (kSmall && sends) SmallBatchByExpert::clear(args, shared.scan);
  gpu::pdl_wait();

  const SlotState& state = *args.slot.state;
  const u64 last_epoch = state.epoch, excluded = state.excluded;
  const u32 pending = gpu::load_speculative(&state.pending), broken = state.broken,
            rounds = state.round;
  const bool released = is_released(args);
  u64 flags[2] = {};
  if (heap) {
    flags[0] = gpu::load_speculative(&state.sent_flags[0][pe]);
    flags[1] = gpu::load_speculative(&state.sent_flags[1][pe]);
  }
  const Batch batch = start_loading<Batch>(args, shared.scan);
  if (triggers_early(kExpert, kPackets) && sends && gpu::wave_id() + 2 == gpu::block_waves() &&
      gpu::ballot(Wave{}.leads() && last_workgroup(&args.slot.state->started)) && !broken &&
      !pending) {
    announce_start(args, last_epoch + 1, excluded);
  }

  // The first rows load while the workgroup finds out where they go. A large batch's
  // counts by expert go first, as they have further to travel.
  Loader loader(args, tile);
  if (sends && (!kExpert || kSmall)) loader.start();
  if constexpr (kSmall) batch.mark();

  const u64 epoch = last_epoch + sends;
  const bool faulty = broken || (sends && pending);
  if (heap) {
    if (sends && !faulty && gpu::block_id() == 0 && is_live(args.context, excluded, pe)) {
      // Pairs with await_release. The readers were earlier kernels, so it needs no order.
      gpu::store_relaxed(
          &reinterpret_cast<Mailbox*>(heap + args.slot.mailboxes)[args.context.me].released,
          release_word(epoch, rounds));
    }
    shared.heaps[pe] = heap;
    shared.last_flags[pe] = epoch % 2 ? flags[0] : flags[1];
  }
  if (pe == 0) {
    shared.excluded = excluded;
    shared.failure.clear();
    // Only one thread's reading counts: another workgroup may be setting broken.
    shared.faulty = faulty;
    if (faulty) shared.failure.raise(broken ? kFaultBroken : kFaultOrder, args.context.me);
  }
  gpu::sync_block();
  if (shared.faulty) return loader.abandon();

  if (sends) {
    Sender<kExpert, kPackets, kByToken, Loader> sender(args, shared, tile, loader, epoch);
    sender.run(batch, released);
    if (!sender.finish()) return;
    record_send(args, shared, epoch);
  }
  if (Loader::kOffers) return;
  if (kSmall && args.phases == kPhaseAwait) {
    await_flags(args, shared, epoch);
    gpu::sync_block();
    gpu::pdl_trigger();
  }
  if (!(args.phases & kPhaseReceive)) return;
  if (kExpert) {
    receive_by_expert<kBlockScaled>(args, shared, tile, epoch);
  } else {
    receive_by_rank<!__is_same(Batch, SmallBatchByRank)>(args, shared, epoch);
  }
}

}  // namespace moeshmem
