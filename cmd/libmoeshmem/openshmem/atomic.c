// Atomics. One that fetches always waits, which the non-blocking forms allow.

#include "layer.h"

enum {
  OP_add = MOESHMEM_ATOMIC_ADD,
  OP_and = MOESHMEM_ATOMIC_AND,
  OP_or = MOESHMEM_ATOMIC_OR,
  OP_xor = MOESHMEM_ATOMIC_XOR,
  OP_set = MOESHMEM_ATOMIC_SET,
  OP_read = MOESHMEM_ATOMIC_READ,
  OP_compare_swap
};

// These pair with each other, with the library's own atomics, and with the load in wait.c.
#define DIRECT(NAME, T)                                                          \
  static T NAME(T* word, int op, T value, T expected) {                          \
    switch (op) {                                                                \
      case OP_add:                                                               \
        return __atomic_fetch_add(word, value, __ATOMIC_SEQ_CST);                \
      case OP_and:                                                               \
        return __atomic_fetch_and(word, value, __ATOMIC_SEQ_CST);                \
      case OP_or:                                                                \
        return __atomic_fetch_or(word, value, __ATOMIC_SEQ_CST);                 \
      case OP_xor:                                                               \
        return __atomic_fetch_xor(word, value, __ATOMIC_SEQ_CST);                \
      case OP_set:                                                               \
        return __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST);               \
      case OP_read:                                                              \
        return __atomic_load_n(word, __ATOMIC_SEQ_CST);                          \
    }                                                                            \
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_SEQ_CST, \
                                __ATOMIC_SEQ_CST);                               \
    return expected;                                                             \
  }
DIRECT(direct32, uint32_t)
DIRECT(direct64, uint64_t)

static uint64_t bits_of(const void* value, size_t size) {
  return !value ? 0 : size == 4 ? *(const uint32_t*)value : *(const uint64_t*)value;
}

// Any of value, expected and fetched may be NULL.
__attribute__((noinline)) static void atomic(const char* call, int op, const void* dest,
                                             size_t size, const void* value, const void* expected,
                                             void* fetched, int pe) {
  if (op == OP_read && is_constant(dest, size)) {
    get(call, fetched, dest, size, pe, BLOCKING);
    return;
  }
  char* own = symmetric_words(call, op == OP_read ? "source" : "dest", dest, 1, size);
  const uint64_t bits = bits_of(value, size), wanted = bits_of(expected, size);
  const moeshmem_word_type type = size == 4 ? MOESHMEM_UINT32 : MOESHMEM_UINT64;
  uint64_t old = 0;
  if (job.direct) {
    void* word = on_peer(own, pe);
    old = size == 4 ? direct32(word, op, bits, wanted) : direct64(word, op, bits, wanted);
  } else if (op == OP_compare_swap) {
    check(call, moeshmem_compare_swap(job.context, type, own, wanted, bits, pe, &old));
  } else {
    started(call, moeshmem_atomic(job.context, op, type, own, bits, pe, fetched ? &old : NULL));
  }
  if (fetched && size == 4) *(uint32_t*)fetched = old;
  if (fetched && size == 8) *(uint64_t*)fetched = old;
}

#define START(OP, VALUE) atomic(__func__, OP, dest, sizeof *dest, VALUE, NULL, NULL, pe)
#define INTO(TO, OP, VALUE, EXPECTED) \
  atomic(__func__, OP, dest, sizeof *dest, VALUE, EXPECTED, TO, pe)
#define RETURN(T, OP, VALUE, EXPECTED) \
  T old;                               \
  INTO(&old, OP, VALUE, EXPECTED);     \
  return old

#define EXCHANGES(NAME, T, A)                                                                    \
  BOTH(T, NAME##_atomic_fetch, RETURN(T, OP_read, NULL, NULL), const T* dest, int pe)            \
  BOTH(void, NAME##_atomic_fetch_nbi, INTO(fetch, OP_read, NULL, NULL), T* fetch, const T* dest, \
       int pe)                                                                                   \
  BOTH(void, NAME##_atomic_set, START(OP_set, &value), T* dest, T value, int pe)                 \
  BOTH(T, NAME##_atomic_swap, RETURN(T, OP_set, &value, NULL), T* dest, T value, int pe)         \
  BOTH(void, NAME##_atomic_swap_nbi, INTO(fetch, OP_set, &value, NULL), T* fetch, T* dest,       \
       T value, int pe)
#define UPDATES(NAME, T, VERB)                                                                    \
  BOTH(void, NAME##_atomic##VERB, START(OP##VERB, &value), T* dest, T value, int pe)              \
  BOTH(T, NAME##_atomic_fetch##VERB, RETURN(T, OP##VERB, &value, NULL), T* dest, T value, int pe) \
  BOTH(void, NAME##_atomic_fetch##VERB##_nbi, INTO(fetch, OP##VERB, &value, NULL), T* fetch,      \
       T* dest, T value, int pe)
#define COUNTERS(NAME, T, A)                                                                      \
  BOTH(void, NAME##_atomic_inc, START(OP_add, &(T){1}), T* dest, int pe)                          \
  BOTH(T, NAME##_atomic_fetch_inc, RETURN(T, OP_add, &(T){1}, NULL), T* dest, int pe)             \
  BOTH(void, NAME##_atomic_fetch_inc_nbi, INTO(fetch, OP_add, &(T){1}, NULL), T* fetch, T* dest,  \
       int pe)                                                                                    \
  BOTH(T, NAME##_atomic_compare_swap, RETURN(T, OP_compare_swap, &value, &cond), T* dest, T cond, \
       T value, int pe)                                                                           \
  BOTH(void, NAME##_atomic_compare_swap_nbi, INTO(fetch, OP_compare_swap, &value, &cond),         \
       T* fetch, T* dest, T cond, T value, int pe)

MOESHMEM_ATOMS(EXCHANGES, )
MOESHMEM_WORDS(COUNTERS, )
MOESHMEM_WORDS(UPDATES, _add)
MOESHMEM_WORDS(UPDATES, _and)
MOESHMEM_WORDS(UPDATES, _or)
MOESHMEM_WORDS(UPDATES, _xor)

#define OLD_EXCHANGES(NAME, T, A)                                               \
  PLAIN(T, NAME##_fetch, RETURN(T, OP_read, NULL, NULL), const T* dest, int pe) \
  PLAIN(void, NAME##_set, START(OP_set, &value), T* dest, T value, int pe)      \
  PLAIN(T, NAME##_swap, RETURN(T, OP_set, &value, NULL), T* dest, T value, int pe)
#define OLD_COUNTERS(NAME, T, A)                                                              \
  PLAIN(T, NAME##_cswap, RETURN(T, OP_compare_swap, &value, &cond), T* dest, T cond, T value, \
        int pe)                                                                               \
  PLAIN(T, NAME##_finc, RETURN(T, OP_add, &(T){1}, NULL), T* dest, int pe)                    \
  PLAIN(void, NAME##_inc, START(OP_add, &(T){1}), T* dest, int pe)                            \
  PLAIN(T, NAME##_fadd, RETURN(T, OP_add, &value, NULL), T* dest, T value, int pe)            \
  PLAIN(void, NAME##_add, START(OP_add, &value), T* dest, T value, int pe)

MOESHMEM_ATOMS(OLD_EXCHANGES, )
MOESHMEM_WORDS(OLD_COUNTERS, )

// The parentheses keep the generic macro of this name from expanding.
long(shmem_swap)(long* dest, long value, int pe) { return shmem_long_swap(dest, value, pe); }
