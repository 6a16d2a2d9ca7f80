// The kernel that tests the collectives of the device API. It uses only their public header.
#include "moeshmem/collective.h"
#include "teams_abi.h"

namespace moeshmem {

namespace {

// Chooses the operation at run time, so that the kernel has one reduction for each type.
template <class T, bool kInteger>
struct Chosen {
  u32 op;
  MOESHMEM_DEVICE T operator()(T a, T b) const {
    if constexpr (kInteger) {
      if (op == kTeamProbeAnd) return And{}(a, b);
      if (op == kTeamProbeOr) return Or{}(a, b);
      if (op == kTeamProbeXor) return Xor{}(a, b);
    }
    if (op == kTeamProbeMin) return Min{}(a, b);
    if (op == kTeamProbeMax) return Max{}(a, b);
    return op == kTeamProbeSum ? Sum{}(a, b) : Product{}(a, b);
  }
};

template <class T, bool kInteger>
MOESHMEM_DEVICE bool reduce(const Context& ctx, const TeamContext& on, const TeamProbeStep& step) {
  return all_reduce(ctx, Workgroup{}, on, reinterpret_cast<T*>(step.dst),
                    reinterpret_cast<const T*>(step.src), step.count,
                    Chosen<T, kInteger>{step.argument});
}

// Passes the input to the next member by a put, which only the barriers order.
MOESHMEM_DEVICE bool shift(const Context& ctx, const TeamContext& on, const TeamProbeStep& step) {
  const Workgroup group;
  const i32 me = team_rank(on.team, ctx.me);
  const u32 next = team_pe(on.team, (me + 1) % on.team.size);
  return barrier(ctx, group, on) &&
         (me < 0 || put_nbi(ctx, group, step.dst, step.src, step.count, next)) &&
         barrier(ctx, group, on);
}

MOESHMEM_DEVICE bool call(const Context& ctx, const TeamContext& on, const TeamProbeStep& step) {
  using Pair = unsigned short;  // wider than a byte, so that a count of bytes would be wrong
  Pair* const dst = reinterpret_cast<Pair*>(step.dst);
  const Pair* const src = reinterpret_cast<const Pair*>(step.src);
  switch (step.call) {
    case kTeamProbeBarrier:
      return shift(ctx, on, step);
    case kTeamProbeBroadcast:
      return broadcast(ctx, Workgroup{}, on, dst, src, step.count, step.argument);
    case kTeamProbeAllGather:
      return all_gather(ctx, Workgroup{}, on, dst, src, step.count);
    case kTeamProbeAllToAll:
      return all_to_all(ctx, Workgroup{}, on, dst, src, step.count);
    case kTeamProbeReduceInt32:
      return reduce<i32, true>(ctx, on, step);
    case kTeamProbeReduceUint64:
      return reduce<u64, true>(ctx, on, step);
    case kTeamProbeReduceFloat:
      return reduce<float, false>(ctx, on, step);
    default:
      return reduce<double, false>(ctx, on, step);
  }
}

}  // namespace

MOESHMEM_KERNEL(2 * gpu::kWave) probe_teams(MOESHMEM_ARGUMENTS TeamProbeArgs args) {
  const TeamProbeProgram program = args.programs[gpu::block_id()];
  const TeamContext on{program.team, reinterpret_cast<TeamMemory*>(program.memory)};
  const Workgroup group;
#pragma unroll 1
  for (u32 i = 0; i < program.length; ++i) {
    const TeamProbeStep step = program.steps[i];
    // A late member poisons whatever the others have written too early.
    for (const u64 start = gpu::now_ns(); gpu::now_ns() - start < step.delay_ns;) gpu::pause();
#pragma unroll 1
    for (u64 at = gpu::thread_id(); at < step.output_bytes; at += gpu::block_size())
      step.dst[at] = 0xA5;
    group.sync();
    group.copy(step.src, step.input, step.input_bytes);
    if (!call(args.context, on, step)) return;
    group.sync();
    group.copy(step.output, step.dst, step.output_bytes);
    group.sync();
  }
}

}  // namespace moeshmem
