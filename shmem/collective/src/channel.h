// A channel carries one member's sends to another, in order. It involves no third member, and
// shares no memory with the collectives or with other channels.
//
// Each end of a transfer posts a header to the other, so a mismatch fails on both before any data
// moves. The data is cut into stripes, one for each workgroup of the end that offers fewer. A
// stripe moves in steps, each followed by a flag: straight to the receiver's buffer if that is in
// the heap, and otherwise through two slots of the receiver's inbox. The receiver's header also
// says that its buffer and its inbox are free.
#pragma once

#include "moeshmem/team.h"
#include "transfers_abi.h"

namespace moeshmem::collective {

// One lane drives a workgroup's part of a channel. No method waits for the other member.
class Channel {
 public:
  enum Stage : u32 {
    kJoining,  // the first workgroup waits for the others to finish the transfer before
    kMeeting,  // waits for the other end's header
    kMoving,   // waits for a flag
    kOffered,  // has a step for the workgroup to copy
    kFailing,  // must abort, for the reason in its state
    kEnded,
  };
  enum Way : u32 { kStores, kPackets, kStagedPackets };

  // This lies in shared memory. to, from and to_peer are distances from the PE's heap, so that the
  // compiler knows the addresses to be global.
  struct State {
    Transfer transfer;  // the current one: lanes that read different arguments would take turns
    u64 to_peer;
    u32 pe;
    u32 bytes;  // these three describe the step on offer
    u64 to, from;
    u32 stage, way, index, end, sequence, step, steps, capacity, direct, reason;
    u64 begin, length;  // of the stripe
    u64 place;          // the heap offset of the stripe, or of its slots, on the receiver
    u64 cursor;         // past the last packet that is not known to be complete
    u64 failed;         // a bit for each transfer whose output must become NaN
  };

  MOESHMEM_DEVICE Channel(const TransfersArgs& args, State& state)
      : args_(args), ctx_(args.context), s_(state) {}

  MOESHMEM_DEVICE static u8* heap(const Context& ctx) { return ctx.heaps[ctx.me - ctx.first]; }
  MOESHMEM_DEVICE static u64 length_of(const Transfer& transfer) {
    return transfer.description % (u64{1} << kBufferBits);
  }
  MOESHMEM_DEVICE bool receives() const { return transfer().description >> kTransferReceiveShift; }
  MOESHMEM_DEVICE u32 pe() const { return s_.pe; }

  // Reads only the arguments, so it may run before the kernel ahead has ended.
  MOESHMEM_DEVICE void prepare(u32 channel) const {
    const u32 first = args_.starts[channel], pe = team_pe(args_.team, args_.transfers[first].peer);
    s_.index = first, s_.end = args_.starts[channel + 1], s_.transfer = args_.transfers[first];
    s_.pe = pe,
    s_.to_peer = address_of(detail::address_on(ctx_, heap(ctx_), pe)) - address_of(heap(ctx_));
    s_.way = kStores, s_.cursor = 0, s_.failed = 0;
  }

  // Takes the numbers of the channel's transfers, and begins the first.
  MOESHMEM_DEVICE void open() const {
    ChannelState& state = device_state();
    // Each pairs with itself in the other workgroups, and the second also with the add in close.
    const u64 entered = gpu::fetch_add_relaxed(&state.entered, u64{1});
    const u64 running = gpu::fetch_add_relaxed(&state.running, args_.ticket);
    s_.sequence = (entered >> kEnteredShift) + 1;
    if (running != running % (1 << kTicketShift) * args_.ticket) return fail(kAbortForOverlap);
    if (transfer().absent) return fail_rest();
    if (gpu::block_id() == 0 && !post_header(true)) return fail(kAbortForQueue);
    if (entered % (1 << kEnteredShift) + 1 == gpu::grid_size())
      gpu::add_relaxed(&state.entered,
                       (u64{s_.end - s_.index} << kEnteredShift) - gpu::grid_size());
    skip_to_own_transfer(kMeeting);
  }

  // Looks once at what the channel waits for. Every stage makes the same loads, so that all lanes
  // share one round trip.
  MOESHMEM_DEVICE void poll() const {
    const u32 stage = s_.stage, sequence = s_.sequence, theirs = !receives();
    const PairMail& mail = mail_from_peer();
    const TransferHeader& header = mail.headers[theirs][sequence % 2];
    u64* finished = device_state().finished + (sequence - 1) % 2;
    const u64* watched = stage == kJoining   ? finished
                         : stage == kMeeting ? &header.description
                                             : &mail.steps[theirs][gpu::block_id()];
    const u32 needed = stage == kJoining  ? args_.transfers[s_.index - 1].stripes - 1
                       : stage == kMoving ? needed_steps()
                                          : 0;
    // These pair with the other end's stores in post_header and abort.
    const u64 terms = gpu::load_relaxed(&header.terms) ^ stamp();
    const u64 place = gpu::load_relaxed(&header.place) ^ stamp();
    const u64 aborted = gpu::load_relaxed(&mail.abort);
    u64 seen;
    // Pairs with the add in finish, or with the other end's post_header or commit.
    const bool ready = gpu::poll(watched, [&](u64 word) {
      seen = word;
      if (stage == kJoining) return word == needed;
      if (stage == kMeeting) return ((word ^ stamp()) | terms | place) >> kHeaderBits == 0;
      return needed == 0 || (word >> kSequenceShift == sequence && sdma::low(word) >= needed);
    });
    if (aborted) return fail(kAbortForPeer);
    if (!ready) return;
    if (stage == kJoining) {
      gpu::store_relaxed(finished, u64{0});
      s_.stage = kMeeting;
      if (!post_header(false)) fail(kAbortForQueue);
      return;
    }
    const bool moves =
        stage == kMeeting ? meet(seen ^ stamp(), terms, place) : !(receives() && s_.direct);
    if (!moves) return finish();
    if (stage == kMoving || !receives()) offer();
  }

  // Tells the other end of the step that the workgroup has copied, or submits its packets.
  MOESHMEM_DEVICE void commit() const {
    const u32 step = ++s_.step;
    const u64 value = u64{s_.sequence} << kSequenceShift | step;
    u64* flag = &mail_to_peer().steps[receives()][gpu::block_id()];
    const auto signal = [&](u32) { return sdma::set(address_of(flag), value); };
    s_.stage = kMoving;
    if (receives() && step + 2 > s_.steps) {
      // The sender has no more use for this slot.
    } else if (s_.way == kStores && is_near(ctx_, pe())) {
      gpu::store_release(flag, value);  // pairs with the other end's poll
    } else {
      const u64 cursor = s_.way == kPackets
                             ? sdma::submit_copy(ctx_, pe(), heap(ctx_) + s_.to,
                                                 heap(ctx_) + s_.from, s_.bytes, true, signal(0))
                             : sdma::submit(ctx_, pe(), 1, signal);
      if (!cursor) return fail(kAbortForQueue);
      if (!receives()) s_.cursor = cursor;
    }
    if (step == s_.steps) finish();
  }

  // Waits until no packet names a source any more. That depends on no call of the other member.
  MOESHMEM_DEVICE bool drain() const {
    if (s_.cursor && !sdma::await(ctx_, pe(), s_.cursor)) return false;
    s_.cursor = 0;
    return true;
  }

  MOESHMEM_DEVICE void fail(u32 reason) const { s_.stage = kFailing, s_.reason = reason; }

  // Fails this and all later transfers between the two members. explainPairAbort, in errors.go,
  // decodes the word.
  MOESHMEM_DEVICE void abort() const {
    const u32 reason = s_.reason;
    u64* own = &mail_from_peer().abort;
    u64 word = gpu::load_relaxed(own);
    if (!word) {
      word = transfer().description << kAbortTransferShift | reason | ctx_.me << kAbortWaiterShift |
             pe();
      u64* theirs = &mail_to_peer().abort;
      // All three pair with the load in poll.
      gpu::store_relaxed(own, word);
      if (is_near(ctx_, pe())) {
        gpu::store_release(theirs, word);
      } else if (reason != kAbortForQueue) {
        // A member that misses it times out by itself.
        (void)sdma::submit(ctx_, pe(), 1, [&](u32) { return sdma::set(address_of(theirs), word); });
      }
    }
    if (!is_near(ctx_, pe()) && !receives() && s_.way == kPackets)
      sdma::withdraw(ctx_, pe(), transfer().buffer, length_of(transfer()));
    report(args_.fault_sink, kFaultPairAborted, pe(), 0, word);
    fail_rest();
  }

  MOESHMEM_DEVICE void close() const {
    gpu::add_relaxed(&device_state().running, -args_.ticket);  // pairs with the add in open
  }

 private:
  MOESHMEM_DEVICE const Transfer& transfer() const { return s_.transfer; }
  MOESHMEM_DEVICE u64 stamp() const { return u64{s_.sequence} << kHeaderBits; }
  MOESHMEM_DEVICE ChannelState& device_state() const {
    return args_.states[2 * transfer().peer + receives()];
  }
  MOESHMEM_DEVICE PairMail* mail() const {
    return reinterpret_cast<PairMail*>(heap(ctx_) + args_.mail);
  }
  MOESHMEM_DEVICE PairMail& mail_from_peer() const { return mail()[transfer().peer]; }
  MOESHMEM_DEVICE PairMail& mail_to_peer() const {
    return reinterpret_cast<PairMail*>(heap(ctx_) + s_.to_peer + args_.mail)[args_.rank];
  }

  // Returns how many steps the other end must have taken before this end's next.
  MOESHMEM_DEVICE u32 needed_steps() const {
    if (receives()) return s_.direct ? s_.steps : s_.step + 1;
    return s_.direct || s_.step < 2 ? 0 : s_.step - 1;
  }

  // A launch's first header on a channel has only earlier kernels to release.
  MOESHMEM_DEVICE bool post_header(bool first) const {
    const Transfer& t = transfer();
    TransferHeader& to = mail_to_peer().headers[receives()][s_.sequence % 2];
    const u64 description = stamp() | t.description;
    const u64 terms = stamp() | u64{t.stripes} << kStripesShift | t.tag;
    const u64 place = stamp() | (t.direct ? address_of(t.buffer) - address_of(heap(ctx_)) : 0);
    if (!is_near(ctx_, pe())) {
      return sdma::submit(ctx_, pe(), 3, [&](u32 i) {
        // A choice among captured words would put them on the stack.
        const u64 word = (i == 0) * description + (i == 1) * terms + (i == 2) * place;
        return sdma::set(address_of(&to) + i * sizeof(u64), word);
      });
    }
    // These pair with the loads in the other end's poll.
    gpu::store_relaxed(&to.terms, terms);
    gpu::store_relaxed(&to.place, place);
    if (first) {
      gpu::store_after_kernels(&to.description, description);
    } else {
      gpu::store_release(&to.description, description);
    }
    return true;
  }

  // Compares the headers and finds this workgroup's stripe. It returns false if there is none.
  MOESHMEM_DEVICE bool meet(u64 description, u64 terms, u64 place) const {
    const Transfer& t = transfer();
    const bool refused = t.description >> kTransferRefusedShift & 1;
    if ((description ^ t.description) != u64{1} << kTransferReceiveShift ||
        sdma::low(terms) != t.tag || refused) {
      if (gpu::block_id() != 0 || refused) return false;
      if (receives()) s_.failed |= u64{1} << s_.index;
      report_with(args_.fault_sink, [&](Status& status) {
        status.fault = kFaultTransferMismatch, status.pe = pe(), status.token = s_.sequence;
        status.value = t.description, status.other = description;
        status.tags[0] = t.tag, status.tags[1] = sdma::low(terms);
      });
      return false;
    }
    const u32 stripes = gpu::min<u32>(t.stripes, terms >> kStripesShift);
    const u32 units = (length_of(t) + kStripeUnit - 1) / kStripeUnit;
    const u32 each = (units + stripes - 1) / stripes;
    const u64 begin = u64{each} * kStripeUnit * gpu::block_id();
    if (begin >= length_of(t)) return false;
    const u64 length = gpu::min(u64{each} * kStripeUnit, length_of(t) - begin);
    const bool direct = receives() ? t.direct : place != 0;
    const u32 slot =
        direct ? kDirectStepBytes / kStripeUnit : args_.inbox_bytes / (2 * kStripeUnit) / stripes;
    const u64 inbox = args_.inboxes + u64{args_.inbox_bytes} * (receives() ? t.peer : args_.rank);
    s_.begin = begin, s_.length = length, s_.direct = direct, s_.capacity = slot * kStripeUnit;
    s_.place = direct ? place + begin : inbox + 2 * slot * kStripeUnit * gpu::block_id();
    s_.step = 0;
    s_.steps = (static_cast<u32>((length + kStripeUnit - 1) / kStripeUnit) + slot - 1) / slot;
    s_.stage = kMoving;
    if (t.packets)
      s_.way = sdma::reaches(ctx_, t.buffer, length_of(t), pe()) ? kPackets : kStagedPackets;
    return true;
  }

  MOESHMEM_DEVICE void offer() const {
    const u64 at = u64{s_.step} * s_.capacity;
    const u64 slot = s_.place + (s_.direct ? at : s_.step % 2 * s_.capacity);
    const u64 own = address_of(transfer().buffer) - address_of(heap(ctx_)) + s_.begin + at;
    s_.to = receives() ? own : s_.to_peer + slot;
    s_.from = receives() ? slot : own;
    s_.bytes = gpu::min<u64>(s_.capacity, s_.length - at);
    s_.stage = kOffered;
  }

  MOESHMEM_DEVICE void finish() const {
    if (s_.index + 1 == s_.end) return end();
    // The next transfer's flags may be stores, which would overtake these packets.
    if (!drain()) return fail(kAbortForQueue);
    // Pairs with the first workgroup's poll.
    if (gpu::block_id() != 0) gpu::add_release(device_state().finished + s_.sequence % 2, 1);
    advance();
    skip_to_own_transfer(gpu::block_id() == 0 ? kJoining : kMeeting);
  }

  MOESHMEM_DEVICE void advance() const { s_.transfer = args_.transfers[++s_.index], ++s_.sequence; }

  // Passes over the transfers that have no stripe for this workgroup.
  MOESHMEM_DEVICE void skip_to_own_transfer(Stage stage) const {
    s_.stage = stage, s_.way = kStores;
#pragma unroll 1
    for (; gpu::block_id() >= transfer().stripes; advance()) {
      if (s_.index + 1 == s_.end) return end();
    }
  }

  MOESHMEM_DEVICE void fail_rest() const {
    if (receives()) s_.failed |= ~u64{0} << s_.index & ~u64{0} >> (64 - s_.end);
    s_.cursor = 0;
    end();
  }

  MOESHMEM_DEVICE void end() const { s_.stage = kEnded; }

  const TransfersArgs& args_;
  const Context& ctx_;
  State& s_;
};

}  // namespace moeshmem::collective
