"""Runs a peer's ranks as processes that share one GPU.

A program prints one JSON object for each operation and token count, and exits 0 when every result
is right, 2 on bad flags and 1 otherwise.
"""

import argparse
import dataclasses
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from multiprocessing.connection import wait
from pathlib import Path

import torch
import torch.distributed as dist

import mps
from ranks import Measurement
from workload import Shape

Measure = Callable[[Sequence[Shape]], Iterator[Measurement]]

COLLECTIVE_DEADLINE = timedelta(seconds=60)
EXIT_GRACE_SECONDS = 15
PROGRAM = Path(sys.argv[0]).stem

# Defaults that let NCCL 2.30 run on one GPU, and keep it off the network.
ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
    "NCCL_NVLS_ENABLE": "0",
    "NCCL_MULTI_RANK_GPU_ENABLE": "1",
    "NCCL_MAX_CTAS": "2",
    "EP_DISABLE_GIN": "1",
    "EP_REUSE_NCCL_COMM": "0",
}


def positive(text: str) -> int:
    """Parse a count."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def positive_list(text: str) -> list[int]:
    """Parse counts with commas between them."""
    return [positive(entry) for entry in text.split(",")]


def parse_flags(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Add the flags of the shape to a program's own, and parse them all."""
    parser.add_argument("--pes", type=int, choices=(2, 4, 8), default=8)
    parser.add_argument("--hidden", type=positive, default=7168)
    parser.add_argument("--experts", type=positive, default=256)
    parser.add_argument("--topk", type=positive, default=8)
    parser.add_argument("--tokens", type=positive_list, default="1,16,128,4096", help="a rank")
    parser.add_argument("--timeout", type=positive, default=120, help="seconds for the whole run")
    flags = parser.parse_args()
    if flags.hidden % 32 != 0 or flags.hidden > 16352:
        parser.error("--hidden must be a multiple of 32, up to 16352")
    if flags.experts % flags.pes != 0 or flags.experts > 128 * flags.pes:
        parser.error("every rank must have the same number of --experts, up to 128")
    if flags.topk > min(flags.experts, 32):
        parser.error("--topk must be at most 32 and at most --experts")
    return flags


def run_rank(measure: Measure, rank: int, store: Path, shapes: list[Shape]) -> None:
    """Be one rank; the first prints the results."""
    # Gloo and the peers print notices, which must stay out of the JSON.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo", store.as_uri(), COLLECTIVE_DEADLINE, world_size=shapes[0].pes, rank=rank
    )
    wrong = 0
    for measurement in measure(shapes):
        wrong += measurement.wrong
        if rank == 0:
            print(json.dumps(dataclasses.asdict(measurement)), file=output, flush=True)
    dist.barrier()
    dist.destroy_process_group()
    if rank == 0 and wrong > 0:
        sys.exit(f"{PROGRAM}: {wrong} rows are wrong")


def run_ranks(measure: Measure, store: Path, shapes: list[Shape], timeout: int) -> None:
    """Run one process for each rank, and leave none behind."""
    # This process has not touched the GPU, and a fork saves importing PyTorch again.
    context = multiprocessing.get_context("fork")
    running = {}
    deadline = time.monotonic() + timeout
    try:
        for rank in range(shapes[0].pes):
            process = context.Process(
                target=run_rank, args=(measure, rank, store, shapes), name=f"rank {rank}"
            )
            process.start()
            running[process.sentinel] = process
        while running:
            ended = wait(list(running), deadline - time.monotonic())
            if not ended:
                sys.exit(f"{PROGRAM}: the ranks did not finish in {timeout} s")
            process = running.pop(next(s for s in running if s in ended))
            process.join()
            if process.exitcode != 0:
                sys.exit(f"{PROGRAM}: {process.name} exited with status {process.exitcode}")
    finally:
        # Killing a client in the middle of a kernel can wedge MPS, so first let them end alone.
        grace = time.monotonic() + EXIT_GRACE_SECONDS
        for process in running.values():
            process.join(max(0, grace - time.monotonic()))
            process.kill()
            process.join(EXIT_GRACE_SECONDS)


def run(measure: Measure, flags: argparse.Namespace) -> None:
    """Run the ranks under a daemon of their own."""
    shapes = [Shape(flags.pes, flags.hidden, flags.experts, flags.topk, n) for n in flags.tokens]
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, so that the daemon is stopped
    try:
        with tempfile.TemporaryDirectory() as folder, mps.private_daemon(Path(folder)):
            run_ranks(measure, Path(folder, "store"), shapes, flags.timeout)
    except mps.MpsError as error:
        sys.exit(f"{PROGRAM}: {error}")
