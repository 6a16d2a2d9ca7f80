// The kernels of an exchange across machines. Beside a network a launch is cheap, so each step is a
// kernel of its own. Only those of one workgroup wait, and the one that places a long message.
#include "moe/deliver_gateway.h"

namespace moeshmem {

constexpr u32 kThreads = gpu::kTiledWaves * gpu::kWave;

extern MOESHMEM_SHARED __attribute__((aligned(128))) u8 tiles[];

namespace {

// Runs a step that can fail, and says whether it did.
template <class Args, class Step>
MOESHMEM_DEVICE bool attempt(const Args& args, MultinodeFailure& failure, Step step) {
  failure.begin();
  step();
  if (!failure.conclude(args.call)) return false;
  if (Workgroup{}.leads()) fail_batch_if_needed(args.call, failure, args.call.slot.state->round);
  return true;
}

}  // namespace

MOESHMEM_KERNEL(kThreads) internode_route(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  static MOESHMEM_SHARED Scan scan;
  begin_working();
  index_tokens(args, scan);
}

MOESHMEM_KERNEL(kThreads) internode_pack(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  Tile tile(tiles);
  begin_working();
  pack_tokens(args, tile);
}

MOESHMEM_KERNEL(kThreads) internode_post(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  attempt(args, failure, [&] { post_messages(args, failure); });
}

MOESHMEM_KERNEL(kThreads) internode_count(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  static MOESHMEM_SHARED MessagesShared shared;
  attempt(args, shared.failure, [&] { count_messages(args, shared); });
}

MOESHMEM_KERNEL(kThreads) internode_place(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  static MOESHMEM_SHARED PiecesShared shared;
  Tile tile(tiles);
  place_messages(args, shared, tile);
}

MOESHMEM_KERNEL(kThreads) internode_gather(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  begin_working();
  fill_send_buffer(args);
}

MOESHMEM_KERNEL(kThreads) internode_send_results(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  attempt(args, failure, [&] { send_results(args, failure); });
}

MOESHMEM_KERNEL(kThreads) internode_sum_for_sources(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  Tile tile(tiles);
  attempt(args, failure, [&] {
    gpu::pdl_trigger();
    sum_for_sources(args, failure, tile);
  });
}

MOESHMEM_KERNEL(kThreads) internode_await(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  attempt(args, failure, [&] {
    args.pass + 1 < args.passes ? await_sums(args, failure) : receive_results(args, failure);
  });
}

MOESHMEM_KERNEL(kThreads) internode_reduce(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  Tile tile(tiles);
  bool summed;
  const bool failed = attempt(args, failure, [&] {
    gpu::pdl_trigger();
    summed = reduce_returns(args, failure, tile);
  });
  if (failed || (!summed && args.pass + 1 == args.passes)) fill_with_nan(args.call);
}

MOESHMEM_KERNEL(kThreads) internode_sum_weights(MOESHMEM_ARGUMENTS InternodeCombineArgs args) {
  begin_working();
  sum_partial_weights(args);
}

MOESHMEM_KERNEL(kThreads) internode_keep_relays(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  begin_working();
  keep_relays(args);
}

MOESHMEM_KERNEL(kThreads) internode_save(MOESHMEM_ARGUMENTS InternodeControlArgs args) {
  begin_working();
  copy_relays<true>(args);
}

MOESHMEM_KERNEL(kThreads) internode_resume(MOESHMEM_ARGUMENTS InternodeControlArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  attempt(args, failure, [&] { prepare_resume(args, failure); });
}

}  // namespace moeshmem
