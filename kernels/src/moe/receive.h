// The receiving half of a dispatch.
#pragma once

#include "layout.h"
#include "scales.h"

namespace moeshmem {

// Thread p waits for PE p, so a missing PE has a name.
template <bool kBacksOff = true>
MOESHMEM_DEVICE void await_flags(const DispatchArgs& args, DispatchShared& shared, u64 epoch) {
  const u32 source = gpu::thread_id();
  if (source >= args.context.pes) return;
  shared.received[source] = 0;
  if (!is_live(args.context, shared.masked, source)) return;
  const u64* word = &mailbox(args, args.context.me, source).dispatched;
  u64 flag;
  const auto current = [&](u64 seen) { return is_of_epoch(flag = seen, epoch); };
  // Pairs with Sender::flag.
  const bool arrived =
      await_peer<kBacksOff>(args.context, source, [&] { return gpu::poll(word, current); });
  if (!arrived) return shared.failure.suspect(source);
  shared.received[source] = flag;
}

// Says whether a source's flag fails the batch: it refused its tokens, or has another tag.
MOESHMEM_DEVICE bool dissents(u64 flag, u64 own_flag) {
  return (flag & kFlagError) || tag_of(flag) != tag_of(own_flag);
}

// Returns the first such source, or kNone. The whole wave calls.
MOESHMEM_DEVICE u32 find_dissenter(const DispatchArgs& args, const DispatchShared& shared) {
  return find_pe(args.context, [&](u32 pe) {
    return dissents(shared.received[pe], shared.received[args.context.me]) &&
           is_live(args.context, shared.masked, pe);
  });
}

// Reports why a batch has failed. pe is the dissenter, or else the PE that needs that many rows.
MOESHMEM_DEVICE void report_void_batch(const DispatchArgs& args, u64 epoch, u64 own_flag, u32 pe,
                                       u64 flag, u32 needed_rows) {
  if (own_flag & kFlagError) return;  // the sender has said why
  report_with(args.fault_sink, [&](Status& status) {
    status.fault = flag & kFlagError          ? kFaultPeerRejected
                   : dissents(flag, own_flag) ? kFaultTag
                                              : kFaultCapacity;
    status.pe = pe;
    status.token = tag_of(own_flag);
    status.value = dissents(flag, own_flag) ? epoch : needed_rows;
    status.other = tag_of(flag);
  });
}

// Every PE sees the same flags and counts, so a batch stands or falls on all of them. One wave
// calls.
MOESHMEM_DEVICE void judge_batch(const DispatchArgs& args, const DispatchShared& shared, u64 epoch,
                                 u32 overflowed) {
  const u32 dissenter = find_dissenter(args, shared);
  if (!Wave{}.leads()) return;
  const u32 pe = dissenter != kNone ? dissenter : overflowed;
  args.lane.state->is_void = pe != kNone;
  if (!(args.phases & kPhaseSend)) args.lane.state->pending = 0;
  if (pe == kNone) return;
  const u64 own_flag = shared.received[args.context.me];
  report_void_batch(args, epoch, own_flag, pe, dissenter != kNone ? shared.received[pe] : own_flag,
                    dissenter != kNone ? 0 : shared.needed_rows[pe]);
}

// In the rank layout the rows are already where the caller reads them.
template <bool kBacksOff>
MOESHMEM_DEVICE void receive_by_rank(const DispatchArgs& args, DispatchShared& shared, u64 epoch) {
  if (gpu::block_id() != 0) return;
  await_flags<kBacksOff>(args, shared, epoch);
  if (const u32 source = gpu::thread_id(); source < args.context.pes) {
    own_words(args, args.lane.counts)[source] = args.lane.state->owed[source] =
        shared.received[source] & kFlagRows;
  }
  gpu::sync_block();
  gpu::pdl_trigger();
  if (gpu::wave_id() == 0) judge_batch(args, shared, epoch, kNone);
}

// A wave's way through the pieces of the received tokens. Lane k has the token's k-th route.
struct Landed {
  MOESHMEM_DEVICE void advance(const DispatchArgs& args, const DispatchShared& shared, u32 pieces) {
    for (index += pieces; source < args.context.pes; ++source) {
      const u32 all = (shared.received[source] & kFlagRows) * args.expand.count;
      if (index < all) break;
      index -= all;
    }
    if (source == args.context.pes) return;
    const u32 slot = args.expand.count == 1 ? index : index / args.expand.count;
    row = source * args.shape.max_tokens + slot;
    piece = index - slot * args.expand.count;
    if (gpu::lane_id() < args.shape.top_k) {
      route = own_words(args, args.lane.land_ids)[row * args.shape.top_k + gpu::lane_id()];
      if (args.lane.land_tokens) token = own_words(args, args.lane.land_tokens)[row];
    }
  }

  u32 source = 0, index = 0, row, piece, route = kNoRoute, token = 0;
};

// A piece of a received row and of its scales, on its way through a wave's tile.
class ReceivedPiece {
 public:
  MOESHMEM_DEVICE ReceivedPiece(const DispatchArgs& args, Tile& tile, u32 piece)
      : args_(args),
        tile_(tile),
        at_(piece * args.expand.bytes),
        bytes_(gpu::min(args.expand.bytes, args.shape.row_bytes - at_)),
        scale_at_(gpu::min(args.shape.scale_bytes, piece * args.expand.scale_bytes)),
        scale_bytes_(gpu::min(args.expand.scale_bytes, args.shape.scale_bytes - scale_at_)) {}

  MOESHMEM_DEVICE void fetch_row(const u8* row) { tile_.fetch(0, row + at_, bytes_); }
  MOESHMEM_DEVICE void fetch_scales(const u8* scales) {
    if (scale_bytes_) tile_.fetch(args_.expand.bytes, scales + scale_at_, scale_bytes_);
  }

  // Each lane names a row of this PE, and says what of it is lacking.
  MOESHMEM_DEVICE void store(u32 row, bool lacks_row, bool lacks_scales) {
    const Shape& shape = args_.shape;
    const ScaleLayout& layout = args_.scale_layout;
    u8* rows = heap_at(args_.context, args_.context.me, args_.lane.rows);
    u8* scales = heap_at(args_.context, args_.context.me, args_.lane.scales);
    u32* laid_out =
        layout.block_rows && lacks_scales ? laid_out_scales(layout, scales, row) : nullptr;
    tile_.await();
    tile_.scatter(lacks_row ? rows + u64{row} * shape.row_bytes + at_ : nullptr, 0, bytes_);
    if (layout.block_rows) {
      lay_out_scales(layout, laid_out, reinterpret_cast<u32*>(tile_.data() + args_.expand.bytes),
                     scale_at_ / 4, scale_bytes_ / 4);
    } else if (scale_bytes_) {
      tile_.scatter_words(
          lacks_scales ? scales + u64{row} * shape.scale_bytes + scale_at_ : nullptr,
          args_.expand.bytes, scale_bytes_);
    }
  }

 private:
  const DispatchArgs& args_;
  Tile& tile_;
  const u32 at_, bytes_, scale_at_, scale_bytes_;
};

// Starts fetching what of a piece has landed, which needs neither its routes nor the layout.
MOESHMEM_DEVICE void fetch_landed(const DispatchArgs& args, const DispatchShared& shared,
                                  Tile& tile, const Landed& landed) {
  const u8* heap = heap_at(args.context, args.context.me, 0);
  const bool row_landed = shared.received[landed.source] & kFlagLanded;
  ReceivedPiece piece(args, tile, landed.piece);
  if (row_landed)
    piece.fetch_row(heap + args.lane.land_rows + u64{landed.row} * args.shape.row_bytes);
  if (row_landed || args.scale_layout.block_rows)
    piece.fetch_scales(heap + args.lane.land_scales + u64{landed.row} * args.shape.scale_bytes);
}

// Follows fetch_landed, and copies the piece to each of the token's rows that lacks it.
MOESHMEM_DEVICE void expand_piece(const DispatchArgs& args, const DispatchShared& shared,
                                  const ReceivedLayout& layout, Tile& tile, const Landed& landed) {
  const Shape& shape = args.shape;
  const Lane& lane = args.lane;
  const u32 me = args.context.me, source = landed.source;
  u8* heap = heap_at(args.context, me, 0);
  const bool row_landed = shared.received[source] & kFlagLanded;
  const bool scales_landed = row_landed || args.scale_layout.block_rows;
  ReceivedPiece piece(args, tile, landed.piece);
  const bool wanted = landed.route != kNoRoute;
  u32 row = 0;
  if (wanted) {
    const u32 expert = route_target(landed.route), local = expert - first_expert(shape, me);
    row = layout.first_row(source, local) + route_place(landed.route);
    if (landed.piece == 0) own_words(args, lane.row_experts)[row] = expert;
    if (landed.piece == 0 && lane.land_tokens) own_words(args, lane.row_tokens)[row] = landed.token;
  }

  bool lacks_row = wanted;
  if (!row_landed) {
    // The sender has filled the first row, and on its own PE all of them.
    const u32 first = gpu::first_bit(gpu::ballot(wanted));
    const u64 first_row = gpu::shuffle(row, first);
    lacks_row = wanted && gpu::lane_id() != first && source != me;
    if (gpu::ballot(lacks_row)) {
      piece.fetch_row(heap + lane.rows + first_row * shape.row_bytes);
      if (!scales_landed) piece.fetch_scales(heap + lane.scales + first_row * shape.scale_bytes);
    } else if (!scales_landed) {
      return;
    }
  }
  piece.store(row, lacks_row, scales_landed ? wanted : lacks_row);
}

// The last waves wait for the counts while the first wait for the flags. Then the grid's last
// keep the books while its first copy.
MOESHMEM_DEVICE void receive_by_expert(const DispatchArgs& args, DispatchShared& shared, Tile& tile,
                                       u64 epoch) {
  ReceivedLayout layout(args, shared, epoch);
  layout.await_counts();
  const u32 pes = args.context.pes;
  if (!gpu::ballot(shared.failure.raised())) await_flags(args, shared, epoch);
  gpu::sync_block();
  gpu::pdl_trigger();
  if (shared.failure.raised()) return;
  const auto overflows = [&](u32 pe) { return shared.needed_rows[pe] > args.shape.capacity; };
  const u32 overflowed = args.shape.can_overflow ? find_pe(args.context, overflows) : kNone;

#pragma unroll 1
  for (u32 job = spare_wave_id(); job < pes + 2; job += gpu::grid_waves()) {
    if (job == 0) {
      layout.publish(overflowed != kNone, args.load && find_dissenter(args, shared) == kNone);
    } else if (job == 1) {
      judge_batch(args, shared, epoch, overflowed);
    } else if (overflowed == kNone) {
      layout.keep_segment(job - 2);
    }
  }
  if (overflowed != kNone) return;

  Landed next;
  next.advance(args, shared, gpu::grid_wave_id());
  if (next.source < pes) gpu::bulk_fence_global();
#pragma unroll 1
  while (next.source < pes) {
    const Landed landed = next;
    fetch_landed(args, shared, tile, landed);
    next.advance(args, shared, gpu::grid_waves());
    expand_piece(args, shared, layout, tile, landed);
    tile.recycle();
  }
}

}  // namespace moeshmem
