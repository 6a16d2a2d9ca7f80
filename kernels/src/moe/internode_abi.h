// Code generated from internal/abi/internode.go, which explains each name. DO NOT EDIT.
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

struct Internode {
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
  u64 message_bytes;
  u64 messages;
  const Roads* roads;
  Tally* tally;
  u8* outbound;
  u8* returns;
  u32* entries;
  u32* inlets;
  u32* partials;
  u32* relayed;
};
static_assert(sizeof(Internode) == 120);
static_assert(__builtin_offsetof(Internode, machines) == 0);
static_assert(__builtin_offsetof(Internode, targets) == 4);
static_assert(__builtin_offsetof(Internode, slots) == 8);
static_assert(__builtin_offsetof(Internode, listed) == 12);
static_assert(__builtin_offsetof(Internode, by_expert) == 16);
static_assert(__builtin_offsetof(Internode, sums_first) == 20);
static_assert(__builtin_offsetof(Internode, header_bytes) == 24);
static_assert(__builtin_offsetof(Internode, entry_bytes) == 28);
static_assert(__builtin_offsetof(Internode, scales_at) == 32);
static_assert(__builtin_offsetof(Internode, row_at) == 36);
static_assert(__builtin_offsetof(Internode, message_bytes) == 40);
static_assert(__builtin_offsetof(Internode, messages) == 48);
static_assert(__builtin_offsetof(Internode, roads) == 56);
static_assert(__builtin_offsetof(Internode, tally) == 64);
static_assert(__builtin_offsetof(Internode, outbound) == 72);
static_assert(__builtin_offsetof(Internode, returns) == 80);
static_assert(__builtin_offsetof(Internode, entries) == 88);
static_assert(__builtin_offsetof(Internode, inlets) == 96);
static_assert(__builtin_offsetof(Internode, partials) == 104);
static_assert(__builtin_offsetof(Internode, relayed) == 112);

struct InternodeDispatchArgs {
  DispatchArgs batch;
  Internode internode;
};
static_assert(sizeof(InternodeDispatchArgs) == 1512);
static_assert(__builtin_offsetof(InternodeDispatchArgs, batch) == 0);
static_assert(__builtin_offsetof(InternodeDispatchArgs, internode) == 1392);

struct InternodeCombineArgs {
  CombineArgs batch;
  Internode internode;
};
static_assert(sizeof(InternodeCombineArgs) == 1464);
static_assert(__builtin_offsetof(InternodeCombineArgs, batch) == 0);
static_assert(__builtin_offsetof(InternodeCombineArgs, internode) == 1344);

}  // namespace moeshmem
