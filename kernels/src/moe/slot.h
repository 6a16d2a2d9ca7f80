// What dispatch and combine share: where experts live, and a lane's mailboxes.
#pragma once

#include "dispatch_abi.h"
#include "moeshmem/device.h"

namespace moeshmem {

constexpr u32 kNone = ~0u;

// pe is near.
template <class T = u8>
MOESHMEM_DEVICE T* heap_at(const Context& ctx, u32 pe, u64 offset) {
  return reinterpret_cast<T*>(ctx.heaps[pe - ctx.first] + offset);
}

template <class Args>
MOESHMEM_DEVICE u32* own_words(const Args& args, u64 offset) {
  return heap_at<u32>(args.context, args.context.me, offset);
}

// What source has told the PE called on.
template <class Args>
MOESHMEM_DEVICE Mailbox& mailbox(const Args& args, u32 on, u32 source) {
  return heap_at<Mailbox>(args.context, on, args.lane.mail)[source];
}

MOESHMEM_DEVICE u32 first_expert(const Shape& shape, u32 pe) {
  return pe * shape.small_share + gpu::min(pe, shape.large_pes);
}

MOESHMEM_DEVICE u32 expert_share(const Shape& shape, u32 pe) {
  return shape.small_share + (pe < shape.large_pes);
}

MOESHMEM_DEVICE u32 high_product(u32 a, u32 b) { return u64{a} * b >> 32; }

// The larger of two quotients: they cross where the large shares end.
MOESHMEM_DEVICE u32 owner_of(const Shape& shape, u32 expert) {
  const u32 past_extras = gpu::max(expert, shape.large_pes) - shape.large_pes;
  return gpu::max(expert * shape.large_reciprocal, past_extras * shape.small_reciprocal) >> 24;
}

template <class Args>
MOESHMEM_DEVICE u32 form_of(const Args& args) {
  return args.shape.choices << kFormBits | args.tokens;
}

MOESHMEM_DEVICE u32 make_route(u32 target, u32 place) { return target << kRouteBits | place; }
MOESHMEM_DEVICE u32 route_target(u32 route) { return route >> kRouteBits; }
MOESHMEM_DEVICE u32 route_place(u32 route) { return route % (1 << kRouteBits); }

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
  return epoch << kFlagEpochShift | u64{args.tag} << kFlagTagShift | (refused ? kFlagError : 0);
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

// Counts a grid's waves from its last, as the first ones are busy with rows.
MOESHMEM_DEVICE u32 spare_wave_id() { return gpu::grid_waves() - 1 - gpu::grid_wave_id(); }

template <class Visit>
MOESHMEM_DEVICE void each_in_workgroup(u32 count, Visit visit) {
#pragma unroll 1
  for (u32 i = gpu::thread_id(); i < count; i += gpu::block_size()) visit(i);
}

// Counts an arrival, and is true for the last of them, which acquires what the
// others wrote and leaves the counter ready for the next launch.
MOESHMEM_DEVICE bool last_to_arrive(u32* counter, u32 arrivals) {
  if (gpu::fetch_add_acq_rel_device(counter, 1) + 1 != arrivals) return false;
  gpu::store_relaxed(counter, 0u);
  return true;
}

// The same for one thread of each workgroup, with no order.
MOESHMEM_DEVICE bool last_workgroup(u32* counter) {
  if (gpu::grid_size() == 1) return true;
  if (gpu::fetch_add_relaxed(counter, 1u) + 1 != gpu::grid_size()) return false;
  gpu::store_relaxed(counter, 0u);
  return true;
}

// A launch reads the lane's state when it starts, so only the last workgroup to
// have done so may advance it. One thread of each workgroup asks, after a barrier.
MOESHMEM_DEVICE bool may_advance(LaneState& state) { return last_workgroup(&state.tickets); }

MOESHMEM_DEVICE bool is_masked(const LaneState& state, u32 pe) {
  return state.all_masked[pe / 64] >> pe % 64 & 1;
}

// The same, for the kernels of one machine, which have loaded the lane's mask.
MOESHMEM_DEVICE bool is_live(const Context& ctx, u64 masked, u32 pe) {
  return pe < ctx.pes && !(masked >> pe & 1);
}

}  // namespace moeshmem
