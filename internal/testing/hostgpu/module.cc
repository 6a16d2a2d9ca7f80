// The driver's modules and launches. Every module holds every program: the image is not read.
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "driver.hh"
#include "settings.hh"
#include "workgroup.hh"

namespace hostgpu {
namespace {

struct Module {
  const int gpu = current_gpu();
};

struct Function {
  Function(Handle module, const Kernel* kernel) : module(module), kernel(kernel) {}
  const Handle module;
  const Kernel* const kernel;
  std::atomic<u32> most_shared_bytes = kDefaultSharedBytes;
};

Handles<Module> modules;
Handles<Function> functions;

bool is_loaded_here(Handle handle) {
  const auto module = modules.find(handle);
  return module && module->gpu == current_gpu();
}

void* this_library() {
  Dl_info library;
  dladdr(&modules, &library);
  return dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
}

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

// Runs a launch's workgroups to their end, each on an OS thread, and at most kUnits at once.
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

}  // namespace

extern "C" {

Result cuModuleLoadData(Handle* module, const void* image) {
  HOSTGPU_REQUIRE_CONTEXT();
  if (!image) return kInvalidValue;
  wait_for_all_streams();
  *module = modules.add(std::make_shared<Module>());
  return kSuccess;
}

Result cuModuleUnload(Handle module) {
  HOSTGPU_REQUIRE_CONTEXT();
  wait_for_all_streams();
  for (const auto& [handle, function] : functions.all()) {
    if (function->module == module) functions.remove(handle);
  }
  return modules.remove(module) ? kSuccess : kInvalidHandle;
}

Result cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  HOSTGPU_REQUIRE_CONTEXT();
  if (!is_loaded_here(module)) return kInvalidHandle;
  for (const Kernel* kernel = Kernel::last; kernel; kernel = kernel->previous) {
    if (std::strcmp(kernel->name, name) != 0) continue;
    *function = functions.add(std::make_shared<Function>(module, kernel));
    return kSuccess;
  }
  return kNotFound;
}

Result cuModuleGetGlobal_v2(void** at, u64* bytes, Handle module, const char* name) {
  static void* const library = this_library();
  HOSTGPU_REQUIRE_CONTEXT();
  if (!is_loaded_here(module)) return kInvalidHandle;
  if (bytes) return kInvalidValue;  // sizes are not kept
  *at = dlsym(library, name);
  return *at ? kSuccess : kNotFound;
}

Result cuFuncSetAttribute(Handle handle, int attribute, u32 value) {
  constexpr int kSharedBytesAttribute = 8;
  HOSTGPU_REQUIRE_CONTEXT();
  const auto function = functions.find(handle);
  if (!function) return kInvalidHandle;
  if (attribute != kSharedBytesAttribute || value > settings().shared_bytes) return kInvalidValue;
  function->most_shared_bytes = value;
  return kSuccess;
}

Result cuLaunchKernel(Handle handle, u32 workgroups, u32 grid_y, u32 grid_z, u32 threads,
                      u32 block_y, u32 block_z, u32 shared_bytes, Handle stream, void** parameters,
                      void** extra) {
  HOSTGPU_REQUIRE_CONTEXT();
  log_call("launch");
  const auto function = functions.find(handle);
  if (!function || !is_loaded_here(function->module)) return kInvalidHandle;
  const Kernel* kernel = function->kernel;
  const bool flat = grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1;
  const bool fits = threads <= kernel->most_threads && threads <= kMostThreads &&
                    shared_bytes <= function->most_shared_bytes;
  if (!flat || !fits || static_cast<int>(workgroups) <= 0 || threads == 0 || threads % kWave != 0 ||
      !parameters || extra) {
    return kInvalidValue;
  }
  const u8* arguments = static_cast<const u8*>(parameters[0]);
  Launch launch = {kernel,       current_gpu(),
                   workgroups,   threads,
                   shared_bytes, std::vector<u8>(arguments, arguments + kernel->argument_bytes)};
  return enqueue(stream, [launch = std::move(launch)] { run_grid(launch); });
}

}  // extern "C"
}  // namespace hostgpu
