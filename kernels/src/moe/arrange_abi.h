// Code generated from internal/abi/arrange.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "dispatch_abi.h"

namespace moeshmem {

constexpr u32 kMaxArrangedExperts = 1024;
constexpr u32 kMapHeader = 2;

struct ArrangeArgs {
  u8* rows;
  u32* scales;
  i64* ids;
  float* weights;
  u32* map;
  u32* totals;
  u8* handle;
  i64* saved_ids;
  IDs token_ids;
  u64 fingerprint;
  u32 tokens;
  u32 choices;
  u32 capacity;
  u32 map_tokens;
  u32 by_expert;
  u32 alignment;
  u32 zero_padding;
  u32 rank_stride;
  u32 row_words;
  u32 column_words;
  u32 shape_tag;
  Fragments place;
  Format format;
  Shape shape;
  Slot slot;
  FaultSink fault_sink;
  Context context;
};
static_assert(sizeof(ArrangeArgs) == 1472);
static_assert(__builtin_offsetof(ArrangeArgs, rows) == 0);
static_assert(__builtin_offsetof(ArrangeArgs, scales) == 8);
static_assert(__builtin_offsetof(ArrangeArgs, ids) == 16);
static_assert(__builtin_offsetof(ArrangeArgs, weights) == 24);
static_assert(__builtin_offsetof(ArrangeArgs, map) == 32);
static_assert(__builtin_offsetof(ArrangeArgs, totals) == 40);
static_assert(__builtin_offsetof(ArrangeArgs, handle) == 48);
static_assert(__builtin_offsetof(ArrangeArgs, saved_ids) == 56);
static_assert(__builtin_offsetof(ArrangeArgs, token_ids) == 64);
static_assert(__builtin_offsetof(ArrangeArgs, fingerprint) == 80);
static_assert(__builtin_offsetof(ArrangeArgs, tokens) == 88);
static_assert(__builtin_offsetof(ArrangeArgs, choices) == 92);
static_assert(__builtin_offsetof(ArrangeArgs, capacity) == 96);
static_assert(__builtin_offsetof(ArrangeArgs, map_tokens) == 100);
static_assert(__builtin_offsetof(ArrangeArgs, by_expert) == 104);
static_assert(__builtin_offsetof(ArrangeArgs, alignment) == 108);
static_assert(__builtin_offsetof(ArrangeArgs, zero_padding) == 112);
static_assert(__builtin_offsetof(ArrangeArgs, rank_stride) == 116);
static_assert(__builtin_offsetof(ArrangeArgs, row_words) == 120);
static_assert(__builtin_offsetof(ArrangeArgs, column_words) == 124);
static_assert(__builtin_offsetof(ArrangeArgs, shape_tag) == 128);
static_assert(__builtin_offsetof(ArrangeArgs, place) == 132);
static_assert(__builtin_offsetof(ArrangeArgs, format) == 144);
static_assert(__builtin_offsetof(ArrangeArgs, shape) == 168);
static_assert(__builtin_offsetof(ArrangeArgs, slot) == 248);
static_assert(__builtin_offsetof(ArrangeArgs, fault_sink) == 568);
static_assert(__builtin_offsetof(ArrangeArgs, context) == 584);

}  // namespace moeshmem
