// Code generated from internal/abi/baseline.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kBaselineThreads = 256;
constexpr u32 kTransposeTile = 64;
constexpr u32 kToPacked = 0;
constexpr u32 kToPeers = 1;
constexpr u32 kToOwn = 2;

struct BaselineArgs {
  Context context;
  float* dst;
  const float* src;
  float* inbox;
  u64* flags;
  u64 count;
  u64 to;
};
static_assert(sizeof(BaselineArgs) == 936);
static_assert(__builtin_offsetof(BaselineArgs, context) == 0);
static_assert(__builtin_offsetof(BaselineArgs, dst) == 888);
static_assert(__builtin_offsetof(BaselineArgs, src) == 896);
static_assert(__builtin_offsetof(BaselineArgs, inbox) == 904);
static_assert(__builtin_offsetof(BaselineArgs, flags) == 912);
static_assert(__builtin_offsetof(BaselineArgs, count) == 920);
static_assert(__builtin_offsetof(BaselineArgs, to) == 928);

}  // namespace moeshmem
