// The flat algorithm, for short calls. Every member stages its input in its own heap, and reads all
// the others' from theirs.
//
// Each staged 64-bit word holds 32 bits of data and 32 bits of the epoch. A word arrives whole, so
// it needs no fence or flag. The staging area is double-buffered by epoch parity, and no member can
// be two calls ahead, so readers need not acknowledge.
#pragma once

#include "elements.h"
#include "headers.h"

namespace moeshmem::collective {

class Flat {
 public:
  MOESHMEM_DEVICE explicit Flat(const CollectiveArgs& args)
      : args_(args), chunk_(args.chunk), tiles_(flat_tiles(args)) {}

  MOESHMEM_DEVICE void stage() const {
    for_each_tile(args_.parts, [&](u32 part, u32 tile, u32 at) {
      const u64 data = load_unit<u64>(args_.src + (part * chunk_ + at), chunk_ - at);
      const u64 epoch = next_epoch(args_);  // this load overlaps with that of the data
      u64* words = reinterpret_cast<u64*>(heap_of(args_, args_.rank) + place(epoch, part, tile));
      // These pair with the loads in read.
      gpu::store_relaxed(words, u64{epoch_bits(epoch)} << 32 | static_cast<u32>(data));
      gpu::store_relaxed(words + gpu::kWave, u64{epoch_bits(epoch)} << 32 | data >> 32);
    });
  }

  // A lane writes the bytes that it has staged, so an all-to-all may be in place.
  MOESHMEM_DEVICE bool gather(u64 epoch) const {
    bool ok = true;
    for_each_tile(args_.sources, [&](u32 part, u32 tile, u32 at) {
      u64 held[1][2];
      ok &= read(epoch, args_.first + part, tile, held);
      store_unit(args_.dst + (part * chunk_ + at), chunk_ - at,
                 held[0][1] << 32 | static_cast<u32>(held[0][0]));
    });
    return ok;
  }

  MOESHMEM_DEVICE bool reduce(u64 epoch) const {
    constexpr u32 kRanks = 8;
    bool ok = true;
    with_format(args_.type, [&](auto format) {
      using Format = decltype(format);
      for_each_tile(1, [&](u32, u32 tile, u32 at) {
        Totals<2 * Format::kPerWord> totals(args_.reduction);
#pragma unroll 1
        for (u32 rank = 0; rank < args_.team.size; rank += kRanks) {
          u64 held[kRanks][2];
          ok &= read(epoch, rank, tile, held);
          totals.template take<kRanks>(args_.team.size - rank, [&](u32 i, float* terms) {
            Format::widen(held[i][0], terms);
            Format::widen(held[i][1], terms + Format::kPerWord);
          });
        }
        totals.finish(args_.team.size);
        store_unit(args_.dst + at, chunk_ - at,
                   u64{Format::narrow(totals.values + Format::kPerWord)} << 32 |
                       Format::narrow(totals.values));
      });
    });
    return ok;
  }

 private:
  MOESHMEM_DEVICE static u32 epoch_bits(u64 epoch) { return static_cast<u32>(epoch) | 1u << 31; }

  // The grid's waves take the tiles in turn, as body(part, tile, the lane's offset in the part).
  template <class Body>
  MOESHMEM_DEVICE void for_each_tile(u32 parts, Body body) const {
    u32 tile = gpu::grid_wave_id();
#pragma unroll 1
    for (u32 part = 0; part < parts; ++part, tile -= tiles_) {
#pragma unroll 1
      for (; tile < tiles_; tile += gpu::grid_waves()) {
        body(part, tile, tile * kFlatTileBytes + gpu::lane_id() * kFlatLaneBytes);
      }
    }
  }

  // Returns the heap offset of this lane's first word of a tile.
  MOESHMEM_DEVICE u64 place(u64 epoch, u32 part, u32 tile) const {
    return flat_half(args_, epoch) + ((part * tiles_ + tile) * kFlatTileWords + gpu::lane_id()) * 8;
  }

  // Reads this lane's words from kRanks members, from rank on. Returns false if the call aborts.
  template <u32 kRanks>
  MOESHMEM_DEVICE bool read(u64 epoch, u32 rank, u32 tile, u64 (&held)[kRanks][2]) const {
    const u64 at = place(epoch, args_.part, tile);
    const auto staleness = [&](u32 i) -> u32 {
      return (held[i][0] >> 32 ^ epoch_bits(epoch)) | (held[i][1] >> 32 ^ epoch_bits(epoch));
    };
    u32 stale;
    (void)spin_until(args_.context, [&] {
#pragma unroll
      for (u32 i = 0; i < kRanks; ++i) {
        const u64* words = reinterpret_cast<u64*>(heap_of(args_, rank + i) + at);
        held[i][0] = gpu::load_relaxed(words);
        held[i][1] = gpu::load_relaxed(words + gpu::kWave);
      }
      stale = 0;
#pragma unroll
      for (u32 i = 0; i < kRanks; ++i) stale |= staleness(i);
      return !stale || load_abort(args_);
    });
    if (!stale) return true;
    u32 late = 0;
#pragma unroll
    for (u32 i = kRanks; i-- > 0;) late = staleness(i) ? rank + i : late;
    abort_call(args_, late < args_.team.size ? late : args_.rank);
    return false;
  }

  const CollectiveArgs& args_;
  const u32 chunk_, tiles_;  // of each part
};

MOESHMEM_DEVICE bool run_flat(const CollectiveArgs& args, HeaderTable& headers) {
  const Flat call(args);
  call.stage();
  const u64 epoch = next_epoch(args);
  if (!exchange_headers<false>(args, headers, epoch)) return false;
  return args.reduction == kReduceNone ? call.gather(epoch) : call.reduce(epoch);
}

}  // namespace moeshmem::collective
