"""NVFP4 in low-latency mode, as DeepEP's hybrid-ep branch and SGLang's fork have it."""

import dataclasses
from typing import Literal, NamedTuple

import torch

from .._tensors import check_matrix, check_tensor
from ..batch import Batch
from ..config import Config
from ..errors import ArgumentError

_GROUP = 16
_FP32, _SCALES = (torch.float32,), (torch.uint8, torch.float8_e4m3fn)

Inputs = dict[str, torch.Tensor]
"""The tensors that a dispatch reads beside its rows and ids, by their fields in C's tokens."""


class Quantized(NamedTuple):
    """The format of rows that the caller has quantised."""

    per_token: bool
    swizzled: bool


Format = Literal["nvfp4"] | Quantized


def shape_of(in_bf16: Config, kind: Format) -> Config:
    if kind == "nvfp4":
        return dataclasses.replace(in_bf16, rows="nvfp4", swizzled=True)
    return dataclasses.replace(
        in_bf16,
        rows="opaque",
        row_bytes=in_bf16.hidden // 2,
        scale_bytes=in_bf16.hidden // _GROUP + 4 * kind.per_token,
        scales="per_token" if kind.per_token else "fp32",
        swizzled=kind.swizzled,
    )


def global_scale(use_nvfp4: bool, scale: object, device: torch.device) -> Inputs:
    """vLLM repeats the one scale for each expert, so the first of any number is taken."""
    if not use_nvfp4 or scale is None:
        raise ArgumentError("only one of use_nvfp4 and x_global_scale is set: set both, or neither")
    if not (checked := check_tensor("x_global_scale", scale, device, _FP32, None)).numel():
        raise ArgumentError("x_global_scale is empty: give one value")
    return {"global_scale": checked}


def given_scales(x: object, scales: object, per_token: object, device: torch.device) -> Inputs:
    """A token's own scale travels behind those of its groups."""
    tokens, width = check_matrix("x", x, device, (torch.uint8,))
    if width % (2 * _GROUP):
        raise ArgumentError(f"x has {2 * width} channels: pad them to a multiple of {4 * _GROUP}")
    all_bytes = check_tensor("x_scales", scales, device, _SCALES, (tokens, 2 * width // _GROUP))
    all_bytes = all_bytes.view(torch.uint8)
    if per_token is not None:
        own = check_tensor("per_token_scale", per_token, device, _FP32, (tokens,))
        own_bytes = own[:, None].view(torch.uint8) if tokens else all_bytes.new_empty(0, 4)
        all_bytes = torch.cat((all_bytes, own_bytes), 1)
    return {"scales": all_bytes.contiguous()}


def _tiles(scales: torch.Tensor) -> torch.Tensor:
    """As FlashInfer's masked GEMM takes them: [32, 4, rows / 128, 4, words, experts]."""
    experts, rows, columns = scales.shape
    return scales.view(experts, rows // 128, columns // 4, 32, 4, 4).permute(3, 4, 1, 5, 2, 0)


def received_nvfp4(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    return batch.rows.permute(1, 2, 0), _tiles(batch.scales.view(torch.float8_e4m3fn))


def received(
    batch: Batch, kind: Quantized, dtype: torch.dtype
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
    scales = batch.scales.detach().view(dtype)
    own = batch.row_scales.detach() if kind.per_token else None
    return batch.rows.detach(), _tiles(scales) if kind.swizzled else scales, own
