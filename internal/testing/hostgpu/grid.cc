#include "grid.hh"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>

#include "hardware.hh"
#include "settings.hh"
#include "worker.hh"

namespace hostgpu {
namespace {

struct Unit {
  Worker worker;
  Workgroup workgroup;
};

// Worker threads are reused, since new threads and stacks cost more than most kernels.
std::mutex idle_mutex;
std::vector<Unit*> idle_units;

Unit* take_unit() {
  const std::lock_guard lock(idle_mutex);
  if (idle_units.empty()) return new Unit;
  Unit* unit = idle_units.back();
  idle_units.pop_back();
  return unit;
}

}  // namespace

void run_grid(const Launch& launch) {
  static std::atomic<u64> launches;
  std::mt19937_64 random(settings().seed + launches++);
  const u64 seed = random();

  // Hardware promises no order among workgroups.
  std::vector<u32> first_ids(std::min(launch.workgroups, kUnits));
  std::iota(first_ids.begin(), first_ids.end(), 0);
  std::shuffle(first_ids.begin(), first_ids.end(), random);
  std::atomic<u32> next_id = first_ids.size();

  std::vector<Unit*> units;
  for (const u32 first_id : first_ids) {
    Unit* unit = units.emplace_back(take_unit());
    unit->worker.push([&, unit, first_id] {
      for (u32 id = first_id; id < launch.workgroups; id = next_id++) {
        unit->workgroup.run(launch, id, seed * (2 * u64{id} + 1));
      }
    });
  }
  for (Unit* unit : units) unit->worker.wait();
  const std::lock_guard lock(idle_mutex);
  idle_units.insert(idle_units.end(), units.begin(), units.end());
}

}  // namespace hostgpu
