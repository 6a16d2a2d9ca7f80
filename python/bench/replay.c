// The C side of overhead.py: prints the microseconds of a dispatch and a combine, replayed from a
// graph.
#include <moeshmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// From NVIDIA's driver, declared here so that building needs no toolkit. Each returns 0 on success.
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxPushCurrent_v2(void* context);
int cuStreamBeginCapture_v2(moeshmem_stream stream, int mode);
int cuStreamEndCapture(moeshmem_stream stream, void** graph);
int cuGraphInstantiateWithFlags(void** runnable, void* graph, unsigned long long flags);
int cuGraphLaunch(void* runnable, moeshmem_stream stream);

enum { HIDDEN = 7168, EXPERTS = 256, TOP_K = 8, TOKENS = 128 };
enum { STEPS = 20, REPLAYS = 50, ROUNDS = 5 };

static void check_at(int line, int status) {
  if (status == 0) return;
  fprintf(stderr, "line %d: status %d %s\n", line, status, moeshmem_last_error());
  exit(1);
}
#define CHECK(call) check_at(__LINE__, call)

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(void) {
  moeshmem_pe pe;
  moeshmem_pe_config job = {.size = sizeof job, .backend = MOESHMEM_BACKEND_GPU};
  moeshmem_pe_info info = {.size = sizeof info};
  CHECK(moeshmem_pe_open(&job, &pe));
  CHECK(moeshmem_pe_describe(pe, &info));
  moeshmem_exchange exchange;
  moeshmem_exchange_config config = {.size = sizeof config,
                                     .hidden = HIDDEN,
                                     .experts = EXPERTS,
                                     .top_k = TOP_K,
                                     .max_tokens = TOKENS,
                                     .rows = MOESHMEM_ROWS_FP8};
  CHECK(moeshmem_exchange_open(pe, &config, &exchange));

  // The ids come on standard input, so that both sides time the same routing.
  static int32_t ids[TOKENS * TOP_K];
  static uint16_t rows[TOKENS * HIDDEN];
  CHECK(fread(ids, sizeof ids, 1, stdin) != 1);
  for (int i = 0; i < TOKENS * HIDDEN; i++) rows[i] = 0x3F80;
  void *device_ids, *device_rows;
  moeshmem_output out = {.size = sizeof out};
  CHECK(moeshmem_alloc(pe, sizeof ids, &device_ids));
  CHECK(moeshmem_alloc(pe, sizeof rows, &device_rows));
  CHECK(moeshmem_alloc(pe, sizeof rows, &out.rows));
  CHECK(moeshmem_copy(pe, device_ids, ids, sizeof ids));
  CHECK(moeshmem_copy(pe, device_rows, rows, sizeof rows));
  moeshmem_tokens tokens = {
      .size = sizeof tokens, .count = TOKENS, .rows = device_rows, .ids = device_ids};
  moeshmem_batch batch = {.size = sizeof batch};

  const int relaxed = 2;
  void *context, *graph, *runnable;
  CHECK(cuDevicePrimaryCtxRetain(&context, info.device));
  CHECK(cuCtxPushCurrent_v2(context));
  CHECK(cuStreamBeginCapture_v2(info.stream, relaxed));
  for (int step = 0; step < STEPS; step++) {
    CHECK(moeshmem_dispatch(exchange, info.stream, &tokens, &batch));
    CHECK(moeshmem_combine(exchange, info.stream, &batch, NULL, &out));
  }
  CHECK(cuStreamEndCapture(info.stream, &graph));
  CHECK(cuGraphInstantiateWithFlags(&runnable, graph, 0));
  for (int round = 0; round < ROUNDS; round++) {
    CHECK(moeshmem_barrier(pe));
    double start = microseconds();
    for (int replay = 0; replay < REPLAYS; replay++) CHECK(cuGraphLaunch(runnable, info.stream));
    CHECK(moeshmem_exchange_wait(exchange, info.stream));
    printf("%f\n", (microseconds() - start) / (STEPS * REPLAYS));
  }
  CHECK(moeshmem_pe_close(pe));
  return 0;
}
