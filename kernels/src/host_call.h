// The host's one-sided calls are the device's, made by a small kernel.
#pragma once

#include "moeshmem/device.h"

namespace moeshmem {

// Workgroups split the bytes, but never into shares that would change the path.
MOESHMEM_DEVICE void host_transfer(const HostArgs& args, u8* tiles) {
  const Context& ctx = args.context;
  u64 shares = gpu::grid_size();
  if (uses_packets(ctx, args.pe, args.bytes)) {
    const bool direct = sdma::reaches(ctx, args.op == kHostPut ? args.src : args.dst, args.bytes);
    shares = direct ? 1 : gpu::max<u64>(1, gpu::min(shares, args.bytes / (ctx.threshold + 128)));
  }
  if (gpu::block_id() >= shares) return;
  const u64 share = args.bytes / shares / 128 * 128;
  const u64 at = gpu::block_id() * share;
  const u64 bytes = gpu::block_id() + 1 == shares ? args.bytes - at : share;

  Tile tile(tiles);
  const TiledWorkgroup group(tile);
  if (args.op == kHostGet) {
    get_nbi(ctx, group, args.dst + at, args.src + at, bytes, args.pe);
  } else {
    put_nbi(ctx, group, args.dst + at, args.src + at, bytes, args.pe);
  }
}

MOESHMEM_DEVICE void host_word(const HostArgs& args) {
  const Context& ctx = args.context;
  if (gpu::thread_id() != 0) return;
  if (args.op == kHostSignal) {
    signal(ctx, args.word, args.value, args.mode, args.pe);
  } else if (args.op == kHostFetchAdd) {
    *args.result = atomic_fetch_add(ctx, args.word, args.value, args.pe);
  } else if (args.op == kHostWait) {
    wait_until(ctx, args.word, args.mode, args.value, args.result);
  } else {
    quiet(ctx);
  }
}

}  // namespace moeshmem
