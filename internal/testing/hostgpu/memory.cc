// The driver's memory. An allocation is a memfd, so that other processes can map it.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <string>

#include "driver.hh"
#include "settings.hh"

namespace hostgpu {
namespace {

constexpr u64 kPage = 4096, kAlignment = 256, kGuardBytes = 16 * kPage;

enum class Kind { kAllocated, kImported, kRegistered, kVirtual };

struct Region {
  Kind kind;
  u8* base;
  u64 bytes;
  int file = -1;
  int gpu = current_gpu();
};

struct IpcHandle {
  u64 process, file, inode, bytes, gpu, unused[3];
};

// A CUDA_MEMCPY2D.
struct RowsCopy {
  struct {
    u64 x, y, memory_type, host;
    u8* device;
    u64 array, pitch;
  } from, to;
  u64 row_bytes, rows;
};

std::mutex regions_mutex;
std::map<const u8*, Region> regions;

// Returns the last region that overlaps the range.
std::optional<Region> find_region(const u8* at, u64 bytes = 1) {
  const std::lock_guard lock(regions_mutex);
  const auto after = regions.lower_bound(at + bytes);
  if (after == regions.begin()) return {};
  const Region& region = std::prev(after)->second;
  return at < region.base + region.bytes ? std::optional(region) : std::nullopt;
}

void add_region(const Region& region) {
  const std::lock_guard lock(regions_mutex);
  regions[region.base] = region;
}

std::optional<Region> remove_region(const u8* base, Kind kind) {
  const std::lock_guard lock(regions_mutex);
  const auto found = regions.find(base);
  if (found == regions.end() || found->second.kind != kind) return {};
  return regions.extract(found).mapped();
}

u64 round_up(u64 bytes, u64 unit) { return (bytes + unit - 1) / unit * unit; }
u64 file_bytes(u64 bytes) { return round_up(bytes, kPage); }
// An allocation ends as near to its guard page as alignment allows.
u64 offset_in_file(u64 bytes) { return file_bytes(bytes) - round_up(bytes, kAlignment); }

u8* map_between_guards(int file, u64 bytes) {
  const u64 whole = file_bytes(bytes) + 2 * kGuardBytes;
  void* guard = mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (guard == MAP_FAILED) return nullptr;
  u8* start = static_cast<u8*>(guard) + kGuardBytes;
  if (mmap(start, file_bytes(bytes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
      MAP_FAILED) {
    munmap(guard, whole);
    return nullptr;
  }
  return start + offset_in_file(bytes);
}

Result unmap(u8* base, Kind kind) {
  HOSTGPU_REQUIRE_CONTEXT();
  wait_for_all_streams();
  const auto region = remove_region(base, kind);
  if (!region) return kInvalidValue;
  permit(base - offset_in_file(region->bytes), file_bytes(region->bytes));
  munmap(base - offset_in_file(region->bytes) - kGuardBytes,
         file_bytes(region->bytes) + 2 * kGuardBytes);
  if (region->file >= 0) close(region->file);
  return kSuccess;
}

u64 inode_of(int file) {
  struct stat status = {};
  fstat(file, &status);
  return status.st_ino;
}

}  // namespace

bool overruns_region(const u8* at, u64 bytes) {
  const auto region = find_region(at);
  return region && bytes > static_cast<u64>(region->base + region->bytes - at);
}

bool is_mapped(const u8* at, u64 bytes) { return find_region(at) && !overruns_region(at, bytes); }

bool is_exportable(const u8* at, u64 bytes) {
  const auto region = find_region(at);
  return is_mapped(at, bytes) &&
         (region->kind == Kind::kAllocated || region->kind == Kind::kVirtual);
}

void add_virtual_region(u8* at, u64 bytes) { add_region({Kind::kVirtual, at, bytes}); }
void remove_virtual_region(const u8* at) { remove_region(at, Kind::kVirtual); }

extern "C" {

Result cuStreamSynchronize(Handle stream);

Result cuMemAlloc_v2(u8** at, u64 bytes) {
  HOSTGPU_REQUIRE_CONTEXT();
  if (bytes == 0) return kInvalidValue;
  if (bytes > kMemoryBytes) return kOutOfMemory;
  const int file = memfd_create("hostgpu", MFD_CLOEXEC);
  if (file < 0) return kOutOfMemory;
  *at = ftruncate(file, file_bytes(bytes)) == 0 ? map_between_guards(file, bytes) : nullptr;
  if (!*at) {
    close(file);
    return kOutOfMemory;
  }
  std::memset(*at, kPoison, std::min(round_up(bytes, kAlignment), kPoisonedBytes));
  forbid(*at - offset_in_file(bytes), offset_in_file(bytes));
  forbid(*at + bytes, round_up(bytes, kAlignment) - bytes);
  add_region({Kind::kAllocated, *at, bytes, file});
  return kSuccess;
}

Result cuMemFree_v2(u8* at) { return unmap(at, Kind::kAllocated); }

// Allocations are not added up, so all of the GPU's memory is reported as free.
Result cuMemGetInfo_v2(u64* free, u64* total) {
  HOSTGPU_REQUIRE_CONTEXT();
  *free = *total = kMemoryBytes;
  return kSuccess;
}

Result cuIpcGetMemHandle(IpcHandle* handle, u8* at) {
  HOSTGPU_REQUIRE_CONTEXT();
  const auto region = find_region(at);
  if (!region || region->kind != Kind::kAllocated) return kInvalidValue;
  *handle = {u64(getpid()),
             u64(region->file),
             inode_of(region->file),
             region->bytes,
             u64(settings().visible[region->gpu]),
             {}};
  return kSuccess;
}

Result cuIpcOpenMemHandle_v2(u8** at, IpcHandle handle, u32) {
  HOSTGPU_REQUIRE_CONTEXT();
  if (handle.process == u64(getpid())) return kInvalidContext;
  if (!settings().permits(handle.gpu)) return kInvalidValue;
  const std::string path =
      "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  // Once the allocation is freed, its descriptor may name another file.
  struct stat status;
  if (stat(path.c_str(), &status) != 0 || status.st_ino != handle.inode) return kInvalidHandle;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return kInvalidHandle;
  *at = map_between_guards(file, handle.bytes);
  close(file);
  if (!*at) return kOutOfMemory;
  add_region({Kind::kImported, *at, handle.bytes});
  return kSuccess;
}

Result cuIpcCloseMemHandle(u8* at) { return unmap(at, Kind::kImported); }

Result cuMemHostRegister_v2(u8* at, u64 bytes, u32) {
  HOSTGPU_REQUIRE_CONTEXT();
  if (!at || bytes == 0) return kInvalidValue;
  if (find_region(at, bytes)) return kAlreadyRegistered;
  add_region({Kind::kRegistered, at, bytes});
  return kSuccess;
}

Result cuMemHostUnregister(u8* at) {
  HOSTGPU_REQUIRE_CONTEXT();
  return remove_region(at, Kind::kRegistered) ? kSuccess : kNotRegistered;
}

Result cuMemHostGetDevicePointer_v2(u8** device, u8* host, u32) {
  HOSTGPU_REQUIRE_CONTEXT();
  const auto region = find_region(host);
  if (!region || region->kind != Kind::kRegistered) return kInvalidValue;
  *device = host;
  return kSuccess;
}

Result cuMemsetD8Async(u8* at, u8 value, u64 bytes, Handle stream) {
  if (bytes != 0 && !is_mapped(at, bytes)) return kInvalidValue;
  return enqueue(stream, [=] { std::memset(at, value, bytes); });
}

// An address outside every region is taken for pageable host memory. A copy of such memory waits
// for its stream, and holds up every other one in the process until then.
Result cuMemcpyAsync(u8* to, const u8* from, u64 bytes, Handle stream) {
  if (bytes != 0 && (!to || !from || overruns_region(to, bytes) || overruns_region(from, bytes))) {
    return kInvalidValue;
  }
  log_call("copy");
  const Job copy = [=] { std::memmove(to, from, bytes); };
  if (find_region(to) && find_region(from)) return enqueue(stream, copy);
  static std::mutex staging;
  const std::lock_guard lock(staging);
  const Result result = enqueue(stream, copy);
  return result == kSuccess ? cuStreamSynchronize(stream) : result;
}

Result cuMemcpy2DAsync_v2(const RowsCopy* copy, Handle stream) {
  constexpr u64 kUnified = 4;
  const auto& [from, to, row_bytes, rows] = *copy;
  Result result = from.memory_type == kUnified && to.memory_type == kUnified &&
                          from.pitch >= row_bytes && to.pitch >= row_bytes
                      ? kSuccess
                      : kInvalidValue;
  for (u64 row = 0; result == kSuccess && row < rows; ++row) {
    result = cuMemcpyAsync(to.device + row * to.pitch, from.device + row * from.pitch, row_bytes,
                           stream);
  }
  return result;
}

}  // extern "C"
}  // namespace hostgpu
