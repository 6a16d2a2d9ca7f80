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
  } else if (args.op == kProbeGetNBI) {
    get_nbi(ctx, group, dst, src, args.bytes, args.pe);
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

// Neighbouring lanes put to different PEs, each args.bytes with a signal, in every round. A thread
// has its own place in src and dst.
MOESHMEM_KERNEL(kThreads) probe_scatter(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const Context& ctx = args.context;
  const u64 index = gpu::block_id() * gpu::block_size() + gpu::thread_id();
  u8* dst = args.dst + index * args.bytes;
  for (u32 round = 0; round < args.rounds; ++round) {
    if (!put_signal_nbi(ctx, Thread{}, dst, args.src + index * args.bytes, args.bytes, args.word, 1,
                        kSignalAdd, (gpu::thread_id() + round) % ctx.pes))
      return;
  }
  quiet(ctx);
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
  if (chains[0] + chains[1] + chains[2] + chains[3] < 0) *args.result = 1;  // or the work is elided
}

// Writes the ring slots of a copy, an add and a set with these operands to result.
MOESHMEM_KERNEL(kThreads) probe_packets(MOESHMEM_ARGUMENTS ProbeArgs args) {
  if (gpu::thread_id() != 0) return;
  sdma::Slot* slots = reinterpret_cast<sdma::Slot*>(args.result);
  slots[0] = sdma::copy(address_of(args.dst), address_of(args.src), args.bytes);
  slots[1] = sdma::add(address_of(args.dst), args.value);
  slots[2] = sdma::set(address_of(args.dst), args.value);
}

// Each thread of the job, numbered from 1, makes every atomic on the ProbeWords of args.pe.
MOESHMEM_KERNEL(kThreads) probe_atomics(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const Context& ctx = args.context;
  if (gpu::thread_id() >= args.rounds) return;
  ProbeWords* words = reinterpret_cast<ProbeWords*>(args.word);
  const u32 pe = args.pe, number = ctx.me * args.rounds + gpu::thread_id() + 1;
  const u32 ticket = atomic_fetch_add(ctx, &words->tickets, 1, pe);
  atomic_or(ctx, &words->claimed[ticket / 64], u64{1} << ticket % 64, pe);
  atomic_add(ctx, &words->sum, -(i64{number} << 31), pe);
  atomic_xor(ctx, &words->mixed, number * args.value, pe);
  atomic_and(ctx, &words->cleared, ~(1u << number % 16 * 2), pe);
  atomic_add(ctx, &words->swap_sum, atomic_swap(ctx, &words->swapped, number, pe), pe);
  atomic_set(ctx, &words->last, -7, pe);
  float held = atomic_fetch(ctx, &words->counter, pe), expected;
  do {
    expected = held;
    held = atomic_compare_swap(ctx, &words->counter, expected, expected + 0.5f, pe);
  } while (held != expected);
}

// Gets values of each width from the 16 bytes at src on args.pe, and puts them to its dst.
MOESHMEM_KERNEL(kThreads) probe_values(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const auto relay = [&](auto* dst) {
    const auto* src =
        reinterpret_cast<decltype(dst)>(args.src + (reinterpret_cast<u8*>(dst) - args.dst));
    put_value(args.context, dst, get_value(args.context, src, args.pe), args.pe);
  };
  if (gpu::thread_id() != 0) return;
  relay(reinterpret_cast<double*>(args.dst));
  relay(reinterpret_cast<float*>(args.dst + 8));
  relay(reinterpret_cast<short*>(args.dst + 12));
  relay(args.dst + 14);
}

// Tests four signed words against the values at src, leaving out those marked at dst. Then it
// joins a barrier, and waits. It writes each answer to result.
MOESHMEM_KERNEL(kThreads) probe_watch(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const Context& ctx = args.context;
  const i32* words = reinterpret_cast<i32*>(args.word);
  const Condition<i32> c{
      words, 4, kLess, 0, reinterpret_cast<i32*>(args.src), reinterpret_cast<int*>(args.dst)};
  u32* out = reinterpret_cast<u32*>(args.result);
  if (Workgroup{}.leads()) {
    out[0] = test_all(c);
    out[1] = test_any(c);
    out[2] = test_some(c, out + 3);
  }
  if (!sync(ctx, Workgroup{}, world(ctx)) || !Workgroup{}.leads()) return;
  if (wait_until_any(ctx, c, out[7]) && wait_until_all(ctx, c) &&
      wait_until_some(ctx, c, out + 9, out[8])) {
    out[13] = test_all(c);
  }
}

// One context puts args.bytes words, and another one word. Each sets a result after its quiet.
MOESHMEM_KERNEL(kThreads) probe_contexts(MOESHMEM_ARGUMENTS ProbeArgs args) {
  PrivateContext first(args.context), second(args.context);
  u32* dst = reinterpret_cast<u32*>(args.dst);
  const u32* src = reinterpret_cast<u32*>(args.src);
  if (!typed::put_nbi(first, Workgroup{}, dst, src, args.bytes, args.pe) || !Workgroup{}.leads())
    return;
  put_value(second, dst + args.bytes, src[args.bytes], args.pe);
  if (quiet(second)) gpu::store_release(args.result, u64{1});
  if (quiet(first)) gpu::store_release(args.result, u64{2});
}

// Keeps its stream busy for args.value nanoseconds.
MOESHMEM_KERNEL(kThreads) probe_delay(MOESHMEM_ARGUMENTS ProbeArgs args) {
  const u64 start = gpu::now_ns();
  while (gpu::thread_id() == 0 && gpu::now_ns() - start < args.value) gpu::pause();
}

}  // namespace moeshmem
