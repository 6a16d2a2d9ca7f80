// One launch sends a batch's results, sums those that come back, or does both.
#pragma once

#include "backoff.h"
#include "decline.h"
#include "listing.h"
#include "packed.h"
#include "push.h"

namespace moeshmem {

// The two places where a result may be. Only its PE's flag says which holds it.
template <bool kExpert>
class Whereabouts {
 public:
  MOESHMEM_DEVICE Whereabouts(const CombineArgs& args, CombineShared& shared, u32 token,
                              const LoadedListing<kExpert>& listing) {
    const auto [route, weight] = listing.terms(args, [&] {
      // It orders nothing: a barrier follows.
      __atomic_fetch_min(&shared.changed_id, token * args.shape.choices + gpu::lane_id(),
                         __ATOMIC_RELAXED);
    });
    weight_ = weight;
    if (kExpert && route == kChangedRoute) pulled_ = pushed_ = own_result(args, 0);
    if (route >= kChangedRoute) return;
    const u32 target = route_target(route), place = route_place(route);
    const u64 bytes = args.shape.result_bytes;
    const u32 me = args.context.me;
    const u32 first = kExpert ? args.lane.pull_rows[target] : me * args.shape.max_tokens;
    const u32 first_in_inbox = kExpert ? args.lane.push_rows[target] : 0;
    pe_ = kExpert ? owner_of(args.shape, target) : target;
    pulled_ = heap_at(args.context, pe_, args.lane.results) + (first + place) * bytes;
    pushed_ = inbox_on(args, me, pe_) + (first_in_inbox + place) * bytes;
  }

  MOESHMEM_DEVICE Term term(const CombineShared& shared) const {
    return {shared.pushed[pe_] ? pushed_ : pulled_, weight_};
  }

 private:
  const u8 *pulled_ = nullptr, *pushed_ = nullptr;
  u32 pe_ = 0;
  float weight_ = 0;
};

// A caller who misses the error must not mistake old output for a result.
MOESHMEM_DEVICE void fill_with_nan(const CombineArgs& args) {
  constexpr u32 kNaNs = 0x7FFF7FFF;
  const u64 vectors = u64{args.tokens} * args.shape.output_bytes / sizeof(Vec16);
#pragma unroll 1
  for (u64 i = gpu::thread_id(); i < vectors; i += gpu::block_size()) {
    reinterpret_cast<Vec16*>(args.out)[i] = kNaNs;
  }
}

// Says whether a PE whose flag was seen has sent this round of this batch, or a later one.
MOESHMEM_DEVICE bool has_begun(u64 seen, u64 flag) {
  constexpr u32 kEpochShift = kRoundBits + kRoundShift;
  return seen % kResultsPushed == 0 && seen >> kEpochShift == flag >> kEpochShift &&
         !((seen - flag) >> (kEpochShift - 1) & 1);
}

// Raises a fault, and says so, if source will never send the round that has this flag.
MOESHMEM_DEVICE bool withholds(const CombineArgs& args, Failure& failure, u32 source, u64 flag) {
  // Pairs with the store in dispatch. It hands nothing over, so it needs no order.
  const u64 released = gpu::load_relaxed(&mailbox(args, args.context.me, source).released);
  // The source has begun its next dispatch, and did so after fewer rounds.
  const bool skipped = releases(released, args.lane.state->epoch + 1) &&
                       (released - (flag >> kRoundShift)) >> (kRoundBits - 1) & 1;
  u32 origin;
  const bool declined = has_declined(args, source, flag, origin);
  if (declined || skipped)
    failure.raise_if_first(declined ? kFaultDeclined : kFaultSkipped, declined ? origin : source);
  return declined || skipped;
}

// Thread p waits for PE p.
template <bool kBacksOff>
MOESHMEM_DEVICE void await_results(const CombineArgs& args, CombineShared& shared, u64 flag,
                                   u64 masked) {
  // Checks for a peer that is out of step are rare, so that they do not delay a short wait.
  constexpr u32 kLooksPerCheck = 64;
  const u32 source = gpu::thread_id();
  if (!is_live(args.context, masked, source)) return;
  const u64* word = &mailbox(args, args.context.me, source).combined;
  bool left;
  u64 seen;
  u32 looks = 0;
  const bool arrived = await_peer<kBacksOff>(args.context, source, [&] {
    left = peer_left(args, source);
    // Pairs with the flags in push.h.
    return gpu::poll(word, [&](u64 now) { return has_begun(seen = now, flag); }) || left ||
           (++looks % kLooksPerCheck == 0 && withholds(args, shared.failure, source, flag));
  });
  shared.pushed[source] = seen & kResultsPushed;
  if (!arrived || left) shared.failure.suspect(source);
}

// The bytes of one token's output that a wave sums at a time.
struct Stretch {
  MOESHMEM_DEVICE Stretch(const CombineArgs& args, u32 index)
      : token(index / args.sum.count), begin((index - token * args.sum.count) * args.sum.bytes) {}
  u32 token, begin;
};

// stretch and term are the wave's first.
template <bool kExpert, bool kPacked>
MOESHMEM_DEVICE void sum_results(const CombineArgs& args, CombineShared& shared, Tile& tile,
                                 Stretch stretch, Term term) {
  if (!kPacked) gpu::bulk_fence_global();
  for (u32 index = gpu::grid_wave_id(), ticket = index; stretch.token < args.tokens;) {
    const u32 bytes = args.shape.output_bytes, begin = stretch.begin,
              end = gpu::min(begin + args.sum.bytes, bytes);
    u8* out = args.out + u64{stretch.token} * bytes;
    index = gpu::grid_waves() + (args.shares_out ? gpu::shuffle(ticket, 0) : index);
    const bool last = index >= args.tokens * args.sum.count;
    // Some multiprocessors get more of the memory's rate, so waves take their third and later
    // stretches as they come to them. The add orders nothing, and pairs with the reset in combine.
    if (args.shares_out && !last && Wave{}.leads())
      ticket = gpu::grid_waves() + gpu::fetch_add_relaxed(&args.lane.state->sums_taken, 1u);
    LoadedListing<kExpert> next;
    if (!last) {
      stretch = Stretch(args, index);
      next = LoadedListing<kExpert>(args, stretch.token);
    }
    if (kPacked) {
      sum_packed_rows<kExpert>(term, bytes / 2, begin / 2, end / 2, out);
    } else if (gpu::kHasBulkCopy && args.direct) {
      sum_rows_directly<kExpert>(term, begin, end, out);
    } else {
      sum_rows<kExpert>(tile, term, begin, end, out, args.evict);
    }
    if (last) break;
    term = Whereabouts<kExpert>(args, shared, stretch.token, next).term(shared);
  }
}

// A peer that has timed out may have overwritten rows that the sum pulled. None can have, so
// soon after this PE's own flag. Each wave calls after its last sum.
MOESHMEM_DEVICE void check_peers_stayed(const CombineArgs& args, CombineShared& shared, u64 start,
                                        u64 masked) {
  constexpr u64 kShorterThanAnyWaitNs = 100000;
  const bool slow = gpu::ballot(gpu::now_ns() - start > kShorterThanAnyWaitNs);
  if ((args.phases & kPhaseSend) && !slow) return;
  gpu::sync_wave();
  for (u32 source = gpu::lane_id(); source < args.context.pes; source += gpu::kWave) {
    if (!shared.pushed[source] && is_live(args.context, masked, source) && peer_left(args, source))
      shared.failure.suspect(source);
  }
}

// The last threads of a workgroup have no flags to wait for, so they keep the books.
template <bool kPushes>
MOESHMEM_DEVICE void record_combine(const CombineArgs& args, u32 round) {
  LaneState& state = *args.lane.state;
  const u32 pe = gpu::block_size() - 1 - gpu::thread_id();
  if (pe == 0 && may_advance(state)) {
    state.round = round;
    if (kPushes) state.taken = 0;
  }
  if (!kPushes && gpu::block_id() == 0 && pe < args.context.pes)
    count_stores(args.context, pe, u64{state.owed[pe]} * args.shape.result_bytes);
}

// Says why the lane cannot combine, or 0.
MOESHMEM_DEVICE u32 refusal(const CombineArgs& args) {
  const LaneState& state = *args.lane.state;
  const u32 broken = state.broken, pending = state.pending, is_void = state.is_void;
  const u32 form = state.form;
  // One test of them all, or each load would wait for the one before it.
  if (!(broken | pending | is_void | (form ^ form_of(args)))) return 0;
  return broken ? kFaultBroken : is_void && !pending ? kFaultBatchFailed : kFaultOrder;
}

// Without kPushes the launch's own results are all pulled.
template <bool kExpert, bool kPushes, bool kPackets = false, bool kPacked = false>
MOESHMEM_DEVICE void combine(const CombineArgs& args, CombineShared& shared, u8* tiles) {
  Failure& failure = shared.failure;
  const u32 pe = gpu::thread_id();
  if (pe == 0) failure.clear(), shared.needed_rows = 0, shared.changed_id = kNone;
  if (pe < kMaxNearPEs) shared.pushed[pe] = false;
  Tile tile(tiles);
  const Stretch stretch(args, gpu::grid_wave_id());
  gpu::sync_block();
  gpu::pdl_wait();
  const bool sends = args.phases & kPhaseSend, receives = args.phases & kPhaseReceive;
  ResultSender<kExpert, kPackets> sender(args, shared);
  if (kPushes && sends) sender.choose_paths();
  const LoadedListing<kExpert> listing(args, receives ? stretch.token : kNone);
  LaneState& state = *args.lane.state;
  const u64 start = gpu::now_ns(), epoch = state.epoch, masked = state.masked;
  const u32 last_round = state.round, fault = refusal(args);
  const u32 round = (last_round + sends) % (1 << kRoundBits);
  const u64 flag = combine_flag(epoch, round);
  if (fault) failure.raise(fault, args.context.me);
  if (sends && kPushes) {
    sender.run(tile, flag, masked, fault);
    if (!gpu::ballot(failure.raised())) record_combine<true>(args, round);
  } else if (sends && !fault && gpu::block_id() == 0 && is_live(args.context, masked, pe)) {
    announce_results(args, pe, flag);
  }

  const Whereabouts<kExpert> first(args, shared, stretch.token,
                                   fault ? LoadedListing<kExpert>() : listing);
  if (args.phases != kPhaseSend && !(kPushes ? gpu::ballot(failure.raised()) : fault))
    await_results<kPushes>(args, shared, flag, masked);
  if (!failure.agreed()) {
    gpu::pdl_trigger();
    if (sends && !kPushes) record_combine<false>(args, round);
    if (receives) {
      if (gpu::thread_id() == 0 && gpu::block_id() == 0) state.combined = 1;
      sum_results<kExpert, kPacked>(args, shared, tile, stretch, first.term(shared));
      check_peers_stayed(args, shared, start, masked);
    }
  }
  if (failure.conclude(args, shared.needed_rows)) {
    if (receives) fill_with_nan(args);
    if (pe == 0) void_if_failed(args, failure, round);
  } else if (kExpert && pe == 0 && shared.changed_id != kNone) {
    report_changed_id(args, shared.changed_id);
  }
  if (args.shares_out && pe == 0 && last_workgroup(&state.sums_done)) state.sums_taken = 0;
}

}  // namespace moeshmem
