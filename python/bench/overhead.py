"""What Python adds to dispatch and combine on an NVIDIA GPU, at DeepSeek-V3's decode shape.

    torchrun --nproc-per-node 8 python/bench/overhead.py

It times eager calls on the host; decode.py times graphs. Processes that share a GPU need MPS.
"""

import json
import statistics
import time

import torch
import torch.distributed as dist

import moeshmem

CONFIG = moeshmem.Config(hidden=7168, experts=256, top_k=8, max_tokens=128, rows="fp8")
# Eager calls are timed in bursts that the GPU's queue holds, or they would wait for the GPU.
BURSTS, BURST_STEPS = 100, 8


def call_eagerly(exchange: moeshmem.Exchange, rows: torch.Tensor, ids: torch.Tensor) -> list[float]:
    weights, times = torch.ones_like(ids, dtype=torch.float32), []
    for _ in range(BURSTS):
        for _ in range(BURST_STEPS):
            start = time.perf_counter()
            batch = exchange.dispatch(rows, ids, weights)
            dispatched = time.perf_counter()
            exchange.combine(batch)
            combined = time.perf_counter()
            torch.neg(weights)  # for scale: PyTorch's own cost of an output and a launch
            ended = time.perf_counter()
            times.append((dispatched - start, combined - dispatched, ended - combined))
        exchange.wait()
    return [statistics.median(column) * 1e6 for column in zip(*times, strict=True)]


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(rank)
    ids = torch.rand(CONFIG.max_tokens, CONFIG.experts).topk(CONFIG.top_k).indices.int()
    torch.cuda.set_device(rank % torch.cuda.device_count())
    rows = torch.ones(CONFIG.max_tokens, CONFIG.hidden, dtype=torch.bfloat16, device="cuda")
    with moeshmem.PE() as pe:
        times = call_eagerly(moeshmem.Exchange(pe, CONFIG), rows, ids.cuda())
    slowest = torch.tensor(times)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    if rank == 0:
        names = ["dispatch_host", "combine_host", "torch_neg_host"]
        figures = zip(names, slowest.tolist(), strict=True)
        print(json.dumps({f"{name}_us": round(us, 2) for name, us in figures}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
