// The primitives of NVIDIA's GPUs, from sm_90 on. amd.h has the same names. Atomics are written in
// PTX because clang drops the order and scope of its own on this target.
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem::gpu {

using LaneMask = u32;              // a bit for each lane of a wave
constexpr u32 kWave = 32;          // lanes in a wave (a warp)
constexpr u32 kTiledWaves = 24;    // waves whose tiles fit in shared memory
constexpr u32 kTileStride = 8448;  // bytes of shared memory for each tile
constexpr bool kHasBulkCopy = true;
constexpr float kFp8Max = 448.0f;

// clang builds without the CUDA toolkit, so it must use its own builtins, which nvcc lacks.
#ifdef __NVCC__
MOESHMEM_DEVICE u32 thread_id() { return threadIdx.x; }
MOESHMEM_DEVICE u32 block_id() { return blockIdx.x; }
MOESHMEM_DEVICE u32 block_size() { return blockDim.x; }
MOESHMEM_DEVICE u32 grid_size() { return gridDim.x; }
MOESHMEM_DEVICE void sync_block() { __barrier_sync(0); }
MOESHMEM_DEVICE void sync_wave() { __syncwarp(); }
MOESHMEM_DEVICE LaneMask ballot(bool vote) { return __ballot_sync(~0u, vote); }
MOESHMEM_DEVICE u32 shuffle(u32 value, u32 lane) { return __shfl_sync(~0u, value, lane); }
MOESHMEM_DEVICE LaneMask same_lanes(u32 value) { return __match_any_sync(~0u, value); }
MOESHMEM_DEVICE bool compare_and_swap(u32* at, u32 expected, u32 value) {
  return atomicCAS(at, expected, value) == expected;
}
MOESHMEM_DEVICE u32 shared_address(const void* at) { return __cvta_generic_to_shared(at); }
#else
MOESHMEM_DEVICE u32 thread_id() { return __nvvm_read_ptx_sreg_tid_x(); }
MOESHMEM_DEVICE u32 block_id() { return __nvvm_read_ptx_sreg_ctaid_x(); }
MOESHMEM_DEVICE u32 block_size() { return __nvvm_read_ptx_sreg_ntid_x(); }
MOESHMEM_DEVICE u32 grid_size() { return __nvvm_read_ptx_sreg_nctaid_x(); }
MOESHMEM_DEVICE void sync_block() { __nvvm_barrier_sync(0); }
MOESHMEM_DEVICE void sync_wave() { __nvvm_bar_warp_sync(~0u); }
MOESHMEM_DEVICE LaneMask ballot(bool vote) { return __nvvm_vote_ballot_sync(~0u, vote); }
MOESHMEM_DEVICE u32 shuffle(u32 value, u32 lane) {
  return __nvvm_shfl_sync_idx_i32(~0u, value, lane, kWave - 1);
}
// Returns the lanes that hold the same value as this one.
MOESHMEM_DEVICE LaneMask same_lanes(u32 value) { return __nvvm_match_any_sync_i32(~0u, value); }
MOESHMEM_DEVICE bool compare_and_swap(u32* at, u32 expected, u32 value) {
  return static_cast<u32>(__nvvm_atom_cas_gen_i(reinterpret_cast<int*>(at), expected, value)) ==
         expected;
}
MOESHMEM_DEVICE u32 shared_address(const void* at) {
  return static_cast<u32>(reinterpret_cast<u64>((const __attribute__((address_space(3))) u8*)at));
}
#endif

// Runs code in which one lane may wait for another. Here lanes are scheduled independently.
template <class Body>
MOESHMEM_DEVICE void one_lane_at_a_time(Body body) {
  body();
}
MOESHMEM_DEVICE bool done_in_lockstep(bool done) { return done; }

MOESHMEM_DEVICE u64 now_ns() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
MOESHMEM_DEVICE void pause() {}
// Ends the kernel with an error that every later call of the driver returns. PTX's trap assembles
// to the same instruction, but as an exit it would split every caller's control flow.
MOESHMEM_DEVICE void trap() { asm volatile("brkpt;"); }

// Programmatic dependent launch (PDL). pdl_trigger lets the stream's next kernel start before this
// one ends. That kernel must call pdl_wait before it touches global memory.
MOESHMEM_DEVICE void pdl_wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
MOESHMEM_DEVICE void pdl_trigger() { asm volatile("griddepcontrol.launch_dependents;"); }

// Loads, stores and atomics have system scope unless their name says device.
#define MOESHMEM_ACCESSORS(T, bits, reg)                                                        \
  MOESHMEM_DEVICE T load_relaxed(const T* at) {                                                 \
    T value;                                                                                    \
    asm volatile("ld.relaxed.sys.global.u" bits " %0, [%1];" : "=" reg(value) : "l"(at));       \
    return value;                                                                               \
  }                                                                                             \
  MOESHMEM_DEVICE T load_acquire(const T* at) {                                                 \
    T value;                                                                                    \
    asm volatile("ld.acquire.sys.global.u" bits " %0, [%1];"                                    \
                 : "=" reg(value)                                                               \
                 : "l"(at)                                                                      \
                 : "memory");                                                                   \
    return value;                                                                               \
  }                                                                                             \
  MOESHMEM_DEVICE void store_relaxed(T* at, T value) {                                          \
    asm volatile("st.relaxed.sys.global.u" bits " [%0], %1;" ::"l"(at), reg(value) : "memory"); \
  }                                                                                             \
  MOESHMEM_DEVICE void store_release(T* at, T value) {                                          \
    asm volatile("st.release.sys.global.u" bits " [%0], %1;" ::"l"(at), reg(value) : "memory"); \
  }                                                                                             \
  MOESHMEM_DEVICE T fetch_add_relaxed(T* at, T value) {                                         \
    asm volatile("atom.relaxed.sys.global.add.u" bits " %0, [%1], %0;"                          \
                 : "+" reg(value)                                                               \
                 : "l"(at)                                                                      \
                 : "memory");                                                                   \
    return value;                                                                               \
  }
MOESHMEM_ACCESSORS(u32, "32", "r")
MOESHMEM_ACCESSORS(u64, "64", "l")
#undef MOESHMEM_ACCESSORS

// Each returns what the word held.
#define MOESHMEM_UPDATE(name, op, T, bits, reg)                           \
  MOESHMEM_DEVICE T name(T* at, T value) {                                \
    asm volatile("atom.relaxed.sys.global." op ".b" bits " %0, [%1], %0;" \
                 : "+" reg(value)                                         \
                 : "l"(at)                                                \
                 : "memory");                                             \
    return value;                                                         \
  }
#define MOESHMEM_UPDATES(T, bits, reg)                                     \
  MOESHMEM_UPDATE(fetch_and_relaxed, "and", T, bits, reg)                  \
  MOESHMEM_UPDATE(fetch_or_relaxed, "or", T, bits, reg)                    \
  MOESHMEM_UPDATE(fetch_xor_relaxed, "xor", T, bits, reg)                  \
  MOESHMEM_UPDATE(swap_relaxed, "exch", T, bits, reg)                      \
  MOESHMEM_DEVICE T compare_swap_relaxed(T* at, T expected, T value) {     \
    asm volatile("atom.relaxed.sys.global.cas.b" bits " %0, [%1], %2, %0;" \
                 : "+&" reg(value)                                         \
                 : "l"(at), reg(expected)                                  \
                 : "memory");                                              \
    return value;                                                          \
  }
MOESHMEM_UPDATES(u32, "32", "r")
MOESHMEM_UPDATES(u64, "64", "l")
#undef MOESHMEM_UPDATES
#undef MOESHMEM_UPDATE

// Polls once. Says whether ready(*at) holds, and has acquired if so. Every poll acquires here,
// because a fence after the last would cost another round trip.
template <class T, class Ready>
MOESHMEM_DEVICE bool poll(const T* at, Ready ready) {
  return ready(load_acquire(at));
}
// Stores after the caller's earlier store_relaxed calls.
MOESHMEM_DEVICE void store_in_order(u64* at, u64 value) { store_release(at, value); }
// Releases only what earlier kernels wrote to this GPU's memory. That is in L2
// already, where peers read it, so it needs no fence.
MOESHMEM_DEVICE void store_after_kernels(u64* at, u64 value) { store_relaxed(at, value); }
MOESHMEM_DEVICE void add_relaxed(u64* at, u64 value) {
  asm volatile("red.relaxed.sys.global.add.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}
MOESHMEM_DEVICE void add_release(u64* at, u64 value) {
  asm volatile("red.release.sys.global.add.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}
MOESHMEM_DEVICE u32 fetch_add_acq_rel_device(u32* at, u32 value) {
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], %0;" : "+r"(value) : "l"(at) : "memory");
  return value;
}
MOESHMEM_DEVICE void fence_system() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
MOESHMEM_DEVICE void release_system() { fence_system(); }
MOESHMEM_DEVICE void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// The bulk copy unit (TMA) moves multiples of 16 bytes between global and shared memory.
MOESHMEM_DEVICE void bulk_init(u64* arrival) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1;\nfence.mbarrier_init.release.cluster;" ::"r"(
                   shared_address(arrival))
               : "memory");
}
MOESHMEM_DEVICE void bulk_load(u8* shared, const u8* from, u32 bytes, u64* arrival) {
  asm volatile(
      "mbarrier.expect_tx.shared.b64 [%3], %2;\n"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(shared)),
      "l"(from), "r"(bytes), "r"(shared_address(arrival))
      : "memory");
}
// Like bulk_load, but lets the cache evict the source first.
MOESHMEM_DEVICE void bulk_load_last_use(u8* shared, const u8* from, u32 bytes, u64* arrival) {
  asm volatile(
      "{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;\n"
      "mbarrier.expect_tx.shared.b64 [%3], %2;\n"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], policy;}" ::"r"(shared_address(shared)),
      "l"(from), "r"(bytes), "r"(shared_address(arrival))
      : "memory");
}
MOESHMEM_DEVICE void bulk_end_loads(u64* arrival) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(arrival)) : "memory");
}
// The unit always finishes a load, so this wait needs no deadline.
MOESHMEM_DEVICE void bulk_await_loads(u64* arrival, u32 parity) {
  for (u32 done = 0; !done;) {
    asm volatile(
        "{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
        : "=r"(done)
        : "r"(shared_address(arrival)), "r"(parity)
        : "memory");
  }
}
MOESHMEM_DEVICE void bulk_store(u8* to, const u8* shared, u32 bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to),
               "r"(shared_address(shared)), "r"(bytes)
               : "memory");
}
MOESHMEM_DEVICE void bulk_await_store_reads() {
  asm volatile("cp.async.bulk.commit_group;\ncp.async.bulk.wait_group.read 0;" ::: "memory");
}
MOESHMEM_DEVICE void bulk_await_stores() {
  asm volatile("cp.async.bulk.commit_group;\ncp.async.bulk.wait_group 0;" ::: "memory");
}
// The unit sees ordinary writes only after one of these.
MOESHMEM_DEVICE void bulk_fence_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
MOESHMEM_DEVICE void bulk_fence_global() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

// Conversions round to nearest even. The first argument lands in the low bits.
MOESHMEM_DEVICE u32 pack_bf16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
MOESHMEM_DEVICE u32 pack_fp8(float a, float b, float c, float d) {
  u32 quad;
  asm("{.reg .b16 low, high;\n"
      "cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "mov.b32 %0, {low, high};}"
      : "=r"(quad)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return quad;
}
MOESHMEM_DEVICE float unpack_fp8(u8 byte) {
  float value;
  asm("{.reg .b32 pair; .reg .b16 low, high;\n"
      "cvt.rn.f16x2.e4m3x2 pair, %1;\n"
      "mov.b32 {low, high}, pair;\n"
      "cvt.f32.f16 %0, low;}"
      : "=f"(value)
      : "h"(static_cast<unsigned short>(byte)));
  return value;
}
// Unpacks the two FP8 values in the low 16 bits.
MOESHMEM_DEVICE void unpack_fp8_pair(u32 pair, float& low, float& high) {
  asm("{.reg .b32 pair; .reg .b16 low, high;\n"
      "cvt.rn.f16x2.e4m3x2 pair, %2;\n"
      "mov.b32 {low, high}, pair;\n"
      "cvt.f32.f16 %0, low;\n"
      "cvt.f32.f16 %1, high;}"
      : "=f"(low), "=f"(high)
      : "h"(static_cast<unsigned short>(pair)));
}
MOESHMEM_DEVICE u32 pack_f16(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
// Unpacks the FP16 value in the low 16 bits.
MOESHMEM_DEVICE float unpack_f16(u32 half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(half)));
  return value;
}
// Returns the larger magnitude in each half of two BF16 pairs, with any sign. It ignores a NaN.
MOESHMEM_DEVICE u32 larger_bf16(u32 a, u32 b) {
  asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

}  // namespace moeshmem::gpu
