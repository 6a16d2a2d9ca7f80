// Defines the kernels of a dispatch within a machine, for the two programs that have them.
// internal/abi/dispatch_kernels.go lists the variants for the host.
#pragma once

#include "dispatch.h"

namespace moeshmem {

constexpr bool kByRank = false, kByExpert = true, kStores = false, kPackets = true;
constexpr bool kScansByToken = true;

#define MOESHMEM_DISPATCH(name, ...)                                     \
  MOESHMEM_KERNEL(kThreads) name(MOESHMEM_ARGUMENTS DispatchArgs args) { \
    static MOESHMEM_SHARED DispatchShared shared;                        \
    dispatch<__VA_ARGS__>(args, shared, tiles);                          \
    shared.failure.conclude(args);                                       \
  }

#define MOESHMEM_DISPATCHES(prefix, block_scaled)                                                \
  MOESHMEM_DISPATCH(prefix##_rank, block_scaled, kByRank, kStores)                               \
  MOESHMEM_DISPATCH(prefix##_rank_small, block_scaled, kByRank, kStores, SmallBatchByRank)       \
  MOESHMEM_DISPATCH(prefix##_rank_packets, block_scaled, kByRank, kPackets)                      \
  MOESHMEM_DISPATCH(prefix##_expert, block_scaled, kByExpert, kStores)                           \
  MOESHMEM_DISPATCH(prefix##_expert_small, block_scaled, kByExpert, kStores, SmallBatchByExpert) \
  MOESHMEM_DISPATCH(prefix##_expert_large, block_scaled, kByExpert, kStores, Ids, kScansByToken) \
  MOESHMEM_DISPATCH(prefix##_expert_packets, block_scaled, kByExpert, kPackets)

}  // namespace moeshmem
