// The receiving half of a dispatch.
#pragma once

#include "counts.h"
#include "patience.h"

namespace moeshmem {

// Thread p waits for PE p, so a missing PE has a name.
template <bool kPackets>
MOESHMEM_DEVICE void await_flags(const DispatchArgs& args, DispatchShared& shared, u64 epoch) {
  const u32 source = gpu::thread_id();
  if (source >= args.context.pes) return;
  shared.received[source] = 0;
  if (!is_live(args.context, shared.masked, source)) return;
  const u64* word = &mailbox(args, args.context.me, source).dispatched;
  u64 flag;
  const bool arrived = await_peer<kPackets>(args.context, source, [&] {
    // Pairs with Sender::flag.
    return gpu::poll(word,
                     [&](u64 seen) { return (flag = seen) >> 32 == static_cast<u32>(epoch); });
  });
  if (!arrived) return shared.failure.suspect(source);
  shared.received[source] = static_cast<u32>(flag);
}

// Returns the first PE for which is(pe) holds. The whole wave calls.
template <class Is>
MOESHMEM_DEVICE u32 find_pe(const Context& ctx, Is is) {
  for (u32 base = 0; base < ctx.pes; base += gpu::kWave) {
    const u32 pe = base + gpu::lane_id();
    if (const gpu::Mask found = gpu::ballot(pe < ctx.pes && is(pe))) {
      return base + gpu::first_bit(found);
    }
  }
  return kNone;
}

// Every PE sees the same flags and counts, so a batch stands or falls on all of them.
MOESHMEM_DEVICE void judge_batch(const DispatchArgs& args, const DispatchShared& shared,
                                 u32 overflowed) {
  if (gpu::block_id() != 0 || gpu::wave_id() != 0) return;
  const u32 refuser =
      find_pe(args.context, [&](u32 pe) { return shared.received[pe] & kFlagError; });
  if (!Wave{}.leads()) return;
  args.lane.state->is_void = refuser != kNone || overflowed != kNone;
  if (!(args.phases & kPhaseSend)) args.lane.state->pending = 0;
  if (shared.received[args.context.me] & kFlagError) return;  // the sender has said why
  if (refuser != kNone) {
    report(args.reporter, kFaultPeer, refuser);
  } else if (overflowed != kNone) {
    report(args.reporter, kFaultCapacity, overflowed, 0, shared.needed_rows[overflowed]);
  }
}

// In the rank layout the rows are already where the caller reads them.
template <bool kPackets>
MOESHMEM_DEVICE void receive_by_rank(const DispatchArgs& args, DispatchShared& shared, u64 epoch) {
  if (gpu::block_id() != 0) return;
  await_flags<kPackets>(args, shared, epoch);
  if (const u32 source = gpu::thread_id(); source < args.context.pes) {
    own_words(args, args.lane.counts)[source] = args.lane.state->owed[source] =
        shared.received[source] & kFlagRows;
  }
  gpu::sync_block();
  gpu::admit_later_kernels();
  judge_batch(args, shared, kNone);
}

// A wave's way through the pieces of the received tokens. Lane k has the token's k-th route.
struct Landed {
  MOESHMEM_DEVICE void advance(const DispatchArgs& args, const DispatchShared& shared, u32 pieces) {
    for (index += pieces; source < args.context.pes; ++source) {
      const u32 all = (shared.received[source] & kFlagRows) * args.expand.count;
      if (index < all) break;
      index -= all;
    }
    const u32 slot = args.expand.count == 1 ? index : index / args.expand.count;
    row = source * args.shape.max_tokens + slot;
    piece = index - slot * args.expand.count;
    if (source < args.context.pes && gpu::lane_id() < args.shape.top_k) {
      route = own_words(args, args.lane.land_ids)[row * args.shape.top_k + gpu::lane_id()];
    }
  }

  u32 source = 0, index = 0, row, piece, route = kNoRoute;
};

// Copies a piece of a row and of its scales to this PE's row of each lane that copies.
MOESHMEM_DEVICE void copy_to_rows(const DispatchArgs& args, Tile& tile, u32 piece, const u8* from,
                                  const u8* scales_from, u64 row, bool copies) {
  const Shape& shape = args.shape;
  const Lane& lane = args.lane;
  u8* heap = heap_at(args.context, args.context.me, 0);
  const Pieces& cut = args.expand;
  const u32 at = piece * cut.bytes, bytes = gpu::min(cut.bytes, shape.row_bytes - at);
  const u32 scale_at = gpu::min(shape.scale_bytes, piece * cut.scale_bytes);
  const u32 scale_bytes = gpu::min(cut.scale_bytes, shape.scale_bytes - scale_at);
  tile.recycle();
  tile.fetch(0, from + at, bytes);
  if (scale_bytes) tile.fetch(cut.bytes, scales_from + scale_at, scale_bytes);
  tile.await();
  tile.scatter(copies ? heap + lane.rows + row * shape.row_bytes + at : nullptr, 0, bytes);
  if (scale_bytes) {
    tile.scatter_words(copies ? heap + lane.scales + row * shape.scale_bytes + scale_at : nullptr,
                       cut.bytes, scale_bytes);
  }
}

// Copies a piece of a received token to each of its rows that lacks it.
MOESHMEM_DEVICE void expand_piece(const DispatchArgs& args, const DispatchShared& shared,
                                  Tile& tile, const Landed& landed) {
  const Shape& shape = args.shape;
  const Lane& lane = args.lane;
  const u32 me = args.context.me;
  u8* heap = heap_at(args.context, me, 0);
  const u32 source = landed.source, piece = landed.piece, route = landed.route;
  const u64 landing_row = landed.row;
  bool copies = route != kNoRoute;
  u64 row = 0;
  if (copies) {
    const u32 local = route_target(route) - first_expert(shape, me);
    row = shared.first_row.of_source[source * expert_share(shape, me) + local] + route_place(route);
    if (piece == 0) own_words(args, lane.row_experts)[row] = route_target(route);
    if (piece == 0 && lane.land_tokens)
      own_words(args, lane.row_tokens)[row] = own_words(args, lane.land_tokens)[landing_row];
  }

  const u8* from = heap + lane.land_rows + landing_row * shape.row_bytes;
  const u8* scales_from = heap + lane.land_scales + landing_row * shape.scale_bytes;
  if (!(shared.received[source] & kFlagLanded)) {
    const gpu::Mask all = gpu::ballot(copies);
    if (gpu::count_bits(all) < 2 || source == me) return;
    const u64 first_row = gpu::shuffle(row, gpu::first_bit(all));
    from = heap + lane.rows + first_row * shape.row_bytes;
    scales_from = heap + lane.scales + first_row * shape.scale_bytes;
    copies &= gpu::lane_id() != gpu::first_bit(all);
  }

  copy_to_rows(args, tile, piece, from, scales_from, row, copies);
}

template <bool kPackets>
MOESHMEM_DEVICE void receive_by_expert(const DispatchArgs& args, DispatchShared& shared, Tile& tile,
                                       u64 epoch) {
  const CountTable table(args, shared, epoch);
  if (!(args.phases & kPhaseSend) || args.shape.maskable) {
    locate_own_rows(args, shared, table);
    if (shared.failure.agreed()) return;
  }
  const u32 overflowed =
      find_pe(args.context, [&](u32 pe) { return shared.needed_rows[pe] > args.shape.capacity; });
  if (gpu::wave_id() + 1 == gpu::block_waves()) {
    locate_received_rows(args, shared, table, overflowed != kNone);
  }
  await_flags<kPackets>(args, shared, epoch);
  gpu::sync_block();
  gpu::admit_later_kernels();
  if (shared.failure.raised()) return;
  judge_batch(args, shared, overflowed);
  if (overflowed != kNone) return;

  gpu::bulk_fence_global();
  Landed next;
  next.advance(args, shared, gpu::grid_wave_id());
  while (next.source < args.context.pes) {
    const Landed landed = next;
    next.advance(args, shared, gpu::grid_waves());
    expand_piece(args, shared, tile, landed);
  }
  keep_segments(args, shared, table);
  tile.recycle();
}

}  // namespace moeshmem
