"""`enable_shrink`, under which low-latency mode goes on without a rank that is overdue."""

import time

import torch

from .._library import calls, check, integer
from .._tensors import address
from ..exchange import Exchange
from ..pe import PE

# How long the ranks wait for a masked one to clean its mask too. A dead one never does.
GRACE_SECONDS = 10


def query(pe: PE, exchange: Exchange | None, mask_status: torch.Tensor) -> None:
    """Engines ask right after they have queued a step, so the answer must follow that step."""
    start = address("mask_status", mask_status, pe.device, (torch.int32,), (pe.size,))
    if exchange:
        check(calls.exchange_copy_mask(exchange._handle, pe._stream(), start))
        return
    masked = pe.masked()
    alone = pe.rank in masked
    flags = [rank != pe.rank and (alone or rank in masked) for rank in range(pe.size)]
    mask_status.copy_(torch.tensor(flags, device="cpu"))


def update(pe: PE, rank: int, mask: bool) -> None:
    """Masking is one rank's decision. Unmasking takes the call on every rank that is alive."""
    masked = pe.masked()
    if mask:
        pe.exclude(rank)
    elif pe.rank in masked:
        pe.rejoin()
    elif integer("rank_to_mask", rank) in masked:
        pe.admit(rank)


def clean(pe: PE) -> None:
    """Takes back every masked rank that makes this call in time."""
    deadline = time.monotonic() + GRACE_SECONDS
    if pe.rank in pe.masked():
        pe.rejoin()
    else:
        pe.admit()
    while not pe._max(not pe.masked() or time.monotonic() > deadline):
        time.sleep(0.01)
        pe.admit()
