"""The backward pass, in which a combine becomes a dispatch and a dispatch a combine.

Both follow a saved routing, so any batches may have used the lane in between.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ._registry import Exchange
from .batch import Batch, Routing
from .config import Config

# A choice's int32 id and FP32 weight take this many BF16 channels.
_CHANNELS_PER_CHOICE = 4
# This many BF16 terms add up to any FP32 value.
_TERMS = 3


class Saved(NamedTuple):
    """A dispatch of the forward pass."""

    exchange: Exchange
    routing: Routing
    lane: int
    tag: int


def by_expert(config: Config) -> bool:
    return config.layout in ("expert", "masked")


def find_obstacle(config: Config, has_replicas: bool) -> str:
    """Why a batch can have no backward pass, and the cure. It is empty if it can have one."""
    if config.rows != "bf16" or config.results != "bf16":
        return f"rows are {config.rows!r} and results {config.results!r}: use 'bf16' for both"
    if config.sum_on_machine:
        return "the exchange has sum_on_machine: turn it off"
    if by_expert(config) and has_replicas:
        return "the dispatch had replicas: give each replica's own id, or use a layout by rank"
    if by_expert(config) and config.hidden < _CHANNELS_PER_CHOICE * config.top_k:
        return (
            f"hidden is {config.hidden}: use {_CHANNELS_PER_CHOICE * config.top_k} or more, or a"
            " layout by rank"
        )
    return ""


def unused_rows(config: Config, batch: Batch) -> Tensor:
    """A mask that broadcasts over the channels of the batch's rows."""
    if by_expert(config):
        return batch.ids[..., None] < 0
    # A mask may have routed the tokens, and then their ids say nothing.
    counts = batch.counts if config.layout == "rank" else batch.counts.sum()[None]
    rows = torch.arange(batch.capacity // len(counts), device=counts.device)
    return (rows >= counts[:, None]).view(-1, 1)


def of_dispatch(
    saved: Saved, rows: Tensor, weights: Tensor, ids: Tensor | None
) -> tuple[Tensor, Tensor]:
    """From the gradients of a batch's rows and weights, gives those of the tokens' own."""
    exchange, routing, lane, _ = saved
    rows = rows.contiguous()
    sums = rows.new_zeros(routing.tokens, exchange.config.top_k, dtype=torch.float32)
    batch = exchange.resume(routing, lane)
    if by_expert(exchange.config):
        assert ids is not None
        return _add_rows(exchange, batch, rows, ids), sums
    weights = weights.contiguous()
    return exchange.combine(batch, results=rows, result_weights=weights, weight_sums=sums), sums


def of_combine(
    saved: Saved,
    gradient: Tensor,
    results: Tensor | None,
    weights: Tensor | None,
    ids: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """From the output's gradient, gives that of the results. Given those, it gives the weights'."""
    exchange, routing, lane, tag = saved
    config, top_k = exchange.config, exchange.config.top_k
    # A PE that is in another layer, in the forward pass or skips the weights gets an error.
    tag ^= 0x8000_0000 if results is None else 0xC000_0000

    def send(rows: Tensor) -> Batch:
        return exchange.dispatch(rows.contiguous(), lane=lane, routing=routing, tag=tag)

    of_weights = gradient.new_zeros(routing.tokens, top_k, dtype=torch.float32)
    if not by_expert(config):
        batch = send(gradient)
        return batch.rows.masked_fill(unused_rows(config, batch), 0), of_weights

    # By expert a batch has no weights, so each token's choices go ahead as the bits of a row.
    assert ids is not None
    weights = torch.ones_like(of_weights) if weights is None else weights
    choices = torch.zeros_like(gradient, memory_format=torch.contiguous_format)
    choices.view(torch.int32)[:, : 2 * top_k] = torch.cat([ids.int(), weights.view(torch.int32)], 1)
    batch = send(choices)
    words, unused = batch.rows.view(torch.int32), unused_rows(config, batch)
    chosen = (words[..., :top_k] == batch.ids[..., None]) & ~unused
    factors = words[..., top_k : 2 * top_k].view(torch.float32).where(chosen, 0).sum(-1, True)

    batch = send(gradient)
    rows = batch.rows.float()
    of_results = (rows * factors).bfloat16().masked_fill_(unused, 0)
    if results is not None:
        used = len(results)
        products = rows[:used].mul_(results).sum(-1, True).where(chosen[:used], 0)
        of_weights = _return_exactly(exchange, batch, products, ids)
    return of_results, of_weights


def _add_rows(exchange: Exchange, batch: Batch, rows: Tensor, ids: Tensor) -> Tensor:
    """Combines with no weights. A row that repeated ids share counts once."""
    repeated = (ids[:, :, None] == ids[:, None, :]).tril(-1).any(-1)
    ones = torch.ones(ids.shape, dtype=torch.float32, device=ids.device)
    return exchange.combine(batch, results=rows, weights=ones, ids=ids.masked_fill(repeated, -1))


def _return_exactly(exchange: Exchange, batch: Batch, values: Tensor, ids: Tensor) -> Tensor:
    """Combines FP32 [rows, top_k], in which only one of a token's rows has a value for a choice."""
    top_k, terms = exchange.config.top_k, []
    for _ in range(_TERMS):
        terms.append(values.bfloat16())
        values = values - terms[-1]
    rows = torch.nn.functional.pad(
        torch.cat(terms, -1), (0, exchange.config.hidden - _TERMS * top_k)
    )
    sums = _add_rows(exchange, batch, rows, ids)[:, : _TERMS * top_k]
    return sums.view(len(sums), _TERMS, top_k).sum(1, dtype=torch.float32)
