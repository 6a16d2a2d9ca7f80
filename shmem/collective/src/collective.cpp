// The collectives' kernels, for every GPU. Each header NAME.h here has a twin in Go,
// ../cpu_NAME.go, which is easier to read first. That of this file and outcome.h is ../cpu.go.
//
// A buffer has a chunk for each rank. A workgroup takes a stripe of a chunk at a time, and a wave
// takes a fragment of a stripe. A slot is the scratch memory that holds one rank's stripe.
#include "direct.h"
#include "flat.h"
#include "outcome.h"
#include "puts.h"
#include "staged.h"

namespace moeshmem::collective {

MOESHMEM_KERNEL(kThreads) collective_flat(MOESHMEM_ARGUMENTS CollectiveArgs args) {
  static MOESHMEM_SHARED HeaderTable headers;
  run_call(args, headers, [&] { return run_flat(args, headers); });
}

MOESHMEM_KERNEL(kThreads) collective_reduce(MOESHMEM_ARGUMENTS DirectArgs args) {
  static MOESHMEM_SHARED HeaderTable headers;
  run_call(args.common, headers, [&] { return reduce_direct(args, headers); });
}

MOESHMEM_KERNEL(kThreads) collective_push(MOESHMEM_ARGUMENTS DirectArgs args) {
  static MOESHMEM_SHARED HeaderTable headers;
  run_call(args.common, headers, [&] { return push_direct(args, headers); });
}

MOESHMEM_KERNEL(kThreads) collective_staged(MOESHMEM_ARGUMENTS StagedArgs args) {
  static MOESHMEM_SHARED HeaderTable headers;
  run_call(args.rounds.common, headers,
           [&] { return run_staged(args, headers, [](auto body) { body(ExactWire{}); }); });
}

MOESHMEM_KERNEL(kThreads) collective_fp8(MOESHMEM_ARGUMENTS StagedArgs args) {
  static MOESHMEM_SHARED HeaderTable headers;
  run_call(args.rounds.common, headers, [&] {
    return run_staged(args, headers, [&](auto body) {
      with_format(args.rounds.common.type, [&](auto format) { body(Fp8Wire<decltype(format)>{}); });
    });
  });
}

MOESHMEM_KERNEL(kThreads) collective_puts(MOESHMEM_ARGUMENTS PutsArgs args) {
  static MOESHMEM_SHARED Messages::Memory memory;
  run_call(args.rounds.common, memory.headers,
           [&] { return run_puts(args, memory, [](auto body) { body(ExactWire{}); }); });
}

MOESHMEM_KERNEL(kThreads) collective_puts_fp8(MOESHMEM_ARGUMENTS PutsArgs args) {
  static MOESHMEM_SHARED Messages::Memory memory;
  run_call(args.rounds.common, memory.headers, [&] {
    return run_puts(args, memory, [&](auto body) {
      with_format(args.rounds.common.type, [&](auto format) { body(Fp8Wire<decltype(format)>{}); });
    });
  });
}

}  // namespace moeshmem::collective
