// Code generated from internal/abi/spread.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "dispatch_abi.h"

namespace moeshmem {

constexpr u32 kNoGateway = 4294967295;

struct Drop {
  u32 gateway;
  u32 slot;
};
static_assert(sizeof(Drop) == 8);
static_assert(__builtin_offsetof(Drop, gateway) == 0);
static_assert(__builtin_offsetof(Drop, slot) == 4);

struct Roads {
  u32 machine_of[256];
  Drop to[256];
  Drop from[256];
};
static_assert(sizeof(Roads) == 5120);
static_assert(__builtin_offsetof(Roads, machine_of) == 0);
static_assert(__builtin_offsetof(Roads, to) == 1024);
static_assert(__builtin_offsetof(Roads, from) == 3072);

struct Tally {
  u32 first_bad;
  u32 padding;
  u32 entries[256];
  u32 arrived[256];
  u32 tokens[4096];
};
static_assert(sizeof(Tally) == 18440);
static_assert(__builtin_offsetof(Tally, first_bad) == 0);
static_assert(__builtin_offsetof(Tally, padding) == 4);
static_assert(__builtin_offsetof(Tally, entries) == 8);
static_assert(__builtin_offsetof(Tally, arrived) == 1032);
static_assert(__builtin_offsetof(Tally, tokens) == 2056);

struct Spread {
  u32 machines;
  u32 targets;
  u32 slots;
  u32 listed;
  u32 by_expert;
  u32 sums_first;
  u32 header_bytes;
  u32 entry_bytes;
  u32 scales_at;
  u32 row_at;
  u64 parcel_bytes;
  u64 parcels;
  const Roads* roads;
  Tally* tally;
  u8* outbound;
  u8* returns;
  u32* entries;
  u32* inlets;
  u32* partials;
  u32* relayed;
};
static_assert(sizeof(Spread) == 120);
static_assert(__builtin_offsetof(Spread, machines) == 0);
static_assert(__builtin_offsetof(Spread, targets) == 4);
static_assert(__builtin_offsetof(Spread, slots) == 8);
static_assert(__builtin_offsetof(Spread, listed) == 12);
static_assert(__builtin_offsetof(Spread, by_expert) == 16);
static_assert(__builtin_offsetof(Spread, sums_first) == 20);
static_assert(__builtin_offsetof(Spread, header_bytes) == 24);
static_assert(__builtin_offsetof(Spread, entry_bytes) == 28);
static_assert(__builtin_offsetof(Spread, scales_at) == 32);
static_assert(__builtin_offsetof(Spread, row_at) == 36);
static_assert(__builtin_offsetof(Spread, parcel_bytes) == 40);
static_assert(__builtin_offsetof(Spread, parcels) == 48);
static_assert(__builtin_offsetof(Spread, roads) == 56);
static_assert(__builtin_offsetof(Spread, tally) == 64);
static_assert(__builtin_offsetof(Spread, outbound) == 72);
static_assert(__builtin_offsetof(Spread, returns) == 80);
static_assert(__builtin_offsetof(Spread, entries) == 88);
static_assert(__builtin_offsetof(Spread, inlets) == 96);
static_assert(__builtin_offsetof(Spread, partials) == 104);
static_assert(__builtin_offsetof(Spread, relayed) == 112);

struct ParcelArgs {
  DispatchArgs batch;
  Spread spread;
};
static_assert(sizeof(ParcelArgs) == 1512);
static_assert(__builtin_offsetof(ParcelArgs, batch) == 0);
static_assert(__builtin_offsetof(ParcelArgs, spread) == 1392);

struct ReturnArgs {
  CombineArgs batch;
  Spread spread;
};
static_assert(sizeof(ReturnArgs) == 1464);
static_assert(__builtin_offsetof(ReturnArgs, batch) == 0);
static_assert(__builtin_offsetof(ReturnArgs, spread) == 1344);

}  // namespace moeshmem
