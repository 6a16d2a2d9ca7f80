"""A Buffer is given sizes only, so it makes an exchange when it first sees a shape."""

import dataclasses
import os
from typing import Any

import torch

from .._group import Introduction
from .._tensors import capturing
from ..config import Config
from ..errors import ArgumentError
from ..exchange import Exchange
from ..pe import PE

# Enough for a model and its draft model, or for FP8 forwards and BF16 backwards.
KEPT = 2
# As long as DeepEP waits: engines compile kernels between calls.
TIMEOUT_SECONDS = 100


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a Buffer's exchanges run."""

    group: Any
    device: torch.device
    pes: int
    per_machine: int = 1
    """The ranks of the smallest of several machines, or 0 on one. The default suits any job."""

    def open(self, shape: Config, **more: Any) -> Exchange:
        """An exchange on a PE of its own, whose heap just holds it."""
        timeout = 0 if os.environ.get("MOESHMEM_TIMEOUT") else TIMEOUT_SECONDS
        heap_bytes = shape.heap_bytes(self.pes, per_machine=self.per_machine)
        pe = PE(self.group, device=self.device, heap_bytes=heap_bytes, timeout=timeout, **more)
        try:
            return Exchange(pe, shape)
        except Exception:  # on every PE
            pe.close()
            raise

    def surveyed(self, pe: PE) -> "Place":
        """This place, with the machines that a PE of it has found. It is collective."""
        if pe.machines == 1:
            return dataclasses.replace(self, per_machine=0)
        sizes = Introduction(self.group).gather(bytes([len(pe.near)]))
        return dataclasses.replace(self, per_machine=min(sizes)[0])


@dataclasses.dataclass
class Member:
    exchange: Exchange
    in_graph: bool = False
    busy_lanes: list[int] = dataclasses.field(default_factory=list)
    """Oldest first."""


class Pool:
    """Keeps the latest exchanges, and those that a graph may replay. Every rank's does the same."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self.members: dict[Config, Member] = {}

    def get(self, shape: Config) -> Member:
        captured = capturing(self._place.device)
        member = self.members.pop(shape, None)
        if member is None:
            if captured:
                raise ArgumentError(
                    f"a graph cannot make the buffers for {shape}: make this call once before the"
                    " capture"
                )
            spare = [old for old, member in self.members.items() if not member.in_graph]
            while len(spare) >= KEPT:
                self.members.pop(spare.pop(0)).exchange.pe.close()
            member = Member(self._place.open(shape))
        member.in_graph |= captured
        self.members[shape] = member
        return member

    def close(self) -> None:
        while self.members:
            self.members.popitem()[1].exchange.pe.close()
