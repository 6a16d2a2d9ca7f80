/* Balancing the experts' load. moeshmem.h has the conventions.
 *
 * A slot is room for one expert's weights. An exchange is opened with the slots as its experts.
 * Loads, placements and topologies are in host memory. */
#ifndef MOESHMEM_BALANCE_H
#define MOESHMEM_BALANCE_H

#include "moeshmem.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One layer. It must be the same on every PE. */
typedef struct moeshmem_balance_config {
  size_t size;
  int64_t experts;   /* those that the router chooses from */
  int64_t slots;     /* the exchange's experts, over all PEs */
  int64_t redundant; /* keep every expert on two PEs, and on two machines if they have the slots */
  int64_t groups;    /* the router's groups of experts, each to stay on one machine: none */
  double tolerance;  /* how far above the mean the busiest PE may stay: 0.01 */
  int64_t width;     /* the entries in a row of the table: 32, or the PEs if those are more */
  int64_t tag;       /* 0 to 2^32 - 1, such as the layer: a call fails if the PEs' tags differ */
  int64_t elastic;   /* collective calls exclude an overdue PE, and do not time out */
} moeshmem_balance_config;

typedef struct moeshmem_placement {
  size_t size;
  int32_t* experts; /* [slots]: each slot's expert, or -1 */
  /* [slots]: an expert's replicas get its tokens in proportion to these. An input may leave them
   * out, for equal shares. */
  int32_t* shares;
} moeshmem_placement;

/* ---- Planning, which needs no PE ---- */

typedef struct moeshmem_topology {
  size_t size;
  int64_t pes;
  const int64_t* machines; /* [pes]: a number for each PE's machine. NULL is one machine */
  const uint8_t* masked;   /* [pes]: nonzero for a PE that gets no experts. It may be NULL */
} moeshmem_topology;

/* Fills `next` with a placement that evens out `load`, which has each expert's tokens, or is NULL
 * for equal loads. If `present` is not NULL, few slots differ from it. Equal arguments give equal
 * results on every machine. */
moeshmem_status moeshmem_balance_plan(const moeshmem_balance_config* config,
                                      const moeshmem_topology* topology, const int64_t* load,
                                      const moeshmem_placement* present, moeshmem_placement* next);
/* Sets `width`, and unless `table` is NULL fills it with [experts][width] entries. They are for
 * tokens->replicas on one of `pes` PEs. */
moeshmem_status moeshmem_balance_table(const moeshmem_balance_config* config,
                                       const moeshmem_placement* placement, int64_t rank,
                                       int64_t pes, int32_t* table, int64_t* width);

/* ---- Balancers ---- */

/* One layer's table, load counters and weights on one PE. */
typedef struct moeshmem_balancer {
  uint64_t id;
} moeshmem_balancer;

/* The first four fields are for those of moeshmem_tokens. They never change, so graphs stay valid.
 */
typedef struct moeshmem_balancer_info {
  size_t size;
  const int32_t* replicas;
  int64_t logical_experts;
  int64_t replica_width;
  int32_t* load;
  int64_t first_slot; /* of this PE's */
  int64_t local_slots;
} moeshmem_balancer_info;

/* Opens a balancer whose slots are all empty. It is not collective. weights[i] is any memory of the
 * PE's back end, with slot_bytes[i] for each of this PE's slots. Both lists are in host memory. */
moeshmem_status moeshmem_balancer_open(moeshmem_pe pe, const moeshmem_balance_config* config,
                                       void** weights, const int64_t* slot_bytes, int64_t arrays,
                                       moeshmem_balancer* balancer);
/* Drops any move that has not been committed. It waits for no other PE. */
moeshmem_status moeshmem_balancer_close(moeshmem_balancer balancer);
moeshmem_status moeshmem_balancer_describe(moeshmem_balancer balancer,
                                           moeshmem_balancer_info* info);
/* Copies out the placement that the table has. */
moeshmem_status moeshmem_balancer_placement(moeshmem_balancer balancer,
                                            moeshmem_placement* present);
/* Is moeshmem_balance_plan for the job's living PEs and the present placement. */
moeshmem_status moeshmem_balancer_plan(moeshmem_balancer balancer, const int64_t* load,
                                       moeshmem_placement* next);

/* The rest are collective, and come between steps. They follow the work on the PE's own stream, so
 * first wait for any other stream that uses the layer. */

/* Changes the table to a placement whose weights the caller has already put in their slots. */
moeshmem_status moeshmem_balancer_adopt(moeshmem_balancer balancer,
                                        const moeshmem_placement* placement);
/* Fills `load` with each expert's tokens, on all living PEs, since the last call. */
moeshmem_status moeshmem_balancer_load(moeshmem_balancer balancer, int64_t* load);
/* Begins to send the weights that `next` needs, into spare memory that it takes from the heap.
 * Steps go on with the present placement until the commit. */
moeshmem_status moeshmem_balancer_move(moeshmem_balancer balancer, const moeshmem_placement* next);
/* Says whether the weights have arrived on every PE. It waits neither for them nor for a stream. */
moeshmem_status moeshmem_balancer_ready(moeshmem_balancer balancer, int64_t* ready);
/* Waits for the weights, copies them into their slots, and changes the table in place. */
moeshmem_status moeshmem_balancer_commit(moeshmem_balancer balancer);
/* Makes the PEs agree on the placement again, after one has been lost or has joined, or after a
 * move has failed. A move that some PE has committed is committed on all, and any other dropped. */
moeshmem_status moeshmem_balancer_recover(moeshmem_balancer balancer);

#ifdef __cplusplus
}
#endif

#endif
