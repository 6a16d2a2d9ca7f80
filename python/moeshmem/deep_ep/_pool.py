"""A Buffer is given sizes only, so it makes an exchange in its heap when it first sees a shape."""

import dataclasses
import os
from typing import Any

import torch

from .._tensors import capturing
from ..config import Config
from ..errors import ArgumentError, HeapFullError
from ..exchange import Exchange
from ..pe import PE

# As long as DeepEP waits: engines compile kernels between calls.
TIMEOUT_SECONDS = 100


@dataclasses.dataclass(eq=False)
class Member:
    exchange: Exchange
    in_graph: bool = False
    busy_lanes: list[int] = dataclasses.field(default_factory=list)
    """Those whose batch has not been combined, oldest first."""


class Pool:
    """A Buffer's PE and its exchanges, which are the same on every rank.

    A replay runs no Python, so no choice here may depend on how recently a captured shape was used.
    """

    def __init__(self, group: Any, device: torch.device, heap_bytes: int) -> None:
        timeout = 0 if os.environ.get("MOESHMEM_TIMEOUT") else TIMEOUT_SECONDS
        self.pe = pe = PE(
            group, device=device, heap_bytes=heap_bytes, timeout=timeout, fail_stream=True
        )
        self.members: dict[Config, Member] = {}
        """Oldest first."""
        self.shortcuts: dict[object, Member] = {}
        """For the modes to fill. It is emptied whenever the members change."""
        self.latest: dict[str, Member] = {}
        """The last that this rank used, by layout."""
        self._per_machine = 0 if pe.machines == 1 else pe.size - pe._largest(pe.size - len(pe.near))

    def heap_bytes(self, shape: Config) -> int:
        return shape.heap_bytes(self.pe.size, self.pe.uses_packets, per_machine=self._per_machine)

    def get(self, shape: Config) -> Member:
        return self.use(self.members.get(shape) or self._open(shape))

    def use(self, member: Member) -> Member:
        member.in_graph = member.in_graph or capturing(self.pe.device)
        self.latest[member.exchange.config.layout] = member
        return member

    def check_can_open(self, shape: Config) -> None:
        if capturing(self.pe.device):
            raise ArgumentError(
                f"a graph cannot make the buffers for {shape}: make this call once before the"
                " capture"
            )

    def _open(self, shape: Config) -> Member:
        self.check_can_open(shape)
        self.shortcuts.clear()
        spare = self._spare()
        while True:
            try:
                exchange = Exchange(self.pe, shape)
            except HeapFullError:  # on every rank
                if not self._evict(spare):
                    raise HeapFullError(
                        f"the Buffer has no room for {shape}, which needs {self.heap_bytes(shape)}"
                        " bytes beside the shapes that are captured or in flight: raise"
                        " num_rdma_bytes or num_nvl_bytes, or give this shape a Buffer of its own"
                    ) from None
            else:
                return self.members.setdefault(shape, Member(exchange))

    def _spare(self) -> list[Member]:
        """The members that may make room, in order. The latest batch in flight is always kept."""
        members = self.members.values()
        idle = [member for member in members if not member.busy_lanes]
        return idle + [m for m in members if m.busy_lanes and m not in self.latest.values()]

    def _evict(self, spare: list[Member]) -> bool:
        while spare:
            member = spare.pop(0)
            if not self.pe._largest(member.in_graph):
                del self.members[member.exchange.config]
                # Its rows were good only until the first dispatch after their combine.
                member.exchange._close(keep_tensors=False)
                return True
        return False

    def peers_member(self, layout: str, shape: Config | None) -> Member | None:
        """Where the peers will make a call that this rank has refused, as far as that can be told.

        If they must open it first, this takes the turn there, and returns None. A wrong guess
        pairs with no call, so it ends as a time-out.
        """
        member = self.latest.get(layout) if shape is None else self.members.get(shape)
        if member in self.members.values():
            return member
        if not capturing(self.pe.device):
            self.pe._refuse()
        return None
