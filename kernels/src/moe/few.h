// Sending by rank when there is a lane for every token and for every PE, and a wave for every
// piece. Each wave then scans the batch alone, which is quicker than any barrier.
#pragma once

#include "by_rank.h"

namespace moeshmem {

// The first waves of the grid have a piece each, and the next ones a token's ids and weights.
class FewTokens {
 public:
  // Starts the loads. Each token's ids are aligned to 16 bytes.
  MOESHMEM_DEVICE explicit FewTokens(const DispatchArgs& args)
      : args_(args), described_(gpu::grid_wave_id() - args.tokens * args.send.count) {
    early_.load(args, gpu::min(gpu::lane_id(), args.tokens - 1), 0);
    if (described_ < args.tokens) metadata_.load(args, described_, gpu::lane_id());
  }

  // Returns, in lane p, a bit for each token that goes to PE p. The last wave tells the workgroup.
  MOESHMEM_DEVICE gpu::LaneMask scan(Scan& scan) const {
    const u32 token = gpu::min(gpu::lane_id(), args_.tokens - 1);
    gpu::LaneMask pes = 0, tokens = 0;
    bool any_bad = false;
    IdVectors ids = early_;
#pragma unroll 1
    for (u32 vector = 0;;) {
      any_bad |= ids.offer(args_, token, vector, [&](u32, u32 id) {
        pes |= gpu::LaneMask{id < args_.shape.experts} << owner_of(args_.shape, id) % gpu::kWave;
      });
      if ((vector += 2) >= IdVectors::each_token(args_)) break;
      ids.load(args_, token, vector);
    }
    if (gpu::lane_id() != token) pes = 0;
#pragma unroll 1
    for (u32 first = 0; first < args_.context.pes; first += 8) {
#pragma unroll
      for (u32 i = 0; i < 8; ++i) {
        const gpu::LaneMask going = gpu::ballot(pes >> first & 1 << i);
        if (i == gpu::lane_id() - first) tokens = going;
      }
    }
    if (gpu::wave_id() + 1 == gpu::block_waves()) {
      scan.totals[gpu::lane_id()] = gpu::count_bits(tokens);
      if (any_bad) scan.note_bad(first_bad_id(args_, token));
    }
    return tokens;
  }

  MOESHMEM_DEVICE void send(const Runs<false>& runs, PieceLoader<false>& loader,
                            gpu::LaneMask tokens) const {
    const u32 token = loader.token < args_.tokens ? loader.token : described_;
    if (token >= args_.tokens) return;
    const bool goes = tokens >> token & 1;
    const u32 pe = goes ? gpu::lane_id() : 0, slot = gpu::count_bits_below(tokens, token);
    if (token == loader.token) {
      const Destination to = goes ? runs.landing(pe, slot) : Destination{};
      loader.finish();
      loader.store(to.row, to.scales);
    } else {
      describe(runs, goes, pe, slot);
    }
  }

 private:
  MOESHMEM_DEVICE void describe(const Runs<false>& runs, bool goes, u32 pe, u32 slot) const {
    const gpu::LaneMask all = gpu::ballot(goes);
    const u32 k = gpu::lane_id(), choices = args_.shape.choices;
    for (gpu::LaneMask rest = all; rest; rest &= rest - 1) {
      const u32 to = gpu::first_bit(rest);
      metadata_.store(runs, described_, k, to, gpu::shuffle(slot, to));
    }
    u32* routes = args_.lane.routes + described_ * choices;
    if (goes) routes[gpu::count_bits_below(all, k)] = make_route(pe, slot);
    if (k >= gpu::count_bits(all) && k < choices) routes[k] = kNoRoute;
  }

  const DispatchArgs& args_;
  const u32 described_;  // the token whose ids and weights the wave sends, if there is such a one
  IdVectors early_;
  Metadata metadata_;
};

}  // namespace moeshmem
