// Plays the experts in tests of row tiles, through the public header.
#include "experts_abi.h"
#include "moeshmem/row_tiles.h"

namespace moeshmem {

MOESHMEM_KERNEL(2 * gpu::kWave) probe_experts(MOESHMEM_ARGUMENTS ExpertsProbeArgs args) {
  for (u32 i = 0; args.work[i].rows; ++i) {
    if (i % gpu::grid_size() != gpu::block_id()) continue;
    const ProbedTile work = args.work[i];
    if (args.tiles && !await_row_tile(args.tiles, work.row / args.tiles->tile_rows)) return;
    const auto copy = [&](u8* to, const u8* from, u64 each) {
      Workgroup{}.copy(to + work.row * each, from + work.row * each, work.rows * each);
    };
    copy(args.seen_rows, args.rows, args.row_bytes);
    copy(args.seen_scales, args.scales, args.scale_bytes);
    for (const u64 start = gpu::now_ns(); gpu::now_ns() - start < args.delay_ns;) gpu::pause();
    for (u64 row = work.row; row < work.row + work.rows; ++row) {
      u8* to =
          args.results ? args.results + row * args.result_bytes : return_address(args.tiles, row);
      Workgroup{}.copy(to, args.given + row * args.result_bytes, args.result_bytes);
    }
    RowTiles callers = {};
    callers.done = args.counters;
    signal_row_tile(args.counters ? &callers : args.tiles, work.counter, work.signal);
  }
}

}  // namespace moeshmem
