// The only PE of a job with room for two. It starts itself again as a joiner, twice.
#include <moeshmem_shmem.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "expect.h"

extern char** environ;

static const moeshmem_pe_config job = {.heap_bytes = 1 << 20, .max_pes = 2};

static void expect_largest(uint32_t mine, uint32_t wanted) {
  WORKS(moeshmem_barrier_max(pe, &mine));
  HOLDS(mine == wanted);
}

// It ends without closing its PE, as if it had died.
static int join(const char* invitation) {
  moeshmem_pe_config config = job;
  void* memory = NULL;
  config.invitation = invitation;
  config.rank = 1;
  config.heap_bytes *= 2;
  REFUSED(open_pe(config), MOESHMEM_MISMATCH, "heap of 2097152 bytes");
  config.heap_bytes = job.heap_bytes;
  WORKS(open_pe(config));
  REFUSED(moeshmem_malloc(pe, 256, &memory), MOESHMEM_MISMATCH, "moeshmem_malloc(128)");
  WORKS(moeshmem_malloc(pe, 128, &memory));
  expect_largest(1, 1);
  WORKS(moeshmem_pe_rejoin(pe));
  expect_largest(7, 7);
  return failures != 0;
}

int main(int count, char** arguments) {
  if (count > 1) return join(arguments[1]);
  void* memory = NULL;
  char invitation[100] = "";
  int64_t bytes = 1;
  WORKS(open_pe(job));
  HOLDS(info.pes == 2);
  WORKS(moeshmem_malloc(pe, 128, &memory));
  WORKS(moeshmem_pe_invitation(pe, invitation, &bytes));
  HOLDS(bytes > 1 && bytes <= (int64_t)sizeof invitation && !invitation[0]);
  WORKS(moeshmem_pe_invitation(pe, invitation, &bytes));
  for (int round = 0; round < 2; round++) {
    const int64_t place = 1;
    uint8_t admitted[2] = {9, 9};
    pid_t child = 0;
    int status = -1;
    expect_largest(3, 3);
    char* again[] = {arguments[0], invitation, NULL};
    HOLDS(posix_spawn(&child, arguments[0], NULL, NULL, again, environ) == 0);
    WORKS(moeshmem_pe_admit(pe, &place, 1, admitted));
    HOLDS(!admitted[0] && admitted[1] == 1);
    expect_largest(3, 7);
    HOLDS(waitpid(child, &status, 0) == child && status == 0);
    WORKS(moeshmem_pe_exclude(pe, &place, 1));
  }
  WORKS(moeshmem_pe_close(pe));
  return failures != 0;
}
