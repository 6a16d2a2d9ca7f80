"""DeepEP's low-latency mode, which is the masked layout. Nothing here waits for the host."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from .._arguments import checked_output, checked_results, checked_tokens
from .._compiler import untraced
from .._library import calls
from .._tensors import address, check_matrix, check_tensor
from ..batch import Batch
from ..config import Config
from ..errors import ArgumentError, HeapFullError
from ..exchange import Exchange
from . import _fp4
from ._options import MAX_TOP_K, check_experts
from ._pool import Entry, Pool
from ._shapes import usual_bytes

LANES = 2
IDS = (torch.int64, torch.int32)
_BF16, _FP32, _INT32 = (torch.bfloat16,), (torch.float32,), (torch.int32,)

Format = Literal["bf16", "fp32", "pow2", "ue8m0"] | _fp4.Format
Sizes = tuple[int, int, int, int, Format]
"""The arguments of `shape_of`."""


def shape_of(max_tokens: int, hidden: int, experts: int, top_k: int, kind: Format) -> Config:
    if kind == "nvfp4" or isinstance(kind, _fp4.Quantized):
        return _fp4.shape_of(shape_of(max_tokens, hidden, experts, top_k, "bf16"), kind)
    return Config(
        hidden=hidden,
        experts=experts,
        top_k=top_k,
        max_tokens=max_tokens,
        layout="masked",
        rows="bf16" if kind == "bf16" else "fp8",
        scales="fp32" if kind == "bf16" else kind,
        column_major=kind != "bf16",
        sources=True,
        lanes=LANES,
    )


def size_hint(max_tokens: int, hidden: int, pes: int, experts: int) -> int:
    """Room for any one shape, or for a usual model in FP8 beside its draft model in BF16."""
    usual_top_k = 9  # DeepSeek-V3's 8 and its shared expert
    widest, usual = (
        [shape_of(max_tokens, hidden, experts, top_k, kind) for kind in ("bf16", "fp32")]
        for top_k in (MAX_TOP_K, usual_top_k)
    )
    return max(
        *(shape.heap_bytes(pes) for shape in widest),
        sum(usual_bytes(shape, pes) for shape in usual),
    )


@untraced
class Handle(Sequence[Any]):
    """Reads as DeepEP's tuple: sources, layout range, most tokens, hidden size and experts."""

    def __init__(self, entry: Entry, batch: Batch, top_k: int) -> None:
        self.entry, self.batch, self.top_k = entry, batch, top_k
        self.combined = False

    def __len__(self) -> int:
        return 5

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        shape = self.entry.exchange.config
        if index in (1, -4):
            # Serving engines never read this, so it is worked out only when asked for.
            counts = self.batch.source_counts.T.long()
            return ((counts.cumsum(1) - counts) << 32 | counts).contiguous()
        return (self.batch.sources, None, shape.max_tokens, shape.hidden, shape.experts)[index]

    def receive(self) -> None:
        self.entry.exchange.dispatch_receive(self.batch)

    def finish(self, call: Callable[..., int], *structures: Any, kept: object = None) -> None:
        """Receives the combine. The lane is then free, unless the batch failed on every rank.

        `kept` has the tensors whose addresses are in the structures.
        """
        try:
            self.entry.exchange._call(call, self.batch, *structures)
        except ArgumentError:  # such as a changed id, which fails only this rank's call
            self._release()
            raise
        self._release()

    def _release(self) -> None:
        self.combined = True
        if self.batch.lane in self.entry.busy_lanes:
            self.entry.busy_lanes.remove(self.batch.lane)

    def reopen(self) -> None:
        """Makes the results safe to write again."""
        if self.combined:
            self.entry.exchange.reopen(self.batch)
            self.combined = False


def checked(handle: object) -> Handle:
    if not isinstance(handle, Handle):
        raise ArgumentError(f"handle is {type(handle).__name__}: give low_latency_dispatch's")
    return handle


def _widened(tensor: torch.Tensor, top_k: int) -> torch.Tensor:
    if (missing := top_k - tensor.shape[1]) == 0:
        return tensor.contiguous()
    return torch.nn.functional.pad(tensor, (0, missing), value=-1).contiguous()


def _hidden(width: int, kind: Format) -> int:
    """Rows that the caller has quantised have two channels in a byte."""
    return 2 * width if isinstance(kind, _fp4.Quantized) else width


def _take_lane(entry: Entry) -> int:
    """Marks a lane busy until its combine succeeds, so that a failure leaves all ranks alike."""
    busy = entry.busy_lanes
    # Taking the lowest free lane keeps a step's lanes independent of the steps before it, so the
    # ranks agree whichever graphs they replay.
    lane = busy.pop(0) if len(busy) == LANES else int(0 in busy)
    busy.append(lane)
    return lane


@untraced
class LowLatency:
    def __init__(self, pool: Pool, max_bytes: int) -> None:
        self.pool = pool
        self._device, self._pes, self._max_bytes = pool.pe.device, pool.pe.size, max_bytes
        self._no_counts = torch.empty(0, dtype=torch.int32, device=self._device)
        self._no_output = torch.empty(0, dtype=torch.bfloat16, device=self._device)

    def check_dispatch(
        self, x: Any, topk_idx: Any, max_tokens: int, experts: int, load: Any, kind: Format
    ) -> Sizes:
        dtypes = None if isinstance(kind, _fp4.Quantized) else _BF16  # _fp4 has checked those
        tokens, width = check_matrix("x", x, self._device, dtypes)
        _, top_k = check_matrix("topk_idx", topk_idx, self._device, IDS, tokens)
        sizes = (max_tokens, _hidden(width, kind), experts, top_k or 1, kind)
        if sizes not in self.pool.shortcuts:
            self._shape(sizes)
        if load is not None:
            local = (experts // self._pes,)
            address("cumulative_local_expert_recv_stats", load, self._device, _INT32, local)
        return sizes

    def _shape(self, sizes: Sizes) -> Config:
        """Prefers an open shape whose top-k is large enough: in DeepEP, ranks may differ in it."""
        shape = dataclasses.replace(shape_of(*sizes), elastic=self.pool.elastic)
        check_experts("num_experts", shape.experts, self._pes)
        if (needed := shape.heap_bytes(self._pes)) > self._max_bytes:
            raise HeapFullError(
                f"num_rdma_bytes is {self._max_bytes} and this shape needs {needed}: use"
                " Buffer.get_low_latency_rdma_size_hint"
            )
        wide_enough = [
            made
            for made in self.pool.entries
            if made.top_k >= shape.top_k and dataclasses.replace(made, top_k=shape.top_k) == shape
        ]
        return min(wide_enough, key=lambda made: made.top_k, default=shape)

    def _entry(self, sizes: Sizes) -> Entry:
        pool = self.pool
        if entry := pool.shortcuts.get(sizes):
            return pool.use(entry)
        if (shape := self._shape(sizes)) not in pool.entries:
            pool.check_can_open(shape)
            shape = dataclasses.replace(shape, top_k=pool.pe._max(shape.top_k))
        entry = pool.shortcuts[sizes] = pool.get(shape)
        return entry

    def dispatch(
        self,
        sizes: Sizes,
        x: torch.Tensor,
        topk_idx: torch.Tensor,
        load: Any,
        split: bool,
        inputs: _fp4.Inputs,
    ) -> tuple[Handle, torch.Tensor]:
        entry = self._entry(sizes)
        exchange, lane = entry.exchange, _take_lane(entry)
        try:
            rows, ids = x.contiguous(), _widened(topk_idx, exchange.config.top_k)
            counts = self._no_counts.new_empty(len(exchange.local_experts))
        except Exception:
            exchange._refuse("dispatch", lane)
            raise
        tokens = checked_tokens(lane, rows, ids, load, counts)
        for name, tensor in inputs.items():
            setattr(tokens, name, tensor.data_ptr())
        call = calls.dispatch_send if split else calls.dispatch
        batch = exchange._send(call, tokens, (load, counts, inputs))
        return Handle(entry, batch, topk_idx.shape[1]), counts

    def refuse_dispatch(
        self, x: Any, topk_idx: Any, max_tokens: int, experts: int, kind: Format
    ) -> None:
        shape = None
        with contextlib.suppress(Exception):  # the sizes themselves may be what was refused
            hidden = _hidden(x.shape[1], kind)
            shape = self._shape((max_tokens, hidden, experts, topk_idx.shape[1] or 1, kind))
        if entry := self.pool.peers_entry(shape):
            entry.exchange._refuse("dispatch", _take_lane(entry))

    def check_combine(
        self, x: Any, topk_idx: Any, topk_weights: Any, handle: Any, zero_copy: bool, out: Any
    ) -> tuple[Handle, Any, torch.Tensor, torch.Tensor, Any]:
        """Returns the arguments of `combine`."""
        exchange, device = checked(handle).entry.exchange, self._device
        shape, tokens = exchange.config, handle.batch.tokens
        if exchange.pe is not self.pool.pe:
            raise ArgumentError("handle is of another Buffer: give it to that one")
        results = None
        if not zero_copy:
            size = (len(exchange.local_experts), self._pes * shape.max_tokens, shape.hidden)
            results = check_tensor("x", x, device, _BF16, size)
        check_tensor("topk_idx", topk_idx, device, IDS, (tokens, handle.top_k))
        check_tensor("topk_weights", topk_weights, device, _FP32, (tokens, handle.top_k))
        if out is not None:
            address("out", out, device, _BF16, (tokens, shape.hidden))
        return handle, results, topk_idx, topk_weights, out

    def combine(
        self,
        handle: Handle,
        results: torch.Tensor | None,
        ids: torch.Tensor,
        weights: torch.Tensor,
        out: torch.Tensor | None,
        split: bool,
    ) -> tuple[torch.Tensor, Callable[[], None] | None]:
        """`results` is None if the experts wrote to the batch's own memory (`zero_copy`)."""
        exchange, batch = self.pool.use(handle.entry).exchange, handle.batch
        try:
            results = None if results is None else results.contiguous()
            shape = exchange.config
            ids, weights = _widened(ids, shape.top_k), _widened(weights, shape.top_k)
            out = self._no_output.new_empty(batch.tokens, shape.hidden) if out is None else out
        except Exception:
            self.refuse_combine(handle)
            raise
        sent, output = checked_results(batch, results), checked_output(out, weights, ids)
        handle.reopen()
        if not split:
            handle.finish(calls.combine, sent, output)
            return out, None
        exchange._call(calls.combine_send, batch, sent)
        kept = out, weights, ids
        return out, functools.partial(handle.finish, calls.combine_receive, output, kept=kept)

    def refuse_combine(self, handle: object) -> None:
        """With no handle, the latest batch in flight is taken to be the one."""
        if isinstance(handle, Handle) and handle.entry.exchange.pe is self.pool.pe:
            handle.reopen()
            handle.entry.exchange._refuse("combine", handle.batch.lane)
        elif (entry := self.pool.latest) and entry.busy_lanes:
            entry.exchange._refuse("combine", entry.busy_lanes[-1])

    def forget_batches(self) -> None:
        for entry in self.pool.entries.values():
            entry.busy_lanes.clear()

    def recover(self) -> None:
        """Puts the ranks back in step, wherever each of them left off."""
        self.forget_batches()
        for entry in self.pool.entries.values():
            entry.exchange.recover()

    def exchange(self) -> Exchange | None:
        return self.pool.latest.exchange if self.pool.latest else None

    def mask_absent_ranks(self) -> None:
        """An empty dispatch masks a rank that does not make it."""
        if exchange := self.exchange():
            rows = self._no_output.new_empty(0, exchange.config.hidden)
            ids = self._no_counts.new_empty(0, exchange.config.top_k)
            counts = self._no_counts.new_empty(len(exchange.local_experts))
            exchange._send(calls.dispatch, checked_tokens(0, rows, ids, None, counts), counts)
