// Dispatch and combine in a job of several machines. docs/architecture.md has the protocol.
// Beside a network a launch is cheap, so each step is a kernel, and only lone workgroups wait.
#include "spread_combine.h"
#include "spread_receive.h"
#include "spread_send.h"

namespace moeshmem {

constexpr u32 kThreads = gpu::kTiledWaves * gpu::kWave;

extern MOESHMEM_SHARED __attribute__((aligned(128))) u8 tiles[];

namespace {

// Starts a step that waits for no peer.
MOESHMEM_DEVICE void begin_working() {
  gpu::await_earlier_kernels();
  gpu::admit_later_kernels();
}

// Runs a step that can fail, and says whether it did.
template <class Args, class Step>
MOESHMEM_DEVICE bool attempt(const Args& args, Step step) {
  static MOESHMEM_SHARED SpreadFailure failure;
  if (Workgroup{}.leads()) failure.clear();
  gpu::sync_block();
  gpu::await_earlier_kernels();
  step(failure);
  if (!failure.conclude(args.batch)) return false;
  if (Workgroup{}.leads()) void_if_failed(args.batch, failure, args.batch.lane.state->round);
  return true;
}

}  // namespace

MOESHMEM_KERNEL(kThreads) spread_place(MOESHMEM_ARGUMENTS ParcelArgs args) {
  static MOESHMEM_SHARED Scan scan;
  begin_working();
  place_tokens(args, scan);
}

MOESHMEM_KERNEL(kThreads) spread_pack(MOESHMEM_ARGUMENTS ParcelArgs args) {
  Tile tile(tiles);
  begin_working();
  pack_parcels(args, tile);
}

MOESHMEM_KERNEL(kThreads) spread_post(MOESHMEM_ARGUMENTS ParcelArgs args) {
  static MOESHMEM_SHARED u32 scratch[kMaxExperts + 1];
  attempt(args, [&](SpreadFailure& failure) { post_parcels(args, failure, scratch); });
}

MOESHMEM_KERNEL(kThreads) spread_locate(MOESHMEM_ARGUMENTS ParcelArgs args) {
  static MOESHMEM_SHARED Arrivals arrivals;
  attempt(args, [&](SpreadFailure& failure) { locate_rows(args, arrivals, failure); });
}

MOESHMEM_KERNEL(kThreads) spread_unpack(MOESHMEM_ARGUMENTS ParcelArgs args) {
  Tile tile(tiles);
  begin_working();
  unpack_parcels(args, tile);
}

MOESHMEM_KERNEL(kThreads) spread_gather(MOESHMEM_ARGUMENTS ReturnArgs args) {
  begin_working();
  gather_returns(args);
}

MOESHMEM_KERNEL(kThreads) spread_return(MOESHMEM_ARGUMENTS ReturnArgs args) {
  attempt(args, [&](SpreadFailure& failure) { send_returns(args, failure); });
}

MOESHMEM_KERNEL(kThreads) spread_presum(MOESHMEM_ARGUMENTS ReturnArgs args) {
  Tile tile(tiles);
  begin_working();
  sum_for_sources(args, tile);
}

MOESHMEM_KERNEL(kThreads) spread_relay(MOESHMEM_ARGUMENTS ReturnArgs args) {
  attempt(args, [&](SpreadFailure& failure) { send_sums(args, failure); });
}

MOESHMEM_KERNEL(kThreads) spread_await(MOESHMEM_ARGUMENTS ReturnArgs args) {
  attempt(args, [&](SpreadFailure& failure) { receive_returns(args, failure); });
}

MOESHMEM_KERNEL(kThreads) spread_sum(MOESHMEM_ARGUMENTS ReturnArgs args) {
  Tile tile(tiles);
  bool summed;
  const bool failed = attempt(args, [&](SpreadFailure& failure) {
    gpu::admit_later_kernels();
    summed = sum_returns(args, failure, tile);
  });
  if (failed || !summed) fill_with_nan(args.batch);
}

}  // namespace moeshmem
