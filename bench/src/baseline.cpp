// A ring all-reduce, the steps of a distributed transpose, and arithmetic that stands for a GEMM.
// They use only the public header.
#include "baseline_abi.h"
#include "moeshmem/device.h"

namespace moeshmem {

constexpr u32 kRingThreads = gpu::kTiledWaves * gpu::kWave;

using Float4 = float __attribute__((ext_vector_type(4)));

// Each workgroup takes its share of every slice twice round the ring: adding, then copying.
MOESHMEM_KERNEL(kRingThreads) baseline_ring(MOESHMEM_ARGUMENTS BaselineArgs args) {
  const Context& ctx = args.context;
  const u32 next = (ctx.me + 1) % ctx.pes, steps = 2 * ctx.pes - 1;
  u64* flags = args.flags + 2 * gpu::block_id();
  const u64 awaited = flags[1], vectors = args.count / 4,
            stride = gpu::grid_size() * gpu::block_size();
  for (u32 step = 0; step < steps; ++step) {
    if (step > 0 && !Workgroup{}.from_leader(Workgroup{}.leads() &&
                                             wait_until(ctx, flags, kGreaterEqual, awaited + step)))
      return;
    const u64 slice = (ctx.me + 2 * ctx.pes - step) % ctx.pes * args.count;
    const bool adding = step < ctx.pes, whole = step + 1 >= ctx.pes;
    const Float4* own = reinterpret_cast<const Float4*>((adding ? args.src : args.dst) + slice);
    const Float4* arrived = reinterpret_cast<const Float4*>(args.inbox + slice);
    Float4* kept = reinterpret_cast<Float4*>(args.dst + slice);
    Float4* passed =
        reinterpret_cast<Float4*>(ptr(ctx, whole ? args.dst : args.inbox, next) + slice);
    if (!adding && step + 1 == steps) break;
    for (u64 first = gpu::block_id() * gpu::block_size() + gpu::thread_id(); first < vectors;
         first += 4 * stride) {
      Float4 sums[4] = {}, terms[4] = {};
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        if (first + i * stride >= vectors) continue;
        sums[i] = own[first + i * stride];
        if (adding && step > 0) terms[i] = arrived[first + i * stride];
      }
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        if (first + i * stride >= vectors) continue;
        passed[first + i * stride] = sums[i] + terms[i];
        if (adding && whole) kept[first + i * stride] = sums[i] + terms[i];
      }
    }
    gpu::sync_block();
    if (Workgroup{}.leads() && ctx.pes > 1)
      signal(ctx, flags, awaited + step + 1, kSignalSet, next);
  }
  if (Workgroup{}.leads()) flags[1] = awaited + steps - 1;
}

// Transposes this PE's rows, a tile at a time through shared memory.
MOESHMEM_KERNEL(kBaselineThreads) baseline_transpose(MOESHMEM_ARGUMENTS BaselineArgs args) {
  static MOESHMEM_SHARED float tile[kTransposeTile][kTransposeTile + 1];
  constexpr u32 kAtOnce = kBaselineThreads / kTransposeTile;
  const Context& ctx = args.context;
  const u32 rows = args.count, across = rows * ctx.pes / kTransposeTile;
  const u64 columns = u64{rows} * ctx.pes;
  const u32 x = gpu::thread_id() % kTransposeTile, y = gpu::thread_id() / kTransposeTile;
  for (u32 index = gpu::block_id(); index < across * (rows / kTransposeTile);
       index += gpu::grid_size()) {
    const u32 row = index / across * kTransposeTile, column = index % across * kTransposeTile;
#pragma unroll
    for (u32 i = 0; i < kTransposeTile; i += kAtOnce)
      tile[i + y][x] = args.src[(row + i + y) * columns + column + x];
    gpu::sync_block();
    const u64 pitch = args.to == kToPeers ? columns : rows;
    float* out = args.to == kToPeers
                     ? ptr(ctx, args.dst, column / rows) + column % rows * pitch + ctx.me * rows
                     : args.dst + column * pitch;
#pragma unroll
    for (u32 i = 0; i < kTransposeTile; i += kAtOnce)
      out[(i + y) * pitch + row + x] = tile[x][i + y];
    gpu::sync_block();
  }
}

// Moves each row of each packed block to its final place.
MOESHMEM_KERNEL(kBaselineThreads) baseline_place(MOESHMEM_ARGUMENTS BaselineArgs args) {
  const Context& ctx = args.context;
  const u64 rows = args.count, columns = rows * ctx.pes, bytes = rows * sizeof(float);
  for (u32 index = gpu::grid_wave_id(); index < columns; index += gpu::grid_waves()) {
    const u32 block = index % ctx.pes, row = index / ctx.pes;
    const float* from = args.src + (block * rows + row) * rows;
    if (args.to == kToOwn) {
      Wave{}.copy(reinterpret_cast<u8*>(args.dst + row * columns + block * rows),
                  reinterpret_cast<const u8*>(from), bytes);
    } else if (!put_nbi(ctx, Wave{}, args.dst + row * columns + ctx.me * rows, from, bytes,
                        block)) {
      return;
    }
  }
}

// Takes args.count steps of arithmetic in registers. It waits for nothing, so it can delay other
// PEs' kernels but never keep them out.
MOESHMEM_KERNEL(kBaselineThreads) baseline_arithmetic(MOESHMEM_ARGUMENTS BaselineArgs args) {
  Float4 values = Float4{0, 1, 2, 3} + static_cast<float>(gpu::thread_id());
  for (u64 step = 0; step < args.count; ++step) values = values * 0.5f + 1.0f;
  args.dst[gpu::block_id() * kBaselineThreads + gpu::thread_id()] =
      values.x + values.y + values.z + values.w;
}

}  // namespace moeshmem
