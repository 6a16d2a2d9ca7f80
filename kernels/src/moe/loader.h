// Brings the caller's rows into shared memory, a fragment at a time.
#pragma once

#include "fp4.h"
#include "topk.h"

namespace moeshmem {

// A wave's current fragment of the caller's rows, on its way through the wave's tile.
// kBlockScaled takes the 4-bit codecs in place of FP8's.
template <bool kExpert, bool kBlockScaled>
class FragmentLoader {
 public:
  // Says that rows stay on this PE, for a receive of another kind to pull.
  static constexpr bool kOffers = false;

  MOESHMEM_DEVICE FragmentLoader(const DispatchArgs& args, Tile& tile)
      : args_(args), tile_(tile), next_(gpu::grid_wave_id()) {}

  // Starts loading, if the batch has such a fragment.
  MOESHMEM_DEVICE void start() {
    const Shape& shape = args_.shape;
    token = args_.send.count == 1 ? next_ : next_ / args_.send.count;
    fragment = next_ - token * args_.send.count;
    if (token >= args_.tokens) return;
    tile_.fetch(0, args_.rows + u64{token} * args_.format.input_bytes + fragment * args_.send.bytes,
                input_bytes());
    if (const u32 at = token * shape.top_k + gpu::lane_id();
        kExpert && gpu::lane_id() < shape.top_k) {
      id = load_id(args_.ids, at);
      if (args_.weights) weight = args_.weights[at];
    }
    if (args_.format.codec == kCodecCopy && scale_bytes()) {
      tile_.fetch(args_.send.bytes,
                  args_.scales + u64{token} * args_.format.scale_bytes + scale_offset(),
                  scale_bytes());
    }
    if (kBlockScaled && args_.format.codec == kCodecNVFP4)
      global_scale_ = *reinterpret_cast<const float*>(args_.scales);
    // The next fragment is drawn now, so that the answer is here when this one has left.
    // The add orders nothing, and pairs with the reset in begin_epoch.
    if (shares_out() && Wave{}.leads())
      ticket_ = gpu::fetch_add_relaxed(&args_.slot.state->taken, 1u);
    loading_ = true;
  }

  // Leaves the fragment in the tile as it goes on the wire, with its scales behind it.
  MOESHMEM_DEVICE void finish() {
    if (!loading_) return;
    loading_ = false;
    if (kBlockScaled && args_.format.codec == kCodecNVFP4PerToken) {
      const u32 bytes = args_.format.input_bytes;
      global_scale_ = GlobalScale::of_row(peak_of_row(args_.rows + u64{token} * bytes, bytes));
    }
    tile_.await();
    if (args_.format.codec == kCodecCopy) return;
    if (kBlockScaled) {
      encode_block_scaled();
    } else {
      encode(args_.format.codec, tile_.data(), tile_.data() + args_.send.bytes, input_bytes() / 2);
    }
    tile_.publish();
  }

  // A load must end before its workgroup does.
  MOESHMEM_DEVICE void abandon() {
    if (loading_) tile_.await();
  }

  // Some multiprocessors get more of the memory's rate than others, so waves take
  // their later fragments as they come to them. A fragment past the first
  // `end` tokens is left for resume(), so that this one's stores go on during the next scan.
  MOESHMEM_DEVICE void next(u32 end = kNone) {
    if (!shares_out()) {
      token = kNone;
      return;
    }
    next_ = gpu::grid_waves() + gpu::shuffle(ticket_, 0);
    token = kNone;
    put_off_ = true;
    resume(end);
  }

  MOESHMEM_DEVICE void resume(u32 end) {
    if (!put_off_ || next_ >= gpu::min(end, args_.tokens) * args_.send.count) return;
    put_off_ = false;
    tile_.recycle();
    start();
  }

  // row and scales are null in the lanes that have no destination.
  MOESHMEM_DEVICE void store(u8* row, u8* scales) {
    const u32 shrink = args_.format.shrink;
    tile_.scatter(row ? row + (fragment * args_.send.bytes >> shrink) : nullptr, 0,
                  ((input_bytes() >> shrink) + 15) / 16 * 16);
    if (scale_bytes()) {
      tile_.scatter_words(scales ? scales + scale_offset() : nullptr, args_.send.bytes,
                          scale_bytes());
    }
  }

  u32 token, fragment;
  RawId id = {kNone, kNone};  // by expert, lane k holds the token's k-th id and weight
  float weight = 1;

 private:
  MOESHMEM_DEVICE void encode_block_scaled() {
    const u32 codec = args_.format.codec;
    u8* scales = tile_.data() + args_.send.bytes;
    if (codec == kCodecMXFP8) return encode(kCodecMXFP8, tile_.data(), scales, input_bytes() / 2);
    const GlobalScale global(global_scale_);
    encode_fp4(codec != kCodecMXFP4, global, tile_.data(), scales, input_bytes() / 2);
    if (codec == kCodecNVFP4PerToken && is_last() && Wave{}.leads())
      *reinterpret_cast<float*>(scales + scale_bytes() - 4) = global.inverse;
  }

  MOESHMEM_DEVICE bool is_last() const { return fragment + 1 == args_.send.count; }
  MOESHMEM_DEVICE bool shares_out() const {
    return args_.tokens * args_.send.count > gpu::grid_waves();
  }
  MOESHMEM_DEVICE u32 input_bytes() const {
    return gpu::min(args_.send.bytes, args_.format.input_bytes - fragment * args_.send.bytes);
  }
  MOESHMEM_DEVICE u32 scale_offset() const {
    return gpu::min(args_.format.scale_bytes, fragment * args_.send.scale_bytes);
  }
  MOESHMEM_DEVICE u32 scale_bytes() const {
    // The last fragment also brings the row's own scale, if there is one.
    if (kBlockScaled && is_last()) return args_.format.scale_bytes - scale_offset();
    return gpu::min(args_.send.scale_bytes, args_.format.scale_bytes - scale_offset());
  }

  const DispatchArgs& args_;
  Tile& tile_;
  u32 next_, ticket_ = 0;
  float global_scale_ = 1;
  bool loading_ = false, put_off_ = false;
};

}  // namespace moeshmem
