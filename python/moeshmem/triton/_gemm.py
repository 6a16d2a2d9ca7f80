"""The grouped GEMM of `moeshmem.nn.MoE`, for any GPU and for Triton's interpreter.

Its work is cut into items. An item is a row tile times two blocks of 128 columns: a gate's and the
matching up's in the first GEMM, and two neighbours in the second. Programs draw items in the tiles'
order from one counter, so one that starts late, or waits for rows, just takes fewer.
"""

import triton
import triton.language as tl

from ._tiles import await_row_tile, return_address, signal_row_tile

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
# Both the columns of a block and the channels that share a scale.
BLOCK = tl.constexpr(128)
# This many tiles take each block of weights in turn, while it is in the cache.
GROUP = tl.constexpr(8)


@triton.jit
def count_tiles(
    ids: tl.tensor, counts: tl.tensor, offsets: tl.tensor, last: tl.tensor, rows: tl.constexpr
) -> tl.tensor:
    """The used tiles, which end with those of the `last` local expert."""
    used = (tl.load(offsets + last) + tl.load(counts + last) + rows - 1) // rows
    # A failed batch may keep the offsets of an earlier one.
    return tl.where(tl.load(ids) < 0, 0, used)


@triton.jit
def cut(used: tl.tensor, part: tl.tensor, parts: tl.tensor) -> tl.tuple:
    """The first tile of one of several parts, and its end. A part has whole groups."""
    groups = (used + GROUP - 1) // GROUP
    return groups * part // parts * GROUP, tl.minimum(groups * (part + 1) // parts * GROUP, used)


@triton.jit
def locate(item: tl.tensor, end: tl.tensor, n: tl.constexpr, first: tl.constexpr) -> tl.tuple:
    """The item's tile, and its two blocks among the expert's `n` rows of weights."""
    pairs: tl.constexpr = (n // BLOCK + 1) // 2
    start, rest = item // (pairs * GROUP) * GROUP, item % (pairs * GROUP)
    height = tl.minimum(end - start, GROUP)
    tile, pair = start + rest % height, rest // height
    if first:
        left, right = pair, pair + pairs
    else:
        # An odd last block is computed twice.
        left, right = 2 * pair, tl.minimum(2 * pair + 1, n // BLOCK - 1)
    return tile, left, right


@triton.jit
def swiglu(gate: tl.tensor, up: tl.tensor) -> tl.tensor:
    return tl.fdiv(gate * up, 1 + tl.exp(-gate))


@triton.jit
def narrowed(values: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    if INTERPRETED:
        # The interpreter's casts do not round as a GPU's do, so it is given exact values.
        dropped: tl.constexpr = 23 - dtype.fp_mantissa_width
        bits = values.to(tl.int32, bitcast=True)
        bits = (bits + (bits >> dropped & 1) + (1 << dropped - 1) - 1) >> dropped << dropped
        values = tl.where(values == values, bits.to(tl.float32, bitcast=True), values)
    return values.to(dtype)


@triton.jit
def _load(
    matrix: tl.tensor,
    block: tl.tensor,
    step: tl.tensor,
    height: tl.constexpr,
    depth: tl.constexpr,
    k: tl.constexpr,
) -> tl.tensor:
    if isinstance(matrix, tl.tensor):
        corner = matrix + block.to(tl.int64) * (height * k) + step * depth
        return tl.load(corner + (tl.arange(0, height)[:, None] * k + tl.arange(0, depth)))
    else:
        return matrix.load([block * height, step * depth])


@triton.jit
def _dot(rows: tl.tensor, weights: tl.tensor, total: tl.tensor) -> tl.tensor:
    if INTERPRETED:
        # The interpreter would multiply BF16's bits as integers.
        rows, weights = rows.to(tl.float32), weights.to(tl.float32)
    return tl.dot(rows, weights.T, total)


@triton.jit(do_not_specialize=["first_expert", "last", "part", "parts"])
def gemm(
    rows: tl.tensor,  # [capacity, k], as a pointer or a descriptor
    row_scales: tl.tensor,  # [capacity, k / 128], or None for BF16
    weights: tl.tensor,  # [local experts * n, k], likewise
    weight_scales: tl.tensor,  # [local experts * n / 128, k / 128]
    out: tl.tensor,  # [capacity, n / 2 if first else n], or None to store at the return addresses
    out_scales: tl.tensor,
    tiles: tl.tensor,  # None if there is nothing to await, scatter or signal
    ids: tl.tensor,
    counts: tl.tensor,
    offsets: tl.tensor,
    drawn: tl.tensor,  # a counter that starts at 0
    first_expert: tl.tensor,
    last: tl.tensor,
    part: tl.tensor,
    parts: tl.tensor,
    height: tl.constexpr,  # the rows of a tile
    n: tl.constexpr,
    k: tl.constexpr,
    first: tl.constexpr,  # the first GEMM, which ends with SwiGLU
    signals: tl.constexpr,  # each item adds its rows to its tile's done counter
) -> None:
    depth: tl.constexpr = BLOCK // 2 if row_scales is None else BLOCK  # 128 bytes
    pairs: tl.constexpr = (n // BLOCK + 1) // 2
    start, end = cut(count_tiles(ids, counts, offsets, last, height), part, parts)
    item = start * pairs + tl.atomic_add(drawn, 1, sem="relaxed")
    while item < end * pairs:
        tile, left, right = locate(item, end, n, first)
        base = (tl.load(ids + tile * height) - first_expert) * (n // BLOCK)
        row = (tile * height + tl.arange(0, height)).to(tl.int64)
        if first and tiles is not None:
            # After an abort the results are never summed, so stale rows do no harm.
            await_row_tile(tiles, tile)

        lefts = tl.zeros((height, BLOCK), tl.float32)
        rights = tl.zeros((height, BLOCK), tl.float32)
        if row_scales is not None:
            scales = row_scales + row * (k // BLOCK)
            left_scales = weight_scales + (base + left) * (k // BLOCK)
            right_scales = left_scales + (right - left) * (k // BLOCK)
            ahead = tl.load(scales), tl.load(left_scales), tl.load(right_scales)
        for step in range(k // depth):
            x = _load(rows, tile, step, height, depth, k)
            left_weights = _load(weights, base + left, step, BLOCK, depth, k)
            right_weights = _load(weights, base + right, step, BLOCK, depth, k)
            if row_scales is None:
                lefts, rights = _dot(x, left_weights, lefts), _dot(x, right_weights, rights)
            else:
                # Triton does not pipeline the scales, so they are loaded a step ahead.
                left_scale, right_scale = ahead[0] * ahead[1], ahead[0] * ahead[2]
                at = tl.minimum(step + 1, k // BLOCK - 1)
                ahead = tl.load(scales + at), tl.load(left_scales + at), tl.load(right_scales + at)
                lefts += _dot(x, left_weights, None) * left_scale[:, None]
                rights += _dot(x, right_weights, None) * right_scale[:, None]

        column = tl.arange(0, BLOCK)[None, :]
        if first:
            values = swiglu(lefts, rights)
            if row_scales is not None:
                scale = tl.maximum(tl.max(tl.abs(values), 1), 1e-4) / largest(out.dtype.element_ty)
                tl.store(out_scales + row * (n // 2 // BLOCK) + left, scale)
                values *= (1 / scale)[:, None]
            to = out + row[:, None] * (n // 2) + left * BLOCK + column
            tl.store(to, narrowed(values, out.dtype.element_ty))
        else:
            starts = return_address(tiles, row) if out is None else out + row * n
            to, is_used = starts[:, None] + column, tl.load(ids + row)[:, None] >= 0
            tl.store(to + left * BLOCK, narrowed(lefts, tl.bfloat16), is_used)
            tl.store(to + right * BLOCK, narrowed(rights, tl.bfloat16), is_used)
            if signals:
                signal_row_tile(tiles, tile, height)
        item = start * pairs + tl.atomic_add(drawn, 1, sem="relaxed")


@triton.constexpr_function
def largest(fp8: tl.dtype) -> float:
    return 448.0 if fp8.name == "fp8e4nv" else 240.0


@triton.jit(do_not_specialize=["last"])
def await_all(
    tiles: tl.tensor,
    ids: tl.tensor,
    counts: tl.tensor,
    offsets: tl.tensor,
    last: tl.tensor,
    height: tl.constexpr,
) -> None:
    """The unfused layer's wait, between its dispatch and its GEMMs."""
    tile, used = tl.program_id(0), count_tiles(ids, counts, offsets, last, height)
    while tile < used:
        await_row_tile(tiles, tile)
        tile += tl.num_programs(0)
