// A long message leaves in pieces and is unpacked in pieces, so that both ends work while the
// network does.
#pragma once

#include "place.h"

namespace moeshmem {

MOESHMEM_DEVICE bool is_long(const Internode& internode, u32 records) {
  return records / 2 >= internode.piece_records;
}

// The records [first, end) of this PE's message for a machine, with its header if they are the
// first. The flag behind them pairs with await_messages and await_pieces. One thread sends it.
class MessagePiece {
 public:
  MOESHMEM_DEVICE MessagePiece(const InternodeDispatchArgs& args, u32 machine, u32 first, u32 end,
                               u64 epoch)
      : ctx_(args.call.context), gateway_(args.internode.gateways->to[machine]) {
    const DispatchArgs& call = args.call;
    const Internode& internode = args.internode;
    const u64 at = first ? internode.header_bytes + u64{first} * internode.record_bytes : 0;
    from_ = message_to(args, machine, epoch) + at;
    offset_ = message_offset(internode, gateway_.buffer, epoch) + at;
    bytes_ = internode.header_bytes + u64{end} * internode.record_bytes - at;
    word_ = &mailbox(call, ctx_.me, ctx_.me).message[epoch % 2];
    // No release is sent, so the arrivals field carries the last batch's rounds, for has_skipped.
    flag_ = dispatch_flag(call, epoch, call.rejected || internode.counts->first_bad != kNone) |
            u64{call.slot.state->round % 256} << kFlagArrivalShift |
            (end == internode.counts->sent[machine] ? kFlagBuffered : 0) | end;
  }

  MOESHMEM_DEVICE void post(MultinodeFailure& failure) const {
    const bool own = gateway_.pe == ctx_.me;
    if (own) count_stores(ctx_, ctx_.me, bytes_);
    put_with_flag(ctx_, failure, gateway_.pe, offset_, from_, own ? 0 : bytes_, word_, flag_);
  }

  // Does that if packets can carry it from where it lies. Staging would cost the kernel that packs
  // too many registers.
  [[nodiscard]] MOESHMEM_DEVICE bool try_packets() const {
    const u32 pe = gateway_.pe;
    return sdma::reaches(ctx_, from_, bytes_, pe) &&
           sdma::submit_copy(
               ctx_, pe, detail::address_on(ctx_, heap_at(ctx_, ctx_.me, offset_), pe), from_,
               bytes_, true, sdma::set(address_of(detail::address_on(ctx_, word_, pe)), flag_));
  }

 private:
  const Context& ctx_;
  const Gateway gateway_;
  const u8* from_;
  u64 offset_, bytes_, *word_, flag_;
};

// The grid calls, in the launch before the one that packs.
MOESHMEM_DEVICE void clear_pieces(const Internode& internode) {
  each_in_grid(internode.machines * kMaxPieces, [&](u32 i) {
    internode.counts->packed[i / kMaxPieces][i % kMaxPieces] = 0;
    if (i < internode.machines) internode.counts->posted[i] = 0;
  });
}

// One lane calls once its wave has drained a fragment of a record, or has written the header, which
// counts towards record 0. Whoever completes a piece sends it, and so counts towards the next. That
// keeps the flags in order, and nobody waits. The last piece is left to post_messages.
MOESHMEM_DEVICE void count_packed(const InternodeDispatchArgs& args, u32 machine, u32 record,
                                  u64 epoch) {
  const Internode& internode = args.internode;
  MessageCounts& counts = *internode.counts;
  const u32 records = counts.sent[machine], gateway = internode.gateways->to[machine].pe;
  if (!is_long(internode, records) || gateway == args.call.context.me || gateway == kNoGateway ||
      is_excluded(*args.call.slot.state, gateway))
    return;
  const u32 each = gpu::max(internode.piece_records, (records + kMaxPieces - 1) / kMaxPieces);
#pragma unroll 1
  for (u32 piece = record / each; (piece + 1) * each < records; ++piece) {
    if (!last_to_arrive(&counts.packed[machine][piece], each * args.call.send.count + 1)) return;
    // If a piece cannot leave, post_messages goes on from there.
    const u32 first = piece * each;
    if (counts.posted[machine] == first &&
        MessagePiece(args, machine, first, first + each, epoch).try_packets())
      counts.posted[machine] = first + each;
  }
}

// Returns what a flag says of how much has come: the records, and whether they are all.
MOESHMEM_DEVICE u32 landed_of(u64 flag) { return flag & (kFlagRows | kFlagBuffered); }

// What a workgroup knows of the messages that it places.
struct PiecesShared {
  MultinodeFailure failure;
  u32 placed[kMaxPEs], landed[kMaxPEs];  // as landed_of gives them
  u32 grown;
};

// The workgroup waits until more of any message has come.
MOESHMEM_DEVICE void await_pieces(const InternodeDispatchArgs& args, PiecesShared& shared) {
  const Context& ctx = args.call.context;
  const u64 epoch = args.call.slot.state->epoch;
  gpu::sync_block();
  each_in_workgroup(ctx.pes, [&](u32 source) { shared.placed[source] = shared.landed[source]; });
  if (Workgroup{}.leads()) shared.grown = 0;
  u32 polls = 0;
  await_or_abort(args.call, shared.failure, [&](u32 source) {
    const u32 known = shared.landed[source];
    if (known & kFlagBuffered) return true;
    u64 flag;
    const auto grows = [&](u64 seen) {
      return has_piece(flag = seen, epoch) && landed_of(seen) != known;
    };
    // It pairs with MessagePiece. The atomics on shared memory order nothing: a barrier follows.
    if (gpu::poll(message_flag(args, source, epoch), grows)) {
      shared.landed[source] = landed_of(flag);
      __atomic_store_n(&shared.grown, 1, __ATOMIC_RELAXED);
    } else {
      back_off(ctx, polls);
    }
    return __atomic_load_n(&shared.grown, __ATOMIC_RELAXED) != 0;
  });
}

// Places the records that have landed since the last call. Workgroups see pieces come at different
// times, so a fragment's wave depends only on where it lies in its message.
template <bool kBlockScaled>
MOESHMEM_DEVICE void place_pieces(const InternodeDispatchArgs& args, const PiecesShared& shared,
                                  Tile& tile) {
  const u32 pes = args.call.context.pes, fragments = args.call.place.count;
  // Each source starts at another wave, as it may have fewer fragments than there are waves.
  const u32 waves = gpu::grid_waves(), step = gpu::max(waves / pes, 1u);
  gpu::bulk_fence_global();
#pragma unroll 1
  for (u32 source = 0, turn = gpu::grid_wave_id(); source < pes; ++source) {
    const u32 first = (shared.placed[source] & kFlagRows) * fragments,
              end = (shared.landed[source] & kFlagRows) * fragments;
#pragma unroll 1
    for (u32 i = first > turn ? turn + (first - turn + waves - 1) / waves * waves : turn; i < end;
         i += waves) {
      place_record<kBlockScaled>(args, tile, {source, i / fragments, i % fragments});
    }
    if ((turn += step) >= waves) turn -= waves;
  }
}

// Places the records that had come when the batch was counted, and then the rest as they come. Even
// a failed batch waits, because the sources take this PE's next message to mean that theirs have
// come. The next launch could take a multiprocessor that a peer needs, so it follows the last wait.
template <bool kBlockScaled = false>
MOESHMEM_DEVICE void place_messages(const InternodeDispatchArgs& args, PiecesShared& shared,
                                    Tile& tile) {
  const DispatchArgs& call = args.call;
  MessageCounts& counts = *args.internode.counts;
  shared.failure.begin();
  each_in_workgroup(call.context.pes, [&](u32 source) {
    shared.placed[source] = 0;
    shared.landed[source] = counts.landed[source];
  });
  // The records of a failed batch may have another shape.
  const bool places = !call.slot.batch->failed;
  // Only one thread's reading counts: another workgroup may be setting broken.
  if (Workgroup{}.from_leader(Workgroup{}.leads() && call.slot.state->broken)) return;
#pragma unroll 1
  for (;;) {
    const bool whole = find_pe(call.context, [&](u32 source) {
                         return !(shared.landed[source] & kFlagBuffered);
                       }) == kNone;
    if (whole) gpu::pdl_trigger();
    if (places) place_pieces<kBlockScaled>(args, shared, tile);
    if (whole) break;
    tile.drain();
    await_pieces(args, shared);
    if (shared.failure.conclude(call)) return;
  }
  each_in_workgroup(gpu::block_id() == 0 ? call.context.pes : 0, [&](u32 source) {
    counts.received[source] = places ? shared.landed[source] & kFlagRows : 0;
  });
  tile.recycle();
}

}  // namespace moeshmem
