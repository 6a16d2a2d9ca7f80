// The calls that allocate symmetric memory. Each of the library's calls is a barrier too.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"

// A block whose alignment is more than the library gives lies somewhere inside a longer one.
static struct padded {
  char *aligned, *whole;
  size_t bytes;
  struct padded* next;
}* padded_blocks;

static struct padded** find_padded(const void* aligned) {
  struct padded** link = &padded_blocks;
  while (*link && (*link)->aligned != aligned) link = &(*link)->next;
  return link;
}

// No heap has this many bytes, so a longer request is refused in the same way.
static int64_t clamp(size_t bytes) { return bytes < 1ULL << 60 ? (int64_t)bytes : 1LL << 60; }

// Returns the program's address of a new block. Many programs do not check for NULL, so it says
// why.
static void* allocated(const char* call, moeshmem_status status, char* block, size_t bytes) {
  if (status != MOESHMEM_HEAP_FULL) {
    check(call, status);
    return block ? on_peer(block, job.me) : NULL;
  }
  if (job.me == 0)
    fprintf(stderr,
            "moeshmem: %s: the heap has no room for %zu bytes: raise SHMEM_SYMMETRIC_SIZE\n", call,
            bytes);
  return NULL;
}

static void* allocate(const char* call, moeshmem_status (*how)(moeshmem_pe, int64_t, void**),
                      void* block, size_t bytes) {
  check_started(call);
  if (!block && !bytes) return NULL;
  const moeshmem_status status = how(job.pe, clamp(bytes), &block);
  return allocated(call, status, block, bytes);
}

void* shmem_malloc(size_t size) { return allocate(__func__, moeshmem_malloc, NULL, size); }

void* shmem_malloc_with_hints(size_t size, long hints) {
  (void)hints;
  return allocate(__func__, moeshmem_malloc, NULL, size);
}

void* shmem_calloc(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
  return allocate(__func__, moeshmem_calloc, NULL, bytes);
}

void* shmem_align(size_t alignment, size_t size) {
  enum { LEAST = 8, LIBRARYS_MOST = 4096 };
  check_started(__func__);
  if (!size) return NULL;
  if (!alignment || alignment & (alignment - 1) || alignment > VIEW_ALIGNMENT) {
    if (job.me == 0)
      fprintf(stderr, "moeshmem: %s: the alignment is %zu: give a power of two up to %d\n",
              __func__, alignment, VIEW_ALIGNMENT);
    return NULL;
  }
  if (alignment <= LIBRARYS_MOST) {
    void* block = NULL;
    const moeshmem_status status =
        moeshmem_align(job.pe, alignment < LEAST ? LEAST : alignment, clamp(size), &block);
    return allocated(__func__, status, block, size);
  }
  char* whole = allocate(__func__, moeshmem_malloc, NULL, clamp(size) + alignment);
  if (!whole) return NULL;
  struct padded* block = malloc(sizeof *block);
  if (!block) fail(__func__, "this process is out of memory");
  *block = (struct padded){whole + -(uintptr_t)whole % alignment, whole, size, padded_blocks};
  padded_blocks = block;
  return block->aligned;
}

void shmem_free(void* ptr) {
  if (!ptr) return;
  struct padded **link = find_padded(ptr), *block = *link;
  if (block) {
    ptr = block->whole;
    *link = block->next;
    free(block);
  }
  check(__func__, moeshmem_free(job.pe, symmetric(__func__, "ptr", ptr, 1)));
}

void* shmem_realloc(void* ptr, size_t size) {
  const struct padded* block = *find_padded(ptr);
  if (!block)
    return allocate(__func__, moeshmem_realloc, ptr ? symmetric(__func__, "ptr", ptr, 1) : NULL,
                    size);
  void* moved = allocate(__func__, moeshmem_malloc, NULL, size);
  if (moved) memcpy(moved, ptr, size < block->bytes ? size : block->bytes);
  if (moved || !size) shmem_free(ptr);
  return moved;
}

void forget_blocks(void) {
  for (struct padded* block; (block = padded_blocks); free(block)) padded_blocks = block->next;
}

void* shmalloc(size_t size) { return shmem_malloc(size); }
void* shmemalign(size_t alignment, size_t size) { return shmem_align(alignment, size); }
void* shrealloc(void* ptr, size_t size) { return shmem_realloc(ptr, size); }
void shfree(void* ptr) { shmem_free(ptr); }
