// Code generated from internal/abi/dispatch.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "slot_abi.h"

namespace moeshmem {

constexpr u32 kPhaseSend = 1;
constexpr u32 kPhaseReceive = 2;
constexpr u32 kPhaseAwait = 4;
constexpr u32 kCodecCopy = 0;
constexpr u32 kCodecFP8 = 1;
constexpr u32 kCodecFP8PowerOfTwo = 2;
constexpr u32 kCodecMXFP8 = 3;
constexpr u32 kCodecMXFP4 = 4;
constexpr u32 kCodecNVFP4 = 5;
constexpr u32 kCodecNVFP4PerToken = 6;
constexpr u32 kScaleGroup = 128;
constexpr u32 kSwizzleRows = 128;
constexpr u32 kSmallBatchWords = 2304;
constexpr u32 kAlwaysWait = 4294967295;
constexpr u32 kFaultLogicalID = 32;
constexpr u32 kFaultNoReplica = 33;
constexpr u32 kFaultHandle = 34;
constexpr u32 kFaultMixed = 35;
constexpr u32 kFaultShortRows = 36;
constexpr u32 kFaultShortResults = 37;
constexpr u32 kFaultTag = 38;
constexpr u32 kFaultDeclined = 39;
constexpr u32 kFaultSkipped = 40;
constexpr u32 kFaultChangedID = 41;

struct Shape {
  u32 experts;
  u32 top_k;
  u32 max_tokens;
  u32 capacity;
  u32 alignment;
  u32 expert_rows;
  u32 inbox_rows;
  u32 handle_bytes;
  u32 by_expert;
  u32 sources;
  u32 can_overflow;
  u32 maskable;
  u32 small_share;
  u32 large_pes;
  u32 small_reciprocal;
  u32 large_reciprocal;
};
static_assert(sizeof(Shape) == 64);
static_assert(__builtin_offsetof(Shape, experts) == 0);
static_assert(__builtin_offsetof(Shape, top_k) == 4);
static_assert(__builtin_offsetof(Shape, max_tokens) == 8);
static_assert(__builtin_offsetof(Shape, capacity) == 12);
static_assert(__builtin_offsetof(Shape, alignment) == 16);
static_assert(__builtin_offsetof(Shape, expert_rows) == 20);
static_assert(__builtin_offsetof(Shape, inbox_rows) == 24);
static_assert(__builtin_offsetof(Shape, handle_bytes) == 28);
static_assert(__builtin_offsetof(Shape, by_expert) == 32);
static_assert(__builtin_offsetof(Shape, sources) == 36);
static_assert(__builtin_offsetof(Shape, can_overflow) == 40);
static_assert(__builtin_offsetof(Shape, maskable) == 44);
static_assert(__builtin_offsetof(Shape, small_share) == 48);
static_assert(__builtin_offsetof(Shape, large_pes) == 52);
static_assert(__builtin_offsetof(Shape, small_reciprocal) == 56);
static_assert(__builtin_offsetof(Shape, large_reciprocal) == 60);

struct Format {
  u32 input_bytes;
  u32 row_bytes;
  u32 scale_bytes;
  u32 chunk_rows;
  u32 codec;
  u32 shrink;
};
static_assert(sizeof(Format) == 24);
static_assert(__builtin_offsetof(Format, input_bytes) == 0);
static_assert(__builtin_offsetof(Format, row_bytes) == 4);
static_assert(__builtin_offsetof(Format, scale_bytes) == 8);
static_assert(__builtin_offsetof(Format, chunk_rows) == 12);
static_assert(__builtin_offsetof(Format, codec) == 16);
static_assert(__builtin_offsetof(Format, shrink) == 20);

struct ResultFormat {
  u32 codec;
  u32 output_bytes;
  u32 row_bytes;
  u32 inbox_bytes;
  u32 chunk_rows;
  u32 staged_rows;
};
static_assert(sizeof(ResultFormat) == 24);
static_assert(__builtin_offsetof(ResultFormat, codec) == 0);
static_assert(__builtin_offsetof(ResultFormat, output_bytes) == 4);
static_assert(__builtin_offsetof(ResultFormat, row_bytes) == 8);
static_assert(__builtin_offsetof(ResultFormat, inbox_bytes) == 12);
static_assert(__builtin_offsetof(ResultFormat, chunk_rows) == 16);
static_assert(__builtin_offsetof(ResultFormat, staged_rows) == 20);

struct Fragments {
  u32 count;
  u32 bytes;
  u32 scale_bytes;
};
static_assert(sizeof(Fragments) == 12);
static_assert(__builtin_offsetof(Fragments, count) == 0);
static_assert(__builtin_offsetof(Fragments, bytes) == 4);
static_assert(__builtin_offsetof(Fragments, scale_bytes) == 8);

struct IDs {
  const u32* words;
  u32 wide;
  u32 padding;
};
static_assert(sizeof(IDs) == 16);
static_assert(__builtin_offsetof(IDs, words) == 0);
static_assert(__builtin_offsetof(IDs, wide) == 8);
static_assert(__builtin_offsetof(IDs, padding) == 12);

struct ScaleLayout {
  u32 enabled;
  u32 packed;
  u32 block_rows;
  u32 block_words;
  u32 row_words;
  u32 column_words;
  u32 swizzled;
  u32 padding;
  u64 row_scales;
};
static_assert(sizeof(ScaleLayout) == 40);
static_assert(__builtin_offsetof(ScaleLayout, enabled) == 0);
static_assert(__builtin_offsetof(ScaleLayout, packed) == 4);
static_assert(__builtin_offsetof(ScaleLayout, block_rows) == 8);
static_assert(__builtin_offsetof(ScaleLayout, block_words) == 12);
static_assert(__builtin_offsetof(ScaleLayout, row_words) == 16);
static_assert(__builtin_offsetof(ScaleLayout, column_words) == 20);
static_assert(__builtin_offsetof(ScaleLayout, swizzled) == 24);
static_assert(__builtin_offsetof(ScaleLayout, padding) == 28);
static_assert(__builtin_offsetof(ScaleLayout, row_scales) == 32);

struct DispatchArgs {
  const u8* rows;
  const u8* scales;
  IDs ids;
  IDs shown_ids;
  const float* weights;
  u32* load;
  u32* counts;
  u32 tokens;
  u32 choices;
  u32 choice_reciprocal;
  u32 phases;
  u32 rejected;
  u32 tag;
  u32 first_span;
  u32 counts_wait_ns;
  Fragments send;
  Fragments place;
  ScaleLayout scale_layout;
  Format format;
  Shape shape;
  Slot slot;
  FaultSink fault_sink;
  Context context;
};
static_assert(sizeof(DispatchArgs) == 1400);
static_assert(__builtin_offsetof(DispatchArgs, rows) == 0);
static_assert(__builtin_offsetof(DispatchArgs, scales) == 8);
static_assert(__builtin_offsetof(DispatchArgs, ids) == 16);
static_assert(__builtin_offsetof(DispatchArgs, shown_ids) == 32);
static_assert(__builtin_offsetof(DispatchArgs, weights) == 48);
static_assert(__builtin_offsetof(DispatchArgs, load) == 56);
static_assert(__builtin_offsetof(DispatchArgs, counts) == 64);
static_assert(__builtin_offsetof(DispatchArgs, tokens) == 72);
static_assert(__builtin_offsetof(DispatchArgs, choices) == 76);
static_assert(__builtin_offsetof(DispatchArgs, choice_reciprocal) == 80);
static_assert(__builtin_offsetof(DispatchArgs, phases) == 84);
static_assert(__builtin_offsetof(DispatchArgs, rejected) == 88);
static_assert(__builtin_offsetof(DispatchArgs, tag) == 92);
static_assert(__builtin_offsetof(DispatchArgs, first_span) == 96);
static_assert(__builtin_offsetof(DispatchArgs, counts_wait_ns) == 100);
static_assert(__builtin_offsetof(DispatchArgs, send) == 104);
static_assert(__builtin_offsetof(DispatchArgs, place) == 116);
static_assert(__builtin_offsetof(DispatchArgs, scale_layout) == 128);
static_assert(__builtin_offsetof(DispatchArgs, format) == 168);
static_assert(__builtin_offsetof(DispatchArgs, shape) == 192);
static_assert(__builtin_offsetof(DispatchArgs, slot) == 256);
static_assert(__builtin_offsetof(DispatchArgs, fault_sink) == 496);
static_assert(__builtin_offsetof(DispatchArgs, context) == 512);

struct CombineArgs {
  u8* out;
  const float* weights;
  IDs ids;
  const u8* results;
  u32 result_rows;
  u32 compact;
  u32 tokens;
  u32 choices;
  u32 phases;
  Fragments send;
  Fragments sum;
  u32 evict;
  u32 direct;
  u32 shares_out;
  u32 indirect;
  u32 padding;
  ResultFormat format;
  Shape shape;
  Slot slot;
  FaultSink fault_sink;
  Context context;
};
static_assert(sizeof(CombineArgs) == 1336);
static_assert(__builtin_offsetof(CombineArgs, out) == 0);
static_assert(__builtin_offsetof(CombineArgs, weights) == 8);
static_assert(__builtin_offsetof(CombineArgs, ids) == 16);
static_assert(__builtin_offsetof(CombineArgs, results) == 32);
static_assert(__builtin_offsetof(CombineArgs, result_rows) == 40);
static_assert(__builtin_offsetof(CombineArgs, compact) == 44);
static_assert(__builtin_offsetof(CombineArgs, tokens) == 48);
static_assert(__builtin_offsetof(CombineArgs, choices) == 52);
static_assert(__builtin_offsetof(CombineArgs, phases) == 56);
static_assert(__builtin_offsetof(CombineArgs, send) == 60);
static_assert(__builtin_offsetof(CombineArgs, sum) == 72);
static_assert(__builtin_offsetof(CombineArgs, evict) == 84);
static_assert(__builtin_offsetof(CombineArgs, direct) == 88);
static_assert(__builtin_offsetof(CombineArgs, shares_out) == 92);
static_assert(__builtin_offsetof(CombineArgs, indirect) == 96);
static_assert(__builtin_offsetof(CombineArgs, padding) == 100);
static_assert(__builtin_offsetof(CombineArgs, format) == 104);
static_assert(__builtin_offsetof(CombineArgs, shape) == 128);
static_assert(__builtin_offsetof(CombineArgs, slot) == 192);
static_assert(__builtin_offsetof(CombineArgs, fault_sink) == 432);
static_assert(__builtin_offsetof(CombineArgs, context) == 448);
constexpr u32 kPrologueFilter = 0;
constexpr u32 kProloguePlace = 1;
constexpr u32 kPrologueMask = 2;
constexpr u32 kPrologueRepeat = 3;

struct PrologueArgs {
  u32 op;
  u32 tokens;
  u32 choices;
  u32 logical;
  u32 width;
  u32 padding;
  u64 fingerprint;
  IDs ids;
  u8* table;
  Shape shape;
  Slot slot;
  FaultSink fault_sink;
  Context context;
};
static_assert(sizeof(PrologueArgs) == 1264);
static_assert(__builtin_offsetof(PrologueArgs, op) == 0);
static_assert(__builtin_offsetof(PrologueArgs, tokens) == 4);
static_assert(__builtin_offsetof(PrologueArgs, choices) == 8);
static_assert(__builtin_offsetof(PrologueArgs, logical) == 12);
static_assert(__builtin_offsetof(PrologueArgs, width) == 16);
static_assert(__builtin_offsetof(PrologueArgs, padding) == 20);
static_assert(__builtin_offsetof(PrologueArgs, fingerprint) == 24);
static_assert(__builtin_offsetof(PrologueArgs, ids) == 32);
static_assert(__builtin_offsetof(PrologueArgs, table) == 48);
static_assert(__builtin_offsetof(PrologueArgs, shape) == 56);
static_assert(__builtin_offsetof(PrologueArgs, slot) == 120);
static_assert(__builtin_offsetof(PrologueArgs, fault_sink) == 360);
static_assert(__builtin_offsetof(PrologueArgs, context) == 376);
constexpr u32 kPermuteOut = 0;
constexpr u32 kPermuteIn = 1;
constexpr u32 kSumWeights = 2;

struct Arrays {
  u8* rows;
  u8* scales;
  u8* ids;
  u8* weights;
  u8* sources;
  u32 capacity;
  u32 compact;
};
static_assert(sizeof(Arrays) == 48);
static_assert(__builtin_offsetof(Arrays, rows) == 0);
static_assert(__builtin_offsetof(Arrays, scales) == 8);
static_assert(__builtin_offsetof(Arrays, ids) == 16);
static_assert(__builtin_offsetof(Arrays, weights) == 24);
static_assert(__builtin_offsetof(Arrays, sources) == 32);
static_assert(__builtin_offsetof(Arrays, capacity) == 40);
static_assert(__builtin_offsetof(Arrays, compact) == 44);

struct EpilogueArgs {
  u32 op;
  u32 tokens;
  u32 choices;
  u32 padding;
  u32* load;
  Arrays arrays;
  ScaleLayout scale_layout;
  Format format;
  ResultFormat result_format;
  Shape shape;
  Slot slot;
  FaultSink fault_sink;
  Context context;
};
static_assert(sizeof(EpilogueArgs) == 1368);
static_assert(__builtin_offsetof(EpilogueArgs, op) == 0);
static_assert(__builtin_offsetof(EpilogueArgs, tokens) == 4);
static_assert(__builtin_offsetof(EpilogueArgs, choices) == 8);
static_assert(__builtin_offsetof(EpilogueArgs, padding) == 12);
static_assert(__builtin_offsetof(EpilogueArgs, load) == 16);
static_assert(__builtin_offsetof(EpilogueArgs, arrays) == 24);
static_assert(__builtin_offsetof(EpilogueArgs, scale_layout) == 72);
static_assert(__builtin_offsetof(EpilogueArgs, format) == 112);
static_assert(__builtin_offsetof(EpilogueArgs, result_format) == 136);
static_assert(__builtin_offsetof(EpilogueArgs, shape) == 160);
static_assert(__builtin_offsetof(EpilogueArgs, slot) == 224);
static_assert(__builtin_offsetof(EpilogueArgs, fault_sink) == 464);
static_assert(__builtin_offsetof(EpilogueArgs, context) == 480);
constexpr u32 kControlSave = 0;
constexpr u32 kControlResume = 1;
constexpr u32 kControlReopen = 2;
constexpr u32 kControlDecline = 3;
constexpr u32 kControlAbort = 4;
constexpr u32 kControlRelease = 5;

struct ControlArgs {
  u32 op;
  u32 tokens;
  u32 choices;
  u32 rejected;
  u64 fingerprint;
  u8* handle;
  Shape shape;
  Slot slot;
  FaultSink fault_sink;
  Context context;
};
static_assert(sizeof(ControlArgs) == 1240);
static_assert(__builtin_offsetof(ControlArgs, op) == 0);
static_assert(__builtin_offsetof(ControlArgs, tokens) == 4);
static_assert(__builtin_offsetof(ControlArgs, choices) == 8);
static_assert(__builtin_offsetof(ControlArgs, rejected) == 12);
static_assert(__builtin_offsetof(ControlArgs, fingerprint) == 16);
static_assert(__builtin_offsetof(ControlArgs, handle) == 24);
static_assert(__builtin_offsetof(ControlArgs, shape) == 32);
static_assert(__builtin_offsetof(ControlArgs, slot) == 96);
static_assert(__builtin_offsetof(ControlArgs, fault_sink) == 336);
static_assert(__builtin_offsetof(ControlArgs, context) == 352);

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
