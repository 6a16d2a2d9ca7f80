"""Chooses a GEMM for the device, and launches it on a batch."""

import functools
from typing import Any

import numpy as np
import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from ..batch import Batch
from ..errors import DeviceError
from ..exchange import Exchange
from . import _gemm

_BLOCK, _STEP_BYTES = _gemm.BLOCK.value, 128
# Gluon's interface changes between releases, so those that it has not run on get the other kernel.
_GLUON_RELEASES = ("3.6.",)


# BF16 values and None, or FP8 values and their scales.
Matrix = tuple[torch.Tensor, torch.Tensor | None]
# Which part of the tiles a launch takes, and how many there are.
Part = tuple[int, int]


class Gemms:
    """The GEMMs of one batch. `_gemm.gemm` explains the arguments."""

    @staticmethod
    def check(device: torch.device) -> None:
        if (device.type == "cpu") != _gemm.INTERPRETED.value:
            cure = "set" if device.type == "cpu" else "unset"
            raise DeviceError(
                f"the PE is on {device}, and Triton's interpreter is what runs on the CPU:"
                f" {cure} TRITON_INTERPRET=1 before importing triton"
            )

    @staticmethod
    def multiprocessors(device: torch.device) -> int:
        if device.type == "cpu":
            return 1
        return int(torch.cuda.get_device_properties(device).multi_processor_count)

    def __init__(self, exchange: Exchange, batch: Batch) -> None:
        self._batch, self._experts = batch, exchange.local_experts
        self._device, self._height = exchange.pe.device, exchange.config.alignment

    def await_all(self, programs: int) -> None:
        batch, last = self._batch, len(self._experts) - 1
        arguments = batch.tiles, batch.ids, batch.counts, batch.offsets, last, self._height
        self._launch(_gemm.await_all, programs, *arguments)

    def first(
        self,
        rows: Matrix,
        weights: Matrix,
        out: Matrix,
        tiles: torch.Tensor | None,
        drawn: torch.Tensor,
        programs: int,
        part: Part = (0, 1),
    ) -> None:
        """With `tiles`, it awaits each tile's rows."""
        self._multiply(rows, weights, out, tiles, drawn, programs, part, True, False)

    def second(
        self,
        rows: Matrix,
        weights: Matrix,
        out: torch.Tensor | None,
        tiles: torch.Tensor | None,
        drawn: torch.Tensor,
        programs: int,
        part: Part = (0, 1),
        signals: bool = False,
    ) -> int:
        """With no `out` it scatters. It returns what its signals add up to for each tile."""
        self._multiply(rows, weights, (out, None), tiles, drawn, programs, part, False, signals)
        return self._height * -(-weights[0].size(1) // (2 * _BLOCK)) if signals else 0

    def _multiply(
        self,
        rows: Matrix,
        weights: Matrix,
        out: tuple[torch.Tensor | None, torch.Tensor | None],
        tiles: torch.Tensor | None,
        drawn: torch.Tensor,
        programs: int,
        part: Part,
        first: bool,
        signals: bool,
    ) -> None:
        if not self._experts:
            return
        batch, (_, n, k) = self._batch, weights[0].shape
        kernel, describe, options = choose(*_describe_gpu(self._device), self._height)
        depth = _STEP_BYTES // rows[0].element_size()
        self._launch(
            kernel,
            programs,
            *(describe(rows[0], [self._height, depth]), rows[1]),
            *(describe(weights[0].view(-1, k), [_BLOCK, depth]), weights[1]),
            *(*out, tiles, batch.ids, batch.counts, batch.offsets, drawn),
            *(self._experts.start, len(self._experts) - 1, *part),
            *(self._height, n, k, first, signals),
            **options,
        )

    def _launch(self, kernel: Any, programs: int, *arguments: Any, **options: int) -> None:
        if self._experts:
            with _on(self._device):
                kernel[(programs,)](*arguments, **options)


def _on(device: torch.device) -> Any:
    """Triton launches on the current GPU. Its interpreter would warn of padding's stale values."""
    return torch.cuda.device(device) if device.type == "cuda" else np.errstate(all="ignore")


@functools.cache
def _describe_gpu(device: torch.device) -> tuple[Any, int]:
    """Its architecture, and the bytes of shared memory that a program may have."""
    if device.type == "cpu":
        return None, 0
    with _on(device):
        driver = triton.runtime.driver.active
        properties = driver.utils.get_device_properties(device.index)
        return driver.get_current_target().arch, properties["max_shared_mem"]


@functools.cache
def choose(arch: Any, shared_bytes: int, height: int) -> tuple[Any, Any, dict[str, int]]:
    """The kernel, the function that makes its matrices' arguments, and its launch's options."""
    if arch == 90 and height == 128 and triton.__version__.startswith(_GLUON_RELEASES):
        from triton.experimental.gluon.language import NVMMASharedLayout
        from triton.experimental.gluon.nvidia.hopper import TensorDescriptor as GluonDescriptor

        from . import _gemm_hopper

        def describe(tensor: torch.Tensor, block: list[int]) -> Any:
            layout = NVMMASharedLayout(_STEP_BYTES, 8 * tensor.element_size(), rank=2)
            return GluonDescriptor.from_tensor(tensor, block, layout)

        return _gemm_hopper.gemm, describe, {"num_warps": 4}
    # AMD's pipeline keeps one of its two stages in registers.
    stages = max(2, shared_bytes // ((height + 2 * _BLOCK) * _STEP_BYTES + 1024))
    options = {"num_warps": 8, "num_stages": stages}
    if isinstance(arch, int) and arch >= 90:
        return _gemm.gemm, TensorDescriptor.from_tensor, options
    # With no Tensor Memory Accelerator, a descriptor would be read element by element.
    return _gemm.gemm, lambda tensor, _: tensor, options
