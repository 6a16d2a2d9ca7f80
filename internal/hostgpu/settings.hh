// What the environment can change.
#pragma once

#include <cstdlib>
#include <random>

#include "kernel.hh"

namespace hostgpu {

struct Settings {
  static u64 read(const char* name, u64 otherwise) {
    const char* text = std::getenv(name);
    return text && *text ? std::strtoull(text, nullptr, 0) : otherwise;
  }

  const int gpus = read("MOESHMEM_HOSTGPU_COUNT", 1);
  // NVLink has them; PCIe does not.
  const bool peer_atomics = read("MOESHMEM_HOSTGPU_PEER_ATOMICS", 1);
  // Of the order of a workgroup's threads. The system schedules the workgroups.
  const u64 seed = read("MOESHMEM_HOSTGPU_SEED", std::random_device()());
  // How much of each allocation. The rest takes no memory until it is used.
  const u64 poisoned_bytes = read("MOESHMEM_HOSTGPU_POISON_MIB", 16) << 20;
};

inline const Settings& settings() {
  static const Settings once;
  return once;
}

}  // namespace hostgpu
