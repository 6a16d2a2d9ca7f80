// Waits and tests on the PE's own symmetric words: integers of 4 or 8 bytes, compared as their
// type says, by kEqual to kLessEqual. Once a word is seen, so is what its signal covered.
#pragma once

#include "moeshmem/typed.h"

namespace moeshmem {

namespace detail {

template <class T>
MOESHMEM_DEVICE bool compare(T word, u32 comparison, T value) {
  switch (comparison) {
    case kEqual:
      return word == value;
    case kNotEqual:
      return word != value;
    case kGreater:
      return word > value;
    case kGreaterEqual:
      return word >= value;
    case kLess:
      return word < value;
    default:
      return word <= value;
  }
}

// Leaves what a word holds in seen, and has acquired if that compares with value.
template <class T>
MOESHMEM_DEVICE bool poll_word(const T* word, u32 comparison, T value, T& seen) {
  // Pairs with send_signal, or the engine's store.
  return gpu::poll(reinterpret_cast<const Bits<T>*>(word), [&](Bits<T> bits) {
    return compare(seen = same_bits<T>(bits), comparison, value);
  });
}

template <class Ready>
MOESHMEM_DEVICE bool wait_for_words(const Context& ctx, Ready ready) {
  const bool ok = spin_until(ctx, ready);
  if (!ok) report(ctx.fault_sink, kFaultWordsTimeout, -1);
  return ok;
}

}  // namespace detail

// Returns what a word holds.
template <class T>
MOESHMEM_DEVICE T signal_fetch(const T* word) {
  // Pairs with send_signal, or the engine's store.
  return detail::same_bits<T>(gpu::load_acquire(reinterpret_cast<const detail::Bits<T>*>(word)));
}

// Says whether a word compares with value.
template <class T>
MOESHMEM_DEVICE bool test(const T* word, u32 comparison, detail::Like<T> value) {
  T seen;
  return detail::poll_word(word, comparison, value, seen);
}

// Waits until it does, and leaves the last value read in seen.
template <class T>
MOESHMEM_DEVICE bool wait_until(const Context& ctx, const T* word, u32 comparison,
                                detail::Like<T> value, detail::Like<T>* seen = nullptr) {
  T last;
  const bool ok = spin_until(ctx, [&] { return detail::poll_word(word, comparison, value, last); });
  if (seen) *seen = last;
  if (!ok) report(ctx.fault_sink, kFaultTimeout, -1, 0, last);
  return ok;
}

// Several words, and what each is compared with: Condition<u64>{flags, 8, kEqual, epoch}.
template <class T>
struct Condition {
  const T* words;
  u32 count;
  u32 comparison;
  T value;
  const T* values = nullptr;  // one for each word, in place of value
  const int* skip = nullptr;  // nonzero leaves a word out

  MOESHMEM_DEVICE bool skips(u32 i) const { return skip && skip[i]; }
  MOESHMEM_DEVICE bool holds(u32 i) const {
    return test(words + i, comparison, values ? values[i] : value);
  }
  MOESHMEM_DEVICE bool empty() const {
    u32 i = 0;
    while (i < count && skips(i)) ++i;
    return i == count;
  }
};

// What the calls that find any one word give when there is none.
constexpr u32 kNoIndex = ~0u;

template <class T>
MOESHMEM_DEVICE bool test_all(const Condition<T>& c) {
  for (u32 i = 0; i < c.count; ++i) {
    if (!c.skips(i) && !c.holds(i)) return false;
  }
  return true;
}

// Returns the index of the first word that compares. Skip it to find the next.
template <class T>
MOESHMEM_DEVICE u32 test_any(const Condition<T>& c) {
  for (u32 i = 0; i < c.count; ++i) {
    if (!c.skips(i) && c.holds(i)) return i;
  }
  return kNoIndex;
}

// Lists the words that compare, and returns how many there are.
template <class T>
MOESHMEM_DEVICE u32 test_some(const Condition<T>& c, u32* indices) {
  u32 found = 0;
  for (u32 i = 0; i < c.count; ++i) {
    if (!c.skips(i) && c.holds(i)) indices[found++] = i;
  }
  return found;
}

// Waits until each word has compared, not necessarily at once. With no word left to
// watch, this and the next two return at once.
template <class T>
MOESHMEM_DEVICE bool wait_until_all(const Context& ctx, const Condition<T>& c) {
  u32 i = 0;
  return detail::wait_for_words(ctx, [&] {
    while (i < c.count && (c.skips(i) || c.holds(i))) ++i;
    return i == c.count;
  });
}

template <class T>
MOESHMEM_DEVICE bool wait_until_any(const Context& ctx, const Condition<T>& c, u32& index) {
  index = kNoIndex;
  return c.empty() ||
         detail::wait_for_words(ctx, [&] { return (index = test_any(c)) != kNoIndex; });
}

template <class T>
MOESHMEM_DEVICE bool wait_until_some(const Context& ctx, const Condition<T>& c, u32* indices,
                                     u32& found) {
  found = 0;
  return c.empty() ||
         detail::wait_for_words(ctx, [&] { return (found = test_some(c, indices)) != 0; });
}

}  // namespace moeshmem
