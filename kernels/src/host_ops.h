// The kernels behind the host's one-sided calls. They only call the device API, so both behave
// alike.
#pragma once

#include "moeshmem/device.h"

namespace moeshmem {

// Carries out a put or a get. The workgroups divide it, but never into shares so short that they
// would take another path.
MOESHMEM_DEVICE void host_transfer(const HostArgs& args, u8* tiles) {
  const Context& ctx = args.context;
  const HostCall& call = args.call;
  u64 shares = gpu::grid_size();
  if (uses_packets(ctx, call.pe, call.bytes)) {
    const bool direct =
        sdma::reaches(ctx, call.op == kHostPut ? call.src : call.dst, call.bytes, call.pe);
    shares = direct ? 1 : gpu::max<u64>(1, gpu::min(shares, call.bytes / (ctx.threshold + 128)));
  }
  if (gpu::block_id() >= shares) return;
  const u64 share = call.bytes / shares / 128 * 128;
  const u64 at = gpu::block_id() * share;
  const u64 bytes = gpu::block_id() + 1 == shares ? call.bytes - at : share;

  Tile tile(tiles);
  const TiledWorkgroup group(tile);
  if (call.op == kHostGet) {
    // The host keeps its own count of gets.
    detail::start_get(ctx, group, call.dst + at, call.src + at, bytes, call.pe, false);
  } else {
    put_nbi(ctx, group, call.dst + at, call.src + at, bytes, call.pe);
  }
}

template <class T>
MOESHMEM_DEVICE u64 host_value(const Context& ctx, const HostCall& call) {
  T* word = reinterpret_cast<T*>(call.word);
  if (call.mode == kAtomicRead) return get_value(ctx, word, call.pe);
  put_value(ctx, word, call.value, call.pe);
  return 0;
}

template <class T>
MOESHMEM_DEVICE u64 host_remote_word(const Context& ctx, const HostCall& call) {
  T* word = reinterpret_cast<T*>(call.word);
  if (call.fetches)
    return detail::fetch_remote(ctx, call.mode, word, call.value, call.pe, call.expected);
  detail::update_remote(ctx, call.mode, word, call.value, call.pe);
  return 0;
}

template <class T>
MOESHMEM_DEVICE u64 host_atomic(const Context& ctx, const HostCall& call) {
  T* word = reinterpret_cast<T*>(call.word);
  if (!is_near(ctx, call.pe)) return host_remote_word<T>(ctx, call);
  switch (call.mode) {
    case kAtomicAdd:
      return atomic_fetch_add(ctx, word, call.value, call.pe);
    case kAtomicAnd:
      return atomic_fetch_and(ctx, word, call.value, call.pe);
    case kAtomicOr:
      return atomic_fetch_or(ctx, word, call.value, call.pe);
    case kAtomicXor:
      return atomic_fetch_xor(ctx, word, call.value, call.pe);
    case kAtomicRead:
      return atomic_fetch(ctx, word, call.pe);
    case kAtomicCompareSwap:
      return atomic_compare_swap(ctx, word, call.expected, call.value, call.pe);
    default:
      if (call.fetches) return atomic_swap(ctx, word, call.value, call.pe);
      atomic_set(ctx, word, call.value, call.pe);
      return 0;
  }
}

// Reopens the rings after a failure that the host has been told of.
MOESHMEM_DEVICE void host_reopen(const Context& ctx, bool forgets_gets) {
#pragma unroll 1
  for (u32 pe = 0; pe < ctx.pes; ++pe) {
    if (!has_ring(ctx, pe)) continue;
    // If the ring stays closed, the next call on it fails and this runs again.
    (void)spin_for_queue(ctx, pe, [&] { return sdma::reopen(ctx, pe); });
    Losses& losses = ctx.local->losses[pe];
    if (forgets_gets && !sdma::answers(ctx, pe))
      gpu::store_relaxed(&losses.gets_checked,
                         gpu::load_relaxed(&losses.gets));  // pairs with drain
  }
}

// Carries out every other operation, in one wave.
MOESHMEM_DEVICE void host_word(const HostArgs& args) {
  const Context& ctx = args.context;
  const HostCall& call = args.call;
  if (call.op == kHostBarrier) barrier(ctx, Wave{}, call.team);
  if (gpu::thread_id() != 0) return;
  u64 result = 0;
  if (call.op == kHostSignal) {
    signal(ctx, call.word, call.value, call.mode, call.pe);
  } else if (call.op == kHostAtomic) {
    result = call.bytes == 8   ? host_atomic<u64>(ctx, call)
             : call.bytes == 4 ? host_atomic<u32>(ctx, call)
             : call.bytes == 2 ? host_value<unsigned short>(ctx, call)
                               : host_value<u8>(ctx, call);
  } else if (call.op == kHostWait) {
    wait_until(ctx, call.word, call.mode, call.value);
  } else if (call.op == kHostTimedWait) {
    const u64 start = gpu::now_ns();
    while (!detail::compare(result = signal_fetch(call.word), call.mode, call.value) &&
           gpu::now_ns() - start < call.expected)
      gpu::pause();
  } else if (call.op == kHostQuiet) {
    detail::complete(ctx, call.peers);
  } else if (call.op == kHostFinish) {
    detail::finish(ctx, Thread{}, true, call.mode, call.src, call.bytes, call.pe);
    gpu::fence_system();
  } else if (call.op == kHostReopen) {
    host_reopen(ctx, call.mode == kHostGet);
  }
  if (call.fetches) *args.result = result;
}

}  // namespace moeshmem
