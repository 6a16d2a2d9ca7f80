// The figures of the GPU that is modelled, and what the environment can change.
#pragma once

#include <cstdlib>
#include <random>
#include <vector>

#include "kernel.hh"

namespace hostgpu {

constexpr u32 kUnits = 132;
constexpr u32 kMostThreads = 1024;
constexpr u32 kDefaultSharedBytes = 48 << 10;
constexpr u32 kMostSharedBytes = 227 << 10;
constexpr u64 kMemoryBytes = u64{80} << 30;

// Fills memory that nothing has written. It is neither 0 nor -1, which have meanings.
constexpr u8 kPoison = 0x7B;
// Only this much of an allocation is poisoned, so the rest takes no memory until it is used.
constexpr u64 kPoisonedBytes = 16 << 20;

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
  // Drivers before CUDA 12.8 cannot copy in batches.
  const bool copy_batches = read("MOESHMEM_HOSTGPU_COPY_BATCHES", 1);
  // This decides the order of a workgroup's threads. The system schedules the workgroups.
  const u64 seed = read("MOESHMEM_HOSTGPU_SEED", std::random_device()());
};

inline const Settings& settings() {
  static const Settings once;
  return once;
}

}  // namespace hostgpu
