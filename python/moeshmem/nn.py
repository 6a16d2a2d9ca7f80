"""Expert parallelism for Hugging Face transformers models, in inference."""

from typing import Any, NoReturn

import torch

from ._compiler import untraced
from ._tensors import capturing
from .batch import Batch
from .config import Config
from .errors import ArgumentError, UnsupportedError
from .exchange import Exchange
from .pe import PE


@untraced
class ExpertParallel(torch.nn.Module):
    """Takes the place of a layer's experts, and keeps only this PE's.

    `experts` is a module as transformers 5 has them: it has `num_experts`, parameters whose first
    dimension is the expert, and `forward(hidden_states, top_k_index, top_k_weights)`. It is cut
    down in place, and still does the arithmetic. Layers that run in turn can share the exchange.

    Its calls are tagged with its number among those layers, so every PE makes them in one order.
    The model cannot check the exchange, so a kernel of it that gives up now fails its stream.
    """

    def __init__(self, experts: torch.nn.Module, exchange: Exchange) -> None:
        super().__init__()
        config = exchange.config
        if (config.layout, config.rows, config.alignment) != ("expert", "bf16", 1):
            raise ArgumentError(f"exchange has {config}: use layout 'expert' and plain BF16 rows")
        if _count_experts(experts) != config.experts:
            raise ArgumentError(
                f"experts is a {type(experts).__name__}: give a module with num_experts ="
                f" {config.experts}, whose parameters all have that as their first dimension"
            )
        self.exchange = exchange
        self.tag = exchange._add_layer()
        self.local = experts
        _keep(experts, exchange.local_experts)

    def forward(
        self, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
    ) -> torch.Tensor:
        exchange = self.exchange
        try:
            if torch.is_grad_enabled() and hidden_states.requires_grad:
                raise ArgumentError(
                    "hidden_states requires a gradient, which would stop here: use torch.no_grad()"
                )
            given = hidden_states, top_k_index, top_k_weights.float()
            rows, ids, weights = (tensor.contiguous() for tensor in given)
        except Exception:
            exchange._refuse("dispatch", 0)
            raise
        batch = exchange.dispatch(rows, ids, weights, tag=self.tag)
        try:
            self._compute(batch, top_k_weights.dtype)
        except Exception:
            exchange._refuse("combine", 0)
            raise
        return exchange.combine(batch)

    def _compute(self, batch: Batch, weights_dtype: torch.dtype) -> None:
        local = self.exchange.local_experts
        # A graph cannot ask how many rows came, so it computes them all. The unused are never read.
        if capturing(self.exchange.pe.device):
            used = batch.capacity if local else 0
        else:
            used = int(batch.counts.sum())
        if used:
            ids = (batch.ids[:used, None] - local.start).clamp_(min=0).long()
            # Combine applies the weights.
            ones = torch.ones(used, 1, dtype=weights_dtype, device=ids.device)
            with torch.no_grad():
                batch.results[:used] = self.local(batch.rows[:used], ids, ones)

    def state_dict(self, *_: Any, **__: Any) -> NoReturn:
        """A checkpoint of one PE's experts would load as a model whose experts are random."""
        local, experts = self.exchange.local_experts, self.exchange.config.experts
        raise UnsupportedError(
            f"this PE keeps only {len(local)} of a layer's {experts} experts, so it cannot save the"
            " model: save it before parallelize, which leaves the weights as they are"
        )


def _count_experts(module: torch.nn.Module) -> int:
    """How many experts the module has, or 0 if it is not of the kind that can be cut."""
    count = getattr(module, "num_experts", 0)
    shapes = [parameter.shape for parameter in module.parameters()]
    stacked = any(len(shape) >= 3 for shape in shapes)
    return count if stacked and all(shape[:1] == (count,) for shape in shapes) else 0


def _keep(experts: torch.nn.Module, local: range) -> None:
    count = _count_experts(experts)
    for module in experts.modules():
        for name, tensor in [
            *module.named_parameters(recurse=False),
            *module.named_buffers(recurse=False),
        ]:
            if tensor.shape[:1] != (count,):
                continue
            kept = tensor.detach()[local.start : local.stop].clone()
            if isinstance(tensor, torch.nn.Parameter):
                kept = torch.nn.Parameter(kept, requires_grad=False)
            setattr(module, name, kept)
    experts.num_experts = len(local)  # type: ignore[assignment]


def _find_experts(model: torch.nn.Module) -> list[str]:
    return [
        name
        for name, module in model.named_modules()
        if name.endswith(".experts") and _count_experts(module)
    ]


def config_for(model: torch.nn.Module, max_tokens: int) -> Config:
    """The shape of the exchange for a transformers model, with up to `max_tokens` on a PE."""
    names = _find_experts(model)
    if not names:
        raise ArgumentError(
            f"model is a {type(model).__name__}, with no module named `experts` whose parameters"
            " are stacked by expert: give a mixture-of-experts model of transformers 5"
        )
    settings = model.config.get_text_config()  # type: ignore[operator, union-attr]
    if not isinstance(top_k := getattr(settings, "num_experts_per_tok", None), int):
        raise ArgumentError("model has no num_experts_per_tok: wrap its experts in ExpertParallel")
    return Config(
        hidden=settings.hidden_size,
        experts=_count_experts(model.get_submodule(names[0])),
        top_k=top_k,
        max_tokens=max_tokens,
        layout="expert",
    )


def parallelize(model: torch.nn.Module, pe: PE, max_tokens: int) -> Exchange:
    """Makes every MoE layer of a BF16 transformers model expert-parallel, in place.

    It is collective, and returns the exchange that the layers share. Each PE then gives the model
    its own tokens, and all must call it equally often. Move it to the GPU afterwards, so that only
    this PE's experts go there.
    """
    with pe._turn():
        config = config_for(model, max_tokens)
    exchange = Exchange(pe, config)
    for name in _find_experts(model):
        parent, _, _ = name.rpartition(".")
        model.get_submodule(parent).experts = ExpertParallel(model.get_submodule(name), exchange)
    return exchange
