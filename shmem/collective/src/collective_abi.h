// Code generated from internal/abi/collective.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kMaxCollectiveWorkgroups = 128;
constexpr u32 kMaxCollectiveThreads = 512;
constexpr u32 kHeaderBits = 44;
constexpr u32 kHeaderWords = 5;
constexpr u32 kBufferBits = 40;
constexpr u32 kMessageHeaderBytes = 128;
constexpr u32 kTicketShift = 16;
constexpr u32 kFailedByte = 255;
constexpr u32 kStripeUnit = 2048;
constexpr u32 kFlatLaneBytes = 8;
constexpr u32 kFP8Group = 128;
constexpr u32 kHeaderCall = 0;
constexpr u32 kHeaderBytes = 1;
constexpr u32 kHeaderSrc = 2;
constexpr u32 kHeaderDst = 3;
constexpr u32 kHeaderTag = 4;
constexpr u32 kTypeFloat32 = 0;
constexpr u32 kTypeBFloat16 = 1;
constexpr u32 kTypeFloat16 = 2;
constexpr u32 kTypeByte = 3;
constexpr u32 kReduceSum = 0;
constexpr u32 kReduceAvg = 1;
constexpr u32 kReduceMin = 2;
constexpr u32 kReduceMax = 3;
constexpr u32 kReduceNone = 4;
constexpr u32 kCollectInbox = 0;
constexpr u32 kCollectPeers = 1;
constexpr u32 kCollectNone = 2;
constexpr u32 kAbortWaiterShift = 8;
constexpr u32 kAbortForPeer = 65536;
constexpr u32 kAbortForQueue = 131072;
constexpr u32 kAbortForOverlap = 262144;

struct Header {
  u64 words[5];
  u64 padding[3];
};
static_assert(sizeof(Header) == 64);
static_assert(__builtin_offsetof(Header, words) == 0);
static_assert(__builtin_offsetof(Header, padding) == 40);

struct CollectiveMail {
  Header headers[2][64];
  u64 done[64];
  u64 steps[128][64];
  u64 abort;
  u64 padding[15];
};
static_assert(sizeof(CollectiveMail) == 74368);
static_assert(__builtin_offsetof(CollectiveMail, headers) == 0);
static_assert(__builtin_offsetof(CollectiveMail, done) == 8192);
static_assert(__builtin_offsetof(CollectiveMail, steps) == 8704);
static_assert(__builtin_offsetof(CollectiveMail, abort) == 74240);
static_assert(__builtin_offsetof(CollectiveMail, padding) == 74248);

struct CollectiveState {
  u32 claims;
  u32 finished;
  u64 epochs[128];
  u64 steps[128];
  u64 ended[128];
  u64 running;
  u32 aborting;
  u32 padding;
};
static_assert(sizeof(CollectiveState) == 3096);
static_assert(__builtin_offsetof(CollectiveState, claims) == 0);
static_assert(__builtin_offsetof(CollectiveState, finished) == 4);
static_assert(__builtin_offsetof(CollectiveState, epochs) == 8);
static_assert(__builtin_offsetof(CollectiveState, steps) == 1032);
static_assert(__builtin_offsetof(CollectiveState, ended) == 2056);
static_assert(__builtin_offsetof(CollectiveState, running) == 3080);
static_assert(__builtin_offsetof(CollectiveState, aborting) == 3088);
static_assert(__builtin_offsetof(CollectiveState, padding) == 3092);

struct CollectiveArgs {
  CollectiveState* state;
  u8* dst;
  const u8* src;
  u64 mail;
  u64 flat;
  u64 header[5];
  u64 chunk;
  u64 output;
  u64 ticket;
  u32 flat_words;
  u32 rank;
  Team team;
  u32 type;
  u32 reduction;
  u32 refused;
  u32 parts;
  u32 part;
  u32 first;
  u32 sources;
  FaultSink fault_sink;
  Context context;
};
static_assert(sizeof(CollectiveArgs) == 1056);
static_assert(__builtin_offsetof(CollectiveArgs, state) == 0);
static_assert(__builtin_offsetof(CollectiveArgs, dst) == 8);
static_assert(__builtin_offsetof(CollectiveArgs, src) == 16);
static_assert(__builtin_offsetof(CollectiveArgs, mail) == 24);
static_assert(__builtin_offsetof(CollectiveArgs, flat) == 32);
static_assert(__builtin_offsetof(CollectiveArgs, header) == 40);
static_assert(__builtin_offsetof(CollectiveArgs, chunk) == 80);
static_assert(__builtin_offsetof(CollectiveArgs, output) == 88);
static_assert(__builtin_offsetof(CollectiveArgs, ticket) == 96);
static_assert(__builtin_offsetof(CollectiveArgs, flat_words) == 104);
static_assert(__builtin_offsetof(CollectiveArgs, rank) == 108);
static_assert(__builtin_offsetof(CollectiveArgs, team) == 112);
static_assert(__builtin_offsetof(CollectiveArgs, type) == 124);
static_assert(__builtin_offsetof(CollectiveArgs, reduction) == 128);
static_assert(__builtin_offsetof(CollectiveArgs, refused) == 132);
static_assert(__builtin_offsetof(CollectiveArgs, parts) == 136);
static_assert(__builtin_offsetof(CollectiveArgs, part) == 140);
static_assert(__builtin_offsetof(CollectiveArgs, first) == 144);
static_assert(__builtin_offsetof(CollectiveArgs, sources) == 148);
static_assert(__builtin_offsetof(CollectiveArgs, fault_sink) == 152);
static_assert(__builtin_offsetof(CollectiveArgs, context) == 168);

struct DirectArgs {
  CollectiveArgs common;
  u64 src_at;
  u64 dst_at;
  u64 stripe;
  u64 stores;
  u64 packets;
};
static_assert(sizeof(DirectArgs) == 1096);
static_assert(__builtin_offsetof(DirectArgs, common) == 0);
static_assert(__builtin_offsetof(DirectArgs, src_at) == 1056);
static_assert(__builtin_offsetof(DirectArgs, dst_at) == 1064);
static_assert(__builtin_offsetof(DirectArgs, stripe) == 1072);
static_assert(__builtin_offsetof(DirectArgs, stores) == 1080);
static_assert(__builtin_offsetof(DirectArgs, packets) == 1088);

struct Range {
  u64 offset;
  u64 bytes;
};
static_assert(sizeof(Range) == 16);
static_assert(__builtin_offsetof(Range, offset) == 0);
static_assert(__builtin_offsetof(Range, bytes) == 8);

struct RoundArgs {
  CollectiveArgs common;
  u64 scratch;
  u64 longest;
  u32 slot_bytes;
  u32 capacity;
  u32 scales_at;
  u32 collect;
  u32 ragged;
  u32 padding;
};
static_assert(sizeof(RoundArgs) == 1096);
static_assert(__builtin_offsetof(RoundArgs, common) == 0);
static_assert(__builtin_offsetof(RoundArgs, scratch) == 1056);
static_assert(__builtin_offsetof(RoundArgs, longest) == 1064);
static_assert(__builtin_offsetof(RoundArgs, slot_bytes) == 1072);
static_assert(__builtin_offsetof(RoundArgs, capacity) == 1076);
static_assert(__builtin_offsetof(RoundArgs, scales_at) == 1080);
static_assert(__builtin_offsetof(RoundArgs, collect) == 1084);
static_assert(__builtin_offsetof(RoundArgs, ragged) == 1088);
static_assert(__builtin_offsetof(RoundArgs, padding) == 1092);

struct StagedArgs {
  RoundArgs rounds;
  Range sends[64];
  Range receives[64];
};
static_assert(sizeof(StagedArgs) == 3144);
static_assert(__builtin_offsetof(StagedArgs, rounds) == 0);
static_assert(__builtin_offsetof(StagedArgs, sends) == 1096);
static_assert(__builtin_offsetof(StagedArgs, receives) == 2120);

struct PutsMail {
  u64 flags[2][256];
  u64 waiting[256];
  u64 abort;
  u64 padding[15];
};
static_assert(sizeof(PutsMail) == 6272);
static_assert(__builtin_offsetof(PutsMail, flags) == 0);
static_assert(__builtin_offsetof(PutsMail, waiting) == 4096);
static_assert(__builtin_offsetof(PutsMail, abort) == 6144);
static_assert(__builtin_offsetof(PutsMail, padding) == 6152);

struct PackedRanges {
  u32 low[260];
  u8 high[264];
};
static_assert(sizeof(PackedRanges) == 1304);
static_assert(__builtin_offsetof(PackedRanges, low) == 0);
static_assert(__builtin_offsetof(PackedRanges, high) == 1040);

struct PutsArgs {
  RoundArgs rounds;
  u64 slice;
  u32 portion;
  u32 shared;
  u32 root;
  u32 first_near;
  u32 near_ranks;
  u32 padding;
  u32 gateways[8];
  PackedRanges sends;
  PackedRanges receives;
};
static_assert(sizeof(PutsArgs) == 3768);
static_assert(__builtin_offsetof(PutsArgs, rounds) == 0);
static_assert(__builtin_offsetof(PutsArgs, slice) == 1096);
static_assert(__builtin_offsetof(PutsArgs, portion) == 1104);
static_assert(__builtin_offsetof(PutsArgs, shared) == 1108);
static_assert(__builtin_offsetof(PutsArgs, root) == 1112);
static_assert(__builtin_offsetof(PutsArgs, first_near) == 1116);
static_assert(__builtin_offsetof(PutsArgs, near_ranks) == 1120);
static_assert(__builtin_offsetof(PutsArgs, padding) == 1124);
static_assert(__builtin_offsetof(PutsArgs, gateways) == 1128);
static_assert(__builtin_offsetof(PutsArgs, sends) == 1160);
static_assert(__builtin_offsetof(PutsArgs, receives) == 2464);
constexpr u32 kFaultMemberLost = 64;
constexpr u32 kFaultRootAbsent = 65;
constexpr u32 kEpochShift = 32;

struct View {
  PESet absent;
  u32 fault;
  i32 pe;
};
static_assert(sizeof(View) == 40);
static_assert(__builtin_offsetof(View, absent) == 0);
static_assert(__builtin_offsetof(View, fault) == 32);
static_assert(__builtin_offsetof(View, pe) == 36);

struct ElasticHeader {
  u64 words[5];
  View view;
};
static_assert(sizeof(ElasticHeader) == 80);
static_assert(__builtin_offsetof(ElasticHeader, words) == 0);
static_assert(__builtin_offsetof(ElasticHeader, view) == 40);

struct ElasticMail {
  u64 sent[256];
  u64 voted[256];
  View votes[256];
};
static_assert(sizeof(ElasticMail) == 14336);
static_assert(__builtin_offsetof(ElasticMail, sent) == 0);
static_assert(__builtin_offsetof(ElasticMail, voted) == 2048);
static_assert(__builtin_offsetof(ElasticMail, votes) == 4096);

struct ElasticState {
  CollectiveState common;
  View view;
  PESet skipped;
  u64 decided;
  u64 abort;
};
static_assert(sizeof(ElasticState) == 3184);
static_assert(__builtin_offsetof(ElasticState, common) == 0);
static_assert(__builtin_offsetof(ElasticState, view) == 3096);
static_assert(__builtin_offsetof(ElasticState, skipped) == 3136);
static_assert(__builtin_offsetof(ElasticState, decided) == 3168);
static_assert(__builtin_offsetof(ElasticState, abort) == 3176);

struct ElasticArgs {
  PutsArgs puts;
  const PESet* excluded;
  u32 needs_root;
  u32 padding;
};
static_assert(sizeof(ElasticArgs) == 3784);
static_assert(__builtin_offsetof(ElasticArgs, puts) == 0);
static_assert(__builtin_offsetof(ElasticArgs, excluded) == 3768);
static_assert(__builtin_offsetof(ElasticArgs, needs_root) == 3776);
static_assert(__builtin_offsetof(ElasticArgs, padding) == 3780);

}  // namespace moeshmem
