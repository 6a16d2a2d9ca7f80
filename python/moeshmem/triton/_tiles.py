"""Waits and signals over `Batch.tiles`, for a GEMM that runs beside its exchange.

`tiles` is that tensor, given to the kernel as an argument. docs/overlap.md has the rules. Gluon
kernels can call these too, and a partition of their warps then takes the program's place.
"""

import time
from typing import Any

import triton
import triton.language as tl

# These are the words of the descriptor, which moeshmem/row_tiles.h calls RowTiles.
_PENDING, _RETURNS, _DONE, _TIMEOUT_NS, _ABORTED = map(tl.constexpr, range(5))

if triton.knobs.runtime.interpret:

    def _now_ns() -> tl.tensor:
        return tl.full((), time.monotonic_ns(), tl.int64)

    def _admit_bulk_loads() -> None:
        pass

    def _finish_stores() -> None:
        pass

else:

    def _emit(instruction: str, semantic: Any) -> None:
        register = "=v" if semantic.builder.options.backend_name == "hip" else "=r"
        tl.inline_asm_elementwise(instruction, register, [], tl.int32, False, 1, _semantic=semantic)

    @tl.core.builtin
    def _now_ns(_semantic: Any = None) -> tl.tensor:
        if _semantic.builder.options.backend_name == "cuda":
            return tl.extra.cuda.globaltimer(_semantic=_semantic)
        ticks = tl.inline_asm_elementwise(
            "s_memrealtime $0\ns_waitcnt lgkmcnt(0)",
            "=s",
            [],
            tl.int64,
            False,
            1,
            _semantic=_semantic,
        )
        return ticks.__mul__(10, _semantic=_semantic)  # AMD's clock runs at 100 MHz

    @tl.core.builtin
    def _admit_bulk_loads(_semantic: Any = None) -> None:
        """An acquire orders only ordinary loads, and descriptors load through the TMA."""
        options = _semantic.builder.options
        if options.backend_name == "cuda" and int(options.arch.removeprefix("sm")) >= 90:
            _emit("fence.proxy.async.global; // $0", _semantic)

    @tl.core.builtin
    def _finish_stores(_semantic: Any = None) -> None:
        """On AMD, Triton's barrier need not wait for the other waves' stores."""
        if _semantic.builder.options.backend_name == "hip":
            _emit("s_waitcnt vmcnt(0) ; $0", _semantic)


@triton.jit
def await_row_tile(tiles: tl.tensor, tile: tl.tensor) -> tl.tensor:
    """Waits for the tile's rows and scales. The whole program calls it, with a scalar.

    It returns false if the batch was aborted or the deadline passed, and the combine then fails.
    """
    counter = tl.load(tiles + _PENDING).to(tl.pointer_type(tl.int32)) + tile
    # One thread makes a scalar atomic and shares its value, so all leave the loop together.
    # This pairs with the release by which the exchange counts the tile's last row.
    pending = tl.atomic_add(counter, 0, sem="acquire", scope="gpu")
    if pending != 0:
        deadline = _now_ns() + tl.load(tiles + _TIMEOUT_NS)
        # This pairs with the store of whichever waiter or kernel gives up first.
        while (pending != 0) & (tl.atomic_add(tiles + _ABORTED, 0, sem="acquire") == 0):
            tl.atomic_xchg(tiles + _ABORTED, 1 + tile, _now_ns() > deadline, sem="relaxed")
            pending = tl.atomic_add(counter, 0, sem="acquire", scope="gpu")
    _admit_bulk_loads()
    return pending == 0


@triton.jit
def return_address(tiles: tl.tensor, row: tl.tensor) -> tl.tensor:
    """Where a used row's BF16 result belongs. `row` may be a block of rows below the capacity.

    A padding row's address is not valid, so mask its stores by `Batch.ids`.
    """
    address = tl.load(tl.load(tiles + _RETURNS).to(tl.pointer_type(tl.int64)) + row)
    return tl.multiple_of(address.to(tl.pointer_type(tl.bfloat16)), 16)


@triton.jit
def signal_row_tile(tiles: tl.tensor, tile: tl.tensor, amount: tl.tensor = 1) -> None:
    """Adds to the tile's done counter. The whole program calls it, after its `tl.store`s."""
    counter = tl.load(tiles + _DONE).to(tl.pointer_type(tl.int32)) + tile
    _finish_stores()
    tl.debug_barrier()
    # This pairs with the acquire by which the combine awaits the threshold.
    tl.atomic_add(counter, amount, sem="release", scope="sys")
