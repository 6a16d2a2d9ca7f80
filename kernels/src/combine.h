// Combine: each token's results are added in FP32, in a fixed order, and rounded once.
#pragma once

#include "push.h"

namespace moeshmem {

// One row of a token's sum. Lane k holds the k-th, or null past the last.
struct Term {
  const u8* row = nullptr;
  float weight = 0;
};

template <bool kExpert, bool kPackets>
MOESHMEM_DEVICE Term find_term(const CombineArgs& args, u32 token) {
  const Shape& shape = args.shape;
  const Lane& lane = args.lane;
  if (token >= args.tokens || gpu::lane_id() >= shape.top_k) return {};
  const u32 at = token * shape.top_k + gpu::lane_id(), route = lane.routes[at];
  const float weight = kExpert ? lane.weights[at] : 0;
  if (route == kNoRoute) return {};
  const u32 target = route_target(route), pe = kExpert ? owner_of(shape, target) : target;
  u64 row = route_place(route);
  if (kPackets && is_pushed<kPackets>(args, pe, lane.state->due[pe])) {
    row += u64{pe} * shape.inbox_rows + (kExpert ? lane.push_rows[target] : 0);
    return {heap_at(args.context, args.context.me, lane.inbox) + row * shape.result_bytes, weight};
  }
  row += kExpert ? lane.pull_rows[target] : args.context.me * shape.max_tokens;
  return {heap_at(args.context, pe, lane.results) + row * shape.result_bytes, weight};
}

// A wave sums bytes [begin, end) of a token's rows, with all loads ahead of the first add.
template <bool kWeighted>
MOESHMEM_DEVICE void sum_rows(const Term& term, u32 begin, u32 end, u8* out) {
  constexpr u32 kInFlight = 8;
  const u32 terms = gpu::count_bits(gpu::ballot(term.row));
#pragma unroll 1
  for (u32 base = begin; base < end; base += gpu::kWave * sizeof(Vec16)) {
    const u32 at = base + gpu::lane_id() * sizeof(Vec16);
    float sums[8] = {};
#pragma unroll 1
    for (u32 first = 0; first < terms; first += kInFlight) {
      Vec16 values[kInFlight] = {};
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        const u8* row = gpu::shuffle(term.row, first + i);
        if (row && at < end) values[i] = gpu::load_streaming(row + at);
      }
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        if (first + i >= terms) break;
        const float weight = kWeighted ? gpu::shuffle(term.weight, first + i) : 1;
#pragma unroll
        for (u32 j = 0; j < 4; ++j) {
          sums[2 * j] += weight * gpu::low_bf16(values[i][j]);
          sums[2 * j + 1] += weight * gpu::high_bf16(values[i][j]);
        }
      }
    }
    Vec16 packed;
#pragma unroll
    for (u32 j = 0; j < 4; ++j) packed[j] = gpu::pack_bf16(sums[2 * j], sums[2 * j + 1]);
    if (at < end) *reinterpret_cast<Vec16*>(out + at) = packed;
  }
}

// A caller who misses the error must not mistake old output for a result.
MOESHMEM_DEVICE void fill_with_nan(const CombineArgs& args) {
  constexpr u32 kNaNs = 0x7FFF7FFF;
  const u64 vectors = u64{args.tokens} * args.shape.result_bytes / sizeof(Vec16);
#pragma unroll 1
  for (u64 i = gpu::thread_id(); i < vectors; i += gpu::block_size()) {
    reinterpret_cast<Vec16*>(args.out)[i] = kNaNs;
  }
}

// Pairs with Failure::conclude.
MOESHMEM_DEVICE bool peer_left(const CombineArgs& args, u32 source) {
  return gpu::load_relaxed(&mailbox(args, args.context.me, source).broken);
}

// Thread p waits for PE p to have begun this round of this batch, or a later one.
MOESHMEM_DEVICE void await_results(const CombineArgs& args, Failure& failure, u64 flag) {
  const u32 source = gpu::thread_id();
  if (source >= args.context.pes) return;
  const u64* word = &mailbox(args, args.context.me, source).combined;
  bool left;
  const bool arrived = spin_until(args.context, [&] {
    left = peer_left(args, source);
    const u64 seen = gpu::load_acquire(word);  // pairs with send_results
    return seen >> kRoundBits == flag >> kRoundBits && !((seen - flag) >> (kRoundBits - 1) & 1);
  });
  if (!arrived || left) failure.raise(arrived ? kFaultLeft : kFaultTimeout, source);
}

template <bool kExpert, bool kPackets>
MOESHMEM_DEVICE void sum_results(const CombineArgs& args, Failure& failure, u64 flag, u64 start) {
  u32 index = gpu::grid_wave_id();
  Term term = find_term<kExpert, kPackets>(args, index / args.sum.count);
  await_results(args, failure, flag);
  if (failure.agreed()) return;
  if (gpu::thread_id() == 0 && gpu::block_id() == 0) args.lane.state->combined = 1;

  while (index < args.tokens * args.sum.count) {
    const u32 token = index / args.sum.count, begin = index % args.sum.count * args.sum.bytes;
    index += gpu::grid_waves();
    const Term next = find_term<kExpert, kPackets>(args, index / args.sum.count);
    sum_rows<kExpert>(term, begin, gpu::min(begin + args.sum.bytes, args.shape.result_bytes),
                      args.out + u64{token} * args.shape.result_bytes);
    term = next;
  }

  // A peer that ran out of patience may have overwritten rows under the sum. None
  // can have, so soon after this PE's own flag.
  constexpr u64 kShorterThanAnyWaitNs = 100000;
  if ((args.phases & kPhaseSend) && gpu::now_ns() - start < kShorterThanAnyWaitNs) return;
  gpu::sync_wave();
  for (u32 source = gpu::lane_id(); source < args.context.pes; source += gpu::kWave) {
    if (peer_left(args, source)) failure.raise(kFaultLeft, source);
  }
}

// The last threads of a workgroup have no flags to wait for, so they keep the books.
template <bool kPackets>
MOESHMEM_DEVICE void record_combine(const CombineArgs& args, u32 round) {
  LaneState& state = *args.lane.state;
  const u32 pe = gpu::block_size() - 1 - gpu::thread_id();
  if (pe == 0 && may_advance(state)) state.round = round;
  if (gpu::block_id() != 0 || pe >= args.context.pes) return;
  if (const u32 rows = state.owed[pe]; !is_pushed<kPackets>(args, pe, rows)) {
    count_stores(args.context, pe, u64{rows} * args.shape.result_bytes);
  }
}

template <bool kExpert, bool kPackets>
MOESHMEM_DEVICE void combine(const CombineArgs& args, Failure& failure) {
  const bool sends = args.phases & kPhaseSend;
  const LaneState& state = *args.lane.state;
  const u32 round = (state.round + sends) % (1 << kRoundBits);
  const u64 flag = state.epoch << kRoundBits | round, start = gpu::now_ns();
  if (gpu::thread_id() == 0) {
    const u32 broken = state.broken, pending = state.pending, is_void = state.is_void;
    const bool stale = state.tokens != args.tokens && !is_void;
    failure.clear();
    if (broken || pending || stale || is_void) {
      failure.raise(broken             ? kFaultBroken
                    : pending || stale ? kFaultOrder
                                       : kFaultVoid,
                    args.context.me);
    }
  }
  const bool refuses = failure.agreed();
  if (sends && !refuses) {
    send_results<kExpert, kPackets>(args, failure, flag);
    record_combine<kPackets>(args, round);
  }
  if (!(args.phases & kPhaseReceive)) return;
  if (!refuses) sum_results<kExpert, kPackets>(args, failure, flag, start);
  gpu::sync_block();
  if (failure.raised()) fill_with_nan(args);
}

}  // namespace moeshmem
