"""The package's exceptions: one for each status of the C library."""

_BY_STATUS: dict[str, type["Error"]] = {}


class Error(Exception):
    """The base of all the others."""

    def __init_subclass__(cls, status: str = "") -> None:
        if status:
            _BY_STATUS[status] = cls


class ArgumentError(Error, ValueError, status="invalid"):
    """An argument was refused. The message names it."""


class UnsupportedError(Error, NotImplementedError):
    """An option of an interface that moeshmem stands in for is missing here."""


class ClosedError(Error, status="closed"):
    """The PE or exchange has been closed."""


class StartError(Error, status="start"):
    """The library could not be loaded, or the PE could not join its job."""


class DeviceError(Error, status="device"):
    """There is no usable GPU, or its driver failed."""


class HeapFullError(Error, MemoryError, status="heap_full"):
    """The symmetric heap is too small. Nothing was allocated."""


class MismatchError(Error, status="mismatch"):
    """PEs made different collective calls."""


class OutOfOrderError(Error, status="out_of_order"):
    """A stale batch, or a half of a call without the one before it."""


class BatchFailedError(Error, status="batch_failed"):
    """The batch failed on every PE. The next one works."""


class ExpertIdError(BatchFailedError, ValueError, status="bad_id"):
    """One of this PE's tokens has an id out of range."""


class TokenCountError(BatchFailedError, ValueError, status="token_count"):
    """This PE has more tokens than `max_tokens`."""


class CapacityError(BatchFailedError, status="capacity"):
    """A PE needs more rows than `capacity`."""


class BrokenError(Error, status="broken"):
    """The PEs are out of step, until they mask the lost one and recover, or make a new exchange."""

    pe: int | None = None
    """The PE at fault, if it is known."""


class PeerTimeoutError(BrokenError, TimeoutError, status="timeout"):
    """A PE did not do its part in time."""


class AbortedError(Error, status="aborted"):
    """A PE failed or a proxy process ended. The job is over."""


class MaskedError(Error, status="masked"):
    """The others have gone on without this PE, which can only close."""


class InternalError(Error, status="internal"):
    """A call crashed inside the library."""
