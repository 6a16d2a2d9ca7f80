// go:build cgo

// A forked child has none of the threads of Go's runtime, so a call that entered it could hang.
// Every function that cgo exports enters through two others, which the linker sends here first:
// see the flags in process.go.

#include <pthread.h>
#include <string.h>

#include "bridge.h"

static int forked;

static void note_fork(void) { forked = 1; }

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, note_fork);
}

size_t __real__cgo_wait_runtime_init_done(void);
void __real_crosscall2(void (*function)(void*), void* frame, int bytes, size_t context);

size_t __wrap__cgo_wait_runtime_init_done(void) {
  return forked ? 0 : __real__cgo_wait_runtime_init_done();
}

// The frame holds the function's arguments, and ends with its result, which is always a status.
void __wrap_crosscall2(void (*function)(void*), void* frame, int bytes, size_t context) {
  static const char refusal[] =
      "moeshmem: this process was forked after the library was loaded: fork earlier, or start the "
      "child with exec, as Python's spawn does";
  const moeshmem_status status = MOESHMEM_START;
  if (!forked) {
    __real_crosscall2(function, frame, bytes, context);
    return;
  }
  bridge_set_error(refusal, sizeof refusal - 1, -1);
  memcpy((char*)frame + bytes - sizeof status, &status, sizeof status);
}
