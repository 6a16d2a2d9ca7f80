// Results go back in the order of the experts, as each row tile is signalled.
#pragma once

#include "combine.h"
#include "tiled_abi.h"

namespace moeshmem {

// Waits for the experts. A fault that it raises names the row or the row tile in value.
template <class AnyFailure>
struct DoneCounters {
  // One thread waits for a row's counter. Returns how many rows from there on the counter covers,
  // or 0 if the launch has failed.
  MOESHMEM_DEVICE u32 await(u32 row) const {
    const Done& done = args.done;
    if (!done.threshold) return kNone;
    const u32 expert_rows = args.call.shape.expert_rows;
    const u32 expert = expert_rows ? row / expert_rows : 0, within = row - expert * expert_rows;
    const u32* counter = done.counters + expert * done.per_expert + within / done.rows;
    bool full = false;
    const bool ended = spin_until(args.call.context, [&] {
      // Pairs with signal_row_tile.
      full = gpu::poll(counter, [&](u32 signals) { return signals >= done.threshold; });
      return full || failure.raised() || has_aborted();
    });
    if (!ended) give_up(row);
    return full ? done.rows - within % done.rows : 0;
  }

  // One thread calls. Says whether the experts have given up a wait, and raises that.
  MOESHMEM_DEVICE bool has_aborted() const {
    // Pairs with await_row_tile. It hands nothing over, so it needs no order.
    const u64 word = args.tiling.tiles ? gpu::load_relaxed(&args.tiling.tiles->aborted) : 0;
    if (word) raise(kFaultTileWait, word - 1);
    return word;
  }

  // One thread visits the rows of a source at a local expert, in order, as they are signalled.
  // Returns false if the launch has failed, or visit(rows) returns that.
  template <class Visit>
  MOESHMEM_DEVICE bool each_signalled(u32 segment, Visit visit) const {
    const Slot& slot = args.call.slot;
#pragma unroll 1
    for (u32 row = slot.source_rows[segment], left = slot.source_lens[segment]; left;) {
      const u32 rows = gpu::min(await(row), left);
      if (!rows || !visit(rows)) return false;
      row += rows;
      left -= rows;
    }
    return true;
  }

  // The whole workgroup calls, and a barrier follows.
  MOESHMEM_DEVICE void await_all() const {
    const Context& ctx = args.call.context;
    each_in_workgroup(args.done.threshold ? ctx.pes * expert_share(args.call.shape, ctx.me) : 0,
                      [&](u32 segment) { each_signalled(segment, [](u32) { return true; }); });
    if (Workgroup{}.leads()) has_aborted();
  }

  const TiledCombineArgs& args;
  AnyFailure& failure;
  u32& value;

 private:
  // The death of a PE also ends the wait, and then the experts are not at fault.
  MOESHMEM_DEVICE void give_up(u32 row) const {
    const Context& ctx = args.call.context;
    const u32 dead = detail::dead_pe(ctx);
    if (dead < ctx.pes) return failure.suspect(dead);
    raise(kFaultUnsignalled, row);
  }

  MOESHMEM_DEVICE void raise(u32 fault, u32 named) const {
    __atomic_store_n(&value, named, __ATOMIC_RELAXED);  // a barrier follows
    failure.raise(fault, args.call.context.me);
  }
};

// What a launch that sends results reads of the slot's state.
struct Round {
  // The whole workgroup calls first.
  MOESHMEM_DEVICE Round(const CombineArgs& args, CombineShared& shared) {
    if (Workgroup{}.leads()) shared.needed_rows = 0;
    shared.failure.begin();
    number = (args.slot.state->round + 1) % (1 << kRoundBits);
    flag = combine_flag(args.slot.state->epoch, number);
    if ((fault = combine_fault(args))) shared.failure.raise(fault, args.context.me);
  }

  // The whole workgroup calls last.
  MOESHMEM_DEVICE void conclude(const CombineArgs& args, CombineShared& shared) const {
    if (!shared.failure.agreed()) record_combine<true>(args, number);
    if (shared.failure.conclude(args, shared.needed_rows) && Workgroup{}.leads())
      fail_batch_if_needed(args, shared.failure, number);
  }

  u64 flag;
  u32 number, fault;
};

// Sends results that lie in their rows, as any combine does, but each only once it is signalled.
MOESHMEM_DEVICE void copy_tiles(const TiledCombineArgs& tiled, CombineShared& shared, u8* tiles) {
  const CombineArgs& args = tiled.call;
  Tile tile(tiles);
  const Round round(args, shared);
  const DoneCounters<Failure> counters{tiled, shared.failure, shared.needed_rows};
  ResultSender<true, true> sender(args, shared);
  sender.choose_paths();
  sender.run(tile, round.flag, args.slot.state->excluded, round.fault, [&](u32 row) {
    const bool lost = Wave{}.leads() && (!counters.await(row) || counters.has_aborted());
    gpu::sync_wave();
    gpu::bulk_fence_global();
    return !gpu::ballot(lost);
  });
  round.conclude(args, shared);
}

// Results that the experts have stored in their peers' inboxes, before the launch.
struct StoredResults {
  MOESHMEM_DEVICE u32 fault(const CombineArgs& args) const {
    const u64 aborted = tiled.tiling.tiles->aborted;
    if (const u32 fault = combine_fault(args); fault || !aborted) return fault;
    __atomic_store_n(&shared.needed_rows, aborted - 1, __ATOMIC_RELAXED);  // a barrier follows
    return kFaultTileWait;
  }

  MOESHMEM_DEVICE void announce(const CombineArgs& args, u32 pe, u64 flag) const {
    if (args.slot.batch->receive_counts[pe] <= args.shape.inbox_rows) flag |= kResultsPushed;
    // Pairs with await_results.
    gpu::store_release(&mailbox(args, pe, args.context.me).combined, flag);
    args.slot.state->sent_results[pe] = flag;
  }

  const TiledCombineArgs& tiled;
  CombineShared& shared;
};

// Thread pe hands over the results that the experts scatter for that PE. It moves no byte itself.
class ScatteredSegment {
 public:
  MOESHMEM_DEVICE ScatteredSegment(const TiledCombineArgs& tiled, Failure& failure, u32 pe)
      : tiled_(tiled),
        args_(tiled.call),
        ctx_(tiled.call.context),
        failure_(failure),
        pe_(pe),
        rows_(args_.slot.batch->receive_counts[pe]),
        staged_(tiled.tiling.state->staged[pe]) {}

  // Sends each chunk as soon as it is signalled. Returns false if the launch has failed.
  MOESHMEM_DEVICE bool follow(const DoneCounters<Failure>& counters) {
    // A chunk is short enough that little is left when the experts end, and no shorter than a put.
    constexpr u32 kLeastChunks = 8;
    const u64 row_bytes = args_.format.row_bytes;
    const u32 chunk =
        gpu::min<u64>(args_.format.chunk_rows,
                      gpu::max<u64>(rows_ / kLeastChunks, ctx_.threshold / row_bytes + 1));
    const u32 share = expert_share(args_.shape, ctx_.me);
    u32 written = 0;
#pragma unroll 1
    for (u32 local = 0; local < share; ++local) {
      const bool healthy = counters.each_signalled(pe_ * share + local, [&](u32 rows) {
        written += rows;
        if (written - sent_ < chunk || written == rows_ || !fits()) return true;
        return send(written, progress(), args_.slot.state->epoch << kProgressBits | written);
      });
      if (!healthy) return false;
    }
    return true;
  }

  MOESHMEM_DEVICE void finish(u64 flag) {
    if (fits()) flag |= kResultsPushed;
    if (!send(rows_, &mailbox(args_, pe_, ctx_.me).combined, flag)) return;
    args_.slot.state->sent_results[pe_] = flag;
    if (!staged_) count_stores(ctx_, pe_, u64{rows_} * args_.format.row_bytes);
  }

 private:
  MOESHMEM_DEVICE bool fits() const { return rows_ <= args_.shape.inbox_rows; }

  MOESHMEM_DEVICE u64* progress() const {
    return tiled_.tiling.fetched ? heap_at<u64>(ctx_, pe_, tiled_.tiling.progress) + ctx_.me
                                 : nullptr;
  }

  // Sets the word, if there is one, behind the rows up to end. That pairs with InboxFetcher::await,
  // and a flag also with await_results.
  MOESHMEM_DEVICE bool send(u32 end, u64* word, u64 value) {
    const u64 at = u64{sent_} * args_.format.row_bytes,
              bytes = u64{end - sent_} * args_.format.row_bytes;
    sent_ = end;
    if (!staged_) {
      if (word) gpu::store_release(word, value);
      return true;
    }
    args_.slot.state->queued[pe_] = 1;
    if (sdma::submit_copy(ctx_, pe_, pushed_result(args_, pe_, ctx_.me) + at, staged_ + at, bytes,
                          word, sdma::set(address_of(word), value)))
      return true;
    failure_.raise(kFaultQueue, pe_);
    return false;
  }

  const TiledCombineArgs& tiled_;
  const CombineArgs& args_;
  const Context& ctx_;
  Failure& failure_;
  const u32 pe_, rows_;
  const u8* staged_;
  u32 sent_ = 0;
};

// Copies an inbox in host memory to the device while it fills. A token's last result comes late, so
// otherwise nearly all of the sum's reads would cross the link after the experts have ended.
class InboxFetcher {
 public:
  struct Shared {
    u32 arrived[kMaxNearPEs];  // results from each source
    u32 fetched[kMaxNearPEs];
    u32 news;             // any source has sent more
    u32 ended;            // sources that will send no more
    Failure left_to_sum;  // which finds the same fault, and reports it
  };

  MOESHMEM_DEVICE InboxFetcher(const TiledCombineArgs& tiled, Failure& failure, Shared& shared)
      : tiled_(tiled), args_(tiled.call), failure_(failure), shared_(shared) {}

  // Every workgroup but the first calls. Thread p follows PE p.
  MOESHMEM_DEVICE void run(Tile& tile, u64 flag) {
    const u32 source = gpu::thread_id(), pes = args_.context.pes;
    if (source < pes) shared_.arrived[source] = shared_.fetched[source] = 0;
    if (source == 0) shared_.news = shared_.ended = 0, shared_.left_to_sum.clear();
    gpu::sync_block();
    for (bool ended = source >= pes, all_ended = false; !all_ended;) {
      if (!ended) ended = await(source, flag);
      if (failure_.agreed()) return;
      all_ended = shared_.ended == pes;
      gpu::bulk_fence_global();
#pragma unroll 1
      for (u32 pe = 0; pe < pes; ++pe) fetch(tile, pe, shared_.fetched[pe], shared_.arrived[pe]);
      gpu::sync_block();
      if (source < pes) shared_.fetched[source] = shared_.arrived[source];
      if (source == 0) shared_.news = 0;
      gpu::sync_block();
    }
    tile.drain();
  }

 private:
  // Waits until any source has sent more, and says whether this one has sent all. The atomics on
  // shared memory order nothing: a barrier follows.
  MOESHMEM_DEVICE bool await(u32 source, u64 flag) {
    const Context& ctx = args_.context;
    const u64* progress = heap_at<u64>(ctx, ctx.me, tiled_.tiling.progress) + source;
    const u64 epoch = args_.slot.state->epoch;
    const u64 known = epoch << kProgressBits | shared_.arrived[source];
    u64 seen;
    bool flagged = false, grown = false, withheld = false;
    u32 polls = 0;
    const bool in_time = await_peer<true>(ctx, source, [&] {
      // Both pair with ScatteredSegment::send.
      flagged = gpu::poll(&mailbox(args_, ctx.me, source).combined,
                          [&](u64 now) { return has_begun(seen = now, flag); });
      grown = !flagged && gpu::poll(progress, [&](u64 now) {
        return (seen = now) > known && now >> kProgressBits == epoch;
      });
      if (flagged || grown || __atomic_load_n(&shared_.news, __ATOMIC_RELAXED)) return true;
      return withheld = ++polls % kPollsPerWithholding == 0 &&
                        (abort_word_of(args_, source) ||
                         withholds(args_, shared_.left_to_sum, source, flag));
    });
    if (!in_time) failure_.suspect(source);
    if (grown) shared_.arrived[source] = seen % (1 << kProgressBits);
    if (flagged && seen & kResultsPushed)
      shared_.arrived[source] = tiled_.tiling.state->expected[source];
    const bool ended = flagged || withheld;
    if (ended) __atomic_fetch_add(&shared_.ended, 1, __ATOMIC_RELAXED);
    __atomic_store_n(&shared_.news, 1, __ATOMIC_RELAXED);
    return ended;
  }

  // Each fragment belongs to one wave, whenever its workgroup learns of it.
  MOESHMEM_DEVICE void fetch(Tile& tile, u32 source, u32 first, u32 end) const {
    const u32 fragments = args_.send.count, row_bytes = args_.format.row_bytes;
    const u32 waves = gpu::grid_waves() - gpu::block_waves();
    const u32 wave = (gpu::block_id() - 1) * gpu::block_waves() + gpu::wave_id();
    const u8* from = pushed_result(args_, args_.context.me, source);
    u8* to = tiled_.tiling.fetched + source * args_.slot.inbox_stride;
    first *= fragments;
#pragma unroll 1
    for (u32 unit = first + (wave + waves - first % waves) % waves; unit < end * fragments;
         unit += waves) {
      const u32 within = unit % fragments * args_.send.bytes;
      const u32 bytes = gpu::min(args_.send.bytes, row_bytes - within);
      const u64 at = u64{unit / fragments} * row_bytes + within;
      tile.recycle();
      tile.fetch(0, from + at, bytes);
      tile.await();
      tile.scatter(Wave{}.leads() ? to + at : nullptr, 0, bytes);
    }
  }

  const TiledCombineArgs& tiled_;
  const CombineArgs& args_;
  Failure& failure_;
  Shared& shared_;
};

// Workgroup 0 hands over scattered results, and any others fetch the inbox.
MOESHMEM_DEVICE void return_scattered(const TiledCombineArgs& tiled, CombineShared& shared,
                                      u8* tiles) {
  static MOESHMEM_SHARED InboxFetcher::Shared arrivals;
  const CombineArgs& args = tiled.call;
  const Round round(args, shared);
  const DoneCounters<Failure> counters{tiled, shared.failure, shared.needed_rows};
  if (!round.fault && !tiled.beside) counters.await_all();
  if (shared.failure.agreed()) return round.conclude(args, shared);
  if (gpu::block_id() != 0) {
    Tile tile(tiles);
    InboxFetcher(tiled, shared.failure, arrivals).run(tile, round.flag);
  } else if (gpu::thread_id() < args.context.pes) {
    ScatteredSegment segment(tiled, shared.failure, gpu::thread_id());
    if (!tiled.beside || (segment.follow(counters) && !counters.has_aborted()))
      segment.finish(round.flag);
  }
  round.conclude(args, shared);
}

}  // namespace moeshmem
