import os
from dataclasses import replace

import torch
import toy

import moeshmem


def serve(pe: moeshmem.PE) -> None:
    exchange = moeshmem.Exchange(pe, replace(toy.CONFIG, layout="masked"))
    matrices = toy.MATRICES[exchange.local_experts].to(pe.device)
    x, ids, weights = (tensor.to(pe.device) for tensor in toy.tokens(seed=0))
    y = torch.empty_like(x)

    def step() -> None:
        batch = exchange.dispatch(x, ids, weights)
        batch.results.copy_(batch.rows @ matrices)
        exchange.combine(batch, y)

    replay = step  # The CPU has no graphs, so it makes the calls again.
    if pe.device.type == "cuda":
        step()  # cuBLAS must have run once before it is captured.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        replay = graph.replay

    for seed in range(pe.rank, 3 * pe.size, pe.size):
        for captured, new in zip((x, ids, weights), toy.tokens(seed), strict=True):
            captured.copy_(new)
        replay()
        exchange.wait()
        toy.check(y, seed)
    toy.say(pe.rank, "three steps are right")


if torch.cuda.is_available():
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
with moeshmem.PE() as pe:
    serve(pe)
