// The kernels of sends and receives, and of collectives that the copy engine stages. As in
// collective.cpp, each header NAME.h has a twin in Go, ../cpu_NAME.go.
#include "transfers.h"

#include "outcome.h"

namespace moeshmem::collective {

MOESHMEM_KERNEL(kThreads) collective_transfers(MOESHMEM_ARGUMENTS TransfersArgs args) {
  static MOESHMEM_SHARED Transfers::Memory memory;
  Transfers(args, memory).run();
}

MOESHMEM_KERNEL(kThreads) collective_packets(MOESHMEM_ARGUMENTS PacketsArgs args) {
  static MOESHMEM_SHARED HeaderTable headers;
  run_call(args.staged.rounds.common, headers, [&] { return run_packets(args, headers); });
}

MOESHMEM_KERNEL(kThreads) collective_push_staged(MOESHMEM_ARGUMENTS DirectArgs args) {
  static MOESHMEM_SHARED HeaderTable headers;
  run_call(args.common, headers, [&] { return push_through_staging(args, headers); });
}

}  // namespace moeshmem::collective
