// Takes the results that will not come out of a combine's sums, and tells the host which they are.
#pragma once

#include "elastic.h"
#include "topk.h"

namespace moeshmem {

// Returns a bit for each of a token's choices that lacks its expert, and drops their routes.
MOESHMEM_DEVICE u32 drop_lacking_routes(const CombineArgs& args, u32 token) {
  const Shape& shape = args.shape;
  const SlotState& state = *args.slot.state;
  const u32 first = token * args.choices;
  u32* routes = args.slot.routes + first;
  u32 lost = 0, kept = 0;
#pragma unroll 1
  for (u32 k = 0; k < args.choices; ++k) {
    const u32 expert = args.slot.chosen[first + k], route = routes[k];
    const bool wanted = !args.ids.words || load_id(args.ids, first + k).value(args.ids) >= 0;
    if (wanted && expert < shape.experts && is_lacking(state, owner_of(shape, expert)))
      lost |= 1u << k;
    if (route == kNoRoute) continue;
    routes[k] = kNoRoute;
    // By expert a route stays beside its weight. By rank the list has no gaps.
    if (!is_lacking(state, pe_of_target(shape, shape.by_expert, route_target(route))))
      routes[shape.by_expert ? k : kept++] = route;
  }
  return lost;
}

// One workgroup calls, after the wait for results. returned(pe) says whether a live PE has any.
template <class Returned>
MOESHMEM_DEVICE void report_losses(const CombineArgs& args, Returned returned) {
  static MOESHMEM_SHARED u32 halves[2 * kSetWords];
  SlotState& state = *args.slot.state;
  each_in_workgroup(2 * kSetWords, [&](u32 i) { halves[i] = 0; });
  gpu::sync_block();
  each_in_workgroup(args.context.pes, [&](u32 pe) {
    // It orders nothing: a barrier follows.
    if (is_excluded(state, pe) || !returned(pe))
      __atomic_fetch_or(&halves[pe / 32], 1u << pe % 32, __ATOMIC_RELAXED);
  });
  gpu::sync_block();
  each_in_workgroup(
      kSetWords, [&](u32 i) { state.lacking[i] = u64{halves[2 * i + 1]} << 32 | halves[2 * i]; });
  gpu::sync_block();
  u32 tokens = 0;
  each_in_workgroup(args.tokens, [&](u32 token) {
    const u32 lost = drop_lacking_routes(args, token);
    if (lost) gpu::store_relaxed(&args.slot.losses[1 + token], lost), ++tokens;
  });
  if (!tokens) return;
  // The add orders nothing, as the host reads the count only between kernels.
  gpu::add_relaxed(&state.dropped, tokens);
  gpu::store_release(args.slot.losses, 1u);  // pairs with the first swap in Exchange.Losses
}

}  // namespace moeshmem
