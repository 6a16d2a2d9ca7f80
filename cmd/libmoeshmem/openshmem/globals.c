// Makes the program's global variables symmetric. Their pages are copied into the heap, and the
// heap's pages are then mapped a second time at the variables' own addresses. So near PEs and the
// network's proxy reach a variable as they reach any block.

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "layer.h"

struct segment {
  char* start;
  size_t bytes;
  char* in_heap;
  char* for_child;  // a private copy, during a fork
};

// A linker makes two to four segments.
enum { MAX_SEGMENTS = 16 };
static struct segments {
  int count;
  struct segment each[MAX_SEGMENTS];
} variables, constants;
static size_t page;

static void add(struct segments* to, uintptr_t start, uintptr_t end) {
  if (start < end && to->count < MAX_SEGMENTS)
    to->each[to->count++] = (struct segment){.start = (char*)start, .bytes = end - start};
}

// The loader lists the program first. Its libraries' variables are not symmetric.
static int note_program(struct dl_phdr_info* program, size_t size, void* unused) {
  (void)size, (void)unused;
  // The loader makes the start of a writable segment read-only, once it has relocated that.
  uintptr_t sealed_start = 0, sealed_end = 0;
  for (int i = 0; i < program->dlpi_phnum; i++) {
    const ElfW(Phdr)* header = &program->dlpi_phdr[i];
    if (header->p_type != PT_GNU_RELRO) continue;
    sealed_start = program->dlpi_addr + header->p_vaddr;
    sealed_end = sealed_start + header->p_memsz;
  }
  for (int i = 0; i < program->dlpi_phnum; i++) {
    const ElfW(Phdr)* header = &program->dlpi_phdr[i];
    uintptr_t start = program->dlpi_addr + header->p_vaddr;
    const uintptr_t end = start + header->p_memsz;
    if (header->p_type != PT_LOAD) continue;
    if (!(header->p_flags & PF_W)) {
      add(&constants, start, end);
      continue;
    }
    if (sealed_start <= start && start < sealed_end) start = sealed_end;
    if (start < end) add(&variables, start / page * page, (end + page - 1) / page * page);
  }
  return 1;
}

static bool is_zero(const char* at) { return !at[0] && !memcmp(at, at + 1, page - 1); }

// Pages of zeros are left alone, so that a large array takes memory only once it is used.
static void copy_to_zeros(char* zeros, const struct segment* from) {
  for (size_t at = 0; at < from->bytes; at += page) {
    if (!is_zero(from->start + at)) memcpy(zeros + at, from->start + at, page);
  }
}

// A forked child must get variables of its own, with the values that they had at the fork.

// Several threads may fork at once, and each segment has one for_child.
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void) {
  pthread_mutex_lock(&forking);
  for (struct segment* s = variables.each; s < variables.each + variables.count; s++) {
    s->for_child = mmap(NULL, s->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (s->for_child != MAP_FAILED) copy_to_zeros(s->for_child, s);
  }
}

static void in_parent(void) {
  for (struct segment* s = variables.each; s < variables.each + variables.count; s++) {
    if (s->for_child != MAP_FAILED) munmap(s->for_child, s->bytes);
  }
  pthread_mutex_unlock(&forking);
}

static void in_child(void) {
  for (struct segment* s = variables.each; s < variables.each + variables.count; s++) {
    if (mremap(s->for_child, s->bytes, s->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, s->start) ==
        MAP_FAILED)
      fail("fork", "there is no memory for the child's %zu bytes of global variables", s->bytes);
  }
  pthread_mutex_unlock(&forking);
}

size_t find_globals(void) {
  if (!page) {
    page = sysconf(_SC_PAGESIZE);
    dl_iterate_phdr(note_program, NULL);
    pthread_atfork(before_fork, in_parent, in_child);
  }
  size_t bytes = page;  // to align the first
  for (int i = 0; i < variables.count; i++) bytes += variables.each[i].bytes;
  return bytes;
}

void share_globals(const char* call, char* zeros) {
  zeros += -(uintptr_t)zeros % page;
  for (struct segment* s = variables.each; s < variables.each + variables.count; s++) {
    copy_to_zeros(zeros, s);
    // With an old size of 0, mremap maps shared pages a second time.
    if (mremap(zeros, 0, s->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, s->start) == MAP_FAILED)
      fail(call, "cannot share %zu bytes of global variables: mremap: %s", s->bytes,
           strerror(errno));
    s->in_heap = zeros;
    zeros += s->bytes;
  }
}

static const struct segment* find(const struct segments* in, const void* address, size_t bytes) {
  for (const struct segment* s = in->each; s < in->each + in->count; s++) {
    const size_t offset = (uintptr_t)address - (uintptr_t)s->start;
    if (offset < s->bytes && bytes <= s->bytes - offset) return s;
  }
  return NULL;
}

char* global_in_heap(const void* address, size_t bytes) {
  const struct segment* s = find(&variables, address, bytes);
  return s ? s->in_heap + ((const char*)address - s->start) : NULL;
}

bool is_constant(const void* address, size_t bytes) { return find(&constants, address, bytes); }
