// Elements in memory, their reductions in FP32, and how waves share out ranges of them.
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

// Running totals, which take the members in rank order. A NaN stays.
template <u32 kCount>
struct Totals {
  MOESHMEM_DEVICE explicit Totals(u32 reduction) : reduction(reduction) {
    const float start = reduction == kReduceMin   ? __builtin_inff()
                        : reduction == kReduceMax ? -__builtin_inff()
                                                  : 0;
#pragma unroll
    for (float& total : values) total = start;
  }

  MOESHMEM_DEVICE void take(const float* terms) {
    if (reduction <= kReduceAvg) {
#pragma unroll
      for (u32 i = 0; i < kCount; ++i) values[i] += terms[i];
    } else {
      const float sign = reduction == kReduceMax ? 1 : -1;
#pragma unroll
      for (u32 i = 0; i < kCount; ++i) {
        if (terms[i] * sign > values[i] * sign || terms[i] != terms[i]) values[i] = terms[i];
      }
    }
  }

  MOESHMEM_DEVICE void finish(u32 members) {
    if (reduction != kReduceAvg) return;
#pragma unroll
    for (float& total : values) total /= members;
  }

  const u32 reduction;
  float values[kCount];
};

// Loads a u32 or a Vec16 from the caller's buffer, which may be unaligned, or end after room
// bytes. Past its end come zeros.
template <class Unit>
MOESHMEM_DEVICE Unit load_unit(const u8* at, u32 room) {
  if (room >= sizeof(Unit) && address_of(at) % sizeof(Unit) == 0)
    return *reinterpret_cast<const Unit*>(at);
  u64 low = 0, high = 0;
#pragma unroll 1
  for (u32 i = gpu::min<u32>(room, sizeof(Unit)); i-- > 0;) {
    high = high << 8 | low >> 56;
    low = low << 8 | at[i];
  }
  if constexpr (sizeof(Unit) == 4) {
    return low;
  } else {
    return Unit{static_cast<u32>(low), static_cast<u32>(low >> 32), static_cast<u32>(high),
                static_cast<u32>(high >> 32)};
  }
}

template <class Unit>
MOESHMEM_DEVICE void store_unit(u8* at, u32 room, Unit unit) {
  if (room >= sizeof(Unit) && address_of(at) % sizeof(Unit) == 0) {
    *reinterpret_cast<Unit*>(at) = unit;
    return;
  }
  u64 low, high = 0;
  if constexpr (sizeof(Unit) == 4) {
    low = unit;
  } else {
    low = unit[0] | u64{unit[1]} << 32;
    high = unit[2] | u64{unit[3]} << 32;
  }
#pragma unroll 1
  for (u32 i = 0; i < gpu::min<u32>(room, sizeof(Unit)); ++i) {
    at[i] = low;
    low = low >> 8 | high << 56;
    high >>= 8;
  }
}

// How much of total lies past at.
template <class Size>
MOESHMEM_DEVICE Size beyond(Size at, Size total) {
  return at < total ? total - at : 0;
}

// A thread reduces the vectors at first, first + stride and so on, below end, from every
// source(rank), which is aligned. It hands each to sink(at, vector).
template <class Size, class Source, class Sink>
MOESHMEM_DEVICE void reduce_vectors(const CollectiveArgs& args, Size first, u32 stride, Size end,
                                    Source source, Sink sink) {
  with_format(args.type, [&](auto format) {
    using Format = decltype(format);
    constexpr u32 kRanks = 4, kCount = 4 * Format::kPerWord;
#pragma unroll 1
    for (Size at = first; at < end; at += 2 * stride) {
      const bool pair = at + stride < end;
      Totals<2 * kCount> totals(args.reduction);
#pragma unroll 1
      for (u32 rank = 0; rank < args.team.size; rank += kRanks) {
        Vec16 held[kRanks][2] = {};
#pragma unroll
        for (u32 i = 0; i < kRanks; ++i) {
          if (rank + i >= args.team.size) continue;
          const u8* from = source(rank + i) + at;
          held[i][0] = *reinterpret_cast<const Vec16*>(from);
          if (pair) held[i][1] = *reinterpret_cast<const Vec16*>(from + stride);
        }
#pragma unroll
        for (u32 i = 0; i < kRanks; ++i) {
          if (rank + i >= args.team.size) break;
          float terms[2 * kCount];
          widen<Format>(held[i][0], terms);
          widen<Format>(held[i][1], terms + kCount);
          totals.take(terms);
        }
      }
      totals.finish(args.team.size);
      sink(at, narrow<Format>(totals.values));
      if (pair) sink(at + stride, narrow<Format>(totals.values + kCount));
    }
  });
}

// What a wave copies at a time: four vectors a lane.
constexpr u32 kCopyPiece = gpu::kWave * 4 * sizeof(Vec16);

// Cuts length(rank) bytes for each rank into pieces, which the workgroup's waves take in
// turn as body(rank, at, bytes). Workgroups start at different ranks, so every link is busy.
template <u32 kPiece, class Length, class Body>
MOESHMEM_DEVICE void for_each_piece(const CollectiveArgs& args, Length length, Body body) {
  u32 at = gpu::wave_id() * kPiece, rank = (args.rank + gpu::block_id()) % args.team.size;
#pragma unroll 1
  for (u32 turn = 0; turn < args.team.size; ++turn) {
    rank = rank + 1 == args.team.size ? 0 : rank + 1;
    const u32 bytes = length(rank);
#pragma unroll 1
    for (; at < bytes; at += gpu::block_waves() * kPiece)
      body(rank, at, gpu::min(kPiece, bytes - at));
    at -= (bytes + kPiece - 1) / kPiece * kPiece;
  }
}

}  // namespace moeshmem::collective
