"""Names each exchange for the operators, whose arguments are only tensors, numbers and strings."""

import itertools
import weakref
import zlib
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor

from . import _abi
from ._arguments import Arguments
from ._library import calls, check, fetch, name_of
from .batch import Arrays, Batch, Routing
from .config import Config
from .errors import ArgumentError, ClosedError
from .pe import PE

ARRAYS = (
    "rows",
    "weights",
    "scales",
    "ids",
    "counts",
    "offsets",
    "sources",
    "source_counts",
    "row_scales",
)


class Exchange(Protocol):
    """What the operators use of `moeshmem.Exchange`, which imports them."""

    pe: PE
    config: Config
    local_experts: range
    _handle: int
    _arguments: Arguments
    _arrays: Arrays
    _description: "Description"

    @property
    def dispatch(self) -> Callable[..., Batch]: ...
    @property
    def combine(self) -> Callable[..., Tensor]: ...
    @property
    def _dispatch(self) -> Callable[..., Batch]: ...
    def resume(self, routing: Routing, lane: int) -> Batch: ...
    def _call(self, call: Callable[..., int], batch: Batch, *structures: Any) -> None: ...
    def _refuse(self, call: str, lane: object) -> None: ...


_exchanges: weakref.WeakValueDictionary[str, Exchange] = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Description:
    """What the operators know of an exchange without calling it."""

    def __init__(self, exchange: Exchange) -> None:
        self.device, self.config = exchange.pe.device, exchange.config
        self.routing_bytes = fetch(calls.routing_bytes, exchange._handle, self.config.max_tokens)
        self.arrays: dict[str, tuple[torch.dtype, list[int], list[int]]] = {}
        for name in (*ARRAYS, "results"):
            array = _abi.Array(_abi.Array.SIZE)
            try:
                check(calls.exchange_array(exchange._handle, name.encode(), array))
            except ArgumentError:  # this layout or format has no such array
                continue
            dtype = getattr(torch, name_of(array.element, _abi.ELEMENT))
            rank = array.dimensions
            self.arrays[name] = dtype, array.shape[:rank], array.strides[:rank]
        # The compiler's cache outlives the process, and knows an exchange only by this name.
        self.name = f"{next(_numbers)}-{zlib.crc32(repr(vars(self)).encode()):08x}"
        _exchanges[self.name] = exchange

    def empty(self, name: str, opaque: Tensor | None = None) -> Tensor:
        """A new tensor like the batch's. `opaque` is the tensor whose bytes it gets, if any."""
        if name not in self.arrays:
            return torch.empty(0, device=self.device)
        dtype, shape, strides = self.arrays[name]
        tensor = torch.empty_strided(shape, strides, dtype=dtype, device=self.device)
        if opaque is not None and dtype.itemsize in (1, opaque.element_size()):
            return torch.empty_like(tensor.view(opaque.dtype))
        return tensor


def exchange_named(name: str) -> Exchange:
    if (exchange := _exchanges.get(name)) is None:
        raise ClosedError("the operator's exchange has been dropped: keep it while it is in use")
    return exchange
