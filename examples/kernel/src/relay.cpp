// Each PE computes chunks and puts each to the next PE, with a signal. A chunk of 128 KiB goes as
// a packet where the link has an engine, so it travels while the next one is being computed.
#include "moeshmem/device.h"

namespace shmem = moeshmem;

constexpr unsigned kRelayThreads = 256, kChunks = 8, kChunkWords = 32768;

struct RelayArgs {
  shmem::Context context;
  unsigned* made;     // kChunks chunks of this PE's own
  unsigned* inbox;    // as many, in the symmetric heap
  shmem::u64* count;  // of the chunks in the inbox; symmetric, and 0 at first
};

// One workgroup runs this.
MOESHMEM_KERNEL(kRelayThreads) relay(MOESHMEM_ARGUMENTS RelayArgs args) {
  const shmem::Context& ctx = args.context;
  const shmem::Workgroup group;
  for (unsigned chunk = 0; chunk < kChunks; ++chunk) {
    const unsigned first = chunk * kChunkWords;
    for (unsigned i = first + shmem::gpu::thread_id(); i < first + kChunkWords;
         i += kRelayThreads) {
      args.made[i] = i * i + ctx.me;
    }
    if (!shmem::typed::put_signal_nbi(ctx, group, args.inbox + first, args.made + first,
                                      kChunkWords, args.count, chunk + 1, shmem::kSignalSet,
                                      (ctx.me + 1) % ctx.pes)) {
      return;  // the host's next quiet says why
    }
  }
  if (group.leads() && shmem::wait_until(ctx, args.count, shmem::kEqual, kChunks))
    shmem::quiet(ctx);
}
