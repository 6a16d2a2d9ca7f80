// The rules that choose how bytes reach a PE. The host's Link has the same in Go. They read only
// the kernel's arguments, so they wait for no load from memory.
#pragma once

#include "moeshmem/gpu.h"

namespace moeshmem {

// Says whether pe is on this machine.
MOESHMEM_DEVICE bool is_near(const Context& ctx, u32 pe) { return pe - ctx.first < ctx.near; }

// Says whether SDMA hardware, and not a proxy, reads the ring to pe, if there is one.
MOESHMEM_DEVICE bool has_hardware_queue(const Context& ctx, u32 pe) {
  return gpu::kHardwareQueues && is_near(ctx, pe);
}

// Says whether there is a ring to pe.
MOESHMEM_DEVICE bool has_ring(const Context& ctx, u32 pe) {
  return !is_near(ctx, pe) || (ctx.packet_links >> (pe - ctx.first) & 1);
}

// Says whether atomics on pe's heap are known to be atomic with other GPUs'.
MOESHMEM_DEVICE bool has_atomics(const Context& ctx, u32 pe) {
  return !is_near(ctx, pe) || (ctx.atomic_links >> (pe - ctx.first) & 1);
}

// Says whether a put or a get becomes packets: the 128 KiB rule. All that goes to a remote PE does.
MOESHMEM_DEVICE bool uses_packets(const Context& ctx, u32 pe, u64 bytes) {
  return !is_near(ctx, pe) || (bytes >= ctx.threshold && has_ring(ctx, pe));
}

// Says whether a kernel should send a segment of so many bytes as packets, and not as stores.
MOESHMEM_DEVICE bool packs_segment(const Context& ctx, u32 pe, u64 bytes) {
  if (!is_near(ctx, pe)) return true;
  const u32 crossover = ctx.crossovers[pe - ctx.first];
  return crossover != kNoCrossover && bytes >= crossover;
}

}  // namespace moeshmem
