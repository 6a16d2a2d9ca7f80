// A token's results are added in FP32, unfused and in a fixed order, and rounded once, so that
// every device gives the same bits.
#pragma once

#include "formats.h"
#include "moeshmem/tile.h"

namespace moeshmem {

// One row of a token's sum. Lane k holds the k-th, or null past the last.
struct Term {
  const u8* row = nullptr;
  float weight = 0;
};

MOESHMEM_DEVICE u32 count_terms(const Term& term) { return gpu::count_bits(gpu::ballot(term.row)); }

// The whole wave reads from the k-th term. A load behind a condition would be waited for alone
// on AMD, so past the last term every lane reads one and the same place.
template <class T>
MOESHMEM_DEVICE T load_term(const Term& term, u32 terms, u32 k, u32 at) {
  const u8* row = gpu::shuffle(term.row, gpu::min(k, terms - 1));
  return *reinterpret_cast<const T*>(row + (k < terms ? at : 0));
}

MOESHMEM_DEVICE Vec16 round_to_bf16(const float* eight) {
  Vec16 rounded;
#pragma unroll
  for (u32 j = 0; j < 4; ++j) rounded[j] = gpu::pack_bf16(eight[2 * j], eight[2 * j + 1]);
  return rounded;
}

constexpr u32 kWaveBytes = gpu::kWave * sizeof(Vec16);

// A token's output. Its sums start from zero and are rounded to BF16.
struct PlainOutput {
  MOESHMEM_DEVICE void start(float*, u32) const {}
  MOESHMEM_DEVICE void store(const float* eight, u32 at) const {
    *reinterpret_cast<Vec16*>(row + at) = round_to_bf16(eight);
  }
  u8* row;
};

// One whose sums start from the caller's biases, or stay in FP32.
struct BiasedOutput {
  MOESHMEM_DEVICE void start(float* eight, u32 at) const {
    add(args.bias, eight, at);
    add(args.second_bias, eight, at);
  }
  MOESHMEM_DEVICE void store(const float* eight, u32 at) const {
    if (!args.float32) return PlainOutput{args.out + first}.store(eight, at);
    Vec16* to = reinterpret_cast<Vec16*>(args.out + 2 * (first + at));
#pragma unroll
    for (u32 half = 0; half < 2; ++half) {
      Vec16 four;
#pragma unroll
      for (u32 j = 0; j < 4; ++j) four[j] = __builtin_bit_cast(u32, eight[4 * half + j]);
      to[half] = four;
    }
  }
  MOESHMEM_DEVICE void add(const u8* bias, float* eight, u32 at) const {
    if (!bias) return;
    const Vec16 values = *reinterpret_cast<const Vec16*>(bias + first + at);
#pragma unroll
    for (u32 j = 0; j < 4; ++j) {
      eight[2 * j] += gpu::low_bf16(values[j]);
      eight[2 * j + 1] += gpu::high_bf16(values[j]);
    }
  }
  const CombineArgs& args;
  u64 first;  // the token's first byte, in BF16
};

// A wave sums bytes [begin, end) of the terms into out, kVectors to a lane at a time.
// load(k, at) returns a vector of the k-th term.
template <bool kWeighted, u32 kVectors, u32 kInFlight, class Output, class Load>
MOESHMEM_DEVICE void sum_vectors(const Term& term, u32 terms, u32 begin, u32 end, Output out,
                                 Load load) {
#pragma unroll 1
  for (; begin < end; begin += kVectors * kWaveBytes) {
    const u32 at = begin + gpu::lane_id() * sizeof(Vec16);
    float sums[kVectors][8] = {};
#pragma unroll
    for (u32 v = 0; v < kVectors; ++v) out.start(sums[v], gpu::min(at + v * kWaveBytes, end - 16));
#pragma unroll 1
    for (u32 first = 0; first < terms; first += kInFlight) {
      Vec16 values[kInFlight][kVectors];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        // Lanes past the end repeat the last one's work.
#pragma unroll
        for (u32 v = 0; v < kVectors; ++v)
          values[i][v] = load(first + i, gpu::min(at + v * kWaveBytes, end - 16));
      }
      // Without this, AMD's compiler may move each load down to its use, and wait for it alone.
      if (!gpu::kHasBulkCopy) asm volatile("" ::: "memory");
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        if (first + i >= terms) break;
        const float weight = kWeighted ? gpu::shuffle(term.weight, first + i) : 1;
#pragma unroll
        for (u32 j = 0; j < 4 * kVectors; ++j) {
          sums[j / 4][j % 4 * 2] += weight * gpu::low_bf16(values[i][j / 4][j % 4]);
          sums[j / 4][j % 4 * 2 + 1] += weight * gpu::high_bf16(values[i][j / 4][j % 4]);
        }
      }
    }
#pragma unroll
    for (u32 v = 0; v < kVectors; ++v) {
      const u32 to = at + v * kWaveBytes;
      if (to < end) out.store(sums[v], to);
    }
  }
}

// A wave sums bytes [begin, end) of a token's rows, straight from memory.
template <bool kWeighted, class Output>
MOESHMEM_DEVICE void sum_rows_directly(const Term& term, u32 begin, u32 end, Output out) {
  constexpr u32 kVectors = 1024 / kWaveBytes;
  const u32 terms = count_terms(term);
  sum_vectors<kWeighted, kVectors, 8 / kVectors>(term, terms, begin, end, out, [&](u32 k, u32 at) {
    return load_term<Vec16>(term, terms, k, at);
  });
}

// Does the same for long work. A bulk copy unit brings a slice of all the rows into the tile, which
// keeps more loads in flight than registers can.
template <bool kWeighted>
MOESHMEM_DEVICE void sum_rows(Tile& tile, const Term& term, u32 begin, u32 end, u8* out,
                              bool evict) {
  if (!gpu::kHasBulkCopy) return sum_rows_directly<kWeighted>(term, begin, end, PlainOutput{out});
  constexpr u32 kWhole = kTileBytes / kWaveBytes * kWaveBytes;
  const u32 terms = count_terms(term);
  // The tile is divided by the next power of two, except for 5 terms, which are common.
  const u32 share = terms == 5 ? kWhole / 5 / kWaveBytes * kWaveBytes
                               : kWhole >> (31 - __builtin_clz(2 * gpu::max(terms, 1u) - 1));
#pragma unroll 1
  for (u32 first = begin; first < end; first += share) {
    const u32 bytes = gpu::min(share, end - first);
    tile.gather(share, term.row ? term.row + first : nullptr, bytes, evict);
    tile.await();
    sum_vectors<kWeighted, 1, 3>(
        term, terms, 0, bytes, PlainOutput{out + first}, [&](u32 k, u32 at) {
          return *reinterpret_cast<const Vec16*>(tile.data() + gpu::min(k, terms - 1) * share + at);
        });
    gpu::sync_wave();
  }
}

// A wave sums channels [begin, end) of a token's packed rows into its BF16 row, out.
// begin is a multiple of 16.
template <bool kWeighted>
MOESHMEM_DEVICE void sum_packed_rows(const Term& term, u32 channels, u32 begin, u32 end, u8* out) {
  constexpr u32 kPerLane = sizeof(Vec16), kInFlight = gpu::kHasBulkCopy ? 6 : 4;
  const u32 terms = count_terms(term);
#pragma unroll 1
  for (u32 base = begin; base < end; base += gpu::kWave * kPerLane) {
    // Lanes past the end repeat the last one's work.
    const u32 wanted = base + gpu::lane_id() * kPerLane,
              at = gpu::min(wanted, pad_to_vectors(end) - kPerLane),
              scale_at = pad_to_vectors(channels) + at / kScaleGroup * 4;
    float sums[kPerLane] = {};
#pragma unroll 1
    for (u32 first = 0; first < terms; first += kInFlight) {
      Vec16 codes[kInFlight];
      float scales[kInFlight];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        codes[i] = load_term<Vec16>(term, terms, first + i, at);
        scales[i] = load_term<float>(term, terms, first + i, scale_at);
      }
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        if (first + i >= terms) break;
        const float factor = (kWeighted ? gpu::shuffle(term.weight, first + i) : 1) * scales[i];
#pragma unroll
        for (u32 j = 0; j < kPerLane; j += 2) {
          float low, high;
          gpu::unpack_fp8_pair(codes[i][j / 4] >> j % 4 * 8, low, high);
          sums[j] += low * factor;
          sums[j + 1] += high * factor;
        }
      }
    }
#pragma unroll
    for (u32 half = 0; half < kPerLane; half += 8) {
      if (wanted + half < end)
        *reinterpret_cast<Vec16*>(out + 2 * (at + half)) = round_to_bf16(sums + half);
    }
  }
}

// The bytes of one token's output that a wave sums at a time.
struct Slice {
  MOESHMEM_DEVICE Slice(const CombineArgs& args, u32 index)
      : token(index / args.sum.count), begin((index - token * args.sum.count) * args.sum.bytes) {}
  u32 token, begin;
};

// A caller who misses the error must not mistake old output for a result.
MOESHMEM_DEVICE void fill_with_nan(const CombineArgs& args) {
  constexpr u32 kNaNs = 0x7FFF7FFF;  // in BF16 and in FP32
  const u64 vectors = u64{args.tokens} * args.format.output_bytes / sizeof(Vec16) << args.float32;
#pragma unroll 1
  for (u64 i = gpu::thread_id(); i < vectors; i += gpu::block_size()) {
    reinterpret_cast<Vec16*>(args.out)[i] = kNaNs;
  }
}

}  // namespace moeshmem
