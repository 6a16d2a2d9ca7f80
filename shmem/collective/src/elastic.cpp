// The kernels of an elastic team, which goes on without excluded members. Their twin in Go is
// ../cpu_elastic.go. They are a program of their own, so that other teams never load them.
//
// A call goes in rounds, as in puts.h, and ends with a vote. A tree's slices are dealt to the
// members that are present, so its first step has only headers, to find out who those are.
#include "outcome.h"
#include "puts.h"
#include "votes.h"

namespace moeshmem::collective {

struct ElasticMemory {
  ElasticMessages::Memory messages;
  u8 present[kMaxPEs];    // the ranks that are not absent, in order
  u8 positions[kMaxPEs];  // each one's index in present
};

// The sources of a reduction: the slots of the members that are present.
struct PresentSlots {
  MOESHMEM_DEVICE const u8* operator()(u32 position) const {
    return first + present[position < count ? position : 0] * slot_bytes;
  }
  const u8 *first, *present;
  u32 slot_bytes, count;
};

MOESHMEM_DEVICE u32 term_count(const CollectiveArgs&, const PresentSlots& slots) {
  return slots.count;
}

// with_wire(body) calls body with the wire.
template <class WithWire>
class ElasticCall {
 public:
  MOESHMEM_DEVICE ElasticCall(const ElasticArgs& elastic, ElasticMemory& memory, WithWire with_wire)
      : elastic_(elastic),
        puts_(elastic.puts),
        rounds_(puts_.rounds),
        args_(rounds_.common),
        memory_(memory),
        view_(memory.messages.view),
        messages_(elastic, memory.messages),
        with_wire_(with_wire),
        tree_(rounds_.collect == kCollectPeers && !puts_.shared),
        begin_(gpu::block_id() * puts_.portion),
        longest_(rounds_.longest) {}

  MOESHMEM_DEVICE bool run() {
    // Every kind of step shares one exchange, which is most of the kernel's code.
    enum { kHeaders, kSend, kShare, kVote } step = tree_ ? kHeaders : kSend;
    bool first = true, reported = false;
#pragma unroll 1
    for (bool works = messages_.open(); works; first = false) {
      if (step == kSend) send();
      const auto extent = [&](u32 rank) {
        u32 bytes = step == kHeaders ? 0 : length(sent(step == kShare ? args_.rank : rank).bytes);
        with_wire_([&](auto wire) { bytes = wire.extent(rounds_, bytes); });
        return bytes;
      };
      works = messages_.exchange(step == kVote, extent, [&](u32 rank) { return sent(rank).bytes; });
      if (!works || step == kVote) break;
      if (first) reported = !begin_among_present();
      if (view_.fault) {
        step = kVote;
      } else if (step == kHeaders) {
        step = kSend;
      } else if (step == kSend && tree_) {
        reduce(nullptr);
        share();
        step = kShare;
      } else {
        rounds_.collect == kCollectNone ? reduce(args_.dst + base_) : receive();
        base_ += rounds_.capacity;
        step = base_ < longest_ ? kSend : kVote;
      }
    }
    if (messages_.close()) return false;
    if (view_.fault && !reported && gpu::block_id() == 0 && Workgroup{}.leads())
      report(args_.fault_sink, view_.fault, view_.pe);
    return !view_.fault;
  }

 private:
  MOESHMEM_DEVICE bool absent(u32 rank) const { return has(view_.absent, rank); }

  // This follows Communicator.slice, in plan.go.
  MOESHMEM_DEVICE Range slice(u32 rank) const {
    const u64 start = gpu::min(memory_.positions[rank] * slice_bytes_, args_.chunk);
    return {start, gpu::min(slice_bytes_, args_.chunk - start)};
  }
  MOESHMEM_DEVICE Range sent(u32 rank) const {
    return tree_ ? slice(rank) : range_of(puts_.sends, puts_.shared ? args_.rank : rank);
  }
  MOESHMEM_DEVICE Range expected(u32 rank) const {
    return tree_ ? slice(rank) : range_of(puts_.receives, rank);
  }

  // Returns how many of a range's bytes are in this round.
  MOESHMEM_DEVICE u32 length(u64 bytes) const {
    return base_ < bytes ? gpu::min<u64>(rounds_.capacity, bytes - base_) : 0;
  }
  // Returns this workgroup's part of those.
  MOESHMEM_DEVICE u32 portion(u64 bytes) const {
    return gpu::min(gpu::max(length(bytes), begin_) - begin_, puts_.portion);
  }

  // Follows the first step. Returns false if it has reported that the members' calls differ.
  MOESHMEM_DEVICE bool begin_among_present() {
    HeaderTableOf<kMaxPEs>& headers = memory_.messages.headers;
    count_ = args_.team.size - absent_below(args_.team.size);
#pragma unroll 1
    for (u32 rank = gpu::thread_id(); rank < args_.team.size; rank += gpu::block_size()) {
      // An absent member is taken to agree.
      const u64* words = messages_.header_from(absent(rank) ? args_.rank : rank).words;
#pragma unroll
      for (u32 i = 0; i < kHeaderWords; ++i) headers.words[rank][i] = words[i];
      memory_.positions[rank] = rank - absent_below(rank);
      if (!absent(rank)) memory_.present[memory_.positions[rank]] = rank;
    }
    gpu::sync_block();
    if (gpu::wave_id() == 0) {
      const bool agree = calls_agree(args_, headers, rounds_.ragged);
      if (Wave{}.leads()) judge(agree);
    }
    gpu::sync_block();
    if (view_.fault) return view_.fault == kFaultRootAbsent;

    constexpr u64 kSliceUnit = 4 * kFP8Group;
    slice_bytes_ = ((args_.chunk + count_ - 1) / count_ + kSliceUnit - 1) / kSliceUnit * kSliceUnit;
    if (tree_) longest_ = gpu::min(slice_bytes_, args_.chunk);
#pragma unroll 1
    for (u32 rank = 0; args_.reduction == kReduceNone && rank < args_.team.size; ++rank) {
      if (rounds_.ragged) longest_ = gpu::max(longest_, headers.words[rank][kHeaderDst]);
      if (absent(rank)) clear(expected(rank));
    }
    return true;
  }

  MOESHMEM_DEVICE u32 absent_below(u32 rank) const {
    u32 count = 0;
#pragma unroll 1
    for (u32 first = 0; first < rank; first += 64) {
      const u64 word = view_.absent.words[first / 64];
      count += gpu::count_bits(rank - first < 64 ? word << (64 - (rank - first)) : word);
    }
    return count;
  }

  // One thread records what is wrong with the call. Only the receiver sees a wrong count, and its
  // vote tells the others.
  MOESHMEM_DEVICE void judge(bool calls_agree) const {
    const HeaderTableOf<kMaxPEs>& headers = memory_.messages.headers;
    view_.pe = -1;
    if (!calls_agree) {
      view_.fault = kFaultMismatch;
    } else if (elastic_.needs_root && absent(puts_.root)) {
      view_.fault = kFaultRootAbsent;
      view_.pe = team_pe(args_.team, puts_.root);
    }
#pragma unroll 1
    for (u32 rank = 0; rounds_.ragged && !view_.fault && rank < args_.team.size; ++rank) {
      const u64 theirs = headers.words[rank][kHeaderBytes];
      if (absent(rank) || theirs == expected(rank).bytes) continue;
      view_.fault = kFaultCounts;
      if (gpu::block_id() == 0)
        report_pair(args_, headers, kFaultCounts, rank, expected(rank).bytes, theirs);
    }
  }

  MOESHMEM_DEVICE void clear(Range range) const {
#pragma unroll 1
    for (u64 at = (gpu::block_id() * gpu::block_size() + gpu::thread_id()) * sizeof(Vec16);
         at < range.bytes; at += gpu::grid_size() * gpu::block_size() * sizeof(Vec16)) {
      store_unit(args_.dst + range.offset + at, gpu::min<u64>(range.bytes - at, sizeof(Vec16)),
                 Vec16{});
    }
  }

  // Calls move(wire, rank, at, bytes) for this workgroup's fragments of each range(rank).
  template <class RangeOf, class Move>
  MOESHMEM_DEVICE void for_each_member(RangeOf range, Move move) const {
    with_wire_([&](auto wire) {
      for_each_fragment<decltype(wire)::kFragment>(
          args_, [&](u32 rank) { return messages_.skips(rank) ? 0 : portion(range(rank).bytes); },
          [&](u32 rank, u32 at, u32 bytes) { move(wire, rank, begin_ + at, bytes); });
    });
  }

  MOESHMEM_DEVICE void send() const {
    for_each_member([&](u32 rank) { return sent(rank); },
                    [&](auto wire, u32 rank, u32 at, u32 bytes) {
                      const u8* from = args_.src + sent(rank).offset + base_ + at;
                      wire.send(rounds_, messages_.outgoing(rank), at, from, bytes);
                    });
  }

  MOESHMEM_DEVICE void receive() const {
    for_each_member([&](u32 rank) { return expected(rank); },
                    [&](auto wire, u32 rank, u32 at, u32 bytes) {
                      u8* to = args_.dst + expected(rank).offset + base_ + at;
                      wire.receive(rounds_, to, messages_.incoming(rank), at, bytes);
                    });
  }

  // Writes to out if there is one, and otherwise to this member's next message to itself.
  MOESHMEM_DEVICE void reduce(u8* out) const {
    const PresentSlots slots = {messages_.incoming(0), memory_.present, rounds_.slot_bytes, count_};
    with_wire_([&](auto wire) {
      wire.reduce(rounds_, slots, begin_, begin_ + portion(sent(args_.rank).bytes), out,
                  messages_.outgoing(args_.rank));
    });
  }

  // Copies that message for the other members.
  MOESHMEM_DEVICE void share() const {
    gpu::sync_block();
    for_each_member([&](u32 rank) { return rank == args_.rank ? Range{} : sent(args_.rank); },
                    [&](auto wire, u32 rank, u32 at, u32 bytes) {
                      wire.forward(rounds_, messages_.outgoing(rank),
                                   messages_.outgoing(args_.rank), at, bytes);
                    });
  }

  const ElasticArgs& elastic_;
  const PutsArgs& puts_;
  const RoundArgs& rounds_;
  const CollectiveArgs& args_;
  ElasticMemory& memory_;
  View& view_;
  ElasticMessages messages_;
  const WithWire with_wire_;
  const bool tree_;
  const u32 begin_;
  u64 longest_, base_ = 0, slice_bytes_ = 0;
  u32 count_ = 0;  // of the members that are present
};

template <class WithWire>
MOESHMEM_DEVICE void run_elastic(const ElasticArgs& args, ElasticMemory& memory,
                                 WithWire with_wire) {
  run_call(args.puts.rounds.common, memory.messages.headers,
           [&] { return ElasticCall<WithWire>(args, memory, with_wire).run(); });
}

MOESHMEM_KERNEL(kThreads) collective_elastic(MOESHMEM_ARGUMENTS ElasticArgs args) {
  static MOESHMEM_SHARED ElasticMemory memory;
  run_elastic(args, memory, [](auto body) { body(ExactWire{}); });
}

MOESHMEM_KERNEL(kThreads) collective_elastic_fp8(MOESHMEM_ARGUMENTS ElasticArgs args) {
  static MOESHMEM_SHARED ElasticMemory memory;
  run_elastic(args, memory, [&](auto body) {
    with_format(args.puts.rounds.common.type,
                [&](auto format) { body(Fp8Wire<decltype(format)>{}); });
  });
}

}  // namespace moeshmem::collective
