// These kernels are the experts of experts.go and overlap.go. A workgroup takes one received row at
// a time.
#include "moeshmem/gpu.h"
#include "moeshmem/row_tiles.h"

namespace moeshmem::demo {

constexpr u32 kThreads = 256;
constexpr u32 kMaxTopK = 32;
constexpr u32 kMaxWidth = 256;
constexpr u32 kTileParts = 16;  // workgroups that share a row tile

// A Go test checks that expertArgs has the same fields, in the same order.
struct ExpertArgs {
  const u8* rows;        // [capacity][row_stride]
  const u8* scales;      // [capacity][scale_stride]
  const i32* ids;        // [capacity][ids_per_row]
  const float* weights;  // [capacity][ids_per_row], or null where combine applies them
  u32* results;          // [capacity][hidden / 2] pairs of BF16
  const float* held;     // each local expert's weights, expert_stride apart
  u32 capacity, row_stride, scale_stride, ids_per_row;
  u32 hidden, width;  // experts of width 0 scale their input
  u32 expert_stride, first_expert, local_experts;
  u32 group;                   // channels that share a scale, or 0 for BF16
  u32 scale_bytes;             // 4 for FP32, or 1 for UE8M0 and E4M3
  u32 fp4;                     // the elements are E2M1
  float inverse_global_scale;  // of NVFP4, whose scales are E4M3, or else 0
  float in_scale, out_scale;
};

static_assert(sizeof(ExpertArgs) == 112);

// A Pair is two neighbouring channels.
using Pair = float __attribute__((ext_vector_type(2)));

enum Vector : u32 { kGate, kUp, kDown };

// Each is the high bits of a float with a smaller bias. NVFP4's E4M3 is OCP's even on gfx942.
MOESHMEM_DEVICE float from_e2m1(u32 code) {
  return __builtin_bit_cast(float, (code & 8) << 28 | (code & 7) << 22) * 0x1p126f;
}
MOESHMEM_DEVICE float from_positive_e4m3(u32 code) {
  return __builtin_bit_cast(float, code << 20) * 0x1p120f;
}

struct Row {
  const ExpertArgs& args;
  u64 index;
  u32* result;

  MOESHMEM_DEVICE u32 pairs() const { return args.hidden / 2; }
  MOESHMEM_DEVICE u32 expert(u32 k) const { return args.ids[index * args.ids_per_row + k]; }
  MOESHMEM_DEVICE float weight(u32 k) const {
    return args.weights ? args.weights[index * args.ids_per_row + k] : 1.0f;
  }

  // Returns a bit for each top-k entry whose expert lives here. An id of -1 wraps out of range.
  MOESHMEM_DEVICE u32 local_entries() const {
    u32 bits = 0;
    for (u32 k = 0; k < args.ids_per_row; ++k) {
      if (expert(k) - args.first_expert < args.local_experts) bits |= 1u << k;
    }
    return bits;
  }

  MOESHMEM_DEVICE Pair input(u32 pair) const {
    const u8* wire = args.rows + index * args.row_stride;
    if (!args.group) {
      const u32 bits = reinterpret_cast<const u32*>(wire)[pair];
      return Pair{gpu::low_bf16(bits), gpu::high_bf16(bits)};
    }
    const u8* scale =
        args.scales + index * args.scale_stride + 2 * pair / args.group * args.scale_bytes;
    const Pair values =
        args.fp4 ? Pair{from_e2m1(wire[pair]), from_e2m1(wire[pair] >> 4)}
                 : Pair{gpu::unpack_fp8(wire[2 * pair]), gpu::unpack_fp8(wire[2 * pair + 1])};
    if (args.inverse_global_scale)
      return values * (from_positive_e4m3(*scale) * args.inverse_global_scale);
    // UE8M0 is an exponent of FP32.
    const u32 bits =
        args.scale_bytes == 1 ? u32{*scale} << 23 : *reinterpret_cast<const u32*>(scale);
    return values * __builtin_bit_cast(float, bits);
  }

  MOESHMEM_DEVICE void set_result(u32 pair, Pair sum) const {
    result[pair] = gpu::pack_bf16(sum.x, sum.y);
  }

  MOESHMEM_DEVICE const float* held(u32 k) const {
    return args.held + u64{expert(k) - args.first_expert} * args.expert_stride;
  }

  MOESHMEM_DEVICE const Pair* vector(u32 k, u32 unit, Vector kind) const {
    return reinterpret_cast<const Pair*>(held(k) + (3 * unit + kind) * args.hidden);
  }
};

// Returns e^x to within 1e-5, as 2^n times a Taylor series. It clamps x to ±80.
MOESHMEM_DEVICE float exponential(float x) {
  x = gpu::min(gpu::max(x, -80.0f), 80.0f);
  const i32 n = static_cast<i32>(x * 1.44269504f + (x < 0 ? -0.5f : 0.5f));
  const float r = x - static_cast<float>(n) * 0.693147181f;
  const float high = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720));
  const float series = 1 + r * (1 + r * (1.0f / 2 + r * (1.0f / 6 + r * high)));
  return series * __builtin_bit_cast(float, static_cast<u32>(n + 127) << 23);
}

MOESHMEM_DEVICE float wave_sum(float value) {
  for (u32 step = gpu::kWave / 2; step > 0; step /= 2) {
    value += gpu::shuffle(value, gpu::lane_id() ^ step);
  }
  return value;
}

MOESHMEM_DEVICE void scale(const Row& row, u32 entries) {
  for (u32 pair = gpu::thread_id(); pair < row.pairs(); pair += kThreads) {
    const Pair x = row.input(pair);
    Pair sum = {0, 0};
    for (u32 rest = entries; rest; rest &= rest - 1) {
      const u32 k = gpu::first_bit(rest);
      sum += row.weight(k) * (x * *row.held(k));
    }
    row.set_result(pair, sum);
  }
}

// A wave computes one inner unit, with the top-k entry's weight folded in.
MOESHMEM_DEVICE float activate(const Row& row, u32 k, u32 unit) {
  const Pair* gate_vector = row.vector(k, unit, kGate);
  const Pair* up_vector = row.vector(k, unit, kUp);
  Pair gates = {0, 0}, ups = {0, 0};
  for (u32 pair = gpu::lane_id(); pair < row.pairs(); pair += gpu::kWave) {
    const Pair x = row.input(pair);
    gates += gate_vector[pair] * x;
    ups += up_vector[pair] * x;
  }
  const float gate = wave_sum(gates.x + gates.y) * row.args.in_scale;
  const float up = wave_sum(ups.x + ups.y) * row.args.in_scale;
  return gate / (1 + exponential(-gate)) * up * row.args.out_scale * row.weight(k);
}

MOESHMEM_DEVICE void mlp(const Row& row, u32 entries, float* activations) {
  const u32 width = row.args.width;
  for (u32 rest = entries; rest; rest &= rest - 1) {
    const u32 k = gpu::first_bit(rest);
    for (u32 unit = gpu::wave_id(); unit < width; unit += kThreads / gpu::kWave) {
      const float activation = activate(row, k, unit);
      if (gpu::lane_id() == 0) activations[k * width + unit] = activation;
    }
  }
  gpu::sync_block();
  for (u32 pair = gpu::thread_id(); pair < row.pairs(); pair += kThreads) {
    Pair sum = {0, 0};
    for (u32 rest = entries; rest; rest &= rest - 1) {
      const u32 k = gpu::first_bit(rest);
      for (u32 unit = 0; unit < width; ++unit) {
        sum += row.vector(k, unit, kDown)[pair] * activations[k * width + unit];
      }
    }
    row.set_result(pair, sum);
  }
  gpu::sync_block();  // the next row overwrites the activations
}

MOESHMEM_DEVICE void compute(const Row& row, float* activations) {
  // This is the same in every thread, so all reach the same barriers.
  const u32 entries = row.local_entries();
  if (entries == 0) return;
  if (row.args.width == 0) {
    scale(row, entries);
  } else {
    mlp(row, entries, activations);
  }
}

MOESHMEM_KERNEL(kThreads) moe_demo_experts(MOESHMEM_ARGUMENTS ExpertArgs args) {
  static MOESHMEM_SHARED float activations[kMaxTopK * kMaxWidth];
  for (u32 index = gpu::block_id(); index < args.capacity; index += gpu::grid_size()) {
    compute(Row{args, index, args.results + u64{index} * (args.hidden / 2)}, activations);
  }
}

// This is tileTimes in tile_times.go.
struct TileTimes {
  u64 missing, arrived;
  u64 begin[kTileParts], end[kTileParts];
};

static_assert(sizeof(TileTimes) == 272);

// A Go test checks that tileArgs has the same fields, in the same order.
struct TileArgs {
  ExpertArgs experts;
  RowTiles* tiles;
  TileTimes* times;  // of each tile, or null unless the step is recorded
  u32 tile_rows;
  u32 signals;  // the combine waits for each tile's parts
};

static_assert(sizeof(TileArgs) == 136);

MOESHMEM_DEVICE bool is_used(const ExpertArgs& args, u32 row) {
  return row < args.capacity && args.ids[row] >= 0;
}

// Records when each tile arrives, which the workgroups that compute see only once they want it.
// Their waits end this one too, by setting aborted.
MOESHMEM_DEVICE void watch_arrivals(const TileArgs& args) {
  u64 missing = 0;
  for (u32 tile = gpu::thread_id(); is_used(args.experts, tile * args.tile_rows);) {
    const u64 before = gpu::now_ns();
    // These loads pair with the exchange's updates. They need no order, as no row is read here.
    if (gpu::load_relaxed(args.tiles->pending + tile) == 0) {
      args.times[tile].missing = missing;
      args.times[tile].arrived = gpu::now_ns();
      missing = 0;
      tile += kThreads;
    } else if (gpu::load_relaxed(&args.tiles->aborted)) {
      return;
    } else {
      missing = before;
      gpu::pause();
    }
  }
}

// Computes the tiles in order as they arrive. Part p of a tile has every kTileParts-th row from p
// on, so that the parts of a tile that is not full are alike too. In a recorded step the first
// workgroup only watches.
MOESHMEM_KERNEL(kThreads) moe_demo_tile_experts(MOESHMEM_ARGUMENTS TileArgs args) {
  static MOESHMEM_SHARED float activations[kMaxTopK * kMaxWidth];
  const u32 watchers = args.times ? 1 : 0;
  if (gpu::block_id() < watchers) return watch_arrivals(args);
  const bool records = args.times && gpu::thread_id() == 0;
  for (u32 task = gpu::block_id() - watchers;; task += gpu::grid_size() - watchers) {
    const u32 tile = task / kTileParts, part = task % kTileParts, first = tile * args.tile_rows;
    if (!is_used(args.experts, first) || !await_row_tile(args.tiles, tile)) return;
    if (records) args.times[tile].begin[part] = gpu::now_ns();
    for (u32 row = first + part; row < first + args.tile_rows && is_used(args.experts, row);
         row += kTileParts) {
      u32* result = reinterpret_cast<u32*>(return_address(args.tiles, row));
      compute(Row{args.experts, row, result}, activations);
    }
    if (args.times) gpu::sync_block();  // the part ends with its last thread
    if (records) args.times[tile].end[part] = gpu::now_ns();
    if (args.signals) signal_row_tile(args.tiles, tile);
  }
}

// Writes NaN to the return addresses of the last batch.
MOESHMEM_KERNEL(kThreads) moe_demo_poison_returns(MOESHMEM_ARGUMENTS TileArgs args) {
  for (u32 row = gpu::block_id(); row < args.experts.capacity; row += gpu::grid_size()) {
    if (!is_used(args.experts, row)) continue;
    u32* result = reinterpret_cast<u32*>(return_address(args.tiles, row));
    for (u32 pair = gpu::thread_id(); pair < args.experts.hidden / 2; pair += kThreads) {
      result[pair] = ~0u;
    }
  }
}

// Records the time between two kernels of a stream, for the timeline.
MOESHMEM_KERNEL(kThreads) moe_demo_clock(u64* now) {
  if (gpu::thread_id() == 0) *now = gpu::now_ns();
}

}  // namespace moeshmem::demo
