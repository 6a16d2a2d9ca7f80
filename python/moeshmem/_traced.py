"""Takes an Exchange's calls through the operators, for torch.compile and autograd."""

from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from torch import Tensor

from . import _gradients, _operators
from ._arguments import raw_batch
from ._compiler import run_while_tracing, untraced_function
from ._registry import ARRAYS, Exchange, exchange_named
from .batch import Batch
from .errors import ArgumentError, UnsupportedError


def _copy_of(name: str) -> Any:
    def get(batch: "TracedBatch") -> Tensor:
        if name not in batch._copies:
            raise ArgumentError(f"the batch has no {name}: its exchange's Config leaves them out")
        return batch._copies[name]

    return property(get, doc=getattr(Batch, name).__doc__)


class TracedBatch(Batch):
    """A batch whose tensors are ordinary ones, and not the lane's memory."""

    def __init__(
        self,
        exchange: Exchange,
        outputs: _operators.Dispatched,
        sent: tuple[Tensor, Tensor | None, Tensor | None],
        lane: int,
        obstacle: str,
    ) -> None:
        *copies, _, self._handle, self._routing, self._link = outputs
        self._known = exchange._description
        self._copies = {
            name: copy
            for name, copy in zip(ARRAYS, copies, strict=True)
            if name in self._known.arrays
        }
        rows, self._sent_ids, self._sent_weights = sent
        self.lane, self.tokens, self._obstacle = lane, rows.size(0), obstacle

    rows, scales, ids, weights = map(_copy_of, ("rows", "scales", "ids", "weights"))
    counts, offsets = _copy_of("counts"), _copy_of("offsets")
    sources, source_counts = _copy_of("sources"), _copy_of("source_counts")
    row_scales = _copy_of("row_scales")

    @property
    def capacity(self) -> int:
        shape = self._known.arrays["results"][1]
        return shape[0] * shape[1] if len(shape) == 3 else shape[0]

    @property
    def results(self) -> Tensor:
        if "results" not in self._copies:
            dtype, shape, _ = self._known.arrays["results"]
            # A used row that the experts leave out must not pass for a result.
            unset = torch.full(shape, torch.nan, dtype=dtype, device=self._known.device)
            self._copies["results"] = unset
        return self._copies["results"]

    @property
    def _raw(self) -> Any:
        return _operators.raw_batch_in(self._handle)


def _is_local(exchange: Exchange, value: object) -> bool:
    if not isinstance(value, Tensor):
        return value is None
    return value.device == exchange.pe.device and value.layout == torch.strided


def _is_like(exchange: Exchange, value: Any, dtype: torch.dtype, *shape: int) -> bool:
    return _is_local(exchange, value) and (
        value is None or (value.dtype == dtype and value.shape == shape)
    )


def _takes(exchange: Exchange, name: str, value: Any) -> bool:
    """Whether the dispatch operator can be given this argument. It checks the rest itself."""
    if name == "tag" and isinstance(value, Tensor):
        return value.is_cpu and value.dtype == torch.int64 and value.dim() == 0
    if name in ("lane", "tag"):
        return isinstance(value, int) and 0 <= value < 1 << 32
    if name in ("load", "counts"):
        allowed = name == "load" or _gradients.by_expert(exchange.config)
        return allowed and _is_like(exchange, value, torch.int32, len(exchange.local_experts))
    if name == "rows":
        return value is not None and _is_local(exchange, value) and value.dim() == 2
    scales = _operators.scales_option(exchange.config)
    return name in ("ids", "weights", scales, "mask", "replicas") and _is_local(exchange, value)


def dispatch(
    exchange: Exchange, rows: Any, ids: Any, weights: Any, lane: Any, options: Mapping[str, Any]
) -> Batch:
    if exchange.config.layout == "tiled":
        _refuse_tiled(exchange._description.name, lane if type(lane) is int else None)
    given = {name: value for name, value in options.items() if value is not None}
    arguments = {"rows": rows, "ids": ids, "weights": weights, "lane": lane, **given}
    for name, value in arguments.items():
        if not _takes(exchange, name, value):
            return _dispatch_untraced(exchange, name, rows, ids, weights, lane, given)

    config, tag = exchange.config, given.get("tag", 0)
    obstacle = "gradients were off in the dispatch: turn them on there too"
    if torch.is_grad_enabled():
        obstacle = _gradients.find_obstacle(config, "replicas" in given)
    sent_ids = sent_weights = None
    if not obstacle and _gradients.by_expert(config):
        # The caller may reuse these as soon as the dispatch has read them.
        ids = sent_ids = None if ids is None else ids.clone()
        sent_weights = None if weights is None else weights.clone()
    tables = given.get(_operators.scales_option(config)), given.get("mask"), given.get("replicas")
    tags = (0, tag) if isinstance(tag, Tensor) else (tag, None)
    outputs = _operators.dispatch(
        exchange._description.name,
        *(rows, ids, weights, *tables),
        *("load" in given, lane, *tags, obstacle),
    )
    batch = TracedBatch(exchange, outputs, (rows, sent_ids, sent_weights), lane, obstacle)
    if "load" in given:
        given["load"].add_(outputs[len(ARRAYS)])
    if "counts" in given:
        given["counts"].copy_(batch.counts)
    return batch


@run_while_tracing
def _refuse_tiled(name: str, lane: int | None) -> None:
    """After a graph break the compiler could drop a kernel that stores only scattered results."""
    exchange_named(name)._refuse("dispatch", lane)
    raise UnsupportedError(
        "the layout is 'tiled', whose rows arrive after the dispatch, so no operator can copy them"
        " for torch.compile or autograd: run the layer under torch.compiler.disable and"
        " torch.no_grad(), or use layout='expert'"
    )


@untraced_function
def _dispatch_untraced(
    exchange: Exchange, odd: str, rows: Any, ids: Any, weights: Any, lane: Any, given: Any
) -> Batch:
    """Takes a call whose argument `odd` the operator cannot. Most such calls are refused."""
    if torch.is_grad_enabled() and any(getattr(t, "requires_grad", False) for t in (rows, weights)):
        try:
            exchange._arguments.tokens(rows, ids, weights, 0, dict(given))
            value = lane if odd == "lane" else given[odd]
            raise ArgumentError(
                f"{odd} is {value!r}, and the tokens require a gradient: give a Python int in range"
                " for lane and tag, counts only by expert and no routing, or use torch.no_grad()"
            )
        except Exception:
            exchange._refuse("dispatch", lane)
            raise
    return exchange._dispatch("dispatch", rows, ids, weights, lane, given)


def combine(
    exchange: Exchange,
    batch: Batch,
    out: Any,
    results: Any,
    weights: Any,
    result_weights: Any,
    weight_sums: Any,
    ids: Any,
    signals: Mapping[str, Any],
) -> Tensor:
    if not (
        isinstance(batch, TracedBatch)
        and result_weights is None
        and weight_sums is None
        and not signals
        and all(_is_local(exchange, value) for value in (results, weights, ids))
        and _is_like(exchange, out, torch.bfloat16, batch.tokens, exchange.config.hidden)
    ):
        options = {"weights": weights, "result_weights": result_weights, "weight_sums": weight_sums}
        return _combine_untraced(exchange, batch, out, results, ids=ids, **options, **signals)
    sums: Tensor = _operators.combine(
        exchange._description.name,
        batch.results if results is None else results,
        *(batch._sent_weights if weights is None else weights, ids, batch._sent_ids),
        *(batch._handle, batch._routing, batch._link, batch.tokens, batch._obstacle),
    )
    return sums if out is None else out.copy_(sums)


@untraced_function
def _combine_untraced(
    exchange: Exchange, batch: Batch, out: Any, results: Any, **options: Any
) -> Tensor:
    try:
        raw = raw_batch(batch)
    except ArgumentError:
        exchange._refuse("combine", None)
        raise
    if isinstance(batch, TracedBatch) and results is None:
        results = batch.results
    plain = Batch(exchange._arrays, raw, batch.lane, batch.tokens)
    return exchange.combine(plain, out, results=results, **options)


class _DeadEnd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, out: Tensor, *sources: Tensor | None) -> Tensor:
        return out.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> NoReturn:
        raise UnsupportedError(
            "no gradient can pass this combine: give dispatch tokens that require one, with"
            " rows.requires_grad_() if need be, and use no dispatch_send, resume, result_weights"
            " or threshold"
        )


def dead_end(out: Tensor, batch: Batch, results: Tensor, weights: Tensor | None) -> Tensor:
    """Has the backward pass raise, where it would leave the experts with no gradient, unnoticed."""
    if not torch.is_grad_enabled():
        return out
    out = _DeadEnd.apply(out, results, weights)  # type: ignore[no-untyped-call]
    # The lane's tensor is kept for later batches, and would keep every step's graph.
    batch.results.detach_()
    return out
