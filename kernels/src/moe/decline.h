// How a combine fails without breaking its lane. A PE whose results are refused declines the round:
// it takes its turn, and says that it will send nothing. The batch is then void on every PE.
#pragma once

#include "failure.h"

namespace moeshmem {

// Says whether source has declined the round that has this flag, and finds whose results were
// refused.
template <class Args>
MOESHMEM_DEVICE bool has_declined(const Args& args, u32 source, u64 flag, u32& origin) {
  // Pairs with void_batch. It hands nothing over, so it needs no order.
  const u64 rest = gpu::load_relaxed(&mailbox(args, args.context.me, source).declined) ^ flag;
  origin = rest;
  return rest < kMaxPEs;
}

// One thread of each workgroup calls. The last voids the batch, as the others have read the state
// by then. Unless origin is kNone, it also declines the round.
template <bool kMultinode, class Args>
MOESHMEM_DEVICE void void_batch(const Args& args, u32 round, u32 origin) {
  LaneState& state = *args.lane.state;
  if (!last_to_arrive(&state.voiding, gpu::grid_size())) return;
  state.round = round % (1 << kRoundBits);
  state.is_void = state.returning = 1;
  // Only some workgroups may have kept the books.
  state.tickets = state.taken = 0;
  const u32 me = args.context.me;
  if (origin != kNone) {
    tell_all<kMultinode>(args, &mailbox(args, me, me).declined,
                         combine_flag(state.epoch, state.round) | origin);
  }
}

// One thread of each workgroup calls, once a launch that belongs to a combine has concluded.
template <bool kMultinode, class Args>
MOESHMEM_DEVICE void void_if_failed(const Args& args, const FailureIn<kMultinode>& failure,
                                    u32 round) {
  if (failure.voids_batch(args.context))
    void_batch<kMultinode>(args, round, failure.fault() == kFaultSkipped ? kNone : failure.pe());
}

// One workgroup calls, in place of a combine that the host refused.
MOESHMEM_DEVICE void decline(const PassArgs& args) {
  const LaneState& state = *args.lane.state;
  if (gpu::thread_id() == 0 && !state.broken && !state.pending && !state.is_void)
    void_batch<true>(args, state.round + 1, args.context.me);
}

}  // namespace moeshmem
