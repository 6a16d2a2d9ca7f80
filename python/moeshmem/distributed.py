"""A torch.distributed back end. Importing this registers it as "moeshmem"."""

import contextlib
import datetime
import functools
import itertools
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store, _create_work_from_future  # type: ignore[attr-defined]

from ._library import enumerator
from ._tensors import capturing
from ._timeout import unless_overridden
from ._transfers import Route, Transfers, in_thread
from .collective import REDUCIBLE, TAGS, Communicator, Recv, Reduction, Send
from .errors import (
    ArgumentError,
    BrokenError,
    ClosedError,
    Error,
    PeerTimeoutError,
    UnsupportedError,
)
from .pe import BACKENDS, PE, choose_device

NAME = "moeshmem"

Method = TypeVar("Method", bound=Callable[..., Any])

_NATIVE: dict[str, Reduction] = {"SUM": "sum", "AVG": "avg", "MIN": "min", "MAX": "max"}
# For the dtypes and reductions that the kernels lack, each rank gathers all and does these.
_LOCAL: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


class _StoreGroup:
    """Starts a PE through the group's store, with the methods of an mpi4py communicator."""

    def __init__(
        self, store: Store, key: str, rank: int, ranks: Sequence[int], timeout: datetime.timedelta
    ) -> None:
        self._store, self._key, self._rank, self._ranks = store, key, rank, ranks
        self._timeout = timeout
        self._calls = itertools.count()

    def Get_rank(self) -> int:
        return self._ranks.index(self._rank)

    def Get_size(self) -> int:
        return len(self._ranks)

    def allgather(self, mine: bytes) -> list[bytes]:
        call = f"{self._key}/{next(self._calls)}"
        self._store.set(f"{call}/{self._rank}", mine.hex())
        keys = [f"{call}/{rank}" for rank in self._ranks]
        # Store.wait would lock out the threads that start other PEs.
        start, seconds = time.monotonic(), self._timeout.total_seconds()
        while not self._store.check(keys):
            if (waited := time.monotonic() - start) > seconds:
                absent = [rank for rank in self._ranks if not self._store.check([f"{call}/{rank}"])]
                raise PeerTimeoutError(
                    f"rank {self._rank} waited {seconds:g} s for ranks {absent} to make the group's"
                    " first call: check that they are alive, or raise the group's timeout"
                )
            time.sleep(min(0.001 + waited / 8, 0.1))
        return [bytes.fromhex(self._store.get(key).decode()) for key in keys]


def _done(result: object, devices: list[Any] | None = None) -> dist.Work:
    future: torch.futures.Future[object] = torch.futures.Future(devices=devices)
    future.set_result(result)
    return _create_work_from_future(future)  # type: ignore[no-any-return]


def _only(tensors: Any) -> Any:
    if not isinstance(tensors, list) or len(tensors) != 1:
        raise ArgumentError("the tensors are not a list of one: use torch.distributed's functions")
    return tensors[0]


def _joined(tensors: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _split_into(flat: torch.Tensor, tensors: list[torch.Tensor]) -> None:
    for tensor, part in zip(tensors, torch.split(flat, [t.numel() for t in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape))


def _lengths(parts: list[torch.Tensor], mine: torch.Tensor, rank: int, size: int) -> list[int]:
    """Checks a list that has a tensor for each rank, of which this rank's is as long as `mine`."""
    lengths = [part.numel() for part in parts]
    if len(lengths) != size or lengths[rank] != mine.numel():
        raise ArgumentError(
            f"the list's tensors have {lengths} elements: give {size} tensors, with"
            f" {mine.numel()} elements in that of rank {rank}"
        )
    return lengths


def _padded(tensor: torch.Tensor, length: int) -> torch.Tensor:
    flat = tensor.reshape(-1)
    return flat if len(flat) == length else torch.cat([flat, flat.new_zeros(length - len(flat))])


def _unequal(lengths: list[int]) -> str:
    """Describes lengths that their padding would hide from the library."""
    return "" if len(set(lengths)) == 1 else str(lengths)


def _missing(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise UnsupportedError(
            f"the {NAME} back end has no {name}: use a gloo or nccl group for it"
        )

    return refuse


def _root(opts: Any) -> int:
    return 0 if opts is None else int(opts.rootRank)


def _reduction(opts: Any) -> str:
    op = "SUM" if opts is None else str(opts.reduceOp.op.name)
    return op if op in _LOCAL else _missing(op)()


def _folded(op: str, parts: torch.Tensor) -> torch.Tensor:
    total = functools.reduce(_LOCAL[op], parts.unbind())
    if op != "AVG":
        return total
    # An average of integers rounds towards zero, as NCCL's does.
    exact = total.is_floating_point() or total.is_complex()
    return total.div(len(parts), rounding_mode=None if exact else "trunc")


@functools.lru_cache
def _tag(op: str, dtype: torch.dtype, form: str) -> int:
    """Tells apart calls that look alike to the library. `form` describes a call's list."""
    known = dtype in REDUCIBLE and (not op or op in _NATIVE) and not form
    return 0 if known else zlib.crc32(f"{op} {dtype} {form}".encode())


def _tensors_in(values: Iterable[object]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _in_turn(method: Method) -> Method:
    """Has a collective take the rank's turn even if it ends before it reaches the communicator."""

    @functools.wraps(method)
    def call(group: "ProcessGroup", *arguments: Any, **keywords: Any) -> Any:
        turns = group._turns()
        try:
            return method(group, *arguments, **keywords)
        except Exception:
            if group._turns() == turns:
                group._refuse(_tensors_in((*arguments, *keywords.values())))
            raise

    return call  # type: ignore[return-value]


class ProcessGroup(dist.ProcessGroup):
    """Opens a PE for each device at its first call, which therefore cannot be captured.

    On a GPU a kernel that gives up fails its stream. On the CPU a call raises its own errors.
    """

    def __init__(self, store: Store, rank: int, size: int, timeout: datetime.timedelta) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._store = store
        self._timeout = timeout
        self._communicators: dict[torch.device, Communicator] = {}
        self._streams: dict[torch.device, torch.cuda.Stream] = {}
        self._tags: dict[torch.device, int] = {}
        self._transfers = Transfers(self._open, self._route)
        self._routes: dict[int, Route] = {}
        self._pairs: dict[tuple[int, ...], Route] = {}
        self._starts = 0
        self._finished = _done(None)
        self._name = ""
        self._closed = False

    def _open(self, device: torch.device) -> Communicator:
        if device not in self._communicators:
            if self._closed:
                raise ClosedError("the group has been shut down")
            if capturing(device):
                raise ArgumentError(f"a graph cannot open {device}: run a collective before it")
            enumerator("the tensors' device", device.type, BACKENDS)
            self._starts += 1
            pe = self._start(str(self._starts), range(self.size()), device)
            self._communicators[device] = Communicator(pe)
        return self._communicators[device]

    def _start(self, key: str, ranks: Sequence[int], device: torch.device, heap: int = 0) -> PE:
        group = _StoreGroup(self._store, f"{NAME}/{key}", self.rank(), ranks, self._timeout)
        timeout = unless_overridden(self._timeout.total_seconds())
        return PE(group, device=device, timeout=timeout, fail_stream=True, heap_bytes=heap)

    def _route(self, peer: int) -> Route:
        """Two ranks whose first transfer comes before the group is open start a job of their own.

        So the other ranks need make no call. Whichever of the two comes first decides for both.
        """
        if self._closed:
            raise ClosedError("the group has been shut down")
        if peer not in range(self.size()):
            raise ArgumentError(f"the peer is {peer}: use a rank from 0 to {self.size() - 1}")
        if peer not in self._routes:
            cpu, pair = torch.device("cpu"), tuple(sorted({self.rank(), peer}))
            wanted = "group" if cpu in self._communicators else "pair"
            if self._store.compare_set(f"{NAME}/route/{pair}", "", wanted) == b"group":
                shared = (each for each in self._routes.values() if isinstance(each.ranks, range))
                opened = self._open(cpu)
                route = next(shared, None) or Route(in_thread(lambda: opened), range(self.size()))
            else:

                def open_pair() -> Communicator:
                    pe = self._start(str(pair), pair, cpu, heap=32 << 20)
                    return Communicator(pe, flat_bytes=1024, scratch_bytes=2 << 20)

                route = self._pairs[pair] = Route(in_thread(open_pair), pair)
            self._routes[peer] = route
        return self._routes[peer]

    def _on(self, device: torch.device, tag: int = 0) -> Communicator:
        """Returns the communicator, ready for a collective."""
        self._open(device)
        if device.type == "cuda" and not capturing(device):
            # A communicator's kernels must run one at a time.
            stream = torch.cuda.current_stream(device)
            if (last := self._streams.get(device, stream)) != stream:
                stream.wait_stream(last)
            self._streams[device] = stream
        if tag != self._tags.get(device, 0):
            self._communicators[device].set_tag(tag)
            self._tags[device] = tag
        return self._communicators[device]

    def _turns(self) -> int:
        """Counts the calls that the peers have seen, failed starts included."""
        failed = self._starts - len(self._communicators)
        return failed + sum(each._turns for each in self._communicators.values())

    def _refuse(self, tensors: Iterable[torch.Tensor]) -> None:
        """Takes the turn on the tensors' device, or else on the one that was opened last."""
        usable = (tensor.device for tensor in tensors if tensor.device.type in BACKENDS)
        device = next(itertools.chain(usable, reversed(self._communicators)), None)
        # An error here is dropped so that the caller sees the refusal. Later calls repeat it.
        with contextlib.suppress(Error):
            self._on(device or choose_device(None)).refuse()

    def _run(
        self,
        dst: torch.Tensor,
        call: Callable[[Communicator, torch.Tensor], None],
        op: str = "",
        form: str = "",
    ) -> None:
        communicator, dense = self._on(dst.device, _tag(op, dst.dtype, form)), dst.contiguous()
        with torch.no_grad():
            call(communicator, dense)
            if dense is not dst:
                dst.copy_(dense)

    def _work(self, outputs: list[torch.Tensor], opts: Any) -> dist.Work:
        if not getattr(opts, "asyncOp", True):
            return self._finished
        return _done(outputs, list({out.device for out in outputs if out.is_cuda}) or None)

    def _reduce(
        self, dst: torch.Tensor, src: torch.Tensor, opts: Any, form: str = "", *, scatter: bool
    ) -> None:
        op = _reduction(opts)

        def call(on: Communicator, out: torch.Tensor) -> None:
            if op in _NATIVE and src.dtype in REDUCIBLE:
                (on.reduce_scatter if scatter else on.all_reduce)(
                    out, src.contiguous(), _NATIVE[op]
                )
                return
            parts = out.new_empty(on.size, *out.shape)
            (on.all_to_all if scatter else on.all_gather)(parts, src.contiguous())
            out.copy_(_folded(op, parts))

        self._run(dst, call, op, form)

    def _gather(self, dst: torch.Tensor, src: torch.Tensor, _: Any, form: str = "") -> None:
        self._run(dst, lambda on, out: on.all_gather(out, src.contiguous()), form=form)

    def _gather_list(self, parts: Any, src: torch.Tensor, _: Any, form: str = "") -> None:
        """Unequal tensors are padded to the longest."""
        lengths = _lengths(parts, src, self.rank(), self.size())

        def call(on: Communicator, rows: torch.Tensor) -> None:
            on.all_gather(rows, _padded(src, rows.size(1)).contiguous())
            for part, row in zip(parts, rows, strict=True):
                part.copy_(row[: part.numel()].view(part.shape))

        self._run(src.new_empty(len(parts), max(lengths)), call, form=form + _unequal(lengths))

    def _each(self, call: Callable[..., None], outputs: Any, inputs: Any, opts: Any) -> None:
        """Makes a call for each input. Ranks that differ in their number fail at the first."""
        if not inputs or len(outputs) != len(inputs):
            raise ArgumentError(
                f"there are {len(inputs)} inputs and {len(outputs)} outputs: give one or more"
                " inputs, and an output for each"
            )
        form = "" if len(inputs) == 1 else f"one of {len(inputs)}"
        for dst, src in zip(outputs, inputs, strict=True):
            self._in_own_turn(call, dst, src, opts, form)

    @_in_turn
    def _in_own_turn(self, call: Callable[..., None], *arguments: object) -> None:
        call(*arguments)

    @_in_turn
    def allreduce(self, tensors: Any, opts: Any = None) -> dist.Work:  # type: ignore[override]
        self._reduce(_only(tensors), _only(tensors), opts, scatter=False)
        return self._work(tensors, opts)

    @_in_turn
    def allreduce_coalesced(self, tensors: Any, opts: Any = None) -> dist.Work:
        self._each(functools.partial(self._reduce, scatter=False), tensors, tensors, opts)
        return self._work(tensors, opts)

    @_in_turn
    def reduce_scatter_single(self, output: Any, input: Any, opts: Any = None) -> dist.Work:
        self._reduce(output, input, opts, scatter=True)
        return self._work([output], opts)

    @_in_turn
    def reduce_scatter_single_coalesced(
        self, outputs: Any, inputs: Any, opts: Any = None
    ) -> dist.Work:
        self._each(functools.partial(self._reduce, scatter=True), outputs, inputs, opts)
        return self._work(outputs, opts)

    @_in_turn
    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:  # type: ignore[override]
        """Unequal tensors are padded to the longest."""
        dst, parts = _only(outputs), _only(inputs)
        lengths = _lengths(parts, dst, self.rank(), self.size())
        longest = max(lengths)
        src = _joined([_padded(part, longest) for part in parts])
        whole = dst if dst.numel() == longest else dst.new_empty(longest)
        self._reduce(whole, src, opts, _unequal(lengths), scatter=True)
        if whole is not dst:
            dst.detach().copy_(whole[: dst.numel()].view(dst.shape))
        return self._work(outputs, opts)

    @_in_turn
    def all_gather_single(self, output: Any, input: Any, opts: Any = None) -> dist.Work:
        self._gather(output, input, opts)
        return self._work([output], opts)

    @_in_turn
    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:
        self._each(self._gather, outputs, inputs, opts)
        return self._work(outputs, opts)

    @_in_turn
    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:
        self._gather_list(_only(outputs), _only(inputs), opts)
        return self._work(_only(outputs), opts)

    @_in_turn
    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:
        """`outputs` has a list for each rank, with a tensor for each input."""
        if len(counts := {len(of_rank) for of_rank in outputs}) > 1:
            raise ArgumentError(f"the lists have {sorted(counts)} outputs: give each {len(inputs)}")
        self._each(self._gather_list, list(zip(*outputs, strict=True)), inputs, opts)
        return self._work(list(_tensors_in(outputs)), opts)

    @_in_turn
    def all_to_all_single(
        self, output: Any, input: Any, output_splits: Any, input_splits: Any, opts: Any = None
    ) -> dist.Work:
        def counts(tensor: torch.Tensor, splits: list[int]) -> list[int]:
            if splits:
                return [rows * tensor.shape[1:].numel() for rows in splits]
            if len(tensor) % self.size():
                raise ArgumentError(
                    f"a tensor has {len(tensor)} rows: give each rank as many, or give splits"
                )
            return [tensor.numel() // self.size()] * self.size()

        sizes = counts(output, output_splits), counts(input, input_splits)
        self._run(output, lambda on, out: on.all_to_all(out, input.contiguous(), *sizes))
        return self._work([output], opts)

    @_in_turn
    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:
        receives, sends = ([tensor.numel() for tensor in side] for side in (outputs, inputs))

        def call(on: Communicator, flat: torch.Tensor) -> None:
            on.all_to_all(flat, _joined(inputs), receives, sends)
            _split_into(flat, outputs)

        self._run(outputs[0].new_empty(sum(receives)), call)
        return self._work(outputs, opts)

    @_in_turn
    def broadcast(self, tensors: Any, opts: Any = None) -> dist.Work:  # type: ignore[override]
        self._run(_only(tensors), lambda on, out: on.broadcast(out, _root(opts)))
        return self._work(tensors, opts)

    @_in_turn
    def reduce(self, tensors: Any, opts: Any = None) -> dist.Work:  # type: ignore[override]
        """The other ranks' tensors keep their values."""
        tensor, root, op = _only(tensors), _root(opts), _reduction(opts)

        def call(on: Communicator, own: torch.Tensor) -> None:
            if op in _NATIVE and own.dtype in REDUCIBLE:
                on.reduce(own, own, root, _NATIVE[op])
                return
            parts = own.new_empty(on.size, *own.shape) if root == on.rank else None
            on.gather(parts, own, root)
            if parts is not None:
                own.copy_(_folded(op, parts))

        self._run(tensor if root == self.rank() else tensor.contiguous(), call, op)
        return self._work(tensors, opts)

    def _root_list(self, lists: Any, mine: torch.Tensor, root: int) -> list[torch.Tensor]:
        """Checks the root's list of a gather or a scatter. The other ranks have none."""
        if root != self.rank():
            return []
        parts: list[torch.Tensor] = _only(lists)
        forms = [(part.numel(), part.dtype) for part in parts]
        if forms != [(mine.numel(), mine.dtype)] * self.size():
            raise ArgumentError(
                f"the list's tensors have the lengths and dtypes {forms}: give {self.size()}"
                f" tensors, each with {mine.numel()} elements of {mine.dtype}"
            )
        return parts

    @_in_turn
    def gather(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:  # type: ignore[override]
        src, root = _only(inputs), _root(opts)
        parts = self._root_list(outputs, src, root)

        def call(on: Communicator, flat: torch.Tensor) -> None:
            on.gather(flat, src.contiguous(), root)
            if parts:
                _split_into(flat, parts)

        self._run(src.new_empty(len(parts) * src.numel()), call)
        return self._work(parts or inputs, opts)

    @_in_turn
    def scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:  # type: ignore[override]
        dst, root = _only(outputs), _root(opts)
        parts = self._root_list(inputs, dst, root)
        self._run(dst, lambda on, out: on.scatter(out, _joined(parts) if parts else None, root))
        return self._work(outputs, opts)

    def send(self, tensors: Any, peer: int, tag: int = 0) -> dist.Work:
        return self._transfers.add(Send(_only(tensors), peer, tag % TAGS))

    def recv(self, tensors: Any, peer: int, tag: int = 0) -> dist.Work:
        return self._transfers.add(Recv(_only(tensors), peer, tag % TAGS))

    def _start_coalescing(self, device: torch.device) -> None:
        """Collectives are queued as they come, so only sends and receives are held back."""
        self._transfers.caller.coalescing = True

    def _end_coalescing(self, device: torch.device) -> dist.Work:
        self._transfers.caller.coalescing = False
        if work := self._transfers.start():
            return work
        # A future follows the streams of its tensors' devices, so it is given one.
        return self._work([torch.empty(1, device=device)], None)

    def barrier(self, opts: Any = None) -> dist.Work:
        """Waits on the host for every rank, and for the collectives on its GPU."""
        for device, communicator in self._communicators.items():
            if self._transfers.running_on(device):  # its partner may come only after the barrier
                self._streams.get(device, torch.cuda.current_stream(device)).synchronize()
            else:
                communicator.pe._synchronize()
            communicator.check()
        self._on(torch.device("cpu")).barrier()
        return self._finished

    # These are their names before PyTorch 2.13.
    _reduce_scatter_base = reduce_scatter_single  # type: ignore[assignment]
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced  # type: ignore[assignment]
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced  # type: ignore[assignment]
    alltoall_base = all_to_all_single  # type: ignore[assignment]

    recv_anysource = _missing("receive from any source")

    def shutdown(self) -> None:
        self._closed = True
        opened = self._opened()
        self._communicators.clear()
        self._pairs.clear()
        for communicator in opened:
            # The PE closes even if a peer is lost, and an error would keep the group registered.
            with contextlib.suppress(BrokenError):
                communicator.pe.close()

    def abort(self) -> None:
        for communicator in self._opened():
            communicator.pe.abort("its process group was aborted")

    def _opened(self) -> list[Communicator]:
        """Returns the open communicators, in an order that is the same on every rank."""
        pairs = (self._pairs[pair].communicator for pair in sorted(self._pairs))
        opened = [each.result() for each in pairs if each.done() and not each.exception()]
        return [*reversed(self._communicators.values()), *opened]

    def getBackendName(self) -> str:
        return NAME

    # The base class keeps its name in its C++ back ends, and this has none.
    def _set_group_name(self, name: str) -> None:
        self._name = name

    @property
    def group_name(self) -> Any:
        return self._name


dist.Backend.register_backend(NAME, ProcessGroup, devices=["cpu", "cuda"])
