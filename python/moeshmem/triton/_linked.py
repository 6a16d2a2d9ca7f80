"""Makes a compiled kernel's calls, which are those of src/calls.cc, linked in as LLVM IR."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

from ..errors import ArgumentError, DeviceError, StartError
from ..pe import PE
from ..shmem import kernel_context

_OBJECTS = Path(__file__).parent / "objects"
# Triton links a library on AMD only if a function's name contains the library's.
_LIBRARY = "moeshmem"
# These calls have no barrier, so each element of a block can have its own arguments.
_ELEMENTWISE = ("is_near", "ptr")


def context(pe: PE) -> torch.Tensor:
    """The `ctx` of a kernel's calls. It serves every launch and graph until the PE closes."""
    if pe.device.type != "cuda":
        raise ArgumentError(
            "the PE is on the CPU, where only Triton's interpreter runs kernels:"
            " set TRITON_INTERPRET=1 before importing triton"
        )
    return torch.frombuffer(bytearray(kernel_context(pe)), dtype=torch.uint64).to(pe.device)


def extern_libs(target: Any = None) -> dict[str, str]:
    """The launch's option of that name. `target` is a `GPUTarget`, by default the current GPU's."""
    target = target or triton.runtime.driver.active.get_current_target()
    return dict(_libraries(target.backend, target.arch))


@functools.cache
def _libraries(backend: str, arch: Any) -> dict[str, str]:
    if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
        raise StartError(f"Triton is {triton.__version__}, but one-sided calls need 3.6 or later")
    if backend == "cuda" and arch >= 90:
        return {_LIBRARY: str(_OBJECTS / "calls.sm_90.ll")}
    if backend == "hip" and arch in ("gfx942", "gfx950"):
        path = _OBJECTS / "calls.gfx942.ll"
        # Triton 3.6 caches AMD's kernels by their libraries' names. This one changes with the code.
        return {_LIBRARY: str(path), hashlib.sha256(path.read_bytes()).hexdigest(): str(path)}
    raise DeviceError(f"the GPU is {backend} {arch}: use sm_90 or later, gfx942 or gfx950")


@tl.core.builtin
def call(name: tl.constexpr, *arguments: Any, _semantic: Any = None) -> tl.tensor:
    """Calls moeshmem_NAME with the program's size, and then the arguments as 64-bit integers."""
    name, options = name.value, _semantic.builder.options
    if _LIBRARY not in dict(options.extern_libs):
        raise ArgumentError(
            f"the kernel calls {name}: launch it with extern_libs=moeshmem.triton.extern_libs()"
        )
    if options.num_ctas != 1:
        raise ArgumentError(f"num_ctas is {options.num_ctas}, but {name} needs 1")
    threads = options.num_warps * options.warp_size
    values = [_semantic.to_tensor(each) for each in (threads, *arguments)]
    if values[1].type != tl.pointer_type(tl.uint64):
        raise ArgumentError(f"ctx is {values[1].type}: give {name} moeshmem.triton.context(pe)")
    for value in values:
        if value.dtype.is_floating() or (value.type.is_block() and name not in _ELEMENTWISE):
            raise ArgumentError(f"{name} got {value.type}: give single integers and pointers")
    words = [value.to(tl.int64, _semantic=_semantic) for value in values]
    symbol = {(tl.int64,) * len(words): (f"{_LIBRARY}_{name}", tl.int64)}
    return tl.core.extern_elementwise("", "", words, symbol, is_pure=False, _semantic=_semantic)
