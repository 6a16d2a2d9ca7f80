// Gives each token its index among those that go to the same PE or expert. Every workgroup works
// this out alone from the ids, so the order of rows never depends on a race.
#pragma once

#include "topk.h"

namespace moeshmem {

constexpr u32 kMaxColumns = 64;
constexpr u32 kScanCells = 1024;
constexpr u32 kCellTokens = 32;

// A column is a PE or an expert. A cell has a bit for each of 32 tokens in one column.
struct Scan {
  union {
    struct {
      u32 members[kScanCells];
      u32 before[kScanCells];
    };
    u32 small_batch[kSmallBatchWords];
  };
  u32 totals[kMaxColumns];  // up to the end of the last span
  u32 first_bad;            // index into the ids

  // A barrier follows.
  MOESHMEM_DEVICE void clear() {
    for (u32 i = gpu::thread_id(); i < kScanCells; i += gpu::block_size()) members[i] = 0;
  }
  MOESHMEM_DEVICE void note_bad(u32 index) {
    // It orders nothing: a barrier follows.
    __atomic_fetch_min(&first_bad, index, __ATOMIC_RELAXED);
  }
  // Makes way for another span, once the workgroup has finished with this one.
  MOESHMEM_DEVICE void reset() {
    gpu::sync_block();
    clear();
    gpu::sync_block();
  }
};

// A span is as many tokens as the cells can hold at once, and a batch is one or more spans.
// The first needs a Scan that is clear, and has at most short_first tokens if that is set.
class Span {
 public:
  MOESHMEM_DEVICE Span(const DispatchArgs& args, const Ids& ids, Scan& scan, u32 columns,
                       u32 short_first = 0)
      : args_(args),
        ids_(ids),
        scan_(scan),
        columns_(columns),
        shift_(31 - __builtin_clz(2 * columns - 1)),
        end_(gpu::min(args.tokens, short_first ? gpu::min(short_first, most()) : most())) {}

  MOESHMEM_DEVICE u32 first() const { return first_; }
  MOESHMEM_DEVICE u32 end() const { return end_; }
  MOESHMEM_DEVICE bool covers_batch() const { return first_ == 0 && end() == args_.tokens; }

  MOESHMEM_DEVICE bool next() {
    if (end() == args_.tokens) return false;
    first_ = end_;
    end_ = gpu::min(args_.tokens, first_ + most());
    scan_.reset();
    return true;
  }

  // The whole workgroup calls. column_of(expert) is at least the column count for
  // experts that do not matter. meanwhile() runs before the last barrier.
  template <bool kByToken = false, class ColumnOf, class Meanwhile>
  MOESHMEM_DEVICE void count(ColumnOf column_of, Meanwhile meanwhile) {
    const u32 bad = kByToken ? mark_by_token(column_of) : mark_by_id(column_of);
    if (bad != kNone) scan_.note_bad(bad);
    gpu::sync_block();
    const u32 rows = (end() - first_ + kCellTokens - 1) / kCellTokens;
    for (u32 column = gpu::wave_id(); column < columns_; column += gpu::block_waves()) {
      u32 total = first_ == 0 ? 0 : scan_.totals[column];
      for (u32 base = 0; base < rows; base += gpu::kWave) {
        const u32 at = (base + gpu::lane_id()) << shift_ | column,
                  lanes = gpu::min(gpu::kWave, rows - base);
        const bool used = gpu::lane_id() < lanes;
        const u32 before =
            gpu::running_sum(used ? gpu::count_bits(scan_.members[at]) : 0, total, lanes);
        if (used) scan_.before[at] = before;
      }
      if (Wave{}.leads()) scan_.totals[column] = total;
    }
    meanwhile();
    gpu::sync_block();
  }

  // Returns how many earlier tokens of the batch are in the column.
  MOESHMEM_DEVICE u32 index_of(u32 token, u32 column) const {
    const u32 at = cell(token, column);
    return scan_.before[at] + gpu::count_bits_below(scan_.members[at], token % kCellTokens);
  }

  // Returns the same at an expert, as publish_counts has noted it. Lane k asks for the k-th choice.
  MOESHMEM_DEVICE u32 index_at_expert(u32 token, u32) const {
    return args_.slot.indices[token * args_.shape.top_k + gpu::lane_id()];
  }

  MOESHMEM_DEVICE bool has(u32 token, u32 column) const {
    return column < columns_ && scan_.members[cell(token, column)] >> token % kCellTokens & 1;
  }

 private:
  MOESHMEM_DEVICE u32 most() const { return kScanCells * kCellTokens >> shift_; }

  // Both fill the cells, and return the index of the thread's first bad id.
  template <class ColumnOf>
  MOESHMEM_DEVICE u32 mark_by_id(ColumnOf column_of) {
    return ids_.each(first_, end(), [&](u32 token, u32, u32 expert) {
      if (const u32 column = column_of(expert); column < columns_) {
        __atomic_fetch_or(&scan_.members[cell(token, column)], 1u << token % kCellTokens,
                          __ATOMIC_RELAXED);
      }
    });
  }

  template <class ColumnOf>
  MOESHMEM_DEVICE u32 mark_by_token(ColumnOf column_of) {
    return each_token_id(
        args_, first_, end(),
        [&](u32, u32, u32 id) {
          const u32 column = column_of(id);
          return u64{id < args_.shape.experts && column < kMaxColumns} << column % kMaxColumns;
        },
        [&](u32 token, u64 columns) {
          u32* cells = &scan_.members[cell(token, 0)];
#pragma unroll 1
          for (u32 first = 0; first < columns_; first += 8, columns >>= 8) {
#pragma unroll
            for (u32 i = 0; i < 8; ++i) {
              const gpu::LaneMask tokens = gpu::ballot(columns & 1 << i);
              if (token % kCellTokens == 0 && first + i < columns_)
                cells[first + i] = tokens >> gpu::lane_id();
            }
          }
        });
  }

  MOESHMEM_DEVICE u32 cell(u32 token, u32 column) const {
    return (token - first_) / kCellTokens << shift_ | column;
  }

  const DispatchArgs& args_;
  const Ids& ids_;
  Scan& scan_;
  const u32 columns_;
  const u32 shift_;  // rows of cells are a power of two long
  u32 first_ = 0, end_;
};

// What the waves of a workgroup share while they wait for counts and flags.
template <bool kMultinode>
struct CountShared {
  static constexpr u32 kPEs = kMultinode ? kMaxPEs : kMaxNearPEs;

  // Across machines an excluded source is given counts of 0 and a flag, so all count as live.
  MOESHMEM_DEVICE bool has(const Context& ctx, u32 source) const {
    return kMultinode ? source < ctx.pes : is_live(ctx, excluded, source);
  }

  u64 excluded;
  u64 flags[kPEs];        // each source's dispatch flag
  u32 needed_rows[kPEs];  // by each PE, in a layout by expert
  u32 used_rows;          // by this PE
  FailureIn<kMultinode> failure;
  union {
    u32 of_mine[kMaxExperts];           // where this PE's tokens start at each expert
    u32 of_source[kMaxExperts + kPEs];  // where each source's start here: see ReceivedLayout
  } first_row;
};

// The intranode dispatch adds what it needs to send.
struct DispatchShared : CountShared<false> {
  Scan scan;
  u8* heaps[kMaxNearPEs];        // lanes that differ read these faster than the arguments
  u32 staged_rows[kMaxNearPEs];  // that this PE sends to each as packets
  u64 last_flags[kMaxNearPEs];   // its flag to each in the last epoch
  u32 faulty;                    // the slot cannot take this call
};

}  // namespace moeshmem
