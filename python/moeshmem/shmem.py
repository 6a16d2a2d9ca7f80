"""Symmetric tensors and one-sided calls, in the order of the current stream.

A tensor from `empty` also names the same elements on every other PE, and so does any view of it.
The calls wait for nothing and can be captured in graphs. `quiet` reports a kernel that gave up.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Literal, get_args

import torch

from . import _abi
from ._library import calls, check, enumerator, fetch, integer
from ._memory import Claim
from ._tensors import address
from .errors import ArgumentError
from .pe import PE

# These are in the order of moeshmem_comparison.
Comparison = Literal["==", "!=", ">", ">=", "<", "<="]
_COMPARISONS = dict(zip(get_args(Comparison), _abi.COMPARISON.values(), strict=True))


def empty(pe: PE, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Allocates in the symmetric heap. It is collective."""
    with pe._turn():
        size = torch.empty(shape, dtype=dtype, device="meta").nbytes
    start = fetch(calls.malloc, pe._handle, size)
    claim = pe._blocks[start] = Claim()
    return _typed(pe, start, claim, dtype, shape)


def free(pe: PE, tensor: torch.Tensor) -> None:
    """Waits for the device, and gives back what `empty` returned. It is collective.

    The tensor is left with no elements. Its memory is reused once no PE has a view of it.
    """
    with pe._turn():
        start = address("tensor", tensor, pe.device, None, None)
        if tensor.numel() and start not in pe._blocks:
            raise ArgumentError("tensor starts no block: give what shmem.empty returned")
        pe._synchronize()
    pe.barrier()
    if tensor.numel():
        pe._releases.add(weakref.ref(pe._blocks.pop(start)), calls.disown, pe._handle, start)
        with torch.no_grad():
            tensor.set_()  # type: ignore[call-overload]


def ptr(pe: PE, tensor: torch.Tensor, peer: int) -> torch.Tensor:
    """The peer's copy of a symmetric tensor, for direct loads and stores."""
    start = address("tensor", tensor, pe.device, None, None)
    theirs = fetch(calls.ptr, pe._handle, start, integer("peer", peer))
    # The detached copy keeps the block's claim, even once `free` has emptied the caller's tensor.
    return _typed(pe, theirs, tensor.detach(), tensor.dtype, tensor.shape)


def _typed(
    pe: PE, start: int, claim: object, dtype: torch.dtype, shape: Sequence[int]
) -> torch.Tensor:
    size = torch.empty(shape, dtype=dtype, device="meta").nbytes
    if size == 0:
        return torch.empty(shape, dtype=dtype, device=pe.device)
    # A view would keep its base, and so the memory, after `free` had emptied it.
    return pe._wrap(start, size, claim).view(dtype).view(shape).detach()


def _pair(pe: PE, dst: torch.Tensor, src: torch.Tensor) -> tuple[int, int, int]:
    start = address("dst", dst, pe.device, None, None)
    return start, address("src", src, pe.device, (dst.dtype,), dst.shape), dst.nbytes


def _word(pe: PE, word: torch.Tensor) -> int:
    start = address("word", word, pe.device, (torch.int64,), None)
    if word.numel() != 1:
        raise ArgumentError(f"word has {word.numel()} elements: give one")
    return start


def _on_stream(call: Callable[..., int], pe: PE, *arguments: int) -> None:
    check(call(pe._handle, pe._stream(), *arguments))


def put(pe: PE, dst: torch.Tensor, src: torch.Tensor, peer: int) -> None:
    """Copies `src` to the peer's `dst`, which is symmetric."""
    _on_stream(calls.put_on_stream, pe, *_pair(pe, dst, src), integer("peer", peer))


def get(pe: PE, dst: torch.Tensor, src: torch.Tensor, peer: int) -> None:
    """Copies the peer's `src`, which is symmetric, to `dst`."""
    _on_stream(calls.get_on_stream, pe, *_pair(pe, dst, src), integer("peer", peer))


def put_signal(
    pe: PE,
    dst: torch.Tensor,
    src: torch.Tensor,
    word: torch.Tensor,
    value: int,
    peer: int,
    op: _abi.SignalName = "set",
) -> None:
    """A put, and then a signal to the peer's symmetric int64 `word`."""
    signal = (_word(pe, word), integer("value", value), enumerator("op", op, _abi.SIGNAL))
    _on_stream(calls.put_signal_on_stream, pe, *_pair(pe, dst, src), *signal, integer("peer", peer))


def wait_until(pe: PE, word: torch.Tensor, comparison: Comparison, value: int) -> None:
    """Holds up the stream until this PE's own `word` compares with `value`, both unsigned."""
    how = enumerator("comparison", comparison, _COMPARISONS)
    _on_stream(calls.wait_until_on_stream, pe, _word(pe, word), how, integer("value", value))


def quiet(pe: PE) -> None:
    """Waits on the host for the device and for every put, and raises what went wrong."""
    pe._synchronize()
    check(calls.quiet(pe._handle))


def kernel_context(pe: PE) -> bytes:
    """The moeshmem::Context that your own kernel takes by value. See `get_include`."""
    size = fetch(calls.kernel_context, pe._handle, None)
    context = ctypes.create_string_buffer(size)
    check(calls.kernel_context(pe._handle, context, ctypes.byref(ctypes.c_int64(size))))
    return context.raw
