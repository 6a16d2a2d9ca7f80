// Code generated from internal/abi/soak.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kSoakMake = 0;
constexpr u32 kSoakExperts = 1;
constexpr u32 kSoakCheck = 2;

struct SoakArgs {
  unsigned short* rows;
  i32* ids;
  float* weights;
  unsigned short* out;
  const unsigned short* received;
  const i32* received_ids;
  unsigned short* results;
  u64* wrong;
  u32 key;
  u32 step;
  u32 delay_ns;
  u32 me;
  u32 tokens;
  u32 capacity;
  u32 hidden;
  u32 experts;
  u32 share;
  u32 top_k;
  u32 by_expert;
  u32 padding;
};
static_assert(sizeof(SoakArgs) == 112);
static_assert(__builtin_offsetof(SoakArgs, rows) == 0);
static_assert(__builtin_offsetof(SoakArgs, ids) == 8);
static_assert(__builtin_offsetof(SoakArgs, weights) == 16);
static_assert(__builtin_offsetof(SoakArgs, out) == 24);
static_assert(__builtin_offsetof(SoakArgs, received) == 32);
static_assert(__builtin_offsetof(SoakArgs, received_ids) == 40);
static_assert(__builtin_offsetof(SoakArgs, results) == 48);
static_assert(__builtin_offsetof(SoakArgs, wrong) == 56);
static_assert(__builtin_offsetof(SoakArgs, key) == 64);
static_assert(__builtin_offsetof(SoakArgs, step) == 68);
static_assert(__builtin_offsetof(SoakArgs, delay_ns) == 72);
static_assert(__builtin_offsetof(SoakArgs, me) == 76);
static_assert(__builtin_offsetof(SoakArgs, tokens) == 80);
static_assert(__builtin_offsetof(SoakArgs, capacity) == 84);
static_assert(__builtin_offsetof(SoakArgs, hidden) == 88);
static_assert(__builtin_offsetof(SoakArgs, experts) == 92);
static_assert(__builtin_offsetof(SoakArgs, share) == 96);
static_assert(__builtin_offsetof(SoakArgs, top_k) == 100);
static_assert(__builtin_offsetof(SoakArgs, by_expert) == 104);
static_assert(__builtin_offsetof(SoakArgs, padding) == 108);

}  // namespace moeshmem
