"""Makes the calls of a kernel under Triton's interpreter, as host calls of a PE on the CPU."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl

from .. import _abi
from .._library import calls, check, fetch
from ..errors import ArgumentError
from ..pe import PE


def context(pe: PE) -> torch.Tensor:
    """The `ctx` of a kernel's calls. Here it holds the PE's handle."""
    if pe.device.type != "cpu":
        raise ArgumentError(
            "TRITON_INTERPRET is set, but the PE is on a GPU: unset it, or use device='cpu'"
        )
    return torch.tensor([pe._handle], dtype=torch.uint64)


def extern_libs(target: Any = None) -> dict[str, str]:
    """The interpreter links nothing."""
    return {}


def _describe(handle: int) -> Any:
    info = _abi.PEInfo(_abi.PEInfo.SIZE)
    check(calls.pe_describe(handle, info))
    return info


def _is_near(handle: int, pe: int) -> int:
    info = _describe(handle)
    return int(0 <= pe - info.first_near < info.near_pes)


def _ptr(handle: int, symmetric: int, pe: int) -> int:
    if theirs := fetch(calls.ptr, handle, symmetric, pe):
        return theirs
    raise ArgumentError(f"PE {pe} is on another machine: ask is_near first, or use a put or a get")


def _signal_fetch(handle: int, word: int) -> int:
    # Every word compares so, and the wait ends at once.
    return fetch(calls.wait_until, handle, word, _abi.COMPARISON["greater_equal"], 0)


def _host(name: str, *arguments: int | None) -> int:
    check(getattr(calls, name)(*arguments))
    return 1


# The host's other calls have the kernel's own names and arguments.
_CALLS: dict[str, Callable[..., int]] = {
    "my_pe": lambda handle: _describe(handle).rank,
    "n_pes": lambda handle: _describe(handle).pes,
    "is_near": _is_near,
    "ptr": _ptr,
    "signal": lambda handle, word, *rest: _host("put_signal", handle, word, word, 0, word, *rest),
    "signal_fetch": _signal_fetch,
    "wait_until": lambda *arguments: _host("wait_until", *arguments, None),
}


def call(name: str, ctx: tl.tensor, *arguments: Any) -> tl.tensor:
    """Makes the call for each element of its arguments. It raises where a GPU returns false."""
    function = _CALLS.get(name) or functools.partial(_host, name)
    words = [tl.cast(each, tl.int64) for each in (tl.load(ctx), *arguments)]
    result = sum(words[1:], words[0] * 0)  # a new tensor, whose shape is the arguments'
    elements = np.broadcast(*(word.handle.data for word in words))
    results = [function(*map(int, each)) % (1 << 64) for each in elements]
    result.handle.data = np.array(results, np.uint64).view(np.int64).reshape(elements.shape)
    return result
