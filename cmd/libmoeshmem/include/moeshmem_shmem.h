/* The symmetric heap and one-sided calls. moeshmem.h has the conventions. */
#ifndef MOESHMEM_SHMEM_H
#define MOESHMEM_SHMEM_H

#include "moeshmem.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The heap. All but moeshmem_ptr are collective, and size 0 gives NULL. ---- */

moeshmem_status moeshmem_malloc(moeshmem_pe pe, int64_t bytes, void** memory);
moeshmem_status moeshmem_calloc(moeshmem_pe pe, int64_t bytes, void** memory);
moeshmem_status moeshmem_align(moeshmem_pe pe, int64_t alignment, int64_t bytes, void** memory);
/* Updates *memory, or leaves it and its block as they were. */
moeshmem_status moeshmem_realloc(moeshmem_pe pe, int64_t bytes, void** memory);
moeshmem_status moeshmem_free(moeshmem_pe pe, void* memory);
/* Frees a block without waiting, so that each PE can do so in its own time, after a barrier. The
 * memory is reused once all have. */
moeshmem_status moeshmem_disown(moeshmem_pe pe, void* memory);
/* Where this PE's loads and stores find the peer's copy of symmetric memory. */
moeshmem_status moeshmem_ptr(moeshmem_pe pe, const void* memory, int64_t peer, void** theirs);

/* ---- Contexts ---- */

/* What makes one-sided calls. Each has its own fence and quiet, and on a GPU its own stream. */
typedef struct moeshmem_context {
  uint64_t id;
} moeshmem_context;

/* The PE's own context: the only one that its barriers complete. */
static inline moeshmem_context moeshmem_default_context(moeshmem_pe pe) {
  moeshmem_context context = {pe.id};
  return context;
}

moeshmem_status moeshmem_context_open(moeshmem_pe pe, moeshmem_context* context);
/* Completes its calls. Closing the PE does so too. Twice is harmless. */
moeshmem_status moeshmem_context_close(moeshmem_context context);
/* Puts the default context's later calls on a stream of the caller's. */
moeshmem_status moeshmem_set_stream(moeshmem_pe pe, moeshmem_stream stream);

/* ---- Puts and gets. The address on the peer is that of this PE's own symmetric copy. ---- */

typedef enum moeshmem_signal_op {
  MOESHMEM_SIGNAL_SET = 0,
  MOESHMEM_SIGNAL_ADD = 1
} moeshmem_signal_op;

/* When these return src may be reused, and a get's data is here. */
moeshmem_status moeshmem_put(moeshmem_context context, void* dst, const void* src, int64_t bytes,
                             int64_t peer);
moeshmem_status moeshmem_get(moeshmem_context context, void* dst, const void* src, int64_t bytes,
                             int64_t peer);
/* Whoever sees the signal sees the data. A word that is set, not added to, must have one writer. */
moeshmem_status moeshmem_put_signal(moeshmem_context context, void* dst, const void* src,
                                    int64_t bytes, uint64_t* word, uint64_t value,
                                    moeshmem_signal_op op, int64_t peer);
/* These promise nothing until a quiet. */
moeshmem_status moeshmem_put_nbi(moeshmem_context context, void* dst, const void* src,
                                 int64_t bytes, int64_t peer);
moeshmem_status moeshmem_get_nbi(moeshmem_context context, void* dst, const void* src,
                                 int64_t bytes, int64_t peer);
moeshmem_status moeshmem_put_signal_nbi(moeshmem_context context, void* dst, const void* src,
                                        int64_t bytes, uint64_t* word, uint64_t value,
                                        moeshmem_signal_op op, int64_t peer);
/* One value of 1, 2, 4 or 8 bytes, which is in host memory on every back end. */
moeshmem_status moeshmem_put_value(moeshmem_context context, void* dst, const void* value,
                                   int64_t bytes, int64_t peer);
moeshmem_status moeshmem_get_value(moeshmem_context context, void* value, const void* src,
                                   int64_t bytes, int64_t peer);

/* Earlier puts and atomics to each peer arrive before later ones. */
moeshmem_status moeshmem_fence(moeshmem_context context);
/* Completes all earlier calls, and reports any kernel of the PE that gave up. */
moeshmem_status moeshmem_quiet(moeshmem_context context);

/* ---- Atomics and waits, on symmetric words ---- */

/* Values of every type travel as uint64_t. Those of the signed types are sign-extended. */
typedef enum moeshmem_word_type {
  MOESHMEM_UINT64 = 0,
  MOESHMEM_INT64 = 1,
  MOESHMEM_UINT32 = 2,
  MOESHMEM_INT32 = 3
} moeshmem_word_type;

typedef enum moeshmem_atomic_op {
  MOESHMEM_ATOMIC_ADD = 0,
  MOESHMEM_ATOMIC_AND = 1,
  MOESHMEM_ATOMIC_OR = 2,
  MOESHMEM_ATOMIC_XOR = 3,
  MOESHMEM_ATOMIC_SET = 4,
  MOESHMEM_ATOMIC_READ = 5
} moeshmem_atomic_op;

typedef enum moeshmem_comparison {
  MOESHMEM_EQUAL = 0,
  MOESHMEM_NOT_EQUAL = 1,
  MOESHMEM_GREATER = 2,
  MOESHMEM_GREATER_EQUAL = 3,
  MOESHMEM_LESS = 4,
  MOESHMEM_LESS_EQUAL = 5
} moeshmem_comparison;

/* With `old`, in host memory, these wait and give what the word held. With NULL an atomic is done
 * after a quiet. They order nothing: put a fence before one that publishes data. */
moeshmem_status moeshmem_atomic(moeshmem_context context, moeshmem_atomic_op op,
                                moeshmem_word_type type, void* word, uint64_t value, int64_t peer,
                                uint64_t* old);
moeshmem_status moeshmem_compare_swap(moeshmem_context context, moeshmem_word_type type, void* word,
                                      uint64_t expected, uint64_t value, int64_t peer,
                                      uint64_t* old);

/* Compares some of this PE's own words. All but `words` are in host memory. */
typedef struct moeshmem_condition {
  size_t size;
  const void* words;
  int64_t count;
  int64_t type;
  int64_t comparison;
  uint64_t value;
  const uint64_t* values; /* one for each word, in place of `value` */
  const uint8_t* skip;    /* for each word, whether to leave it out */
} moeshmem_condition;

/* `seen` may be NULL. */
moeshmem_status moeshmem_wait_until(moeshmem_pe pe, const uint64_t* word,
                                    moeshmem_comparison comparison, uint64_t value, uint64_t* seen);
moeshmem_status moeshmem_wait_all(moeshmem_pe pe, const moeshmem_condition* condition);
/* Gives the first word that compares, or -1 if all are skipped. */
moeshmem_status moeshmem_wait_any(moeshmem_pe pe, const moeshmem_condition* condition,
                                  int64_t* index);
/* These give all that compare, in `indexes`, which has room for every word. A test does not wait.
 */
moeshmem_status moeshmem_wait_some(moeshmem_pe pe, const moeshmem_condition* condition,
                                   int64_t* indexes, int64_t* found);
moeshmem_status moeshmem_test(moeshmem_pe pe, const moeshmem_condition* condition, int64_t* indexes,
                              int64_t* found);

/* ---- Teams ---- */

/* `size` PEs, `stride` apart from `start` on. It is only a description. All zeros is every PE. */
typedef struct moeshmem_team {
  int64_t start;
  int64_t stride;
  int64_t size;
} moeshmem_team;

moeshmem_status moeshmem_team_barrier(moeshmem_pe pe, moeshmem_team team);

/* ---- Calls in a stream's order. They wait for nothing, so graphs can capture them. ---- */

moeshmem_status moeshmem_put_on_stream(moeshmem_pe pe, moeshmem_stream stream, void* dst,
                                       const void* src, int64_t bytes, int64_t peer);
moeshmem_status moeshmem_get_on_stream(moeshmem_pe pe, moeshmem_stream stream, void* dst,
                                       const void* src, int64_t bytes, int64_t peer);
moeshmem_status moeshmem_put_signal_on_stream(moeshmem_pe pe, moeshmem_stream stream, void* dst,
                                              const void* src, int64_t bytes, uint64_t* word,
                                              uint64_t value, moeshmem_signal_op op, int64_t peer);
moeshmem_status moeshmem_wait_until_on_stream(moeshmem_pe pe, moeshmem_stream stream,
                                              const uint64_t* word, moeshmem_comparison comparison,
                                              uint64_t value);
moeshmem_status moeshmem_barrier_on_stream(moeshmem_pe pe, moeshmem_stream stream,
                                           moeshmem_team team);

/* ---- Your own kernels ---- */

/* Fills in a moeshmem::Context, of moeshmem/device.h, which a kernel takes by value. *bytes is its
 * sizeof, and must be the library's. With a NULL context it only sets *bytes. */
moeshmem_status moeshmem_kernel_context(moeshmem_pe pe, void* context, int64_t* bytes);

#ifdef __cplusplus
}
#endif
#endif
