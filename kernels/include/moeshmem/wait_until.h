// Waits and tests on the PE's own symmetric words, which are integers of 4 or 8 bytes. A comparison
// is one of kEqual to kLessEqual. Whoever sees a signal also sees the data of its put.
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

// Loads a word into seen, and says whether the comparison holds. If so, it has acquired.
template <class T>
MOESHMEM_DEVICE bool poll_word(const T* word, u32 comparison, T value, T& seen) {
  // Pairs with send_signal, or the consumer's store.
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
  // Pairs with send_signal, or the consumer's store.
  return detail::same_bits<T>(gpu::load_acquire(reinterpret_cast<const detail::Bits<T>*>(word)));
}

// Says whether the comparison of a word with value holds.
template <class T>
MOESHMEM_DEVICE bool test(const T* word, u32 comparison, detail::Like<T> value) {
  T seen;
  return detail::poll_word(word, comparison, value, seen);
}

// Waits until the comparison holds, and leaves the last value read in seen.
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

// test_any and wait_until_any give this when they find no word.
constexpr u32 kNoIndex = ~0u;

// Says whether every word's comparison holds.
template <class T>
MOESHMEM_DEVICE bool test_all(const Condition<T>& c) {
  for (u32 i = 0; i < c.count; ++i) {
    if (!c.skips(i) && !c.holds(i)) return false;
  }
  return true;
}

// Returns the index of the first word whose comparison holds. Skip that word to find the next.
template <class T>
MOESHMEM_DEVICE u32 test_any(const Condition<T>& c) {
  for (u32 i = 0; i < c.count; ++i) {
    if (!c.skips(i) && c.holds(i)) return i;
  }
  return kNoIndex;
}

// Lists the words whose comparisons hold, and returns how many there are.
template <class T>
MOESHMEM_DEVICE u32 test_some(const Condition<T>& c, u32* indices) {
  u32 found = 0;
  for (u32 i = 0; i < c.count; ++i) {
    if (!c.skips(i) && c.holds(i)) indices[found++] = i;
  }
  return found;
}

// Waits until each word's comparison has held, not necessarily all at once. If every word is
// skipped, this and the next two return at once.
template <class T>
MOESHMEM_DEVICE bool wait_until_all(const Context& ctx, const Condition<T>& c) {
  u32 i = 0;
  return detail::wait_for_words(ctx, [&] {
    while (i < c.count && (c.skips(i) || c.holds(i))) ++i;
    return i == c.count;
  });
}

// Waits until test_any finds a word, and gives its index.
template <class T>
MOESHMEM_DEVICE bool wait_until_any(const Context& ctx, const Condition<T>& c, u32& index) {
  index = kNoIndex;
  return c.empty() ||
         detail::wait_for_words(ctx, [&] { return (index = test_any(c)) != kNoIndex; });
}

// Waits until test_some finds words, and gives their indices and their number.
template <class T>
MOESHMEM_DEVICE bool wait_until_some(const Context& ctx, const Condition<T>& c, u32* indices,
                                     u32& found) {
  found = 0;
  return c.empty() ||
         detail::wait_for_words(ctx, [&] { return (found = test_some(c, indices)) != 0; });
}

}  // namespace moeshmem
