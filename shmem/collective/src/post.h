// How a team of several machines passes messages: in each step, one from every member to each.
//
// A message is the call's header and a slot. One to a near member is written in its inbox, and one
// to a remote member in an outbox, and put. A shared message, the same for all, is written in the
// sender's own inbox and put once to each other machine, where its gateway's neighbours read it.
//
// Steps alternate between two halves of flags and boxes. A member posts only when it has read the
// last step's messages, so whoever has heard all of one step may overwrite the step before.
#pragma once

#include "members.h"

namespace moeshmem::collective {

class Post {
 public:
  struct Memory {
    RollOf<kMaxPEs> roll;
    // From this PE's heap to that of the near member that has a rank's shared messages.
    i64 to_holder[kMaxPEs];
  };

  // The workgroups of a member take each step together, and its own flag counts the steps.
  MOESHMEM_DEVICE Post(const PutsArgs& puts, Memory& memory)
      : puts_(puts),
        args_(puts.rounds.common),
        ctx_(args_.context),
        memory_(memory),
        heap_(ctx_.heaps[ctx_.me - ctx_.first]),
        step_(gpu::max(gpu::load_relaxed(flag(0, args_.rank)),
                       gpu::load_relaxed(flag(1, args_.rank))) /
              2) {
#pragma unroll 1
    for (u32 rank = gpu::thread_id(); rank < args_.team.size; rank += gpu::block_size()) {
      memory.to_holder[rank] =
          address_of(ptr(ctx_, heap_, pe_of(holder(rank)))) - address_of(heap_);
    }
  }

  // Begins a call. After a failure it must write nothing, as a late member may still be reading.
  MOESHMEM_DEVICE bool open() const {
    if (gpu::wave_id() == 0) {
      const u64 epoch = memory_.roll.epoch = next_epoch(args_);
      const u64 running = Wave{}.from_leader(Wave{}.leads() ? start_running(args_) : 0);
      if (overlaps(args_, running)) give_up(args_.rank, kLeftForOverlap);
      advance(args_, epoch);
    }
    const u64 left = Workgroup{}.from_leader(load_left());
    if (left && gpu::thread_id() == 0) report(args_.fault_sink, kFaultPeerAborted, 0, 0, left);
    return !left;
  }

  MOESHMEM_DEVICE void begin_step(bool shared) { ++step_, shared_ = shared; }

  // The slot of this step's message to a rank. A shared one goes to oneself.
  MOESHMEM_DEVICE u8* outgoing(u32 to) const {
    return (is_near(to) ? box(args_.rank) + memory_.to_holder[to] : box(2 * args_.team.size + to)) +
           kMessageHeaderBytes;
  }

  // Returns a function that finds the slots of the step just taken, even once the next has begun.
  MOESHMEM_DEVICE auto incoming() const {
    return [first = box(0) + kMessageHeaderBytes, shared = shared_, this](u32 from) {
      const u32 rank = from % kMaxPEs;  // a reduction asks past the last, and reads nothing there
      return first + rank * puts_.rounds.slot_bytes + (shared ? memory_.to_holder[rank] : 0);
    };
  }

  // Sends the messages, once every workgroup has written its part, and waits for the members'. The
  // slot to a rank has extent(rank) bytes in use, and a ragged call has sent(rank) in all its
  // rounds.
  template <class Extent, class Sent>
  MOESHMEM_DEVICE bool exchange(Extent extent, Sent sent) const {
    if (gpu::block_id() == 0) write_headers(sent);
    gpu::sync_block();
    bool ok = true;
    if (gpu::wave_id() == 0) {
      // Pairs with itself in the other workgroups.
      const bool last =
          Wave{}.leads() &&
          gpu::fetch_add_acq_rel_device(&args_.state->finished, 1) + 1 == gpu::grid_size();
      if (last) args_.state->finished = 0;
      ok = (!Wave{}.from_leader(last) || send(extent)) && await();
    }
    return Workgroup{}.from_leader(ok);
  }

  // Says whether every member made this call, after its first step.
  MOESHMEM_DEVICE bool call_roll() const {
    if (gpu::wave_id() == 0) {
#pragma unroll 1
      for (u32 rank = gpu::lane_id(); rank < args_.team.size; rank += gpu::kWave) {
        // A member that disagrees may have sent the other kind of message.
        const u64* words =
            reinterpret_cast<u64*>(box(rank) + (heard(rank) % 2 ? memory_.to_holder[rank] : 0));
#pragma unroll
        for (u32 i = 0; i < kHeaderWords; ++i) memory_.roll.words[rank][i] = words[i];
      }
      const bool ok = calls_agree(args_, memory_.roll, puts_.rounds.ragged);
      if (Wave{}.leads()) memory_.roll.ok = ok;
    }
    gpu::sync_block();
    return memory_.roll.ok;
  }

 private:
  MOESHMEM_DEVICE u32 pe_of(u32 rank) const { return team_pe(args_.team, rank); }
  MOESHMEM_DEVICE bool is_near(u32 rank) const {
    // A job on AMD's GPUs has one machine.
    return gpu::kHardwareQueues || rank - puts_.first_near < puts_.near_ranks;
  }
  MOESHMEM_DEVICE u32 holder(u32 rank) const {
    return is_near(rank) ? rank : puts_.first_near + rank % puts_.near_ranks;
  }

  MOESHMEM_DEVICE PutsMail& mail() const {
    return *reinterpret_cast<PutsMail*>(heap_ + args_.mail);
  }
  MOESHMEM_DEVICE u64* flag(u64 step, u32 rank) const { return &mail().flags[step % 2][rank]; }
  // Pairs with the store in tell, or the engine's.
  MOESHMEM_DEVICE u64 load_left() const { return gpu::load_relaxed(&mail().left); }

  MOESHMEM_DEVICE u64* on_holder(u64* word, u32 rank) const {
    return word + memory_.to_holder[rank] / i64{sizeof(u64)};
  }

  // This step's inboxes by rank, and from twice the team's size on its outboxes.
  MOESHMEM_DEVICE u8* box(u32 index) const {
    return heap_ + puts_.rounds.scratch +
           (static_cast<u32>(step_) % 2 * args_.team.size + index) * puts_.rounds.slot_bytes;
  }

  template <class Sent>
  MOESHMEM_DEVICE void write_headers(Sent sent) const {
#pragma unroll 1
    for (u32 rank = gpu::thread_id(); rank < args_.team.size; rank += gpu::block_size()) {
      if (shared_ && rank != args_.rank) continue;
      u64* words = reinterpret_cast<u64*>(outgoing(rank) - kMessageHeaderBytes);
#pragma unroll
      for (u32 i = 0; i < kHeaderWords; ++i) words[i] = args_.header[i];
      if (puts_.rounds.ragged) words[kHeaderBytes] = sent(rank);
    }
  }

  // A wave posts this step's messages. Members start at different ranks, so every link is busy.
  template <class Extent>
  MOESHMEM_DEVICE bool send(Extent extent) const {
    const u64 value = 2 * step_ + shared_;
    u32 stuck = kMaxPEs;
#pragma unroll 1
    for (u32 turn = gpu::lane_id(); turn < args_.team.size; turn += gpu::kWave) {
      const u32 rank = (args_.rank + 1 + turn) % args_.team.size, to = shared_ ? args_.rank : rank;
      if (is_near(rank)) {
        gpu::store_release(on_holder(flag(step_, args_.rank), rank), value);  // pairs with heard
      } else if (!shared_ || (puts_.gateways[rank / 32] >> rank % 32 & 1)) {
        if (stuck == kMaxPEs &&
            !put_signal_nbi(ctx_, Thread{}, box(args_.rank), outgoing(to) - kMessageHeaderBytes,
                            kMessageHeaderBytes + extent(to), flag(step_, args_.rank), value,
                            kSignalSet, pe_of(rank))) {
          stuck = rank;
        }
      }
    }
    const gpu::LaneMask failed = gpu::ballot(stuck != kMaxPEs);
    if (failed) give_up(gpu::shuffle(stuck, gpu::first_bit(failed)), kLeftForQueue);
    return !failed;
  }

  // Returns a rank's flag if its message is in place, or else 0. The loads pair with send's
  // signals.
  MOESHMEM_DEVICE u64 heard(u32 rank) const {
    const u64 own = gpu::load_acquire(flag(step_, rank));
    if (own >= 2 * step_) return own;
    const bool carried =
        !is_near(rank) && gpu::load_acquire(on_holder(flag(step_, rank), rank)) > 2 * step_;
    return carried ? 2 * step_ + 1 : 0;
  }

  // A wave waits for every member's message. Halfway to the deadline it says so, for blame's sake.
  MOESHMEM_DEVICE bool await() const {
    u32 absent = gpu::lane_id();
    u64 left = 0;
#pragma unroll 1
    for (u32 half = 1; half <= 2; ++half) {
      (void)spin_for_missing(
          ctx_, [&] { return pe_of(absent); },
          [&] {
            left = load_left();
            while (absent < args_.team.size && heard(absent)) absent += gpu::kWave;
            return absent >= args_.team.size || left;
          },
          2);
      if (gpu::ballot(left)) break;
      if (!gpu::ballot(absent < args_.team.size)) return true;
      if (half == 1 && gpu::block_id() == 0) tell_all(&mail().waiting[args_.rank], step_);
    }
    give_up(Wave{}.from_leader(Wave{}.leads() ? blame() : 0), kLeftForPeer);
    return false;
  }

  // Names a member that is missing, and not just waiting for that one. A gateway that is gone takes
  // in nothing.
  MOESHMEM_DEVICE u32 blame() const {
    const u32 dead = detail::dead_pe(ctx_);
    if (dead < ctx_.pes) return team_rank(args_.team, dead);
    const auto waiting = [&](u32 rank) { return gpu::load_relaxed(&mail().waiting[rank]); };
    u32 first_absent = args_.rank;
#pragma unroll 1
    for (u32 rank = 0; rank < args_.team.size; ++rank) {
      if (heard(rank)) continue;
      if (shared_ && !is_near(rank) && waiting(holder(rank)) < step_) return holder(rank);
      if (waiting(rank) < gpu::max<u64>(step_ - 1, 1)) return rank;
      if (first_absent == args_.rank) first_absent = rank;
    }
    return first_absent;
  }

  // A wave sets a word of every member's mail. The deadline covers one that does not hear.
  MOESHMEM_DEVICE void tell_all(u64* word, u64 value) const {
#pragma unroll 1
    for (u32 rank = gpu::lane_id(); rank < args_.team.size; rank += gpu::kWave) {
      if (is_near(rank)) {
        gpu::store_relaxed(on_holder(word, rank), value);
      } else {
        signal(ctx_, word, value, kSignalSet, pe_of(rank));
      }
    }
  }

  // A wave reports why a step failed. The first to give up tells every member.
  MOESHMEM_DEVICE void give_up(u32 rank, u32 reason) const {
    u64 left = Wave{}.from_leader(load_left());
    if (!left) {
      left = reason | ctx_.me << kLeftWaiterShift | pe_of(rank);
      if (Wave{}.from_leader(Wave{}.leads() && gpu::compare_and_swap(&args_.state->told, 0, 1)))
        tell_all(&mail().left, left);
    }
    if (Wave{}.leads()) report(args_.fault_sink, kFaultPeerAborted, 0, 0, left);
  }

  const PutsArgs& puts_;
  const CollectiveArgs& args_;
  const Context& ctx_;
  Memory& memory_;
  u8* const heap_;
  u64 step_;
  bool shared_ = false;
};

}  // namespace moeshmem::collective
