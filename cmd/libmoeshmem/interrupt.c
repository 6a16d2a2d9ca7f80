// go:build cgo

// A program that handles SIGINT, as Python does, often only sets a flag, which nobody reads while
// a thread waits in the library or for its kernels. So the library counts the signals, in a handler
// that goes on to the program's. It leaves alone a signal that is ignored, or that ends the
// process.

#include <pthread.h>
#include <signal.h>

#include "bridge.h"

typedef void (*handler)(int, siginfo_t*, void*);

static handler theirs;
static uint64_t interrupts;
static pthread_mutex_t installing = PTHREAD_MUTEX_INITIALIZER;

// The flags stay the program's. A handler without SA_SIGINFO ignores the last two arguments.
static void count_interrupt(int number, siginfo_t* info, void* context) {
  __atomic_fetch_add(&interrupts, 1, __ATOMIC_RELAXED);  // pairs with the load below
  theirs(number, info, context);
}

// Only the first handler that is seen is ever followed. A later one may call this one in its turn,
// which would make a loop. Python installs the same one again at each signal.signal.
static void install(void) {
  struct sigaction found, replaced;
  if (sigaction(SIGINT, NULL, &found) || found.sa_handler == SIG_DFL || found.sa_handler == SIG_IGN)
    return;
  if (!theirs) theirs = found.sa_sigaction;
  if (found.sa_sigaction != theirs) return;
  found.sa_sigaction = count_interrupt;
  // Another thread may have installed a handler in between, and that must stand.
  if (!sigaction(SIGINT, &found, &replaced) && replaced.sa_sigaction != theirs)
    sigaction(SIGINT, &replaced, NULL);
}

uint64_t bridge_interrupts(void) {
  pthread_mutex_lock(&installing);
  install();
  pthread_mutex_unlock(&installing);
  return __atomic_load_n(&interrupts, __ATOMIC_RELAXED);  // pairs with the add above
}
