"""An exchange's shape."""

import dataclasses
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

    def heap_bytes(self, pes: int, uses_packets: bool = True) -> int:
        """What the exchange takes of each PE's heap. The default gives a bound for any job."""
        return int(self._plan(0, pes, uses_packets).heap_bytes)

    def local_experts(self, rank: int, pes: int) -> range:
        """The experts that live on PE `rank`."""
        plan = self._plan(rank, pes, False)
        return range(plan.first_expert, plan.first_expert + plan.local_experts)

    def _plan(self, rank: int, pes: int, uses_packets: bool) -> Any:
        plan = _abi.ExchangePlan(_abi.ExchangePlan.SIZE)
        rank, pes = integer("rank", rank), integer("pes", pes)
        check(calls.plan(self._structure(), rank, pes, bool(uses_packets), plan))
        return plan

    def _structure(self) -> Any:
        fields = {
            name: enumerator(name, value, _CHOICES[name])
            if name in _CHOICES
            else integer(name, value)
            for name, value in vars(self).items()
        }
        return _abi.ExchangeConfig(_abi.ExchangeConfig.SIZE, **fields)
