// Runs a workgroup's threads as fibers of the calling OS thread.
#pragma once

#include <vector>

#include "moeshmem/gpu.h"

namespace hostgpu {

using moeshmem::gpu::kWave;

// A suspended fiber is its stack pointer.
using Fiber = void*;

struct Launch {
  const Kernel* kernel;
  int gpu;
  u32 workgroups, threads, shared_bytes;
  std::vector<u8> arguments;
};

class Workgroup {
 public:
  // The values that the lanes of a wave exchange in a vote or a shuffle.
  struct Offers {
    u32 values[kWave];
    u64 nonzero;
  };

  // The workgroup of this OS thread. It may be asked for only inside a kernel.
  static Workgroup& current();

  Workgroup();
  void run(const Launch& launch, u32 id, u64 seed);

  const Launch& launch() const { return *launch_; }
  u32 id() const { return id_; }
  u32 thread() const { return running_; }

  // Another fiber can run only during these calls.
  const Offers& wave_barrier(Site site, u32 offer);
  void workgroup_barrier(Site site);
  void spin();
  void sleep_on(const void* channel, Site site);

  void wake(const void* channel);
  // Fails the context, and ends this workgroup where its threads stand. Others end as they spin.
  void trap();

 private:
  struct Thread {
    Fiber fiber;
    Site waits_at;
    const void* channel;
    bool returned;
  };
  struct Barrier {
    Site site;
    u32 arrived;
  };
  // The masks have a bit for each lane.
  struct Wave {
    u64 ready, spinning;
    Barrier barrier;
    u32 barriers_passed;
    // There are two, since a lane may reach the next barrier before another has read the last.
    Offers offers[2];
  };

  static void thread_main();
  u8* stack_bottom(u32 thread) const;
  bool arrive(Barrier& barrier, Site site, u32 expected);
  void give_way();
  void choose_wave();
  void rest_if_idle();
  u32 random_below(u32 bound);
  [[noreturn]] void die_of_deadlock() const;

  u8* const stacks_;
  const u32 unit_;
  const Launch* launch_ = nullptr;
  u32 id_ = 0, running_ = 0, favoured_wave_ = 0, alive_ = 0;
  u32 idle_spins_ = 0, rests_ = 0;
  u64 random_ = 0;
  Fiber home_ = nullptr;
  Barrier barrier_ = {};
  std::vector<Thread> threads_;
  std::vector<Wave> waves_;
};

// A workgroup's shared memory is this library's thread-local storage: see shared_memory.cc.
// Poisoning overwrites the library's own thread-local variables too, so set them afterwards.
void poison_thread_locals(u32 dynamic_bytes);
// Dynamic shared memory counts only as far as the running launch asked for it.
bool is_shared(const void* at, u64 bytes);
void check_shared_overrun(u32 dynamic_bytes);

// These bracket a workgroup's use of its bulk copy unit: see bulk.cc.
void begin_bulk_copies();
void end_bulk_copies(bool trapped);

}  // namespace hostgpu
