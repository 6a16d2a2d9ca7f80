// One PE of a job of two that forks, is interrupted, and aborts.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"

// Its timeout is an hour, so only what a test does can end a wait.
static const moeshmem_pe_config job = {.heap_bytes = 1 << 20, .timeout_ns = 3600000000000};

static volatile sig_atomic_t handled;

static void note_signal(int number) { handled += number == SIGINT; }

static void* interrupt_soon(void* unused) {
  usleep(500000);
  kill(getpid(), SIGINT);
  return unused;
}

static void* abort_soon(void* unused) {
  usleep(500000);
  WORKS(moeshmem_pe_abort(pe, "no more time"));
  return unused;
}

static pthread_t beside(void* (*run)(void*)) {
  pthread_t thread;
  HOLDS(pthread_create(&thread, NULL, run, NULL) == 0);
  return thread;
}

static void test_a_forked_child_is_refused(void) {
  const pid_t child = fork();
  int status = -1;
  if (child == 0) {
    alarm(60);
    REFUSED(moeshmem_barrier(pe), MOESHMEM_START, "was forked");
    REFUSED(moeshmem_pe_mask(pe, NULL, 0), MOESHMEM_START, "was forked");
    REFUSED(open_pe(job), MOESHMEM_START, "was forked");
    _exit(failures != 0);
  }
  HOLDS(waitpid(child, &status, 0) == child && status == 0);
}

// Waits outside the library until PE 0 has aborted the job.
static void stay_away(void) {
  while (access("done", F_OK)) usleep(10000);
  HOLDS(unlink("done") == 0);
  WORKS(moeshmem_pe_close(pe));
}

static void come_back(void) { HOLDS(fclose(fopen("done", "w")) == 0); }

static void test_an_abort_ends_the_own_close(int rank) {
  WORKS(open_pe(job));
  if (rank) return stay_away();
  const pthread_t thread = beside(abort_soon);
  WORKS(moeshmem_pe_close(pe));
  pthread_join(thread, NULL);
  come_back();
}

// The handler is installed again once the PE is open, as Python's signal.signal does.
static void test_ctrl_c_ends_a_wait_and_reaches_the_handler(int rank) {
  WORKS(open_pe(job));
  if (rank) return stay_away();
  signal(SIGINT, note_signal);
  const pthread_t thread = beside(interrupt_soon);
  REFUSED(moeshmem_barrier(pe), MOESHMEM_ABORTED, "interrupted");
  pthread_join(thread, NULL);
  HOLDS(handled == 1);
  test_a_forked_child_is_refused();
  come_back();
  WORKS(moeshmem_pe_close(pe));
}

static void test_ctrl_c_ends_a_start_that_nobody_joins(void) {
  const pthread_t thread = beside(interrupt_soon);
  REFUSED(open_pe(job), MOESHMEM_START, "interrupted");
  pthread_join(thread, NULL);
  HOLDS(handled == 2);
}

int main(void) {
  const int rank = atoi(getenv("MOESHMEM_RANK"));
  alarm(120);
  test_a_forked_child_is_refused();  // Go's runtime may still be starting
  signal(SIGINT, note_signal);
  test_an_abort_ends_the_own_close(rank);
  test_ctrl_c_ends_a_wait_and_reaches_the_handler(rank);
  if (rank == 0) test_ctrl_c_ends_a_start_that_nobody_joins();
  return failures != 0;
}
