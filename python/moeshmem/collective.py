"""All-reduce and the other collectives, and sends and receives."""

import ctypes
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch

from . import _abi
from ._compiler import untraced
from ._library import calls, check, enumerator, fetch, integer
from ._tensors import address
from .errors import ArgumentError, MismatchError
from .pe import PE

Reduction = _abi.ReduceName

REDUCIBLE = {getattr(torch, name): n for name, n in _abi.TYPE.items() if name != "byte"}
_BYTE = _abi.TYPE["byte"]

# The library moves these as bytes, so a transfer's tag has the dtype's index in its top bits.
_MOVED = [
    torch.uint8,
    *sorted(
        {each for each in vars(torch).values() if isinstance(each, torch.dtype)}
        - {torch.uint8, *REDUCIBLE},
        key=str,
    ),
]
TAGS = 1 << 24
_DTYPE_TAGS = {dtype: index * TAGS for index, dtype in enumerate(_MOVED)}


class Send(NamedTuple):
    """A send in a group. `peer` is a rank in the team, and `tag` must equal the receive's."""

    tensor: torch.Tensor
    peer: int
    tag: int = 0


class Recv(NamedTuple):
    """A receive in a group."""

    tensor: torch.Tensor
    peer: int
    tag: int = 0


def _check_transfers(status: int) -> None:
    """Like `check`, and names the dtypes that the tags of mismatched transfers stand for."""

    def named(match: re.Match[str]) -> str:
        index, tag = divmod(int(match[2]), TAGS)
        dtype = f" of {_MOVED[index]}" if 0 < index < len(_MOVED) else ""
        return f"{dtype} {match[1]} {tag}"

    try:
        check(status)
    except MismatchError as error:
        error.args = (re.sub(r" (as transfer \d+ with tag) (\d+)", named, str(error)),)
        raise


def _elements(tensor: torch.Tensor, count: int) -> tuple[int, int]:
    """Returns the count and type for the library, which moves other dtypes as bytes."""
    kind = REDUCIBLE.get(tensor.dtype, _BYTE)
    return count * tensor.element_size() if kind == _BYTE else count, kind


@untraced
class Communicator:
    """One PE's end of a team's collectives. Opening it is collective over the whole job.

    `team` is a range of PEs, by default all. A setting left out takes its MOESHMEM_ variable, or
    its default. Tensors are contiguous and of any shape; reductions take FP32, BF16 and FP16. Calls
    use the current stream and report errors as an Exchange's do. If one member's arguments are
    refused, the call fails on all, with NaN in the others' outputs, and the next call works.

    With `elastic`, calls go on without the members that are excluded, and `absent` names those. A
    call during which one is lost may raise BatchFailedError on all the others. The next one works.
    """

    def __init__(
        self,
        pe: PE,
        team: range | None = None,
        *,
        flat_bytes: int = 0,
        all_gather_sdma_bytes: int = 0,
        all_to_all_sdma_bytes: int = 0,
        low_precision: bool = False,
        low_precision_bytes: int = 0,
        scratch_bytes: int = 0,
        workgroups: int = 0,
        elastic: bool = False,
    ) -> None:
        with pe._turn():
            team = range(pe.size) if team is None else team
            if not isinstance(team, range) or not team:
                raise ArgumentError(f"team is {team!r}: give a range with at least one PE")
            config = _abi.CommunicatorConfig(
                _abi.CommunicatorConfig.SIZE,
                team_start=integer("team", team.start),
                team_stride=integer("team", team.step),
                team_size=len(team),
                flat_bytes=integer("flat_bytes", flat_bytes),
                all_gather_sdma_bytes=integer("all_gather_sdma_bytes", all_gather_sdma_bytes),
                all_to_all_sdma_bytes=integer("all_to_all_sdma_bytes", all_to_all_sdma_bytes),
                low_precision=integer("low_precision", low_precision),
                low_precision_bytes=integer("low_precision_bytes", low_precision_bytes),
                scratch_bytes=integer("scratch_bytes", scratch_bytes),
                workgroups=integer("workgroups", workgroups),
                elastic=integer("elastic", elastic),
            )
        self._handle = fetch(calls.communicator_open, pe._handle, config)
        self.pe = pe
        self.size = len(team)
        self.rank = team.index(pe.rank) if pe.rank in team else -1
        self._turns = 0
        """The calls that have taken their turn, refused or not."""

    def all_reduce(self, dst: torch.Tensor, src: torch.Tensor, op: Reduction = "sum") -> None:
        """`dst` may be `src`. Every member gets the same bits."""
        self._call(calls.all_reduce, lambda: self._reduction(dst, src, 1, op))

    def reduce_scatter(self, dst: torch.Tensor, src: torch.Tensor, op: Reduction = "sum") -> None:
        """`src` has a chunk as long as `dst` for each member."""
        self._call(calls.reduce_scatter, lambda: self._reduction(dst, src, self.size, op))

    def all_gather(self, dst: torch.Tensor, src: torch.Tensor) -> None:
        """`dst` has a chunk as long as `src` for each member."""
        self._call(calls.all_gather, lambda: self._chunks(dst, self.size, src, 1))

    def all_to_all(
        self,
        dst: torch.Tensor,
        src: torch.Tensor,
        receives: Sequence[int] | None = None,
        sends: Sequence[int] | None = None,
    ) -> None:
        """The chunks are equal, or else `receives` and `sends` have their numbers of elements."""
        if receives is None and sends is None:
            self._call(calls.all_to_all, lambda: self._chunks(dst, self.size, src, self.size))
            return

        def arguments() -> tuple[object, ...]:
            starts = self._pair(dst, src)
            counts = self._counts("receives", receives, dst), self._counts("sends", sends, src)
            return *starts, *counts, _elements(src, 0)[1]

        self._call(calls.all_to_all_v, arguments)

    def broadcast(self, tensor: torch.Tensor, root: int) -> None:
        """`root` is a rank in the team."""

        def arguments() -> tuple[object, ...]:
            start = address("tensor", tensor, self.pe.device, None, None)
            return start, *_elements(tensor, tensor.numel()), integer("root", root)

        self._call(calls.broadcast, arguments)

    def reduce(
        self, dst: torch.Tensor | None, src: torch.Tensor, root: int, op: Reduction = "sum"
    ) -> None:
        """Only the root's `dst` is used, and it may be `src`."""

        def arguments() -> tuple[object, ...]:
            used = self._on_root(dst, root, src)
            return *self._reduction(used, src, 1, op), root

        self._call(calls.reduce, arguments)

    def gather(self, dst: torch.Tensor | None, src: torch.Tensor, root: int) -> None:
        """Only the root's `dst` is used. It has a chunk as long as `src` for each member."""

        def arguments() -> tuple[object, ...]:
            used = self._on_root(dst, root, src)
            return *self._chunks(used, self.size if root == self.rank else 1, src, 1), root

        self._call(calls.gather, arguments)

    def scatter(self, dst: torch.Tensor, src: torch.Tensor | None, root: int) -> None:
        """Only the root's `src` is used. It has a chunk as long as `dst` for each member."""

        def arguments() -> tuple[object, ...]:
            used = self._on_root(src, root, dst)
            return *self._chunks(dst, 1, used, self.size if root == self.rank else 1), root

        self._call(calls.scatter, arguments)

    def send(self, tensor: torch.Tensor, to: int, tag: int = 0) -> None:
        """Holds up the stream until rank `to` has begun its `recv`. No other member takes part."""
        self.group([Send(tensor, to, tag)])

    def recv(self, tensor: torch.Tensor, source: int, tag: int = 0) -> None:
        """Takes the next send of rank `source`, which must agree in length, dtype and tag."""
        self.group([Recv(tensor, source, tag)])

    def group(self, transfers: Sequence[Send | Recv]) -> None:
        """Makes sends and receives that proceed together, so two members can send to each other.

        One that fails does not stop the rest. The partner of a refused one gets a MismatchError.
        """
        if not all(isinstance(each, Send | Recv) for each in transfers):
            raise ArgumentError("transfers has something else: give a list of Send and Recv")
        array, refusals = (_abi.Transfer * len(transfers))(), []
        for given, to in zip(transfers, array, strict=True):
            # The library refuses these values, and takes the turn if there is a peer.
            to.peer, to.count, to.receive = -1, -1, isinstance(given, Recv)
            try:
                to.peer = integer("peer", given.peer)
                if not 0 <= integer("tag", given.tag) < TAGS:
                    raise ArgumentError(f"tag is {given.tag}: give 0 to {TAGS - 1}")
                to.buffer = address("tensor", given.tensor, self.pe.device, None, None)
                to.tag = given.tag + _DTYPE_TAGS.get(given.tensor.dtype, 0)
                to.count, to.type = _elements(given.tensor, given.tensor.numel())
            except Exception as refusal:
                refusals.append(refusal)
        status = calls.group(self._handle, self.pe._stream(), array, len(array))
        if refusals:
            raise refusals[0]
        _check_transfers(status)

    def barrier(self) -> None:
        """Holds up the stream until every member has got as far."""
        check(calls.communicator_barrier(self._handle, self.pe._stream()))

    def set_tag(self, tag: int) -> None:
        """Gives later calls a tag, such as a layer's number. Calls that differ in tag mismatch."""
        if not 0 <= integer("tag", tag) < 1 << 32:
            raise ArgumentError(f"tag is {tag}: give 0 to {(1 << 32) - 1}")
        check(calls.communicator_set_tag(self._handle, tag))

    def refuse(self) -> None:
        """Takes this member's turn for a call that the caller has refused, so all stay in step.

        The others get a MismatchError. The methods above do so themselves for what they refuse.
        """
        check(calls.communicator_refuse(self._handle, self.pe._stream()))

    def absent(self) -> list[int]:
        """The ranks that the latest call went on without. On a GPU, first `wait` for that call."""
        flags = (ctypes.c_uint8 * self.size)()
        check(calls.communicator_absent(self._handle, flags, self.size))
        return [rank for rank, absent in enumerate(flags) if absent]

    def check(self) -> None:
        """Raises the first error that a finished kernel has reported since the last check."""
        _check_transfers(calls.communicator_check(self._handle))

    def wait(self) -> None:
        """Waits for the current stream, and checks."""
        _check_transfers(calls.communicator_wait(self._handle, self.pe._stream()))

    def close(self) -> None:
        """Waits for the device, and gives the memory back to the heap. Twice is harmless."""
        self.pe._synchronize()
        check(calls.communicator_close(self._handle))

    def _call(self, call: Callable[..., int], arguments: Callable[[], tuple[object, ...]]) -> None:
        self._turns += 1
        try:
            given = arguments()
        except Exception:
            # The status is ignored so that the caller sees the refusal. Later calls repeat it.
            calls.communicator_refuse(self._handle, self.pe._stream())
            raise
        check(call(self._handle, self.pe._stream(), *given))

    def _on_root(self, tensor: torch.Tensor | None, root: int, other: torch.Tensor) -> torch.Tensor:
        """Off the root the library ignores `tensor`, so the call's other one stands in for it."""
        if integer("root", root) != self.rank:
            return other
        if tensor is None:
            raise ArgumentError(f"rank {root} is the root, and has None: give it both tensors")
        return tensor

    def _pair(self, dst: torch.Tensor, src: torch.Tensor) -> tuple[int, int]:
        start = address("src", src, self.pe.device, None, None)
        return address("dst", dst, self.pe.device, (src.dtype,), None), start

    def _chunks(
        self, dst: torch.Tensor, in_dst: int, src: torch.Tensor, in_src: int
    ) -> tuple[int, ...]:
        starts = self._pair(dst, src)
        each = src.numel() // in_src
        if (dst.numel(), src.numel()) != (each * in_dst, each * in_src):
            raise ArgumentError(
                f"dst has {dst.numel()} elements and src {src.numel()}: give them {in_dst} and"
                f" {in_src} chunks of one length"
            )
        return *starts, *_elements(src, each)

    def _reduction(
        self, dst: torch.Tensor, src: torch.Tensor, in_src: int, op: str
    ) -> tuple[int, ...]:
        chunks = self._chunks(dst, 1, src, in_src)
        if src.dtype not in REDUCIBLE:
            raise ArgumentError(f"src is {src.dtype}: reduce {' or '.join(map(str, REDUCIBLE))}")
        return *chunks, enumerator("op", op, _abi.REDUCE)

    def _counts(self, name: str, counts: Sequence[int] | None, tensor: torch.Tensor) -> object:
        each = [integer(name, count) for count in counts] if isinstance(counts, Iterable) else []
        if len(each) != self.size or min(each) < 0 or sum(each) > tensor.numel():
            raise ArgumentError(
                f"{name} is {counts}: give {self.size} counts, of up to {tensor.numel()} in all"
            )
        return (ctypes.c_int64 * self.size)(*(_elements(tensor, count)[0] for count in each))
