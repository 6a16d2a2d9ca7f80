// The kernels that every PE loads: the host's one-sided calls, and an exchange within a machine.
#include "host_ops.h"
#include "moe/arrange.h"
#include "moe/combine.h"
#include "moe/dispatch_kernels.h"
#include "moe/epilogue.h"
#include "moe/prologue.h"
#include "moe/sum_in.h"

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

MOESHMEM_KERNEL(kThreads) moeshmem_prologue(MOESHMEM_ARGUMENTS PrologueArgs args) {
  begin_working();
  prologue(args);
}

MOESHMEM_KERNEL(kThreads) moeshmem_control(MOESHMEM_ARGUMENTS ControlArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  failure.begin();
  control(args, failure);
  failure.conclude(args, args.context.me);
}

// The variant that quantises results is apart, as that takes many registers.
#define MOESHMEM_EPILOGUE(name, packs)                                              \
  MOESHMEM_KERNEL(kThreads) moeshmem_##name(MOESHMEM_ARGUMENTS EpilogueArgs args) { \
    static MOESHMEM_SHARED EpilogueShared shared;                                   \
    epilogue<packs>(args, shared, tiles);                                           \
  }
MOESHMEM_EPILOGUE(epilogue, false)
MOESHMEM_EPILOGUE(epilogue_fp8, true)

MOESHMEM_KERNEL(kThreads) moeshmem_arrange(MOESHMEM_ARGUMENTS ArrangeArgs args) {
  static MOESHMEM_SHARED ArrangeShared shared;
  arrange(args, shared, tiles);
}

MOESHMEM_KERNEL(kThreads) moeshmem_sum_in(MOESHMEM_ARGUMENTS EpilogueArgs args) {
  static MOESHMEM_SHARED EpilogueShared shared;
  run_epilogue(args, shared, tiles, [&](Tile& tile) { return sum_in(args, shared, tile); });
}

MOESHMEM_DISPATCHES(moeshmem_dispatch, false)

// internal/abi/dispatch_kernels.go lists the variants for the host.
constexpr bool kPulls = false, kPushes = true;

#define MOESHMEM_COMBINE(name, ...)                                                        \
  MOESHMEM_KERNEL(kThreads) moeshmem_combine_##name(MOESHMEM_ARGUMENTS CombineArgs args) { \
    static MOESHMEM_SHARED CombineShared shared;                                           \
    combine<__VA_ARGS__>(args, shared, tiles);                                             \
  }
MOESHMEM_COMBINE(rank, kByRank, kPulls)
MOESHMEM_COMBINE(rank_push, kByRank, kPushes, kStores)
MOESHMEM_COMBINE(rank_packets, kByRank, kPushes, kPackets)
MOESHMEM_COMBINE(expert, kByExpert, kPulls)
MOESHMEM_COMBINE(expert_push, kByExpert, kPushes, kStores)
MOESHMEM_COMBINE(expert_packets, kByExpert, kPushes, kPackets)
// FP8 results are for long segments, so one variant serves links with packets and without.
MOESHMEM_COMBINE(rank_fp8, kByRank, kPushes, kPackets, Sum::kOfFP8)
MOESHMEM_COMBINE(expert_fp8, kByExpert, kPushes, kPackets, Sum::kOfFP8)
// These only receive.
MOESHMEM_COMBINE(rank_biased, kByRank, kPulls, kStores, Sum::kBiased)
MOESHMEM_COMBINE(expert_biased, kByExpert, kPulls, kStores, Sum::kBiased)

}  // namespace moeshmem
