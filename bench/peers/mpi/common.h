// Both MPI programs allocate, time and read their arguments with these functions.
#pragma once
#include <errno.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

// Asks for huge pages, which moeshmem's buffers have, and which make a copy between processes
// cheaper.
static void* Allocate(size_t bytes) {
  const size_t huge_page = 2 << 20;
  bytes = (bytes + huge_page - 1) / huge_page * huge_page;
  void* memory = aligned_alloc(huge_page, bytes);
  if (memory == NULL) {
    fprintf(stderr, "cannot allocate %zu bytes\n", bytes);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

typedef void Operation(void* state);

// Returns the slowest rank's seconds per call.
static double Round(Operation* operation, void* state, int calls) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (int call = 0; call < calls; call++) operation(state);
  double seconds = (MPI_Wtime() - start) / calls;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

// Returns the microseconds per call in the median of 11 rounds, each about 20 ms long.
static double MedianMicroseconds(Operation* operation, void* state) {
  enum { kRounds = 11 };
  Round(operation, state, 3);  // warm-up
  const int calls = 1 + 0.02 / Round(operation, state, 3);
  double sorted[kRounds];
  for (int taken = 0; taken < kRounds; taken++) {
    const double seconds = Round(operation, state, calls);
    int at = taken;
    for (; at > 0 && sorted[at - 1] > seconds; at--) sorted[at] = sorted[at - 1];
    sorted[at] = seconds;
  }
  return sorted[kRounds / 2] * 1e6;
}

// The command line. Every rank reads the same one, so all of them refuse it together.

static _Noreturn void Refuse(const char* reason) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) fprintf(stderr, "%s: %s\n", program_invocation_short_name, reason);
  MPI_Finalize();
  exit(2);
}

static long ParseCount(const char* flag, const char* text, long most) {
  char* end;
  const long value = strtol(text, &end, 10);
  if (*end != '\0' || value < 1 || value > most) {
    char reason[128];
    snprintf(reason, sizeof reason, "%s takes 1 to %ld, not \"%s\"", flag, most, text);
    Refuse(reason);
  }
  return value;
}
