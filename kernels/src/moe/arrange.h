// Passes between a lane's buffers and the layouts that callers ask for.
#pragma once

#include "packed.h"
#include "route.h"
#include "scales.h"

namespace moeshmem {

// A batch's used rows lie in groups: one for each source, or for each local expert.
class UsedRows {
 public:
  // before has a word for each group, and one more. The whole workgroup calls.
  MOESHMEM_DEVICE UsedRows(const PassArgs& args, u32* before)
      : args_(args),
        before_(before),
        groups_(args.by_expert ? expert_share(args.shape, args.context.me) : args.context.pes) {
    u32 total = 0;
    for (u32 base = 0; gpu::wave_id() == 0 && base <= groups_; base += gpu::kWave) {
      const u32 group = base + gpu::lane_id();
      const u32 sum = gpu::running_sum(group < groups_ ? rows_in(group) : 0, total);
      if (group <= groups_) before[group] = sum;
    }
    gpu::sync_block();
  }

  MOESHMEM_DEVICE u32 count() const { return before_[groups_]; }
  MOESHMEM_DEVICE u32 before(u32 group) const { return before_[group]; }

  // Returns how many rows the caller's arrays need.
  MOESHMEM_DEVICE u32 extent() const {
    if (args_.flat.compact || count() == 0) return count();
    const u32 last = group_of(count() - 1);
    return first_row(last) + count() - before_[last];
  }

  // Calls visit(row in the lane, row for the caller, rows) on this workgroup's share.
  template <class Visit>
  MOESHMEM_DEVICE void each_stretch(Visit visit) const {
    const u32 share = (count() + gpu::grid_size() - 1) / gpu::grid_size();
    const u32 end = gpu::min(count(), (gpu::block_id() + 1) * share);
    for (u32 at = gpu::block_id() * share; at < end;) {
      const u32 group = group_of(at), rows = gpu::min(end, before_[group + 1]) - at;
      const u32 row = first_row(group) + at - before_[group];
      visit(u64{row}, u64{args_.flat.compact ? at : row}, rows);
      at += rows;
    }
  }

 private:
  MOESHMEM_DEVICE u32 rows_in(u32 group) const {
    if (!args_.by_expert) return args_.lane.state->owed[group];
    u32 rows = 0;
#pragma unroll 8
    for (u32 source = 0; source < args_.context.pes; ++source)
      rows += args_.lane.segment_lens[source * groups_ + group];
    return rows;
  }

  MOESHMEM_DEVICE u32 first_row(u32 group) const {
    return args_.by_expert ? args_.lane.segment_rows[group] : group * args_.shape.max_tokens;
  }

  MOESHMEM_DEVICE u32 group_of(u32 used_row) const {
    u32 low = 0;
    for (u32 high = groups_; high - low > 1;) {
      const u32 middle = (low + high) / 2;
      const bool below = used_row < before_[middle];
      low = below ? low : middle;
      high = below ? middle : high;
    }
    return low;
  }

  const PassArgs& args_;
  const u32* before_;
  const u32 groups_;
};

// A thread takes a sector of one row's scales, and its neighbours the next rows',
// so that a column is written in whole lines.
MOESHMEM_DEVICE void arrange_scales(const PassArgs& args, u64 from_row, u32 to_row, u32 rows) {
  constexpr u32 kAtOnce = 8;
  const ScaleLayout& layout = args.scales;
  const u32 words = args.shape.scale_bytes / 4;
#pragma unroll 1
  for (u32 item = gpu::thread_id(); item < rows * ((words + kAtOnce - 1) / kAtOnce);
       item += gpu::block_size()) {
    const u32 first = item / rows * kAtOnce, row = to_row + item % rows;
    const u32* from = own_words(args, args.lane.scales) + (from_row + item % rows) * words;
    u32* to = laid_out_scales(layout, args.flat.scales, row);
    u32 held[kAtOnce] = {};
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      if (first + i < words) held[i] = from[first + i];
    }
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      if (first + i >= words) break;
      if (!layout.packed) {
        to[u64{first + i} * layout.column_words] = held[i];
      } else if (i % 4 == 0) {
        to[u64{(first + i) / 4} * layout.column_words] =
            pack_exponents(held[i], held[i | 1], held[i | 2], held[i | 3]);
      }
    }
  }
}

// A token counts once for an expert, however often it names it.
MOESHMEM_DEVICE void count_load(const PassArgs& args, u64 first_row, u32 rows) {
  const u32 top_k = args.shape.top_k, me = args.context.me;
  const u32* ids = own_words(args, args.lane.land_ids) + first_row * top_k;
#pragma unroll 1
  for (u32 at = gpu::thread_id(); at < rows * top_k; at += gpu::block_size()) {
    const u32 local = ids[at] - first_expert(args.shape, me);
    bool counts = local < expert_share(args.shape, me);
    for (u32 earlier = at - at % top_k; counts && earlier < at; ++earlier)
      counts = ids[earlier] != ids[at];
    if (counts) gpu::fetch_add_relaxed(&args.load[local], 1u);
  }
}

// Gives ids of -1 to the rows that each source has left unused, in the caller's ids by rank.
MOESHMEM_DEVICE void mark_unused_ids(const PassArgs& args, const UsedRows& used) {
  const u32 top_k = args.shape.top_k, each = args.shape.max_tokens * top_k;
  each_in_grid(args.context.pes * each, [&](u32 i) {
    const u32 source = i / each, rows = used.before(source + 1) - used.before(source);
    if (i - source * each >= rows * top_k) reinterpret_cast<u32*>(args.flat.ids)[i] = kNone;
  });
}

// One of a lane's arrays, beside the caller's.
struct ArrayPair {
  u64 offset;
  u8* callers;
  u64 row_bytes;
};

MOESHMEM_DEVICE ArrayPair array_pair(const PassArgs& args, u32 which) {
  const Lane& lane = args.lane;
  const Flat& flat = args.flat;
  const bool collects = args.op == kPassCollect;
  const u32 listed = args.shape.top_k * 4;
  if (which == 0)
    return {collects ? lane.results : lane.rows, flat.rows,
            collects ? args.shape.result_bytes : args.shape.row_bytes};
  if (which == 1) return {collects ? lane.result_weights : lane.land_weights, flat.weights, listed};
  if (which == 2) return {lane.land_ids, flat.ids, listed};
  if (which == 3) return {lane.land_tokens, flat.sources, 4};
  return {lane.scales, args.scales.block_rows ? nullptr : flat.scales, args.shape.scale_bytes};
}
constexpr u32 kArrayPairs = 5;

// Gives the caller what a dispatch received, or takes its results for a combine.
// Returns the rows that the caller's arrays need.
template <bool kPacks>
MOESHMEM_DEVICE u32 arrange(const PassArgs& args, MultinodeFailure& failure, Tile& tile,
                            u32* before) {
  const LaneState& state = *args.lane.state;
  const bool collects = kPacks || args.op == kPassCollect;
  const u32 me = args.context.me;
  // Only one thread's reading counts: another workgroup may be setting broken.
  if (Workgroup{}.from_leader(state.broken || state.pending || state.is_void)) return 0;
  const UsedRows used(args, before);
  if (used.extent() > args.flat.capacity) {
    if (collects) failure.raise(kFaultShortResults, me);
    if (!collects && gpu::block_id() == 0 && Workgroup{}.leads()) {
      report(args.fault_sink, kFaultShortRows, me, args.flat.capacity, used.extent());
    }
    return used.extent();
  }
  used.each_stretch([&](u64 row, u64 callers_row, u32 rows) {
    if (kPacks) {
      pack_rows(tile, heap_at(args.context, me, args.lane.results) + row * args.shape.result_bytes,
                args.flat.rows + callers_row * args.shape.output_bytes, rows,
                args.shape.output_bytes / 2);
    }
#pragma unroll 1
    for (u32 which = kPacks; which < kArrayPairs; ++which) {
      const ArrayPair pair = array_pair(args, which);
      if (!pair.callers) continue;
      u8* lanes = heap_at(args.context, me, pair.offset) + row * pair.row_bytes;
      u8* callers = pair.callers + callers_row * pair.row_bytes;
      TiledWorkgroup(tile).copy(collects ? lanes : callers, collects ? callers : lanes,
                                rows * pair.row_bytes);
    }
    if (kPacks) return;
    if (args.scales.block_rows) arrange_scales(args, row, callers_row, rows);
    if (args.load) count_load(args, row, rows);
  });
  if (kPacks) tile.drain();
  if (!collects && !args.flat.compact && args.flat.ids) mark_unused_ids(args, used);
  if (collects || !args.flat.compact) return 0;
  each_in_grid(args.context.pes, [&](u32 source) {
    own_words(args, args.lane.offsets)[source] = used.before(source);
  });
  u32* unused = reinterpret_cast<u32*>(args.flat.ids) + used.count() * args.shape.top_k;
  if (args.flat.ids)
    each_in_grid((args.flat.capacity - used.count()) * args.shape.top_k,
                 [&](u32 i) { unused[i] = kNone; });
  return 0;
}

// Those of a near PE are pulled, and a remote one has sent them behind the row.
MOESHMEM_DEVICE const float* result_weights(const PassArgs& args, u32 route) {
  const Context& ctx = args.context;
  const Shape& shape = args.shape;
  const u32 pe = route_target(route);
  const u64 row = (is_near(ctx, pe) ? ctx.me : pe) * shape.max_tokens + route_place(route);
  return is_near(ctx, pe)
             ? heap_at<float>(ctx, pe, args.lane.result_weights) + row * shape.top_k
             : heap_at<float>(ctx, ctx.me,
                              args.lane.inbox + row * shape.return_bytes + shape.result_bytes);
}

// Follows a combine, which has waited for every PE's weights.
MOESHMEM_DEVICE void sum_weights(const PassArgs& args, MultinodeFailure& failure) {
  const Shape& shape = args.shape;
  const bool failed = args.lane.state->broken || args.lane.state->is_void;
  each_in_grid(args.tokens * shape.top_k, [&](u32 index) {
    const u32* routes = args.lane.routes + index / shape.top_k * shape.choices;
    float sum = failed ? __builtin_nanf("") : 0;
    for (u32 i = 0; !failed && i < shape.choices && routes[i] != kNoRoute; ++i) {
      sum += result_weights(args, routes[i])[index % shape.top_k];
    }
    reinterpret_cast<float*>(args.flat.weights)[index] = sum;
  });
  gpu::sync_block();
  each_in_workgroup(failed ? 0 : args.context.pes, [&](u32 source) {
    if (!is_masked(*args.lane.state, source) && peer_left(args, source)) failure.suspect(source);
  });
}

}  // namespace moeshmem
