"""How the PEs find each other at start-up: through an all-gather on the caller's group."""

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from . import _abi
from .errors import ArgumentError, MismatchError


class Rendezvous:
    """A group's all-gather as a C function. It calls `on_arrival` when all ranks are there."""

    def __init__(self, group: Any, on_arrival: Callable[[], None] = lambda: None) -> None:
        self.failure: BaseException | None = None
        self._group, self._on_arrival = group, on_arrival
        if isinstance(group, dist.ProcessGroup):
            self.rank, self.size = group.rank(), group.size()
        elif hasattr(group, "Get_rank"):
            self.rank, self.size = group.Get_rank(), group.Get_size()
        else:
            raise ArgumentError(
                f"group is {group!r}: give a torch.distributed group or an mpi4py communicator"
                " that this process belongs to"
            )
        self._function = _abi.AllGatherFn(self._call)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value

    def refuse(self) -> None:
        """Takes this rank's turn in a start that it has refused."""
        with contextlib.suppress(Exception):  # the caller should see the refusal instead
            self._gather(b"")

    def _gather(self, mine: bytes) -> list[bytes]:
        if not isinstance(self._group, dist.ProcessGroup):
            return list(self._group.allgather(mine))
        gathered = [b""] * self.size
        dist.all_gather_object(gathered, mine, self._group)
        return gathered

    def _call(self, _context: int, mine: int, everyone: int, size: int) -> int:
        try:
            parts = self._gather(ctypes.string_at(mine, size))
            if b"" in parts:
                raise MismatchError(f"rank {parts.index(b'')} refused to start: its error says why")
            self._on_arrival()
            gathered = b"".join(parts)
            ctypes.memmove(everyone, gathered, min(len(gathered), size * self.size))
        except BaseException as error:  # it cannot cross C, so the PE raises it afterwards
            self.failure = error
            return 1
        return 0
