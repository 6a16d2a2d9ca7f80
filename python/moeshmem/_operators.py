"""Dispatch and combine as torch.library operators, with fake kernels and gradients.

The operators return copies. The compiler reuses an operator's outputs and autograd keeps them,
while peers overwrite a lane's own memory at its next dispatch.

All that links a dispatch to its combine is in three tensors. `handle` is a `_Handle`, on the host.
`routing` outlives the lane's later batches, for the backward pass. `link` is empty: it has autograd
visit the dispatch even on a PE whose results depend on none of its rows.
"""

import ctypes
from typing import Any

import torch
from torch import Tensor

from . import _abi, _gradients
from ._compiler import collective_operator
from ._library import calls
from ._registry import ARRAYS, exchange_named
from .batch import Batch, Routing
from .config import Config
from .errors import UnsupportedError

# The arrays, and then the load, handle, routing and link. A schema needs them written out.
Dispatched = tuple[
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
    Tensor,
]


class _Handle(ctypes.Structure):
    _fields_ = (
        ("batch", _abi.Batch),
        ("routing", _abi.Routing),
        ("lane", ctypes.c_int64),
        ("tag", ctypes.c_int64),
    )


def scales_option(config: Config) -> str:
    """No format takes both kinds of scale, so the operator has one argument for them."""
    return "global_scale" if config.rows == "nvfp4" else "scales"


def raw_batch_in(handle: Tensor) -> Any:
    return _Handle.from_buffer_copy(handle.numpy()).batch


def _dense(*tensors: Tensor | None) -> list[Any]:
    """The compiler chooses the strides of its own tensors, and may pad them."""
    return [None if tensor is None else tensor.contiguous() for tensor in tensors]


def _dispatched(
    name: str, rows: Tensor, scales: Tensor | None, counts_load: bool, keeps: bool
) -> Dispatched:
    exchange = exchange_named(name)
    known = exchange._description
    opaque = {"rows": rows, "scales": scales} if known.config.row_bytes else {}
    experts = len(exchange.local_experts) if counts_load else 0
    return (  # type: ignore[return-value]
        *(known.empty(array, opaque.get(array)) for array in ARRAYS),
        torch.zeros(experts, dtype=torch.int32, device=known.device),
        torch.zeros(ctypes.sizeof(_Handle), dtype=torch.uint8, device="cpu"),
        torch.empty(known.routing_bytes if keeps else 0, dtype=torch.uint8, device=known.device),
        torch.empty(0, dtype=torch.float32, device=known.device),
    )


@collective_operator
def dispatch(
    name: str,
    rows: Tensor,
    ids: Tensor | None,
    weights: Tensor | None,
    scales: Tensor | None,
    mask: Tensor | None,
    replicas: Tensor | None,
    counts_load: bool,
    lane: int,
    tag: int,
    tag_tensor: Tensor | None,
    obstacle: str,
) -> Dispatched:
    """`obstacle` says why there can be no backward pass. Without one, the routing is saved.

    `tag_tensor`, on the host, takes the place of `tag`, so that layers can share a compiled graph.
    """
    exchange = exchange_named(name)
    try:
        rows, ids, weights, scales, mask, replicas = _dense(
            rows, ids, weights, scales, mask, replicas
        )
        outputs = _dispatched(name, rows, scales, counts_load, not obstacle)
    except Exception:
        exchange._refuse("dispatch", lane)
        raise
    *copies, load, handle, memory, _ = outputs
    tag = tag if tag_tensor is None else int(tag_tensor)
    options = {
        scales_option(exchange.config): scales,
        "mask": mask,
        "replicas": replicas,
        "tag": tag,
    }
    options["load"] = load if counts_load else None
    batch = exchange._dispatch("dispatch", rows, ids, weights, lane, options)
    for array, copy in zip(ARRAYS, copies, strict=True):
        if copy.numel():
            copy.copy_(getattr(batch, array))
    routing = _abi.Routing(_abi.Routing.SIZE, memory.data_ptr(), len(memory))
    if not obstacle:
        exchange._call(calls.save_routing, batch, routing)
        # An expert's weight gradient sums over all rows, so a stale NaN in any would spoil it.
        unused = _gradients.unused_rows(exchange.config, batch)
        copies[0].masked_fill_(unused, 0)
        if not _gradients.by_expert(exchange.config):
            copies[1].masked_fill_(unused, 0)
    handle.numpy().data[:] = bytes(_Handle(batch._raw, routing, lane, tag))
    return outputs


def _fake_dispatch(name: str, rows: Tensor, *others: Any) -> Dispatched:
    _, _, scales, _, _, counts_load, *_, obstacle = others
    return _dispatched(name, rows, scales, counts_load, not obstacle)


@collective_operator
def combine(
    name: str,
    results: Tensor,
    weights: Tensor | None,
    ids: Tensor | None,
    sent_ids: Tensor | None,
    handle: Tensor,
    routing: Tensor,
    link: Tensor,
    tokens: int,
    obstacle: str,
) -> Tensor:
    """`sent_ids`, `routing` and `obstacle` are the dispatch's, for the backward pass."""
    exchange, made = exchange_named(name), _Handle.from_buffer_copy(handle.numpy())
    batch = Batch(exchange._arrays, made.batch, made.lane, tokens)
    results, weights, ids = _dense(results, weights, ids)
    return exchange.combine(batch, results=results, weights=weights, ids=ids)


def _fake_combine(name: str, results: Tensor, *others: Any) -> Tensor:
    *_, tokens, _ = others
    return results.new_empty(tokens, exchange_named(name).config.hidden, dtype=torch.bfloat16)


def _saved(name: str, handle: Tensor, routing: Tensor, obstacle: str) -> _gradients.Saved:
    if obstacle:
        raise UnsupportedError(f"no gradient can pass dispatch and combine, because {obstacle}")
    made = _Handle.from_buffer_copy(handle.numpy())
    # Autograd may have moved the saved tensor.
    made.routing.memory = routing.data_ptr()
    saved = Routing(made.routing.count, routing, made.routing)
    return _gradients.Saved(exchange_named(name), saved, made.lane, made.tag)


@collective_operator
def dispatch_backward(
    name: str,
    rows_gradient: Tensor,
    weights_gradient: Tensor,
    sent_ids: Tensor | None,
    handle: Tensor,
    routing: Tensor,
    tokens: int,
    obstacle: str,
) -> tuple[Tensor, Tensor]:
    saved = _saved(name, handle, routing, obstacle)
    return _gradients.of_dispatch(saved, rows_gradient, weights_gradient, sent_ids)


def _fake_dispatch_backward(name: str, gradient: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    *_, tokens, _ = others
    config = exchange_named(name).config
    return (
        gradient.new_empty(tokens, config.hidden, dtype=torch.bfloat16),
        gradient.new_empty(tokens, config.top_k, dtype=torch.float32),
    )


@collective_operator
def combine_backward(
    name: str,
    gradient: Tensor,
    results: Tensor | None,
    weights: Tensor | None,
    ids: Tensor | None,
    handle: Tensor,
    routing: Tensor,
    obstacle: str,
) -> tuple[Tensor, Tensor]:
    saved = _saved(name, handle, routing, obstacle)
    return _gradients.of_combine(saved, gradient, results, weights, ids)


def _fake_combine_backward(name: str, gradient: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    known = exchange_named(name)._description
    return (
        gradient.new_empty(known.arrays["results"][1]),
        gradient.new_empty(gradient.size(0), known.config.top_k, dtype=torch.float32),
    )


def _keep_dispatch(ctx: Any, inputs: Any, output: Dispatched) -> None:
    ctx.name, rows, ids, *_, ctx.obstacle = inputs
    ctx.tokens = rows.size(0)
    copied_rows, _, scales, *_, handle, routing, _ = output
    quantised = [] if copied_rows.dtype == torch.bfloat16 else [copied_rows]
    ctx.mark_non_differentiable(scales, *quantised)
    ctx.by_expert = _gradients.by_expert(exchange_named(ctx.name).config)
    ctx.save_for_backward(ids if ctx.by_expert else None, handle, routing)


def _through_dispatch(ctx: Any, rows: Tensor, weights: Tensor, *_: Tensor) -> tuple[Any, ...]:
    gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    of_rows, of_weights = dispatch_backward(
        ctx.name, rows, weights, *ctx.saved_tensors, ctx.tokens, ctx.obstacle
    )
    if not ctx.obstacle:
        gradients[1] = of_rows
        # By expert the weights take effect in the combine, which gives their gradient.
        if ctx.needs_input_grad[3] and not ctx.by_expert:
            gradients[3] = of_weights
    return tuple(gradients)


def _keep_combine(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.name, results, weights, ids, sent_ids, handle, routing, _, _, ctx.obstacle = inputs
    ctx.rows = results.size(0)
    # Only the weights' gradient needs the results.
    kept = results if weights is not None and weights.requires_grad else None
    ctx.save_for_backward(kept, weights, ids, sent_ids, handle, routing)


def _through_combine(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    kept, weights, ids, sent_ids, handle, routing = ctx.saved_tensors
    if ids is not None and sent_ids is not None:
        sent_ids = sent_ids.masked_fill(ids < 0, -1)
    of_results, of_weights = combine_backward(
        ctx.name, gradient, kept, weights, sent_ids, handle, routing, ctx.obstacle
    )
    return None, of_results[: ctx.rows], None if kept is None else of_weights, *[None] * 7


dispatch.register_fake(_fake_dispatch)
combine.register_fake(_fake_combine)
dispatch_backward.register_fake(_fake_dispatch_backward)
combine_backward.register_fake(_fake_combine_backward)
dispatch.register_autograd(_through_dispatch, setup_context=_keep_dispatch)
combine.register_autograd(_through_combine, setup_context=_keep_combine)
