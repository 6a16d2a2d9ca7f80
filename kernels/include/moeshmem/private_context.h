// A context with a fence and a quiet of its own.
#pragma once

#include "moeshmem/put.h"

namespace moeshmem {

// Replaces the Context in a call that starts a transfer. Its quiet waits only for the queues that
// those calls have used. It is a local variable, which costs nothing to make. In a group's calls,
// each thread passes its own.
class PrivateContext {
 public:
  MOESHMEM_DEVICE explicit PrivateContext(const Context& ctx) : ctx_(ctx) {}

  // Calls that leave nothing in a queue take the plain Context.
  MOESHMEM_DEVICE operator const Context&() const { return ctx_; }

  // Notes the queue to pe if a transfer of so many bytes will use it.
  MOESHMEM_DEVICE const Context& note_transfer(u64 bytes, u32 pe) {
    return uses_packets(ctx_, pe, bytes) ? note_queue(pe) : ctx_;
  }

  // Notes the queue to pe. A signal always needs this, as it follows whatever is in the queue.
  MOESHMEM_DEVICE const Context& note_queue(u32 pe) {
#pragma unroll
    for (u32 i = 0; i < kMaxPEs / 64; ++i) queues_.words[i] |= u64{pe / 64 == i} << pe % 64;
    return ctx_;
  }

  MOESHMEM_DEVICE bool complete() {
    const PESet queues = queues_;
    queues_ = {};
    return detail::complete(ctx_, queues);
  }

 private:
  const Context& ctx_;
  PESet queues_ = {};
};

namespace detail {

// Returns the Context for a call on a word of pe. Such a call uses a queue if pe is remote.
MOESHMEM_DEVICE const Context& context_for_word(const Context& ctx, u32) { return ctx; }
MOESHMEM_DEVICE const Context& context_for_word(PrivateContext& own, u32 pe) {
  return own.note_transfer(0, pe);
}

}  // namespace detail

#define MOESHMEM_PRIVATE_TRANSFER(name)                                                          \
  template <class Group>                                                                         \
  MOESHMEM_DEVICE bool name(PrivateContext& own, const Group& group, void* dst, const void* src, \
                            u64 bytes, u32 pe) {                                                 \
    return name(own.note_transfer(bytes, pe), group, dst, src, bytes, pe);                       \
  }
MOESHMEM_PRIVATE_TRANSFER(put)
MOESHMEM_PRIVATE_TRANSFER(put_nbi)
MOESHMEM_PRIVATE_TRANSFER(get_nbi)
#undef MOESHMEM_PRIVATE_TRANSFER

#define MOESHMEM_PRIVATE_SIGNAL(name)                                                            \
  template <class Group>                                                                         \
  MOESHMEM_DEVICE bool name(PrivateContext& own, const Group& group, void* dst, const void* src, \
                            u64 bytes, u64* word, u64 value, u32 op, u32 pe) {                   \
    return name(own.note_queue(pe), group, dst, src, bytes, word, value, op, pe);                \
  }
MOESHMEM_PRIVATE_SIGNAL(put_signal)
MOESHMEM_PRIVATE_SIGNAL(put_signal_nbi)
#undef MOESHMEM_PRIVATE_SIGNAL

MOESHMEM_DEVICE bool signal(PrivateContext& own, u64* word, u64 value, u32 op, u32 pe) {
  return signal(own.note_queue(pe), word, value, op, pe);
}

// These complete the calls that were made on own.
MOESHMEM_DEVICE bool quiet(PrivateContext& own) { return own.complete(); }
MOESHMEM_DEVICE bool fence(PrivateContext& own) { return own.complete(); }

}  // namespace moeshmem
