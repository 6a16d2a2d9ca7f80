// SDMA 4.4 packets, and the producers' side of a ring. shmem/sdma does the same in Go. A ring's
// consumer is a copy engine if it leads to a near PE on AMD, and otherwise the library's proxy.
//
// A producer reserves ring slots with one add, waits for room, writes them, waits until the earlier
// reservations are committed, and rings the doorbell. So the doorbell never passes an unwritten
// slot. Any lanes of a wave may submit at once, to one ring or to several.
//
// A producer that times out leaves a gap, which closes the ring: nothing may follow a lost put
// until the host knows of it. The host then launches a kernel that calls reopen.
//
// AMD promises only that packets before the read pointer have been read, not that they are
// complete. So there a receipt follows them: a packet that stores its own cursor to Queue::drained.
#pragma once

#include "moeshmem/group.h"
#include "moeshmem/link.h"
#include "moeshmem/wait.h"

namespace moeshmem::sdma {

// A ring slot holds packets and then zeros, which are NOPs.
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

// An atomic operation on a remote PE's word. If answer is not 0, the word's old value is written to
// the link's staging buffer number answer - 1.
MOESHMEM_DEVICE Slot word(u32 op, u32 bytes, u64 at, u64 value, u64 expected, u32 answer) {
  return {{kWordPacket | op << 8 | bytes << 16, low(at), high(at), low(value)},
          {high(value), low(expected), high(expected), answer}};
}

// Says whether the consumer has finished everything before cursor.
MOESHMEM_DEVICE bool drained(const Context& ctx, u32 pe, u64 cursor) {
  Queue& queue = ctx.local->queues[pe];
  // Pairs with the store below, or with a receipt.
  if (gpu::poll(&queue.drained, [&](u64 done) { return done >= cursor; })) return true;
  if (has_hardware_queue(ctx, pe)) return false;
  u64 read = 0;
  // Pairs with the proxy's store.
  if (!gpu::poll(queue.read_ptr, [&](u64 done) { return (read = done) >= cursor; })) return false;
  // A race may store an older value, which only costs another read.
  gpu::fence_device();
  gpu::store_relaxed(&queue.drained, read);
  return true;
}

// Returns the cursor past every packet submitted so far.
MOESHMEM_DEVICE u64 submitted(const Context& ctx, u32 pe) {
  return gpu::load_relaxed(&ctx.local->queues[pe].committed);  // pairs with commit
}

// Says whether a producer has given up on the ring, since the host last reopened it.
MOESHMEM_DEVICE bool closed(const Context& ctx, u32 pe) {
  return gpu::load_relaxed(&ctx.local->losses[pe].abandoned);  // pairs with submit and close
}

// Closes the ring for a producer that has reserved nothing.
MOESHMEM_DEVICE void close(const Context& ctx, u32 pe) {
  gpu::fetch_or_relaxed(&ctx.local->losses[pe].abandoned, u64{1});  // pairs with closed
}

// Removes the gaps. It returns false, to be called again, while other producers have reservations.
MOESHMEM_DEVICE bool reopen(const Context& ctx, u32 pe) {
  if (!closed(ctx, pe)) return true;
  // All gaps lie past the doorbell. So if the abandoned bytes equal all that is reserved there, no
  // live producer has a reservation. The swap, which pairs with the add in submit, keeps another
  // caller from counting the same bytes.
  u64* abandoned = &ctx.local->losses[pe].abandoned;
  const u64 bytes = gpu::swap_relaxed(abandoned, u64{0}) & ~u64{1}, committed = submitted(ctx, pe);
  gpu::fence_system();
  if (bytes == 0 || gpu::compare_swap_relaxed(&ctx.local->queues[pe].reserved, committed + bytes,
                                              committed) == committed + bytes)
    return true;
  gpu::add_relaxed(abandoned, bytes);
  return false;
}

// Says whether the ring to pe, if there is one, is open and has no packets in flight.
MOESHMEM_DEVICE bool idle(const Context& ctx, u32 pe) {
  if (!has_ring(ctx, pe)) return true;
  const u64 cursor = submitted(ctx, pe);
  const bool open = !closed(ctx, pe);
  return drained(ctx, pe, cursor) && open;
}

// Says whether the consumer has read the ring up to cursor, so that it may be overwritten.
MOESHMEM_DEVICE bool has_read(const Context& ctx, u32 pe, u64 cursor) {
  // Pairs with the consumer's store.
  return gpu::kHardwareQueues ? gpu::load_relaxed(ctx.local->queues[pe].read_ptr) >= cursor
                              : drained(ctx, pe, cursor);
}

// Publishes the ring slots before end to the consumer, and lets the next producer commit.
MOESHMEM_DEVICE void commit(Queue& queue, u64* write_ptr, u64* doorbell, u64 end) {
  // The stores of the doorbell pair with the consumer's load. A proxy's ring has one word for both
  // pointers, so AMD's order suits it too.
  if (gpu::kHardwareQueues) {
    gpu::store_relaxed(write_ptr, end);
    gpu::store_in_order(doorbell, end);
  } else {
    gpu::fence_system();
    gpu::store_relaxed(doorbell, end);
  }
  gpu::store_in_order(&queue.committed, end);  // keeps the next doorbell behind this one
}

// Submits slot(0) to slot(count - 1), after all that the caller has written or acquired. Returns
// the cursor past them, or 0 if a wait timed out.
template <class Slots>
[[nodiscard]] MOESHMEM_DEVICE u64 submit(const Context& ctx, u32 pe, u32 count, Slots slot,
                                         bool receipt = true) {
  receipt &= has_hardware_queue(ctx, pe);
  const u32 slots = count + receipt;
  Queue& queue = ctx.local->queues[pe];
  // These loads come first so that they overlap with the reservation's round trip.
  const Queue fixed = queue;
  const u64 known_read = gpu::load_relaxed(&queue.drained);
  const u64 known_turn = gpu::load_relaxed(&queue.committed);
  const bool known_closed = closed(ctx, pe);
  const u64 start = gpu::fetch_add_relaxed(&queue.reserved, u64{slots} * kSlotBytes);
  const u64 end = start + slots * kSlotBytes;

  enum { kReserved, kRingFull, kWritten, kCommitted, kClosed } stage = kReserved;
  if (known_closed) stage = kClosed;
  const auto write_if_room = [&] {
    // A ring is never filled to the last slot: hardware would take it for empty.
    if (end - known_read >= fixed.ring_bytes &&
        !has_read(ctx, pe, end - fixed.ring_bytes + kSlotBytes)) {
      if (stage == kReserved) gpu::add_relaxed(&ctx.local->waits[pe].ring_full, 1);
      return kRingFull;
    }
#pragma unroll 1
    for (u32 i = 0; i < slots; ++i) {
      const u64 at = (start + i * kSlotBytes) & (fixed.ring_bytes - 1);
      const Slot packets = receipt && i == count ? set(address_of(&queue.drained), end) : slot(i);
      reinterpret_cast<Vec16*>(fixed.ring + at)[0] = packets.front;
      reinterpret_cast<Vec16*>(fixed.ring + at)[1] = packets.back;
    }
    // L2 is written back before this producer's turn, so that no other producer waits for that.
    if (gpu::kHardwareQueues) gpu::release_system();
    return kWritten;
  };
  // Both waits, for room and for the turn to commit, depend on earlier producers, which may be
  // lanes of this wave. So there is one loop, in which each lane goes as far as it can.
  const auto proceed = [&] {
    if (stage < kWritten) stage = write_if_room();
    // Pairs with the previous producer's commit.
    if (stage == kWritten &&
        (known_turn == start || gpu::load_relaxed(&queue.committed) == start)) {
      if (receipt) gpu::store_relaxed(&ctx.local->receipts[pe], end);  // pairs with ask_for_receipt
      commit(queue, fixed.write_ptr, fixed.doorbell, end);
      stage = kCommitted;
    }
    return gpu::done_in_lockstep(stage >= kCommitted);
  };
  (void)detail::spin(ctx, ctx.timeout_ns, detail::NoPE{}, proceed, [&](u64 since, u64 now) {
    if (stage == kRingFull) detail::add_time(ctx.local->waits[pe].queue, since, now);
    if (stage < kCommitted && closed(ctx, pe)) stage = kClosed;
  });
  if (stage == kCommitted) return end;
  // Pairs with the swap in reopen. Whoever reuses these slots runs after the kernel that reopens.
  gpu::add_relaxed(&ctx.local->losses[pe].abandoned, end - start);
  return 0;
}

// Makes sure that a receipt follows the packets before cursor, which may have been sent with none.
[[nodiscard]] MOESHMEM_DEVICE bool ask_for_receipt(const Context& ctx, u32 pe, u64 cursor) {
  // Pairs with the store in submit. An old value only costs a second receipt.
  return !has_hardware_queue(ctx, pe) || gpu::load_relaxed(&ctx.local->receipts[pe]) >= cursor ||
         submit(ctx, pe, 0, [](u32) { return Slot{}; });
}

// Waits until the packets before cursor are complete.
[[nodiscard]] MOESHMEM_DEVICE bool await(const Context& ctx, u32 pe, u64 cursor) {
  return ask_for_receipt(ctx, pe, cursor) &&
         spin_for_queue(ctx, pe, [&] { return drained(ctx, pe, cursor); });
}

// Says whether pe still answers gets and fetches. The proxy drops the packets to a remote PE that
// has been excluded, so this check follows every wait for its data.
[[nodiscard]] MOESHMEM_DEVICE bool answers(const Context& ctx, u32 pe) {
  // Pairs with the proxy's store, which comes before its store of the read pointer.
  return is_near(ctx, pe) ||
         !gpu::load_acquire(ctx.local->queues[pe].read_ptr + kRemoteDroppedWord);
}

// Waits for every packet submitted so far. It fails if a put or a get has been lost.
[[nodiscard]] MOESHMEM_DEVICE bool drain(const Context& ctx, u32 pe) {
  Losses& losses = ctx.local->losses[pe];
  u64 gets = 0;
  // Pairs with the add in start_get, so that the cursor below is past those gets.
  const bool unchecked = !is_near(ctx, pe) && gpu::poll(&losses.gets, [&](u64 started) {
    return (gets = started) != gpu::load_relaxed(&losses.gets_checked);
  });
  const u64 cursor = submitted(ctx, pe);
  if (closed(ctx, pe) || !await(ctx, pe, cursor) || (unchecked && !answers(ctx, pe))) return false;
  // A race may store an older count, which only costs another check.
  if (unchecked) gpu::store_relaxed(&losses.gets_checked, gets);
  return true;
}

// Asks the proxy to stop using local memory that packets to a remote PE name, after a wait for them
// has failed. internal/netproxy is the other side. If the proxy does not answer, this gives up
// after a second, plus a nanosecond for each byte that it may have to copy.
MOESHMEM_DEVICE void withdraw(const Context& ctx, u32 pe, const void* local, u64 bytes) {
  constexpr u64 kTimeoutNs = 1'000'000'000;
  Withdrawal* request =
      reinterpret_cast<Withdrawal*>(ctx.local->queues[pe].doorbell + kRemoteWithdrawalWord);
  u64* lock = &ctx.local->losses[pe].withdrawing;
  const u64 start = gpu::now_ns();
  const auto in_time = [&] {
    gpu::pause();
    return gpu::now_ns() - start < kTimeoutNs + bytes;
  };
  // Pairs with the store below, by the lock's last owner.
#pragma unroll 1
  while (gpu::swap_relaxed(lock, u64{1})) {
    if (!in_time()) return;
  }
  gpu::fence_system();
  const u64 asked = gpu::load_relaxed(&request->asked) + 1;
  gpu::store_relaxed(&request->base, address_of(local));
  gpu::store_relaxed(&request->bytes, bytes);
  // Both pair with connection.serveWithdrawal.
  gpu::store_release(&request->asked, asked);
#pragma unroll 1
  while (gpu::load_acquire(&request->done) != asked && in_time()) continue;
  gpu::store_release(lock, u64{0});
}

// Submits a copy of at least one byte, and then the trailer, if there is one. A copy with no
// trailer gets a receipt only on request, because a later signal or wait brings one.
[[nodiscard]] MOESHMEM_DEVICE u64 submit_copy(const Context& ctx, u32 pe, u8* dst, const u8* src,
                                              u64 bytes, bool has_trailer = false,
                                              Slot trailer = {}, bool receipt = false) {
  constexpr u64 kMaxBatchBytes = 32 * u64{kMaxCopyBytes};
  u64 cursor = 0;
  for (u64 done = 0; done < bytes; done += kMaxBatchBytes) {
    const u64 batch = gpu::min(bytes - done, kMaxBatchBytes);
    const u32 copies = (static_cast<u32>(batch) + kMaxCopyBytes - 1) / kMaxCopyBytes;
    const bool last = done + batch == bytes;
    const auto slot = [&](u32 i) {
      const u64 at = done + u64{i} * kMaxCopyBytes;
      const u32 length = gpu::min<u64>(bytes - at, kMaxCopyBytes);
      const Slot packet = copy(address_of(dst) + at, address_of(src) + at, length);
      return i < copies ? packet : Slot{trailer.front, trailer.back};
    };
    cursor =
        submit(ctx, pe, copies + (last && has_trailer), slot, last && (has_trailer || receipt));
    if (!cursor) break;
    gpu::add_relaxed(&ctx.local->traffic[pe].packets, copies);
    gpu::add_relaxed(&ctx.local->traffic[pe].packet_bytes, batch);
  }
  return cursor;
}

// Says whether the proxy has been given this local memory.
MOESHMEM_DEVICE bool proxy_reaches(const Context& ctx, const void* at, u64 bytes) {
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

// Says whether packets to near PEs can name this local memory.
MOESHMEM_DEVICE bool reaches(const Context& ctx, const void* at, u64 bytes) {
  // AMD's copy engines share the kernels' address space. Above this lie shared and private memory.
  constexpr u64 kGlobalMemoryEnd = u64{1} << 47;
  return gpu::kHardwareQueues ? address_of(at) < kGlobalMemoryEnd : proxy_reaches(ctx, at, bytes);
}

// Says whether packets to pe can. The network proxy also reaches a heap in host memory.
MOESHMEM_DEVICE bool reaches(const Context& ctx, const void* at, u64 bytes, u32 pe) {
  if (has_hardware_queue(ctx, pe)) return reaches(ctx, at, bytes);
  if (!is_near(ctx, pe)) {
    const Region heap = ctx.local->own_heap;
    const u64 offset = address_of(at) - heap.base;
    if (offset < heap.bytes && bytes <= heap.bytes - offset) return true;
  }
  return proxy_reaches(ctx, at, bytes);
}

// The staging buffers, for memory that packets cannot name. They are lent in ticket order, so a
// borrower waits only for groups that are already running. The rings to near PEs share one set.
// Each remote ring has its own, after its packets.
class Staging {
 public:
  static constexpr u64 kNoTurn = ~u64{0};

  MOESHMEM_DEVICE Staging(const Context& ctx, u32 pe) : ctx_(ctx), pe_(pe) {}

  MOESHMEM_DEVICE u32 bytes() const {
    return near() ? kStagingSlotBytes : ctx_.remote_buffer_bytes;
  }
  MOESHMEM_DEVICE u32 index(u64 turn) const { return turn % kStagingSlots; }
  MOESHMEM_DEVICE u8* buffer(u64 turn) const {
    const Queue& queue = ctx_.local->queues[pe_];
    return (near() ? ctx_.staging : queue.ring + queue.ring_bytes) + u64{index(turn)} * bytes();
  }

  // Returns the caller's turn once its buffer is free, or kNoTurn if a wait timed out. The previous
  // borrower may be a lane of this wave, so all up to give_back must be inside the group's contend.
  MOESHMEM_DEVICE u64 borrow() const {
    const u64 turn = gpu::fetch_add_relaxed(&turns().next, u64{1});
    StagingSlot& slot = turns().slots[index(turn)];
    // Pairs with the last borrower's store in give_back.
    const auto mine = [&] {
      return gpu::poll(&slot.turn, [&](u64 round) { return round == turn / kStagingSlots; });
    };
    // This wait has no timeout, because a borrower that gave up here would never pass its turn on.
    // The earlier borrowers' own waits do have timeouts.
    if (!detail::spin(ctx_, ~u64{0}, detail::NoPE{}, mine, [](u64, u64) {})) return kNoTurn;
    const u32 last_pe = slot.pe;
    const u64 cursor = slot.cursor;
    const bool open = !closed(ctx_, pe_);
    // No cursor means that no packet names the buffer.
    if (open && (!cursor || (!closed(ctx_, last_pe) && await(ctx_, last_pe, cursor)))) return turn;
    // The borrowers behind this one then fail at once.
    if (open) close(ctx_, last_pe);
    close(ctx_, pe_);
    gpu::store_release(&slot.turn, turn / kStagingSlots + 1);  // pairs with the next one's load
    return kNoTurn;
  }

  // Passes the buffer on. cursor is past the last packet that names it.
  MOESHMEM_DEVICE void give_back(u64 turn, u64 cursor) const {
    StagingSlot& slot = turns().slots[index(turn)];
    slot.cursor = cursor;
    slot.pe = pe_;
    gpu::store_release(&slot.turn, turn / kStagingSlots + 1);
  }

 private:
  MOESHMEM_DEVICE bool near() const { return is_near(ctx_, pe_); }
  MOESHMEM_DEVICE StagingTurns& turns() const {
    return near() ? ctx_.local->near_staging : ctx_.local->remote_staging[pe_];
  }

  const Context& ctx_;
  u32 pe_;
};

// Borrows a staging buffer, has the group fill(buffer) with at most its bytes, and submits them.
template <class Group, class Fill>
[[nodiscard]] MOESHMEM_DEVICE bool submit_staged(const Context& ctx, const Group& group, u32 pe,
                                                 u8* dst, u32 bytes, Fill fill) {
  const Staging staging(ctx, pe);
  const u64 turn = group.from_leader(group.leads() ? staging.borrow() : 0);
  if (turn == Staging::kNoTurn) return false;
  u8* buffer = staging.buffer(turn);
  fill(buffer);
  group.sync();
  u64 cursor = 0;
  if (group.leads()) {
    // The next borrower will want a receipt.
    cursor = submit_copy(ctx, pe, dst, buffer, bytes, false, {}, true);
    staging.give_back(turn, cursor);
  }
  return group.from_leader(cursor) != 0;
}

// Gets at most a staging buffer's bytes from a remote PE, into memory that packets cannot name.
template <class Group>
[[nodiscard]] MOESHMEM_DEVICE bool get_staged(const Context& ctx, const Group& group, u32 pe,
                                              u8* dst, const u8* src, u32 bytes) {
  const Staging staging(ctx, pe);
  const u64 turn = group.from_leader(group.leads() ? staging.borrow() : 0);
  if (turn == Staging::kNoTurn) return false;
  const u64 cursor = group.leads() ? submit_copy(ctx, pe, staging.buffer(turn), src, bytes) : 0;
  const bool ok = group.from_leader(cursor && await(ctx, pe, cursor) && answers(ctx, pe));
  if (ok) group.copy(dst, staging.buffer(turn), bytes);
  group.sync();
  if (group.leads()) staging.give_back(turn, cursor);
  return ok;
}

}  // namespace moeshmem::sdma
