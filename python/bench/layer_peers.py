"""Other libraries' grouped GEMMs, and DeepGEMM's Mega MoE, for moe_layer.py."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from layer_workload import BLOCK, Matrix, Shape, expert_of, plain, quantized

# Each takes the experts' counts, the rows in order, and the weights. Its call gives results.
Gemm = Callable[[Tensor, Matrix, Matrix, Shape], Callable[[], Tensor] | None]


def _deep_gemm() -> Any:
    with contextlib.suppress(ImportError):
        return importlib.import_module("deep_gemm")
    return importlib.import_module("vllm.third_party.deep_gemm")


def _results(rows: Tensor, weights: Tensor) -> Tensor:
    return rows.new_empty(len(rows), weights.size(1), dtype=torch.bfloat16)


def _experts_of(counts: Tensor) -> Tensor:
    return torch.arange(len(counts), device=counts.device).repeat_interleave(counts).int()


def pytorch(counts: Tensor, rows: Matrix, weights: Matrix, _: Shape) -> Callable[[], Tensor] | None:
    """It has no scales by block."""
    ends = counts.cumsum(0).int()
    if rows[1] is not None:
        return None
    return lambda: torch._grouped_mm(rows[0], weights[0].mT, ends)


def deep_gemm(counts: Tensor, rows: Matrix, weights: Matrix, _: Shape) -> Callable[[], Tensor]:
    """Its contiguous layout, in which each expert starts a tile of 128 rows."""
    library, padded = _deep_gemm(), counts + -counts % BLOCK
    experts = _experts_of(padded)
    place = torch.arange(len(experts), device=counts.device) - (padded.cumsum(0) - padded)[experts]
    ids = experts.where(place < counts[experts], -1)
    source = (place + (counts.cumsum(0) - counts)[experts]).clamp(max=len(rows[0]) - 1)
    values = rows[0].view(torch.uint8)[source].view(rows[0].dtype)
    out = _results(values, weights[0])
    scales = None if rows[1] is None else rows[1][source].T.contiguous().T

    def run() -> Tensor:
        if scales is None:
            library.m_grouped_bf16_gemm_nt_contiguous(values, weights[0], out, ids)
        else:
            library.m_grouped_fp8_gemm_nt_contiguous(
                (values, scales), weights, out, ids, disable_ue8m0_cast=True
            )
        return out

    return run


def vllm(counts: Tensor, rows: Matrix, weights: Matrix, shape: Shape) -> Callable[[], Tensor]:
    """Its Triton kernel, with the settings that it chooses. Sorting the rows is not timed."""
    package = "vllm.model_executor.layers.fused_moe"
    library = importlib.import_module(f"{package}.fused_moe")
    align = importlib.import_module(f"{package}.moe_align_block_size").moe_align_block_size
    fp8, local = rows[1] is not None, len(counts)
    block = [BLOCK, BLOCK] if fp8 else None
    config = library.try_get_optimal_moe_config(
        (local, 2 * shape.inner, shape.hidden),
        (local, shape.hidden, shape.inner),
        shape.top_k,
        "fp8_w8a8" if fp8 else None,
        len(rows[0]) // shape.top_k,
        block_shape=block,
    )
    order = align(_experts_of(counts)[:, None], config["BLOCK_SIZE_M"], local)
    out = _results(rows[0], weights[0])

    def run() -> Tensor:
        library.invoke_fused_moe_triton_kernel(
            *(rows[0], weights[0], out[:, None], rows[1], weights[1], None, *order, False, 1),
            *(config, library.tl.bfloat16, fp8, False, False, False, False, block),
        )
        return out

    return run


GEMMS: dict[str, Gemm] = {"pytorch": pytorch, "deep_gemm": deep_gemm, "vllm": vllm}


def grouped_gemms(
    counts: Tensor, both: tuple[Matrix, Matrix], shape: Shape
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Checks each installed library's GEMMs, and gives a call of both with no activation."""
    dtype, device = both[0][0].dtype, counts.device
    rows = [
        quantized(torch.randn(int(counts.sum()), weights[0].size(2), device=device), dtype)
        for weights in both
    ]
    first = int(counts.nonzero()[0])
    count = int(counts[first])
    for name, make in GEMMS.items():
        try:
            up, down = (make(counts, *pair, shape) for pair in zip(rows, both, strict=True))
        except ImportError:
            continue
        if up is None or down is None:
            continue
        for call, (values, scales), weights in zip((up, down), rows, both, strict=True):
            own = plain(values[:count], None if scales is None else scales[:count])
            wanted = own @ expert_of(weights, first).T
            if not (call()[:count] - wanted).norm() <= 0.01 * wanted.norm():
                raise RuntimeError(f"{name}'s GEMM is wrong, so its time would mean nothing")
        yield name, lambda up=up, down=down: (up(), down())  # type: ignore[misc]


def mega_moe(
    shape: Shape, both: tuple[Matrix, Matrix], tokens: list[Tensor]
) -> Callable[[], Tensor]:
    """The whole FP8 layer as one kernel, which takes all of its GPU. Its rows come quantised."""
    library, (rows, ids, weights) = _deep_gemm(), tokens
    sizes = shape.experts, len(rows), shape.top_k, shape.hidden, shape.inner
    buffer = library.SymmBuffer(dist.group.WORLD, *sizes, mma_type="fp8xfp8")
    codes, scales = quantized(rows, both[0][0].dtype)
    buffer.x[: len(rows)].copy_(codes)
    buffer.x_sf.view(torch.float32)[: len(rows)].copy_(scales)
    buffer.topk_idx[: len(rows)].copy_(ids)
    buffer.topk_weights[: len(rows)].copy_(weights)
    transformed, out = library.transform_weights_for_mega_moe(*both), torch.empty_like(rows)
    torch.cuda.synchronize()
    dist.barrier()

    def run() -> Tensor:
        library.fp8_fp4_mega_moe(out, *transformed, buffer)
        return out

    return run
