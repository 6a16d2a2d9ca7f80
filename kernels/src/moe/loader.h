// Brings the caller's rows into shared memory, a piece at a time.
#pragma once

#include "ids.h"
#include "quantize.h"

namespace moeshmem {

// A wave's current piece of the caller's rows, on its way through the wave's tile.
template <bool kExpert>
class PieceLoader {
 public:
  MOESHMEM_DEVICE PieceLoader(const DispatchArgs& args, Tile& tile)
      : args_(args), tile_(tile), index_(gpu::grid_wave_id()) {}

  // Starts loading, if the batch has such a piece.
  MOESHMEM_DEVICE void start() {
    const Shape& shape = args_.shape;
    token = args_.send.count == 1 ? index_ : index_ / args_.send.count;
    piece = index_ - token * args_.send.count;
    if (token >= args_.tokens) return;
    tile_.fetch(0, args_.rows + u64{token} * shape.input_bytes + piece * args_.send.bytes,
                input_bytes());
    if (const u32 at = token * shape.top_k + gpu::lane_id();
        kExpert && gpu::lane_id() < shape.top_k) {
      id = load_id(args_.ids, at);
      if (args_.weights) weight = args_.weights[at];
    }
    if (!shape.quantize && scale_bytes()) {
      tile_.fetch(args_.send.bytes, args_.scales + u64{token} * shape.scale_bytes + scale_offset(),
                  scale_bytes());
    }
    // Asked for now, so that the answer is here when the piece has left.
    if (shares_out() && Wave{}.leads())
      ticket_ = gpu::fetch_add_relaxed(&args_.lane.state->taken, 1u);
    loading_ = true;
  }

  // Leaves the piece in the tile as it goes on the wire, with its scales behind it.
  MOESHMEM_DEVICE void finish() {
    if (!loading_) return;
    loading_ = false;
    tile_.await();
    if (!args_.shape.quantize) return;
    quantize(tile_.data(), reinterpret_cast<float*>(tile_.data() + args_.send.bytes),
             input_bytes() / 2, args_.shape.power_of_two);
    tile_.publish();
  }

  // A load must end before its workgroup does.
  MOESHMEM_DEVICE void abandon() {
    if (loading_) tile_.await();
  }

  // Some multiprocessors get more of the memory's rate than others, so waves take
  // their later pieces as they come to them.
  // One that is not among the first end tokens is left for resume(), so the last one's stores go
  // on.
  MOESHMEM_DEVICE void next(u32 end = kNone) {
    if (!shares_out()) {
      token = kNone;
      return;
    }
    index_ = gpu::grid_waves() + gpu::shuffle(ticket_, 0);
    token = kNone;
    put_off_ = true;
    resume(end);
  }

  MOESHMEM_DEVICE void resume(u32 end) {
    if (!put_off_ || index_ >= gpu::min(end, args_.tokens) * args_.send.count) return;
    put_off_ = false;
    tile_.recycle();
    start();
  }

  // row and scales are null in the lanes that have no destination.
  MOESHMEM_DEVICE void store(u8* row, u8* scales) {
    const u32 shrink = args_.shape.quantize;
    tile_.scatter(row ? row + (piece * args_.send.bytes >> shrink) : nullptr, 0,
                  ((input_bytes() >> shrink) + 15) / 16 * 16);
    if (scale_bytes()) {
      tile_.scatter_words(scales ? scales + scale_offset() : nullptr, args_.send.bytes,
                          scale_bytes());
    }
  }

  u32 token, piece;
  RawId id = {kNone, kNone};  // by expert, lane k holds the token's k-th id and weight
  float weight = 1;

 private:
  MOESHMEM_DEVICE bool shares_out() const {
    return args_.tokens * args_.send.count > gpu::grid_waves();
  }
  MOESHMEM_DEVICE u32 input_bytes() const {
    return gpu::min(args_.send.bytes, args_.shape.input_bytes - piece * args_.send.bytes);
  }
  MOESHMEM_DEVICE u32 scale_offset() const {
    return gpu::min(args_.shape.scale_bytes, piece * args_.send.scale_bytes);
  }
  MOESHMEM_DEVICE u32 scale_bytes() const {
    return gpu::min(args_.send.scale_bytes, args_.shape.scale_bytes - scale_offset());
  }

  const DispatchArgs& args_;
  Tile& tile_;
  u32 index_, ticket_ = 0;
  bool loading_ = false, put_off_ = false;
};

}  // namespace moeshmem
