"""As much of the C interfaces of NCCL 2.30 and NCCL EP 0.2 as a dispatch and a combine need."""

import ctypes
import functools
from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, ClassVar

import torch

LOW_LATENCY, HIGH_THROUGHPUT = 0, 1
RANK_MAJOR, FLAT = 2, 3
ZERO_COPY_ON = 2
FORWARD_SCALES = 1
SYMMETRIC_WINDOW = 1
API_VERSION = 2

DATA_TYPES = {
    torch.int32: 2,
    torch.int64: 4,
    torch.float32: 7,
    torch.bfloat16: 9,
    torch.float8_e4m3fn: 10,
}


class NcclError(Exception):
    """A call failed."""


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(name)


def call(name: str, *arguments: Any) -> None:
    """Call a function of either library."""
    library = _library("libnccl_ep.so" if name.startswith("ncclEp") else "libnccl.so.2")
    if status := library[name](*arguments):
        raise NcclError(f"{name} returned {status}; NCCL_DEBUG=WARN says more")


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


class Versioned(ctypes.Structure):
    """Every structure of NCCL EP starts with its size and a magic number."""

    MAGIC = 0xC00FFFEE
    _fields_: ClassVar[Any] = (("size", c_uint), ("magic", c_uint))

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), self.MAGIC, **fields)


class Descriptor(Versioned):
    MAGIC = 0xCAFECAFE
    _fields_ = (
        ("ndim", c_uint),
        ("datatype", c_int),
        ("data", c_void_p),
        ("window", c_void_p),
        ("window_offset", c_uint64),
        ("sizes", ctypes.POINTER(c_size_t)),
    )


def describe(tensor: torch.Tensor, window: int | None = None) -> Any:
    """Return a pointer to the descriptor of a dense tensor, which may fill a window."""
    return ctypes.pointer(
        Descriptor(
            ndim=tensor.dim(),
            datatype=DATA_TYPES[tensor.dtype],
            data=tensor.data_ptr(),
            window=window,
            sizes=(c_size_t * tensor.dim())(*tensor.shape),
        )
    )


def _descriptors(*names: str) -> list[tuple[str, Any]]:
    return [(name, ctypes.POINTER(Descriptor)) for name in names]


class GroupConfig(Versioned):
    _fields_ = (
        ("version", c_uint),
        ("algorithm", c_int),
        ("experts", c_uint),
        ("most_sent", c_uint),
        ("most_received", c_uint),
        ("row_bytes", c_uint),
        ("rdma_bytes", c_uint64),
        ("queue_pairs", c_uint),
        ("channels", c_uint),
        ("sms", c_uint),
        ("allocator", c_void_p * 3),
        ("enable_mask", c_uint),
        ("timeout_ns", c_uint64),
        ("zero_copy", c_int),
        ("overflow_policy", c_int),
        ("topk", c_uint),
    )


class DispatchInputs(Versioned):
    _fields_ = _descriptors("rows", "weights", "scales")


class DispatchOutputs(Versioned):
    _fields_ = _descriptors("rows", "weights", "scales", "ids")


class DispatchConfig(Versioned):
    _fields_ = (
        ("send_only", c_uint),
        ("round_scales", c_uint),
        ("direction", c_int),
        ("quantization", c_int),
    )


class CombineInputs(Versioned):
    _fields_ = _descriptors("rows", "weights", "scales")


class CombineOutputs(Versioned):
    _fields_ = _descriptors("rows", "weights")
