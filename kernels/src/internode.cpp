// Dispatch and combine in a job of several machines. docs/architecture.md has the protocol.
// Beside a network a launch is cheap, so each step is a kernel, and only lone workgroups wait.
#include "moe/combine_gateway.h"
#include "moe/deliver_gateway.h"
#include "moe/place_gateway.h"

namespace moeshmem {

constexpr u32 kThreads = gpu::kTiledWaves * gpu::kWave;

extern MOESHMEM_SHARED __attribute__((aligned(128))) u8 tiles[];

namespace {

// Starts a step that waits for no peer.
MOESHMEM_DEVICE void begin_working() {
  gpu::pdl_wait();
  gpu::pdl_trigger();
}

// Runs a step that can fail, and says whether it did.
template <class Args, class Step>
MOESHMEM_DEVICE bool attempt(const Args& args, Step step) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  if (Workgroup{}.leads()) failure.clear();
  gpu::sync_block();
  gpu::pdl_wait();
  step(failure);
  if (!failure.conclude(args.batch)) return false;
  if (Workgroup{}.leads()) void_if_failed(args.batch, failure, args.batch.lane.state->round);
  return true;
}

}  // namespace

MOESHMEM_KERNEL(kThreads) internode_place(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  static MOESHMEM_SHARED Scan scan;
  begin_working();
  place_tokens(args, scan);
}

MOESHMEM_KERNEL(kThreads) internode_pack(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  Tile tile(tiles);
  begin_working();
  pack_messages(args, tile);
}

MOESHMEM_KERNEL(kThreads) internode_post(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  static MOESHMEM_SHARED u32 scratch[kMaxExperts + 1];
  attempt(args, [&](MultinodeFailure& failure) { post_messages(args, failure, scratch); });
}

MOESHMEM_KERNEL(kThreads) internode_locate(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  static MOESHMEM_SHARED Arrivals arrivals;
  attempt(args, [&](MultinodeFailure& failure) { locate_rows(args, arrivals, failure); });
}

MOESHMEM_KERNEL(kThreads) internode_unpack(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  Tile tile(tiles);
  begin_working();
  unpack_messages(args, tile);
}

MOESHMEM_KERNEL(kThreads) internode_gather(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  begin_working();
  gather_returns(args);
}

MOESHMEM_KERNEL(kThreads) internode_return(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  attempt(args, [&](MultinodeFailure& failure) { send_returns(args, failure); });
}

MOESHMEM_KERNEL(kThreads) internode_presum(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  Tile tile(tiles);
  begin_working();
  sum_for_sources(args, tile);
}

MOESHMEM_KERNEL(kThreads) internode_relay(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  attempt(args, [&](MultinodeFailure& failure) { send_sums(args, failure); });
}

MOESHMEM_KERNEL(kThreads) internode_await(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  attempt(args, [&](MultinodeFailure& failure) { receive_returns(args, failure); });
}

MOESHMEM_KERNEL(kThreads) internode_sum(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  Tile tile(tiles);
  bool summed;
  const bool failed = attempt(args, [&](MultinodeFailure& failure) {
    gpu::pdl_trigger();
    summed = sum_returns(args, failure, tile);
  });
  if (failed || !summed) fill_with_nan(args.batch);
}

}  // namespace moeshmem
