// Gives the caller a batch that was received by rank: one row for each token, or for each token and
// local expert. Each workgroup takes a run of the tokens, so none waits for another.
#pragma once

#include "arrange_abi.h"
#include "control.h"
#include "topk.h"

namespace moeshmem {

struct ArrangeShared {
  u32 before[kMaxPEs + 1];              // the tokens from earlier sources
  u32 counts[kMaxArrangedExperts];      // each expert's tokens
  u32 earlier[kMaxArrangedExperts];     // those of them that earlier workgroups take
  u32 starts[kMaxArrangedExperts + 1];  // its first row
};

// A received token, by its index among all.
struct Arrival {
  MOESHMEM_DEVICE Arrival(const ArrangeArgs& args, const ArrangeShared& shared, u32 index)
      : source(group_of(shared.before, args.context.pes, index)),
        row(source * args.shape.max_tokens + index - shared.before[source]) {}

  MOESHMEM_DEVICE const u32* words(const ArrangeArgs& args, u64 array, u32 each) const {
    return own_words(args, array) + u64{row} * each;
  }

  u32 source, row;
};

class Arrangement {
 public:
  MOESHMEM_DEVICE Arrangement(const ArrangeArgs& args, ArrangeShared& shared, bool failed)
      : args_(args),
        shared_(shared),
        top_k_(args.shape.top_k),
        first_expert_(first_expert(args.shape, args.context.me)),
        experts_(expert_share(args.shape, args.context.me)) {
    fill_running_sums(shared.before, args.context.pes, [&](u32 source) {
      return failed ? 0 : args.slot.batch->receive_counts[source];
    });
    tokens_ = shared.before[args.context.pes];
    const u32 share = (tokens_ + gpu::grid_size() - 1) / gpu::grid_size();
    first_ = gpu::min(tokens_, gpu::block_id() * share);
    end_ = gpu::min(tokens_, first_ + share);
  }

  // The whole workgroup calls each method. This one returns the rows that all experts take.
  MOESHMEM_DEVICE u32 count() const {
    each_in_workgroup(experts_,
                      [&](u32 local) { shared_.counts[local] = shared_.earlier[local] = 0; });
    gpu::sync_block();
    each_in_workgroup(tokens_, [&](u32 index) {
      const u32* ids = Arrival(args_, shared_, index).words(args_, args_.slot.recv_ids, top_k_);
#pragma unroll 1
      for (u32 k = 0; k < top_k_; ++k) {
        const u32 local = ids[k] - first_expert_;
        if (local >= experts_ || first_choice(ids, ids[k]) != k) continue;
        // Neither orders anything: a barrier follows.
        __atomic_fetch_add(&shared_.counts[local], 1, __ATOMIC_RELAXED);
        if (index < first_) __atomic_fetch_add(&shared_.earlier[local], 1, __ATOMIC_RELAXED);
      }
    });
    gpu::sync_block();
    fill_running_sums(shared_.starts, experts_, [&](u32 local) {
      return (shared_.counts[local] + args_.alignment - 1) / args_.alignment * args_.alignment;
    });
    return shared_.starts[experts_];
  }

  MOESHMEM_DEVICE void publish_totals() const {
    const u32 pes = args_.context.pes;
    each_in_workgroup(pes, [&](u32 source) { args_.totals[source] = shared_.before[source + 1]; });
    each_in_workgroup(experts_, [&](u32 local) {
      u32* totals = args_.totals + pes + local;
      totals[0] = shared_.counts[local];
      totals[experts_] = shared_.starts[local] + shared_.counts[local];
      totals[2 * experts_] = shared_.starts[local + 1];
    });
  }

  // Says whether the caller's arrays are long enough. Every workgroup finds the same.
  MOESHMEM_DEVICE bool fits(u32 rows) const {
    const bool few_rows = args_.rows && rows > args_.capacity;
    if (!few_rows && !(args_.map && tokens_ > args_.map_tokens)) return true;
    if (gpu::block_id() == 0 && Workgroup{}.leads()) {
      report_with(args_.fault_sink, [&](Status& status) {
        status.fault = kFaultShortRows;
        status.pe = args_.context.me;
        status.value = few_rows ? rows : tokens_;
        status.other = few_rows ? args_.capacity : args_.map_tokens;
      });
    }
    return false;
  }

  // A wave takes an expert, and numbers its rows in the order of the tokens.
  MOESHMEM_DEVICE void map_rows() const {
#pragma unroll 1
    for (u32 local = gpu::wave_id(); local < experts_; local += gpu::block_waves()) {
      u32 next = shared_.starts[local] + shared_.earlier[local];
#pragma unroll 1
      for (u32 index = first_ + gpu::lane_id(); index - gpu::lane_id() < end_;
           index += gpu::kWave) {
        const Arrival arrival(args_, shared_, gpu::min(index, end_ - 1));
        const u32 k =
            first_choice(arrival.words(args_, args_.slot.recv_ids, top_k_), first_expert_ + local);
        const bool has = index < end_ && k < top_k_;
        const gpu::LaneMask all = gpu::ballot(has);
        if (has) entry(index)[kMapHeader + k] = next + gpu::count_bits_below(all, gpu::lane_id());
        next += gpu::count_bits(all);
      }
    }
    gpu::sync_block();
  }

  // A wave takes a fragment of a token, and lane k has the row that its k-th choice wants.
  MOESHMEM_DEVICE void copy(Tile& tile) const {
    const u32 fragments = args_.place.count, row_bytes = args_.format.row_bytes, k = gpu::lane_id();
    gpu::bulk_fence_global();
#pragma unroll 1
    for (u32 unit = gpu::wave_id(); unit < (end_ - first_) * fragments;
         unit += gpu::block_waves()) {
      const u32 index = first_ + unit / fragments, at = unit % fragments * args_.place.bytes;
      const u32 bytes = gpu::min(args_.place.bytes, row_bytes - at);
      const Arrival arrival(args_, shared_, index);
      tile.recycle();
      tile.fetch(0,
                 heap_at(args_.context, args_.context.me, args_.slot.rows) +
                     u64{arrival.row} * row_bytes + at,
                 bytes);
      const u32 id = k < top_k_ ? arrival.words(args_, args_.slot.recv_ids, top_k_)[k] : kNone;
      const u32 local = id - first_expert_ < experts_ ? id - first_expert_ : kNone;
      const bool distinct = gpu::first_bit(gpu::same_lanes(local)) == k && local != kNone;
      u32 row = k == 0 ? index : kNone;
      if (args_.by_expert) row = distinct ? entry(index)[kMapHeader + k] : kNone;
      if (at == 0) describe(arrival, index, local, row);
      tile.await();
      tile.scatter(row == kNone ? nullptr : args_.rows + u64{row} * row_bytes + at, 0, bytes);
    }
    tile.drain();
  }

  // Gives ids of -1 to the unused rows by token, or zeros to the rows between the experts.
  MOESHMEM_DEVICE void fill_unused() const {
    if (args_.ids)
      each_in_grid((args_.capacity - tokens_) * top_k_,
                   [&](u32 i) { args_.ids[tokens_ * top_k_ + i] = -1; });
    const u32 gap = args_.zero_padding ? args_.alignment - 1 : 0;
#pragma unroll 1
    for (u32 unit = gpu::grid_wave_id(); unit < experts_ * gap; unit += gpu::grid_waves()) {
      const u32 local = unit / gap,
                row = shared_.starts[local] + shared_.counts[local] + unit % gap;
      if (row >= shared_.starts[local + 1]) continue;
      Vec16* vectors = reinterpret_cast<Vec16*>(args_.rows + u64{row} * args_.format.row_bytes);
      for (u32 i = gpu::lane_id(); i < args_.format.row_bytes / 16; i += gpu::kWave) vectors[i] = 0;
      for (u32 word = gpu::lane_id(); word < scale_words(); word += gpu::kWave)
        scale(row, word) = 0;
      if (args_.weights && Wave{}.leads()) args_.weights[row] = 0;
    }
  }

  MOESHMEM_DEVICE u32 tokens() const { return tokens_; }

 private:
  // Returns the first of a token's choices that names the expert, or top_k.
  MOESHMEM_DEVICE u32 first_choice(const u32* ids, u32 expert) const {
    u32 found = top_k_;
#pragma unroll 4
    for (u32 k = top_k_; k-- > 0;) found = ids[k] == expert ? k : found;
    return found;
  }

  MOESHMEM_DEVICE u32* entry(u32 index) const {
    return args_.map + u64{index} * (kMapHeader + top_k_);
  }
  MOESHMEM_DEVICE u32 scale_words() const {
    return args_.scales ? args_.format.scale_bytes / 4 : 0;
  }
  MOESHMEM_DEVICE u32& scale(u32 row, u32 word) const {
    return args_.scales[u64{row} * args_.row_words + u64{word} * args_.column_words];
  }

  // Writes all of a token but its row. A repeated id shares one row, which gets both weights.
  MOESHMEM_DEVICE void describe(const Arrival& arrival, u32 index, u32 local, u32 row) const {
    const u32 k = gpu::lane_id(), words = scale_words();
    const u32 token = *arrival.words(args_, args_.slot.recv_tokens, 1);
    const float own = __builtin_bit_cast(
        float, arrival.words(args_, args_.slot.recv_weights, top_k_)[gpu::min(k, top_k_ - 1)]);
#pragma unroll 1
    for (u32 word = k; word - k < words; word += gpu::kWave) {
      const u32 value = arrival.words(args_, args_.slot.scales, words)[gpu::min(word, words - 1)];
      for (gpu::LaneMask rest = gpu::ballot(row != kNone); rest; rest &= rest - 1) {
        const u32 to = gpu::shuffle(row, gpu::first_bit(rest));
        if (word < words) scale(to, word) = value;
      }
    }
    float weight = own;
    u32 last = 0;
    for (gpu::LaneMask rest = gpu::ballot(local != kNone); rest; rest &= rest - 1) {
      last = gpu::first_bit(rest);
      const u32 other = gpu::shuffle(local, last);
      const float more = gpu::shuffle(own, last);
      if (last > k && other == local) weight += more;
    }
    if (k >= top_k_) return;
    if (args_.ids) args_.ids[u64{index} * top_k_ + k] = static_cast<i32>(local);
    if (args_.weights && !args_.by_expert) args_.weights[u64{index} * top_k_ + k] = own;
    if (args_.weights && args_.by_expert && row != kNone) args_.weights[row] = weight;
    if (!args_.map) return;
    // Other waves are reading the entries that map_rows wrote.
    if (!args_.by_expert || row == kNone)
      entry(index)[kMapHeader + k] = args_.by_expert || local == kNone ? kNone : index;
    if (k != 0) return;
    entry(index)[0] = arrival.source * args_.rank_stride + token;
    entry(index)[1] = arrival.source * top_k_ + last;
  }

  const ArrangeArgs& args_;
  ArrangeShared& shared_;
  const u32 top_k_, first_expert_, experts_;
  u32 tokens_, first_, end_;
};

// Saves each token's routes in the order of the last choice that each PE holds. A wave takes a
// token. Ties are in PE order, so the routes stay the same set whatever the ids are.
MOESHMEM_DEVICE void save_routes(const ArrangeArgs& args, bool whole) {
  const u32 lane = gpu::lane_id(), top_k = args.token_ids.words ? args.shape.top_k : 0;
  u32* saved = reinterpret_cast<u32*>(args.handle + handle_routes_at(args.shape));
  // The last two workgroups have other work.
  const u32 first =
      (spare_wave_id() + (2 * gpu::grid_size() - 2) * gpu::block_waves()) % gpu::grid_waves();
#pragma unroll 1
  for (u32 token = first; token < args.tokens; token += gpu::grid_waves()) {
    const u32 route =
        lane < args.choices ? args.slot.routes[token * args.choices + lane] : kNoRoute;
    const RawId raw =
        lane < top_k ? load_id(args.token_ids, token * top_k + lane) : RawId{kNone, kNone};
    if (args.saved_ids && lane < top_k)
      args.saved_ids[token * top_k + lane] = raw.value(args.token_ids);
    const u32 id = raw.expert(args.token_ids, args.shape.experts);
    const u32 pe = id < kBadId ? owner_of(args.shape, id) : kNone;
    u32 last = route == kNoRoute ? kMaxTopK : 0, position = 0;
#pragma unroll 1
    for (u32 k = 0; k < top_k; ++k) last = gpu::shuffle(pe, k) == route_target(route) ? k : last;
    const u32 key = last << 24 | route_target(route) << 8 | lane;
#pragma unroll 1
    for (u32 other = 0; other < args.choices; ++other) position += gpu::shuffle(key, other) < key;
    if (lane >= args.choices) continue;
    saved[token * args.choices + position] = route;
    if (whole) args.slot.routes[token * args.choices + position] = route;
  }
}

// One workgroup saves the rest of the handle.
MOESHMEM_DEVICE void save_state(const ArrangeArgs& args, bool whole, u32 arranged_rows) {
  Workgroup{}.copy(args.handle + kHandleHeader, reinterpret_cast<const u8*>(args.slot.batch),
                   args.shape.handle_bytes);
  gpu::sync_block();
  if (!Workgroup{}.leads()) return;
  BatchState& saved = *reinterpret_cast<BatchState*>(args.handle + kHandleHeader);
  saved.arranged_rows = arranged_rows;
  saved.arranged_shape = args.shape_tag;
  if (whole) args.slot.batch->arranged_rows = arranged_rows;
  *reinterpret_cast<u64*>(args.handle) = whole ? fingerprint_of(args) : 0;
}

// It may run any number of times. It leaves the slot as a resume of its handle would, so that the
// host can leave that out.
MOESHMEM_DEVICE void arrange(const ArrangeArgs& args, ArrangeShared& shared, u8* tiles) {
  Tile tile(tiles);
  gpu::pdl_wait();
  gpu::pdl_trigger();
  const SlotState& state = *args.slot.state;
  const bool whole =
      !state.broken && !state.pending && args.slot.batch->shape == batch_shape_of(args);
  const Arrangement arrangement(args, shared, !whole || args.slot.batch->failed);
  // The last workgroups have the fewest tokens, so they share what only one need do.
  const bool last = gpu::block_id() + 1 == gpu::grid_size();
  const bool saves = gpu::block_id() + 2 == gpu::max(gpu::grid_size(), 2u);
  const u32 expert_rows = args.by_expert || (last && args.totals) ? arrangement.count() : 0;
  if (last && args.totals) arrangement.publish_totals();
  if (args.handle) save_routes(args, whole);
  if (saves && args.handle) save_state(args, whole, args.by_expert ? expert_rows : 0);
  if (!args.rows || !arrangement.fits(args.by_expert ? expert_rows : arrangement.tokens())) return;
  if (args.by_expert) arrangement.map_rows();
  arrangement.copy(tile);
  arrangement.fill_unused();
}

}  // namespace moeshmem
