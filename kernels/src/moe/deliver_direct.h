// Delivers a batch within a machine. A wave loads a fragment of a row once, and stores it to each
// of the token's PEs, so a token crosses a link once however many of its experts live there.
#pragma once

#include "small_batch.h"

namespace moeshmem {

// Says whether a dispatch may trigger the next launch (PDL) before it waits for the peers' rows.
// The other kinds still have work left by then, or take too long to gain. Only NVIDIA's GPUs have
// PDL.
constexpr bool triggers_early(bool by_expert, bool packets) {
  return gpu::kHasBulkCopy && !by_expert && !packets;
}

// Each lane stores to one PE, starting at the next, so that the PEs do not all begin on one link.
// Rows by expert that are bound for the receive buffer go the same way.
template <bool kPackets, class Batch, class Loader>
MOESHMEM_DEVICE bool send_by_rank(const Segments<kPackets>& segments, const Batch& batch,
                                  Loader& loader, Tile& tile) {
  const Context& ctx = segments.args.context;
  loader.finish();
#pragma unroll 1
  for (u32 base = 0; base < ctx.pes; base += gpu::kWave) {
    const u32 turn = base + gpu::lane_id(), next = ctx.me + 1 + turn,
              pe = next < ctx.pes ? next : next - ctx.pes;
    const bool stores = turn < ctx.pes && batch.has(loader.token, pe);
    const u32 index = stores ? batch.index_of(loader.token, pe) : 0;
    const Destination to = stores ? segments.destination(pe, index) : Destination{};
    loader.store(to.row, to.scales);
    if (!segments.stored(tile, stores, pe, index)) return false;
  }
  return true;
}

// Lane k stores the fragment for the token's k-th expert, unless an earlier one is on the same PE.
// With to_experts, a row that needs no packets goes straight to that expert.
// Batch is a Span or a SmallBatchByExpert. With kRoutes, a row's first fragment brings its routes.
template <bool kRoutes, bool kPackets, class Batch, class Loader>
MOESHMEM_DEVICE bool send_by_expert(const Segments<kPackets>& segments, const Batch& batch,
                                    Loader& loader, Tile& tile, bool to_experts) {
  const DispatchArgs& args = segments.args;
  const Choice choice(args, batch, loader.token, loader.id.expert(args.ids, args.shape.experts));
  u32 index = 0;
  Destination to;
  if (choice.leads) {
    index = batch.index_of(loader.token, choice.pe);
    to = segments.destination(choice.pe, index);
  }
  // No link lies before this PE's own experts, so each gets its row at once.
  if (to_experts && (choice.leads || (choice.distinct && choice.pe == args.context.me)) &&
      !segments.staged(choice.pe)) {
    const u64 row = segments.shared.first_row.of_mine[choice.expert] + choice.index;
    u8* heap = row < args.shape.capacity ? segments.shared.heaps[choice.pe] : nullptr;
    to.row = heap ? heap + args.slot.rows + row * args.format.row_bytes : nullptr;
    // Scales that the receiver lays out would cross the link a word at a time, so they
    // go to the receive buffer.
    if (!args.scale_layout.enabled)
      to.scales = heap ? heap + args.slot.scales + row * args.format.scale_bytes : nullptr;
  }
  loader.finish();
  loader.store(to.row, to.scales);
  if (kRoutes && loader.fragment == 0)
    ChoiceRoute(choice, index, loader.weight).send(segments, loader.token);
  return segments.stored(tile, choice.leads, choice.pe, index);
}

// Rows that the last batch used and this one does not get ids of -1 again. Each of the
// workgroup's waves that call takes some PEs.
template <bool kPackets>
MOESHMEM_DEVICE void mark_unused_rows(const Segments<kPackets>& segments, u32 wave, u32 waves) {
  const DispatchArgs& args = segments.args;
  for (u32 pe = wave * gpu::grid_size() + gpu::block_id(); pe < args.context.pes;
       pe += waves * gpu::grid_size()) {
    // An excluded PE has not released its rows, and may still be reading them.
    if (!is_live(args.context, segments.shared.excluded, pe)) continue;
    u32* ids = segments.recv_words(pe, args.region.ids, 0, args.shape.top_k);
    mark_stale_rows(args.shape, ids, segments.shared.scan.totals[pe],
                    segments.shared.last_flags[pe] & kFlagRows);
  }
}

// kByToken scans a long batch sooner, if its ids are aligned as IdVectors needs.
template <bool kExpert, bool kPackets, bool kByToken, class Loader>
class Sender {
 public:
  MOESHMEM_DEVICE Sender(const DispatchArgs& args, DispatchShared& shared, Tile& tile,
                         Loader& loader, u64 epoch)
      : args_(args),
        ctx_(args.context),
        shared_(shared),
        segments_{args, shared},
        tile_(tile),
        loader_(loader),
        epoch_(epoch) {}

  // released says that the last combine has shown every peer to be done with its rows.
  MOESHMEM_DEVICE void run(const Ids& ids, bool released) {
    const CountTable<false> table(args_, shared_, epoch_);
    if (kExpert) {
      publish_counts<kByToken>(args_, ids, shared_, table);
      loader_.start();
      to_experts_ = delivers_to_experts(args_, shared_, table, epoch_, [] {});
    }
    released |= to_experts_;  // a peer's counts release its rows too
    const auto count = [&](Span& span) {
      span.count<kByToken>([&](u32 expert) { return owner_of(args_.shape, expert); },
                           [&] {
                             if (!released) await_releases();
                             released = true;
                           });
    };
    if (kPackets) measure_segments(ids, count);
    Span span(args_, ids, shared_.scan, ctx_.pes, kPackets ? 0 : args_.first_span);
    do {
      if (!kPackets || !span.covers_batch()) count(span);
      if (kExpert && span.first() == 0) {
        if (to_experts_) locate_own_rows(args_, shared_, table);
        await_own_counts(args_, shared_, table);
        loader_.finish();
        gpu::sync_block();
      }
      send_rows(span);
    } while (span.next());
    // The first waves are busy with rows, and the last ones with ids.
    const u32 waves = gpu::block_waves(), turn = (gpu::wave_id() + waves / 2) % waves;
    if (triggers_early(kExpert, kPackets) && turn == 1) trigger_if_all_started();
    if (!kExpert && !shared_.failure.raised()) mark_unused_rows(segments_, turn, waves);
  }

  MOESHMEM_DEVICE void run(const SmallBatchByRank& batch, bool released) {
    const gpu::LaneMask tokens = batch.scan(shared_.scan);
    const bool may_store =
        !gpu::ballot(!released && !await_release(gpu::lane_id(), release_from(gpu::lane_id())));
    if (may_store) batch.send(segments_, loader_, tokens);
    if (may_store && gpu::wave_id() + 1 == gpu::block_waves()) {
      gpu::sync_wave();
      mark_unused_rows(segments_, 0, 1);
      if (triggers_early(kExpert, kPackets)) trigger_if_all_started();
    }
  }

  MOESHMEM_DEVICE void run(const SmallBatchByExpert& batch, bool released) {
    const CountTable<false> table(args_, shared_, epoch_);
    batch.publish_counts(table);
    const ChoiceRoute first = batch.route(spare_wave_id());
    to_experts_ = delivers_to_experts(args_, shared_, table, epoch_, [&] { loader_.finish(); });
    if (to_experts_) locate_own_rows(args_, shared_, table);
    if (!to_experts_ && !released) await_releases();
    if (args_.counts_wait_ns || !released) {
      loader_.finish();
      gpu::sync_block();
    }
    const bool healthy = !gpu::ballot(shared_.failure.raised());
    if (healthy) batch.send_routes(segments_, first);
    // Only a queue could make either fail, and a small batch uses none.
    for (; healthy && loader_.token < args_.tokens; loader_.next()) {
      if (to_experts_) {
        send_by_expert<false>(segments_, batch, loader_, tile_, true);
      } else {
        send_by_rank(segments_, batch, loader_, tile_);
      }
    }
  }

  // Follows run. Returns false, in every thread, if the rows could not be sent.
  MOESHMEM_DEVICE bool finish() {
    // A send without its receive has now made its last wait for a peer.
    if (kExpert && args_.phases == kPhaseSend && gpu::wave_id() == 0) gpu::pdl_trigger();
    loader_.abandon();
    tile_.drain();
    if (shared_.failure.agreed()) return false;
    if (is_live(ctx_, shared_.excluded, gpu::thread_id())) flag(gpu::thread_id());
    if (const u32 pe = gpu::thread_id() - kMaxNearPEs; gpu::block_id() == 0 && pe < ctx_.pes)
      record_segment(pe);
    return true;
  }

 private:
  // Pairs with the store in dispatch. Only stores follow, so it acquires nothing.
  MOESHMEM_DEVICE bool await_release(u32 pe, const u64* word) {
    const bool arrived = !is_live(ctx_, shared_.excluded, pe) || spin_for_peer(ctx_, pe, [&] {
      return releases(gpu::load_relaxed(word), epoch_);
    });
    if (!arrived) shared_.failure.suspect(pe);
    return arrived;
  }

  MOESHMEM_DEVICE const u64* release_from(u32 pe) const {
    return &mailbox(args_, ctx_.me, pe).released;
  }

  // The last wave waits while the first ones scan. Reads of one word of host memory are served one
  // at a time, so there workgroup 0 alone polls, and passes on what it sees.
  MOESHMEM_DEVICE void await_releases() {
    if (gpu::wave_id() + 1 != gpu::block_waves()) return;
    const bool on_host = !has_atomics(ctx_, ctx_.me), first = gpu::block_id() == 0;
    for (u32 pe = gpu::lane_id(); pe < ctx_.pes; pe += gpu::kWave) {
      u64* passed_on = &args_.slot.state->released[pe];
      if (!await_release(pe, on_host && !first ? passed_on : release_from(pe))) break;
      // Pairs with await_release.
      if (on_host && first) gpu::store_relaxed(passed_on, release_word(epoch_, 0));
    }
  }

  // A kernel that is launched early could take a multiprocessor that a peer's dispatch still needs.
  // That cannot happen once every PE's workgroups are running. The next kernel launches only when
  // all workgroups have triggered it, so it is enough that workgroup 0 checks.
  MOESHMEM_DEVICE void trigger_if_all_started() const {
    bool started = true;
    for (u32 pe = gpu::lane_id(); gpu::block_id() == 0 && pe < ctx_.pes; pe += gpu::kWave) {
      // Pairs with announce_start.
      started &= !is_live(ctx_, shared_.excluded, pe) ||
                 gpu::load_relaxed(&mailbox(args_, ctx_.me, pe).started) == epoch_;
    }
    if (!gpu::ballot(!started)) gpu::pdl_trigger();
  }

  // A segment's path depends on its whole length.
  template <class Count>
  MOESHMEM_DEVICE void measure_segments(const Ids& ids, Count count) {
    Span span(args_, ids, shared_.scan, ctx_.pes);
    do count(span);
    while (span.next());
    if (const u32 pe = gpu::thread_id(); pe < ctx_.pes)
      // Own rows that go straight to their experts would only make a detour as packets.
      segments_.choose_path(pe, to_experts_ && pe == ctx_.me ? 0 : shared_.scan.totals[pe]);
    if (!span.covers_batch()) shared_.scan.clear();
    gpu::sync_block();
  }

  MOESHMEM_DEVICE bool staged(u32 pe) const { return segments_.staged(pe); }

  MOESHMEM_DEVICE void send_rows(const Span& span) {
    if (gpu::ballot(shared_.failure.raised())) return;
    if constexpr (!kExpert) route_by_rank(segments_, span);
    for (loader_.resume(span.end()); loader_.token < span.end(); loader_.next(span.end())) {
      if constexpr (kExpert) {
        if (!send_by_expert<true>(segments_, span, loader_, tile_, to_experts_)) return;
      } else if (!send_by_rank(segments_, span, loader_, tile_)) {
        return;
      }
    }
  }

  MOESHMEM_DEVICE u64 flag_value(u32 pe) const {
    const bool refused = args_.rejected || shared_.scan.first_bad != kNone;
    return dispatch_flag(args_, epoch_, refused) | shared_.scan.totals[pe] |
           (to_experts_ && !staged(pe) ? 0 : kFlagBuffered);
  }

  // Every update of the word pairs with the acquire in await_flags.
  MOESHMEM_DEVICE void flag(u32 pe) {
    SlotState& state = *args_.slot.state;
    const u64 value = flag_value(pe);
    u64* word =
        &reinterpret_cast<Mailbox*>(shared_.heaps[pe] + args_.slot.mailboxes)[ctx_.me].dispatched;
    if (!staged(pe) && has_atomics(ctx_, pe)) {
      // Each workgroup adds a share, which saves gathering them first. The shares sum to the new
      // flag, and until the last has arrived the word still shows the old epoch.
      constexpr u64 kArrival = u64{1} << kFlagArrivalShift;
      const u64 others = (gpu::grid_size() - 1) * kArrival;
      gpu::add_release(word, gpu::block_id() ? kArrival : value - shared_.last_flags[pe] - others);
    } else {
      gpu::fence_system();
      if (last_to_arrive(&state.blocks_done[pe], gpu::grid_size())) {
        if (!staged(pe)) {
          gpu::store_release(word, value);
        } else if (!segments_.finish_staged(pe, word, value)) {
          shared_.failure.raise(kFaultQueue, pe);
        }
      }
    }
  }

  MOESHMEM_DEVICE void record_segment(u32 pe) {
    const u32 rows = shared_.scan.totals[pe];
    args_.slot.state->sent_flags[epoch_ % 2][pe] = flag_value(pe);
    if (!staged(pe)) count_stores(ctx_, pe, u64{rows} * args_.format.row_bytes);
  }

  const DispatchArgs& args_;
  const Context& ctx_;
  DispatchShared& shared_;
  const Segments<kPackets> segments_;
  Tile& tile_;
  Loader& loader_;
  const u64 epoch_;
  bool to_experts_ = false;  // rows go straight to their experts
};

}  // namespace moeshmem
