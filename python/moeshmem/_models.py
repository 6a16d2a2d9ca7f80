"""Finds the MoE layers of a transformers model and their shapes. It changes nothing."""

import inspect
from typing import Any, NamedTuple

import torch

from .errors import ArgumentError

_TOP_K_NAMES = ("num_experts_per_tok", "top_k_experts")


class Layer(NamedTuple):
    block: torch.nn.Module
    """The module whose `experts` these are."""
    experts: torch.nn.Module
    hidden: int
    top_k: int
    """The choices in one dispatch."""


def count_experts(module: torch.nn.Module) -> int:
    """How many experts the module has, or 0 if it is not of the kind that can be cut."""
    count = getattr(module, "num_experts", 0)
    shapes = [parameter.shape for parameter in module.parameters()]
    stacked = any(len(shape) >= 3 for shape in shapes)
    return count if stacked and all(shape[:1] == (count,) for shape in shapes) else 0


def _row_width(experts: torch.nn.Module, settings: Any) -> int:
    """The channels that the experts take, which in a latent MoE are fewer than the model's."""
    down = getattr(experts, "down_proj", None)
    if isinstance(down, torch.Tensor) and down.dim() == 3 and hasattr(experts, "is_transposed"):
        return down.size(2 if experts.is_transposed else 1)
    return int(settings.hidden_size)


def _takes_choices(experts: torch.nn.Module) -> bool:
    try:
        inspect.signature(experts.forward).bind("hidden_states", "top_k_index", "top_k_weights")
    except TypeError:
        return False
    return True


def is_llama4(block: torch.nn.Module) -> bool:
    """A subclass may route in another way, so it does not count."""
    return type(block).__name__ == "Llama4TextMoe"


def find_layers(model: torch.nn.Module) -> list[Layer]:
    layers = []
    for name, block in model.named_modules() if hasattr(model, "config") else ():
        experts, name = getattr(block, "experts", None), f"{name}.experts"
        if not isinstance(experts, torch.nn.Module):
            continue
        if hasattr(experts, "exchange"):
            raise ArgumentError(f"{name} is expert-parallel already: parallelize a model once")
        if not count_experts(experts):
            continue
        if not (is_llama4(block) or _takes_choices(experts)):
            raise ArgumentError(
                f"{name} is a {type(experts).__name__}, which cannot be called with"
                " (hidden_states, top_k_index, top_k_weights): give it such a forward method"
            )
        settings = getattr(experts, "config", model.config).get_text_config()  # type: ignore[operator, union-attr]
        top_k = 1 if is_llama4(block) else _find_top_k(name, block, settings)
        layers.append(Layer(block, experts, _row_width(experts, settings), top_k))
    if not layers:
        raise ArgumentError(
            f"model is a {type(model).__name__}, with no module named `experts` whose parameters"
            " are stacked by expert: give a mixture-of-experts model of transformers 5"
        )
    return layers


def _find_top_k(name: str, block: torch.nn.Module, settings: object) -> int:
    # The router comes first, because layers can differ from the model's settings.
    routers = getattr(block, "gate", None), getattr(block, "router", None), block
    found = [getattr(router, "top_k", None) for router in routers]
    for top_k in (*found, *(getattr(settings, each, None) for each in _TOP_K_NAMES)):
        if isinstance(top_k, int):
            return top_k
    raise ArgumentError(
        f"{name} has no router with a top_k, and its config no {' or '.join(_TOP_K_NAMES)}: set"
        " one, or wrap the experts in ExpertParallel yourself"
    )
