// One PE of a job that sends, receives, and makes the collectives that have a root.
#include <moeshmem_collective.h>

#include "expect.h"

enum { kCount = 1000, kMostPEs = 8 };

static moeshmem_communicator members;
static float *mine, *got;

static float value(int64_t rank, int i) { return rank * kCount + i; }

// Waits, checks that element i of got is first + step * i, and poisons it again.
static void expect_got(int count, float first, float step) {
  static float seen[kMostPEs * kCount];
  WORKS(moeshmem_communicator_wait(members, info.stream));
  WORKS(moeshmem_copy(pe, seen, got, sizeof seen));
  int wrong = 0;
  for (int i = 0; i < count; i++) wrong += seen[i] != first + step * i;
  HOLDS(wrong == 0);
  memset(seen, 0x7B, sizeof seen);
  WORKS(moeshmem_copy(pe, got, seen, sizeof seen));
}

static moeshmem_status waited(moeshmem_status status) {
  return status == MOESHMEM_OK ? moeshmem_communicator_wait(members, info.stream) : status;
}

static void test_transfers(void) {
  const moeshmem_type type = MOESHMEM_TYPE_FLOAT32;
  if (info.rank == 0) {
    REFUSED(waited(moeshmem_send(members, info.stream, mine, 3, type, 1)), MOESHMEM_MISMATCH,
            "moeshmem_recv(4 MOESHMEM_TYPE_FLOAT32 from PE 0)");
    REFUSED(moeshmem_send(members, info.stream, NULL, 3, type, 1), MOESHMEM_INVALID, "src is NULL");
    WORKS(moeshmem_send(members, info.stream, mine, kCount, type, 1));
  } else if (info.rank == 1) {
    REFUSED(waited(moeshmem_recv(members, info.stream, got, 4, type, 0)), MOESHMEM_MISMATCH,
            "moeshmem_send(3 MOESHMEM_TYPE_FLOAT32 to PE 1)");
    REFUSED(waited(moeshmem_recv(members, info.stream, got, 3, type, 0)), MOESHMEM_MISMATCH,
            "bad arguments");
    WORKS(moeshmem_recv(members, info.stream, got, kCount, type, 0));
    expect_got(kCount, 0, 1);
  }
  const int64_t before = (info.rank + info.pes - 1) % info.pes;
  const moeshmem_transfer ring[] = {
      {.buffer = mine, .count = kCount, .type = type, .peer = (info.rank + 1) % info.pes},
      {.buffer = got, .count = kCount, .type = type, .peer = before, .receive = 1}};
  WORKS(moeshmem_group(members, info.stream, ring, 2));
  expect_got(kCount, value(before, 0), 1);
  REFUSED(moeshmem_group(members, info.stream, NULL, 2), MOESHMEM_INVALID, "transfers is NULL");
}

static void test_calls_with_a_root(void) {
  const moeshmem_type type = MOESHMEM_TYPE_FLOAT32;
  const int is_root = info.rank == 1, pes = info.pes, each = kCount / kMostPEs;
  WORKS(moeshmem_reduce(members, info.stream, is_root ? got : NULL, mine, kCount, type,
                        MOESHMEM_REDUCE_SUM, 1));
  expect_got(is_root * kCount, kCount * pes * (pes - 1) / 2, pes);
  WORKS(moeshmem_gather(members, info.stream, is_root ? got : NULL, mine, kCount, type, 1));
  expect_got(is_root * pes * kCount, 0, 1);
  WORKS(moeshmem_scatter(members, info.stream, got, is_root ? mine : NULL, each, type, 1));
  expect_got(each, value(1, info.rank * each), 1);
}

int main(void) {
  WORKS(open_pe((moeshmem_pe_config){.heap_bytes = 32 << 20}));
  const moeshmem_communicator_config config = {.size = sizeof config, .workgroups = 2};
  WORKS(moeshmem_communicator_open(pe, &config, &members));
  float values[kCount];
  for (int i = 0; i < kCount; i++) values[i] = value(info.rank, i);
  WORKS(moeshmem_alloc(pe, sizeof values, (void**)&mine));
  WORKS(moeshmem_alloc(pe, kMostPEs * sizeof values, (void**)&got));
  WORKS(moeshmem_copy(pe, mine, values, sizeof values));
  test_transfers();
  test_calls_with_a_root();
  WORKS(moeshmem_communicator_close(members));
  WORKS(moeshmem_pe_close(pe));
  return failures != 0;
}
