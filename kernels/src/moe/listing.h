// A token's routes and weights as a combine reads them, less the choices that the caller dropped.
#pragma once

#include "ids.h"

namespace moeshmem {

// Stands for a choice whose id has changed since the dispatch. Its weight is NaN.
constexpr u32 kChangedRoute = kNoRoute - 1;

// Lane k has a token's k-th route.
struct Listing {
  u32 route = kNoRoute;
  float weight = 0;
};

// Moves the routes down over any padding between them.
MOESHMEM_DEVICE Listing close_gaps(Listing listing) {
  gpu::LaneMask listed = gpu::ballot(listing.route != kNoRoute);
  if ((listed & (listed + 1)) == 0) return listing;
#pragma unroll 1
  for (u32 lower = gpu::lane_id(); lower && listed; --lower) listed &= listed - 1;
  const u32 from = listed ? gpu::first_bit(listed) : 0, route = gpu::shuffle(listing.route, from);
  return {listed ? route : kNoRoute, gpu::shuffle(listing.weight, from)};
}

// A listing is loaded well before it is used, so nothing looks at it until then.
template <bool kExpert>
class LoadedListing {
 public:
  LoadedListing() = default;
  MOESHMEM_DEVICE LoadedListing(const CombineArgs& args, u32 token) {
    const u32 at = token * args.shape.choices + gpu::lane_id();
    if (token >= args.tokens || gpu::lane_id() >= args.shape.choices) return;
    listing_.route = args.lane.routes[at];
    if (kExpert) listing_.weight = args.weights[at];
    if (kExpert && args.ids.words) id_ = load_id(args.ids, at);
  }

  // The whole wave calls. A lane whose id has changed calls changed().
  template <class Changed>
  MOESHMEM_DEVICE Listing terms(const CombineArgs& args, Changed changed) const {
    if (!kExpert) return listing_;
    Listing listing = listing_;
    // The shift keeps the sign, so that padding matches no route.
    const i64 id = id_.value(args.ids), sent = static_cast<i32>(listing.route) >> kRouteBits;
    if (args.ids.words && id != sent) {
      if (id < 0) {
        listing.route = kNoRoute;
      } else if (!may_differ(args, id)) {
        listing = {kChangedRoute, __builtin_nanf("")};
        changed();
      }
    }
    return close_gaps(listing);
  }

 private:
  // A choice with no route may have lost its expert to a mask.
  MOESHMEM_DEVICE bool may_differ(const CombineArgs& args, i64 id) const {
    if (listing_.route != kNoRoute) return args.indirect;
    return args.shape.maskable &&
           (args.indirect ||
            (id < args.shape.experts && is_masked(*args.lane.state, owner_of(args.shape, id))));
  }

  Listing listing_;
  RawId id_ = {kNone, kNone};
};

MOESHMEM_DEVICE void report_changed_id(const CombineArgs& args, u32 index) {
  report(args.fault_sink, kFaultChangedID, args.context.me, index / args.shape.choices,
         load_id(args.ids, index).value(args.ids));
}

}  // namespace moeshmem
