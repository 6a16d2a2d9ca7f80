// The driver's virtual memory. A reservation holds at most one mapping, which fills it.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "driver.hh"
#include "settings.hh"

namespace hostgpu {
namespace {

constexpr u64 kGranularity = 2 << 20;
constexpr u32 kPinned = 1, kFileHandle = 1, kOnDevice = 1, kReadAndWrite = 3;
// These mark a file as GPU memory.
constexpr int kSeals = F_SEAL_GROW | F_SEAL_SHRINK;

// A CUmemLocation.
struct Location {
  u32 kind;
  int gpu;
  bool valid() const { return kind == kOnDevice && gpu >= 0 && gpu < settings().gpus; }
};

// A CUmemAllocationProp.
struct Properties {
  u32 kind, handles;
  Location location;
  void* windows;
  u8 compression, direct, unused[6];
  bool valid() const {
    return kind == kPinned && handles <= kFileHandle && location.valid() && !windows &&
           !compression && direct <= 1;
  }
};

// A CUmemAccessDesc.
struct Access {
  Location location;
  u32 flags;
};

struct Memory {
  Memory(int file, u64 bytes, bool exportable) : file(file), bytes(bytes), exportable(exportable) {}
  ~Memory() { close(file); }
  const int file;
  const u64 bytes;
  const bool exportable;
};

struct Reservation {
  u64 bytes;
  std::shared_ptr<Memory> memory;
};

Handles<Memory> memories;
std::mutex reservations_mutex;
std::map<u8*, Reservation> reservations;

bool is_whole(u64 bytes) { return bytes != 0 && bytes % kGranularity == 0; }

void* map_nothing(u8* at, u64 bytes) {
  return mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
}

// Runs a change of the reservation that has exactly this range.
template <class Change>
Result change(u8* at, u64 bytes, Change apply) {
  const std::lock_guard lock(reservations_mutex);
  const auto found = reservations.find(at);
  if (found == reservations.end() || found->second.bytes != bytes) return kInvalidValue;
  return apply(found->second.memory);
}

}  // namespace

extern "C" {

Result cuMemGetAllocationGranularity(u64* bytes, const Properties* properties, u32 option) {
  if (!properties->valid() || option > 1) return kInvalidValue;
  *bytes = kGranularity;
  return kSuccess;
}

// One more unit follows the range, as its guard.
Result cuMemAddressReserve(u8** at, u64 bytes, u64 alignment, u8* wanted, u64 flags) {
  if (!is_whole(bytes) || flags) return kInvalidValue;
  if (alignment || wanted) return kNotSupported;
  void* start = map_nothing(nullptr, bytes + kGranularity);
  if (start == MAP_FAILED) return kOutOfMemory;
  *at = static_cast<u8*>(start);
  const std::lock_guard lock(reservations_mutex);
  reservations[*at] = {bytes, nullptr};
  return kSuccess;
}

Result cuMemAddressFree(u8* at, u64 bytes) {
  return change(at, bytes, [&](auto& mapped) {
    if (mapped) return kInvalidValue;
    reservations.erase(at);
    munmap(at, bytes + kGranularity);
    return kSuccess;
  });
}

Result cuMemCreate(Handle* handle, u64 bytes, const Properties* properties, u64 flags) {
  if (!is_whole(bytes) || !properties->valid() || flags) return kInvalidValue;
  if (bytes > kMemoryBytes) return kOutOfMemory;
  const int file = memfd_create("hostgpu", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0) return kOutOfMemory;
  auto memory = std::make_shared<Memory>(file, bytes, properties->handles == kFileHandle);
  if (ftruncate(file, bytes) != 0 || fcntl(file, F_ADD_SEALS, kSeals) != 0) return kOutOfMemory;
  const u64 poisoned = std::min(bytes, kPoisonedBytes);
  void* start = mmap(nullptr, poisoned, PROT_WRITE, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) return kOutOfMemory;
  std::memset(start, kPoison, poisoned);
  munmap(start, poisoned);
  *handle = memories.add(std::move(memory));
  return kSuccess;
}

Result cuMemRelease(Handle handle) { return memories.remove(handle) ? kSuccess : kInvalidValue; }

Result cuMemExportToShareableHandle(int* file, Handle handle, u32 kind, u64 flags) {
  const auto memory = memories.find(handle);
  if (!memory || !memory->exportable || kind != kFileHandle || flags) return kInvalidValue;
  *file = fcntl(memory->file, F_DUPFD_CLOEXEC, 0);
  return *file < 0 ? kOutOfMemory : kSuccess;
}

Result cuMemImportFromShareableHandle(Handle* handle, long given, u32 kind) {
  struct stat status;
  if (kind != kFileHandle || fcntl(given, F_GET_SEALS) != kSeals || fstat(given, &status) != 0) {
    return kInvalidValue;
  }
  const int file = fcntl(given, F_DUPFD_CLOEXEC, 0);
  if (file < 0) return kOutOfMemory;
  *handle = memories.add(std::make_shared<Memory>(file, status.st_size, false));
  return kSuccess;
}

// As on CUDA, nothing can use the memory before cuMemSetAccess.
Result cuMemMap(u8* at, u64 bytes, u64 offset, Handle handle, u64 flags) {
  const auto memory = memories.find(handle);
  if (!memory || flags) return kInvalidValue;
  if (offset || bytes != memory->bytes) return kNotSupported;
  return change(at, bytes, [&](auto& mapped) {
    if (mapped) return kInvalidValue;
    if (mmap(at, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, memory->file, 0) == MAP_FAILED) {
      return kOutOfMemory;
    }
    mapped = memory;
    return kSuccess;
  });
}

// The GPUs share the process's page tables, so access for one is access for all.
Result cuMemSetAccess(u8* at, u64 bytes, const Access* list, u64 count) {
  const auto valid = [](const Access& a) { return a.location.valid() && a.flags == kReadAndWrite; };
  if (count == 0 || !std::all_of(list, list + count, valid)) return kInvalidValue;
  return change(at, bytes, [&](auto& mapped) {
    if (!mapped || mprotect(at, bytes, PROT_READ | PROT_WRITE) != 0) return kInvalidValue;
    add_virtual_region(at, bytes);
    return kSuccess;
  });
}

// This waits for no stream, so a kernel that still uses the range faults.
Result cuMemUnmap(u8* at, u64 bytes) {
  return change(at, bytes, [&](auto& mapped) {
    if (!mapped) return kInvalidValue;
    remove_virtual_region(at);
    map_nothing(at, bytes);
    mapped = nullptr;
    return kSuccess;
  });
}

}  // extern "C"
}  // namespace hostgpu
