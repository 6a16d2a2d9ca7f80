// In a layout by expert, every PE learns how many tokens each source has for each expert.
// From that table any PE can name any token's final row.
#pragma once

#include "scan.h"

namespace moeshmem {

// The table is double-buffered by the epoch's parity. No peer is ever two epochs ahead, so a write
// needs no handshake.
template <bool kMultinode>
class CountTable {
 public:
  MOESHMEM_DEVICE CountTable(const DispatchArgs& args, const CountShared<kMultinode>& shared,
                             u64 epoch)
      : args_(args), shared_(shared), epoch_(static_cast<u32>(epoch)) {}

  MOESHMEM_DEVICE u32* word(u32 on, u32 source, u32 expert) const {
    return heap_at<u32>(args_.context, on, args_.slot.count_table) +
           (epoch_ % 2 * args_.context.pes + source) * args_.shape.count_stride + expert;
  }
  MOESHMEM_DEVICE bool has(u32 source) const { return shared_.has(args_.context, source); }
  // Returns a bit for each live source from first on, as far as there are bits.
  MOESHMEM_DEVICE u32 live_from(u32 first) const {
    if (kMultinode) return ~0u >> (32 - gpu::min(32u, args_.context.pes - first));
    return (~shared_.excluded & ~u64{0} >> (kMaxNearPEs - args_.context.pes)) >> first;
  }
  // The count must have arrived.
  MOESHMEM_DEVICE u32 received(u32 source, u32 expert) const {
    return has(source) ? count(*word(args_.context.me, source, expert)) : 0;
  }
  MOESHMEM_DEVICE u32 tagged(u32 count) const { return epoch_ << kCountBits | count; }
  MOESHMEM_DEVICE bool current(u32 word) const { return (word ^ tagged(0)) >> kCountBits == 0; }
  MOESHMEM_DEVICE static u32 count(u32 word) { return word % (1 << kCountBits); }

  // Where shapes share the table, a word that this one leaves alone would pass for current again
  // once the epoch's bits wrap around. So each receive renews one column. One wave calls.
  MOESHMEM_DEVICE void renew_spare_column() const {
    const u32 spare = epoch_ / 2 % kMaxExperts;
    if (spare < args_.shape.experts || spare >= args_.shape.count_stride) return;
#pragma unroll 1
    for (u32 source = gpu::lane_id(); source < args_.context.pes; source += gpu::kWave) {
      // The source writes here only after this PE's next flag, so the store needs no order.
      gpu::store_relaxed(word(args_.context.me, source, spare), tagged(0));
    }
  }

  // A source with another shape may lack the expert. Its flag then fails the batch, and this gives
  // it a count of 0, so that the wait ends.
  MOESHMEM_DEVICE void excuse(u32 source, u32 expert) const {
    const u32 me = args_.context.me;
    // Pairs with Sender::flag. It hands nothing over, so it needs no order.
    const u64 flag = gpu::load_relaxed(&mailbox(args_, me, source).dispatched);
    const u32 own_tag = args_.phases & kPhaseSend
                            ? args_.tag
                            : tag_of(args_.slot.state->sent_flags[epoch_ % 2][me]);
    if (is_of_epoch(flag, epoch_) && tag_of(flag) != own_tag)
      gpu::store_relaxed(word(me, source, expert), tagged(0));  // pairs with read_counts
  }

 private:
  const DispatchArgs& args_;
  const CountShared<kMultinode>& shared_;
  const u32 epoch_;
};

// Each workgroup takes some experts, indexes this PE's tokens within them, and
// publishes their counts.
template <bool kByToken>
MOESHMEM_DEVICE void publish_counts(const DispatchArgs& args, const Ids& ids,
                                    DispatchShared& shared, const CountTable<false>& table) {
  const u32 share = (args.shape.experts + gpu::grid_size() - 1) / gpu::grid_size();
  const u32 end = gpu::min(args.shape.experts, (gpu::block_id() + 1) * share);
  for (u32 first = gpu::block_id() * share; first < end; first += kMaxColumns) {
    const u32 columns = gpu::min(kMaxColumns, end - first);
    Span span(args, ids, shared.scan, columns);
    do {
      span.count<kByToken>([&](u32 expert) { return expert - first; }, [] {});
      const auto note_index = [&](u32 token, u32 index, u32 id) {
        if (id - first < columns) args.slot.indices[index] = span.index_of(token, id - first);
        return 0;
      };
      if (kByToken) {
        each_token_id(args, span.first(), span.end(), note_index, [](u32, u64) {});
      } else {
        ids.each(span.first(), span.end(), note_index);
      }
    } while (span.next());
    shared.scan.reset();
    // The next scan writes totals only after its own first barrier.
    for (u32 pe = gpu::block_waves() - 1 - gpu::wave_id(); pe < args.context.pes;
         pe += gpu::block_waves()) {
      // Pairs with await_own_counts: it hands over the indices.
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
                                      const CountTable<false>& table) {
  const u32 me = args.context.me;
  for (u32 expert = gpu::thread_id(); expert < args.shape.experts; expert += gpu::block_size()) {
    const u32* word = table.word(me, me, expert);
    // Pairs with publish_counts.
    if (!spin_until(args.context, [&] {
          return gpu::poll(word, [&](u32 seen) { return table.current(seen); });
        })) {
      return shared.failure.suspect(me);
    }
  }
}

// Calls visit(source, its count) in order, and for a few sources past the last with 0.
// Says whether every source has published.
template <bool kMultinode, class Visit>
MOESHMEM_DEVICE bool read_counts(const DispatchArgs& args, const CountTable<kMultinode>& table,
                                 u32 expert, Visit visit) {
  constexpr u32 kInFlight = 8;
  const u32 pes = args.context.pes;
  const u32* column = table.word(args.context.me, 0, expert);
  u32 stale = 0;
#pragma unroll 1
  for (u32 first = 0; first < pes; first += kInFlight) {
    // A load behind a condition would be waited for alone, so the last source's is repeated.
    // Each pairs with publish_counts. A word is its own flag, so it needs no order.
    u32 words[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i)
      words[i] = gpu::load_relaxed(column + gpu::min(first + i, pes - 1) * args.shape.count_stride);
    const u32 live = table.live_from(first);
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      const u32 word = live >> i & 1 ? words[i] ^ table.tagged(0) : 0;
      stale |= word;
      visit(first + i, table.count(word));
    }
  }
  return stale >> kCountBits == 0;
}

// An expert's tokens, as this PE sees them.
struct ExpertCount {
  template <class Table>
  MOESHMEM_DEVICE bool read(const DispatchArgs& args, const Table& table, u32 expert) {
    total = 0;
    return read_counts(args, table, expert, [&](u32 source, u32 count) {
      if (source == args.context.me) before_mine = total, mine = count;
      total += count;
    });
  }

  u32 total = 0, before_mine = 0, mine = 0;
};

// Returns the first PE, from source on, that has not published its count, or kNone.
template <bool kMultinode>
MOESHMEM_DEVICE u32 first_missing(const DispatchArgs& args, const CountTable<kMultinode>& table,
                                  u32 expert, u32 source) {
#pragma unroll 1
  for (; source < args.context.pes; ++source) {
    if (table.has(source) &&
        !table.current(gpu::load_relaxed(table.word(args.context.me, source, expert))))
      return source;
  }
  return kNone;
}

template <bool kMultinode>
MOESHMEM_DEVICE void suspect_missing(const DispatchArgs& args, CountShared<kMultinode>& shared,
                                     const CountTable<kMultinode>& table, u32 expert) {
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

// Each lane that has an expert calls read() until that finds all its counts. Returns false, in
// every lane, if a wait timed out.
template <bool kMultinode, class Read>
MOESHMEM_DEVICE bool await_expert(const DispatchArgs& args, CountShared<kMultinode>& shared,
                                  const CountTable<kMultinode>& table, u32 expert, Read read) {
  constexpr u32 kPollsPerExcuse = 64;
  u32 polls = 0;
  const auto missing = [&] {
    return gpu::block_id() == 0 && Wave{}.leads() ? first_missing(args, table, expert, 0) : kNone;
  };
  const auto ready = [&] {
    if (read()) return true;
    back_off(args.context, polls);
    if (!kMultinode && __builtin_expect(polls % kPollsPerExcuse == 0, false)) {
      if (const u32 source = first_missing(args, table, expert, 0); source != kNone)
        table.excuse(source, expert);
    }
    return false;
  };
  const bool arrived = expert == kNone || spin_for_missing(args.context, missing, ready);
  if (!arrived) suspect_missing(args, shared, table, expert);
  return !gpu::ballot(!arrived);
}

// A wave waits for the counts of pe's experts, a lane to an expert, and returns the rows that they
// take, or kNone if a wait timed out. Every lane calls found(its expert or kNone, the first row of
// this PE's tokens there, their number).
template <bool kMultinode, class Found>
MOESHMEM_DEVICE u32 await_counts_on(const DispatchArgs& args, CountShared<kMultinode>& shared,
                                    const CountTable<kMultinode>& table, u32 pe, Found found) {
  const u32 first = first_expert(args.shape, pe), share = expert_share(args.shape, pe);
  u32 rows = 0;
#pragma unroll 1
  for (u32 base = 0; base < share; base += gpu::kWave) {
    const u32 local = base + gpu::lane_id(), expert = local < share ? first + local : kNone;
    ExpertCount count;
    const auto read = [&] { return count.read(args, table, expert); };
    if (!await_expert(args, shared, table, expert, read)) return kNone;
    const u32 start = gpu::running_sum(room_for(args.shape, local < share, count.total), rows);
    found(expert, start + count.before_mine, count.mine);
  }
  return rows;
}

// Waits for all counts, and finds where this PE's tokens lie at each expert and how many rows each
// PE needs. The last waves take the PEs.
template <bool kMultinode, class Found>
MOESHMEM_DEVICE void await_all_counts(const DispatchArgs& args, CountShared<kMultinode>& shared,
                                      const CountTable<kMultinode>& table, Found found) {
#pragma unroll 1
  for (u32 pe = gpu::block_waves() - 1 - gpu::wave_id(); pe < args.context.pes;
       pe += gpu::block_waves()) {
    const u32 rows = await_counts_on(args, shared, table, pe, found);
    if (rows == kNone) return;
    if (Wave{}.leads()) shared.needed_rows[pe] = rows;
  }
}

MOESHMEM_DEVICE void locate_own_rows(const DispatchArgs& args, DispatchShared& shared,
                                     const CountTable<false>& table) {
  await_all_counts(args, shared, table, [&](u32 expert, u32 row, u32) {
    if (expert != kNone) shared.first_row.of_mine[expert] = row;
  });
}

// One wave calls. Says whether every peer published its last count in time.
MOESHMEM_DEVICE bool counts_arrive(const DispatchArgs& args, const CountTable<false>& table) {
  const u64 start = gpu::now_ns();
  const auto missing = [&](u32 source) {
    // Pairs with publish_counts. Whoever uses the counts waits for them again.
    return table.has(source) && !table.current(gpu::load_relaxed(
                                    table.word(args.context.me, source, args.shape.experts - 1)));
  };
  while (find_pe(args.context, missing) != kNone) {
    if (gpu::ballot(gpu::now_ns() - start > args.counts_wait_ns)) return false;
    gpu::pause();
  }
  return true;
}

// Says whether rows go straight to their experts. That saves the receivers a copy, but needs every
// peer's counts, for which a send without its receive waits only briefly. Every wave calls, and
// gets the same answer. Those that wait for it call meanwhile() first.
template <class Meanwhile>
MOESHMEM_DEVICE bool delivers_to_experts(const DispatchArgs& args, DispatchShared& shared,
                                         const CountTable<false>& table, u64 epoch,
                                         Meanwhile meanwhile) {
  if (args.counts_wait_ns == 0 || args.counts_wait_ns == kAlwaysWait) return args.counts_wait_ns;
  u64* word = &args.slot.state->delivery;
  if (gpu::block_id() == 0 && gpu::wave_id() + 1 == gpu::block_waves()) {
    const bool direct = counts_arrive(args, table);
    if (Wave{}.leads()) gpu::store_relaxed(word, epoch << 1 | direct);
    return direct;
  }
  meanwhile();
  u64 decision = 0;
  // Pairs with the store above. It hands nothing over, so it needs no order.
  const auto decided = [&] { return (decision = gpu::load_relaxed(word)) >> 1 == epoch; };
  if (Wave{}.leads() && !spin_until(args.context, decided)) shared.failure.suspect(args.context.me);
  return gpu::ballot(decision == (epoch << 1 | 1));
}

}  // namespace moeshmem
