// Gives each token its place among those bound for the same PE or expert. Every
// workgroup works this out alone from the ids, so order never depends on a race.
#pragma once

#include "lane.h"

namespace moeshmem {

constexpr u32 kMaxColumns = 64;
constexpr u32 kScanCells = 1024;

// A column is a PE or an expert. A cell covers one column and one wave's worth of tokens.
struct Scan {
  gpu::Mask members[kScanCells];
  u32 before[kScanCells];
  u32 totals[kMaxColumns];  // up to the end of the last span
  u32 first_bad;            // index into the ids
};

MOESHMEM_DEVICE i64 load_id(const DispatchArgs& args, u32 index) {
  return args.wide_ids ? static_cast<const i64*>(args.ids)[index]
                       : static_cast<const i32*>(args.ids)[index];
}

// Padding and ids out of range go nowhere.
MOESHMEM_DEVICE u32 expert_or_none(const DispatchArgs& args, i64 id) {
  return static_cast<u64>(id) < args.shape.experts ? static_cast<u32>(id) : kNone;
}

// Calls visit(index, id) for each of a token's ids, with several loads in flight.
template <class Visit>
MOESHMEM_DEVICE void for_each_id(const DispatchArgs& args, u32 token, Visit visit) {
  constexpr u32 kInFlight = 8;
  const u32 end = (token + 1) * args.shape.top_k;
#pragma unroll 1
  for (u32 first = token * args.shape.top_k; first < end; first += kInFlight) {
    i64 ids[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) ids[i] = first + i < end ? load_id(args, first + i) : -1;
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) visit(first + i, ids[i]);
  }
}

// As many tokens as the cells can hold at once. A batch is one or more spans.
class Span {
 public:
  MOESHMEM_DEVICE Span(const DispatchArgs& args, Scan& scan, u32 columns)
      : args_(args), scan_(scan), columns_(columns), stride_(kScanCells / columns) {}

  MOESHMEM_DEVICE u32 first() const { return first_; }
  MOESHMEM_DEVICE u32 end() const { return gpu::min(args_.tokens, first_ + stride_ * gpu::kWave); }
  MOESHMEM_DEVICE bool covers_batch() const { return first_ == 0 && end() == args_.tokens; }

  // Moves on, once the workgroup has finished with this span.
  MOESHMEM_DEVICE bool next() {
    if (end() == args_.tokens) return false;
    first_ = end();
    gpu::sync_block();
    return true;
  }

  // The whole workgroup calls. column_of(expert) is at least the column count
  // for experts that do not matter.
  template <class ColumnOf>
  MOESHMEM_DEVICE void count(ColumnOf column_of) {
    const u32 groups = (end() - first_ + gpu::kWave - 1) / gpu::kWave;
    for (u32 group = gpu::wave_id(); group < groups; group += gpu::block_waves()) {
      const u32 token = first_ + group * gpu::kWave + gpu::lane_id();
      u64 mine = 0;
      u32 bad = kNone;
      if (token < end()) {
        for_each_id(args_, token, [&](u32 index, i64 id) {
          const u32 expert = expert_or_none(args_, id);
          const u32 column = expert == kNone ? kNone : column_of(expert);
          if (column < columns_) mine |= u64{1} << column;
          if (expert == kNone && id != -1) bad = gpu::min(bad, index);
        });
      }
      if (bad != kNone) __atomic_fetch_min(&scan_.first_bad, bad, __ATOMIC_RELAXED);
      for (u32 column = 0; column < columns_; ++column) {
        const gpu::Mask members = gpu::ballot(mine >> column & 1);
        if (Wave{}.leads()) scan_.members[column * stride_ + group] = members;
      }
    }
    gpu::sync_block();
    for (u32 column = gpu::wave_id(); column < columns_; column += gpu::block_waves()) {
      u32 total = first_ == 0 ? 0 : scan_.totals[column];
      for (u32 base = 0; base < groups; base += gpu::kWave) {
        const u32 cell = column * stride_ + base + gpu::lane_id();
        const bool used = base + gpu::lane_id() < groups;
        const u32 before = gpu::running_sum(used ? gpu::count_bits(scan_.members[cell]) : 0, total);
        if (used) scan_.before[cell] = before;
      }
      if (Wave{}.leads()) scan_.totals[column] = total;
    }
    gpu::sync_block();
  }

  // Returns how many earlier tokens of the batch are in the column.
  MOESHMEM_DEVICE u32 place(u32 token, u32 column) const {
    const u32 cell = column * stride_ + (token - first_) / gpu::kWave;
    return scan_.before[cell] + gpu::count_bits_below(scan_.members[cell], token % gpu::kWave);
  }

 private:
  const DispatchArgs& args_;
  Scan& scan_;
  const u32 columns_;
  const u32 stride_;
  u32 first_ = 0;
};

// What the waves of a dispatch workgroup share.
struct DispatchShared {
  Scan scan;
  u32 run_rows[kMaxPEs];     // rows that this PE sends to each
  u64 last_flags[kMaxPEs];   // what it flagged to each in the last epoch
  u32 received[kMaxPEs];     // the low half of each source's flag
  u32 needed_rows[kMaxPEs];  // by each PE, in the expert layout
  u32 refuses;               // the lane cannot take this call
  Failure failure;
  union {                                  // in the expert layout, the first row...
    u32 of_mine[kMaxExperts];              // ...of this PE's tokens, at each expert's PE
    u32 of_source[kMaxExperts + kMaxPEs];  // ...of [source][local expert], here
  } first_row;
};

}  // namespace moeshmem
