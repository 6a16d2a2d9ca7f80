"""Low-latency mode is given only bytes, so it makes an exchange when it first sees a shape."""

import dataclasses
from typing import Any

import torch

from .. import _abi
from .._library import calls, check
from .._tensors import capturing
from .._timeout import ENGINE_SECONDS, unless_overridden
from ..config import Config
from ..errors import ArgumentError, HeapFullError
from ..exchange import Exchange
from ..pe import PE
from . import _install
from ._shapes import bytes_on


def open_pe(
    group: Any,
    device: torch.device,
    heap_bytes: int,
    timeout: float = ENGINE_SECONDS,
    elastic: bool = False,
) -> PE:
    if _install.installed:  # the messages are then for the operator of a serving engine
        check(calls.set_language(_abi.LANGUAGE["deep_ep"]))
    timeout = unless_overridden(timeout)
    # A timeout on the host must not abort an elastic job, so there only kernels fail their streams.
    return PE(group, device=device, heap_bytes=heap_bytes, timeout=timeout, fail_stream=not elastic)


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

    def __init__(self, group: Any, device: torch.device, heap_bytes: int, elastic: bool) -> None:
        self.pe, self.elastic = open_pe(group, device, heap_bytes, elastic=elastic), elastic
        self.entries: dict[Config, Entry] = {}
        """The open exchanges, oldest first."""
        self.shortcuts: dict[object, Entry] = {}
        """A cache from a call's sizes to its entry, emptied whenever the entries change."""
        self.latest: Entry | None = None
        """The entry that this rank used last."""

    def get(self, shape: Config) -> Entry:
        return self.use(self.entries.get(shape) or self._open(shape))

    def use(self, entry: Entry) -> Entry:
        entry.in_graph = entry.in_graph or capturing(self.pe.device)
        self.latest = entry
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
                        f"the Buffer has no room for {shape}, which needs"
                        f" {bytes_on(self.pe, shape)} bytes beside the shapes that are captured or"
                        " in flight: raise num_rdma_bytes, or give this shape a Buffer of its own"
                    ) from None
            else:
                check(calls.exchange_fail_stream(exchange._handle))
                return self.entries.setdefault(shape, Entry(exchange))

    def _spare(self) -> list[Entry]:
        """Lists the entries to evict, in order. The latest batch in flight is always kept."""
        entries = self.entries.values()
        idle = [entry for entry in entries if not entry.busy_lanes]
        return idle + [m for m in entries if m.busy_lanes and m is not self.latest]

    def _evict(self, spare: list[Entry]) -> bool:
        while spare:
            entry = spare.pop(0)
            if not self.pe._max(entry.in_graph):
                del self.entries[entry.exchange.config]
                # Its rows were good only until the first dispatch after their combine.
                entry.exchange._close(keep_tensors=False)
                return True
        return False

    def peers_entry(self, shape: Config | None) -> Entry | None:
        """Guesses the entry on which the peers will make a call that this rank has refused.

        If they must open it first, this takes the turn there, and returns None. A wrong guess
        pairs with no call, so it ends as a time-out.
        """
        entry = self.latest if shape is None else self.entries.get(shape)
        if entry in self.entries.values():
            return entry
        if not capturing(self.pe.device):
            self.pe._refuse()
        return None
