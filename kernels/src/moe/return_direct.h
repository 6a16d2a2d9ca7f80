// Sends results back within a machine. Those that must move anyway, as packets or because they are
// in the caller's memory, are pushed. Any others stay in the slot, and are pulled. The sender
// chooses for each segment, and its flag tells the receiver.
#pragma once

#include "results.h"
#include "segments.h"

namespace moeshmem {

// How the results for one PE get there.
struct ResultSegment {
  u8* to;      // where the first is moved or lies, or null if each belongs in its row of the slot
  u32 rows;    // of results
  u32 end;     // rows that the waves move, for this PE and the earlier ones
  bool moved;  // by the waves
  bool packets;
  bool queued;  // the last combine's were packets
};

// What the waves of a combine workgroup share.
struct CombineShared {
  Failure failure;
  u32 needed_rows;           // of the caller's results
  u32 changed_id;            // the index of the first, or kNone
  bool pushed[kMaxNearPEs];  // each source's flag says that its results are in the inbox
  ResultSegment segments[kMaxNearPEs];
};

// Sets a flag where no workgroup of this launch has results to release.
MOESHMEM_DEVICE void announce_results(const CombineArgs& args, u32 pe, u64 flag) {
  u64* word = &mailbox(args, pe, args.context.me).combined;
  // Both pair with await_results.
  if (has_atomics(args.context, pe)) {
    gpu::store_after_kernels(word, flag);
  } else {
    gpu::store_release(word, flag);
  }
  args.slot.state->sent_results[pe] = flag;
}

// Without kPackets it has no code for queues, which leaves its loop more registers.
template <bool kExpert, bool kPackets>
class ResultSender {
 public:
  MOESHMEM_DEVICE ResultSender(const CombineArgs& args, CombineShared& shared)
      : args_(args), ctx_(args.context), state_(*args.slot.state), shared_(shared) {}

  // The whole workgroup calls first, as this needs nothing else of the slot's state.
  MOESHMEM_DEVICE void choose_paths() {
    if (gpu::wave_id() + 1 != gpu::block_waves()) return;
    u32 staged_rows = 0, moved_rows = 0;
#pragma unroll 1
    for (u32 base = 0; base < ctx_.pes; base += gpu::kWave) {
      const u32 lanes = gpu::min(gpu::kWave, ctx_.pes - base);
      const u32 pe = base + gpu::min(gpu::lane_id(), lanes - 1),
                rows = args_.slot.batch->receive_counts[pe];
      // Pairs with the store in drain_old_packets.
      const bool queued = kPackets && has_ring(ctx_, pe) && gpu::load_acquire(&state_.queued[pe]);
      ResultSegment segment = choose_path(pe, rows, staged_rows, lanes);
      const u32 moved = segment.moved ? rows : 0;
      segment.end = gpu::running_sum(moved, moved_rows, lanes) + moved;
      segment.queued = queued;
      if (gpu::lane_id() < lanes) shared_.segments[pe] = segment;
    }
  }

  // The whole workgroup calls. Raising the flags also releases the slot's rows. A wave calls
  // is_written(row) before it reads one, and stops if that returns false.
  template <class IsWritten>
  MOESHMEM_DEVICE void run(Tile& tile, u64 flag, u64 excluded, bool faulty, IsWritten is_written) {
    const u32 pe = gpu::thread_id();
    const bool flags = is_live(ctx_, excluded, pe);
    const u64 last_flag = flags && gpu::block_id() == 0 ? state_.sent_results[pe] : 0;
    if (args_.results && args_.result_rows < args_.shape.capacity) check_extent(faulty);
    if (kPackets && ctx_.packet_links) {
      gpu::sync_block();
      if (flags && !faulty) drain_old_packets(pe);
    }
    if (shared_.failure.agreed()) return;
    if (args_.phases == kPhaseSend) gpu::pdl_trigger();

    const bool follows_rows = flags && shared_.segments[pe].moved && moved_rows() != 0;
    if (flags && !follows_rows) raise_flag(pe, flag, last_flag);
    if (moved_rows() == 0) return;
    move_rows(tile, is_written);
    tile.drain();
    if (shared_.failure.agreed()) return;
    if (follows_rows) raise_flag(pe, flag, last_flag);
  }

 private:
  MOESHMEM_DEVICE u32 moved_rows() const { return shared_.segments[ctx_.pes - 1].end; }

  // The first lanes of a wave have a PE each. A segment that its inbox cannot hold is pulled,
  // and one that the staging cannot hold takes no packets. An excluded PE may still be reading its
  // inbox, so nothing is pushed there.
  MOESHMEM_DEVICE ResultSegment choose_path(u32 pe, u32 rows, u32& staged_rows, u32 lanes) const {
    const Shape& shape = args_.shape;
    const bool fits = rows != 0 && rows <= shape.inbox_rows && !(state_.excluded >> pe & 1),
               stages = args_.format.staged_rows != 0;
    bool packets = kPackets && fits && packs_segment(ctx_, pe, u64{rows} * args_.format.row_bytes);
    u8* to = fits && args_.results ? pushed_result(args_, pe, ctx_.me) : nullptr;
    if (kPackets && gpu::ballot(packets)) {
      const u64 first = gpu::running_sum(packets ? rows : 0, staged_rows, lanes);
      packets &= !stages || first + rows <= args_.format.staged_rows;
      // By rank a segment is contiguous in the slot, where a queue can reach it.
      if (packets)
        to = stages ? args_.slot.staged_results + first * args_.format.row_bytes
                    : own_result(args_, pe * shape.max_tokens);
    }
    // The output may be the caller's results, so this PE's own flag must follow all of them.
    const bool guards = pe == ctx_.me && (args_.phases & kPhaseReceive);
    const bool moved = args_.results ? rows != 0 || guards : packets && stages;
    return {to, rows, 0, moved, packets, false};
  }

  // Fails the batch if the caller's results are too short. It contains a barrier.
  MOESHMEM_DEVICE void check_extent(bool faulty) {
    const u32 groups = kExpert ? expert_share(args_.shape, ctx_.me) : 1;
    each_in_workgroup(ctx_.pes * groups, [&](u32 i) {
      const u32 rows = kExpert ? args_.slot.source_lens[i] : args_.slot.batch->receive_counts[i];
      const u32 first = kExpert ? args_.slot.source_rows[i] : i * args_.shape.max_tokens;
      // Neither orders anything: a barrier follows.
      if (args_.compact) {
        __atomic_fetch_add(&shared_.needed_rows, rows, __ATOMIC_RELAXED);
      } else if (rows) {
        __atomic_fetch_max(&shared_.needed_rows, first + rows, __ATOMIC_RELAXED);
      }
    });
    gpu::sync_block();
    if (Workgroup{}.leads() && !faulty && shared_.needed_rows > args_.result_rows)
      shared_.failure.raise(kFaultShortResults, ctx_.me);
  }

  // Packets of a combine that pe never received could land on top of this one's stores.
  MOESHMEM_DEVICE void drain_old_packets(u32 pe) {
    const bool packets = shared_.segments[pe].packets, queued = shared_.segments[pe].queued;
    if (queued && !packets && !sdma::drain(ctx_, pe)) return shared_.failure.raise(kFaultQueue, pe);
    // Pairs with the load in choose_paths. A workgroup that starts late then need not drain.
    if (gpu::block_id() == 0 && queued != packets)
      gpu::store_release(&state_.queued[pe], u32{packets});
  }

  // The moved rows are cut into one equal part for each PE, and the waves take from every part in
  // turn. That keeps all links busy when segments are alike, and all waves when they are not.
  template <class IsWritten>
  MOESHMEM_DEVICE void move_rows(Tile& tile, IsWritten is_written) {
    const u32 total = moved_rows(), part = (total + ctx_.pes - 1) / ctx_.pes;
    const u32 fragments = args_.send.count, row_bytes = args_.format.row_bytes;
    const u32 units = part * ctx_.pes * fragments;
#pragma unroll 1
    for (u32 unit = gpu::grid_wave_id(), ticket = 0; unit < units;
         unit = gpu::grid_waves() + gpu::shuffle(ticket, 0)) {
      // Some multiprocessors get more of the memory's rate, so waves take later units as they come
      // to them. The add orders nothing, and pairs with the reset in record_combine.
      if (units > gpu::grid_waves() && Wave{}.leads())
        ticket = gpu::fetch_add_relaxed(&state_.taken, 1u);
      const u32 turn = unit / fragments, at = (unit - turn * fragments) * args_.send.bytes;
      const u32 position = turn % ctx_.pes * part + turn / ctx_.pes;
      if (position >= total) continue;
      const u32 pe = find_pe(ctx_, [&](u32 pe) { return position < shared_.segments[pe].end; });
      const ResultSegment& segment = shared_.segments[pe];
      const u32 index = position + segment.rows - segment.end,
                row = row_of_result(args_, kExpert, pe, index);
      const u8* from = args_.results
                           ? args_.results + u64{args_.compact ? position : row} * row_bytes
                           : own_result(args_, row);
      u8* to = segment.to ? segment.to + u64{index} * row_bytes : own_result(args_, row);
      const u32 bytes = gpu::min(args_.send.bytes, row_bytes - at);
      if (!is_written(row)) return;
      tile.recycle();
      tile.fetch(0, from + at, bytes, args_.evict);
      tile.await();
      tile.scatter(Wave{}.leads() ? to + at : nullptr, 0, bytes);
      if (!kPackets || !segment.packets || !staged(pe).leaves_early(index)) continue;
      tile.drain();
      if (gpu::ballot(Wave{}.leads() &&
                      !staged(pe).fragment_staged(ctx_, state_, index, fragments)))
        return shared_.failure.raise(kFaultQueue, pe);
    }
  }

  MOESHMEM_DEVICE StagedSegment staged(u32 pe) const {
    const ResultSegment& segment = shared_.segments[pe];
    return {pe,
            segment.rows,
            segment.moved ? args_.format.chunk_rows : segment.rows,
            args_.format.row_bytes,
            pushed_result(args_, pe, ctx_.me),
            segment.to};
  }

  // Thread pe of every workgroup calls. Every update of the word pairs with await_results.
  MOESHMEM_DEVICE void raise_flag(u32 pe, u64 flag, u64 last_flag) {
    const ResultSegment& segment = shared_.segments[pe];
    const bool first = gpu::block_id() == 0, packets = kPackets && segment.packets;
    u64* word = &mailbox(args_, pe, ctx_.me).combined;
    if (segment.to || segment.rows == 0) flag |= kResultsPushed;
    if (!segment.moved && !packets) {
      if (first) announce_results(args_, pe, flag);
    } else if (!packets && has_atomics(ctx_, pe)) {
      // Each workgroup adds a share. They sum to the new flag, whose arrivals are zero only then.
      gpu::add_release(word, first ? flag - last_flag - (gpu::grid_size() - 1) : 1);
    } else {
      if (segment.moved) gpu::fence_system();
      if (segment.moved ? last_to_arrive(&state_.blocks_done[pe], gpu::grid_size()) : first) {
        if (!packets) {
          gpu::store_release(word, flag);
        } else if (!staged(pe).finish(ctx_, word, flag)) {
          shared_.failure.raise(kFaultQueue, pe);
        }
      }
    }
    if (!first) return;
    state_.sent_results[pe] = flag;
    if (!packets) count_stores(ctx_, pe, u64{segment.rows} * args_.format.row_bytes);
  }

  const CombineArgs& args_;
  const Context& ctx_;
  SlotState& state_;
  CombineShared& shared_;
};

}  // namespace moeshmem
