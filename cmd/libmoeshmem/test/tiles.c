// Experts on a thread overlap with a tiled exchange on the CPU, through its descriptor alone.
// Expert e multiplies by e + 1.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "expect.h"

enum { HIDDEN = 64, EXPERTS = 6, TOP_K = 2, TOKENS = 40, TILE_ROWS = 16, MOST_ROWS = 512 };
enum { HALVES = 2, POISON = 0xFF };

static moeshmem_exchange ex;
static moeshmem_batch batch = {.size = sizeof batch};
static uint16_t x[TOKENS][HIDDEN], y[TOKENS][HIDDEN], callers_rows[MOST_ROWS][HIDDEN];
static int32_t ids[TOKENS][TOP_K];
static uint32_t callers_done[MOST_ROWS / TILE_ROWS];
static const moeshmem_output out = {.size = sizeof out, .rows = y};

// BF16 holds every whole number here exactly.
static uint16_t to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits >> 16;
}

static float from_bf16(uint16_t half) {
  const uint32_t bits = (uint32_t)half << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint64_t now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static int await_tile(moeshmem_row_tiles* tiles, int tile) {
  const uint64_t start = now_ns();
  // This pairs with the exchange's release of the counter, which follows the tile's rows.
  while (__atomic_load_n(&tiles->pending[tile], __ATOMIC_ACQUIRE) != 0) {
    if (now_ns() - start > tiles->timeout_ns) {
      __atomic_store_n(&tiles->aborted, 1 + tile, __ATOMIC_RELAXED);
    }
    if (__atomic_load_n(&tiles->aborted, __ATOMIC_RELAXED)) return 0;
    usleep(50);
  }
  return 1;
}

static uint16_t* result_of(const moeshmem_results* results, int row) {
  if (results->scattered) return batch.tiles->returns[row];
  return (uint16_t*)(results->rows ? results->rows : batch.results) + row * HIDDEN;
}

// Each half of a tile's channels is written late and then signalled, so a combine that goes on
// below the threshold reads poison.
static void* run_experts(void* argument) {
  const moeshmem_results* results = argument;
  uint32_t* done = results->done ? callers_done : batch.tiles->done;
  for (int first = 0; first < batch.capacity && batch.ids[first] >= 0; first += TILE_ROWS) {
    if (!await_tile(batch.tiles, first / TILE_ROWS)) break;
    for (int half = 0; half < HALVES; half++) {
      usleep(1000);
      for (int row = first; row < first + TILE_ROWS && batch.ids[row] >= 0; row++) {
        const uint16_t* from = (const uint16_t*)((const char*)batch.rows + row * batch.row_stride);
        for (int h = half; h < HIDDEN; h += HALVES) {
          result_of(results, row)[h] = to_bf16(from_bf16(from[h]) * (batch.ids[row] + 1));
        }
      }
      // This pairs with the combine's acquire of the counter.
      __atomic_fetch_add(&done[first / TILE_ROWS], 1, __ATOMIC_RELEASE);
    }
  }
  return NULL;
}

static void dispatch(void) {
  for (int t = 0; t < TOKENS; t++) {
    for (int h = 0; h < HIDDEN; h++) x[t][h] = to_bf16(1 + rand() % 16);
    for (int k = 0; k < TOP_K; k++) ids[t][k] = rand() % (EXPERTS + 1) - 1;
  }
  const moeshmem_tokens tokens = {.size = sizeof tokens, .count = TOKENS, .rows = x, .ids = ids};
  WORKS(moeshmem_dispatch(ex, 0, &tokens, &batch));
  HOLDS(batch.capacity <= MOST_ROWS && batch.tiles->tile_rows == TILE_ROWS);
}

static void test_layer(moeshmem_results results, int split) {
  results.size = sizeof results;
  dispatch();
  for (int row = 0; row < batch.capacity; row++) {
    if (batch.ids[row] >= 0) memset(result_of(&results, row), POISON, sizeof x[0]);
  }
  memset(y, POISON, sizeof y);
  memset(callers_done, 0, sizeof callers_done);

  pthread_t experts;
  HOLDS(pthread_create(&experts, NULL, run_experts, &results) == 0);
  if (!results.threshold) pthread_join(experts, NULL);
  if (split) {
    WORKS(moeshmem_combine_send(ex, 0, &batch, &results));
    WORKS(moeshmem_combine_receive(ex, 0, &batch, &out));
  } else {
    WORKS(moeshmem_combine(ex, 0, &batch, &results, &out));
  }
  if (results.threshold) pthread_join(experts, NULL);

  int wrong = 0;
  for (int t = 0; t < TOKENS; t++) {
    const int factor = ids[t][0] + 1 + ids[t][1] + 1;
    for (int h = 0; h < HIDDEN; h++) wrong += from_bf16(y[t][h]) != factor * from_bf16(x[t][h]);
  }
  HOLDS(wrong == 0);
}

// Only PE 0 is refused. The batch fails on the others, and the next one works.
static void test_refusal(moeshmem_results results, const char* words) {
  results.size = sizeof results;
  dispatch();
  if (info.rank == 0) {
    REFUSED(moeshmem_combine(ex, 0, &batch, &results, &out), MOESHMEM_INVALID, words);
  } else {
    REFUSED(moeshmem_combine(ex, 0, &batch, NULL, &out), MOESHMEM_BATCH_FAILED, "PE 0");
  }
  test_layer((moeshmem_results){.scattered = 1}, 0);
}

static void test_description(void) {
  moeshmem_overlap overlap = {.size = sizeof overlap, .workgroups = -1, .signals = -1};
  WORKS(moeshmem_exchange_overlap(ex, &overlap));
  HOLDS(overlap.workgroups == 0 && (overlap.signals == 0 || overlap.signals == 1));
  REFUSED(moeshmem_exchange_overlap(ex, NULL), MOESHMEM_INVALID, "overlap is NULL");

  moeshmem_array array = {.size = sizeof array};
  WORKS(moeshmem_exchange_array(ex, "tiles", &array));
  HOLDS(array.element == MOESHMEM_ELEMENT_INT64 && array.dimensions == 1);
  HOLDS(array.shape[0] * sizeof(int64_t) == sizeof(moeshmem_row_tiles));
}

int main(void) {
  WORKS(open_pe((moeshmem_pe_config){.heap_bytes = 16 << 20}));
  srand(info.rank + 1);
  const moeshmem_exchange_config config = {.size = sizeof config,
                                           .hidden = HIDDEN,
                                           .experts = EXPERTS,
                                           .top_k = TOP_K,
                                           .max_tokens = TOKENS,
                                           .layout = MOESHMEM_LAYOUT_TILED,
                                           .alignment = TILE_ROWS};
  WORKS(moeshmem_exchange_open(pe, &config, &ex));
  if (failures) return 1;
  test_description();

  const moeshmem_results ways[] = {
      {.scattered = 1},
      {.scattered = 1, .threshold = HALVES},
      {.threshold = 0},
      {.threshold = HALVES},
      {.threshold = HALVES, .rows = callers_rows, .count = MOST_ROWS},
      {.threshold = HALVES,
       .done = callers_done,
       .done_count = MOST_ROWS / TILE_ROWS,
       .done_rows = TILE_ROWS},
  };
  for (size_t i = 0; i < 2 * sizeof ways / sizeof *ways; i++) test_layer(ways[i / 2], i % 2);

  test_refusal((moeshmem_results){.threshold = -1}, "results->threshold is -1");
  test_refusal((moeshmem_results){.threshold = 1, .done = callers_done, .done_rows = 1},
               "results->done_count 0");
  test_refusal(
      (moeshmem_results){.threshold = 1, .done = callers_done, .done_count = 1, .done_rows = 1},
      "results->done has");
  WORKS(moeshmem_pe_close(pe));
  return failures != 0;
}
