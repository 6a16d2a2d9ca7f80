// Barriers. Each team and active set has words of its own, so threads can be in several at once,
// which the library's team barriers do not allow.

#include "layer.h"

// A pSync has a word for each round of a barrier, and then the member's value in gather_values.
enum { ROUNDS = 8, VALUE = ROUNDS };
_Static_assert(1 << ROUNDS >= MAX_PES && VALUE < SHMEM_SYNC_SIZE, "a pSync is long enough");

// Returns this PE's address for a member's pSync.
static long* sync_of(const struct members* all, int rank) {
  return all->rows ? job.control->syncs[all->rows[rank]] : all->sync;
}

// A dissemination barrier: in round r a member signals the one 2^r ranks on. Each word has one
// sender, and its owner takes each signal away, so an early signal of the next barrier is kept.
void synchronize(const char* call, const struct members* all) {
  for (int round = 0, distance = 1; distance < all->size; round++, distance *= 2) {
    const int to = (all->rank + distance) % all->size;
    const int from = (all->rank - distance + all->size) % all->size;
    send_signal(call, (uint64_t*)sync_of(all, to) + round, 1, SHMEM_SIGNAL_ADD, member(all, to));
    await_nonzero(call, all->sync + round, sizeof(long), member(all, from));
    __atomic_fetch_sub(all->sync + round, 1,
                       __ATOMIC_ACQ_REL);  // pairs with the add in send_signal
  }
}

void barrier(const char* call, const struct members* all) {
  quiet(call);
  synchronize(call, all);
}

void gather_values(const char* call, const struct members* all, long mine, long values[MAX_PES]) {
  all->sync[VALUE] = mine;
  synchronize(call, all);
  for (int rank = 0; rank < all->size; rank++)
    get(call, &values[rank], sync_of(all, rank) + VALUE, sizeof mine, member(all, rank), BLOCKING);
  synchronize(call, all);
  all->sync[VALUE] = SHMEM_SYNC_VALUE;
}

void shmem_barrier_all(void) { barrier(__func__, team_members(__func__, SHMEM_TEAM_WORLD)); }
void shmem_sync_all(void) { synchronize(__func__, team_members(__func__, SHMEM_TEAM_WORLD)); }

int shmem_team_sync(shmem_team_t team) {
  const struct members* all = team_members(__func__, team);
  if (all) synchronize(__func__, all);
  return !all;
}

void shmem_barrier(MOESHMEM_ACTIVE_SET, long* pSync) {
  const struct members all = active_set(__func__, PE_start, logPE_stride, PE_size, pSync);
  barrier(__func__, &all);
}

// The parentheses keep the generic macro of this name from expanding.
void(shmem_sync)(MOESHMEM_ACTIVE_SET, long* pSync) {
  const struct members all = active_set(__func__, PE_start, logPE_stride, PE_size, pSync);
  synchronize(__func__, &all);
}
