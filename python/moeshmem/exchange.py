"""Dispatch and combine."""

import ctypes
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from . import _abi
from ._arguments import Arguments, Tensor, raw_batch
from ._compiler import untraced
from ._library import calls, check, integer
from ._memory import Claim
from .batch import Batch, Routing
from .config import Config
from .errors import ArgumentError, ClosedError, HeapFullError
from .pe import PE

if TYPE_CHECKING:
    from typing_extensions import Self


@untraced
class Exchange:
    """One PE's end of an all-to-all of tokens. Every PE opens and closes it.

    Every PE makes every call, even with no tokens. On a GPU a call queues one kernel on the
    current stream and can be captured in a graph; what a kernel finds wrong comes from `check` or
    `wait`. On the CPU a call does its work before it returns, and raises those errors itself.
    """

    def __init__(self, pe: PE, config: Config) -> None:
        if not isinstance(pe, PE):
            raise ArgumentError(f"pe is {pe!r}: give a moeshmem.PE")
        with pe._turn():
            if not isinstance(config, Config):
                raise ArgumentError(f"config is {config!r}: give a moeshmem.Config")
            structure, handle = config._structure(), _abi.Handle()
        try:
            check(calls.exchange_open(pe._handle, structure, handle))
        except HeapFullError as error:
            raise HeapFullError(
                f"{error}. What was closed or freed keeps its memory while any PE has tensors of it"
            ) from None
        self.pe = pe
        self.config = config
        self.local_experts = config.local_experts(pe.rank, pe.size)
        self._handle = handle.value
        self._claim = Claim()
        self._layers = 0
        self._views: dict[Any, torch.Tensor] = pe._caches.setdefault(self._handle, {})
        self._arguments = Arguments(config, pe.device, pe.size, len(self.local_experts))
        # Its new_empty is a third quicker than torch.empty.
        self._no_output = torch.empty(0, dtype=torch.bfloat16, device=pe.device)
        # The receive writes to these, whether or not the caller has kept them.
        self._written: dict[int, object] = {}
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
        counts: torch.Tensor | None = None,
        tag: int = 0,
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
        counts: [local experts] in int32, by expert, which gets a copy of the batch's counts.
        tag: 0 to 2**32 - 1, such as the layer. The batch fails if the PEs' tags differ.
        """
        plain = scales is mask is replicas is load is counts is None and routing is None
        if plain and not tag and (tokens := self._arguments.plain_tokens(rows, ids, weights, lane)):
            raw = _abi.Batch(_abi.Batch.SIZE)
            check(calls.dispatch(self._handle, self.pe._stream(), tokens, raw))
            return Batch(self, raw, lane, tokens.count, self._kinds)
        return self._dispatch(
            "dispatch", lane, rows, scales, ids, weights, mask, routing, replicas, load, counts, tag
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
        counts: torch.Tensor | None = None,
        tag: int = 0,
    ) -> Batch:
        """The first half of `dispatch`. The batch is not ready until `dispatch_receive`."""
        return self._dispatch(
            "dispatch_send",
            lane,
            rows,
            scales,
            ids,
            weights,
            mask,
            routing,
            replicas,
            load,
            counts,
            tag,
        )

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
        ids: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Sends the results back, and sums each token's into `out`: [tokens, hidden] in BF16.

        The output of a failed batch is NaN. Results that are refused fail the batch on every PE.
        If another argument is refused the peers still get their results: call again with a better.

        results: copied in place of `batch.results`. It may end after the last used row.
        weights: [tokens, top_k] in FP32, applied in place of the dispatch's, by expert.
        result_weights: [rows, top_k] in FP32, by rank, on every PE or none. Each token's are added
            up into `weight_sums`, which is [tokens, top_k].
        ids: the dispatch's as they are now, by expert. A choice that has become -1 is skipped.
        """
        if results is result_weights is None and type(batch) is Batch:
            raw, sent = batch._raw, None
        else:
            raw, sent = self._results("combine", batch, results, result_weights)
        stream = self.pe._stream()
        try:
            if out is weights is weight_sums is ids is None:
                out = self._new_output(batch)
                output = _abi.Output(_abi.Output.SIZE, out.data_ptr())
            else:
                out = self._new_output(batch) if out is None else out
                output = self._arguments.output(batch, out, weights, weight_sums, ids)
        except Exception:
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
        raw, sent = self._results("combine_send", batch, results, result_weights)
        check(calls.combine_send(self._handle, self.pe._stream(), raw, sent))

    def combine_receive(
        self,
        batch: Batch,
        out: torch.Tensor | None = None,
        *,
        weights: torch.Tensor | None = None,
        weight_sums: torch.Tensor | None = None,
        ids: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """The second half of `combine`."""
        raw = raw_batch(batch)
        out = self._new_output(batch) if out is None else out
        output = self._arguments.output(batch, out, weights, weight_sums, ids)
        check(calls.combine_receive(self._handle, self.pe._stream(), raw, output))
        return out

    def reopen(self, batch: Batch) -> None:
        """After a combine, lets the results be written and combined again. It is collective."""
        raw, _ = self._results("reopen", batch, None, None)
        check(calls.reopen(self._handle, self.pe._stream(), raw))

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
        try:
            saved, lane = self._arguments.routing(routing), integer("lane", lane)
        except Exception:
            self._refuse("resume", lane)
            raise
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
        """Waits for the device, and gives the memory back to the heap. Twice is harmless.

        The memory is not used again until every PE's tensors of its batches are gone.
        """
        self._close(keep_tensors=True)

    def _close(self, keep_tensors: bool) -> None:
        if self.pe._caches.pop(self._handle, None) is None:
            return
        self._views.clear()
        claim = weakref.ref(self._claim if keep_tensors else Claim())
        self.pe._releases.add(claim, calls.exchange_close, self._handle)
        self._handle, self._claim = 0, Claim()
        self.pe._synchronize()
        self.pe._releases.run_unclaimed()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        # After an error the peers may be anywhere but in a close. The PE's own close frees all.
        if error is None:
            self.close()

    def _add_layer(self) -> int:
        """Numbers a layer of a model, whose caller cannot check: a failure must fail the stream."""
        check(calls.exchange_fail_stream(self._handle))
        self._layers += 1
        return self._layers

    def _check_open(self) -> None:
        if self._handle not in self.pe._caches:
            raise ClosedError("the batch's exchange is closed")

    def _new_output(self, batch: Batch) -> torch.Tensor:
        return self._no_output.new_empty(batch.tokens, self.config.hidden)

    def _refuse(self, call: str, lane: object) -> None:
        """Takes this PE's turn for a call that was refused before it reached the library."""
        try:
            known = integer("lane", lane)
        except ArgumentError:
            known = -1
        # The refusal matters more than an error of its turn, which later calls give too.
        calls.exchange_refuse(self._handle, self.pe._stream(), _abi.TURNS[call], known)

    def _results(
        self, call: str, batch: Batch, results: torch.Tensor | None, weights: torch.Tensor | None
    ) -> tuple[Any, Any]:
        try:
            return raw_batch(batch), self._arguments.results(batch, results, weights)
        except Exception:
            self._refuse(call, getattr(batch, "lane", None))
            raise

    def _dispatch(
        self, call: str, lane: int, rows: torch.Tensor, scales: torch.Tensor | None, *others: Any
    ) -> Batch:
        try:
            lane = integer("lane", lane)
            tokens = self._arguments.tokens(lane, rows, scales, *others)
        except Exception:
            self._refuse(call, lane)
            raise
        *_, load, counts, _ = others
        batch = self._send(getattr(calls, call), tokens, load, counts)
        if self.config.row_bytes:
            batch._kinds = (rows.dtype, torch.uint8 if scales is None else scales.dtype)
        return batch

    def _send(self, call: Callable[..., int], tokens: Any, *written: Tensor) -> Batch:
        raw, lane = _abi.Batch(_abi.Batch.SIZE), tokens.lane
        check(call(self._handle, self.pe._stream(), tokens, raw))
        self._written[lane] = written
        return Batch(self, raw, lane, tokens.count, self._kinds)

    def _call(self, call: Callable[..., int], batch: Batch, *structures: Any) -> None:
        check(call(self._handle, self.pe._stream(), batch._raw, *structures))
