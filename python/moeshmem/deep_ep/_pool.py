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

# DeepEP waits as long, since serving engines compile kernels between calls.
TIMEOUT_SECONDS = 100


@dataclasses.dataclass(eq=False)
class Entry:
    """One of a pool's exchanges."""

    exchange: Exchange
    in_graph: bool = False
    busy_lanes: list[int] = dataclasses.field(default_factory=list)
    """The lanes whose batch has not been combined, oldest first."""


class Pool:
    """A Buffer's PE and its exchanges, which are the same on every rank.

    A replay runs no Python, so no choice here may depend on how recently a captured shape was used.
    """

    def __init__(self, group: Any, device: torch.device, heap_bytes: int) -> None:
        timeout = 0 if os.environ.get("MOESHMEM_TIMEOUT") else TIMEOUT_SECONDS
        self.pe = pe = PE(
            group, device=device, heap_bytes=heap_bytes, timeout=timeout, fail_stream=True
        )
        self.entries: dict[Config, Entry] = {}
        """The open exchanges, oldest first."""
        self.shortcuts: dict[object, Entry] = {}
        """A cache from a call's sizes to its entry, emptied whenever the entries change."""
        self.latest: dict[str, Entry] = {}
        """The entry that this rank used last, for each layout."""
        self._per_machine = 0 if pe.machines == 1 else pe.size - pe._max(pe.size - len(pe.near))

    def heap_bytes(self, shape: Config) -> int:
        return shape.heap_bytes(self.pe.size, self.pe.uses_packets, per_machine=self._per_machine)

    def get(self, shape: Config) -> Entry:
        return self.use(self.entries.get(shape) or self._open(shape))

    def use(self, entry: Entry) -> Entry:
        entry.in_graph = entry.in_graph or capturing(self.pe.device)
        self.latest[entry.exchange.config.layout] = entry
        return entry

    def check_can_open(self, shape: Config) -> None:
        if capturing(self.pe.device):
            raise ArgumentError(
                f"a graph cannot make the buffers for {shape}: make this call once before the"
                " capture"
            )

    def _open(self, shape: Config) -> Entry:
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
                return self.entries.setdefault(shape, Entry(exchange))

    def _spare(self) -> list[Entry]:
        """Lists the entries to evict, in order. The latest batch in flight is always kept."""
        entries = self.entries.values()
        idle = [entry for entry in entries if not entry.busy_lanes]
        return idle + [m for m in entries if m.busy_lanes and m not in self.latest.values()]

    def _evict(self, spare: list[Entry]) -> bool:
        while spare:
            entry = spare.pop(0)
            if not self.pe._max(entry.in_graph):
                del self.entries[entry.exchange.config]
                # Its rows were good only until the first dispatch after their combine.
                entry.exchange._close(keep_tensors=False)
                return True
        return False

    def peers_entry(self, layout: str, shape: Config | None) -> Entry | None:
        """Guesses the entry on which the peers will make a call that this rank has refused.

        If they must open it first, this takes the turn there, and returns None. A wrong guess
        pairs with no call, so it ends as a time-out.
        """
        entry = self.latest.get(layout) if shape is None else self.entries.get(shape)
        if entry in self.entries.values():
            return entry
        if not capturing(self.pe.device):
            self.pe._refuse()
        return None
