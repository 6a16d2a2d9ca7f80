// Reading a batch's top-k expert ids.
#pragma once

#include "failure.h"

namespace moeshmem {

constexpr u32 kBadId = kNone - 1;

// An id as it was loaded. It is decoded later, because arithmetic beside the load would wait for
// it, and so delay the next load.
struct RawId {
  MOESHMEM_DEVICE i64 value(const IDs& ids) const {
    return ids.wide ? static_cast<i64>(u64{high} << 32 | low) : static_cast<i32>(low);
  }

  // Returns the expert, kNone for padding, or kBadId.
  MOESHMEM_DEVICE u32 expert(const IDs& ids, u32 experts) const {
    if (low < experts && (!ids.wide || high == 0)) return low;
    return (low & high) == kNone ? kNone : kBadId;
  }

  u32 low, high;
};

MOESHMEM_DEVICE RawId load_id(const IDs& ids, u32 index) {
  RawId id = {ids.words[index << ids.wide], kNone};
  if (ids.wide) id.high = ids.words[2 * index + 1];
  return id;
}

// The batch's ids, dealt to the threads of a workgroup. Each thread loads its
// first as the kernel starts, and a decode batch has no more.
class Ids {
 public:
  MOESHMEM_DEVICE explicit Ids(const DispatchArgs& args) : args_(args) {
#pragma unroll
    for (u32 i = 0; i < kEarly; ++i) early_[i] = load(rank() + i * gpu::block_size(), args.tokens);
  }

  // Calls visit(token, index, expert) for this thread's share of the tokens
  // [first, end). Returns the index of its first bad id, or kNone.
  template <class Visit>
  MOESHMEM_DEVICE u32 each(u32 first, u32 end, Visit visit) const {
    const u32 limit = end * args_.choices, step = gpu::block_size();
    u32 bad = kNone;
    const auto offer = [&](u32 index, const RawId& id) {
      const u32 expert = index < limit ? id.expert(args_.ids, args_.shape.experts) : kNone;
      bad = gpu::min(bad, expert == kBadId ? index : kNone);
      if (expert < kBadId) visit(high_product(2 * index, args_.choice_reciprocal), index, expert);
    };
    u32 index = first * args_.choices + rank();
    if (first == 0) {
#pragma unroll
      for (u32 i = 0; i < kEarly; ++i, index += step) {
        if (index < limit) offer(index, early_[i]);
      }
    }
#pragma unroll 1
    for (; index < limit; index += kInFlight * step) {
      RawId ids[kInFlight];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) ids[i] = load(index + i * step, end);
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) offer(index + i * step, ids[i]);
    }
    return bad;
  }

 private:
  static constexpr u32 kEarly = 2, kInFlight = 8;

  // The last waves take the first ids, because the first waves are busy with rows.
  MOESHMEM_DEVICE static u32 rank() { return gpu::block_size() - 1 - gpu::thread_id(); }
  MOESHMEM_DEVICE RawId load(u32 index, u32 tokens) const {
    return index < tokens * args_.choices ? load_id(args_.ids, index) : RawId{kNone, kNone};
  }

  const DispatchArgs& args_;
  RawId early_[kEarly];
};

// Reading ids a token to a thread takes far fewer loads, if each token's are aligned to 16 bytes.
// This holds two vectors of one token's ids, or its last vector twice.
class IdVectors {
 public:
  MOESHMEM_DEVICE static u32 each_token(const DispatchArgs& args) {
    return (args.choices << args.ids.wide) / 4;
  }

  MOESHMEM_DEVICE void load(const DispatchArgs& args, u32 token, u32 vector) {
    const Vec16* all = reinterpret_cast<const Vec16*>(args.ids.words) + token * each_token(args);
    held_[0] = all[vector];
    held_[1] = all[gpu::min(vector + 1, each_token(args) - 1)];
  }

  // Calls visit(index, id) for each id, padding and bad ones too. Returns whether any is bad.
  template <class Visit>
  MOESHMEM_DEVICE bool offer(const DispatchArgs& args, u32 token, u32 vector, Visit visit) const {
    u32 highest = 0;  // of the ids plus one, which makes padding 0
#pragma unroll
    for (u32 i = 0; i < 2; ++i) {
      const Vec16 ids = args.ids.wide ? narrow(held_[i]) : held_[i];
      const u32 first =
          token * args.choices + (4 * gpu::min(vector + i, each_token(args) - 1) >> args.ids.wide);
#pragma unroll
      for (u32 k = 0; k < 4; ++k) {
        highest = gpu::max(highest, ids[k] + 1);
        visit(first + k, ids[k]);
      }
    }
    return highest > args.shape.experts;
  }

 private:
  // Returns two wide ids as narrow ones, and then padding.
  MOESHMEM_DEVICE static Vec16 narrow(Vec16 pair) {
    const auto one = [](u32 low, u32 high) { return high == -(low >> 31) ? low : kBadId; };
    return Vec16{one(pair[0], pair[1]), one(pair[2], pair[3]), kNone, kNone};
  }

  Vec16 held_[2];
};

// Returns the index of a token's first bad id, or kNone.
MOESHMEM_DEVICE u32 first_bad_id(const DispatchArgs& args, u32 token) {
#pragma unroll 1
  for (u32 index = token * args.choices; index < (token + 1) * args.choices; ++index) {
    if (load_id(args.ids, index).expert(args.ids, args.shape.experts) == kBadId) return index;
  }
  return kNone;
}

// Deals the tokens [first, end) to a workgroup's threads. visit(token, index, id) returns some
// bits. Every lane then calls conclude(token, all of its bits), with no bits if it is past the end.
// Returns the index of the thread's first bad id, or kNone.
template <class Visit, class Conclude>
MOESHMEM_DEVICE u32 each_token_id(const DispatchArgs& args, u32 first, u32 end, Visit visit,
                                  Conclude conclude) {
  constexpr u32 kInFlight = 2;
  const u32 step = gpu::block_size();
  bool any_bad = false;
#pragma unroll 1
  for (u32 base = first + gpu::thread_id(); base - gpu::lane_id() < end; base += kInFlight * step) {
    u64 bits[kInFlight] = {};
#pragma unroll 1
    for (u32 vector = 0; vector < IdVectors::each_token(args); vector += 2) {
      IdVectors ids[kInFlight];
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i)
        ids[i].load(args, gpu::min(base + i * step, end - 1), vector);
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) {
        const u32 token = base + i * step;
        if (token >= end) break;
        any_bad |= ids[i].offer(args, token, vector,
                                [&](u32 index, u32 id) { bits[i] |= visit(token, index, id); });
      }
    }
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      if (base - gpu::lane_id() + i * step < end) conclude(base + i * step, bits[i]);
    }
  }
  u32 bad = kNone;
#pragma unroll 1
  for (u32 token = first + gpu::thread_id(); any_bad && token < end; token += step)
    bad = gpu::min(bad, first_bad_id(args, token));
  return bad;
}

}  // namespace moeshmem
