// The collectives' kernels: one source for every GPU.
#include "direct.h"
#include "flat.h"
#include "outcome.h"
#include "puts.h"
#include "staged.h"

namespace moeshmem::collective {

constexpr u32 kMostThreads = gpu::kTiledWaves * gpu::kWave;
constexpr u32 kThreads =
    kMostThreads < kMaxCollectiveThreads ? kMostThreads : kMaxCollectiveThreads;

MOESHMEM_KERNEL(kThreads) collective_flat(MOESHMEM_ARGUMENTS CollectiveArgs args) {
  static MOESHMEM_SHARED Roll roll;
  run_call(args, roll, [&] { return flat(args, roll); });
}

MOESHMEM_KERNEL(kThreads) collective_reduce(MOESHMEM_ARGUMENTS DirectArgs args) {
  static MOESHMEM_SHARED Roll roll;
  run_call(args.common, roll, [&] { return reduce_direct(args, roll); });
}

MOESHMEM_KERNEL(kThreads) collective_push(MOESHMEM_ARGUMENTS DirectArgs args) {
  static MOESHMEM_SHARED Roll roll;
  run_call(args.common, roll, [&] { return push_direct(args, roll); });
}

MOESHMEM_KERNEL(kThreads) collective_staged(MOESHMEM_ARGUMENTS StagedArgs args) {
  static MOESHMEM_SHARED Roll roll;
  run_call(args.rounds.common, roll,
           [&] { return run_staged(args, roll, [](auto body) { body(ExactWire{}); }); });
}

MOESHMEM_KERNEL(kThreads) collective_fp8(MOESHMEM_ARGUMENTS StagedArgs args) {
  static MOESHMEM_SHARED Roll roll;
  run_call(args.rounds.common, roll, [&] {
    return run_staged(args, roll, [&](auto body) {
      with_format(args.rounds.common.type, [&](auto format) { body(Fp8Wire<decltype(format)>{}); });
    });
  });
}

MOESHMEM_KERNEL(kThreads) collective_puts(MOESHMEM_ARGUMENTS PutsArgs args) {
  static MOESHMEM_SHARED Post::Memory memory;
  run_call(args.rounds.common, memory.roll,
           [&] { return run_puts(args, memory, [](auto body) { body(ExactWire{}); }); });
}

MOESHMEM_KERNEL(kThreads) collective_puts_fp8(MOESHMEM_ARGUMENTS PutsArgs args) {
  static MOESHMEM_SHARED Post::Memory memory;
  run_call(args.rounds.common, memory.roll, [&] {
    return run_puts(args, memory, [&](auto body) {
      with_format(args.rounds.common.type, [&](auto format) { body(Fp8Wire<decltype(format)>{}); });
    });
  });
}

}  // namespace moeshmem::collective
