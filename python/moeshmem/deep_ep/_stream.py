"""The streams on which a Buffer's calls run beside the caller's."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from ..errors import ArgumentError
from ._options import unsupported
from .utils import EventHandle, EventOverlap

Result = TypeVar("Result")


def _tensors(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        if value.is_cuda:
            yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _tensors(item)


def keep_for_current_stream(value: object) -> None:
    """The allocator reuses a block as soon as its own stream is past the last use."""
    for tensor in _tensors(value):
        tensor.record_stream(torch.cuda.current_stream(tensor.device))


def raw_event(name: str, event: object) -> EventHandle | None:
    """DeepEP's interfaces differ in which of its two kinds of event they take."""
    if isinstance(event, EventOverlap):
        return event.event
    if isinstance(event, EventHandle | None):
        return event
    raise ArgumentError(f"{name} is {event!r}: use the buffer's capture()")


@contextlib.contextmanager
def back_on(sent_on: int, device: torch.device) -> Iterator[None]:
    """Makes an earlier call's stream current, and orders its work within the caller's own."""
    callers, stream = torch.cuda.current_stream(device), torch.cuda.default_stream(device)
    if sent_on:
        stream = torch.cuda.ExternalStream(sent_on, device)  # type: ignore[no-untyped-call]
    stream.wait_stream(callers)
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        callers.wait_stream(stream)


class SideStream:
    def __init__(self, device: torch.device) -> None:
        self.stream = None
        if device.type == "cuda":
            self.stream = torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]

    def require(self) -> torch.cuda.Stream:
        return self.stream or unsupported("a stream on the CPU")

    @staticmethod
    def follow(current: torch.cuda.Stream, last: torch.cuda.Stream | None) -> None:
        """Has the current stream wait for another, unless only one of the two is being captured."""
        if last is not None:
            with torch.cuda.stream(last):
                captured = torch.cuda.is_current_stream_capturing()
            # PyTorch waits for the whole device before it starts a capture.
            if captured == torch.cuda.is_current_stream_capturing():
                current.wait_stream(last)

    def run(
        self,
        work: Callable[[], Result],
        inputs: tuple[object, ...],
        previous_event: EventOverlap | None,
        async_finish: bool,
    ) -> tuple[Result, EventOverlap]:
        """Queues work after the event, or else after the current stream's.

        Unless `async_finish` is set, the current stream then waits for it.
        """
        if self.stream is None:
            return work(), EventOverlap(EventHandle() if async_finish else None)
        callers = torch.cuda.current_stream(self.stream.device)
        before = previous_event.event if previous_event else None
        if before is None:
            self.stream.wait_stream(callers)
        try:
            with torch.cuda.stream(self.stream):
                if before is not None:
                    before.current_stream_wait()
                result = work()
                done = EventHandle() if async_finish else None
        except BaseException:
            callers.wait_stream(self.stream)
            raise
        # The allocator reuses a block as soon as its own stream is past the last use.
        for tensor in _tensors(result):
            tensor.record_stream(callers)
        if async_finish:
            for tensor in _tensors(inputs):
                tensor.record_stream(self.stream)
        else:
            callers.wait_stream(self.stream)
        return result, EventOverlap(done)
