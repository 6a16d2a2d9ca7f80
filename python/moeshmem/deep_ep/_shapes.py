"""One exchange in the external layout, which gives any shape that fits its memory."""

import bisect
import ctypes
import dataclasses
from typing import Any, NamedTuple

import torch

from .. import _abi
from .._library import calls, check, fetch
from ..config import Config
from ..exchange import Exchange
from ..pe import PE
from ._options import MAX_TOP_K, round_up

MOST_TOKENS, MOST_HIDDEN = 65536, 32768
MOST_COUNTED_EXPERTS = 1024
MAP_HEADER = 2
_MOST_SCALE_BYTES = 4096
_USUAL_MACHINE = 8


def room(max_tokens: int, hidden: int) -> Config:
    """The shape that has room for BF16 rows, or for narrower ones with scales, with any top-k."""
    hidden = round_up(hidden, 8)
    return Config(
        hidden=hidden,
        experts=1,
        top_k=MAX_TOP_K,
        max_tokens=max_tokens,
        layout="external",
        rows="opaque",
        row_bytes=2 * hidden,
        scale_bytes=min(round_up(hidden // 8, 4), _MOST_SCALE_BYTES),
    )


def room_as(usual_hidden: int, max_tokens: int, hidden: int) -> Config:
    """The room of another hidden size that holds as much, as far as there is one."""
    tokens = -(-max_tokens * max(hidden, usual_hidden) // usual_hidden)
    return room(min(tokens, MOST_TOKENS), usual_hidden)


def usual_bytes(shape: Config, pes: int) -> int:
    """What a shape takes on one machine, or on machines of 8 ranks."""
    return shape.heap_bytes(pes, per_machine=_USUAL_MACHINE if pes > _USUAL_MACHINE else 0)


def bytes_on(pe: PE, shape: Config) -> int:
    """What it takes in this job. The first call is collective."""
    return shape.heap_bytes(pe.size, pe.uses_packets, per_machine=pe._per_machine)


def largest_room(pe: PE, hidden: int, max_bytes: int) -> Config:
    """It may have no tokens."""
    tokens = bisect.bisect(
        range(1, MOST_TOKENS + 1), False, key=lambda n: bytes_on(pe, room(n, hidden)) > max_bytes
    )
    return room(tokens, hidden)


class Sizes(NamedTuple):
    """The defaults are the least, for a dispatch's results and for a combine's rows."""

    experts: int
    top_k: int
    max_tokens: int
    row_bytes: int = 16
    scale_bytes: int = 0
    hidden: int = 8


class Shapes:
    def __init__(self, pe: PE, shape: Config, sum_on_machine: bool) -> None:
        # By rank the heap is the same either way, so no size depends on the choice.
        self.exchange = Exchange(pe, dataclasses.replace(shape, sum_on_machine=sum_on_machine))
        self._handles: dict[Sizes, int] = {}
        self._most_tokens: dict[Sizes, int] = {}
        self._workgroups = 0

    def _config(self, sizes: Sizes) -> Config:
        return dataclasses.replace(self.exchange.config, **sizes._asdict())

    def get(self, sizes: Sizes) -> int:
        """Returns the library's handle. It waits for nothing, and may be captured."""
        if not (handle := self._handles.get(sizes)):
            config = self._config(sizes)._structure()
            handle = fetch(calls.exchange_reshape, self.exchange._handle, config)
            self._handles[sizes] = handle
        return handle

    def most_tokens(self, sizes: Sizes) -> int:
        """How many tokens of that shape fit, whatever its own `max_tokens`."""
        if sizes not in self._most_tokens:
            config = self._config(sizes._replace(max_tokens=MOST_TOKENS))
            self._most_tokens[sizes] = self.exchange._most_tokens(config)
        return self._most_tokens[sizes]

    def limit_workgroups(self, workgroups: int) -> None:
        if workgroups != self._workgroups:
            self.exchange.limit_workgroups(workgroups)
            self._workgroups = workgroups


def address(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def new_routings(shape: int, tokens: int, count: int, like: torch.Tensor) -> torch.Tensor:
    """A row of memory for each of `count` routings."""
    size = round_up(fetch(calls.routing_bytes, shape, tokens), 16)
    return like.new_empty((count, size // 4), dtype=torch.int32)


def routing_in(memory: torch.Tensor) -> Any:
    return _abi.Routing(_abi.Routing.SIZE, memory.data_ptr(), memory.nbytes)


def check_same_batch(shape: int, stream: int, routing: Any) -> None:
    """Fails a dispatch from a handle unless all ranks give that of one batch."""
    tagged = _abi.Routing.from_buffer_copy(routing)
    tagged.tag = 1 << 31  # so that it cannot pair with a combine
    check(calls.resume(shape, stream, tagged, 0, _abi.Batch(_abi.Batch.SIZE)))


def pointer_to(structure: ctypes.Structure | None) -> int:
    return 0 if structure is None else ctypes.addressof(structure)
