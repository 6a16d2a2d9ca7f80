"""What a PE receives in a dispatch."""

from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from .exchange import Exchange


class Batch:
    """What a PE receives. The tensors are the lane's own memory, and never move.

    Write `results` and only read the rest, until you start the batch's combine or the lane's next
    dispatch. Rows come by source PE, then by token; in layout "expert", within each expert.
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
        """[capacity, groups of 128] in FP32 for FP8 rows. Opaque scales are as they were."""
        return self._view("scales")

    @property
    def ids(self) -> torch.Tensor:
        """Global int32 experts, -1 in unused rows: [capacity, top_k], or by expert [capacity]."""
        return self._view("ids")

    @property
    def weights(self) -> torch.Tensor:
        """[capacity, top_k] in FP32, in layout "rank"."""
        return self._view("weights")

    @property
    def counts(self) -> torch.Tensor:
        """The rows from each PE, or of each local expert, in int32."""
        return self._view("counts")

    @property
    def offsets(self) -> torch.Tensor:
        """Each local expert's first row in int32, in layout "expert"."""
        return self._view("offsets")

    @property
    def results(self) -> torch.Tensor:
        """[capacity, hidden] in BF16, for the experts to fill. Unused rows are never read."""
        return self._view("results")

    def _view(self, name: str) -> torch.Tensor:
        views, key = self._exchange._views, (name, self.lane, self._kinds)
        if key not in views:
            self._exchange._check_open()
            with torch.inference_mode(False):
                views[key] = self._make_view(name)
        return views[key]

    def _make_view(self, name: str) -> torch.Tensor:
        raw, exchange = self._raw, self._exchange
        config, by_rank = exchange.config, exchange.config.layout == "rank"

        def array(dtype: torch.dtype, *shape: int) -> torch.Tensor:
            size = torch.Size(shape).numel() * dtype.itemsize
            if not (start := getattr(raw, name)) or not size:
                return torch.empty(
                    (0, *shape[1:]) if size else shape, dtype=dtype, device=exchange.pe.device
                )
            return exchange.pe._wrap(start, size).view(dtype).view(shape)

        if name == "rows":
            dtype = self._kinds[0]
            width = config.row_bytes // dtype.itemsize or config.hidden
            return array(dtype, raw.capacity, raw.row_stride // dtype.itemsize)[:, :width]
        if name == "scales":
            return array(self._kinds[1], raw.capacity, raw.scale_stride // self._kinds[1].itemsize)
        if name == "results":
            return array(torch.bfloat16, raw.capacity, config.hidden)
        if name == "weights":
            return array(torch.float32, raw.capacity, config.top_k)
        if name == "ids":
            return array(torch.int32, raw.capacity, *[config.top_k][:by_rank])
        return array(torch.int32, exchange.pe.size if by_rank else len(exchange.local_experts))
