// One of two PEs, of which PE 1 is refused in each way that C allows. PE 0 must get a mismatch, and
// the next call must pair with the next.
#include <math.h>
#include <moeshmem_collective.h>

#include "expect.h"

// If PE 1 had lost its turn, PE 0 would wait in its call until the deadline.
#define ON_PE(good, bad, status, words)               \
  do {                                                \
    if (info.rank == 0) {                             \
      REFUSED(good, MOESHMEM_MISMATCH, "it refused"); \
    } else {                                          \
      REFUSED(bad, status, words);                    \
    }                                                 \
    WORKS(moeshmem_barrier(pe));                      \
  } while (0)

static void test_calls_on_the_pe(void) {
  void* memory = NULL;
  ON_PE(moeshmem_malloc(pe, 64, &memory), moeshmem_malloc(pe, 64, NULL), MOESHMEM_INVALID, "NULL");
  ON_PE(moeshmem_barrier(pe), moeshmem_pe_refuse(pe), MOESHMEM_OK, "");

  moeshmem_exchange ex;
  const moeshmem_exchange_config shape = {
      .size = sizeof shape, .hidden = 8, .experts = 2, .top_k = 1, .max_tokens = 1};
  ON_PE(moeshmem_exchange_open(pe, &shape, &ex), moeshmem_exchange_open(pe, NULL, &ex),
        MOESHMEM_INVALID, "config is NULL");

  moeshmem_communicator c;
  const moeshmem_communicator_config config = {.size = sizeof config}, unsized = {.size = 3};
  ON_PE(moeshmem_communicator_open(pe, &config, &c), moeshmem_communicator_open(pe, &unsized, &c),
        MOESHMEM_INVALID, "sizeof");
  ON_PE(moeshmem_communicator_open(pe, &config, &c), moeshmem_communicator_open(pe, &config, NULL),
        MOESHMEM_INVALID, "NULL");
}

static moeshmem_communicator members;
static void* element;

// Sums value + rank over the members, and leaves the result in value.
static moeshmem_status sum(float* value) {
  *value += info.rank;
  WORKS(moeshmem_copy(pe, element, value, sizeof *value));
  moeshmem_status status = moeshmem_all_reduce(members, info.stream, element, element, 1,
                                               MOESHMEM_TYPE_FLOAT32, MOESHMEM_REDUCE_SUM);
  if (status == MOESHMEM_OK) status = moeshmem_communicator_wait(members, info.stream);
  WORKS(moeshmem_copy(pe, value, element, sizeof *value));
  return status;
}

static void expect_mismatch(const char* words) {
  float value = 1;
  REFUSED(sum(&value), MOESHMEM_MISMATCH, words);
  HOLDS(isnan(value));
}

static void test_collectives(void) {
  const moeshmem_communicator_config config = {.size = sizeof config, .workgroups = 1};
  WORKS(moeshmem_communicator_open(pe, &config, &members));
  WORKS(moeshmem_alloc(pe, sizeof(float), &element));
  for (int way = 0; way < 4; way++) {
    if (way == 3) {
      WORKS(moeshmem_communicator_set_tag(members, 40 + info.rank));
      expect_mismatch("as call 7 with tag 41");
      WORKS(moeshmem_communicator_set_tag(members, 42));
    } else if (info.rank == 0) {
      expect_mismatch("bad arguments");
    } else if (way == 0) {
      WORKS(moeshmem_communicator_refuse(members, info.stream));
    } else if (way == 1) {
      REFUSED(moeshmem_all_gather(members, info.stream, NULL, element, 1, MOESHMEM_TYPE_BYTE),
              MOESHMEM_INVALID, "dst is NULL");
    } else {
      REFUSED(moeshmem_broadcast(members, info.stream, element, -5, MOESHMEM_TYPE_BYTE, 0),
              MOESHMEM_INVALID, "is -5");
    }
    float value = 10 * way;
    WORKS(sum(&value));
    HOLDS(value == 20 * way + 1);
  }
  WORKS(moeshmem_communicator_close(members));
}

int main(void) {
  WORKS(open_pe((moeshmem_pe_config){.heap_bytes = 32 << 20}));
  test_calls_on_the_pe();
  test_collectives();
  WORKS(moeshmem_pe_close(pe));
  return failures != 0;
}
