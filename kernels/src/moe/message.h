// What the internode kernels share. internal/abi/internode.go describes a message.
#pragma once

#include "elastic.h"
#include "internode_abi.h"

namespace moeshmem {

// Messages alternate between two places, and need no release: a PE sends epoch e + 2 only after it
// has every PE's e + 1.
MOESHMEM_DEVICE u64 message_offset(const Internode& internode, u32 buffer, u64 epoch) {
  return internode.messages + (epoch % 2 * internode.buffers + buffer) * internode.message_bytes;
}

// Returns a source's message for this machine.
template <class Args>
MOESHMEM_DEVICE u8* message_from(const Args& args, u32 source, u64 epoch) {
  const Gateway gateway = args.internode.gateways->from[source];
  return heap_at(args.call.context, gateway.pe,
                 message_offset(args.internode, gateway.buffer, epoch));
}

// Returns this PE's message for a machine. That for its own is packed where it is read.
MOESHMEM_DEVICE u8* message_to(const InternodeDispatchArgs& args, u32 machine, u64 epoch) {
  const Internode& internode = args.internode;
  const u32 me = args.call.context.me;
  if (internode.gateways->to[machine].pe == me) return message_from(args, me, epoch);
  return internode.outbound + (epoch % 2 * internode.machines + machine) * internode.message_bytes;
}

// Returns the flag of a source's message, which lies on its gateway.
template <class Args>
MOESHMEM_DEVICE const u64* message_flag(const Args& args, u32 source, u64 epoch) {
  return &mailbox(args.call, args.internode.gateways->from[source].pe, source).message[epoch % 2];
}

// Says whether a flag is that of an epoch's whole message. One that was never written is not.
MOESHMEM_DEVICE bool has_message(u64 flag, u64 epoch) {
  return is_of_epoch(flag, epoch) && (flag & kFlagBuffered);
}

// Says whether it is that of the message or of any piece of it.
MOESHMEM_DEVICE bool has_piece(u64 flag, u64 epoch) {
  return is_of_epoch(flag, epoch) && (flag & (kFlagBuffered | kFlagRows));
}

// One token of a message.
class Record {
 public:
  MOESHMEM_DEVICE Record(const Internode& internode, u8* message, u32 index)
      : Record(internode, message + internode.header_bytes + u64{index} * internode.record_bytes) {}
  MOESHMEM_DEVICE Record(const Internode& internode, u8* start)
      : internode_(internode), start_(start) {}

  MOESHMEM_DEVICE u8* start() const { return start_; }
  MOESHMEM_DEVICE u32* routes() const { return reinterpret_cast<u32*>(start_); }
  MOESHMEM_DEVICE u32& id(u32 k) const { return routes()[internode_.listed + k]; }
  MOESHMEM_DEVICE float& weight(u32 k) const {
    return reinterpret_cast<float*>(start_)[internode_.listed + internode_.weighted + k];
  }
  MOESHMEM_DEVICE u32& token() const {
    return routes()[internode_.listed + 2 * internode_.weighted];
  }
  MOESHMEM_DEVICE u8* scales() const { return start_ + internode_.scales_at; }
  MOESHMEM_DEVICE u8* row() const { return start_ + internode_.row_at; }

 private:
  const Internode& internode_;
  u8* start_;
};

struct RecordCursor {
  u32 source, record, fragment;
};

// The grid's waves take the fragments of all sources' records in turn. records(source) counts those
// that matter.
template <class Records, class Visit>
MOESHMEM_DEVICE void each_record_fragment(u32 sources, u32 fragments, Records records,
                                          Visit visit) {
  u32 index = gpu::grid_wave_id();
#pragma unroll 1
  for (u32 source = 0; source < sources; ++source) {
    const u32 all = records(source) * fragments;
#pragma unroll 1
    for (; index < all; index += gpu::grid_waves())
      visit(RecordCursor{source, index / fragments, index % fragments});
    index -= all;
  }
}

// Puts bytes at an offset in pe's heap, and sets a word there behind them. One thread calls.
MOESHMEM_DEVICE void put_with_flag(const Context& ctx, MultinodeFailure& failure, u32 pe,
                                   u64 offset, const u8* src, u64 bytes, u64* word, u64 flag) {
  const bool ok = bytes ? put_signal_nbi(ctx, Thread{}, heap_at(ctx, ctx.me, offset), src, bytes,
                                         word, flag, kSignalSet, pe)
                        : signal(ctx, word, flag, kSignalSet, pe);
  if (!ok) failure.raise(kFaultQueue, pe);
}

// The workgroup waits until arrived(pe) has held for every live PE, or any PE aborts. A message may
// be missing because its gateway has died, so all must say at once whom they miss.
template <class Args, class Arrived>
MOESHMEM_DEVICE void await_or_abort(const Args& call, MultinodeFailure& failure, Arrived arrived) {
  static MOESHMEM_SHARED u32 waiting;  // threads that miss a PE
  const u32 pes = call.context.pes;
  const auto live = [&](u32 pe) { return !is_excluded(*call.slot.state, pe); };
  if (Workgroup{}.leads()) waiting = gpu::min(pes, gpu::block_size());
  gpu::sync_block();
  u32 next = gpu::thread_id();
  if (next >= pes) return;
  const auto over = [&] {
    while (next < pes && (!live(next) || arrived(next))) {
      if ((next += gpu::block_size()) >= pes) __atomic_fetch_sub(&waiting, 1, __ATOMIC_RELAXED);
    }
    each_in_workgroup(pes, [&](u32 pe) {
      if (live(pe) && abort_word_of(call, pe)) failure.end_early(pe);
    });
    // Neither atomic orders anything: a barrier follows.
    return __atomic_load_n(&waiting, __ATOMIC_RELAXED) == 0 || failure.ended_early();
  };
  (void)spin_for_missing(call.context, [&] { return next; }, over);
  for (; next < pes; next += gpu::block_size()) {
    if (live(next) && !arrived(next)) failure.suspect(next);
  }
}

// The workgroup waits for every live PE, in the way of its exchange.
template <class Args, class Arrived>
MOESHMEM_DEVICE void await_all(const Args& call, MultinodeFailure& failure, Arrived arrived) {
  if (call.shape.elastic) return await_or_mask(call, failure, arrived);
  await_or_abort(call, failure, arrived);
}

}  // namespace moeshmem
