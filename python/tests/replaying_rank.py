"""One rank of test_stall.py: `replaying_rank.py RANK STORE_FILE DEVICE`.

It prints each step whose output reaches the host, and whether that is right. After the warm-up a
GPU only replays a graph, so no code of the package runs.
"""

import os
import sys
import traceback

import torch
import torch.distributed as dist

import moeshmem
from buffers import decode_step, local_results
from moeshmem import deep_ep
from workload import layer, make_tokens

SHAPE = moeshmem.Config(hidden=512, experts=8, top_k=2, max_tokens=16)
RANKS, LATE_RANK, STEPS, STALLED_STEP = 2, 1, 6, 3


def serve(rank, store, device):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    if device == "cuda":
        torch.cuda.set_device(rank % torch.cuda.device_count())
    sizes = SHAPE.max_tokens, SHAPE.experts
    deep_ep.install(replace=True)  # as under a serving engine
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(sizes[0], SHAPE.hidden, RANKS, sizes[1])
    buffer = deep_ep.Buffer(dist.group.WORLD, 0, hint, True, device=device)
    tokens = make_tokens(SHAPE, rank).to(device)
    out = torch.zeros_like(tokens.rows)

    def step():
        decode_step(buffer, SHAPE, tokens, hooks=True, out=out)

    local_results(buffer, out.repeat(2, 1, 1))  # loads its kernels while no rank waits
    dist.barrier()
    step()
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        step = graph.replay
    dist.barrier()
    for number in range(STEPS):
        fresh = make_tokens(SHAPE, rank, seed=number + 1)
        for old, new in zip(tokens, fresh, strict=True):
            old.copy_(new)
        if (rank, number) == (LATE_RANK, STALLED_STEP):
            sys.stdin.read()
        step()
        print(number, torch.equal(out.cpu(), layer(fresh)), flush=True)


if __name__ == "__main__":
    try:
        serve(int(sys.argv[1]), *sys.argv[2:])
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
