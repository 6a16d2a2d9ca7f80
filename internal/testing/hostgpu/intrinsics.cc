// The functions of host.hh that need the running workgroup.
#include <chrono>

#include "bulk.hh"
#include "workgroup.hh"

namespace moeshmem::gpu {

using hostgpu::BulkUnit;
using hostgpu::Site;
using hostgpu::Workgroup;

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

void bulk_init(u64* arrival) { BulkUnit::current().init(arrival); }
void bulk_load(u8* shared, const u8* from, u32 bytes, u64* arrival) {
  BulkUnit::current().load(shared, from, bytes, arrival);
}
void bulk_end_loads(u64* arrival) { BulkUnit::current().end_loads(arrival); }
void bulk_await_loads(u64* arrival, u32 parity) {
  BulkUnit::current().await_loads(arrival, parity);
}
void bulk_store(u8* to, const u8* shared, u32 bytes) {
  BulkUnit::current().store(to, shared, bytes);
}
void bulk_await_store_reads() { BulkUnit::current().await_store_reads(); }
void bulk_await_stores() { BulkUnit::current().await_stores(); }

}  // namespace moeshmem::gpu
