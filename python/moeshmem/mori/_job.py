"""MoRI has one job in a process. Here each of its ops has a PE, whose heap is sized for that op."""

from typing import Any

import torch.distributed as dist

from .._timeout import ENGINE_SECONDS, unless_overridden
from ..config import Config
from ..errors import MismatchError, OutOfOrderError
from ..pe import PE


class Job:
    """A group, and what its links add to the size of a heap."""

    def __init__(self, group: dist.ProcessGroup) -> None:
        self._group = group
        with PE(group, heap_bytes=1 << 20) as pe:
            self.rank, self.size, self._uses_packets = pe.rank, pe.size, pe.uses_packets
            self.machines, self._per_machine = pe.machines, pe._per_machine

    def _gather(self, mine: object) -> list[Any]:
        gathered: list[Any] = [None] * self.size
        dist.all_gather_object(gathered, mine, self._group)
        return gathered

    def heap_bytes(self, shape: Config) -> int:
        return shape.heap_bytes(self.size, self._uses_packets, per_machine=self._per_machine)

    def refuse(self) -> None:
        """Takes this rank's turn in an `open` that it has refused."""
        self._gather(None)

    def open(self, settings: dict[str, object], heap_bytes: int) -> PE:
        """Opens an op's PE, if the ranks agree on its settings."""
        everyone = self._gather(settings)
        if None in everyone:
            raise MismatchError(
                f"rank {everyone.index(None)} refused its EpDispatchCombineConfig: its error says"
                " why"
            )
        for rank, theirs in enumerate(everyone):
            for name, first in everyone[0].items():
                if theirs[name] != first:
                    raise MismatchError(
                        f"{name} is {first!r} on rank 0 and {theirs[name]!r} on rank {rank}: give"
                        " every rank the same"
                    )
        timeout = unless_overridden(ENGINE_SECONDS)
        _pes.append(PE(self._group, heap_bytes=heap_bytes, timeout=timeout, fail_stream=True))
        return _pes[-1]


_current: Job | None = None
# Closing is collective, and each rank collects garbage in its own time, so the job owns the PEs.
_pes: list[PE] = []


def start(group: dist.ProcessGroup) -> None:
    global _current
    _current = Job(group)


def current() -> Job:
    if _current is None:
        raise OutOfOrderError("there is no job: call shmem_torch_process_group_init first")
    return _current


def finish() -> None:
    global _current
    _current = None
    while _pes:
        _pes.pop().close()
