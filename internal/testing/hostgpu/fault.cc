#include "fault.hh"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>

#include "settings.hh"
#include "workgroup.hh"

namespace hostgpu {
namespace {

// A thread_local would allocate on its first use, which a signal handler must not do.
const pthread_key_t running_workgroup = [] {
  pthread_key_t key;
  pthread_key_create(&key, nullptr);
  return key;
}();

struct sigaction earlier_action;

std::atomic<u64> failed_contexts;  // a bit for each GPU

void on_bad_access(int signal, siginfo_t* info, void* context) {
  if (pthread_getspecific(running_workgroup)) {
    char* code =
        reinterpret_cast<char*>(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]);
    Dl_info place = {};
    dladdr(code, &place);
    // The processor gives no address for a misaligned vector or a pointer made of poison.
    die("%s at %p: see addr2line -Cfie %s %#tx",
        info->si_code == SI_KERNEL ? "a misaligned or wild access" : "an illegal access",
        info->si_addr, place.dli_fname, code - static_cast<char*>(place.dli_fbase));
  }
  // Go turns its own faults into panics.
  if (earlier_action.sa_flags & SA_SIGINFO) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    sigaction(signal, &earlier_action, nullptr);
  }
}

int catch_bad_accesses() {
  struct sigaction action = {};
  action.sa_sigaction = on_bad_access;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);
  return sigaction(SIGSEGV, &action, &earlier_action);
}

}  // namespace

void die(const char* format, ...) {
  flockfile(stderr);  // never unlocked, so that only the first fault is printed
  std::fprintf(stderr, "hostgpu: ");
  if (const auto* workgroup =
          static_cast<const Workgroup*>(pthread_getspecific(running_workgroup))) {
    std::fprintf(stderr, "%s, workgroup %u, thread %u (MOESHMEM_HOSTGPU_SEED=%llu): ",
                 workgroup->launch().kernel->name, workgroup->id(), workgroup->thread(),
                 settings().seed);
  }
  va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
  std::fprintf(stderr, "\n");
  // Go's handler would bury the message under every goroutine's stack.
  signal(SIGABRT, SIG_DFL);
  std::abort();
}

void attribute_faults_to(const Workgroup* workgroup) {
  [[maybe_unused]] static const int once = catch_bad_accesses();
  pthread_setspecific(running_workgroup, workgroup);
}

void fail_context(int gpu) { failed_contexts |= u64{1} << gpu; }

bool context_failed(int gpu) { return failed_contexts >> gpu & 1; }

}  // namespace hostgpu
