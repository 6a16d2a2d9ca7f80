// An MoE layer in C, on the CPU or a GPU. Expert e multiplies by e + 1, and each PE checks its
// output.
//
//   cc layer.c $(pkg-config --cflags --libs moeshmem) -o layer
//   mpirun -np 2 ./layer                            (or torchrun --no-python, or srun)
//   MOESHMEM_BACKEND=gpu mpirun -np 2 ./layer
#include <moeshmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HIDDEN = 2048, EXPERTS = 8, TOP_K = 2, TOKENS = 128 };

static moeshmem_pe pe;

static void check(moeshmem_status status) {
  if (status == MOESHMEM_OK) return;
  fprintf(stderr, "%s\n", moeshmem_last_error());
  moeshmem_pe_abort(pe, moeshmem_last_error());  // so that the others need not time out
  exit(1);
}

// Every value here is exact in BF16, so nothing needs rounding.
static uint16_t to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits >> 16;
}

static float from_bf16(uint16_t half) {
  uint32_t bits = (uint32_t)half << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// An engine has its own device memory, and passes that.
static void* upload(const void* values, size_t bytes) {
  void* memory;
  check(moeshmem_alloc(pe, bytes, &memory));
  check(moeshmem_copy(pe, memory, values, bytes));
  return memory;
}

// An engine would queue a grouped GEMM on the stream, and wait for nothing.
static void run_experts(const moeshmem_batch* batch, const moeshmem_exchange_plan* plan) {
  int32_t counts[EXPERTS], offsets[EXPERTS];
  check(moeshmem_copy(pe, counts, batch->counts, plan->local_experts * sizeof *counts));
  check(moeshmem_copy(pe, offsets, batch->offsets, plan->local_experts * sizeof *offsets));
  for (int local = 0; local < plan->local_experts; local++) {
    for (int64_t row = offsets[local]; row < offsets[local] + counts[local]; row++) {
      uint16_t values[HIDDEN];
      const char* received = (const char*)batch->rows + row * batch->row_stride;
      check(moeshmem_copy(pe, values, received, sizeof values));
      for (int h = 0; h < HIDDEN; h++) {
        values[h] = to_bf16(from_bf16(values[h]) * (plan->first_expert + local + 1));
      }
      check(moeshmem_copy(pe, (uint16_t*)batch->results + row * HIDDEN, values, sizeof values));
    }
  }
}

int main(void) {
  moeshmem_pe_config job = {.size = sizeof job};
  moeshmem_pe_info info = {.size = sizeof info};
  check(moeshmem_pe_open(&job, &pe));
  check(moeshmem_pe_describe(pe, &info));

  moeshmem_exchange_config config = {.size = sizeof config,
                                     .hidden = HIDDEN,
                                     .experts = EXPERTS,
                                     .top_k = TOP_K,
                                     .max_tokens = TOKENS,
                                     .layout = MOESHMEM_LAYOUT_EXPERT};
  moeshmem_exchange_plan plan = {.size = sizeof plan};
  moeshmem_exchange exchange;
  check(moeshmem_plan(&config, info.rank, info.pes, info.uses_packets, &plan));
  check(moeshmem_exchange_open(pe, &config, &exchange));

  static uint16_t x[TOKENS][HIDDEN], y[TOKENS][HIDDEN];
  static int32_t ids[TOKENS][TOP_K];
  static float weights[TOKENS][TOP_K];
  srand(info.rank + 1);
  for (int t = 0; t < TOKENS; t++) {
    for (int h = 0; h < HIDDEN; h++) x[t][h] = to_bf16(1 + rand() % 8);
    for (int k = 0; k < TOP_K; k++) {
      ids[t][k] = rand() % EXPERTS;
      weights[t][k] = 0.25f * (k + 1);
    }
  }
  moeshmem_tokens tokens = {.size = sizeof tokens,
                            .count = TOKENS,
                            .rows = upload(x, sizeof x),
                            .ids = upload(ids, sizeof ids),
                            .weights = upload(weights, sizeof weights)};
  moeshmem_batch batch = {.size = sizeof batch};
  moeshmem_output out = {.size = sizeof out, .rows = upload(y, sizeof y)};

  check(moeshmem_dispatch(exchange, info.stream, &tokens, &batch));
  run_experts(&batch, &plan);
  check(moeshmem_combine(exchange, info.stream, &batch, NULL, &out));
  check(moeshmem_exchange_wait(exchange, info.stream));

  int wrong = 0;
  check(moeshmem_copy(pe, y, out.rows, sizeof y));
  for (int t = 0; t < TOKENS; t++) {
    float factor = 0;
    for (int k = 0; k < TOP_K; k++) factor += weights[t][k] * (ids[t][k] + 1);
    for (int h = 0; h < HIDDEN; h++) wrong += from_bf16(y[t][h]) != factor * from_bf16(x[t][h]);
  }
  printf("PE %d of %d, on the %s: %d wrong values\n", (int)info.rank, (int)info.pes,
         info.device < 0 ? "CPU" : "GPU", wrong);
  check(moeshmem_pe_close(pe));
  return wrong != 0;
}
