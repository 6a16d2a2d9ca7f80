"""Compiled callers. Inductor's graphs go through what "aot_eager" has, and take far longer."""

import pytest
import torch

import moeshmem
from moeshmem import deep_ep
from workload import expert, layer, make_tokens, same

CONFIG = moeshmem.Config(hidden=128, experts=24, top_k=3, max_tokens=8, layout="expert")


def check_compiled(pe, step):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    for seed, run in enumerate([torch.compile(step, backend=backend)] * 2 + [step]):
        tokens = make_tokens(CONFIG, pe.rank, seed).to(pe.device)
        same(run(*tokens), layer(tokens))
    assert graphs, "the experts were not compiled"


@pytest.mark.parametrize("wrap", [lambda call: call, torch.compiler.disable])
def test_an_exchange(world, wrap):
    with moeshmem.PE(world, heap_bytes=1 << 22, timeout=300) as pe:
        exchange = moeshmem.Exchange(pe, CONFIG)
        dispatch, combine = wrap(exchange.dispatch), wrap(exchange.combine)

        def step(*tokens):
            batch = dispatch(*tokens)
            rows, ids, results = batch.rows, batch.ids, batch.results
            results.copy_(expert(rows, ids))
            return combine(batch)

        check_compiled(pe, step)


def test_the_drop_in(pe, world):
    buffer = deep_ep.Buffer(world, 0, 1 << 24, True)
    numbers = torch.tensor(CONFIG.local_experts(pe.rank, pe.size), device=pe.device)[:, None]

    def step(x, ids, weights):
        rows, _, handle, _, hook = buffer.low_latency_dispatch(
            x, ids, 8, CONFIG.experts, use_fp8=False, return_recv_hook=True
        )
        hook()
        out, _, hook = buffer.low_latency_combine(
            expert(rows, numbers), ids, weights, handle, return_recv_hook=True
        )
        hook()
        return out + 0

    check_compiled(pe, step)
    buffer.destroy()
