"""DeepEP's events. With no GPU every call has finished when it returns, and they do nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..errors import ArgumentError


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
        self._hook: Callable[[], Any] | None = None
        self._releases = False

    def current_stream_wait(self, release_handle: bool = False) -> Any:
        """Returns what the hook does, which after `defer_epilogue` is the call's other results."""
        if self.event is not None:
            self.event.current_stream_wait()
        hook, self._hook = self._hook, None
        if release_handle:
            self.event = None
        return hook and hook()

    wait = current_stream_wait

    def register_hook_after_wait(self, hook_after_wait: Callable[[], Any]) -> None:
        if self._hook is not None:
            raise ArgumentError("the event has a hook already: wait for it first")
        self._hook = hook_after_wait

    def __call__(self, release_handle: bool = False) -> "EventOverlap":
        self._releases = release_handle
        return self

    def __enter__(self) -> "EventOverlap":
        return self

    def __exit__(self, *_: object) -> None:
        self.current_stream_wait(self._releases)
