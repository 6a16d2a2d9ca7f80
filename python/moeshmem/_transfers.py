"""A process group's sends and receives, which run beside the caller's work."""

import concurrent.futures
import datetime
import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
import torch.distributed as dist

from ._tensors import capturing
from .collective import Communicator, Recv, Send
from .errors import Error, PeerTimeoutError

Transfer = Send | Recv
Result = TypeVar("Result")
Outcome = concurrent.futures.Future[None]


def _batch_length() -> int:
    """Returns how many transfers the caller's batch_isend_irecv has, or 1 outside one.

    PyTorch tells only its C++ back ends where a batch ends, so this reads the call's own list.
    """
    frame = inspect.currentframe()
    for _ in range(6):
        if frame and frame.f_code is dist.batch_isend_irecv.__code__:
            return len(frame.f_locals["p2p_op_list"])
        frame = frame and frame.f_back
    return 1


def run(communicator: Communicator, transfers: list[Transfer]) -> None:
    """Makes a group now, or on the current stream. Its tensors need not be contiguous."""
    with torch.no_grad():
        dense = [each._replace(tensor=each.tensor.contiguous()) for each in transfers]
        try:
            communicator.group(dense)
        finally:
            for given, used in zip(transfers, dense, strict=True):
                if isinstance(given, Recv) and used.tensor is not given.tensor:
                    given.tensor.copy_(used.tensor)


def in_thread(
    call: Callable[[], Result], future: concurrent.futures.Future[Result] | None = None
) -> concurrent.futures.Future[Result]:
    """The thread is a daemon, so that a receive that nobody answers keeps no process alive."""
    outcome = future or concurrent.futures.Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome


class Route(NamedTuple):
    """A communicator on the CPU, which may still be opening, and its members' ranks."""

    communicator: concurrent.futures.Future[Communicator]
    ranks: Sequence[int]

    def run(self, transfers: list[Transfer]) -> None:
        try:
            with torch.inference_mode():  # the tensors may have been made in it
                run(self.communicator.result(), transfers)
        except Error as error:
            if list(self.ranks) != list(range(len(self.ranks))):
                error.args = (f"{error} (here the PEs from 0 on are ranks {list(self.ranks)})",)
            raise


class _Batch(dist.Work):
    """Transfers that start together, at the latest when one is waited for."""

    def __init__(self, owner: "Transfers") -> None:
        super().__init__()
        self._owner = owner
        self.transfers: list[Transfer] = []
        self.outcome = Outcome()
        self.started = False
        self.queued: tuple[torch.device, torch.cuda.Event] | None = None

    def is_completed(self) -> bool:
        self._owner.start(self)
        return self.outcome.done() and (not self.queued or self.queued[1].query())  # type: ignore[no-untyped-call]

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        """On a GPU it holds up the current stream, and not the host."""
        self._owner.start(self)
        seconds = timeout.total_seconds() if timeout else None
        if not concurrent.futures.wait([self.outcome], seconds).done:
            peers = sorted({each.peer for each in self.transfers})
            raise PeerTimeoutError(
                f"a transfer with ranks {peers} has not ended in {seconds:g} s: check that they"
                " make their part of it, or wait again"
            )
        self.outcome.result()
        if self.queued:
            torch.cuda.current_stream(self.queued[0]).wait_event(self.queued[1])
        return True


class _Caller(threading.local):
    """Each thread collects a batch of its own."""

    coalescing = False
    held: _Batch | None = None


class Transfers:
    """On the CPU each batch has a thread. On a GPU sends have a stream, and receives another."""

    def __init__(
        self, open: Callable[[torch.device], Communicator], route: Callable[[int], Route]
    ) -> None:
        self.caller = _Caller()
        self._open, self._route = open, route
        self._starting = threading.Lock()
        self._latest: dict[tuple[type, int], Outcome] = {}
        self._streams: dict[tuple[type, torch.device], torch.cuda.Stream] = {}

    def add(self, transfer: Transfer) -> dist.Work:
        if not (batch := self.caller.held) or batch.started:
            batch = self.caller.held = _Batch(self)
        batch.transfers.append(transfer)
        if not self.caller.coalescing and len(batch.transfers) >= _batch_length():
            self.start()
        return batch

    def start(self, batch: _Batch | None = None) -> dist.Work | None:
        """Starts a batch if nobody has yet. The default is the one that this thread holds back."""
        if (batch := batch or self.caller.held) is self.caller.held:
            self.caller.held = None
        if not batch or batch.started:
            return None
        with self._starting:
            if batch.started:
                return None
            batch.started = True
            try:
                if (device := batch.transfers[0].tensor.device).type == "cpu":
                    self._in_threads(batch)
                else:
                    self._on_stream(self._open(device), batch)
            except BaseException as error:
                batch.outcome.set_exception(error)
                raise
        return batch

    def running_on(self, device: torch.device) -> bool:
        return any(on == device and not stream.query() for (_, on), stream in self._streams.items())

    def _in_threads(self, batch: _Batch) -> None:
        parts: dict[Route, list[Transfer]] = {}
        for each in batch.transfers:
            route = self._route(each.peer)
            parts.setdefault(route, []).append(each._replace(peer=route.ranks.index(each.peer)))
        channels = {(type(each), each.peer) for each in batch.transfers}
        earlier = [self._latest[channel] for channel in channels & self._latest.keys()]
        self._latest.update(dict.fromkeys(channels, batch.outcome))

        def work() -> None:
            concurrent.futures.wait(earlier)
            (route, transfers), *rest = parts.items()
            others = [in_thread(functools.partial(route.run, made)) for route, made in rest]
            try:
                route.run(transfers)
            finally:
                concurrent.futures.wait(others)
            for other in others:
                other.result()

        in_thread(work, batch.outcome)

    def _on_stream(self, communicator: Communicator, batch: _Batch) -> None:
        device = communicator.pe.device
        if capturing(device):
            run(communicator, batch.transfers)
        else:
            keys = {(type(each), device) for each in batch.transfers}
            for key in keys - self._streams.keys():
                self._streams[key] = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
            stream, *others = (self._streams[key] for key in keys)
            for earlier in torch.cuda.current_stream(device), *others:
                stream.wait_stream(earlier)
            with torch.cuda.stream(stream):
                run(communicator, batch.transfers)
            for each in batch.transfers:
                each.tensor.record_stream(stream)
            batch.queued = device, stream.record_event()
            for later in others:
                later.wait_stream(stream)
        batch.outcome.set_result(None)
