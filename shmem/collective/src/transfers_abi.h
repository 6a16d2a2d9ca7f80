// Code generated from internal/abi/transfers.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "collective_abi.h"

namespace moeshmem {

constexpr u32 kMaxLaunchTransfers = 64;
constexpr u32 kTransferTypeShift = 40;
constexpr u32 kTransferRefusedShift = 42;
constexpr u32 kTransferReceiveShift = 43;
constexpr u32 kStripesShift = 32;
constexpr u32 kSequenceShift = 32;
constexpr u32 kAbortTransferShift = 20;
constexpr u32 kEnteredShift = 8;
constexpr u32 kDirectStepBytes = 67108864;
constexpr u32 kFaultTransferMismatch = 80;
constexpr u32 kFaultPairAborted = 81;

struct TransferHeader {
  u64 description;
  u64 terms;
  u64 place;
  u64 padding;
};
static_assert(sizeof(TransferHeader) == 32);
static_assert(__builtin_offsetof(TransferHeader, description) == 0);
static_assert(__builtin_offsetof(TransferHeader, terms) == 8);
static_assert(__builtin_offsetof(TransferHeader, place) == 16);
static_assert(__builtin_offsetof(TransferHeader, padding) == 24);

struct PairMail {
  TransferHeader headers[2][2];
  u64 abort;
  u64 padding[15];
  u64 steps[2][128];
};
static_assert(sizeof(PairMail) == 2304);
static_assert(__builtin_offsetof(PairMail, headers) == 0);
static_assert(__builtin_offsetof(PairMail, abort) == 128);
static_assert(__builtin_offsetof(PairMail, padding) == 136);
static_assert(__builtin_offsetof(PairMail, steps) == 256);

struct ChannelState {
  u64 entered;
  u64 running;
  u64 finished[2];
};
static_assert(sizeof(ChannelState) == 32);
static_assert(__builtin_offsetof(ChannelState, entered) == 0);
static_assert(__builtin_offsetof(ChannelState, running) == 8);
static_assert(__builtin_offsetof(ChannelState, finished) == 16);

struct Transfer {
  u8* buffer;
  u64 description;
  u32 tag;
  u8 peer;
  u8 stripes;
  u8 direct;
  u8 packets;
  u32 absent;
  u32 padding;
};
static_assert(sizeof(Transfer) == 32);
static_assert(__builtin_offsetof(Transfer, buffer) == 0);
static_assert(__builtin_offsetof(Transfer, description) == 8);
static_assert(__builtin_offsetof(Transfer, tag) == 16);
static_assert(__builtin_offsetof(Transfer, peer) == 20);
static_assert(__builtin_offsetof(Transfer, stripes) == 21);
static_assert(__builtin_offsetof(Transfer, direct) == 22);
static_assert(__builtin_offsetof(Transfer, packets) == 23);
static_assert(__builtin_offsetof(Transfer, absent) == 24);
static_assert(__builtin_offsetof(Transfer, padding) == 28);

struct TransfersArgs {
  ChannelState* states;
  u64 mail;
  u64 inboxes;
  u64 ticket;
  u32 inbox_bytes;
  u32 rank;
  u32 channels;
  Team team;
  FaultSink fault_sink;
  u8 starts[72];
  Transfer transfers[64];
  Context context;
};
static_assert(sizeof(TransfersArgs) == 3080);
static_assert(__builtin_offsetof(TransfersArgs, states) == 0);
static_assert(__builtin_offsetof(TransfersArgs, mail) == 8);
static_assert(__builtin_offsetof(TransfersArgs, inboxes) == 16);
static_assert(__builtin_offsetof(TransfersArgs, ticket) == 24);
static_assert(__builtin_offsetof(TransfersArgs, inbox_bytes) == 32);
static_assert(__builtin_offsetof(TransfersArgs, rank) == 36);
static_assert(__builtin_offsetof(TransfersArgs, channels) == 40);
static_assert(__builtin_offsetof(TransfersArgs, team) == 44);
static_assert(__builtin_offsetof(TransfersArgs, fault_sink) == 56);
static_assert(__builtin_offsetof(TransfersArgs, starts) == 72);
static_assert(__builtin_offsetof(TransfersArgs, transfers) == 144);
static_assert(__builtin_offsetof(TransfersArgs, context) == 2192);

struct PacketsArgs {
  StagedArgs staged;
  u32 collects;
  u32 padding;
};
static_assert(sizeof(PacketsArgs) == 3152);
static_assert(__builtin_offsetof(PacketsArgs, staged) == 0);
static_assert(__builtin_offsetof(PacketsArgs, collects) == 3144);
static_assert(__builtin_offsetof(PacketsArgs, padding) == 3148);

}  // namespace moeshmem
