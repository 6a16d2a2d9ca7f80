// The sending half of a dispatch. A wave loads a piece of a row once, and stores it to each of its
// PEs.
#pragma once

#include "by_expert.h"
#include "by_rank.h"
#include "delivery.h"
#include "few.h"
#include "small_batch.h"

namespace moeshmem {

// Whether a launch may admit the next one before its wait for the peers' rows. The others have work
// left by then, or take too long to gain. Only GPUs with a bulk copy unit launch early.
constexpr bool admits_early(bool by_expert, bool packets) {
  return gpu::kHasBulkCopy && !by_expert && !packets;
}

// One workgroup does a send's waiting for the release of the last batch, in a launch before it.
MOESHMEM_DEVICE void release_ahead(const PassArgs& args, MultinodeFailure& failure) {
  const LaneState& state = *args.lane.state;
  const u32 pe = gpu::thread_id(), me = args.context.me;
  if (state.combined || state.broken || state.pending || !is_live(args.context, state.masked, pe))
    return;
  const u64 epoch = state.epoch + 1;
  // Both pair with a peer's send, which repeats the store. Neither hands anything over.
  gpu::store_relaxed(&mailbox(args, pe, me).released, release_word(epoch, state.round));
  if (!spin_for_peer(args.context, pe, [&] {
        return releases(gpu::load_relaxed(&mailbox(args, me, pe).released), epoch);
      })) {
    failure.suspect(pe);
  }
}

// kByToken scans a long batch sooner, if its ids are aligned as token_ids.h wants.
template <bool kExpert, bool kPackets, bool kByToken>
class Sender {
 public:
  MOESHMEM_DEVICE Sender(const DispatchArgs& args, DispatchShared& shared, Tile& tile,
                         PieceLoader<kExpert>& loader, u64 epoch)
      : args_(args),
        ctx_(args.context),
        shared_(shared),
        runs_{args, shared},
        tile_(tile),
        loader_(loader),
        epoch_(epoch) {}

  // released says that the last combine has shown every peer to be done with its rows.
  MOESHMEM_DEVICE void run(const Ids& ids, bool released) {
    const CountTable table(args_, shared_, epoch_);
    if (kExpert) {
      publish_counts<kByToken>(args_, ids, shared_, table);
      loader_.start();
      direct_ = delivers_directly(args_, shared_, table, epoch_, [] {});
    }
    released |= direct_;  // a peer's counts release its rows too
    const auto count = [&](Span& span) {
      span.count<kByToken>([&](u32 expert) { return owner_of(args_.shape, expert); },
                           [&] {
                             if (!released) await_releases();
                             released = true;
                           });
    };
    if (kPackets) measure_runs(ids, count);
    Span span(args_, ids, shared_.scan, ctx_.pes, kPackets ? 0 : args_.first_span);
    do {
      if (!kPackets || !span.covers_batch()) count(span);
      if (kExpert && span.first() == 0) {
        if (direct_) locate_own_rows(args_, shared_, table);
        await_own_counts(args_, shared_, table);
        loader_.finish();
        gpu::sync_block();
      }
      send_rows(span);
    } while (span.next());
    // The first waves are busy with rows, and the last ones with ids.
    const u32 waves = gpu::block_waves(), turn = (gpu::wave_id() + waves / 2) % waves;
    if (admits_early(kExpert, kPackets) && turn == 1) admit_if_all_started();
    if (!kExpert && !shared_.failure.raised()) mark_unused_rows(runs_, turn, waves);
  }

  MOESHMEM_DEVICE void run(const FewTokens& few, bool released) {
    const gpu::LaneMask tokens = few.scan(shared_.scan);
    const bool may_store =
        !gpu::ballot(!released && !await_release(gpu::lane_id(), release_from(gpu::lane_id())));
    if (may_store) few.send(runs_, loader_, tokens);
    if (may_store && gpu::wave_id() + 1 == gpu::block_waves()) {
      gpu::sync_wave();
      mark_unused_rows(runs_, 0, 1);
      if (admits_early(kExpert, kPackets)) admit_if_all_started();
    }
  }

  MOESHMEM_DEVICE void run(const SmallBatch& batch, bool released) {
    const CountTable table(args_, shared_, epoch_);
    batch.publish_counts(table);
    const Description first = batch.describe(spare_wave_id());
    direct_ = delivers_directly(args_, shared_, table, epoch_, [&] { loader_.finish(); });
    if (direct_) locate_own_rows(args_, shared_, table);
    if (!direct_ && !released) await_releases();
    if (args_.counts_wait_ns || !released) {
      loader_.finish();
      gpu::sync_block();
    }
    const bool healthy = !gpu::ballot(shared_.failure.raised());
    if (healthy) batch.send_descriptions(runs_, first);
    // Only a queue could make either fail.
    for (; healthy && loader_.token < args_.tokens; loader_.next()) {
      if (direct_) {
        send_by_expert<false>(runs_, batch, loader_, tile_, true);
      } else {
        send_by_rank(runs_, batch, loader_, tile_);
      }
    }
  }

  // Follows run. Returns false, in every thread, if the rows could not be sent.
  MOESHMEM_DEVICE bool finish() {
    // A send on its own has made its last wait for a peer.
    if (kExpert && args_.phases == kPhaseSend && gpu::wave_id() == 0) gpu::pdl_trigger();
    loader_.abandon();
    tile_.drain();
    if (shared_.failure.agreed()) return false;
    if (is_live(ctx_, shared_.masked, gpu::thread_id())) flag(gpu::thread_id());
    if (const u32 pe = gpu::thread_id() - kMaxNearPEs; gpu::block_id() == 0 && pe < ctx_.pes)
      record_run(pe);
    return true;
  }

 private:
  // Only stores follow, so it acquires nothing.
  MOESHMEM_DEVICE bool await_release(u32 pe, const u64* word) {
    const bool arrived = !is_live(ctx_, shared_.masked, pe) || spin_for_peer(ctx_, pe, [&] {
      return releases(gpu::load_relaxed(word), epoch_);
    });
    if (!arrived) shared_.failure.suspect(pe);
    return arrived;
  }

  MOESHMEM_DEVICE const u64* release_from(u32 pe) const {
    return &mailbox(args_, ctx_.me, pe).released;
  }

  // The last wave waits while the first ones sum. Reads of one word of host memory are served one
  // at a time, so there workgroup 0 alone looks, and passes on what it sees.
  MOESHMEM_DEVICE void await_releases() {
    if (gpu::wave_id() + 1 != gpu::block_waves()) return;
    const bool on_host = !has_atomics(ctx_, ctx_.me), first = gpu::block_id() == 0;
    for (u32 pe = gpu::lane_id(); pe < ctx_.pes; pe += gpu::kWave) {
      u64* passed_on = &args_.lane.state->released[pe];
      if (!await_release(pe, on_host && !first ? passed_on : release_from(pe))) break;
      // Pairs with await_release.
      if (on_host && first) gpu::store_relaxed(passed_on, release_word(epoch_, 0));
    }
  }

  // A kernel that is launched early could keep out one that a peer is waiting for. Once every
  // PE's workgroups are running, this launch ends whatever else is kept out. The next one is
  // admitted when all workgroups say so, and so workgroup 0 decides.
  MOESHMEM_DEVICE void admit_if_all_started() const {
    bool started = true;
    for (u32 pe = gpu::lane_id(); gpu::block_id() == 0 && pe < ctx_.pes; pe += gpu::kWave) {
      // Pairs with announce_start.
      started &= !is_live(ctx_, shared_.masked, pe) ||
                 gpu::load_relaxed(&mailbox(args_, ctx_.me, pe).started) == epoch_;
    }
    if (!gpu::ballot(!started)) gpu::pdl_trigger();
  }

  // A run's path depends on its whole length.
  template <class Count>
  MOESHMEM_DEVICE void measure_runs(const Ids& ids, Count count) {
    Span span(args_, ids, shared_.scan, ctx_.pes);
    do count(span);
    while (span.next());
    if (const u32 pe = gpu::thread_id(); pe < ctx_.pes)
      // Own rows that go straight to their experts would only make a detour as packets.
      runs_.choose_path(pe, direct_ && pe == ctx_.me ? 0 : shared_.scan.totals[pe]);
    if (!span.covers_batch()) shared_.scan.clear();
    gpu::sync_block();
  }

  MOESHMEM_DEVICE bool staged(u32 pe) const { return runs_.staged(pe); }

  MOESHMEM_DEVICE void send_rows(const Span& span) {
    if (gpu::ballot(shared_.failure.raised())) return;
    if constexpr (!kExpert) describe_rows(runs_, span);
    for (loader_.resume(span.end()); loader_.token < span.end(); loader_.next(span.end())) {
      if constexpr (kExpert) {
        if (!send_by_expert<true>(runs_, span, loader_, tile_, direct_)) return;
      } else if (!send_by_rank(runs_, span, loader_, tile_)) {
        return;
      }
    }
  }

  MOESHMEM_DEVICE u64 flag_value(u32 pe) const {
    const bool refused = args_.refused || shared_.scan.first_bad != kNone;
    return dispatch_flag(args_, epoch_, refused) | shared_.scan.totals[pe] |
           (direct_ && !staged(pe) ? 0 : kFlagLanded);
  }

  // Every update of the word pairs with the acquire in await_flags.
  MOESHMEM_DEVICE void flag(u32 pe) {
    LaneState& state = *args_.lane.state;
    const u64 value = flag_value(pe);
    u64* word =
        &reinterpret_cast<Mailbox*>(shared_.heaps[pe] + args_.lane.mail)[ctx_.me].dispatched;
    if (!staged(pe) && has_atomics(ctx_, pe)) {
      // The shares add up to the new flag, and short of any one the epoch is still the old.
      constexpr u64 kArrival = u64{1} << kFlagArrivalShift;
      const u64 others = (gpu::grid_size() - 1) * kArrival;
      gpu::add_release(word, gpu::block_id() ? kArrival : value - shared_.last_flags[pe] - others);
    } else {
      gpu::fence_system();
      if (last_to_arrive(&state.blocks_done[pe], gpu::grid_size())) {
        if (!staged(pe)) {
          gpu::store_release(word, value);
        } else if (!runs_.finish_staged(pe, word, value)) {
          shared_.failure.raise(kFaultQueue, pe);
        }
      }
    }
  }

  MOESHMEM_DEVICE void record_run(u32 pe) {
    const u32 rows = shared_.scan.totals[pe];
    args_.lane.state->sent_flags[epoch_ % 2][pe] = flag_value(pe);
    if (!staged(pe)) count_stores(ctx_, pe, u64{rows} * args_.shape.row_bytes);
  }

  const DispatchArgs& args_;
  const Context& ctx_;
  DispatchShared& shared_;
  const Runs<kPackets> runs_;
  Tile& tile_;
  PieceLoader<kExpert>& loader_;
  const u64 epoch_;
  bool direct_ = false;  // rows go straight to their experts
};

}  // namespace moeshmem
