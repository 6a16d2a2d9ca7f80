// Code generated from internal/abi/probe.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kProbeThread = 0;
constexpr u32 kProbeWave = 1;
constexpr u32 kProbeWorkgroup = 2;
constexpr u32 kProbeTiled = 3;
constexpr u32 kProbePut = 0;
constexpr u32 kProbeGet = 1;
constexpr u32 kProbePutSignal = 2;
constexpr u32 kProbeGetNBI = 3;

struct ProbeWords {
  i64 sum;
  u64 mixed;
  u64 swapped;
  u64 swap_sum;
  u32 tickets;
  u32 cleared;
  float counter;
  i32 last;
  u64 claimed[64];
};
static_assert(sizeof(ProbeWords) == 560);
static_assert(__builtin_offsetof(ProbeWords, sum) == 0);
static_assert(__builtin_offsetof(ProbeWords, mixed) == 8);
static_assert(__builtin_offsetof(ProbeWords, swapped) == 16);
static_assert(__builtin_offsetof(ProbeWords, swap_sum) == 24);
static_assert(__builtin_offsetof(ProbeWords, tickets) == 32);
static_assert(__builtin_offsetof(ProbeWords, cleared) == 36);
static_assert(__builtin_offsetof(ProbeWords, counter) == 40);
static_assert(__builtin_offsetof(ProbeWords, last) == 44);
static_assert(__builtin_offsetof(ProbeWords, claimed) == 48);

struct ProbeArgs {
  Context context;
  u8* dst;
  u8* src;
  u64* word;
  u64* result;
  u64 bytes;
  u64 value;
  u32 rounds;
  u32 group;
  u32 op;
  u32 pe;
};
static_assert(sizeof(ProbeArgs) == 952);
static_assert(__builtin_offsetof(ProbeArgs, context) == 0);
static_assert(__builtin_offsetof(ProbeArgs, dst) == 888);
static_assert(__builtin_offsetof(ProbeArgs, src) == 896);
static_assert(__builtin_offsetof(ProbeArgs, word) == 904);
static_assert(__builtin_offsetof(ProbeArgs, result) == 912);
static_assert(__builtin_offsetof(ProbeArgs, bytes) == 920);
static_assert(__builtin_offsetof(ProbeArgs, value) == 928);
static_assert(__builtin_offsetof(ProbeArgs, rounds) == 936);
static_assert(__builtin_offsetof(ProbeArgs, group) == 940);
static_assert(__builtin_offsetof(ProbeArgs, op) == 944);
static_assert(__builtin_offsetof(ProbeArgs, pe) == 948);

}  // namespace moeshmem
