// The sending half of a dispatch across machines: place the tokens, pack messages, post them.
#pragma once

#include "dispatch.h"
#include "message.h"

namespace moeshmem {

MOESHMEM_DEVICE u32 machine_of(const InternodeDispatchArgs& args, u32 expert) {
  return args.internode.roads->machine_of[owner_of(args.batch.shape, expert)];
}

MOESHMEM_DEVICE u32 target_of(const InternodeDispatchArgs& args, u32 expert) {
  return args.internode.by_expert ? expert : owner_of(args.batch.shape, expert);
}

// Gives each choice its token's place among this PE's for its target, and for its machine.
// Workgroups take some columns of either kind in turn.
MOESHMEM_DEVICE void place_tokens(const InternodeDispatchArgs& args, Scan& scan) {
  const Internode& internode = args.internode;
  const u32 workers = gpu::max(gpu::grid_size(), 2u) - 1;
  const u32 width = gpu::min(kMaxColumns, (internode.targets + workers - 1) / workers);
  const u32 target_turns = (internode.targets + width - 1) / width;
  const u32 turns = target_turns + (internode.machines + kMaxColumns - 1) / kMaxColumns;
  const Ids ids(args.batch);
  if (Workgroup{}.leads()) scan.first_bad = kNone;
#pragma unroll 1
  for (u32 turn = gpu::block_id(); turn < turns; turn += gpu::grid_size()) {
    const bool machines = turn >= target_turns;
    const u32 first = machines ? (turn - target_turns) * kMaxColumns : turn * width;
    const u32 columns = machines ? gpu::min(kMaxColumns, internode.machines - first)
                                 : gpu::min(width, internode.targets - first);
    u32* places = machines ? internode.entries : args.batch.lane.places;
    const auto column_of = [&](u32 expert) {
      return (machines ? machine_of(args, expert) : target_of(args, expert)) - first;
    };
    scan.reset();
    Span span(args.batch, ids, scan, columns);
    do {
      span.count(column_of, [] {});
      ids.each(span.first(), span.end(), [&](u32 token, u32 index, u32 expert) {
        if (const u32 column = column_of(expert); column < columns)
          places[index] = span.place(token, column);
      });
    } while (span.next());
    u32* totals = (machines ? internode.tally->entries : internode.tally->tokens) + first;
    each_in_workgroup(columns, [&](u32 column) { totals[column] = scan.totals[column]; });
  }
  if (gpu::block_id() == 0 && Workgroup{}.leads()) internode.tally->first_bad = scan.first_bad;
}

// The message for this PE's own machine is packed where it is read.
MOESHMEM_DEVICE u8* message_to(const InternodeDispatchArgs& args, u32 machine, u64 epoch) {
  const Internode& internode = args.internode;
  const u32 me = args.batch.context.me;
  if (internode.roads->to[machine].gateway == me) return message_from(args, me, epoch);
  return internode.outbound + (epoch % 2 * internode.machines + machine) * internode.message_bytes;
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
  u8* entry;  // in the first lane for each machine
};

// Notes the token's routes for the combine, and writes all that precedes its scales in each entry.
MOESHMEM_DEVICE void describe_token(const InternodeDispatchArgs& args, const PackedChoice& choice) {
  const DispatchArgs& batch = args.batch;
  const Internode& internode = args.internode;
  const u32 k = gpu::lane_id(), first = choice.token * batch.shape.choices;
  const u32 target = choice.expert == kNone ? kNone : target_of(args, choice.expert);
  // By rank a PE is listed once, in the order that combine adds them.
  const bool listed = Choice::first_to_hold(target) || (internode.by_expert && target != kNone);
  const u32 route = listed ? make_route(target, batch.lane.places[first + k]) : kNoRoute;
  const u32 position = internode.by_expert ? k : sorted_position(listed, target, internode.listed);
  if (position < batch.shape.choices) batch.lane.routes[first + position] = route;
  if (internode.sums_first) {
    const u32 order = sorted_position(choice.entry, choice.machine, internode.listed);
    if (order < batch.shape.choices) {
      internode.partials[first + order] =
          choice.entry ? make_route(internode.roads->to[choice.machine].gateway,
                                    internode.entries[first + k])
                       : kNoRoute;
    }
  }

  u32 id = kNone;
  float weight = 1;
  if (const u32 at = choice.token * batch.shape.top_k + k; k < batch.shape.top_k) {
    if (batch.metadata.words)
      id = load_id(batch.metadata, at).expert(batch.metadata, batch.shape.experts);
    if (batch.weights) weight = batch.weights[at];
    if (internode.by_expert) batch.lane.weights[at] = weight;
  }
  for (gpu::LaneMask rest = gpu::ballot(choice.entry); rest; rest &= rest - 1) {
    const Entry entry(internode, gpu::shuffle(choice.entry, gpu::first_bit(rest)));
    if (k < internode.listed) entry.routes()[position] = route;
    if (k == 0) entry.token() = choice.token;
    if (k < batch.shape.top_k) entry.id(k) = id < kBadId ? id : kNone, entry.weight(k) = weight;
  }
}

// A wave loads a piece of a row once, and stores it to the message of each of the token's machines.
MOESHMEM_DEVICE void pack_messages(const InternodeDispatchArgs& args, Tile& tile) {
  const DispatchArgs& batch = args.batch;
  const LaneState& state = *batch.lane.state;
  if (state.broken || state.pending) return;  // post_messages says so
  PieceLoader<false> loader(batch, tile);
  for (loader.start(); loader.token < batch.tokens; loader.next()) {
    const u32 at = loader.token * batch.shape.choices + gpu::lane_id();
    PackedChoice choice = {loader.token, kNone, kNone, nullptr};
    if (gpu::lane_id() < batch.shape.choices) {
      const u32 id = load_id(batch.ids, at).expert(batch.ids, batch.shape.experts);
      if (id < kBadId) choice.expert = id, choice.machine = machine_of(args, id);
    }
    if (Choice::first_to_hold(choice.machine)) {
      u8* message = message_to(args, choice.machine, state.epoch + 1);
      choice.entry = Entry(args.internode, message, args.internode.entries[at]).start();
    }
    if (loader.piece == 0) describe_token(args, choice);
    loader.finish();
    const Entry entry(args.internode, choice.entry);
    loader.store(choice.entry ? entry.row() : nullptr, choice.entry ? entry.scales() : nullptr);
  }
  tile.drain();
}

// Starts every message with the running sums, and notes where each expert's results will land.
MOESHMEM_DEVICE void write_headers(const InternodeDispatchArgs& args, u32* before, u64 epoch) {
  const Internode& internode = args.internode;
  const Shape& shape = args.batch.shape;
  u32 total = 0;
  for (u32 base = 0; gpu::wave_id() == 0 && base <= internode.targets; base += gpu::kWave) {
    const u32 target = base + gpu::lane_id();
    const u32 sum =
        gpu::running_sum(target < internode.targets ? internode.tally->tokens[target] : 0, total);
    if (target <= internode.targets) before[target] = sum;
  }
  gpu::sync_block();
  for (u32 machine = gpu::wave_id(); machine < internode.machines; machine += gpu::block_waves()) {
    u32* header = reinterpret_cast<u32*>(message_to(args, machine, epoch));
    for (u32 i = gpu::lane_id(); i <= internode.targets; i += gpu::kWave) header[i] = before[i];
  }
  each_in_workgroup(internode.by_expert ? shape.experts : 0, [&](u32 expert) {
    const u32 run = shape.inbox_rows ? before[first_expert(shape, owner_of(shape, expert))] : 0;
    args.batch.lane.push_rows[expert] = before[expert] - run;
  });
  gpu::sync_block();
}

// One workgroup calls. Each flag pairs with await_messages.
MOESHMEM_DEVICE void post_messages(const InternodeDispatchArgs& args, MultinodeFailure& failure,
                                   u32* scratch) {
  const DispatchArgs& batch = args.batch;
  const Internode& internode = args.internode;
  const Context& ctx = batch.context;
  LaneState& state = *batch.lane.state;
  if (state.broken || state.pending) {
    return failure.raise(state.broken ? kFaultBroken : kFaultOrder, ctx.me);
  }
  settle_returns(args, failure, false);
  if (failure.agreed()) return;

  const u64 epoch = state.epoch + 1;
  const u32 bad = internode.tally->first_bad;
  const u64 rounds = u64{state.round % 256} << kFlagArrivalShift;
  write_headers(args, scratch, epoch);
  each_in_workgroup(internode.machines, [&](u32 machine) {
    const Drop drop = internode.roads->to[machine];
    if (drop.gateway == kNoGateway) return;
    const u32 entries = internode.tally->entries[machine];
    const u64 bytes = internode.header_bytes + u64{entries} * internode.entry_bytes;
    const u64 flag = dispatch_flag(batch, epoch, batch.refused || bad != kNone) | rounds | entries;
    if (drop.gateway == ctx.me) count_stores(ctx, ctx.me, bytes);
    put_with_flag(ctx, failure, drop.gateway, message_offset(internode, drop.slot, epoch),
                  message_to(args, machine, epoch), drop.gateway == ctx.me ? 0 : bytes,
                  &mailbox(batch, ctx.me, ctx.me).message[epoch % 2], flag);
  });
  if (!Workgroup{}.leads()) return;
  if (bad != kNone) report_bad_id(batch, bad);
  begin_epoch(batch, epoch, true);
  state.returning = 0;
}

}  // namespace moeshmem
