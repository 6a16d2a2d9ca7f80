"""What all ranks do together, whichever library they time."""

from dataclasses import dataclass

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Measurement:
    """One line of output, the same on every rank."""

    name: str
    peer: str
    tokens: int
    us: float
    wrong: int
    settings: str


def rendezvous() -> None:
    """Wait until the GPU is idle for every rank: a peer's blocks must all be resident at once."""
    torch.cuda.synchronize()
    dist.barrier()


def total(count: int) -> int:
    """Return the sum of every rank's count."""
    counts = torch.tensor([count])
    dist.all_reduce(counts)
    return int(counts)


def slowest(us: float) -> float:
    """Return the longest of every rank's time."""
    times = torch.tensor([us])
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return float(times)
