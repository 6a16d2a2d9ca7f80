"""Dispatch and combine."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from . import _abi
from ._library import calls, check, integer
from ._tensors import address
from .batch import Batch
from .config import Config
from .errors import ArgumentError, ClosedError
from .pe import PE

if TYPE_CHECKING:
    from typing_extensions import Self

_BF16 = (torch.bfloat16,)
_FP32 = (torch.float32,)
_IDS = (torch.int64, torch.int32)


class Exchange:
    """One PE's end of an all-to-all of tokens. Opening and closing are collective.

    Every PE makes every call, even with no tokens. On a GPU a call queues one kernel on the
    current stream and can be captured in a graph; what a kernel finds wrong comes from `check` or
    `wait`. On the CPU a call does its work before it returns, and raises those errors itself.
    """

    def __init__(self, pe: PE, config: Config) -> None:
        for name, value, kind in ("pe", pe, PE), ("config", config, Config):
            if not isinstance(value, kind):
                raise ArgumentError(f"{name} is {value!r}: give a moeshmem.{kind.__name__}")
        handle = _abi.Handle()
        check(calls.exchange_open(pe._handle, config._structure(), handle))
        self.pe = pe
        self.config = config
        self.local_experts = config.local_experts(pe.rank, pe.size)
        self._handle = handle.value
        self._views: dict[Any, torch.Tensor] = pe._caches.setdefault(self._handle, {})
        self._kinds = (pe.fp8 if config.rows == "fp8" else torch.bfloat16, torch.float32)

    def dispatch(
        self,
        rows: torch.Tensor,
        ids: torch.Tensor,
        weights: torch.Tensor,
        *,
        scales: torch.Tensor | None = None,
        lane: int = 0,
    ) -> Batch:
        """Sends the tokens, and receives those for this PE's experts.

        `rows` is [tokens, hidden] in BF16, `ids` [tokens, top_k] in int32 or int64 with -1 for
        padding, and `weights` the same in FP32. Opaque rows and their `scales` are of any dtype.
        It releases the lane's last batch. Tokens that are refused fail the batch on every PE.
        """
        return self._dispatch(calls.dispatch, rows, ids, weights, scales, lane)

    def dispatch_send(
        self,
        rows: torch.Tensor,
        ids: torch.Tensor,
        weights: torch.Tensor,
        *,
        scales: torch.Tensor | None = None,
        lane: int = 0,
    ) -> Batch:
        """The first half of `dispatch`. The batch is not ready until `dispatch_receive`."""
        return self._dispatch(calls.dispatch_send, rows, ids, weights, scales, lane)

    def dispatch_receive(self, batch: Batch) -> None:
        """The second half of `dispatch`."""
        check(calls.dispatch_receive(self._handle, self.pe._stream(), _raw(batch)))

    def combine(self, batch: Batch, out: torch.Tensor | None = None) -> torch.Tensor:
        """Sends `batch.results` back, and sums each token's into `out`: [tokens, hidden] in BF16.

        The output of a failed batch is NaN. If `out` is refused, call again with a better one.
        """
        return self._combine(calls.combine, batch, out)

    def combine_send(self, batch: Batch) -> None:
        """The first half of `combine`. It waits for no peer."""
        check(calls.combine_send(self._handle, self.pe._stream(), _raw(batch)))

    def combine_receive(self, batch: Batch, out: torch.Tensor | None = None) -> torch.Tensor:
        """The second half of `combine`."""
        return self._combine(calls.combine_receive, batch, out)

    def check(self) -> None:
        """Raises the first error that a finished kernel has reported since the last check."""
        check(calls.exchange_check(self._handle))

    def wait(self) -> None:
        """Waits for the current stream, and checks."""
        check(calls.exchange_wait(self._handle, self.pe._stream()))

    def close(self) -> None:
        """Waits for the device, and gives the memory back to the heap. Twice is harmless."""
        if self.pe._caches.pop(self._handle, None) is not None:
            self._views.clear()
            self.pe._synchronize()
            check(calls.exchange_close(self._handle))

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        # After an error the peers may be anywhere but in a close. The PE's own close frees all.
        if error is None:
            self.close()

    def _check_open(self) -> None:
        if self._handle not in self.pe._caches:
            raise ClosedError("the batch's exchange is closed")

    def _dispatch(
        self,
        call: Callable[..., int],
        rows: torch.Tensor,
        ids: torch.Tensor,
        weights: torch.Tensor,
        scales: torch.Tensor | None,
        lane: int,
    ) -> Batch:
        raw, lane = _abi.Batch(_abi.Batch.SIZE), integer("lane", lane)
        try:
            tokens = self._tokens(rows, ids, weights, scales, lane)
        except ArgumentError:
            # A refused count takes this PE's turn, so that no peer waits for it.
            call(self._handle, self.pe._stream(), _abi.Tokens(_abi.Tokens.SIZE, -1, lane), raw)
            raise
        check(call(self._handle, self.pe._stream(), tokens, raw))
        kinds = self._kinds
        if self.config.row_bytes:
            kinds = (rows.dtype, torch.uint8 if scales is None else scales.dtype)
        return Batch(self, raw, lane, tokens.count, kinds)

    def _tokens(
        self,
        rows: torch.Tensor,
        ids: torch.Tensor,
        weights: torch.Tensor,
        scales: torch.Tensor | None,
        lane: int,
    ) -> Any:
        config, device = self.config, self.pe.device
        count = rows.size(0) if isinstance(rows, torch.Tensor) and rows.dim() else None
        if config.row_bytes:
            rows_at = self._opaque("rows", rows, count, config.row_bytes)
        else:
            rows_at = address("rows", rows, device, _BF16, (count, config.hidden))
        if scales is not None and not config.scale_bytes:
            raise ArgumentError("scales is given: leave it out, or set scale_bytes for opaque rows")
        choices = (count, config.top_k)
        return _abi.Tokens(
            _abi.Tokens.SIZE,
            count,
            lane,
            rows_at,
            config.scale_bytes and self._opaque("scales", scales, count, config.scale_bytes),
            address("ids", ids, device, _IDS, choices),
            ids.dtype is torch.int64,
            address("weights", weights, device, _FP32, choices),
        )

    def _opaque(self, name: str, tensor: Any, count: int | None, row_bytes: int) -> int:
        start = address(name, tensor, self.pe.device, None, (count, None))
        if (found := tensor.size(1) * tensor.element_size()) != row_bytes:
            raise ArgumentError(f"{name} has {found} bytes for each token: give {row_bytes}")
        return start

    def _combine(
        self, call: Callable[..., int], batch: Batch, out: torch.Tensor | None
    ) -> torch.Tensor:
        raw, device, stream = _raw(batch), self.pe.device, self.pe._stream()
        shape = (batch.tokens, self.config.hidden)
        if out is None:
            out = torch.empty(shape, dtype=torch.bfloat16, device=device)
            start = out.data_ptr()
        else:
            try:
                start = address("out", out, device, _BF16, shape)
            except ArgumentError:
                # The peers still get their results.
                calls.combine_send(self._handle, stream, raw)
                raise
        check(call(self._handle, stream, raw, _abi.Output(_abi.Output.SIZE, start)))
        return out


def _raw(batch: Batch) -> Any:
    if not isinstance(batch, Batch):
        raise ArgumentError(f"batch is {type(batch).__name__}: give what a dispatch returned")
    return batch._raw
