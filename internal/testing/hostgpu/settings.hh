// What the environment can change.
#pragma once

#include <cstdlib>
#include <random>
#include <vector>

#include "kernel.hh"

namespace hostgpu {

struct Settings {
  static u64 read(const char* name, u64 otherwise) {
    const char* text = std::getenv(name);
    return text && *text ? std::strtoull(text, nullptr, 0) : otherwise;
  }

  // The machine's GPUs that CUDA_VISIBLE_DEVICES leaves, by ordinal. Its list ends at a bad entry.
  static std::vector<int> find_visible(int count) {
    std::vector<int> found;
    const char* text = std::getenv("CUDA_VISIBLE_DEVICES");
    for (int gpu = 0; !text && gpu < count; ++gpu) found.push_back(gpu);
    for (char* end; text; text = *end == ',' ? end + 1 : nullptr) {
      const long gpu = std::strtol(text, &end, 10);
      if (end == text || gpu < 0 || gpu >= count) break;
      found.push_back(gpu);
    }
    return found;
  }

  const std::vector<int> visible = find_visible(read("MOESHMEM_HOSTGPU_COUNT", 1));
  const int gpus = visible.size();
  // NVLink has them; PCIe does not.
  const bool peer_atomics = read("MOESHMEM_HOSTGPU_PEER_ATOMICS", 1);
  // Drivers before CUDA 12.8 cannot copy in batches.
  const bool copy_batches = read("MOESHMEM_HOSTGPU_COPY_BATCHES", 1);
  // This decides the order of a workgroup's threads. The system schedules the workgroups.
  const u64 seed = read("MOESHMEM_HOSTGPU_SEED", std::random_device()());
  // Only this much of an allocation is poisoned, so the rest takes no memory until it is used.
  const u64 poisoned_bytes = read("MOESHMEM_HOSTGPU_POISON_MIB", 16) << 20;
};

inline const Settings& settings() {
  static const Settings once;
  return once;
}

}  // namespace hostgpu
