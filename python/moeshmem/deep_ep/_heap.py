"""Opens a buffer's PE, with a heap for its exchanges."""

from collections.abc import Callable
from typing import Any

import torch

from .. import _abi
from .._library import calls, check
from .._timeout import ENGINE_SECONDS, unless_overridden
from ..config import Config
from ..pe import PE
from . import _install
from ._shapes import bytes_on, usual_bytes


def open_pe(
    group: Any,
    device: torch.device,
    heap_bytes: int,
    timeout: float = ENGINE_SECONDS,
    elastic: bool = False,
) -> PE:
    if _install.installed:  # the messages are then for the operator of a serving engine
        check(calls.set_language(_abi.LANGUAGE["deep_ep"]))
    timeout = unless_overridden(timeout)
    # A timeout on the host must not abort an elastic job, so there only kernels fail their streams.
    return PE(group, device=device, heap_bytes=heap_bytes, timeout=timeout, fail_stream=not elastic)


def open_for(shape: Config, pes: int, open_with: Callable[[int], PE]) -> tuple[PE, int]:
    """Opens a PE with the bytes that a shape takes, and returns both."""
    pe = open_with(num_bytes := usual_bytes(shape, pes))
    # Only an open PE knows its machines, and small ones need more.
    if (needed := bytes_on(pe, shape)) <= num_bytes:
        return pe, num_bytes
    pe.close()
    return open_with(needed), needed
