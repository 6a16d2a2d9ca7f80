// A group of sends and receives. In each workgroup, the first wave polls all the group's channels,
// and all waves then copy the steps that are ready. So no transfer waits for another channel's.
#pragma once

#include "channel.h"
#include "elements.h"
#include "packets.h"

namespace moeshmem::collective {

class Transfers {
 public:
  // Each of these sets has a bit for each channel.
  struct Offers {
    u64 all, stores, staged;
  };
  struct Memory {
    Channel::State states[kMaxLaunchTransfers];
    Offers offers;
    bool failed;
  };

  MOESHMEM_DEVICE Transfers(const TransfersArgs& args, Memory& memory)
      : args_(args), ctx_(args.context), memory_(memory) {}

  MOESHMEM_DEVICE void run() const {
    const bool drives = gpu::wave_id() == 0;
    // Each wave takes a channel, so that their first reads of the arguments overlap.
#pragma unroll 1
    for (u32 index = gpu::wave_id(); index < args_.channels; index += gpu::block_waves()) {
      if (Wave{}.leads()) Channel(args_, memory_.states[index]).prepare(index);
    }
    gpu::sync_block();
    gpu::pdl_wait();
    if (drives) each_channel([&](Channel channel, u32) { channel.open(); });
#pragma unroll 1
    while (true) {
      if (drives) await_offers();
      gpu::sync_block();
      const Offers offers = memory_.offers;
      if (!offers.all) break;
      copy(offers.stores);
      stage(offers.staged);
      gpu::sync_block();
      if (!drives) continue;
      each_channel([&](Channel channel, u32 index) {
        if (memory_.states[index].stage == Channel::kOffered) channel.commit();
      });
    }
    if (memory_.failed) fill_failed_outputs();
  }

 private:
  // The first wave's lanes take the channels in turn, as body(channel, index).
  template <class Body>
  MOESHMEM_DEVICE void each_channel(Body body) const {
#pragma unroll 1
    for (u32 index = gpu::lane_id(); index < args_.channels; index += gpu::kWave)
      body(Channel(args_, memory_.states[index]), index);
  }

  // Returns the channels for which holds(state) does. Every lane of the first wave calls it.
  template <class Holds>
  MOESHMEM_DEVICE u64 channels_where(Holds holds) const {
    u64 found = 0;
#pragma unroll
    for (u32 first = 0; first < kMaxLaunchTransfers; first += gpu::kWave) {
      if (first >= args_.channels) break;
      const u32 index = first + gpu::lane_id();
      found |= u64{gpu::ballot(index < args_.channels && holds(memory_.states[index]))} << first;
    }
    return found;
  }

  MOESHMEM_DEVICE u64 channels_in(Channel::Stage first, Channel::Stage last) const {
    return channels_where([&](Channel::State& s) { return s.stage >= first && s.stage <= last; });
  }

  // One wave polls until some channels offer a step, or all have ended.
  MOESHMEM_DEVICE void await_offers() const {
    // Each round of copying ends with a fence, so a few more polls are cheaper than another round.
    constexpr u32 kLingeringPolls = 4, kPollsPerTick = 32, kPollsPerCheck = 1024;
    const u64 sends =
        channels_where([&](Channel::State& s) { return !Channel(args_, s).receives(); });
    detail::Deadline deadline;
    u64 start = 0, offered = 0;
#pragma unroll 1
    for (u32 polls = 1, lingered = 0;; ++polls) {
      each_channel([&](Channel channel, u32 index) {
        if (memory_.states[index].stage < Channel::kOffered) channel.poll();
      });
      const u64 waiting = channels_in(Channel::kJoining, Channel::kMoving);
      offered = channels_in(Channel::kOffered, Channel::kOffered);
      if (!waiting && !offered) {
        each_channel([&](Channel channel, u32 index) {
          if (memory_.states[index].stage == Channel::kEnded && !channel.drain())
            channel.fail(kAbortForQueue);
        });
      }
      if (channels_in(Channel::kFailing, Channel::kFailing)) abort_failing();
      // A receive may be waiting for what its sender sends in this same round.
      const u64 worth_waiting = (waiting | offered) & sends ? waiting & sends : waiting;
      if (offered ? !worth_waiting || ++lingered > kLingeringPolls : !waiting) break;
      if (polls % kPollsPerTick == 0) {
        const u64 now = gpu::now_ns();
        if (start == 0) start = now;
        each_channel([&](Channel channel, u32 index) {
          if (waiting >> index & 1)
            detail::add_time(ctx_.local->waits[channel.pe()].peer, start, now);
        });
        const auto needs = [&] { return ctx_.needs; };
        if (gpu::ballot(polls % kPollsPerCheck == 0 && Wave{}.leads() &&
                        deadline.passed(ctx_, now - start, ctx_.timeout_ns, needs))) {
          each_channel([&](Channel channel, u32 index) {
            if (waiting >> index & 1) channel.fail(kAbortForPeer);
          });
        }
      }
      gpu::pause();
    }
    publish(offered);
  }

  MOESHMEM_DEVICE void abort_failing() const {
    each_channel([&](Channel channel, u32 index) {
      if (memory_.states[index].stage == Channel::kFailing)
        Thread{}.contend([&] { channel.abort(); });
    });
  }

  // One wave tells the others what to copy. With nothing on offer, the group has ended.
  MOESHMEM_DEVICE void publish(u64 offered) const {
    const auto by = [&](Channel::Way way) {
      return offered & channels_where([&](Channel::State& s) { return s.way == way; });
    };
    const Offers offers = {offered, by(Channel::kStores), by(Channel::kStagedPackets)};
    const bool failed = !offered && channels_where([](Channel::State& s) { return s.failed != 0; });
    if (!offered) each_channel([](Channel channel, u32) { channel.close(); });
    if (Wave{}.leads()) memory_.offers = offers, memory_.failed = failed;
  }

  // The waves take fragments in turn. Workgroups start at different channels, so every link is
  // busy.
  MOESHMEM_DEVICE void copy(u64 channels) const {
    u8* heap = Channel::heap(ctx_);
    const u64 later = ~u64{0} << 2 * (args_.rank + 1 + gpu::block_id()) % args_.channels;
    u32 at = gpu::wave_id() * kCopyFragment;
#pragma unroll 1
    while (channels) {
      const u32 index = gpu::first_bit(channels & later ? channels & later : channels);
      channels ^= u64{1} << index;
      const u64 to = memory_.states[index].to, from = memory_.states[index].from;
      const u32 bytes = memory_.states[index].bytes;
#pragma unroll 1
      for (; at < bytes; at += gpu::block_waves() * kCopyFragment)
        Wave{}.copy(heap + to + at, heap + from + at, gpu::min(kCopyFragment, bytes - at));
      at -= (bytes + kCopyFragment - 1) / kCopyFragment * kCopyFragment;
    }
  }

  // Submits the steps whose source packets cannot name.
  MOESHMEM_DEVICE void stage(u64 channels) const {
    u8* heap = Channel::heap(ctx_);
#pragma unroll 1
    for (; channels; channels &= channels - 1) {
      Channel::State& state = memory_.states[gpu::first_bit(channels)];
      const Channel channel(args_, state);
      if (!submit_through_staging(ctx_, channel.pe(), heap + state.to, heap + state.from,
                                  state.bytes) &&
          Workgroup{}.leads()) {
        channel.fail(kAbortForQueue);
      }
    }
  }

  // Each workgroup that has failed fills the whole buffer, so no byte is left as it was.
  MOESHMEM_DEVICE void fill_failed_outputs() const {
#pragma unroll 1
    for (u32 index = 0; index < args_.channels; ++index) {
#pragma unroll 1
      for (u64 failed = memory_.states[index].failed; failed; failed &= failed - 1) {
        const Transfer& transfer = args_.transfers[gpu::first_bit(failed)];
#pragma unroll 1
        for (u64 at = gpu::thread_id(); at < Channel::length_of(transfer); at += gpu::block_size())
          transfer.buffer[at] = kFailedByte;
      }
    }
  }

  const TransfersArgs& args_;
  const Context& ctx_;
  Memory& memory_;
};

}  // namespace moeshmem::collective
