// The expert layout's count exchange. Each PE tells every PE how many tokens it
// has for each expert; from that table anyone can name any token's final row.
#pragma once

#include "scan.h"

namespace moeshmem {

// Tables alternate, so writing one needs no leave: a PE cannot be two epochs ahead.
class CountTable {
 public:
  MOESHMEM_DEVICE CountTable(const DispatchArgs& args, const DispatchShared& shared, u64 epoch)
      : args_(args), shared_(shared), epoch_(static_cast<u32>(epoch)) {}

  MOESHMEM_DEVICE u32* word(u32 on, u32 source, u32 expert) const {
    return heap_at<u32>(args_.context, on, args_.lane.expert_counts) +
           (epoch_ % 2 * args_.context.pes + source) * args_.shape.experts + expert;
  }
  MOESHMEM_DEVICE bool has(u32 source) const {
    return is_live(args_.context, shared_.masked, source);
  }
  // Once every count has arrived.
  MOESHMEM_DEVICE u32 received(u32 source, u32 expert) const {
    return has(source) ? count(*word(args_.context.me, source, expert)) : 0;
  }
  MOESHMEM_DEVICE u32 tagged(u32 count) const { return epoch_ << kCountBits | count; }
  MOESHMEM_DEVICE bool current(u32 word) const { return (word ^ tagged(0)) >> kCountBits == 0; }
  MOESHMEM_DEVICE static u32 count(u32 word) { return word % (1 << kCountBits); }

 private:
  const DispatchArgs& args_;
  const DispatchShared& shared_;
  const u32 epoch_;
};

// Each workgroup takes some experts, places this PE's tokens within them, and
// publishes their counts.
template <bool kByToken>
MOESHMEM_DEVICE void publish_counts(const DispatchArgs& args, const Ids& ids,
                                    DispatchShared& shared, const CountTable& table) {
  const u32 share = (args.shape.experts + gpu::grid_size() - 1) / gpu::grid_size();
  const u32 end = gpu::min(args.shape.experts, (gpu::block_id() + 1) * share);
  for (u32 first = gpu::block_id() * share; first < end; first += kMaxColumns) {
    const u32 columns = gpu::min(kMaxColumns, end - first);
    Span span(args, ids, shared.scan, columns);
    do {
      span.count<kByToken>([&](u32 expert) { return expert - first; }, [] {});
      const auto note_place = [&](u32 token, u32 index, u32 id) {
        if (id - first < columns) args.lane.places[index] = span.place(token, id - first);
        return 0;
      };
      if (kByToken) {
        each_token_id(args, span.first(), span.end(), note_place, [](u32, u64) {});
      } else {
        ids.each(span.first(), span.end(), note_place);
      }
    } while (span.next());
    shared.scan.reset();
    // The next scan writes totals only after its own first barrier.
    for (u32 pe = gpu::block_waves() - 1 - gpu::wave_id(); pe < args.context.pes;
         pe += gpu::block_waves()) {
      // Pairs with the acquire of this PE's own word below: it hands over the places.
      if (pe == args.context.me) gpu::fence_device();
      for (u32 column = gpu::lane_id(); table.has(pe) && column < columns; column += gpu::kWave) {
        gpu::store_relaxed(table.word(pe, args.context.me, first + column),
                           table.tagged(shared.scan.totals[column]));
      }
    }
  }
}

// Waits for this PE's other workgroups alone.
MOESHMEM_DEVICE void await_own_counts(const DispatchArgs& args, DispatchShared& shared,
                                      const CountTable& table) {
  const u32 me = args.context.me;
  for (u32 expert = gpu::thread_id(); expert < args.shape.experts; expert += gpu::block_size()) {
    const u32* word = table.word(me, me, expert);
    if (!spin_until(args.context, [&] {
          return gpu::poll(word, [&](u32 seen) { return table.current(seen); });
        })) {
      return shared.failure.suspect(me);
    }
  }
}

struct ExpertCount {
  u32 total = 0, before_mine = 0, mine = 0;
  bool whole = true;  // every source has published
};

MOESHMEM_DEVICE ExpertCount read_counts(const DispatchArgs& args, const CountTable& table,
                                        u32 expert) {
  constexpr u32 kInFlight = 8;
  const u32 me = args.context.me, pes = args.context.pes;
  ExpertCount sum;
#pragma unroll 1
  for (u32 first = 0; first < pes; first += kInFlight) {
    u32 words[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      words[i] = table.tagged(0);
      if (table.has(first + i)) words[i] = gpu::load_relaxed(table.word(me, first + i, expert));
    }
    const u32 own = gpu::load_acquire(table.word(me, me, expert));  // pairs with publish_counts
    sum.mine = table.count(own);
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      sum.whole &= table.current(words[i]);
      sum.total += table.count(words[i]);
      if (first + i < me) sum.before_mine += table.count(words[i]);
    }
  }
  return sum;
}

// Returns the first PE, from source on, that has not published its count, or kNone.
MOESHMEM_DEVICE u32 first_missing(const DispatchArgs& args, const CountTable& table, u32 expert,
                                  u32 source) {
#pragma unroll 1
  for (; source < args.context.pes; ++source) {
    if (table.has(source) &&
        !table.current(gpu::load_relaxed(table.word(args.context.me, source, expert))))
      return source;
  }
  return kNone;
}

MOESHMEM_DEVICE void suspect_missing(const DispatchArgs& args, DispatchShared& shared,
                                     const CountTable& table, u32 expert) {
  shared.failure.raise(kFaultTimeout, args.context.me);
#pragma unroll 1
  for (u32 source = 0; (source = first_missing(args, table, expert, source)) != kNone; ++source)
    shared.failure.suspect(source);
}

// Returns the rows that an expert takes. Lanes past the last expert take none.
MOESHMEM_DEVICE u32 room_for(const Shape& shape, bool is_expert, u32 rows) {
  if (shape.expert_rows) return is_expert ? shape.expert_rows : 0;
  return (rows + shape.alignment - 1) / shape.alignment * shape.alignment;
}

// Waits for all counts, and finds where this PE's tokens lie at each expert.
// Workgroup 0 keeps that for the combine.
MOESHMEM_DEVICE void locate_own_rows(const DispatchArgs& args, DispatchShared& shared,
                                     const CountTable& table) {
  for (u32 pe = gpu::block_waves() - 1 - gpu::wave_id(); pe < args.context.pes;
       pe += gpu::block_waves()) {
    const u32 end = first_expert(args.shape, pe + 1);
    u32 rows = 0, due = 0;
    for (u32 base = first_expert(args.shape, pe); base < end; base += gpu::kWave) {
      const u32 expert = base + gpu::lane_id();
      ExpertCount count;
      const auto missing = [&] {
        return gpu::block_id() == 0 && Wave{}.leads() ? first_missing(args, table, expert, 0)
                                                      : kNone;
      };
      const bool arrived = expert >= end || spin_for_missing(args.context, missing, [&] {
                             count = read_counts(args, table, expert);
                             return count.whole;
                           });
      if (!arrived) suspect_missing(args, shared, table, expert);
      if (gpu::ballot(!arrived)) return;
      const u32 row = gpu::running_sum(room_for(args.shape, expert < end, count.total), rows) +
                      count.before_mine;
      if (expert < end) shared.first_row.of_mine[expert] = row;
      if (gpu::block_id() != 0) continue;
      const u32 inbox_row = gpu::running_sum(count.mine, due);
      if (expert < end) {
        args.lane.pull_rows[expert] = row;
        args.lane.push_rows[expert] = inbox_row;
      }
    }
    if (Wave{}.leads()) {
      shared.needed_rows[pe] = rows;
      if (gpu::block_id() == 0) args.lane.state->due[pe] = due;
    }
  }
}

// One wave finds where each source's tokens lie at each local expert. That of
// workgroup 0 also gives the caller the counts, and marks the unused rows.
MOESHMEM_DEVICE void locate_received_rows(const DispatchArgs& args, DispatchShared& shared,
                                          const CountTable& table, bool overflowed) {
  const u32 me = args.context.me, share = expert_share(args.shape, me);
  const bool publishes = gpu::block_id() == 0;
  const Lane& lane = args.lane;
  const u32 used_before = publishes ? lane.state->used_rows : 0;
  u32* row_experts = own_words(args, lane.row_experts);
  u32 rows = 0;
  for (u32 base = 0; base < share; base += gpu::kWave) {
    const u32 local = base + gpu::lane_id(), expert = first_expert(args.shape, me) + local;
    const u32 total = local < share && !overflowed ? read_counts(args, table, expert).total : 0;
    const u32 padded = room_for(args.shape, local < share, total);
    const u32 start = gpu::running_sum(padded, rows);
    if (local >= share) continue;
    u32 row = start;
#pragma unroll 8
    for (u32 source = 0; source < args.context.pes; ++source) {
      const u32 count = table.received(source, expert);
      shared.first_row.of_source[source * share + local] = row;
      row += count;
    }
    if (!publishes) continue;
    u32& count = own_words(args, lane.counts)[local];
    // Where experts never move, only what this one used last time can be stale.
    const u32 stale = args.shape.expert_rows ? count : padded;
    count = total;
    own_words(args, lane.offsets)[local] = start;
    if (args.load) gpu::fetch_add_relaxed(&args.load[local], total);
    for (row = start + total; row < start + stale; ++row) row_experts[row] = kNone;
  }
  if (!publishes) return;
  for (u32 row = rows + gpu::lane_id(); row < used_before; row += gpu::kWave) {
    row_experts[row] = kNone;
  }
  gpu::sync_wave();
  if (Wave{}.leads()) lane.state->used_rows = rows;
}

// Keeps, for the combine, where each source's rows are and how many.
MOESHMEM_DEVICE void keep_segments(const DispatchArgs& args, const DispatchShared& shared,
                                   const CountTable& table) {
  const u32 me = args.context.me, share = expert_share(args.shape, me);
  for (u32 source = gpu::grid_waves() - 1 - gpu::grid_wave_id(); source < args.context.pes;
       source += gpu::grid_waves()) {
    u32 owed = 0;
    for (u32 base = 0; base < share; base += gpu::kWave) {
      const u32 local = base + gpu::lane_id(), segment = source * share + local;
      u32 count = 0;
      if (local < share) {
        count = table.received(source, first_expert(args.shape, me) + local);
        args.lane.segment_rows[segment] = shared.first_row.of_source[segment];
        args.lane.segment_lens[segment] = count;
        if (args.lane.land_tokens) own_words(args, args.lane.source_counts)[segment] = count;
      }
      gpu::running_sum(count, owed);
    }
    if (Wave{}.leads()) args.lane.state->owed[source] = owed;
  }
}

}  // namespace moeshmem
