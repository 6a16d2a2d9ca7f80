// Puts, gets and signals, and the calls that complete them.
#pragma once

#include "moeshmem/queue.h"
#include "moeshmem/tile.h"

namespace moeshmem {

namespace detail {

// Returns the address of pe's copy of an object, for packets and, if pe is near, for stores.
template <class T>
MOESHMEM_DEVICE T* address_on(const Context& ctx, T* object, u32 pe) {
  const u64 offset = address_of(object) - address_of(ctx.heaps[ctx.me - ctx.first]);
  return reinterpret_cast<T*>(
      (is_near(ctx, pe) ? ctx.heaps[pe - ctx.first] : reinterpret_cast<u8*>(kRemoteHeap)) + offset);
}

// Like address_on, but an excluded PE gets its own copy, so that it cannot write to a near PE. (A
// remote PE closes the link instead.) The flag selects an address and does not branch, so its load
// overlaps with those of a put's source.
template <class T>
MOESHMEM_DEVICE T* peer_address(const Context& ctx, T* object, u32 pe) {
  // Pairs with the store in GPU.MembershipChanged. A new kernel, or an ended wait, sees that store.
  const bool excluded = gpu::load_speculative(ctx.excluded);
  T* const theirs = address_on(ctx, object, pe);
  return excluded && is_near(ctx, pe) ? object : theirs;
}

}  // namespace detail

// Returns pe's copy of a symmetric object, for direct loads and stores, or null if pe is remote.
template <class T>
MOESHMEM_DEVICE T* ptr(const Context& ctx, T* object, u32 pe) {
  return is_near(ctx, pe) ? detail::peer_address(ctx, object, pe) : nullptr;
}

// Counts a transfer made of the kernel's own loads and stores.
MOESHMEM_DEVICE void count_stores(const Context& ctx, u32 pe, u64 bytes) {
  if (bytes == 0) return;
  gpu::add_relaxed(&ctx.local->traffic[pe].store_puts, 1);
  gpu::add_relaxed(&ctx.local->traffic[pe].store_bytes, bytes);
}

namespace detail {

// Reports a fault of the queue to pe unless ok, which it returns.
MOESHMEM_DEVICE bool check_queue(const Context& ctx, u32 pe, bool ok) {
  if (!ok) report(ctx.fault_sink, kFaultQueue, pe);
  return ok;
}

// Has the leader run step once the group's writes are done, and shares its answer.
template <class Group, class Step>
MOESHMEM_DEVICE bool on_leader(const Context& ctx, const Group& group, u32 pe, Step step) {
  bool ok = true;
  group.sync();
  if (group.leads()) ok = check_queue(ctx, pe, step());
  return group.from_leader(ok);
}

// Says whether a signal can be a packet. NVIDIA's copy engines have no atomic add.
MOESHMEM_DEVICE bool queue_carries(const Context& ctx, u32 op, u32 pe) {
  return op == kSignalSet || ctx.queue_adds || !is_near(ctx, pe);
}

// Says whether a put's packets name its source, which is then in use until they are done.
MOESHMEM_DEVICE bool sends_in_place(const Context& ctx, const void* src, u64 bytes, u32 pe) {
  return uses_packets(ctx, pe, bytes) && (is_near(ctx, pe) || bytes > kRemoteShortBytes) &&
         sdma::reaches(ctx, src, bytes, pe);
}

MOESHMEM_DEVICE sdma::Slot signal_slot(u64* word, u64 value, u32 op) {
  return op == kSignalSet ? sdma::set(address_of(word), value) : sdma::add(address_of(word), value);
}

// A signal queues behind any packets that are in flight, so it overtakes neither their data nor an
// earlier signal to the same word.
MOESHMEM_DEVICE bool send_signal(const Context& ctx, u64* target, u64 value, u32 op, u32 pe) {
  if (!is_near(ctx, pe) || !sdma::idle(ctx, pe)) {
    if (queue_carries(ctx, op, pe)) {
      return sdma::submit(ctx, pe, 1, [&](u32) { return signal_slot(target, value, op); });
    }
    if (!sdma::drain(ctx, pe)) return false;
  }
  // Both pair with the load in wait_until.
  if (op == kSignalSet) {
    gpu::store_release(target, value);
  } else {
    gpu::add_release(target, value);
  }
  return true;
}

// Waits for a transfer whose packets may name local memory. If it fails, or never started, this
// withdraws that memory from a remote PE's packets, so the caller may reuse it in any case.
template <class Group>
MOESHMEM_DEVICE bool finish(const Context& ctx, const Group& group, bool started, u32 op,
                            const void* local, u64 bytes, u32 pe) {
  return on_leader(ctx, group, pe, [&] {
    if (started && sdma::drain(ctx, pe) && (op == kHostPut || sdma::answers(ctx, pe))) return true;
    if (!is_near(ctx, pe)) Thread{}.contend([&] { sdma::withdraw(ctx, pe, local, bytes); });
    return false;
  });
}

// This avoids indexing the set by a variable, which would move the set out of registers.
MOESHMEM_DEVICE bool has(const PESet& set, u32 pe) {
  u64 word = 0;
#pragma unroll
  for (u32 i = 0; i < kMaxPEs / 64; ++i) word |= pe / 64 == i ? set.words[i] : 0;
  return word >> pe % 64 & 1;
}

// Completes the caller's earlier stores, and the packets to each wanted PE from begin up to end.
template <class Wanted>
MOESHMEM_DEVICE bool complete(const Context& ctx, u32 begin, u32 end, Wanted wanted) {
  if (!ctx.packet_links && ctx.near == ctx.pes) begin = end;
  if (gpu::kHardwareQueues) {
    // Every receipt is on its way before the first is awaited, so their round trips overlap.
#pragma unroll 1
    for (u32 pe = begin; pe < end; ++pe) {
      if (has_ring(ctx, pe) && wanted(pe) &&
          !check_queue(ctx, pe, sdma::ask_for_receipt(ctx, pe, sdma::submitted(ctx, pe))))
        return false;
    }
  }
#pragma unroll 1
  for (u32 pe = begin; pe < end; ++pe) {
    if (has_ring(ctx, pe) && wanted(pe) && !check_queue(ctx, pe, sdma::drain(ctx, pe)))
      return false;
  }
  gpu::fence_system();
  return true;
}

MOESHMEM_DEVICE bool complete(const Context& ctx, const PESet& peers) {
  return complete(ctx, 0, ctx.pes, [&](u32 pe) { return has(peers, pe); });
}

}  // namespace detail

// Starts a put. src may be reused after a quiet.
template <class Group>
MOESHMEM_DEVICE bool put_nbi(const Context& ctx, const Group& group, void* dst, const void* src,
                             u64 bytes, u32 pe) {
  u8* to = detail::peer_address(ctx, static_cast<u8*>(dst), pe);
  const u8* from = static_cast<const u8*>(src);
  group.sync();
  if (!uses_packets(ctx, pe, bytes)) {
    group.copy(to, from, bytes);
    if (group.leads()) count_stores(ctx, pe, bytes);
    group.sync();
    return true;
  }
  if (detail::sends_in_place(ctx, from, bytes, pe)) {
    return detail::on_leader(ctx, group, pe,
                             [&] { return sdma::submit_copy(ctx, pe, to, from, bytes); });
  }
  bool ok = true;
  group.contend([&] {
    const u32 most = sdma::Staging(ctx, pe).bytes();
    for (u64 at = 0; ok && at < bytes; at += most) {
      const u32 chunk = gpu::min<u64>(bytes - at, most);
      ok = sdma::submit_staged(ctx, group, pe, to + at, chunk,
                               [&](u8* buffer) { group.copy(buffer, from + at, chunk); });
    }
  });
  if (group.leads()) detail::check_queue(ctx, pe, ok);
  return ok;
}

// Puts, and returns when src may be reused.
template <class Group>
MOESHMEM_DEVICE bool put(const Context& ctx, const Group& group, void* dst, const void* src,
                         u64 bytes, u32 pe) {
  const bool started = put_nbi(ctx, group, dst, src, bytes, pe);
  if (!detail::sends_in_place(ctx, src, bytes, pe)) return started;
  return detail::finish(ctx, group, started, kHostPut, src, bytes, pe);
}

namespace detail {

// With for_quiet, the next quiet must check that pe was not excluded while the get was in flight.
template <class Group>
MOESHMEM_DEVICE bool start_get(const Context& ctx, const Group& group, void* dst, const void* src,
                               u64 bytes, u32 pe, bool for_quiet) {
  u8* to = static_cast<u8*>(dst);
  const u8* from = detail::peer_address(ctx, static_cast<const u8*>(src), pe);
  if (bytes != 0 && uses_packets(ctx, pe, bytes) && sdma::reaches(ctx, to, bytes, pe)) {
    return detail::on_leader(ctx, group, pe, [&] {
      if (!sdma::answers(ctx, pe) || !sdma::submit_copy(ctx, pe, to, from, bytes)) return false;
      // Pairs with the load in drain.
      if (for_quiet && !is_near(ctx, pe)) gpu::add_release(&ctx.local->losses[pe].gets, 1);
      return true;
    });
  }
  group.sync();
  if (is_near(ctx, pe)) {
    group.copy(to, from, bytes);
    if (group.leads()) count_stores(ctx, pe, bytes);
    group.sync();
    return true;
  }
  bool ok = true;
  group.contend([&] {
    for (u64 at = 0; ok && at < bytes; at += ctx.remote_buffer_bytes) {
      const u32 chunk = gpu::min<u64>(bytes - at, ctx.remote_buffer_bytes);
      ok = sdma::get_staged(ctx, group, pe, to + at, from + at, chunk);
    }
  });
  if (group.leads()) detail::check_queue(ctx, pe, ok);
  return ok;
}

}  // namespace detail

// Starts a get. dst holds the data after a quiet that succeeds.
template <class Group>
MOESHMEM_DEVICE bool get_nbi(const Context& ctx, const Group& group, void* dst, const void* src,
                             u64 bytes, u32 pe) {
  return detail::start_get(ctx, group, dst, src, bytes, pe, true);
}

// Gets, and returns when dst holds the data.
template <class Group>
MOESHMEM_DEVICE bool get(const Context& ctx, const Group& group, void* dst, const void* src,
                         u64 bytes, u32 pe) {
  const bool started = detail::start_get(ctx, group, dst, src, bytes, pe, false);
  if (!uses_packets(ctx, pe, bytes)) return started;
  return detail::finish(ctx, group, started, kHostGet, dst, bytes, pe);
}

// Sets or adds to a word on pe (op is kSignalSet or kSignalAdd), after the
// caller's earlier puts to pe.
MOESHMEM_DEVICE bool signal(const Context& ctx, u64* word, u64 value, u32 op, u32 pe) {
  return detail::on_leader(ctx, Thread{}, pe, [&] {
    return detail::send_signal(ctx, detail::peer_address(ctx, word, pe), value, op, pe);
  });
}

// Starts a put, and a signal that arrives after its data. src may be reused after a quiet.
template <class Group>
MOESHMEM_DEVICE bool put_signal_nbi(const Context& ctx, const Group& group, void* dst,
                                    const void* src, u64 bytes, u64* word, u64 value, u32 op,
                                    u32 pe) {
  u64* target = detail::peer_address(ctx, word, pe);
  if (detail::queue_carries(ctx, op, pe) && detail::sends_in_place(ctx, src, bytes, pe)) {
    return detail::on_leader(ctx, group, pe, [&] {
      return sdma::submit_copy(ctx, pe, detail::peer_address(ctx, static_cast<u8*>(dst), pe),
                               static_cast<const u8*>(src), bytes, true,
                               detail::signal_slot(target, value, op));
    });
  }
  return put_nbi(ctx, group, dst, src, bytes, pe) && detail::on_leader(ctx, group, pe, [&] {
           return detail::send_signal(ctx, target, value, op, pe);
         });
}

// Like put_signal_nbi, but returns when src may be reused.
template <class Group>
MOESHMEM_DEVICE bool put_signal(const Context& ctx, const Group& group, void* dst, const void* src,
                                u64 bytes, u64* word, u64 value, u32 op, u32 pe) {
  const bool started = put_signal_nbi(ctx, group, dst, src, bytes, word, value, op, pe);
  if (!detail::sends_in_place(ctx, src, bytes, pe)) return started;
  return detail::finish(ctx, group, started, kHostPut, src, bytes, pe);
}

// Completes the caller's earlier puts and gets, on both paths, to every PE.
MOESHMEM_DEVICE bool quiet(const Context& ctx) {
  return detail::complete(ctx, 0, ctx.pes, [](u32) { return true; });
}

// Completes the caller's earlier puts and gets to one PE.
MOESHMEM_DEVICE bool quiet(const Context& ctx, u32 pe) {
  return detail::complete(ctx, pe, pe + 1, [](u32) { return true; });
}

// Orders the caller's earlier puts before its later ones. Only draining a queue orders it against
// stores, so this is a quiet.
MOESHMEM_DEVICE bool fence(const Context& ctx) { return quiet(ctx); }
MOESHMEM_DEVICE bool fence(const Context& ctx, u32 pe) { return quiet(ctx, pe); }

}  // namespace moeshmem
