// A tiled batch's rows stay in their sources' heaps. Each receiver pulls them in the order of its
// experts, so that the first row tiles are whole while the last have yet to cross.
#pragma once

#include "dispatch.h"
#include "return_addresses.h"

namespace moeshmem {

// Stores each fragment once, in this PE's own region of its receive buffer.
class OfferingLoader : public FragmentLoader<true, false> {
 public:
  static constexpr bool kOffers = true;

  MOESHMEM_DEVICE OfferingLoader(const DispatchArgs& args, Tile& tile)
      : FragmentLoader(args, tile), args_(args) {}

  MOESHMEM_DEVICE void store(u8* row, u8*) {
    if (!gpu::ballot(row)) return;
    u8* heap = Wave{}.leads() ? heap_at(args_.context, args_.context.me, 0) : nullptr;
    const Format& format = args_.format;
    FragmentLoader::store(
        heap ? heap + args_.region.rows + u64{token} * format.row_bytes : nullptr,
        heap ? heap + args_.region.scales + u64{token} * format.scale_bytes : nullptr);
  }

 private:
  const DispatchArgs& args_;
};

// Returns the routes to this PE of a token in a source's region.
MOESHMEM_DEVICE const u32* routes_from(const DispatchArgs& args, u32 source, u32 buffered) {
  return own_words(args, args.slot.recv_ids + source * args.slot.recv_strides.ids) +
         buffered * args.shape.listed;
}

// Gives each used row its id, its return address and its origin, and each row tile its counters.
// Every workgroup makes its own tables, in shared memory.
class RowLister {
 public:
  MOESHMEM_DEVICE RowLister(const TiledDispatchArgs& args, DispatchShared& shared,
                            const ReceivedLayout<false>& layout, u8* scratch)
      : tiled_(args),
        args_(args.call),
        ctx_(args.call.context),
        tiling_(args.tiling),
        shared_(shared),
        layout_(layout),
        first_(first_expert(args_.shape, ctx_.me)),
        share_(expert_share(args_.shape, ctx_.me)),
        before_(reinterpret_cast<u32*>(scratch)) {}

  // The whole grid calls.
  MOESHMEM_DEVICE void run(ReturnPaths& paths) {
#pragma unroll 1
    for (u32 pe = gpu::wave_id(); pe < ctx_.pes; pe += gpu::block_waves()) count_results(pe);
    gpu::sync_block();
    // This is the rule for puts, since results that are written to staging cost no packing.
    paths.choose(
        tiled_, shared_.failure, [&](u32 pe) { return before(pe, share_); },
        [&](u32 pe, u64 bytes) { return uses_packets(ctx_, pe, bytes); });
    if (gpu::block_id() == 0 && Workgroup{}.leads()) tiling_.state->rows = rows_before(share_);
    gpu::sync_block();
    each_in_grid(share_, [&](u32 local) { start_counters(local); });
    list_tokens(paths);
  }

 private:
  // Returns how many of a source's rows are at the local experts before one.
  MOESHMEM_DEVICE u32& before(u32 source, u32 local) const {
    return before_[source * (share_ + 1) + local];
  }
  MOESHMEM_DEVICE u32 rows_before(u32 local) const {
    u32 rows = 0;
    for (u32 source = 0; source < ctx_.pes; ++source) rows += before(source, local);
    return rows;
  }

  // A wave counts the results that go back to pe, and those that will come from there.
  MOESHMEM_DEVICE void count_results(u32 pe) const {
    u32 owed = 0, expected = 0;
#pragma unroll 1
    for (u32 local = gpu::lane_id(); local - gpu::lane_id() <= share_; local += gpu::kWave) {
      const u32 rows = local < share_ ? layout_.table().received(pe, first_ + local) : 0;
      const u32 sum = gpu::running_sum(rows, owed);
      if (local <= share_) before(pe, local) = sum;
    }
    if (!tiling_.fetched || gpu::block_id() != 0) return;
    const u32 first = first_expert(args_.shape, pe), share = expert_share(args_.shape, pe);
#pragma unroll 1
    for (u32 i = gpu::lane_id(); i - gpu::lane_id() < share; i += gpu::kWave)
      gpu::running_sum(i < share ? layout_.table().received(ctx_.me, first + i) : 0, expected);
    if (Wave{}.leads()) tiling_.state->expected[pe] = expected;
  }

  MOESHMEM_DEVICE void start_counters(u32 local) const {
    const u32 tile_rows = args_.shape.alignment, rows = rows_before(local + 1) - rows_before(local);
#pragma unroll 1
    for (u32 at = 0, tile = layout_.first_row(0, local) / tile_rows; at < rows;
         at += tile_rows, ++tile) {
      tiling_.pending[tile] = gpu::min(tile_rows, rows - at) * args_.place.count;
      tiling_.done[tile] = 0;
    }
  }

  // Neighbouring lanes take a token's choices, so that a heap in host memory is read in long runs.
  MOESHMEM_DEVICE void list_tokens(const ReturnPaths& paths) const {
    const u32 shift = 31 - __builtin_clz(2 * args_.shape.listed - 1),
              per_wave = gpu::kWave >> shift;
    const u32 k = gpu::lane_id() % (1 << shift);
    u32 tokens = 0;
    for (u32 source = 0; source < ctx_.pes; ++source) tokens += shared_.flags[source] & kFlagRows;
#pragma unroll 1
    for (u32 base = gpu::grid_wave_id() * per_wave; base < tokens;
         base += gpu::grid_waves() * per_wave) {
      u32 buffered = base + (gpu::lane_id() >> shift), source = 0, route = kNoRoute, token = 0;
      if (buffered < tokens && k < args_.shape.listed) {
        for (; buffered >= (shared_.flags[source] & kFlagRows); ++source)
          buffered -= shared_.flags[source] & kFlagRows;
        const Slot& slot = args_.slot;
        route = routes_from(args_, source, buffered)[k];
        token = own_words(args_, slot.recv_tokens + source * slot.recv_strides.tokens)[buffered];
      }
      u32 first_route = route;
      for (u32 step = 1; step >> shift == 0; step *= 2)
        first_route = gpu::min(first_route, gpu::shuffle(first_route, gpu::lane_id() ^ step));
      const u64 origin = u64{make_route(source, buffered)} << 32 | token;
      if (route != kNoRoute)
        list_row(paths, source, route, token, route == first_route ? origin : kNoOrigin);
    }
  }

  MOESHMEM_DEVICE void list_row(const ReturnPaths& paths, u32 source, u32 route, u32 token,
                                u64 origin) const {
    const u32 local = route_target(route) - first_;
    const u32 row = layout_.first_row(source, local) + route_index(route);
    own_words(args_, args_.slot.row_experts)[row] = route_target(route);
    own_words(args_, args_.slot.row_tokens)[row] = token;
    paths.address(tiled_, source, before(source, local) + route_index(route), row);
    tiling_.origins[rows_before(local) + row - layout_.first_row(0, local)] = origin;
  }

  const TiledDispatchArgs& tiled_;
  const DispatchArgs& args_;
  const Context& ctx_;
  const Tiling& tiling_;
  DispatchShared& shared_;
  const ReceivedLayout<false>& layout_;
  const u32 first_, share_;
  u32* before_;
};

static_assert((kMaxExperts + 2 * kMaxNearPEs) * sizeof(u32) <= gpu::kTiledWaves * gpu::kTileStride);

// Does all of a receive's waiting and counting, and moves no row.
MOESHMEM_DEVICE void list_rows(const TiledDispatchArgs& tiled, DispatchShared& shared,
                               u8* scratch) {
  static MOESHMEM_SHARED ReturnPaths paths;
  const DispatchArgs& args = tiled.call;
  shared.failure.begin();
  const u64 epoch = args.slot.state->epoch;
  if (Workgroup{}.leads()) {
    shared.excluded = 0;
    if (args.slot.state->broken) shared.failure.raise(kFaultBroken, args.context.me);
    if (gpu::block_id() == 0) {
      tiled.tiling.tiles->aborted = 0;
      tiled.tiling.state->rows = tiled.tiling.state->taken = tiled.tiling.state->pulling = 0;
    }
  }
  if (shared.failure.agreed()) return;
  ReceivedLayout<false> layout(args, shared, epoch);
  layout.await_counts();
  if (!gpu::ballot(shared.failure.raised())) await_flags(args, shared, epoch);
  if (!shared.failure.agreed() && count_by_expert(args, shared, layout, epoch))
    RowLister(tiled, shared, layout, scratch).run(paths);
}

// A wave copies a fragment of a token to each of its rows here.
MOESHMEM_DEVICE void pull_fragment(const TiledDispatchArgs& tiled, Tile& tile, u64 origin,
                                   u32 index) {
  const DispatchArgs& args = tiled.call;
  const Slot& slot = args.slot;
  const u32 me = args.context.me, source = route_target(origin >> 32);
  const u64 token = static_cast<u32>(origin);
  const u8* heap = heap_at(args.context, source, 0);
  ReceivedFragment fragment(args, tile, index);
  fragment.fetch_row(heap + slot.recv_rows + source * slot.recv_strides.rows +
                     token * args.format.row_bytes);
  fragment.fetch_scales(heap + slot.recv_scales + source * slot.recv_strides.scales +
                        token * args.format.scale_bytes);
  const u32 k = gpu::lane_id();
  const u32 route =
      k < args.shape.listed ? routes_from(args, source, route_index(origin >> 32))[k] : kNoRoute;
  const bool wanted = route != kNoRoute;
  u32 row = 0;
  if (wanted) {
    const u32 local = route_target(route) - first_expert(args.shape, me);
    row = slot.source_rows[source * expert_share(args.shape, me) + local] + route_index(route);
  }
  fragment.store<false>(row, wanted, wanted);
  tile.drain();
  // Pairs with await_row_tile.
  if (wanted) gpu::fetch_add_acq_rel_device(&tiled.tiling.pending[row / args.shape.alignment], ~0u);
}

// It waits for nothing, as every source's flag has come. The launch that gates the experts' kernels
// ends once the other has begun.
MOESHMEM_DEVICE void pull_rows(const TiledDispatchArgs& tiled, u8* tiles) {
  TiledState& state = *tiled.tiling.state;
  // Both accesses to the word hand nothing over, so they need no order.
  if (!tiled.gates && Workgroup{}.leads()) gpu::store_relaxed(&state.pulling, 1u);
  if (tiled.call.slot.state->broken) {
    if (tiled.gates) abandon_rows(tiled);
    return;
  }
  const u32 fragments = tiled.call.place.count, units = state.rows * fragments;
  const auto take = [&] {
    if (!Wave{}.leads() || (tiled.gates && gpu::load_relaxed(&state.pulling))) return kNone;
    return gpu::fetch_add_relaxed(&state.taken, 1u);  // pairs with the reset in list_rows
  };
  Tile tile(tiles);
  gpu::bulk_fence_global();
#pragma unroll 1
  for (u32 unit, ticket = take(); (unit = gpu::shuffle(ticket, 0)) < units;) {
    const u64 origin = tiled.tiling.origins[unit / fragments];
    ticket = take();
    if (origin != kNoOrigin) pull_fragment(tiled, tile, origin, unit % fragments);
  }
}

// Ends each workgroup of pull_rows. Both adds pair with await_pullers.
MOESHMEM_DEVICE void count_pullers(const TiledDispatchArgs& tiled) {
  gpu::sync_block();
  if (Workgroup{}.leads())
    gpu::fetch_add_acq_rel_device(&tiled.tiling.state->pullers, tiled.gates ? tiled.gates : ~0u);
}

// Does for a graph what a join of the two streams does for an eager call.
MOESHMEM_DEVICE void await_pullers(const TiledDispatchArgs& tiled, Failure& failure) {
  const auto ended = [&] {
    return gpu::poll(&tiled.tiling.state->pullers, [](u32 running) { return running == 0; });
  };
  if (Workgroup{}.leads() && !spin_until(tiled.call.context, ended))
    failure.suspect(tiled.call.context.me);
}

}  // namespace moeshmem
