// Where the rows that a PE receives by expert lie: by expert, then by source, then by token.
#pragma once

#include "count.h"

namespace moeshmem {

// Every workgroup makes its own, in shared memory. A cell holds a local expert's rows from the
// sources before one, or for source 0 the expert's first row.
template <bool kMultinode>
class ReceivedLayout {
 public:
  MOESHMEM_DEVICE ReceivedLayout(const DispatchArgs& args, CountShared<kMultinode>& shared,
                                 u64 epoch)
      : args_(args),
        slot_(args.slot),
        shared_(shared),
        table_(args, shared, epoch),
        share_(expert_share(args.shape, args.context.me)) {}

  // The whole workgroup calls, and a barrier follows. The last wave lays out this PE's rows, while
  // the one before it locates the results. Across machines the only workgroup has more waves for
  // that.
  MOESHMEM_DEVICE void await_counts() {
    const u32 from_last = gpu::block_waves() - 1 - gpu::wave_id();
    const auto healthy = [&] { return !gpu::ballot(shared_.failure.raised()); };
    if (args_.shape.can_overflow && healthy())
      await_all_counts(args_, shared_, table_, [](u32, u32, u32) {});
    if (from_last == 0 && healthy()) locate();
    const u32 waves = kMultinode ? gpu::block_waves() - 1 : 1;
    if (from_last - 1 >= waves) return;
#pragma unroll 1
    for (u32 pe = gpu::block_id() + from_last - 1; pe < args_.context.pes && healthy();
         pe += gpu::grid_size() * waves)
      keep_result_rows(pe);
  }

  // Returns the first PE that needs more rows than its capacity, or kNone. The whole wave calls.
  MOESHMEM_DEVICE u32 find_overflow() const {
    const auto overflows = [&](u32 pe) { return shared_.needed_rows[pe] > args_.shape.capacity; };
    return args_.shape.can_overflow ? find_pe(args_.context, overflows) : kNone;
  }

  MOESHMEM_DEVICE const CountTable<kMultinode>& table() const { return table_; }

  MOESHMEM_DEVICE u32 first_row(u32 source, u32 local) const {
    return cell(0, local) + (source ? cell(source, local) : 0);
  }

  // One wave gives the caller the counts, and marks the rows that are no longer used.
  MOESHMEM_DEVICE void publish(bool failed) const {
    const u32 last = args_.context.pes - 1;
    const u32 used_before = slot_.state->used_rows, used = failed ? 0 : shared_.used_rows;
    u32* row_experts = own_words(args_, slot_.row_experts);
#pragma unroll 1
    for (u32 local = gpu::lane_id(); local < share_; local += gpu::kWave) {
      u32& count = own_words(args_, slot_.counts)[local];
      const u32 count_before = count, end = first_row(last, local) + length(last, local);
      const u32 start = failed ? 0 : first_row(0, local), total = failed ? 0 : end - start;
      // Where experts never move, only what this one used last time can be stale.
      const u32 stale = args_.shape.expert_rows ? count_before : room_for(args_.shape, true, total);
      count = total;
      if (args_.counts) args_.counts[local] = total;
      own_words(args_, slot_.offsets)[local] = start;
      // The add orders nothing. It is atomic because several slots may share the caller's counters.
      if (args_.load) gpu::fetch_add_relaxed(&args_.load[local], total);
      if (!slot_.row_experts) continue;
#pragma unroll 1
      for (u32 row = start + total; row < start + stale; ++row) row_experts[row] = kNone;
    }
    if (slot_.row_experts) mark_unused(row_experts, used, used_before);
    gpu::sync_wave();
    if (Wave{}.leads()) slot_.state->used_rows = used;
  }

  // One wave keeps, for the combine, where a source's rows are and how many.
  MOESHMEM_DEVICE void keep_source_rows(u32 source, bool failed) const {
    u32 rows = 0;
#pragma unroll 1
    for (u32 base = 0; base < share_; base += gpu::kWave) {
      const u32 local = base + gpu::lane_id(), at = source * share_ + local;
      const u32 count = local < share_ && !failed ? length(source, local) : 0;
      if (local < share_) {
        slot_.source_rows[at] = first_row(source, local);
        slot_.source_lens[at] = count;
        if (args_.shape.sources) own_words(args_, slot_.source_counts)[at] = count;
      }
      gpu::running_sum(count, rows);
    }
    if (Wave{}.leads()) slot_.batch->receive_counts[source] = rows;
  }

 private:
  // One wave waits for the local experts' counts, and adds them up.
  MOESHMEM_DEVICE void locate() {
    u32 rows = 0;
#pragma unroll 1
    for (u32 base = 0; base < share_; base += gpu::kWave) {
      const u32 local = base + gpu::lane_id();
      const u32 expert =
          local < share_ ? first_expert(args_.shape, args_.context.me) + local : kNone;
      u32 total = 0;
      const auto read = [&] {
        total = 0;
        return read_counts(args_, table_, expert, [&](u32 source, u32 count) {
          if (source < args_.context.pes) cell(source, local) = total;
          total += count;
        });
      };
      if (!await_expert(args_, shared_, table_, expert, read)) return;
      const u32 start = gpu::running_sum(room_for(args_.shape, local < share_, total), rows);
      if (local < share_) cell(0, local) = start;
    }
    if (Wave{}.leads()) shared_.used_rows = rows;
  }

  // One wave keeps, for the combine, where this PE's results will be: on pe, and in the inbox.
  MOESHMEM_DEVICE void keep_result_rows(u32 pe) const {
    u32 inbox_rows = 0;
    await_counts_on(args_, shared_, table_, pe, [&](u32 expert, u32 row, u32 rows) {
      const u32 inbox_row = gpu::running_sum(rows, inbox_rows);
      if (expert == kNone) return;
      slot_.first_rows[expert] = row;
      slot_.first_inbox_rows[expert] = inbox_row;
    });
  }

  MOESHMEM_DEVICE u32& cell(u32 source, u32 local) const {
    return shared_.first_row.of_source[source * share_ + local];
  }
  MOESHMEM_DEVICE u32 length(u32 source, u32 local) const {
    return table_.received(source, first_expert(args_.shape, args_.context.me) + local);
  }

  const DispatchArgs& args_;
  const Slot& slot_;
  CountShared<kMultinode>& shared_;
  const CountTable<kMultinode> table_;
  const u32 share_;
};

}  // namespace moeshmem
