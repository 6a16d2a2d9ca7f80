// Atomics on a symmetric word of 4 or 8 bytes on any PE. They order nothing: put a fence before
// one that publishes data. Like a signal that adds, those that read and write are atomic
// with other GPUs' only over the links in ctx.atomic_links.
#pragma once

#include "moeshmem/typed.h"

namespace moeshmem {

namespace detail {

template <class T>
MOESHMEM_DEVICE Bits<T>* remote_word(const Context& ctx, const T* word, u32 pe) {
  static_assert(sizeof(T) >= 4, "an atomic's word has 4 or 8 bytes");
  return reinterpret_cast<Bits<T>*>(ptr(ctx, const_cast<T*>(word), pe));
}

}  // namespace detail

// These four take floating-point words too, and compare bits.
template <class T>
MOESHMEM_DEVICE T atomic_fetch(const Context& ctx, const T* word, u32 pe) {
  return detail::same_bits<T>(gpu::load_relaxed(detail::remote_word(ctx, word, pe)));
}

template <class T>
MOESHMEM_DEVICE void atomic_set(const Context& ctx, T* word, detail::Like<T> value, u32 pe) {
  gpu::store_relaxed(detail::remote_word(ctx, word, pe), detail::same_bits<detail::Bits<T>>(value));
}

template <class T>
MOESHMEM_DEVICE T atomic_swap(const Context& ctx, T* word, detail::Like<T> value, u32 pe) {
  return detail::same_bits<T>(gpu::swap_relaxed(detail::remote_word(ctx, word, pe),
                                                detail::same_bits<detail::Bits<T>>(value)));
}

// Stores value if the word holds expected, and returns what it held.
template <class T>
MOESHMEM_DEVICE T atomic_compare_swap(const Context& ctx, T* word, detail::Like<T> expected,
                                      detail::Like<T> value, u32 pe) {
  using Bits = detail::Bits<T>;
  return detail::same_bits<T>(gpu::compare_swap_relaxed(detail::remote_word(ctx, word, pe),
                                                        detail::same_bits<Bits>(expected),
                                                        detail::same_bits<Bits>(value)));
}

// atomic_fetch_OP returns what an integer word held, and atomic_OP nothing.
#define MOESHMEM_ATOMIC(op)                                                                      \
  template <class T>                                                                             \
  MOESHMEM_DEVICE T atomic_fetch_##op(const Context& ctx, T* word, detail::Like<T> value,        \
                                      u32 pe) {                                                  \
    static_assert(T{1} / 2 == 0, "this atomic takes an integer");                                \
    return gpu::fetch_##op##_relaxed(detail::remote_word(ctx, word, pe),                         \
                                     static_cast<detail::Bits<T>>(value));                       \
  }                                                                                              \
  template <class T>                                                                             \
  MOESHMEM_DEVICE void atomic_##op(const Context& ctx, T* word, detail::Like<T> value, u32 pe) { \
    atomic_fetch_##op(ctx, word, value, pe);                                                     \
  }
MOESHMEM_ATOMIC(add)
MOESHMEM_ATOMIC(and)
MOESHMEM_ATOMIC(or)
MOESHMEM_ATOMIC(xor)
#undef MOESHMEM_ATOMIC

}  // namespace moeshmem
