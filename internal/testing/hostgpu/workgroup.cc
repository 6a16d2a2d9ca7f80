#include "workgroup.hh"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "fault.hh"
#include "ordering.hh"
#include "settings.hh"

#ifndef __x86_64__
#error "fibers are written for x86-64"
#endif

// Switches between stacks. swapcontext would make a system call each time.
extern "C" [[gnu::visibility("hidden")]] void hostgpu_switch_fiber(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl hostgpu_switch_fiber
  .hidden hostgpu_switch_fiber
  .type hostgpu_switch_fiber, @function
hostgpu_switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace hostgpu {
namespace {

// The odd cache lines keep the stacks' tops out of each other's cache sets.
constexpr u64 kStackBytes = (64 << 10) + 5 * 64;
constexpr u64 kAllLanes = ~u64{0} >> (64 - kWave);

thread_local Workgroup* current_workgroup;
std::atomic<u32> units;

u8* map_stacks() {
  void* stacks = mmap(nullptr, kMostThreads * kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stacks == MAP_FAILED) die("there is no memory for a workgroup's stacks");
  madvise(stacks, kMostThreads * kStackBytes, MADV_NOHUGEPAGE);
  return static_cast<u8*>(stacks);
}

// stack_top is aligned to 16. entry never returns.
Fiber make_fiber(void* stack_top, void (*entry)()) {
  constexpr int kSavedRegisters = 6;
  void** top = static_cast<void**>(stack_top);
  top[-1] = nullptr;  // where entry would return to: ends a backtrace
  top[-2] = reinterpret_cast<void*>(entry);
  return top - 2 - kSavedRegisters;
}

bool same(Site a, Site b) {
  return a.line == b.line && (a.file == b.file || std::strcmp(a.file, b.file) == 0);
}

}  // namespace

Workgroup& Workgroup::current() { return *current_workgroup; }

Workgroup::Workgroup() : stacks_(map_stacks()), unit_(units++) {}

u8* Workgroup::stack_bottom(u32 thread) const { return stacks_ + thread * kStackBytes; }

void Workgroup::run(const Launch& launch, u32 id, u64 seed) {
  launch_ = &launch;
  id_ = id;
  random_ = seed;
  alive_ = launch.threads;
  idle_spins_ = rests_ = 0;
  threads_.assign(launch.threads, {});
  for (u32 i = 0; i < launch.threads; ++i) {
    threads_[i].fiber = make_fiber(stack_bottom(i + 1), thread_main);
  }
  waves_.assign((launch.threads + kWave - 1) / kWave, {});
  for (Wave& wave : waves_) wave.ready = kAllLanes;

  poison_thread_locals(launch.shared_bytes);
  begin_ordering(unit_, launch.gpu);
  current_workgroup = this;
  begin_bulk_copies();
  attribute_faults_to(this);
  choose_wave();
  running_ = favoured_wave_ * kWave + random_below(kWave);
  waves_[favoured_wave_].ready ^= u64{1} << running_ % kWave;
  hostgpu_switch_fiber(&home_, threads_[running_].fiber);
  end_bulk_copies(/*trapped=*/alive_ != 0);
  end_ordering();
  check_shared_overrun(launch.shared_bytes);
  attribute_faults_to(nullptr);
}

void Workgroup::thread_main() {
  Workgroup& self = current();
  const Kernel& kernel = *self.launch_->kernel;
  kernel.call(kernel.function, self.launch_->arguments.data());
  Thread& thread = self.threads_[self.running_];
  thread.returned = true;
  if (--self.alive_ == 0) hostgpu_switch_fiber(&thread.fiber, self.home_);
  self.give_way();
}

// Returns true for the last thread to arrive.
bool Workgroup::arrive(Barrier& barrier, Site site, u32 expected) {
  threads_[running_].waits_at = site;
  if (barrier.arrived == 0) {
    barrier.site = site;
  } else if (!same(barrier.site, site)) {
    die("threads disagree on a barrier: this one is at %s:%u, and others at %s:%u", site.file,
        site.line, barrier.site.file, barrier.site.line);
  }
  if (++barrier.arrived < expected) return false;
  barrier.arrived = 0;
  idle_spins_ = rests_ = 0;
  return true;
}

const Workgroup::Offers& Workgroup::wave_barrier(Site site, u32 offer) {
  constexpr u32 kMeanMeetingsPerTurn = 32;
  Wave& wave = waves_[running_ / kWave];
  Offers& offers = wave.offers[wave.barriers_passed % 2];
  if (wave.barrier.arrived == 0) offers.nonzero = 0;
  offers.values[running_ % kWave] = offer;
  offers.nonzero |= u64{offer != 0} << running_ % kWave;
  if (arrive(wave.barrier, site, kWave)) {
    ++wave.barriers_passed;
    wave.ready = kAllLanes;
    if (random_below(kMeanMeetingsPerTurn) == 0) choose_wave();
  }
  give_way();
  return offers;
}

void Workgroup::workgroup_barrier(Site site) {
  if (arrive(barrier_, site, launch_->threads)) {
    for (Wave& wave : waves_) wave.ready = kAllLanes;
    choose_wave();
  }
  give_way();
}

void Workgroup::trap() {
  fail_context(launch_->gpu);
  hostgpu_switch_fiber(&threads_[running_].fiber, home_);
}

void Workgroup::spin() {
  if (context_failed(launch_->gpu)) trap();
  waves_[running_ / kWave].spinning |= u64{1} << running_ % kWave;
  rest_if_idle();
  give_way();
}

void Workgroup::sleep_on(const void* channel, Site site) {
  threads_[running_].channel = channel;
  threads_[running_].waits_at = site;
  give_way();
}

void Workgroup::wake(const void* channel) {
  for (u32 i = 0; i < threads_.size(); ++i) {
    if (threads_[i].channel != channel) continue;
    threads_[i].channel = nullptr;
    waves_[i / kWave].ready |= u64{1} << i % kWave;
  }
}

// One wave runs for a long turn, so that it gets far ahead wherever no barrier holds it.
void Workgroup::give_way() {
  if (static_cast<u8*>(__builtin_frame_address(0)) < stack_bottom(running_)) {
    die("the stack of %llu bytes has overflowed", kStackBytes);
  }
  if (!waves_[favoured_wave_].ready) choose_wave();
  u64& ready = waves_[favoured_wave_].ready;
  const u32 start = random_below(64);
  const u32 lane = (start + __builtin_ctzll(__builtin_rotateright64(ready, start))) % 64;
  ready ^= u64{1} << lane;
  const u32 from = running_;
  running_ = favoured_wave_ * kWave + lane;
  if (running_ != from) hostgpu_switch_fiber(&threads_[from].fiber, threads_[running_].fiber);
}

void Workgroup::choose_wave() {
  const u32 count = waves_.size(), start = random_below(count);
  for (u32 i = 0; i < count; ++i) {
    favoured_wave_ = (start + i) % count;
    Wave& wave = waves_[favoured_wave_];
    wave.ready |= wave.spinning;
    wave.spinning = 0;
    if (wave.ready) return;
  }
  die_of_deadlock();
}

// Give up the core, which a hundred workgroups may share, to the one that is awaited.
void Workgroup::rest_if_idle() {
  constexpr u32 kSpinsPerRest = 256, kYields = 2, kNapStepUs = 50, kLongestNapUs = 1000;
  if (++idle_spins_ < kSpinsPerRest) return;
  idle_spins_ = 0;
  if (++rests_ <= kYields) {
    sched_yield();
  } else {
    usleep(std::min(rests_ - kYields, kLongestNapUs / kNapStepUs) * kNapStepUs);
  }
}

u32 Workgroup::random_below(u32 bound) {
  random_ = random_ * 6364136223846793005 + 1442695040888963407;
  return (random_ >> 32) * bound >> 32;
}

void Workgroup::die_of_deadlock() const {
  const auto alike = [](const Thread& a, const Thread& b) {
    return a.returned == b.returned && (a.returned || same(a.waits_at, b.waits_at));
  };
  for (u32 first = 0, end = 0; first < threads_.size(); first = end) {
    const Thread& thread = threads_[first];
    while (end < threads_.size() && alike(threads_[end], thread)) ++end;
    std::fprintf(stderr, "hostgpu: threads %u to %u ", first, end - 1);
    if (thread.returned) {
      std::fprintf(stderr, "have returned\n");
    } else {
      std::fprintf(stderr, "wait at %s:%u\n", thread.waits_at.file, thread.waits_at.line);
    }
  }
  die("threads disagree on a barrier: none can go on");
}

}  // namespace hostgpu

// The functions of host.hh that need the running workgroup.
namespace moeshmem::gpu {

using namespace hostgpu;

u32 thread_id() { return Workgroup::current().thread(); }
u32 block_id() { return Workgroup::current().id(); }
u32 block_size() { return Workgroup::current().launch().threads; }
u32 grid_size() { return Workgroup::current().launch().workgroups; }
void sync_block(Site site) { Workgroup::current().workgroup_barrier(site); }
void sync_wave(Site site) { Workgroup::current().wave_barrier(site, 0); }
LaneMask ballot(bool vote, Site site) {
  return Workgroup::current().wave_barrier(site, vote).nonzero;
}
u32 shuffle(u32 value, u32 lane, Site site) {
  return Workgroup::current().wave_barrier(site, value).values[lane % kWave];
}

u64 now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
void pause() { Workgroup::current().spin(); }
void trap() { Workgroup::current().trap(); }

}  // namespace moeshmem::gpu
