// Code generated from internal/abi/dispatch.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kMaxTopK = 32;
constexpr u32 kMaxExperts = 4096;
constexpr u32 kMaxWorkgroups = 256;
constexpr u32 kScaleGroup = 128;
constexpr u32 kChunksPerRun = 16;
constexpr u32 kMaxChunks = 32;
constexpr u32 kFlagRows = 131071;
constexpr u32 kFlagError = 131072;
constexpr u32 kFlagLanded = 262144;
constexpr u32 kFlagArrival = 16777216;
constexpr u32 kRoundBits = 20;
constexpr u32 kCountBits = 17;
constexpr u32 kRouteBits = 16;
constexpr u32 kNoRoute = 4294967295;
constexpr u32 kPhaseSend = 1;
constexpr u32 kPhaseReceive = 2;

struct Mailbox {
  u64 dispatched;
  u64 combined;
  u64 released;
  u64 broken;
  u64 padding[12];
};
static_assert(sizeof(Mailbox) == 128);
static_assert(__builtin_offsetof(Mailbox, dispatched) == 0);
static_assert(__builtin_offsetof(Mailbox, combined) == 8);
static_assert(__builtin_offsetof(Mailbox, released) == 16);
static_assert(__builtin_offsetof(Mailbox, broken) == 24);
static_assert(__builtin_offsetof(Mailbox, padding) == 32);

struct LaneState {
  u64 epoch;
  u32 pending;
  u32 combined;
  u32 round;
  u32 tokens;
  u32 is_void;
  u32 broken;
  u32 tickets;
  u32 used_rows;
  u64 sent_flags[2][64];
  u32 owed[64];
  u32 due[64];
  u32 blocks_done[64];
  u32 pieces_done[64][32];
};
static_assert(sizeof(LaneState) == 10024);
static_assert(__builtin_offsetof(LaneState, epoch) == 0);
static_assert(__builtin_offsetof(LaneState, pending) == 8);
static_assert(__builtin_offsetof(LaneState, combined) == 12);
static_assert(__builtin_offsetof(LaneState, round) == 16);
static_assert(__builtin_offsetof(LaneState, tokens) == 20);
static_assert(__builtin_offsetof(LaneState, is_void) == 24);
static_assert(__builtin_offsetof(LaneState, broken) == 28);
static_assert(__builtin_offsetof(LaneState, tickets) == 32);
static_assert(__builtin_offsetof(LaneState, used_rows) == 36);
static_assert(__builtin_offsetof(LaneState, sent_flags) == 40);
static_assert(__builtin_offsetof(LaneState, owed) == 1064);
static_assert(__builtin_offsetof(LaneState, due) == 1320);
static_assert(__builtin_offsetof(LaneState, blocks_done) == 1576);
static_assert(__builtin_offsetof(LaneState, pieces_done) == 1832);

struct Shape {
  u32 experts;
  u32 top_k;
  u32 max_tokens;
  u32 capacity;
  u32 alignment;
  u32 inbox_rows;
  u32 input_bytes;
  u32 row_bytes;
  u32 scale_bytes;
  u32 result_bytes;
  u32 quantize;
  u32 min_chunk_rows;
  u32 min_push_rows;
  u32 small_share;
  u32 large_pes;
  u32 small_reciprocal;
  u32 large_reciprocal;
  u32 choice_reciprocal;
};
static_assert(sizeof(Shape) == 72);
static_assert(__builtin_offsetof(Shape, experts) == 0);
static_assert(__builtin_offsetof(Shape, top_k) == 4);
static_assert(__builtin_offsetof(Shape, max_tokens) == 8);
static_assert(__builtin_offsetof(Shape, capacity) == 12);
static_assert(__builtin_offsetof(Shape, alignment) == 16);
static_assert(__builtin_offsetof(Shape, inbox_rows) == 20);
static_assert(__builtin_offsetof(Shape, input_bytes) == 24);
static_assert(__builtin_offsetof(Shape, row_bytes) == 28);
static_assert(__builtin_offsetof(Shape, scale_bytes) == 32);
static_assert(__builtin_offsetof(Shape, result_bytes) == 36);
static_assert(__builtin_offsetof(Shape, quantize) == 40);
static_assert(__builtin_offsetof(Shape, min_chunk_rows) == 44);
static_assert(__builtin_offsetof(Shape, min_push_rows) == 48);
static_assert(__builtin_offsetof(Shape, small_share) == 52);
static_assert(__builtin_offsetof(Shape, large_pes) == 56);
static_assert(__builtin_offsetof(Shape, small_reciprocal) == 60);
static_assert(__builtin_offsetof(Shape, large_reciprocal) == 64);
static_assert(__builtin_offsetof(Shape, choice_reciprocal) == 68);

struct Lane {
  u64 mail;
  u64 expert_counts;
  u64 land_rows;
  u64 land_scales;
  u64 land_ids;
  u64 land_weights;
  u64 rows;
  u64 scales;
  u64 results;
  u64 inbox;
  LaneState* state;
  u8* staging;
  u32* routes;
  float* weights;
  u32* places;
  u32* pull_rows;
  u32* push_rows;
  u32* segment_rows;
  u32* segment_lens;
  u32* counts;
  u32* offsets;
  i32* row_experts;
};
static_assert(sizeof(Lane) == 176);
static_assert(__builtin_offsetof(Lane, mail) == 0);
static_assert(__builtin_offsetof(Lane, expert_counts) == 8);
static_assert(__builtin_offsetof(Lane, land_rows) == 16);
static_assert(__builtin_offsetof(Lane, land_scales) == 24);
static_assert(__builtin_offsetof(Lane, land_ids) == 32);
static_assert(__builtin_offsetof(Lane, land_weights) == 40);
static_assert(__builtin_offsetof(Lane, rows) == 48);
static_assert(__builtin_offsetof(Lane, scales) == 56);
static_assert(__builtin_offsetof(Lane, results) == 64);
static_assert(__builtin_offsetof(Lane, inbox) == 72);
static_assert(__builtin_offsetof(Lane, state) == 80);
static_assert(__builtin_offsetof(Lane, staging) == 88);
static_assert(__builtin_offsetof(Lane, routes) == 96);
static_assert(__builtin_offsetof(Lane, weights) == 104);
static_assert(__builtin_offsetof(Lane, places) == 112);
static_assert(__builtin_offsetof(Lane, pull_rows) == 120);
static_assert(__builtin_offsetof(Lane, push_rows) == 128);
static_assert(__builtin_offsetof(Lane, segment_rows) == 136);
static_assert(__builtin_offsetof(Lane, segment_lens) == 144);
static_assert(__builtin_offsetof(Lane, counts) == 152);
static_assert(__builtin_offsetof(Lane, offsets) == 160);
static_assert(__builtin_offsetof(Lane, row_experts) == 168);

struct Pieces {
  u32 count;
  u32 bytes;
  u32 scale_bytes;
};
static_assert(sizeof(Pieces) == 12);
static_assert(__builtin_offsetof(Pieces, count) == 0);
static_assert(__builtin_offsetof(Pieces, bytes) == 4);
static_assert(__builtin_offsetof(Pieces, scale_bytes) == 8);

struct DispatchArgs {
  const u8* rows;
  const u8* scales;
  const void* ids;
  const float* weights;
  u32 tokens;
  u32 wide_ids;
  u32 phases;
  u32 refused;
  Pieces send;
  Pieces expand;
  Shape shape;
  Lane lane;
  Reporter reporter;
  Context context;
};
static_assert(sizeof(DispatchArgs) == 936);
static_assert(__builtin_offsetof(DispatchArgs, rows) == 0);
static_assert(__builtin_offsetof(DispatchArgs, scales) == 8);
static_assert(__builtin_offsetof(DispatchArgs, ids) == 16);
static_assert(__builtin_offsetof(DispatchArgs, weights) == 24);
static_assert(__builtin_offsetof(DispatchArgs, tokens) == 32);
static_assert(__builtin_offsetof(DispatchArgs, wide_ids) == 36);
static_assert(__builtin_offsetof(DispatchArgs, phases) == 40);
static_assert(__builtin_offsetof(DispatchArgs, refused) == 44);
static_assert(__builtin_offsetof(DispatchArgs, send) == 48);
static_assert(__builtin_offsetof(DispatchArgs, expand) == 60);
static_assert(__builtin_offsetof(DispatchArgs, shape) == 72);
static_assert(__builtin_offsetof(DispatchArgs, lane) == 144);
static_assert(__builtin_offsetof(DispatchArgs, reporter) == 320);
static_assert(__builtin_offsetof(DispatchArgs, context) == 336);

struct CombineArgs {
  u8* out;
  u32 tokens;
  u32 phases;
  Pieces sum;
  u32 padding;
  Shape shape;
  Lane lane;
  Reporter reporter;
  Context context;
};
static_assert(sizeof(CombineArgs) == 896);
static_assert(__builtin_offsetof(CombineArgs, out) == 0);
static_assert(__builtin_offsetof(CombineArgs, tokens) == 8);
static_assert(__builtin_offsetof(CombineArgs, phases) == 12);
static_assert(__builtin_offsetof(CombineArgs, sum) == 16);
static_assert(__builtin_offsetof(CombineArgs, padding) == 28);
static_assert(__builtin_offsetof(CombineArgs, shape) == 32);
static_assert(__builtin_offsetof(CombineArgs, lane) == 104);
static_assert(__builtin_offsetof(CombineArgs, reporter) == 280);
static_assert(__builtin_offsetof(CombineArgs, context) == 296);

struct Geometry {
  u32 wave_size;
  u32 tile_bytes;
  u32 threads;
  u32 shared_bytes;
};
static_assert(sizeof(Geometry) == 16);
static_assert(__builtin_offsetof(Geometry, wave_size) == 0);
static_assert(__builtin_offsetof(Geometry, tile_bytes) == 4);
static_assert(__builtin_offsetof(Geometry, threads) == 8);
static_assert(__builtin_offsetof(Geometry, shared_bytes) == 12);

}  // namespace moeshmem
