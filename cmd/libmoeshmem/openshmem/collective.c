// Collectives that move and reduce data. Each begins with a synchronization, after which every
// member's buffers are ready, and ends with a barrier, after which they are free. Each returns
// non-zero for SHMEM_TEAM_INVALID, which reaches it as NULL.

#include <stdlib.h>
#include <string.h>

#include "layer.h"

// The typed calls are many, so they must stay short.
#define SHARED __attribute__((noinline)) static

static void check_dest(const char* call, const void* dest, size_t bytes) {
  if (bytes) symmetric(call, "dest", dest, bytes);
}

// Members begin with different peers, so that they do not all read one at once.
static int in_turn(const struct members* all, int step) { return (all->rank + step) % all->size; }

SHARED int broadcast(const char* call, const struct members* all, void* dest, const void* source,
                     size_t count, size_t size, int root) {
  if (!all) return 1;
  if (root < 0 || root >= all->size) fail(call, "PE_root is %d: use 0 to %d", root, all->size - 1);
  const size_t bytes = bytes_of(call, count, size);
  check_dest(call, dest, bytes);
  synchronize(call, all);
  // The root of a team gets the data too, and that of an active set does not.
  if (all->rank != root || (all->rows && dest != source))
    get(call, dest, source, bytes, member(all, root), BLOCKING);
  barrier(call, all);
  return 0;
}

// Across machines the gets overlap. On one, the PE would only wait for its proxy.
static enum completion overlapped(void) { return job.direct ? BLOCKING : NONBLOCKING; }

SHARED int collect(const char* call, const struct members* all, void* dest, const void* source,
                   size_t count, size_t size, bool counts_differ) {
  if (!all) return 1;
  long lengths[MAX_PES];
  const size_t mine = bytes_of(call, count, size);
  if (counts_differ) gather_values(call, all, mine, lengths);
  size_t total = 0, own_part = 0;
  for (int rank = 0; rank < all->size; rank++) {
    if (!counts_differ) lengths[rank] = mine;
    if (rank == all->rank) own_part = total;
    check_dest(call, dest, total += lengths[rank]);
  }
  // Members read each other's source at their own address for it, so MPI's way of gathering in
  // place would give wrong data.
  const uintptr_t from = (uintptr_t)source, to = (uintptr_t)dest;
  if (mine && own_part && from == to + own_part)
    fail(call, "source at %p is this PE's part of dest at %p: give separate arrays", source, dest);
  // A source that overlaps dest in any other way must stay as it is until all have read it.
  char* parts = mine && from < to + total && to < from + mine ? malloc(total) : dest;
  if (total && !parts)
    fail(call, "source overlaps dest, and a copy of %zu bytes does not fit", total);
  if (!counts_differ) synchronize(call, all);
  size_t at = 0;
  for (int rank = 0; rank < all->size; rank++) {
    const size_t bytes = lengths[rank];
    get(call, parts + at, source, bytes, member(all, rank), overlapped());
    at += bytes;
  }
  barrier(call, all);
  if (parts != dest) {
    memcpy(dest, parts, total);
    free(parts);
  }
  return 0;
}

SHARED int all_to_all(const char* call, const struct members* all, void* dest, const void* source,
                      ptrdiff_t dst, ptrdiff_t sst, size_t count, size_t size) {
  if (!all) return 1;
  if (dst < 1 || sst < 1)
    fail(call, "dst is %td and sst is %td: give strides of 1 or more", dst, sst);
  const size_t bytes = bytes_of(call, count, size);
  const size_t dest_block = bytes_of(call, dst, bytes), source_block = bytes_of(call, sst, bytes);
  if (count) check_dest(call, dest, bytes_of(call, all->size, dest_block) - (dst - 1) * size);
  if (count && dest == source && all->size > 1)
    fail(call, "dest and source are both %p: give separate arrays", dest);
  synchronize(call, all);
  for (int step = 0; step < all->size; step++) {
    const int rank = in_turn(all, step);
    get_strided(call, (char*)dest + rank * dest_block,
                (const char*)source + all->rank * source_block, dst, sst, count, size,
                member(all, rank), overlapped());
  }
  barrier(call, all);
  return 0;
}

typedef void combine_fn(void* restrict totals, const void* restrict terms, size_t count);

// Each member reduces one share of the elements, in rank order, and puts it to all. So all get the
// same bits. No other member reads that share, so dest may be source.
SHARED int reduce(const char* call, const struct members* all, void* dest, const void* source,
                  size_t count, size_t size, combine_fn* combine) {
  enum { CHUNK_BYTES = 16 << 10 };
  if (!all) return 1;
  const size_t total = bytes_of(call, count, size);
  const size_t share = (count + all->size - 1) / all->size * size;
  const size_t end = (all->rank + 1) * share < total ? (all->rank + 1) * share : total;
  check_dest(call, dest, total);
  if (total && !is_constant(source, total)) symmetric(call, "source", source, total);
  synchronize(call, all);
  for (size_t at = all->rank * share; at < end; at += CHUNK_BYTES) {
    _Alignas(64) char totals[CHUNK_BYTES], terms[CHUNK_BYTES];
    const size_t bytes = end - at < CHUNK_BYTES ? end - at : CHUNK_BYTES;
    for (int rank = 0; rank < all->size; rank++) {
      get(call, rank ? terms : totals, (const char*)source + at, bytes, member(all, rank),
          BLOCKING);
      if (rank) combine(totals, terms, bytes / size);
    }
    for (int step = 0; step < all->size; step++)
      put(call, (char*)dest + at, totals, bytes, member(all, in_turn(all, step)), BLOCKING);
  }
  barrier(call, all);
  return 0;
}

// The first two arguments of the functions above, for a team and for an active set.
#define ON_TEAM __func__, team_members(__func__, team)
#define ON_SET \
  __func__, (struct members[]) { active_set(__func__, PE_start, logPE_stride, PE_size, pSync) }

#define COLLECTIVES(PREFIX, SUFFIX, T, SIZE)                                                 \
  int PREFIX##broadcast##SUFFIX(shmem_team_t team, T* dest, const T* source, size_t nelems,  \
                                int PE_root) {                                               \
    return broadcast(ON_TEAM, dest, source, nelems, SIZE, PE_root);                          \
  }                                                                                          \
  int PREFIX##collect##SUFFIX(shmem_team_t team, T* dest, const T* source, size_t nelems) {  \
    return collect(ON_TEAM, dest, source, nelems, SIZE, true);                               \
  }                                                                                          \
  int PREFIX##fcollect##SUFFIX(shmem_team_t team, T* dest, const T* source, size_t nelems) { \
    return collect(ON_TEAM, dest, source, nelems, SIZE, false);                              \
  }                                                                                          \
  int PREFIX##alltoall##SUFFIX(shmem_team_t team, T* dest, const T* source, size_t nelems) { \
    return all_to_all(ON_TEAM, dest, source, 1, 1, nelems, SIZE);                            \
  }                                                                                          \
  int PREFIX##alltoalls##SUFFIX(shmem_team_t team, T* dest, const T* source, ptrdiff_t dst,  \
                                ptrdiff_t sst, size_t nelems) {                              \
    return all_to_all(ON_TEAM, dest, source, dst, sst, nelems, SIZE);                        \
  }
#define TYPED_COLLECTIVES(NAME, T, A) COLLECTIVES(shmem_##NAME##_, , T, sizeof(T))

MOESHMEM_ELEMENTS(TYPED_COLLECTIVES, )
COLLECTIVES(shmem_, mem, void, 1)

#define OLD_COLLECTIVES(BITS)                                                                   \
  void shmem_broadcast##BITS(void* dest, const void* source, size_t nelems, int PE_root,        \
                             MOESHMEM_ACTIVE_SET, long* pSync) {                                \
    broadcast(ON_SET, dest, source, nelems, BITS / 8, PE_root);                                 \
  }                                                                                             \
  void shmem_collect##BITS(void* dest, const void* source, size_t nelems, MOESHMEM_ACTIVE_SET,  \
                           long* pSync) {                                                       \
    collect(ON_SET, dest, source, nelems, BITS / 8, true);                                      \
  }                                                                                             \
  void shmem_fcollect##BITS(void* dest, const void* source, size_t nelems, MOESHMEM_ACTIVE_SET, \
                            long* pSync) {                                                      \
    collect(ON_SET, dest, source, nelems, BITS / 8, false);                                     \
  }                                                                                             \
  void shmem_alltoall##BITS(void* dest, const void* source, size_t nelems, MOESHMEM_ACTIVE_SET, \
                            long* pSync) {                                                      \
    all_to_all(ON_SET, dest, source, 1, 1, nelems, BITS / 8);                                   \
  }                                                                                             \
  void shmem_alltoalls##BITS(void* dest, const void* source, ptrdiff_t dst, ptrdiff_t sst,      \
                             size_t nelems, MOESHMEM_ACTIVE_SET, long* pSync) {                 \
    all_to_all(ON_SET, dest, source, dst, sst, nelems, BITS / 8);                               \
  }

OLD_COLLECTIVES(32)
OLD_COLLECTIVES(64)

#define COMBINE_and(a, b) ((a) & (b))
#define COMBINE_or(a, b) ((a) | (b))
#define COMBINE_xor(a, b) ((a) ^ (b))
#define COMBINE_max(a, b) ((a) < (b) ? (b) : (a))
#define COMBINE_min(a, b) ((b) < (a) ? (b) : (a))
#define COMBINE_sum(a, b) ((a) + (b))
#define COMBINE_prod(a, b) ((a) * (b))

#define REDUCTION(NAME, T, OP)                                                                 \
  static void NAME##OP(void* restrict totals, const void* restrict terms, size_t count) {      \
    T* a = totals;                                                                             \
    const T* b = terms;                                                                        \
    for (size_t i = 0; i < count; i++) a[i] = COMBINE##OP(a[i], b[i]);                         \
  }                                                                                            \
  int shmem_##NAME##OP##_reduce(shmem_team_t team, T* dest, const T* source, size_t nreduce) { \
    return reduce(ON_TEAM, dest, source, nreduce, sizeof(T), NAME##OP);                        \
  }                                                                                            \
  void shmem_##NAME##OP##_to_all(T* dest, const T* source, int nreduce, MOESHMEM_ACTIVE_SET,   \
                                 T* pWrk, long* pSync) {                                       \
    (void)pWrk;                                                                                \
    if (nreduce < 0) fail(__func__, "nreduce is %d: give 0 or more", nreduce);                 \
    reduce(ON_SET, dest, source, nreduce, sizeof(T), NAME##OP);                                \
  }

MOESHMEM_REDUCTIONS(REDUCTION)
