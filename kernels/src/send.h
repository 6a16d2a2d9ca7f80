// The sending half of a dispatch. A wave loads a piece of a row once, and lane k
// stores it for the token's k-th expert unless an earlier one is on the same PE.
#pragma once

#include "counts.h"
#include "quantize.h"

namespace moeshmem {

// A wave's current piece of the caller's rows, on its way through the wave's tile.
class PieceLoader {
 public:
  MOESHMEM_DEVICE PieceLoader(const DispatchArgs& args, Tile& tile)
      : args_(args), tile_(tile), index_(gpu::grid_wave_id()) {}

  // Starts loading, if the batch has such a piece.
  MOESHMEM_DEVICE void start() {
    const Shape& shape = args_.shape;
    token = args_.send.count == 1 ? index_ : index_ / args_.send.count;
    piece = index_ - token * args_.send.count;
    if (token >= args_.tokens) return;
    tile_.fetch(0, args_.rows + u64{token} * shape.input_bytes + piece * args_.send.bytes,
                input_bytes());
    id = -1;
    if (gpu::lane_id() < shape.top_k) {
      id = load_id(args_, token * shape.top_k + gpu::lane_id());
      weight = args_.weights[token * shape.top_k + gpu::lane_id()];
    }
    if (!shape.quantize && scale_bytes()) {
      tile_.fetch(args_.send.bytes, args_.scales + u64{token} * shape.scale_bytes + scale_offset(),
                  scale_bytes());
    }
    loading_ = true;
  }

  // Leaves the piece in the tile as it goes on the wire, with its scales behind it.
  MOESHMEM_DEVICE void finish() {
    if (!loading_) return;
    loading_ = false;
    tile_.await();
    if (!args_.shape.quantize) return;
    quantize(tile_.data(), reinterpret_cast<float*>(tile_.data() + args_.send.bytes),
             input_bytes() / 2);
    tile_.publish();
  }

  // A load must end before its workgroup does.
  MOESHMEM_DEVICE void abandon() {
    if (loading_) tile_.await();
  }

  MOESHMEM_DEVICE void next() {
    index_ += gpu::grid_waves();
    if (index_ < args_.tokens * args_.send.count) tile_.recycle();
    start();
  }

  // row and scales are null in the lanes that have no destination.
  MOESHMEM_DEVICE void store(u8* row, u8* scales) {
    const u32 shrink = args_.shape.quantize;
    tile_.scatter(row ? row + (piece * args_.send.bytes >> shrink) : nullptr, 0,
                  ((input_bytes() >> shrink) + 15) / 16 * 16);
    if (scale_bytes()) {
      tile_.scatter(scales ? scales + scale_offset() : nullptr, args_.send.bytes, scale_bytes());
    }
  }

  u32 token, piece;
  i64 id;  // lane k holds the token's k-th id and weight
  float weight = 0;

 private:
  MOESHMEM_DEVICE u32 input_bytes() const {
    return gpu::min(args_.send.bytes, args_.shape.input_bytes - piece * args_.send.bytes);
  }
  MOESHMEM_DEVICE u32 scale_offset() const {
    return gpu::min(args_.shape.scale_bytes, piece * args_.send.scale_bytes);
  }
  MOESHMEM_DEVICE u32 scale_bytes() const {
    return gpu::min(args_.send.scale_bytes, args_.shape.scale_bytes - scale_offset());
  }

  const DispatchArgs& args_;
  Tile& tile_;
  u32 index_;
  bool loading_ = false;
};

// One lane's view of its token's k-th expert.
struct Choice {
  MOESHMEM_DEVICE Choice(const DispatchArgs& args, i64 id)
      : expert(expert_or_none(args, id)),
        pe(expert == kNone ? kNone : owner_of(args.shape, expert)),
        leads(first_to_hold(pe)) {}

  // The whole wave calls.
  MOESHMEM_DEVICE static bool first_to_hold(u32 value) {
    return gpu::first_bit(gpu::same_lanes(value)) == gpu::lane_id() && value != kNone;
  }

  u32 expert, pe;
  bool leads;  // no earlier choice is on this PE
};

template <bool kExpert, bool kPackets>
class Sender {
 public:
  MOESHMEM_DEVICE Sender(const DispatchArgs& args, DispatchShared& shared, Tile& tile,
                         PieceLoader& loader, u64 epoch)
      : args_(args),
        ctx_(args.context),
        shared_(shared),
        tile_(tile),
        loader_(loader),
        epoch_(epoch),
        // Rows can go straight to their experts when the call may wait for counts.
        direct_(kExpert && (args.phases & kPhaseReceive)) {}

  // released says that the last combine has shown every peer to be done with its rows.
  // Returns false, in every thread, if the rows could not be sent.
  MOESHMEM_DEVICE bool run(const Ids& ids, bool released) {
    if (gpu::block_id() == 0 && gpu::thread_id() < ctx_.pes) {
      // Pairs with await_release. The readers were earlier kernels, so it needs no order.
      gpu::store_relaxed(&mailbox(args_, gpu::thread_id(), ctx_.me).released, epoch_);
    }
    const CountTable table(args_, epoch_);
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
      const bool stopped = gpu::ballot(shared_.failure.raised());
      for (; !stopped && loader_.token < span.end(); loader_.next()) {
        if (!send_piece(span)) break;
      }
    } while (span.next());
    loader_.abandon();

    if (!kExpert) mark_unused_rows();
    tile_.drain();
    if (shared_.failure.agreed()) return false;
    if (gpu::thread_id() < ctx_.pes) flag(gpu::thread_id());
    if (const u32 pe = gpu::thread_id() - kMaxPEs; gpu::block_id() == 0 && pe < ctx_.pes)
      record_run(pe);
    return true;
  }

 private:
  // The last wave waits while the first ones sum. Only stores follow, so it acquires nothing.
  MOESHMEM_DEVICE void await_release() {
    if (gpu::wave_id() + 1 != gpu::block_waves()) return;
    for (u32 pe = gpu::lane_id(); pe < ctx_.pes; pe += gpu::kWave) {
      const u64* released = &mailbox(args_, ctx_.me, pe).released;
      if (!spin_until(ctx_, [&] { return gpu::load_relaxed(released) == epoch_; })) {
        return shared_.failure.raise(kFaultTimeout, pe);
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

  MOESHMEM_DEVICE bool staged(u32 pe) const {
    return kPackets && (ctx_.packet_links >> pe & 1) &&
           shared_.run_rows[pe] >= args_.shape.min_chunk_rows;
  }

  // Each source owns max_tokens rows of a landing region, and each target as many of staging.
  MOESHMEM_DEVICE u64 region_row(u32 owner, u32 slot) const {
    return owner * args_.shape.max_tokens + slot;
  }

  // Returns false, in every lane, if a queue has stalled.
  MOESHMEM_DEVICE bool send_piece(const Span& span) {
    const Shape& shape = args_.shape;
    const Lane& lane = args_.lane;
    const Choice choice(args_, loader_.id);
    u32 place = 0;
    if (kExpert && choice.expert != kNone) {
      place = lane.places[loader_.token * shape.top_k + gpu::lane_id()];
    }

    u32 slot = 0;
    u8 *row = nullptr, *scales = nullptr;
    if (choice.leads) {
      slot = span.place(loader_.token, choice.pe);
      u8* heap = ctx_.heaps[choice.pe];
      if (direct_ && !staged(choice.pe)) {
        const u64 final_row = shared_.first_row.of_mine[choice.expert] + place;
        if (final_row < shape.capacity) {
          row = heap + lane.rows + final_row * shape.row_bytes;
          scales = heap + lane.scales + final_row * shape.scale_bytes;
        }
      } else {
        row = staged(choice.pe)
                  ? lane.staging + region_row(choice.pe, slot) * shape.row_bytes
                  : heap + lane.land_rows + region_row(ctx_.me, slot) * shape.row_bytes;
        scales = heap + lane.land_scales + region_row(ctx_.me, slot) * shape.scale_bytes;
      }
    }
    loader_.finish();
    loader_.store(row, scales);
    if (loader_.piece == 0) {
      send_ids(choice, slot, place);
      keep_routes(span, choice, slot, place);
    }
    const bool stages = choice.leads && staged(choice.pe);
    if (kPackets && gpu::ballot(stages)) {
      tile_.drain();
      if (stages) submit_if_full(choice.pe, slot);
      gpu::sync_wave();
      return !gpu::ballot(shared_.failure.raised());
    }
    return true;
  }

  // Ids and weights are small, so they are stored directly on either path. Each
  // leading lane writes its PE's copy, four words at a time.
  MOESHMEM_DEVICE void send_ids(const Choice& choice, u32 slot, u32 place) {
    const u32 top_k = args_.shape.top_k, pe = choice.leads ? choice.pe : 0;
    const u64 at = region_row(ctx_.me, slot) * top_k;
    u32* ids = heap_at<u32>(ctx_, pe, args_.lane.land_ids) + at;
    u32* weights = heap_at<u32>(ctx_, pe, args_.lane.land_weights) + at;
    u32 id = choice.expert, beside = __builtin_bit_cast(u32, loader_.weight);
    if (kExpert) {
      id = Choice::first_to_hold(choice.expert) ? make_route(choice.expert, place) : kNoRoute;
      beside = choice.pe;
    }
#pragma unroll 1
    for (u32 first = 0; first < top_k; first += 4) {
      Vec16 some_ids, some_weights;
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        some_ids[i] = gpu::shuffle(id, first + i);
        some_weights[i] = gpu::shuffle(beside, first + i);
        if (kExpert && some_weights[i] != pe) some_ids[i] = kNoRoute;
      }
      if (choice.leads && top_k % 4 == 0) {
        *reinterpret_cast<Vec16*>(ids + first) = some_ids;
        if (!kExpert) *reinterpret_cast<Vec16*>(weights + first) = some_weights;
      } else if (choice.leads) {
#pragma unroll
        for (u32 i = 0; i < 4; ++i) {
          if (first + i < top_k) ids[first + i] = some_ids[i];
          if (first + i < top_k && !kExpert) weights[first + i] = some_weights[i];
        }
      }
    }
  }

  // Lists where the token's results will be, in the order that combine adds them.
  MOESHMEM_DEVICE void keep_routes(const Span& span, const Choice& choice, u32 slot, u32 place) {
    const u32 first = loader_.token * args_.shape.top_k;
    const bool listed = kExpert ? choice.expert != kNone : choice.leads;
    const gpu::Mask all = gpu::ballot(listed);
    const u64 pes = kExpert ? 0 : span.columns_of(loader_.token);
    if (listed && kExpert) {
      const u32 at = first + gpu::count_bits_below(all, gpu::lane_id());
      args_.lane.routes[at] = make_route(choice.expert, place);
      args_.lane.weights[at] = loader_.weight;
    } else if (listed) {
      args_.lane.routes[first + gpu::count_bits_below(pes, choice.pe)] =
          make_route(choice.pe, slot);
    }
    if (gpu::lane_id() >= gpu::count_bits(all) && gpu::lane_id() < args_.shape.top_k) {
      args_.lane.routes[first + gpu::lane_id()] = kNoRoute;
    }
  }

  // Whoever stages the last piece of a chunk sends it off, and goes back to work.
  MOESHMEM_DEVICE void submit_if_full(u32 pe, u32 slot) {
    const Chunks chunks(shared_.run_rows[pe], args_.shape.min_chunk_rows);
    const u32 chunk = chunks.of_row(slot), first = chunks.first_row(chunk);
    if (!last_to_arrive(&args_.lane.state->pieces_done[pe][chunk],
                        chunks.length(chunk) * args_.send.count)) {
      return;
    }
    const u64 row_bytes = args_.shape.row_bytes;
    gpu::one_lane_at_a_time([&] {
      u8* dst = heap_at(ctx_, pe, args_.lane.land_rows) + region_row(ctx_.me, first) * row_bytes;
      const u8* src = args_.lane.staging + region_row(pe, first) * row_bytes;
      if (!sdma::submit_copy(ctx_, pe, dst, src, chunks.length(chunk) * row_bytes)) {
        shared_.failure.raise(kFaultQueue, pe);
      }
    });
  }

  // Rows that the last batch used and this one does not get ids of -1 again.
  MOESHMEM_DEVICE void mark_unused_rows() {
    if (shared_.failure.raised()) return;
    for (u32 pe = gpu::grid_waves() - 1 - gpu::grid_wave_id(); pe < ctx_.pes;
         pe += gpu::grid_waves()) {
      u32* ids =
          heap_at<u32>(ctx_, pe, args_.lane.land_ids) + region_row(ctx_.me, 0) * args_.shape.top_k;
      const u32 end = (shared_.last_flags[pe] & kFlagRows) * args_.shape.top_k;
#pragma unroll 1
      for (u32 i = shared_.scan.totals[pe] * args_.shape.top_k + gpu::lane_id(); i < end;
           i += gpu::kWave) {
        ids[i] = kNone;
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
    u64* word = &mailbox(args_, pe, ctx_.me).dispatched;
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
        } else if (!flag_behind_packets(args_, pe, word, value)) {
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
  Tile& tile_;
  PieceLoader& loader_;
  const u64 epoch_;
  const bool direct_;
};

}  // namespace moeshmem
