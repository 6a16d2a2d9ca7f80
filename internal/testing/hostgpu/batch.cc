// The driver's stores and batches of copies, which reject what the real driver rejects.
#include <algorithm>
#include <cstring>
#include <vector>

#include "driver.hh"
#include "settings.hh"

namespace hostgpu {
namespace {

// A CUmemcpyAttributes.
struct CopyAttributes {
  u32 source_order, location_hints[4], flags;
};

// A CUstreamBatchMemOpParams that stores.
struct Store {
  u32 operation;
  u8* at;
  u64 value;
  u32 flags;
  u64 unused[2];
};
static_assert(sizeof(Store) == 48);

struct Copy {
  u8* to;
  const u8* from;
  u64 bytes;
};

constexpr u32 kStore32 = 2, kStore64 = 5, kMostStores = 255;
constexpr Handle kLegacyStream = 1;

bool are_valid(const CopyAttributes* attributes, const u64* firsts, u64 kinds, u64 copies) {
  constexpr u32 kLastOrder = 3, kPreferOverlap = 1;
  for (u64 i = 0; i < kinds; ++i) {
    if (attributes[i].source_order == 0 || attributes[i].source_order > kLastOrder ||
        attributes[i].flags > kPreferOverlap || firsts[i] >= copies ||
        (i == 0 ? firsts[i] != 0 : firsts[i] <= firsts[i - 1])) {
      return false;
    }
  }
  return kinds != 0;
}

}  // namespace

extern "C" {

// The order within a batch is the driver's to choose. This one goes backwards, so that a caller
// that relies on the order fails.
Result cuMemcpyBatchAsync(u8** to, const u8** from, const u64* bytes, u64 count,
                          const CopyAttributes* attributes, const u64* firsts, u64 kinds,
                          u64* failed, Handle stream) {
  if (!settings().copy_batches) return kNotSupported;
  log_call("copy");
  *failed = ~u64{0};
  if (stream <= kLegacyStream || !are_valid(attributes, firsts, kinds, count)) return kInvalidValue;
  std::vector<Copy> copies;
  for (u64 i = 0; i < count; ++i) {
    if (bytes[i] == 0 || !to[i] || !from[i] || overruns_region(to[i], bytes[i]) ||
        overruns_region(from[i], bytes[i])) {
      *failed = i;
      return kInvalidValue;
    }
    copies.push_back({to[i], from[i], bytes[i]});
  }
  std::reverse(copies.begin(), copies.end());
  return enqueue(stream, [copies] {
    for (const Copy& copy : copies) std::memmove(copy.to, copy.from, copy.bytes);
  });
}

// The flag that omits the memory barrier before a store is rejected.
Result cuStreamBatchMemOp_v2(Handle stream, u32 count, const Store* list, u32 flags) {
  if (count > kMostStores || flags != 0) return kInvalidValue;
  log_call("store");
  const std::vector<Store> stores(list, list + count);
  for (const Store& store : stores) {
    const u64 bytes = store.operation == kStore32 ? 4 : 8;
    if ((store.operation != kStore32 && store.operation != kStore64) || store.flags != 0 ||
        !is_mapped(store.at, bytes) || reinterpret_cast<u64>(store.at) % bytes != 0) {
      return kInvalidValue;
    }
  }
  return enqueue(stream, [stores] {
    for (const Store& store : stores) {
      if (store.operation == kStore32) {
        __atomic_store_n(reinterpret_cast<u32*>(store.at), u32(store.value), __ATOMIC_SEQ_CST);
      } else {
        __atomic_store_n(reinterpret_cast<u64*>(store.at), store.value, __ATOMIC_SEQ_CST);
      }
    }
  });
}

Result cuStreamWriteValue32_v2(Handle stream, u8* at, u32 value, u32) {
  const Store store = {kStore32, at, value, 0, {}};
  return cuStreamBatchMemOp_v2(stream, 1, &store, 0);
}

Result cuStreamWriteValue64_v2(Handle stream, u8* at, u64 value, u32) {
  const Store store = {kStore64, at, value, 0, {}};
  return cuStreamBatchMemOp_v2(stream, 1, &store, 0);
}

}  // extern "C"
}  // namespace hostgpu
