// The figures of the GPU that is modelled, and what the environment can change.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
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

constexpr int kUuidBytes = 16;
inline void write_uuid(char* uuid, int gpu) {
  std::snprintf(uuid, kUuidBytes, "hostgpu-%07d", gpu);
}

struct Settings {
  static u64 read(const char* name, u64 otherwise) {
    const char* text = std::getenv(name);
    return text && *text ? std::strtoull(text, nullptr, 0) : otherwise;
  }

  // Returns the GPUs whose places a variable lists, if it is set. Its list ends at a bad entry.
  static std::vector<int> choose(const char* name, const std::vector<int>& among) {
    std::vector<int> found;
    const char* text = std::getenv(name);
    if (!text) return among;
    for (char* end; text; text = *end == ',' ? end + 1 : nullptr) {
      const u64 place = std::strtoull(text, &end, 10);
      if (end == text || place >= among.size()) break;
      found.push_back(among[place]);
    }
    return found;
  }

  static std::vector<int> numbers(int count) {
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  bool permits(int gpu) const { return std::count(permitted.begin(), permitted.end(), gpu); }

  // The machine's GPUs that the process's cgroup lets it open, and those that it sees, by ordinal.
  const std::vector<int> permitted =
      choose("MOESHMEM_HOSTGPU_CGROUP", numbers(read("MOESHMEM_HOSTGPU_COUNT", 1)));
  const std::vector<int> visible = choose("CUDA_VISIBLE_DEVICES", permitted);
  const int gpus = visible.size();
  // NVLink has atomics between GPUs, and PCIe has not.
  const bool nvlink = read("MOESHMEM_HOSTGPU_NVLINK", 1);
  // The most shared memory of a workgroup. sm_120 has 101376 bytes.
  const u32 shared_bytes = read("MOESHMEM_HOSTGPU_SHARED_BYTES", kMostSharedBytes);
  // If it is set, the GPUs are in exclusive-process mode, and their locks are in this folder.
  const char* const exclusive = std::getenv("MOESHMEM_HOSTGPU_EXCLUSIVE");
  const bool mps = read("MOESHMEM_HOSTGPU_MPS", 0);
  // Drivers before CUDA 12.8 cannot copy in batches.
  const bool copy_batches = read("MOESHMEM_HOSTGPU_COPY_BATCHES", 1);
  // NVIDIA's closed kernel module exports no dma-bufs.
  const bool dma_bufs = read("MOESHMEM_HOSTGPU_DMA_BUFS", 1);
  // Who sees a network card's writes in order: 0 is nobody, 100 the GPU itself, and 200 every GPU.
  const int card_ordering = read("MOESHMEM_HOSTGPU_CARD_ORDERING", 100);
  // If it is set, this file gets a line for each copy, store, launch, flush and wait for a stream.
  const char* const calls = std::getenv("MOESHMEM_HOSTGPU_CALLS");
  // This decides the order of a workgroup's threads. The system schedules the workgroups.
  const u64 seed = read("MOESHMEM_HOSTGPU_SEED", std::random_device()());
};

inline const Settings& settings() {
  static const Settings once;
  return once;
}

}  // namespace hostgpu
