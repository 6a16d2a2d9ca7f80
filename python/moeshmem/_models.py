"""Finds the MoE layers of a transformers model and their shapes. It changes nothing."""

import inspect
from typing import Any, NamedTuple

import torch

from .errors import ArgumentError

_TOP_K_NAMES = ("num_experts_per_tok", "top_k_experts")
_SWIGLU_NAMES = ("gate_up_proj", "down_proj", "gate_up_proj_scale_inv", "down_proj_scale_inv")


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


def swiglu_weights(experts: Any, fp8: torch.dtype | None = None) -> list[torch.Tensor]:
    """The tensors that `MoE` takes, if it computes what the module does. `fp8` is the device's."""
    found = dict(experts.named_parameters())
    names = _SWIGLU_NAMES[: 4 if len(found) > 2 else 2]
    if set(found) != set(names):
        flaw = f"has the parameters {list(found)}"
    elif getattr(experts, "is_transposed", True) or not _gates_by_silu(experts):
        flaw = "has transposed weights or another activation"
    else:
        weights = [found[name] for name in names]
        count, hidden, inner = weights[1].shape
        dtype = torch.bfloat16 if len(names) == 2 else fp8 or weights[1].dtype
        shapes = [(count, 2 * inner, hidden), (count, hidden, inner)]
        wanted = [(shape, dtype) for shape in shapes]
        wanted += [((count, n // 128, k // 128), torch.float32) for _, n, k in shapes]
        kinds = [(tuple(each.shape), each.dtype) for each in weights]
        if hidden % 128 == inner % 128 == 0 and kinds == wanted[: len(names)]:
            if all(each.is_contiguous() for each in weights):
                return weights
            flaw = "has weights that are not contiguous"
        else:
            flaw = f"has weights of {kinds}"
    raise ArgumentError(
        f"{type(experts).__name__} {flaw}: leave overlap off, as it needs plain SwiGLU with sizes"
        " that are multiples of 128, in BF16 or in the device's FP8 with FP32 scales for 128 x 128"
    )


def _gates_by_silu(experts: Any) -> bool:
    """Models clamp, shift and interleave in many ways, so this tries the function itself."""
    gate, up = torch.tensor([[-1e4, -2, 0.5, 3, 1e4, 1], [1, 3, -2, 1e4, 2, -1e4]], device="cpu")
    gated = experts._apply_gate(torch.cat([gate, up])[None])
    return bool(torch.allclose(gated, torch.nn.functional.silu(gate) * up))
