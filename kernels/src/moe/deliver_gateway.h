// Delivers a batch in a job of several machines. A PE packs one message for each machine, its own
// included, so a token crosses the network once for each of its machines.
#pragma once

#include "dispatch.h"
#include "gateway_reduce.h"
#include "pieces.h"

namespace moeshmem {

MOESHMEM_DEVICE u32 machine_of(const InternodeDispatchArgs& args, u32 expert) {
  return args.internode.gateways->machine_of[owner_of(args.call.shape, expert)];
}

MOESHMEM_DEVICE u32 target_of(const Shape& shape, u32 expert) {
  return shape.by_expert ? expert : owner_of(shape, expert);
}

// Gives each choice its token's index among this PE's tokens for its target, and for its machine.
// The workgroups take some columns of either kind in turn.
MOESHMEM_DEVICE void index_tokens(const InternodeDispatchArgs& args, Scan& scan) {
  const Internode& internode = args.internode;
  const u32 workers = gpu::max(gpu::grid_size(), 2u) - 1;
  const u32 width = gpu::min(kMaxColumns, (internode.targets + workers - 1) / workers);
  const u32 target_turns = (internode.targets + width - 1) / width;
  const u32 turns = target_turns + (internode.machines + kMaxColumns - 1) / kMaxColumns;
  const Ids ids(args.call);
  if (Workgroup{}.leads()) scan.first_bad = kNone;
  clear_pieces(internode);
#pragma unroll 1
  for (u32 turn = gpu::block_id(); turn < turns; turn += gpu::grid_size()) {
    const bool machines = turn >= target_turns;
    const u32 first = machines ? (turn - target_turns) * kMaxColumns : turn * width;
    const u32 columns = machines ? gpu::min(kMaxColumns, internode.machines - first)
                                 : gpu::min(width, internode.targets - first);
    u32* indices = machines ? internode.record_indices : args.call.slot.indices;
    const auto column_of = [&](u32 expert) {
      return (machines ? machine_of(args, expert) : target_of(args.call.shape, expert)) - first;
    };
    scan.reset();
    Span span(args.call, ids, scan, columns);
    do {
      span.count(column_of, [] {});
      ids.each(span.first(), span.end(), [&](u32 token, u32 index, u32 expert) {
        if (const u32 column = column_of(expert); column < columns)
          indices[index] = span.index_of(token, column);
      });
    } while (span.next());
    u32* totals = (machines ? internode.counts->sent : internode.counts->tokens) + first;
    each_in_workgroup(columns, [&](u32 column) { totals[column] = scan.totals[column]; });
  }
  if (gpu::block_id() == 0 && Workgroup{}.leads()) internode.counts->first_bad = scan.first_bad;
}

// Returns a lane's position if those with a key came first, in its order. The whole wave calls.
MOESHMEM_DEVICE u32 sorted_position(bool has_key, u32 key, u32 lanes) {
  const u32 mine = has_key ? key : kMaxPEs + gpu::lane_id();
  u32 position = 0;
#pragma unroll 1
  for (u32 lane = 0; lane < lanes; ++lane) position += gpu::shuffle(mine, lane) < mine;
  return position;
}

// Lane k has a token's k-th choice.
struct PackedChoice {
  u32 token, expert, machine;
  u8* record;  // in the first lane for each machine
};

// Keeps the token's routes, and writes all that precedes the scales in each of its records.
MOESHMEM_DEVICE void route_token(const InternodeDispatchArgs& args, const PackedChoice& choice) {
  const DispatchArgs& call = args.call;
  const Internode& internode = args.internode;
  const bool by_expert = call.shape.by_expert;
  const u32 k = gpu::lane_id(), first = choice.token * call.choices;
  const u32 target = choice.expert == kNone ? kNone : target_of(call.shape, choice.expert);
  const bool listed = Choice::first_to_hold(target) || (by_expert && target != kNone);
  const u32 route = listed ? make_route(target, call.slot.indices[first + k]) : kNoRoute;
  const u32 position = by_expert ? k : sorted_position(listed, target, internode.listed);
  Metadata metadata;
  metadata.load(call, choice.token, k);
  keep_route(call, by_expert, choice.token, position, route, metadata.weight);
  if (internode.sums_first) {
    const u32 order = sorted_position(choice.record, choice.machine, internode.listed);
    if (order < call.choices) {
      internode.partial_routes[first + order] =
          choice.record ? make_route(internode.gateways->to[choice.machine].pe,
                                     internode.record_indices[first + k])
                        : kNoRoute;
    }
  }
  for (gpu::LaneMask rest = gpu::ballot(choice.record); rest; rest &= rest - 1) {
    const Record record(internode, gpu::shuffle(choice.record, gpu::first_bit(rest)));
    if (k < internode.listed) record.routes()[position] = route;
    if (k == 0) record.token() = choice.token;
    if (k < gpu::min(call.shape.top_k, internode.weighted))
      record.id(k) = metadata.shown_id(call.shape), record.weight(k) = metadata.weight;
  }
}

// A wave starts a message with the running sums of this PE's tokens.
MOESHMEM_DEVICE void write_header(const Internode& internode, u8* message) {
  u32 total = 0;
#pragma unroll 1
  for (u32 i = gpu::lane_id(); i - gpu::lane_id() <= internode.targets; i += gpu::kWave) {
    const u32 sum =
        gpu::running_sum(i < internode.targets ? internode.counts->tokens[i] : 0, total);
    if (i <= internode.targets) reinterpret_cast<u32*>(message)[i] = sum;
  }
}

// A wave loads a fragment of a row once, and stores it to the message for each of the token's
// machines.
template <bool kBlockScaled = false>
MOESHMEM_DEVICE void pack_tokens(const InternodeDispatchArgs& args, Tile& tile) {
  const DispatchArgs& call = args.call;
  const SlotState& state = *call.slot.state;
  if (state.broken || state.pending) return;  // post_messages says so
  const u64 epoch = state.epoch + 1;
  const bool cuts = is_long(args.internode, call.tokens);
  FragmentLoader<false, kBlockScaled> loader(call, tile);
  loader.start();
#pragma unroll 1
  for (u32 machine = spare_wave_id(); machine < args.internode.machines;
       machine += gpu::grid_waves()) {
    write_header(args.internode, message_to(args, machine, epoch));
    gpu::sync_wave();
    if (cuts && Wave{}.leads()) count_packed(args, machine, 0, epoch);
  }
  while (loader.token < call.tokens) {
    const u32 at = loader.token * call.choices + gpu::lane_id();
    PackedChoice choice = {loader.token, kNone, kNone, nullptr};
    if (gpu::lane_id() < call.choices) {
      const u32 id = load_id(call.ids, at).expert(call.ids, call.shape.experts);
      if (id < kBadId) choice.expert = id, choice.machine = machine_of(args, id);
    }
    u32 index = 0;
    if (Choice::first_to_hold(choice.machine)) {
      index = args.internode.record_indices[at];
      choice.record =
          Record(args.internode, message_to(args, choice.machine, epoch), index).start();
    }
    if (loader.fragment == 0) route_token(args, choice);
    loader.finish();
    const Record record(args.internode, choice.record);
    loader.store(choice.record ? record.row() : nullptr, choice.record ? record.scales() : nullptr);
    loader.next();
    if (!cuts) continue;
    // The next fragment loads while this one's stores complete.
    tile.drain();
    if (choice.record) count_packed(args, choice.machine, index, epoch);
    gpu::sync_wave();
  }
  tile.drain();
}

// Returns the live PE that follows an excluded gateway on its machine, or kNoGateway.
MOESHMEM_DEVICE u32 next_gateway(const InternodeDispatchArgs& args, u32 machine, u32 gateway) {
  const u32 pes = args.call.context.pes;
#pragma unroll 1
  for (u32 step = 0; gateway != kNoGateway && step < pes; ++step) {
    const u32 pe = (gateway + step) % pes;
    if (args.internode.gateways->machine_of[pe] == machine &&
        !is_excluded(*args.call.slot.state, pe))
      return pe;
  }
  return kNoGateway;
}

// PEs learn of an exclusion at different times, so each source of an elastic exchange tells every
// PE which gateway it has used. The words pair with locate_messages.
MOESHMEM_DEVICE void announce_gateways(const InternodeDispatchArgs& args, u64 epoch) {
  const DispatchArgs& call = args.call;
  const GatewayTable& gateways = *args.internode.gateways;
  const u32 me = call.context.me;
  each_in_workgroup(call.context.pes, [&](u32 pe) {
    if (is_near(call.context, pe) || is_excluded(*call.slot.state, pe)) return;
    tell<true>(call.context, pe, &mailbox(call, me, me).posted[epoch % 2],
               epoch << kGatewayBits | gateways.to[gateways.machine_of[pe]].pe);
  });
}

// One workgroup sends what is left of each message.
MOESHMEM_DEVICE void post_messages(const InternodeDispatchArgs& args, MultinodeFailure& failure) {
  const DispatchArgs& call = args.call;
  const Internode& internode = args.internode;
  const Context& ctx = call.context;
  SlotState& state = *call.slot.state;
  if (state.broken || state.pending)
    return failure.raise(state.broken ? kFaultBroken : kFaultOrder, ctx.me);
  settle_returns(args, failure, false);
  if (failure.agreed()) return;

  const u64 epoch = state.epoch + 1;
  const u32 bad = internode.counts->first_bad;
  each_in_workgroup(internode.machines, [&](u32 machine) {
    Gateway& gateway = internode.gateways->to[machine];
    const u32 first_choice = gateway.pe;
    if (call.shape.elastic) gateway.pe = next_gateway(args, machine, gateway.pe);
    if (gateway.pe == kNoGateway) return;
    // Any pieces that went to a gateway which has since been masked are sent again.
    const u32 posted = gateway.pe == first_choice ? internode.counts->posted[machine] : 0;
    MessagePiece(args, machine, posted, internode.counts->sent[machine], epoch).post(failure);
  });
  gpu::sync_block();
  if (call.shape.elastic) announce_gateways(args, epoch);
  if (!Workgroup{}.leads()) return;
  if (bad != kNone) report_bad_id(call, bad);
  begin_epoch(call, epoch, true);
  state.returning = 0;
}

// What the workgroup that waits for messages shares.
struct MessagesShared : CountShared<true> {
  // Returns how many of a source's tokens are for the targets [first, end).
  MOESHMEM_DEVICE u32 tokens(u32 source, u32 first, u32 end) const {
    return headers[source] ? headers[source][end] - headers[source][first] : 0;
  }

  const u32* headers[kMaxPEs];  // null for a source whose tokens are left out
};

// An elastic exchange first learns each remote source's gateway. It then waits for the gateways, as
// a message that was posted and has not come is the fault of its gateway. A source's tokens are
// left out if either is excluded.
MOESHMEM_DEVICE void locate_messages(const InternodeDispatchArgs& args, MultinodeFailure& failure,
                                     u64 epoch) {
  const DispatchArgs& call = args.call;
  const Context& ctx = call.context;
  Gateway* from = args.internode.gateways->from;
  await_or_mask(call, failure, [&](u32 source) {
    if (is_near(ctx, source)) return true;
    // Pairs with announce_gateways. It hands nothing over, so it needs no order.
    const u64 word = gpu::load_relaxed(&mailbox(call, ctx.me, source).posted[epoch % 2]);
    if (word >> kGatewayBits == epoch) from[source].pe = word % (1 << kGatewayBits);
    return word >> kGatewayBits == epoch;
  });
  await_or_mask(call, failure, [&](u32 gateway) {
    bool all = true;
#pragma unroll 1
    for (u32 source = 0; all && is_near(ctx, gateway) && source < ctx.pes; ++source) {
      all = from[source].pe != gateway || is_excluded(*call.slot.state, source) ||
            has_message(gpu::load_relaxed(message_flag(args, source, epoch)), epoch);
    }
    return all;
  });
}

// Waits for the start of every source's message. An elastic exchange waits for whole messages,
// since it must leave out all the rows of a source that is lost between two pieces.
MOESHMEM_DEVICE void await_messages(const InternodeDispatchArgs& args, MessagesShared& shared,
                                    u64 epoch) {
  const DispatchArgs& call = args.call;
  // The loads pair with MessagePiece. An excluded source gets this PE's flag, with no records.
  const u64 own_flag = gpu::load_acquire(message_flag(args, call.context.me, epoch));
  each_in_workgroup(call.context.pes, [&](u32 source) {
    shared.headers[source] = nullptr;
    shared.flags[source] = own_flag & ~u64{kFlagRows | kFlagRejected};
  });
  const auto take = [&](u32 source) {
    const u64 flag = gpu::load_acquire(message_flag(args, source, epoch));
    if (!(call.shape.elastic ? has_message(flag, epoch) : has_piece(flag, epoch))) return false;
    // The message of a source with another tag may have another shape.
    if (tag_of(flag) == tag_of(own_flag))
      shared.headers[source] = reinterpret_cast<const u32*>(message_from(args, source, epoch));
    shared.flags[source] = flag;
    return true;
  };
  if (!call.shape.elastic) return await_or_abort(call, shared.failure, take);
  locate_messages(args, shared.failure, epoch);
  each_in_workgroup(call.context.pes, [&](u32 source) {
    const SlotState& state = *call.slot.state;
    if (!is_excluded(state, source) &&
        !is_excluded(state, args.internode.gateways->from[source].pe))
      take(source);
  });
}

// Takes from the messages the counts that PEs of one machine would have written here. By rank, rows
// that the last batch used and this one does not also get ids of -1 again.
MOESHMEM_DEVICE void read_headers(const InternodeDispatchArgs& args, const MessagesShared& shared,
                                  u64 epoch) {
  const DispatchArgs& call = args.call;
  const Shape& shape = call.shape;
  const u32 me = call.context.me;
  const CountTable<true> table(call, shared, epoch);
  for (u32 source = gpu::wave_id(); source < call.context.pes; source += gpu::block_waves()) {
    if (shape.by_expert) {
#pragma unroll 4
      for (u32 expert = gpu::lane_id(); expert < shape.experts; expert += gpu::kWave)
        *table.word(me, source, expert) = table.tagged(shared.tokens(source, expert, expert + 1));
    } else {
      const u32 rows = shared.tokens(source, me, me + 1);
      u32* ids = own_words(call, call.slot.recv_ids) + source * shape.max_tokens * shape.top_k;
      mark_stale_rows(shape, ids, rows, own_words(call, call.slot.counts)[source]);
      gpu::sync_wave();
      if (Wave{}.leads()) count_by_rank(call, source, rows);
    }
    if (!Wave{}.leads()) continue;
    args.internode.inbox_offsets[source] =
        args.internode.packed_inbox ? shared.tokens(source, 0, first_expert(shape, me)) : 0;
  }
  gpu::sync_block();
}

// One workgroup waits for every message's header, and then counts as on one machine.
MOESHMEM_DEVICE void count_messages(const InternodeDispatchArgs& args, MessagesShared& shared) {
  const DispatchArgs& call = args.call;
  const SlotState& state = *call.slot.state;
  const u64 epoch = state.epoch;
  if (state.broken || !state.pending)
    return shared.failure.raise(state.broken ? kFaultBroken : kFaultOrder, call.context.me);
  await_messages(args, shared, epoch);
  if (shared.failure.agreed()) return;
  gpu::pdl_trigger();
  read_headers(args, shared, epoch);

  if (call.shape.by_expert) {
    ReceivedLayout<true> layout(call, shared, epoch);
    layout.await_counts();
    gpu::sync_block();
    count_by_expert(call, shared, layout, epoch);
    each_in_workgroup(args.internode.packed_inbox ? call.shape.experts : 0, [&](u32 expert) {
      call.slot.first_inbox_rows[expert] = shared.tokens(call.context.me, 0, expert);
    });
    if (args.internode.sums_first) locate_relayed_rows(args, CountTable<true>(call, shared, epoch));
  } else if (gpu::wave_id() == 0) {
    judge_batch(call, shared, epoch, find_dissenter(call, shared));
  }
  each_in_workgroup(call.context.pes, [&](u32 source) {
    args.internode.counts->landed[source] = landed_of(shared.flags[source]);
  });
}

}  // namespace moeshmem
