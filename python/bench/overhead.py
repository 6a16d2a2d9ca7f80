"""What Python adds to dispatch and combine on an NVIDIA GPU, at DeepSeek-V3's decode shape.

    torchrun --nproc-per-node 8 python/bench/overhead.py

It times eager calls on the host; decode.py times graphs. Processes that share a GPU need MPS. It
prints one JSON object for the native calls, and one for ElasticBuffer with no wait for the host.
"""

import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

import moeshmem
from moeshmem import deep_ep

CONFIG = moeshmem.Config(hidden=7168, experts=256, top_k=8, max_tokens=128, rows="fp8")
# Eager calls are timed in bursts that the GPU's queue holds, or they would wait for the GPU.
BURSTS, BURST_STEPS = 100, 8


def measure(name: str, step: Callable[[], tuple[float, Any]], small: torch.Tensor) -> None:
    """A step returns the time at which its dispatch ended, and what must outlive its timing."""
    times = []
    for _ in range(BURSTS):
        for _ in range(BURST_STEPS):
            start = time.perf_counter()
            dispatched, kept = step()
            combined = time.perf_counter()
            torch.neg(small)  # for scale: PyTorch's own cost of an output and a launch
            ended = time.perf_counter()
            times.append((dispatched - start, combined - dispatched, ended - combined))
            del kept
        small.cpu()  # waits for the stream
    slowest = torch.tensor([statistics.median(column) * 1e6 for column in zip(*times, strict=True)])
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    if dist.get_rank() == 0:
        figures = zip(("dispatch", "combine", "torch_neg"), slowest.tolist(), strict=True)
        print(
            json.dumps({"name": name} | {f"{call}_host_us": round(us, 2) for call, us in figures})
        )


def measure_all(config: moeshmem.Config, device: torch.device) -> None:
    ids = torch.rand(config.max_tokens, config.experts, device=device).topk(config.top_k).indices
    rows = torch.ones(config.max_tokens, config.hidden, dtype=torch.bfloat16, device=device)
    weights = torch.ones_like(ids, dtype=torch.float32)

    def native() -> tuple[float, Any]:
        batch = exchange.dispatch(rows, ids, weights)
        dispatched = time.perf_counter()
        exchange.combine(batch)
        return dispatched, batch

    def elastic() -> tuple[float, Any]:
        got = buffer.dispatch(rows, ids, weights, num_experts=config.experts, do_cpu_sync=False)
        dispatched = time.perf_counter()
        buffer.combine(got[0], got[3])
        return dispatched, got

    with moeshmem.PE(device=device) as pe:
        exchange = moeshmem.Exchange(pe, config)
        measure("native, by rank", native, weights)
        exchange.wait()
    buffer = deep_ep.ElasticBuffer(
        dist.group.WORLD,
        num_max_tokens_per_rank=config.max_tokens,
        hidden=config.hidden,
        device=device,
    )
    measure("ElasticBuffer", elastic, weights)
    buffer.destroy()


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())
    measure_all(CONFIG, torch.device("cuda"))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
