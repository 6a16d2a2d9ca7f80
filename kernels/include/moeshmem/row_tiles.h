// What an expert's kernel needs to run beside an exchange in the tiled layout. docs/overlap.md has
// the rules. tiles is the batch's Tiles.
#pragma once

#include "moeshmem/group.h"
#include "moeshmem/row_tiles_abi.h"

namespace moeshmem {

// Waits until a used row tile's rows and scales have arrived. The whole workgroup calls. If it
// returns false the batch is lost, and the combine will say why.
[[nodiscard]] MOESHMEM_DEVICE bool await_row_tile(RowTiles* tiles, u32 tile) {
  u64 arrived = 0;
  if (Workgroup{}.leads()) {
    const u64 start = gpu::now_ns();
    // Pairs with the store below, and with the exchange's own.
    while (!gpu::load_relaxed(&tiles->aborted)) {
      // Pairs with the add in pull_rows.
      if ((arrived = gpu::poll(&tiles->pending[tile], [](u32 left) { return left == 0; }))) break;
      if (gpu::now_ns() - start > tiles->timeout_ns)
        gpu::store_relaxed(&tiles->aborted, u64{tile} + 1);
      gpu::pause();
    }
  }
  arrived = Workgroup{}.from_leader(arrived);
  gpu::bulk_fence_global();
  return arrived;
}

// Returns where a used row's BF16 result belongs. That may be on another GPU.
MOESHMEM_DEVICE u8* return_address(const RowTiles* tiles, u32 row) { return tiles->returns[row]; }

// Adds to a row tile's done counter. The whole workgroup calls, once its stores of results are
// complete.
MOESHMEM_DEVICE void signal_row_tile(RowTiles* tiles, u32 tile, u32 amount = 1) {
  gpu::sync_block();
  if (!Workgroup{}.leads()) return;
  // Pairs with DoneCounters::await. Each workgroup must release for itself, as AMD's GPUs have
  // several caches.
  gpu::fence_system();
  gpu::fetch_add_relaxed(&tiles->done[tile], amount);
}

}  // namespace moeshmem
