/* Collectives, sends and receives. moeshmem.h has the conventions. */
#ifndef MOESHMEM_COLLECTIVE_H
#define MOESHMEM_COLLECTIVE_H

#include "moeshmem_shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One PE's end of a team's collectives. They come in the same order on every member, and on a GPU
 * in stream order. */
typedef struct moeshmem_communicator {
  uint64_t id;
} moeshmem_communicator;

/* A zero field takes the value of the environment variable beside it, or else the default. All but
 * the team must be the same on every PE. */
typedef struct moeshmem_communicator_config {
  size_t size;
  int64_t team_start; /* as in moeshmem_team: every PE */
  int64_t team_stride;
  int64_t team_size;
  int64_t flat_bytes;            /* MOESHMEM_FLAT_SIZE */
  int64_t all_gather_sdma_bytes; /* MOESHMEM_ALLGATHER_SDMA_SIZE */
  int64_t all_to_all_sdma_bytes; /* MOESHMEM_ALLTOALL_SDMA_SIZE */
  int64_t low_precision;         /* MOESHMEM_LOW_PRECISION */
  int64_t low_precision_bytes;   /* MOESHMEM_LOW_PRECISION_SIZE */
  int64_t scratch_bytes;         /* MOESHMEM_SCRATCH_SIZE */
  int64_t workgroups;            /* MOESHMEM_COLLECTIVE_WORKGROUPS */
  /* Nonzero: calls go on without excluded members, whose terms are left out and whose chunks are
   * zeros. One that cannot gives MOESHMEM_BATCH_FAILED, and the next works. */
  int64_t elastic;
} moeshmem_communicator_config;

typedef enum moeshmem_type {
  MOESHMEM_TYPE_FLOAT32 = 0,
  MOESHMEM_TYPE_BFLOAT16 = 1,
  MOESHMEM_TYPE_FLOAT16 = 2,
  MOESHMEM_TYPE_BYTE = 3 /* anything that is only moved */
} moeshmem_type;

typedef enum moeshmem_reduction {
  MOESHMEM_REDUCE_SUM = 0,
  MOESHMEM_REDUCE_AVG = 1,
  MOESHMEM_REDUCE_MIN = 2,
  MOESHMEM_REDUCE_MAX = 3
} moeshmem_reduction;

/* These two are collective over every PE of the job, in the team or not. */
moeshmem_status moeshmem_communicator_open(moeshmem_pe pe,
                                           const moeshmem_communicator_config* config,
                                           moeshmem_communicator* communicator);
/* As moeshmem_exchange_close. */
moeshmem_status moeshmem_communicator_close(moeshmem_communicator communicator);

/* On a GPU each of these queues a kernel and returns, and can be captured in a graph. Buffers may
 * be any of the PE's memory, in place or not. Counts are of elements; `each` is one member's chunk.
 */
moeshmem_status moeshmem_all_reduce(moeshmem_communicator communicator, moeshmem_stream stream,
                                    void* dst, const void* src, int64_t count, moeshmem_type type,
                                    moeshmem_reduction op);
moeshmem_status moeshmem_reduce_scatter(moeshmem_communicator communicator, moeshmem_stream stream,
                                        void* dst, const void* src, int64_t each,
                                        moeshmem_type type, moeshmem_reduction op);
moeshmem_status moeshmem_all_gather(moeshmem_communicator communicator, moeshmem_stream stream,
                                    void* dst, const void* src, int64_t each, moeshmem_type type);
moeshmem_status moeshmem_all_to_all(moeshmem_communicator communicator, moeshmem_stream stream,
                                    void* dst, const void* src, int64_t each, moeshmem_type type);
/* `receives` and `sends`, in host memory, have a count for each member. Chunks are packed. */
moeshmem_status moeshmem_all_to_all_v(moeshmem_communicator communicator, moeshmem_stream stream,
                                      void* dst, const void* src, const int64_t* receives,
                                      const int64_t* sends, moeshmem_type type);
moeshmem_status moeshmem_broadcast(moeshmem_communicator communicator, moeshmem_stream stream,
                                   void* buffer, int64_t count, moeshmem_type type, int64_t root);
/* Only the root needs the dst of a reduce or a gather, and the src of a scatter. */
moeshmem_status moeshmem_reduce(moeshmem_communicator communicator, moeshmem_stream stream,
                                void* dst, const void* src, int64_t count, moeshmem_type type,
                                moeshmem_reduction op, int64_t root);
moeshmem_status moeshmem_gather(moeshmem_communicator communicator, moeshmem_stream stream,
                                void* dst, const void* src, int64_t each, moeshmem_type type,
                                int64_t root);
moeshmem_status moeshmem_scatter(moeshmem_communicator communicator, moeshmem_stream stream,
                                 void* dst, const void* src, int64_t each, moeshmem_type type,
                                 int64_t root);
/* Unlike the PE's barriers it completes no puts. */
moeshmem_status moeshmem_communicator_barrier(moeshmem_communicator communicator,
                                              moeshmem_stream stream);

/* A send or a receive. It is passed in arrays, so it has no size and will not grow. */
typedef struct moeshmem_transfer {
  void* buffer;
  int64_t count;
  int64_t type;    /* a moeshmem_type */
  int64_t peer;    /* a rank in the team */
  int64_t receive; /* 0 for a send */
  int64_t tag;     /* of 32 bits */
} moeshmem_transfer;

/* One member's sends to another pair with the other's receives in their order, and must agree in
 * count, type and tag. No other member takes part, and they take no turn among the collectives. A
 * send holds up the stream until its receive has begun. */
moeshmem_status moeshmem_send(moeshmem_communicator communicator, moeshmem_stream stream,
                              const void* src, int64_t count, moeshmem_type type, int64_t to);
moeshmem_status moeshmem_recv(moeshmem_communicator communicator, moeshmem_stream stream, void* dst,
                              int64_t count, moeshmem_type type, int64_t from);
/* Makes `count` transfers that proceed together, as between NCCL's GroupStart and GroupEnd. */
moeshmem_status moeshmem_group(moeshmem_communicator communicator, moeshmem_stream stream,
                               const moeshmem_transfer* transfers, int64_t count);

/* Takes this member's turn for a call that a layer above has refused. The others get
 * MOESHMEM_MISMATCH, and all stay in step. The library does so itself for what it refuses. */
moeshmem_status moeshmem_communicator_refuse(moeshmem_communicator communicator,
                                             moeshmem_stream stream);
/* Gives this member's later calls a tag, such as a layer's number. It is 0 at first. Members whose
 * calls differ in tag all get MOESHMEM_MISMATCH. */
moeshmem_status moeshmem_communicator_set_tag(moeshmem_communicator communicator, uint32_t tag);

/* Sets a byte for each of the `count` members: 1 if the latest call went on without it. It waits
 * for no kernel. */
moeshmem_status moeshmem_communicator_absent(moeshmem_communicator communicator, uint8_t* absent,
                                             int64_t count);

/* As for an exchange. */
moeshmem_status moeshmem_communicator_check(moeshmem_communicator communicator);
moeshmem_status moeshmem_communicator_wait(moeshmem_communicator communicator,
                                           moeshmem_stream stream);

#ifdef __cplusplus
}
#endif
#endif
