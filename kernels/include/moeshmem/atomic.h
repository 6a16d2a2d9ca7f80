// Atomics on a symmetric word of 4 or 8 bytes on any PE. They order nothing, so put a fence before
// one that publishes data. A read-modify-write is atomic with other GPUs' only on a link for which
// has_atomics holds. An atomic on a remote PE is carried out by that PE's own GPU.
#pragma once

#include "moeshmem/typed.h"

namespace moeshmem {

namespace detail {

template <class T>
MOESHMEM_DEVICE Bits<T>* peer_word(const Context& ctx, const T* word, u32 pe) {
  static_assert(sizeof(T) >= 4, "an atomic's word has 4 or 8 bytes");
  return reinterpret_cast<Bits<T>*>(ptr(ctx, const_cast<T*>(word), pe));
}

}  // namespace detail

// Returns what a word holds. This and the next three also take floating-point words, as bits.
template <class T>
MOESHMEM_DEVICE T atomic_fetch(const Context& ctx, const T* word, u32 pe) {
  return detail::same_bits<T>(is_near(ctx, pe)
                                  ? gpu::load_relaxed(detail::peer_word(ctx, word, pe))
                                  : detail::fetch_remote(ctx, kAtomicRead, word, 0, pe));
}

// Starts to store value in a word, on either kind of context.
template <class AnyContext, class T>
MOESHMEM_DEVICE void atomic_set(AnyContext&& any, T* word, detail::Like<T> value, u32 pe) {
  const Context& ctx = detail::context_for_word(any, pe);
  const auto bits = detail::same_bits<detail::Bits<T>>(value);
  if (!is_near(ctx, pe)) return detail::update_remote(ctx, kAtomicSet, word, bits, pe);
  gpu::store_relaxed(detail::peer_word(ctx, word, pe), bits);
}

// Stores value in a word, and returns what it held.
template <class T>
MOESHMEM_DEVICE T atomic_swap(const Context& ctx, T* word, detail::Like<T> value, u32 pe) {
  const auto bits = detail::same_bits<detail::Bits<T>>(value);
  return detail::same_bits<T>(is_near(ctx, pe)
                                  ? gpu::swap_relaxed(detail::peer_word(ctx, word, pe), bits)
                                  : detail::fetch_remote(ctx, kAtomicSet, word, bits, pe));
}

// Stores value if the word holds expected, and returns what it held.
template <class T>
MOESHMEM_DEVICE T atomic_compare_swap(const Context& ctx, T* word, detail::Like<T> expected,
                                      detail::Like<T> value, u32 pe) {
  const auto from = detail::same_bits<detail::Bits<T>>(expected);
  const auto to = detail::same_bits<detail::Bits<T>>(value);
  return detail::same_bits<T>(
      is_near(ctx, pe) ? gpu::compare_swap_relaxed(detail::peer_word(ctx, word, pe), from, to)
                       : detail::fetch_remote(ctx, kAtomicCompareSwap, word, to, pe, from));
}

// Each OP combines value with an integer word. atomic_fetch_OP returns what the word held, and
// atomic_OP only starts the operation.
#define MOESHMEM_ATOMIC(op, code)                                                               \
  template <class T>                                                                            \
  MOESHMEM_DEVICE T atomic_fetch_##op(const Context& ctx, T* word, detail::Like<T> value,       \
                                      u32 pe) {                                                 \
    static_assert(T{1} / 2 == 0, "this atomic takes an integer");                               \
    const auto bits = static_cast<detail::Bits<T>>(value);                                      \
    return is_near(ctx, pe) ? gpu::fetch_##op##_relaxed(detail::peer_word(ctx, word, pe), bits) \
                            : detail::fetch_remote(ctx, code, word, bits, pe);                  \
  }                                                                                             \
  template <class AnyContext, class T>                                                          \
  MOESHMEM_DEVICE void atomic_##op(AnyContext&& any, T* word, detail::Like<T> value, u32 pe) {  \
    const Context& ctx = detail::context_for_word(any, pe);                                     \
    if (!is_near(ctx, pe)) return detail::update_remote(ctx, code, word, value, pe);            \
    atomic_fetch_##op(ctx, word, value, pe);                                                    \
  }
MOESHMEM_ATOMIC(add, kAtomicAdd)
MOESHMEM_ATOMIC(and, kAtomicAnd)
MOESHMEM_ATOMIC(or, kAtomicOr)
MOESHMEM_ATOMIC(xor, kAtomicXor)
#undef MOESHMEM_ATOMIC

}  // namespace moeshmem
