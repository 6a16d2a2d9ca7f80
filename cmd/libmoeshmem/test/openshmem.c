// OpenSHMEM's calls, on any number of PEs, against plain computations. Every PE can work out any
// other's data. With an argument, the last PE instead makes the mistake of that name.

#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_PES = 8, LONG = 100003, SHORT = 5, POISON = 0xA5 };

static int me, pes, next, previous, failures;

#define HOLDS(condition)                   \
  ((condition) ? (void)0                   \
               : (void)(failures++ < 10 && \
                        fprintf(stderr, "PE %d, line %d: not %s\n", me, __LINE__, #condition)))

static uint32_t drawn(int pe, size_t i) {
  uint64_t bits = (i * MOST_PES + pe + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9;
  return bits >> 32;
}

static void prepare(uint32_t* dest, uint32_t* source, size_t count) {
  memset(dest, POISON, (count + 1) * sizeof *dest);
  for (size_t i = 0; i < count; i++) source[i] = drawn(me, i);
}

static int is_poison(uint32_t word) { return word == POISON * 0x01010101u; }

static int came_from(int pe, size_t first, const uint32_t* got, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (got[i] != drawn(pe, first + i)) return 0;
  }
  return 1;
}

static uint32_t global_dest[MOST_PES * LONG + 1], global_source[MOST_PES * LONG];
static long initialised = 42;
static const int constant = 7;

static void transfers(uint32_t* dest, uint32_t* source, size_t count) {
  static uint64_t flag, signals;
  for (int way = 0; way < 6; way++) {
    prepare(dest, source, count);
    shmem_barrier_all();
    if (way == 0) shmem_put(dest, source, count, next);
    if (way == 1) shmem_put32_nbi(dest, source, count, next);
    if (way == 2) shmem_getmem(dest, source, count * sizeof *dest, previous);
    if (way == 3) shmem_get_nbi(SHMEM_CTX_DEFAULT, dest, source, count, previous);
    if (way == 4) shmem_put_signal_nbi(dest, source, count, &flag, 1, SHMEM_SIGNAL_ADD, next);
    if (way == 5) {
      shmem_put_nbi(dest, source, count, next);
      shmem_fence();
      shmem_p(&flag, signals + 1, next);
    }
    if (way < 2) shmem_barrier_all();
    if (way == 3) shmem_quiet();
    if (way > 3) HOLDS(shmem_signal_wait_until(&flag, SHMEM_CMP_GT, signals) == signals + 1);
    signals += way > 3;
    HOLDS(came_from(previous, 0, dest, count) && is_poison(dest[count]));
    shmem_barrier_all();
  }
}

static void strides_and_values(void) {
  static short row[7], flag;
  static long double wide;
  short got[3] = {0};
  HOLDS(shmem_g(&initialised, next) == 42 && shmem_g(&constant, next) == 7);
  shmem_iput(row, ((short[]){me + 1, 0, me + 2, 0, me + 3}), 3, 2, 3, next);
  shmem_p(&wide, me + 0.5L, next);
  shmem_fence();
  shmem_p(&flag, -1, next);
  shmem_wait_until(&flag, SHMEM_CMP_LT, 0);
  HOLDS(!memcmp(row, (short[]){previous + 1, 0, 0, previous + 2, 0, 0, previous + 3}, sizeof row));
  HOLDS(wide == previous + 0.5L);
  shmem_iget(got, row, 1, 3, 3, next);
  HOLDS(got[0] == me + 1 && got[1] == me + 2 && got[2] == me + 3);
  const short* theirs = shmem_ptr(row, next);
  const int near = shmem_team_translate_pe(SHMEM_TEAM_WORLD, next, SHMEM_TEAM_SHARED) >= 0;
  HOLDS(near ? theirs && theirs[3] == me + 2 : !theirs);
  HOLDS(shmem_ptr(row, me) == row && !shmem_ptr(got, me) && !shmem_addr_accessible(got, me));
}

static void atomics_and_locks(void) {
  enum { ROUNDS = 20 };
  static long tickets, ticket_sum, lock, guarded;
  static unsigned ors, xors, ands = ~0u;
  static int winner = -1, winners;
  static double last = -1, swapped;
  for (int round = 0; round < ROUNDS; round++) {
    shmem_atomic_add(&ticket_sum, shmem_atomic_fetch_inc(&tickets, 0), 0);
    if (round % 2 || shmem_test_lock(&lock)) shmem_set_lock(&lock);
    const long held = shmem_g(&guarded, pes - 1);
    usleep(50);
    shmem_p(&guarded, held + 1, pes - 1);
    shmem_clear_lock(&lock);
  }
  shmem_atomic_or(&ors, 3u << me, 0);
  shmem_atomic_xor(&xors, 3u << me, 0);
  shmem_atomic_and(&ands, ~(1u << me), 0);
  if (shmem_int_cswap(&winner, -1, me, 0) == -1) shmem_int_inc(&winners, 0);
  swapped = shmem_atomic_swap(&last, me + 0.25, next);
  shmem_barrier_all();
  const long total = ROUNDS * pes;
  HOLDS(shmem_atomic_fetch(&ticket_sum, 0) == total * (total - 1) / 2);
  HOLDS(shmem_g(&guarded, pes - 1) == total && shmem_g(&winners, 0) == 1);
  HOLDS(shmem_g(&ors, 0) == (2u << pes) - 1 && shmem_g(&xors, 0) == (1u << pes) + 1);
  HOLDS(shmem_g(&ands, 0) == ~0u << pes && swapped == -1 && last == previous + 0.25);
}

static void waits(void) {
  static int words[4] = {-5, 0, 9, 0};
  size_t found[4];
  const int skip[4] = {0, 0, 1, 0}, all[4] = {1, 1, 1, 1}, values[4] = {-5, 1, 0, 1};
  HOLDS(shmem_test_some(words, 4, found, NULL, SHMEM_CMP_NE, 0) == 2 && found[0] == 0 &&
        found[1] == 2);
  HOLDS(shmem_test_any(words, 4, skip, SHMEM_CMP_GT, 0) == SIZE_MAX);
  HOLDS(shmem_wait_until_any(words, 4, all, SHMEM_CMP_EQ, 1) == SIZE_MAX);
  HOLDS(shmem_test_all(words, 4, skip, SHMEM_CMP_LE, 0) &&
        !shmem_test_all(words, 4, NULL, SHMEM_CMP_LE, 0));
  HOLDS(shmem_test((unsigned*)words, SHMEM_CMP_GE, 10));
  int seen = 0;
  for (int i = 0; i < 100; i++) seen |= 1 << shmem_test_any(words, 4, NULL, SHMEM_CMP_EQ, 0);
  HOLDS(seen == 10);
  shmem_barrier_all();
  if (me == 0) usleep(60000);  // so that the next PE falls asleep
  shmem_atomic_set(&words[3], 1, next);
  HOLDS(shmem_wait_until_any(words, 4, ((int[]){0, 1, 1, 0}), SHMEM_CMP_EQ, 1) == 3);
  shmem_atomic_set(&words[1], 1, next);
  shmem_wait_until_all_vector(words, 4, skip, SHMEM_CMP_EQ, values);
  HOLDS(words[1] == 1);
}

// No barrier lies between these calls, and the buffers change as soon as each returns.
static void collectives(shmem_team_t team, uint32_t* dest, uint32_t* source, size_t count) {
  const int size = shmem_team_n_pes(team), rank = shmem_team_my_pe(team);
  int pe[MOST_PES];
  for (int i = 0; i < size; i++) pe[i] = shmem_team_translate_pe(team, i, SHMEM_TEAM_WORLD);
  prepare(dest, source, count);
  HOLDS(!shmem_broadcast(team, dest, source, count, size - 1));
  HOLDS(came_from(pe[size - 1], 0, dest, count) && is_poison(dest[count]));
  prepare(dest, source, size * count);
  shmem_fcollect(team, dest, source, count);
  for (int i = 0; i < size; i++) HOLDS(came_from(pe[i], 0, dest + i * count, count));
  // This source lies where the first member's part belongs.
  prepare(source, dest, size * count);
  shmem_fcollect(team, dest, dest, count);
  for (int i = 0; i < size; i++) HOLDS(came_from(pe[i], 0, dest + i * count, count));
  prepare(dest, source, size * count);
  shmem_alltoall(team, dest, source, count);
  for (int i = 0; i < size; i++) HOLDS(came_from(pe[i], rank * count, dest + i * count, count));
  HOLDS(is_poison(dest[size * count]));
  prepare(dest, source, size * size * 3);
  shmem_collect(team, dest, source, rank);
  for (int i = 0; i < size; i++) HOLDS(came_from(pe[i], 0, dest + i * (i - 1) / 2, i));
  prepare(dest, source, size * 6);
  shmem_alltoalls(team, dest, source, 2, 3, 2);
  for (int i = 0; i < 2 * size; i++)
    HOLDS(dest[2 * i] == drawn(pe[i / 2], 3 * (2 * rank + i % 2)) && is_poison(dest[2 * i + 1]));

#define REDUCES(CALL, T, TERM, COMBINED)                              \
  for (int in_place = 0; in_place < 2; in_place++) {                  \
    T *terms = (T*)source, *totals = in_place ? terms : (T*)dest;     \
    memset(dest, POISON, count * sizeof(T));                          \
    for (size_t i = 0; i < count; i++) terms[i] = TERM(drawn(me, i)); \
    CALL(team, totals, terms, count);                                 \
    for (size_t i = 0; i < count; i++) {                              \
      T a = TERM(drawn(pe[0], i));                                    \
      for (int k = 1; k < size; k++) {                                \
        const T b = TERM(drawn(pe[k], i));                            \
        a = COMBINED;                                                 \
      }                                                               \
      HOLDS(totals[i] == a);                                          \
    }                                                                 \
  }
  REDUCES(shmem_sum_reduce, double, 1.0 /, a + b)
  REDUCES(shmem_prod_reduce, uint64_t, , a* b)
  REDUCES(shmem_min_reduce, int, , a < b ? a : b)
  REDUCES(shmem_max_reduce, float, , a > b ? a : b)
  REDUCES(shmem_and_reduce, uint8_t, , a& b)
  REDUCES(shmem_or_reduce, uint16_t, , a | b)
  REDUCES(shmem_xor_reduce, int64_t, , a ^ b)
}

struct thread {
  shmem_team_t team;
  uint32_t *dest, *source;
};

static void* run_thread(void* argument) {
  const struct thread* own = argument;
  collectives(own->team, own->dest, own->source, 100);
  return NULL;
}

static void teams(uint32_t* dest, uint32_t* source) {
  static int from;
  shmem_team_t evens, backwards, row, column, none;
  HOLDS(!shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 2, (pes + 1) / 2, NULL, 0, &evens));
  HOLDS(!shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, pes, NULL, 0, &backwards));
  HOLDS(!shmem_team_split_2d(SHMEM_TEAM_WORLD, 3, NULL, 0, &row, NULL, 0, &column));
  HOLDS(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes + 1, NULL, 0, &none) &&
        none == SHMEM_TEAM_INVALID);
  HOLDS(shmem_team_my_pe(evens) == (me % 2 ? -1 : me / 2) &&
        shmem_team_my_pe(backwards) == pes - 1 - me);
  HOLDS(shmem_team_my_pe(row) == me % 3 && shmem_team_my_pe(column) == me / 3);
  if (evens != SHMEM_TEAM_INVALID) collectives(evens, dest, source, SHORT);
  pthread_t other;
  pthread_create(&other, NULL, run_thread, &(struct thread){backwards, global_dest, global_source});
  collectives(column, dest, source, 100);
  pthread_join(other, NULL);

  shmem_ctx_t ctx;
  HOLDS(!shmem_team_create_ctx(backwards, 0, &ctx));
  shmem_p(ctx, &from, me, me);
  shmem_ctx_destroy(ctx);
  shmem_sync(backwards);
  HOLDS(from == pes - 1 - me);
  shmem_team_destroy(evens), shmem_team_destroy(backwards), shmem_team_destroy(row),
      shmem_team_destroy(column);
}

static void active_sets(uint32_t* dest, uint32_t* source) {
  static long sync[SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE], total, own;
  const int start = me % 2, size = (pes - start + 1) / 2;
  prepare(dest, source, SHORT);
  shmem_broadcast32(dest, source, SHORT, 0, start, 1, size, sync);
  HOLDS(me == start ? is_poison(dest[0]) : came_from(start, 0, dest, SHORT));
  shmem_collect32(dest, source, 1, start, 1, size, sync);
  for (int i = 0; i < size; i++) HOLDS(dest[i] == drawn(start + 2 * i, 0));
  own = me;
  shmem_long_sum_to_all(&total, &own, 1, start, 1, size, work, sync);
  HOLDS(total == size * (start + size - 1));
  shmem_barrier(start, 1, size, sync);
  for (int i = 0; i < SHMEM_SYNC_SIZE; i++) HOLDS(sync[i] == SHMEM_SYNC_VALUE);
}

static void heap(void) {
  enum { ALIGNMENT = 1 << 21 };
  int* block = shmem_align(ALIGNMENT, sizeof *block);
  HOLDS((uintptr_t)block % ALIGNMENT == 0);
  shmem_p(block, me, next);
  for (size_t bytes = 100; bytes < 1000000; bytes *= 100) {
    block = shmem_realloc(block, bytes);
    HOLDS(*block == previous);
  }
  shmem_free(block);
  HOLDS(!shmem_malloc(0));
  if (pes == 1) HOLDS(!shmem_calloc(SIZE_MAX / 2, 4) && !shmem_align(24, 8));
}

static void* fork_children(void* unused) {
  for (int i = 0; i < 40; i++) {
    const pid_t child = fork();
    if (!child) exit(initialised++ != 42);
    int status;
    HOLDS(waitpid(child, &status, 0) == child && status == 0 && initialised == 42);
  }
  return unused;
}

static void a_child_has_its_own_variables(void) {
  pthread_t other;
  pthread_create(&other, NULL, fork_children, NULL);
  fork_children(NULL);
  pthread_join(other, NULL);
}

static void make_mistake(const char* name) {
  static long word, sync[SHMEM_SYNC_SIZE];
  long local = 0;
  if (!strcmp(name, "stack")) shmem_long_p(&local, 1, 0);
  if (!strcmp(name, "overrun")) shmem_getmem(&local, &word, 1 << 30, 0);
  if (!strcmp(name, "pe")) shmem_long_atomic_inc(&word, pes);
  if (!strcmp(name, "misaligned")) shmem_int_atomic_inc((int*)((char*)&word + 1), 0);
  if (!strcmp(name, "comparison")) shmem_long_wait_until(&word, 9, 0);
  if (!strcmp(name, "overlap")) shmem_fcollect32(global_dest, global_dest + me, 1, 0, 0, pes, sync);
  if (!strcmp(name, "alone")) shmem_barrier_all();
  if (!strcmp(name, "exit")) shmem_global_exit(7);
}

int main(int count, char** arguments) {
  shmem_init();
  me = shmem_my_pe(), pes = shmem_n_pes();
  next = (me + 1) % pes, previous = (me + pes - 1) % pes;
  if (count > 1) {
    if (me == pes - 1) make_mistake(arguments[1]);
    sleep(60);  // the job must end even so
    return 0;
  }
  uint32_t *dest = shmem_malloc(sizeof global_dest), *source = shmem_malloc(sizeof global_source);
  for (size_t i = 0; i < 3; i++) {
    const size_t length = (size_t[]){1, SHORT, LONG}[i];
    transfers(dest, global_source, length);
    transfers(global_dest, source, length);
  }
  strides_and_values();
  atomics_and_locks();
  waits();
  collectives(SHMEM_TEAM_WORLD, global_dest, source, LONG);
  teams(dest, source);
  active_sets(dest, source);
  heap();
  a_child_has_its_own_variables();
  shmem_finalize();
  HOLDS(initialised == 42);
  return failures != 0;
}
