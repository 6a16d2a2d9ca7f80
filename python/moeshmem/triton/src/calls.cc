// The device header's one-sided calls, as functions that Triton links into a kernel. Every thread
// of the program calls each, and every argument and result has 64 bits. _shmem.py is the other
// side.
#include "moeshmem/wait_until.h"
#include "program.h"
#include "triton_abi.h"

namespace moeshmem {
namespace {

// Addresses are converted as pointers to global memory, which Triton's are. That makes accesses
// cheaper, and LLVM 22 crashes where integers from two address spaces meet and become a pointer.
using Global = __attribute__((address_space(1))) u8*;
template <class T>
MOESHMEM_DEVICE T* at(u64 address) {
  return (T*)reinterpret_cast<Global>(address);
}
MOESHMEM_DEVICE u64 global_address(u8* object) { return reinterpret_cast<u64>((Global)object); }

// One call of one program, and the checks of its arguments.
struct Call {
  const Context& ctx;
  Program program;

  MOESHMEM_DEVICE Call(u64 threads, u64 context) : ctx(*at<Context>(context)), program(threads) {}

  MOESHMEM_DEVICE bool in_heap(u64 address, u64 bytes) const {
    const Region heap = ctx.local->own_heap;
    const u64 offset = address - heap.base;
    return offset >= kHeapReserve && offset <= heap.bytes && bytes <= heap.bytes - offset;
  }

  // Says whether pe exists and the bytes are symmetric. If not, the threads that reports names say
  // so.
  MOESHMEM_DEVICE bool check(u64 address, u64 bytes, u64 pe, bool reports) const {
    const bool exists = pe < ctx.pes;
    if (exists && (bytes == 0 || in_heap(address, bytes))) return true;
    if (reports) {
      report_with(ctx.fault_sink, [&](Status& status) {
        status.fault = exists ? kFaultNotSymmetric : kFaultNoSuchPE;
        status.value = exists ? address : pe;
        status.other = bytes;
      });
    }
    return false;
  }

  // Like check, for a call that passes on the program's writes. Triton leaves its bulk (TMA) stores
  // in flight, so those are completed first.
  MOESHMEM_DEVICE bool begin(u64 address, u64 bytes, u64 pe) const {
    gpu::bulk_await_stores();
    return check(address, bytes, pe, program.leads());
  }

  // Has the leader run step after the program's writes, and lets bulk loads see what it acquired.
  template <class Step>
  MOESHMEM_DEVICE u64 on_leader(Step step) const {
    program.sync();
    return acquired(program.from_leader(program.leads() ? step() : 0));
  }

  static MOESHMEM_DEVICE u64 acquired(u64 result) {
    gpu::bulk_fence_global();
    return result;
  }
};

}  // namespace

#define MOESHMEM_EXPORT extern "C" __attribute__((device, always_inline)) u64

MOESHMEM_EXPORT moeshmem_my_pe(u64 threads, u64 context) { return Call(threads, context).ctx.me; }
MOESHMEM_EXPORT moeshmem_n_pes(u64 threads, u64 context) { return Call(threads, context).ctx.pes; }

MOESHMEM_EXPORT moeshmem_is_near(u64 threads, u64 context, u64 pe) {
  const Call call(threads, context);
  return pe < call.ctx.pes && is_near(call.ctx, pe);
}

// Each thread has a pe of its own here. Triton cannot branch on each element, and a store to null
// would end the process with no message, so a refused call gives the caller's own copy.
MOESHMEM_EXPORT moeshmem_ptr(u64 threads, u64 context, u64 object, u64 pe) {
  const Call call(threads, context);
  if (!call.check(object, 1, pe, true)) return object;
  if (is_near(call.ctx, pe)) return global_address(ptr(call.ctx, at<u8>(object), pe));
  report(call.ctx.fault_sink, kFaultNotNear, pe);
  return object;
}

#define MOESHMEM_PUT(name)                                                                         \
  MOESHMEM_EXPORT moeshmem_##name(u64 threads, u64 context, u64 dst, u64 src, u64 bytes, u64 pe) { \
    const Call call(threads, context);                                                             \
    return call.begin(dst, bytes, pe) &&                                                           \
           (!bytes || name(call.ctx, call.program, at<u8>(dst), at<u8>(src), bytes, pe));          \
  }
MOESHMEM_PUT(put)
MOESHMEM_PUT(put_nbi)

#define MOESHMEM_GET(name)                                                                         \
  MOESHMEM_EXPORT moeshmem_##name(u64 threads, u64 context, u64 dst, u64 src, u64 bytes, u64 pe) { \
    const Call call(threads, context);                                                             \
    return Call::acquired(                                                                         \
        call.begin(src, bytes, pe) &&                                                              \
        (!bytes || name(call.ctx, call.program, at<u8>(dst), at<u8>(src), bytes, pe)));            \
  }
MOESHMEM_GET(get)
MOESHMEM_GET(get_nbi)

#define MOESHMEM_PUT_SIGNAL(name)                                                                  \
  MOESHMEM_EXPORT moeshmem_##name(u64 threads, u64 context, u64 dst, u64 src, u64 bytes, u64 word, \
                                  u64 value, u64 op, u64 pe) {                                     \
    const Call call(threads, context);                                                             \
    return call.begin(dst, bytes, pe) && call.check(word, 8, pe, call.program.leads()) &&          \
           name(call.ctx, call.program, at<u8>(dst), at<u8>(src), bytes, at<u64>(word), value, op, \
                pe);                                                                               \
  }
MOESHMEM_PUT_SIGNAL(put_signal)
MOESHMEM_PUT_SIGNAL(put_signal_nbi)

MOESHMEM_EXPORT moeshmem_signal(u64 threads, u64 context, u64 word, u64 value, u64 op, u64 pe) {
  const Call call(threads, context);
  return call.begin(word, 8, pe) &&
         call.on_leader([&] { return signal(call.ctx, at<u64>(word), value, op, pe); });
}

MOESHMEM_EXPORT moeshmem_signal_fetch(u64 threads, u64 context, u64 word) {
  return Call(threads, context).on_leader([&] { return signal_fetch(at<u64>(word)); });
}

MOESHMEM_EXPORT moeshmem_wait_until(u64 threads, u64 context, u64 word, u64 comparison, u64 value) {
  const Call call(threads, context);
  return call.begin(word, 8, call.ctx.me) &&
         call.on_leader([&] { return wait_until(call.ctx, at<u64>(word), comparison, value); });
}

MOESHMEM_EXPORT moeshmem_quiet(u64 threads, u64 context) {
  const Call call(threads, context);
  gpu::bulk_await_stores();
  return call.on_leader([&] { return quiet(call.ctx); });
}

}  // namespace moeshmem
