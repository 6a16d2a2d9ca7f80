"""Frees the library's memory once no tensor wraps it.

Freeing waits for the GPU and would spoil a graph's capture. So the garbage collector only takes
note, and the freeing is done by calls that open, allocate or close.
"""

import functools
import warnings
import weakref
from collections.abc import Callable

import torch

from ._library import calls, check
from ._tensors import synchronize


class Claim:
    """Every tensor that wraps some memory refers to that memory's claim."""


class Releases:
    """Memory that its owner has given up, and that tensors may still wrap."""

    def __init__(self) -> None:
        self._waiting: dict[Callable[[], int], weakref.ref[Claim]] = {}

    def add(self, claim: weakref.ref[Claim], release: Callable[..., int], *names: int) -> None:
        self._waiting[functools.partial(release, *names)] = claim

    def run_unclaimed(self) -> None:
        for release, claim in list(self._waiting.items()):
            if claim() is None and self._waiting.pop(release, None) is not None:
                check(release())


closed_pes = Releases()
_dropped_pes: list[tuple[int, torch.device, weakref.ref[Claim]]] = []


def note_dropped(handle: int, device: torch.device, claim: weakref.ref[Claim]) -> None:
    _dropped_pes.append((handle, device, claim))
    warnings.warn(
        "a moeshmem PE, or the Buffer or process group that had it, was dropped while open, and is"
        " freed only when another opens or closes: call close() or destroy() on every rank",
        ResourceWarning,
        stacklevel=3,
    )


def finish_dropped() -> None:
    """Waits for the kernels of dropped PEs."""
    for _, device, _ in list(_dropped_pes):
        synchronize(device)


def close_dropped() -> None:
    """Closes dropped PEs. It waits for no peer, as each rank collects garbage in its own time.

    It ends the peers' calls on those PEs, so it follows `finish_dropped` and a rendezvous.
    """
    while _dropped_pes:
        handle, _, claim = _dropped_pes.pop()
        calls.pe_abort(handle, b"it was dropped while open")
        calls.pe_leave(handle)
        closed_pes.add(claim, calls.pe_close, handle)
    closed_pes.run_unclaimed()
