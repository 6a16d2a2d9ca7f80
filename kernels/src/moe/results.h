// A result stays where its expert wrote it and is pulled, or is pushed to the inbox of its token's
// PE.
#pragma once

#include "topk.h"

namespace moeshmem {

MOESHMEM_DEVICE u8* pulled_result(const CombineArgs& args, u32 pe, u64 row) {
  return heap_at(args.context, pe, args.slot.results) + row * args.format.row_bytes;
}

MOESHMEM_DEVICE u8* own_result(const CombineArgs& args, u64 row) {
  return pulled_result(args, args.context.me, row);
}

// Returns a row of what source has pushed to the PE `on`.
MOESHMEM_DEVICE u8* pushed_result(const CombineArgs& args, u32 on, u32 source, u64 row = 0) {
  return heap_at(args.context, on, args.slot.inbox) + source * args.slot.inbox_stride +
         row * args.format.inbox_bytes;
}

// The rows at which a route's result lies on its PE, and would lie in the inbox.
struct ResultRows {
  u32 pe, pulled, pushed;
};

// The route is source's. By expert, first_rows has that source's first row at each expert.
MOESHMEM_DEVICE ResultRows locate_result(const CombineArgs& args, bool by_expert, u32 route,
                                         u32 source, const u32* first_rows) {
  const u32 target = route_target(route), index = route_index(route);
  const u32 first = by_expert ? first_rows[target] : source * args.shape.max_tokens;
  const u32 first_in_inbox = by_expert ? args.slot.first_inbox_rows[target] : 0;
  return {pe_of_target(args.shape, by_expert, target), first + index, first_in_inbox + index};
}

// Returns the slot's row for the index-th result that goes back to source. The whole wave calls.
MOESHMEM_DEVICE u32 row_of_result(const CombineArgs& args, bool by_expert, u32 source, u32 index) {
  if (!by_expert) return source * args.shape.max_tokens + index;
  const u32 share = expert_share(args.shape, args.context.me);
#pragma unroll 1
  for (u32 base = 0, passed = 0; base < share; base += gpu::kWave) {
    const u32 local = base + gpu::lane_id(), at = source * share + gpu::min(local, share - 1);
    const u32 first = args.slot.source_rows[at], rows = args.slot.source_lens[at];
    const u32 within = index - gpu::running_sum(local < share ? rows : 0, passed);
    if (index < passed)
      return gpu::shuffle(first + within, gpu::first_bit(gpu::ballot(within < rows)));
  }
  return 0;
}

// This stands for a choice whose id has changed since the dispatch. Its weight is NaN.
constexpr u32 kChangedRoute = kNoRoute - 1;

// Lane k has a token's k-th route.
struct WeightedRoute {
  u32 route = kNoRoute;
  float weight = 0;
};

// Moves the routes down over any padding between them.
MOESHMEM_DEVICE WeightedRoute close_gaps(WeightedRoute own) {
  gpu::LaneMask listed = gpu::ballot(own.route != kNoRoute);
  if ((listed & (listed + 1)) == 0) return own;
#pragma unroll 1
  for (u32 lower = gpu::lane_id(); lower && listed; --lower) listed &= listed - 1;
  const u32 from = listed ? gpu::first_bit(listed) : 0, route = gpu::shuffle(own.route, from);
  return {listed ? route : kNoRoute, gpu::shuffle(own.weight, from)};
}

// A token's routes and weights, less the choices that the caller has dropped. They are loaded well
// before they are used, and nothing looks at them until then, so that the loads overlap other work.
template <bool kExpert>
class LoadedRoutes {
 public:
  LoadedRoutes() = default;
  MOESHMEM_DEVICE LoadedRoutes(const CombineArgs& args, u32 token) {
    const u32 at = token * args.choices + gpu::lane_id();
    if (token >= args.tokens || gpu::lane_id() >= args.choices) return;
    loaded_.route = args.slot.routes[at];
    if (kExpert) loaded_.weight = args.weights[at];
    if (kExpert && args.ids.words) id_ = load_id(args.ids, at);
  }

  // The whole wave calls. A lane whose id has changed calls changed().
  template <class Changed>
  MOESHMEM_DEVICE WeightedRoute terms(const CombineArgs& args, Changed changed) const {
    if (!kExpert) return loaded_;
    WeightedRoute own = loaded_;
    // The shift keeps the sign, so that padding matches no route.
    const i64 id = id_.value(args.ids), sent = static_cast<i32>(own.route) >> kRouteBits;
    if (args.ids.words && id != sent) {
      if (id < 0) {
        own.route = kNoRoute;
      } else if (!may_differ(args, id)) {
        own = {kChangedRoute, __builtin_nanf("")};
        changed();
      }
    }
    return close_gaps(own);
  }

 private:
  // A choice with no route may have lost its expert to an excluded PE.
  MOESHMEM_DEVICE bool may_differ(const CombineArgs& args, i64 id) const {
    if (loaded_.route != kNoRoute) return args.indirect;
    return args.shape.maskable &&
           (args.indirect ||
            (id < args.shape.experts && is_lacking(*args.slot.state, owner_of(args.shape, id))));
  }

  WeightedRoute loaded_;
  RawId id_ = {kNone, kNone};
};

MOESHMEM_DEVICE void report_changed_id(const CombineArgs& args, u32 index) {
  report(args.fault_sink, kFaultChangedID, args.context.me, index / args.choices,
         load_id(args.ids, index).value(args.ids));
}

}  // namespace moeshmem
