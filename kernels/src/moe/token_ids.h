// Reading ids a token to a thread, which takes far fewer loads. Each token's are aligned to 16
// bytes.
#pragma once

#include "ids.h"

namespace moeshmem {

// Two vectors of one token's ids, or its last one twice.
class IdVectors {
 public:
  MOESHMEM_DEVICE static u32 each_token(const DispatchArgs& args) {
    return (args.shape.choices << args.ids.wide) / 4;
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
      const u32 first = token * args.shape.choices +
                        (4 * gpu::min(vector + i, each_token(args) - 1) >> args.ids.wide);
#pragma unroll
      for (u32 k = 0; k < 4; ++k) {
        highest = gpu::max(highest, ids[k] + 1);
        visit(first + k, ids[k]);
      }
    }
    return highest > args.shape.experts;
  }

 private:
  // Two wide ids as narrow ones, and then padding.
  MOESHMEM_DEVICE static Vec16 narrow(Vec16 pair) {
    const auto one = [](u32 low, u32 high) { return high == -(low >> 31) ? low : kBadId; };
    return Vec16{one(pair[0], pair[1]), one(pair[2], pair[3]), kNone, kNone};
  }

  Vec16 held_[2];
};

// Returns the index of a token's first bad id, or kNone.
MOESHMEM_DEVICE u32 first_bad_id(const DispatchArgs& args, u32 token) {
#pragma unroll 1
  for (u32 index = token * args.shape.choices; index < (token + 1) * args.shape.choices; ++index) {
    if (load_id(args.ids, index).expert(args.ids, args.shape.experts) == kBadId) return index;
  }
  return kNone;
}

// Deals the tokens [first, end) to a workgroup, neighbours to a wave. visit(token, index, id)
// returns some bits, and every lane then calls conclude(token, all its bits): none, past the end.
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
