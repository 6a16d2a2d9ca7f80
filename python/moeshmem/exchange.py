"""Dispatch and combine."""

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from . import _abi
from ._arguments import Arguments, raw_batch
from ._library import calls, check, integer
from .batch import Batch, Routing
from .config import Config
from .errors import ArgumentError, ClosedError
from .pe import PE

if TYPE_CHECKING:
    from typing_extensions import Self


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
        self._arguments = Arguments(config, pe.device, pe.size, len(self.local_experts))
        # Its new_empty is a third quicker than torch.empty.
        self._no_output = torch.empty(0, dtype=torch.bfloat16, device=pe.device)
        # The receive writes to these, whether or not the caller has kept them.
        self._loads: dict[int, torch.Tensor | None] = {}
        self._kinds = (
            pe.fp8 if config.rows == "fp8" else torch.bfloat16,
            torch.int32 if config.scales == "ue8m0" else torch.float32,
        )

    def dispatch(
        self,
        rows: torch.Tensor,
        ids: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
        *,
        scales: torch.Tensor | None = None,
        lane: int = 0,
        mask: torch.Tensor | None = None,
        routing: Routing | None = None,
        replicas: torch.Tensor | None = None,
        load: torch.Tensor | None = None,
    ) -> Batch:
        """Sends the tokens, and receives those for this PE's experts.

        It releases the lane's last batch. Tokens that are refused fail the batch on every PE.

        rows: [tokens, hidden] in BF16. Opaque rows and their `scales` are of any dtype.
        ids: [tokens, top_k] in int32 or int64, with -1 for padding.
        weights: [tokens, top_k] in FP32, by default ones.
        mask: [tokens, PEs] in bool, which routes in place of the ids, by rank.
        routing: routes in place of the ids, as an earlier batch was.
        replicas: [logical experts, width] in int32: each one's experts, then -1s. The ids are then
            logical. A graph reads it at each replay, so it can change between steps.
        load: [local experts] in int32, to which each one's tokens are added.
        """
        plain = scales is mask is replicas is load is None and routing is None
        if plain and (tokens := self._arguments.plain_tokens(rows, ids, weights, lane)):
            raw = _abi.Batch(_abi.Batch.SIZE)
            check(calls.dispatch(self._handle, self.pe._stream(), tokens, raw))
            return Batch(self, raw, lane, tokens.count, self._kinds)
        return self._dispatch(
            calls.dispatch, rows, ids, weights, scales, lane, mask, routing, replicas, load
        )

    def dispatch_send(
        self,
        rows: torch.Tensor,
        ids: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
        *,
        scales: torch.Tensor | None = None,
        lane: int = 0,
        mask: torch.Tensor | None = None,
        routing: Routing | None = None,
        replicas: torch.Tensor | None = None,
        load: torch.Tensor | None = None,
    ) -> Batch:
        """The first half of `dispatch`. The batch is not ready until `dispatch_receive`."""
        batch = self._dispatch(
            calls.dispatch_send, rows, ids, weights, scales, lane, mask, routing, replicas, load
        )
        self._loads[batch.lane] = load
        return batch

    def dispatch_receive(
        self,
        batch: Batch,
        *,
        rows: torch.Tensor | None = None,
        scales: torch.Tensor | None = None,
        ids: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
        sources: torch.Tensor | None = None,
    ) -> None:
        """The second half of `dispatch`.

        Given `rows`, a compact batch arrives in these tensors and not in its own.
        """
        raw, into = raw_batch(batch), None
        if not (rows is scales is ids is weights is sources is None):
            into = self._arguments.destination(batch, rows, scales, ids, weights, sources)
        check(calls.dispatch_receive(self._handle, self.pe._stream(), raw, into))

    def combine(
        self,
        batch: Batch,
        out: torch.Tensor | None = None,
        *,
        results: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
        result_weights: torch.Tensor | None = None,
        weight_sums: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Sends the results back, and sums each token's into `out`: [tokens, hidden] in BF16.

        The output of a failed batch is NaN. If an argument is refused, call again with a better.

        results: copied in place of `batch.results`. It may end after the last used row.
        weights: [tokens, top_k] in FP32, applied in place of the dispatch's, by expert.
        result_weights: [rows, top_k] in FP32, by rank, on every PE or none. Each token's are added
            up into `weight_sums`, which is [tokens, top_k].
        """
        raw, stream = raw_batch(batch), self.pe._stream()
        sent = self._arguments.results(batch, results, result_weights)
        if out is weights is weight_sums is None:
            out = self._new_output(batch)
            output = _abi.Output(_abi.Output.SIZE, out.data_ptr())
            check(calls.combine(self._handle, stream, raw, sent, output))
            return out
        out = self._new_output(batch) if out is None else out
        try:
            output = self._arguments.output(batch, out, weights, weight_sums)
        except ArgumentError:
            # The peers still get their results.
            calls.combine_send(self._handle, stream, raw, sent)
            raise
        check(calls.combine(self._handle, stream, raw, sent, output))
        return out

    def combine_send(
        self,
        batch: Batch,
        *,
        results: torch.Tensor | None = None,
        result_weights: torch.Tensor | None = None,
    ) -> None:
        """The first half of `combine`. It waits for no peer."""
        raw, sent = raw_batch(batch), self._arguments.results(batch, results, result_weights)
        check(calls.combine_send(self._handle, self.pe._stream(), raw, sent))

    def combine_receive(
        self,
        batch: Batch,
        out: torch.Tensor | None = None,
        *,
        weights: torch.Tensor | None = None,
        weight_sums: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """The second half of `combine`."""
        raw = raw_batch(batch)
        out = self._new_output(batch) if out is None else out
        output = self._arguments.output(batch, out, weights, weight_sums)
        check(calls.combine_receive(self._handle, self.pe._stream(), raw, output))
        return out

    def reopen(self, batch: Batch) -> None:
        """After a combine, lets the results be written and combined again. It is collective."""
        check(calls.reopen(self._handle, self.pe._stream(), raw_batch(batch)))

    def save_routing(self, batch: Batch) -> Routing:
        """Copies a received batch's routing, for `resume` or for another dispatch."""
        raw, size = raw_batch(batch), ctypes.c_int64()
        check(calls.routing_bytes(self._handle, batch.tokens, size))
        memory = torch.empty(size.value, dtype=torch.uint8, device=self.pe.device)
        routing = _abi.Routing(_abi.Routing.SIZE, memory.data_ptr(), size.value)
        check(calls.save_routing(self._handle, self.pe._stream(), raw, routing))
        return Routing(batch.tokens, memory, routing)

    def resume(self, routing: Routing, lane: int = 0) -> Batch:
        """Releases the lane's batch, and gives a saved one that has only results, to combine.

        It is collective, and can be done any number of times, after any other dispatches.
        """
        saved, lane = self._arguments.routing(routing), integer("lane", lane)
        raw = _abi.Batch(_abi.Batch.SIZE)
        check(calls.resume(self._handle, self.pe._stream(), saved, lane, raw))
        return Batch(self, raw, lane, routing.tokens, self._kinds)

    def limit_workgroups(self, workgroups: int) -> None:
        """Bounds this PE's later kernels in place of the default, which 0 brings back."""
        check(calls.limit_workgroups(self._handle, integer("workgroups", workgroups)))

    def check(self) -> None:
        """Raises the first error that a finished kernel has reported since the last check."""
        check(calls.exchange_check(self._handle))

    def wait(self) -> None:
        """Waits for the current stream, and checks."""
        check(calls.exchange_wait(self._handle, self.pe._stream()))

    def recover(self) -> None:
        """Waits for the device, and puts a maskable exchange back in step after `PE.mask`.

        It is collective among the survivors. Batches and routings are lost; graphs stay valid.
        """
        self.pe._synchronize()
        check(calls.exchange_recover(self._handle))

    def dropped(self) -> int:
        """Waits for the device, and counts this PE's tokens that lost an expert to a masked PE."""
        tokens = ctypes.c_uint64()
        self.pe._synchronize()
        check(calls.exchange_dropped(self._handle, tokens))
        return tokens.value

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

    def _new_output(self, batch: Batch) -> torch.Tensor:
        return self._no_output.new_empty(batch.tokens, self.config.hidden)

    def _dispatch(
        self,
        call: Callable[..., int],
        rows: torch.Tensor,
        ids: torch.Tensor | None,
        weights: torch.Tensor | None,
        scales: torch.Tensor | None,
        lane: int,
        *others: Any,
    ) -> Batch:
        raw, lane = _abi.Batch(_abi.Batch.SIZE), integer("lane", lane)
        try:
            tokens = self._arguments.tokens(rows, ids, weights, scales, lane, *others)
        except ArgumentError:
            # A refused count takes this PE's turn, so that no peer waits for it.
            call(self._handle, self.pe._stream(), _abi.Tokens(_abi.Tokens.SIZE, -1, lane), raw)
            raise
        check(call(self._handle, self.pe._stream(), tokens, raw))
        kinds = self._kinds
        if self.config.row_bytes:
            kinds = (rows.dtype, torch.uint8 if scales is None else scales.dtype)
        return Batch(self, raw, lane, tokens.count, kinds)
