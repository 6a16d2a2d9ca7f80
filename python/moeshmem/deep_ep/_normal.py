"""DeepEP's normal mode, which is the external layout routed by a mask.

DeepEP takes any number of tokens through a buffer of fixed size. Here a batch goes in as many
rounds as the rank with the most tokens needs, and the ranks first tell each other their counts.
"""

import zlib
from typing import Any, NamedTuple

import torch

from .. import _abi
from .._library import calls, check
from .._tensors import bytes_in_row, check_tensor
from ..batch import Batch
from ..errors import ArgumentError, HeapFullError
from ..pe import PE
from ._counter import ROUNDS, Counter, Counts
from ._options import Rows, round_up, terms
from ._shapes import (
    MAP_HEADER,
    MOST_HIDDEN,
    Shapes,
    Sizes,
    address,
    check_same_batch,
    largest_room,
    new_routings,
    pointer_to,
    routing_in,
)
from .config import NVL_HIDDEN


class Metadata(NamedTuple):
    """Tensors with a row for each token."""

    rows: torch.Tensor
    scales: torch.Tensor | None = None
    ids: torch.Tensor | None = None
    weights: torch.Tensor | None = None
    sources: torch.Tensor | None = None


class Dispatch(NamedTuple):
    """A dispatch's arguments, once checked."""

    metadata: Metadata
    mask: torch.Tensor
    sizes: Sizes
    """Its `max_tokens` are those of a round."""

    def describe(self) -> str:
        """Describes what all ranks must agree on, since the exchange compares only byte counts."""
        rows, scales, ids, _, _ = self.metadata
        text = f"{rows.size(1)} of {rows.dtype}"
        if scales is not None:
            text += f" with scales of {scales.size(1)} {scales.dtype}"
        top_k = "no ids" if ids is None else f"top-{ids.size(1)}"
        return f"rows of {text} to {self.sizes.experts} experts, with {top_k}"


class Handle(NamedTuple):
    """DeepEP's six tensors. They hold all that a combine needs, so each can be stored apart."""

    prefixes: torch.Tensor
    routings: torch.Tensor
    """A row for each round."""
    numbers: torch.Tensor
    """On the host: the experts, top-k, the tokens of a round, and then the `Counts`."""
    sources: torch.Tensor
    mask: torch.Tensor
    unused: torch.Tensor


Unpacked = tuple[Handle, Sizes, Counts]


def unpack(handle: Any, device: torch.device, pes: int) -> Unpacked:
    try:
        handle = Handle(*handle)
        experts, top_k, step, max_tokens, capacity, *rows = handle.numbers.tolist()
    except (AttributeError, TypeError, ValueError):
        raise ArgumentError(
            f"handle is {type(handle).__name__}: give the one from dispatch"
        ) from None
    rounds = [rows[first : first + pes] for first in range(0, len(rows), pes)]
    check_tensor("handle[1]", handle.routings, device, (torch.int32,), (len(rounds) or 1, None))
    check_tensor("handle[4]", handle.mask, device, (torch.bool,), (None, pes))
    return handle, Sizes(experts, top_k, step), Counts(max_tokens, capacity, rounds)


def layout(ids: torch.Tensor, experts: int, pes: int) -> tuple[torch.Tensor, ...]:
    """The tokens for each rank and for each expert, and which ranks each token goes to."""
    # Padding lands in an extra column. So does a bad id, which the dispatch then reports.
    ids = ids.long().masked_fill((ids < 0) | (ids >= experts), experts)
    mask = ids.new_zeros((len(ids), pes + 1), dtype=torch.bool)
    mask = mask.scatter_(1, ids // (experts // pes), True)[:, :pes].contiguous()
    loads = ids.new_zeros(experts + 1, dtype=torch.int32)
    loads.scatter_add_(0, ids.flatten(), loads.new_ones(ids.numel()))
    return mask.sum(0, dtype=torch.int32), loads[:experts], mask


def _saved(memory: torch.Tensor, tokens: int, tag: int = 0) -> Any:
    routing = routing_in(memory)
    routing.count, routing.by_mask, routing.tag = tokens, True, tag
    return routing


def _part(tensor: torch.Tensor | None, first: int, count: int) -> Any:
    return None if tensor is None else tensor[first : first + count].contiguous()


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """`contiguous` leaves the stride of a short dimension, which a view as bytes then refuses."""
    return tensor.clone(memory_format=torch.contiguous_format)


def _padded(tensor: torch.Tensor, columns: int) -> torch.Tensor:
    missing = columns - tensor.size(1)
    return torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor


def _by_source(parts: list[torch.Tensor], rounds: list[list[int]]) -> torch.Tensor:
    """Joins the rounds' rows, so that they come by source and then by token."""
    if len(parts) == 1:
        return parts[0]
    segments = [torch.split(part, rows) for part, rows in zip(parts, rounds, strict=True)]
    ordered = [segment for source in zip(*segments, strict=True) for segment in source]
    # They are joined as bytes, since torch.cat lacks some dtypes.
    return torch.cat([segment.view(torch.uint8) for segment in ordered]).view(parts[0].dtype)


def _by_round(whole: torch.Tensor | None, rounds: list[list[int]]) -> list[Any]:
    """Undoes _by_source."""
    if whole is None or not rounds:
        return [None if whole is None else whole.contiguous()] * max(len(rounds), 1)
    segments = torch.split(whole, [size for source in zip(*rounds, strict=True) for size in source])
    return [torch.cat(segments[number :: len(rounds)]) for number in range(len(rounds))]


class Normal:
    def __init__(self, pe: PE, max_bytes: int) -> None:
        self.counter = Counter(pe)
        self._pe, self._device, self._max_bytes = pe, pe.device, max_bytes
        room = largest_room(pe, NVL_HIDDEN, max_bytes)
        self._opened = Shapes(pe, room, sum_on_machine=True) if room.max_tokens else None
        self._no_loads = torch.zeros(pe.size, dtype=torch.int32, device=pe.device)

    @property
    def _shapes(self) -> Shapes:
        if self._opened is None:
            raise HeapFullError(
                f"num_nvl_bytes is {self._max_bytes}, which holds no token: use"
                " Config.get_nvl_buffer_size_hint"
            )
        return self._opened

    def metadata(self, x: Rows, topk_idx: Any, topk_weights: Any) -> Metadata:
        device = self._device
        rows, scales = x if isinstance(x, tuple) and len(x) == 2 else (x, None)
        tokens = len(check_tensor("x", rows, device, None, (None, None)))
        if bytes_in_row(rows) % 16:
            raise ArgumentError(f"x has {bytes_in_row(rows)} bytes in a row: give a multiple of 16")
        if scales is not None:
            scales = check_tensor("the scales in x", scales, device, None, None)
            scales = scales[:, None] if scales.dim() == 1 else scales
            check_tensor("the scales in x", scales, device, None, (tokens, None))
        if topk_idx is not None or topk_weights is not None:
            check_tensor("topk_idx", topk_idx, device, (torch.int64, torch.int32), (tokens, None))
            check_tensor("topk_weights", topk_weights, device, (torch.float32,), topk_idx.shape)
        return Metadata(rows, scales, topk_idx, topk_weights)

    def sizes(self, metadata: Metadata, experts: int) -> Sizes:
        """A round has as many tokens as fit, with a BF16 result for each element of a row."""
        top_k = 1 if metadata.ids is None else metadata.ids.size(1)
        row_bytes, scale_bytes = (
            bytes_in_row(metadata.rows),
            round_up(bytes_in_row(metadata.scales), 4),
        )
        hidden = min(round_up(metadata.rows.size(1), 8), MOST_HIDDEN)
        sizes = Sizes(experts, top_k, 1, row_bytes, scale_bytes, hidden)
        if not (step := self._shapes.most_tokens(sizes)):
            raise HeapFullError(
                f"num_nvl_bytes is {self._max_bytes}, which holds no row of {row_bytes} bytes: use"
                " Config.get_nvl_buffer_size_hint"
            )
        return sizes._replace(max_tokens=step)

    def refuse(self, call: str) -> None:
        """Takes the turn of a refused call that does not begin with an exchange of counts."""
        self._shapes.exchange._refuse(call, 0)

    def check_same_batch(self, handle: Any) -> None:
        handle, sizes, counts = unpack(handle, self._device, self._pe.size)
        saved = _saved(
            handle.routings.contiguous()[0],
            len(handle.mask[: sizes.max_tokens if counts.rounds else None]),
        )
        check_same_batch(self._shapes.get(sizes), self._pe._stream(), saved)

    def count(self, call: Dispatch, loads: torch.Tensor | None = None) -> tuple[Counts, list[int]]:
        """Waits for the host once, or once for every ROUNDS rounds."""
        text, step, no_loads = call.describe(), call.sizes.max_tokens, self._no_loads
        counts, arrivals = self.counter.count(
            text, call.mask, no_loads if loads is None else loads, step
        )
        for first in range(ROUNDS * step, counts.max_tokens, ROUNDS * step):
            more, _ = self.counter.count(text, call.mask[first:], no_loads, step)
            counts.rounds.extend(more.rounds)
        return counts, arrivals

    def dispatch(self, call: Dispatch, counts: Counts, workgroups: int) -> tuple[Metadata, Handle]:
        (rows, scales, ids, weights, _), mask, sizes = call
        pe, step = self._pe, sizes.max_tokens
        rounds = counts.rounds if counts.max_tokens > step else []
        try:
            self._shapes.limit_workgroups(workgroups)
            shape = self._shapes.get(sizes)
            if scales is not None and bytes_in_row(scales) != sizes.scale_bytes:
                scales = _padded(_dense(scales).view(torch.uint8), sizes.scale_bytes)
            # With the counts unknown there is one round, and more than it holds is refused.
            each = step if rounds else len(mask)
            routings = new_routings(shape, each, max(len(rounds), 1), rows)
            arrived = rows.new_zeros(pe.size, dtype=torch.int32)
        except Exception:
            self.refuse("dispatch")
            raise
        parts = []
        for number, capacity in enumerate([sum(each) for each in rounds] or [counts.capacity]):
            first = number * step
            given = [_part(tensor, first, each) for tensor in (rows, scales, ids, weights, mask)]
            tag = zlib.crc32(call.describe().encode(), first)
            parts.append(self._round(shape, sizes, given, tag, capacity, routings[number], arrived))
            if first:
                parts[-1].sources.add_(first)  # type: ignore[union-attr]
        joined: Any = (
            None if column[0] is None else _by_source(list(column), rounds)
            for column in zip(*parts, strict=True)
        )
        got = Metadata(*joined)
        like = call.metadata.scales
        if got.scales is not None and like is not None and bytes_in_row(like) != sizes.scale_bytes:
            got = got._replace(scales=_dense(got.scales[:, : bytes_in_row(like)]).view(like.dtype))
        if got.ids is not None and got.weights is not None and ids is not None:
            got = got._replace(
                ids=got.ids.to(ids.dtype), weights=got.weights.masked_fill_(got.ids < 0, 0)
            )
        prefixes = arrived.new_zeros(pe.size, pe.size)
        prefixes[:, pe.rank] = arrived.cumsum(0)
        numbers = [*sizes[:3], *counts[:2], *(count for each in rounds for count in each)]
        on_host = torch.tensor(numbers, device="cpu")
        assert got.sources is not None
        return got, Handle(prefixes, routings, on_host, got.sources, mask, prefixes[:0])

    def _round(
        self,
        shape: int,
        sizes: Sizes,
        given: list[Any],
        tag: int,
        capacity: int,
        routing: torch.Tensor,
        arrived: torch.Tensor,
    ) -> Metadata:
        rows, scales, ids, weights, mask = given
        stream, batch = self._pe._stream(), _abi.Batch(_abi.Batch.SIZE)
        tokens = _abi.Tokens(
            _abi.Tokens.SIZE,
            count=len(rows),
            rows=rows.data_ptr(),
            scales=address(scales),
            ids=address(ids),
            wide_ids=ids is not None and ids.dtype == torch.int64,
            weights=address(weights),
            mask=mask.data_ptr(),
            tag=tag,
        )
        check(calls.dispatch(shape, stream, tokens, batch))
        arrived += Batch(self._shapes.exchange._arrays, batch, 0, len(rows)).counts

        def like(tensor: torch.Tensor | None, dtype: torch.dtype | None = None) -> Any:
            return (
                None if tensor is None else tensor.new_empty(capacity, tensor.size(1), dtype=dtype)
            )

        got = like(rows), like(scales), like(ids, torch.int64), like(weights)
        entries = arrived.new_empty(capacity, MAP_HEADER + sizes.top_k)
        saved = routing_in(routing)
        pointers = *map(address, (*got, entries)), capacity, 0, pointer_to(saved)
        check(
            calls.arrange(
                shape, stream, batch, _abi.Arrangement(_abi.Arrangement.SIZE, capacity, *pointers)
            )
        )
        return Metadata(*got, _dense(entries[:, 0]))

    def check_combine(self, x: Any, handle: Any, topk_weights: Any, bias: Any) -> Unpacked:
        device = self._device
        handle, sizes, counts = unpack(handle, device, self._pe.size)
        if not check_tensor("x", x, device, (torch.bfloat16,), (counts.capacity, None)).size(1):
            raise ArgumentError("x has no columns: give the experts' results")
        if topk_weights is not None:
            size = (counts.capacity, sizes.top_k)
            check_tensor("topk_weights", topk_weights, device, (torch.float32,), size)
        for term in terms(bias):
            check_tensor("bias", term, device, (x.dtype,), (len(handle.mask), x.size(1)))
        return handle, sizes, counts

    def combine(
        self, x: torch.Tensor, checked: Unpacked, topk_weights: torch.Tensor | None, workgroups: int
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Results that are wider than a round has room for go a block of columns at a time."""
        handle, sizes, counts = checked
        self._shapes.limit_workgroups(workgroups)
        width = x.size(1)
        hidden = min(round_up(width, 8), MOST_HIDDEN)
        while (
            hidden > 8
            and self._shapes.most_tokens(sizes._replace(max_tokens=1, hidden=hidden))
            < sizes.max_tokens
        ):
            hidden = round_up(hidden // 2, 8)
        sizes = sizes._replace(hidden=hidden)
        blocks = [
            self._combine(
                block, None if number else topk_weights, handle, sizes, counts.rounds, width
            )
            for number, block in enumerate(torch.split(x, hidden, 1))
        ]
        if width == hidden:
            return blocks[0]
        return torch.cat([out for out, _ in blocks], 1)[:, :width].contiguous(), blocks[0][1]

    def _combine(
        self,
        x: torch.Tensor,
        topk_weights: torch.Tensor | None,
        handle: Handle,
        sizes: Sizes,
        rounds: list[list[int]],
        tag: int,
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        tokens, stream, batch = len(handle.mask), self._pe._stream(), _abi.Batch(_abi.Batch.SIZE)
        try:
            shape, each = self._shapes.get(sizes), sizes.max_tokens if rounds else tokens
            out, sums = x.new_empty(tokens, sizes.hidden), None
            if topk_weights is not None:
                sums = topk_weights.new_empty(tokens, sizes.top_k)
            parts = _by_round(_padded(x, sizes.hidden), rounds), _by_round(topk_weights, rounds)
            routings = handle.routings.contiguous()
        except Exception:
            self.refuse("resume")
            raise
        for number, (routing, rows, weights) in enumerate(zip(routings, *parts, strict=True)):
            part = _part(out, number * each, each)
            check(calls.resume(shape, stream, _saved(routing, len(part), tag), 0, batch))
            results = _abi.Results(
                _abi.Results.SIZE, len(rows), rows.data_ptr(), weights is not None, address(weights)
            )
            output = _abi.Output(
                _abi.Output.SIZE,
                part.data_ptr(),
                weight_sums=address(_part(sums, number * each, each)),
            )
            check(calls.combine(shape, stream, batch, results, output))
        return out, sums
