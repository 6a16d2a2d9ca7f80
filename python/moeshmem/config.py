"""An exchange's shape."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

from . import _abi
from ._library import calls, check, enumerator, integer

_CHOICES = {
    "layout": _abi.LAYOUTS,
    "rows": _abi.ROW_KINDS,
    "results": _abi.ROW_KINDS,
    "scales": _abi.SCALE_FORMATS,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """An exchange's shape, the same on every PE. docs/dispatch.md has the layouts and limits."""

    hidden: int
    experts: int
    top_k: int
    max_tokens: int
    """In one PE's batch."""
    layout: Literal["rank", "compact", "expert", "masked"] = "rank"
    rows: Literal["bf16", "fp8", "opaque"] = "bf16"
    row_bytes: int = 0
    scale_bytes: int = 0
    """These two size an opaque row."""
    alignment: int = 1
    """Of each expert's first row."""
    capacity: int = 0
    """The rows that a PE can receive: by default the worst case."""
    lanes: int = 1
    """Batches in flight."""
    workgroups: int = 0
    """The most in a kernel: by default 16, or as many as fit."""
    scales: Literal["fp32", "pow2", "ue8m0"] = "fp32"
    """Of FP8 rows."""
    column_major: bool = False
    """The scales have the row index fastest, as DeepGEMM wants them."""
    sources: bool = False
    """Fill in each batch's `sources`."""
    maskable: bool = False
    """It can go on without a lost PE: see `PE.mask`."""
    results: Literal["bf16", "fp8"] = "bf16"
    """What combine puts on the wire. The caller writes and gets BF16 either way."""
    sum_on_machine: bool = False
    """Across machines, each sums its results for a token first. That rounds twice."""

    def heap_bytes(self, pes: int, uses_packets: bool = True, *, per_machine: int = 0) -> int:
        """What the exchange takes of each PE's heap. The default gives a bound for one machine.

        For several, `per_machine` is the PEs of the smallest, and 1 gives a bound.
        """
        if per_machine:
            plan = self._plan(calls.plan_across, 0, pes, integer("per_machine", per_machine))
        else:
            plan = self._plan(calls.plan, 0, pes, bool(uses_packets))
        return int(plan.heap_bytes)

    def local_experts(self, rank: int, pes: int) -> range:
        """The experts that live on PE `rank`."""
        plan = self._plan(calls.plan, rank, pes, False)
        return range(plan.first_expert, plan.first_expert + plan.local_experts)

    def _plan(self, call: Callable[..., int], rank: int, pes: int, links: int) -> Any:
        plan = _abi.ExchangePlan(_abi.ExchangePlan.SIZE)
        rank, pes = integer("rank", rank), integer("pes", pes)
        check(call(self._structure(), rank, pes, links, plan))
        return plan

    def _structure(self) -> Any:
        fields = {
            name: enumerator(name, value, _CHOICES[name])
            if name in _CHOICES
            else integer(name, value)
            for name, value in vars(self).items()
        }
        return _abi.ExchangeConfig(_abi.ExchangeConfig.SIZE, **fields)
