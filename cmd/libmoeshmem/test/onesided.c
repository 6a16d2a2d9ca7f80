// Each one-sided call once, around a ring of PEs, and a collective. The Go suites test what lies
// behind them.
#include <moeshmem_collective.h>

#include "expect.h"

enum { WORDS = 8 };

static int64_t next, previous;
static uint64_t *words, *own;

static uint64_t load(const uint64_t* word) {
  uint64_t value = 0;
  WORKS(moeshmem_copy(pe, &value, word, 8));
  return value;
}

// Clears the symmetric words, and fills this PE's own with 100 * rank + index.
static void reset(void) {
  uint64_t values[WORDS] = {0};
  WORKS(moeshmem_barrier(pe));
  WORKS(moeshmem_copy(pe, words, values, sizeof values));
  for (int i = 0; i < WORDS; i++) values[i] = 100 * info.rank + i;
  WORKS(moeshmem_copy(pe, own, values, sizeof values));
  WORKS(moeshmem_barrier(pe));
}

static void test_puts(moeshmem_context context) {
  uint64_t seen, *signal = words + 7, from = 100 * previous, mine = 100 * info.rank;
  uint16_t half = 0xBEEF;
  reset();
  WORKS(moeshmem_put(context, words, own + 1, 8, next));
  WORKS(moeshmem_put_nbi(context, words + 1, own + 2, 8, next));
  WORKS(moeshmem_put_value(context, words + 2, &half, sizeof half, next));
  WORKS(moeshmem_fence(context));
  WORKS(moeshmem_put_signal_nbi(context, words + 3, own + 3, 8, signal, 5, MOESHMEM_SIGNAL_SET,
                                next));
  WORKS(moeshmem_put_signal(context, words + 4, own + 4, 8, signal, 2, MOESHMEM_SIGNAL_ADD, next));
  WORKS(moeshmem_wait_until(pe, signal, MOESHMEM_GREATER, 5, &seen));
  HOLDS(seen == 7 && load(words) == from + 1 && load(words + 1) == from + 2);
  HOLDS(load(words + 2) == 0xBEEF && load(words + 3) == from + 3 && load(words + 4) == from + 4);

  half = 0;
  WORKS(moeshmem_get(context, own + 5, words, 8, next));
  WORKS(moeshmem_get_nbi(context, own + 6, words + 1, 8, next));
  WORKS(moeshmem_get_value(context, &half, words + 2, sizeof half, next));
  WORKS(moeshmem_quiet(context));
  HOLDS(load(own + 5) == mine + 1 && load(own + 6) == mine + 2 && half == 0xBEEF);
  void* theirs;
  WORKS(moeshmem_ptr(pe, words + 4, next, &theirs));
  HOLDS(load(theirs) == mine + 4);

  REFUSED(moeshmem_put(context, own, own, 8, next), MOESHMEM_INVALID, "not in the heap");
  REFUSED(moeshmem_put(context, words, NULL, 8, next), MOESHMEM_INVALID, "src is NULL");
  REFUSED(moeshmem_put_value(context, words, &half, 3, next), MOESHMEM_INVALID, "bytes is 3");
}

static void test_atomics(moeshmem_context context) {
  static const uint64_t wanted[] = {[MOESHMEM_ATOMIC_ADD] = 22, [MOESHMEM_ATOMIC_AND] = 8,
                                    [MOESHMEM_ATOMIC_OR] = 14,  [MOESHMEM_ATOMIC_XOR] = 6,
                                    [MOESHMEM_ATOMIC_SET] = 10, [MOESHMEM_ATOMIC_READ] = 12};
  uint64_t old;
  reset();
  for (int op = MOESHMEM_ATOMIC_ADD; op <= MOESHMEM_ATOMIC_READ; op++) {
    WORKS(moeshmem_atomic(context, MOESHMEM_ATOMIC_SET, MOESHMEM_UINT64, words, 12, next, NULL));
    WORKS(moeshmem_fence(context));
    WORKS(moeshmem_atomic(context, op, MOESHMEM_UINT64, words, 10, next, &old));
    HOLDS(old == 12);
    WORKS(moeshmem_compare_swap(context, MOESHMEM_UINT64, words, 99, 0, next, &old));
    HOLDS(old == wanted[op]);
  }
  WORKS(moeshmem_compare_swap(context, MOESHMEM_INT32, words + 1, 0, -3, next, NULL));
  WORKS(moeshmem_atomic(context, MOESHMEM_ATOMIC_READ, MOESHMEM_INT32, words + 1, 0, next, &old));
  HOLDS((int64_t)old == -3);
  WORKS(moeshmem_atomic(context, MOESHMEM_ATOMIC_READ, MOESHMEM_INT64, words + 1, 0, next, &old));
  HOLDS(old == (uint32_t)-3);
}

static void test_waits(void) {
  static const int matches[] = {[MOESHMEM_EQUAL] = 0x02,   [MOESHMEM_NOT_EQUAL] = 0x05,
                                [MOESHMEM_GREATER] = 0x04, [MOESHMEM_GREATER_EQUAL] = 0x06,
                                [MOESHMEM_LESS] = 0x01,    [MOESHMEM_LESS_EQUAL] = 0x03};
  const int32_t values[] = {-1, 0, 1};
  int64_t indexes[3], found;
  reset();
  WORKS(moeshmem_copy(pe, words, values, sizeof values));
  moeshmem_condition condition = {
      .size = sizeof condition, .words = words, .count = 3, .type = MOESHMEM_INT32};
  for (; condition.comparison <= MOESHMEM_LESS_EQUAL; condition.comparison++) {
    WORKS(moeshmem_test(pe, &condition, indexes, &found));
    int bits = 0;
    while (found > 0) bits |= 1 << indexes[--found];
    HOLDS(bits == matches[condition.comparison]);
  }
  condition.comparison = MOESHMEM_EQUAL;
  condition.values = (const uint64_t[]){7, 0, 1};
  WORKS(moeshmem_wait_some(pe, &condition, indexes, &found));
  HOLDS(found == 2 && indexes[0] == 1 && indexes[1] == 2);
  condition.skip = (const uint8_t[]){1, 1, 0};
  WORKS(moeshmem_wait_all(pe, &condition));
  WORKS(moeshmem_wait_any(pe, &condition, &found));
  HOLDS(found == 2);
}

static void test_streams(void) {
  moeshmem_stream stream = info.stream;
  reset();
  WORKS(moeshmem_put_on_stream(pe, stream, words, own + 1, 8, next));
  WORKS(moeshmem_put_signal_on_stream(pe, stream, words + 1, own + 2, 8, words + 2, 1,
                                      MOESHMEM_SIGNAL_SET, next));
  WORKS(moeshmem_wait_until_on_stream(pe, stream, words + 2, MOESHMEM_EQUAL, 1));
  HOLDS(load(words + 1) == 100 * (uint64_t)previous + 2);
  WORKS(moeshmem_barrier_on_stream(pe, stream, (moeshmem_team){0}));
  WORKS(moeshmem_get_on_stream(pe, stream, own, words, 8, next));
  HOLDS(load(own) == 100 * (uint64_t)info.rank + 1);
  moeshmem_team alike = {
      .start = info.rank % 2, .stride = 2, .size = (info.pes + 1 - info.rank % 2) / 2};
  WORKS(moeshmem_team_barrier(pe, alike));
}

static void test_heap(void) {
  void* block;
  WORKS(moeshmem_align(pe, 4096, 8, &block));
  HOLDS((uintptr_t)block % 4096 == 0);
  WORKS(moeshmem_copy(pe, block, &(uint64_t){42}, 8));
  REFUSED(moeshmem_realloc(pe, 1ll << 40, &block), MOESHMEM_HEAP_FULL, "MOESHMEM_HEAP_SIZE");
  WORKS(moeshmem_realloc(pe, 1 << 20, &block));
  HOLDS(load(block) == 42);
  WORKS(moeshmem_free(pe, block));
  REFUSED(moeshmem_malloc(pe, 8 + info.rank, &block), MOESHMEM_MISMATCH, "moeshmem_malloc(9)");
}

static void test_counters(void) {
  enum { MOST_PES = 8 };
  moeshmem_counters before[MOST_PES] = {{.size = sizeof *before}},
                    after[MOST_PES] = {{.size = sizeof *after}};
  uint32_t halves[4];
  uint8_t masked[MOST_PES] = {1, 1};
  reset();
  WORKS(moeshmem_pe_counters(pe, before, info.pes));
  WORKS(moeshmem_put(moeshmem_default_context(pe), words, own, 24, next));
  WORKS(moeshmem_barrier(pe));
  WORKS(moeshmem_pe_counters(pe, after, info.pes));
  HOLDS(after[next].size == sizeof *after);
  HOLDS(after[next].store_bytes + after[next].packet_bytes ==
        before[next].store_bytes + before[next].packet_bytes + 24);
  WORKS(moeshmem_peek(pe, halves, words, 4));
  HOLDS(halves[0] == 100 * previous && halves[2] == 100 * previous + 1);
  WORKS(moeshmem_pe_masked(pe, masked, info.pes));
  HOLDS(!masked[0] && !masked[1]);
  HOLDS(info.first_near <= info.rank && info.rank < info.first_near + info.near_pes);
  REFUSED(moeshmem_pe_counters(pe, after, 1), MOESHMEM_INVALID, "count is 1");
  REFUSED(moeshmem_peek(pe, halves, NULL, 4), MOESHMEM_INVALID, "from is NULL");
}

static void test_a_collective(void) {
  moeshmem_communicator all;
  moeshmem_communicator_config config = {.size = sizeof config, .workgroups = 2};
  WORKS(moeshmem_communicator_open(pe, &config, &all));
  reset();
  WORKS(moeshmem_all_gather(all, info.stream, words, own + 1, 8, MOESHMEM_TYPE_BYTE));
  WORKS(moeshmem_communicator_wait(all, info.stream));
  for (int rank = 0; rank < info.pes; rank++) HOLDS(load(words + rank) == 100u * rank + 1);
  WORKS(moeshmem_communicator_close(all));
}

int main(void) {
  WORKS(open_pe((moeshmem_pe_config){0}));
  if (failures) return 1;
  next = (info.rank + 1) % info.pes;
  previous = (info.rank + info.pes - 1) % info.pes;
  WORKS(moeshmem_calloc(pe, 8 * WORDS, (void**)&words));
  WORKS(moeshmem_alloc(pe, 8 * WORDS, (void**)&own));
  moeshmem_context context;
  WORKS(moeshmem_context_open(pe, &context));
  test_puts(moeshmem_default_context(pe));
  test_puts(context);
  test_atomics(context);
  test_waits();
  test_streams();
  test_heap();
  test_counters();
  test_a_collective();
  WORKS(moeshmem_pe_close(pe));
  REFUSED(moeshmem_quiet(context), MOESHMEM_CLOSED, "context");
  return failures != 0;
}
