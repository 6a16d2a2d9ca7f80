"""A whole expert-parallel layer, and expert parallelism for Hugging Face transformers models."""

import dataclasses
import types
import zlib
from typing import Any, NoReturn

import torch
from torch.compiler import is_dynamo_compiling

from . import _generation, _models, _traced
from ._compiler import inlined, untraced_function
from ._moe import MoE, load_gemms
from ._tensors import capturing
from .batch import Batch
from .config import Config
from .errors import ArgumentError, MismatchError, UnsupportedError
from .exchange import Exchange
from .pe import PE

__all__ = ["ExpertParallel", "MoE", "config_for", "parallelize"]


class ExpertParallel(torch.nn.Module):
    """Takes the place of a layer's experts, and keeps only this PE's.

    `experts` is a module as transformers 5 has them: it has `num_experts`, parameters whose first
    dimension is the expert, and `forward(hidden_states, top_k_index, top_k_weights)`. It is cut
    down in place, and still does the arithmetic. Layers that run in turn can share the exchange,
    which may have more experts and choices than they do, and more channels than their `hidden`.
    Rows travel as BF16.

    Its calls are tagged with its number among those layers, so every PE makes them in one order.
    The model cannot check the exchange, so a kernel of it that gives up now fails its stream.
    """

    def __init__(self, experts: torch.nn.Module, exchange: Exchange, *, hidden: int = 0) -> None:
        super().__init__()
        config, pe = exchange.config, exchange.pe
        self._check(config)
        self._experts = _models.count_experts(experts)
        self._hidden = hidden or config.hidden
        if not 0 < self._experts <= config.experts or not 0 < self._hidden <= config.hidden:
            raise ArgumentError(
                f"experts is a {type(experts).__name__}: give a module with num_experts of up to"
                f" {config.experts}, whose parameters all have that as their first dimension, and"
                f" whose rows have up to {config.hidden} channels"
            )
        own = dataclasses.replace(config, experts=self._experts, top_k=1)
        self._kept = own.local_experts(pe.rank, pe.size)
        self._places = _places(own, exchange) if self._experts < config.experts else None
        self.exchange = exchange
        self.tag = exchange._add_layer()
        self._schedule = _generation.schedule_of(pe)
        # The compiler makes a graph for each value of an int, but one for all values of a tensor.
        self._tag = torch.tensor(self.tag, device="cpu")
        self._number = torch.tensor(self._schedule.add(self._serve), device="cpu")
        self.local = experts
        _keep(experts, self._kept)

    def _check(self, config: Config) -> None:
        if (config.layout, config.rows, config.alignment) != ("expert", "bf16", 1):
            raise ArgumentError(f"exchange has {config}: use layout 'expert' and plain BF16 rows")

    def forward(
        self, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
    ) -> torch.Tensor:
        if self._schedule.active:
            _generation.serve_until(self.exchange._description.name, self._number)
        return self._run(hidden_states, top_k_index, top_k_weights)

    def _serve(self) -> None:
        """Runs this PE's experts for the others' tokens."""
        none = torch.empty(0, self._hidden, dtype=self._dtype(), device=self.exchange.pe.device)
        self._run(none, none[:, :1].long(), none[:, :1])

    @inlined
    def _run(self, states: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        exchange = self.exchange
        try:
            tokens = self._fit(states, ids, weights)
        except Exception:
            exchange._refuse("dispatch", 0)
            raise
        tag: Any = self._tag if is_dynamo_compiling() else self.tag
        # Experts that learn keep their rows, even if the tokens require no gradient.
        if learning := self._learning():
            batch = _traced.dispatch(exchange, *tokens, 0, {"tag": tag})
        else:
            batch = exchange.dispatch(*tokens, tag=tag)
        try:
            if used := self._count_rows(batch):
                rows = batch.rows[:used, : self._hidden].to(self._dtype()).contiguous()
                results = _widened(self._compute(batch, rows).bfloat16(), exchange.config.hidden)
            else:
                # This PE must join the backward pass even so.
                results = batch.rows[:0] + sum(each[:0].sum().bfloat16() for each in learning)
        except Exception:
            exchange._refuse("combine", 0)
            raise
        out = exchange.combine(batch, results=results)
        return out[:, : self._hidden].to(states.dtype).contiguous()

    def _fit(
        self, states: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Gives the layer's tokens the exchange's shape."""
        config = self.exchange.config
        if states.dim() != 2 or states.size(1) != self._hidden:
            raise ArgumentError(
                f"hidden_states has shape {list(states.shape)}: give [tokens, {self._hidden}]"
            )
        if self._places is not None:
            ids = self._places[ids.clamp(min=0)].where(ids >= 0, ids)
        return (
            _widened(states.bfloat16(), config.hidden),
            _widened(ids, config.top_k, -1),
            _widened(weights.float(), config.top_k),
        )

    def _learning(self) -> list[torch.nn.Parameter]:
        if not torch.is_grad_enabled():
            return []
        return [each for each in self.local.parameters() if each.requires_grad]

    def _dtype(self) -> torch.dtype:
        """What the experts compute in. Quantised ones take BF16."""
        for each in self.local.parameters():
            if each.dim() >= 3:
                wide = each.is_floating_point() and each.element_size() > 1
                return each.dtype if wide else torch.bfloat16
        return torch.bfloat16

    def _in_graph(self) -> bool:
        return is_dynamo_compiling() or capturing(self.exchange.pe.device)

    def _count_rows(self, batch: Batch) -> int:
        # A graph cannot ask how many rows came, so it computes them all. The unused are never read.
        if self._in_graph():
            return batch.capacity if len(self._kept) else 0
        return int(batch.counts.sum())

    def _local_ids(self, batch: Batch, rows: int) -> torch.Tensor:
        return (batch.ids[:rows] - self.exchange.local_experts.start).clamp(min=0).long()

    def _compute(self, batch: Batch, rows: torch.Tensor) -> torch.Tensor:
        # Combine applies the weights.
        ids = self._local_ids(batch, len(rows))[:, None]
        return self.local(rows, ids, rows.new_ones(len(rows), 1))  # type: ignore[no-any-return]

    def state_dict(self, *_: Any, **__: Any) -> NoReturn:
        """A checkpoint of one PE's experts would load as a model whose experts are random."""
        local, experts = self._kept, self._experts
        raise UnsupportedError(
            f"this PE keeps only {len(local)} of a layer's {experts} experts, so it cannot save the"
            " model: save it before parallelize, which leaves the weights as they are"
        )


class _OverlappedExperts(ExpertParallel):
    """An `MoE` does the arithmetic, with the weights of the model's own module."""

    def __init__(self, experts: torch.nn.Module, exchange: Exchange, *, hidden: int = 0) -> None:
        super().__init__(experts, exchange, hidden=hidden)
        self.local = MoE(exchange, *_models.swiglu_weights(experts))

    def _check(self, config: Config) -> None:
        """`MoE` does."""

    @untraced_function
    def _run(self, states: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        try:
            tokens = self._fit(states, ids, weights)
        except Exception:
            self.exchange._refuse("dispatch", 0)
            raise
        return self.local(*tokens, tag=self.tag).to(states.dtype)  # type: ignore[no-any-return]


class _Llama4Experts(ExpertParallel):
    """Llama 4's experts take no ids, but equally many rows for each expert in turn."""

    def _compute(self, batch: Batch, rows: torch.Tensor) -> torch.Tensor:
        most = self.exchange.pe.size * self.exchange.config.max_tokens
        each = most if self._in_graph() else int(batch.counts.max())
        starts, ids = batch.offsets[: len(self._kept)], self._local_ids(batch, len(rows))
        taken = starts[:, None] + torch.arange(each, device=rows.device)
        results = self.local(rows[taken.flatten().clamp(max=len(rows) - 1)])
        places = torch.arange(len(rows), device=rows.device) - starts[ids]
        return results[ids * each + places.clamp(max=each - 1)]  # type: ignore[no-any-return]


def _llama4_forward(block: Any, hidden_states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Llama 4 weights an expert's input and not its result, so each choice has its own row."""
    states = hidden_states.flatten(0, -2)
    scores, logits = block.router(states)
    out = block.shared_expert(states)
    for ids in logits.topk(block.top_k).indices.split(1, 1):
        weights = scores.gather(1, ids)
        out = out + block.experts(states * weights, ids, torch.ones_like(weights))
    return out, logits


def _widened(tensor: torch.Tensor, width: int, value: int = 0) -> torch.Tensor:
    if (missing := width - tensor.size(-1)) > 0:
        tensor = torch.nn.functional.pad(tensor, (0, missing), value=value)
    return tensor.contiguous()


def _places(own: Config, exchange: Exchange) -> torch.Tensor:
    """Spreads a layer with fewer experts over all PEs, and gives the exchange's id for each."""
    pe, places = exchange.pe, list[int]()
    for rank in range(pe.size):
        room = exchange.config.local_experts(rank, pe.size)
        places += room[: len(own.local_experts(rank, pe.size))]
    return torch.tensor(places, device=pe.device)


def _keep(experts: torch.nn.Module, local: range) -> None:
    count = _models.count_experts(experts)
    for module in experts.modules():
        for name, tensor in [
            *module.named_parameters(recurse=False),
            *module.named_buffers(recurse=False),
        ]:
            if tensor.shape[:1] != (count,):
                continue
            kept = tensor.detach()[local.start : local.stop].clone()
            if isinstance(tensor, torch.nn.Parameter):
                kept = torch.nn.Parameter(kept, tensor.requires_grad)
            setattr(module, name, kept)
    experts.num_experts = len(local)  # type: ignore[assignment]


def config_for(model: torch.nn.Module, max_tokens: int, *, overlap: bool = False) -> Config:
    """The shape of the exchange for a transformers model, with up to `max_tokens` on a PE."""
    layers = _models.find_layers(model)
    config = Config(
        hidden=max(layer.hidden + -layer.hidden % 8 for layer in layers),
        experts=max(_models.count_experts(layer.experts) for layer in layers),
        top_k=max(layer.top_k for layer in layers),
        max_tokens=max_tokens,
        layout="expert",
    )
    if not overlap:
        return config
    downs = [_models.swiglu_weights(layer.experts)[1] for layer in layers]
    if len(kinds := {(*down.shape[:2], down.dtype) for down in downs}) > 1:
        raise ArgumentError(
            f"the layers' (experts, hidden, dtype) are {sorted(kinds, key=str)}, and overlap needs"
            " them alike: leave it off"
        )
    fp8 = downs[0].element_size() == 1
    return dataclasses.replace(config, layout="tiled", rows="fp8" if fp8 else "bf16")


def _check_alike(layers: list[_models.Layer], pe: PE) -> None:
    """The exchange compares only the largest shapes, and layers that differ would pair wrongly."""
    shapes = [(_models.count_experts(each.experts), each.hidden, each.top_k) for each in layers]
    digest, ones = zlib.crc32(repr(shapes).encode()), 0xFFFF_FFFF
    if pe._max(digest) != ones - pe._max(ones - digest):
        raise MismatchError(
            f"the PEs' models differ, and PE {pe.rank}'s layers have (experts, hidden, top_k) ="
            f" {shapes}: load the same model on each"
        )


def parallelize(
    model: torch.nn.Module, pe: PE, max_tokens: int, *, overlap: bool = False
) -> Exchange:
    """Makes every MoE layer of a transformers model expert-parallel, in place.

    It is collective, and returns the exchange that the layers share. If any PE's arguments are
    refused, no PE's model is changed. Each PE then gives the model its own tokens, and all must
    call it, or its `generate`, equally often. Move it to the GPU afterwards, so that only this PE's
    experts go there.

    With `overlap`, an `MoE` takes the place of each layer's own arithmetic. That is for inference,
    with plain SwiGLU experts in BF16 or block FP8.
    """
    if not isinstance(pe, PE):
        raise ArgumentError(f"pe is {pe!r}: give a moeshmem.PE")
    with pe._turn():
        layers, config = _models.find_layers(model), config_for(model, max_tokens, overlap=overlap)
        if overlap:
            load_gemms(pe.device)
            for layer in layers:
                _models.swiglu_weights(layer.experts, pe.fp8)
    _check_alike(layers, pe)
    exchange = Exchange(pe, config)
    # Blocks that share their experts must not cut them twice.
    wrapped: dict[torch.nn.Module, ExpertParallel] = {}
    for block, experts, hidden, _ in layers:
        if experts not in wrapped:
            kind = _Llama4Experts if _models.is_llama4(block) else ExpertParallel
            kind = _OverlappedExperts if overlap else kind
            wrapped[experts] = kind(experts, exchange, hidden=hidden)
        block.experts = wrapped[experts]
        if _models.is_llama4(block):
            block.forward = types.MethodType(_llama4_forward, block)
    if generate := getattr(model, "generate", None):
        model.generate = _generation.scheduled(generate, pe)  # type: ignore[assignment]
    return exchange
