// A workgroup's bulk copy unit (TMA). It does everything as late as it may, so that a
// missing wait corrupts data.
#include <cstring>
#include <memory>
#include <unordered_map>

#include "fault.hh"
#include "settings.hh"
#include "workgroup.hh"

namespace hostgpu {
namespace {

// The arrival word holds this value, so that a copy or a store over it is noticed.
constexpr u64 kArrivalMark = 0xA221'7A1A'221A'7A1A;

struct BulkCopy {
  u8* to;
  const u8* from;
  u32 bytes;
};

struct Arrival {
  std::vector<BulkCopy> loads;
  u32 parity = 0;
  bool ended = false;
};

struct Stores {
  // The stores go backwards, since hardware does not order one after another.
  void land() {
    for (; !read.empty(); read.pop_back()) {
      const u64 rest = held.size() - read.back().bytes;
      if (kChecks) note_store(read.back().to, read.back().bytes);
      std::memcpy(read.back().to, held.data() + rest, read.back().bytes);
      held.resize(rest);
    }
  }

  std::vector<BulkCopy> unread, read;
  std::vector<u8> held;  // the data of those read, end to end
};

struct BulkUnit {
  std::unordered_map<const u64*, Arrival> arrivals;
  std::unordered_map<u32, Stores> stores;  // by thread, since a thread waits for its own alone
};

thread_local BulkUnit* unit;

Stores& own_stores() { return unit->stores[Workgroup::current().thread()]; }

Arrival& find(const u64* arrival) {
  const auto found = unit->arrivals.find(arrival);
  if (found == unit->arrivals.end())
    die("the arrival word at %p is used before bulk_init", arrival);
  if (*arrival != kArrivalMark) die("the arrival word at %p has been overwritten", arrival);
  return found->second;
}

void check_copy(const u8* shared, const u8* global, u32 bytes) {
  if ((reinterpret_cast<u64>(shared) | reinterpret_cast<u64>(global) | bytes) % 16 != 0) {
    die("a bulk copy of %u bytes between %p and %p is not aligned to 16", bytes, shared, global);
  }
  if (!is_shared(shared, bytes) || is_shared(global, 1)) {
    die("a bulk copy of %u bytes needs %p in shared memory and %p outside", bytes, shared, global);
  }
}

}  // namespace

void begin_bulk_copies() { unit = new BulkUnit; }

// The next workgroup reuses the shared memory, so no copy may still be pending.
void end_bulk_copies(bool trapped) {
  const std::unique_ptr<BulkUnit> ended(unit);
  if (trapped) return;
  for (const auto& [word, arrival] : ended->arrivals) {
    if (!arrival.loads.empty()) die("the workgroup ended with a bulk load under way");
  }
  for (auto& [thread, stores] : ended->stores) {
    if (!stores.unread.empty()) die("thread %u ended before its bulk store was read", thread);
    stores.land();
  }
}

}  // namespace hostgpu

namespace moeshmem::gpu {

using namespace hostgpu;

void bulk_init(u64* arrival) {
  if (!is_shared(arrival, sizeof *arrival)) {
    die("the arrival word at %p is not in shared memory", arrival);
  }
  *arrival = kArrivalMark;
  unit->arrivals[arrival] = {};
}

void bulk_load(u8* shared, const u8* from, u32 bytes, u64* arrival) {
  check_copy(shared, from, bytes);
  if (find(arrival).ended) die("a bulk load starts before the last ones were awaited");
  if (kChecks) note_load(from, bytes);
  find(arrival).loads.push_back({shared, from, bytes});
  std::memset(shared, kPoison, bytes);  // the old data may be gone from now on
}

void bulk_end_loads(u64* arrival) {
  if (find(arrival).ended) die("bulk loads are ended twice");
  find(arrival).ended = true;
  Workgroup::current().wake(arrival);
}

void bulk_await_loads(u64* arrival, u32 parity) {
  Arrival& state = find(arrival);
  while (state.parity == parity && !state.ended) {
    Workgroup::current().sleep_on(arrival, Site::here());
  }
  if (state.parity != parity) return;
  for (const BulkCopy& load : state.loads) std::memcpy(load.to, load.from, load.bytes);
  state.loads.clear();
  state.parity ^= 1;
  state.ended = false;
}

void bulk_store(u8* to, const u8* shared, u32 bytes) {
  check_copy(shared, to, bytes);
  own_stores().unread.push_back({to, shared, bytes});
}

void bulk_await_store_reads() {
  Stores& stores = own_stores();
  for (const BulkCopy& store : stores.unread) {
    stores.held.insert(stores.held.end(), store.from, store.from + store.bytes);
    stores.read.push_back(store);
  }
  stores.unread.clear();
}

void bulk_await_stores() {
  bulk_await_store_reads();
  own_stores().land();
}

}  // namespace moeshmem::gpu
