/* moeshmem: expert dispatch and one-sided communication for mixture-of-experts models.
 *
 * - A call returns MOESHMEM_OK, or a status and a message for moeshmem_last_error.
 * - A structure starts with `size`, which the caller sets to its sizeof, for outputs too. A zero
 *   field takes its default. Fields are only appended, so programs keep working with newer
 *   libraries. Every field, or element of one, has 8 bytes, enumerators and flags included.
 * - Pointers are in the memory of the PE's back end: the GPU's, or else the host's.
 * - Every PE makes a collective call, in the same order. Any thread may make any call.
 */
#ifndef MOESHMEM_H
#define MOESHMEM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Goes up when calls or fields are added. */
#define MOESHMEM_ABI_VERSION 2
int moeshmem_abi_version(void);

typedef enum moeshmem_status {
  MOESHMEM_OK = 0,
  MOESHMEM_INVALID = 1,      /* an argument was refused */
  MOESHMEM_CLOSED = 2,       /* the handle is closed, or was never opened */
  MOESHMEM_START = 3,        /* the PE could not join its job */
  MOESHMEM_DEVICE = 4,       /* there is no usable GPU, or its driver failed */
  MOESHMEM_HEAP_FULL = 5,    /* nothing was allocated */
  MOESHMEM_MISMATCH = 6,     /* PEs made different collective calls */
  MOESHMEM_OUT_OF_ORDER = 7, /* a stale batch, or a half without the one before it */
  /* After these four the batch has failed on every PE, and the next one works. */
  MOESHMEM_BAD_ID = 8,
  MOESHMEM_TOKEN_COUNT = 9,
  MOESHMEM_CAPACITY = 10,
  MOESHMEM_BATCH_FAILED = 11, /* on another PE, or in an earlier call */
  MOESHMEM_TIMEOUT = 12,      /* a wait ran out, which breaks an exchange or communicator */
  MOESHMEM_BROKEN = 13,       /* only a new one will work */
  MOESHMEM_ABORTED = 14,      /* the job is over */
  MOESHMEM_INTERNAL = 15,     /* a bad pointer, or a bug in the library */
  MOESHMEM_MASKED = 16        /* the others have gone on without this PE, which can only close */
} moeshmem_status;

/* The message of this thread's latest failed call, until its next one. */
const char* moeshmem_last_error(void);
/* The failed PE behind that error, if it is a timeout or a broken exchange, or else -1. */
int64_t moeshmem_last_error_pe(void);

/* Messages and the log name settings and calls as this header does. A layer above can choose its
 * own names instead, for the whole process. */
enum { MOESHMEM_LANGUAGE_C = 0, MOESHMEM_LANGUAGE_PYTHON = 1, MOESHMEM_LANGUAGE_DEEP_EP = 2 };
moeshmem_status moeshmem_set_language(int64_t language);

/* A cudaStream_t or hipStream_t, by a cast. The CPU ignores it. */
typedef uintptr_t moeshmem_stream;

/* ---- PEs ---- */

/* A processing element (PE, or rank): one process's part in a job. A process may have several. */
typedef struct moeshmem_pe {
  uint64_t id;
} moeshmem_pe;

enum { MOESHMEM_BACKEND_CPU = 1, MOESHMEM_BACKEND_GPU = 2, MOESHMEM_BACKEND_AUTO = 3 };
enum { MOESHMEM_HEAP_DEVICE = 1, MOESHMEM_HEAP_HOST = 2 };
/* Unless the mode is OFF, a put from the threshold up becomes packets on every link with a queue.
 * Under ON so does the data of dispatch, combine and collectives, and under AUTO only where that
 * is faster. ALWAYS is ON for every link, even one that no copy engine serves. */
enum {
  MOESHMEM_SDMA_AUTO = 1,
  MOESHMEM_SDMA_ALWAYS = 2,
  MOESHMEM_SDMA_OFF = 3,
  MOESHMEM_SDMA_ON = 4
};
enum { MOESHMEM_FP8_E4M3FN = 0, MOESHMEM_FP8_E4M3FNUZ = 1 };

/* Gathers `bytes` from each PE into `all`, in rank order, and returns 0. Both are host memory. */
typedef int (*moeshmem_all_gather_fn)(void* context, const void* mine, void* all, size_t bytes);

/* A zero field takes the value of the environment variable beside it, or else the default. */
typedef struct moeshmem_pe_config {
  size_t size;
  /* Called on the caller's thread: once, or twice if the job spans machines. Without it, rank and
   * pes come from the launcher. */
  moeshmem_all_gather_fn all_gather;
  void* all_gather_context;
  int64_t rank;
  int64_t pes;
  int64_t backend;        /* MOESHMEM_BACKEND: the CPU */
  int64_t heap_bytes;     /* MOESHMEM_HEAP_SIZE: 256 MiB */
  int64_t heap;           /* MOESHMEM_HEAP: in device memory */
  int64_t sdma;           /* MOESHMEM_SDMA: AUTO */
  int64_t sdma_threshold; /* MOESHMEM_SDMA_THRESHOLD: 128 KiB */
  int64_t timeout_ns;     /* MOESHMEM_TIMEOUT: 30 s for each wait */
  const int32_t* devices; /* MOESHMEM_DEVICES: all GPUs, assigned by rank. One entry picks it */
  int64_t device_count;
  int64_t split; /* MOESHMEM_SPLIT: 1. More treats one host's PEs as so many machines */
  /* For callers that cannot check before they use a result. A kernel that gives up has its cause
   * logged and the job aborted, and then traps. The process cannot use that GPU again. */
  int64_t fail_stream;
  /* The rest is for jobs that new processes join: see docs/joining.md. */
  int64_t elastic; /* MOESHMEM_ELASTIC: every PE keeps listening for joiners */
  int64_t max_pes; /* MOESHMEM_MAX_PES: elastic, with empty places up to this size */
  int64_t join;    /* MOESHMEM_JOIN: take a place of the running job that the launcher names */
  /* MOESHMEM_INVITATION: take the place `rank` of the job that moeshmem_pe_invitation described. */
  const char* invitation;
} moeshmem_pe_config;

typedef struct moeshmem_pe_info {
  size_t size;
  int64_t rank;
  int64_t pes;
  int64_t device; /* the GPU's ordinal, or -1 on the CPU */
  int64_t uses_packets;
  moeshmem_stream stream; /* used by the calls that take no stream */
  int64_t fp8;            /* what FP8 rows hold on this device */
  int64_t machines;
  int64_t first_near; /* the PEs of this machine, which share memory */
  int64_t near_pes;
  int64_t least_near_pes; /* on the job's smallest machine */
} moeshmem_pe_info;

/* Collective, except for a joiner. That PE is masked, and makes its collective calls alone until
 * moeshmem_pe_rejoin: they must allocate what the other PEs have. */
moeshmem_status moeshmem_pe_open(const moeshmem_pe_config* config, moeshmem_pe* pe);
moeshmem_status moeshmem_pe_describe(moeshmem_pe pe, moeshmem_pe_info* info);
/* Collective: completes this PE's puts, and waits for every PE to do the same. */
moeshmem_status moeshmem_barrier(moeshmem_pe pe);
/* The same, and gives every PE the largest of their values, which are in host memory. */
moeshmem_status moeshmem_barrier_max(moeshmem_pe pe, uint32_t* value);
/* Takes this PE's turn for a collective call that a layer above has refused: a barrier, a call on
 * the heap, or opening an exchange or a communicator. The others get MOESHMEM_MISMATCH, and all
 * stay in step. The library does so itself for what it refuses. */
moeshmem_status moeshmem_pe_refuse(moeshmem_pe pe);
/* Ends every wait of every PE with MOESHMEM_ABORTED and `reason`, so that none has to time out. */
moeshmem_status moeshmem_pe_abort(moeshmem_pe pe, const char* reason);
/* Goes on without PEs that have died or stalled. Every other PE calls it, naming those that its own
 * errors named, or none, and then recovers each exchange. */
moeshmem_status moeshmem_pe_mask(moeshmem_pe pe, const int64_t* lost, int64_t count);
/* Sets a byte for each of the job's `count` PEs: 1 if the job has gone on without it. */
moeshmem_status moeshmem_pe_masked(moeshmem_pe pe, uint8_t* masked, int64_t count);
/* Excludes PEs at once, as an elastic exchange does with one that is overdue. Any one PE may. */
moeshmem_status moeshmem_pe_exclude(moeshmem_pe pe, const int64_t* pes, int64_t count);
/* On a masked PE: waits up to the timeout for the others to admit it. Its streams must be idle. */
moeshmem_status moeshmem_pe_rejoin(moeshmem_pe pe);
/* As moeshmem_pe_masked, for the PEs that are waiting in moeshmem_pe_rejoin. */
moeshmem_status moeshmem_pe_joining(moeshmem_pe pe, uint8_t* joining, int64_t count);
/* Collective among the PEs that are not masked, whose streams must be idle. It takes back the PEs
 * named, or with none whoever is waiting, and resets every exchange and communicator. `admitted`
 * may be NULL, and gets a byte for each of the job's PEs. */
moeshmem_status moeshmem_pe_admit(moeshmem_pe pe, const int64_t* pes, int64_t count,
                                  uint8_t* admitted);
/* Writes the text by which a new process joins this elastic job from any host. It is a secret.
 * `*bytes` is the room at `text`, and becomes the size with the final zero. If that is more than
 * the room, nothing is written. */
moeshmem_status moeshmem_pe_invitation(moeshmem_pe pe, char* text, int64_t* bytes);
/* Collective: frees the PE and all that it holds, whose work must be done. Twice is harmless. */
moeshmem_status moeshmem_pe_close(moeshmem_pe pe);
/* The collective half of moeshmem_pe_close. It leaves the memory mapped, so that each process can
 * close in its own time: when a garbage collector has seen the last pointer go, say. */
moeshmem_status moeshmem_pe_leave(moeshmem_pe pe);

/* Memory of this PE's own, for programs with no GPU runtime. Long puts from it need no staging. */
moeshmem_status moeshmem_alloc(moeshmem_pe pe, int64_t bytes, void** memory);
moeshmem_status moeshmem_release(moeshmem_pe pe, void* memory, int64_t bytes);
/* Copies between host or device memory, after the work on the PE's stream, and waits. */
moeshmem_status moeshmem_copy(moeshmem_pe pe, void* dst, const void* src, int64_t bytes);

/* ---- Counters ---- */

/* A PE's totals for the link to one PE, since it started. */
typedef struct moeshmem_counters {
  size_t size;
  uint64_t store_puts; /* moved by loads and stores */
  uint64_t store_bytes;
  uint64_t packets; /* moved by copy packets */
  uint64_t packet_bytes;
  uint64_t ring_full;     /* submissions that had to wait for room */
  uint64_t peer_wait_ns;  /* spent waiting for that PE */
  uint64_t queue_wait_ns; /* spent waiting for this PE's packets to it */
} moeshmem_counters;

/* These two wait for no kernel, so another thread can watch a stall. Their outputs are host memory.
 * `links` has one for each of the job's `count` PEs, and only the first needs its size set. */
moeshmem_status moeshmem_pe_counters(moeshmem_pe pe, moeshmem_counters* links, int64_t count);
/* Reads words that kernels may be adding to, such as a dispatch's `load`. */
moeshmem_status moeshmem_peek(moeshmem_pe pe, uint32_t* words, const void* from, int64_t count);

/* ---- Dispatch and combine ---- */

/* One PE's end of an all-to-all of tokens. */
typedef struct moeshmem_exchange {
  uint64_t id;
} moeshmem_exchange;

enum {
  MOESHMEM_LAYOUT_RANK = 0,   /* a row for each token with an expert here, at source * max_tokens */
  MOESHMEM_LAYOUT_EXPERT = 1, /* a row for each token and local expert, grouped by expert */
  MOESHMEM_LAYOUT_COMPACT = 2,  /* by rank, with no gaps */
  MOESHMEM_LAYOUT_MASKED = 3,   /* by expert, with expert_rows rows for each */
  MOESHMEM_LAYOUT_EXTERNAL = 4, /* in the caller's arrays, by moeshmem_arrange */
  MOESHMEM_LAYOUT_FLEXIBLE = 5, /* masked, in a room that other shapes can share */
  MOESHMEM_LAYOUT_TILED = 6     /* by expert, arriving after the dispatch: see moeshmem_row_tiles */
};
enum {
  MOESHMEM_ROWS_BF16 = 0,
  MOESHMEM_ROWS_FP8 = 1,
  MOESHMEM_ROWS_OPAQUE = 2,
  MOESHMEM_ROWS_MXFP8 = 3, /* E4M3, with a UE8M0 byte for each 32 channels */
  MOESHMEM_ROWS_MXFP4 = 4, /* the same in E2M1: two channels to a byte, the even one low */
  MOESHMEM_ROWS_NVFP4 = 5  /* E2M1, with an E4M3 byte for each 16 channels, and a global scale */
};
enum {
  MOESHMEM_SCALES_FP32 = 0, /* or the default of rows that have other scales */
  MOESHMEM_SCALES_POW2 = 1,
  MOESHMEM_SCALES_UE8M0 = 2,
  MOESHMEM_SCALES_E4M3 = 3,
  MOESHMEM_SCALES_PER_TOKEN = 4 /* NVFP4 and opaque rows also bring a float for row_scales */
};

/* An exchange's shape, which is the same on every PE. A value after a colon is the default. */
typedef struct moeshmem_exchange_config {
  size_t size;
  int64_t hidden;
  int64_t experts;
  int64_t top_k;
  int64_t max_tokens; /* in one PE's batch */
  int64_t layout;
  int64_t rows;
  int64_t row_bytes; /* these two size an opaque row */
  int64_t scale_bytes;
  int64_t alignment;      /* each expert's rows start at a multiple of it: 1, or 128 if tiled */
  int64_t capacity;       /* the rows that a PE can receive: the worst case */
  int64_t lanes;          /* batches in flight: 1 */
  int64_t workgroups;     /* MOESHMEM_WORKGROUPS: the most in a kernel; what suits the GPU */
  int64_t scales;         /* how they are chosen and stored */
  int64_t column_major;   /* the scales' 32-bit words have the row index fastest */
  int64_t sources;        /* fill in each batch's sources */
  int64_t maskable;       /* it can go on without a lost PE */
  int64_t results;        /* BF16 or FP8 rows on combine's wire; the caller's are always BF16 */
  int64_t sum_on_machine; /* across machines, each sums its results first, which rounds twice */
  int64_t swizzled;       /* the scales lie in tiles of 128 rows by 4 bytes */
  int64_t elastic;        /* calls end without a PE that is overdue: see moeshmem_exchange_losses */
  int64_t room;           /* the bytes that a flexible lane receives in: what this shape needs */
} moeshmem_exchange_config;

typedef struct moeshmem_exchange_plan {
  size_t size;
  int64_t heap_bytes;    /* in the symmetric heap of each PE */
  int64_t private_bytes; /* outside it */
  int64_t first_expert;  /* on the PE that was asked about */
  int64_t local_experts;
} moeshmem_exchange_plan;

/* Where a batch's tokens went, kept in the caller's memory. */
typedef struct moeshmem_routing {
  size_t size;
  void* memory; /* aligned to 16 bytes */
  int64_t bytes;
  int64_t count; /* moeshmem_save_routing fills in these two */
  int64_t by_mask;
  int64_t tag;     /* its low 32 bits: moeshmem_resume fails if the PEs' tags differ */
  uint64_t serial; /* from moeshmem_arrange, to spare moeshmem_resume work: clear it if you write to
                      memory */
} moeshmem_routing;

/* Dense arrays. The ids route the tokens, unless there is a mask or a routing. */
typedef struct moeshmem_tokens {
  size_t size;
  int64_t count;
  int64_t lane;         /* the same on every PE */
  const void* rows;     /* [count][hidden] BF16, or [count][row_bytes] when opaque */
  const void* scales;   /* [count][scale_bytes], when opaque */
  const void* ids;      /* [count][top_k] int32_t; -1 is padding */
  int64_t wide_ids;     /* the ids are int64_t */
  const float* weights; /* [count][top_k], or NULL for ones */
  /* The rest are optional. */
  const uint8_t* mask;             /* [count][pes], by rank: whether the token goes to that PE */
  const moeshmem_routing* routing; /* go where a saved batch went */
  /* [logical_experts][replica_width]: each expert's replicas, then -1s. The ids are then logical.
   * It is read at each call or replay, so it can change between steps. */
  const int32_t* replicas;
  int64_t logical_experts;
  int64_t replica_width;
  int32_t* load;   /* [local experts]: the receive adds each one's tokens */
  int64_t tag;     /* 0 to 2^32 - 1, such as the layer: the batch fails if the PEs' tags differ */
  int32_t* counts; /* [local experts], by expert: gets a copy of the batch's counts */
  /* One float in the PE's memory, which NVFP4 needs unless its scales are per token. It is read at
   * each call or replay. */
  const float* global_scale;
} moeshmem_tokens;

/* How experts overlap with a batch in the tiled layout: see docs/overlap.md. Tile t is the
 * tile_rows rows from t * tile_rows, which are all of one expert. This is the device header's
 * RowTiles, so it has no size, and it and its arrays are in the PE's memory. */
typedef struct moeshmem_row_tiles {
  /* [tiles]: a 0, read with acquire order, says that the tile's rows and scales are in place. */
  const uint32_t* pending;
  /* [capacity]: where each used row's BF16 result belongs, if the results are scattered. */
  void* const* returns;
  /* [tiles], 0 after the dispatch: add with release order after storing some of a tile's results.
   */
  uint32_t* done;
  /* A wait that lasts longer than timeout_ns stores 1 + its tile to aborted, which fails the
   * combine. Every wait gives up once aborted is not 0. */
  uint64_t timeout_ns;
  uint64_t aborted;
  uint64_t tile_rows;
} moeshmem_row_tiles;

/* What a PE receives. The arrays belong to the lane and never move. Write only `results`. */
typedef struct moeshmem_batch {
  size_t size;
  uint64_t id;
  int64_t capacity; /* rows in each array, used or not */
  const void* rows; /* [capacity][row_stride] bytes */
  int64_t row_stride;
  const void* scales;
  int64_t scale_stride;        /* bytes between rows */
  int64_t scale_column_stride; /* bytes between a row's words */
  /* Global experts, and -1 in unused rows: [capacity][top_k] by rank, [capacity] by expert. */
  const int32_t* ids;
  const float* weights;         /* [capacity][top_k], by rank */
  const int32_t* counts;        /* the rows from each PE, or of each local expert */
  const int32_t* offsets;       /* the first row of each of those */
  void* results;                /* [capacity][hidden] BF16 */
  int64_t expert_rows;          /* when masked */
  const int32_t* sources;       /* [capacity]: the index of the row's token on its PE */
  const int32_t* source_counts; /* [pes][local experts], by expert */
  const float* row_scales;      /* [capacity], with MOESHMEM_SCALES_PER_TOKEN */
  moeshmem_row_tiles* tiles;    /* when tiled */
} moeshmem_batch;

enum {
  MOESHMEM_ELEMENT_BFLOAT16 = 0,
  MOESHMEM_ELEMENT_FLOAT8_E4M3FN = 1,
  MOESHMEM_ELEMENT_FLOAT8_E4M3FNUZ = 2,
  MOESHMEM_ELEMENT_UINT8 = 3, /* also 4-bit and opaque rows, and their scales unless column-major */
  MOESHMEM_ELEMENT_INT32 = 4,
  MOESHMEM_ELEMENT_FLOAT32 = 5,
  MOESHMEM_ELEMENT_INT64 = 6
};

/* One of a batch's arrays. The masked layout splits the rows into [local experts][expert_rows]. */
typedef struct moeshmem_array {
  size_t size;
  int64_t element;
  int64_t dimensions;
  int64_t shape[3];
  int64_t strides[3]; /* in elements */
} moeshmem_array;

/* The caller's own arrays for a compact batch, with the batch's strides. NULL ones are left out. */
typedef struct moeshmem_destination {
  size_t size;
  int64_t capacity;
  void* rows;
  void* scales;
  int32_t* ids;
  float* weights;
  int32_t* sources;
} moeshmem_destination;

/* The caller's arrays for a batch in the external layout. NULL ones are left out. Without rows,
 * only totals and routing are filled. `go doc ./dispatch Arrangement` has the contents of each. */
typedef struct moeshmem_arrangement {
  size_t size;
  int64_t capacity; /* rows in the next four arrays */
  void* rows;       /* aligned to 16 bytes */
  void* scales;
  int64_t* ids;   /* [capacity][top_k] local experts, unless by_expert */
  float* weights; /* [capacity][top_k], or [capacity] if by_expert */
  int32_t* map;   /* [map_tokens][2 + top_k], which by_expert needs */
  int64_t map_tokens;
  int32_t* totals;           /* [pes + 3 * local experts] */
  moeshmem_routing* routing; /* as for moeshmem_save_routing */
  const void* token_ids;     /* the dispatch's ids, which order the combine's sums as DeepEP's */
  int64_t wide_token_ids;
  int64_t by_expert;
  int64_t alignment; /* of each expert's first row: 1 by default */
  int64_t zero_padding;
  int64_t column_major; /* a column of scales has capacity words, rounded up to 4 */
  int64_t rank_stride;
  int64_t* saved_ids; /* gets a copy of token_ids */
} moeshmem_arrangement;

/* What a combine sends, if not just the batch's own results. */
typedef struct moeshmem_results {
  size_t size;
  int64_t count;            /* rows in the two arrays: at least up to the last that is used */
  const void* rows;         /* [count][hidden] BF16, in place of the batch's */
  int64_t combines_weights; /* by rank, on every PE or none: sum these weights too */
  const float* weights;     /* [count][top_k], or [map_tokens][top_k] with a map */
  const int32_t* map;       /* from moeshmem_arrange, if the rows are by expert */
  int64_t map_tokens;
  int64_t scattered; /* when tiled: the results are at their return addresses */
  /* When tiled, masked or flexible: the experts may still be running, and a tile's results are
   * written once its done counter has reached this. With 0 all are written before the call. */
  int64_t threshold;
  /* Counters in place of those of batch->tiles, which the caller zeroes each step. Each covers
   * done_rows rows: [local experts][expert_rows / done_rows], or when tiled [capacity / done_rows],
   * rounded up. On a GPU, give the combine another stream than the experts'. */
  const uint32_t* done;
  int64_t done_count;
  int64_t done_rows;
} moeshmem_results;

typedef struct moeshmem_output {
  size_t size;
  void* rows;           /* [tokens][hidden] BF16, on a GPU aligned to 16 bytes */
  const float* weights; /* [tokens][top_k], by expert: applied in place of the dispatch's */
  float* weight_sums;   /* [tokens][top_k], with combines_weights */
  /* [tokens][top_k], by expert: the dispatch's ids as they are now. An entry whose id has become
   * negative is skipped. */
  const void* ids;
  int64_t wide_ids;
  const void* bias; /* [tokens][hidden] BF16, aligned as rows: the sums start from these two */
  const void* second_bias;
  int64_t float32_output; /* rows is float, and is not rounded */
} moeshmem_output;

/* What experts that run beside a tiled exchange should allow for. */
typedef struct moeshmem_overlap {
  size_t size;
  int64_t workgroups; /* the multiprocessors that its kernels take meanwhile, or 0 on the CPU */
  int64_t signals;    /* done counters pay here. If not, scatter and leave the threshold 0 */
  int64_t returning;  /* the workgroups that stay to await the signals of scattered results */
} moeshmem_overlap;

/* Needs no PE. Before the job starts, uses_packets = 1 gives a bound. */
moeshmem_status moeshmem_plan(const moeshmem_exchange_config* config, int64_t rank, int64_t pes,
                              int64_t uses_packets, moeshmem_exchange_plan* plan);
/* The same for several machines, the smallest of which has per_machine PEs. 1 gives a bound. */
moeshmem_status moeshmem_plan_across(const moeshmem_exchange_config* config, int64_t rank,
                                     int64_t pes, int64_t per_machine,
                                     moeshmem_exchange_plan* plan);
/* Collective. It fails on every PE or on none. */
moeshmem_status moeshmem_exchange_open(moeshmem_pe pe, const moeshmem_exchange_config* config,
                                       moeshmem_exchange* exchange);
/* In the external or the flexible layout, gives another shape that shares the exchange's lanes and
 * memory, and ends with it. It involves no other PE and no device. One that does not fit gives
 * MOESHMEM_HEAP_FULL. */
moeshmem_status moeshmem_exchange_reshape(moeshmem_exchange exchange,
                                          const moeshmem_exchange_config* config,
                                          moeshmem_exchange* shape);
/* Gives the largest max_tokens, up to the config's own, with which that shape would fit, or 0. */
moeshmem_status moeshmem_exchange_most_tokens(moeshmem_exchange exchange,
                                              const moeshmem_exchange_config* config,
                                              int64_t* tokens);
/* Describes an array of the exchange's batches. `name` is its field in moeshmem_batch, such as
 * "scales". One that this exchange does not have gives MOESHMEM_INVALID. */
moeshmem_status moeshmem_exchange_array(moeshmem_exchange exchange, const char* name,
                                        moeshmem_array* array);
/* The exchange's work must be done. It waits for no other PE, and the heap's memory is reused once
 * all have closed. Twice is harmless. */
moeshmem_status moeshmem_exchange_close(moeshmem_exchange exchange);

/* On a GPU each of the calls with a stream queues a kernel and returns, and can be captured in a
 * graph. Every PE makes these six, even with no tokens. Tokens or results that are refused fail the
 * batch on every PE. `into` and `results` may be NULL. */
moeshmem_status moeshmem_dispatch(moeshmem_exchange exchange, moeshmem_stream stream,
                                  const moeshmem_tokens* tokens, moeshmem_batch* batch);
moeshmem_status moeshmem_dispatch_send(moeshmem_exchange exchange, moeshmem_stream stream,
                                       const moeshmem_tokens* tokens, moeshmem_batch* batch);
moeshmem_status moeshmem_dispatch_receive(moeshmem_exchange exchange, moeshmem_stream stream,
                                          const moeshmem_batch* batch,
                                          const moeshmem_destination* into);
moeshmem_status moeshmem_combine(moeshmem_exchange exchange, moeshmem_stream stream,
                                 const moeshmem_batch* batch, const moeshmem_results* results,
                                 const moeshmem_output* out);
moeshmem_status moeshmem_combine_send(moeshmem_exchange exchange, moeshmem_stream stream,
                                      const moeshmem_batch* batch, const moeshmem_results* results);
moeshmem_status moeshmem_combine_receive(moeshmem_exchange exchange, moeshmem_stream stream,
                                         const moeshmem_batch* batch, const moeshmem_output* out);

/* Collective. After a combine, lets the batch's results be written and combined again. */
moeshmem_status moeshmem_reopen(moeshmem_exchange exchange, moeshmem_stream stream,
                                const moeshmem_batch* batch);
/* The memory that the routing of so many tokens needs. */
moeshmem_status moeshmem_routing_bytes(moeshmem_exchange exchange, int64_t tokens, int64_t* bytes);
/* Saves a received batch's routing, so that it outlives the lane's next dispatch. */
moeshmem_status moeshmem_save_routing(moeshmem_exchange exchange, moeshmem_stream stream,
                                      const moeshmem_batch* batch, moeshmem_routing* routing);
/* Copies a received batch in the external layout to the caller's arrays. To combine it, resume the
 * routing. */
moeshmem_status moeshmem_arrange(moeshmem_exchange exchange, moeshmem_stream stream,
                                 const moeshmem_batch* batch,
                                 const moeshmem_arrangement* arrangement);
/* Collective. Releases the lane's batch, and gives one that has only results, ready to combine. */
moeshmem_status moeshmem_resume(moeshmem_exchange exchange, moeshmem_stream stream,
                                const moeshmem_routing* routing, int64_t lane,
                                moeshmem_batch* batch);

enum {
  MOESHMEM_CALL_DISPATCH = 0,
  MOESHMEM_CALL_DISPATCH_SEND = 1,
  MOESHMEM_CALL_DISPATCH_RECEIVE = 2,
  MOESHMEM_CALL_COMBINE = 3,
  MOESHMEM_CALL_COMBINE_SEND = 4,
  MOESHMEM_CALL_COMBINE_RECEIVE = 5,
  MOESHMEM_CALL_REOPEN = 6,
  MOESHMEM_CALL_RESUME = 7
};
/* Takes this PE's turn for a call whose arguments the caller has found unusable, as the library
 * does for those that it refuses. `lane` is -1 if it is unknown: with several lanes, a dispatch or
 * resume then breaks the exchange. */
moeshmem_status moeshmem_exchange_refuse(moeshmem_exchange exchange, moeshmem_stream stream,
                                         int64_t call, int64_t lane);

/* Has the exchange's later kernels act as under the PE's fail_stream, for good. */
moeshmem_status moeshmem_exchange_fail_stream(moeshmem_exchange exchange);
/* Bounds the later kernels of this PE in place of the default, which 0 brings back. */
moeshmem_status moeshmem_limit_workgroups(moeshmem_exchange exchange, int64_t workgroups);
/* Describes the overlap under the present limit. It involves no other PE and no device. */
moeshmem_status moeshmem_exchange_overlap(moeshmem_exchange exchange, moeshmem_overlap* overlap);

/* Collective among the survivors of moeshmem_pe_mask, once their streams are idle. Batches and
 * saved routings are lost, and graphs stay valid. */
moeshmem_status moeshmem_exchange_recover(moeshmem_exchange exchange);
/* How many of this PE's tokens have lost an expert to a masked PE, in the work that has finished.
 */
moeshmem_status moeshmem_exchange_dropped(moeshmem_exchange exchange, uint64_t* tokens);
/* The tokens that a lane of an elastic exchange has combined without some expert, in the work that
 * has finished since the last call. It waits for none. Both arrays have room for max_tokens, and
 * get `count` entries. Bit k of choices[i] says that tokens[i] lacks its k-th choice. */
moeshmem_status moeshmem_exchange_losses(moeshmem_exchange exchange, int64_t lane, int32_t* tokens,
                                         uint32_t* choices, int64_t* count);
/* Behind the stream's work, sets a word in the PE's memory for each PE: 1 if an elastic exchange
 * goes on without it. */
moeshmem_status moeshmem_exchange_copy_mask(moeshmem_exchange exchange, moeshmem_stream stream,
                                            int32_t* masked);

/* The first error that a finished kernel has reported since the last check. It waits for none. */
moeshmem_status moeshmem_exchange_check(moeshmem_exchange exchange);
/* Waits for the work on the stream, and checks. */
moeshmem_status moeshmem_exchange_wait(moeshmem_exchange exchange, moeshmem_stream stream);

#ifdef __cplusplus
}
#endif
#endif
