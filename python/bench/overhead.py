"""What Python adds to dispatch and combine on an NVIDIA GPU, at DeepSeek-V3's decode shape.

    torchrun --nproc-per-node 8 python/bench/overhead.py

It builds and runs replay.c, replays the same graph through PyTorch, and then times eager calls on
the host. Processes that share a GPU need MPS.
"""

import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist

import moeshmem

# As in replay.c.
CONFIG = moeshmem.Config(hidden=7168, experts=256, top_k=8, max_tokens=128, rows="fp8")
STEPS, REPLAYS, ROUNDS = 20, 50, 5
# Eager calls are timed in bursts that the GPU's queue holds, or they would wait for the GPU.
BURSTS, BURST_STEPS = 100, 8


def replay_in_c(ids: torch.Tensor) -> float:
    include = Path(moeshmem.get_include())
    folder = include.parent / "lib"
    with tempfile.TemporaryDirectory() as work:
        program, source = Path(work, "replay"), Path(__file__).with_name("replay.c")
        paths = [f"-I{include}", f"-Wl,-rpath,{folder}", str(folder / "libmoeshmem.so.1"), driver()]
        subprocess.run(["cc", "-O2", "-Wall", "-Werror", source, *paths, "-o", program], check=True)
        printed = subprocess.check_output([program], input=ids.numpy().tobytes())
    return statistics.median(map(float, printed.split()))


def driver() -> str:
    """The driver's file, wherever the loader finds it."""
    ctypes.CDLL("libcuda.so.1")
    mapped = Path("/proc/self/maps").read_text().split()
    return next(path for path in mapped if "/libcuda.so" in path)


def replay_in_python(exchange: moeshmem.Exchange, rows: torch.Tensor, ids: torch.Tensor) -> float:
    graph, out, times = torch.cuda.CUDAGraph(), torch.empty_like(rows), []
    with torch.cuda.graph(graph):
        for _ in range(STEPS):
            exchange.combine(exchange.dispatch(rows, ids), out)
    for _ in range(ROUNDS):
        exchange.pe.barrier()
        start = time.perf_counter()
        for _ in range(REPLAYS):
            graph.replay()
        exchange.wait()
        times.append((time.perf_counter() - start) * 1e6 / (STEPS * REPLAYS))
    return statistics.median(times)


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
    # C goes first, as MPS has room for only so many contexts.
    times = [replay_in_c(ids)]
    torch.cuda.set_device(rank % torch.cuda.device_count())
    rows = torch.ones(CONFIG.max_tokens, CONFIG.hidden, dtype=torch.bfloat16, device="cuda")
    with moeshmem.PE() as pe:
        exchange = moeshmem.Exchange(pe, CONFIG)
        times += [replay_in_python(exchange, rows, ids.cuda())]
        times += call_eagerly(exchange, rows, ids.cuda())
    slowest = torch.tensor(times)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    if rank == 0:
        names = ["c_replay", "python_replay", "dispatch_host", "combine_host", "torch_neg_host"]
        figures = zip(names, slowest.tolist(), strict=True)
        print(json.dumps({f"{name}_us": round(us, 2) for name, us in figures}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
