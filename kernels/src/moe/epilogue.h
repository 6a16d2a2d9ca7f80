// Moves data between a slot's buffers and the caller's layout.
#pragma once

#include "formats.h"
#include "topk.h"

namespace moeshmem {

// A batch's used rows lie in groups: one for each source, or for each local expert.
class UsedRows {
 public:
  // `before` is scratch, with a word for each group, and one more. The whole workgroup calls.
  MOESHMEM_DEVICE UsedRows(const EpilogueArgs& args, u32* before)
      : args_(args),
        before_(before),
        groups_(args.shape.by_expert ? expert_share(args.shape, args.context.me)
                                     : args.context.pes) {
    fill_running_sums(before, groups_, [&](u32 group) { return rows_in(group); });
  }

  MOESHMEM_DEVICE u32 count() const { return before_[groups_]; }
  MOESHMEM_DEVICE u32 before(u32 group) const { return before_[group]; }

  // Returns how many rows the caller's arrays need.
  MOESHMEM_DEVICE u32 extent() const {
    if (args_.arrays.compact || count() == 0) return count();
    const u32 last = group_of(before_, groups_, count() - 1);
    return first_row(last) + count() - before_[last];
  }

  // Calls visit(row in the slot, row for the caller, rows) on this workgroup's share.
  template <class Visit>
  MOESHMEM_DEVICE void each_range(Visit visit) const {
    const u32 share = (count() + gpu::grid_size() - 1) / gpu::grid_size();
    const u32 end = gpu::min(count(), (gpu::block_id() + 1) * share);
    for (u32 at = gpu::block_id() * share; at < end;) {
      const u32 group = group_of(before_, groups_, at),
                rows = gpu::min(end, before_[group + 1]) - at;
      const u32 row = first_row(group) + at - before_[group];
      visit(u64{row}, u64{args_.arrays.compact ? at : row}, rows);
      at += rows;
    }
  }

 private:
  MOESHMEM_DEVICE u32 rows_in(u32 group) const {
    if (!args_.shape.by_expert) return args_.slot.batch->receive_counts[group];
    u32 rows = 0;
#pragma unroll 8
    for (u32 source = 0; source < args_.context.pes; ++source)
      rows += args_.slot.source_lens[source * groups_ + group];
    return rows;
  }

  MOESHMEM_DEVICE u32 first_row(u32 group) const {
    return args_.shape.by_expert ? args_.slot.source_rows[group] : group * args_.shape.max_tokens;
  }

  const EpilogueArgs& args_;
  const u32* before_;
  const u32 groups_;
};

MOESHMEM_DEVICE bool lays_out_scales(const EpilogueArgs& args) {
  return args.scale_layout.enabled && args.arrays.scales;
}

// A thread takes a sector of one row's scales, and its neighbours the next rows',
// so that a column is written in whole lines.
template <bool kBlockScaled>
MOESHMEM_DEVICE void lay_out_scales(const EpilogueArgs& args, u64 from_row, u32 to_row, u32 rows) {
  constexpr u32 kAtOnce = 8;
  const ScaleLayout& layout = args.scale_layout;
  const u32 words = args.format.scale_bytes / 4;
#pragma unroll 1
  for (u32 item = gpu::thread_id(); item < rows * ((words + kAtOnce - 1) / kAtOnce);
       item += gpu::block_size()) {
    const u32 first = item / rows * kAtOnce, row = to_row + item % rows;
    const u32* from = own_words(args, args.slot.scales) + (from_row + item % rows) * words;
    u32* to = laid_out_scales<kBlockScaled>(layout, args.arrays.scales, row);
    u32 held[kAtOnce] = {};
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      if (first + i < words) held[i] = from[first + i];
    }
#pragma unroll
    for (u32 i = 0; i < kAtOnce; ++i) {
      if (first + i >= words) break;
      if (kBlockScaled && layout.row_scales && first + i + 1 == words) {
        own_words(args, layout.row_scales)[row] = held[i];
      } else if (!layout.packed) {
        to[u64{first + i} * layout.column_words] = held[i];
      } else if (i % 4 == 0) {
        to[u64{(first + i) / 4} * layout.column_words] =
            pack_exponents(held[i], held[i | 1], held[i | 2], held[i | 3]);
      }
    }
  }
}

// A token counts once for an expert, however often it names it.
MOESHMEM_DEVICE void count_load(const EpilogueArgs& args, u64 first_row, u32 rows) {
  const u32 top_k = args.shape.top_k, me = args.context.me;
  const u32* ids = own_words(args, args.slot.recv_ids) + first_row * top_k;
#pragma unroll 1
  for (u32 at = gpu::thread_id(); at < rows * top_k; at += gpu::block_size()) {
    const u32 local = ids[at] - first_expert(args.shape, me);
    bool counts = local < expert_share(args.shape, me);
    for (u32 earlier = at - at % top_k; counts && earlier < at; ++earlier)
      counts = ids[earlier] != ids[at];
    // The add orders nothing.
    if (counts) gpu::fetch_add_relaxed(&args.load[local], 1u);
  }
}

// Gives ids of -1 to the rows that each source has left unused, in the caller's ids by rank.
MOESHMEM_DEVICE void mark_unused_ids(const EpilogueArgs& args, const UsedRows& used) {
  const u32 top_k = args.shape.top_k, each = args.shape.max_tokens * top_k;
  each_in_grid(args.context.pes * each, [&](u32 i) {
    const u32 source = i / each, rows = used.before(source + 1) - used.before(source);
    if (i - source * each >= rows * top_k) reinterpret_cast<u32*>(args.arrays.ids)[i] = kNone;
  });
}

// One of a slot's arrays, beside the caller's.
struct ArrayPair {
  u64 offset;
  u8* callers;
  u64 row_bytes;
};

MOESHMEM_DEVICE ArrayPair array_pair(const EpilogueArgs& args, u32 which) {
  const Slot& slot = args.slot;
  const Arrays& arrays = args.arrays;
  const bool inward = args.op == kPermuteIn;
  const u32 listed = args.shape.top_k * 4;
  if (which == 0)
    return {inward ? slot.results : slot.rows, arrays.rows,
            inward ? args.result_format.row_bytes : args.format.row_bytes};
  if (which == 1) return {inward ? slot.result_weights : slot.recv_weights, arrays.weights, listed};
  if (which == 2) return {slot.recv_ids, arrays.ids, listed};
  if (which == 3) return {slot.recv_tokens, arrays.sources, 4};
  return {slot.scales, lays_out_scales(args) ? nullptr : arrays.scales, args.format.scale_bytes};
}
constexpr u32 kArrayPairs = 5;

// Gives the caller what a dispatch received, or takes its results for a combine.
// With kPacks, it quantises them. It returns the rows that the caller's arrays need, if too short.
template <bool kPacks, bool kBlockScaled>
MOESHMEM_DEVICE u32 permute(const EpilogueArgs& args, MultinodeFailure& failure, Tile& tile,
                            u32* before) {
  const SlotState& state = *args.slot.state;
  const bool inward = kPacks || args.op == kPermuteIn;
  const u32 me = args.context.me;
  // Only one thread's reading counts: another workgroup may be setting broken.
  if (Workgroup{}.from_leader(state.broken || state.pending || args.slot.batch->failed)) return 0;
  const UsedRows used(args, before);
  if (used.extent() > args.arrays.capacity) {
    if (inward) failure.raise(kFaultShortResults, me);
    if (!inward && gpu::block_id() == 0 && Workgroup{}.leads()) {
      report_with(args.fault_sink, [&](Status& status) {
        status.fault = kFaultShortRows;
        status.pe = me;
        status.value = used.extent();
        status.other = args.arrays.capacity;
      });
    }
    return used.extent();
  }
  if (args.weighted && gpu::block_id() == 0) {
    // Pairs with sum_weights. The combine's flags come later, and hand it over.
    const u64 flag = combine_flag(state.epoch, (state.round + 1) % (1 << kRoundBits));
    each_in_workgroup(args.context.pes, [&](u32 pe) {
      if (!is_excluded(state, pe))
        tell<true>(args.context, pe, &mailbox(args, me, me).weighted, flag);
    });
  }
  used.each_range([&](u64 row, u64 callers_row, u32 rows) {
    if (kPacks) {
      pack_rows(tile,
                heap_at(args.context, me, args.slot.results) + row * args.result_format.row_bytes,
                args.arrays.rows + callers_row * args.result_format.output_bytes, rows,
                args.result_format.output_bytes / 2);
    }
#pragma unroll 1
    for (u32 which = kPacks; which < kArrayPairs; ++which) {
      const ArrayPair pair = array_pair(args, which);
      if (!pair.callers) continue;
      u8* slots = heap_at(args.context, me, pair.offset) + row * pair.row_bytes;
      u8* callers = pair.callers + callers_row * pair.row_bytes;
      TiledWorkgroup(tile).copy(inward ? slots : callers, inward ? callers : slots,
                                rows * pair.row_bytes);
    }
    if (kPacks) return;
    if (lays_out_scales(args)) lay_out_scales<kBlockScaled>(args, row, callers_row, rows);
    if (args.load) count_load(args, row, rows);
  });
  if (kPacks) tile.drain();
  if (!inward && !args.arrays.compact && args.arrays.ids) mark_unused_ids(args, used);
  if (inward || !args.arrays.compact) return 0;
  each_in_grid(args.context.pes, [&](u32 source) {
    own_words(args, args.slot.offsets)[source] = used.before(source);
  });
  u32* unused = reinterpret_cast<u32*>(args.arrays.ids) + used.count() * args.shape.top_k;
  if (args.arrays.ids)
    each_in_grid((args.arrays.capacity - used.count()) * args.shape.top_k,
                 [&](u32 i) { unused[i] = kNone; });
  return 0;
}

// Returns the weights beside a result. Those of a near PE are pulled, and a remote one has sent
// them behind the row.
MOESHMEM_DEVICE const float* result_weights(const EpilogueArgs& args, u32 route) {
  const Context& ctx = args.context;
  const Shape& shape = args.shape;
  const u32 pe = route_target(route);
  const u64 row = (is_near(ctx, pe) ? ctx.me : pe) * shape.max_tokens + route_index(route);
  return is_near(ctx, pe) ? heap_at<float>(ctx, pe, args.slot.result_weights) + row * shape.top_k
                          : heap_at<float>(ctx, ctx.me,
                                           args.slot.inbox + row * args.result_format.inbox_bytes +
                                               args.result_format.row_bytes);
}

// Follows a combine, which has waited for every PE's weights.
MOESHMEM_DEVICE void sum_weights(const EpilogueArgs& args, MultinodeFailure& failure) {
  const Shape& shape = args.shape;
  const SlotState& state = *args.slot.state;
  // Only one thread's reading counts: another workgroup may be setting broken.
  const bool failed = Workgroup{}.from_leader(state.broken || args.slot.batch->failed);
  const u32 unweighted = find_pe(args.context, [&](u32 pe) {
    // Pairs with permute.
    const u64 word = gpu::load_relaxed(&mailbox(args, args.context.me, pe).weighted);
    return !failed && !is_excluded(state, pe) && word != combine_flag(state.epoch, state.round);
  });
  if (unweighted != kNone && gpu::block_id() == 0 && Workgroup{}.leads())
    report(args.fault_sink, kFaultUnweighted, unweighted);
  const bool sums = !failed && unweighted == kNone;
  each_in_grid(args.tokens * shape.top_k, [&](u32 index) {
    const u32* routes = args.slot.routes + index / shape.top_k * args.choices;
    float sum = sums ? 0 : __builtin_nanf("");
    for (u32 i = 0; sums && i < args.choices && routes[i] != kNoRoute; ++i) {
      sum += result_weights(args, routes[i])[index % shape.top_k];
    }
    reinterpret_cast<float*>(args.arrays.weights)[index] = sum;
  });
  if (!failed) check_for_aborts(args, failure);
}

struct EpilogueShared {
  MultinodeFailure failure;
  u32 before[kMaxExperts + 1];
};

// step(tile) returns the rows that the caller's arrays need, if they are too short.
template <class Step>
MOESHMEM_DEVICE void run_epilogue(const EpilogueArgs& args, EpilogueShared& shared, u8* tiles,
                                  Step step) {
  Tile tile(tiles);
  shared.failure.begin();
  gpu::pdl_trigger();
  const u32 needed_rows = step(tile);
  // The round that is declined is the combine's, which has not begun.
  if (shared.failure.conclude(args, needed_rows) && gpu::thread_id() == 0)
    fail_batch_if_needed(args, shared.failure, args.slot.state->round + 1);
}

template <bool kPacks, bool kBlockScaled = false>
MOESHMEM_DEVICE void epilogue(const EpilogueArgs& args, EpilogueShared& shared, u8* tiles) {
  run_epilogue(args, shared, tiles, [&](Tile& tile) {
    if (kPacks || args.op != kSumWeights)
      return permute<kPacks, kBlockScaled>(args, shared.failure, tile, shared.before);
    sum_weights(args, shared.failure);
    return 0u;
  });
}

}  // namespace moeshmem
