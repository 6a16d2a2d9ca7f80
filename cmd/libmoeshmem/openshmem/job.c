// The start and the end of a job.

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "layer.h"

struct job job;

static int starts;     // the calls of shmem_init that no shmem_finalize has matched
static pid_t process;  // a forked child is no PE
static bool ending;    // a thread of this PE is ending the process
static pthread_t watcher;
static sem_t stop_watching;

// ---- Ending every PE ----

// control.exit holds this bit, and the exit status in its low byte.
enum { ENDED = 256 };

static void follow_exit(void) {
  // Pairs with the store or the signal in end_others.
  const uint64_t word = job.control ? __atomic_load_n(&job.control->exit, __ATOMIC_ACQUIRE) : 0;
  if (!word) return;
  // The program's other threads are still running, so its exit handlers cannot be.
  fflush(NULL);
  _exit(word % ENDED);
}

// A PE must end even if it is computing, or polling a variable by itself.
static void* watch(void* unused) {
  enum { PERIOD_NS = 50000000, SECOND_NS = 1000000000 };
  struct timespec until;
  do {
    follow_exit();
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += PERIOD_NS;
    until.tv_sec += until.tv_nsec / SECOND_NS;
    until.tv_nsec %= SECOND_NS;
  } while (sem_timedwait(&stop_watching, &until));
  return unused;
}

static void start_watcher(const char* call) {
  sigset_t all, before;
  sigfillset(&all);
  sem_init(&stop_watching, 0, 0);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // the program's signals are for its own threads
  const int error = pthread_create(&watcher, NULL, watch, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error) fail(call, "cannot start a thread: %s", strerror(error));
}

// Has every other PE exit. The job ends whether or not the calls to remote PEs succeed.
static void end_others(int status) {
  if (!job.control) return;
  const uint64_t ended = ENDED | (uint8_t)status;
  uint64_t* const word = &job.control->exit;
  for (int pe = 0; pe < job.pes; pe++) {
    if (!is_near(pe))
      moeshmem_put_signal_nbi(job.context, NULL, NULL, 0, word, ended, MOESHMEM_SIGNAL_SET, pe);
  }
  moeshmem_quiet(job.context);
  for (int pe = 0; pe < job.pes; pe++) {
    // Pairs with the load in follow_exit.
    if (is_near(pe) && pe != job.me)
      __atomic_store_n((uint64_t*)on_peer((char*)word, pe), ended, __ATOMIC_RELEASE);
  }
}

void fail(const char* call, const char* format, ...) {
  if (getpid() == process) follow_exit();  // a call that fails for that reason is no news
  char text[2048];
  const int start = snprintf(text, sizeof text, "%s: ", call);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + start, sizeof text - start, format, arguments);
  va_end(arguments);
  if (job.pes) {
    fprintf(stderr, "moeshmem: PE %d: %s\n", job.me, text);
  } else {
    fprintf(stderr, "moeshmem: %s\n", text);
  }
  fflush(NULL);
  end_others(EXIT_FAILURE);
  if (job.pes) moeshmem_pe_abort(job.pe, text);
  _exit(EXIT_FAILURE);
}

void check(const char* call, moeshmem_status status) {
  if (status != MOESHMEM_OK) fail(call, "%s", moeshmem_last_error());
}

void check_started(const char* call) {
  if (!job.pes)
    fail(call, "this process is not a PE: make the call between shmem_init and shmem_finalize");
}

void shmem_global_exit(int status) {
  fflush(NULL);  // a launcher may kill this PE as soon as another has ended
  // The first of several threads ends the process. This pairs with their exchanges.
  while (__atomic_exchange_n(&ending, true, __ATOMIC_RELAXED)) pause();
  end_others(status);
  exit(status);
}

// ---- Start-up ----

// Returns the bytes that the program may allocate. Letters after the unit's first do not count.
static size_t requested_heap(const char* call) {
  static const char* const variables[] = {"SHMEM_SYMMETRIC_SIZE", "MOESHMEM_HEAP_SIZE"};
  static const char units[] = "bBkKmMgGtT";
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
    const char* text = getenv(variables[i]);
    if (!text || !*text) continue;
    char* rest;
    double bytes = strtod(text, &rest);
    const char* unit = rest == text ? NULL : strchr(units, rest[strspn(rest, " ")]);
    if (unit && *unit) bytes *= (double)(1LL << 10 * ((unit - units) / 2));
    if (!unit || !(bytes >= 0 && bytes <= 0x1p45))
      fail(call, "%s is \"%s\": give a size up to 32T, such as 512M or 1.5G", variables[i], text);
    return bytes;
  }
  return 1 << 30;
}

static int gather_alone(void* unused, const void* mine, void* all, size_t bytes) {
  (void)unused;
  memcpy(all, mine, bytes);
  return 0;
}

static void open_pe(const char* call) {
  moeshmem_pe_config config = {.size = sizeof config,
                               .backend = MOESHMEM_BACKEND_CPU,
                               .heap_bytes = heap_size(requested_heap(call))};
  moeshmem_status status = moeshmem_pe_open(&config, &job.pe);
  if (status == MOESHMEM_START && strstr(moeshmem_last_error(), "is not part of a job")) {
    config.all_gather = gather_alone;
    config.pes = 1;
    status = moeshmem_pe_open(&config, &job.pe);
  }
  check(call, status);
  moeshmem_pe_info info = {.size = sizeof info};
  check(call, moeshmem_pe_describe(job.pe, &info));
  if (info.pes > MAX_PES) fail(call, "there are %d PEs: use up to %d", (int)info.pes, MAX_PES);
  job.context = moeshmem_default_context(job.pe);
  job.me = info.rank;
  job.pes = info.pes;
  job.first_near = info.first_near;
  job.near_pes = info.near_pes;
  job.direct = info.machines == 1;
  const char* mode = getenv("MOESHMEM_SDMA");
  job.packets = mode && (!strcasecmp(mode, "on") || !strcasecmp(mode, "always"));
}

// Other PEs may still need this one's memory, so a program that ends well waits for them.
static void finalize_at_exit(int status, void* unused) {
  (void)unused;
  if (status != 0 || ending || starts == 0) return;
  starts = 1;
  shmem_finalize();
}

static void leave_job_in_child(void) {
  job = (struct job){0};
  starts = 0;
}

static void start(const char* call) {
  if (starts++) return;
  if (!process) {
    on_exit(finalize_at_exit, NULL);
    pthread_atfork(NULL, NULL, leave_job_in_child);
  }
  process = getpid();
  open_pe(call);
  open_heap(call);
  open_teams();
  start_watcher(call);
  check(call, moeshmem_barrier(job.pe));  // no PE puts to variables that are still being moved
}

void shmem_init(void) { start(__func__); }

void start_pes(int npes) {
  (void)npes;
  start(__func__);
}

int shmem_init_thread(int requested, int* provided) {
  (void)requested;
  start(__func__);
  shmem_query_thread(provided);
  return 0;
}

void shmem_query_thread(int* provided) {
  if (provided) *provided = SHMEM_THREAD_MULTIPLE;
}

void shmem_finalize(void) {
  if (starts == 0 || ending) return;
  barrier(__func__, team_members(__func__, SHMEM_TEAM_WORLD));
  if (--starts) return;
  sem_post(&stop_watching);
  pthread_join(watcher, NULL);
  forget_blocks();
  close_heap();
  const moeshmem_pe pe = job.pe;
  job = (struct job){.me = job.me};
  check(__func__, moeshmem_pe_close(pe));
}

// ---- Queries ----

int shmem_my_pe(void) { return process ? job.me : -1; }
int shmem_n_pes(void) { return job.pes ? job.pes : -1; }
int _my_pe(void) { return shmem_my_pe(); }
int _num_pes(void) { return shmem_n_pes(); }
int shmem_pe_accessible(int pe) { return pe >= 0 && pe < job.pes; }

void shmem_info_get_version(int* major, int* minor) {
  *major = SHMEM_MAJOR_VERSION;
  *minor = SHMEM_MINOR_VERSION;
}

void shmem_info_get_name(char* name) { strcpy(name, SHMEM_VENDOR_STRING); }

// This call is for a profiler to intercept. The specification has the library ignore it.
void shmem_pcontrol(int level, ...) { (void)level; }
