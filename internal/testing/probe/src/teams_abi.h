// Code generated from internal/abi/team_probe.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kTeamProbeBarrier = 0;
constexpr u32 kTeamProbeBroadcast = 1;
constexpr u32 kTeamProbeAllGather = 2;
constexpr u32 kTeamProbeAllToAll = 3;
constexpr u32 kTeamProbeReduceInt32 = 4;
constexpr u32 kTeamProbeReduceUint64 = 5;
constexpr u32 kTeamProbeReduceFloat = 6;
constexpr u32 kTeamProbeReduceDouble = 7;
constexpr u32 kTeamProbeSum = 0;
constexpr u32 kTeamProbeProduct = 1;
constexpr u32 kTeamProbeMin = 2;
constexpr u32 kTeamProbeMax = 3;
constexpr u32 kTeamProbeAnd = 4;
constexpr u32 kTeamProbeOr = 5;
constexpr u32 kTeamProbeXor = 6;

struct TeamProbeStep {
  const u8* input;
  u8* src;
  u8* dst;
  u8* output;
  u64 input_bytes;
  u64 output_bytes;
  u64 count;
  u64 delay_ns;
  u32 call;
  u32 argument;
};
static_assert(sizeof(TeamProbeStep) == 72);
static_assert(__builtin_offsetof(TeamProbeStep, input) == 0);
static_assert(__builtin_offsetof(TeamProbeStep, src) == 8);
static_assert(__builtin_offsetof(TeamProbeStep, dst) == 16);
static_assert(__builtin_offsetof(TeamProbeStep, output) == 24);
static_assert(__builtin_offsetof(TeamProbeStep, input_bytes) == 32);
static_assert(__builtin_offsetof(TeamProbeStep, output_bytes) == 40);
static_assert(__builtin_offsetof(TeamProbeStep, count) == 48);
static_assert(__builtin_offsetof(TeamProbeStep, delay_ns) == 56);
static_assert(__builtin_offsetof(TeamProbeStep, call) == 64);
static_assert(__builtin_offsetof(TeamProbeStep, argument) == 68);

struct TeamProbeProgram {
  const TeamProbeStep* steps;
  u8* memory;
  Team team;
  u32 length;
};
static_assert(sizeof(TeamProbeProgram) == 32);
static_assert(__builtin_offsetof(TeamProbeProgram, steps) == 0);
static_assert(__builtin_offsetof(TeamProbeProgram, memory) == 8);
static_assert(__builtin_offsetof(TeamProbeProgram, team) == 16);
static_assert(__builtin_offsetof(TeamProbeProgram, length) == 28);

struct TeamProbeArgs {
  Context context;
  const TeamProbeProgram* programs;
};
static_assert(sizeof(TeamProbeArgs) == 896);
static_assert(__builtin_offsetof(TeamProbeArgs, context) == 0);
static_assert(__builtin_offsetof(TeamProbeArgs, programs) == 888);

}  // namespace moeshmem
