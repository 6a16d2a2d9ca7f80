"""An exchange's shape."""

import dataclasses
from collections.abc import Callable
from typing import Any

from . import _abi
from ._library import calls, check, enumerator, integer

_ENUMS = {"layout": _abi.LAYOUT, "rows": _abi.ROWS, "results": _abi.ROWS, "scales": _abi.SCALES}
_TILE_ROWS = 128


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """An exchange's shape, the same on every PE. docs/dispatch.md has the layouts and limits."""

    hidden: int
    """The channels in a token: a multiple of 8."""
    experts: int
    """The experts on all PEs together."""
    top_k: int
    max_tokens: int
    """The most tokens that one PE sends in a dispatch."""
    layout: _abi.LayoutName = "rank"
    """How received rows are arranged. "rank" and "compact" have a row for each token, grouped by
    source PE; "compact" has no gaps, as in DeepEP's normal mode. "expert" and "masked" have a row
    for each token and local expert; "masked" gives each a fixed room, as in low-latency mode.
    "tiled" is "expert" with rows that arrive while the experts run: see docs/overlap.md.
    "external" and "flexible" change their shapes, which in Python only `moeshmem.deep_ep` does."""
    rows: _abi.RowsName = "bf16"
    """The format in which rows travel and arrive. The library quantises BF16 input to it, except
    that "opaque" rows are any bytes, which travel as they are. For "nvfp4", each dispatch needs a
    `global_scale`, unless `scales` is "per_token"."""
    row_bytes: int = 0
    scale_bytes: int = 0
    """These two are the sizes of an opaque row and of its scales."""
    alignment: int = 1
    """Each expert's rows start at a multiple of this. In "tiled" it is the rows of a tile, and the
    default of 1 becomes 128."""
    capacity: int = 0
    """The rows that a PE can receive: by default the worst case."""
    lanes: int = 1
    """How many batches can be in flight, such as 2 for two micro-batches."""
    workgroups: int = 0
    """The most thread blocks in a kernel, like DeepEP's `num_sms`. The default suits the GPU."""
    scales: _abi.ScalesName = "fp32"
    """How the scales of "fp8" rows are rounded and stored. Other rows have their own by default.
    "per_token" gives "nvfp4" and "opaque" rows a float of their own, in `Batch.row_scales`."""
    column_major: bool = False
    """The scales have the row index fastest, as DeepGEMM wants them."""
    sources: bool = False
    """Each batch gets `sources`, the index of each row's token on its own PE."""
    maskable: bool = False
    """The exchange can go on without a failed PE: see `PE.mask`."""
    results: _abi.RowsName = "bf16"
    """How a combine's rows travel: "bf16" or "fp8". The caller writes and gets BF16 either way."""
    sum_on_machine: bool = False
    """Each machine sums its results for a token before they cross the network. It rounds twice."""
    swizzled: bool = False
    """The scales lie in tiles of 128 rows by 4 bytes, as NVIDIA's block-scaled GEMMs want them."""
    elastic: bool = False
    """Calls end without a PE that is overdue, so read `Exchange.losses` after each step."""
    room: int = 0
    """The bytes in which a "flexible" lane receives: by default what this shape needs."""

    def __post_init__(self) -> None:
        if self.layout == "tiled" and self.alignment in (0, 1):
            object.__setattr__(self, "alignment", _TILE_ROWS)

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
        structure = _abi.ExchangeConfig(_abi.ExchangeConfig.SIZE)
        for name, value in vars(self).items():
            enum = _ENUMS.get(name)
            setattr(
                structure, name, enumerator(name, value, enum) if enum else integer(name, value)
            )
        return structure
