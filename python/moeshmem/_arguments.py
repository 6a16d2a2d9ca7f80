"""Checks the tensors of dispatch and combine, and puts their addresses in the C structures."""

import ctypes
import struct
from collections.abc import Mapping
from typing import Any, TypedDict

import torch

from . import _abi
from ._library import integer
from ._tensors import address
from .batch import Batch, Routing
from .config import Config
from .errors import ArgumentError

Tensor = torch.Tensor | None

_BF16 = (torch.bfloat16,)
_FP32 = (torch.float32,)
_INT32 = (torch.int32,)
_MASKS = (torch.bool, torch.uint8)
COUNTERS = (torch.int32, torch.uint32)

# These save lookups in the usual dispatch. Packing the first fields is quicker than setting them.
_TENSOR, _TOKENS_SIZE = torch.Tensor, _abi.Tokens.SIZE
_IS_WIDE = {torch.int64: True, torch.int32: False}
_IDS = tuple(_IS_WIDE)
_set_up_to_weights = struct.Struct("8q").pack_into


class DispatchOptions(TypedDict, total=False):
    """`Exchange.dispatch` explains these, and `Arguments.tokens` applies them."""

    scales: Tensor
    global_scale: Tensor
    mask: Tensor
    routing: Routing | None
    replicas: Tensor
    load: Tensor
    counts: Tensor
    tag: int


class CombineOptions(TypedDict, total=False):
    """`Exchange.combine` explains these, and `Arguments.results` applies them."""

    scattered: bool
    threshold: int
    done: Tensor
    done_rows: int


def _rows_in(tensor: Any) -> int | None:
    """Gives None for what has no first dimension, which `address` then refuses with a reason."""
    try:
        return tensor.shape[0]  # type: ignore[no-any-return]
    except (AttributeError, IndexError, RuntimeError):
        return None


def raw_batch(batch: Batch) -> Any:
    if not isinstance(batch, Batch):
        raise ArgumentError(f"batch is {type(batch).__name__}: give what a dispatch returned")
    return batch._raw


# These three are for the DeepEP interface, which has checked its tensors and made them contiguous.


def checked_tokens(
    lane: int, rows: torch.Tensor, ids: torch.Tensor, load: Tensor, counts: torch.Tensor
) -> Any:
    tokens, wide = _abi.Tokens(), _IS_WIDE[ids.dtype]
    _set_up_to_weights(
        tokens, 0, _TOKENS_SIZE, rows.shape[0], lane, rows.data_ptr(), 0, ids.data_ptr(), wide, 0
    )
    tokens.counts = counts.data_ptr()
    if load is not None:
        tokens.load = load.data_ptr()
    return tokens


def checked_results(batch: Batch, results: Tensor) -> Any:
    if results is None:
        return None
    return _abi.Results(_abi.Results.SIZE, batch._raw.capacity, results.data_ptr())


def checked_output(out: torch.Tensor, weights: torch.Tensor, ids: torch.Tensor) -> Any:
    addresses = out.data_ptr(), weights.data_ptr(), 0, ids.data_ptr()
    return _abi.Output(_abi.Output.SIZE, *addresses, _IS_WIDE[ids.dtype])


class Arguments:
    """Makes the structures for one exchange. Each method checks the tensors that it is given."""

    def __init__(self, config: Config, device: torch.device, pes: int, local_experts: int) -> None:
        self._config, self._device, self._pes, self._local = config, device, pes, local_experts
        self._plain = (None if config.row_bytes else config.hidden, config.top_k, config.lanes)
        # Its new_empty is a third quicker than torch.empty.
        self._no_output = torch.empty(0, dtype=torch.bfloat16, device=device)

    def _optional(
        self, name: str, tensor: Tensor, dtypes: tuple[torch.dtype, ...], *shape: int | None
    ) -> int:
        return 0 if tensor is None else address(name, tensor, self._device, dtypes, shape)

    def _bytes(self, name: str, tensor: Any, count: int | None, row_bytes: int) -> int:
        start = address(name, tensor, self._device, None, (count, None))
        if (found := tensor.size(1) * tensor.element_size()) != row_bytes:
            raise ArgumentError(f"{name} has {found} bytes in a row: give {row_bytes}")
        return start

    def routing(self, routing: Routing) -> Any:
        if not isinstance(routing, Routing):
            raise ArgumentError(f"routing is {type(routing).__name__}: give save_routing's")
        address("routing", routing._memory, self._device, None, None)
        return routing._raw

    def plain_tokens(self, rows: Any, ids: Any, weights: Any, lane: Any) -> Any:
        """Checks BF16 rows with ids and weights in half the time. Anything else gives None."""
        if not type(rows) is type(ids) is type(weights) is _TENSOR or type(lane) is not int:
            return None
        plain_hidden, top_k, lanes = self._plain
        try:
            (count, hidden), wide = rows.shape, _IS_WIDE[ids.dtype]
            if not (
                hidden == plain_hidden
                and 0 <= lane < lanes
                and ids.shape == weights.shape == (count, top_k)
                and rows.dtype in _BF16
                and weights.dtype in _FP32
                and rows.device == ids.device == weights.device == self._device
                and rows.is_contiguous()
                and ids.is_contiguous()
                and weights.is_contiguous()
            ):
                return None
            rows, ids, weights = rows.data_ptr(), ids.data_ptr(), weights.data_ptr()
        except (KeyError, RuntimeError, ValueError):  # not ids; sparse or nested; not a matrix
            return None
        tokens = _abi.Tokens()
        _set_up_to_weights(tokens, 0, _TOKENS_SIZE, count, lane, rows, 0, ids, wide, weights)
        return tokens

    def tokens(self, rows: Any, ids: Any, weights: Any, lane: int, options: dict[str, Any]) -> Any:
        """`options` are the DispatchOptions that are not None."""
        config, device = self._config, self._device
        if not (tokens := self.plain_tokens(rows, ids, weights, lane)):
            count = _rows_in(rows)
            if config.row_bytes:
                start = self._bytes("rows", rows, count, config.row_bytes)
            else:
                start = address("rows", rows, device, _BF16, (count, config.hidden))
            tokens = _abi.Tokens(_TOKENS_SIZE, count, lane, start)
            if ids is not None or not ("mask" in options or "routing" in options):
                tokens.ids = address("ids", ids, device, _IDS, (count, config.top_k))
                tokens.wide_ids = _IS_WIDE[ids.dtype]
            tokens.weights = self._optional("weights", weights, _FP32, count, config.top_k)
        if config.scale_bytes:
            options.setdefault("scales", None)  # so that missing scales are refused below
        for name, value in options.items():
            match name:
                case "tag":
                    field = integer(name, value)
                case "load" | "counts":
                    field = address(name, value, device, _INT32, (self._local,))
                case "scales":
                    field = self._bytes(name, value, tokens.count, config.scale_bytes)
                case "global_scale":
                    field = address(name, value, device, _FP32, None)
                    if value.numel() != 1:
                        raise ArgumentError(f"{name} has shape {list(value.shape)}: give one value")
                case "mask":
                    field = address(name, value, device, _MASKS, (tokens.count, self._pes))
                case "routing":
                    field = ctypes.addressof(self.routing(value))
                case "replicas":
                    field = address(name, value, device, _INT32, (None, None))
                    tokens.logical_experts, tokens.replica_width = value.shape
                case _:
                    raise TypeError(f"dispatch() got an unexpected keyword argument {name!r}")
            setattr(tokens, name, field)
        return tokens

    def destination(
        self,
        batch: Batch,
        rows: Tensor,
        scales: Tensor,
        ids: Tensor,
        weights: Tensor,
        sources: Tensor,
    ) -> Any:
        raw, count, top_k = raw_batch(batch), _rows_in(rows), self._config.top_k
        start = self._bytes("rows", rows, count, raw.row_stride)
        return _abi.Destination(
            _abi.Destination.SIZE,
            count,
            start,
            0 if scales is None else self._bytes("scales", scales, count, raw.scale_stride),
            self._optional("ids", ids, _INT32, count, top_k),
            self._optional("weights", weights, _FP32, count, top_k),
            self._optional("sources", sources, _INT32, count),
        )

    def results(
        self, batch: Batch, results: Tensor, weights: Tensor, options: Mapping[str, Any]
    ) -> Any:
        """`options` are CombineOptions. It gives None for just the batch's own results."""
        sent = None if results is weights is None else self._results(batch, results, weights)
        for name, value in options.items():
            if name not in CombineOptions.__annotations__:
                raise TypeError(f"combine() got an unexpected keyword argument {name!r}")
            sent = sent or _abi.Results(_abi.Results.SIZE)
            if value is not None and name == "done":
                sent.done = address(name, value, self._device, COUNTERS, None)
                sent.done_count = value.numel()
                if not sent.done_count:
                    raise ArgumentError(
                        f"done has shape {list(value.shape)}: give counters or None"
                    )
            elif value is not None:
                setattr(sent, name, integer(name, value))
        return sent

    def _results(self, batch: Batch, results: Tensor, weights: Tensor) -> Any:
        config, count = self._config, _rows_in(weights if results is None else results)
        shape: tuple[int | None, ...] = (count, config.hidden)
        if config.layout == "masked":
            shape = (self._local, batch._raw.expert_rows, config.hidden)
            count = self._local * batch._raw.expert_rows
        start = self._optional("results", results, _BF16, *shape)
        weights_at = self._optional("result_weights", weights, _FP32, count, config.top_k)
        if results is not None and not start:
            # An empty tensor has no address, and NULL would mean the batch's own results.
            start = batch._raw.results
        return _abi.Results(_abi.Results.SIZE, count, start, weights is not None, weights_at)

    def output(
        self, batch: Batch, out: Tensor, weights: Tensor, sums: Tensor, ids: Tensor
    ) -> tuple[torch.Tensor, Any]:
        """Returns `out`, or a new tensor if that is None, with the structure."""
        config, device, tokens = self._config, self._device, batch.tokens
        if out is None:
            out = self._no_output.new_empty(tokens, config.hidden)
            start = out.data_ptr()
        else:
            start = address("out", out, device, _BF16, (tokens, config.hidden))
        output = _abi.Output(_abi.Output.SIZE, start)
        if weights is not None:
            output.weights = address("weights", weights, device, _FP32, (tokens, config.top_k))
        if sums is not None:
            output.weight_sums = address("weight_sums", sums, device, _FP32, (tokens, config.top_k))
        if ids is not None:
            output.ids = address("ids", ids, device, _IDS, (tokens, config.top_k))
            output.wide_ids = _IS_WIDE[ids.dtype]
        return out, output
