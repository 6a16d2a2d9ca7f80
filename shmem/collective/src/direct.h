// Long calls on buffers in the heap: data goes straight to where it belongs.
#pragma once

#include "flat.h"

namespace moeshmem::collective {

// The last workgroup to finish tells every member, and waits for them. A member may thus
// use any number of workgroups, and stores or packets, whatever the others do.
MOESHMEM_DEVICE void finish_direct(const CollectiveArgs& args, u64 epoch) {
  gpu::sync_block();
  if (gpu::wave_id() != 0) return;
  // Pairs with itself in the other workgroups.
  const bool last =
      gpu::grid_size() == 1 ||
      (Wave{}.leads() &&
       gpu::fetch_add_acq_rel_device(&args.state->finished, 1) + 1 == gpu::grid_size());
  if (!Wave{}.from_leader(last)) return;
  if (!exchange_flags(args, epoch, [](CollectiveMail& mail) { return mail.done; })) return;
  if (!Wave{}.leads()) return;
  args.state->finished = 0;
  // A member may have raised its flag after giving up.
  if (load_left(args)) give_up(args, 0);
}

// Reduces chunk bytes of every member's source, from src_at on. With stores, each result is
// pushed to the same place in every member's destination.
MOESHMEM_DEVICE void reduce_direct(const DirectArgs& direct, Roll& roll) {
  const CollectiveArgs& args = direct.common;
  const u64 epoch = next_epoch(args);
  if (!begin(args, roll, epoch)) return;
  const u64 first = (gpu::grid_wave_id() * gpu::kWave + gpu::lane_id()) * sizeof(Vec16);
  reduce_vectors(
      args, first, gpu::grid_size() * gpu::block_size() * sizeof(Vec16), args.chunk,
      [&](u32 rank) { return heap_of(args, rank) + roll.words[rank][kHeaderSrc] + direct.src_at; },
      [&](u64 at, Vec16 result) {
        if (!direct.stores) return store_unit(args.dst + at, sizeof(Vec16), result);
#pragma unroll 1
        for (u32 rank = 0; rank < args.team.size; ++rank) {
          *reinterpret_cast<Vec16*>(heap_of(args, rank) + roll.words[rank][kHeaderDst] +
                                    direct.dst_at + at) = result;
        }
      });
  finish_direct(args, epoch);
}

// Copies a chunk to each member that has a bit in stores or packets.
MOESHMEM_DEVICE void push_direct(const DirectArgs& direct, Roll& roll) {
  const CollectiveArgs& args = direct.common;
  const u64 epoch = next_epoch(args);
  if (!begin(args, roll, epoch)) return;
  const auto to = [&](u32 rank) {
    return heap_of(args, rank) + roll.words[rank][kHeaderDst] + direct.dst_at;
  };
  const auto from = [&](u32 rank) { return args.src + rank * direct.src_at; };

  const u32 rank = gpu::thread_id(), pe = team_pe(args.team, rank);
  const bool submits =
      gpu::block_id() == 0 && rank < args.team.size && (direct.packets >> rank & 1);
  u64 cursor = 0;
  if (submits) {
    Thread{}.contend(
        [&] { cursor = sdma::submit_copy(args.context, pe, to(rank), from(rank), args.chunk); });
  }
  gpu::sync_wave();

  // An all-gather reads a stretch once for each member, so it must stay in the cache.
  constexpr u64 kLongestStretch = 32 * kCopyPiece;
  const u64 share = args.chunk / gpu::grid_size() / kCopyPiece * kCopyPiece;
  const u64 stretch = gpu::min(kLongestStretch, gpu::max<u64>(share, kCopyPiece));
#pragma unroll 1
  for (u64 base = gpu::block_id() * stretch; direct.stores && base < args.chunk;
       base += gpu::grid_size() * stretch) {
    const u32 length = gpu::min(stretch, args.chunk - base);
    for_each_piece<kCopyPiece>(
        args, [&](u32 rank) { return direct.stores >> rank & 1 ? length : 0; },
        [&](u32 rank, u32 at, u32 bytes) {
          Wave{}.copy(to(rank) + base + at, from(rank) + base + at, bytes);
        });
  }

  if (submits && !(cursor && sdma::await(args.context, pe, cursor)))
    give_up(args, rank, kLeftForQueue);
  finish_direct(args, epoch);
}

}  // namespace moeshmem::collective
