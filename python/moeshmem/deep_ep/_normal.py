"""DeepEP's normal mode, which is the compact layout routed by a mask.

DeepEP takes any number of tokens through a buffer of fixed size. Here a batch goes in as many
rounds as the rank with the most tokens needs, and the ranks first tell each other their counts.
"""

import bisect
import dataclasses
import zlib
from typing import Any, NamedTuple

import torch

from .._tensors import check_tensor
from ..batch import Routing
from ..config import Config
from ..errors import ArgumentError, HeapFullError
from ..exchange import Exchange
from ._counter import Counter, Counts
from ._pool import Pool
from .config import MAX_TOKENS, nvl_bytes, nvl_room, round_up

Rows = torch.Tensor | tuple[torch.Tensor, torch.Tensor]


class Metadata(NamedTuple):
    """Tensors with a row for each token. The names are those of dispatch_receive."""

    rows: torch.Tensor
    scales: torch.Tensor | None = None
    ids: torch.Tensor | None = None
    weights: torch.Tensor | None = None
    sources: torch.Tensor | None = None


class Dispatch(NamedTuple):
    """A dispatch's arguments, once checked."""

    metadata: Metadata
    mask: torch.Tensor
    shape: Config

    def describe(self) -> str:
        """Describes what all ranks must agree on, since the exchange compares only byte counts."""
        rows, scales, ids, _, _ = self.metadata
        text = f"{rows.size(1)} of {rows.dtype}"
        if scales is not None:
            text += f" with scales of {scales.size(1)} {scales.dtype}"
        top_k = "no ids" if ids is None else f"top-{ids.size(1)}"
        return f"rows of {text} to {self.shape.experts} experts, with {top_k}"


class Round(NamedTuple):
    routing: Routing
    rows: list[int] | None
    """The rows from each rank, or None if this is the only round."""


class Handle(tuple[torch.Tensor | None, ...]):
    """DeepEP's tuple. It has the rank prefix matrix, the source tokens and the mask, and None for
    the three that describe DeepEP's channels."""

    shape: Config
    counts: Counts
    one_round: bool
    """The counts are unknown, so a batch must fit one round."""
    rounds: list[Round]
    mask: torch.Tensor


def checked(handle: object) -> Handle:
    if not isinstance(handle, Handle):
        raise ArgumentError(f"handle is {type(handle).__name__}: give the one from dispatch")
    return handle


def terms(bias: Any) -> list[Any]:
    return [term for term in (bias if isinstance(bias, tuple) else (bias,)) if term is not None]


def layout(ids: torch.Tensor, experts: int, pes: int) -> tuple[torch.Tensor, ...]:
    """The tokens for each rank and for each expert, and which ranks each token goes to."""
    # Padding lands in an extra column. So does a bad id, which the dispatch then reports.
    ids = ids.long().masked_fill((ids < 0) | (ids >= experts), experts)
    mask = ids.new_zeros((len(ids), pes + 1), dtype=torch.bool)
    mask = mask.scatter_(1, ids // (experts // pes), True)[:, :pes].contiguous()
    loads = ids.new_zeros(experts + 1, dtype=torch.int32)
    loads.scatter_add_(0, ids.flatten(), loads.new_ones(ids.numel()))
    return mask.sum(0, dtype=torch.int32), loads[:experts], mask


def _row_bytes(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.size(1) * tensor.element_size()


def _part(tensor: torch.Tensor | None, first: int, count: int) -> Any:
    return None if tensor is None else tensor[first : first + count].contiguous()


def _by_source(parts: list[torch.Tensor], rounds: list[Round]) -> torch.Tensor:
    """Joins the rounds' rows, so that they come by source and then by token."""
    if len(parts) == 1:
        return parts[0]
    segments = [
        torch.split(part, each.rows or []) for part, each in zip(parts, rounds, strict=True)
    ]
    ordered = [segment for source in zip(*segments, strict=True) for segment in source]
    # They are joined as bytes, since torch.cat lacks some dtypes.
    return torch.cat([segment.view(torch.uint8) for segment in ordered]).view(parts[0].dtype)


def _by_round(whole: torch.Tensor | None, rounds: list[Round]) -> list[Any]:
    """Undoes _by_source."""
    if whole is None or len(rounds) == 1:
        return [None if whole is None else whole.contiguous()] * len(rounds)
    sizes = zip(*(each.rows or [] for each in rounds), strict=True)
    segments = torch.split(whole, [size for source in sizes for size in source])
    return [torch.cat(segments[number :: len(rounds)]) for number in range(len(rounds))]


class Normal:
    def __init__(self, pool: Pool, max_bytes: int) -> None:
        self.pool = pool
        self.counter = Counter(pool.pe)
        self._device, self._pes, self._max_bytes = pool.pe.device, pool.pe.size, max_bytes
        self._sized: dict[tuple[Config, int], Config] = {}

    def metadata(self, x: Rows, topk_idx: Any, topk_weights: Any) -> Metadata:
        device = self._device
        rows, scales = x if isinstance(x, tuple) and len(x) == 2 else (x, None)
        tokens = len(check_tensor("x", rows, device, None, (None, None)))
        if _row_bytes(rows) % 16:
            raise ArgumentError(f"x has {_row_bytes(rows)} bytes in a row: give a multiple of 16")
        if scales is not None:
            scales = check_tensor("the scales in x", scales, device, None, None)
            scales = scales[:, None] if scales.dim() == 1 else scales
            check_tensor("the scales in x", scales, device, None, (tokens, None))
        if topk_idx is not None or topk_weights is not None:
            check_tensor("topk_idx", topk_idx, device, (torch.int64, torch.int32), (tokens, None))
            check_tensor("topk_weights", topk_weights, device, (torch.float32,), topk_idx.shape)
        return Metadata(rows, scales, topk_idx, topk_weights)

    def shape(self, metadata: Metadata, experts: int, one_round: bool) -> Config:
        """Prefers an open shape. A second shape gets half the room, so that two can alternate."""
        shape = Config(
            hidden=round_up(metadata.rows.size(1), 8),
            experts=experts,
            top_k=1 if metadata.ids is None else metadata.ids.size(1),
            max_tokens=1,
            layout="compact",
            rows="opaque",
            row_bytes=_row_bytes(metadata.rows),
            scale_bytes=_row_bytes(metadata.scales),
            sources=True,
        )
        opened = [made for made in self.pool.entries if made.layout == shape.layout]
        alike = [
            made
            for made in opened
            if dataclasses.replace(shape, top_k=made.top_k, max_tokens=made.max_tokens) == made
            and (metadata.ids is None or made.top_k == shape.top_k)
            and (not one_round or made == self._largest(made, self._max_bytes))
        ]
        if alike:
            return max(alike, key=lambda made: made.max_tokens)
        whole = self._largest(shape, self._max_bytes)
        if not whole.max_tokens:
            raise HeapFullError(
                f"num_nvl_bytes is {self._max_bytes} and one token needs"
                f" {nvl_bytes(shape, self._pes)}: use Config.get_nvl_buffer_size_hint"
            )
        if (
            opened
            and not one_round
            and (half := self._largest(shape, self._max_bytes // 2)).max_tokens
        ):
            return half
        return whole

    def _largest(self, shape: Config, max_bytes: int) -> Config:
        """The shape with as many tokens as fit, which may be none."""

        def overflows(tokens: int) -> bool:
            tried = dataclasses.replace(shape, max_tokens=tokens)
            over = nvl_bytes(tried, self._pes) > max_bytes
            return over or self.pool.heap_bytes(tried) > nvl_room(max_bytes)

        if (shape, max_bytes) not in self._sized:
            tokens = bisect.bisect(range(1, MAX_TOKENS + 1), False, key=overflows)
            self._sized[shape, max_bytes] = dataclasses.replace(shape, max_tokens=tokens)
        return self._sized[shape, max_bytes]

    def refuse(self, call: str, shape: Config | None) -> None:
        """Takes the turn of a refused call that does not begin with an exchange of counts."""
        if entry := self.pool.peers_entry("compact", shape):
            entry.exchange._refuse(call, 0)

    def dispatch(self, call: Dispatch, counts: Counts, workgroups: int) -> tuple[Metadata, Handle]:
        metadata, mask, shape = call
        exchange, step = self.pool.get(shape).exchange, shape.max_tokens
        exchange.limit_workgroups(workgroups)
        # With the counts unknown there is one round, and the exchange refuses more than it holds.
        firsts = range(0, max(counts.max_tokens, 1), step)
        each = step if len(firsts) > 1 else len(mask)
        parts, rounds = [], []
        arrived = torch.zeros(self._pes, dtype=torch.int32, device=self._device)
        for first in firsts:
            rows, scales, ids, weights, _ = (_part(tensor, first, each) for tensor in metadata)
            tag = zlib.crc32(call.describe().encode(), first)
            batch = exchange.dispatch_send(
                rows, ids, weights, scales=scales, mask=_part(mask, first, each), tag=tag
            )
            part = self._allocate(
                metadata,
                min(counts.capacity, batch.capacity) if len(firsts) > 1 else counts.capacity,
            )
            exchange.dispatch_receive(batch, **part._asdict())
            arrived += batch.counts
            sizes = batch.counts.tolist() if len(firsts) > 1 else None
            rounds.append(Round(exchange.save_routing(batch), sizes))
            if sizes is not None:
                part = Metadata(*(_part(tensor, 0, sum(sizes)) for tensor in part))
                part.sources.add_(first)  # type: ignore[union-attr]
            parts.append(part)
        joined: Any = (
            None if column[0] is None else _by_source(list(column), rounds)
            for column in zip(*parts, strict=True)
        )
        received = Metadata(*joined)

        prefixes = arrived.new_zeros(self._pes, self._pes)
        prefixes[:, exchange.pe.rank] = arrived.cumsum(0)
        handle = Handle((prefixes, None, None, received.sources, mask, None))
        handle.shape, handle.counts, handle.rounds, handle.mask = shape, counts, rounds, mask
        if received.ids is None or received.weights is None or metadata.ids is None:
            return received, handle
        local = exchange.local_experts
        ids = received.ids - local.start
        elsewhere = (ids < 0) | (ids >= len(local))
        return received._replace(
            ids=ids.masked_fill_(elsewhere, -1).to(metadata.ids.dtype),
            weights=received.weights.masked_fill_(elsewhere, 0),
        ), handle

    @staticmethod
    def _allocate(like: Metadata, rows: int) -> Metadata:
        def empty(tensor: torch.Tensor | None, dtype: torch.dtype | None = None) -> Any:
            return None if tensor is None else tensor.new_empty(rows, tensor.size(1), dtype=dtype)

        return Metadata(
            empty(like.rows),
            empty(like.scales),
            empty(like.ids, torch.int32),
            empty(like.weights),
            like.rows.new_empty(rows, dtype=torch.int32),
        )

    def check_combine(self, x: Any, handle: Handle, topk_weights: Any, bias: Any) -> None:
        device, rows = self._device, handle.counts.capacity
        if not check_tensor("x", x, device, (torch.bfloat16,), (rows, None)).size(1):
            raise ArgumentError("x has no columns: give the experts' results")
        if topk_weights is not None:
            size = (rows, handle.shape.top_k)
            check_tensor("topk_weights", topk_weights, device, (torch.float32,), size)
        for term in terms(bias):
            check_tensor("bias", term, device, (x.dtype,), (len(handle.mask), x.size(1)))

    def combine(
        self, x: torch.Tensor, handle: Handle, topk_weights: torch.Tensor | None, workgroups: int
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        exchange, hidden = self.pool.get(handle.shape).exchange, handle.shape.hidden
        exchange.limit_workgroups(workgroups)
        if (width := x.size(1)) == hidden:
            return self._combine(exchange, x, handle, topk_weights)
        # Results of another width, as after packed rows, go a block of columns at a time.
        self.counter.compare(width)
        blocks = [
            self._combine(
                exchange,
                torch.nn.functional.pad(block, (0, hidden - block.size(1))),
                handle,
                None if number else topk_weights,
            )
            for number, block in enumerate(torch.split(x, hidden, 1))
        ]
        return torch.cat([out for out, _ in blocks], 1)[:, :width].contiguous(), blocks[0][1]

    @staticmethod
    def _combine(
        exchange: Exchange, x: torch.Tensor, handle: Handle, topk_weights: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        tokens, first = len(handle.mask), 0
        try:
            out, sums = x.new_empty(tokens, x.size(1)), None
            if topk_weights is not None:
                sums = topk_weights.new_empty(tokens, handle.shape.top_k)
            parts = _by_round(x, handle.rounds), _by_round(topk_weights, handle.rounds)
        except Exception:
            exchange._refuse("resume", 0)
            raise
        for (routing, _), results, weights in zip(handle.rounds, *parts, strict=True):
            exchange.combine(
                exchange.resume(routing),
                _part(out, first, routing.tokens),
                results=results,
                result_weights=weights,
                weight_sums=_part(sums, first, routing.tokens),
            )
            first += routing.tokens
        return out, sums
