"""Loads the C library, on first use, so that a process may import the package and then fork."""

import ctypes
import functools
import operator
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from . import _abi
from .errors import ArgumentError, BrokenError, InternalError, StartError

NATIVE = Path(__file__).parent / "native"

Key = TypeVar("Key")


class _Calls:
    """The library's functions, without their prefix. Each returns a status for `check`."""

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in _abi.CALLS:
            raise AttributeError(name)
        function = getattr(_load(), "moeshmem_" + name)
        function.argtypes = _abi.CALLS[name]
        setattr(self, name, function)
        return function  # type: ignore[no-any-return]


calls = _Calls()


@functools.cache
def _load() -> ctypes.CDLL:
    path = NATIVE / "lib" / "libmoeshmem.so.1"
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise StartError(f"{error}: install the package with pip, which builds it") from None
    library.moeshmem_last_error.restype = ctypes.c_char_p
    library.moeshmem_last_error_pe.restype = ctypes.c_int64
    return library


def check(status: int) -> None:
    if status:
        message = _load().moeshmem_last_error().decode(errors="replace")
        blamed = _load().moeshmem_last_error_pe()
        raise _error(status, message, blamed)


def _error(status: int, message: str, blamed: int) -> Exception:
    error = _abi.ERRORS.get(status, InternalError)(message)
    if isinstance(error, BrokenError) and blamed >= 0:
        error.pe = blamed
    return error


def integer(name: str, value: Any) -> int:
    """Refuses what ctypes would cut to 64 bits without a word."""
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
