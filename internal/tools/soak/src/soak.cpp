// Makes and checks a soak's rounds on the device. host.go does the same on the CPU, and explains
// the values.
#include "moeshmem/gpu.h"
#include "soak_abi.h"

namespace moeshmem {

MOESHMEM_DEVICE u32 mix(u32 key, u32 source, u32 token, u32 index) {
  u32 x = key ^ source * 0x9E3779B9 ^ token * 0x85EBCA6B ^ index * 0xC2B2AE35;
  x = (x ^ x >> 16) * 0x7FEB352D;
  x = (x ^ x >> 15) * 0x846CA68B;
  return x ^ x >> 16;
}

MOESHMEM_DEVICE float value(const SoakArgs& args, u32 source, u32 token, u32 channel) {
  return channel == 0 ? source : channel == 1 ? token : mix(args.key, source, token, channel) % 16;
}

MOESHMEM_DEVICE float factor(u32 producer) { return 1 + producer % 3; }
MOESHMEM_DEVICE u32 bf16(float x) { return gpu::pack_bf16(x, 0); }

MOESHMEM_DEVICE void make_tokens(const SoakArgs& args) {
  const u32 first = gpu::block_id() * gpu::block_size() + gpu::thread_id();
  const u32 threads = gpu::grid_size() * gpu::block_size();
  for (u32 i = first; i < args.tokens * args.hidden; i += threads) {
    args.rows[i] = bf16(value(args, args.me, i / args.hidden, i % args.hidden));
    args.out[i] = 0xFFFF;
  }
  for (u32 i = first; i < args.tokens * args.top_k; i += threads) {
    const u32 random = mix(~args.key, args.me, i, 0);
    args.ids[i] = static_cast<i32>(random % (args.experts + 1)) - 1;
    args.weights[i] = 1 + (random >> 30);
  }
}

// Waves share out fragments of rows, and call visit(row, begin, end) for the channels of each.
template <class Visit>
MOESHMEM_DEVICE void each_fragment(const SoakArgs& args, u32 rows, Visit visit) {
  constexpr u32 kFragment = 256;
  const u32 fragments = (args.hidden + kFragment - 1) / kFragment;
  for (u32 i = gpu::grid_wave_id(); i < rows * fragments; i += gpu::grid_waves()) {
    const u32 begin = i % fragments * kFragment;
    visit(i / fragments, begin, gpu::min(begin + kFragment, args.hidden));
  }
}

MOESHMEM_DEVICE u32 run_experts(const SoakArgs& args) {
  const u32 ids_each = args.by_expert ? 1 : args.top_k;
  u32 wrong = 0;
  each_fragment(args, args.capacity, [&](u32 row, u32 begin, u32 end) {
    i32 id = -1;
    for (u32 k = 0; k < ids_each; ++k) id = gpu::max(id, args.received_ids[row * ids_each + k]);
    if (id < 0) return;
    const unsigned short* got = args.received + row * args.hidden;
    const u32 source = gpu::low_bf16(got[0]), token = gpu::low_bf16(got[1]);
    for (u32 channel = begin + gpu::lane_id(); channel < end; channel += gpu::kWave) {
      wrong += got[channel] != bf16(value(args, source, token, channel));
      args.results[row * args.hidden + channel] =
          bf16(gpu::low_bf16(got[channel]) * factor(args.by_expert ? id : args.me));
    }
  });
  return wrong;
}

MOESHMEM_DEVICE u32 check_output(const SoakArgs& args) {
  u32 wrong = 0;
  each_fragment(args, args.tokens, [&](u32 token, u32 begin, u32 end) {
    float total = 0;
    for (u32 i = token * args.top_k; i < (token + 1) * args.top_k; ++i) {
      if (args.ids[i] < 0) continue;
      const u32 pe = args.ids[i] / args.share;
      bool counted = false;
      for (u32 earlier = token * args.top_k; !args.by_expert && earlier < i; ++earlier)
        counted |= args.ids[earlier] >= 0 && args.ids[earlier] / args.share == pe;
      if (!counted) total += args.by_expert ? args.weights[i] * factor(args.ids[i]) : factor(pe);
    }
    for (u32 channel = begin + gpu::lane_id(); channel < end; channel += gpu::kWave) {
      wrong += args.out[token * args.hidden + channel] !=
               bf16(total * value(args, args.me, token, channel));
    }
  });
  return wrong;
}

MOESHMEM_KERNEL(256) soak_step(MOESHMEM_ARGUMENTS SoakArgs args) {
  if (args.delay_ns && gpu::thread_id() == 0) {
    for (const u64 start = gpu::now_ns(); gpu::now_ns() - start < args.delay_ns;) gpu::pause();
  }
  gpu::sync_block();
  if (args.step == kSoakMake) return make_tokens(args);
  if (const u32 wrong = args.step == kSoakExperts ? run_experts(args) : check_output(args))
    gpu::add_relaxed(args.wrong, wrong);
}

}  // namespace moeshmem
