// Copies each received token to those of this PE's rows that still lack it.
#pragma once

#include "formats.h"
#include "message.h"
#include "received_layout.h"
#include "route.h"

namespace moeshmem {

// A wave's position among the fragments in the receive buffer. Lane k has the token's k-th route.
struct BufferedFragment {
  MOESHMEM_DEVICE void advance(const DispatchArgs& args, const DispatchShared& shared,
                               u32 fragments) {
    for (index += fragments; source < args.context.pes; ++source) {
      const u32 all = (shared.flags[source] & kFlagRows) * args.place.count;
      if (index < all) break;
      index -= all;
    }
    if (source == args.context.pes) return;
    row = args.place.count == 1 ? index : index / args.place.count;
    fragment = index - row * args.place.count;
    const Slot& slot = args.slot;
    if (const u32 k = gpu::lane_id(), listed = args.shape.listed; k < listed) {
      route = own_words(args, slot.recv_ids + source * slot.recv_strides.ids)[row * listed + k];
      if (args.shape.sources)
        token = own_words(args, slot.recv_tokens + source * slot.recv_strides.tokens)[row];
    }
  }

  u32 source = 0, index = 0, fragment, route = kNoRoute, token = 0;
  u32 row;  // in the source's region
};

// A fragment of a received row and of its scales, on its way through a wave's tile.
class ReceivedFragment {
 public:
  MOESHMEM_DEVICE ReceivedFragment(const DispatchArgs& args, Tile& tile, u32 fragment)
      : args_(args),
        tile_(tile),
        at_(fragment * args.place.bytes),
        bytes_(gpu::min(args.place.bytes, args.format.row_bytes - at_)),
        scale_at_(gpu::min(args_.format.scale_bytes, fragment * args.place.scale_bytes)),
        scale_bytes_(gpu::min(args.place.scale_bytes, args_.format.scale_bytes - scale_at_)) {}

  MOESHMEM_DEVICE void fetch_row(const u8* row) { tile_.fetch(0, row + at_, bytes_); }
  MOESHMEM_DEVICE void fetch_scales(const u8* scales) {
    if (scale_bytes_) tile_.fetch(args_.place.bytes, scales + scale_at_, scale_bytes_);
  }

  // Each lane names a row of this PE, and says which parts of it are lacking.
  template <bool kBlockScaled>
  MOESHMEM_DEVICE void store(u32 row, bool lacks_row, bool lacks_scales) {
    const ScaleLayout& layout = args_.scale_layout;
    u8* rows = heap_at(args_.context, args_.context.me, args_.slot.rows);
    u8* scales = heap_at(args_.context, args_.context.me, args_.slot.scales);
    u32* laid_out = layout.enabled && lacks_scales
                        ? laid_out_scales<kBlockScaled>(layout, scales, row)
                        : nullptr;
    tile_.await();
    tile_.scatter(lacks_row ? rows + u64{row} * args_.format.row_bytes + at_ : nullptr, 0, bytes_);
    if (layout.enabled) {
      const u32* words = reinterpret_cast<u32*>(tile_.data() + args_.place.bytes);
      const bool has_row_scale = kBlockScaled && layout.row_scales && scale_bytes_ &&
                                 scale_at_ + scale_bytes_ == args_.format.scale_bytes;
      const u32 count = scale_bytes_ / 4 - has_row_scale;
      if (has_row_scale && lacks_scales) own_words(args_, layout.row_scales)[row] = words[count];
      lay_out_scales(layout, laid_out, words, scale_at_ / 4, count);
    } else if (scale_bytes_) {
      tile_.scatter_words(
          lacks_scales ? scales + u64{row} * args_.format.scale_bytes + scale_at_ : nullptr,
          args_.place.bytes, scale_bytes_);
    }
  }

 private:
  const DispatchArgs& args_;
  Tile& tile_;
  const u32 at_, bytes_, scale_at_, scale_bytes_;
};

// Starts fetching whatever of a fragment is in the receive buffer. That needs neither its routes
// nor the layout.
MOESHMEM_DEVICE void fetch_buffered(const DispatchArgs& args, const DispatchShared& shared,
                                    Tile& tile, const BufferedFragment& buffered) {
  const u8* heap = heap_at(args.context, args.context.me, 0);
  const bool row_buffered = shared.flags[buffered.source] & kFlagBuffered;
  ReceivedFragment fragment(args, tile, buffered.fragment);
  const Slot& slot = args.slot;
  if (row_buffered) {
    fragment.fetch_row(heap + slot.recv_rows + buffered.source * slot.recv_strides.rows +
                       u64{buffered.row} * args.format.row_bytes);
  }
  if (row_buffered || args.scale_layout.enabled) {
    fragment.fetch_scales(heap + slot.recv_scales + buffered.source * slot.recv_strides.scales +
                          u64{buffered.row} * args.format.scale_bytes);
  }
}

// Follows fetch_buffered, and copies the fragment to each of the token's rows that lacks it.
template <bool kBlockScaled>
MOESHMEM_DEVICE void place_near(const DispatchArgs& args, const DispatchShared& shared,
                                const ReceivedLayout<false>& layout, Tile& tile,
                                const BufferedFragment& buffered) {
  const Shape& shape = args.shape;
  const Slot& slot = args.slot;
  const u32 me = args.context.me, source = buffered.source;
  u8* heap = heap_at(args.context, me, 0);
  const bool row_buffered = shared.flags[source] & kFlagBuffered;
  const bool scales_buffered = row_buffered || args.scale_layout.enabled;
  ReceivedFragment fragment(args, tile, buffered.fragment);
  const bool wanted = buffered.route != kNoRoute;
  u32 row = 0;
  if (wanted) {
    const u32 expert = route_target(buffered.route), local = expert - first_expert(shape, me);
    row = layout.first_row(source, local) + route_index(buffered.route);
    if (buffered.fragment == 0 && slot.row_experts) own_words(args, slot.row_experts)[row] = expert;
    if (buffered.fragment == 0 && args.shape.sources)
      own_words(args, slot.row_tokens)[row] = buffered.token;
  }

  bool lacks_row = wanted;
  if (!row_buffered) {
    // The sender has filled the first row, and on its own PE all of them.
    const u32 first = gpu::first_bit(gpu::ballot(wanted));
    const u64 first_row = gpu::shuffle(row, first);
    lacks_row = wanted && gpu::lane_id() != first && source != me;
    if (gpu::ballot(lacks_row)) {
      fragment.fetch_row(heap + slot.rows + first_row * args.format.row_bytes);
      if (!scales_buffered)
        fragment.fetch_scales(heap + slot.scales + first_row * args.format.scale_bytes);
    } else if (!scales_buffered) {
      return;
    }
  }
  fragment.store<kBlockScaled>(row, lacks_row, scales_buffered ? wanted : lacks_row);
}

// Copies a fragment of a message's record to each of this PE's rows that wants it. Lane k has the
// k-th route.
template <bool kBlockScaled>
MOESHMEM_DEVICE void place_record(const InternodeDispatchArgs& args, Tile& tile,
                                  const RecordCursor& at) {
  const DispatchArgs& call = args.call;
  const Slot& slot = call.slot;
  const Shape& shape = call.shape;
  const u32 me = call.context.me, k = gpu::lane_id();
  const Record record(args.internode, message_from(args, at.source, slot.state->epoch), at.record);
  const u32 route = k < args.internode.listed ? record.routes()[k] : kNoRoute;
  const u32 target = route_target(route);
  bool copies = Choice::first_to_hold(route) && pe_of_target(shape, shape.by_expert, target) == me;
  u64 row = at.source * shape.max_tokens + route_index(route);
  if (copies) {
    const u32 segment = at.source * expert_share(shape, me) + target - first_expert(shape, me);
    if (shape.by_expert) row = slot.source_rows[segment] + route_index(route);
    // If this PE has been excluded since it read the counts, the message may be a later one.
    copies = route_index(route) <
             (shape.by_expert ? slot.source_lens[segment] : slot.batch->receive_counts[at.source]);
  }
  const gpu::LaneMask all = gpu::ballot(copies);
  if (!all) return;

  tile.recycle();
  ReceivedFragment fragment(call, tile, at.fragment);
  fragment.fetch_row(record.row());
  fragment.fetch_scales(record.scales());
  fragment.store<kBlockScaled>(row, copies, copies);
  if (at.fragment != 0) return;
  if (copies && shape.sources)
    own_words(call, shape.by_expert ? slot.row_tokens : slot.recv_tokens)[row] = record.token();
  if (shape.by_expert) {
    if (copies && slot.row_experts) own_words(call, slot.row_experts)[row] = target;
  } else if (const u64 listed = gpu::shuffle(row, gpu::first_bit(all)) * shape.top_k + k;
             k < shape.top_k) {
    own_words(call, slot.recv_ids)[listed] = record.id(k);
    heap_at<float>(call.context, me, slot.recv_weights)[listed] = record.weight(k);
  }
}

}  // namespace moeshmem
