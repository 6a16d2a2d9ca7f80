// The direct algorithm, for long calls whose buffers are in the heap. Members read and write each
// other's buffers, with no copy in between.
#pragma once

#include "elements.h"
#include "headers.h"

namespace moeshmem::collective {

// Ends a direct call. Only the last workgroup to finish exchanges flags with the members, so each
// member may choose its own number of workgroups, and stores or packets.
MOESHMEM_DEVICE bool finish_direct(const CollectiveArgs& args, u64 epoch) {
  gpu::sync_block();
  if (gpu::wave_id() != 0) return true;
  // Pairs with itself in the other workgroups.
  const bool last =
      gpu::grid_size() == 1 ||
      (Wave{}.leads() &&
       gpu::fetch_add_acq_rel_device(&args.state->finished, 1) + 1 == gpu::grid_size());
  if (!Wave{}.from_leader(last)) return true;
  if (!exchange_flags(args, epoch, [](CollectiveMail& mail) { return mail.done; })) return false;
  if (!Wave{}.leads()) return true;
  args.state->finished = 0;
  // A member may have aborted before it raised its flag, and its data is then not to be trusted.
  if (!load_abort(args)) return true;
  abort_call(args, 0);
  return false;
}

// The workgroups take the chunk's stripes in turn, as body(base, bytes).
template <class Body>
MOESHMEM_DEVICE void for_each_stripe(const DirectArgs& direct, Body body) {
  const u64 chunk = direct.common.chunk;
#pragma unroll 1
  for (u64 base = gpu::block_id() * direct.stripe; base < chunk;
       base += gpu::grid_size() * direct.stripe) {
    body(base, static_cast<u32>(gpu::min(direct.stripe, chunk - base)));
  }
}

// Reduces chunk bytes of every member's source, from src_at on. With stores, each result is
// pushed to the same place in every member's destination.
MOESHMEM_DEVICE bool reduce_direct(const DirectArgs& direct, HeaderTable& headers) {
  const CollectiveArgs& args = direct.common;
  const u64 epoch = next_epoch(args);
  if (!exchange_headers<true>(args, headers, epoch)) return false;
  for_each_stripe(direct, [&](u64 base, u32 bytes) {
    const auto source = [&](u32 rank) {
      return heap_of(args, rank) + headers.words[rank][kHeaderSrc] + direct.src_at + base;
    };
    reduce_vectors(args, bytes, source, [&](u32 at, Vec16 first, bool pair, Vec16 second) {
      if (!direct.stores) return store_into(args.dst + base, bytes)(at, first, pair, second);
      // Members start at different ranks, so every link is busy.
#pragma unroll 1
      for (u32 turn = 0, rank = args.rank; turn < args.team.size; ++turn) {
        rank = next_rank(args, rank);
        u8* to = heap_of(args, rank) + headers.words[rank][kHeaderDst] + direct.dst_at + base + at;
        *reinterpret_cast<Vec16*>(to) = first;
        if (pair) *reinterpret_cast<Vec16*>(to + kVectorStep) = second;
      }
    });
  });
  return finish_direct(args, epoch);
}

// Copies a chunk to each member that has a bit in stores or packets.
MOESHMEM_DEVICE bool push_direct(const DirectArgs& direct, HeaderTable& headers) {
  const CollectiveArgs& args = direct.common;
  const u64 epoch = next_epoch(args);
  if (!exchange_headers<true>(args, headers, epoch)) return false;
  const auto to = [&](u32 rank) {
    return heap_of(args, rank) + headers.words[rank][kHeaderDst] + direct.dst_at;
  };
  const auto from = [&](u32 rank) { return args.src + rank * direct.src_at; };

  const u32 rank = gpu::thread_id(), pe = team_pe(args.team, rank);
  const bool submits =
      gpu::block_id() == 0 && rank < args.team.size && (direct.packets >> rank & 1);
  u64 cursor = 0;
  if (submits) cursor = sdma::submit_copy(args.context, pe, to(rank), from(rank), args.chunk);
  gpu::sync_wave();

  if (direct.stores) {
    for_each_stripe(direct, [&](u64 base, u32 length) {
      for_each_fragment<kCopyFragment>(
          args, [&](u32 rank) { return direct.stores >> rank & 1 ? length : 0; },
          [&](u32 rank, u32 at, u32 bytes) {
            Wave{}.copy(to(rank) + base + at, from(rank) + base + at, bytes);
          });
    });
  }

  if (submits && !(cursor && sdma::await(args.context, pe, cursor)))
    abort_call(args, rank, kAbortForQueue);
  return finish_direct(args, epoch);
}

}  // namespace moeshmem::collective
