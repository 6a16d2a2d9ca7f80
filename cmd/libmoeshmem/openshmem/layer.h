// What the files of the OpenSHMEM layer share. The layer is C over libmoeshmem's public calls,
// because a call into Go takes longer than a short put. A parameter named `call` is the name of the
// program's call, for messages.
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(default)
#include "../include/moeshmem_shmem.h"
#include "include/shmem.h"
#pragma GCC visibility pop

enum { MAX_PES = 256, MAX_TEAMS = 256 };

// ---- job.c ----

// The layer's own symmetric memory.
struct control {
  long syncs[MAX_TEAMS][SHMEM_SYNC_SIZE];  // a pSync for each team
  uint64_t exit;                           // not 0 once some PE has ended the job
};

extern struct job {
  moeshmem_pe pe;
  moeshmem_context context;
  int me, pes;  // pes is 0 outside shmem_init and shmem_finalize
  int first_near, near_pes;
  // On one machine, loads and stores do the work. Across machines every call to another PE goes to
  // the library, whose waits drive the network, and whose puts wake those waits.
  bool direct;
  // Packets take longer than stores, and a core for the proxy, so MOESHMEM_SDMA must ask for them.
  bool packets;
  struct control* control;
} job;

static inline bool is_near(int pe) {
  return pe >= job.first_near && pe < job.first_near + job.near_pes;
}

// Prints the message, and ends every PE.
_Noreturn void fail(const char* call, const char* format, ...)
    __attribute__((format(printf, 2, 3), cold));
// Fails with the library's message, unless the status is MOESHMEM_OK.
void check(const char* call, moeshmem_status status);
void check_started(const char* call);

// ---- globals.c ----

// Returns how much of the heap the program's global variables need.
size_t find_globals(void);
// Moves them to so many zeros of the heap, and leaves their addresses as they are.
void share_globals(const char* call, char* zeros);
// Returns where the heap has these bytes, or NULL if they are not global variables.
char* global_in_heap(const void* address, size_t bytes);
// Says whether the bytes are the program's read-only data, which is the same on every PE.
bool is_constant(const void* address, size_t bytes);

// ---- memory.c and allocate.c ----

enum { VIEW_ALIGNMENT = 1 << 30 };

// Returns the size of a heap from which the program can allocate so many bytes.
size_t heap_size(size_t requested);
void open_heap(const char* call);
void close_heap(void);
void forget_blocks(void);
// Returns the library's address for the bytes, or NULL if they are not symmetric.
char* in_heap(const void* address, size_t bytes);
// Like in_heap, but fails if they are not, and then calls them `name`.
char* symmetric(const char* call, const char* name, const void* address, size_t bytes);
// Like symmetric, for `count` aligned words of `size` bytes.
char* symmetric_words(const char* call, const char* name, const void* address, size_t count,
                      size_t size);
// Returns where the program finds a near PE's copy of what the library has at `own`.
char* on_peer(char* own, int pe);
// Multiplies, and fails if no memory is that long.
size_t bytes_of(const char* call, size_t count, size_t size);

// ---- transfer.c and atomic.c. PEs have the job's own numbers. ----

enum completion { BLOCKING, NONBLOCKING };

void put(const char* call, void* dest, const void* source, size_t bytes, int pe, enum completion);
void get(const char* call, void* dest, const void* source, size_t bytes, int pe, enum completion);
void get_strided(const char* call, void* dest, const void* source, ptrdiff_t dst, ptrdiff_t sst,
                 size_t count, size_t size, int pe, enum completion);
// Whoever sees the signal sees this PE's earlier blocking puts to that PE.
void send_signal(const char* call, uint64_t* word, uint64_t value, int op, int pe);
// Checks the status of a call that the library may still be carrying out, and has the next quiet
// wait for it.
void started(const char* call, moeshmem_status status);
void quiet(const char* call);

// PLAIN defines shmem_NAME, and BOTH shmem_ctx_NAME too. The body sees the job's number in `pe`.
#define PLAIN(RESULT, NAME, BODY, ...) \
  RESULT shmem_##NAME(__VA_ARGS__) {   \
    check_pe(__func__, pe);            \
    BODY;                              \
  }
#define BOTH(RESULT, NAME, BODY, ...)                     \
  RESULT shmem_##NAME(__VA_ARGS__) {                      \
    check_pe(__func__, pe);                               \
    BODY;                                                 \
  }                                                       \
  RESULT shmem_ctx_##NAME(shmem_ctx_t ctx, __VA_ARGS__) { \
    pe = context_pe(__func__, ctx, pe);                   \
    BODY;                                                 \
  }

// ---- wait.c ----

// Waits until a symmetric unsigned word is not 0. `from` is the PE that will change it.
void await_nonzero(const char* call, void* word, size_t size, int from);

// ---- team.c ----

// The PEs of a collective call: a team, or an active set.
struct members {
  int start, stride, size;
  int rank;    // this PE's
  long* sync;  // this PE's pSync
  // For a team, the row of control.syncs that each member uses. For an active set, NULL.
  const uint8_t* rows;
};

static inline int member(const struct members* all, int rank) {
  return all->start + rank * all->stride;
}

void open_teams(void);
void check_pe(const char* call, int pe);
// Returns the job's number for a PE of the context's team.
int context_pe(const char* call, shmem_ctx_t ctx, int pe);
// Returns NULL for SHMEM_TEAM_INVALID.
const struct members* team_members(const char* call, shmem_team_t team);
struct members active_set(const char* call, int start, int log_stride, int size, long* sync);

// ---- sync.c ----

// Waits for every member. A barrier first completes this PE's puts and gets.
void synchronize(const char* call, const struct members* all);
void barrier(const char* call, const struct members* all);
// Gives every member each member's value, by rank.
void gather_values(const char* call, const struct members* all, long mine, long values[MAX_PES]);
