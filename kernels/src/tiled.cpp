// The kernels that run beside the experts' own: those of the tiled layout, and those of a combine
// that awaits done counters.
#include "moe/dispatch_kernels.h"
#include "moe/pull.h"
#include "moe/return_tiles.h"

namespace moeshmem {

constexpr u32 kThreads = gpu::kTiledWaves * gpu::kWave;

extern MOESHMEM_SHARED __attribute__((aligned(128))) u8 tiles[];

MOESHMEM_DISPATCH(tiled_offer, false, kByExpert, kStores, Ids, false, OfferingLoader)
MOESHMEM_DISPATCH(tiled_offer_large, false, kByExpert, kStores, Ids, kScansByToken, OfferingLoader)
MOESHMEM_DISPATCH(tiled_offer_small, false, kByExpert, kStores, SmallBatchByExpert, false,
                  OfferingLoader)

MOESHMEM_KERNEL(kThreads) tiled_list(MOESHMEM_ARGUMENTS TiledDispatchArgs args) {
  static MOESHMEM_SHARED DispatchShared shared;
  list_rows(args, shared, tiles);
  shared.failure.conclude(args.call);
}

MOESHMEM_KERNEL(kThreads) tiled_pull(MOESHMEM_ARGUMENTS TiledDispatchArgs args) {
  pull_rows(args, tiles);
  count_pullers(args);
}

MOESHMEM_KERNEL(kThreads) tiled_settle(MOESHMEM_ARGUMENTS TiledDispatchArgs args) {
  static MOESHMEM_SHARED Failure failure;
  failure.begin();
  await_pullers(args, failure);
  failure.conclude(args.call);
}

MOESHMEM_KERNEL(kThreads) tiled_clear(MOESHMEM_ARGUMENTS TiledDispatchArgs args) {
  begin_working();
  clear_counters(args);
}

MOESHMEM_KERNEL(kThreads) tiled_address(MOESHMEM_ARGUMENTS TiledDispatchArgs args) {
  static MOESHMEM_SHARED Failure failure;
  failure.begin();
  address_rows(args, failure);
  failure.conclude(args.call);
}

// The usual combine, for scattered results of which none awaits packets.
MOESHMEM_KERNEL(kThreads) tiled_sum(MOESHMEM_ARGUMENTS TiledCombineArgs args) {
  static MOESHMEM_SHARED CombineShared shared;
  combine<kByExpert, false>(args.call, shared, tiles, StoredResults{args, shared});
}

MOESHMEM_KERNEL(kThreads) tiled_return(MOESHMEM_ARGUMENTS TiledCombineArgs args) {
  static MOESHMEM_SHARED CombineShared shared;
  return_scattered(args, shared, tiles);
}

MOESHMEM_KERNEL(kThreads) tiled_copy(MOESHMEM_ARGUMENTS TiledCombineArgs args) {
  static MOESHMEM_SHARED CombineShared shared;
  copy_tiles(args, shared, tiles);
}

// Waits for all row tiles, ahead of a combine that cannot follow them.
MOESHMEM_KERNEL(kThreads) tiled_await(MOESHMEM_ARGUMENTS TiledCombineArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  static MOESHMEM_SHARED u32 named;
  failure.begin();
  if (combine_fault(args.call)) return;  // the combine says so
  DoneCounters<MultinodeFailure>{args, failure, named}.await_all();
  if (failure.agreed()) failure.conclude(args.call, named);
}

}  // namespace moeshmem
