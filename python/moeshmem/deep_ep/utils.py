"""DeepEP's events. With no GPU every call has finished when it returns, and they do nothing."""

from collections.abc import Sequence

import torch


class EventHandle:
    """The work queued on the current stream so far."""

    def __init__(self) -> None:
        self._event = None
        if torch.cuda.is_available():
            self._event = torch.cuda.current_stream().record_event()

    def current_stream_wait(self) -> None:
        if self._event is not None:
            torch.cuda.current_stream().wait_event(self._event)


class EventOverlap:
    """An event, if the call was asynchronous. As a context, it is waited for on leaving."""

    def __init__(
        self, event: EventHandle | None = None, extra_tensors: Sequence[object] | None = None
    ) -> None:
        self.event = event
        self.extra_tensors = extra_tensors

    def current_stream_wait(self) -> None:
        if self.event is not None:
            self.event.current_stream_wait()

    def __enter__(self) -> "EventOverlap":
        return self

    def __exit__(self, *_: object) -> None:
        self.current_stream_wait()
