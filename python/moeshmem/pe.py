"""A process's membership of a job."""

import contextlib
import ctypes
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from typing_extensions import Self

from . import _abi, _memory, _tensors
from ._compiler import untraced
from ._library import calls, check, enumerator, integer, name_of
from ._rendezvous import Rendezvous
from .errors import ArgumentError, ClosedError, DeviceError

# The library's back end for each type of torch.device.
BACKENDS = {"cpu": _abi.BACKEND["cpu"], "cuda": _abi.BACKEND["gpu"]}


class Counters(NamedTuple):
    """A PE's totals for the link to one PE. docs/observing.md explains each."""

    store_puts: int
    store_bytes: int
    packets: int
    packet_bytes: int
    ring_full: int
    peer_wait_ns: int
    queue_wait_ns: int


def choose_device(device: torch.device | str | None) -> torch.device:
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(f"device is {device!r}: {error}") from None
    enumerator("device", chosen.type, BACKENDS)
    if chosen.type == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise DeviceError(f"device is {chosen}, but PyTorch sees no GPU: use 'cpu'")
    current = torch.cuda.current_device()
    return torch.device("cuda", current if chosen.index is None else chosen.index)


def _named(ranks: tuple[int, ...]) -> tuple[Any, int]:
    return (ctypes.c_int64 * len(ranks))(*(integer("rank", rank) for rank in ranks)), len(ranks)


def _joins_by_environment() -> bool:
    joins = os.environ.get("MOESHMEM_JOIN", "").strip().lower() in ("1", "t", "true")
    return joins or bool(os.environ.get("MOESHMEM_INVITATION", "").strip())


@untraced
class PE:
    """This process as one processing element (PE, or rank) of a job, with its symmetric heap.

    Opening and closing are collective. `group` is a `torch.distributed` group of any back end,
    or an mpi4py communicator; it is used only here. The default is the world, or
    without `torch.distributed` the launcher's environment. `device` is by default the current GPU,
    or the CPU if there is none. A setting left out takes its MOESHMEM_ variable, or its default.

    Unless `sdma` is "off", a put of `sdma_threshold` bytes or more becomes packets for a copy
    engine, on every link that has a queue. Under "on" so does the data of dispatch, combine and
    collectives; under "auto", the default, only where that is faster. "always" is "on" for every
    link. `timeout` is the seconds that each wait for a peer may last.

    `fail_stream` is for callers that cannot check before they use a result. A kernel that gives up
    then has its cause logged, aborts the job and fails its stream, so no later work there runs.

    New processes can join a job that is opened with `elastic`, or with room to grow to `max_pes`.
    A joiner has no group. It gives the job's `invitation()` and its `rank`, or `join` to find the
    job by the launcher's variables. It then makes the same tensors, exchanges and communicators as
    the others have, by itself, and calls `rejoin`. docs/joining.md has the rules.
    """

    rank: int
    size: int
    device: torch.device
    machines: int
    near: range
    """The PEs of this machine, which share memory."""
    uses_packets: bool
    fp8: torch.dtype
    """The device's own FP8, which is what its FP8 rows hold."""

    def __init__(
        self,
        group: Any = None,
        *,
        device: torch.device | str | None = None,
        heap_bytes: int = 0,
        heap: _abi.HeapName | None = None,
        sdma: _abi.SdmaName | None = None,
        sdma_threshold: int = 0,
        timeout: float = 0,
        split: int = 0,
        fail_stream: bool = False,
        elastic: bool = False,
        max_pes: int = 0,
        join: bool = False,
        invitation: str | None = None,
        rank: int | None = None,
    ) -> None:
        # A joiner's own process group, if it has one, is not the job's.
        if group is None and not (join or invitation is not None or _joins_by_environment()):
            group = dist.group.WORLD
        rendezvous = None if group is None else Rendezvous(group, _memory.close_dropped)
        try:
            self.device = choose_device(device)
            if not isinstance(timeout, int | float) or not 0 <= timeout < 1e9:
                raise ArgumentError(f"timeout is {timeout!r}: give a number of seconds")
            ordinal = ctypes.c_int32(self.device.index or 0)
            if (invitation is None) != (rank is None) or invitation == "":
                raise ArgumentError(
                    "give both the job's invitation and the rank to take, or neither"
                )
            text = ctypes.create_string_buffer(str(invitation or "").encode())
            config = _abi.PEConfig(
                _abi.PEConfig.SIZE,
                backend=BACKENDS[self.device.type],
                heap_bytes=integer("heap_bytes", heap_bytes),
                heap=0 if heap is None else enumerator("heap", heap, _abi.HEAP),
                sdma=0 if sdma is None else enumerator("sdma", sdma, _abi.SDMA),
                sdma_threshold=integer("sdma_threshold", sdma_threshold),
                timeout_ns=round(timeout * 1e9),
                devices=ctypes.addressof(ordinal),
                device_count=1,
                split=integer("split", split),
                fail_stream=integer("fail_stream", fail_stream),
                elastic=integer("elastic", elastic),
                max_pes=integer("max_pes", max_pes),
                join=integer("join", join),
                rank=integer("rank", rank or 0),
                invitation=ctypes.addressof(text),
            )
            _memory.finish_dropped()
            _memory.closed_pes.run_unclaimed()
        except Exception:
            if rendezvous:
                rendezvous.refuse()
            raise
        self._handle = self._join(rendezvous, config)
        self._claim: _memory.Claim | None = _memory.Claim()
        self._on_drop = weakref.finalize(
            self, _memory.note_dropped, self._handle, self.device, weakref.ref(self._claim)
        )
        self._on_drop.atexit = False
        self._releases = _memory.Releases()
        # These are the claims on the blocks from shmem.empty, by address.
        self._blocks: dict[int, _memory.Claim] = {}
        self._stream = _tensors.stream_getter(self.device)
        # Each exchange caches tensors here, so that `close` can drop them and free their memory.
        self._caches: dict[int, dict[Any, Any]] = {}
        _memory.close_dropped()
        info = _abi.PEInfo(_abi.PEInfo.SIZE)
        check(calls.pe_describe(self._handle, info))
        self.rank, self.size, self.uses_packets = info.rank, info.pes, bool(info.uses_packets)
        self.machines = info.machines
        # These are the PEs of the smallest machine, or 0 with only one.
        self._per_machine: int = 0 if self.machines == 1 else info.least_near_pes
        self.near = range(info.first_near, info.first_near + info.near_pes)
        self.fp8 = getattr(torch, "float8_" + name_of(info.fp8, _abi.FP8))

    @staticmethod
    def _join(rendezvous: Rendezvous | None, config: Any) -> int:
        handle = ctypes.c_uint64()
        if rendezvous:
            config.all_gather = rendezvous.address
            config.rank, config.pes = rendezvous.rank, rendezvous.size
        status = calls.pe_open(config, handle)
        if rendezvous and rendezvous.failure:
            raise rendezvous.failure
        check(status)
        return handle.value

    def _wrap(self, start: int, size: int, claim: object) -> torch.Tensor:
        """Wraps bytes of the heap. The tensor keeps both the heap and `claim`'s block alive."""
        if self._claim is None:
            raise ClosedError("the PE is closed")
        return _tensors.wrap(start, size, self.device, (self._claim, claim))

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Surrounds the checks of a collective call. If they raise, the peers' call fails too."""
        try:
            self._releases.run_unclaimed()
            yield
        except Exception:
            self._refuse()
            raise

    def _refuse(self) -> None:
        # The status is ignored so that the caller sees the refusal. Later calls report it again.
        calls.pe_refuse(self._handle)

    def _max(self, mine: int) -> int:
        """Returns the largest of the PEs' values, which fit in uint32. It is collective."""
        value = ctypes.c_uint32(mine)
        check(calls.barrier_max(self._handle, ctypes.byref(value)))
        return value.value

    def barrier(self) -> None:
        """Waits, on the host, for every PE to call it."""
        check(calls.barrier(self._handle))

    def abort(self, reason: str) -> None:
        """Ends every wait of every PE with AbortedError, so that none has to time out."""
        check(calls.pe_abort(self._handle, str(reason).encode(errors="replace")))

    def mask(self, *lost: int) -> None:
        """Goes on without PEs that have died or stalled.

        Every other PE calls it, naming those that its own errors named (`BrokenError.pe`), or
        none, and then recovers each exchange.
        """
        check(calls.pe_mask(self._handle, *_named(lost)))

    def exclude(self, *ranks: int) -> None:
        """Masks PEs at once, as an elastic exchange does. Any one PE may call it."""
        check(calls.pe_exclude(self._handle, *_named(ranks)))

    def masked(self) -> list[int]:
        """The PEs that the job goes on without. A PE that finds itself here can `rejoin`."""
        return self._flagged(lambda flags: calls.pe_masked(self._handle, flags, self.size))

    def joining(self) -> list[int]:
        """The masked PEs that are waiting in `rejoin`, as far as this PE knows by now."""
        return self._flagged(lambda flags: calls.pe_joining(self._handle, flags, self.size))

    def admit(self, *ranks: int) -> list[int]:
        """Waits for the device, and takes back the PEs named, or with none whoever is waiting.

        It is collective among the PEs that are not masked, and returns those that it took. Batches
        in flight and saved routings are then lost; tensors and graphs stay valid.
        """
        self._synchronize()
        return self._flagged(lambda flags: calls.pe_admit(self._handle, *_named(ranks), flags))

    def rejoin(self) -> None:
        """Waits for the device, and then for the others to `admit` this masked PE."""
        self._synchronize()
        check(calls.pe_rejoin(self._handle))

    def invitation(self) -> str:
        """The text by which a new process joins this elastic job from any host. It is a secret."""
        size, text = ctypes.c_int64(1), ctypes.create_string_buffer(0)
        while size.value > len(text):  # it grows if a PE is admitted meanwhile
            text = ctypes.create_string_buffer(size.value)
            check(calls.pe_invitation(self._handle, text, ctypes.byref(size)))
        return text.value.decode()

    def _flagged(self, fill: Callable[[Any], int]) -> list[int]:
        flags = (ctypes.c_uint8 * self.size)()
        check(fill(flags))
        return [rank for rank, flag in enumerate(flags) if flag]

    def counters(self) -> list[Counters]:
        """Reads the totals for each link. It waits for no kernel, so it works during a stall."""
        links = (_abi.Counters * self.size)(_abi.Counters(_abi.Counters.SIZE))
        check(calls.pe_counters(self._handle, links, self.size))
        return [Counters(*(getattr(link, name) for name in Counters._fields)) for link in links]

    def peek(self, counters: torch.Tensor) -> torch.Tensor:
        """Copies an int32 tensor, such as a dispatch's `load`, to the host, even during a stall."""
        start = _tensors.address("counters", counters, self.device, (torch.int32,), None)
        copy = torch.empty(counters.shape, dtype=torch.int32, device="cpu")
        check(calls.peek(self._handle, copy.data_ptr(), start, copy.numel()))
        return copy

    def close(self) -> None:
        """Waits for the device and for every PE, and closes the PE and all that was made on it.

        Tensors that wrap its memory stay safe to touch. That memory is then freed once they are
        gone, when any PE next opens or closes. Closing twice is harmless.
        """
        if self._claim is None:
            return
        self._on_drop.detach()
        claim, self._claim = weakref.ref(self._claim), None
        self._releases = _memory.Releases()
        for cache in self._caches.values():
            cache.clear()
        try:
            self._synchronize()
            _memory.finish_dropped()
            check(calls.pe_leave(self._handle))
        finally:
            _memory.closed_pes.add(claim, calls.pe_close, self._handle)
            _memory.close_dropped()

    def _synchronize(self) -> None:
        _tensors.synchronize(self.device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error is not None and self._claim is not None:
            self.abort(repr(error))
        self.close()
