"""Tensors to addresses and back, with no copy."""

import ctypes
import functools
from collections.abc import Callable, Collection

import torch

from .errors import ArgumentError, DeviceError


def check_tensor(
    name: str,
    tensor: object,
    device: torch.device,
    dtypes: Collection[torch.dtype] | None,
    shape: tuple[int | None, ...] | None,
) -> torch.Tensor:
    """Refuses all but a tensor of this device, dtype and shape. None allows any dtype or size."""
    if not isinstance(tensor, torch.Tensor):
        raise ArgumentError(f"{name} is {type(tensor).__name__}: give a torch.Tensor")
    if tensor.device != device:
        raise ArgumentError(f"{name} is on {tensor.device}: move it to {device}")
    if dtypes is not None and tensor.dtype not in dtypes:
        raise ArgumentError(f"{name} is {tensor.dtype}: use {' or '.join(map(str, dtypes))}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise ArgumentError(f"{name} is sparse or nested: give a dense tensor")
    found = tensor.shape
    if shape is None or found == shape:
        return tensor
    if len(found) != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, found, strict=True)
    ):
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        raise ArgumentError(f"{name} has shape {list(found)}: give [{wanted}]")
    return tensor


def check_matrix(
    name: str,
    tensor: object,
    device: torch.device,
    dtypes: Collection[torch.dtype] | None,
    rows: int | None = None,
) -> torch.Size:
    """`check_tensor` for two dimensions, in less time. It returns the shape."""
    shape = check_tensor(name, tensor, device, dtypes, None).shape
    if len(shape) != 2 or rows not in (None, shape[0]):
        check_tensor(name, tensor, device, dtypes, (rows, None))
    return shape


def address(
    name: str,
    tensor: object,
    device: torch.device,
    dtypes: Collection[torch.dtype] | None,
    shape: tuple[int | None, ...] | None,
) -> int:
    """Returns where the tensor starts, after `check_tensor` and a check that it is contiguous."""
    # Every eager call comes here, so a valid tensor takes as few queries as possible.
    try:
        if (
            isinstance(tensor, torch.Tensor)
            and (shape is None or tensor.shape == shape)
            and (dtypes is None or tensor.dtype in dtypes)
            and tensor.device == device
            and tensor.is_contiguous()
        ):
            return tensor.data_ptr()
    except RuntimeError:  # it is sparse or nested
        pass
    checked = check_tensor(name, tensor, device, dtypes, shape)
    if not checked.is_contiguous():
        raise ArgumentError(f"{name} has strides {checked.stride()}: call .contiguous() on it")
    return checked.data_ptr()


def bytes_in_row(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.size(1) * tensor.element_size()


def stream_getter(device: torch.device) -> Callable[[], int]:
    """A function that gives the device's current stream, whichever device is current."""
    if device.type == "cpu":
        return int
    # The public call takes microseconds. Triton and Inductor use this one too.
    if quick := getattr(torch._C, "_cuda_getCurrentRawStream", None):
        return functools.partial(quick, device.index)
    return lambda: torch.cuda.current_stream(device).cuda_stream


def capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


class _DeviceMemory:
    def __init__(self, start: int, size: int, owner: object) -> None:
        self.owner = owner
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (start, False),
            "version": 2,
        }


def wrap(start: int, size: int, device: torch.device, owner: object) -> torch.Tensor:
    """The library's memory as bytes. The tensor and all its views keep `owner` alive."""
    # The tensor may be kept for later calls outside inference mode.
    with torch.inference_mode(False):
        if size == 0:
            return torch.empty(0, dtype=torch.uint8, device=device)
        if device.type == "cpu":
            memory = (ctypes.c_uint8 * size).from_address(start)
            memory.owner = owner  # type: ignore[attr-defined]
            return torch.frombuffer(memory, dtype=torch.uint8)
        tensor = torch.as_tensor(_DeviceMemory(start, size, owner), device=device)
    if tensor.data_ptr() != start:
        raise DeviceError(f"PyTorch does not take the memory at {start:#x} to be on {device}")
    return tensor
