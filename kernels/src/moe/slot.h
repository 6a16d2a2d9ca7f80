// What every kernel of an exchange shares: where experts live, the wire words, and a slot's
// mailboxes. Each file here has a twin of its name in dispatch/internal/cpu, or serves the one that
// includes it.
#pragma once

#include "dispatch_abi.h"
#include "moeshmem/device.h"

namespace moeshmem {

constexpr u32 kNone = ~0u;

// Returns an address in the heap of a near PE.
template <class T = u8>
MOESHMEM_DEVICE T* heap_at(const Context& ctx, u32 pe, u64 offset) {
  return reinterpret_cast<T*>(ctx.heaps[pe - ctx.first] + offset);
}

template <class Args>
MOESHMEM_DEVICE u32* own_words(const Args& args, u64 offset) {
  return heap_at<u32>(args.context, args.context.me, offset);
}

// Returns the mailbox that source writes on the PE `on`.
template <class Args>
MOESHMEM_DEVICE Mailbox& mailbox(const Args& args, u32 on, u32 source) {
  return heap_at<Mailbox>(args.context, on, args.slot.mailboxes)[source];
}

MOESHMEM_DEVICE u32 first_expert(const Shape& shape, u32 pe) {
  return pe * shape.small_share + gpu::min(pe, shape.large_pes);
}

MOESHMEM_DEVICE u32 expert_share(const Shape& shape, u32 pe) {
  return shape.small_share + (pe < shape.large_pes);
}

MOESHMEM_DEVICE u32 high_product(u32 a, u32 b) { return u64{a} * b >> 32; }

// The first large_pes PEs hold one extra expert, so the owner is
// max(e / (share + 1), (e - large_pes) / share). Both divisions are fixed-point multiplies.
MOESHMEM_DEVICE u32 owner_of(const Shape& shape, u32 expert) {
  const u32 past_extras = gpu::max(expert, shape.large_pes) - shape.large_pes;
  return gpu::max(expert * shape.large_reciprocal, past_extras * shape.small_reciprocal) >> 24;
}

template <class Args>
MOESHMEM_DEVICE u32 batch_shape_of(const Args& args) {
  return (args.choices << kBatchShapeBits | args.tokens) ^ args.shape.tag;
}

// Says whether the last combine has shown that a dispatch may write its peers' receive buffers.
// After another shape it has not, as those may lie over rows that their owners still read.
template <class Args>
MOESHMEM_DEVICE bool is_released(const Args& args) {
  return args.slot.state->combined == args.shape.tag;
}

MOESHMEM_DEVICE u32 make_route(u32 target, u32 index) { return target << kRouteBits | index; }
MOESHMEM_DEVICE u32 route_target(u32 route) { return route >> kRouteBits; }
MOESHMEM_DEVICE u32 route_index(u32 route) { return route % (1 << kRouteBits); }

// Returns the PE that a route leads to.
MOESHMEM_DEVICE u32 pe_of_target(const Shape& shape, bool by_expert, u32 target) {
  return by_expert ? owner_of(shape, target) : target;
}

// Returns the first PE for which is(pe) holds. The whole wave calls.
template <class Is>
MOESHMEM_DEVICE u32 find_pe(const Context& ctx, Is is) {
  for (u32 base = 0; base < ctx.pes; base += gpu::kWave) {
    const u32 pe = base + gpu::lane_id();
    if (const gpu::LaneMask found = gpu::ballot(pe < ctx.pes && is(pe))) {
      return base + gpu::first_bit(found);
    }
  }
  return kNone;
}

// Returns an epoch's flag for a batch, before its rows are added.
MOESHMEM_DEVICE u64 dispatch_flag(const DispatchArgs& args, u64 epoch, bool refused) {
  return epoch << kFlagEpochShift | u64{args.tag} << kFlagTagShift | (refused ? kFlagRejected : 0);
}

MOESHMEM_DEVICE bool is_of_epoch(u64 flag, u64 epoch) {
  return (flag ^ epoch << kFlagEpochShift) >> kFlagEpochShift == 0;
}

MOESHMEM_DEVICE u32 tag_of(u64 flag) { return flag >> kFlagTagShift; }

MOESHMEM_DEVICE u64 release_word(u64 epoch, u32 rounds) { return epoch << kRoundBits | rounds; }
MOESHMEM_DEVICE bool releases(u64 word, u64 epoch) { return word >> kRoundBits == epoch; }

MOESHMEM_DEVICE u64 combine_flag(u64 epoch, u32 round) {
  return (epoch << kRoundBits | round) << kRoundShift;
}

// Says whether a PE whose flag was seen has sent this round of this batch, or a later one.
// Rounds wrap around, so the sign of their difference says which is later.
MOESHMEM_DEVICE bool has_begun(u64 seen, u64 flag) {
  constexpr u32 kEpochShift = kRoundBits + kRoundShift;
  return seen % kResultsPushed == 0 && seen >> kEpochShift == flag >> kEpochShift &&
         !((seen - flag) >> (kEpochShift - 1) & 1);
}

// Starts a kernel that waits for no peer.
MOESHMEM_DEVICE void begin_working() {
  gpu::pdl_wait();
  gpu::pdl_trigger();
}

// Counts a grid's waves from its last, because the first ones are busy with rows.
MOESHMEM_DEVICE u32 spare_wave_id() { return gpu::grid_waves() - 1 - gpu::grid_wave_id(); }

template <class Visit>
MOESHMEM_DEVICE void each_in_workgroup(u32 count, Visit visit) {
#pragma unroll 1
  for (u32 i = gpu::thread_id(); i < count; i += gpu::block_size()) visit(i);
}

template <class Visit>
MOESHMEM_DEVICE void each_in_grid(u32 count, Visit visit) {
#pragma unroll 1
  for (u32 i = gpu::block_id() * gpu::block_size() + gpu::thread_id(); i < count;
       i += gpu::grid_size() * gpu::block_size()) {
    visit(i);
  }
}

// The workgroup sets before[i] to the sum of the values below i, up to and including i = count.
template <class Value>
MOESHMEM_DEVICE void fill_running_sums(u32* before, u32 count, Value value) {
  u32 total = 0;
  for (u32 i = gpu::lane_id(); gpu::wave_id() == 0 && i - gpu::lane_id() <= count;
       i += gpu::kWave) {
    const u32 sum = gpu::running_sum(i < count ? value(i) : 0, total);
    if (i <= count) before[i] = sum;
  }
  gpu::sync_block();
}

// Returns the one of count groups that holds an item, given such sums of their lengths.
MOESHMEM_DEVICE u32 group_of(const u32* before, u32 count, u32 item) {
  u32 low = 0;
  for (u32 high = count; high - low > 1;) {
    const u32 middle = (low + high) / 2;
    const bool below = item < before[middle];
    low = below ? low : middle;
    high = below ? middle : high;
  }
  return low;
}

// A wave gives ids of -1 to the entries [first, end).
MOESHMEM_DEVICE void mark_unused(u32* ids, u32 first, u32 end) {
#pragma unroll 1
  for (u32 i = first + gpu::lane_id(); i < end; i += gpu::kWave) ids[i] = kNone;
}

// Does so for a source's rows that the last batch used and this one does not. That batch may have
// had a shape with more tokens.
MOESHMEM_DEVICE void mark_stale_rows(const Shape& shape, u32* ids, u32 rows, u32 last_rows) {
  mark_unused(ids, rows * shape.top_k, gpu::min(last_rows, shape.max_tokens) * shape.top_k);
}

// Counts an arrival, and returns true for the last. The add pairs with those of the others, so the
// last one sees what they wrote. It also resets the counter for the next launch.
MOESHMEM_DEVICE bool last_to_arrive(u32* counter, u32 arrivals) {
  if (gpu::fetch_add_acq_rel_device(counter, 1) + 1 != arrivals) return false;
  gpu::store_relaxed(counter, 0u);
  return true;
}

// Does the same for one thread of each workgroup, and orders nothing.
MOESHMEM_DEVICE bool last_workgroup(u32* counter) {
  if (gpu::grid_size() == 1) return true;
  if (gpu::fetch_add_relaxed(counter, 1u) + 1 != gpu::grid_size()) return false;
  gpu::store_relaxed(counter, 0u);
  return true;
}

// A launch reads the slot's state when it starts, so only the last workgroup to
// have done so may advance it. One thread of each workgroup asks, after a barrier.
MOESHMEM_DEVICE bool may_advance(SlotState& state) { return last_workgroup(&state.tickets); }

MOESHMEM_DEVICE bool is_excluded(const SlotState& state, u32 pe) {
  return state.all_excluded[pe / 64] >> pe % 64 & 1;
}

MOESHMEM_DEVICE bool is_lacking(const SlotState& state, u32 pe) {
  return state.lacking[pe / 64] >> pe % 64 & 1;
}

// Says the opposite of is_excluded for the intranode kernels, which keep SlotState::excluded in a
// register.
MOESHMEM_DEVICE bool is_live(const Context& ctx, u64 excluded, u32 pe) {
  return pe < ctx.pes && !(excluded >> pe & 1);
}

// Follows a poll that failed. Each poll of a heap in host memory takes some of the link from the
// rows, so there a long wait polls ever more rarely.
MOESHMEM_DEVICE void back_off(const Context& ctx, u32& polls) {
  constexpr u32 kEagerPolls = 8, kStepNs = 128, kLongestNs = 8192;
  if (++polls < kEagerPolls || has_atomics(ctx, ctx.me)) return;
  // The deadline is checked every 1024 polls, which must stay a small part of it.
  const u64 longest = gpu::min<u64>(kLongestNs, ctx.timeout_ns >> 16);
  const u64 until = gpu::now_ns() + gpu::min(u64{polls - kEagerPolls} * kStepNs, longest);
  while (gpu::now_ns() < until) gpu::pause();
}

// Waits for a word that pe writes in this PE's heap. The shortest kernels never wait for packets to
// host memory, and are quicker without kBacksOff.
template <bool kBacksOff, class Ready>
[[nodiscard]] MOESHMEM_DEVICE bool await_peer(const Context& ctx, u32 pe, Ready ready) {
  u32 polls = 0;
  return spin_for_peer(ctx, pe, [&] {
    if (ready()) return true;
    if (kBacksOff) back_off(ctx, polls);
    return false;
  });
}

}  // namespace moeshmem
