"""The same GEMM in Gluon, for Hopper and tiles of 128 rows. In FP8 it is 1.4 times as fast.

Triton keeps a program's warps in step, so the tensor cores idle while the scales are applied.
Here one warp draws items, awaits their rows and fills a ring of stages, and two groups of warps
each multiply half of the tile at their own pace.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    mbarrier,
    tma,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from ._gemm import BLOCK, count_tiles, cut, largest, locate, swiglu
from ._tiles import await_row_tile, return_address, signal_row_tile

HEIGHT, HALF, STAGES = map(gl.constexpr, (128, 64, 4))
_BY_THREAD = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))


@gluon.jit
def _stage(step: gl.tensor) -> gl.tensor:
    return step & (STAGES - 1)


@gluon.jit
def _lap(step: gl.tensor) -> gl.tensor:
    """The parity of the ring's laps before this step, which is that of a barrier's phase."""
    return ((step & STAGES) != 0).to(gl.int32)


@gluon.jit
def _claim(ring: gl.tuple, step: gl.tensor, item: gl.tensor, announce: gl.tensor) -> gl.tensor:
    """Waits for the step's stage to be free. An item's first stage carries its number."""
    _, _, _, items, _, free = ring
    stage = _stage(step)
    mbarrier.wait(free.index(stage), _lap(step) ^ 1)
    if announce:
        items.index(stage).store(
            gl.full([1], item, gl.int32, gl.BlockedLayout([1], [32], [1], [0]))
        )
    return stage


@gluon.jit
def _load(
    ring: gl.tuple,
    rows: tma.tensor_descriptor,
    weights: tma.tensor_descriptor,
    tiles: gl.tensor,
    ids: gl.tensor,
    drawn: gl.tensor,
    start: gl.tensor,
    end: gl.tensor,
    first_expert: gl.tensor,
    n: gl.constexpr,
    k: gl.constexpr,
    first: gl.constexpr,
) -> None:
    xs, left_weights, right_weights, _, filled, _ = ring
    depth: gl.constexpr = rows.block_shape[1]
    pairs: gl.constexpr = (n // BLOCK + 1) // 2
    step = 0
    item = start * pairs + gl.atomic_add(drawn, 1, sem="relaxed")
    while item < end * pairs:
        tile, left, right = locate(item, end, n, first)
        base = (gl.load(ids + tile * HEIGHT) - first_expert) * n
        if first and tiles is not None:
            await_row_tile(tiles, tile)
        for at in range(0, k, depth):
            stage = _claim(ring, step, item, at == 0)
            barrier = filled.index(stage)
            mbarrier.expect(barrier, 3 * rows.block_type.nbytes)
            tma.async_copy_global_to_shared(rows, [tile * HEIGHT, at], barrier, xs.index(stage))
            tma.async_copy_global_to_shared(
                weights, [base + left * BLOCK, at], barrier, left_weights.index(stage)
            )
            tma.async_copy_global_to_shared(
                weights, [base + right * BLOCK, at], barrier, right_weights.index(stage)
            )
            step += 1
        item = start * pairs + gl.atomic_add(drawn, 1, sem="relaxed")
    # An item past the last ends the other warps.
    mbarrier.arrive(filled.index(_claim(ring, step, item, True)))


@gluon.jit
def _next_item(ring: gl.tuple, step: gl.tensor) -> gl.tensor:
    _, _, _, items, filled, _ = ring
    mbarrier.wait(filled.index(_stage(step)), _lap(step))
    return gl.max(items.index(_stage(step)).load(_BY_THREAD), 0)


@gluon.jit
def _operands(ring: gl.tuple, step: gl.tensor, half: gl.constexpr) -> gl.tuple:
    """Waits for the step's stage, and gives its blocks and the barrier that frees them."""
    xs, left_weights, right_weights, _, filled, free = ring
    stage = _stage(step)
    mbarrier.wait(filled.index(stage), _lap(step))
    return (
        xs.index(stage).slice(half * HALF, HALF),
        left_weights.index(stage).permute((1, 0)),
        right_weights.index(stage).permute((1, 0)),
        free.index(stage),
    )


@gluon.jit
def _multiply(
    half: gl.constexpr,
    ring: gl.tuple,
    row_scales: gl.tensor,
    weight_scales: gl.tensor,
    out: gl.tensor,
    out_scales: gl.tensor,
    tiles: gl.tensor,
    ids: gl.tensor,
    end: gl.tensor,
    first_expert: gl.tensor,
    n: gl.constexpr,
    k: gl.constexpr,
    first: gl.constexpr,
    signals: gl.constexpr,
) -> None:
    depth: gl.constexpr = ring[0].shape[2]
    summed: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BLOCK, depth // 4])
    # A thread stores 16 bytes at a time.
    width: gl.constexpr = depth // 8 if first else 8
    stored: gl.constexpr = gl.BlockedLayout([1, width], [width // 4, 128 // width], [4, 1], [1, 0])
    zeros = gl.zeros([HALF, BLOCK], gl.float32, summed)
    step = 0
    item = _next_item(ring, step)
    while item < end * ((n // BLOCK + 1) // 2):
        tile, left, right = locate(item, end, n, first)
        top = tile * HEIGHT + half * HALF
        row = top + gl.arange(0, HALF, gl.SliceLayout(1, summed))
        if not first:
            # These loads end during the arithmetic, and this layout keeps them in three registers.
            own = top + gl.arange(0, HALF, _BY_THREAD)
            starts = return_address(tiles, own) if out is None else out + own.to(gl.int64) * n
            experts = gl.load(ids + own)

        lefts, rights = zeros, zeros
        if row_scales is not None:
            base = (gl.load(ids + tile * HEIGHT) - first_expert) * (n // BLOCK)
            scales = row_scales + row * (k // BLOCK)
            left_scales = weight_scales + (base + left) * (k // BLOCK)
            right_scales = left_scales + (right - left) * (k // BLOCK)
            ahead = gl.load(scales), gl.load(left_scales), gl.load(right_scales)
        for group in range(k // depth):
            if row_scales is None:
                x, left_weights, right_weights, free = _operands(ring, step, half)
                sums = (
                    warpgroup_mma(x, left_weights, lefts, is_async=True),
                    warpgroup_mma(x, right_weights, rights, is_async=True),
                )
                lefts, rights = warpgroup_mma_wait(0, sums)
                mbarrier.arrive(free)
            else:
                left_scale, right_scale = ahead[0] * ahead[1], ahead[0] * ahead[2]
                at = gl.minimum(group + 1, k // BLOCK - 1)
                ahead = gl.load(scales + at), gl.load(left_scales + at), gl.load(right_scales + at)
                x, left_weights, right_weights, free = _operands(ring, step, half)
                lefts += warpgroup_mma(x, left_weights, zeros, use_acc=False) * left_scale[:, None]
                # The compilers would start the next product before this sum ends, and spill
                # registers. An empty instruction and a wait that passes at once keep the order.
                lefts = gl.inline_asm_elementwise("", "=f,0", [lefts], gl.float32, False, 1)
                x, _, right_weights, free = _operands(ring, step, half)
                product = warpgroup_mma(x, right_weights, zeros, use_acc=False)
                mbarrier.arrive(free)
                rights += product * right_scale[:, None]
            step += 1

        column = gl.arange(0, BLOCK, gl.SliceLayout(0, stored))[None, :]
        if first:
            values = swiglu(lefts, rights)
            if row_scales is not None:
                scale = gl.maximum(gl.max(gl.abs(values), 1), 1e-4) / largest(out.dtype.element_ty)
                gl.store(out_scales + row * (n // 2 // BLOCK) + left, scale)
                values *= (1 / scale)[:, None]
            out_row = top + gl.arange(0, HALF, gl.SliceLayout(1, stored))
            to = out + out_row[:, None].to(gl.int64) * (n // 2) + left * BLOCK + column
            gl.store(to, gl.convert_layout(values.to(out.dtype.element_ty), stored))
        else:
            addresses = gl.where(experts >= 0, starts.to(gl.int64), 0)
            address = gl.convert_layout(addresses, gl.SliceLayout(1, stored))
            to = gl.multiple_of(address.to(starts.dtype), 16)[:, None] + column
            is_used = address[:, None] != 0
            gl.store(to + left * BLOCK, gl.convert_layout(lefts.to(gl.bfloat16), stored), is_used)
            gl.store(to + right * BLOCK, gl.convert_layout(rights.to(gl.bfloat16), stored), is_used)
            if signals:
                signal_row_tile(tiles, tile, HALF)
        item = _next_item(ring, step)


@gluon.jit(do_not_specialize=["first_expert", "last", "part", "parts"])
def gemm(
    rows: tma.tensor_descriptor,
    row_scales: gl.tensor,
    weights: tma.tensor_descriptor,
    weight_scales: gl.tensor,
    out: gl.tensor,
    out_scales: gl.tensor,
    tiles: gl.tensor,
    ids: gl.tensor,
    counts: gl.tensor,
    offsets: gl.tensor,
    drawn: gl.tensor,
    first_expert: gl.tensor,
    last: gl.tensor,
    part: gl.tensor,
    parts: gl.tensor,
    height: gl.constexpr,
    n: gl.constexpr,
    k: gl.constexpr,
    first: gl.constexpr,
    signals: gl.constexpr,
) -> None:
    """Its arguments are those of `_gemm.gemm`, and it is launched with 4 warps."""
    gl.static_assert(height == HEIGHT)
    blocks: gl.constexpr = [STAGES, BLOCK, rows.block_shape[1]]
    filled = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    free = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(filled.index(stage), 1)
        mbarrier.init(free.index(stage), HEIGHT // HALF)
    ring = (
        gl.allocate_shared_memory(rows.dtype, blocks, rows.layout),
        gl.allocate_shared_memory(rows.dtype, blocks, weights.layout),
        gl.allocate_shared_memory(rows.dtype, blocks, weights.layout),
        gl.allocate_shared_memory(gl.int32, [STAGES, 1], mbarrier.MBarrierLayout()),
        filled,
        free,
    )
    start, end = cut(count_tiles(ids, counts, offsets, last, HEIGHT), part, parts)
    # Gluon cannot keep None or a constant in a tuple that is a variable, so these are spelt out.
    gl.warp_specialize(
        [
            (_multiply, (gl.constexpr(0), ring, row_scales, weight_scales, out, out_scales, tiles,
                         ids, end, first_expert, n, k, first, signals)),
            (_multiply, (gl.constexpr(1), ring, row_scales, weight_scales, out, out_scales, tiles,
                         ids, end, first_expert, n, k, first, signals)),
            (_load, (ring, rows, weights, tiles, ids, drawn,
                     start, end, first_expert, n, k, first)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[232, 40],
    )  # fmt: skip
