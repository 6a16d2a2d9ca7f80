// The wire formats of a slot: elements as they are, or FP8 with scales. Each has these functions.
//
// send, receive: one wave moves a fragment of at most kFragment bytes. at is the fragment's offset
// in the stripe, counted in bytes of the caller's buffer.
// forward: one wave copies such a fragment from one slot to another.
// reduce: the workgroup reduces bytes begin to end of the stripe in each source(rank). It writes to
// out if there is one, and otherwise to the slot result.
// extent: returns how much of a slot a stripe of so many bytes uses.
#pragma once

#include "elements.h"

namespace moeshmem::collective {

struct ExactWire {
  static constexpr u32 kFragment = kCopyFragment;

  MOESHMEM_DEVICE static u32 extent(const RoundArgs&, u32 bytes) { return bytes; }

  MOESHMEM_DEVICE static void send(const RoundArgs&, u8* slot, u32 at, const u8* from, u32 bytes) {
    Wave{}.copy(slot + at, from, bytes);
  }

  MOESHMEM_DEVICE static void receive(const RoundArgs&, u8* to, const u8* slot, u32 at, u32 bytes) {
    Wave{}.copy(to, slot + at, bytes);
  }

  MOESHMEM_DEVICE static void forward(const RoundArgs&, u8* to, const u8* slot, u32 at, u32 bytes) {
    Wave{}.copy(to + at, slot + at, bytes);
  }

  template <class Source>
  MOESHMEM_DEVICE static void reduce(const RoundArgs& rounds, Source source, u32 begin, u32 end,
                                     u8* out, u8* result) {
    reduce_vectors(rounds.common, end - begin, source,
                   store_into((out ? out : result) + begin, end - begin), begin);
  }
};

// kernels/cpu gives the same bits, where the GPU's FP8 is OCP's.
template <class Format>
class Fp8Wire {
  static constexpr u32 kPerLane = sizeof(Vec16), kPerVector = 4 * Format::kPerWord;
  static constexpr u32 kElementBytes = 4 / Format::kPerWord, kLaneBytes = kPerLane * kElementBytes;

 public:
  static constexpr u32 kFragment = gpu::kWave * kLaneBytes;

  MOESHMEM_DEVICE static u32 extent(const RoundArgs& rounds, u32 bytes) {
    const u32 groups = (bytes / kElementBytes + kFP8Group - 1) / kFP8Group;
    return groups ? rounds.scales_at + groups * sizeof(float) : 0;
  }

  MOESHMEM_DEVICE static void send(const RoundArgs& rounds, u8* slot, u32 at, const u8* from,
                                   u32 bytes) {
    float values[kPerLane];
#pragma unroll
    for (u32 i = 0; i < kPerLane / kPerVector; ++i) {
      const u32 offset = lane_offset() + i * sizeof(Vec16);
      widen<Format>(load_unit<Vec16>(from + offset, bytes - offset), values + i * kPerVector);
    }
    encode(rounds, slot, at, bytes, values);
  }

  MOESHMEM_DEVICE static void receive(const RoundArgs& rounds, u8* to, const u8* slot, u32 at,
                                      u32 bytes) {
    float values[kPerLane];
    decode(fetch(rounds, slot, at, bytes), values);
    deliver(to, bytes, values);
  }

  MOESHMEM_DEVICE static void forward(const RoundArgs& rounds, u8* to, const u8* slot, u32 at,
                                      u32 bytes) {
    if (lane_offset() < bytes) store(rounds, to, at, fetch(rounds, slot, at, bytes));
  }

  template <class Source>
  MOESHMEM_DEVICE static void reduce(const RoundArgs& rounds, Source source, u32 begin, u32 end,
                                     u8* out, u8* result) {
    constexpr u32 kRanks = 4;
    const CollectiveArgs& args = rounds.common;
#pragma unroll 1
    for (u32 at = begin + gpu::wave_id() * kFragment; at < end;
         at += gpu::block_waves() * kFragment) {
      const u32 bytes = gpu::min(kFragment, end - at);
      Totals<kPerLane> totals(args.reduction == kReduceAvg ? kReduceAvg : kReduceSum);
#pragma unroll 1
      for (u32 rank = 0; rank < term_count(args, source); rank += kRanks) {
        Packed held[kRanks];
#pragma unroll
        for (u32 i = 0; i < kRanks; ++i) {
          held[i] =
              fetch(rounds, source(rank + i), at, rank + i < term_count(args, source) ? bytes : 0);
        }
        totals.template take<kRanks>(term_count(args, source) - rank,
                                     [&](u32 i, float* terms) { decode(held[i], terms); });
      }
      totals.finish(term_count(args, source));
      if (out) {
        deliver(out + at, bytes, totals.values);
      } else {
        encode(rounds, result, at, bytes, totals.values);
      }
    }
  }

 private:
  struct Packed {
    Vec16 codes;
    float scale;
  };

  MOESHMEM_DEVICE static u32 lane_offset() { return gpu::lane_id() * kLaneBytes; }
  MOESHMEM_DEVICE static u32 lane_element(u32 at) { return (at + lane_offset()) / kElementBytes; }

  MOESHMEM_DEVICE static void encode(const RoundArgs& rounds, u8* slot, u32 at, u32 bytes,
                                     const float* values) {
    float peak = 0x1p-100f;  // keeps a group of zeros finite
#pragma unroll
    for (u32 i = 0; i < kPerLane; ++i) peak = __builtin_fmaxf(peak, __builtin_fabsf(values[i]));
#pragma unroll
    for (u32 step = 1; step < kFP8Group / kPerLane; step *= 2) {
      peak = __builtin_fmaxf(peak, gpu::shuffle(peak, gpu::lane_id() ^ step));
    }
    if (lane_offset() >= bytes) return;
    const float factor = gpu::kFp8Max / peak;
    Vec16 codes;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      const float* four = values + 4 * i;
      codes[i] =
          gpu::pack_fp8(four[0] * factor, four[1] * factor, four[2] * factor, four[3] * factor);
    }
    const u32 element = lane_element(at);
    *reinterpret_cast<Vec16*>(slot + element) = codes;
    if (element % kFP8Group == 0) {
      reinterpret_cast<float*>(slot + rounds.scales_at)[element / kFP8Group] = peak / gpu::kFp8Max;
    }
  }

  MOESHMEM_DEVICE static void store(const RoundArgs& rounds, u8* slot, u32 at,
                                    const Packed& packed) {
    const u32 element = lane_element(at);
    *reinterpret_cast<Vec16*>(slot + element) = packed.codes;
    if (element % kFP8Group == 0)
      reinterpret_cast<float*>(slot + rounds.scales_at)[element / kFP8Group] = packed.scale;
  }

  // Lanes past the end get zeros.
  MOESHMEM_DEVICE static Packed fetch(const RoundArgs& rounds, const u8* slot, u32 at, u32 bytes) {
    if (lane_offset() >= bytes) return {};
    const u32 element = lane_element(at);
    return {*reinterpret_cast<const Vec16*>(slot + element),
            reinterpret_cast<const float*>(slot + rounds.scales_at)[element / kFP8Group]};
  }

  MOESHMEM_DEVICE static void decode(const Packed& packed, float* values) {
#pragma unroll
    for (u32 i = 0; i < kPerLane; i += 2) {
      gpu::unpack_fp8_pair(packed.codes[i / 4] >> i % 4 * 8, values[i], values[i + 1]);
      values[i] *= packed.scale;
      values[i + 1] *= packed.scale;
    }
  }

  MOESHMEM_DEVICE static void deliver(u8* to, u32 bytes, const float* values) {
#pragma unroll
    for (u32 i = 0; i < kPerLane / kPerVector; ++i) {
      const u32 offset = lane_offset() + i * sizeof(Vec16);
      store_unit(to + offset, bytes - offset, narrow<Format>(values + i * kPerVector));
    }
  }
};

}  // namespace moeshmem::collective
