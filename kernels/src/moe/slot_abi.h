// Code generated from internal/abi/slot.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kMaxTopK = 32;
constexpr u32 kMaxExperts = 4096;
constexpr u32 kMaxWorkgroups = 256;
constexpr u32 kMaxChunks = 24;
constexpr u32 kFlagRows = 131071;
constexpr u32 kFlagRejected = 131072;
constexpr u32 kFlagBuffered = 262144;
constexpr u32 kFlagTagShift = 19;
constexpr u32 kFlagArrivalShift = 51;
constexpr u32 kFlagEpochShift = 59;
constexpr u32 kRoundBits = 20;
constexpr u32 kRoundShift = 9;
constexpr u32 kResultsPushed = 256;
constexpr u32 kCountBits = 17;
constexpr u32 kRouteBits = 16;
constexpr u32 kNoRoute = 4294967295;
constexpr u32 kAbortPending = 1;
constexpr u32 kAbortedFor = 2;
constexpr u32 kGraceShare = 16;
constexpr u32 kBatchShapeBits = 20;
constexpr u32 kDispatchIDBits = 44;
constexpr u32 kSlotIDShift = 13;
constexpr u32 kHandleHeader = 16;

struct Mailbox {
  u64 dispatched;
  u64 combined;
  u64 released;
  u64 aborted;
  u64 rendezvous[2];
  u64 message[2];
  u64 started;
  u64 declined;
  u64 padding[6];
};
static_assert(sizeof(Mailbox) == 128);
static_assert(__builtin_offsetof(Mailbox, dispatched) == 0);
static_assert(__builtin_offsetof(Mailbox, combined) == 8);
static_assert(__builtin_offsetof(Mailbox, released) == 16);
static_assert(__builtin_offsetof(Mailbox, aborted) == 24);
static_assert(__builtin_offsetof(Mailbox, rendezvous) == 32);
static_assert(__builtin_offsetof(Mailbox, message) == 48);
static_assert(__builtin_offsetof(Mailbox, started) == 64);
static_assert(__builtin_offsetof(Mailbox, declined) == 72);
static_assert(__builtin_offsetof(Mailbox, padding) == 80);

struct SlotState {
  u64 epoch;
  u64 excluded;
  u32 pending;
  u32 combined;
  u32 round;
  u32 rendezvous;
  u32 broken;
  u32 tickets;
  u32 taken;
  u32 used_rows;
  u64 all_excluded[4];
  u32 returning;
  u32 started;
  u32 slices_taken;
  u32 sums_done;
  u32 failing;
  u32 padding;
  u64 generation;
  u64 dropped;
  u64 sent_flags[2][64];
  u64 sent_results[64];
  u64 released[64];
  u64 delivery;
  u32 queued[64];
  u32 blocks_done[64];
  u32 fragments_done[64][24];
};
static_assert(sizeof(SlotState) == 8832);
static_assert(__builtin_offsetof(SlotState, epoch) == 0);
static_assert(__builtin_offsetof(SlotState, excluded) == 8);
static_assert(__builtin_offsetof(SlotState, pending) == 16);
static_assert(__builtin_offsetof(SlotState, combined) == 20);
static_assert(__builtin_offsetof(SlotState, round) == 24);
static_assert(__builtin_offsetof(SlotState, rendezvous) == 28);
static_assert(__builtin_offsetof(SlotState, broken) == 32);
static_assert(__builtin_offsetof(SlotState, tickets) == 36);
static_assert(__builtin_offsetof(SlotState, taken) == 40);
static_assert(__builtin_offsetof(SlotState, used_rows) == 44);
static_assert(__builtin_offsetof(SlotState, all_excluded) == 48);
static_assert(__builtin_offsetof(SlotState, returning) == 80);
static_assert(__builtin_offsetof(SlotState, started) == 84);
static_assert(__builtin_offsetof(SlotState, slices_taken) == 88);
static_assert(__builtin_offsetof(SlotState, sums_done) == 92);
static_assert(__builtin_offsetof(SlotState, failing) == 96);
static_assert(__builtin_offsetof(SlotState, padding) == 100);
static_assert(__builtin_offsetof(SlotState, generation) == 104);
static_assert(__builtin_offsetof(SlotState, dropped) == 112);
static_assert(__builtin_offsetof(SlotState, sent_flags) == 120);
static_assert(__builtin_offsetof(SlotState, sent_results) == 1144);
static_assert(__builtin_offsetof(SlotState, released) == 1656);
static_assert(__builtin_offsetof(SlotState, delivery) == 2168);
static_assert(__builtin_offsetof(SlotState, queued) == 2176);
static_assert(__builtin_offsetof(SlotState, blocks_done) == 2432);
static_assert(__builtin_offsetof(SlotState, fragments_done) == 2688);

struct BatchState {
  u64 dispatch_id;
  u32 shape;
  u32 failed;
  u32 receive_counts[256];
};
static_assert(sizeof(BatchState) == 1040);
static_assert(__builtin_offsetof(BatchState, dispatch_id) == 0);
static_assert(__builtin_offsetof(BatchState, shape) == 8);
static_assert(__builtin_offsetof(BatchState, failed) == 12);
static_assert(__builtin_offsetof(BatchState, receive_counts) == 16);

struct Slot {
  u64 mailboxes;
  u64 count_table;
  u64 recv_rows;
  u64 recv_scales;
  u64 recv_ids;
  u64 recv_weights;
  u64 recv_tokens;
  u64 rows;
  u64 scales;
  u64 results;
  u64 inbox;
  u64 result_weights;
  u64 counts;
  u64 offsets;
  u64 row_experts;
  u64 row_tokens;
  u64 source_counts;
  SlotState* state;
  BatchState* batch;
  u8* staged_rows;
  u8* staged_scales;
  u8* staged_results;
  u32* routes;
  float* weights;
  u32* indices;
  u32* first_rows;
  u32* first_inbox_rows;
  u32* source_rows;
  u32* source_lens;
  i32* routed_ids;
};
static_assert(sizeof(Slot) == 240);
static_assert(__builtin_offsetof(Slot, mailboxes) == 0);
static_assert(__builtin_offsetof(Slot, count_table) == 8);
static_assert(__builtin_offsetof(Slot, recv_rows) == 16);
static_assert(__builtin_offsetof(Slot, recv_scales) == 24);
static_assert(__builtin_offsetof(Slot, recv_ids) == 32);
static_assert(__builtin_offsetof(Slot, recv_weights) == 40);
static_assert(__builtin_offsetof(Slot, recv_tokens) == 48);
static_assert(__builtin_offsetof(Slot, rows) == 56);
static_assert(__builtin_offsetof(Slot, scales) == 64);
static_assert(__builtin_offsetof(Slot, results) == 72);
static_assert(__builtin_offsetof(Slot, inbox) == 80);
static_assert(__builtin_offsetof(Slot, result_weights) == 88);
static_assert(__builtin_offsetof(Slot, counts) == 96);
static_assert(__builtin_offsetof(Slot, offsets) == 104);
static_assert(__builtin_offsetof(Slot, row_experts) == 112);
static_assert(__builtin_offsetof(Slot, row_tokens) == 120);
static_assert(__builtin_offsetof(Slot, source_counts) == 128);
static_assert(__builtin_offsetof(Slot, state) == 136);
static_assert(__builtin_offsetof(Slot, batch) == 144);
static_assert(__builtin_offsetof(Slot, staged_rows) == 152);
static_assert(__builtin_offsetof(Slot, staged_scales) == 160);
static_assert(__builtin_offsetof(Slot, staged_results) == 168);
static_assert(__builtin_offsetof(Slot, routes) == 176);
static_assert(__builtin_offsetof(Slot, weights) == 184);
static_assert(__builtin_offsetof(Slot, indices) == 192);
static_assert(__builtin_offsetof(Slot, first_rows) == 200);
static_assert(__builtin_offsetof(Slot, first_inbox_rows) == 208);
static_assert(__builtin_offsetof(Slot, source_rows) == 216);
static_assert(__builtin_offsetof(Slot, source_lens) == 224);
static_assert(__builtin_offsetof(Slot, routed_ids) == 232);

}  // namespace moeshmem
