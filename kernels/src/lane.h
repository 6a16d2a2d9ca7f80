// What dispatch and combine share: where experts live, and a lane's mailboxes.
#pragma once

#include "dispatch_abi.h"
#include "moeshmem/device.h"

namespace moeshmem {

constexpr u32 kNone = ~0u;

template <class T = u8>
MOESHMEM_DEVICE T* heap_at(const Context& ctx, u32 pe, u64 offset) {
  return reinterpret_cast<T*>(ctx.heaps[pe] + offset);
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

MOESHMEM_DEVICE u32 owner_of(const Shape& shape, u32 expert) {
  const u32 boundary = shape.large_pes * (shape.small_share + 1);
  const bool large = expert < boundary;
  return (large ? 0 : shape.large_pes) +
         high_product((large ? expert : expert - boundary) << 8,
                      large ? shape.large_reciprocal : shape.small_reciprocal);
}

template <class Args>
MOESHMEM_DEVICE u32 form_of(const Args& args) {
  return args.shape.choices << kFormBits | args.tokens;
}

MOESHMEM_DEVICE u32 make_route(u32 target, u32 place) { return target << kRouteBits | place; }
MOESHMEM_DEVICE u32 route_target(u32 route) { return route >> kRouteBits; }
MOESHMEM_DEVICE u32 route_place(u32 route) { return route % (1 << kRouteBits); }

// How a run is cut. The last chunk takes the remainder, so none is short.
struct Chunks {
  MOESHMEM_DEVICE Chunks(u32 run, u32 least, u32 most = kNone)
      : run(run),
        rows(gpu::min(most, gpu::max(least, run / kChunksPerRun))),
        count(gpu::max(1u, run / rows)) {}
  MOESHMEM_DEVICE u32 of_row(u32 row) const { return gpu::min(row / rows, count - 1); }
  MOESHMEM_DEVICE u32 first_row(u32 chunk) const { return chunk * rows; }
  MOESHMEM_DEVICE u32 length(u32 chunk) const {
    return chunk + 1 == count ? run - first_row(chunk) : rows;
  }
  u32 run, rows, count;
};

// Counts an arrival, and is true for the last of them, which acquires what the
// others wrote and leaves the counter ready for the next launch.
MOESHMEM_DEVICE bool last_to_arrive(u32* counter, u32 arrivals) {
  if (gpu::fetch_add_acq_rel_device(counter, 1) + 1 != arrivals) return false;
  gpu::store_relaxed(counter, 0u);
  return true;
}

// A launch reads the lane's state when it starts, so only the last workgroup to
// have done so may advance it. One thread of each workgroup asks, after a barrier.
MOESHMEM_DEVICE bool may_advance(LaneState& state) {
  if (gpu::grid_size() == 1) return true;
  if (gpu::fetch_add_relaxed(&state.tickets, 1u) + 1 != gpu::grid_size()) return false;
  gpu::store_relaxed(&state.tickets, 0u);
  return true;
}

// Sets a flag on pe once the packets that are out to it have landed.
template <class Args>
[[nodiscard]] MOESHMEM_DEVICE bool flag_behind_packets(const Args& args, u32 pe, u64* remote,
                                                       u64 value) {
  bool ok = true;
  gpu::one_lane_at_a_time(
      [&] { ok = detail::send_signal(args.context, remote, value, kSignalSet, pe); });
  return ok;
}

// Pairs with Failure::announce.
template <class Args>
MOESHMEM_DEVICE bool peer_left(const Args& args, u32 source) {
  return gpu::load_relaxed(&mailbox(args, args.context.me, source).broken);
}

// A fault that ends a launch, in shared memory. Any thread may raise it.
class Failure {
 public:
  MOESHMEM_DEVICE void clear() { word_ = 0; }
  MOESHMEM_DEVICE void raise(u32 fault, u32 pe) { word_ = make_route(fault, pe); }
  MOESHMEM_DEVICE bool raised() const { return word_; }

  // A barrier that gives every thread the same answer, even if one fails right after it.
  MOESHMEM_DEVICE bool agreed() const {
    gpu::sync_block();
    const bool failed = raised();
    gpu::sync_block();
    return failed;
  }

  // Ends every launch, and says whether it failed.
  template <class Args>
  MOESHMEM_DEVICE bool conclude(const Args& args, i64 value = 0) const {
    gpu::sync_block();
    if (raised() && gpu::thread_id() == 0) announce(args, value);
    return raised();
  }

 private:
  // Any fault but a void batch leaves the PEs out of step for good.
  template <class Args>
  MOESHMEM_DEVICE void announce(const Args& args, i64 value) const {
    report(args.reporter, route_target(word_), route_place(word_), 0, value);
    if (route_target(word_) == kFaultVoid) return;
    gpu::store_relaxed(&args.lane.state->broken, 1u);
    // Kernels queued behind this one will overwrite the results. Pairs with peer_left.
    for (u32 pe = 0; pe < args.context.pes; ++pe) {
      gpu::store_relaxed(&mailbox(args, pe, args.context.me).broken, u64{1});
    }
    gpu::fence_system();
  }

  u32 word_;
};

}  // namespace moeshmem
