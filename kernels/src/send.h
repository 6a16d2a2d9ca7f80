// The sending half of a dispatch. A wave loads a piece of a row once, and stores it to each of its
// PEs.
#pragma once

#include "by_expert.h"
#include "by_rank.h"
#include "counts.h"

namespace moeshmem {

template <bool kExpert, bool kPackets>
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
        epoch_(epoch),
        // Rows can go straight to their experts when the call may wait for counts.
        direct_(kExpert && (args.phases & kPhaseReceive) && !args.shape.maskable) {}

  // released says that the last combine has shown every peer to be done with its rows.
  // Returns false, in every thread, if the rows could not be sent.
  MOESHMEM_DEVICE bool run(const Ids& ids, bool released) {
    const CountTable table(args_, shared_, epoch_);
    if (kExpert) {
      publish_counts(args_, ids, shared_, table);
      loader_.start();
    }
    released |= direct_;  // a peer's counts release its rows too
    const auto count = [&](Span& span) {
      span.count([&](u32 expert) { return owner_of(args_.shape, expert); },
                 [&] {
                   if (!released) await_release();
                   released = true;
                 });
    };
    if (kPackets) measure_runs(ids, count);
    Span span(args_, ids, shared_.scan, ctx_.pes);
    do {
      if (!kPackets || !span.covers_batch()) count(span);
      if (kExpert && span.first() == 0) {
        if (direct_) {
          locate_own_rows(args_, shared_, table);
        } else {
          await_own_counts(args_, shared_, table);
        }
        loader_.finish();
        gpu::sync_block();
      }
      send_rows(span);
    } while (span.next());
    loader_.abandon();

    if (!kExpert && !shared_.failure.raised()) mark_unused_rows(runs_);
    tile_.drain();
    if (shared_.failure.agreed()) return false;
    if (is_live(ctx_, shared_.masked, gpu::thread_id())) flag(gpu::thread_id());
    if (const u32 pe = gpu::thread_id() - kMaxNearPEs; gpu::block_id() == 0 && pe < ctx_.pes)
      record_run(pe);
    return true;
  }

 private:
  // The last wave waits while the first ones sum. Only stores follow, so it acquires nothing.
  MOESHMEM_DEVICE void await_release() {
    if (gpu::wave_id() + 1 != gpu::block_waves()) return;
    for (u32 pe = gpu::lane_id(); pe < ctx_.pes; pe += gpu::kWave) {
      const u64* released = &mailbox(args_, ctx_.me, pe).released;
      if (is_live(ctx_, shared_.masked, pe) &&
          !spin_until(ctx_, [&] { return gpu::load_relaxed(released) == epoch_; })) {
        return shared_.failure.suspect(pe);
      }
    }
  }

  // A run's path depends on its whole length.
  template <class Count>
  MOESHMEM_DEVICE void measure_runs(const Ids& ids, Count count) {
    Span span(args_, ids, shared_.scan, ctx_.pes);
    do count(span);
    while (span.next());
    if (gpu::thread_id() < ctx_.pes) {
      shared_.run_rows[gpu::thread_id()] = shared_.scan.totals[gpu::thread_id()];
    }
    if (!span.covers_batch()) shared_.scan.clear();
    gpu::sync_block();
  }

  MOESHMEM_DEVICE bool staged(u32 pe) const { return runs_.staged(pe); }

  MOESHMEM_DEVICE void send_rows(const Span& span) {
    if (gpu::ballot(shared_.failure.raised())) return;
    if constexpr (!kExpert) describe_rows(runs_, span);
    for (; loader_.token < span.end(); loader_.next()) {
      if constexpr (kExpert) {
        if (!send_by_expert(runs_, span, loader_, tile_, direct_)) return;
      } else if (!send_by_rank(runs_, span, loader_, tile_)) {
        return;
      }
    }
  }

  MOESHMEM_DEVICE u64 flag_value(u32 pe) const {
    const bool refused = args_.refused || shared_.scan.first_bad != kNone;
    return epoch_ << 32 | shared_.scan.totals[pe] | (refused ? kFlagError : 0) |
           (direct_ && !staged(pe) ? 0 : kFlagLanded);
  }

  // Every update of the word pairs with the acquire in await_flags.
  MOESHMEM_DEVICE void flag(u32 pe) {
    LaneState& state = *args_.lane.state;
    const u64 value = flag_value(pe);
    u64* word =
        &reinterpret_cast<Mailbox*>(shared_.heaps[pe] + args_.lane.mail)[ctx_.me].dispatched;
    if (!staged(pe) && (ctx_.atomic_links >> pe & 1)) {
      // The shares add up to the new flag, and short of any one the epoch is still the old.
      const u64 others = u64{gpu::grid_size() - 1} * kFlagArrival;
      gpu::add_release(word,
                       gpu::block_id() ? kFlagArrival : value - shared_.last_flags[pe] - others);
    } else {
      gpu::fence_system();
      if (last_to_arrive(&state.blocks_done[pe], gpu::grid_size())) {
        if (!staged(pe)) {
          gpu::store_release(word, value);
        } else if (!runs_.submit_scales(pe) || !flag_behind_packets(args_, pe, word, value)) {
          shared_.failure.raise(kFaultQueue, pe);
        }
      }
    }
  }

  MOESHMEM_DEVICE void record_run(u32 pe) {
    const u32 rows = shared_.scan.totals[pe];
    args_.lane.state->sent_flags[epoch_ % 2][pe] = flag_value(pe);
    if (!kExpert) args_.lane.state->due[pe] = rows;
    if (!staged(pe)) count_stores(ctx_, pe, u64{rows} * args_.shape.row_bytes);
  }

  const DispatchArgs& args_;
  const Context& ctx_;
  DispatchShared& shared_;
  const Runs<kPackets> runs_;
  Tile& tile_;
  PieceLoader<kExpert>& loader_;
  const u64 epoch_;
  const bool direct_;
};

}  // namespace moeshmem
