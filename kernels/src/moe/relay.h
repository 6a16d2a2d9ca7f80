// A gateway that sums keeps the routes of the messages that it holds, and a handle has a copy of
// them.
#pragma once

#include "message.h"

namespace moeshmem {

template <class Args>
MOESHMEM_DEVICE bool is_gateway_of(const Args& args, u32 source) {
  return args.internode.gateways->from[source].pe == args.call.context.me;
}

// What a gateway keeps of one message. internal/abi/internode.go describes it.
class Relay {
 public:
  // It is a source's among all the relays, which are the slot's or a handle's.
  template <class Args>
  MOESHMEM_DEVICE Relay(const Args& args, u8* relays, u32 source)
      : internode_(args.internode),
        most_(args.call.shape.max_tokens),
        start_(relays + u64{internode_.gateways->from[source].buffer} * internode_.relay_bytes) {}
  template <class Args>
  MOESHMEM_DEVICE Relay(const Args& args, u32 source)
      : Relay(args, args.internode.relays, source) {}

  MOESHMEM_DEVICE u8* start() const { return start_; }
  MOESHMEM_DEVICE u32& count() const { return *reinterpret_cast<u32*>(start_); }
  // This is bounded, as a batch that has failed leaves the relays of an earlier shape.
  MOESHMEM_DEVICE u32 records() const { return gpu::min(count(), most_); }
  // Returns the bytes of a relay with that many records.
  MOESHMEM_DEVICE u32 length(u32 records) const {
    return kRelayHeader + 4 * records * internode_.relay_words;
  }
  MOESHMEM_DEVICE u32& route(u32 record, u32 k) const {
    return reinterpret_cast<u32*>(start_ + length(record))[k];
  }
  MOESHMEM_DEVICE float& weight(u32 record, u32 k) const {
    return reinterpret_cast<float*>(start_ + length(record))[internode_.listed + k];
  }

 private:
  const Internode& internode_;
  const u32 most_;
  u8* const start_;
};

// The grid calls, once the messages have been placed.
MOESHMEM_DEVICE void keep_relays(const InternodeDispatchArgs& args) {
  const DispatchArgs& call = args.call;
  const u32 listed = args.internode.listed;
  // The records of a failed batch may have another shape.
  if (call.slot.state->broken || call.slot.batch->failed) return;
#pragma unroll 1
  for (u32 source = 0; source < call.context.pes; ++source) {
    if (!is_gateway_of(args, source)) continue;
    const Relay relay(args, source);
    const u32 records = args.internode.counts->received[source];
    u8* message = message_from(args, source, call.slot.state->epoch);
    if (gpu::block_id() == 0 && Workgroup{}.leads()) relay.count() = records;
    each_in_grid(records * listed, [&](u32 i) {
      const u32 index = i / listed, k = i % listed;
      const Record record(args.internode, message, index);
      relay.route(index, k) = record.routes()[k];
      if (call.shape.by_expert) relay.weight(index, k) = record.weight(k);
    });
  }
}

// Copies the partial routes and the relays to a handle, or back. It leaves out their unused
// records. Each workgroup takes whole relays.
template <bool kSaves>
MOESHMEM_DEVICE void copy_relays(const InternodeControlArgs& args) {
  const auto copy = [](u8* slots, u8* saved, u32 bytes) {
    Workgroup{}.copy(kSaves ? saved : slots, kSaves ? slots : saved, bytes);
  };
  if (gpu::block_id() + 1 == gpu::grid_size()) {
    copy(reinterpret_cast<u8*>(args.internode.partial_routes), args.saved_partial_routes,
         4 * args.call.tokens * args.call.choices);
  }
#pragma unroll 1
  for (u32 source = 0, turn = 0; source < args.call.context.pes; ++source) {
    if (!is_gateway_of(args, source) || turn++ % gpu::grid_size() != gpu::block_id()) continue;
    const Relay slots(args, source), saved(args, args.saved_relays, source);
    copy(slots.start(), saved.start(), slots.length((kSaves ? slots : saved).records()));
  }
}

}  // namespace moeshmem
