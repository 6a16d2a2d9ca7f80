// Sending in the expert layout. Lane k stores a piece for the token's k-th
// expert, unless an earlier one is on the same PE.
#pragma once

#include "loader.h"
#include "runs.h"

namespace moeshmem {

// One lane's view of its token's k-th expert.
struct Choice {
  MOESHMEM_DEVICE Choice(const DispatchArgs& args, u32 token, u32 id)
      : at(token * args.shape.top_k + gpu::lane_id()),
        expert(id < kBadId ? id : kNone),
        place(expert == kNone ? 0 : args.lane.places[at]),
        pe(expert == kNone ? kNone : owner_of(args.shape, expert)),
        leads(first_to_hold(pe)),
        distinct(first_to_hold(expert)) {}

  // The whole wave calls.
  MOESHMEM_DEVICE static bool first_to_hold(u32 value) {
    return gpu::first_bit(gpu::same_lanes(value)) == gpu::lane_id() && value != kNone;
  }

  MOESHMEM_DEVICE u32 route() const {
    return expert == kNone ? kNoRoute : make_route(expert, place);
  }

  u32 at, expert, place, pe;
  bool leads;     // no earlier choice is on this PE
  bool distinct;  // nor has any this expert
};

// Stores as many of four words as are left of a row of count.
MOESHMEM_DEVICE void store_words(u32* row, u32 first, u32 count, Vec16 words) {
  if (count % 4 == 0) {
    *reinterpret_cast<Vec16*>(row + first) = words;
    return;
  }
#pragma unroll
  for (u32 i = 0; i < 4; ++i) {
    if (first + i < count) row[first + i] = words[i];
  }
}

// Each leading lane tells its PE which of the rows there want the token.
template <bool kPackets>
MOESHMEM_DEVICE void send_routes(const Runs<kPackets>& runs, const Choice& choice, u32 token,
                                 u32 slot) {
  const Lane& lane = runs.args.lane;
  const u32 top_k = runs.args.shape.top_k, pe = choice.leads ? choice.pe : 0;
  const u32 route = choice.distinct ? choice.route() : kNoRoute;
  u32* routes = runs.landing_words(pe, lane.land_ids, slot, top_k);
#pragma unroll 1
  for (u32 first = 0; first < top_k; first += 4) {
    Vec16 some;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      some[i] = gpu::shuffle(route, first + i);
      if (gpu::shuffle(choice.pe, first + i) != pe) some[i] = kNoRoute;
    }
    if (choice.leads) store_words(routes, first, top_k, some);
  }
  if (choice.leads && lane.land_tokens) *runs.landing_words(pe, lane.land_tokens, slot, 1) = token;
}

// If direct, a row that needs no packets goes straight to its first expert.
template <bool kPackets>
MOESHMEM_DEVICE bool send_by_expert(const Runs<kPackets>& runs, const Span& span,
                                    PieceLoader<true>& loader, Tile& tile, bool direct) {
  const DispatchArgs& args = runs.args;
  const Choice choice(args, loader.token, loader.id.expert(args.ids, args.shape.experts));
  loader.finish();
  u32 slot = 0;
  Destination to;
  // No link lies before this PE's own experts, so each gets its row at once.
  if (choice.leads ||
      (choice.distinct && direct && choice.pe == args.context.me && !runs.staged(choice.pe))) {
    slot = span.place(loader.token, choice.pe);
    if (!direct || runs.staged(choice.pe)) {
      to = runs.landing(choice.pe, slot);
    } else if (const u64 row = runs.shared.first_row.of_mine[choice.expert] + choice.place;
               row < args.shape.capacity) {
      u8* heap = runs.shared.heaps[choice.pe];
      to = {heap + args.lane.rows + row * args.shape.row_bytes,
            heap + args.lane.scales + row * args.shape.scale_bytes};
    }
  }
  loader.store(to.row, to.scales);
  if (loader.piece == 0) {
    send_routes(runs, choice, loader.token, slot);
    if (gpu::lane_id() < args.shape.top_k) {
      args.lane.routes[choice.at] = choice.route();
      args.lane.weights[choice.at] = loader.weight;
    }
  }
  return runs.stored(tile, choice.leads, choice.pe, slot);
}

}  // namespace moeshmem
