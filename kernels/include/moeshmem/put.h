// Puts, gets and signals, and the calls that complete them.
#pragma once

#include "moeshmem/queue.h"
#include "moeshmem/tile.h"

namespace moeshmem {

// Says whether pe is on this machine.
MOESHMEM_DEVICE bool is_near(const Context& ctx, u32 pe) { return pe - ctx.first < ctx.near; }

// Returns pe's copy of a symmetric object, for direct loads and stores.
template <class T>
MOESHMEM_DEVICE T* ptr(const Context& ctx, T* object, u32 pe) {
  return reinterpret_cast<T*>(ctx.heaps[pe] + (address_of(object) - address_of(ctx.heaps[ctx.me])));
}

// The 128 KiB rule.
MOESHMEM_DEVICE bool uses_packets(const Context& ctx, u32 pe, u64 bytes) {
  return bytes >= ctx.threshold && (ctx.packet_links >> pe & 1);
}

// Counts a transfer made of the kernel's own loads and stores.
MOESHMEM_DEVICE void count_stores(const Context& ctx, u32 pe, u64 bytes) {
  if (bytes == 0) return;
  gpu::add_relaxed(&ctx.local->traffic[pe].store_puts, 1);
  gpu::add_relaxed(&ctx.local->traffic[pe].store_bytes, bytes);
}

namespace detail {

MOESHMEM_DEVICE bool queue_moved(const Context& ctx, u32 pe, bool moved) {
  if (!moved) report(ctx.reporter, kFaultQueue, pe);
  return moved;
}

// Has the leader run step once the group's writes are done, and shares its answer.
template <class Group, class Step>
MOESHMEM_DEVICE bool lead(const Context& ctx, const Group& group, u32 pe, Step step) {
  bool ok = true;
  group.sync();
  group.contend([&] {
    if (group.leads()) ok = queue_moved(ctx, pe, step());
  });
  return group.from_leader(ok);
}

MOESHMEM_DEVICE bool queue_carries(const Context& ctx, u32 op) {
  return op == kSignalSet || ctx.engine_adds;
}

MOESHMEM_DEVICE sdma::Slot signal_slot(u64* word, u64 value, u32 op) {
  return op == kSignalSet ? sdma::set(address_of(word), value) : sdma::add(address_of(word), value);
}

// A signal goes behind the packets that are still out, so it overtakes neither
// their data nor an earlier signal to the same word.
MOESHMEM_DEVICE bool send_signal(const Context& ctx, u64* remote, u64 value, u32 op, u32 pe) {
  if (!sdma::idle(ctx, pe)) {
    if (queue_carries(ctx, op)) {
      return sdma::submit(ctx, pe, 1, [&](u32) { return signal_slot(remote, value, op); });
    }
    if (!sdma::drain(ctx, pe)) return false;
  }
  // Both pair with the load in wait_until.
  if (op == kSignalSet) {
    gpu::store_release(remote, value);
  } else {
    gpu::add_release(remote, value);
  }
  return true;
}

// Completes the caller's earlier stores, and the packets to the PEs that have a bit in links.
MOESHMEM_DEVICE bool complete(const Context& ctx, u64 links) {
  for (links &= ctx.packet_links; links; links &= links - 1) {
    const u32 pe = gpu::first_bit(links);
    if (!queue_moved(ctx, pe, sdma::drain(ctx, pe))) return false;
  }
  gpu::fence_system();
  return true;
}

}  // namespace detail

// Starts a put. src may be reused after a quiet.
template <class Group>
MOESHMEM_DEVICE bool put_nbi(const Context& ctx, const Group& group, void* dst, const void* src,
                             u64 bytes, u32 pe) {
  u8* to = ptr(ctx, static_cast<u8*>(dst), pe);
  const u8* from = static_cast<const u8*>(src);
  group.sync();
  if (!uses_packets(ctx, pe, bytes)) {
    group.copy(to, from, bytes);
    if (group.leads()) count_stores(ctx, pe, bytes);
    group.sync();
    return true;
  }
  if (sdma::reaches(ctx, from, bytes)) {
    return detail::lead(ctx, group, pe,
                        [&] { return sdma::submit_copy(ctx, pe, to, from, bytes); });
  }
  bool ok = true;
  group.contend([&] {
    for (u64 at = 0; ok && at < bytes; at += kStagingSlotBytes) {
      const u32 piece = gpu::min<u64>(bytes - at, kStagingSlotBytes);
      ok = sdma::submit_staged(ctx, group, pe, to + at, piece,
                               [&](u8* buffer) { group.copy(buffer, from + at, piece); });
    }
  });
  if (group.leads()) detail::queue_moved(ctx, pe, ok);
  return ok;
}

// Puts, and returns when src may be reused.
template <class Group>
MOESHMEM_DEVICE bool put(const Context& ctx, const Group& group, void* dst, const void* src,
                         u64 bytes, u32 pe) {
  if (!put_nbi(ctx, group, dst, src, bytes, pe)) return false;
  if (!uses_packets(ctx, pe, bytes) || !sdma::reaches(ctx, src, bytes)) return true;
  return detail::lead(ctx, group, pe, [&] { return sdma::drain(ctx, pe); });
}

// Starts a get. dst holds the data after a quiet.
template <class Group>
MOESHMEM_DEVICE bool get_nbi(const Context& ctx, const Group& group, void* dst, const void* src,
                             u64 bytes, u32 pe) {
  u8* to = static_cast<u8*>(dst);
  const u8* from = ptr(ctx, static_cast<const u8*>(src), pe);
  if (uses_packets(ctx, pe, bytes) && sdma::reaches(ctx, to, bytes)) {
    return detail::lead(ctx, group, pe,
                        [&] { return sdma::submit_copy(ctx, pe, to, from, bytes); });
  }
  group.sync();
  group.copy(to, from, bytes);
  if (group.leads()) count_stores(ctx, pe, bytes);
  group.sync();
  return true;
}

// Gets, and returns when dst holds the data.
template <class Group>
MOESHMEM_DEVICE bool get(const Context& ctx, const Group& group, void* dst, const void* src,
                         u64 bytes, u32 pe) {
  if (!get_nbi(ctx, group, dst, src, bytes, pe)) return false;
  if (!uses_packets(ctx, pe, bytes)) return true;
  return detail::lead(ctx, group, pe, [&] { return sdma::drain(ctx, pe); });
}

// Sets or adds to a word on pe (op is kSignalSet or kSignalAdd), after the
// caller's earlier puts to pe.
MOESHMEM_DEVICE bool signal(const Context& ctx, u64* word, u64 value, u32 op, u32 pe) {
  return detail::lead(ctx, Thread{}, pe,
                      [&] { return detail::send_signal(ctx, ptr(ctx, word, pe), value, op, pe); });
}

// Starts a put, and a signal that arrives after its data. src may be reused after a quiet.
template <class Group>
MOESHMEM_DEVICE bool put_signal_nbi(const Context& ctx, const Group& group, void* dst,
                                    const void* src, u64 bytes, u64* word, u64 value, u32 op,
                                    u32 pe) {
  u64* remote = ptr(ctx, word, pe);
  if (uses_packets(ctx, pe, bytes) && detail::queue_carries(ctx, op) &&
      sdma::reaches(ctx, src, bytes)) {
    return detail::lead(ctx, group, pe, [&] {
      return sdma::submit_copy(ctx, pe, ptr(ctx, static_cast<u8*>(dst), pe),
                               static_cast<const u8*>(src), bytes, true,
                               detail::signal_slot(remote, value, op));
    });
  }
  return put_nbi(ctx, group, dst, src, bytes, pe) && detail::lead(ctx, group, pe, [&] {
           return detail::send_signal(ctx, remote, value, op, pe);
         });
}

// The same, but returns when src may be reused.
template <class Group>
MOESHMEM_DEVICE bool put_signal(const Context& ctx, const Group& group, void* dst, const void* src,
                                u64 bytes, u64* word, u64 value, u32 op, u32 pe) {
  if (!put_signal_nbi(ctx, group, dst, src, bytes, word, value, op, pe)) return false;
  if (!uses_packets(ctx, pe, bytes)) return true;
  return detail::lead(ctx, group, pe, [&] { return sdma::drain(ctx, pe); });
}

// Completes the caller's earlier puts and gets, on both paths, to every PE.
MOESHMEM_DEVICE bool quiet(const Context& ctx) { return detail::complete(ctx, ~u64{0}); }

// The same, to one PE.
MOESHMEM_DEVICE bool quiet(const Context& ctx, u32 pe) {
  return detail::complete(ctx, u64{1} << pe);
}

// Orders the caller's earlier puts before its later ones. Nothing orders a
// queue against stores short of draining it, so this is a quiet.
MOESHMEM_DEVICE bool fence(const Context& ctx) { return quiet(ctx); }
MOESHMEM_DEVICE bool fence(const Context& ctx, u32 pe) { return quiet(ctx, pe); }

}  // namespace moeshmem
