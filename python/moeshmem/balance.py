"""Evens out the load, by moving and replicating experts while a model serves.

A slot is room for one expert's weights. An exchange is made with the slots as its experts, and
tokens reach them through a table of each expert's replicas. docs/balance.md has an example.
"""

import ctypes
import dataclasses
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch
from typing_extensions import Self

from . import _abi
from ._compiler import untraced
from ._library import calls, check, fetch, integer
from ._memory import Claim
from ._tensors import address
from .errors import ArgumentError, ClosedError
from .pe import PE

Integers = torch.Tensor | Sequence[int]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """One layer. It must be the same on every PE."""

    experts: int
    """Those that the router chooses from."""
    slots: int
    """The exchange's `experts`, over all PEs."""
    redundant: bool = False
    """Keeps every expert on two PEs, and on two machines if the living ones have the slots."""
    groups: int = 0
    """The router's groups of consecutive experts. Each stays on one machine, unless `redundant`."""
    tolerance: float = 0.01
    """How far above the mean the busiest PE may be before more experts move."""
    width: int = 0
    """The entries in a row of the table: by default 32, or the number of PEs if that is more."""
    tag: int = 0
    """Names the layer. A call fails if the PEs' tags differ."""
    elastic: bool = False
    """A collective call excludes a PE that is overdue, as an elastic exchange does."""


class Placement(NamedTuple):
    """What each slot holds. Those that this module returns have int32 tensors on the CPU."""

    experts: Integers
    """Each slot's expert, or -1. It is EPLB's physical-to-logical map."""
    shares: Integers | None = None
    """An expert's replicas get its tokens in proportion to these, which by default are equal."""


def _c_config(config: Config) -> Any:
    if not isinstance(config, Config):
        raise ArgumentError(f"config is {config!r}: give a moeshmem.balance.Config")
    fields = dataclasses.asdict(config)
    if not isinstance(tolerance := fields.pop("tolerance"), int | float):
        raise ArgumentError(f"tolerance is {tolerance!r}: give a number, such as 0.05")
    whole = {name: integer(name, value) for name, value in fields.items()}
    return _abi.BalanceConfig(_abi.BalanceConfig.SIZE, tolerance=tolerance, **whole)


def _c_array(name: str, values: Integers | None, count: int, kind: Any = ctypes.c_int64) -> Any:
    if values is None:
        return None
    given = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(given, Sequence) or len(given) != count:
        found = f"{len(given)} entries" if isinstance(given, Sequence) else repr(given)
        raise ArgumentError(f"{name} has {found}: give {count} integers")
    array = (kind * count)(*(integer(f"an entry of {name}", value) for value in given))
    if cut := [value for value, kept in zip(given, array, strict=True) if value != kept]:
        raise ArgumentError(f"{name} has {cut[0]}: give integers of up to 32 bits")
    return array


def _start(array: Any) -> int:
    return 0 if array is None else ctypes.addressof(array)


class _GivenPlacement(_abi.Placement):
    """The C structure, which keeps its arrays alive."""

    def __init__(self, placement: Placement, config: Config) -> None:
        if not isinstance(placement, Placement):
            raise ArgumentError(f"the placement is {placement!r}: give a balance.Placement")
        self.arrays = [
            _c_array(name, values, config.slots, ctypes.c_int32)
            for name, values in placement._asdict().items()
        ]
        super().__init__(self.SIZE, *map(_start, self.arrays))


def _fetch_placement(config: Config, call: Callable[..., int], *arguments: object) -> Placement:
    # The library refuses a number of slots that is out of range before it writes any.
    slots = min(max(config.slots, 1), 1 << 16)
    experts, shares = torch.empty(2, slots, dtype=torch.int32, device="cpu")
    wanted = _abi.Placement(_abi.Placement.SIZE, experts.data_ptr(), shares.data_ptr())
    check(call(*arguments, wanted))
    return Placement(experts, shares)


def plan(
    config: Config,
    pes: int,
    load: Integers | None = None,
    present: Placement | None = None,
    *,
    machines: Integers | None = None,
    masked: Collection[int] = (),
) -> Placement:
    """Returns a placement that evens out `load`, which has each expert's tokens. It needs no PE.

    Equal arguments give equal results on every machine. Few slots differ from `present`.
    `machines` has a number for each PE's machine, and the PEs in `masked` get no experts.
    """
    structure, ranks = _c_config(config), range(min(integer("pes", pes), 1 << 16))
    if outside := [rank for rank in masked if rank not in ranks]:
        raise ArgumentError(f"masked has PE {outside[0]!r}: use 0 to {pes - 1}")
    flags = _c_array("masked", [rank in masked for rank in ranks], len(ranks), ctypes.c_uint8)
    numbers = _c_array("machines", machines, pes)
    topology = _abi.Topology(_abi.Topology.SIZE, pes, _start(numbers), _start(flags))
    counts = _c_array("load", load, config.experts)
    start = None if present is None else _GivenPlacement(present, config)
    return _fetch_placement(config, calls.balance_plan, structure, topology, counts, start)


def table(config: Config, placement: Placement, rank: int, pes: int) -> torch.Tensor:
    """Returns a dispatch's `replicas` for one of `pes` PEs, on the CPU."""
    given = _c_config(config), _GivenPlacement(placement, config)
    arguments = *given, integer("rank", rank), integer("pes", pes)
    width = fetch(calls.balance_table, *arguments, None)
    entries = torch.empty(config.experts, width, dtype=torch.int32, device="cpu")
    fetch(calls.balance_table, *arguments, entries.data_ptr())
    return entries


# The weights that the library may be sending, by balancer. They must outlive one that is dropped.
_moving: dict[int, object] = {}


def _close(handle: int) -> int:
    status: int = calls.balancer_close(handle)
    _moving.pop(handle, None)
    return status


@untraced
class Balancer:
    """One layer's table, load counters and weights on one PE. Making it is not collective.

    `weights` are contiguous tensors of any dtype on the PE's device, each [local slots, ...].
    The slots start empty. At start-up go on with `adopt`, and on a PE that joins with `recover`.

    `adopt`, `load`, `move`, `ready`, `commit` and `recover` are collective, and come between
    steps. All but `ready` first wait for the current stream.
    """

    replicas: torch.Tensor
    """What to give a dispatch as `replicas`. Its memory never moves, so graphs stay valid."""
    counters: torch.Tensor
    """What to give a dispatch as `load`."""
    local_slots: range

    def __init__(self, pe: PE, config: Config, weights: Sequence[torch.Tensor]) -> None:
        if not isinstance(pe, PE):
            raise ArgumentError(f"pe is {pe!r}: give a moeshmem.PE")
        structure = _c_config(config)
        if not isinstance(weights, Sequence):
            raise ArgumentError(f"weights is {type(weights).__name__}: give a list of tensors")
        starts = [address("weights", each, pe.device, None, None) for each in weights]
        count = config.slots // pe.size + (pe.rank < config.slots % pe.size)
        for each in weights:
            if each.shape[:1] != (count,):
                raise ArgumentError(
                    f"weights has shape {list(each.shape)}: give this PE's {count} slots first"
                )
        sizes = [each.shape[1:].numel() * each.element_size() for each in weights]
        arrays = [_c_array("weights", values, len(weights)) for values in (starts, sizes)]
        self._handle = fetch(calls.balancer_open, pe._handle, structure, *arrays, len(weights))
        self.pe, self.config, self._weights = pe, config, [each.detach() for each in weights]
        info = _abi.BalancerInfo(_abi.BalancerInfo.SIZE)
        check(calls.balancer_describe(self._handle, info))
        self.local_slots = range(info.first_slot, info.first_slot + info.local_slots)
        self._claim: Claim | None = Claim()
        self.replicas = self._words(info.replicas, config.experts, info.replica_width)
        self.counters = self._words(info.load, info.local_slots)

    def _words(self, start: int, *shape: int) -> torch.Tensor:
        size = 4 * torch.Size(shape).numel()
        return self.pe._wrap(start, size, self._claim).view(torch.int32).view(shape)

    def _open_handle(self) -> int:
        if self._claim is None:
            raise ClosedError("the balancer is closed")
        return self._handle

    def _between_steps(
        self, call: Callable[..., int], arguments: Callable[[], Any] = tuple
    ) -> None:
        """Makes a collective call. If `arguments` raises, the peers' call fails too."""
        handle = self._open_handle()
        with self.pe._turn():
            given = arguments()
            if self.pe.device.type == "cuda":
                torch.cuda.current_stream(self.pe.device).synchronize()
        check(call(handle, *given))

    def placement(self) -> Placement:
        """The placement that the table has."""
        return _fetch_placement(self.config, calls.balancer_placement, self._open_handle())

    def plan(self, load: Integers | None = None) -> Placement:
        """The module's `plan`, for the job's living PEs and the present placement."""
        counts = _c_array("load", load, self.config.experts)
        return _fetch_placement(self.config, calls.balancer_plan, self._open_handle(), counts)

    def adopt(self, placement: Placement) -> None:
        """Changes the table to a placement whose weights the caller has put in their slots."""
        self._between_steps(calls.balancer_adopt, lambda: [_GivenPlacement(placement, self.config)])

    def load(self) -> torch.Tensor:
        """Each expert's tokens on all living PEs since the last call, as int64 on the CPU."""
        counts = torch.empty(self.config.experts, dtype=torch.int64, device="cpu")
        self._between_steps(calls.balancer_load, lambda: [counts.data_ptr()])
        return counts

    def move(self, placement: Placement) -> None:
        """Begins to send the weights that `placement` needs, into spare memory in the heap.

        Steps go on with the present placement until `commit`. The weights must not change.
        """
        self._between_steps(calls.balancer_move, lambda: [_GivenPlacement(placement, self.config)])
        _moving[self._handle] = self._weights

    def ready(self) -> bool:
        """Says whether the weights have arrived on every PE, so that `commit` would not wait."""
        return bool(fetch(calls.balancer_ready, self._open_handle()))

    def commit(self) -> None:
        """Waits for the weights, copies them into their slots, and changes the table in place."""
        self._between_steps(calls.balancer_commit)
        _moving.pop(self._handle, None)

    def recover(self) -> None:
        """Makes the PEs agree again, after one has been lost or has joined, or a move has failed.

        A move that some PE has committed is committed on all, and any other is dropped.
        """
        self._between_steps(calls.balancer_recover)
        _moving.pop(self._handle, None)

    def close(self) -> None:
        """Waits for no other PE. The table and the counters are freed once no tensor wraps them."""
        if self._claim is None:
            return
        self.pe._synchronize()
        self.pe._releases.add(weakref.ref(self._claim), _close, self._handle)
        self._claim, self._weights = None, []
        del self.replicas, self.counters
        self.pe._releases.run_unclaimed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
