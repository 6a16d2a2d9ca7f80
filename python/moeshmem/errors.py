"""The package's exceptions: one for each status of the C library."""


class Error(Exception):
    """The base of all the others."""


class ArgumentError(Error, ValueError):
    """An argument was refused. The message names it."""


class UnsupportedError(Error, NotImplementedError):
    """An option of an interface that moeshmem stands in for is missing here."""


class ClosedError(Error):
    """The PE or exchange has been closed."""


class StartError(Error):
    """The library could not be loaded, or the PE could not join its job."""


class DeviceError(Error):
    """There is no usable GPU, or its driver failed."""


class HeapFullError(Error, MemoryError):
    """The symmetric heap is too small. Nothing was allocated."""


class MismatchError(Error):
    """PEs made different collective calls."""


class OutOfOrderError(Error):
    """A stale batch, or a half of a call without the one before it."""


class BatchFailedError(Error):
    """The batch failed on every PE. The next one works."""


class ExpertIdError(BatchFailedError, ValueError):
    """One of this PE's tokens has an id out of range."""


class TokenCountError(BatchFailedError, ValueError):
    """This PE has more tokens than `max_tokens`."""


class CapacityError(BatchFailedError):
    """A PE needs more rows than `capacity`."""


class BrokenError(Error):
    """The PEs are out of step, until they mask the lost one and recover, or make a new exchange."""

    pe: int | None = None
    """The PE at fault, if it is known."""


class PeerTimeoutError(BrokenError, TimeoutError):
    """A PE did not do its part in time."""


class AbortedError(Error):
    """A PE failed or an engine ended. The job is over."""


class MaskedError(Error):
    """The others have gone on without this PE, which can only close."""


class InternalError(Error):
    """A call crashed inside the library."""
