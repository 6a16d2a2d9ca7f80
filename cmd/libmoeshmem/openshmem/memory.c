// The symmetric heap, and the finding of an address on another PE.

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "layer.h"

// The library maps each heap at any page, so no offset has a larger alignment on every PE. The
// program therefore sees its heap through a second mapping, the view, at a multiple of
// VIEW_ALIGNMENT.
static char *heap, *view;
static size_t heap_bytes;
static size_t own_bytes;  // at the start of the heap, before the program's blocks
// How far each near PE's heap lies from this PE's own.
static ptrdiff_t distances[MAX_PES];

static size_t to_multiple(uintptr_t at, size_t alignment) { return -at % alignment; }

static void map_view(const char* call) {
  char* room =
      mmap(NULL, heap_bytes + VIEW_ALIGNMENT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const size_t skipped = to_multiple((uintptr_t)room, VIEW_ALIGNMENT);
  // With an old size of 0, mremap maps shared pages a second time.
  if (room == MAP_FAILED || (view = mremap(heap, 0, heap_bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
                                           room + skipped)) == MAP_FAILED)
    fail(call, "cannot map the heap's %zu bytes: %s", heap_bytes, strerror(errno));
  munmap(room, skipped);
  munmap(view + heap_bytes, VIEW_ALIGNMENT - skipped);
}

size_t heap_size(size_t requested) {
  const size_t page = sysconf(_SC_PAGESIZE);
  own_bytes = sizeof(struct control) + find_globals();
  own_bytes += to_multiple(own_bytes, page);
  heap_bytes = own_bytes + requested + to_multiple(requested, page);
  return heap_bytes;
}

void open_heap(const char* call) {
  // The heap is new, so this block is its first, and holds zeros.
  void* own = NULL;
  check(call, moeshmem_malloc(job.pe, own_bytes, &own));
  const size_t page = sysconf(_SC_PAGESIZE);
  heap = (char*)own - (uintptr_t)own % page;
  if (heap != own) heap_bytes += page;  // pages of over 4 KiB begin before the first block
  map_view(call);
  for (int pe = job.first_near; pe < job.first_near + job.near_pes; pe++) {
    void* theirs;
    check(call, moeshmem_ptr(job.pe, own, pe, &theirs));
    distances[pe] = (uintptr_t)theirs - (uintptr_t)own;
  }
  distances[job.me] = (uintptr_t)view - (uintptr_t)heap;
  job.control = own;
  share_globals(call, (char*)(job.control + 1));
}

// The global variables keep the heap's file open after the job, so its other pages are freed here.
void close_heap(void) {
  const size_t kept = own_bytes + sysconf(_SC_PAGESIZE);
  if (heap_bytes > kept) madvise(view + kept, heap_bytes - kept, MADV_REMOVE);
  munmap(view, heap_bytes);
}

static bool is_within(const void* address, size_t bytes, const void* range, size_t range_bytes) {
  const size_t offset = (uintptr_t)address - (uintptr_t)range;
  return offset < range_bytes && bytes <= range_bytes - offset;
}

char* in_heap(const void* address, size_t bytes) {
  if (!job.control) return NULL;
  if (is_within(address, bytes, view, heap_bytes)) return heap + ((const char*)address - view);
  if (is_within(address, bytes, job.control, sizeof *job.control)) return (char*)address;
  return global_in_heap(address, bytes);
}

char* symmetric(const char* call, const char* name, const void* address, size_t bytes) {
  char* own = in_heap(address, bytes);
  if (own) return own;
  check_started(call);
  fail(
      call,
      "%s, %zu bytes at %p, is not symmetric: give memory from shmem_malloc, or a global or static "
      "variable of the program itself, and stay within it",
      name, bytes, address);
}

char* symmetric_words(const char* call, const char* name, const void* address, size_t count,
                      size_t size) {
  char* own = symmetric(call, name, address, bytes_of(call, count, size));
  if ((uintptr_t)address & (size - 1))
    fail(call, "%s is at %p: give an address that is a multiple of %zu", name, address, size);
  return own;
}

char* on_peer(char* own, int pe) { return (char*)((uintptr_t)own + distances[pe]); }

size_t bytes_of(const char* call, size_t count, size_t size) {
  ptrdiff_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes))
    fail(call, "%zu elements of %zu bytes fit no memory: check the count and the stride", count,
         size);
  return bytes;
}

int shmem_addr_accessible(const void* addr, int pe) {
  return shmem_pe_accessible(pe) && (in_heap(addr, 1) || is_constant(addr, 1));
}

void* shmem_ptr(const void* dest, int pe) {
  if (!shmem_addr_accessible(dest, pe) || !is_near(pe)) return NULL;
  char* own = in_heap(dest, 1);
  return own && pe != job.me ? on_peer(own, pe) : (void*)dest;
}
