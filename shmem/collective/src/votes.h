// Messages within an elastic team, and the vote by which its members agree on each call.
//
// Messages and their boxes are those of messages.h, but none is shared, as its gateway might be
// lost. So a member reads only its own heap, and a lost member's late writes stay in its own inbox.
//
// No wait fails here. It shows the monitor whom it waits for, and ends when that PE is excluded.
// PEs learn of that at different moments, so each member has its own view of the call:
//
// 1. The members whose first message it does not get are absent.
// 2. Every later message has its sender's view. The call fails if that differs from this member's,
//    or if the sender is excluded first.
// 3. When it has finished or failed, a member sends its view as a vote, and checks the others' in
//    the same way. A vote that never comes is ignored, as its sender's data was all there.
//
// So members that succeed have the same absent members, and so the same bits. If one member is
// lost, the others all succeed or all fail. The votes also show that every box is free again, so
// the next call works however far each member got in this one.
#pragma once

#include "headers.h"

namespace moeshmem::collective {

MOESHMEM_DEVICE bool has(const PESet& set, u32 i) { return set.words[i / 64] >> i % 64 & 1; }

class ElasticMessages {
 public:
  struct Memory {
    HeaderTableOf<kMaxPEs> headers;
    View view;
    PESet skipped;
  };

  MOESHMEM_DEVICE ElasticMessages(const ElasticArgs& elastic, Memory& memory)
      : elastic_(elastic),
        args_(elastic.puts.rounds.common),
        ctx_(args_.context),
        state_(*reinterpret_cast<ElasticState*>(args_.state)),
        memory_(memory),
        heap_(ctx_.heaps[ctx_.me - ctx_.first]) {}

  // Begins a call, and says whether the communicator still works.
  MOESHMEM_DEVICE bool open() {
    if (gpu::wave_id() == 0) {
      const u64 epoch = next_epoch(args_);
      gpu::sync_wave();
      if (Wave{}.leads()) {
        if (overlaps(args_, start_running(args_))) abort_call(args_.rank, kAbortForOverlap);
        memory_.headers.epoch = epoch;
        memory_.view = {};
        // Only an overlapping launch can be storing these, and then both launches fail.
#pragma unroll
        for (u32 i = 0; i < kMaxPEs / 64; ++i)
          memory_.skipped.words[i] = gpu::load_speculative(state_.skipped.words + i);
      }
    }
    const bool works = !Workgroup{}.from_leader(load_abort());
    epoch_bits_ = memory_.headers.epoch << kEpochShift;
    return works;
  }

  // Ends a call, and says whether this member has had to abort it.
  MOESHMEM_DEVICE bool close() const {
    if (gpu::wave_id() == 0) record_epoch(args_, memory_.headers.epoch);
    const u64 aborted = Workgroup{}.from_leader(load_abort());
    if (aborted && Workgroup{}.leads()) report(args_.fault_sink, kFaultPeerAborted, 0, 0, aborted);
    return aborted;
  }

  MOESHMEM_DEVICE bool skips(u32 rank) const { return has(memory_.skipped, rank); }

  // Returns the slot of the next step's message to a rank.
  MOESHMEM_DEVICE u8* outgoing(u32 to) const { return outbox(step_ + 1, to) + kMessageHeaderBytes; }

  // Returns the slot of the last step's message from a rank.
  MOESHMEM_DEVICE u8* incoming(u32 from) const { return box(step_, from) + kMessageHeaderBytes; }

  MOESHMEM_DEVICE const ElasticHeader& header_from(u32 rank) const {
    return *reinterpret_cast<const ElasticHeader*>(box(step_, rank));
  }

  // Takes a step, or votes, once every workgroup has got this far. The slot for a rank has
  // extent(rank) bytes in use, and a ragged call sends it sent(rank) bytes in all. Returns false if
  // this member has aborted.
  //
  // The last workgroup waits for the members and decides for all. If each waited by itself, one
  // could see a member's message, and another its exclusion.
  template <class Extent, class Sent>
  MOESHMEM_DEVICE bool exchange(bool votes, Extent extent, Sent sent) {
    ++step_;
    gpu::sync_block();
    if (gpu::wave_id() == 0) {
      // Pairs with itself in the other workgroups.
      const bool last =
          Wave{}.leads() &&
          gpu::fetch_add_acq_rel_device(&args_.state->finished, 1) + 1 == gpu::grid_size();
      if (Wave{}.from_leader(last)) {
        if (step_ == 1) skip([&](u32 rank) { return unreachable(rank); });
        send(votes, extent, sent);
        receive(votes);
        if (Wave{}.leads()) publish_decision();
      } else if (Wave{}.leads()) {
        await_decision();
      }
    }
    return !Workgroup{}.from_leader(Workgroup{}.leads() && load_abort());
  }

 private:
  MOESHMEM_DEVICE u32 pe_of(u32 rank) const { return team_pe(args_.team, rank); }
  MOESHMEM_DEVICE ElasticMail& mail() const {
    return *reinterpret_cast<ElasticMail*>(heap_ + args_.mail);
  }

  // Inboxes are indexed by rank, and outboxes by 2 * size + rank.
  MOESHMEM_DEVICE u8* box(u32 step, u32 index) const {
    const RoundArgs& rounds = elastic_.puts.rounds;
    return heap_ + rounds.scratch + (step % 2 * args_.team.size + index) * rounds.slot_bytes;
  }
  MOESHMEM_DEVICE u8* outbox(u32 step, u32 to) const {
    return is_near(ctx_, pe_of(to)) ? detail::address_on(ctx_, box(step, args_.rank), pe_of(to))
                                    : box(step, 2 * args_.team.size + to);
  }

  // Pairs with the store in abort_call.
  MOESHMEM_DEVICE u64 load_abort() const { return gpu::load_relaxed(&state_.abort); }
  MOESHMEM_DEVICE void abort_call(u32 rank, u32 reason) const {
    if (!load_abort()) gpu::store_relaxed(&state_.abort, abort_word(args_, rank, reason));
  }

  // This reads host memory, so call it rarely.
  MOESHMEM_DEVICE bool excluded(u32 pe) const {
    // Pairs with the host's addUnlessHas.
    return gpu::load_relaxed(elastic_.excluded->words + pe / 64) >> pe % 64 & 1;
  }

  // This follows control.PE.Unreachable.
  MOESHMEM_DEVICE bool unreachable(u32 rank) const {
    const bool theirs = excluded(pe_of(rank)), own = excluded(ctx_.me);
    return theirs || own;
  }

  // One wave adds the ranks for which lost(rank) holds to the skipped, and says if there were any.
  template <class Lost>
  MOESHMEM_DEVICE bool add_skipped(Lost lost) const {
    bool any = false;
#pragma unroll 1
    for (u32 first = 0; first < args_.team.size; first += gpu::kWave) {
      const u32 rank = first + gpu::lane_id();
      const u64 ranks =
          gpu::ballot(rank < args_.team.size && rank != args_.rank && !skips(rank) && lost(rank));
      if (Wave{}.leads()) memory_.skipped.words[first / 64] |= ranks << first % 64;
      gpu::sync_wave();
      any |= ranks != 0;
    }
    return any;
  }

  // An excluded PE skips all at once, or its vote would blame a member for its own exclusion.
  template <class Lost>
  MOESHMEM_DEVICE void skip(Lost lost) const {
    if (add_skipped(lost) && gpu::ballot(excluded(ctx_.me))) add_skipped([](u32) { return true; });
  }

  // One wave sends this step's messages, or the vote. If a queue takes neither, its PE or this one
  // will be excluded.
  template <class Extent, class Sent>
  MOESHMEM_DEVICE void send(bool votes, Extent extent, Sent sent) const {
    View* const vote = mail().votes + args_.rank;
    if (votes && Wave{}.leads()) *vote = memory_.view;
    gpu::sync_wave();
    u64* const flag = (votes ? mail().voted : mail().sent) + args_.rank;
    const u64 value = votes ? epoch_bits_ : epoch_bits_ + step_;
#pragma unroll 1
    for (u32 turn = gpu::lane_id(); turn < args_.team.size; turn += gpu::kWave) {
      const u32 rank = (args_.rank + 1 + turn) % args_.team.size, pe = pe_of(rank);
      if (skips(rank)) continue;
      ElasticHeader* const header = reinterpret_cast<ElasticHeader*>(outbox(step_, rank));
      if (!votes) {
#pragma unroll
        for (u32 i = 0; i < kHeaderWords; ++i) header->words[i] = args_.header[i];
        if (elastic_.puts.rounds.ragged) header->words[kHeaderBytes] = sent(rank);
        header->view = memory_.view;
      }
      if (rank == args_.rank) continue;
      if (is_near(ctx_, pe)) {
        if (votes) *detail::address_on(ctx_, vote, pe) = memory_.view;
        gpu::store_release(detail::address_on(ctx_, flag, pe), value);  // pairs with reached
      } else {
        // A vote is short, so the put copies it at once.
        put_signal_nbi(ctx_, Thread{}, votes ? static_cast<void*>(vote) : box(step_, args_.rank),
                       votes ? static_cast<void*>(vote) : header,
                       votes ? sizeof(View) : kMessageHeaderBytes + extent(rank), flag, value,
                       kSignalSet, pe);
      }
    }
  }

  MOESHMEM_DEVICE static bool reached(const u64* flag, u64 value) {
    // Pairs with the stores in send and publish_decision, or the proxy's.
    return gpu::poll(flag, [&](u64 seen) { return static_cast<i64>(seen - value) >= 0; });
  }

  // Returns a rank's view, from this step's message or else its vote, or null if neither has come.
  MOESHMEM_DEVICE const View* view_from(u32 rank, bool votes) const {
    // A vote follows its sender's messages, so its flag is read first.
    const bool voted = (votes || step_ > 1) && reached(mail().voted + rank, epoch_bits_);
    if (!votes && reached(mail().sent + rank, epoch_bits_ + step_)) return &header_from(rank).view;
    return voted ? mail().votes + rank : nullptr;
  }

  // Waits for view_from, and returns null if the rank is excluded first.
  MOESHMEM_DEVICE const View* await_view(u32 rank, bool votes) const {
    u64* const shown = ctx_.liveness->awaited_since + pe_of(rank);
    const View* view = nullptr;
    bool lost = false;
    u64 since = 0;
    const bool ended = detail::spin(
        ctx_, (kElasticTimeouts + 1) * ctx_.timeout_ns, detail::NoPE{},
        [&] { return (view = view_from(rank, votes)) || lost; },
        [&](u64 start, u64 now) {
          detail::add_time(ctx_.local->waits[pe_of(rank)].peer, start, now);
          if (now - start > kHealthyWaitNs) lost = unreachable(rank);
          if (now - start < kLongWaitNs) return;
          // These pair with monitor.advance and with overdue.find.
          if (!since) since = gpu::load_relaxed(&ctx_.liveness->clock);
          gpu::store_relaxed(shown, since);
        });
    if (since) gpu::store_relaxed(shown, u64{0});
    if (!ended && !unreachable(rank)) abort_call(rank, kAbortForPeer);
    return view;
  }

  // One wave waits for the members, and updates this member's view from theirs.
  MOESHMEM_DEVICE void receive(bool votes) const {
    View& own = memory_.view;
    u32 fault = 0;
    i32 cause = -1;
    skip([&](u32 rank) {
      const View* theirs = await_view(rank, votes);
      if (step_ == 1 || fault) return !theirs;
      if (!theirs && !votes) fault = kFaultMemberLost, cause = pe_of(rank);
      if (!theirs) return true;
      fault = theirs->fault, cause = theirs->pe;
#pragma unroll
      for (u32 i = 0; i < kMaxPEs / 64; ++i) {
        if (const u64 differing = theirs->absent.words[i] ^ own.absent.words[i])
          fault = kFaultMemberLost, cause = pe_of(64 * i + gpu::first_bit(differing));
      }
      return false;
    });
    const gpu::LaneMask failed = gpu::ballot(fault);
    if (failed && gpu::lane_id() == gpu::first_bit(failed) && !own.fault)
      own.fault = fault, own.pe = cause;
    if (step_ == 1 && Wave{}.leads()) own.absent = memory_.skipped;
    gpu::sync_wave();
  }

  MOESHMEM_DEVICE void publish_decision() const {
    args_.state->finished = 0;
    state_.view = memory_.view;
    state_.skipped = memory_.skipped;
    gpu::store_release(&state_.decided, epoch_bits_ + step_);  // pairs with reached
  }

  // The deciding wave's waits all end, so this one gives up only if a workgroup never starts.
  MOESHMEM_DEVICE void await_decision() const {
    const u64 start = gpu::now_ns(), limit = 4 * (kElasticTimeouts + 1) * ctx_.timeout_ns;
    bool decided = false;
    const auto over = [&] {
      return (decided = reached(&state_.decided, epoch_bits_ + step_)) || load_abort();
    };
    // An excluded PE's long waits end at once, but its calls go on alone.
#pragma unroll 1
    while (!detail::spin(ctx_, limit, detail::NoPE{}, over, [](u64, u64) {})) {
      if (gpu::load_relaxed(ctx_.abort) || gpu::now_ns() - start > limit)
        abort_call(args_.rank, kAbortForPeer);
    }
    if (decided) memory_.view = state_.view, memory_.skipped = state_.skipped;
  }

  const ElasticArgs& elastic_;
  const CollectiveArgs& args_;
  const Context& ctx_;
  ElasticState& state_;
  Memory& memory_;
  u8* const heap_;
  u64 epoch_bits_ = 0;
  u32 step_ = 0;
};

}  // namespace moeshmem::collective
