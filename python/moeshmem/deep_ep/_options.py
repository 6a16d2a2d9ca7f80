"""The limits, types and checks of arguments that DeepEP's interfaces share."""

from typing import Any, NoReturn

import torch

from .._library import integer
from ..errors import ArgumentError, UnsupportedError

MAX_TOP_K = 32
MAX_EXPERTS = 4096

Rows = torch.Tensor | tuple[torch.Tensor, torch.Tensor]


def unsupported(name: str) -> NoReturn:
    raise UnsupportedError(f"moeshmem's Buffer does not have {name}: turn it off, or use DeepEP")


def refuse(**options: object) -> None:
    """An option that is None, False or 0 is off, and so is accepted."""
    for name, value in options.items():
        if value is not None and not (isinstance(value, int) and not value):
            unsupported(name)


def at_least(least: int, name: str, value: Any) -> int:
    if (whole := integer(name, value)) < least:
        raise ArgumentError(f"{name} is {value}: give {least} or more")
    return whole


def check_experts(name: str, experts: int, pes: int) -> None:
    if not 0 < integer(name, experts) <= MAX_EXPERTS or experts % pes:
        raise ArgumentError(
            f"{name} is {experts}: give a multiple of the {pes} ranks, up to {MAX_EXPERTS}"
        )


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def terms(bias: Any) -> list[Any]:
    return [term for term in (bias if isinstance(bias, tuple) else (bias,)) if term is not None]
