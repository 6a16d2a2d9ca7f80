// Short calls: every member stages its input, and reads all the others' directly.
//
// Each staged word is 32 bits of data beside 32 of the epoch, and arrives whole, so no fence or
// flag follows it. Calls alternate between two halves, so nothing need say that it has been read.
#pragma once

#include "elements.h"
#include "members.h"

namespace moeshmem::collective {

class Flat {
 public:
  MOESHMEM_DEVICE Flat(const CollectiveArgs& args, u64 epoch)
      : args_(args), epoch_(epoch), chunk_(args.chunk), words_((chunk_ + 3) / 4) {}

  MOESHMEM_DEVICE void stage() const {
    u64* staged = half_of(args_.rank);
    const u32 total = args_.parts * words_;
    const auto load = [&](u32 word) {
      const u32 part = args_.parts == 1 ? 0 : word / words_, at = 4 * (word - part * words_);
      return load_unit<u32>(args_.src + part * chunk_ + at, chunk_ - at);
    };
#pragma unroll 1
    for (u32 word = first(); word < total; word += 2 * stride()) {
      const bool pair = word + stride() < total;
      const u32 one = load(word), other = pair ? load(word + stride()) : 0;
      // These pair with the loads in read.
      gpu::store_relaxed(staged + word, u64{tag()} << 32 | one);
      if (pair) gpu::store_relaxed(staged + word + stride(), u64{tag()} << 32 | other);
    }
  }

  // Each call clears one word that it does not use, so that none lasts until its tag comes round
  // again.
  MOESHMEM_DEVICE void sweep() const {
    if (gpu::block_id() != 0 || gpu::thread_id() != gpu::block_size() - 1) return;
    const u32 word = static_cast<u32>(epoch_ / 2) % args_.flat_words;
    if (word >= args_.parts * words_) gpu::store_relaxed(half_of(args_.rank) + word, u64{0});
  }

  // A thread writes the words that it has staged, so an all-to-all may be in place.
  MOESHMEM_DEVICE void gather() const {
#pragma unroll 1
    for (u32 word = first(); word < args_.sources * words_; word += stride()) {
      const u32 part = word / words_, within = word - part * words_;
      u64 held[1][2];
      if (!read(args_.first + part, args_.first + part + 1, within, false, held)) return;
      store_unit<u32>(args_.dst + part * chunk_ + 4 * within, chunk_ - 4 * within, held[0][0]);
    }
  }

  template <class Format>
  MOESHMEM_DEVICE void reduce() const {
    constexpr u32 kRanks = 8, kCount = Format::kPerWord;
#pragma unroll 1
    for (u32 word = first(); word < words_; word += 2 * stride()) {
      const bool pair = word + stride() < words_;
      Totals<2 * kCount> totals(args_.reduction);
#pragma unroll 1
      for (u32 rank = 0; rank < args_.team.size; rank += kRanks) {
        u64 held[kRanks][2];
        if (!read(rank, args_.team.size, word, pair, held)) return;
#pragma unroll
        for (u32 i = 0; i < kRanks; ++i) {
          if (rank + i >= args_.team.size) break;
          float terms[2 * kCount];
          Format::widen(held[i][0], terms);
          Format::widen(held[i][1], terms + kCount);
          totals.take(terms);
        }
      }
      totals.finish(args_.team.size);
      const u32 at = 4 * word, next = at + 4 * stride();
      store_unit(args_.dst + at, chunk_ - at, Format::narrow(totals.values));
      if (pair) store_unit(args_.dst + next, chunk_ - next, Format::narrow(totals.values + kCount));
    }
  }

 private:
  MOESHMEM_DEVICE static u32 first() { return gpu::grid_wave_id() * gpu::kWave + gpu::lane_id(); }
  MOESHMEM_DEVICE static u32 stride() { return gpu::grid_size() * gpu::block_size(); }
  MOESHMEM_DEVICE u32 tag() const { return static_cast<u32>(epoch_) | 1u << 31; }
  MOESHMEM_DEVICE u64* half_of(u32 rank) const {
    return reinterpret_cast<u64*>(heap_of(args_, rank) + args_.flat) +
           epoch_ % 2 * args_.flat_words;
  }

  // Reads a word, or a pair a stride apart, from up to kRanks members below end.
  template <u32 kRanks>
  MOESHMEM_DEVICE bool read(u32 rank, u32 end, u32 word, bool pair, u64 (&held)[kRanks][2]) const {
    u32 late;
    const bool ok = spin_until(args_.context, [&] {
#pragma unroll
      for (u32 i = 0; i < kRanks; ++i) {
        held[i][0] = held[i][1] = u64{tag()} << 32;
        if (rank + i >= end) continue;
        const u64* at = half_of(rank + i) + args_.part * words_ + word;
        held[i][0] = gpu::load_relaxed(at);
        if (pair) held[i][1] = gpu::load_relaxed(at + stride());
      }
      late = 0;
#pragma unroll
      for (u32 i = 0; i < kRanks; ++i)
        late |= (held[i][0] >> 32 != tag() || held[i][1] >> 32 != tag()) << i;
      return !late || load_left(args_);
    });
    if (!ok || late) give_up(args_, rank + gpu::first_bit(late));
    return !late;
  }

  const CollectiveArgs& args_;
  const u64 epoch_;
  const u32 chunk_, words_;  // of each part
};

MOESHMEM_DEVICE void flat(const CollectiveArgs& args, Roll& roll) {
  const u64 epoch = next_epoch(args);
  const Flat call(args, epoch);
  call.stage();
  call.sweep();
  if (!call_roll<false>(args, roll, epoch)) return;
  if (args.reduction == kReduceNone) return call.gather();
  with_format(args.type, [&](auto format) { call.reduce<decltype(format)>(); });
}

// Begins any other call.
MOESHMEM_DEVICE bool begin(const CollectiveArgs& args, Roll& roll, u64 epoch,
                           const Range* ragged = nullptr) {
  Flat(args, epoch).sweep();
  return call_roll<true>(args, roll, epoch, ragged);
}

}  // namespace moeshmem::collective
