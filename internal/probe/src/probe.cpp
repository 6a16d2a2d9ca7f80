// Kernels that test and time the device API. They use only its public header.
#include "moeshmem/device.h"
#include "probe_abi.h"

namespace moeshmem {

constexpr u32 kThreads = gpu::kTiledWaves * gpu::kWave;

extern MOESHMEM_SHARED __attribute__((aligned(128))) u8 tiles[];

namespace {

// Group number index moves its own args.bytes, and waits only in the last round.
template <class Group>
MOESHMEM_DEVICE void transfer(const ProbeArgs& args, const Group& group, u64 index) {
  const Context& ctx = args.context;
  u8* dst = args.dst + index * args.bytes;
  const u8* src = args.src + index * args.bytes;
  bool ok = true;
  for (u32 round = 1; ok && round < args.rounds; ++round) {
    ok = args.op == kProbeGet ? get_nbi(ctx, group, dst, src, args.bytes, args.pe)
                              : put_nbi(ctx, group, dst, src, args.bytes, args.pe);
  }
  if (!ok) return;
  if (args.op == kProbePut) {
    put(ctx, group, dst, src, args.bytes, args.pe);
  } else if (args.op == kProbeGet) {
    get(ctx, group, dst, src, args.bytes, args.pe);
  } else {
    put_signal(ctx, group, dst, src, args.bytes, args.word, 1, kSignalAdd, args.pe);
  }
}

}  // namespace

MOESHMEM_KERNEL(kThreads) probe_transfer(MOESHMEM_ARGUMENTS ProbeArgs args) {
  if (args.group == kProbeThread) {
    transfer(args, Thread{}, gpu::block_id() * gpu::block_size() + gpu::thread_id());
  } else if (args.group == kProbeWave) {
    transfer(args, Wave{}, gpu::grid_wave_id());
  } else if (args.group == kProbeWorkgroup) {
    transfer(args, Workgroup{}, gpu::block_id());
  } else {
    Tile tile(tiles);
    transfer(args, TiledWorkgroup(tile), gpu::block_id());
  }
}

// Two PEs take turns to put with a signal that counts on from args.value. The lower one starts.
MOESHMEM_KERNEL(kThreads) probe_ping_pong(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const Context& ctx = args.context;
  const Workgroup group;
  const bool serves = ctx.me < args.pe;
  for (u64 turn = !serves; turn < 2 * args.rounds + !serves; ++turn) {
    const u64 count = args.value + (turn - !serves) / 2 + 1;
    const bool ok = turn % 2 == 0 ? put_signal_nbi(ctx, group, args.dst, args.src, args.bytes,
                                                   args.word, count, kSignalSet, args.pe)
                                  : group.from_leader(group.leads() &&
                                                      wait_until(ctx, args.word, kEqual, count));
    if (!ok) return;
  }
}

// With a word, each round also checks that the barrier followed every PE's add to it.
MOESHMEM_KERNEL(kThreads) probe_barrier(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const Context& ctx = args.context;
  for (u64 round = 1; round <= args.rounds; ++round) {
    if (args.word && gpu::thread_id() < ctx.pes) {
      atomic_fetch_add(ctx, args.word, 1, gpu::thread_id());
    }
    if (!barrier(ctx, Workgroup{})) return;
    if (args.word && Workgroup{}.leads() && gpu::load_relaxed(args.word) < round * ctx.pes) {
      ++*args.result;
    }
  }
}

// One workgroup starts a put in each round and then does args.value steps of arithmetic.
MOESHMEM_KERNEL(kThreads) probe_overlap(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const Context& ctx = args.context;
  float chains[4] = {1, 2, 3, static_cast<float>(gpu::thread_id())};
  for (u32 round = 0; round < args.rounds; ++round) {
    if (args.bytes && !put_nbi(ctx, Workgroup{}, args.dst, args.src, args.bytes, args.pe)) return;
    for (u32 step = 0; step < static_cast<u32>(args.value); ++step) {
#pragma unroll
      for (u32 i = 0; i < 32; ++i) chains[i % 4] = __builtin_fmaf(chains[i % 4], 0.5f, 1.0f);
    }
    gpu::sync_block();
  }
  if (chains[0] + chains[1] + chains[2] + chains[3] < 0) *args.result = 1;  // keeps the work
}

// Writes the slots of a copy, an add and a set with these operands to result.
MOESHMEM_KERNEL(kThreads) probe_packets(MOESHMEM_ARGUMENTS ProbeArgs args) {
  if (gpu::thread_id() != 0) return;
  sdma::Slot* slots = reinterpret_cast<sdma::Slot*>(args.result);
  slots[0] = sdma::copy(address_of(args.dst), address_of(args.src), args.bytes);
  slots[1] = sdma::add(address_of(args.dst), args.value);
  slots[2] = sdma::set(address_of(args.dst), args.value);
}

// Keeps its stream busy for args.value nanoseconds.
MOESHMEM_KERNEL(kThreads) probe_delay(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const u64 start = gpu::now_ns();
  while (gpu::thread_id() == 0 && gpu::now_ns() - start < args.value) gpu::pause();
}

}  // namespace moeshmem
