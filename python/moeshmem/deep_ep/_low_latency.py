"""DeepEP's low-latency mode, which is the masked layout. Nothing here waits for the host."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from .._tensors import capturing, check_tensor
from ..batch import Batch
from ..config import Config
from ..errors import ArgumentError, HeapFullError
from ._pool import Member, Place, Pool

LANES = 2
IDS = (torch.int64, torch.int32)

Format = Literal["bf16", "fp32", "pow2", "ue8m0"]


@functools.lru_cache(maxsize=64)
def shape_of(max_tokens: int, hidden: int, experts: int, top_k: int, kind: Format) -> Config:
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


class Handle(Sequence[Any]):
    """Reads as DeepEP's tuple: sources, layout range, most tokens, hidden size and experts."""

    def __init__(self, member: Member, batch: Batch, ids: torch.Tensor) -> None:
        self.member, self.batch, self.ids = member, batch, ids
        self.combined = False

    def __len__(self) -> int:
        return 5

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        shape = self.member.exchange.config
        if index in (1, -4):
            # Engines never read this, so it is worked out only when asked for.
            counts = self.batch.source_counts.T.long()
            return ((counts.cumsum(1) - counts) << 32 | counts).contiguous()
        return (self.batch.sources, None, shape.max_tokens, shape.hidden, shape.experts)[index]

    def reopen(self) -> None:
        """Makes the results safe to write again."""
        if self.combined:
            self.member.exchange.reopen(self.batch)
            self.combined = False


def checked(handle: object) -> Handle:
    if not isinstance(handle, Handle):
        raise ArgumentError(f"handle is {type(handle).__name__}: give low_latency_dispatch's")
    return handle


class LowLatency:
    def __init__(self, place: Place, most_bytes: int) -> None:
        self.pool = Pool(place)
        self._device, self._pes, self._most_bytes = place.device, place.pes, most_bytes

    def dispatch(
        self,
        x: torch.Tensor,
        topk_idx: torch.Tensor,
        max_tokens: int,
        experts: int,
        load: torch.Tensor | None,
        kind: Format,
        split: bool,
    ) -> tuple[Handle, Callable[[], None] | None]:
        check_tensor("x", x, self._device, (torch.bfloat16,), (None, None))
        check_tensor("topk_idx", topk_idx, self._device, IDS, (x.size(0), None))
        shape = shape_of(max_tokens, x.size(1), experts, topk_idx.size(1), kind)
        if (
            shape not in self.pool.members
            and (needed := shape.heap_bytes(self._pes)) > self._most_bytes
        ):
            raise HeapFullError(
                f"num_rdma_bytes is {self._most_bytes} and this shape needs {needed}: use"
                " Buffer.get_low_latency_rdma_size_hint"
            )
        if load is not None:
            local = (experts // self._pes,)
            check_tensor(
                "cumulative_local_expert_recv_stats", load, self._device, (torch.int32,), local
            )
        member = self.pool.get(shape)
        exchange, busy = member.exchange, member.busy_lanes
        # The lowest free lane, and not each in turn: then the lanes of a step do not depend on the
        # steps before it, and ranks agree whichever graphs they replay.
        lane = min(set(range(LANES)).difference(busy)) if len(busy) < LANES else busy.pop(0)
        send = exchange.dispatch_send if split else exchange.dispatch
        batch = send(x.contiguous(), topk_idx.contiguous(), lane=lane, load=load)
        busy.append(lane)
        hook = functools.partial(exchange.dispatch_receive, batch) if split else None
        return Handle(member, batch, topk_idx), hook

    def combine(
        self,
        x: torch.Tensor | None,
        topk_idx: torch.Tensor,
        topk_weights: torch.Tensor,
        handle: Handle,
        out: torch.Tensor | None,
        split: bool,
    ) -> tuple[torch.Tensor, Callable[[], None] | None]:
        """With no `x` the results are already in place."""
        exchange, batch, device = handle.member.exchange, handle.batch, self._device
        choices = (batch.tokens, exchange.config.top_k)
        if x is not None:
            x = check_tensor("x", x, device, (torch.bfloat16,), batch.results.shape).contiguous()
        weights = check_tensor("topk_weights", topk_weights, device, (torch.float32,), choices)
        if topk_idx is not handle.ids:
            # The batch knows where its tokens went, but a choice may have been dropped since.
            dropped = check_tensor("topk_idx", topk_idx, device, IDS, choices) < 0
            weights = weights.masked_fill(dropped, 0)
        weights = weights.contiguous()
        if out is None:
            out = torch.empty(
                batch.tokens, exchange.config.hidden, dtype=torch.bfloat16, device=device
            )
        handle.member.in_graph |= capturing(device)
        handle.reopen()

        def finish() -> None:
            handle.combined = True
            if batch.lane in handle.member.busy_lanes:
                handle.member.busy_lanes.remove(batch.lane)
            exchange.check()

        def hook() -> None:
            exchange.combine_receive(batch, out, weights=weights)
            finish()

        if split:
            exchange.combine_send(batch, results=x)
            return out, hook
        exchange.combine(batch, out, results=x, weights=weights)
        finish()
        return out, None

    def forget_batches(self) -> None:
        for member in self.pool.members.values():
            member.busy_lanes.clear()
