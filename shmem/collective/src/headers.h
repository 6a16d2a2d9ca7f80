// The header exchange, which begins every call. Each member tells all the others what it is
// calling, so a mismatch fails on every member before any result is written.
#pragma once

#include "members.h"

namespace moeshmem::collective {

// Every member's header for this call, in shared memory.
template <u32 kMembers>
struct HeaderTableOf {
  u64 words[kMembers][kHeaderWords];
  u64 epoch;
  u32 ok;
};
using HeaderTable = HeaderTableOf<kMaxNearPEs>;

constexpr u64 kHeaderMask = (u64{1} << kHeaderBits) - 1;

// The last wave exchanges the headers, because it is the least likely to have data to stage.
MOESHMEM_DEVICE bool is_header_wave() { return gpu::thread_id() + gpu::kWave >= gpu::block_size(); }

template <u32 kMembers>
MOESHMEM_DEVICE void report_pair(const CollectiveArgs& args, const HeaderTableOf<kMembers>& headers,
                                 u32 fault, i32 rank, u64 mine, u64 theirs) {
  report_with(args.fault_sink, [&](Status& status) {
    status.fault = fault;
    status.pe = rank < 0 ? -1 : team_pe(args.team, rank);
    status.token = headers.epoch;
    status.tags[0] = args.header[kHeaderTag];
    status.tags[1] = headers.words[gpu::max(rank, 0)][kHeaderTag];
    status.value = mine;
    status.other = theirs;
  });
}

// One wave checks that every member made the same call. All compare the same headers, so all reach
// the same answer.
template <u32 kMembers>
MOESHMEM_DEVICE bool calls_agree(const CollectiveArgs& args, const HeaderTableOf<kMembers>& headers,
                                 bool ragged) {
  const auto summary = [&](const u64* words) {
    return words[kHeaderCall] << kHeaderBits | words[kHeaderBytes];
  };
  const u64 mine = summary(args.header), compared = ragged ? ~kHeaderMask : ~u64{0};
#pragma unroll 1
  for (u32 first = 0; first < args.team.size; first += gpu::kWave) {
    const u32 rank = first + gpu::lane_id();
    const u64 theirs = rank < args.team.size ? summary(headers.words[rank]) : mine;
    const bool tags_differ =
        rank < args.team.size && headers.words[rank][kHeaderTag] != args.header[kHeaderTag];
    if (const gpu::LaneMask differing = gpu::ballot(((theirs ^ mine) & compared) || tags_differ)) {
      if (gpu::lane_id() == gpu::first_bit(differing) && gpu::block_id() == 0 && !args.refused) {
        report_pair(args, headers, kFaultMismatch, rank, mine, theirs);
      }
      return false;
    }
  }
  return true;
}

// Checks that each member sends expected(rank) bytes, and finds the longest range. planRagged, in
// plan.go, explains the sum.
template <u32 kMembers, class Expected>
MOESHMEM_DEVICE bool counts_agree(const CollectiveArgs& args,
                                  const HeaderTableOf<kMembers>& headers, Expected expected,
                                  u64& longest) {
  u64 sum = 0;
  i32 differing = -1;
#pragma unroll 1
  for (u32 rank = args.team.size; rank-- > 0;) {
    sum += headers.words[rank][kHeaderSrc];
    longest = gpu::max(longest, headers.words[rank][kHeaderDst]);
    if (headers.words[rank][kHeaderBytes] != expected(rank)) differing = rank;
  }
  if ((sum & kHeaderMask) == 0) return true;
  if (gpu::block_id() == 0 && gpu::thread_id() == 0) {
    const u32 rank = gpu::max(differing, 0);
    report_pair(args, headers, kFaultCounts, differing, expected(rank),
                headers.words[rank][kHeaderBytes]);
  }
  return false;
}

// Each word of a header carries the epoch, so the words need no fence between them. With kOrders,
// whoever reads the header also sees what this member's earlier kernels wrote.
template <bool kOrders>
MOESHMEM_DEVICE void send_header(const CollectiveArgs& args, u64 epoch, u32 rank, u64 bytes) {
  const u64 epoch_bits = epoch << kHeaderBits;
  u64* words = mail_of(args, rank).headers[epoch % 2][args.rank].words;
  // These pair with the loads in read_header.
  gpu::store_relaxed(words + kHeaderBytes, epoch_bits | bytes);
  gpu::store_relaxed(words + kHeaderSrc, epoch_bits | args.header[kHeaderSrc]);
  gpu::store_relaxed(words + kHeaderDst, epoch_bits | args.header[kHeaderDst]);
  gpu::store_relaxed(words + kHeaderTag, epoch_bits | args.header[kHeaderTag]);
  if (kOrders) {
    gpu::store_after_kernels(words + kHeaderCall, epoch_bits | args.header[kHeaderCall]);
  } else {
    gpu::store_relaxed(words + kHeaderCall, epoch_bits | args.header[kHeaderCall]);
  }
}

// Copies a member's header to the table, and says whether it belongs to this epoch.
template <bool kOrders>
MOESHMEM_DEVICE bool read_header(const CollectiveArgs& args, HeaderTable& headers, u64 epoch,
                                 u32 rank) {
  const u64* words = mail_of(args, args.rank).headers[epoch % 2][rank].words;
  u64 loaded[kHeaderWords], stale = 0;
#pragma unroll
  for (u32 i = kHeaderBytes; i < kHeaderWords; ++i) loaded[i] = gpu::load_relaxed(words + i);
  loaded[kHeaderCall] = kOrders ? gpu::load_acquire(words) : gpu::load_relaxed(words);
#pragma unroll
  for (u32 i = 0; i < kHeaderWords; ++i)
    stale |= headers.words[rank][i] = loaded[i] ^ epoch << kHeaderBits;
  return stale <= kHeaderMask;
}

// Sends this member's header to every member, waits for theirs, and says whether they agree. In a
// ragged call, sends has the range for each rank. (ragged is separate because a pointer that might
// be null makes AMD's compiler copy the kernel's arguments to scratch memory.)
template <bool kOrders>
MOESHMEM_DEVICE bool exchange_headers(const CollectiveArgs& args, HeaderTable& headers, u64 epoch,
                                      bool ragged = false, const Range* sends = nullptr) {
  if (is_header_wave()) {
    // The result is not used until the headers are sent, so this atomic delays nothing.
    u64 running = 0;
    if (Wave{}.leads()) running = start_running(args);
    headers.epoch = epoch;
#pragma unroll 1
    for (u32 rank = gpu::lane_id(); gpu::block_id() == 0 && rank < args.team.size;
         rank += gpu::kWave) {
      send_header<kOrders>(args, epoch, rank,
                           ragged ? sends[rank].bytes : args.header[kHeaderBytes]);
    }
    if (overlaps(args, running)) abort_call(args, args.rank, kAbortForOverlap);
    const auto arrived = [&](u32 rank) { return read_header<kOrders>(args, headers, epoch, rank); };
    const bool ok = await_members(args, arrived) && calls_agree(args, headers, ragged);
    if (gpu::lane_id() == 0) headers.ok = ok;
  }
  gpu::sync_block();
  if (is_header_wave()) {
    record_epoch(args, epoch);
    if (gpu::block_id() == 0 && Wave{}.leads()) clear_flat_word(args, epoch);
  }
  return headers.ok;
}

}  // namespace moeshmem::collective
