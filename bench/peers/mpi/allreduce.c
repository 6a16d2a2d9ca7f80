// Times MPI_Allreduce of FP32, out of place, as `bench allreduce` times its own. It prints one JSON
// object for each size, and exits 0 when every result is right, 2 on bad arguments and 1 otherwise.
//
//   mpicc -O3 -march=native -o allreduce bench/peers/mpi/allreduce.c
//   mpirun -np 2 --bind-to core --mca pml ob1 --mca btl self,vader
//     --mca btl_vader_single_copy_mechanism cma --mca oob_tcp_if_include lo ./allreduce PES
//     BYTES...
#define _GNU_SOURCE
#include <string.h>

#include "common.h"

// Inputs are small integers, whose sums are exact in any order.
static float Input(int rank, long i) { return (i * 40503 + rank * 977) % 65521 % 7 - 3; }

typedef struct {
  float *dst, *src;
  int count;
} Buffers;

static void AllReduce(void* state) {
  const Buffers* b = state;
  MPI_Allreduce(b->src, b->dst, b->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static long Measure(int rank, int ranks, long bytes) {
  const int count = bytes / sizeof(float);
  float *src = Allocate(bytes), *dst = memset(Allocate(bytes), 0xFF, bytes);
  for (long i = 0; i < count; i++) src[i] = Input(rank, i);
  const double us = MedianMicroseconds(AllReduce, &(Buffers){dst, src, count});

  long wrong = 0;
  for (long i = 0; i < count; i++) {
    float sum = 0;
    for (int from = 0; from < ranks; from++) sum += Input(from, i);
    wrong += dst[i] != sum;
  }
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf(
        "{\"name\": \"allreduce\", \"peer\": \"mpi\", \"bytes\": %ld, \"us\": %.2f, \"wrong\": "
        "%ld}\n",
        bytes, us, wrong);
  }
  free(src);
  free(dst);
  return wrong;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc < 3 || atoi(argv[1]) != ranks) Refuse("give mpirun's -np, and then sizes in bytes");
  long wrong = 0;
  for (int i = 2; i < argc; i++) {
    const long bytes = ParseCount("a size in bytes", argv[i], 1L << 32);
    const long unit = ranks * sizeof(float);
    wrong += Measure(rank, ranks, (bytes + unit - 1) / unit * unit);
  }
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
