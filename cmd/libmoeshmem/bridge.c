// go:build cgo

#include "bridge.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

extern char** environ;

// Go puts this library's thread-local variables in the loader's static block, where little room is
// left for a library that is opened late, as Python opens it. So a pthread key holds the errors.
static pthread_key_t last_error;
static pthread_once_t last_error_made = PTHREAD_ONCE_INIT;

static void make_last_error(void) { pthread_key_create(&last_error, free); }

struct failure {
  int64_t pe;
  char text[];
};

static struct failure* latest(void) {
  pthread_once(&last_error_made, make_last_error);
  return pthread_getspecific(last_error);
}

const char* moeshmem_last_error(void) { return latest() ? latest()->text : ""; }

int64_t moeshmem_last_error_pe(void) { return latest() ? latest()->pe : -1; }

void bridge_set_error(const char* text, size_t length, int64_t pe) {
  free(latest());
  struct failure* failure = calloc(1, sizeof *failure + length + 1);
  if (failure) {
    failure->pe = pe;
    memcpy(failure->text, text, length);
  }
  pthread_setspecific(last_error, failure);
}

int moeshmem_abi_version(void) { return MOESHMEM_ABI_VERSION; }

char** bridge_environment(void) { return environ; }

int bridge_all_gather(moeshmem_all_gather_fn call, uintptr_t context, const void* mine, void* all,
                      size_t bytes) {
  return call((void*)context, mine, all, bytes);
}
