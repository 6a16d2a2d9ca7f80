"""Expert dispatch and combine for PyTorch, on one-sided puts. docs/serving.md is the manual."""

from ._library import get_include
from .batch import Batch, Routing
from .collective import Communicator
from .config import Config
from .errors import (
    AbortedError,
    ArgumentError,
    BatchFailedError,
    BrokenError,
    CapacityError,
    ClosedError,
    DeviceError,
    Error,
    ExpertIdError,
    HeapFullError,
    InternalError,
    MaskedError,
    MismatchError,
    OutOfOrderError,
    PeerTimeoutError,
    StartError,
    TokenCountError,
    UnsupportedError,
)
from .exchange import Exchange
from .pe import PE, Counters

__all__ = [
    "PE",
    "AbortedError",
    "ArgumentError",
    "Batch",
    "BatchFailedError",
    "BrokenError",
    "CapacityError",
    "ClosedError",
    "Communicator",
    "Config",
    "Counters",
    "DeviceError",
    "Error",
    "Exchange",
    "ExpertIdError",
    "HeapFullError",
    "InternalError",
    "MaskedError",
    "MismatchError",
    "OutOfOrderError",
    "PeerTimeoutError",
    "Routing",
    "StartError",
    "TokenCountError",
    "UnsupportedError",
    "get_include",
]
