"""The one-sided calls of a Triton kernel. docs/triton.md is the manual.

The whole program makes each call, with scalar arguments. `ctx` is the tensor from `context`, and a
count is in elements. A call that returns false has reported why, and the kernel should then return.
"""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from .. import _abi
from .._library import enumerator
from ..errors import ArgumentError
from ..shmem import _COMPARISONS

if triton.knobs.runtime.interpret:
    from ._interpreted import call
    from ._interpreted import context as context
    from ._interpreted import extern_libs as extern_libs
else:
    from ._linked import call
    from ._linked import context as context
    from ._linked import extern_libs as extern_libs


def _while_compiling(function: Callable[..., Any]) -> Any:
    """Like triton.constexpr_function, which lets a function call no plain Python."""

    def run(*arguments: Any, _semantic: Any = None) -> tl.constexpr:
        return tl.constexpr(function(*(getattr(each, "value", each) for each in arguments)))

    return run if triton.knobs.runtime.interpret else tl.core.builtin(run)


@_while_compiling
def _element_bytes(dst: tl.dtype, src: tl.dtype) -> int:
    if not dst.is_ptr() or dst != src:
        raise ArgumentError(f"dst is {dst} and src is {src}: give two pointers of one type")
    return max(1, int(dst.element_ty.primitive_bitwidth) // 8)


@_while_compiling
def _check_word(word: tl.dtype) -> None:
    if not word.is_ptr() or word.element_ty not in (tl.int64, tl.uint64):
        raise ArgumentError(f"word is {word}: give a pointer to an int64")


@_while_compiling
def _op(name: str) -> int:
    return enumerator("op", name, _abi.SIGNAL)


@_while_compiling
def _comparison(name: str) -> int:
    return enumerator("comparison", name, _COMPARISONS)


@triton.jit
def _bytes(dst: tl.tensor, src: tl.tensor, count: tl.tensor) -> tl.tensor:
    return tl.cast(count, tl.int64) * _element_bytes(dst.dtype, src.dtype)


@triton.jit
def my_pe(ctx: tl.tensor) -> tl.tensor:
    """This PE's number."""
    return call("my_pe", ctx).to(tl.int32)


@triton.jit
def n_pes(ctx: tl.tensor) -> tl.tensor:
    """The number of PEs in the job."""
    return call("n_pes", ctx).to(tl.int32)


@triton.jit
def is_near(ctx: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Says whether `pe`, which may be a block, is on this machine."""
    return call("is_near", ctx, pe) != 0


@triton.jit
def ptr(ctx: tl.tensor, symmetric: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """A near PE's copy of a symmetric pointer, for loads, stores and atomics.

    Either argument may be a block. A call that is refused gives `symmetric` itself.
    """
    return call("ptr", ctx, symmetric, pe).to(symmetric.dtype)


@triton.jit
def put(
    ctx: tl.tensor, dst: tl.tensor, src: tl.tensor, count: tl.tensor, pe: tl.tensor
) -> tl.tensor:
    """Copies `src` to the PE's `dst`, which is symmetric, and returns when `src` may be reused."""
    return call("put", ctx, dst, src, _bytes(dst, src, count), pe) != 0


@triton.jit
def put_nbi(
    ctx: tl.tensor, dst: tl.tensor, src: tl.tensor, count: tl.tensor, pe: tl.tensor
) -> tl.tensor:
    """Starts a put. `src` may be reused after a quiet."""
    return call("put_nbi", ctx, dst, src, _bytes(dst, src, count), pe) != 0


@triton.jit
def get(
    ctx: tl.tensor, dst: tl.tensor, src: tl.tensor, count: tl.tensor, pe: tl.tensor
) -> tl.tensor:
    """Copies the PE's `src`, which is symmetric, to `dst`."""
    return call("get", ctx, dst, src, _bytes(dst, src, count), pe) != 0


@triton.jit
def get_nbi(
    ctx: tl.tensor, dst: tl.tensor, src: tl.tensor, count: tl.tensor, pe: tl.tensor
) -> tl.tensor:
    """Starts a get. `dst` holds the data after a quiet that succeeds."""
    return call("get_nbi", ctx, dst, src, _bytes(dst, src, count), pe) != 0


@triton.jit
def put_signal(
    ctx: tl.tensor,
    dst: tl.tensor,
    src: tl.tensor,
    count: tl.tensor,
    word: tl.tensor,
    value: tl.tensor,
    op: tl.constexpr,
    pe: tl.tensor,
) -> tl.tensor:
    """A put, and a signal that arrives after its data. It returns when `src` may be reused."""
    _check_word(word.dtype)
    size = _bytes(dst, src, count)
    return call("put_signal", ctx, dst, src, size, word, value, _op(op), pe) != 0


@triton.jit
def put_signal_nbi(
    ctx: tl.tensor,
    dst: tl.tensor,
    src: tl.tensor,
    count: tl.tensor,
    word: tl.tensor,
    value: tl.tensor,
    op: tl.constexpr,
    pe: tl.tensor,
) -> tl.tensor:
    """Starts a put and its signal. `src` may be reused after a quiet."""
    _check_word(word.dtype)
    size = _bytes(dst, src, count)
    return call("put_signal_nbi", ctx, dst, src, size, word, value, _op(op), pe) != 0


@triton.jit
def signal(
    ctx: tl.tensor, word: tl.tensor, value: tl.tensor, op: tl.constexpr, pe: tl.tensor
) -> tl.tensor:
    """Sets or adds to the PE's symmetric `word`, after the program's puts and stores to that PE.

    `op` is "set" or "add".
    """
    _check_word(word.dtype)
    return call("signal", ctx, word, value, _op(op), pe) != 0


@triton.jit
def signal_fetch(ctx: tl.tensor, word: tl.tensor) -> tl.tensor:
    """What this PE's own `word` holds. The data of the signals that it shows is here."""
    _check_word(word.dtype)
    return call("signal_fetch", ctx, word).to(word.dtype.element_ty)


@triton.jit
def wait_until(
    ctx: tl.tensor, word: tl.tensor, comparison: tl.constexpr, value: tl.tensor
) -> tl.tensor:
    """Waits, up to the PE's timeout, until its own `word` compares with `value`, both unsigned."""
    _check_word(word.dtype)
    return call("wait_until", ctx, word, _comparison(comparison), value) != 0


@triton.jit
def quiet(ctx: tl.tensor) -> tl.tensor:
    """Completes the program's puts, gets and stores, to every PE."""
    return call("quiet", ctx) != 0


@triton.jit
def fence(ctx: tl.tensor) -> tl.tensor:
    """Orders the program's earlier puts before its later ones. Only a quiet can do that."""
    return quiet(ctx)
