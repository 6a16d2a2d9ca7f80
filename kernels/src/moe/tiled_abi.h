// Code generated from internal/abi/tiled.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "dispatch_abi.h"
#include "moeshmem/row_tiles_abi.h"

namespace moeshmem {

constexpr u32 kFaultUnsignalled = 48;
constexpr u32 kFaultTileWait = 49;
constexpr u64 kNoOrigin = 4611686018427387904;
constexpr u32 kProgressBits = 22;

struct TiledState {
  u32 rows;
  u32 taken;
  u32 pulling;
  u32 pullers;
  u8* staged[64];
  u32 expected[64];
};
static_assert(sizeof(TiledState) == 784);
static_assert(__builtin_offsetof(TiledState, rows) == 0);
static_assert(__builtin_offsetof(TiledState, taken) == 4);
static_assert(__builtin_offsetof(TiledState, pulling) == 8);
static_assert(__builtin_offsetof(TiledState, pullers) == 12);
static_assert(__builtin_offsetof(TiledState, staged) == 16);
static_assert(__builtin_offsetof(TiledState, expected) == 528);

struct Tiling {
  RowTiles* tiles;
  u32* pending;
  u32* done;
  u8** returns;
  TiledState* state;
  u64* origins;
  u8* fetched;
  u64 progress;
  u32 result_bytes;
  u32 staged_rows;
};
static_assert(sizeof(Tiling) == 72);
static_assert(__builtin_offsetof(Tiling, tiles) == 0);
static_assert(__builtin_offsetof(Tiling, pending) == 8);
static_assert(__builtin_offsetof(Tiling, done) == 16);
static_assert(__builtin_offsetof(Tiling, returns) == 24);
static_assert(__builtin_offsetof(Tiling, state) == 32);
static_assert(__builtin_offsetof(Tiling, origins) == 40);
static_assert(__builtin_offsetof(Tiling, fetched) == 48);
static_assert(__builtin_offsetof(Tiling, progress) == 56);
static_assert(__builtin_offsetof(Tiling, result_bytes) == 64);
static_assert(__builtin_offsetof(Tiling, staged_rows) == 68);

struct Done {
  const u32* counters;
  u32 threshold;
  u32 rows;
  u32 per_expert;
  u32 padding;
};
static_assert(sizeof(Done) == 24);
static_assert(__builtin_offsetof(Done, counters) == 0);
static_assert(__builtin_offsetof(Done, threshold) == 8);
static_assert(__builtin_offsetof(Done, rows) == 12);
static_assert(__builtin_offsetof(Done, per_expert) == 16);
static_assert(__builtin_offsetof(Done, padding) == 20);

struct TiledDispatchArgs {
  DispatchArgs call;
  Tiling tiling;
  u32 gates;
  u32 padding;
};
static_assert(sizeof(TiledDispatchArgs) == 1616);
static_assert(__builtin_offsetof(TiledDispatchArgs, call) == 0);
static_assert(__builtin_offsetof(TiledDispatchArgs, tiling) == 1536);
static_assert(__builtin_offsetof(TiledDispatchArgs, gates) == 1608);
static_assert(__builtin_offsetof(TiledDispatchArgs, padding) == 1612);

struct TiledCombineArgs {
  CombineArgs call;
  Tiling tiling;
  Done done;
  u32 beside;
  u32 padding;
};
static_assert(sizeof(TiledCombineArgs) == 1552);
static_assert(__builtin_offsetof(TiledCombineArgs, call) == 0);
static_assert(__builtin_offsetof(TiledCombineArgs, tiling) == 1448);
static_assert(__builtin_offsetof(TiledCombineArgs, done) == 1520);
static_assert(__builtin_offsetof(TiledCombineArgs, beside) == 1544);
static_assert(__builtin_offsetof(TiledCombineArgs, padding) == 1548);

}  // namespace moeshmem
