"""MoRI's dispatch and combine. The names and order of the arguments are MoRI's."""

import dataclasses
import sys

import torch

from .. import _abi
from .._compiler import untraced
from .._library import calls, check
from .._tensors import address, bytes_in_row, capturing
from ..batch import Batch
from ..errors import ArgumentError, MismatchError, OutOfOrderError, UnsupportedError
from ..exchange import Exchange
from . import _job
from ._config import (
    EpDispatchCombineConfig,
    EpDispatchCombineKernelType,
    shared_settings,
    widest_shape,
)

__all__ = ["EpDispatchCombineConfig", "EpDispatchCombineKernelType", "EpDispatchCombineOp"]

Received = tuple[torch.Tensor, torch.Tensor, torch.Tensor | None, torch.Tensor, torch.Tensor]

# The stages of a batch, and the call that ends each. One that fails is idle again.
_NEXT = {
    "idle": "dispatch",
    "rows sent": "dispatch_recv",
    "rows received": "combine",
    "results sent": "combine_recv",
    "combined": "dispatch",
}


def _refuse_options(options: dict[str, object]) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, int) and value == 0):
            raise UnsupportedError(f"moeshmem's EpDispatchCombineOp lacks {name}: turn it off")


@untraced
class EpDispatchCombineOp:
    """MoRI's op, with one batch in flight. Making it is collective, and allocates its memory.

    The first dispatch fixes the size of a row, waits for the host, and cannot be captured. Later
    calls only queue kernels. The tensors that a call returns last until the next such call.
    A kernel that gives up fails its stream. The sizes of MoRI's launches have no effect.
    """

    local_expert_count: torch.Tensor
    """[num_experts_per_rank] in int32: the tokens of each, after `call_local_expert_count`."""

    def __init__(self, config: EpDispatchCombineConfig) -> None:
        job = _job.current()
        try:
            self._widest = widest_shape(config, job.rank, job.size, job.machines)
            heap_bytes = job.heap_bytes(self._widest)
        except Exception:
            job.refuse()
            raise
        # Under MoRI's name, messages are for an engine's operator, as those of DeepEP's are.
        if sys.modules.get("mori.ops") is sys.modules[__name__]:
            check(calls.set_language(_abi.LANGUAGE["deep_ep"]))
        self.config = config
        self._pe = job.open(shared_settings(config, job.machines), heap_bytes)
        self._in_halves = config.kernel_type is EpDispatchCombineKernelType.AsyncLL
        self._exchange: Exchange | None = None
        self._batch: Batch | None = None
        self._stage, self._counts_experts = "idle", False
        device, shape = self._pe.device, self._widest
        # SGLang reads outputs on another stream than the call's, so they are never freed.
        with torch.inference_mode(False):
            self._out = torch.zeros(
                shape.max_tokens, shape.hidden, dtype=torch.bfloat16, device=device
            )
            self._total = torch.zeros(1, dtype=torch.int32, device=device)
            self.local_expert_count = self._total.new_zeros(config.num_experts_per_rank)

    def max_num_tokens_to_recv(self) -> int:
        """The rows in a dispatch's tensors, used or not."""
        return self._pe.size * self._widest.max_tokens

    def dispatch(
        self,
        input: torch.Tensor,
        weights: torch.Tensor | None,
        scales: torch.Tensor | None,
        indices: torch.Tensor,
        block_num: int = -1,
        rdma_block_num: int = -1,
        warp_per_block: int = -1,
        call_local_expert_count: bool = False,
        **others: object,
    ) -> Received:
        """Returns the rows, weights, scales and global ids that arrive, and [1] with their number.

        `input` is [tokens, any] and `scales` [tokens, scale_dim], of any dtypes. `indices` and the
        FP32 `weights` are [tokens, num_experts_per_token]. A token arrives once on each rank that
        has one of its experts, and the used rows come first.
        """
        count = call_local_expert_count
        return self._dispatch("dispatch", input, weights, scales, indices, count, others)

    def dispatch_send(
        self,
        input: torch.Tensor,
        weights: torch.Tensor | None,
        scales: torch.Tensor | None,
        indices: torch.Tensor,
        block_num: int = -1,
        warp_per_block: int = -1,
        call_local_expert_count: bool = False,
        **others: object,
    ) -> Received:
        """As `dispatch`, but under `AsyncLL` the tensors are not ready until `dispatch_recv`."""
        call, count = "dispatch_send" if self._in_halves else "dispatch", call_local_expert_count
        return self._dispatch(call, input, weights, scales, indices, count, others)

    def dispatch_recv(
        self, block_num: int = -1, warp_per_block: int = -1, call_local_expert_count: bool = False
    ) -> None:
        """Finishes the dispatch, if that is not yet done."""
        exchange, batch = self._in_flight("dispatch_recv", "rows sent", "rows received")
        if self._stage == "rows sent":
            self._stage = "idle"
            exchange.dispatch_receive(batch)
        self._count(exchange, batch, call_local_expert_count or self._counts_experts)

    def combine(
        self,
        input: torch.Tensor,
        weights: None,
        indices: torch.Tensor,
        block_num: int = -1,
        rdma_block_num: int = -1,
        warp_per_block: int = -1,
        use_external_inp_buf: int = -1,
        call_reset: bool = False,
        **others: object,
    ) -> tuple[torch.Tensor, None]:
        """Returns each token's unweighted sum, in the first of `max_num_inp_token_per_rank` rows.

        `input` is [rows, hidden_dim] in BF16, and may end after the last row that the dispatch
        used. The dispatch's routing is kept, so `indices` is not read.
        """
        if not use_external_inp_buf:
            others["use_external_inp_buf=0"] = True
        return self._combine("combine", input, weights, others)

    def combine_send(
        self,
        input: torch.Tensor,
        weights: None,
        indices: torch.Tensor,
        block_num: int = -1,
        warp_per_block: int = -1,
        **others: object,
    ) -> tuple[torch.Tensor, None]:
        """As `combine`, but under `AsyncLL` the sums are not ready until `combine_recv`."""
        call = "combine_send" if self._in_halves else "combine"
        return self._combine(call, input, weights, others)

    def combine_recv(self, block_num: int = -1, warp_per_block: int = -1) -> None:
        """Finishes the combine, if that is not yet done."""
        exchange, batch = self._in_flight("combine_recv", "results sent", "combined")
        if self._stage == "results sent":
            self._stage = "combined"
            exchange.combine_receive(batch, self._out[: batch.tokens])

    def _in_flight(self, call: str, *stages: str) -> tuple[Exchange, Batch]:
        if self._exchange is None or self._batch is None or self._stage not in stages:
            raise OutOfOrderError(f"{call} is out of order: call {_NEXT[self._stage]} first")
        return self._exchange, self._batch

    def _check_tokens(
        self,
        rows: torch.Tensor,
        weights: torch.Tensor | None,
        scales: torch.Tensor | None,
        indices: torch.Tensor,
    ) -> None:
        device, widest = self._pe.device, self._widest
        address("input", rows, device, None, (None, None))
        if (tokens := len(rows)) > widest.max_tokens:
            raise ArgumentError(
                f"input has {tokens} tokens and max_num_inp_token_per_rank is {widest.max_tokens}:"
                " raise that, or send fewer"
            )
        address("indices", indices, device, (torch.int32, torch.int64), (tokens, widest.top_k))
        if weights is not None:
            address("weights", weights, device, (torch.float32,), (tokens, widest.top_k))
        if scales is not None:
            address("scales", scales, device, None, (tokens, None))
            if (found := bytes_in_row(scales)) != widest.scale_bytes:
                raise ArgumentError(
                    f"scales has {found} bytes in a row, and scale_dim * scale_type_size is"
                    f" {widest.scale_bytes}: make them equal"
                )
        # The library pads other rows, and callers take the received ones to be contiguous.
        if (found := bytes_in_row(rows)) % 16 or not 0 < found <= widest.row_bytes:
            raise ArgumentError(
                f"input has {found} bytes in a row: give a multiple of 16, up to the"
                f" {widest.row_bytes} of hidden_dim * max_token_type_size"
            )

    def _check_format(self, row_bytes: int, scale_bytes: int) -> None:
        if self._exchange is None:
            if capturing(self._pe.device):
                raise ArgumentError("an op's first dispatch is being captured: make one before")
            return
        first = self._exchange.config
        if (row_bytes, scale_bytes) != (first.row_bytes, first.scale_bytes):
            raise ArgumentError(
                f"a token has {row_bytes} bytes of input and {scale_bytes} of scales, but had"
                f" {first.row_bytes} and {first.scale_bytes} in the op's first dispatch: make an op"
                " for each format"
            )

    def _open(self, row_bytes: int, scale_bytes: int) -> Exchange:
        shape = dataclasses.replace(self._widest, row_bytes=row_bytes, scale_bytes=scale_bytes)
        try:
            self._exchange = Exchange(self._pe, shape)
        except MismatchError:
            raise MismatchError(
                "another rank's first dispatch was refused, or differs from this one's"
                f" {row_bytes} bytes of input and {scale_bytes} of scales for a token: give every"
                " rank the same dtypes and widths"
            ) from None
        return self._exchange

    def _take_turn(self, call: str) -> None:
        """Fails the peers' call too, so that it pairs with no later one."""
        self._stage = "idle"
        if self._exchange is not None:
            self._exchange._refuse(call, 0)
        elif not capturing(self._pe.device):
            self._pe._refuse()

    def _dispatch(
        self,
        call: str,
        rows: torch.Tensor,
        weights: torch.Tensor | None,
        scales: torch.Tensor | None,
        indices: torch.Tensor,
        counts_experts: bool,
        others: dict[str, object],
    ) -> Received:
        try:
            _refuse_options(others)
            self._check_tokens(rows, weights, scales, indices)
            sizes = bytes_in_row(rows), bytes_in_row(scales)
            self._check_format(*sizes)
        except Exception:
            self._take_turn(call)
            raise
        self._stage, self._counts_experts = "idle", counts_experts
        exchange = self._exchange or self._open(*sizes)
        self._batch = batch = exchange._dispatch(
            call, rows, indices, weights, 0, {"scales": scales}
        )
        self._stage = "rows sent"
        if call == "dispatch":
            self._count(exchange, batch, counts_experts)
        # Each call gives new tensors, as SGLang empties those that it has finished with.
        return (
            batch.rows.detach(),
            batch.weights.detach(),
            None if scales is None else batch.scales.detach(),
            batch.ids.detach(),
            self._total.detach(),
        )

    def _count(self, exchange: Exchange, batch: Batch, by_expert: bool) -> None:
        self._stage = "rows received"
        torch.sum(batch.counts, 0, keepdim=True, dtype=torch.int32, out=self._total)
        if by_expert:
            # `load=` would have to be given to the send, and SGLang asks only at the receive.
            ids = batch.ids.flatten() - exchange.local_experts.start
            local = ids.clamp(0, len(exchange.local_experts) - 1)
            self.local_expert_count.zero_().index_add_(0, local, (local == ids).int())

    def _combine(
        self, call: str, results: torch.Tensor, weights: None, others: dict[str, object]
    ) -> tuple[torch.Tensor, None]:
        exchange, batch = self._in_flight(call, "rows received")
        try:
            _refuse_options({"weights in a combine": weights, **others})
            shape = (None, self._widest.hidden)
            address("input", results, self._pe.device, (torch.bfloat16,), shape)
        except Exception:
            self._take_turn(call)
            raise
        self._stage = "idle"
        if call == "combine":
            exchange.combine(batch, self._out[: batch.tokens], results=results)
            self._stage = "combined"
        else:
            exchange.combine_send(batch, results=results)
            self._stage = "results sent"
        return self._out.detach(), None
