// Times dispatch and combine on the CPU as plain MPI does them: BF16, one row for each token and
// rank, packed and sent with MPI_Alltoallv. It prints one JSON object for each operation and token
// count, and exits 0 when every result is right, 2 on bad flags and 1 otherwise.
//
//   mpicc -O3 -march=native -o alltoallv bench/peers/mpi/alltoallv.c
//   mpirun -np 2 --bind-to core --mca pml ob1 --mca btl self,vader
//     --mca btl_vader_single_copy_mechanism cma --mca oob_tcp_if_include lo
//     ./alltoallv --pes 2 --hidden 7168 --experts 256 --topk 8 --tokens 128,4096
#define _GNU_SOURCE
#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common.h"

enum { kMaxPes = 64, kMaxTopK = 32, kMaxTokenCounts = 32 };

typedef uint16_t Bf16;

typedef struct {
  int pes, hidden, experts, topk;
  int tokens;  // on each rank
} Shape;

// Rows for or from each rank. A rank's rows for itself never pass through MPI.
typedef struct {
  int counts[kMaxPes];
  int offsets[kMaxPes];
} Segments;

typedef struct {
  Shape shape;
  int rank;
  size_t row_bytes;
  size_t record_bytes;  // a row, its ids and its weights, padded to a cache line
  MPI_Datatype row_type, record_type;

  Bf16* rows;              // [tokens, hidden]
  int32_t* ids;            // [tokens, topk]
  float* weights;          // [tokens, topk]
  uint64_t* destinations;  // [tokens], a bit for each rank
  Segments sent, received;
  char *outbox, *inbox;  // records
  Bf16* results;         // a row for each record of the inbox
  Bf16* returned;        // a row for each record of the outbox
  Bf16* sums;            // [tokens, hidden]
} Exchange;

static int Owner(const Shape* shape, int expert) { return expert * shape->pes / shape->experts; }

static uint64_t Destinations(const Shape* shape, const int32_t* ids) {
  uint64_t ranks = 0;
  for (int k = 0; k < shape->topk; k++) ranks |= UINT64_C(1) << Owner(shape, ids[k]);
  return ranks;
}

static float FloatFromBits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Rounds a finite value to the nearest even BF16, which is left in the upper half.
static uint32_t RoundedBits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
}

// Dispatch and combine.

static void SetOffsets(Segments* runs, int pes) {
  for (int pe = 0, offset = 0; pe < pes; offset += runs->counts[pe++]) runs->offsets[pe] = offset;
}

static void ExchangeWithOthers(int rank, const void* from, Segments sent, void* to,
                               Segments received, MPI_Datatype type) {
  sent.counts[rank] = received.counts[rank] = 0;
  MPI_Alltoallv(from, sent.counts, sent.offsets, type, to, received.counts, received.offsets, type,
                MPI_COMM_WORLD);
}

static void Dispatch(void* state) {
  Exchange* ex = state;
  const Shape* shape = &ex->shape;
  memset(ex->sent.counts, 0, sizeof ex->sent.counts);
  for (int token = 0; token < shape->tokens; token++) {
    ex->destinations[token] = Destinations(shape, ex->ids + token * shape->topk);
    for (int pe = 0; pe < shape->pes; pe++)
      ex->sent.counts[pe] += ex->destinations[token] >> pe & 1;
  }
  MPI_Alltoall(ex->sent.counts, 1, MPI_INT, ex->received.counts, 1, MPI_INT, MPI_COMM_WORLD);
  SetOffsets(&ex->sent, shape->pes);
  SetOffsets(&ex->received, shape->pes);

  char* next[kMaxPes];
  for (int pe = 0; pe < shape->pes; pe++) {
    next[pe] = ex->outbox + ex->sent.offsets[pe] * ex->record_bytes;
  }
  next[ex->rank] = ex->inbox + ex->received.offsets[ex->rank] * ex->record_bytes;
  for (size_t token = 0; token < (size_t)shape->tokens; token++) {
    for (int pe = 0; pe < shape->pes; pe++) {
      if (!(ex->destinations[token] >> pe & 1)) continue;
      char* end = mempcpy(next[pe], ex->rows + token * shape->hidden, ex->row_bytes);
      end = mempcpy(end, ex->ids + token * shape->topk, shape->topk * sizeof(int32_t));
      memcpy(end, ex->weights + token * shape->topk, shape->topk * sizeof(float));
      next[pe] += ex->record_bytes;
    }
  }
  ExchangeWithOthers(ex->rank, ex->outbox, ex->sent, ex->inbox, ex->received, ex->record_type);
}

// Sums `pairs` pairs of channels, from channel `first`. Taking them in pairs lets the compiler
// widen with a shift and a mask, and keep the sums in vector registers.
enum { kBlockPairs = 32 };
static inline void SumBlock(Bf16* out, const Bf16* const* terms, int count, int first, int pairs) {
  typedef uint32_t __attribute__((may_alias)) Pair;
  float low[kBlockPairs], high[kBlockPairs];
  const Pair* in = (const Pair*)(terms[0] + first);
  for (int i = 0; i < pairs; i++) {
    low[i] = FloatFromBits(in[i] << 16);
    high[i] = FloatFromBits(in[i] & 0xffff0000);
  }
  for (int term = 1; term < count; term++) {
    in = (const Pair*)(terms[term] + first);
    for (int i = 0; i < pairs; i++) {
      low[i] += FloatFromBits(in[i] << 16);
      high[i] += FloatFromBits(in[i] & 0xffff0000);
    }
  }
  Pair* sums = (Pair*)(out + first);
  for (int i = 0; i < pairs; i++) sums[i] = RoundedBits(low[i]) >> 16 | RoundedBits(high[i]);
}

static void SumRows(Bf16* out, const Bf16* const* terms, int count, int hidden) {
  int first = 0;
  for (; first + 2 * kBlockPairs <= hidden; first += 2 * kBlockPairs) {
    SumBlock(out, terms, count, first, kBlockPairs);
  }
  SumBlock(out, terms, count, first, hidden / 2 % kBlockPairs);
}

static void Combine(void* state) {
  Exchange* ex = state;
  const Shape* shape = &ex->shape;
  const size_t hidden = shape->hidden;
  ExchangeWithOthers(ex->rank, ex->results, ex->received, ex->returned, ex->sent, ex->row_type);

  const Bf16* next[kMaxPes];
  for (int pe = 0; pe < shape->pes; pe++) next[pe] = ex->returned + ex->sent.offsets[pe] * hidden;
  next[ex->rank] = ex->results + ex->received.offsets[ex->rank] * hidden;
  for (int token = 0; token < shape->tokens; token++) {
    const Bf16* terms[kMaxPes];
    int count = 0;
    for (int pe = 0; pe < shape->pes; pe++) {
      if (!(ex->destinations[token] >> pe & 1)) continue;
      terms[count++] = next[pe];
      next[pe] += hidden;
    }
    SumRows(ex->sums + token * hidden, terms, count, hidden);
  }
}

// Inputs. Each is a hash of its coordinates, so any rank can work out what it should receive.

// The results that rank r computes are stream kResultStream + r.
enum { kIdStream, kWeightStream, kRowStream, kResultStream };

static uint32_t Random(uint64_t stream, uint64_t rank, uint64_t token, uint64_t index) {
  uint64_t bits = (stream << 56 | rank << 48 | token << 24 | index) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits >> 32;
}

// Either sign, and a magnitude from 1/128 to 2.
static Bf16 RandomValue(int stream, int rank, int token, int channel) {
  return (Random(stream, rank, token, channel) & 0x83ff) | 0x3c00;
}

// Draws a token's experts uniformly, without repeats.
static void RandomIds(const Shape* shape, int rank, int token, int32_t* ids) {
  for (int k = 0, draw = 0; k < shape->topk; draw++) {
    ids[k] = Random(kIdStream, rank, token, draw) % shape->experts;
    bool repeated = false;
    for (int earlier = 0; earlier < k; earlier++) repeated |= ids[earlier] == ids[k];
    if (!repeated) k++;
  }
}

static void RandomToken(const Shape* shape, int rank, int token, Bf16* row, int32_t* ids,
                        float* weights) {
  for (int c = 0; c < shape->hidden; c++) row[c] = RandomValue(kRowStream, rank, token, c);
  RandomIds(shape, rank, token, ids);
  for (int k = 0; k < shape->topk; k++)
    weights[k] = Random(kWeightStream, rank, token, k) * 0x1p-32f;
}

static void FillInputs(Exchange* ex) {
  const Shape* shape = &ex->shape;
  Bf16* result = ex->results;
  for (size_t token = 0; token < (size_t)shape->tokens; token++) {
    RandomToken(shape, ex->rank, token, ex->rows + token * shape->hidden,
                ex->ids + token * shape->topk, ex->weights + token * shape->topk);
  }
  for (int sender = 0; sender < shape->pes; sender++) {
    for (int token = 0; token < shape->tokens; token++) {
      int32_t ids[kMaxTopK];
      RandomIds(shape, sender, token, ids);
      if (!(Destinations(shape, ids) >> ex->rank & 1)) continue;
      for (int c = 0; c < shape->hidden; c++) {
        *result++ = RandomValue(kResultStream + ex->rank, sender, token, c);
      }
    }
  }
}

// Checks. Each returns how many of this rank's rows and counts are wrong.

static int WrongRecords(const Exchange* ex) {
  const Shape* shape = &ex->shape;
  const char* record = ex->inbox;
  int wrong = 0;
  for (int sender = 0; sender < shape->pes; sender++) {
    int count = 0;
    for (int token = 0; token < shape->tokens; token++) {
      Bf16 row[shape->hidden];
      int32_t ids[shape->topk];
      float weights[shape->topk];
      RandomToken(shape, sender, token, row, ids, weights);
      if (!(Destinations(shape, ids) >> ex->rank & 1)) continue;
      wrong += memcmp(record, row, sizeof row) || memcmp(record + sizeof row, ids, sizeof ids) ||
               memcmp(record + sizeof row + sizeof ids, weights, sizeof weights);
      record += ex->record_bytes;
      count++;
    }
    wrong += count != ex->received.counts[sender];
  }
  return wrong;
}

static int WrongSums(const Exchange* ex) {
  const Shape* shape = &ex->shape;
  const Bf16* got = ex->sums;
  int wrong = 0;
  for (int token = 0; token < shape->tokens; token++) {
    const uint64_t holders = Destinations(shape, ex->ids + token * shape->topk);
    bool differs = false;
    for (int c = 0; c < shape->hidden; c++) {
      float sum = 0;
      for (int pe = 0; pe < shape->pes; pe++) {
        if (!(holders >> pe & 1)) continue;
        sum += FloatFromBits((uint32_t)RandomValue(kResultStream + pe, ex->rank, token, c) << 16);
      }
      differs |= *got++ != RoundedBits(sum) >> 16;
    }
    wrong += differs;
  }
  return wrong;
}

// Buffers.

static MPI_Datatype BytesType(size_t bytes) {
  MPI_Datatype type;
  MPI_Type_contiguous(bytes, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  return type;
}

static Exchange NewExchange(Shape shape, int rank) {
  const size_t tokens = shape.tokens, most_rows = tokens * shape.pes;
  const size_t row_bytes = shape.hidden * sizeof(Bf16);
  const size_t routing_bytes = shape.topk * (sizeof(int32_t) + sizeof(float));
  const size_t record_bytes = (row_bytes + routing_bytes + 63) / 64 * 64;
  return (Exchange){
      .shape = shape,
      .rank = rank,
      .row_bytes = row_bytes,
      .record_bytes = record_bytes,
      .row_type = BytesType(row_bytes),
      .record_type = BytesType(record_bytes),
      .rows = Allocate(tokens * row_bytes),
      .ids = Allocate(tokens * shape.topk * sizeof(int32_t)),
      .weights = Allocate(tokens * shape.topk * sizeof(float)),
      .destinations = Allocate(tokens * sizeof(uint64_t)),
      .outbox = Allocate(most_rows * record_bytes),
      .inbox = Allocate(most_rows * record_bytes),
      .results = Allocate(most_rows * row_bytes),
      .returned = Allocate(most_rows * row_bytes),
      .sums = Allocate(tokens * row_bytes),
  };
}

static void FreeExchange(Exchange* ex) {
  void* buffers[] = {ex->rows,  ex->ids,     ex->weights,  ex->destinations, ex->outbox,
                     ex->inbox, ex->results, ex->returned, ex->sums};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) free(buffers[i]);
  MPI_Type_free(&ex->row_type);
  MPI_Type_free(&ex->record_type);
}

// Times an operation, checks it, prints its line, and returns the count of wrong results.
static int Measure(const char* name, Operation* operation, int (*check)(const Exchange*),
                   Exchange* ex) {
  const double us = MedianMicroseconds(operation, ex);
  int wrong = check(ex);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (ex->rank == 0) {
    printf(
        "{\"name\": \"%s\", \"peer\": \"mpi\", \"tokens\": %d, \"us\": %.2f, \"wrong\": %d, "
        "\"settings\": \"BF16, MPI_Alltoallv, own rows bypass MPI\"}\n",
        name, ex->shape.tokens, us, wrong);
    fflush(stdout);
  }
  return wrong;
}

// Fills one shape for each entry of --tokens, and returns their number.
static int ParseShapes(int argc, char** argv, int ranks, Shape shapes[kMaxTokenCounts]) {
  static const struct option flags[] = {
      {"pes", required_argument, NULL, 'p'},     {"hidden", required_argument, NULL, 'h'},
      {"experts", required_argument, NULL, 'e'}, {"topk", required_argument, NULL, 'k'},
      {"tokens", required_argument, NULL, 't'},  {0},
  };
  const char* usage = "the flags are --pes N --hidden N --experts N --topk N --tokens N,N,...";
  Shape shape = {.pes = ranks, .hidden = 7168, .experts = 256, .topk = 8};
  char default_counts[] = "1,16,128,4096";
  char* token_counts = default_counts;
  opterr = 0;
  for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
    if (flag == 'p') shape.pes = ParseCount("--pes", optarg, kMaxPes);
    if (flag == 'h') shape.hidden = ParseCount("--hidden", optarg, 32768);
    if (flag == 'e') shape.experts = ParseCount("--experts", optarg, 4096);
    if (flag == 'k') shape.topk = ParseCount("--topk", optarg, kMaxTopK);
    if (flag == 't') token_counts = optarg;
    if (flag == '?') Refuse(usage);
  }
  if (optind < argc) Refuse(usage);
  if (shape.pes != ranks || ranks > kMaxPes) Refuse("--pes must match mpirun's -np, at most 64");
  if (shape.hidden % 8 != 0) Refuse("--hidden must be a multiple of 8");
  if (shape.topk > shape.experts) Refuse("--experts must be at least --topk");

  int count = 0;
  while (token_counts != NULL) {
    if (count == kMaxTokenCounts) Refuse("--tokens takes at most 32 entries");
    shape.tokens = ParseCount("--tokens", strsep(&token_counts, ","), 65536);
    shapes[count++] = shape;
  }
  return count;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Shape shapes[kMaxTokenCounts];
  const int count = ParseShapes(argc, argv, ranks, shapes);

  int wrong = 0;
  for (int i = 0; i < count; i++) {
    Exchange ex = NewExchange(shapes[i], rank);
    FillInputs(&ex);
    wrong += Measure("dispatch", Dispatch, WrongRecords, &ex);
    wrong += Measure("combine", Combine, WrongSums, &ex);
    FreeExchange(&ex);
  }
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
