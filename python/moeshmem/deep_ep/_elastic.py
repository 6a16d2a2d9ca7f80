"""The work of DeepEP v2's dispatch and combine."""

import ctypes
import functools
import struct
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import _abi
from .._library import calls, check, fetch
from ._options import round_up
from ._shapes import MAP_HEADER, Shapes, Sizes, address, check_same_batch

Tensor = torch.Tensor | None

# Packing a structure takes a third of the time of its constructor.
_pack_tokens = struct.Struct("8q").pack_into
_pack_arrangement = struct.Struct("18q").pack_into


class EPHandle:
    """Where a dispatch's tokens went. The names are DeepEP's, and the tensors are int32."""

    token_metadata_at_forward = channel_linked_list = None

    def __init__(self, plan: "Plan", tokens: int, rows: int, counts: list[int]) -> None:
        # These two are the worst cases unless the dispatch waited for the host.
        self.num_recv_tokens, self.num_expanded_tokens = tokens, rows
        # Each count is rounded up to the alignment. There are none unless the dispatch waited.
        self.num_recv_tokens_per_expert_list = counts
        options = plan.options
        self.num_experts, self.num_max_tokens_per_rank = options.experts, options.max_tokens
        self.do_expand, self.expert_alignment = options.expands, options.alignment
        self.num_sms, self._plan = options.workgroups, plan
        # An eager call pays for each tensor, so there is one, and views are made when asked for.
        self._memory = plan.new_int32(plan.map_at + tokens * plan.map_width)
        self._start = start = self._memory.data_ptr()
        self._routing = _abi.Routing(
            _abi.Routing.SIZE, start + 4 * plan.routing_at, 4 * (plan.map_at - plan.routing_at)
        )

    @functools.cached_property
    def topk_idx(self) -> torch.Tensor:
        return self._ids

    @functools.cached_property
    def recv_src_metadata(self) -> torch.Tensor:
        """[tokens, 2 + top-k]: source * max tokens + token, source * top-k + the last local
        choice, and then each choice's row or -1."""
        return self._map

    @property
    def dst_buffer_slot_idx(self) -> torch.Tensor:
        """This is for the library alone."""
        return self._memory[None, self._plan.routing_at : self._plan.map_at]

    @property
    def psum_num_recv_tokens_per_scaleup_rank(self) -> torch.Tensor:
        return self._memory[: self._plan.pe.size]

    @property
    def num_unaligned_recv_tokens_per_expert(self) -> torch.Tensor:
        return self._by_expert(0)

    @property
    def psum_num_recv_tokens_per_expert(self) -> torch.Tensor:
        """Expanded, each expert's aligned start plus its count. Flat, that end is aligned too."""
        return self._by_expert(1 if self.do_expand else 2)

    def _by_expert(self, array: int) -> torch.Tensor:
        plan = self._plan
        return self._memory.narrow(0, plan.pe.size + array * plan.local, plan.local)

    @functools.cached_property
    def _ids(self) -> torch.Tensor:
        """The caller may reuse its own ids, so a dispatch from the handle follows this copy."""
        tokens, top_k = self._plan.tokens, self._plan.top_k
        words = self._memory.narrow(0, self._plan.ids_at, 2 * tokens * top_k)
        return words.view(torch.int64).view(tokens, top_k)

    @property
    def _map(self) -> torch.Tensor:
        return self._memory[self._plan.map_at :].view(-1, self._plan.map_width)


class Options(NamedTuple):
    """A dispatch's arguments that are not tensors or events."""

    experts: int
    max_tokens: int
    alignment: int
    workgroups: int
    expands: bool
    zero_padding: bool
    column_major: bool
    counts_on_host: bool


def _allocator(like: torch.Tensor, dtype: torch.dtype | None = None) -> Callable[..., torch.Tensor]:
    """It is quicker than a call that names a dtype, and does not keep `like` alive."""
    return like.new_empty(0, dtype=dtype).new_empty


class Plan:
    """What follows from a dispatch's checked options, shapes and dtypes. Later calls reuse it."""

    def __init__(
        self,
        shapes: Shapes,
        sizes: Sizes,
        options: Options,
        rows: torch.Tensor,
        scales: Tensor,
        ids: torch.Tensor,
        weighted: bool,
    ) -> None:
        self._exchange, self.shape = shapes.exchange, shapes.get(sizes)
        self.pe, self.options, self.hidden = shapes.exchange.pe, options, sizes.hidden
        (self.tokens, self._width), self.top_k = rows.shape, sizes.top_k
        self._scale_width, self._wide_ids = sizes.scale_bytes // 4, ids.dtype == torch.int64
        # The exchange compares only sizes, so the types travel in its tag.
        self._tag = zlib.crc32(repr((rows.dtype, getattr(scales, "dtype", None))).encode())

        self.new_int32, self._new_rows = _allocator(rows, torch.int32), _allocator(rows)
        self._new_scales = None if scales is None else _allocator(scales)
        self._new_ids = None if options.expands else _allocator(rows, torch.int64)
        self._new_weights = _allocator(rows, torch.float32) if weighted else None

        self.local = local = options.experts // self.pe.size
        self._most_tokens = most = self.pe.size * options.max_tokens
        padding = (options.alignment - 1) * local
        self._most_rows = round_up(most * min(self.top_k, local) + padding, options.alignment)

        # A handle's words are the totals, ids, routing and map, each aligned to 16 bytes.
        self._totals, self.map_width = self.pe.size + 3 * local, MAP_HEADER + self.top_k
        self.ids_at = round_up(self._totals, 4)
        self.routing_at = self.ids_at + round_up(2 * self.tokens * self.top_k, 4)
        routing_bytes = fetch(calls.routing_bytes, self.shape, self.tokens)
        self.map_at = self.routing_at + round_up(routing_bytes, 16) // 4

    def send(
        self,
        stream: int,
        rows: torch.Tensor,
        scales: Tensor,
        ids: torch.Tensor,
        weights: Tensor,
        load: Tensor,
        cached: EPHandle | None,
    ) -> tuple[Any, torch.Tensor]:
        """Queues the exchange of rows. It returns the batch, and the ids for `arrange`."""
        try:
            rows, ids = rows.contiguous(), ids.contiguous()
            scales = None if scales is None else scales.contiguous()
            weights = None if weights is None else weights.contiguous()
        except Exception:
            self._exchange._refuse("dispatch" if cached is None else "resume", 0)
            raise
        if cached is not None:
            check_same_batch(self.shape, stream, cached._routing)
        tokens, batch = _abi.Tokens(), _abi.Batch()
        batch.size = _abi.Batch.SIZE
        _pack_tokens(
            tokens,
            0,
            _abi.Tokens.SIZE,
            self.tokens,
            0,
            rows.data_ptr(),
            0 if scales is None else scales.data_ptr(),
            ids.data_ptr(),
            self._wide_ids,
            0 if weights is None else weights.data_ptr(),
        )
        tokens.tag = self._tag
        if load is not None:
            tokens.load = load.data_ptr()
        if status := calls.dispatch(self.shape, stream, tokens, batch):
            check(status)
        return batch, ids

    def _count(self, stream: int, batch: Any) -> EPHandle:
        """Waits for the host, and makes a handle with the exact sizes."""
        pes, alignment, memory = self.pe.size, self.options.alignment, self.new_int32(self._totals)
        counting = _abi.Arrangement(
            _abi.Arrangement.SIZE, totals=memory.data_ptr(), alignment=alignment
        )
        check(calls.arrange(self.shape, stream, batch, counting))
        totals = memory.tolist()
        counts = [round_up(count, alignment) for count in totals[pes : pes + self.local]]
        return EPHandle(self, totals[pes - 1], totals[-1], counts)

    def arrange(
        self,
        stream: int,
        batch: Any,
        sent_ids: torch.Tensor,
        cached: EPHandle | None,
        own_ids: Tensor,
    ) -> tuple[Any, Tensor, Tensor, EPHandle]:
        """Returns the received rows or (rows, scales), ids and weights, all new, and the handle.

        A new handle's `topk_idx` is `own_ids`, or else a copy of the ids.
        """
        _, max_tokens, alignment, _, expands, zero_padding, column_major, waits = self.options
        if cached is not None:
            handle, totals, routing, saved_ids = cached, 0, 0, 0
        else:
            if waits:
                handle = self._count(stream, batch)
            else:
                handle = EPHandle(self, self._most_tokens, self._most_rows, [])
            if own_ids is not None:
                handle.topk_idx = own_ids
            totals, routing = handle._start, ctypes.addressof(handle._routing)
            saved_ids = handle._start + 4 * self.ids_at
        capacity = handle.num_expanded_tokens if expands else handle.num_recv_tokens
        rows, scales, ids, weights = self._new_rows(capacity, self._width), None, None, None
        if self._new_scales and column_major:
            scales = self._new_scales(self._scale_width, round_up(capacity, 4)).T[:capacity]
        elif self._new_scales:
            scales = self._new_scales(capacity, self._scale_width)
        if self._new_ids:
            ids = self._new_ids(capacity, self.top_k)
        if self._new_weights:
            size = (capacity,) if expands else (capacity, self.top_k)
            weights = self._new_weights(*size)
        arrangement = _abi.Arrangement()
        _pack_arrangement(
            arrangement,
            0,
            _abi.Arrangement.SIZE,
            capacity,
            rows.data_ptr(),
            0 if scales is None else scales.data_ptr(),
            0 if ids is None else ids.data_ptr(),
            0 if weights is None else weights.data_ptr(),
            handle._start + 4 * self.map_at,
            handle.num_recv_tokens,
            totals,
            routing,
            sent_ids.data_ptr(),
            self._wide_ids,
            expands,
            alignment,
            zero_padding,
            column_major,
            max_tokens,
            saved_ids,
        )
        if status := calls.arrange(self.shape, stream, batch, arrangement):
            check(status)
        return rows if scales is None else (rows, scales), ids, weights, handle


class Combine(NamedTuple):
    shape: int
    handle: EPHandle
    results: torch.Tensor
    weights: Tensor
    biases: list[torch.Tensor]
    out: torch.Tensor
    weight_sums: Tensor


def local_weights(handle: EPHandle, weights: torch.Tensor) -> torch.Tensor:
    """Gives each received token the weights of its local choices, and 0 for the others."""
    rows = handle._map[:, MAP_HEADER:]
    if not len(weights):
        return weights.new_zeros(rows.shape)
    # The map's entries past the received tokens are not set.
    index = rows.clamp(0, len(weights) - 1).long()
    return (weights[index] if handle.do_expand else weights.gather(0, index)).masked_fill(
        rows < 0, 0
    )


def combine(stream: int, call: Combine) -> None:
    handle, batch = call.handle, _abi.Batch(_abi.Batch.SIZE)
    biases = [*map(address, call.biases), 0, 0]
    check(calls.resume(call.shape, stream, handle._routing, 0, batch))
    results = _abi.Results(
        _abi.Results.SIZE,
        len(call.results),
        call.results.data_ptr(),
        call.weights is not None,
        address(call.weights),
    )
    if handle.do_expand:
        results.map = handle._start + 4 * handle._plan.map_at
        results.map_tokens = handle.num_recv_tokens
    output = _abi.Output(
        _abi.Output.SIZE,
        call.out.data_ptr(),
        weight_sums=address(call.weight_sums),
        bias=biases[0],
        second_bias=biases[1],
        float32_output=call.out.dtype == torch.float32,
    )
    check(calls.combine(call.shape, stream, batch, results, output))
