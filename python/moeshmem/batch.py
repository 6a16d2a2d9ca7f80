"""What a PE receives in a dispatch."""

import dataclasses
from typing import Any

import torch

from . import _abi
from ._compiler import untraced
from ._library import calls, check, name_of
from ._memory import Claim
from .errors import ArgumentError, ClosedError
from .pe import PE


@dataclasses.dataclass(frozen=True)
class Routing:
    """Where a batch's tokens went, like DeepEP's handle. It outlives the lane's next dispatch."""

    tokens: int
    _memory: torch.Tensor = dataclasses.field(repr=False)
    _raw: Any = dataclasses.field(repr=False)


class Arrays:
    """Wraps an exchange's buffers in tensors, with the types and shapes that the library gives."""

    def __init__(self, pe: PE, handle: int) -> None:
        self.pe, self.handle, self.claim = pe, handle, Claim()
        self.cache: dict[object, torch.Tensor] = pe._caches.setdefault(handle, {})

    def wrap(self, name: str, start: int, opaque: torch.dtype | None) -> torch.Tensor:
        """`opaque` is the dtype in which the caller gave this array's bytes, if it did."""
        if self.handle not in self.pe._caches:
            raise ClosedError("the batch's exchange is closed")
        array = _abi.Array(_abi.Array.SIZE)
        check(calls.exchange_array(self.handle, name.encode(), array))
        dtype = getattr(torch, name_of(array.element, _abi.ELEMENT))
        shape, strides = array.shape[: array.dimensions], array.strides[: array.dimensions]
        if not all(shape):
            tensor = torch.empty(shape, dtype=dtype, device=self.pe.device)
        elif not start:
            raise ArgumentError(f"the batch has no {name}: the call that made it leaves them out")
        else:
            last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
            memory = self.pe._wrap(start, (last + 1) * dtype.itemsize, self.claim)
            tensor = memory.view(dtype).as_strided(shape, strides)
        # Column-major scales are laid out in whole words, so only a dtype of that size fits them.
        if opaque and dtype.itemsize in (1, opaque.itemsize):
            tensor = tensor.view(opaque)
        # torch.compile would rebuild a view from its base, and lose the change of dtype.
        return tensor.detach()


@untraced
class Batch:
    """What a PE receives. The tensors are the lane's own memory, and never move.

    Write `results` and only read the rest, until you start the batch's combine or the lane's next
    dispatch. Rows are ordered by source PE and then by token. The layouts by expert ("expert",
    "tiled" and "masked") have that order within each expert, and in "masked" [capacity] below
    stands for [local experts, rows of each]. The layouts by rank are "rank" and "compact".

    In "tiled" the rows and scales arrive after the dispatch: await a tile before you read it.
    """

    __slots__ = ("_arrays", "_opaque", "_raw", "lane", "tokens")

    def __init__(self, arrays: Arrays, raw: Any, lane: int, tokens: int) -> None:
        self._arrays = arrays
        self._raw = raw
        self._opaque: dict[str, torch.dtype] | None = None
        self.lane = lane
        self.tokens = tokens
        """How many tokens this PE sent."""

    @property
    def capacity(self) -> int:
        """The rows in each tensor, used or not."""
        return int(self._raw.capacity)

    @property
    def rows(self) -> torch.Tensor:
        """[capacity, hidden] in BF16 or FP8, or [capacity, hidden / 2] in uint8 for 4-bit rows.
        Opaque rows keep the width and dtype that they had."""
        return self._view("rows")

    @property
    def scales(self) -> torch.Tensor:
        """[capacity, groups], as `Config.rows` and `Config.scales` have them. For "fp8" rows that
        is an FP32 for each 128 channels, or four UE8M0 to an int32. For "mxfp8" and "mxfp4" it is a
        uint8 for each 32, where b means 2^(b - 127), and for "nvfp4" the uint8 of an E4M3 for each
        16. Column-major bytes are four to an int32, and swizzled ones are padded to whole tiles.
        Opaque ones are as given."""
        return self._view("scales")

    @property
    def row_scales(self) -> torch.Tensor:
        """[capacity] in FP32: a factor for the whole row, with "per_token" scales."""
        return self._view("row_scales")

    @property
    def ids(self) -> torch.Tensor:
        """Global int32 experts, -1 in unused rows: [capacity, top_k], or by expert [capacity]."""
        return self._view("ids")

    @property
    def weights(self) -> torch.Tensor:
        """[capacity, top_k] in FP32, in the layouts by rank."""
        return self._view("weights")

    @property
    def counts(self) -> torch.Tensor:
        """[PEs], or by expert [local experts], in int32: how many rows each has."""
        return self._view("counts")

    @property
    def offsets(self) -> torch.Tensor:
        """As `counts`: the first row of each, in every layout but "rank"."""
        return self._view("offsets")

    @property
    def sources(self) -> torch.Tensor:
        """[capacity] in int32: the index of each row's token on its PE, with `Config.sources`."""
        return self._view("sources")

    @property
    def source_counts(self) -> torch.Tensor:
        """[PEs, local experts] in int32: the rows from each PE, by expert with `Config.sources`."""
        return self._view("source_counts")

    @property
    def results(self) -> torch.Tensor:
        """[capacity, hidden] in BF16, for the experts to fill. Unused rows are never read."""
        return self._view("results")

    @property
    def tiles(self) -> torch.Tensor:
        """[6] in int64, in "tiled": the descriptor by which a kernel awaits a tile's rows, finds
        their return addresses and signals their results. It is C's `moeshmem_row_tiles`."""
        return self._view("tiles")

    def _view(self, name: str) -> torch.Tensor:
        start, opaque = getattr(self._raw, name), self._opaque.get(name) if self._opaque else None
        cache, key = self._arrays.cache, (name, start, opaque)
        if key not in cache:
            # The tensor is kept for later calls, which may be outside inference mode.
            with torch.inference_mode(False):
                cache[key] = self._arrays.wrap(name, start, opaque)
        return cache[key]
