// Puts, gets and signals, and the calls that complete them.

#include <string.h>

#include "layer.h"

// With job.packets, a transfer that need not block goes to the library from this length on, whose
// proxy carries it out while the caller goes on. A caller that waits anyway copies sooner.
enum { PACKET_BYTES = 128 << 10 };

// The counts of calls that the library has been given, and of those that a quiet has completed.
static uint64_t given, completed;

void started(const char* call, moeshmem_status status) {
  check(call, status);
  __atomic_fetch_add(&given, 1, __ATOMIC_RELEASE);  // pairs with the load in drain
}

// If threads race here and an older count is stored last, the next quiet only drains once more.
static void drain(const char* call) {
  const uint64_t count =
      __atomic_load_n(&given, __ATOMIC_ACQUIRE);  // pairs with the add in started
  if (count == __atomic_load_n(&completed, __ATOMIC_ACQUIRE)) return;  // pairs with the store below
  check(call, moeshmem_quiet(job.context));
  __atomic_store_n(&completed, count, __ATOMIC_RELEASE);
}

void quiet(const char* call) {
  drain(call);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static void fence(const char* call) {
  drain(call);
  __atomic_thread_fence(__ATOMIC_RELEASE);
}

static bool is_word(const void* at, size_t bytes) {
  return bytes <= 8 && !((bytes | (uintptr_t)at) & (bytes - 1));
}

// A word is loaded once and stored once, since it may be a flag. memmove may store it twice, and so
// undo what its waiter wrote in between.
static void copy(void* to, const void* from, size_t bytes) {
#define COPY_WORD(T)                                                                               \
  case sizeof(T):                                                                                  \
    __atomic_store_n((T*)to, __atomic_load_n((const T*)from, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE); \
    return;
  // The store pairs with the load in wait.c, and the load with other PEs' stores.
  if (is_word(to, bytes) && is_word(from, bytes)) {
    switch (bytes) {
      COPY_WORD(uint8_t)
      COPY_WORD(uint16_t)
      COPY_WORD(uint32_t)
      COPY_WORD(uint64_t)
    }
  }
  memmove(to, from, bytes);
}

static bool is_direct(const void* local, size_t bytes, int pe, enum completion completion) {
  if (pe == job.me) return true;
  return job.direct &&
         (completion == BLOCKING || !job.packets || bytes < PACKET_BYTES || !in_heap(local, bytes));
}

// The library needs no staging for a global variable, if it is given the heap's address for it.
static void* for_library(const void* local, size_t bytes) {
  void* own = in_heap(local, bytes);
  return own ? own : (void*)local;
}

static void check_local(const char* call, const char* name, const void* local) {
  if (!local) fail(call, "%s is NULL: give memory of this PE", name);
}

// The typed calls are many, so they must stay short.
#define SHARED __attribute__((noinline))

SHARED void put(const char* call, void* dest, const void* source, size_t bytes, int pe,
                enum completion completion) {
  if (!bytes) return;
  char* own = symmetric(call, "dest", dest, bytes);
  check_local(call, "source", source);
  if (is_direct(source, bytes, pe, completion)) {
    copy(on_peer(own, pe), source, bytes);
  } else if (is_word(own, bytes)) {
    started(call, moeshmem_put_value(job.context, own, source, bytes, pe));
  } else {
    started(call, (completion == BLOCKING ? moeshmem_put : moeshmem_put_nbi)(
                      job.context, own, for_library(source, bytes), bytes, pe));
  }
}

SHARED void get(const char* call, void* dest, const void* source, size_t bytes, int pe,
                enum completion completion) {
  if (!bytes) return;
  check_local(call, "dest", dest);
  char* own = in_heap(source, bytes);
  if (!own) {
    memmove(dest, is_constant(source, bytes) ? source : symmetric(call, "source", source, bytes),
            bytes);
  } else if (is_direct(dest, bytes, pe, completion)) {
    copy(dest, on_peer(own, pe), bytes);
  } else if (completion == BLOCKING) {
    check(call, moeshmem_get(job.context, for_library(dest, bytes), own, bytes, pe));
  } else {
    started(call, moeshmem_get_nbi(job.context, for_library(dest, bytes), own, bytes, pe));
  }
}

SHARED static void put_strided(const char* call, void* dest, const void* source, ptrdiff_t dst,
                               ptrdiff_t sst, size_t count, size_t size, int pe) {
  for (size_t i = 0; i < count; i++)
    put(call, (char*)dest + (ptrdiff_t)(i * dst * size),
        (const char*)source + (ptrdiff_t)(i * sst * size), size, pe, BLOCKING);
}

SHARED void get_strided(const char* call, void* dest, const void* source, ptrdiff_t dst,
                        ptrdiff_t sst, size_t count, size_t size, int pe,
                        enum completion completion) {
  if (dst == 1 && sst == 1) {
    get(call, dest, source, bytes_of(call, count, size), pe, completion);
    return;
  }
  for (size_t i = 0; i < count; i++)
    get(call, (char*)dest + (ptrdiff_t)(i * dst * size),
        (const char*)source + (ptrdiff_t)(i * sst * size), size, pe, NONBLOCKING);
  if (completion == BLOCKING && !job.direct) drain(call);
}

void send_signal(const char* call, uint64_t* word, uint64_t value, int op, int pe) {
  char* own = symmetric_words(call, "sig_addr", word, 1, sizeof *word);
  if (op != SHMEM_SIGNAL_SET && op != SHMEM_SIGNAL_ADD)
    fail(call, "sig_op is %d: use SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD", op);
  // Both atomics pair with the load in wait.c.
  if (!job.direct) {
    started(call, moeshmem_put_signal_nbi(
                      job.context, NULL, NULL, 0, (uint64_t*)own, value,
                      op == SHMEM_SIGNAL_SET ? MOESHMEM_SIGNAL_SET : MOESHMEM_SIGNAL_ADD, pe));
  } else if (op == SHMEM_SIGNAL_SET) {
    __atomic_store_n((uint64_t*)on_peer(own, pe), value, __ATOMIC_RELEASE);
  } else {
    __atomic_fetch_add((uint64_t*)on_peer(own, pe), value, __ATOMIC_RELEASE);
  }
}

// The library's signal follows its packets. A direct signal is a store, so its data must be stores.
SHARED static void put_signal(const char* call, void* dest, const void* source, size_t bytes,
                              uint64_t* word, uint64_t value, int op, int pe,
                              enum completion completion) {
  put(call, dest, source, bytes, pe, job.direct ? BLOCKING : completion);
  send_signal(call, word, value, op, pe);
}

void shmem_fence(void) { fence(__func__); }
void shmem_quiet(void) { quiet(__func__); }

// A context only renumbers PEs, so its fence and quiet are the PE's.

void shmem_ctx_fence(shmem_ctx_t ctx) {
  (void)ctx;
  fence(__func__);
}

void shmem_ctx_quiet(shmem_ctx_t ctx) {
  (void)ctx;
  quiet(__func__);
}

#define TRANSFER(NAME, HOW, T, SIZE, COMPLETION)                                                  \
  BOTH(void, NAME, HOW(__func__, dest, source, bytes_of(__func__, nelems, SIZE), pe, COMPLETION), \
       T* dest, const T* source, size_t nelems, int pe)
#define PUT_SIGNAL(NAME, T, SIZE, COMPLETION)                                                    \
  BOTH(void, NAME,                                                                               \
       put_signal(__func__, dest, source, bytes_of(__func__, nelems, SIZE), sig_addr, signal,    \
                  sig_op, pe, COMPLETION),                                                       \
       T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, \
       int pe)
#define CONTIGUOUS(PUT, GET, T, SIZE)            \
  TRANSFER(PUT, put, T, SIZE, BLOCKING)          \
  TRANSFER(PUT##_nbi, put, T, SIZE, NONBLOCKING) \
  TRANSFER(GET, get, T, SIZE, BLOCKING)          \
  TRANSFER(GET##_nbi, get, T, SIZE, NONBLOCKING) \
  PUT_SIGNAL(PUT##_signal, T, SIZE, BLOCKING)    \
  PUT_SIGNAL(PUT##_signal_nbi, T, SIZE, NONBLOCKING)
#define STRIDED(PUT, GET, T, SIZE)                                                           \
  BOTH(void, PUT, put_strided(__func__, dest, source, dst, sst, nelems, SIZE, pe), T* dest,  \
       const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)                 \
  BOTH(void, GET, get_strided(__func__, dest, source, dst, sst, nelems, SIZE, pe, BLOCKING), \
       T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)
#define TYPED(NAME, T, A)                                                                         \
  CONTIGUOUS(NAME##_put, NAME##_get, T, sizeof(T))                                                \
  STRIDED(NAME##_iput, NAME##_iget, T, sizeof(T))                                                 \
  BOTH(void, NAME##_p, put(__func__, dest, &value, sizeof value, pe, BLOCKING), T* dest, T value, \
       int pe)                                                                                    \
  BOTH(T, NAME##_g, T value; get(__func__, &value, source, sizeof value, pe, BLOCKING);           \
       return value, const T* source, int pe)
#define SIZED(BITS)                                \
  CONTIGUOUS(put##BITS, get##BITS, void, BITS / 8) \
  STRIDED(iput##BITS, iget##BITS, void, BITS / 8)

MOESHMEM_ELEMENTS(TYPED, )
MOESHMEM_SIZES(SIZED)
CONTIGUOUS(putmem, getmem, void, 1)
