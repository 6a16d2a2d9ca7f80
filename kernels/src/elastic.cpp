// The launches in which an elastic exchange waits within a machine. Each is one workgroup. The
// kernels that follow them find every live PE's flag in place, and so never wait for long.
#include "moe/combine.h"
#include "moe/losses.h"
#include "moe/prologue.h"

namespace moeshmem {

constexpr u32 kThreads = gpu::kTiledWaves * gpu::kWave;

// Takes in the job's mask and waits for the release of the last batch, before tokens are routed.
MOESHMEM_KERNEL(kThreads) elastic_prologue(MOESHMEM_ARGUMENTS PrologueArgs args) {
  static MOESHMEM_SHARED MultinodeFailure failure;
  // This read of host memory overlaps the end of the kernel before. It pairs with countIfChanged.
  const u32 word = gpu::thread_id();
  const u64 exclusions = word < kSetWords ? gpu::load_relaxed(args.slot.exclusions) : 0;
  failure.begin();
  SlotState& state = *args.slot.state;
  const bool released = is_released(args) || state.broken || state.pending;
  const bool grown = word < kSetWords && exclusions != state.exclusions;
  if (grown) gpu::fence_system();
  mask_peers(args, grown ? load_unreachable(args, word) : 0);
  if (grown && word == 0) state.exclusions = exclusions;
  // Across machines, messages need no release.
  if (!released && args.context.near == args.context.pes) {
    announce_release(args);
    await_or_mask(args, failure, [&](u32 pe) { return has_released(args, pe); });
  }
  gpu::pdl_trigger();
  prologue(args);
  failure.conclude(args);
}

MOESHMEM_KERNEL(kThreads) elastic_await_rows(MOESHMEM_ARGUMENTS DispatchArgs args) {
  static MOESHMEM_SHARED Failure failure;
  failure.begin();
  const SlotState& state = *args.slot.state;
  const u64 epoch = state.epoch;
  if (state.broken) return;  // the receive says so
  await_or_mask(args, failure, [&](u32 pe) {
    // Pairs with Sender::flag. The receive acquires it.
    return is_of_epoch(gpu::load_relaxed(&mailbox(args, args.context.me, pe).dispatched), epoch);
  });
  gpu::pdl_trigger();
  failure.conclude(args);
}

MOESHMEM_KERNEL(kThreads) elastic_await_results(MOESHMEM_ARGUMENTS CombineArgs args) {
  static MOESHMEM_SHARED Failure failure;
  failure.begin();
  const SlotState& state = *args.slot.state;
  const u32 round = state.round;
  const u64 flag = combine_flag(state.epoch, round);
  if (combine_fault(args)) return;  // the receive says so
  u32 polls = 0;
  await_or_mask(args, failure, [&](u32 pe) {
    // Pairs with the flags in return_direct.h. The receive acquires it.
    return has_begun(gpu::load_relaxed(&mailbox(args, args.context.me, pe).combined), flag) ||
           (++polls % kPollsPerWithholding == 0 && withholds(args, failure, pe, flag));
  });
  gpu::pdl_trigger();
  if (state.excluded) report_losses(args, [](u32) { return true; });
  if (failure.conclude(args) && Workgroup{}.leads()) fail_batch_if_needed(args, failure, round);
}

// Fills the table with a word for each PE. The job's mask covers what any lane has gone without.
MOESHMEM_KERNEL(kThreads) elastic_copy_mask(MOESHMEM_ARGUMENTS PrologueArgs args) {
  each_in_workgroup(args.context.pes, [&](u32 pe) {
    // Pairs with mask_peers, if the slot is in use on another stream.
    const u64 masked = load_unreachable(args, pe / 64) |
                       gpu::load_speculative(&args.slot.state->all_excluded[pe / 64]);
    reinterpret_cast<u32*>(args.table)[pe] = pe != args.context.me && (masked >> pe % 64 & 1);
  });
}

}  // namespace moeshmem
