#include <link.h>

#include <cstring>

#include "fault.hh"
#include "settings.hh"
#include "workgroup.hh"

namespace hostgpu {

constexpr u32 kWatchedBytes = 1024;

// The linker gives this the name of each program's extern shared array.
extern "C" {
alignas(128) thread_local u8 hostgpu_dynamic_shared[kMostSharedBytes + kWatchedBytes];
}

namespace {

struct Range {
  bool holds(const void* at, u64 length) const {
    const u64 offset = reinterpret_cast<u64>(at) - reinterpret_cast<u64>(base);
    return offset < bytes && length <= bytes - offset;
  }
  u8* base;
  u64 bytes;
};

Range find_thread_locals() {
  Range found = {hostgpu_dynamic_shared, 0};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* result) {
        Range& range = *static_cast<Range*>(result);
        for (int i = 0; i < library->dlpi_phnum; ++i) {
          const Range block = {static_cast<u8*>(library->dlpi_tls_data),
                               library->dlpi_phdr[i].p_memsz};
          if (library->dlpi_phdr[i].p_type != PT_TLS || !block.holds(range.base, 1)) continue;
          range = block;
          return 1;
        }
        return 0;
      },
      &found);
  if (found.bytes == 0) die("the library's thread-local storage cannot be found");
  return found;
}

// The layout is the same in every thread.
Range thread_locals() {
  static const Range first = find_thread_locals();
  static const u64 dynamic_offset = hostgpu_dynamic_shared - find_thread_locals().base;
  return {hostgpu_dynamic_shared - dynamic_offset, first.bytes};
}

}  // namespace

void poison_thread_locals(u32 dynamic_bytes) {
  const Range all = thread_locals();
  std::memset(all.base, kPoison, all.bytes);
  forbid(hostgpu_dynamic_shared + dynamic_bytes, sizeof hostgpu_dynamic_shared - dynamic_bytes);
}

bool is_shared(const void* at, u64 bytes) {
  if (Range{hostgpu_dynamic_shared, sizeof hostgpu_dynamic_shared}.holds(at, 1)) {
    const u32 asked = Workgroup::current().launch().shared_bytes;
    return Range{hostgpu_dynamic_shared, asked}.holds(at, bytes);
  }
  return thread_locals().holds(at, bytes);
}

void check_shared_overrun(u32 dynamic_bytes) {
  permit(hostgpu_dynamic_shared, sizeof hostgpu_dynamic_shared);
  for (u32 at = dynamic_bytes; at < dynamic_bytes + kWatchedBytes; ++at) {
    if (hostgpu_dynamic_shared[at] != kPoison) {
      die("byte %u of %u bytes of dynamic shared memory was written", at, dynamic_bytes);
    }
  }
}

}  // namespace hostgpu
