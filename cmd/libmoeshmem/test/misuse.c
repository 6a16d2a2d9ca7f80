// What only C can get wrong: sizes, NULL, handles and threads. One process, on either back end.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "expect.h"

static int gather_alone(void* context, const void* mine, void* all, size_t bytes) {
  memcpy(all, mine, bytes);
  return (int)(intptr_t)context;
}

static const moeshmem_pe_config alone = {
    .size = sizeof alone, .all_gather = gather_alone, .pes = 1, .heap_bytes = 1 << 20};
static const moeshmem_exchange_config small = {
    .size = sizeof small, .hidden = 8, .experts = 2, .top_k = 1, .max_tokens = 1};

static void test_start(void) {
  moeshmem_pe_config config = alone;
  REFUSED(moeshmem_pe_open(NULL, &pe), MOESHMEM_INVALID, "config is NULL");
  REFUSED(moeshmem_pe_open(&config, NULL), MOESHMEM_INVALID, "pe is NULL");
  config.all_gather_context = (void*)7;
  REFUSED(moeshmem_pe_open(&config, &pe), MOESHMEM_START, "returned 7");
  config = alone;
  config.backend = 9;
  REFUSED(moeshmem_pe_open(&config, &pe), MOESHMEM_START, "config->backend");
  setenv("MOESHMEM_TIMEOUT", "soon", 1);  // after the library was loaded
  REFUSED(moeshmem_pe_open(&alone, &pe), MOESHMEM_START, "soon");
  unsetenv("MOESHMEM_TIMEOUT");
}

static pthread_barrier_t both;
static const void* payloads[2];

static int gather(void* rank, const void* mine, void* all, size_t bytes) {
  payloads[(intptr_t)rank] = mine;
  pthread_barrier_wait(&both);
  for (int i = 0; i < 2; i++) memcpy((char*)all + i * bytes, payloads[i], bytes);
  pthread_barrier_wait(&both);
  return 0;
}

static moeshmem_pe_config config_of(intptr_t rank) {
  return (moeshmem_pe_config){.size = sizeof(moeshmem_pe_config),
                              .all_gather = gather,
                              .all_gather_context = (void*)rank,
                              .rank = rank,
                              .pes = 2};
}

static void* start_well(void* words) {
  const moeshmem_pe_config config = config_of(0);
  REFUSED(moeshmem_pe_open(&config, &(moeshmem_pe){0}), MOESHMEM_START, words);
  return NULL;
}

static void refuse(moeshmem_pe_config config, moeshmem_pe* handle, moeshmem_status status,
                   char* words) {
  pthread_t other;
  pthread_create(&other, NULL, start_well, words);
  const moeshmem_status got = moeshmem_pe_open(&config, handle);
  pthread_join(other, NULL);
  REFUSED(got, status, words);
}

// Two threads start a job through an all-gather of their own, which has no deadline. PE 1's
// arguments are refused, and PE 0 must hear why.
static void test_a_refused_start_reaches_the_peer(void) {
  pthread_barrier_init(&both, NULL, 2);
  moeshmem_pe_config config = config_of(1);
  refuse(config, NULL, MOESHMEM_INVALID, "pe is NULL");
  config.device_count = -1;
  refuse(config, &pe, MOESHMEM_INVALID, "device_count is -1");
  config = config_of(1);
  config.heap_bytes = -2;
  refuse(config, &pe, MOESHMEM_START, "config->heap_bytes");
}

static void test_versions(void) {
  struct {
    moeshmem_exchange_config known;
    int64_t later;
  } newer = {small, 0};
  moeshmem_exchange_plan plan = {.size = sizeof plan};
  newer.known.size = sizeof newer;
  WORKS(moeshmem_plan(&newer.known, 0, 1, 0, &plan));
  newer.later = 1;
  REFUSED(moeshmem_plan(&newer.known, 0, 1, 0, &plan), MOESHMEM_INVALID, "newer");

  moeshmem_exchange_config older = small;
  older.size = offsetof(moeshmem_exchange_config, layout);
  older.layout = 99;  // past its end, so unread
  moeshmem_exchange_plan shorter = {.size = offsetof(moeshmem_exchange_plan, private_bytes),
                                    .private_bytes = -1};
  WORKS(moeshmem_plan(&older, 0, 1, 0, &shorter));
  HOLDS(shorter.heap_bytes == plan.heap_bytes && shorter.private_bytes == -1);
  older.size = 0;
  REFUSED(moeshmem_plan(&older, 0, 1, 0, &plan), MOESHMEM_INVALID, "sizeof");
}

static void* fail_elsewhere(void* unused) {
  REFUSED(moeshmem_barrier((moeshmem_pe){0}), MOESHMEM_CLOSED, "PE 0");
  return unused;
}

static void test_errors_belong_to_threads(void) {
  pthread_t thread;
  REFUSED(moeshmem_plan(NULL, 0, 1, 0, NULL), MOESHMEM_INVALID, "config is NULL");
  pthread_create(&thread, NULL, fail_elsewhere, NULL);
  pthread_join(thread, NULL);
  HOLDS(strstr(moeshmem_last_error(), "config is NULL"));
}

static void test_batches(void) {
  moeshmem_exchange ex, other;
  WORKS(moeshmem_exchange_open(pe, &small, &ex));
  WORKS(moeshmem_exchange_open(pe, &small, &other));
  moeshmem_array array = {.size = sizeof array};
  WORKS(moeshmem_exchange_array(ex, "rows", &array));
  HOLDS(array.element == MOESHMEM_ELEMENT_BFLOAT16 && array.dimensions == 2);
  HOLDS(array.shape[0] == 1 && array.shape[1] == 8 && array.strides[1] == 1);
  REFUSED(moeshmem_exchange_array(ex, "scales", &array), MOESHMEM_INVALID, "no scales");
  REFUSED(moeshmem_set_language(3), MOESHMEM_INVALID, "language is 3");
  void* zeros;
  WORKS(moeshmem_alloc(pe, 64, &zeros));
  WORKS(moeshmem_copy(pe, zeros, (char[64]){0}, 64));
  moeshmem_tokens tokens = {.size = sizeof tokens, .count = 1, .ids = zeros, .weights = zeros};
  moeshmem_batch batch = {.size = sizeof batch}, stale = batch, foreign = batch;
  moeshmem_output out = {.size = sizeof out};
  moeshmem_stream stream = info.stream;

  REFUSED(moeshmem_dispatch(ex, stream, &tokens, &batch), MOESHMEM_INVALID, "tokens->rows");
  moeshmem_exchange_wait(ex, stream);
  REFUSED(moeshmem_combine(ex, stream, &batch, NULL, &out), MOESHMEM_OUT_OF_ORDER, "batch");
  tokens.rows = zeros;
  WORKS(moeshmem_dispatch(other, stream, &tokens, &foreign));
  WORKS(moeshmem_dispatch(ex, stream, &tokens, &stale));
  REFUSED(moeshmem_combine(ex, stream, &foreign, NULL, &out), MOESHMEM_OUT_OF_ORDER,
          "this exchange");
  WORKS(moeshmem_dispatch(ex, stream, &tokens, &batch));
  REFUSED(moeshmem_combine(ex, stream, &stale, NULL, &out), MOESHMEM_OUT_OF_ORDER, "released");
  REFUSED(moeshmem_combine(ex, stream, &batch, NULL, &out), MOESHMEM_INVALID, "output");
  out.rows = zeros;
  WORKS(moeshmem_combine(ex, stream, &batch, NULL, &out));
  WORKS(moeshmem_exchange_wait(ex, stream));

  WORKS(moeshmem_exchange_close(ex));
  WORKS(moeshmem_exchange_close(ex));
  REFUSED(moeshmem_dispatch(ex, stream, &tokens, &batch), MOESHMEM_CLOSED, "exchange");
  REFUSED(moeshmem_barrier((moeshmem_pe){other.id}), MOESHMEM_CLOSED, "PE");
  if (info.device < 0) {
    tokens.rows = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REFUSED(moeshmem_dispatch(other, stream, &tokens, &batch), MOESHMEM_INTERNAL, "pointers");
  }
  WORKS(moeshmem_pe_leave(pe));
  REFUSED(moeshmem_exchange_check(other), MOESHMEM_CLOSED, "exchange");
}

int main(void) {
  alarm(120);
  HOLDS(moeshmem_abi_version() == MOESHMEM_ABI_VERSION);
  test_start();
  test_a_refused_start_reaches_the_peer();
  test_versions();
  test_errors_belong_to_threads();
  WORKS(open_pe(alone));
  test_batches();
  WORKS(moeshmem_pe_close(pe));
  WORKS(moeshmem_pe_close(pe));
  REFUSED(moeshmem_barrier(pe), MOESHMEM_CLOSED, "PE");
  return failures != 0;
}
