// One kernel for each way of passing data on. ordering_test.go reads their instructions.
#include "moeshmem/device.h"

namespace moeshmem {

struct Litmus {
  Context ctx;
  u64* data;
  u64* flag;
};

// Each thread has words of its own, or the compiler would merge their atomics.
#define LITMUS(name, ...)                                                \
  MOESHMEM_KERNEL(4 * gpu::kWave) name(MOESHMEM_ARGUMENTS Litmus args) { \
    [[maybe_unused]] const Context& ctx = args.ctx;                      \
    u64& data = args.data[gpu::thread_id()];                             \
    [[maybe_unused]] u64* flag = args.flag + gpu::thread_id();           \
    __VA_ARGS__;                                                         \
  }

LITMUS(store_release, data = 1; gpu::store_release(flag, u64{1}))
LITMUS(add_release, data = 1; gpu::add_release(flag, 1))
LITMUS(store_after_kernels, data = 1; gpu::store_after_kernels(flag, 1))
LITMUS(load_acquire, if (gpu::load_acquire(flag))++ data)
LITMUS(poll, if (gpu::poll(flag, [](u64 seen) { return seen == 1; }))++ data)
LITMUS(fence_system, data = 1; gpu::fence_system(); gpu::store_relaxed(flag, u64{1}))
LITMUS(fence_device, data = 1; gpu::fence_device(); gpu::store_relaxed(flag, u64{1}))
LITMUS(count_arrival, data = 1;
       if (gpu::fetch_add_acq_rel_device(reinterpret_cast<u32*>(flag), 1))++ data)
LITMUS(sync_block, data = 1; gpu::sync_block(); gpu::store_relaxed(flag, u64{1}))

LITMUS(submit_packet, data = sdma::submit(ctx, data, 1, [](u32) { return sdma::add(8, 8); }))
LITMUS(queue_is_idle, __builtin_assume(ctx.first == 0); __builtin_assume(ctx.near == 1);
       if (sdma::drained(ctx, 0, 32))++ data)
LITMUS(remote_ring_is_idle, __builtin_assume(ctx.first == 0); __builtin_assume(ctx.near == 1);
       if (sdma::drained(ctx, 1, 32))++ data)
LITMUS(wait_for_queue,
       if (spin_for_queue(ctx, 0, [&] { return sdma::drained(ctx, 0, 32); }))++ data)

// With no queues, all that is left of a call is its way through stores.
#define WITHOUT_QUEUES(name, ...)                                                         \
  LITMUS(name, __builtin_assume(ctx.packet_links == 0); __builtin_assume(ctx.first == 0); \
         __builtin_assume(ctx.near == 2); __builtin_assume(ctx.pes == 2); __VA_ARGS__)

WITHOUT_QUEUES(signal_set, data = 1; detail::send_signal(ctx, flag, 1, kSignalSet, 0))
WITHOUT_QUEUES(signal_add, data = 1; detail::send_signal(ctx, flag, 1, kSignalAdd, 0))
WITHOUT_QUEUES(quiet_stores, data = 1; quiet(ctx); gpu::store_relaxed(flag, u64{1}))
LITMUS(wait_for_word, if (wait_until(ctx, flag, kEqual, u64{1}))++ data)
LITMUS(sync_team, data = 1; if (sync(ctx, Wave{}, world(ctx)))++ data)

}  // namespace moeshmem
