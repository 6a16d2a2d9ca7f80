// Waits and tests on the PE's own symmetric variables.

#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "layer.h"

enum goal { ALL, ANY, SOME };

struct condition {
  const char* call;
  const volatile void* words;
  size_t count, size;
  bool is_signed;
  int comparison;
  const void* values;
  size_t value_stride;  // 0 if all words have one value
  const int* skip;      // may be NULL
  enum goal goal;
  size_t* indices;  // for SOME
  int from;         // the PE that should change the words, or -1

  // What polls have found.
  size_t next;    // for ALL, the first word that has not yet compared
  size_t result;  // as the call returns it
  uint64_t seen;  // the last word that was loaded
};

// The loads pair with the stores of puts, signals and atomics.
static uint64_t load(const volatile void* words, size_t i, size_t size) {
  switch (size) {
    case 2:
      return __atomic_load_n((const volatile uint16_t*)words + i, __ATOMIC_ACQUIRE);
    case 4:
      return __atomic_load_n((const volatile uint32_t*)words + i, __ATOMIC_ACQUIRE);
  }
  return __atomic_load_n((const volatile uint64_t*)words + i, __ATOMIC_ACQUIRE);
}

static bool holds(struct condition* c, size_t i) {
  // With their sign bits flipped, signed words are in the order of unsigned ones.
  const uint64_t sign = (uint64_t)c->is_signed << (8 * c->size - 1);
  c->seen = load(c->words, i, c->size);
  const uint64_t word = c->seen ^ sign,
                 value = load(c->values, i * c->value_stride, c->size) ^ sign;
  switch (c->comparison) {
    case SHMEM_CMP_EQ:
      return word == value;
    case SHMEM_CMP_NE:
      return word != value;
    case SHMEM_CMP_GT:
      return word > value;
    case SHMEM_CMP_GE:
      return word >= value;
    case SHMEM_CMP_LT:
      return word < value;
    case SHMEM_CMP_LE:
      return word <= value;
  }
  fail(c->call, "cmp is %d: use one from SHMEM_CMP_EQ to SHMEM_CMP_LE", c->comparison);
}

static bool is_skipped(const struct condition* c, size_t i) { return c->skip && c->skip[i]; }

// Repeated calls must return each word that compares in the end, so each begins at a random one.
static size_t any_start(size_t count) {
  static _Thread_local uint64_t state;
  state = state * 6364136223846793005 + 1442695040888963407;
  return count ? (state >> 32) % count : 0;
}

// Sets the result, and says whether a wait is over. It is if no word is left to watch.
static bool poll(struct condition* c) {
  if (c->goal == ALL) {
    while (c->next < c->count && (is_skipped(c, c->next) || holds(c, c->next))) c->next++;
    c->result = c->next == c->count;
    return c->result;
  }
  const size_t start = c->goal == ANY ? any_start(c->count) : 0;
  size_t watched = 0, found = 0;
  for (size_t step = 0; step < c->count; step++) {
    const size_t i = (start + step) % c->count;
    if (is_skipped(c, i)) continue;
    watched++;
    if (!holds(c, i)) continue;
    if (c->goal == ANY) {
      c->result = i;
      return true;
    }
    c->indices[found++] = i;
  }
  c->result = c->goal == ANY ? SIZE_MAX : found;
  return found || !watched;
}

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// Polls, and offers the core to other PEs in between. A direct store wakes nobody, so the library's
// wait may see it 1 ms late. This goes on until that would add no more than a twentieth.
static bool spin(struct condition* c) {
  enum { POLLS_PER_YIELD = 200, SPIN_NS = 20000000 };
  for (int64_t start = 0;;) {
    for (int i = 0; i < POLLS_PER_YIELD; i++) {
      if (poll(c)) return true;
    }
    if (!start) start = now_ns();
    if (now_ns() - start > SPIN_NS) return false;
    sched_yield();
  }
}

// Sleeps in the library, which has the deadline and sees a PE's death, until any of the words
// changes. It watches the 32-bit words that cover them, since it has no shorter ones.
static void sleep_until_over(struct condition* c, const char* own) {
  const uint32_t* cover = (const uint32_t*)(own - (uintptr_t)own % 4);
  const size_t count = (own + c->count * c->size - (const char*)cover + 3) / 4;
  uint64_t* before = malloc(count * sizeof *before);
  if (!before) fail(c->call, "there is no memory to watch %zu variables", c->count);
  const moeshmem_condition change = {.size = sizeof change,
                                     .words = cover,
                                     .count = count,
                                     .type = MOESHMEM_UINT32,
                                     .comparison = MOESHMEM_NOT_EQUAL,
                                     .values = before};
  for (;;) {
    for (size_t i = 0; i < count; i++) before[i] = load(cover, i, 4);
    if (poll(c)) break;
    int64_t changed;
    const moeshmem_status status = moeshmem_wait_any(job.pe, &change, &changed);
    if (status == MOESHMEM_TIMEOUT && c->from >= 0)
      fail(c->call, "no word came from PE %d: %s", c->from, moeshmem_last_error());
    check(c->call, status);
  }
  free(before);
}

static const char* checked_words(const struct condition* c) {
  return c->count ? symmetric_words(c->call, "ivar", (const void*)c->words, c->count, c->size)
                  : NULL;
}

__attribute__((noinline)) static size_t await(struct condition* c) {
  const char* own = checked_words(c);
  if (!poll(c) && !(job.direct && spin(c))) sleep_until_over(c, own);
  return c->result;
}

// A program tests in a loop, which must not keep the core from the PE that it waits for.
__attribute__((noinline)) static size_t test(struct condition* c) {
  enum { FAILURES_PER_YIELD = 64 };
  static _Thread_local unsigned failures;
  checked_words(c);
  if (!poll(c) && ++failures % FAILURES_PER_YIELD == 0) sched_yield();
  return c->result;
}

void await_nonzero(const char* call, void* word, size_t size, int from) {
  await(&(struct condition){.call = call,
                            .words = word,
                            .count = 1,
                            .size = size,
                            .comparison = SHMEM_CMP_NE,
                            .values = &(uint64_t){0},
                            .from = from});
}

#define CONDITION(T, WORDS, COUNT, CMP, ...)                                                       \
  (struct condition) {                                                                             \
    .call = __func__, .words = WORDS, .count = COUNT, .size = sizeof(T), .is_signed = (T) - 1 < 1, \
    .comparison = CMP, .from = -1, __VA_ARGS__                                                     \
  }

uint64_t shmem_signal_wait_until(uint64_t* sig_addr, int cmp, uint64_t cmp_value) {
  struct condition c = CONDITION(uint64_t, sig_addr, 1, cmp, .values = &cmp_value);
  await(&c);
  return c.seen;
}

uint64_t shmem_signal_fetch(const uint64_t* sig_addr) {
  return load(symmetric_words(__func__, "sig_addr", sig_addr, 1, sizeof *sig_addr), 0,
              sizeof *sig_addr);
}

// The last arguments say where the condition's values are.
#define WATCHES(VERB, VECTOR, HOW, RESULT, GIVE, T, VALUE, ...)                                    \
  RESULT VERB##_all##VECTOR(volatile T* ivars, size_t nelems, const int* status, int cmp, VALUE) { \
    GIVE HOW(&CONDITION(T, ivars, nelems, cmp, .skip = status, __VA_ARGS__));                      \
  }                                                                                                \
  size_t VERB##_any##VECTOR(volatile T* ivars, size_t nelems, const int* status, int cmp, VALUE) { \
    return HOW(&CONDITION(T, ivars, nelems, cmp, .skip = status, .goal = ANY, __VA_ARGS__));       \
  }                                                                                                \
  size_t VERB##_some##VECTOR(volatile T* ivars, size_t nelems, size_t* indices, const int* status, \
                             int cmp, VALUE) {                                                     \
    return HOW(&CONDITION(T, ivars, nelems, cmp, .skip = status, .goal = SOME, .indices = indices, \
                          __VA_ARGS__));                                                           \
  }
#define WAITS(NAME, T, A)                                                                          \
  void shmem_##NAME##_wait_until(volatile T* ivar, int cmp, T value) {                             \
    await(&CONDITION(T, ivar, 1, cmp, .values = &value));                                          \
  }                                                                                                \
  void shmem_##NAME##_wait(volatile T* ivar, T value) {                                            \
    await(&CONDITION(T, ivar, 1, SHMEM_CMP_NE, .values = &value));                                 \
  }                                                                                                \
  int shmem_##NAME##_test(volatile T* ivar, int cmp, T value) {                                    \
    return test(&CONDITION(T, ivar, 1, cmp, .values = &value));                                    \
  }                                                                                                \
  WATCHES(shmem_##NAME##_wait_until, , await, void, , T, T value, .values = &value)                \
  WATCHES(shmem_##NAME##_wait_until, _vector, await, void, , T, const T* values, .values = values, \
          .value_stride = 1)                                                                       \
  WATCHES(shmem_##NAME##_test, , test, int, return, T, T value, .values = &value)                  \
  WATCHES(shmem_##NAME##_test, _vector, test, int, return, T, const T* values, .values = values,   \
          .value_stride = 1)

MOESHMEM_FLAGS(WAITS, )

// The parentheses keep the generic macros of these names from expanding.

void(shmem_wait)(volatile long* ivar, long cmp_value) { shmem_long_wait(ivar, cmp_value); }

void(shmem_wait_until)(volatile long* ivar, int cmp, long cmp_value) {
  shmem_long_wait_until(ivar, cmp, cmp_value);
}
