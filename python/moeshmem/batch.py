"""What a PE receives in a dispatch."""

import dataclasses
from typing import TYPE_CHECKING, Any

import torch

from ._compiler import untraced
from .errors import ArgumentError

if TYPE_CHECKING:
    from .exchange import Exchange


@dataclasses.dataclass(frozen=True)
class Routing:
    """Where a batch's tokens went. It owns its memory, so it outlives the lane's next dispatch."""

    tokens: int
    _memory: torch.Tensor = dataclasses.field(repr=False)
    _raw: Any = dataclasses.field(repr=False)


@untraced
class Batch:
    """What a PE receives. The tensors are the lane's own memory, and never move.

    Write `results` and only read the rest, until you start the batch's combine or the lane's next
    dispatch. Rows come by source PE, then by token; by expert, within each expert. In layout
    "masked", [capacity] below stands for [local experts, rows of each].
    """

    __slots__ = ("_exchange", "_kinds", "_raw", "lane", "tokens")

    def __init__(
        self, exchange: "Exchange", raw: Any, lane: int, tokens: int, kinds: tuple[torch.dtype, ...]
    ) -> None:
        self._exchange = exchange
        self._raw = raw
        self._kinds = kinds
        self.lane = lane
        self.tokens = tokens
        """How many this PE sent."""

    @property
    def capacity(self) -> int:
        """The rows in each tensor, used or not."""
        return int(self._raw.capacity)

    @property
    def rows(self) -> torch.Tensor:
        """[capacity, hidden] in BF16 or FP8. Opaque rows keep the width and dtype that they had."""
        return self._view("rows")

    @property
    def scales(self) -> torch.Tensor:
        """[capacity, groups of 128] in FP32, or four UE8M0 to an int32. Opaque ones as given."""
        return self._view("scales")

    @property
    def ids(self) -> torch.Tensor:
        """Global int32 experts, -1 in unused rows: [capacity, top_k], or by expert [capacity]."""
        return self._view("ids")

    @property
    def weights(self) -> torch.Tensor:
        """[capacity, top_k] in FP32, by rank."""
        return self._view("weights")

    @property
    def counts(self) -> torch.Tensor:
        """The rows from each PE, or of each local expert, in int32."""
        return self._view("counts")

    @property
    def offsets(self) -> torch.Tensor:
        """The first row of each of those, in int32, in every layout but "rank"."""
        return self._view("offsets")

    @property
    def sources(self) -> torch.Tensor:
        """[capacity] in int32: the index of each row's token on its PE, if `Config.sources`."""
        return self._view("sources")

    @property
    def source_counts(self) -> torch.Tensor:
        """[PEs, local experts] in int32: the rows from each PE, with `Config.sources`."""
        return self._view("source_counts")

    @property
    def results(self) -> torch.Tensor:
        """[capacity, hidden] in BF16, for the experts to fill. Unused rows are never read."""
        return self._view("results")

    def _view(self, name: str) -> torch.Tensor:
        views, key = self._exchange._views, (name, self.lane, self._kinds)
        if not getattr(self._raw, name) and self._exchange.local_experts:
            raise ArgumentError(f"the batch has no {name}: its Config or its call leaves them out")
        if key not in views:
            self._exchange._check_open()
            with torch.inference_mode(False):
                views[key] = self._make_view(name)
        return views[key]

    def _make_view(self, name: str) -> torch.Tensor:
        pe, dtype, shape, strides = self._exchange.pe, *self._geometry(name)
        if not (start := getattr(self._raw, name)) or not all(shape):
            return torch.empty(shape, dtype=dtype, device=pe.device)
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        memory = pe._wrap(start, (last + 1) * dtype.itemsize, self._exchange._claim)
        # torch.compile rebuilds a view from its base, and loses the change of dtype.
        return memory.view(dtype).as_strided(shape, strides).detach()

    def _geometry(self, name: str) -> tuple[torch.dtype, tuple[int, ...], tuple[int, ...]]:
        raw, config = self._raw, self._exchange.config
        pes, local = self._exchange.pe.size, len(self._exchange.local_experts)
        by_rank = config.layout in ("rank", "compact")
        if name in ("counts", "offsets"):
            return torch.int32, (pes if by_rank else local,), (1,)
        if name == "source_counts":
            return torch.int32, (pes, local), (local, 1)

        # The rest have rows: `width` elements, if more than a scalar, that lie `step` apart.
        dtype, width, stride, step = torch.int32, 0, 1, 1
        if name == "rows":
            dtype = self._kinds[0]
            width = config.row_bytes // dtype.itemsize or config.hidden
            stride = raw.row_stride // dtype.itemsize
        elif name == "scales":
            dtype, per_word = self._kinds[1], 512 if config.scales == "ue8m0" else 128
            if config.column_major:
                dtype = dtype if dtype.itemsize == 4 else torch.int32
                step = raw.scale_column_stride // 4
            width = config.scale_bytes // dtype.itemsize or -(-config.hidden // per_word)
            stride = raw.scale_stride // dtype.itemsize
        elif name == "results":
            dtype, width, stride = torch.bfloat16, config.hidden, config.hidden
        elif name == "weights" or (name == "ids" and by_rank):
            dtype = torch.float32 if name == "weights" else dtype
            width = stride = config.top_k
        shape, strides = [raw.capacity], [stride]
        if config.layout == "masked":
            shape = [local, raw.expert_rows]
            strides = [max(raw.expert_rows * stride, width * step), stride]
        if width:
            return dtype, (*shape, width), (*strides, step)
        return dtype, tuple(shape), tuple(strides)
