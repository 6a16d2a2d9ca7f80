// Sending in the expert layout. Lane k stores a piece for the token's k-th
// expert, unless an earlier one is on the same PE.
#pragma once

#include "loader.h"
#include "runs.h"

namespace moeshmem {

// One lane's view of its token's k-th expert.
struct Choice {
  template <class Places>
  MOESHMEM_DEVICE Choice(const DispatchArgs& args, const Places& places, u32 token, u32 id)
      : expert(id < kBadId ? id : kNone),
        place(expert == kNone ? 0 : places.place_at_expert(token, expert)),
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

  u32 expert, place, pe;
  bool leads;     // no earlier choice is on this PE
  bool distinct;  // nor has any this expert
};

// One lane's part of what a token's PEs and its combine must know: that of its k-th choice.
struct Description {
  MOESHMEM_DEVICE Description() {}
  MOESHMEM_DEVICE Description(const Choice& choice, u32 slot, float weight)
      : route(choice.route()),
        pe(choice.distinct ? choice.pe : kNone),
        slot(slot),
        weight(weight) {}

  // Tells each PE which of its rows want the token, and keeps the routes and weights.
  template <bool kPackets>
  MOESHMEM_DEVICE void send(const Runs<kPackets>& runs, u32 token) const {
    const Lane& lane = runs.args.lane;
    const u32 top_k = runs.args.shape.top_k, k = gpu::lane_id();
#pragma unroll 1
    for (gpu::LaneMask rest = gpu::ballot(pe != kNone); rest;) {
      const u32 first = gpu::first_bit(rest), to = gpu::shuffle(pe, first);
      const u32 row = gpu::shuffle(slot, first);
      if (k < top_k)
        runs.landing_words(to, lane.land_ids, row, top_k)[k] = pe == to ? route : kNoRoute;
      if (k == 0 && lane.land_tokens) *runs.landing_words(to, lane.land_tokens, row, 1) = token;
      rest &= ~gpu::ballot(pe == to);
    }
    if (k >= top_k) return;
    lane.routes[token * top_k + k] = route;
    lane.weights[token * top_k + k] = weight;
  }

  u32 route = kNoRoute;
  u32 pe = kNone;  // none for padding, and for an expert that an earlier choice has named
  u32 slot = 0;    // of the token's row there, in the first lane that has that PE
  float weight = 0;
};

// If direct, a row that needs no packets goes straight to its first expert.
// Places is a Span or a SmallBatch. With kDescribes, a row's first piece brings its routes.
template <bool kDescribes, bool kPackets, class Places>
MOESHMEM_DEVICE bool send_by_expert(const Runs<kPackets>& runs, const Places& places,
                                    PieceLoader<true>& loader, Tile& tile, bool direct) {
  const DispatchArgs& args = runs.args;
  const Choice choice(args, places, loader.token, loader.id.expert(args.ids, args.shape.experts));
  u32 slot = 0;
  Destination to;
  if (choice.leads) {
    slot = places.place(loader.token, choice.pe);
    to = runs.landing(choice.pe, slot);
  }
  // No link lies before this PE's own experts, so each gets its row at once.
  if (direct && (choice.leads || (choice.distinct && choice.pe == args.context.me)) &&
      !runs.staged(choice.pe)) {
    const u64 row = runs.shared.first_row.of_mine[choice.expert] + choice.place;
    u8* heap = row < args.shape.capacity ? runs.shared.heaps[choice.pe] : nullptr;
    to.row = heap ? heap + args.lane.rows + row * args.shape.row_bytes : nullptr;
    // Scales that the receiver lays out would cross the link a word at a time, so they land.
    if (!args.scale_layout.block_rows)
      to.scales = heap ? heap + args.lane.scales + row * args.shape.scale_bytes : nullptr;
  }
  loader.finish();
  loader.store(to.row, to.scales);
  if (kDescribes && loader.piece == 0)
    Description(choice, slot, loader.weight).send(runs, loader.token);
  return runs.stored(tile, choice.leads, choice.pe, slot);
}

}  // namespace moeshmem
