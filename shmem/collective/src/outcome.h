// How every call ends: if any of its threads has failed, the whole output becomes NaN.
#pragma once

#include "headers.h"

namespace moeshmem::collective {

// One thread of a failed workgroup says whether that is the lowest-numbered one to fail. If so, it
// has waited for all the others to end, because they write the output, and in place they read it.
MOESHMEM_DEVICE bool first_to_fail(const CollectiveArgs& args, u64 epoch) {
#pragma unroll 1
  for (u32 block = 0; block < gpu::grid_size(); ++block) {
    u64 ended;
    // Pairs with the stores in end_call.
    const auto over = [&] {
      return (ended = gpu::load_acquire(args.state->ended + block)) >= 2 * epoch;
    };
    if (spin_until(args.context, over) && ended % 2 && block < gpu::block_id()) return false;
  }
  return true;
}

MOESHMEM_DEVICE void fill_failed_output(const CollectiveArgs& args) {
  constexpr u32 kWord = kFailedByte * 0x01010101u;
  const u64 head = gpu::min(args.output, -address_of(args.dst) % sizeof(Vec16));
  const u64 vectors = (args.output - head) / sizeof(Vec16), body = vectors * sizeof(Vec16);
#pragma unroll 1
  for (u64 i = gpu::thread_id(); i < vectors; i += gpu::block_size()) {
    reinterpret_cast<Vec16*>(args.dst + head)[i] = Vec16{kWord, kWord, kWord, kWord};
  }
  const u32 edge = gpu::thread_id();
  if (edge < args.output - body) args.dst[edge < head ? edge : edge + body] = kFailedByte;
}

// Records how this workgroup ended. One that succeeded waits for nothing here. It needs no release
// either, because its loads are over and what it has stored is correct.
MOESHMEM_DEVICE void end_call(const CollectiveArgs& args, u64 epoch, bool failed) {
  u64* ended = args.state->ended + gpu::block_id();
  if (Workgroup{}.leads()) {
    // Both pair with the load in first_to_fail.
    if (failed) {
      gpu::store_release(ended, 2 * epoch + 1);
    } else {
      gpu::store_relaxed(ended, 2 * epoch);
    }
    gpu::add_relaxed(&args.state->running, -args.ticket);  // pairs with start_running
  }
  if (!failed || !args.output) return;
  if (Workgroup{}.from_leader(Workgroup{}.leads() && first_to_fail(args, epoch)))
    fill_failed_output(args);
}

// Runs a call. body() must pass a workgroup barrier, and returns false in a thread that has failed.
template <u32 kMembers, class Body>
MOESHMEM_DEVICE void run_call(const CollectiveArgs& args, const HeaderTableOf<kMembers>& headers,
                              Body body) {
  static MOESHMEM_SHARED u32 failed;
  if (Workgroup{}.leads()) failed = 0;
  gpu::pdl_wait();
  if (!body()) failed = 1;
  gpu::sync_block();
  end_call(args, headers.epoch, failed);
}

}  // namespace moeshmem::collective
