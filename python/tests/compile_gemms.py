"""Compiles the layer's kernels with no GPU, and prints what the tests check of each.

    python compile_gemms.py cuda 90

It is a program because Triton cannot compile in a process that has its interpreter on.
"""

import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource
from triton.runtime.jit import mangle_type

from moeshmem.triton import _gemm, _launch

SHARED_BYTES = {90: 232448, 120: 101376, "gfx942": 65536}
HIDDEN, INNER = 7168, 2048


def build(target, kernel, arguments, options):
    """Tensors stand for pointers, and None and the arguments named below are constants."""
    named = dict(zip(kernel.arg_names, arguments, strict=True))
    constants = {
        name: value
        for name, value in named.items()
        if value is None or name in ("n", "k", "first", "signals", "height")
    }
    signature = {
        name: "constexpr" if name in constants else mangle_type(value)
        for name, value in named.items()
    }
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, value in enumerate(arguments)
        if isinstance(value, torch.Tensor)
    }
    source = GluonASTSource if kernel.is_gluon() else ASTSource
    return triton.compile(source(kernel, signature, constants, aligned), target, options)


def gemm(target, height, dtype, first, overlap=True):
    kernel, describe, options = _launch.choose(target.arch, SHARED_BYTES[target.arch], height)
    values, words = torch.empty(128, 128, dtype=dtype), torch.empty(1, dtype=torch.int32)
    scales = torch.empty(1) if dtype.itemsize == 1 else None
    depth = 128 // dtype.itemsize
    out = (values, scales) if first else (None if overlap else values.bfloat16(), None)
    arguments = (
        *(describe(values, [height, depth]), scales, describe(values, [128, depth]), scales),
        *(*out, words.long() if overlap else None, words, words, words, words, 0, 0, 0, 2, height),
        *((2 * INNER, HIDDEN) if first else (HIDDEN, INNER)),
        *(first, overlap and not first),
    )
    return build(target, kernel, arguments, options)


def main(backend, arch):
    target = GPUTarget(
        backend, int(arch) if arch.isdigit() else arch, 64 if backend == "hip" else 32
    )
    fp8 = torch.float8_e4m3fnuz if backend == "hip" else torch.float8_e4m3fn
    words = torch.empty(1, dtype=torch.int32)
    kernels = [("wait", build(target, _gemm.await_all, (words.long(), *[words] * 3, 0, 128), {}))]
    # On Hopper, tiles of 64 rows get the portable kernel and those of 128 the one in Gluon.
    for height in (64, 128) if target.arch == 90 else (64,):
        kernels.append(("first", gemm(target, height, fp8, True)))
        kernels.append(("second", gemm(target, height, torch.bfloat16, False)))
    for role, kernel in kernels:
        code = kernel.asm["amdgcn" if backend == "hip" else "ptx"]
        fits = kernel.metadata.shared <= SHARED_BYTES[target.arch]
        print(json.dumps({"role": role, "fits": fits, "code": code}))


if __name__ == "__main__":
    main(*sys.argv[1:])
