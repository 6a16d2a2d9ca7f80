"""A process's membership of a job."""

import contextlib
import ctypes
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import torch
import torch.distributed as dist

from . import _abi, _memory, _tensors
from ._compiler import untraced
from ._group import Introduction
from ._library import calls, check, enumerator, integer
from .errors import ArgumentError, ClosedError, DeviceError

if TYPE_CHECKING:
    from typing_extensions import Self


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
    enumerator("device", chosen.type, _abi.BACKENDS)
    if chosen.type == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise DeviceError(f"device is {chosen}, but PyTorch sees no GPU: use 'cpu'")
    current = torch.cuda.current_device()
    return torch.device("cuda", current if chosen.index is None else chosen.index)


@untraced
class PE:
    """This process as one processing element of a job, with its symmetric heap.

    Opening and closing are collective. `group` is a `torch.distributed` group of any back end,
    or an mpi4py communicator; it is used only here. The default is the world, or
    without `torch.distributed` the launcher's environment. `device` is by default the current GPU,
    or the CPU if there is none. A setting left out takes its MOESHMEM_ variable, or its default.

    Unless `sdma` is "off", a put of `sdma_threshold` bytes or more becomes packets on every link
    with an engine. Under "on" so does the data of dispatch, combine and collectives, and under
    "auto", the default, only where that pays. "always" is "on" for every link.

    `fail_stream` is for callers that cannot check before they use a result. A kernel that gives up
    then has its cause logged, aborts the job and fails its stream, so no later work there runs.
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
        heap: Literal["device", "host"] | None = None,
        sdma: Literal["auto", "on", "always", "off"] | None = None,
        sdma_threshold: int = 0,
        timeout: float = 0,
        split: int = 0,
        fail_stream: bool = False,
    ) -> None:
        group = dist.group.WORLD if group is None else group
        introduction = None if group is None else Introduction(group, _memory.close_dropped)
        try:
            self.device = choose_device(device)
            if not isinstance(timeout, int | float) or not 0 <= timeout < 1e9:
                raise ArgumentError(f"timeout is {timeout!r}: give a number of seconds")
            ordinal = ctypes.c_int32(self.device.index or 0)
            config = _abi.PEConfig(
                _abi.PEConfig.SIZE,
                backend=_abi.BACKENDS[self.device.type],
                heap_bytes=integer("heap_bytes", heap_bytes),
                heap=enumerator("heap", heap, _abi.HEAPS),
                sdma=enumerator("sdma", sdma, _abi.SDMA_MODES),
                sdma_threshold=integer("sdma_threshold", sdma_threshold),
                timeout_ns=round(timeout * 1e9),
                devices=ctypes.addressof(ordinal),
                device_count=1,
                split=integer("split", split),
                fail_stream=integer("fail_stream", fail_stream),
            )
            _memory.finish_dropped()
            _memory.closed_pes.run_unclaimed()
        except Exception:
            if introduction:
                introduction.refuse()
            raise
        self._handle = self._join(introduction, config)
        self._claim: _memory.Claim | None = _memory.Claim()
        self._on_drop = weakref.finalize(
            self, _memory.note_dropped, self._handle, self.device, weakref.ref(self._claim)
        )
        self._on_drop.atexit = False
        self._releases = _memory.Releases()
        # Those of shmem.empty, by address.
        self._blocks: dict[int, _memory.Claim] = {}
        self._stream = _tensors.stream_getter(self.device)
        # Tensors that others keep for reuse, which must not keep the memory after `close`.
        self._caches: dict[int, dict[Any, Any]] = {}
        _memory.close_dropped()
        info = _abi.PEInfo(_abi.PEInfo.SIZE)
        check(calls.pe_describe(self._handle, info))
        self.rank, self.size, self.uses_packets = info.rank, info.pes, bool(info.uses_packets)
        self.machines = info.machines
        self.near = range(info.first_near, info.first_near + info.near_pes)
        self.fp8 = getattr(torch, "float8_" + list(_abi.FP8_FORMATS)[info.fp8])

    @staticmethod
    def _join(introduction: Introduction | None, config: Any) -> int:
        handle = _abi.Handle()
        if introduction:
            config.all_gather = introduction.address
            config.rank, config.pes = introduction.rank, introduction.size
        status = calls.pe_open(config, handle)
        if introduction and introduction.failure:
            raise introduction.failure
        check(status)
        return handle.value

    def _wrap(self, start: int, size: int, claim: object) -> torch.Tensor:
        """Bytes of the heap, which keep both the heap and the block that `claim` stands for."""
        if self._claim is None:
            raise ClosedError("the PE is closed")
        return _tensors.wrap(start, size, self.device, (self._claim, claim))

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Surrounds what comes before a collective call on the PE, whose turn a refusal takes."""
        try:
            self._releases.run_unclaimed()
            yield
        except Exception:
            self._refuse()
            raise

    def _refuse(self) -> None:
        # The refusal matters more than an error of its turn, which later calls give too.
        calls.pe_refuse(self._handle)

    def _largest(self, mine: int) -> int:
        """The largest of the PEs' values, which fit 32 bits unsigned. It is collective."""
        value = ctypes.c_uint32(mine)
        check(calls.barrier_max(self._handle, value))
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
        named = (ctypes.c_int64 * len(lost))(*(integer("lost", rank) for rank in lost))
        check(calls.pe_mask(self._handle, named, len(lost)))

    def masked(self) -> list[int]:
        """The PEs that the job has gone on without."""
        flags = (ctypes.c_uint8 * self.size)()
        check(calls.pe_masked(self._handle, flags, self.size))
        return [rank for rank, masked in enumerate(flags) if masked]

    def counters(self) -> list[Counters]:
        """The link to each PE, now. It waits for no kernel, so a thread can watch a stall."""
        links = (_abi.Counters * self.size)((_abi.Counters.SIZE,))
        check(calls.pe_counters(self._handle, links, self.size))
        return [Counters(*(getattr(link, name) for name in Counters._fields)) for link in links]

    def peek(self, counters: torch.Tensor) -> torch.Tensor:
        """A host copy of an int32 tensor, such as a dispatch's `load`, in the same manner."""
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

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error is not None and self._claim is not None:
            self.abort(repr(error))
        self.close()
