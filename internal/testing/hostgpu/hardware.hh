// The figures of the GPU that is modelled.
#pragma once

#include "kernel.hh"

namespace hostgpu {

constexpr u32 kUnits = 132;
constexpr u32 kMostThreads = 1024;
constexpr u32 kDefaultSharedBytes = 48 << 10;
constexpr u32 kMostSharedBytes = 227 << 10;
constexpr u64 kMemoryBytes = u64{80} << 30;

// Fills memory that nothing has written. It is neither 0 nor -1, which have meanings.
constexpr u8 kPoison = 0x7B;

}  // namespace hostgpu
