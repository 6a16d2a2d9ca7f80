"""DeepEP's normal mode, which is the compact layout routed by a mask.

DeepEP takes any number of tokens through a buffer of fixed size. Here a batch goes in as many
rounds as the rank with the most tokens needs, and the ranks first tell each other their counts.
"""

import bisect
import contextlib
import dataclasses
import functools
from typing import Any, NamedTuple

import torch

from .._tensors import check_tensor
from ..batch import Routing
from ..config import Config
from ..errors import ArgumentError, BatchFailedError, HeapFullError
from ._pool import Place, Pool
from .config import MOST_TOKENS, nvl_bytes, round_up

MOST_EXPERTS = 4096

Rows = torch.Tensor | tuple[torch.Tensor, torch.Tensor]


class Cargo(NamedTuple):
    """Tensors with a row for each token. The names are those of dispatch_receive."""

    rows: torch.Tensor
    scales: torch.Tensor | None = None
    ids: torch.Tensor | None = None
    weights: torch.Tensor | None = None
    sources: torch.Tensor | None = None


class Counts(NamedTuple):
    most_tokens: int
    """On any rank, or 0 if the host may not know."""
    capacity: int
    """The rows that this rank receives, or their bound."""


class Round(NamedTuple):
    routing: Routing
    rows: list[int] | None
    """From each rank, if there are other rounds."""


class Handle(tuple[torch.Tensor | None, ...]):
    """DeepEP's tuple. It has the rank prefix matrix, the source tokens and the mask, and None for
    the three that describe DeepEP's channels."""

    shape: Config
    counts: Counts
    rounds: list[Round]
    mask: torch.Tensor


def checked(handle: object) -> Handle:
    if not isinstance(handle, Handle):
        raise ArgumentError(f"handle is {type(handle).__name__}: give the one from dispatch")
    return handle


def layout(ids: torch.Tensor, experts: int, pes: int) -> tuple[torch.Tensor, ...]:
    """The tokens for each rank and for each expert, and which ranks each token goes to."""
    # Padding lands in an extra column. So does a bad id, which the dispatch then reports.
    ids = ids.long().masked_fill((ids < 0) | (ids >= experts), experts)
    mask = ids.new_zeros((len(ids), pes + 1), dtype=torch.bool)
    mask = mask.scatter_(1, ids // (experts // pes), True)[:, :pes].contiguous()
    loads = ids.new_zeros(experts + 1, dtype=torch.int32)
    loads.scatter_add_(0, ids.flatten(), loads.new_ones(ids.numel()))
    return mask.sum(0, dtype=torch.int32), loads[:experts], mask


@functools.lru_cache(maxsize=64)
def _largest(shape: Config, pes: int, most_bytes: int) -> Config:
    def needed(tokens: int) -> int:
        return nvl_bytes(dataclasses.replace(shape, max_tokens=tokens), pes)

    if tokens := bisect.bisect(range(1, MOST_TOKENS + 1), most_bytes, key=needed):
        return dataclasses.replace(shape, max_tokens=tokens)
    raise HeapFullError(
        f"num_nvl_bytes is {most_bytes} and one token needs {needed(1)}: use"
        " Config.get_nvl_buffer_size_hint"
    )


def _row_bytes(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.size(1) * tensor.element_size()


def _part(tensor: torch.Tensor | None, first: int, count: int) -> Any:
    return None if tensor is None else tensor[first : first + count].contiguous()


def _by_source(parts: list[torch.Tensor], rounds: list[Round]) -> torch.Tensor:
    """Joins the rounds' rows, so that they come by source and then by token."""
    if len(parts) == 1:
        return parts[0]
    runs = [torch.split(part, each.rows or []) for part, each in zip(parts, rounds, strict=True)]
    ordered = [run for source in zip(*runs, strict=True) for run in source]
    # As bytes, since not every dtype has a cat.
    return torch.cat([run.view(torch.uint8) for run in ordered]).view(parts[0].dtype)


def _by_round(whole: torch.Tensor | None, rounds: list[Round]) -> list[Any]:
    """Undoes _by_source."""
    if whole is None or len(rounds) == 1:
        return [None if whole is None else whole.contiguous()] * len(rounds)
    sizes = zip(*(each.rows or [] for each in rounds), strict=True)
    runs = torch.split(whole, [size for source in sizes for size in source])
    return [torch.cat(runs[number :: len(rounds)]) for number in range(len(rounds))]


class Normal:
    def __init__(self, place: Place, most_bytes: int) -> None:
        pes = place.pes
        self._device, self._pes, self._most_bytes = place.device, pes, most_bytes
        # A token for each rank, whose row holds counts.
        self._width = 2 + MOST_EXPERTS // pes
        shape = Config(
            hidden=8,
            experts=pes,
            top_k=1,
            max_tokens=pes,
            layout="compact",
            rows="opaque",
            row_bytes=4 * self._width,
            workgroups=1,
        )
        self._counter = place.open(shape, sdma="off")
        self.place = place.surveyed(self._counter.pe)
        self.pool = Pool(self.place)

    def close(self) -> None:
        self.pool.close()
        self._counter.pe.close()

    def count(self, mask: torch.Tensor, loads: torch.Tensor) -> tuple[Counts, list[int]]:
        """Waits to hear how many rows each rank will send, and how many each local expert gets."""
        pes, local = self._pes, len(loads) // self._pes
        table = loads.new_zeros(pes, self._width)
        table[:, 0].fill_(len(mask))
        table[:, 1] = mask.sum(0)
        table[:, 2 : 2 + local] = loads.reshape(pes, local)
        batch = self._counter.dispatch(table, torch.arange(pes, device=self._device)[:, None])
        tokens, rows, *experts = batch.rows[:pes, : 2 + local].cpu().T.tolist()
        self._counter.check()
        return Counts(max(tokens), sum(rows)), [sum(each) for each in experts]

    def refuse(self) -> None:
        """Takes the place of `count`, and fails the batch on every rank."""
        with contextlib.suppress(ArgumentError):
            self._counter.dispatch(None)  # type: ignore[arg-type]
        with contextlib.suppress(BatchFailedError):
            self._counter.wait()

    def cargo(self, x: Rows, topk_idx: Any, topk_weights: Any) -> Cargo:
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
        return Cargo(rows, scales, topk_idx, topk_weights)

    def _shape(self, cargo: Cargo, experts: int) -> Config:
        shape = Config(
            hidden=round_up(cargo.rows.size(1), 8),
            experts=experts,
            top_k=1 if cargo.ids is None else cargo.ids.size(1),
            max_tokens=1,
            layout="compact",
            rows="opaque",
            row_bytes=_row_bytes(cargo.rows),
            scale_bytes=_row_bytes(cargo.scales),
            sources=True,
        )
        if cargo.ids is None:
            for made in self.pool.members:
                if dataclasses.replace(made, top_k=1, max_tokens=1) == shape:
                    return made
        return _largest(shape, self._pes, self._most_bytes)

    def dispatch(
        self, cargo: Cargo, mask: torch.Tensor, experts: int, counts: Counts, workgroups: int
    ) -> tuple[Cargo, Handle]:
        shape = self._shape(cargo, experts)
        exchange, step = self.pool.get(shape).exchange, shape.max_tokens
        exchange.limit_workgroups(workgroups)
        # With the counts unknown there is one round, and the exchange refuses more than it holds.
        firsts = range(0, max(counts.most_tokens, 1), step)
        each = step if len(firsts) > 1 else len(mask)
        parts, rounds = [], []
        arrived = torch.zeros(self._pes, dtype=torch.int32, device=self._device)
        for first in firsts:
            rows, scales, ids, weights, _ = (_part(tensor, first, each) for tensor in cargo)
            batch = exchange.dispatch_send(
                rows, ids, weights, scales=scales, mask=_part(mask, first, each)
            )
            part = self._allocate(
                cargo, min(counts.capacity, batch.capacity) if len(firsts) > 1 else counts.capacity
            )
            exchange.dispatch_receive(batch, **part._asdict())
            arrived += batch.counts
            sizes = batch.counts.tolist() if len(firsts) > 1 else None
            rounds.append(Round(exchange.save_routing(batch), sizes))
            if sizes is not None:
                part = Cargo(*(_part(tensor, 0, sum(sizes)) for tensor in part))
                part.sources.add_(first)  # type: ignore[union-attr]
            parts.append(part)
        exchange.check()
        joined: Any = (
            None if column[0] is None else _by_source(list(column), rounds)
            for column in zip(*parts, strict=True)
        )
        received = Cargo(*joined)

        prefixes = arrived.new_zeros(self._pes, self._pes)
        prefixes[:, exchange.pe.rank] = arrived.cumsum(0)
        handle = Handle((prefixes, None, None, received.sources, mask, None))
        handle.shape, handle.counts, handle.rounds, handle.mask = shape, counts, rounds, mask
        if received.ids is None or received.weights is None or cargo.ids is None:
            return received, handle
        local = exchange.local_experts
        ids = received.ids - local.start
        elsewhere = (ids < 0) | (ids >= len(local))
        return received._replace(
            ids=ids.masked_fill_(elsewhere, -1).to(cargo.ids.dtype),
            weights=received.weights.masked_fill_(elsewhere, 0),
        ), handle

    @staticmethod
    def _allocate(like: Cargo, rows: int) -> Cargo:
        def empty(tensor: torch.Tensor | None, dtype: torch.dtype | None = None) -> Any:
            return None if tensor is None else tensor.new_empty(rows, tensor.size(1), dtype=dtype)

        return Cargo(
            empty(like.rows),
            empty(like.scales),
            empty(like.ids, torch.int32),
            empty(like.weights),
            like.rows.new_empty(rows, dtype=torch.int32),
        )

    def combine(
        self, x: torch.Tensor, handle: Handle, topk_weights: torch.Tensor | None, workgroups: int
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        shape, tokens, rows = handle.shape, len(handle.mask), handle.counts.capacity
        check_tensor("x", x, self._device, (torch.bfloat16,), (rows, None))
        sums = None
        if topk_weights is not None:
            check_tensor(
                "topk_weights", topk_weights, self._device, (torch.float32,), (rows, shape.top_k)
            )
            sums = topk_weights.new_empty(tokens, shape.top_k)
        exchange = self.pool.get(dataclasses.replace(shape, hidden=x.size(1))).exchange
        exchange.limit_workgroups(workgroups)
        out, first = x.new_empty(tokens, x.size(1)), 0
        for (routing, _), results, weights in zip(
            handle.rounds,
            _by_round(x, handle.rounds),
            _by_round(topk_weights, handle.rounds),
            strict=True,
        ):
            exchange.combine(
                exchange.resume(routing),
                _part(out, first, routing.tokens),
                results=results,
                result_weights=weights,
                weight_sums=_part(sums, first, routing.tokens),
            )
            first += routing.tokens
        exchange.check()
        return out, sums
