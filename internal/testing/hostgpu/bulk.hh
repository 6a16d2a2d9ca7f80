// A workgroup's bulk copy unit (TMA). It does everything as late as it may, so that a
// missing wait corrupts data.
#pragma once

#include <unordered_map>
#include <vector>

#include "kernel.hh"

namespace hostgpu {

class BulkUnit {
 public:
  static BulkUnit& current();
  // Makes this the unit of the calling OS thread.
  void attach();
  // Ends the workgroup's use of the unit.
  void finish();

  void init(u64* arrival);
  void load(u8* shared, const u8* from, u32 bytes, u64* arrival);
  void end_loads(u64* arrival);
  void await_loads(u64* arrival, u32 parity);

  // A thread's waits cover its own stores alone.
  void store(u8* to, const u8* shared, u32 bytes);
  void await_store_reads();
  void await_stores();

 private:
  struct Copy {
    u8* to;
    const u8* from;
    u32 bytes;
  };
  struct Arrival {
    std::vector<Copy> loads;
    u32 parity = 0;
    bool ended = false;
  };
  struct Stores {
    void land();
    std::vector<Copy> unread, read;
    std::vector<u8> held;  // the data of those read, end to end
  };

  Arrival& find(const u64* arrival);

  std::unordered_map<const u64*, Arrival> arrivals_;
  std::unordered_map<u32, Stores> stores_;  // by thread
};

}  // namespace hostgpu
