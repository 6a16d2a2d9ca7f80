// Element types, their reductions in FP32, and how ranges are divided among waves.
#pragma once

#include "collective_abi.h"
#include "moeshmem/group.h"

namespace moeshmem::collective {

// Each format turns a 32-bit word into kPerWord values, and back.
struct Float32 {
  static constexpr u32 kPerWord = 1;
  MOESHMEM_DEVICE static void widen(u32 word, float* to) {
    to[0] = __builtin_bit_cast(float, word);
  }
  MOESHMEM_DEVICE static u32 narrow(const float* from) { return __builtin_bit_cast(u32, from[0]); }
};

struct BFloat16 {
  static constexpr u32 kPerWord = 2;
  MOESHMEM_DEVICE static void widen(u32 word, float* to) {
    to[0] = gpu::low_bf16(word);
    to[1] = gpu::high_bf16(word);
  }
  MOESHMEM_DEVICE static u32 narrow(const float* from) { return gpu::pack_bf16(from[0], from[1]); }
};

struct Float16 {
  static constexpr u32 kPerWord = 2;
  MOESHMEM_DEVICE static void widen(u32 word, float* to) {
    to[0] = gpu::unpack_f16(word);
    to[1] = gpu::unpack_f16(word >> 16);
  }
  MOESHMEM_DEVICE static u32 narrow(const float* from) { return gpu::pack_f16(from[0], from[1]); }
};

template <class Body>
MOESHMEM_DEVICE void with_format(u32 type, Body body) {
  if (type == kTypeFloat32) {
    body(Float32{});
  } else if (type == kTypeBFloat16) {
    body(BFloat16{});
  } else {
    body(Float16{});
  }
}

template <class Format>
MOESHMEM_DEVICE void widen(Vec16 vector, float* to) {
#pragma unroll
  for (u32 i = 0; i < 4; ++i) Format::widen(vector[i], to + i * Format::kPerWord);
}

template <class Format>
MOESHMEM_DEVICE Vec16 narrow(const float* from) {
  Vec16 vector;
#pragma unroll
  for (u32 i = 0; i < 4; ++i) vector[i] = Format::narrow(from + i * Format::kPerWord);
  return vector;
}

// Running totals, which take the members in rank order. A NaN in any term gives a NaN.
template <u32 kCount>
struct Totals {
  MOESHMEM_DEVICE explicit Totals(u32 reduction) : reduction(reduction) {
    const float start = reduction == kReduceMin   ? __builtin_inff()
                        : reduction == kReduceMax ? -__builtin_inff()
                                                  : 0;
#pragma unroll
    for (float& total : values) total = start;
  }

  // Folds in min(count, kMax) members. load(i, terms) gives the terms of the i-th.
  template <u32 kMax, class Load>
  MOESHMEM_DEVICE void take(u32 count, Load load) {
    const auto each_term = [&](auto fold) {
#pragma unroll
      for (u32 member = 0; member < kMax; ++member) {
        if (member >= count) break;
        float terms[kCount];
        load(member, terms);
#pragma unroll
        for (u32 i = 0; i < kCount; ++i) fold(values[i], terms[i]);
      }
    };
    if (reduction <= kReduceAvg) return each_term([](float& total, float term) { total += term; });
    const float sign = reduction == kReduceMax ? 1 : -1;
    each_term([&](float& total, float term) {
      if (term * sign > total * sign || term != term) total = term;
    });
  }

  MOESHMEM_DEVICE void finish(u32 members) {
    if (reduction != kReduceAvg) return;
#pragma unroll
    for (float& total : values) total /= members;
  }

  const u32 reduction;
  float values[kCount];
};

// Loads a u64 or a Vec16 from the caller's buffer, which may be unaligned. The buffer ends after
// room bytes, which may be negative, and bytes past its end read as zero.
template <class Unit>
MOESHMEM_DEVICE Unit load_unit(const u8* at, i32 room) {
  if (room >= i32{sizeof(Unit)} && address_of(at) % sizeof(Unit) == 0)
    return *reinterpret_cast<const Unit*>(at);
  u64 low = 0, high = 0;
#pragma unroll 1
  for (i32 i = gpu::min<i32>(room, sizeof(Unit)); i-- > 0;) {
    high = high << 8 | low >> 56;
    low = low << 8 | at[i];
  }
  if constexpr (sizeof(Unit) == 8) {
    return low;
  } else {
    return Unit{static_cast<u32>(low), static_cast<u32>(low >> 32), static_cast<u32>(high),
                static_cast<u32>(high >> 32)};
  }
}

template <class Unit>
MOESHMEM_DEVICE void store_unit(u8* at, i32 room, Unit unit) {
  if (room >= i32{sizeof(Unit)} && address_of(at) % sizeof(Unit) == 0) {
    *reinterpret_cast<Unit*>(at) = unit;
    return;
  }
  u64 low, high = 0;
  if constexpr (sizeof(Unit) == 8) {
    low = unit;
  } else {
    low = unit[0] | u64{unit[1]} << 32;
    high = unit[2] | u64{unit[3]} << 32;
  }
#pragma unroll 1
  for (i32 i = 0; i < gpu::min<i32>(room, sizeof(Unit)); ++i) {
    at[i] = low;
    low = low >> 8 | high << 56;
    high >>= 8;
  }
}

// Returns how many terms a reduction has. An elastic call's sources have an overload.
template <class Source>
MOESHMEM_DEVICE u32 term_count(const CollectiveArgs& args, const Source&) {
  return args.team.size;
}

// The workgroup reduces the vectors in so many bytes of every source(rank), from begin on,
// which is aligned.
// A lane takes two, kVectorStep apart, and hands them to sink(at, first, pair, second).
constexpr u32 kVectorStep = gpu::kWave * sizeof(Vec16);

template <class Source, class Sink>
MOESHMEM_DEVICE void reduce_vectors(const CollectiveArgs& args, u32 bytes, Source source, Sink sink,
                                    u32 begin = 0) {
  with_format(args.type, [&](auto format) {
    using Format = decltype(format);
    constexpr u32 kRanks = 8, kCount = 4 * Format::kPerWord;
#pragma unroll 1
    for (u32 at = gpu::wave_id() * 2 * kVectorStep + gpu::lane_id() * sizeof(Vec16); at < bytes;
         at += gpu::block_waves() * 2 * kVectorStep) {
      const bool pair = at + kVectorStep < bytes;
      Totals<2 * kCount> totals(args.reduction);
#pragma unroll 1
      for (u32 rank = 0; rank < term_count(args, source); rank += kRanks) {
        Vec16 held[kRanks][2] = {};
#pragma unroll
        for (u32 i = 0; i < kRanks; ++i) {
          if (rank + i >= term_count(args, source)) continue;
          const u8* from = source(rank + i) + begin + at;
          held[i][0] = *reinterpret_cast<const Vec16*>(from);
          if (pair) held[i][1] = *reinterpret_cast<const Vec16*>(from + kVectorStep);
        }
        totals.template take<kRanks>(term_count(args, source) - rank, [&](u32 i, float* terms) {
          widen<Format>(held[i][0], terms);
          widen<Format>(held[i][1], terms + kCount);
        });
      }
      totals.finish(term_count(args, source));
      sink(at, narrow<Format>(totals.values), pair, narrow<Format>(totals.values + kCount));
    }
  });
}

// Returns the sink that writes to a buffer of so many bytes.
MOESHMEM_DEVICE auto store_into(u8* to, u32 bytes) {
  return [=](u32 at, Vec16 first, bool pair, Vec16 second) {
    store_unit(to + at, bytes - at, first);
    if (pair) store_unit(to + at + kVectorStep, bytes - at - kVectorStep, second);
  };
}

MOESHMEM_DEVICE u32 next_rank(const CollectiveArgs& args, u32 rank) {
  return rank + 1 == args.team.size ? 0 : rank + 1;
}

// A wave copies this much at a time: four vectors for each lane.
constexpr u32 kCopyFragment = gpu::kWave * 4 * sizeof(Vec16);

// Cuts length(rank) bytes for each rank into fragments, which the workgroup's waves take in
// turn as body(rank, at, bytes). Workgroups start at different ranks, so every link is busy.
template <u32 kFragment, class Length, class Body>
MOESHMEM_DEVICE void for_each_fragment(const CollectiveArgs& args, Length length, Body body) {
  u32 at = gpu::wave_id() * kFragment, rank = (args.rank + gpu::block_id()) % args.team.size;
#pragma unroll 1
  for (u32 turn = 0; turn < args.team.size; ++turn) {
    rank = next_rank(args, rank);
    const u32 bytes = length(rank);
#pragma unroll 1
    for (; at < bytes; at += gpu::block_waves() * kFragment)
      body(rank, at, gpu::min(kFragment, bytes - at));
    at -= (bytes + kFragment - 1) / kFragment * kFragment;
  }
}

}  // namespace moeshmem::collective
