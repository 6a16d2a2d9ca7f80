// One launch sends a batch's results, sums those that come back, or does both.
#pragma once

#include "packed.h"
#include "patience.h"
#include "push.h"

namespace moeshmem {

// Lane k has a token's k-th route. It is loaded well before it is used.
struct Listing {
  u32 route = kNoRoute;
  float weight = 0;
};

template <bool kExpert>
MOESHMEM_DEVICE Listing load_listing(const CombineArgs& args, u32 token) {
  Listing listing;
  if (const u32 at = token * args.shape.choices + gpu::lane_id();
      token < args.tokens && gpu::lane_id() < args.shape.choices) {
    listing.route = args.lane.routes[at];
    if (kExpert) listing.weight = args.weights[at];
  }
  return listing;
}

// Moves the routes down over any padding between them.
MOESHMEM_DEVICE Listing close_gaps(Listing listing) {
  gpu::Mask listed = gpu::ballot(listing.route != kNoRoute);
  if ((listed & (listed + 1)) == 0) return listing;
#pragma unroll 1
  for (u32 lower = gpu::lane_id(); lower && listed; --lower) listed &= listed - 1;
  const u32 from = listed ? gpu::first_bit(listed) : 0, route = gpu::shuffle(listing.route, from);
  return {listed ? route : kNoRoute, gpu::shuffle(listing.weight, from)};
}

template <bool kExpert, bool kPackets>
MOESHMEM_DEVICE Term find_term(const CombineArgs& args, Listing listing) {
  const Shape& shape = args.shape;
  const Lane& lane = args.lane;
  const auto [route, weight] = kExpert ? close_gaps(listing) : listing;
  if (route == kNoRoute) return {};
  const u32 target = route_target(route), pe = kExpert ? owner_of(shape, target) : target;
  u64 row = route_place(route);
  if (kPackets && is_pushed<kPackets>(args, pe, lane.state->due[pe])) {
    row += u64{pe} * shape.inbox_rows + (kExpert ? lane.push_rows[target] : 0);
    return {heap_at(args.context, args.context.me, lane.inbox) + row * shape.result_bytes, weight};
  }
  row += kExpert ? lane.pull_rows[target] : args.context.me * shape.max_tokens;
  return {heap_at(args.context, pe, lane.results) + row * shape.result_bytes, weight};
}

// A caller who misses the error must not mistake old output for a result.
MOESHMEM_DEVICE void fill_with_nan(const CombineArgs& args) {
  constexpr u32 kNaNs = 0x7FFF7FFF;
  const u64 vectors = u64{args.tokens} * args.shape.output_bytes / sizeof(Vec16);
#pragma unroll 1
  for (u64 i = gpu::thread_id(); i < vectors; i += gpu::block_size()) {
    reinterpret_cast<Vec16*>(args.out)[i] = kNaNs;
  }
}

// Says whether a PE whose flag was seen has begun this round of this batch, or a later one.
MOESHMEM_DEVICE bool has_begun(u64 seen, u64 flag) {
  return seen >> kRoundBits == flag >> kRoundBits && !((seen - flag) >> (kRoundBits - 1) & 1);
}

// Thread p waits for PE p.
template <bool kPackets>
MOESHMEM_DEVICE void await_results(const CombineArgs& args, Failure& failure, u64 flag,
                                   u64 masked) {
  const u32 source = gpu::thread_id();
  if (!is_live(args.context, masked, source)) return;
  const u64* word = &mailbox(args, args.context.me, source).combined;
  bool left;
  const bool arrived = await_peer<kPackets>(args.context, source, [&] {
    left = peer_left(args, source);
    // Pairs with send_results.
    return gpu::poll(word, [&](u64 seen) { return left || has_begun(seen, flag); });
  });
  if (!arrived || left) failure.suspect(source);
}

// The bytes of one token's output that a wave sums at a time.
struct Stretch {
  MOESHMEM_DEVICE Stretch(const CombineArgs& args, u32 index)
      : token(index / args.sum.count), begin((index - token * args.sum.count) * args.sum.bytes) {}
  u32 token, begin;
};

// stretch and term are the wave's first.
template <bool kExpert, bool kPackets, bool kPacked>
MOESHMEM_DEVICE void sum_results(const CombineArgs& args, Failure& failure, Tile& tile,
                                 Stretch stretch, Term term, u64 start) {
  if (!kPacked) gpu::bulk_fence_global();
  for (u32 index = gpu::grid_wave_id(); stretch.token < args.tokens;) {
    const u32 bytes = args.shape.output_bytes, begin = stretch.begin,
              end = gpu::min(begin + args.sum.bytes, bytes);
    u8* out = args.out + u64{stretch.token} * bytes;
    index += gpu::grid_waves();
    const bool last = index >= args.tokens * args.sum.count;
    Listing next;
    if (!last) {
      stretch = Stretch(args, index);
      next = load_listing<kExpert>(args, stretch.token);
    }
    if (kPacked) {
      sum_packed_rows<kExpert>(term, bytes / 2, begin / 2, end / 2, out);
    } else if (gpu::kHasBulkCopy && args.direct) {
      sum_rows_directly<kExpert>(term, begin, end, out);
    } else {
      sum_rows<kExpert>(tile, term, begin, end, out, args.evict);
    }
    if (last) break;
    term = find_term<kExpert, kPackets>(args, next);
  }

  // A peer that ran out of patience may have overwritten rows under the sum. None
  // can have, so soon after this PE's own flag.
  constexpr u64 kShorterThanAnyWaitNs = 100000;
  const bool slow = gpu::ballot(gpu::now_ns() - start > kShorterThanAnyWaitNs);
  if ((args.phases & kPhaseSend) && !slow) return;
  gpu::sync_wave();
  for (u32 source = gpu::lane_id(); source < args.context.pes; source += gpu::kWave) {
    if (peer_left(args, source) && is_live(args.context, args.lane.state->masked, source))
      failure.suspect(source);
  }
}

// The last threads of a workgroup have no flags to wait for, so they keep the books.
template <bool kPackets>
MOESHMEM_DEVICE void record_combine(const CombineArgs& args, u32 round) {
  LaneState& state = *args.lane.state;
  const u32 pe = gpu::block_size() - 1 - gpu::thread_id();
  if (pe == 0 && may_advance(state)) state.round = round;
  if (gpu::block_id() != 0 || pe >= args.context.pes) return;
  if (const u32 rows = state.owed[pe]; !is_pushed<kPackets>(args, pe, rows)) {
    count_stores(args.context, pe, u64{rows} * args.shape.result_bytes);
  }
}

// Says why the lane cannot combine, or 0.
MOESHMEM_DEVICE u32 refusal(const CombineArgs& args) {
  const LaneState& state = *args.lane.state;
  const u32 broken = state.broken, pending = state.pending, is_void = state.is_void;
  const u32 form = state.form;
  // One test of them all, or each load would wait for the one before it.
  if (!(broken | pending | is_void | (form ^ form_of(args)))) return 0;
  return broken ? kFaultBroken : is_void && !pending ? kFaultVoid : kFaultOrder;
}

template <bool kExpert, bool kPackets, bool kPacked = false>
MOESHMEM_DEVICE void combine(const CombineArgs& args, Failure& failure, u8* tiles) {
  if (gpu::thread_id() == 0) failure.clear();
  Tile tile(tiles);
  const Stretch stretch(args, gpu::grid_wave_id());
  gpu::sync_block();
  gpu::await_earlier_kernels();
  const Listing listing = load_listing<kExpert>(args, stretch.token);
  const bool sends = args.phases & kPhaseSend, receives = args.phases & kPhaseReceive;
  LaneState& state = *args.lane.state;
  const u64 start = gpu::now_ns(), epoch = state.epoch, masked = state.masked;
  const u32 last_round = state.round, fault = refusal(args);
  const u32 round = (last_round + sends) % (1 << kRoundBits);
  const u64 flag = epoch << kRoundBits | round;
  if (fault) failure.raise(fault, args.context.me);
  // Without packets each flag is one thread's business, and needs no barrier.
  if (sends && !(kPackets ? failure.agreed() : fault))
    send_results<kExpert, kPackets>(args, failure, flag, masked);

  const Term term = find_term<kExpert, kPackets>(args, fault ? Listing{} : listing);
  if (receives && !fault) await_results<kPackets>(args, failure, flag, masked);
  if (!failure.agreed()) {
    gpu::admit_later_kernels();
    if (sends) record_combine<kPackets>(args, round);
    if (receives) {
      if (gpu::thread_id() == 0 && gpu::block_id() == 0) state.combined = 1;
      sum_results<kExpert, kPackets, kPacked>(args, failure, tile, stretch, term, start);
    }
  }
  if (failure.conclude(args) && receives) fill_with_nan(args);
}

}  // namespace moeshmem
