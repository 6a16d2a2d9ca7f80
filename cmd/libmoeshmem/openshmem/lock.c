// Locks, as the queue of Mellor-Crummey and Scott: PEs get a lock in the order in which they asked,
// and each waits on its own memory.

#include "layer.h"

// What a lock's long holds. A PE is stored as its number plus 1, so 0 is nobody.
struct lock {
  uint32_t last;     // on PE 0 only: the end of the queue
  uint16_t next;     // the PE behind this one
  uint16_t granted;  // set by the PE before this one
};
_Static_assert(sizeof(struct lock) == sizeof(long), "a lock is a long");

static struct lock* checked(const char* call, volatile long* lock) {
  symmetric_words(call, "lock", (const void*)lock, 1, sizeof *lock);
  return (struct lock*)lock;
}

static void tell(const char* call, uint16_t* word, uint16_t value, int pe) {
  put(call, word, &value, sizeof value, pe, BLOCKING);
  quiet(call);
}

void shmem_set_lock(volatile long* address) {
  struct lock* lock = checked(__func__, address);
  const int before = (int)shmem_uint32_atomic_swap(&lock->last, job.me + 1, 0) - 1;
  if (before < 0) return;
  tell(__func__, &lock->next, job.me + 1, before);
  await_nonzero(__func__, &lock->granted, sizeof lock->granted, before);
  lock->granted = 0;
}

int shmem_test_lock(volatile long* address) {
  return shmem_uint32_atomic_compare_swap(&checked(__func__, address)->last, 0, job.me + 1, 0) != 0;
}

void shmem_clear_lock(volatile long* address) {
  struct lock* lock = checked(__func__, address);
  quiet(__func__);
  const int last = (int)shmem_uint32_atomic_compare_swap(&lock->last, job.me + 1, 0, 0) - 1;
  if (last < 0) fail(__func__, "nobody holds the lock at %p: set it first", (void*)lock);
  if (last == job.me) return;
  await_nonzero(__func__, &lock->next, sizeof lock->next, -1);
  const int next = lock->next - 1;
  lock->next = 0;
  tell(__func__, &lock->granted, 1, next);
}
