// Passes that save a batch's routing, and make a lane ready to combine a batch again.
// Each is one workgroup. dispatch/routing.go draws a saved routing.
#pragma once

#include "failure.h"

namespace moeshmem {

MOESHMEM_DEVICE u8* saved_routes(const PassArgs& args) {
  return args.table + kRoutingHeader + args.kept_bytes;
}

// Routes from an earlier generation may lead to a masked PE.
MOESHMEM_DEVICE u64 stamp_of(const PassArgs& args) {
  return args.stamp ^ args.lane.state->generation << 32;
}

MOESHMEM_DEVICE bool is_saved_routing(const PassArgs& args) {
  return args.table && *reinterpret_cast<const u64*>(args.table) == stamp_of(args);
}

// Calls copy(the lane's, the saved, bytes) for each part of a routing.
template <class Copy>
MOESHMEM_DEVICE void each_routing_part(const PassArgs& args, Copy copy) {
  const u32 listed = args.tokens * args.shape.choices * 4;
#pragma unroll 1
  for (u32 part = 0; part < 2 + args.by_expert; ++part) {
    void* const lanes = part == 0   ? static_cast<void*>(&args.lane.state->origin)
                        : part == 1 ? static_cast<void*>(args.lane.routes)
                                    : args.lane.weights;
    copy(static_cast<u8*>(lanes),
         part ? saved_routes(args) + (part - 1) * listed : args.table + kRoutingHeader,
         part ? listed : args.kept_bytes);
  }
}

MOESHMEM_DEVICE void save_routing(const PassArgs& args) {
  const LaneState& state = *args.lane.state;
  const bool whole = !state.broken && !state.pending && state.form == form_of(args);
  each_routing_part(
      args, [](const u8* lanes, u8* saved, u32 bytes) { Workgroup{}.copy(saved, lanes, bytes); });
  if (Workgroup{}.leads()) *reinterpret_cast<u64*>(args.table) = whole ? stamp_of(args) : 0;
}

// Every PE names the batch that it will combine next. That also shows that it has
// finished its earlier combines, so nobody is reading this PE's results.
MOESHMEM_DEVICE void meet(const PassArgs& args, MultinodeFailure& failure, u32& odd_one) {
  constexpr u64 kOriginMask = (u64{1} << kOriginBits) - 1;
  LaneState& state = *args.lane.state;
  const u32 me = args.context.me, meeting = state.meetings + 1;
  const bool resumes = args.op == kPassResume, usable = !resumes || is_saved_routing(args);
  const u64 origin = !usable   ? 0
                     : resumes ? *reinterpret_cast<const u64*>(args.table + kRoutingHeader)
                               : state.origin - 1;
  // A PE that is a round ahead has left a flag that would pass for the next.
  const u64 round = u64{state.round} << (kOriginBits - kRoundBits);
  const u64 mine = u64{meeting} << kOriginBits | ((origin ^ round) & kOriginMask);
  if (Workgroup{}.leads()) odd_one = kNone;
  if (state.broken || state.pending) failure.raise(state.broken ? kFaultBroken : kFaultOrder, me);
  if (failure.agreed()) return;

  // Words alternate, as a PE can be one meeting ahead. The store pairs with the load.
  gpu::fence_system();
  each_in_workgroup(args.context.pes, [&](u32 pe) {
    if (!is_masked(state, pe))
      tell<true>(args.context, pe, &mailbox(args, me, me).met[meeting % 2], mine);
  });
  each_in_workgroup(args.context.pes, [&](u32 pe) {
    if (is_masked(state, pe)) return;
    u64 theirs;
    const bool arrived = spin_for_peer(args.context, pe, [&] {
      return gpu::poll(&mailbox(args, me, pe).met[meeting % 2],
                       [&](u64 seen) { return ((theirs = seen) ^ mine) >> kOriginBits == 0; });
    });
    if (!arrived) failure.suspect(pe);
    if (theirs != mine) __atomic_fetch_min(&odd_one, pe, __ATOMIC_RELAXED);
  });
  if (failure.agreed()) return;

  if (resumes && usable) {
    each_routing_part(
        args, [](u8* lanes, const u8* saved, u32 bytes) { Workgroup{}.copy(lanes, saved, bytes); });
  }
  gpu::sync_block();
  if (!Workgroup{}.leads()) return;
  state.meetings = meeting;
  if (usable && odd_one == kNone) return;
  state.is_void = 1;
  if (!args.refused)
    report(args.fault_sink, usable ? kFaultMixed : kFaultRouting, usable ? odd_one : me);
}

}  // namespace moeshmem
