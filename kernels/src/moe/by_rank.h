// Sending in the rank layout. The first waves move rows, which need only the
// scan, while the last ones send ids and weights and note the routes.
#pragma once

#include "loader.h"
#include "runs.h"

namespace moeshmem {

// Each lane stores to one PE, starting at the next, so that the PEs do not all begin on one link.
// Rows by expert that are to land go the same way, with a SmallBatch for the Span.
template <bool kPackets, class Places, class Loader>
MOESHMEM_DEVICE bool send_by_rank(const Runs<kPackets>& runs, const Places& span, Loader& loader,
                                  Tile& tile) {
  const Context& ctx = runs.args.context;
  loader.finish();
#pragma unroll 1
  for (u32 base = 0; base < ctx.pes; base += gpu::kWave) {
    const u32 turn = base + gpu::lane_id(), next = ctx.me + 1 + turn,
              pe = next < ctx.pes ? next : next - ctx.pes;
    const bool stores = turn < ctx.pes && span.has(loader.token, pe);
    const u32 slot = stores ? span.place(loader.token, pe) : 0;
    const Destination to = stores ? runs.landing(pe, slot) : Destination{};
    loader.store(to.row, to.scales);
    if (!runs.stored(tile, stores, pe, slot)) return false;
  }
  return true;
}

// A token's k-th id and weight. They are small, so they are stored directly on either path.
struct Metadata {
  MOESHMEM_DEVICE void load(const DispatchArgs& args, u32 token, u32 k) {
    const u32 at = token * args.shape.top_k + k;
    if (k >= args.shape.top_k) return;
    if (args.metadata.words) id = args.metadata.words[at << args.metadata.wide];
    if (args.weights) weight = args.weights[at];
  }

  template <bool kPackets>
  MOESHMEM_DEVICE void store(const Runs<kPackets>& runs, u32 token, u32 k, u32 pe, u32 slot) const {
    const Lane& lane = runs.args.lane;
    const Shape& shape = runs.args.shape;
    if (k >= shape.top_k) return;
    // A bad id fails the batch, but experts may run before the host knows that.
    runs.landing_words(pe, lane.land_ids, slot, shape.top_k)[k] = id < shape.experts ? id : kNone;
    runs.landing_words(pe, lane.land_weights, slot, shape.top_k)[k] =
        __builtin_bit_cast(u32, weight);
    if (lane.land_tokens && k == 0) *runs.landing_words(pe, lane.land_tokens, slot, 1) = token;
  }

  u32 id = kNone;
  float weight = 1;
};

// Neighbouring lanes take a token's choices, and a wave neighbouring tokens, so that each store
// fills whole sectors. Routes are listed in PE order, as combine adds them.
template <bool kPackets>
MOESHMEM_DEVICE void describe_rows(const Runs<kPackets>& runs, const Span& span) {
  const DispatchArgs& args = runs.args;
  const u32 shift = 31 - __builtin_clz(2 * gpu::max(args.shape.choices, args.shape.top_k) - 1);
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
      const u32 slot = span.place(token, pe);
      if (!span.has(token, pe)) continue;
      if (listed++ == k) route = make_route(pe, slot);
      metadata.store(runs, token, k, pe, slot);
    }
    if (k < args.shape.choices) args.lane.routes[token * args.shape.choices + k] = route;
  }
}

// Rows that the last batch used and this one does not get ids of -1 again. Each of the
// workgroup's waves that call takes some PEs.
template <bool kPackets>
MOESHMEM_DEVICE void mark_unused_rows(const Runs<kPackets>& runs, u32 wave, u32 waves) {
  const DispatchArgs& args = runs.args;
  for (u32 pe = wave * gpu::grid_size() + gpu::block_id(); pe < args.context.pes;
       pe += waves * gpu::grid_size()) {
    u32* ids = runs.landing_words(pe, args.lane.land_ids, 0, args.shape.top_k);
    const u32 end = (runs.shared.last_flags[pe] & kFlagRows) * args.shape.top_k;
#pragma unroll 1
    for (u32 i = runs.shared.scan.totals[pe] * args.shape.top_k + gpu::lane_id(); i < end;
         i += gpu::kWave) {
      ids[i] = kNone;
    }
  }
}

}  // namespace moeshmem
