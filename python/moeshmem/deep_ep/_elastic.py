"""The work of DeepEP v2's dispatch and combine, once their arguments are checked."""

from typing import Any, NamedTuple

import torch

from .. import _abi
from .._library import calls, check
from ..pe import PE
from ._options import round_up
from ._shapes import (
    MAP_HEADER,
    Sizes,
    address,
    check_same_batch,
    new_routings,
    pointer_to,
    routing_in,
)

Tensor = torch.Tensor | None


class EPHandle:
    """Where a dispatch's tokens went. The names are DeepEP's, and the tensors are int32."""

    token_metadata_at_forward = channel_linked_list = None

    do_expand: bool
    num_experts: int
    expert_alignment: int
    num_max_tokens_per_rank: int
    num_sms: int
    topk_idx: torch.Tensor
    num_recv_tokens: int
    num_expanded_tokens: int
    """These two are the worst cases unless the dispatch waited for the host."""
    num_recv_tokens_per_expert_list: list[int]
    """Each count is rounded up to the alignment. It is empty unless the dispatch waited."""
    recv_src_metadata: torch.Tensor
    """[tokens, 2 + top-k]: source * max tokens + token, source * top-k + the last local choice,
    and then each choice's row or -1."""
    dst_buffer_slot_idx: torch.Tensor
    """This is for the library alone."""

    _pe: PE
    _sizes: Sizes
    _ids: torch.Tensor
    _map: torch.Tensor
    _totals: torch.Tensor
    _routing: Any
    _memory: torch.Tensor

    # The rest are worked out when asked for, as an eager call pays for each view.

    @property
    def psum_num_recv_tokens_per_scaleup_rank(self) -> torch.Tensor:
        return self._totals[: self._pe.size]

    @property
    def num_unaligned_recv_tokens_per_expert(self) -> torch.Tensor:
        return self._by_expert(0)

    @property
    def psum_num_recv_tokens_per_expert(self) -> torch.Tensor:
        """Expanded, each expert's aligned start plus its count. Flat, that end is aligned too."""
        return self._by_expert(1 if self.do_expand else 2)

    def _by_expert(self, array: int) -> torch.Tensor:
        local = self.num_experts // self._pe.size
        return self._totals.narrow(0, self._pe.size + array * local, local)


class Dispatch(NamedTuple):
    shape: int
    rows: torch.Tensor
    scales: Tensor
    ids: torch.Tensor
    weights: Tensor
    load: Tensor
    tag: int
    handle: EPHandle
    cached: bool
    counts_on_host: bool
    zero_padding: bool
    column_major: bool
    copies_ids: bool


def send(call: Dispatch) -> Any:
    """Queues the exchange of rows, and returns the batch."""
    handle, batch = call.handle, _abi.Batch(_abi.Batch.SIZE)
    if call.cached:
        check_same_batch(call.shape, handle._pe._stream(), handle._routing)
    ids = call.ids
    tokens = _abi.Tokens(
        _abi.Tokens.SIZE,
        count=len(ids),
        rows=call.rows.data_ptr(),
        scales=address(call.scales),
        ids=ids.data_ptr(),
        wide_ids=ids.dtype == torch.int64,
        weights=address(call.weights),
        load=address(call.load),
        tag=call.tag,
    )
    check(calls.dispatch(call.shape, handle._pe._stream(), tokens, batch))
    return batch


def _count(call: Dispatch, batch: Any) -> None:
    """Gives a new handle its sizes, and the tensors that `arrange` fills."""
    handle, like = call.handle, call.rows
    pes, alignment, top_k = handle._pe.size, handle.expert_alignment, handle._sizes.top_k
    local = handle.num_experts // pes
    handle._totals = like.new_empty(pes + 3 * local, dtype=torch.int32)
    if call.counts_on_host:
        counting = _abi.Arrangement(
            _abi.Arrangement.SIZE, totals=handle._totals.data_ptr(), alignment=alignment
        )
        check(calls.arrange(call.shape, handle._pe._stream(), batch, counting))
        totals = handle._totals.tolist()
        tokens, rows = totals[pes - 1], totals[-1]
        counts = [round_up(count, alignment) for count in totals[pes : pes + local]]
    else:
        tokens, counts = pes * handle.num_max_tokens_per_rank, []
        rows = round_up(tokens * min(top_k, local) + (alignment - 1) * local, alignment)
    handle.num_recv_tokens, handle.num_expanded_tokens = tokens, rows
    handle.num_recv_tokens_per_expert_list = counts
    handle._map = like.new_empty((tokens, MAP_HEADER + top_k), dtype=torch.int32)
    handle.recv_src_metadata = handle._map
    handle.dst_buffer_slot_idx = handle._memory = new_routings(call.shape, len(like), 1, like)
    handle._routing = routing_in(handle._memory)
    # The caller may reuse its own ids, so a later dispatch from the handle follows this copy.
    handle._ids = like.new_empty(call.ids.shape, dtype=torch.int64)
    if call.copies_ids:
        handle.topk_idx = handle._ids


def arrange(call: Dispatch, batch: Any) -> tuple[torch.Tensor, Tensor, Tensor, Tensor]:
    """Returns the received rows, scales, ids and weights, in new tensors."""
    handle, like = call.handle, call.rows
    if not call.cached:
        _count(call, batch)
    expands, top_k = handle.do_expand, handle._sizes.top_k
    capacity = handle.num_expanded_tokens if expands else handle.num_recv_tokens
    rows, scales, ids, weights = like.new_empty((capacity, like.size(1))), None, None, None
    if call.scales is not None and call.column_major:
        scales = call.scales.new_empty((call.scales.size(1), round_up(capacity, 4))).T[:capacity]
    elif call.scales is not None:
        scales = call.scales.new_empty((capacity, call.scales.size(1)))
    if not expands:
        ids = like.new_empty((capacity, top_k), dtype=torch.int64)
    if call.weights is not None:
        weights = call.weights.new_empty(capacity if expands else (capacity, top_k))
    arrangement = _abi.Arrangement(
        _abi.Arrangement.SIZE,
        capacity,
        rows.data_ptr(),
        address(scales),
        address(ids),
        address(weights),
        handle._map.data_ptr(),
        handle.num_recv_tokens,
        0 if call.cached else handle._totals.data_ptr(),
        pointer_to(None if call.cached else handle._routing),
        call.ids.data_ptr(),
        call.ids.dtype == torch.int64,
        expands,
        handle.expert_alignment,
        call.zero_padding,
        call.column_major,
        handle.num_max_tokens_per_rank,
        0 if call.cached else handle._ids.data_ptr(),
    )
    check(calls.arrange(call.shape, handle._pe._stream(), batch, arrangement))
    return rows, scales, ids, weights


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


def combine(call: Combine) -> None:
    handle, batch = call.handle, _abi.Batch(_abi.Batch.SIZE)
    stream, biases = handle._pe._stream(), [*map(address, call.biases), 0, 0]
    check(calls.resume(call.shape, stream, handle._routing, 0, batch))
    results = _abi.Results(
        _abi.Results.SIZE,
        len(call.results),
        call.results.data_ptr(),
        call.weights is not None,
        address(call.weights),
    )
    if handle.do_expand:
        results.map, results.map_tokens = handle._map.data_ptr(), handle.num_recv_tokens
    output = _abi.Output(
        _abi.Output.SIZE,
        call.out.data_ptr(),
        weight_sums=address(call.weight_sums),
        bias=biases[0],
        second_bias=biases[1],
        float32_output=call.out.dtype == torch.float32,
    )
    check(calls.combine(call.shape, stream, batch, results, output))
