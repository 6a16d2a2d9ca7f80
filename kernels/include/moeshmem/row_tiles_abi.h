// Code generated from internal/abi/row_tiles.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {


struct RowTiles {
  u32* pending;
  u8* const* returns;
  u32* done;
  u64 timeout_ns;
  u64 aborted;
  u64 tile_rows;
};
static_assert(sizeof(RowTiles) == 48);
static_assert(__builtin_offsetof(RowTiles, pending) == 0);
static_assert(__builtin_offsetof(RowTiles, returns) == 8);
static_assert(__builtin_offsetof(RowTiles, done) == 16);
static_assert(__builtin_offsetof(RowTiles, timeout_ns) == 24);
static_assert(__builtin_offsetof(RowTiles, aborted) == 32);
static_assert(__builtin_offsetof(RowTiles, tile_rows) == 40);

}  // namespace moeshmem
