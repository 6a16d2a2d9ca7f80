#include "ordering.hh"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "fault.hh"

namespace hostgpu {
namespace {

// Further units share entries of a Clock. That can hide a fault, but not invent one.
constexpr u32 kUnitBits = 6;

// A vector clock: the latest known stamp of each unit.
struct Clock {
  void join(const Clock& other) {
    for (u32 i = 0; i < stamps.size(); ++i) stamps[i] = std::max(stamps[i], other.stamps[i]);
  }
  std::array<u32, 1 << kUnitBits> stamps = {};
};

// What was released to the whole system, and what only to one GPU.
struct Released {
  void join(const Released& other) {
    system.join(other.system);
    device.join(other.device);
  }
  Clock system, device;
};

// What the last atomic of a kernel left in a word, and whose it was.
struct Word {
  u64 value;
  u32 unit, stamp;
  int gpu;
  Released released;
};

struct Observer {
  u32 unit;
  int gpu;
  bool in_atomic;
  Clock known;
  Clock inherited;  // from the kernels that had ended when it began
  Clock pending;    // seen by relaxed loads, and known after a fence
  Released fenced;  // what a relaxed store passes on
};

thread_local Observer self;

std::mutex mutex;
u32 last_stamp;
Clock finished;  // by workgroups that have ended
Clock outside;   // released to whoever is not a kernel here: the host, a proxy, a peer process
std::unordered_map<const void*, Word> words;

// The last store to 16 bytes. Those that collide in the table are forgotten.
constexpr u32 kIndexBits = 20;
struct Store {
  u64 tag : 23, dwords : 4, unit : kUnitBits, stamp : 31;
};
std::atomic<Store> stores[1 << kIndexBits];

// Visits each 16 bytes of a range, with a bit for each of its dwords that the range touches.
template <class Visit>
[[gnu::always_inline]] inline void each_granule(u64 begin, u64 end, Visit visit) {
  for (u64 granule = begin / 16; granule * 16 < end; ++granule) {
    const u32 first = std::max(begin, granule * 16) % 16 / 4;
    const u32 last = (std::min(end, granule * 16 + 16) - 1) % 16 / 4;
    visit(stores[granule % (1 << kIndexBits)], granule >> kIndexBits, (2u << last) - (1u << first));
  }
}

Clock publish() {
  const Clock before = self.known;
  self.known.stamps[self.unit] = ++last_stamp;
  return before;
}

u64 value_of(const void* at, u32 bytes) {
  return bytes == 4 ? __atomic_load_n(static_cast<const u32*>(at), __ATOMIC_RELAXED)
                    : __atomic_load_n(static_cast<const u64*>(at), __ATOMIC_RELAXED);
}

[[gnu::always_inline]] inline void check_load(const void* at, u64 bytes, void* code) {
  const u64 begin = reinterpret_cast<u64>(at);
  each_granule(begin, begin + bytes, [&](std::atomic<Store>& place, u64 tag, u32 dwords) {
    const Store store = place.load(std::memory_order_relaxed);
    if (store.tag != tag || !(store.dwords & dwords)) return;
    if (store.stamp <= self.known.stamps[store.unit] || store.unit == self.unit || self.in_atomic)
      return;
    Dl_info library = {};
    dladdr(code, &library);
    die("a load of %p follows another workgroup's store with no release and acquire between them "
        "(if its value is thrown away, use load_speculative): see llvm-addr2line -Cfie %s %#tx",
        at, library.dli_fname,
        static_cast<char*>(code) - 1 - static_cast<char*>(library.dli_fbase));
  });
}

}  // namespace

void begin_ordering(u32 unit, int gpu) {
  const std::lock_guard lock(mutex);
  self = {unit % (1 << kUnitBits), gpu, false, finished, finished, {}, {}};
  publish();
}

void end_ordering() {
  const std::lock_guard lock(mutex);
  finished.join(self.known);
}

void note_load(const void* at, u64 bytes) { check_load(at, bytes, __builtin_return_address(0)); }

// Only whole dwords are stamped, as neighbouring bytes may have other writers.
void note_store(const void* at, u64 bytes) {
  const u64 begin = (reinterpret_cast<u64>(at) + 3) / 4 * 4,
            end = (reinterpret_cast<u64>(at) + bytes) / 4 * 4;
  if (begin >= end || self.in_atomic) return;
  const u32 unit = self.unit, stamp = self.known.stamps[unit];
  each_granule(begin, end, [&](std::atomic<Store>& place, u64 tag, u32 dwords) {
    const Store old = place.load(std::memory_order_relaxed);
    if (old.tag == tag && old.stamp == stamp) dwords |= old.dwords;
    place.store({tag, dwords, unit, stamp}, std::memory_order_relaxed);
  });
}

void note_fence(u32 scope) {
  const std::lock_guard lock(mutex);
  self.known.join(self.pending);
  self.fenced.device = publish();
  if (scope != kOnDevice) self.fenced.system = self.fenced.device;
}

AtomicAccess::AtomicAccess(const void* at, u32 bytes, u32 order)
    : at_(at), bytes_(bytes), order_(order) {
  mutex.lock();
  self.in_atomic = true;
  before_ = value_of(at, bytes);
}

AtomicAccess::~AtomicAccess() {
  const u64 value = value_of(at_, bytes_);
  Word& word = words[at_];
  // A value that no kernel here left has come from outside, perhaps during the access.
  // So may one that a workgroup left before this one began.
  if (before_ != word.value || (!(order_ & kStores) && value != word.value)) word.stamp = 0;
  if (word.stamp <= self.inherited.stamps[word.unit]) {
    word.released.system.join(outside);
    word.released.system.join(finished);
  }
  if (order_ & kLoads) {
    Clock& learned = order_ & kAcquires ? self.known : self.pending;
    learned.join(word.released.system);
    if (word.gpu == self.gpu) learned.join(word.released.device);
  }
  if (order_ & kStores) {
    // An update continues the earlier releases, and a plain store ends them.
    if (!(order_ & kLoads)) word.released = {};
    word.released.join(self.fenced);
    if (order_ & kReleases)
      (order_ & kOnDevice ? word.released.device : word.released.system).join(publish());
    if (order_ & kReleasesEarlierKernels) word.released.system.join(self.inherited);
    outside.join(word.released.system);
    word.value = value;
    word.gpu = self.gpu;
    word.unit = self.unit;
    word.stamp = self.known.stamps[self.unit];
  }
  self.in_atomic = false;
  mutex.unlock();
}

// The compiler calls these before each load and store of a program.
#define HOSTGPU_HOOKS(bytes)                              \
  extern "C" void __sanitizer_cov_load##bytes(void* at) { \
    check_load(at, bytes, __builtin_return_address(0));   \
  }                                                       \
  extern "C" void __sanitizer_cov_store##bytes(void* at) { note_store(at, bytes); }
HOSTGPU_HOOKS(1)
HOSTGPU_HOOKS(2)
HOSTGPU_HOOKS(4)
HOSTGPU_HOOKS(8)
HOSTGPU_HOOKS(16)

}  // namespace hostgpu
