// One PE of a job that opens and closes in several ways.
#include <unistd.h>

#include "expect.h"

static const moeshmem_pe_config job = {.heap_bytes = 1 << 20};

static void test_pes_that_have_left_close_in_any_order(void) {
  for (int late = -1; late < 2; late++) {
    WORKS(open_pe(job));
    WORKS(moeshmem_pe_leave(pe));
    if (info.rank == late) usleep(50000);
    WORKS(moeshmem_pe_close(pe));
  }
}

static void test_a_close_is_not_taken_for_a_barrier(void) {
  WORKS(open_pe(job));
  REFUSED(info.rank ? moeshmem_barrier(pe) : moeshmem_pe_leave(pe), MOESHMEM_MISMATCH,
          "moeshmem_pe_close()");
  WORKS(moeshmem_pe_abort(pe, "out of step"));
  WORKS(moeshmem_pe_close(pe));
}

int main(void) {
  test_pes_that_have_left_close_in_any_order();
  test_a_close_is_not_taken_for_a_barrier();
  return failures != 0;
}
