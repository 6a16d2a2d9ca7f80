// Code generated from internal/abi/internode.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "dispatch_abi.h"

namespace moeshmem {

constexpr u32 kMaxPieces = 16;
constexpr u32 kWordForOwner = 128;
constexpr u32 kNoGateway = 4294967295;

struct Gateway {
  u32 pe;
  u32 buffer;
};
static_assert(sizeof(Gateway) == 8);
static_assert(__builtin_offsetof(Gateway, pe) == 0);
static_assert(__builtin_offsetof(Gateway, buffer) == 4);

struct GatewayTable {
  u32 machine_of[256];
  Gateway to[256];
  Gateway from[256];
};
static_assert(sizeof(GatewayTable) == 5120);
static_assert(__builtin_offsetof(GatewayTable, machine_of) == 0);
static_assert(__builtin_offsetof(GatewayTable, to) == 1024);
static_assert(__builtin_offsetof(GatewayTable, from) == 3072);

struct MessageCounts {
  u32 first_bad;
  u32 padding;
  u32 sent[256];
  u32 posted[256];
  u32 landed[256];
  u32 received[256];
  u32 tokens[4096];
  u32 packed[256][16];
};
static_assert(sizeof(MessageCounts) == 36872);
static_assert(__builtin_offsetof(MessageCounts, first_bad) == 0);
static_assert(__builtin_offsetof(MessageCounts, padding) == 4);
static_assert(__builtin_offsetof(MessageCounts, sent) == 8);
static_assert(__builtin_offsetof(MessageCounts, posted) == 1032);
static_assert(__builtin_offsetof(MessageCounts, landed) == 2056);
static_assert(__builtin_offsetof(MessageCounts, received) == 3080);
static_assert(__builtin_offsetof(MessageCounts, tokens) == 4104);
static_assert(__builtin_offsetof(MessageCounts, packed) == 20488);

struct Internode {
  u32 machines;
  u32 targets;
  u32 buffers;
  u32 sums_first;
  u32 packed_inbox;
  u32 piece_records;
  u32 listed;
  u32 weighted;
  u32 header_bytes;
  u32 record_bytes;
  u32 scales_at;
  u32 row_at;
  u64 message_bytes;
  u64 messages;
  GatewayTable* gateways;
  MessageCounts* counts;
  u8* outbound;
  u8* send_buffer;
  u32* record_indices;
  u32* inbox_offsets;
  u32* partial_routes;
  u32* relayed_rows;
  u8* relays;
  u32 relay_bytes;
  u32 relay_words;
};
static_assert(sizeof(Internode) == 144);
static_assert(__builtin_offsetof(Internode, machines) == 0);
static_assert(__builtin_offsetof(Internode, targets) == 4);
static_assert(__builtin_offsetof(Internode, buffers) == 8);
static_assert(__builtin_offsetof(Internode, sums_first) == 12);
static_assert(__builtin_offsetof(Internode, packed_inbox) == 16);
static_assert(__builtin_offsetof(Internode, piece_records) == 20);
static_assert(__builtin_offsetof(Internode, listed) == 24);
static_assert(__builtin_offsetof(Internode, weighted) == 28);
static_assert(__builtin_offsetof(Internode, header_bytes) == 32);
static_assert(__builtin_offsetof(Internode, record_bytes) == 36);
static_assert(__builtin_offsetof(Internode, scales_at) == 40);
static_assert(__builtin_offsetof(Internode, row_at) == 44);
static_assert(__builtin_offsetof(Internode, message_bytes) == 48);
static_assert(__builtin_offsetof(Internode, messages) == 56);
static_assert(__builtin_offsetof(Internode, gateways) == 64);
static_assert(__builtin_offsetof(Internode, counts) == 72);
static_assert(__builtin_offsetof(Internode, outbound) == 80);
static_assert(__builtin_offsetof(Internode, send_buffer) == 88);
static_assert(__builtin_offsetof(Internode, record_indices) == 96);
static_assert(__builtin_offsetof(Internode, inbox_offsets) == 104);
static_assert(__builtin_offsetof(Internode, partial_routes) == 112);
static_assert(__builtin_offsetof(Internode, relayed_rows) == 120);
static_assert(__builtin_offsetof(Internode, relays) == 128);
static_assert(__builtin_offsetof(Internode, relay_bytes) == 136);
static_assert(__builtin_offsetof(Internode, relay_words) == 140);
constexpr u32 kRelayHeader = 16;
constexpr u32 kSumUnits = 255;

struct InternodeDispatchArgs {
  DispatchArgs call;
  Internode internode;
};
static_assert(sizeof(InternodeDispatchArgs) == 1680);
static_assert(__builtin_offsetof(InternodeDispatchArgs, call) == 0);
static_assert(__builtin_offsetof(InternodeDispatchArgs, internode) == 1536);

struct InternodeCombineArgs {
  CombineArgs call;
  Internode internode;
  u32 pass;
  u32 passes;
  u32 weighted;
  u32 padding;
  float* weight_sums;
};
static_assert(sizeof(InternodeCombineArgs) == 1616);
static_assert(__builtin_offsetof(InternodeCombineArgs, call) == 0);
static_assert(__builtin_offsetof(InternodeCombineArgs, internode) == 1448);
static_assert(__builtin_offsetof(InternodeCombineArgs, pass) == 1592);
static_assert(__builtin_offsetof(InternodeCombineArgs, passes) == 1596);
static_assert(__builtin_offsetof(InternodeCombineArgs, weighted) == 1600);
static_assert(__builtin_offsetof(InternodeCombineArgs, padding) == 1604);
static_assert(__builtin_offsetof(InternodeCombineArgs, weight_sums) == 1608);

struct InternodeControlArgs {
  ControlArgs call;
  Internode internode;
  u8* saved_partial_routes;
  u8* saved_relays;
};
static_assert(sizeof(InternodeControlArgs) == 1512);
static_assert(__builtin_offsetof(InternodeControlArgs, call) == 0);
static_assert(__builtin_offsetof(InternodeControlArgs, internode) == 1352);
static_assert(__builtin_offsetof(InternodeControlArgs, saved_partial_routes) == 1496);
static_assert(__builtin_offsetof(InternodeControlArgs, saved_relays) == 1504);

}  // namespace moeshmem
