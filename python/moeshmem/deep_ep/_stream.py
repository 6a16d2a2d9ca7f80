"""The stream on which a Buffer's calls run beside the caller's."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from .utils import EventHandle, EventOverlap

Result = TypeVar("Result")


def _tensors(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        if value.is_cuda:
            yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _tensors(item)


class SideStream:
    def __init__(self, device: torch.device) -> None:
        self.stream = None
        if device.type == "cuda":
            self.stream = torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]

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
