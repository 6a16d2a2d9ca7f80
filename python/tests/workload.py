"""Seeded tokens, which any rank can make for any other, and plain computations on them."""

from typing import NamedTuple

import pytest
import torch

import moeshmem

SHAPE = moeshmem.Config(hidden=128, experts=24, top_k=3, max_tokens=8, layout="expert")


class Tokens(NamedTuple):
    rows: torch.Tensor
    ids: torch.Tensor
    weights: torch.Tensor

    def to(self, device):
        return Tokens(*(tensor.to(device) for tensor in self))


def make_tokens(config, rank, seed=0, count=None):
    """Ranks have different counts, and a tenth of the ids are padding."""
    random = torch.Generator().manual_seed(1000 * seed + rank)
    if count is None:
        count = config.max_tokens - rank * 3 % config.max_tokens
    ids = torch.rand(count, config.experts, generator=random).topk(config.top_k).indices
    ids[torch.rand(ids.shape, generator=random) < 0.1] = -1
    rows = torch.randn(count, config.hidden, generator=random).bfloat16()
    return Tokens(rows, ids, torch.rand(ids.shape, generator=random))


def arrivals(config, pe, experts=None, seed=0):
    """Each source, those of its tokens that have one of the experts, and their indexes."""
    experts = config.local_experts(pe.rank, pe.size) if experts is None else experts
    for source in range(pe.size):
        tokens = make_tokens(config, source, seed)
        here = torch.isin(tokens.ids, torch.tensor(experts)).any(1)
        yield source, Tokens(*(part[here] for part in tokens)), here.nonzero().flatten().int()


def gathered(config, pe, experts=None, seed=0):
    """The same with no gaps."""
    _, tokens, indexes = zip(*arrivals(config, pe, experts, seed), strict=True)
    return Tokens(*map(torch.cat, zip(*tokens, strict=True))), torch.cat(indexes)


def expert(rows, ids):
    """Expert e multiplies by e + 1."""
    return (rows.float() * (ids[..., None] + 1)).bfloat16()


def layer(tokens):
    """What dispatch, `expert` and a combine by expert must give, bit for bit."""
    total = torch.zeros_like(tokens.rows, dtype=torch.float32)
    for ids, weights in zip(tokens.ids.T, tokens.weights.T, strict=True):
        total += expert(tokens.rows, ids).float() * weights[:, None]
    return total.bfloat16()


def compute(exchange, tokens):
    """Dispatches by expert, and returns the batch with its results written."""
    batch = exchange.dispatch(*tokens)
    batch.results.copy_(expert(batch.rows, batch.ids))
    return batch


def quantize(rows, dtype, power_of_two=False):
    groups = rows.float().unflatten(-1, (-1, 128))
    largest, top = groups.abs().amax(-1).clamp(min=1e-4), torch.tensor(448.0)
    scales, factors = largest / top, top / largest
    if power_of_two:
        scales = scales.log2().ceil().exp2()
        factors = 1 / scales
    return (groups * factors[..., None]).flatten(-2).to(dtype), scales


def exponents(scales):
    """Powers of two as UE8M0, four to a word."""
    return (scales.log2() + 127).to(torch.uint8).view(torch.int32)


def poison(like):
    return torch.full_like(like, float("nan"))


def same(got, wanted):
    if got.dtype.is_floating_point and got.element_size() == 1:
        got, wanted = got.view(torch.uint8), wanted.view(torch.uint8)
    torch.testing.assert_close(got.cpu(), wanted.cpu(), rtol=0, atol=0)


def raises(kind, words):
    return pytest.raises(kind, match=words)
