// Code generated from internal/abi/network.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kNetworkThreads = 256;
constexpr u32 kAccessCopy = 255;

struct Access {
  u8* to;
  const u8* from;
  u64* held;
  u64 value;
  u64 expected;
  u32 bytes;
  u32 op;
};
static_assert(sizeof(Access) == 48);
static_assert(__builtin_offsetof(Access, to) == 0);
static_assert(__builtin_offsetof(Access, from) == 8);
static_assert(__builtin_offsetof(Access, held) == 16);
static_assert(__builtin_offsetof(Access, value) == 24);
static_assert(__builtin_offsetof(Access, expected) == 32);
static_assert(__builtin_offsetof(Access, bytes) == 40);
static_assert(__builtin_offsetof(Access, op) == 44);

struct NetworkArgs {
  const Access* accesses;
  u64 count;
};
static_assert(sizeof(NetworkArgs) == 16);
static_assert(__builtin_offsetof(NetworkArgs, accesses) == 0);
static_assert(__builtin_offsetof(NetworkArgs, count) == 8);

}  // namespace moeshmem
