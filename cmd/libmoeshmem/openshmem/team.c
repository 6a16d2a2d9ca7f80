// Teams, active sets and contexts. A team's handle is its row of the table plus 1. A context only
// renumbers PEs, so its handle is its team's plus 1.

#include <string.h>

#include "layer.h"

static struct team {
  bool taken;
  struct members members;
  shmem_team_config_t config;
  uint8_t rows[MAX_PES];
} teams[MAX_TEAMS];
_Static_assert(MAX_TEAMS <= UINT8_MAX + 1, "a row's number is a byte");

enum { WORLD_ROW, SHARED_ROW, NO_ROW = -1 };

// Returns the rank of a PE, or -1.
static int rank_of(int pe, int start, int stride, int size) {
  const int rank = (pe - start) / stride;
  return rank >= 0 && rank < size && start + rank * stride == pe ? rank : -1;
}

static struct team* fill(int row, int start, int stride, int size) {
  struct team* team = &teams[row];
  team->members = (struct members){
      start,     stride, size, rank_of(job.me, start, stride, size), job.control->syncs[row],
      team->rows};
  team->config.num_contexts = 0;
  return team;
}

void open_teams(void) {
  for (int row = 0; row < MAX_TEAMS; row++) teams[row].taken = row <= SHARED_ROW;
  memset(fill(WORLD_ROW, 0, 1, job.pes)->rows, WORLD_ROW, MAX_PES);
  memset(fill(SHARED_ROW, job.first_near, 1, job.near_pes)->rows, SHARED_ROW, MAX_PES);
}

static struct team* find(const char* call, shmem_team_t handle) {
  const uintptr_t row = (uintptr_t)handle - 1;
  check_started(call);
  if (handle == SHMEM_TEAM_INVALID) return NULL;
  if (row >= MAX_TEAMS || !teams[row].taken)
    fail(call, "team %p was destroyed or never made: give one from a split", (void*)handle);
  return &teams[row];
}

const struct members* team_members(const char* call, shmem_team_t handle) {
  const struct team* team = find(call, handle);
  return team ? &team->members : NULL;
}

static bool fits(int64_t start, int64_t stride, int size, int within) {
  const int64_t last = start + stride * (size - 1LL);
  return size >= 1 && (stride || size == 1) && start >= 0 && start < within && last >= 0 &&
         last < within;
}

struct members active_set(const char* call, int start, int log_stride, int size, long* sync) {
  symmetric_words(call, "pSync", sync, SHMEM_SYNC_SIZE, sizeof *sync);
  const int stride = log_stride >= 0 && log_stride < 31 ? 1 << log_stride : 0;
  const int rank =
      stride && fits(start, stride, size, job.pes) ? rank_of(job.me, start, stride, size) : -1;
  if (rank < 0)
    fail(call,
         "PE_start is %d, logPE_stride %d and PE_size %d: give a set within PEs 0 to %d that has "
         "this PE",
         start, log_stride, size, job.pes - 1);
  return (struct members){start, stride, size, rank, sync, NULL};
}

// ---- Queries ----

int shmem_team_my_pe(shmem_team_t team) {
  const struct members* all = team_members(__func__, team);
  return all ? all->rank : -1;
}

int shmem_team_n_pes(shmem_team_t team) {
  const struct members* all = team_members(__func__, team);
  return all ? all->size : -1;
}

int shmem_team_get_config(shmem_team_t handle, long config_mask, shmem_team_config_t* config) {
  const struct team* team = find(__func__, handle);
  if (!team || (config_mask && !config)) return 1;
  if (config_mask & SHMEM_TEAM_NUM_CONTEXTS) config->num_contexts = team->config.num_contexts;
  return 0;
}

int shmem_team_translate_pe(shmem_team_t src_team, int src_pe, shmem_team_t dest_team) {
  const struct members *from = team_members(__func__, src_team),
                       *to = team_members(__func__, dest_team);
  if (!from || !to || src_pe < 0 || src_pe >= from->size) return -1;
  return rank_of(member(from, src_pe), to->start, to->stride, to->size);
}

void* shmem_team_ptr(shmem_team_t team, const void* dest, int pe) {
  return shmem_ptr(dest, shmem_team_translate_pe(team, pe, SHMEM_TEAM_WORLD));
}

// ---- Splits ----

// Each member takes a row of its own choice, so threads that split other teams need not agree.
static int take_row(void) {
  for (int row = 0; row < MAX_TEAMS; row++) {
    // Pairs with the store in free_row.
    if (!__atomic_exchange_n(&teams[row].taken, true, __ATOMIC_ACQUIRE)) return row;
  }
  return NO_ROW;
}

static void free_row(struct team* team) {
  __atomic_store_n(&team->taken, false, __ATOMIC_RELEASE);  // pairs with the exchange in take_row
}

// All of the parent call this, and each may name another team. It fails on all of them or on none.
static int split(const char* call, const struct members* parent, int start, int stride, int size,
                 const shmem_team_config_t* config, long mask, shmem_team_t* made) {
  if (size == 1) stride = 1;
  const bool joins = rank_of(parent->rank, start, stride, size) >= 0;
  const int row = joins ? take_row() : WORLD_ROW;
  long rows[MAX_PES];
  gather_values(call, parent, row, rows);
  for (int rank = 0; rank < parent->size; rank++) {
    if (rows[rank] != NO_ROW) continue;
    if (joins && row != NO_ROW) free_row(&teams[row]);
    return 1;
  }
  if (!joins) return 0;
  struct team* team = fill(row, member(parent, start), parent->stride * stride, size);
  for (int rank = 0; rank < size; rank++) team->rows[rank] = rows[start + rank * stride];
  if (config && mask & SHMEM_TEAM_NUM_CONTEXTS) team->config = *config;
  *made = (shmem_team_t)(uintptr_t)(row + 1);
  return 0;
}

int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size,
                             const shmem_team_config_t* config, long config_mask,
                             shmem_team_t* new_team) {
  const struct members* parent = team_members(__func__, parent_team);
  *new_team = SHMEM_TEAM_INVALID;
  if (!parent || !fits(start, stride, size, parent->size)) return 1;
  return split(__func__, parent, start, stride, size, config, config_mask, new_team);
}

int shmem_team_split_2d(shmem_team_t parent_team, int xrange,
                        const shmem_team_config_t* xaxis_config, long xaxis_mask,
                        shmem_team_t* xaxis_team, const shmem_team_config_t* yaxis_config,
                        long yaxis_mask, shmem_team_t* yaxis_team) {
  const struct members* parent = team_members(__func__, parent_team);
  *xaxis_team = *yaxis_team = SHMEM_TEAM_INVALID;
  if (!parent || xrange < 1) return 1;
  if (xrange > parent->size) xrange = parent->size;
  const int x = parent->rank % xrange, first = parent->rank - x, left = parent->size - first;
  const int width = left < xrange ? left : xrange,
            height = (parent->size - x + xrange - 1) / xrange;
  if (split(__func__, parent, first, 1, width, xaxis_config, xaxis_mask, xaxis_team)) return 1;
  if (!split(__func__, parent, x, xrange, height, yaxis_config, yaxis_mask, yaxis_team)) return 0;
  shmem_team_destroy(*xaxis_team);
  *xaxis_team = SHMEM_TEAM_INVALID;
  return 1;
}

// This PE has taken every signal of the team's barriers, so the row is free at once.
void shmem_team_destroy(shmem_team_t handle) {
  struct team* team = find(__func__, handle);
  if (!team) return;
  if (team <= &teams[SHARED_ROW])
    fail(__func__,
         "SHMEM_TEAM_WORLD and SHMEM_TEAM_SHARED cannot be destroyed: give a team from a split");
  quiet(__func__);
  free_row(team);
}

// ---- Contexts ----

static shmem_team_t team_of(shmem_ctx_t ctx) {
  if (ctx == SHMEM_CTX_INVALID) return SHMEM_TEAM_INVALID;
  return ctx == SHMEM_CTX_DEFAULT ? SHMEM_TEAM_WORLD : (shmem_team_t)((uintptr_t)ctx - 1);
}

int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t* ctx) {
  (void)options;
  *ctx = find(__func__, team) ? (shmem_ctx_t)((uintptr_t)team + 1) : SHMEM_CTX_INVALID;
  return *ctx == SHMEM_CTX_INVALID;
}

int shmem_ctx_create(long options, shmem_ctx_t* ctx) {
  return shmem_team_create_ctx(SHMEM_TEAM_WORLD, options, ctx);
}

int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t* team) {
  *team = team_of(ctx);
  return *team == SHMEM_TEAM_INVALID;
}

void shmem_ctx_destroy(shmem_ctx_t ctx) { shmem_ctx_quiet(ctx); }

void check_pe(const char* call, int pe) {
  if (pe >= 0 && pe < job.pes) return;
  check_started(call);
  fail(call, "there is no PE %d: use 0 to %d", pe, job.pes - 1);
}

int context_pe(const char* call, shmem_ctx_t ctx, int pe) {
  const struct members* all = team_members(call, team_of(ctx));
  if (!all) fail(call, "ctx is SHMEM_CTX_INVALID: check what shmem_ctx_create returned");
  if (pe < 0 || pe >= all->size)
    fail(call, "the context's team has no PE %d: use 0 to %d", pe, all->size - 1);
  return member(all, pe);
}
