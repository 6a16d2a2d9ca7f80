"""An op's settings, and the exchange that they stand for."""

import dataclasses
import enum
import re

import torch

from .._library import enumerator, integer
from ..config import Config
from ..errors import ArgumentError, UnsupportedError


class EpDispatchCombineKernelType(enum.Enum):
    """Only under `AsyncLL` is a send half of a call. Under `InterNodeV1` and `InterNodeV1LL`, each
    of several machines sums its results first."""

    IntraNode = enum.auto()
    IntraNodeLL = enum.auto()
    InterNode = enum.auto()
    InterNodeV1 = enum.auto()
    InterNodeV1LL = enum.auto()
    AsyncLL = enum.auto()


@dataclasses.dataclass
class EpDispatchCombineConfig:
    """MoRI's fields, in its order. SGLang leaves out any that it does not find here."""

    data_type: torch.dtype
    """As in MoRI, it has no effect: the input's own dtype counts."""
    rank: int
    world_size: int
    hidden_dim: int
    scale_dim: int
    scale_type_size: int
    max_token_type_size: int
    max_num_inp_token_per_rank: int
    num_experts_per_rank: int
    num_experts_per_token: int
    warp_num_per_block: int = 8
    block_num: int = 80
    max_total_recv_tokens: int = 0
    use_external_inp_buf: bool = True
    kernel_type: EpDispatchCombineKernelType = EpDispatchCombineKernelType.IntraNode
    gpu_per_node: int = 8
    rdma_block_num: int = 0
    num_qp_per_pe: int = 1
    quant_type: str = "none"


_SIZES = (
    "hidden_dim",
    "scale_dim",
    "scale_type_size",
    "max_token_type_size",
    "max_num_inp_token_per_rank",
    "num_experts_per_rank",
    "num_experts_per_token",
)

# Blockwise FP8 is at least as exact as each of MoRI's formats for results.
_QUANTIZES = {"none": False, "fp8_blockwise": True, "fp8_direct_cast": True, "fp4_blockwise": True}

_NAMES = {
    "hidden": "hidden_dim",
    "experts": "num_experts_per_rank * world_size",
    "top_k": "num_experts_per_token",
    "max_tokens": "max_num_inp_token_per_rank",
    "row_bytes": "hidden_dim * max_token_type_size",
    "scale_bytes": "scale_dim * scale_type_size",
}


# As in MoRI, only these sum on each machine.
_SUMMING = EpDispatchCombineKernelType.InterNodeV1, EpDispatchCombineKernelType.InterNodeV1LL


def shared_settings(config: EpDispatchCombineConfig, machines: int) -> dict[str, object]:
    """The settings that must be the same on every rank."""
    names = *_SIZES, "quant_type", *(["kernel_type"] if machines > 1 else [])
    return {name: getattr(config, name) for name in names}


def widest_shape(config: EpDispatchCombineConfig, rank: int, ranks: int, machines: int) -> Config:
    """Checks the settings, and gives the exchange for the longest rows that they allow."""
    if not isinstance(config, EpDispatchCombineConfig):
        raise ArgumentError(f"config is {config!r}: give an EpDispatchCombineConfig")
    for name, wanted in ("rank", rank), ("world_size", ranks):
        if (found := getattr(config, name)) != wanted:
            raise ArgumentError(f"{name} is {found!r}: give the process group's, which is {wanted}")
    for name in _SIZES:
        if (size := integer(name, getattr(config, name))) < 0:
            raise ArgumentError(f"{name} is {size}: it cannot be negative")
    if not isinstance(config.kernel_type, EpDispatchCombineKernelType):
        raise ArgumentError(
            f"kernel_type is {config.kernel_type!r}: give an EpDispatchCombineKernelType"
        )
    if not config.use_external_inp_buf:
        raise UnsupportedError("use_external_inp_buf is off, which moeshmem lacks: turn it on")
    quantizes = enumerator("quant_type", config.quant_type, _QUANTIZES)
    sums = machines > 1 and config.kernel_type in _SUMMING
    shape = Config(
        hidden=config.hidden_dim,
        experts=config.num_experts_per_rank * ranks,
        top_k=config.num_experts_per_token,
        max_tokens=config.max_num_inp_token_per_rank,
        layout="compact",
        rows="opaque",
        row_bytes=config.hidden_dim * config.max_token_type_size,
        scale_bytes=config.scale_dim * config.scale_type_size,
        # A machine's sums travel in BF16.
        results="fp8" if quantizes and not sums else "bf16",
        sum_on_machine=sums,
    )
    try:
        shape.heap_bytes(ranks)
    except ArgumentError as error:
        names = rf"\b(?:Config\.)?({'|'.join(_NAMES)})\b"
        raise ArgumentError(re.sub(names, lambda found: _NAMES[found[1]], str(error))) from None
    return shape
