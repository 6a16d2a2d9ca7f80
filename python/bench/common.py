"""What the benchmarks in this folder share."""

import torch
import torch.distributed as dist


def positive(text: str) -> int:
    """The type of a flag that takes a positive number."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def join_job() -> torch.device:
    """Starts this rank, and returns its device: one of the GPUs in turn, or else the CPU."""
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    if not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device("cuda", dist.get_rank() % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device
