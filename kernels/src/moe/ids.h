// Reading a batch's expert ids.
#pragma once

#include "failure.h"

namespace moeshmem {

constexpr u32 kBadId = kNone - 1;

// An id as it was loaded. Any arithmetic beside the load would wait for it, and
// so keep the next load from starting.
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
    const u32 limit = end * args_.shape.choices, step = gpu::block_size();
    u32 bad = kNone;
    const auto offer = [&](u32 index, const RawId& id) {
      const u32 expert = index < limit ? id.expert(args_.ids, args_.shape.experts) : kNone;
      bad = gpu::min(bad, expert == kBadId ? index : kNone);
      if (expert < kBadId)
        visit(high_product(2 * index, args_.shape.choice_reciprocal), index, expert);
    };
    u32 index = first * args_.shape.choices + rank();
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

  // The last waves come first, as the first are busy with rows.
  MOESHMEM_DEVICE static u32 rank() { return gpu::block_size() - 1 - gpu::thread_id(); }
  MOESHMEM_DEVICE RawId load(u32 index, u32 tokens) const {
    return index < tokens * args_.shape.choices ? load_id(args_.ids, index) : RawId{kNone, kNone};
  }

  const DispatchArgs& args_;
  RawId early_[kEarly];
};

}  // namespace moeshmem
