// Lists where each token goes, and so where its results will be, in the order that a combine adds
// them. By expert that is one route for each choice. By rank each PE is listed once, in PE order.
#pragma once

#include "segments.h"

namespace moeshmem {

// One lane's view of its token's k-th expert.
struct Choice {
  template <class Batch>
  MOESHMEM_DEVICE Choice(const DispatchArgs& args, const Batch& batch, u32 token, u32 id)
      : expert(id < kBadId ? id : kNone),
        index(expert == kNone ? 0 : batch.index_at_expert(token, expert)),
        pe(expert == kNone ? kNone : owner_of(args.shape, expert)),
        leads(first_to_hold(pe)),
        distinct(first_to_hold(expert)) {}

  // Says whether no lower lane has the value. The whole wave calls.
  MOESHMEM_DEVICE static bool first_to_hold(u32 value) {
    return gpu::first_bit(gpu::same_lanes(value)) == gpu::lane_id() && value != kNone;
  }

  MOESHMEM_DEVICE u32 route() const {
    return expert == kNone ? kNoRoute : make_route(expert, index);
  }

  u32 expert, index, pe;
  bool leads;     // no earlier choice is on this PE
  bool distinct;  // nor has any this expert
};

// A token's k-th id and weight. They are short, so they never go as packets.
struct Metadata {
  MOESHMEM_DEVICE void load(const DispatchArgs& args, u32 token, u32 k) {
    const u32 at = token * args.shape.top_k + k;
    if (k >= args.shape.top_k) return;
    if (args.shown_ids.words) id = args.shown_ids.words[at << args.shown_ids.wide];
    if (args.weights) weight = args.weights[at];
  }

  // A bad id fails the batch, but experts may run before the host knows that, so none is shown out
  // of range.
  MOESHMEM_DEVICE u32 shown_id(const Shape& shape) const { return id < shape.experts ? id : kNone; }

  template <bool kPackets>
  MOESHMEM_DEVICE void store(const Segments<kPackets>& segments, u32 token, u32 k, u32 pe,
                             u32 index) const {
    const RecvRegion& region = segments.args.region;
    const Shape& shape = segments.args.shape;
    if (k >= shape.top_k) return;
    segments.recv_words(pe, region.ids, index, shape.top_k)[k] = shown_id(shape);
    segments.recv_words(pe, region.weights, index, shape.top_k)[k] =
        __builtin_bit_cast(u32, weight);
    if (segments.args.shape.sources && k == 0)
      *segments.recv_words(pe, region.tokens, index, 1) = token;
  }

  u32 id = kNone;
  float weight = 1;
};

// Keeps a token's route at a position in its list, and by expert the weight beside it.
MOESHMEM_DEVICE void keep_route(const DispatchArgs& args, bool by_expert, u32 token, u32 position,
                                u32 route, float weight = 1) {
  if (position >= args.choices) return;
  args.slot.routes[token * args.choices + position] = route;
  if (by_expert) args.slot.weights[token * args.choices + position] = weight;
}

// What a token's PEs and its combine must know of one choice by expert. Lane k has the k-th.
struct ChoiceRoute {
  MOESHMEM_DEVICE ChoiceRoute() {}
  MOESHMEM_DEVICE ChoiceRoute(const Choice& choice, u32 index, float weight)
      : route(choice.route()),
        pe(choice.distinct ? choice.pe : kNone),
        index(index),
        weight(weight) {}

  // Tells each PE which of its rows want the token, and keeps the routes and weights.
  template <bool kPackets>
  MOESHMEM_DEVICE void send(const Segments<kPackets>& segments, u32 token) const {
    const RecvRegion& region = segments.args.region;
    const u32 listed = segments.args.shape.listed, k = gpu::lane_id();
#pragma unroll 1
    for (gpu::LaneMask rest = gpu::ballot(pe != kNone); rest;) {
      const u32 first = gpu::first_bit(rest), to = gpu::shuffle(pe, first);
      const u32 row = gpu::shuffle(index, first);
      if (k < listed)
        segments.recv_words(to, region.ids, row, listed)[k] = pe == to ? route : kNoRoute;
      if (k == 0 && segments.args.shape.sources)
        *segments.recv_words(to, region.tokens, row, 1) = token;
      rest &= ~gpu::ballot(pe == to);
    }
    keep_route(segments.args, true, token, k, route, weight);
  }

  u32 route = kNoRoute;
  u32 pe = kNone;  // none for padding, and for an expert that an earlier choice has named
  u32 index = 0;   // of the token's row there, in the first lane that has that PE
  float weight = 0;
};

// Lists the routes of a span by rank, and sends its ids and weights. Neighbouring lanes take a
// token's choices, and a wave neighbouring tokens, so that each store fills whole sectors.
template <bool kPackets>
MOESHMEM_DEVICE void route_by_rank(const Segments<kPackets>& segments, const Span& span) {
  const DispatchArgs& args = segments.args;
  const u32 shift = 31 - __builtin_clz(2 * gpu::max(args.choices, args.shape.top_k) - 1);
  const u32 k = gpu::lane_id() % (1 << shift), per_wave = gpu::kWave >> shift;
  // The other waves keep rows flowing meanwhile.
  const u32 waves = (gpu::block_waves() + 2) / 3 * gpu::grid_size(),
            wave = gpu::grid_waves() - 1 - gpu::grid_wave_id();
#pragma unroll 1
  for (u32 token = span.first() + wave * per_wave + (gpu::lane_id() >> shift);
       wave < waves && token < span.end(); token += waves * per_wave) {
    Metadata metadata;
    metadata.load(args, token, k);
    u32 route = kNoRoute, listed = 0;
#pragma unroll 1
    for (u32 pe = 0; pe < args.context.pes; ++pe) {
      const u32 index = span.index_of(token, pe);
      if (!span.has(token, pe)) continue;
      if (listed++ == k) route = make_route(pe, index);
      metadata.store(segments, token, k, pe, index);
    }
    keep_route(args, false, token, k, route);
  }
}

}  // namespace moeshmem
