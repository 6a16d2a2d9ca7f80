// Messages within a multinode team. In each step, every member sends one to every member.
//
// A message is the call's header and a slot. For a near member it is written straight into that
// member's inbox. For a remote member it is written into an outbox and then put. A shared message
// is the same for all members: the sender writes it into its own inbox, and puts it once to each
// other machine. The member that receives it there is the gateway, and its neighbours read its
// copy.
//
// Flags and boxes are double-buffered by step parity. A member sends only after it has read the
// last step's messages, so whoever has all messages of one step may overwrite those of the step
// before.
#pragma once

#include "headers.h"

namespace moeshmem::collective {

class Messages {
 public:
  struct Memory {
    HeaderTableOf<kMaxPEs> headers;
    // For each rank, the distance from this PE's heap to the heap of gateway_of(rank).
    i64 to_gateway[kMaxPEs];
  };

  // A member's workgroups take each step together, so its own flag tells them the last step.
  MOESHMEM_DEVICE Messages(const PutsArgs& puts, Memory& memory)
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
      memory.to_gateway[rank] =
          address_of(ptr(ctx_, heap_, pe_of(gateway_of(rank)))) - address_of(heap_);
    }
  }

  // Begins a call. After an abort it must write nothing, as a late member may still be reading.
  MOESHMEM_DEVICE bool open() const {
    if (gpu::wave_id() == 0) {
      const u64 epoch = memory_.headers.epoch = next_epoch(args_);
      const u64 running = Wave{}.from_leader(Wave{}.leads() ? start_running(args_) : 0);
      if (overlaps(args_, running)) abort_call(args_.rank, kAbortForOverlap);
      record_epoch(args_, epoch);
    }
    const u64 aborted = Workgroup{}.from_leader(load_abort());
    if (aborted && gpu::thread_id() == 0)
      report(args_.fault_sink, kFaultPeerAborted, 0, 0, aborted);
    return !aborted;
  }

  MOESHMEM_DEVICE void begin_step(bool shared) { ++step_, shared_ = shared; }

  // Returns the slot of this step's message to a rank. A shared message is addressed to oneself.
  MOESHMEM_DEVICE u8* outgoing(u32 to) const {
    return (is_near(to) ? box(args_.rank) + memory_.to_gateway[to]
                        : box(2 * args_.team.size + to)) +
           kMessageHeaderBytes;
  }

  // Returns a function that finds the slots of the step just taken, even once the next has begun.
  MOESHMEM_DEVICE auto incoming() const {
    return [first = box(0) + kMessageHeaderBytes, shared = shared_, this](u32 from) {
      const u32 rank = from % kMaxPEs;  // reductions ask past the last rank, but do not read
      return first + rank * puts_.rounds.slot_bytes + (shared ? memory_.to_gateway[rank] : 0);
    };
  }

  // Sends the messages once every workgroup has written its part, and waits for the members'. The
  // slot for a rank has extent(rank) bytes in use. A ragged call sends it sent(rank) bytes in all.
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
      ok = (!Wave{}.from_leader(last) || send(extent)) && await_messages();
    }
    return Workgroup{}.from_leader(ok);
  }

  // Says whether every member made the same call. It follows the call's first step.
  MOESHMEM_DEVICE bool check_headers() const {
    if (gpu::wave_id() == 0) {
#pragma unroll 1
      for (u32 rank = gpu::lane_id(); rank < args_.team.size; rank += gpu::kWave) {
        // A member that disagrees may have sent the other kind of message.
        const u64* words = reinterpret_cast<u64*>(
            box(rank) + (arrived_flag(rank) % 2 ? memory_.to_gateway[rank] : 0));
#pragma unroll
        for (u32 i = 0; i < kHeaderWords; ++i) memory_.headers.words[rank][i] = words[i];
      }
      const bool ok = calls_agree(args_, memory_.headers, puts_.rounds.ragged);
      if (Wave{}.leads()) memory_.headers.ok = ok;
    }
    gpu::sync_block();
    return memory_.headers.ok;
  }

 private:
  MOESHMEM_DEVICE u32 pe_of(u32 rank) const { return team_pe(args_.team, rank); }
  MOESHMEM_DEVICE bool is_near(u32 rank) const {
    return rank - puts_.first_near < puts_.near_ranks;
  }
  // Returns the near member whose heap has a rank's shared messages. A near rank has its own.
  MOESHMEM_DEVICE u32 gateway_of(u32 rank) const {
    return is_near(rank) ? rank : puts_.first_near + rank % puts_.near_ranks;
  }

  MOESHMEM_DEVICE PutsMail& mail() const {
    return *reinterpret_cast<PutsMail*>(heap_ + args_.mail);
  }
  MOESHMEM_DEVICE u64* flag(u64 step, u32 rank) const { return &mail().flags[step % 2][rank]; }
  // Pairs with the store in store_on_all, or the proxy's.
  MOESHMEM_DEVICE u64 load_abort() const { return gpu::load_relaxed(&mail().abort); }

  MOESHMEM_DEVICE u64* on_gateway(u64* word, u32 rank) const {
    return word + memory_.to_gateway[rank] / i64{sizeof(u64)};
  }

  // Returns one of this step's boxes. Inboxes are indexed by rank, and outboxes by 2 * size + rank.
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

  // One wave sends this step's messages. Members start at different ranks, so every link is busy.
  template <class Extent>
  MOESHMEM_DEVICE bool send(Extent extent) const {
    const u64 value = 2 * step_ + shared_;
    u32 blocked = kMaxPEs;
#pragma unroll 1
    for (u32 turn = gpu::lane_id(); turn < args_.team.size; turn += gpu::kWave) {
      const u32 rank = (args_.rank + 1 + turn) % args_.team.size, to = shared_ ? args_.rank : rank;
      if (is_near(rank)) {
        gpu::store_release(on_gateway(flag(step_, args_.rank), rank),
                           value);  // pairs with arrived_flag
      } else if (!shared_ || (puts_.gateways[rank / 32] >> rank % 32 & 1)) {
        if (blocked == kMaxPEs &&
            !put_signal_nbi(ctx_, Thread{}, box(args_.rank), outgoing(to) - kMessageHeaderBytes,
                            kMessageHeaderBytes + extent(to), flag(step_, args_.rank), value,
                            kSignalSet, pe_of(rank))) {
          blocked = rank;
        }
      }
    }
    const gpu::LaneMask failed = gpu::ballot(blocked != kMaxPEs);
    if (failed) abort_call(gpu::shuffle(blocked, gpu::first_bit(failed)), kAbortForQueue);
    return !failed;
  }

  // Returns a rank's flag if its message is in place, or else 0. The loads pair with send's
  // signals.
  MOESHMEM_DEVICE u64 arrived_flag(u32 rank) const {
    const u64 own = gpu::load_acquire(flag(step_, rank));
    if (own >= 2 * step_) return own;
    const bool at_gateway =
        !is_near(rank) && gpu::load_acquire(on_gateway(flag(step_, rank), rank)) > 2 * step_;
    return at_gateway ? 2 * step_ + 1 : 0;
  }

  // One wave waits for every member's message. Halfway to the timeout it tells all members that it
  // is waiting, so that their failed_rank does not take it for the cause.
  MOESHMEM_DEVICE bool await_messages() const {
    u32 missing = gpu::lane_id();
    u64 aborted = 0;
#pragma unroll 1
    for (u32 half = 1; half <= 2; ++half) {
      (void)spin_for_missing(
          ctx_, [&] { return pe_of(missing); },
          [&] {
            aborted = load_abort();
            while (missing < args_.team.size && arrived_flag(missing)) missing += gpu::kWave;
            return missing >= args_.team.size || aborted;
          },
          2);
      if (gpu::ballot(aborted)) break;
      if (!gpu::ballot(missing < args_.team.size)) return true;
      if (half == 1 && gpu::block_id() == 0) store_on_all(&mail().waiting[args_.rank], step_);
    }
    abort_call(Wave{}.from_leader(Wave{}.leads() ? failed_rank() : 0), kAbortForPeer);
    return false;
  }

  // Returns the rank that caused a timeout: one whose message is missing, and that is not itself
  // waiting for another. If a message's gateway is silent too, the gateway is the cause.
  MOESHMEM_DEVICE u32 failed_rank() const {
    const u32 dead = detail::dead_pe(ctx_);
    if (dead < ctx_.pes) return team_rank(args_.team, dead);
    const auto waiting = [&](u32 rank) { return gpu::load_relaxed(&mail().waiting[rank]); };
    u32 first_missing = args_.rank;
#pragma unroll 1
    for (u32 rank = 0; rank < args_.team.size; ++rank) {
      if (arrived_flag(rank)) continue;
      if (shared_ && !is_near(rank) && waiting(gateway_of(rank)) < step_) return gateway_of(rank);
      if (waiting(rank) < gpu::max<u64>(step_ - 1, 1)) return rank;
      if (first_missing == args_.rank) first_missing = rank;
    }
    return first_missing;
  }

  // One wave sets a word in every member's mailbox. A member that misses it times out by itself.
  MOESHMEM_DEVICE void store_on_all(u64* word, u64 value) const {
#pragma unroll 1
    for (u32 rank = gpu::lane_id(); rank < args_.team.size; rank += gpu::kWave) {
      if (is_near(rank)) {
        gpu::store_relaxed(on_gateway(word, rank), value);
      } else {
        signal(ctx_, word, value, kSignalSet, pe_of(rank));
      }
    }
  }

  // One wave reports that a step failed. The first member to abort tells all the others.
  MOESHMEM_DEVICE void abort_call(u32 rank, u32 reason) const {
    u64 aborted = Wave{}.from_leader(load_abort());
    if (!aborted) {
      aborted = abort_word(args_, rank, reason);
      if (Wave{}.from_leader(Wave{}.leads() && gpu::compare_and_swap(&args_.state->aborting, 0, 1)))
        store_on_all(&mail().abort, aborted);
    }
    if (Wave{}.leads()) report(args_.fault_sink, kFaultPeerAborted, 0, 0, aborted);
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
