"""Compiled callers. Inductor's graphs go through what "aot_eager" has, and take far longer."""

import pytest
import torch

import moeshmem
from buffers import decode_step, open_buffer
from workload import SHAPE, expert, layer, make_tokens, same


def check_compiled(pe, step):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    for seed, run in enumerate([torch.compile(step, backend=backend)] * 2 + [step]):
        tokens = make_tokens(SHAPE, pe.rank, seed).to(pe.device)
        same(run(*tokens), layer(tokens))
    assert graphs, "the experts were not compiled"


@pytest.mark.parametrize("wrap", [lambda call: call, torch.compiler.disable])
def test_an_exchange(world, wrap):
    with moeshmem.PE(world, heap_bytes=1 << 22, timeout=300) as pe:
        exchange = moeshmem.Exchange(pe, SHAPE)
        dispatch, combine = wrap(exchange.dispatch), wrap(exchange.combine)

        def step(*tokens):
            batch = dispatch(*tokens)
            rows, ids, results = batch.rows, batch.ids, batch.results
            results.copy_(expert(rows, ids))
            return combine(batch)

        check_compiled(pe, step)


def test_the_drop_in(pe, world):
    with open_buffer(world, 0, 1 << 24, True) as buffer:
        check_compiled(pe, lambda *tokens: decode_step(buffer, SHAPE, tokens, hooks=True) + 0)
