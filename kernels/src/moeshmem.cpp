// The library's kernels: one source for every GPU.
#include "host_ops.h"
#include "moe/arrange.h"
#include "moe/combine.h"
#include "moe/dispatch.h"

namespace moeshmem {

constexpr u32 kThreads = gpu::kTiledWaves * gpu::kWave;
constexpr u32 kSharedBytes = gpu::kTiledWaves * gpu::kTileStride;

extern "C" {
__attribute__((device, used)) Geometry moeshmem_geometry = {gpu::kWave, kTileBytes, kThreads,
                                                            kSharedBytes};
}

extern MOESHMEM_SHARED __attribute__((aligned(128))) u8 tiles[];

MOESHMEM_KERNEL(kThreads) moeshmem_transfer(MOESHMEM_ARGUMENTS HostArgs args) {
  host_transfer(args, tiles);
}

MOESHMEM_KERNEL(gpu::kWave) moeshmem_word(MOESHMEM_ARGUMENTS HostArgs args) { host_word(args); }

MOESHMEM_KERNEL(kThreads) moeshmem_pass(MOESHMEM_ARGUMENTS PassArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  static MOESHMEM_SHARED u32 scratch[kMaxExperts + 1];
  if (gpu::thread_id() == 0) failure.clear();
  Tile tile(tiles);
  gpu::sync_block();
  gpu::pdl_wait();
  u32 value = 0;  // of a fault
  if (args.op == kPassReopen || args.op == kPassResume) {
    meet(args, failure, scratch[0]);
  } else if (args.op == kPassRelease) {
    release_ahead(args, failure);
  } else {
    gpu::pdl_trigger();
    if (args.op <= kPassRepeat) route(args);
    if (args.op == kPassArrange || args.op == kPassCollect)
      value = arrange<false>(args, failure, tile, scratch);
    if (args.op == kPassSumWeights) sum_weights(args, failure);
    if (args.op == kPassSave) save_routing(args);
    if (args.op == kPassDecline) decline(args);
    if (args.op == kPassLeave) failure.raise(kFaultPeerAborted, value = args.context.me);
  }
  if (failure.conclude(args, value) && gpu::thread_id() == 0)
    void_if_failed(args, failure, args.lane.state->round + 1);
}

// The pass that collects results, where they travel in FP8.
MOESHMEM_KERNEL(kThreads) moeshmem_pack(MOESHMEM_ARGUMENTS PassArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  static MOESHMEM_SHARED u32 scratch[kMaxExperts + 1];
  if (gpu::thread_id() == 0) failure.clear();
  Tile tile(tiles);
  gpu::sync_block();
  gpu::pdl_wait();
  gpu::pdl_trigger();
  if (failure.conclude(args, arrange<true>(args, failure, tile, scratch)) && gpu::thread_id() == 0)
    void_if_failed(args, failure, args.lane.state->round + 1);
}

// Each kind of call has a variant of its own, which keeps the short paths short.
#define MOESHMEM_DISPATCH(name, ...)                                                         \
  MOESHMEM_KERNEL(kThreads) moeshmem_dispatch_##name(MOESHMEM_ARGUMENTS DispatchArgs args) { \
    static MOESHMEM_SHARED DispatchShared shared;                                            \
    dispatch<__VA_ARGS__>(args, shared, tiles);                                              \
    shared.failure.conclude(args);                                                           \
  }
MOESHMEM_DISPATCH(rank, false, false)
MOESHMEM_DISPATCH(rank_few, false, false, FewTokens)
MOESHMEM_DISPATCH(rank_packets, false, true)
MOESHMEM_DISPATCH(expert, true, false)
MOESHMEM_DISPATCH(expert_small, true, false, SmallBatch)
MOESHMEM_DISPATCH(expert_many, true, false, Ids, true)
MOESHMEM_DISPATCH(expert_packets, true, true)

#define MOESHMEM_COMBINE(name, ...)                                                        \
  MOESHMEM_KERNEL(kThreads) moeshmem_combine_##name(MOESHMEM_ARGUMENTS CombineArgs args) { \
    static MOESHMEM_SHARED CombineShared shared;                                           \
    combine<__VA_ARGS__>(args, shared, tiles);                                             \
  }
MOESHMEM_COMBINE(rank, false, false)
MOESHMEM_COMBINE(rank_push, false, true)
MOESHMEM_COMBINE(rank_packets, false, true, true)
MOESHMEM_COMBINE(expert, true, false)
MOESHMEM_COMBINE(expert_push, true, true)
MOESHMEM_COMBINE(expert_packets, true, true, true)
// FP8 results are for long runs, so these serve links with packets and without.
MOESHMEM_COMBINE(rank_fp8, false, true, true, true)
MOESHMEM_COMBINE(expert_fp8, true, true, true, true)

}  // namespace moeshmem
