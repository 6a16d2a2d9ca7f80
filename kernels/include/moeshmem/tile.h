// A tile is a wave's buffer in shared memory: data is loaded once and stored to many places. Where
// the GPU has a bulk copy unit (TMA), aligned data never passes through registers.
#pragma once

#include "moeshmem/group.h"

namespace moeshmem {

constexpr u32 kTileBytes = gpu::kTileStride - 16;

// Every lane calls each method. The cycle is fetch, await, scatter, recycle.
class Tile {
 public:
  // tiles has gpu::kTileStride bytes for each wave, aligned to 128.
  MOESHMEM_DEVICE explicit Tile(u8* tiles) : data_(tiles + gpu::wave_id() * gpu::kTileStride) {
    if (Wave{}.leads()) gpu::bulk_init(arrival());
    gpu::sync_wave();
  }

  MOESHMEM_DEVICE u8* data() const { return data_; }

  // Starts to load bytes from src to offset at. With last_use, the cache may evict src first.
  MOESHMEM_DEVICE void fetch(u32 at, const u8* src, u32 bytes, bool last_use = false) {
    if (!suits_bulk(at, src, bytes)) {
      wave_copy(data_ + at, src, bytes);
      publish();
    } else if (Wave{}.leads() && last_use) {
      gpu::bulk_load_last_use(data_ + at, src, bytes, arrival());
    } else if (Wave{}.leads()) {
      gpu::bulk_load(data_ + at, src, bytes, arrival());
    }
  }

  // Lane k fetches its src, if any, to offset k * stride. This needs TMA, and aligned data.
  MOESHMEM_DEVICE void gather(u32 stride, const u8* src, u32 bytes, bool last_use = false) {
    u8* to = data_ + gpu::lane_id() * stride;
    if (src && last_use) gpu::bulk_load_last_use(to, src, bytes, arrival());
    if (src && !last_use) gpu::bulk_load(to, src, bytes, arrival());
    gpu::sync_wave();
  }

  // Waits for all fetches since the last await.
  MOESHMEM_DEVICE void await() {
    if (Wave{}.leads()) gpu::bulk_end_loads(arrival());
    gpu::bulk_await_loads(arrival(), parity_);
    parity_ ^= 1;
  }

  // Must come between writes to data() and a scatter.
  MOESHMEM_DEVICE void publish() {
    gpu::bulk_fence_shared();
    gpu::sync_wave();
  }

  // Stores bytes from offset at to the dst of each lane that has one.
  MOESHMEM_DEVICE void scatter(u8* dst, u32 at, u32 bytes) {
    const bool bulk = suits_bulk(at, dst, bytes);
    if (dst && bulk) gpu::bulk_store(dst, data_ + at, bytes);
    for (gpu::LaneMask rest = gpu::ballot(dst && !bulk); rest; rest &= rest - 1) {
      wave_copy(gpu::shuffle(dst, gpu::first_bit(rest)), data_ + at, bytes);
    }
  }

  // Like scatter, but quicker for a few words, because a bulk copy is slow to start.
  MOESHMEM_DEVICE void scatter_words(u8* dst, u32 at, u32 bytes) {
    if (bytes > 8 * gpu::kWave || gpu::ballot((at | address_of(dst) | bytes) % 4)) {
      return scatter(dst, at, bytes);
    }
    const u32 low = gpu::lane_id(), high = low + gpu::kWave, words = bytes / 4;
    const u32* from = reinterpret_cast<const u32*>(data_ + at);
    const u32 first = low < words ? from[low] : 0, second = high < words ? from[high] : 0;
    for (gpu::LaneMask rest = gpu::ballot(dst); rest; rest &= rest - 1) {
      u32* to = reinterpret_cast<u32*>(gpu::shuffle(dst, gpu::first_bit(rest)));
      if (low < words) to[low] = first;
      if (high < words) to[high] = second;
    }
  }

  // Waits until the tile may be filled again.
  MOESHMEM_DEVICE void recycle() {
    gpu::bulk_await_store_reads();
    gpu::sync_wave();
  }

  // Waits until a release by any lane covers what was scattered.
  MOESHMEM_DEVICE void drain() {
    gpu::bulk_await_stores();
    gpu::sync_wave();
  }

 private:
  MOESHMEM_DEVICE u64* arrival() const { return reinterpret_cast<u64*>(data_ + kTileBytes); }
  MOESHMEM_DEVICE static bool suits_bulk(u32 at, const u8* global, u32 bytes) {
    return gpu::kHasBulkCopy && (at | address_of(global) | bytes) % 16 == 0;
  }

  // A GPU with a bulk copy unit rarely runs this, so there it is kept small and not fast.
  MOESHMEM_DEVICE static void wave_copy(u8* dst, const u8* src, u32 bytes) {
    const u32 low_bits = (address_of(dst) | address_of(src) | bytes) % 16, lane = gpu::lane_id();
    if (!gpu::kHasBulkCopy && low_bits == 0) {
      detail::copy_units<Vec16, 4>(lane, gpu::kWave, dst, src, bytes);
    } else if (low_bits % 4 == 0) {
      detail::copy_units<u32, 1>(lane, gpu::kWave, dst, src, bytes);
    } else {
      detail::copy_units<u8, 1>(lane, gpu::kWave, dst, src, bytes);
    }
  }

  u8* data_;
  u32 parity_ = 0;
};

// A Workgroup whose long copies go through its waves' tiles.
struct TiledWorkgroup : Workgroup {
  MOESHMEM_DEVICE explicit TiledWorkgroup(Tile& tile) : tile_(tile) {}

  MOESHMEM_DEVICE void copy(u8* dst, const u8* src, u64 bytes) const {
    constexpr u32 kChunk = kTileBytes / 1024 * 1024;
    constexpr u64 kMinBulkBytes = 64 * 1024;
    if (!gpu::kHasBulkCopy || bytes < kMinBulkBytes || (address_of(dst) | address_of(src)) % 16) {
      return Workgroup::copy(dst, src, bytes);
    }
    gpu::bulk_fence_global();
    for (u64 at = u64{gpu::wave_id()} * kChunk; at < bytes; at += gpu::block_waves() * kChunk) {
      const u32 chunk = gpu::min<u64>(kChunk, bytes - at);
      tile_.recycle();
      tile_.fetch(0, src + at, chunk);
      tile_.await();
      tile_.scatter(Wave{}.leads() ? dst + at : nullptr, 0, chunk);
    }
    tile_.drain();
  }

 private:
  Tile& tile_;
};

}  // namespace moeshmem
