// Changes a slot's state without moving rows. Each operation is one workgroup.
#pragma once

#include "elastic.h"

namespace moeshmem {

// A handle has its fingerprint, the batch's state and tables, its routes and by expert its weights.
MOESHMEM_DEVICE u32 handle_routes_at(const Shape& shape) {
  return kHandleHeader + shape.handle_bytes;
}

// The generation is included, because routes from an earlier one may lead to an excluded PE.
template <class Args>
MOESHMEM_DEVICE u64 fingerprint_of(const Args& args) {
  return args.fingerprint ^ args.slot.state->generation << 32;
}

template <class Args>
MOESHMEM_DEVICE bool is_handle(const Args& args, const u8* memory) {
  return memory && *reinterpret_cast<const u64*>(memory) == fingerprint_of(args);
}

// Calls copy(the slot's, the handle's, bytes) for each part.
template <class Copy>
MOESHMEM_DEVICE void each_handle_part(const ControlArgs& args, Copy copy) {
  const u32 listed = args.tokens * args.choices * 4;
#pragma unroll 1
  for (u32 part = 0; part < 2 + args.shape.by_expert; ++part) {
    void* const slots = part == 0   ? static_cast<void*>(args.slot.batch)
                        : part == 1 ? static_cast<void*>(args.slot.routes)
                                    : args.slot.weights;
    const u32 at = part ? handle_routes_at(args.shape) + (part - 1) * listed : kHandleHeader;
    copy(static_cast<u8*>(slots), args.handle + at, part ? listed : args.shape.handle_bytes);
  }
}

MOESHMEM_DEVICE void save_handle(const ControlArgs& args) {
  const SlotState& state = *args.slot.state;
  const bool whole =
      !state.broken && !state.pending && args.slot.batch->shape == batch_shape_of(args);
  each_handle_part(
      args, [](const u8* slots, u8* saved, u32 bytes) { Workgroup{}.copy(saved, slots, bytes); });
  if (Workgroup{}.leads()) *reinterpret_cast<u64*>(args.handle) = whole ? fingerprint_of(args) : 0;
}

MOESHMEM_DEVICE void load_handle(const ControlArgs& args) {
  each_handle_part(
      args, [](u8* slots, const u8* saved, u32 bytes) { Workgroup{}.copy(slots, saved, bytes); });
}

// Says whether a resume is of the batch that was dispatched last, in the shape of that dispatch.
// The PEs have then agreed on both already.
MOESHMEM_DEVICE bool resumes_latest(const ControlArgs& args) {
  const BatchState& saved = *reinterpret_cast<const BatchState*>(args.handle + kHandleHeader);
  return !args.tag && saved.arranged_shape == args.shape_tag &&
         saved.dispatch_id == args.slot.batch->dispatch_id;
}

// Says whether pe has made the call that follows an opening. The loads pair with that call's
// stores, which follow the fence behind any word of the opening.
MOESHMEM_DEVICE bool has_gone_on(const ControlArgs& args, u32 pe) {
  const Mailbox& words = mailbox(args, args.context.me, pe);
  const u64 epoch = args.slot.state->epoch, flag = combine_flag(epoch, 1);
  return has_begun(gpu::load_acquire(&words.combined), flag) ||
         (gpu::load_acquire(&words.declined) ^ flag) < kMaxPEs ||
         releases(gpu::load_acquire(&words.released), epoch + 1);
}

// Every PE names the batch that it will combine next. That also shows that each has finished its
// earlier combines, so nobody is reading this PE's results. A PE that resumes the latest batch
// leaves the opening out. If only some do, the others decline the combine that those go on to.
MOESHMEM_DEVICE void rendezvous(const ControlArgs& args, MultinodeFailure& failure) {
  static MOESHMEM_SHARED u32 dissenter, absent;
  constexpr u64 kIDMask = (u64{1} << kDispatchIDBits) - 1;
  SlotState& state = *args.slot.state;
  const u32 me = args.context.me, epoch = state.epoch;
  const bool opens = args.opens && state.round == 0 && state.opened != epoch;
  const u32 number = opens ? epoch | kOpeningBit : state.rendezvous + 1;
  const bool resumes = args.op == kControlResume, usable = !resumes || is_handle(args, args.handle);
  const bool skips = opens && resumes && usable && resumes_latest(args);
  const u64 id = !usable   ? 0
                 : resumes ? *reinterpret_cast<const u64*>(args.handle + kHandleHeader)
                           : args.slot.batch->dispatch_id - 1;
  // The round is mixed in, because a PE that is a round ahead has left a flag that would pass for
  // the next.
  const u64 round = u64{state.round} << (kDispatchIDBits - kRoundBits);
  const u64 mine = u64{number} << kDispatchIDBits |
                   ((id ^ round ^ args.shape_tag ^ u64{args.tag} << 1) & kIDMask);
  if (Workgroup{}.leads()) dissenter = kNone, absent = 0;
  if (state.broken || state.pending) failure.raise(state.broken ? kFaultBroken : kFaultOrder, me);
  if (failure.agreed()) return;
  if (skips) {
    gpu::pdl_trigger();
    return load_handle(args);
  }

  // The words alternate, as a PE can be one rendezvous ahead. The store pairs with the load below.
  const auto word_from = [&](u32 pe) {
    return opens ? &mailbox(args, me, pe).opening : &mailbox(args, me, pe).rendezvous[number % 2];
  };
  gpu::fence_system();
  each_in_workgroup(args.context.pes, [&](u32 pe) {
    if (!is_excluded(state, pe)) tell<true>(args.context, pe, word_from(me), mine);
  });
  if (opens) gpu::fence_system();
  u64 theirs;
  const auto same_number = [&](u64 seen) {
    return ((theirs = seen) ^ mine) >> kDispatchIDBits == 0;
  };
  const auto arrived = [&](u32 pe) {
    const bool gone = opens && has_gone_on(args, pe);
    if (gpu::poll(word_from(pe), same_number)) return true;
    if (gone) __atomic_store_n(&absent, 1, __ATOMIC_RELAXED);  // a barrier follows
    return gone;
  };
  if (args.shape.elastic) await_or_mask(args, failure, arrived);
  each_in_workgroup(args.context.pes, [&](u32 pe) {
    if (is_excluded(state, pe)) return;
    if (!spin_for_peer(args.context, pe, [&] { return arrived(pe); })) failure.suspect(pe);
    // It orders nothing: a barrier follows.
    if (theirs != mine) __atomic_fetch_min(&dissenter, pe, __ATOMIC_RELAXED);
    // The next word follows this PE's next dispatch, so the store needs no order.
    if (opens) gpu::store_relaxed(word_from(pe), u64{0});
  });
  if (failure.agreed()) return;

  if (resumes && usable) load_handle(args);
  gpu::sync_block();
  if (!Workgroup{}.leads()) return;
  if (opens) {
    state.opened = epoch;
  } else {
    state.rendezvous = number;
  }
  if (usable && dissenter == kNone) return;
  args.slot.batch->failed = 1;
  if (absent) fail_batch<true>(args, 1, me);
  if (!args.rejected)
    report(args.fault_sink, usable ? kFaultMixed : kFaultHandle, usable ? dissenter : me);
}

// The workgroup releases the last batch ahead of the send, which repeats the store. It pairs with
// has_released and Sender::await_release, and hands nothing over.
template <class Args>
MOESHMEM_DEVICE void announce_release(const Args& args) {
  const SlotState& state = *args.slot.state;
  if (const u32 pe = gpu::thread_id(); is_live(args.context, state.excluded, pe)) {
    gpu::store_relaxed(&mailbox(args, pe, args.context.me).released,
                       release_word(state.epoch + 1, state.round));
  }
}

template <class Args>
MOESHMEM_DEVICE bool has_released(const Args& args, u32 pe) {
  return releases(gpu::load_relaxed(&mailbox(args, args.context.me, pe).released),
                  args.slot.state->epoch + 1);
}

// Does a send's waiting for the release of the last batch, so that the send may use more
// workgroups.
MOESHMEM_DEVICE void await_releases(const ControlArgs& args, MultinodeFailure& failure) {
  const SlotState& state = *args.slot.state;
  const u32 pe = gpu::thread_id();
  if (is_released(args) || state.broken || state.pending ||
      !is_live(args.context, state.excluded, pe))
    return;
  announce_release(args);
  if (!spin_for_peer(args.context, pe, [&] { return has_released(args, pe); })) failure.suspect(pe);
}

// Stands in for a combine that the host refused.
MOESHMEM_DEVICE void decline(const ControlArgs& args) {
  const SlotState& state = *args.slot.state;
  if (gpu::thread_id() == 0 && !state.broken && !state.pending && !args.slot.batch->failed)
    fail_batch<true>(args, state.round + 1, args.context.me);
}

MOESHMEM_DEVICE void control(const ControlArgs& args, MultinodeFailure& failure) {
  // An operation that waits for peers must not let the next kernel take a multiprocessor first.
  if (args.op == kControlRelease) return await_releases(args, failure);
  if (args.op == kControlReopen || args.op == kControlResume) return rendezvous(args, failure);
  gpu::pdl_trigger();
  if (args.op == kControlSave) save_handle(args);
  if (args.op == kControlDecline) decline(args);
  if (args.op == kControlAbort) failure.raise(kFaultPeerAborted, args.context.me);
}

}  // namespace moeshmem
