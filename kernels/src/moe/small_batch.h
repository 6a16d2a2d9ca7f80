// A batch by expert that is small enough for every workgroup to hold all of it: a bit for each
// token at each expert and at each PE. Every place and count is then a sum of a few words' bits,
// so no workgroup waits for another.
#pragma once

#include "by_expert.h"
#include "counts.h"

namespace moeshmem {

class SmallBatch {
 public:
  // The whole workgroup calls. It touches no global memory, so it overlaps the kernel before.
  MOESHMEM_DEVICE static void clear(const DispatchArgs& args, Scan& scan) {
    each_in_workgroup((args.tokens + kCellTokens - 1) / kCellTokens * columns(args),
                      [&](u32 i) { scan.small_batch[i] = 0; });
    gpu::sync_block();
  }

  MOESHMEM_DEVICE SmallBatch(const DispatchArgs& args, Scan& scan)
      : args_(args), scan_(scan), ids_(args), described_(load_choice(spare_wave_id())) {}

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
  MOESHMEM_DEVICE void publish_counts(const CountTable& table) const {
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
    if (rank < args_.context.pes) scan_.totals[rank] = place(args_.tokens, rank);
  }

  // The grid's last waves describe the tokens, which need not wait for any row. The whole wave
  // calls.
  MOESHMEM_DEVICE Description describe(u32 token) const {
    if (token >= args_.tokens) return {};
    const RawChoice raw = token == spare_wave_id() ? described_ : load_choice(token);
    const Choice choice(args_, *this, token, raw.id.expert(args_.ids, args_.shape.experts));
    return {choice, choice.expert == kNone ? 0 : place(token, choice.pe), raw.weight};
  }

  // next is the wave's first.
  MOESHMEM_DEVICE void send_descriptions(const Runs<false>& runs, Description next) const {
#pragma unroll 1
    for (u32 token = spare_wave_id(); token < args_.tokens;
         next = describe(token += gpu::grid_waves()))
      next.send(runs, token);
  }

  MOESHMEM_DEVICE bool has(u32 token, u32 pe) const {
    return scan_.small_batch[token / kCellTokens * columns(args_) + column_of(pe)] >>
               token % kCellTokens &
           1;
  }

  // Each returns how many earlier tokens go there.
  MOESHMEM_DEVICE u32 place(u32 token, u32 pe) const { return before(token, column_of(pe)); }
  MOESHMEM_DEVICE u32 place_at_expert(u32 token, u32 expert) const { return before(token, expert); }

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
  const RawChoice described_;  // of the first token that the wave describes
};

}  // namespace moeshmem
