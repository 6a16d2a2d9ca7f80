// Takes the caller's results by expert into a slot by rank, as one sum for each token.
#pragma once

#include "arrange_abi.h"
#include "epilogue.h"
#include "reduce.h"
#include "results.h"

namespace moeshmem {

// A wave sums bytes [begin, end) of a token's rows. Lane k has the row of its k-th choice.
MOESHMEM_DEVICE void sum_mapped_rows(const EpilogueArgs& args, MultinodeFailure& failure,
                                     Tile& tile, u32 token, u32 begin, u32 end, u8* out) {
  const u32 top_k = args.shape.top_k, k = gpu::lane_id();
  const u32* entry =
      reinterpret_cast<const u32*>(args.arrays.ids) + u64{token} * (kMapHeader + top_k);
  const u32 row = close_gaps({k < top_k ? entry[kMapHeader + k] : kNoRoute}).route;
  // Only this workgroup knows, so it cannot decline the round, and breaks the slot.
  if (gpu::ballot(row != kNoRoute && row >= args.result_rows))
    return failure.raise(kFaultRowMap, args.context.me);
  const u8* from =
      row == kNoRoute ? nullptr : args.arrays.rows + u64{row} * args.result_format.row_bytes;
  sum_rows<false>(tile, {from}, begin, end, out, true);
}

// Returns the rows that the caller's arrays need, if they are too short.
MOESHMEM_DEVICE u32 sum_in(const EpilogueArgs& args, EpilogueShared& shared, Tile& tile) {
  constexpr u32 kSliceBytes = 2 * kWaveBytes;
  const SlotState& state = *args.slot.state;
  // Only one thread's reading counts: another workgroup may be setting broken.
  if (Workgroup{}.from_leader(state.broken || state.pending || args.slot.batch->failed)) return 0;
  const u32 tokens = UsedRows(args, shared.before).count(), rows = args.slot.batch->arranged_rows;
  if (tokens > args.arrays.capacity || rows > args.result_rows) {
    shared.failure.raise(kFaultShortResults, args.context.me);
    return rows > args.result_rows ? rows : tokens;
  }
  const u32 row_bytes = args.result_format.row_bytes,
            slices = (row_bytes + kSliceBytes - 1) / kSliceBytes;
  gpu::bulk_fence_global();
#pragma unroll 1
  for (u32 unit = gpu::grid_wave_id(); unit < tokens * slices; unit += gpu::grid_waves()) {
    const u32 token = unit / slices, begin = unit % slices * kSliceBytes;
    const u32 source = group_of(shared.before, args.context.pes, token);
    const u64 row = source * args.shape.max_tokens + token - shared.before[source];
    sum_mapped_rows(args, shared.failure, tile, token, begin,
                    gpu::min(begin + kSliceBytes, row_bytes),
                    heap_at(args.context, args.context.me, args.slot.results) + row * row_bytes);
  }
  return 0;
}

}  // namespace moeshmem
