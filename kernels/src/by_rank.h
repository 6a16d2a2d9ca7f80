// Sending in the rank layout. The first waves move rows, which need only the
// scan, while the last ones send ids and weights and note the routes.
#pragma once

#include "loader.h"
#include "runs.h"

namespace moeshmem {

// Each lane stores to one PE, starting at the next, so that the PEs do not all begin on one link.
template <bool kPackets>
MOESHMEM_DEVICE bool send_by_rank(const Runs<kPackets>& runs, const Span& span,
                                  PieceLoader<false>& loader, Tile& tile) {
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

// Ids and weights are small, so they are stored directly on either path.
template <bool kPackets>
MOESHMEM_DEVICE void send_cargo(const Runs<kPackets>& runs, u32 token, u32 pe, u32 slot) {
  constexpr u32 kOne = 0x3F800000;
  const DispatchArgs& args = runs.args;
  const u32 top_k = args.shape.top_k;
  u32* ids = runs.landing_words(pe, args.lane.land_ids, slot, top_k);
  u32* weights = runs.landing_words(pe, args.lane.land_weights, slot, top_k);
  const u32* given_weights = reinterpret_cast<const u32*>(args.weights) + token * top_k;
  if (args.lane.land_tokens) *runs.landing_words(pe, args.lane.land_tokens, slot, 1) = token;

  // A bad id fails the batch, but experts may run before the host knows that.
  const auto in_range = [&](u32 id) { return id < args.shape.experts ? id : kNone; };
  if (args.cargo_in_vectors) {
    const Vec16* given =
        reinterpret_cast<const Vec16*>(args.cargo.words + (token * top_k << args.cargo.wide));
#pragma unroll 2
    for (u32 i = 0; i < top_k / 4; ++i) {
      const Vec16 low = given[i << args.cargo.wide],
                  high = given[(i << args.cargo.wide) + args.cargo.wide];
      const Vec16 some_weights = reinterpret_cast<const Vec16*>(given_weights)[i];
      Vec16 some = args.cargo.wide ? Vec16{low[0], low[2], high[0], high[2]} : low;
#pragma unroll
      for (u32 k = 0; k < 4; ++k) some[k] = in_range(some[k]);
      reinterpret_cast<Vec16*>(ids)[i] = some;
      reinterpret_cast<Vec16*>(weights)[i] = some_weights;
    }
    return;
  }
#pragma unroll 2
  for (u32 k = 0; k < top_k; ++k) {
    const u32 id =
        args.cargo.words ? args.cargo.words[(token * top_k + k) << args.cargo.wide] : kNone;
    const u32 weight = args.weights ? given_weights[k] : kOne;
    ids[k] = in_range(id);
    weights[k] = weight;
  }
}

// A lane takes one token and PE. Routes are listed in PE order, as combine adds them.
template <bool kPackets>
MOESHMEM_DEVICE void describe_rows(const Runs<kPackets>& runs, const Span& span) {
  const DispatchArgs& args = runs.args;
  const u32 shift = gpu::min(span.shift(), gpu::first_bit(gpu::kWave)), lanes = 1 << shift;
  const u32 column = gpu::lane_id() % lanes, per_wave = gpu::kWave >> shift;
  const gpu::Mask siblings = ~gpu::Mask{0} >> (gpu::kWave - lanes) << (gpu::lane_id() - column);
  // The other waves keep rows flowing meanwhile.
  const u32 waves = (gpu::block_waves() + 2) / 3 * gpu::grid_size(),
            wave = gpu::grid_waves() - 1 - gpu::grid_wave_id();
#pragma unroll 1
  for (u32 first = span.first() + wave * per_wave; wave < waves && first < span.end();
       first += waves * per_wave) {
    const u32 token = first + (gpu::lane_id() >> shift);
    u32* routes = args.lane.routes + token * args.shape.choices;
    u32 listed = 0;
#pragma unroll 1
    for (u32 base = 0; base < args.context.pes; base += lanes) {
      const u32 pe = base + column;
      const bool goes = token < span.end() && span.has(token, pe);
      const gpu::Mask all = gpu::ballot(goes) & siblings;
      if (goes) {
        const u32 slot = span.place(token, pe);
        routes[listed + gpu::count_bits_below(all, gpu::lane_id())] = make_route(pe, slot);
        send_cargo(runs, token, pe, slot);
      }
      listed += gpu::count_bits(all);
    }
#pragma unroll 1
    for (u32 k = listed + column; token < span.end() && k < args.shape.choices; k += lanes)
      routes[k] = kNoRoute;
  }
}

// Rows that the last batch used and this one does not get ids of -1 again.
template <bool kPackets>
MOESHMEM_DEVICE void mark_unused_rows(const Runs<kPackets>& runs) {
  const DispatchArgs& args = runs.args;
  // The last waves are busy with this batch's ids.
  const u32 wave = (gpu::wave_id() + gpu::block_waves() / 2) % gpu::block_waves();
  for (u32 pe = wave * gpu::grid_size() + gpu::block_id(); pe < args.context.pes;
       pe += gpu::grid_waves()) {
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
