"""Dispatch and combine."""

import ctypes
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import is_grad_enabled
from torch.compiler import is_dynamo_compiling
from typing_extensions import Self, Unpack

from . import _abi, _traced
from ._arguments import Arguments, CombineOptions, DispatchOptions, raw_batch
from ._compiler import inlined, untraced
from ._library import calls, check, fetch, integer
from ._memory import Claim
from ._registry import Description
from ._traced import TracedBatch
from .batch import Arrays, Batch, Routing
from .config import Config
from .errors import ArgumentError, HeapFullError
from .pe import PE

# These save lookups in the usual calls. Setting a field is quicker than passing it.
_RawBatch, _BATCH_SIZE = _abi.Batch, _abi.Batch.SIZE
_RawOutput, _OUTPUT_SIZE = _abi.Output, _abi.Output.SIZE


class Overlap(NamedTuple):
    """What experts that run beside a "tiled" exchange should allow for."""

    workgroups: int
    """The multiprocessors that the exchange's kernels take meanwhile, or 0 on the CPU."""
    signals: bool
    """Done counters pay here. If not, scatter the results, and give `combine` no threshold."""
    returning: int
    """The multiprocessors that stay taken until the combine, to await those counters."""


@untraced
class Exchange:
    """One PE's end of an all-to-all of tokens, like DeepEP's Buffer. Every PE opens and closes it.

    Every PE makes every call, even with no tokens. On a GPU a call queues kernels on the
    current stream and can be captured in a graph; what a kernel finds wrong comes from `check` or
    `wait`. On the CPU a call does its work before it returns, and raises those errors itself.

    Under torch.compile, and for tokens or weights that require a gradient, `dispatch` and `combine`
    are operators. The batch's tensors are then copies, which outlive the lane's later batches.
    The layout "tiled" has no such operators, and refuses both.
    """

    def __init__(self, pe: PE, config: Config) -> None:
        if not isinstance(pe, PE):
            raise ArgumentError(f"pe is {pe!r}: give a moeshmem.PE")
        with pe._turn():
            if not isinstance(config, Config):
                raise ArgumentError(f"config is {config!r}: give a moeshmem.Config")
            structure = config._structure()
        try:
            handle = fetch(calls.exchange_open, pe._handle, structure)
        except HeapFullError as error:
            raise HeapFullError(
                f"{error}. What was closed or freed keeps its memory while any PE has tensors of it"
            ) from None
        self._adopt(pe, config, handle)
        self._description = Description(self)

    def _reshaped(self, config: Config) -> "Exchange":
        """Another shape in the same lanes and memory. It waits for nothing, and may be captured."""
        handle = fetch(calls.exchange_reshape, self._handle, config._structure())
        shape = Exchange.__new__(Exchange)
        shape._adopt(self.pe, config, handle)
        shape._arrays.claim = self._arrays.claim
        return shape

    def _most_tokens(self, config: Config) -> int:
        """How many of that shape's `max_tokens` would fit this exchange."""
        return fetch(calls.exchange_most_tokens, self._handle, config._structure())

    def _adopt(self, pe: PE, config: Config, handle: int) -> None:
        self._handle = handle
        # ctypes would otherwise convert the handle in every call.
        self._c_handle = ctypes.c_uint64(handle)
        self.pe = pe
        self.config = config
        self.local_experts = config.local_experts(pe.rank, pe.size)
        self._layers = 0
        self._arrays = Arrays(pe, self._handle)
        self._arguments = Arguments(config, pe.device, pe.size, len(self.local_experts))
        # Each lane's latest options. The receive writes to some, even if the caller has let go.
        self._kept: dict[int, object] = {}
        self._new_output = torch.empty(0, dtype=torch.bfloat16, device=pe.device).new_empty

    @inlined
    def dispatch(
        self,
        rows: torch.Tensor,
        ids: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
        *,
        lane: int = 0,
        **options: Unpack[DispatchOptions],
    ) -> Batch:
        """Sends the tokens, and receives those for this PE's experts.

        It releases the lane's last batch. Tokens that are refused fail the batch on every PE.

        rows: [tokens, hidden] in BF16, or opaque rows of any dtype.
        ids: [tokens, top_k] in int32 or int64, with -1 for padding: DeepEP's `topk_idx`.
        weights: [tokens, top_k] in FP32, by default ones: DeepEP's `topk_weights`.
        lane: which of `Config.lanes` the batch uses. It is the same on every PE.
        scales: [tokens, any] of any dtype, which travel with opaque rows.
        mask: [tokens, PEs] in bool, like DeepEP's `is_token_in_rank`. In the layouts by rank it
            routes the tokens in place of the ids.
        routing: from `save_routing`. The tokens go where that batch's went.
        replicas: [logical experts, width] in int32: each one's experts, then -1s. The ids are then
            logical. A graph reads it at each replay, so it can change between steps.
        load: [local experts] in int32, to which each one's tokens are added.
        counts: [local experts] in int32. In the layouts by expert it gets the batch's counts.
        global_scale: one FP32, for "nvfp4" rows. A graph reads it at each replay.
        tag: 0 to 2**32 - 1, such as the layer. The batch fails if the PEs' tags differ.
        """
        if is_dynamo_compiling() or (
            is_grad_enabled()
            and (getattr(rows, "requires_grad", False) or getattr(weights, "requires_grad", False))
        ):
            return _traced.dispatch(self, rows, ids, weights, lane, options)
        if not options and (tokens := self._arguments.plain_tokens(rows, ids, weights, lane)):
            raw = _RawBatch()
            raw.size = _BATCH_SIZE
            if status := calls.dispatch(self._c_handle, self.pe._stream(), tokens, raw):
                check(status)
            return Batch(self._arrays, raw, lane, tokens.count)
        return self._dispatch("dispatch", rows, ids, weights, lane, options)

    def dispatch_send(
        self,
        rows: torch.Tensor,
        ids: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
        *,
        lane: int = 0,
        **options: Unpack[DispatchOptions],
    ) -> Batch:
        """The first half of `dispatch`. The batch is not ready until `dispatch_receive`."""
        return self._dispatch("dispatch_send", rows, ids, weights, lane, options)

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
        """The second half of `dispatch`, like DeepEP's receive hook.

        Given `rows`, a "compact" batch arrives in these tensors and not in its own. They have any
        one number of rows, and otherwise the shapes and dtypes of the batch's.
        """
        raw, into = raw_batch(batch), None
        if not (rows is scales is ids is weights is sources is None):
            into = self._arguments.destination(batch, rows, scales, ids, weights, sources)
        check(calls.dispatch_receive(self._handle, self.pe._stream(), raw, into))

    @inlined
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
        **options: Unpack[CombineOptions],
    ) -> torch.Tensor:
        """Sends the results back, and sums each token's into `out`: [tokens, hidden] in BF16.

        The output of a failed batch is NaN. Results that are refused fail the batch on every PE.
        If another argument is refused the peers still get their results: correct it and call again.

        In the layouts by expert the sum applies the top-k weights. By rank it is a plain sum.

        results: sent in place of `batch.results`, and shaped alike. Unless the layout is "masked",
            it may end after the last used row.
        weights: [tokens, top_k] in FP32, applied in place of the dispatch's, by expert.
        result_weights: [rows, top_k] in FP32, by rank, on every PE or none. Each token's are added
            up into `weight_sums`, which is [tokens, top_k] in FP32.
        ids: the dispatch's as they are now, by expert. An entry that has become -1 is skipped.
        scattered: in "tiled", the experts have stored their results at the rows' return addresses.
        threshold: in "tiled" and "masked", the experts may still be running, and a tile's results
            are written once its done counter has reached this.
        done: int32 or uint32 counters in place of those of `batch.tiles`, which you zero each step.
            On a GPU, call this on another stream than the experts'.
        done_rows: the rows that each of `done` covers. It has [local experts, rows of each /
            done_rows] counters, or in "tiled" [capacity / done_rows], rounded up.
        """
        if type(batch) is not Batch or is_dynamo_compiling():
            return _traced.combine(
                self, batch, out, results, weights, result_weights, weight_sums, ids, options
            )
        raw, sent, stream = batch._raw, None, self.pe._stream()
        if options or not results is result_weights is None:
            raw, sent = self._results("combine", batch, results, result_weights, options)
        try:
            if weights is weight_sums is ids is out is None:
                out, output = self._new_output(batch.tokens, self.config.hidden), _RawOutput()
                output.size, output.rows = _OUTPUT_SIZE, out.data_ptr()
            else:
                out, output = self._arguments.output(batch, out, weights, weight_sums, ids)
        except Exception:
            calls.combine_send(self._handle, stream, raw, sent)
            raise
        if status := calls.combine(self._c_handle, stream, raw, sent, output):
            check(status)
        # Looking in the cache takes a third of the time of `batch.results`.
        if results is None and (results := self._arrays.cache.get(batch.lane)) is None:
            results = self._arrays.cache[batch.lane] = batch.results
        if results.requires_grad or (weights is not None and weights.requires_grad):
            return _traced.dead_end(out, batch, results, weights)
        return out

    def combine_send(
        self,
        batch: Batch,
        *,
        results: torch.Tensor | None = None,
        result_weights: torch.Tensor | None = None,
        **options: Unpack[CombineOptions],
    ) -> None:
        """The first half of `combine`. It waits for no peer, except with `sum_on_machine`."""
        raw, sent = self._results("combine_send", batch, results, result_weights, options)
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
        out, output = self._arguments.output(batch, out, weights, weight_sums, ids)
        check(calls.combine_receive(self._handle, self.pe._stream(), raw, output))
        return out

    def reopen(self, batch: Batch) -> None:
        """After a combine, lets the results be written and combined again. It is collective."""
        raw, _ = self._results("reopen", batch, None, None, {})
        check(calls.reopen(self._handle, self.pe._stream(), raw))

    def save_routing(self, batch: Batch) -> Routing:
        """Copies a received batch's routing, for `resume` or for another dispatch."""
        raw, size = raw_batch(batch), fetch(calls.routing_bytes, self._handle, batch.tokens)
        memory = torch.empty(size, dtype=torch.uint8, device=self.pe.device)
        routing = _abi.Routing(_abi.Routing.SIZE, memory.data_ptr(), size)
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
        return Batch(self._arrays, raw, lane, routing.tokens)

    def limit_workgroups(self, workgroups: int) -> None:
        """Bounds this PE's later kernels in place of the default, which 0 brings back."""
        check(calls.limit_workgroups(self._handle, integer("workgroups", workgroups)))

    def overlap(self) -> Overlap:
        """Describes the overlap under the present limit of workgroups. It waits for nothing."""
        raw = _abi.Overlap(_abi.Overlap.SIZE)
        check(calls.exchange_overlap(self._handle, raw))
        return Overlap(raw.workgroups, bool(raw.signals), raw.returning)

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
        self.pe._synchronize()
        return fetch(calls.exchange_dropped, self._handle)

    def losses(self, lane: int = 0) -> dict[int, list[int]]:
        """The tokens that an elastic exchange has combined without some expert, since the last
        call, and the columns of their ids that they lack. It covers only finished kernels."""
        words, count = ctypes.c_uint32 * self.config.max_tokens, ctypes.c_int64()
        tokens, bits = words(), words()
        lane = integer("lane", lane)
        check(calls.exchange_losses(self._handle, lane, tokens, bits, ctypes.byref(count)))
        return {
            tokens[i]: [k for k in range(bits[i].bit_length()) if bits[i] >> k & 1]
            for i in range(count.value)
        }

    def close(self) -> None:
        """Waits for the device, and gives the memory back to the heap. Twice is harmless.

        The memory is not used again until every PE's tensors of its batches are gone.
        """
        if self.pe._caches.pop(self._handle, None) is None:
            return
        self._arrays.cache.clear()
        claim = weakref.ref(self._arrays.claim)
        self.pe._releases.add(claim, calls.exchange_close, self._handle)
        self._handle, self._c_handle.value, self._arrays.claim = 0, 0, Claim()
        self.pe._synchronize()
        self.pe._releases.run_unclaimed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        # After an error the device may be waiting for a peer, so the PE's close frees the memory.
        if error is None:
            self.close()

    def _add_layer(self) -> int:
        """Numbers a model's layer. A model cannot call `check`, so failures now fail the stream."""
        check(calls.exchange_fail_stream(self._handle))
        self._layers += 1
        return self._layers

    def _refuse(self, call: str, lane: object) -> None:
        """Takes this PE's turn for a call that was refused before it reached the library."""
        try:
            known = integer("lane", lane)
        except ArgumentError:
            known = -1
        # The status is ignored so that the caller sees the refusal. Later calls report it again.
        calls.exchange_refuse(self._handle, self.pe._stream(), _abi.CALL[call], known)

    def _results(
        self, call: str, batch: Batch, results: Any, weights: Any, options: Mapping[str, Any]
    ) -> tuple[Any, Any]:
        try:
            if results is None and type(batch) is TracedBatch:
                results = batch.results
            return raw_batch(batch), self._arguments.results(batch, results, weights, options)
        except Exception:
            self._refuse(call, getattr(batch, "lane", None))
            raise

    def _dispatch(
        self, call: str, rows: Any, ids: Any, weights: Any, lane: int, options: Mapping[str, Any]
    ) -> Batch:
        given = {name: value for name, value in options.items() if value is not None}
        try:
            tokens = self._arguments.tokens(rows, ids, weights, integer("lane", lane), given)
        except Exception:
            self._refuse(call, lane)
            raise
        batch = self._send(getattr(calls, call), tokens, given)
        if self.config.row_bytes:
            batch._opaque = {"rows": rows.dtype, "scales": given.get("scales", rows).dtype}
        return batch

    def _send(self, call: Callable[..., int], tokens: Any, kept: object) -> Batch:
        raw, lane = _RawBatch(), tokens.lane
        raw.size = _BATCH_SIZE
        if status := call(self._c_handle, self.pe._stream(), tokens, raw):
            check(status)
        self._kept[lane] = kept
        return Batch(self._arrays, raw, lane, tokens.count)

    def _call(self, call: Callable[..., int], batch: Batch, *structures: Any) -> None:
        check(call(self._handle, self.pe._stream(), batch._raw, *structures))
