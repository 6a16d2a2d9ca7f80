"""Calls the C library. It is loaded on first use, so a process may import this and then fork."""

import ctypes
import functools
import operator
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from . import _abi
from .errors import _BY_STATUS, ArgumentError, BrokenError, StartError

NATIVE = Path(__file__).parent / "native"

Key = TypeVar("Key")


class _Calls:
    """The library's functions, without their prefix. Most return a status for `check`."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _abi.CALLS:
            raise AttributeError(name)
        function = getattr(_load(), "moeshmem_" + name)
        function.restype, function.argtypes = _abi.CALLS[name]
        setattr(self, name, function)
        return function  # type: ignore[no-any-return]


calls = _Calls()


@functools.cache
def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(NATIVE / "lib" / "libmoeshmem.so.1"))
    except OSError as error:
        raise StartError(f"{error}: install the package with pip, which builds it") from None
    library.moeshmem_set_language(ctypes.c_int64(_abi.LANGUAGE["python"]))
    return library


def check(status: int) -> None:
    if status:
        # No variable holds the error, since a cycle through this frame would keep tensors alive.
        raise _last_error(status)


def _last_error(status: int) -> Exception:
    error = _BY_STATUS[name_of(status, _abi.STATUS)](calls.last_error().decode(errors="replace"))
    if isinstance(error, BrokenError) and (failed := calls.last_error_pe()) >= 0:
        error.pe = failed
    return error


def fetch(call: Callable[..., int], *arguments: object) -> int:
    """Makes a call whose last parameter receives 64 bits, such as a handle, and returns those."""
    value = ctypes.c_uint64()
    check(call(*arguments, ctypes.byref(value)))
    return value.value


def name_of(value: int, enum: Mapping[str, int]) -> str:
    return next(name for name, each in enum.items() if each == value)


def integer(name: str, value: Any) -> int:
    """Refuses a value that ctypes would silently cut to 64 bits."""
    try:
        if abs(whole := operator.index(value)) < 1 << 63:
            return whole
    except TypeError:
        pass
    raise ArgumentError(f"{name} is {value!r}: give an integer of up to 64 bits")


def enumerator(name: str, value: Key, choices: Mapping[Key, int]) -> int:
    if value not in list(choices):
        raise ArgumentError(f"{name} is {value!r}: use one of {list(choices)}")
    return choices[value]


def get_include() -> str:
    """The folder with `moeshmem.h`, and with `moeshmem/device.h` for your own kernels."""
    return str(NATIVE / "include")
