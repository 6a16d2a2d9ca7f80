// A combine is return and reduce. Within a machine one launch returns a batch's results, sums those
// that come back, or does both.
#pragma once

#include "reduce.h"
#include "return_direct.h"

namespace moeshmem {

// The two places where a result may be. Both are worked out before the wait, because only
// its PE's flag says which holds it.
template <bool kExpert>
class ResultAddresses {
 public:
  MOESHMEM_DEVICE ResultAddresses(const CombineArgs& args, CombineShared& shared, u32 token,
                                  const LoadedRoutes<kExpert>& routes) {
    const auto [route, weight] = routes.terms(args, [&] {
      // It orders nothing: a barrier follows.
      __atomic_fetch_min(&shared.changed_id, token * args.choices + gpu::lane_id(),
                         __ATOMIC_RELAXED);
    });
    weight_ = weight;
    if (kExpert && route == kChangedRoute) pulled_ = pushed_ = own_result(args, 0);
    if (route >= kChangedRoute) return;
    const u32 me = args.context.me;
    const ResultRows rows = locate_result(args, kExpert, route, me, args.slot.first_rows);
    pe_ = rows.pe;
    pulled_ = pulled_result(args, pe_, rows.pulled);
    pushed_ = pushed_result(args, me, pe_, rows.pushed);
  }

  MOESHMEM_DEVICE Term term(const CombineShared& shared) const {
    return {shared.pushed[pe_] ? pushed_ : pulled_, weight_};
  }

 private:
  const u8 *pulled_ = nullptr, *pushed_ = nullptr;
  u32 pe_ = 0;
  float weight_ = 0;
};

// Checks for a peer that is out of step are rare, so that they do not delay a short wait.
constexpr u32 kPollsPerWithholding = 64;

// Raises a fault, and says so, if source will never send the round that has this flag.
MOESHMEM_DEVICE bool withholds(const CombineArgs& args, Failure& failure, u32 source, u64 flag) {
  // Pairs with the store in dispatch. It hands nothing over, so it needs no order.
  const u64 released = gpu::load_relaxed(&mailbox(args, args.context.me, source).released);
  // The source has begun its next dispatch, and did so after fewer rounds.
  const bool skipped = releases(released, args.slot.state->epoch + 1) &&
                       (released - (flag >> kRoundShift)) >> (kRoundBits - 1) & 1;
  u32 at_fault;
  const bool declined = has_declined(args, source, flag, at_fault);
  if (declined || skipped)
    failure.raise_if_first(declined ? kFaultDeclined : kFaultSkipped, declined ? at_fault : source);
  return declined || skipped;
}

// Thread p waits for PE p.
template <bool kBacksOff>
MOESHMEM_DEVICE void await_results(const CombineArgs& args, CombineShared& shared, u64 flag,
                                   u64 excluded) {
  const u32 source = gpu::thread_id();
  if (!is_live(args.context, excluded, source)) return;
  const u64* word = &mailbox(args, args.context.me, source).combined;
  bool aborted;
  u64 seen;
  u32 polls = 0;
  const bool arrived = await_peer<kBacksOff>(args.context, source, [&] {
    aborted = abort_word_of(args, source);
    // Pairs with the flags in return_direct.h.
    return gpu::poll(word, [&](u64 now) { return has_begun(seen = now, flag); }) || aborted ||
           (++polls % kPollsPerWithholding == 0 && withholds(args, shared.failure, source, flag));
  });
  shared.pushed[source] = seen & kResultsPushed;
  if (!arrived || aborted) shared.failure.suspect(source);
}

// What a combine's sums are made from, and into.
enum class Sum { kPlain, kOfFP8, kBiased };

// Each wave sums its slices. It is given its first slice and that slice's term.
template <bool kExpert, Sum kSum>
MOESHMEM_DEVICE void reduce(const CombineArgs& args, CombineShared& shared, Tile& tile, Slice slice,
                            Term term) {
  if (kSum == Sum::kPlain) gpu::bulk_fence_global();
  for (u32 index = gpu::grid_wave_id(), ticket = index; slice.token < args.tokens;) {
    const u32 bytes = args.format.output_bytes, begin = slice.begin,
              end = gpu::min(begin + args.sum.bytes, bytes);
    u8* out = args.out + u64{slice.token} * bytes;
    index = gpu::grid_waves() + (args.shares_out ? gpu::shuffle(ticket, 0) : index);
    const bool last = index >= args.tokens * args.sum.count;
    // Some multiprocessors get more of the memory's rate, so waves take their third and later
    // slices as they come to them. The add orders nothing, and pairs with the reset in combine.
    if (args.shares_out && !last && Wave{}.leads())
      ticket = gpu::grid_waves() + gpu::fetch_add_relaxed(&args.slot.state->slices_taken, 1u);
    LoadedRoutes<kExpert> next;
    if (!last) {
      slice = Slice(args, index);
      next = LoadedRoutes<kExpert>(args, slice.token);
    }
    if (kSum == Sum::kOfFP8) {
      sum_packed_rows<kExpert>(term, bytes / 2, begin / 2, end / 2, out);
    } else if (kSum == Sum::kBiased) {
      sum_rows_directly<kExpert>(term, begin, end, BiasedOutput{args, u64(out - args.out)});
    } else if (gpu::kHasBulkCopy && args.direct) {
      sum_rows_directly<kExpert>(term, begin, end, PlainOutput{out});
    } else {
      sum_rows<kExpert>(tile, term, begin, end, out, args.evict);
    }
    if (last) break;
    term = ResultAddresses<kExpert>(args, shared, slice.token, next).term(shared);
  }
}

// Is check_for_aborts without its barrier, so each wave calls after its last sum. A peer aborts
// only after a long wait, so none can have done so shortly after this PE raised its own flag.
MOESHMEM_DEVICE void check_for_aborts_in_wave(const CombineArgs& args, CombineShared& shared,
                                              u64 start, u64 excluded) {
  constexpr u64 kShorterThanAnyWaitNs = 100000;
  const bool slow = gpu::ballot(gpu::now_ns() - start > kShorterThanAnyWaitNs);
  if ((args.phases & kPhaseSend) && !slow) return;
  gpu::sync_wave();
  for (u32 source = gpu::lane_id(); source < args.context.pes; source += gpu::kWave) {
    if (!shared.pushed[source] && is_live(args.context, excluded, source) &&
        abort_word_of(args, source))
      shared.failure.suspect(source);
  }
}

// The last threads of a workgroup have no flags to wait for, so they update the state.
template <bool kPushes>
MOESHMEM_DEVICE void record_combine(const CombineArgs& args, u32 round) {
  SlotState& state = *args.slot.state;
  const u32 pe = gpu::block_size() - 1 - gpu::thread_id();
  if (pe == 0 && may_advance(state)) {
    state.round = round;
    if (kPushes) state.taken = 0;
  }
  if (!kPushes && gpu::block_id() == 0 && pe < args.context.pes)
    count_stores(args.context, pe,
                 u64{args.slot.batch->receive_counts[pe]} * args.format.row_bytes);
}

// Returns the fault that keeps the slot from combining, or 0.
MOESHMEM_DEVICE u32 combine_fault(const CombineArgs& args) {
  const SlotState& state = *args.slot.state;
  const u32 broken = state.broken, pending = state.pending, failed = args.slot.batch->failed;
  const u32 shape = args.slot.batch->shape;
  // They are tested at once, or each load would wait for the one before it.
  if (!(broken | pending | failed | (shape ^ batch_shape_of(args)))) return 0;
  return broken ? kFaultBroken : failed && !pending ? kFaultBatchFailed : kFaultOrder;
}

// Results that no wave moves, as they are pulled from the slot.
struct PulledResults {
  MOESHMEM_DEVICE u32 fault(const CombineArgs& args) const { return combine_fault(args); }
  MOESHMEM_DEVICE void announce(const CombineArgs& args, u32 pe, u64 flag) const {
    announce_results(args, pe, flag);
  }
};

// Without kPushes, all of this PE's results are where unmoved says.
template <bool kExpert, bool kPushes, bool kPackets = false, Sum kSum = Sum::kPlain,
          class Unmoved = PulledResults>
MOESHMEM_DEVICE void combine(const CombineArgs& args, CombineShared& shared, u8* tiles,
                             Unmoved unmoved = {}) {
  Failure& failure = shared.failure;
  const u32 pe = gpu::thread_id();
  if (pe == 0) failure.clear(), shared.needed_rows = 0, shared.changed_id = kNone;
  if (pe < kMaxNearPEs) shared.pushed[pe] = false;
  Tile tile(tiles);
  const Slice slice(args, gpu::grid_wave_id());
  gpu::sync_block();
  gpu::pdl_wait();
  const bool sends = args.phases & kPhaseSend, receives = args.phases & kPhaseReceive;
  ResultSender<kExpert, kPackets> sender(args, shared);
  if (kPushes && sends) sender.choose_paths();
  const LoadedRoutes<kExpert> routes(args, receives ? slice.token : kNone);
  SlotState& state = *args.slot.state;
  const u64 start = gpu::now_ns(), epoch = state.epoch, excluded = state.excluded;
  const u32 last_round = state.round, fault = unmoved.fault(args);
  const u32 round = (last_round + sends) % (1 << kRoundBits);
  const u64 flag = combine_flag(epoch, round);
  if (fault) failure.raise(fault, args.context.me);
  if (sends && kPushes) {
    sender.run(tile, flag, excluded, fault, [](u32) { return true; });
    if (!gpu::ballot(failure.raised())) record_combine<true>(args, round);
  } else if (sends && !fault && gpu::block_id() == 0 && is_live(args.context, excluded, pe)) {
    unmoved.announce(args, pe, flag);
  }

  const ResultAddresses<kExpert> first(args, shared, slice.token,
                                       fault ? LoadedRoutes<kExpert>() : routes);
  if (args.phases != kPhaseSend && !(kPushes ? gpu::ballot(failure.raised()) : fault))
    await_results<kPushes>(args, shared, flag, excluded);
  if (!failure.agreed()) {
    gpu::pdl_trigger();
    if (sends && !kPushes) record_combine<false>(args, round);
    if (receives) {
      if (gpu::thread_id() == 0 && gpu::block_id() == 0) state.combined = args.shape.tag;
      reduce<kExpert, kSum>(args, shared, tile, slice, first.term(shared));
      check_for_aborts_in_wave(args, shared, start, excluded);
    }
  }
  if (failure.conclude(args, shared.needed_rows)) {
    if (receives) fill_with_nan(args);
    if (pe == 0) fail_batch_if_needed(args, failure, round);
  } else if (kExpert && pe == 0 && shared.changed_id != kNone) {
    report_changed_id(args, shared.changed_id);
  }
  if (args.shares_out && pe == 0 && last_workgroup(&state.sums_done)) state.slices_taken = 0;
}

}  // namespace moeshmem
