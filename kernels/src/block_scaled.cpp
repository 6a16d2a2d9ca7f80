// The kernels that handle a row's bytes, again, for 4-bit rows and for swizzled or per-token
// scales. They are a program of their own, so that other exchanges neither load them nor fetch
// their instructions.
#include "moe/deliver_gateway.h"
#include "moe/dispatch_kernels.h"
#include "moe/epilogue.h"

namespace moeshmem {

constexpr u32 kThreads = gpu::kTiledWaves * gpu::kWave;
constexpr bool kBlockScaled = true;

extern MOESHMEM_SHARED __attribute__((aligned(128))) u8 tiles[];

MOESHMEM_DISPATCHES(moeshmem_block_scaled_dispatch, kBlockScaled)

MOESHMEM_KERNEL(kThreads) moeshmem_block_scaled_epilogue(MOESHMEM_ARGUMENTS EpilogueArgs args) {
  static MOESHMEM_SHARED EpilogueShared shared;
  epilogue<false, kBlockScaled>(args, shared, tiles);
}

MOESHMEM_KERNEL(kThreads)
moeshmem_block_scaled_pack(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  Tile tile(tiles);
  begin_working();
  pack_tokens<kBlockScaled>(args, tile);
}

MOESHMEM_KERNEL(kThreads)
moeshmem_block_scaled_place(MOESHMEM_ARGUMENTS InternodeDispatchArgs args) {
  static MOESHMEM_SHARED PiecesShared shared;
  Tile tile(tiles);
  place_messages<kBlockScaled>(args, shared, tile);
}

}  // namespace moeshmem
