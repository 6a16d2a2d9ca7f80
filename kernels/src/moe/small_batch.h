// Decode batches are bound by one wave's instructions and by barriers, so they have scans of their
// own, in which no workgroup waits for another.
#pragma once

#include "count.h"
#include "loader.h"
#include "route.h"

namespace moeshmem {

// By rank, there must be a lane for every token and every PE, and a wave for every fragment. Each
// wave then scans the batch alone. The first waves of the grid have a fragment each, and the next
// ones a token's ids and weights.
class SmallBatchByRank {
 public:
  // Starts the loads. Each token's ids are aligned to 16 bytes.
  MOESHMEM_DEVICE explicit SmallBatchByRank(const DispatchArgs& args)
      : args_(args), routed_(gpu::grid_wave_id() - args.tokens * args.send.count) {
    early_.load(args, gpu::min(gpu::lane_id(), args.tokens - 1), 0);
    if (routed_ < args.tokens) metadata_.load(args, routed_, gpu::lane_id());
  }

  // Returns, in lane p, a bit for each token that goes to PE p. The last wave tells the workgroup.
  MOESHMEM_DEVICE gpu::LaneMask scan(Scan& scan) const {
    const u32 token = gpu::min(gpu::lane_id(), args_.tokens - 1);
    gpu::LaneMask pes = 0, tokens = 0;
    bool any_bad = false;
    IdVectors ids = early_;
#pragma unroll 1
    for (u32 vector = 0;;) {
      any_bad |= ids.offer(args_, token, vector, [&](u32, u32 id) {
        pes |= gpu::LaneMask{id < args_.shape.experts} << owner_of(args_.shape, id) % gpu::kWave;
      });
      if ((vector += 2) >= IdVectors::each_token(args_)) break;
      ids.load(args_, token, vector);
    }
    if (gpu::lane_id() != token) pes = 0;
#pragma unroll 1
    for (u32 first = 0; first < args_.context.pes; first += 8) {
#pragma unroll
      for (u32 i = 0; i < 8; ++i) {
        const gpu::LaneMask going = gpu::ballot(pes >> first & 1 << i);
        if (i == gpu::lane_id() - first) tokens = going;
      }
    }
    if (gpu::wave_id() + 1 == gpu::block_waves()) {
      scan.totals[gpu::lane_id()] = gpu::count_bits(tokens);
      if (any_bad) scan.note_bad(first_bad_id(args_, token));
    }
    return tokens;
  }

  template <class Loader>
  MOESHMEM_DEVICE void send(const Segments<false>& segments, Loader& loader,
                            gpu::LaneMask tokens) const {
    const u32 token = loader.token < args_.tokens ? loader.token : routed_;
    if (token >= args_.tokens) return;
    const bool goes = tokens >> token & 1;
    const u32 pe = goes ? gpu::lane_id() : 0, index = gpu::count_bits_below(tokens, token);
    if (token == loader.token) {
      const Destination to = goes ? segments.destination(pe, index) : Destination{};
      loader.finish();
      loader.store(to.row, to.scales);
    } else {
      route(segments, goes, pe, index);
    }
  }

 private:
  MOESHMEM_DEVICE void route(const Segments<false>& segments, bool goes, u32 pe, u32 index) const {
    const gpu::LaneMask all = gpu::ballot(goes);
    const u32 k = gpu::lane_id();
    for (gpu::LaneMask rest = all; rest; rest &= rest - 1) {
      const u32 to = gpu::first_bit(rest);
      metadata_.store(segments, routed_, k, to, gpu::shuffle(index, to));
    }
    if (goes)
      keep_route(args_, false, routed_, gpu::count_bits_below(all, k), make_route(pe, index));
    if (k >= gpu::count_bits(all)) keep_route(args_, false, routed_, k, kNoRoute);
  }

  const DispatchArgs& args_;
  const u32 routed_;  // the token whose ids and weights the wave sends, if there is such a one
  IdVectors early_;
  Metadata metadata_;
};

// By expert, every workgroup holds the whole batch: a bit for each token at each expert and at each
// PE. Every index and count is then a sum of the bits of a few words.
class SmallBatchByExpert {
 public:
  // The whole workgroup calls. It touches no global memory, so it overlaps the kernel before.
  MOESHMEM_DEVICE static void clear(const DispatchArgs& args, Scan& scan) {
    each_in_workgroup((args.tokens + kCellTokens - 1) / kCellTokens * columns(args),
                      [&](u32 i) { scan.small_batch[i] = 0; });
    gpu::sync_block();
  }

  MOESHMEM_DEVICE SmallBatchByExpert(const DispatchArgs& args, Scan& scan)
      : args_(args), scan_(scan), ids_(args), routed_(load_choice(spare_wave_id())) {}

  // The whole workgroup calls, and a barrier follows.
  MOESHMEM_DEVICE void mark() const {
    const u32 bad = ids_.each(0, args_.tokens, [&](u32 token, u32, u32 expert) {
      u32* cells = &scan_.small_batch[token / kCellTokens * columns(args_)];
      const u32 bit = 1u << token % kCellTokens;
      // Neither orders anything: a barrier follows.
      __atomic_fetch_or(&cells[expert], bit, __ATOMIC_RELAXED);
      __atomic_fetch_or(&cells[column_of(owner_of(args_.shape, expert))], bit, __ATOMIC_RELAXED);
    });
    if (bad != kNone) scan_.note_bad(bad);
  }

  // Workgroups take the PEs in turn. The totals are ready after the next barrier.
  MOESHMEM_DEVICE void publish_counts(const CountTable<false>& table) const {
    const u32 rank = gpu::block_size() - 1 - gpu::thread_id();
#pragma unroll 1
    for (u32 pe = gpu::block_id(); pe < args_.context.pes; pe += gpu::grid_size()) {
#pragma unroll 1
      for (u32 expert = rank; table.has(pe) && expert < args_.shape.experts;
           expert += gpu::block_size()) {
        // Pairs with read_counts. It hands nothing over, so it needs no order.
        gpu::store_relaxed(table.word(pe, args_.context.me, expert),
                           table.tagged(before(args_.tokens, expert)));
      }
    }
    if (rank < args_.context.pes) scan_.totals[rank] = index_of(args_.tokens, rank);
  }

  // The grid's last waves route the tokens, which need not wait for any row. The whole wave
  // calls.
  MOESHMEM_DEVICE ChoiceRoute route(u32 token) const {
    if (token >= args_.tokens) return {};
    const RawChoice raw = token == spare_wave_id() ? routed_ : load_choice(token);
    const Choice choice(args_, *this, token, raw.id.expert(args_.ids, args_.shape.experts));
    return {choice, choice.expert == kNone ? 0 : index_of(token, choice.pe), raw.weight};
  }

  // Sends the routes of the wave's tokens. `next` is that of its first.
  MOESHMEM_DEVICE void send_routes(const Segments<false>& segments, ChoiceRoute next) const {
#pragma unroll 1
    for (u32 token = spare_wave_id(); token < args_.tokens;
         next = route(token += gpu::grid_waves()))
      next.send(segments, token);
  }

  MOESHMEM_DEVICE bool has(u32 token, u32 pe) const {
    return scan_.small_batch[token / kCellTokens * columns(args_) + column_of(pe)] >>
               token % kCellTokens &
           1;
  }

  // Each returns how many earlier tokens go there.
  MOESHMEM_DEVICE u32 index_of(u32 token, u32 pe) const { return before(token, column_of(pe)); }
  MOESHMEM_DEVICE u32 index_at_expert(u32 token, u32 expert) const { return before(token, expert); }

 private:
  // Lane k holds a token's k-th id and weight.
  struct RawChoice {
    RawId id = {kNone, kNone};
    float weight = 1;
  };

  MOESHMEM_DEVICE RawChoice load_choice(u32 token) const {
    RawChoice raw;
    if (token >= args_.tokens || gpu::lane_id() >= args_.shape.top_k) return raw;
    const u32 at = token * args_.shape.top_k + gpu::lane_id();
    raw.id = load_id(args_.ids, at);
    if (args_.weights) raw.weight = args_.weights[at];
    return raw;
  }

  MOESHMEM_DEVICE static u32 columns(const DispatchArgs& args) {
    return args.shape.experts + args.context.pes;
  }
  MOESHMEM_DEVICE u32 column_of(u32 pe) const { return args_.shape.experts + pe; }

  MOESHMEM_DEVICE u32 before(u32 token, u32 column) const {
    const u32* cell = &scan_.small_batch[column];
    u32 count = 0;
#pragma unroll 1
    for (; token >= kCellTokens; token -= kCellTokens, cell += columns(args_))
      count += gpu::count_bits(*cell);
    return token ? count + gpu::count_bits_below(*cell, token) : count;
  }

  const DispatchArgs& args_;
  Scan& scan_;
  const Ids ids_;
  const RawChoice routed_;  // of the first token that the wave routes
};

}  // namespace moeshmem
