// Puts and gets that count elements, and those of one value.
#pragma once

#include "moeshmem/private_context.h"

namespace moeshmem {

namespace detail {

template <u32 kBytes>
struct Unsigned;
template <>
struct Unsigned<1> {
  using Type = u8;
};
template <>
struct Unsigned<2> {
  using Type = unsigned short;
};
template <>
struct Unsigned<4> {
  using Type = u32;
};
template <>
struct Unsigned<8> {
  using Type = u64;
};

// The unsigned integer as wide as T.
template <class T>
using Bits = typename Unsigned<sizeof(T)>::Type;

template <class To, class From>
MOESHMEM_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

template <class T>
struct Identity {
  using Type = T;
};

// A parameter that takes its type from a pointer beside it, so that a literal converts.
template <class T>
using Like = typename Identity<T>::Type;

// Starts an operation, from kAtomicAdd to kAtomicSet, on a remote PE's word.
template <class T>
MOESHMEM_DEVICE void update_remote(const Context& ctx, u32 op, T* word, u64 value, u32 pe) {
  const sdma::Slot slot =
      sdma::word(op, sizeof(T), address_of(peer_address(ctx, word, pe)), value, 0, 0);
  on_leader(ctx, Thread{}, pe, [&] { return sdma::submit(ctx, pe, 1, [&](u32) { return slot; }); });
}

// Carries out an operation on a remote PE's word, and returns what it held. After a timeout it
// returns expected, which ends a compare-and-swap loop.
template <class T>
MOESHMEM_DEVICE Bits<T> fetch_remote(const Context& ctx, u32 op, const T* word, u64 value, u32 pe,
                                     u64 expected = 0) {
  u64 held = expected;
  const auto fetch = [&] {
    const sdma::Staging staging(ctx, pe);
    const u64 turn = staging.borrow();
    if (turn == sdma::Staging::kNoTurn) return false;
    const sdma::Slot slot = sdma::word(op, sizeof(T), address_of(peer_address(ctx, word, pe)),
                                       value, expected, staging.index(turn) + 1);
    const u64 cursor = sdma::submit(ctx, pe, 1, [&](u32) { return slot; });
    const bool ok = cursor && sdma::await(ctx, pe, cursor) && sdma::answers(ctx, pe);
    if (ok) held = gpu::load_relaxed(reinterpret_cast<u64*>(staging.buffer(turn)));
    staging.give_back(turn, cursor);
    return ok;
  };
  Thread{}.contend([&] { check_queue(ctx, pe, fetch()); });
  return static_cast<Bits<T>>(held);
}

}  // namespace detail

// Starts to store one value of 1, 2, 4 or 8 bytes on pe, on either kind of context.
template <class AnyContext, class T>
MOESHMEM_DEVICE void put_value(AnyContext&& any, T* dst, detail::Like<T> value, u32 pe) {
  const Context& ctx = detail::context_for_word(any, pe);
  const auto bits = detail::same_bits<detail::Bits<T>>(value);
  if (!is_near(ctx, pe)) return detail::update_remote(ctx, kAtomicSet, dst, bits, pe);
  *reinterpret_cast<volatile detail::Bits<T>*>(ptr(ctx, dst, pe)) = bits;
}

// Returns one such value from pe.
template <class T>
MOESHMEM_DEVICE T get_value(const Context& ctx, const T* src, u32 pe) {
  if (!is_near(ctx, pe))
    return detail::same_bits<T>(detail::fetch_remote(ctx, kAtomicRead, src, 0, pe));
  const detail::Bits<T> bits =
      *reinterpret_cast<const volatile detail::Bits<T>*>(ptr(ctx, src, pe));
  return detail::same_bits<T>(bits);
}

// The calls of put.h, with a count of elements in place of bytes, on either kind of context.
namespace typed {

#define MOESHMEM_TYPED(name)                                                                       \
  template <class AnyContext, class Group, class T, class... Rest>                                 \
  MOESHMEM_DEVICE bool name(AnyContext&& ctx, const Group& group, T* dst, const T* src, u64 count, \
                            Rest... rest) {                                                        \
    return moeshmem::name(ctx, group, dst, src, count * sizeof(T), rest...);                       \
  }
MOESHMEM_TYPED(put)
MOESHMEM_TYPED(put_nbi)
MOESHMEM_TYPED(get)
MOESHMEM_TYPED(get_nbi)
MOESHMEM_TYPED(put_signal)
MOESHMEM_TYPED(put_signal_nbi)
#undef MOESHMEM_TYPED

}  // namespace typed

}  // namespace moeshmem
