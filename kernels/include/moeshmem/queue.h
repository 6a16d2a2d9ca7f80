// SDMA 4.4 packets, and the producers' side of a ring. shmem/sdma does the same in Go.
//
// A producer reserves slots with one add, waits for room, writes them, waits for
// its turn, and rings the doorbell. So the doorbell never passes an unwritten slot.
//
// AMD promises only that packets before the read pointer have been read. So there a
// receipt follows them: a packet that stores its own cursor to Queue::drained.
#pragma once

#include "moeshmem/group.h"
#include "moeshmem/wait.h"

namespace moeshmem::sdma {

// Packets, then zeros, which are NOPs.
struct Slot {
  Vec16 front, back;
};
static_assert(sizeof(Slot) == kSlotBytes);

MOESHMEM_DEVICE u32 low(u64 value) { return static_cast<u32>(value); }
MOESHMEM_DEVICE u32 high(u64 value) { return static_cast<u32>(value >> 32); }

// COPY_LINEAR of 1 to 2^30 bytes.
MOESHMEM_DEVICE Slot copy(u64 dst, u64 src, u32 bytes) {
  return {{1, bytes - 1, 0, low(src)}, {high(src), low(dst), high(dst), 0}};
}

MOESHMEM_DEVICE Vec16 fence(u64 at, u32 value) { return {5, low(at), high(at), value}; }

// Hardware has no 64-bit store. The low half goes first, so a growing word never overshoots.
MOESHMEM_DEVICE Slot set(u64 at, u64 value) {
  return {fence(at, low(value)), fence(at + 4, high(value))};
}

// ATOMIC with the operation ADD64.
MOESHMEM_DEVICE Slot add(u64 at, u64 value) {
  return {{10 | 47 << 25, low(at), high(at), low(value)}, {high(value), 0, 0, 0}};
}

// Says whether the engine has finished everything before cursor.
MOESHMEM_DEVICE bool drained(Queue& queue, u64 cursor) {
  if (gpu::load_acquire(&queue.drained) >= cursor) return true;  // pairs with the store below
  if (gpu::kHardwareQueues) return false;                        // or with a receipt
  const u64 read = gpu::load_acquire(queue.read_ptr);            // pairs with the engine's store
  if (read < cursor) return false;
  // A race may store an older value, which only costs another read.
  gpu::fence_device();
  gpu::store_relaxed(&queue.drained, read);
  return true;
}

MOESHMEM_DEVICE bool idle(const Context& ctx, u32 pe) {
  Queue& queue = ctx.local->queues[pe];
  return !(ctx.packet_links >> pe & 1) || drained(queue, gpu::load_relaxed(&queue.committed));
}

// Waits until the ring may be overwritten up to cursor.
[[nodiscard]] MOESHMEM_DEVICE bool await_read(const Context& ctx, u32 pe, u64 cursor) {
  const auto has_room = [&] {
    Queue& queue = ctx.local->queues[pe];
    // Pairs with the engine's store.
    return gpu::kHardwareQueues ? gpu::load_acquire(queue.read_ptr) >= cursor
                                : drained(queue, cursor);
  };
  if (has_room()) return true;
  gpu::add_relaxed(&ctx.local->waits[pe].ring_full, 1);
  return spin_for_queue(ctx, pe, has_room);
}

// Submits slot(0) to slot(count - 1), after all that the caller has written or
// acquired. Returns the cursor past them, or 0 if a wait ran out.
template <class Slots>
[[nodiscard]] MOESHMEM_DEVICE u64 submit(const Context& ctx, u32 pe, u32 count, Slots slot,
                                         bool receipt = true) {
  const u32 slots = count + (gpu::kHardwareQueues && receipt);
  Queue& queue = ctx.local->queues[pe];
  // These are read beside the reservation, not after it.
  const Queue fixed = queue;
  const u64 committed = gpu::load_relaxed(&queue.committed);
  const u64 start = gpu::fetch_add_relaxed(&queue.reserved, u64{slots} * kSlotBytes);
  const u64 end = start + slots * kSlotBytes;
  // A ring is never filled to the last slot: hardware would take it for empty.
  if (end - fixed.drained >= fixed.ring_bytes &&
      !await_read(ctx, pe, end - fixed.ring_bytes + kSlotBytes))
    return 0;
#pragma unroll 1
  for (u32 i = 0; i < slots; ++i) {
    const u64 at = (start + i * kSlotBytes) & (fixed.ring_bytes - 1);
    const Slot packets =
        gpu::kHardwareQueues && i == count ? set(address_of(&queue.drained), end) : slot(i);
    reinterpret_cast<Vec16*>(fixed.ring + at)[0] = packets.front;
    reinterpret_cast<Vec16*>(fixed.ring + at)[1] = packets.back;
  }
  // Pairs with the previous producer's store to committed, below, through the fence.
  const auto my_turn = [&] { return gpu::load_relaxed(&queue.committed) == start; };
  if (committed != start && !spin_until(ctx, my_turn)) return 0;
  gpu::fence_system();
  if (fixed.write_ptr != fixed.doorbell) {
    gpu::store_relaxed(fixed.write_ptr, end);
    gpu::fence_system();
  }
  gpu::store_relaxed(fixed.doorbell, end);    // pairs with the engine's load
  gpu::store_release(&queue.committed, end);  // keeps the next doorbell behind this one
  return end;
}

// Waits until the packets before cursor are complete.
[[nodiscard]] MOESHMEM_DEVICE bool await(const Context& ctx, u32 pe, u64 cursor) {
  if (gpu::kHardwareQueues && !drained(ctx.local->queues[pe], cursor)) {
    // Those packets may have gone without a receipt.
    bool asked = true;
    gpu::one_lane_at_a_time([&] { asked = submit(ctx, pe, 0, [](u32) { return Slot{}; }); });
    if (!asked) return false;
  }
  return spin_for_queue(ctx, pe, [&] { return drained(ctx.local->queues[pe], cursor); });
}

// Waits for every packet submitted so far.
[[nodiscard]] MOESHMEM_DEVICE bool drain(const Context& ctx, u32 pe) {
  return await(ctx, pe, gpu::load_relaxed(&ctx.local->queues[pe].committed));
}

// Submits a copy of at least one byte, and then the slot behind it if there is one.
// A bare copy saves the engine a receipt, as a signal or a wait brings one later.
[[nodiscard]] MOESHMEM_DEVICE u64 submit_copy(const Context& ctx, u32 pe, u8* dst, const u8* src,
                                              u64 bytes, bool followed = false, Slot behind = {}) {
  constexpr u64 kMostPerBatch = 32 * u64{kMaxCopyBytes};
  u64 cursor = 0;
  for (u64 done = 0; done < bytes; done += kMostPerBatch) {
    const u64 batch = gpu::min(bytes - done, kMostPerBatch);
    const u32 copies = (static_cast<u32>(batch) + kMaxCopyBytes - 1) / kMaxCopyBytes;
    const bool last = followed && done + batch == bytes;
    const auto slot = [&](u32 i) {
      const u64 at = done + u64{i} * kMaxCopyBytes;
      const u32 length = gpu::min<u64>(bytes - at, kMaxCopyBytes);
      const Slot packet = copy(address_of(dst) + at, address_of(src) + at, length);
      return i < copies ? packet : Slot{behind.front, behind.back};
    };
    cursor = submit(ctx, pe, copies + last, slot, last);
    if (!cursor) break;
    gpu::add_relaxed(&ctx.local->traffic[pe].packets, copies);
    gpu::add_relaxed(&ctx.local->traffic[pe].packet_bytes, batch);
  }
  return cursor;
}

// Says whether the engine can reach this local memory.
MOESHMEM_DEVICE bool reaches(const Context& ctx, const void* at, u64 bytes) {
  constexpr u32 kInFlight = 4;
  const Local& local = *ctx.local;
  bool found = false;
  u32 first = 0;
  do {
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      const Region region = local.regions[first + i];
      const u64 offset = address_of(at) - region.base;
      found |= (offset < region.bytes) & (bytes <= region.bytes - offset);
    }
    first += kInFlight;
  } while (!found && first < local.region_count);
  return found;
}

// Borrows a staging buffer, has the group fill(buffer) with at most
// kStagingSlotBytes, and submits them. Buffers are lent in turn, so a borrower
// waits only for groups that are already running.
template <class Group, class Fill>
[[nodiscard]] MOESHMEM_DEVICE bool submit_staged(const Context& ctx, const Group& group, u32 pe,
                                                 u8* dst, u32 bytes, Fill fill) {
  constexpr u64 kFailed = ~u64{0};
  u64 turn = 0;
  if (group.leads()) {
    turn = gpu::fetch_add_relaxed(&ctx.local->next_slot, u64{1});
    StagingSlot& slot = ctx.local->slots[turn % kStagingSlots];
    // Pairs with the last borrower's store to turn, below.
    const auto mine = [&] { return gpu::load_acquire(&slot.turn) == turn / kStagingSlots; };
    if (!spin_until(ctx, mine) || !await(ctx, slot.pe, slot.cursor)) turn = kFailed;
  }
  turn = group.from_leader(turn);
  if (turn == kFailed) return false;
  u8* buffer = ctx.staging + turn % kStagingSlots * kStagingSlotBytes;
  fill(buffer);
  group.sync();
  u64 cursor = 0;
  if (group.leads()) {
    StagingSlot& slot = ctx.local->slots[turn % kStagingSlots];
    // On hardware NOPs follow, for their receipt: the next borrower will want one.
    slot.cursor = cursor = submit_copy(ctx, pe, dst, buffer, bytes, gpu::kHardwareQueues);
    slot.pe = pe;
    gpu::store_release(&slot.turn, turn / kStagingSlots + 1);
  }
  return group.from_leader(cursor) != 0;
}

}  // namespace moeshmem::sdma
