"""A whole expert-parallel layer, and the example of experts that run beside their exchange."""

from typing import Any

import torch

from ._compiler import untraced
from ._library import integer
from ._tensors import address, check_tensor
from .batch import Batch
from .config import Config
from .errors import ArgumentError, UnsupportedError
from .exchange import Exchange

_BLOCK = 128
# Up to this many rows for an average expert, most have one tile, and a lower one is quicker.
_FEW_ROWS = 64
# Programs idle for half an item at the end of a launch, so each needs many in a part of the tiles.
_MOST_PARTS, _LEAST_ITEMS = 8, 16


@untraced
class MoE(torch.nn.Module):
    """SwiGLU experts between a dispatch and a combine, for inference. docs/layer.md is the manual.

    exchange: of the shape that `MoE.config` gives. Layers that run in turn can share it.
    gate_up: [local experts, 2 * inner, hidden], with each expert's gate before its up.
    down: [local experts, hidden, inner]. Both are BF16, or `PE.fp8` for an exchange of FP8 rows.
    gate_up_scales, down_scales: for FP8, the FP32 factor of each block of 128 by 128.
    overlap: the GEMMs take each tile as it arrives, and send its results as they finish it.
        Without it they run between the exchange's calls, and give the same bits.
    multiprocessors: the most that the layer takes, by default all the GPU's.
    """

    gate_up: torch.Tensor
    down: torch.Tensor
    gate_up_scales: torch.Tensor | None
    down_scales: torch.Tensor | None

    @staticmethod
    def config(
        pes: int,
        *,
        hidden: int,
        experts: int,
        top_k: int,
        max_tokens: int,
        fp8: bool = False,
        capacity: int = 0,
    ) -> Config:
        """The exchange for a job of `pes`. `capacity` is `Config`'s, rounded up to whole tiles."""
        rows = integer("pes", pes) * integer("max_tokens", max_tokens) * integer("top_k", top_k)
        tile = 64 if rows <= _FEW_ROWS * integer("experts", experts) else 128
        if integer("capacity", capacity) > 0:
            capacity += -capacity % tile
        return Config(
            hidden=hidden,
            experts=experts,
            top_k=top_k,
            max_tokens=max_tokens,
            layout="tiled",
            rows="fp8" if fp8 else "bf16",
            alignment=tile,
            capacity=capacity,
        )

    def __init__(
        self,
        exchange: Exchange,
        gate_up: torch.Tensor,
        down: torch.Tensor,
        gate_up_scales: torch.Tensor | None = None,
        down_scales: torch.Tensor | None = None,
        *,
        overlap: bool = True,
        multiprocessors: int = 0,
    ) -> None:
        super().__init__()
        _check_exchange(exchange, overlap)
        self.exchange, self.overlap = exchange, overlap
        weights = gate_up, down, gate_up_scales, down_scales
        # The module may be moved to the PE's device later.
        _check_weights(exchange, getattr(down, "device", exchange.pe.device), *weights)
        for name, tensor in zip(_WEIGHTS, weights, strict=True):
            self.register_buffer(name, None if tensor is None else tensor.detach())
        self._gemms = load_gemms(exchange.pe.device)
        if integer("multiprocessors", multiprocessors) < 0:
            raise ArgumentError(f"multiprocessors is {multiprocessors}: give a count, or 0 for all")
        most = self._gemms.multiprocessors(exchange.pe.device)
        self.multiprocessors = min(multiprocessors or most, most)

    def forward(
        self, rows: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor, **options: Any
    ) -> torch.Tensor:
        """Takes the arguments of `Exchange.dispatch`, and returns the output of its combine."""
        exchange = self.exchange
        try:
            if torch.is_grad_enabled() and any(
                getattr(each, "requires_grad", False) for each in (rows, weights)
            ):
                raise UnsupportedError("MoE has no gradients: call it under torch.no_grad()")
            _check_weights(exchange, exchange.pe.device, *map(self._buffers.get, _WEIGHTS))
            # Each launch's programs draw their work from a counter, which Triton wants aligned.
            drawn = torch.zeros(2 * _MOST_PARTS, 4, dtype=torch.int32, device=exchange.pe.device)
        except Exception:
            exchange._refuse("dispatch", options.get("lane", 0))
            raise
        batch = exchange.dispatch(rows, ids, weights, **options)
        try:
            if not self.overlap and exchange.config.layout == "tiled":
                self._gemms(exchange, batch).await_all(self.multiprocessors)
            how = self._compute(batch, drawn, self.multiprocessors)
        except Exception:
            exchange._refuse("combine", batch.lane)
            raise
        return exchange.combine(batch, **how)

    def _compute(self, batch: Batch, drawn: torch.Tensor, programs: int) -> dict[str, Any]:
        """Queues both GEMMs, and returns the keywords that tell the combine of their results."""
        exchange, gemms = self.exchange, self._gemms(self.exchange, batch)
        gate_up, down = (self.gate_up, self.gate_up_scales), (self.down, self.down_scales)
        fp8, inner = self.down_scales is not None, self.down.size(2)
        rows = batch.rows, batch.scales if fp8 else None
        activations = (
            self.down.new_empty(batch.capacity, inner),
            batch.scales.new_empty(batch.capacity, inner // _BLOCK) if fp8 else None,
        )
        if not self.overlap:
            # A tiled combine pushes its results, so they need not pass through the heap.
            is_tiled = exchange.config.layout == "tiled"
            results = torch.empty_like(batch.results) if is_tiled else batch.results
            gemms.first(rows, gate_up, activations, None, drawn[0], programs)
            gemms.second(activations, down, results, None, drawn[1], programs)
            return {"results": results} if is_tiled else {}

        offer, tiles = exchange.overlap(), batch.tiles
        parts, fewer = 1, programs
        if offer.signals:
            # Results are most of the bytes, so the GEMMs take turns and some leave early.
            expected = batch.tokens * exchange.config.top_k // exchange.config.alignment
            items = expected * inner // _BLOCK
            parts = max(1, min(_MOST_PARTS, items // (programs * _LEAST_ITEMS)))
            # The kernel that sends them needs multiprocessors of its own.
            fewer = max(1, programs - offer.returning)
        for i in range(parts):
            part, counters = (i, parts), drawn[2 * i :]
            gemms.first(rows, gate_up, activations, tiles, counters[0], programs, part)
            threshold = gemms.second(
                activations, down, None, tiles, counters[1], fewer, part, offer.signals
            )
        return {"scattered": True, "threshold": threshold}


_WEIGHTS = "gate_up", "down", "gate_up_scales", "down_scales"


def load_gemms(device: torch.device) -> Any:
    """Imports Triton, which nothing else in `moeshmem.nn` needs."""
    try:
        from .triton._launch import Gemms
    except ImportError as error:
        raise UnsupportedError(f"MoE needs Triton 3.6 or later: install it ({error})") from error
    Gemms.check(device)
    return Gemms


def _check_exchange(exchange: Exchange, overlap: bool) -> None:
    if not isinstance(exchange, Exchange):
        raise ArgumentError(f"exchange is {type(exchange).__name__}: give a moeshmem.Exchange")
    config = exchange.config
    allowed: dict[str, tuple[object, ...]] = {
        "layout": ("tiled",) if overlap else ("tiled", "expert"),
        "alignment": (64, 128),
        "rows": ("bf16", "fp8"),
        "scales": ("fp32", "pow2"),
        "column_major": (False,),
    }
    for name, values in allowed.items():
        if (value := getattr(config, name)) not in values:
            raise ArgumentError(
                f"the exchange's {name} is {value!r}: use {' or '.join(map(repr, values))}, as"
                " MoE.config does"
            )
    for name, multiple in ("hidden", _BLOCK), ("capacity", config.alignment):
        if (value := getattr(config, name)) % multiple:
            raise ArgumentError(f"the exchange's {name} is {value}: use a multiple of {multiple}")


def _check_weights(exchange: Exchange, device: torch.device, *weights: Any) -> None:
    local, hidden = len(exchange.local_experts), exchange.config.hidden
    fp8 = exchange.config.rows == "fp8"
    inner = check_tensor("down", weights[1], device, None, (local, hidden, None)).size(2)
    if not inner or inner % _BLOCK:
        raise ArgumentError(f"down has an inner size of {inner}: use a multiple of {_BLOCK}")
    dtype = exchange.pe.fp8 if fp8 else torch.bfloat16
    for i, (n, k) in enumerate([(2 * inner, hidden), (hidden, inner)]):
        name, scales = _WEIGHTS[i], weights[i + 2]
        if address(name, weights[i], device, (dtype,), (local, n, k)) % 16:
            raise ArgumentError(f"{name} does not start at a multiple of 16 bytes: clone it")
        if fp8:
            blocks = local, n // _BLOCK, k // _BLOCK
            address(f"{name}_scales", scales, device, (torch.float32,), blocks)
        elif scales is not None:
            raise ArgumentError(f"{name}_scales is given for BF16: use an exchange with fp8=True")
