"""Time NCCL EP's dispatch and combine by rank, with all ranks on one GPU.

The loader must find libnccl_ep.so, and NCCL 2.30 in place of PyTorch's own. High-throughput mode
runs at every size, on a layout that it has worked out beforehand. Low-latency mode runs up to 128
tokens, with no more experts than a rank's 16 multiprocessors allow.
"""

import argparse
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from ctypes import byref, c_size_t, c_void_p

import torch
import torch.distributed as dist
from torch import Tensor

import nccl_ep_abi as abi
import replay
import workers
from nccl_ep_abi import call, describe
from ranks import Measurement, rendezvous
from workload import DEVICE, GROUP_CHANNELS, Shape

LOW_LATENCY_EXPERTS = 14 * replay.SMS
WINDOW_ALIGNMENT = 2 << 20


def _stream() -> c_void_p:
    return c_void_p(torch.cuda.current_stream().cuda_stream)


class Window:
    """A tensor that peers reach directly, which spares NCCL EP a copy."""

    def __init__(self, comm: c_void_p, sizes: Sequence[int], dtype: torch.dtype) -> None:
        self._comm, self._memory, self._window = comm, c_void_p(), c_void_p()
        used = math.prod(sizes) * dtype.itemsize
        reserved = c_size_t(used + -used % WINDOW_ALIGNMENT)
        call("ncclMemAlloc", byref(self._memory), reserved)
        window = byref(self._window)
        call("ncclCommWindowRegister", comm, self._memory, reserved, window, abi.SYMMETRIC_WINDOW)
        self.__cuda_array_interface__ = {
            "shape": (used,),
            "typestr": "|u1",
            "data": (self._memory.value, False),
            "version": 2,
        }
        tensor = torch.as_tensor(self, device=DEVICE).view(dtype).view(*sizes)
        self.rows, self.descriptor = tensor.flatten(0, -2), describe(tensor, self._window.value)

    def close(self) -> None:
        call("ncclCommWindowDeregister", self._comm, self._window)
        call("ncclMemFree", self._memory)


class Group:
    """A replay.Library for batches of up to `room` tokens."""

    def __init__(self, comm: c_void_p, shape: Shape, room: int, low_latency: bool) -> None:
        self.peer = "nccl-ep-ll" if low_latency else "nccl-ep-ht"
        self.settings = f"{replay.SMS} SMs a rank, MPS, zero copy, {shape.experts} experts"
        self._room, self._low_latency, self._hidden = room, low_latency, shape.hidden
        self._group, self._handle = c_void_p(), c_void_p()
        config = abi.GroupConfig(
            version=abi.API_VERSION,
            algorithm=abi.LOW_LATENCY if low_latency else abi.HIGH_THROUGHPUT,
            experts=shape.experts,
            most_sent=room,
            most_received=shape.pes * room,
            row_bytes=2 * shape.hidden,
            sms=replay.SMS,
            timeout_ns=replay.GPU_TIMEOUT_SECONDS * 10**9,
            zero_copy=abi.ZERO_COPY_ON,
            topk=shape.topk,
        )
        call("ncclEpCreateGroup", byref(self._group), comm, byref(config))
        slots = (shape.pes, room) if low_latency else (shape.pes * room,)
        self._values = Window(comm, (*slots, shape.hidden), torch.float8_e4m3fn)
        self._scales = Window(comm, (*slots, shape.hidden // GROUP_CHANNELS), torch.float32)
        self._results = Window(comm, (*slots, shape.hidden), torch.bfloat16)
        self._weights = torch.zeros(*slots, shape.topk, device=DEVICE)
        self._received_ids = self._weights.to(torch.int32 if low_latency else torch.int64)

    def route(self, ids: Tensor) -> None:
        self._drop_handle()
        # The handle may keep a pointer to the descriptor.
        self._ids = describe(ids)
        self._sums = torch.zeros(len(ids), self._hidden, dtype=torch.bfloat16, device=DEVICE)
        layout = abi.RANK_MAJOR if self._low_latency else abi.FLAT
        handle = byref(self._handle)
        rendezvous()
        call("ncclEpCreateHandle", handle, self._group, layout, self._ids, None, None, _stream())

    def dispatch(self, values: Tensor, scales: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        given = abi.DispatchInputs(
            rows=describe(values), weights=describe(weights), scales=describe(scales)
        )
        received = abi.DispatchOutputs(
            rows=self._values.descriptor,
            weights=describe(self._weights),
            scales=self._scales.descriptor,
            ids=describe(self._received_ids),
        )
        config = byref(abi.DispatchConfig(quantization=abi.FORWARD_SCALES))
        call("ncclEpDispatch", self._handle, byref(given), byref(received), None, config, _stream())
        return self._values.rows, self._scales.rows

    def used_rows(self, counts: list[int]) -> Tensor:
        if not self._low_latency:
            return torch.arange(sum(counts), device=DEVICE)
        slots = [torch.arange(count) + sender * self._room for sender, count in enumerate(counts)]
        return torch.cat(slots).to(DEVICE)

    def results(self) -> Tensor:
        return self._results.rows

    def combine(self) -> Tensor:
        given = abi.CombineInputs(rows=self._results.descriptor)
        sums = abi.CombineOutputs(rows=describe(self._sums))
        call("ncclEpCombine", self._handle, byref(given), byref(sums), None, _stream())
        return self._sums

    def close(self) -> None:
        rendezvous()
        self._drop_handle()
        call("ncclEpGroupDestroy", self._group)
        for window in self._values, self._scales, self._results:
            window.close()

    def _drop_handle(self) -> None:
        if self._handle:
            call("ncclEpHandleDestroy", self._handle)


def _communicator() -> c_void_p:
    unique_id, comm = abi.UniqueId(), c_void_p()
    if dist.get_rank() == 0:
        call("ncclGetUniqueId", byref(unique_id))
    dist.broadcast(torch.frombuffer(unique_id, dtype=torch.uint8), 0)
    rendezvous()
    call("ncclCommInitRank", byref(comm), dist.get_world_size(), unique_id, dist.get_rank())
    return comm


def _measure_mode(
    comm: c_void_p, shapes: Sequence[Shape], low_latency: bool
) -> Iterator[Measurement]:
    most = max((shape.tokens for shape in shapes), default=0)
    for room, alike in itertools.groupby(shapes, lambda shape: replay.room_for(shape.tokens, most)):
        group = Group(comm, shapes[0], room, low_latency)
        for shape in alike:
            yield from replay.measure(group, shape)
        group.close()


def measure(shapes: Sequence[Shape]) -> Iterator[Measurement]:
    """Yield dispatch and combine for each mode and shape."""
    comm = _communicator()
    yield from _measure_mode(comm, shapes, low_latency=False)
    decode = [
        dataclasses.replace(shape, experts=min(shape.experts, LOW_LATENCY_EXPERTS))
        for shape in shapes
        if shape.tokens <= replay.DECODE_TOKENS
    ]
    yield from _measure_mode(comm, decode, low_latency=True)
    rendezvous()
    call("ncclCommDestroy", comm)


if __name__ == "__main__":
    workers.run(measure, workers.parse_flags(argparse.ArgumentParser(description=__doc__)))
