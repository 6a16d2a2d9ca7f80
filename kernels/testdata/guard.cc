// The subtraction wraps around unless its guard holds. See TestTheCompilerKeepsAGuard.
#include "moeshmem/gpu.h"

using namespace moeshmem;

MOESHMEM_KERNEL(64) guarded(u64 at, u64 end, u32 most, volatile u32* out) {
  const auto length = [&]() -> u32 { return at < end ? gpu::min<u64>(most, end - at) : 0; };
  if (length()) *out = length();
}
