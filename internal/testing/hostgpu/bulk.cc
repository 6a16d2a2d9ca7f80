#include "bulk.hh"

#include <cstring>

#include "fault.hh"
#include "hardware.hh"
#include "ordering.hh"
#include "sanitizer.hh"
#include "shared_memory.hh"
#include "workgroup.hh"

namespace hostgpu {
namespace {

// The arrival word holds this value, so that a copy or a store over it is noticed.
constexpr u64 kArrivalMark = 0xA221'7A1A'221A'7A1A;

thread_local BulkUnit* current_unit;

void check_copy(const u8* shared, const u8* global, u32 bytes) {
  if ((reinterpret_cast<u64>(shared) | reinterpret_cast<u64>(global) | bytes) % 16 != 0) {
    die("a bulk copy of %u bytes between %p and %p is not aligned to 16", bytes, shared, global);
  }
  if (!is_shared(shared, bytes) || is_shared(global, 1)) {
    die("a bulk copy of %u bytes needs %p in shared memory and %p outside", bytes, shared, global);
  }
}

}  // namespace

BulkUnit& BulkUnit::current() { return *current_unit; }

void BulkUnit::attach() { current_unit = this; }

// The next workgroup reuses the shared memory, so no copy may still be pending.
void BulkUnit::finish() {
  for (const auto& [word, arrival] : arrivals_) {
    if (!arrival.loads.empty()) die("the workgroup ended with a bulk load under way");
  }
  for (auto& [thread, stores] : stores_) {
    if (!stores.unread.empty()) die("thread %u ended before its bulk store was read", thread);
    stores.land();
  }
}

BulkUnit::Arrival& BulkUnit::find(const u64* arrival) {
  const auto found = arrivals_.find(arrival);
  if (found == arrivals_.end()) die("the arrival word at %p is used before bulk_init", arrival);
  if (*arrival != kArrivalMark) die("the arrival word at %p has been overwritten", arrival);
  return found->second;
}

void BulkUnit::init(u64* arrival) {
  if (!is_shared(arrival, sizeof *arrival)) {
    die("the arrival word at %p is not in shared memory", arrival);
  }
  *arrival = kArrivalMark;
  arrivals_[arrival] = {};
}

void BulkUnit::load(u8* shared, const u8* from, u32 bytes, u64* arrival) {
  check_copy(shared, from, bytes);
  if (find(arrival).ended) die("a bulk load starts before the last ones were awaited");
  if (kChecks) note_load(from, bytes);
  find(arrival).loads.push_back({shared, from, bytes});
  std::memset(shared, kPoison, bytes);  // the old data may be gone from now on
}

void BulkUnit::end_loads(u64* arrival) {
  if (find(arrival).ended) die("bulk loads are ended twice");
  find(arrival).ended = true;
  Workgroup::current().wake(arrival);
}

void BulkUnit::await_loads(u64* arrival, u32 parity) {
  Arrival& state = find(arrival);
  while (state.parity == parity && !state.ended) {
    Workgroup::current().sleep_on(arrival, Site::here());
  }
  if (state.parity != parity) return;
  for (const Copy& load : state.loads) std::memcpy(load.to, load.from, load.bytes);
  state.loads.clear();
  state.parity ^= 1;
  state.ended = false;
}

void BulkUnit::store(u8* to, const u8* shared, u32 bytes) {
  check_copy(shared, to, bytes);
  stores_[Workgroup::current().thread()].unread.push_back({to, shared, bytes});
}

void BulkUnit::await_store_reads() {
  Stores& stores = stores_[Workgroup::current().thread()];
  for (const Copy& store : stores.unread) {
    stores.held.insert(stores.held.end(), store.from, store.from + store.bytes);
    stores.read.push_back(store);
  }
  stores.unread.clear();
}

void BulkUnit::await_stores() {
  await_store_reads();
  stores_[Workgroup::current().thread()].land();
}

// The stores go backwards, since hardware does not order one after another.
void BulkUnit::Stores::land() {
  for (; !read.empty(); read.pop_back()) {
    const u64 rest = held.size() - read.back().bytes;
    if (kChecks) note_store(read.back().to, read.back().bytes);
    std::memcpy(read.back().to, held.data() + rest, read.back().bytes);
    held.resize(rest);
  }
}

}  // namespace hostgpu
