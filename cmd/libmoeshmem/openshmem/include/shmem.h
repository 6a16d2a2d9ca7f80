/* The C interface of OpenSHMEM 1.5, on the CPU, with its deprecated names. The specification is the
 * reference, and docs/openshmem.md says how to build and start a program, and what is left out. */
#ifndef MOESHMEM_OPENSHMEM_H
#define MOESHMEM_OPENSHMEM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Constants and handles ---- */

#define SHMEM_MAJOR_VERSION 1
#define SHMEM_MINOR_VERSION 5
#define SHMEM_MAX_NAME_LEN 256
#define SHMEM_VENDOR_STRING "moeshmem"

#define SHMEM_THREAD_SINGLE 0
#define SHMEM_THREAD_FUNNELED 1
#define SHMEM_THREAD_SERIALIZED 2
#define SHMEM_THREAD_MULTIPLE 3

#define SHMEM_CMP_EQ 0
#define SHMEM_CMP_NE 1
#define SHMEM_CMP_GT 2
#define SHMEM_CMP_GE 3
#define SHMEM_CMP_LT 4
#define SHMEM_CMP_LE 5

#define SHMEM_SIGNAL_SET 0
#define SHMEM_SIGNAL_ADD 1

#define SHMEM_MALLOC_ATOMICS_REMOTE 1L
#define SHMEM_MALLOC_SIGNAL_REMOTE 2L

#define SHMEM_SYNC_VALUE 0L
#define SHMEM_SYNC_SIZE 16
#define SHMEM_BARRIER_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_BCAST_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_COLLECT_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_REDUCE_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_ALLTOALL_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_ALLTOALLS_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_REDUCE_MIN_WRKDATA_SIZE 16

typedef struct moeshmem_openshmem_team* shmem_team_t;
#define SHMEM_TEAM_INVALID ((shmem_team_t)0)
#define SHMEM_TEAM_WORLD ((shmem_team_t)1)
#define SHMEM_TEAM_SHARED ((shmem_team_t)2)

typedef struct {
  int num_contexts;
} shmem_team_config_t;
#define SHMEM_TEAM_NUM_CONTEXTS 1L

typedef struct moeshmem_openshmem_context* shmem_ctx_t;
#define SHMEM_CTX_INVALID ((shmem_ctx_t)0)
#define SHMEM_CTX_DEFAULT ((shmem_ctx_t)1)
#define SHMEM_CTX_SERIALIZED 1L
#define SHMEM_CTX_PRIVATE 2L
#define SHMEM_CTX_NOSTORE 4L

/* ---- The types of each family. X gets a call's TYPENAME, its TYPE, and one more argument. ---- */

/* C++ has these two types only as an extension. */
__extension__ typedef float _Complex moeshmem_complexf;
__extension__ typedef double _Complex moeshmem_complexd;

/* clang-format off */
#define MOESHMEM_SIGNED_WORDS(X, A) X(int, int, A) X(long, long, A) X(longlong, long long, A)
#define MOESHMEM_BASIC_WORDS(X, A) MOESHMEM_SIGNED_WORDS(X, A) \
  X(uint, unsigned int, A) X(ulong, unsigned long, A) X(ulonglong, unsigned long long, A)
#define MOESHMEM_SHORTS(X, A) X(short, short, A) X(ushort, unsigned short, A)
#define MOESHMEM_CHARS(X, A) X(char, char, A) X(schar, signed char, A) X(uchar, unsigned char, A)
#define MOESHMEM_FLOATS(X, A) X(float, float, A) X(double, double, A)
#define MOESHMEM_REALS(X, A) MOESHMEM_FLOATS(X, A) X(longdouble, long double, A)
#define MOESHMEM_COMPLEXES(X, A) X(complexf, moeshmem_complexf, A) X(complexd, moeshmem_complexd, A)

/* A list of basic types has no type twice, so _Generic can choose from it. */
#define MOESHMEM_BASIC_ATOMS(X, A) MOESHMEM_BASIC_WORDS(X, A) MOESHMEM_FLOATS(X, A)
#define MOESHMEM_BASIC_FLAGS(X, A) MOESHMEM_BASIC_WORDS(X, A) MOESHMEM_SHORTS(X, A)
#define MOESHMEM_BASIC_INTEGERS(X, A) MOESHMEM_BASIC_FLAGS(X, A) MOESHMEM_CHARS(X, A)
#define MOESHMEM_BASIC_ELEMENTS(X, A) MOESHMEM_BASIC_INTEGERS(X, A) MOESHMEM_REALS(X, A)
#define MOESHMEM_BASIC_NUMBERS(X, A) MOESHMEM_BASIC_ELEMENTS(X, A) MOESHMEM_COMPLEXES(X, A)

#define MOESHMEM_WORDS(X, A) MOESHMEM_BASIC_WORDS(X, A) \
  X(int32, int32_t, A) X(int64, int64_t, A) X(uint32, uint32_t, A) X(uint64, uint64_t, A) \
  X(size, size_t, A) X(ptrdiff, ptrdiff_t, A)
#define MOESHMEM_ATOMS(X, A) MOESHMEM_WORDS(X, A) MOESHMEM_FLOATS(X, A)
#define MOESHMEM_FLAGS(X, A) MOESHMEM_WORDS(X, A) MOESHMEM_SHORTS(X, A)
#define MOESHMEM_INTEGERS(X, A) MOESHMEM_FLAGS(X, A) MOESHMEM_CHARS(X, A) \
  X(int8, int8_t, A) X(int16, int16_t, A) X(uint8, uint8_t, A) X(uint16, uint16_t, A)
#define MOESHMEM_ELEMENTS(X, A) MOESHMEM_INTEGERS(X, A) MOESHMEM_REALS(X, A)
#define MOESHMEM_NUMBERS(X, A) MOESHMEM_ELEMENTS(X, A) MOESHMEM_COMPLEXES(X, A)

#define MOESHMEM_SIZES(X) X(8) X(16) X(32) X(64) X(128)
#define MOESHMEM_REDUCTIONS(X) \
  MOESHMEM_INTEGERS(X, _and) MOESHMEM_INTEGERS(X, _or) MOESHMEM_INTEGERS(X, _xor) \
  MOESHMEM_ELEMENTS(X, _max) MOESHMEM_ELEMENTS(X, _min) \
  MOESHMEM_NUMBERS(X, _sum) MOESHMEM_NUMBERS(X, _prod)
/* clang-format on */

/* Declares shmem_NAME, and shmem_ctx_NAME, which takes a context first. */
#define MOESHMEM_BOTH(RESULT, NAME, ...) \
  RESULT shmem_##NAME(__VA_ARGS__);      \
  RESULT shmem_ctx_##NAME(shmem_ctx_t ctx, __VA_ARGS__);

/* ---- Set-up ---- */

void shmem_init(void);
int shmem_init_thread(int requested, int* provided);
void shmem_query_thread(int* provided);
void shmem_finalize(void);
__attribute__((__noreturn__)) void shmem_global_exit(int status);
int shmem_my_pe(void);
int shmem_n_pes(void);
int shmem_pe_accessible(int pe);
void shmem_info_get_version(int* major, int* minor);
void shmem_info_get_name(char* name);
void shmem_pcontrol(int level, ...);

/* ---- Symmetric memory ---- */

void* shmem_malloc(size_t size);
void* shmem_malloc_with_hints(size_t size, long hints);
void* shmem_calloc(size_t count, size_t size);
void* shmem_align(size_t alignment, size_t size);
void* shmem_realloc(void* ptr, size_t size);
void shmem_free(void* ptr);
int shmem_addr_accessible(const void* addr, int pe);
void* shmem_ptr(const void* dest, int pe);

/* ---- Teams and contexts ---- */

int shmem_team_my_pe(shmem_team_t team);
int shmem_team_n_pes(shmem_team_t team);
int shmem_team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t* config);
int shmem_team_translate_pe(shmem_team_t src_team, int src_pe, shmem_team_t dest_team);
void* shmem_team_ptr(shmem_team_t team, const void* dest, int pe);
int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size,
                             const shmem_team_config_t* config, long config_mask,
                             shmem_team_t* new_team);
int shmem_team_split_2d(shmem_team_t parent_team, int xrange,
                        const shmem_team_config_t* xaxis_config, long xaxis_mask,
                        shmem_team_t* xaxis_team, const shmem_team_config_t* yaxis_config,
                        long yaxis_mask, shmem_team_t* yaxis_team);
void shmem_team_destroy(shmem_team_t team);

int shmem_ctx_create(long options, shmem_ctx_t* ctx);
int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t* ctx);
int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t* team);
void shmem_ctx_destroy(shmem_ctx_t ctx);

/* ---- Puts and gets ---- */

#define MOESHMEM_CONTIGUOUS(PUT, GET, T)                                                         \
  MOESHMEM_BOTH(void, PUT, T* dest, const T* source, size_t nelems, int pe)                      \
  MOESHMEM_BOTH(void, PUT##_nbi, T* dest, const T* source, size_t nelems, int pe)                \
  MOESHMEM_BOTH(void, GET, T* dest, const T* source, size_t nelems, int pe)                      \
  MOESHMEM_BOTH(void, GET##_nbi, T* dest, const T* source, size_t nelems, int pe)                \
  MOESHMEM_BOTH(void, PUT##_signal, T* dest, const T* source, size_t nelems, uint64_t* sig_addr, \
                uint64_t signal, int sig_op, int pe)                                             \
  MOESHMEM_BOTH(void, PUT##_signal_nbi, T* dest, const T* source, size_t nelems,                 \
                uint64_t* sig_addr, uint64_t signal, int sig_op, int pe)
#define MOESHMEM_STRIDED(PUT, GET, T)                                                             \
  MOESHMEM_BOTH(void, PUT, T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, \
                int pe)                                                                           \
  MOESHMEM_BOTH(void, GET, T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, \
                int pe)
#define MOESHMEM_TYPED_TRANSFERS(NAME, T, A)              \
  MOESHMEM_CONTIGUOUS(NAME##_put, NAME##_get, T)          \
  MOESHMEM_STRIDED(NAME##_iput, NAME##_iget, T)           \
  MOESHMEM_BOTH(void, NAME##_p, T* dest, T value, int pe) \
  MOESHMEM_BOTH(T, NAME##_g, const T* source, int pe)
#define MOESHMEM_SIZED_TRANSFERS(BITS)            \
  MOESHMEM_CONTIGUOUS(put##BITS, get##BITS, void) \
  MOESHMEM_STRIDED(iput##BITS, iget##BITS, void)

MOESHMEM_ELEMENTS(MOESHMEM_TYPED_TRANSFERS, )
MOESHMEM_SIZES(MOESHMEM_SIZED_TRANSFERS)
MOESHMEM_CONTIGUOUS(putmem, getmem, void)

void shmem_fence(void);
void shmem_quiet(void);
void shmem_ctx_fence(shmem_ctx_t ctx);
void shmem_ctx_quiet(shmem_ctx_t ctx);

/* ---- Atomics ---- */

#define MOESHMEM_EXCHANGES(NAME, T, A)                                            \
  MOESHMEM_BOTH(T, NAME##_atomic_fetch, const T* source, int pe)                  \
  MOESHMEM_BOTH(void, NAME##_atomic_fetch_nbi, T* fetch, const T* source, int pe) \
  MOESHMEM_BOTH(void, NAME##_atomic_set, T* dest, T value, int pe)                \
  MOESHMEM_BOTH(T, NAME##_atomic_swap, T* dest, T value, int pe)                  \
  MOESHMEM_BOTH(void, NAME##_atomic_swap_nbi, T* fetch, T* dest, T value, int pe)
#define MOESHMEM_UPDATES(NAME, T, OP)                                 \
  MOESHMEM_BOTH(void, NAME##_atomic##OP, T* dest, T value, int pe)    \
  MOESHMEM_BOTH(T, NAME##_atomic_fetch##OP, T* dest, T value, int pe) \
  MOESHMEM_BOTH(void, NAME##_atomic_fetch##OP##_nbi, T* fetch, T* dest, T value, int pe)
#define MOESHMEM_COUNTERS(NAME, T, A)                                            \
  MOESHMEM_BOTH(void, NAME##_atomic_inc, T* dest, int pe)                        \
  MOESHMEM_BOTH(T, NAME##_atomic_fetch_inc, T* dest, int pe)                     \
  MOESHMEM_BOTH(void, NAME##_atomic_fetch_inc_nbi, T* fetch, T* dest, int pe)    \
  MOESHMEM_BOTH(T, NAME##_atomic_compare_swap, T* dest, T cond, T value, int pe) \
  MOESHMEM_BOTH(void, NAME##_atomic_compare_swap_nbi, T* fetch, T* dest, T cond, T value, int pe)

MOESHMEM_ATOMS(MOESHMEM_EXCHANGES, )
MOESHMEM_WORDS(MOESHMEM_COUNTERS, )
MOESHMEM_WORDS(MOESHMEM_UPDATES, _add)
MOESHMEM_WORDS(MOESHMEM_UPDATES, _and)
MOESHMEM_WORDS(MOESHMEM_UPDATES, _or)
MOESHMEM_WORDS(MOESHMEM_UPDATES, _xor)

/* ---- Waits, tests and locks. Older programs pass volatile variables. ---- */

#define MOESHMEM_WATCHES(VERB, VECTOR, ALL, T, VALUE)                                              \
  ALL VERB##_all##VECTOR(volatile T* ivars, size_t nelems, const int* status, int cmp, VALUE);     \
  size_t VERB##_any##VECTOR(volatile T* ivars, size_t nelems, const int* status, int cmp, VALUE);  \
  size_t VERB##_some##VECTOR(volatile T* ivars, size_t nelems, size_t* indices, const int* status, \
                             int cmp, VALUE);
#define MOESHMEM_WAITS(NAME, T, A)                                                   \
  void shmem_##NAME##_wait_until(volatile T* ivar, int cmp, T cmp_value);            \
  int shmem_##NAME##_test(volatile T* ivar, int cmp, T cmp_value);                   \
  MOESHMEM_WATCHES(shmem_##NAME##_wait_until, , void, T, T cmp_value)                \
  MOESHMEM_WATCHES(shmem_##NAME##_wait_until, _vector, void, T, const T* cmp_values) \
  MOESHMEM_WATCHES(shmem_##NAME##_test, , int, T, T cmp_value)                       \
  MOESHMEM_WATCHES(shmem_##NAME##_test, _vector, int, T, const T* cmp_values)

MOESHMEM_FLAGS(MOESHMEM_WAITS, )

uint64_t shmem_signal_fetch(const uint64_t* sig_addr);
uint64_t shmem_signal_wait_until(uint64_t* sig_addr, int cmp, uint64_t cmp_value);

void shmem_set_lock(volatile long* lock);
int shmem_test_lock(volatile long* lock);
void shmem_clear_lock(volatile long* lock);

/* ---- Collectives ---- */

void shmem_barrier_all(void);
void shmem_sync_all(void);
int shmem_team_sync(shmem_team_t team);

#define MOESHMEM_COLLECTIVES(PREFIX, SUFFIX, T)                                             \
  int PREFIX##broadcast##SUFFIX(shmem_team_t team, T* dest, const T* source, size_t nelems, \
                                int PE_root);                                               \
  int PREFIX##collect##SUFFIX(shmem_team_t team, T* dest, const T* source, size_t nelems);  \
  int PREFIX##fcollect##SUFFIX(shmem_team_t team, T* dest, const T* source, size_t nelems); \
  int PREFIX##alltoall##SUFFIX(shmem_team_t team, T* dest, const T* source, size_t nelems); \
  int PREFIX##alltoalls##SUFFIX(shmem_team_t team, T* dest, const T* source, ptrdiff_t dst, \
                                ptrdiff_t sst, size_t nelems);
#define MOESHMEM_TYPED_COLLECTIVES(NAME, T, A) MOESHMEM_COLLECTIVES(shmem_##NAME##_, , T)
#define MOESHMEM_REDUCE(NAME, T, OP) \
  int shmem_##NAME##OP##_reduce(shmem_team_t team, T* dest, const T* source, size_t nreduce);

MOESHMEM_ELEMENTS(MOESHMEM_TYPED_COLLECTIVES, )
MOESHMEM_COLLECTIVES(shmem_, mem, void)
MOESHMEM_REDUCTIONS(MOESHMEM_REDUCE)

/* ---- What OpenSHMEM 1.5 deprecates ---- */

#define _SHMEM_MAJOR_VERSION SHMEM_MAJOR_VERSION
#define _SHMEM_MINOR_VERSION SHMEM_MINOR_VERSION
#define _SHMEM_MAX_NAME_LEN SHMEM_MAX_NAME_LEN
#define _SHMEM_VENDOR_STRING SHMEM_VENDOR_STRING
#define _SHMEM_CMP_EQ SHMEM_CMP_EQ
#define _SHMEM_CMP_NE SHMEM_CMP_NE
#define _SHMEM_CMP_GT SHMEM_CMP_GT
#define _SHMEM_CMP_GE SHMEM_CMP_GE
#define _SHMEM_CMP_LT SHMEM_CMP_LT
#define _SHMEM_CMP_LE SHMEM_CMP_LE
#define _SHMEM_SYNC_VALUE SHMEM_SYNC_VALUE
#define _SHMEM_BARRIER_SYNC_SIZE SHMEM_BARRIER_SYNC_SIZE
#define _SHMEM_BCAST_SYNC_SIZE SHMEM_BCAST_SYNC_SIZE
#define _SHMEM_COLLECT_SYNC_SIZE SHMEM_COLLECT_SYNC_SIZE
#define _SHMEM_REDUCE_SYNC_SIZE SHMEM_REDUCE_SYNC_SIZE
#define _SHMEM_REDUCE_MIN_WRKDATA_SIZE SHMEM_REDUCE_MIN_WRKDATA_SIZE

void start_pes(int npes);
int _my_pe(void);
int _num_pes(void);
void* shmalloc(size_t size);
void* shmemalign(size_t alignment, size_t size);
void* shrealloc(void* ptr, size_t size);
void shfree(void* ptr);

#define MOESHMEM_OLD_EXCHANGES(NAME, T, A)           \
  T shmem_##NAME##_fetch(const T* source, int pe);   \
  void shmem_##NAME##_set(T* dest, T value, int pe); \
  T shmem_##NAME##_swap(T* dest, T value, int pe);
#define MOESHMEM_OLD_COUNTERS(NAME, T, A)                   \
  T shmem_##NAME##_cswap(T* dest, T cond, T value, int pe); \
  T shmem_##NAME##_finc(T* dest, int pe);                   \
  void shmem_##NAME##_inc(T* dest, int pe);                 \
  T shmem_##NAME##_fadd(T* dest, T value, int pe);          \
  void shmem_##NAME##_add(T* dest, T value, int pe);
#define MOESHMEM_OLD_WAIT(NAME, T, A) void shmem_##NAME##_wait(volatile T* ivar, T cmp_value);

MOESHMEM_ATOMS(MOESHMEM_OLD_EXCHANGES, )
MOESHMEM_WORDS(MOESHMEM_OLD_COUNTERS, )
MOESHMEM_FLAGS(MOESHMEM_OLD_WAIT, )
long shmem_swap(long* dest, long value, int pe);
void shmem_wait(volatile long* ivar, long cmp_value);
void shmem_wait_until(volatile long* ivar, int cmp, long cmp_value);

#define MOESHMEM_ACTIVE_SET int PE_start, int logPE_stride, int PE_size
#define MOESHMEM_OLD_COLLECTIVES(BITS)                                                          \
  void shmem_broadcast##BITS(void* dest, const void* source, size_t nelems, int PE_root,        \
                             MOESHMEM_ACTIVE_SET, long* pSync);                                 \
  void shmem_collect##BITS(void* dest, const void* source, size_t nelems, MOESHMEM_ACTIVE_SET,  \
                           long* pSync);                                                        \
  void shmem_fcollect##BITS(void* dest, const void* source, size_t nelems, MOESHMEM_ACTIVE_SET, \
                            long* pSync);                                                       \
  void shmem_alltoall##BITS(void* dest, const void* source, size_t nelems, MOESHMEM_ACTIVE_SET, \
                            long* pSync);                                                       \
  void shmem_alltoalls##BITS(void* dest, const void* source, ptrdiff_t dst, ptrdiff_t sst,      \
                             size_t nelems, MOESHMEM_ACTIVE_SET, long* pSync);
#define MOESHMEM_TO_ALL(NAME, T, OP)                                                         \
  void shmem_##NAME##OP##_to_all(T* dest, const T* source, int nreduce, MOESHMEM_ACTIVE_SET, \
                                 T* pWrk, long* pSync);

void shmem_barrier(MOESHMEM_ACTIVE_SET, long* pSync);
void shmem_sync(MOESHMEM_ACTIVE_SET, long* pSync);
MOESHMEM_OLD_COLLECTIVES(32)
MOESHMEM_OLD_COLLECTIVES(64)
MOESHMEM_REDUCTIONS(MOESHMEM_TO_ALL)

#ifdef __cplusplus
}
#endif

/* ---- C11's generic calls ---- */

#if !defined(__cplusplus) && defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L

/* A call with a context and a pointer of no listed type selects this, and so does not compile. */
void moeshmem_no_call_takes_this_type(void);

/* clang-format off */
#define MOESHMEM_FIRST(a, ...) (a)
#define MOESHMEM_SECOND(a, b, ...) (b)
#define MOESHMEM_CASES(T, CALL) , T*: CALL, const T*: CALL, volatile T*: CALL
#define MOESHMEM_CASE(NAME, T, VERB) MOESHMEM_CASES(T, shmem_##NAME##VERB)
#define MOESHMEM_CONTEXT_CASE(NAME, T, VERB) MOESHMEM_CASES(T, shmem_ctx_##NAME##VERB)

#define MOESHMEM_BY_FIRST(TYPES, VERB, ...) \
  _Generic(MOESHMEM_FIRST(__VA_ARGS__, 0) MOESHMEM_BASIC_##TYPES(MOESHMEM_CASE, VERB))(__VA_ARGS__)
#define MOESHMEM_BY_SECOND(TYPES, VERB, ...) \
  _Generic(MOESHMEM_SECOND(__VA_ARGS__, 0) MOESHMEM_BASIC_##TYPES(MOESHMEM_CASE, VERB))(__VA_ARGS__)
#define MOESHMEM_BY_EITHER(TYPES, VERB, ...) \
  _Generic(MOESHMEM_FIRST(__VA_ARGS__, 0), \
    shmem_ctx_t: _Generic(MOESHMEM_SECOND(__VA_ARGS__, 0), default: moeshmem_no_call_takes_this_type \
      MOESHMEM_BASIC_##TYPES(MOESHMEM_CONTEXT_CASE, VERB)) \
    MOESHMEM_BASIC_##TYPES(MOESHMEM_CASE, VERB))(__VA_ARGS__)

#define shmem_sync(...) \
  _Generic(MOESHMEM_FIRST(__VA_ARGS__, 0), shmem_team_t: shmem_team_sync, default: shmem_sync)(__VA_ARGS__)

#define shmem_put(...) MOESHMEM_BY_EITHER(ELEMENTS, _put, __VA_ARGS__)
#define shmem_put_nbi(...) MOESHMEM_BY_EITHER(ELEMENTS, _put_nbi, __VA_ARGS__)
#define shmem_p(...) MOESHMEM_BY_EITHER(ELEMENTS, _p, __VA_ARGS__)
#define shmem_iput(...) MOESHMEM_BY_EITHER(ELEMENTS, _iput, __VA_ARGS__)
#define shmem_put_signal(...) MOESHMEM_BY_EITHER(ELEMENTS, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) MOESHMEM_BY_EITHER(ELEMENTS, _put_signal_nbi, __VA_ARGS__)
#define shmem_get(...) MOESHMEM_BY_EITHER(ELEMENTS, _get, __VA_ARGS__)
#define shmem_get_nbi(...) MOESHMEM_BY_EITHER(ELEMENTS, _get_nbi, __VA_ARGS__)
#define shmem_g(...) MOESHMEM_BY_EITHER(ELEMENTS, _g, __VA_ARGS__)
#define shmem_iget(...) MOESHMEM_BY_EITHER(ELEMENTS, _iget, __VA_ARGS__)

#define shmem_atomic_fetch(...) MOESHMEM_BY_EITHER(ATOMS, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) MOESHMEM_BY_EITHER(ATOMS, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) MOESHMEM_BY_EITHER(ATOMS, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) MOESHMEM_BY_EITHER(ATOMS, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) MOESHMEM_BY_EITHER(ATOMS, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) MOESHMEM_BY_EITHER(WORDS, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) MOESHMEM_BY_EITHER(WORDS, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) MOESHMEM_BY_EITHER(WORDS, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_add(...) MOESHMEM_BY_EITHER(WORDS, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) MOESHMEM_BY_EITHER(WORDS, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) MOESHMEM_BY_EITHER(WORDS, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) MOESHMEM_BY_EITHER(WORDS, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) MOESHMEM_BY_EITHER(WORDS, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) MOESHMEM_BY_FIRST(FLAGS, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) MOESHMEM_BY_FIRST(FLAGS, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) MOESHMEM_BY_FIRST(FLAGS, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) MOESHMEM_BY_FIRST(FLAGS, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) MOESHMEM_BY_FIRST(FLAGS, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) MOESHMEM_BY_FIRST(FLAGS, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) MOESHMEM_BY_FIRST(FLAGS, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) MOESHMEM_BY_FIRST(FLAGS, _test, __VA_ARGS__)
#define shmem_test_all(...) MOESHMEM_BY_FIRST(FLAGS, _test_all, __VA_ARGS__)
#define shmem_test_any(...) MOESHMEM_BY_FIRST(FLAGS, _test_any, __VA_ARGS__)
#define shmem_test_some(...) MOESHMEM_BY_FIRST(FLAGS, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) MOESHMEM_BY_FIRST(FLAGS, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) MOESHMEM_BY_FIRST(FLAGS, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) MOESHMEM_BY_FIRST(FLAGS, _test_some_vector, __VA_ARGS__)

#define shmem_broadcast(...) MOESHMEM_BY_SECOND(ELEMENTS, _broadcast, __VA_ARGS__)
#define shmem_collect(...) MOESHMEM_BY_SECOND(ELEMENTS, _collect, __VA_ARGS__)
#define shmem_fcollect(...) MOESHMEM_BY_SECOND(ELEMENTS, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) MOESHMEM_BY_SECOND(ELEMENTS, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) MOESHMEM_BY_SECOND(ELEMENTS, _alltoalls, __VA_ARGS__)
#define shmem_max_reduce(...) MOESHMEM_BY_SECOND(ELEMENTS, _max_reduce, __VA_ARGS__)
#define shmem_min_reduce(...) MOESHMEM_BY_SECOND(ELEMENTS, _min_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) MOESHMEM_BY_SECOND(NUMBERS, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) MOESHMEM_BY_SECOND(NUMBERS, _prod_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) MOESHMEM_BY_SECOND(INTEGERS, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) MOESHMEM_BY_SECOND(INTEGERS, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) MOESHMEM_BY_SECOND(INTEGERS, _xor_reduce, __VA_ARGS__)

#define shmem_fetch(...) MOESHMEM_BY_FIRST(ATOMS, _fetch, __VA_ARGS__)
#define shmem_set(...) MOESHMEM_BY_FIRST(ATOMS, _set, __VA_ARGS__)
#define shmem_swap(...) MOESHMEM_BY_FIRST(ATOMS, _swap, __VA_ARGS__)
#define shmem_cswap(...) MOESHMEM_BY_FIRST(WORDS, _cswap, __VA_ARGS__)
#define shmem_finc(...) MOESHMEM_BY_FIRST(WORDS, _finc, __VA_ARGS__)
#define shmem_inc(...) MOESHMEM_BY_FIRST(WORDS, _inc, __VA_ARGS__)
#define shmem_fadd(...) MOESHMEM_BY_FIRST(WORDS, _fadd, __VA_ARGS__)
#define shmem_add(...) MOESHMEM_BY_FIRST(WORDS, _add, __VA_ARGS__)
#define shmem_wait(...) MOESHMEM_BY_FIRST(FLAGS, _wait, __VA_ARGS__)
/* clang-format on */

#endif
#endif
