"""DeepEP's low-latency mode, which is the flexible layout. Nothing here waits for the host."""

import bisect
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from .. import _abi
from .._arguments import checked_output, checked_results, checked_tokens
from .._compiler import untraced
from .._library import calls, check
from .._tensors import address, check_matrix, check_tensor
from ..batch import Batch
from ..config import Config
from ..errors import ArgumentError, HeapFullError
from ..exchange import Exchange
from ..pe import PE
from . import _fp4
from ._options import MAX_TOP_K, check_experts
from ._shapes import usual_bytes
from ._signals import Signals
from ._stream import back_on

LANES = 2
_ROOM_UNIT, _MOST_ROOM = 128, 1 << 40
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
        layout="flexible",
        rows="bf16" if kind == "bf16" else "fp8",
        scales="fp32" if kind == "bf16" else kind,
        column_major=kind != "bf16",
        sources=True,
        lanes=LANES,
    )


def size_hint(max_tokens: int, hidden: int, pes: int, experts: int) -> int:
    """Room for any top-k and format. Short batches pad their swizzled scales."""
    kinds: list[Format] = ["bf16", "fp32", "nvfp4"]
    if hidden % 64 == 0:
        kinds.append(_fp4.Quantized(per_token=True, swizzled=True))
    return max(usual_bytes(shape_of(max_tokens, hidden, experts, MAX_TOP_K, k), pes) for k in kinds)


def room_in(max_bytes: int, pes: int, elastic: bool) -> Config | None:
    """The least shape, in the largest room whose size hint is within the bytes, if there is one."""
    least = shape_of(1, 8, 1, 1, "bf16")
    if usual_bytes(least, pes) > max_bytes:
        return None

    def overflows(room: int) -> bool:
        try:
            return usual_bytes(dataclasses.replace(least, room=room), pes) > max_bytes
        except HeapFullError:  # the room is too small even for that shape
            return False

    rooms = range(_ROOM_UNIT, min(max_bytes, _MOST_ROOM), _ROOM_UNIT)
    room = rooms[bisect.bisect(rooms, False, key=overflows) - 1]
    return dataclasses.replace(least, room=room, elastic=elastic)


@untraced
class Handle(Sequence[Any]):
    """Reads as DeepEP's tuple: sources, layout range, most tokens, hidden size and experts."""

    def __init__(self, exchange: Exchange, batch: Batch, top_k: int, busy_lanes: list[int]) -> None:
        self.exchange, self.batch, self.top_k = exchange, batch, top_k
        self._busy_lanes = busy_lanes
        self.combined = False
        self.sent_on = exchange.pe._stream()
        """The stream of the latest send. As in DeepEP its receive runs there too, since SGLang
        calls a hook on a stream that has not waited for the send."""

    def __len__(self) -> int:
        return 5

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        shape = self.exchange.config
        if index in (1, -4):
            # Serving engines never read this, so it is worked out only when asked for.
            counts = self.batch.source_counts.T.long()
            return ((counts.cumsum(1) - counts) << 32 | counts).contiguous()
        return (self.batch.sources, None, shape.max_tokens, shape.hidden, shape.experts)[index]

    def receive(self) -> None:
        self._after_send(calls.dispatch_receive, (None,))

    def _after_send(self, call: Callable[..., int], structures: tuple[Any, ...]) -> None:
        exchange = self.exchange
        if exchange.pe._stream() != self.sent_on:
            with back_on(self.sent_on, exchange.pe.device):
                exchange._call(call, self.batch, *structures)
        elif status := call(exchange._c_handle, self.sent_on, self.batch._raw, *structures):
            check(status)

    def send_as_signalled(self, sent: Any, signals: Signals) -> None:
        """Sends the combine on the few SMs that the GEMM leaves. The receive follows the GEMM."""
        sent = sent or _abi.Results(_abi.Results.SIZE)
        sent.done, sent.done_count = signals.counters.data_ptr(), signals.counters.numel()
        sent.threshold, sent.done_rows = signals.threshold, signals.rows
        self.exchange.limit_workgroups(signals.workgroups)
        try:
            self.exchange._call(calls.combine_send, self.batch, sent)
        finally:
            self.exchange.limit_workgroups(0)

    def finish(self, call: Callable[..., int], *structures: Any, kept: object = None) -> None:
        """Receives the combine. The lane is then free, unless the batch failed on every rank.

        `kept` has the tensors whose addresses are in the structures.
        """
        try:
            self._after_send(call, structures)
        except ArgumentError:  # such as a changed id, which fails only this rank's call
            self._release()
            raise
        self._release()

    def _release(self) -> None:
        self.combined = True
        if self.batch.lane in self._busy_lanes:
            self._busy_lanes.remove(self.batch.lane)

    def reopen(self) -> None:
        """Makes the results safe to write again."""
        if self.combined:
            self.exchange.reopen(self.batch)
            self.combined = False


def checked(handle: object) -> Handle:
    if not isinstance(handle, Handle):
        raise ArgumentError(f"handle is {type(handle).__name__}: give low_latency_dispatch's")
    return handle


def _dense(choices: torch.Tensor) -> torch.Tensor:
    """An idle rank may give no columns, which are taken as one of padding."""
    return choices.contiguous() if choices.shape[1] else choices.new_full((len(choices), 1), -1)


def _hidden(width: int, kind: Format) -> int:
    """Rows that the caller has quantised have two channels in a byte."""
    return 2 * width if isinstance(kind, _fp4.Quantized) else width


@untraced
class LowLatency:
    def __init__(self, pe: PE, room: Config | None, max_bytes: int) -> None:
        self.exchange = Exchange(pe, room) if room else None
        """It has the memory and the two lanes that all shapes share."""
        if self.exchange:
            check(calls.exchange_fail_stream(self.exchange._handle))
        self._shapes: dict[Sizes, Exchange] = {}
        self._busy_lanes: list[int] = []
        """Those whose batch has not been combined, oldest first."""
        self._device, self._pes, self._max_bytes = pe.device, pe.size, max_bytes
        self._no_counts = torch.empty(0, dtype=torch.int32, device=self._device)
        self._no_output = torch.empty(0, dtype=torch.bfloat16, device=self._device)

    def check_dispatch(
        self, x: Any, topk_idx: Any, max_tokens: int, experts: int, load: Any, kind: Format
    ) -> Exchange:
        """Returns the call's shape."""
        dtypes = None if isinstance(kind, _fp4.Quantized) else _BF16  # _fp4 has checked those
        tokens, width = check_matrix("x", x, self._device, dtypes)
        _, top_k = check_matrix("topk_idx", topk_idx, self._device, IDS, tokens)
        sizes = (max_tokens, _hidden(width, kind), experts, top_k or 1, kind)
        if not (shape := self._shapes.get(sizes)):
            shape = self._shapes[sizes] = self._reshaped(shape_of(*sizes))
        if load is not None:
            local = (experts // self._pes,)
            address("cumulative_local_expert_recv_stats", load, self._device, _INT32, local)
        return shape

    def _reshaped(self, shape: Config) -> Exchange:
        check_experts("num_experts", shape.experts, self._pes)
        most = 0
        if owner := self.exchange:
            shape = dataclasses.replace(shape, elastic=owner.config.elastic)
            if (most := owner._most_tokens(shape)) == shape.max_tokens:
                return owner._reshaped(shape)
        needed = usual_bytes(dataclasses.replace(shape, elastic=False), self._pes)
        raise HeapFullError(
            f"num_rdma_bytes is {self._max_bytes} and this shape needs {needed}: use"
            " Buffer.get_low_latency_rdma_size_hint, or lower num_max_dispatch_tokens_per_rank"
            f" from {shape.max_tokens} to {most}"
        )

    def _take_lane(self) -> int:
        """A lane is busy until its combine succeeds, so that a failure leaves all ranks alike."""
        busy = self._busy_lanes
        # Taking the lowest free lane keeps a step's lanes independent of the steps before it, so
        # the ranks agree whichever graphs they replay.
        lane = busy.pop(0) if len(busy) == LANES else int(0 in busy)
        busy.append(lane)
        return lane

    def dispatch(
        self,
        exchange: Exchange,
        x: torch.Tensor,
        topk_idx: torch.Tensor,
        load: Any,
        split: bool,
        inputs: _fp4.Inputs,
    ) -> tuple[Handle, torch.Tensor]:
        lane = self._take_lane()
        try:
            rows, ids = x.contiguous(), _dense(topk_idx)
            counts = self._no_counts.new_empty(len(exchange.local_experts))
        except Exception:
            exchange._refuse("dispatch", lane)
            raise
        tokens = checked_tokens(lane, rows, ids, load, counts)
        for name, tensor in inputs.items():
            setattr(tokens, name, tensor.data_ptr())
        call = calls.dispatch_send if split else calls.dispatch
        batch = exchange._send(call, tokens, (load, counts, inputs))
        return Handle(exchange, batch, topk_idx.shape[1], self._busy_lanes), counts

    def refuse_dispatch(self) -> None:
        if self.exchange:
            self.exchange._refuse("dispatch", self._take_lane())

    def check_combine(
        self, x: Any, topk_idx: Any, topk_weights: Any, handle: Any, zero_copy: bool, out: Any
    ) -> tuple[Handle, Any, torch.Tensor, torch.Tensor, Any]:
        """Returns the first arguments of `combine`."""
        exchange, device = checked(handle).exchange, self._device
        shape, tokens = exchange.config, handle.batch.tokens
        if handle._busy_lanes is not self._busy_lanes:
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
        signals: Signals | None,
        split: bool,
    ) -> tuple[torch.Tensor, Callable[[], None] | None]:
        """Returns the sums and, if `split`, the hook that receives them.

        `results` is None if the experts wrote to the batch's own memory (`zero_copy`).
        """
        exchange, batch = handle.exchange, handle.batch
        try:
            results = None if results is None else results.contiguous()
            shape, ids, weights = exchange.config, _dense(ids), _dense(weights)
            out = self._no_output.new_empty(batch.tokens, shape.hidden) if out is None else out
        except Exception:
            self.refuse_combine(handle)
            raise
        sent, output = checked_results(batch, results), checked_output(out, weights, ids)
        handle.reopen()
        handle.sent_on = exchange.pe._stream()
        kept: tuple[object, ...] = out, weights, ids
        if signals:
            handle.send_as_signalled(sent, signals)
            # These belong to the GEMM's stream, which could reuse them while the send is running.
            kept += results, signals
        elif split:
            exchange._call(calls.combine_send, batch, sent)
        if split:
            return out, functools.partial(handle.finish, calls.combine_receive, output, kept=kept)
        if signals:
            handle.finish(calls.combine_receive, output)
        else:
            handle.finish(calls.combine, sent, output)
        return out, None

    def refuse_combine(self, handle: object) -> None:
        """With no handle, the latest batch in flight is taken to be the one."""
        if isinstance(handle, Handle) and handle._busy_lanes is self._busy_lanes:
            handle.reopen()
            handle.exchange._refuse("combine", handle.batch.lane)
        elif self.exchange and self._busy_lanes:
            self.exchange._refuse("combine", self._busy_lanes[-1])

    def forget_batches(self) -> None:
        self._busy_lanes.clear()

    def recover(self) -> None:
        """Puts the ranks back in step, wherever each of them left off."""
        self.forget_batches()
        if self.exchange:
            self.exchange.recover()

    def mask_absent_ranks(self) -> None:
        """An empty dispatch masks a rank that does not make it."""
        if exchange := self.exchange:
            rows = self._no_output.new_empty(0, exchange.config.hidden)
            exchange.dispatch(rows, self._no_counts.new_empty(0, exchange.config.top_k))
