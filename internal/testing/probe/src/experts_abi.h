// Code generated from internal/abi/experts_probe.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/row_tiles_abi.h"

namespace moeshmem {


struct ProbedTile {
  u32 row;
  u32 rows;
  u32 counter;
  u32 signal;
};
static_assert(sizeof(ProbedTile) == 16);
static_assert(__builtin_offsetof(ProbedTile, row) == 0);
static_assert(__builtin_offsetof(ProbedTile, rows) == 4);
static_assert(__builtin_offsetof(ProbedTile, counter) == 8);
static_assert(__builtin_offsetof(ProbedTile, signal) == 12);

struct ExpertsProbeArgs {
  RowTiles* tiles;
  const ProbedTile* work;
  const u8* rows;
  const u8* scales;
  u8* seen_rows;
  u8* seen_scales;
  const u8* given;
  u8* results;
  u32* counters;
  u64 delay_ns;
  u32 row_bytes;
  u32 scale_bytes;
  u32 result_bytes;
  u32 padding;
};
static_assert(sizeof(ExpertsProbeArgs) == 96);
static_assert(__builtin_offsetof(ExpertsProbeArgs, tiles) == 0);
static_assert(__builtin_offsetof(ExpertsProbeArgs, work) == 8);
static_assert(__builtin_offsetof(ExpertsProbeArgs, rows) == 16);
static_assert(__builtin_offsetof(ExpertsProbeArgs, scales) == 24);
static_assert(__builtin_offsetof(ExpertsProbeArgs, seen_rows) == 32);
static_assert(__builtin_offsetof(ExpertsProbeArgs, seen_scales) == 40);
static_assert(__builtin_offsetof(ExpertsProbeArgs, given) == 48);
static_assert(__builtin_offsetof(ExpertsProbeArgs, results) == 56);
static_assert(__builtin_offsetof(ExpertsProbeArgs, counters) == 64);
static_assert(__builtin_offsetof(ExpertsProbeArgs, delay_ns) == 72);
static_assert(__builtin_offsetof(ExpertsProbeArgs, row_bytes) == 80);
static_assert(__builtin_offsetof(ExpertsProbeArgs, scale_bytes) == 84);
static_assert(__builtin_offsetof(ExpertsProbeArgs, result_bytes) == 88);
static_assert(__builtin_offsetof(ExpertsProbeArgs, padding) == 92);

}  // namespace moeshmem
