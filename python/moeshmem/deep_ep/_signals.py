"""SGLang's single-batch overlap, in which a combine sends results as their GEMM signals them."""

from typing import Any, NamedTuple

import torch

from .._arguments import COUNTERS
from .._library import integer
from .._tensors import address, check_tensor
from ..errors import ArgumentError
from ..exchange import Exchange

_DEFAULTS = {"block_m": 64, "threshold": 0, "num_sms": 3, "src_signal_expect_value": 0}
_KEYWORDS = (*_DEFAULTS, "comp_signal", "packed_recv_count", "src_signals")
# The form with src_signals has no keyword for its SMs, and SGLang's GEMM leaves this many.
_SRC_SIGNALS_SMS = 32
_MOST = 2**31 - 1


class Signals(NamedTuple):
    """A combine's done counters, and the SMs that the GEMM leaves for its send."""

    counters: torch.Tensor
    rows: int
    threshold: int
    workgroups: int


def take_keywords(others: dict[str, Any]) -> dict[str, Any]:
    """Moves those of both forms out of `others`. One that is None is as good as missing."""
    given = {name: others.pop(name, None) for name in _KEYWORDS}
    return {name: value for name, value in given.items() if value is not None}


def _positive(name: str, keywords: dict[str, Any]) -> int:
    if not 0 < (value := integer(name, keywords[name])) <= _MOST:
        raise ArgumentError(f"{name} is {value}: with overlap, give 1 to {_MOST}")
    return value


def checked(exchange: Exchange, results: torch.Tensor | None, given: dict[str, Any]) -> Signals:
    """Reads either form. `results` is None under `zero_copy`."""
    device, experts = exchange.pe.device, len(exchange.local_experts)
    rows, keywords = exchange.pe.size * exchange.config.max_tokens, _DEFAULTS | given
    if results is not None and not results.is_contiguous():
        raise ArgumentError(
            f"x has strides {results.stride()}: with overlap, have the GEMM write a contiguous"
            " tensor, as a copy would be made before its results"
        )
    if "comp_signal" in given and "src_signals" in given:
        raise ArgumentError("comp_signal and src_signals are both given: choose one")
    if "src_signals" in given:
        address("src_signals", given["src_signals"], device, COUNTERS, (experts,))
        threshold = _positive("src_signal_expect_value", keywords)
        return Signals(given["src_signals"], rows, threshold, _SRC_SIGNALS_SMS)
    if "comp_signal" not in given:
        raise ArgumentError(
            "overlap is set: give the GEMM's counters as comp_signal or src_signals"
        )

    counters, block_m = given["comp_signal"], _positive("block_m", keywords)
    address("comp_signal", counters, device, COUNTERS, None)
    # SGLang makes the tensor before the GEMM has chosen block_m, so it may be longer.
    if counters.numel() < (needed := experts * -(-rows // block_m)):
        raise ArgumentError(
            f"comp_signal has {counters.numel()} counters: give {needed} or more, for {experts}"
            f" local experts of {rows} rows with block_m={block_m}"
        )
    # The batch has its own copy of these counts, which the combine reads.
    if "packed_recv_count" in given:
        counts = given["packed_recv_count"]
        check_tensor("packed_recv_count", counts, device, (torch.int32,), (experts,))
    return Signals(
        counters, block_m, _positive("threshold", keywords), _positive("num_sms", keywords)
    )
