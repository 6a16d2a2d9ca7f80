"""One rank's part in timing DeepEP v2's ElasticBuffer, epilogue kernels included."""

from collections.abc import Iterator, Sequence

import deep_ep
import torch
import torch.distributed as dist
from torch import Tensor

import replay
from ranks import Measurement, rendezvous
from workload import DEVICE, Shape


class Elastic:
    """A replay.Library that calls DeepEP as a decode step does, with no wait on the host."""

    peer = "deepep-v2"
    settings = f"{replay.SMS} SMs a rank and epilogues on all, MPS"

    def __init__(self, buffer: deep_ep.ElasticBuffer, shape: Shape, room: int) -> None:
        self._buffer, self._experts, self._room = buffer, shape.experts, room
        self._results = torch.zeros(
            shape.pes * room, shape.hidden, dtype=torch.bfloat16, device=DEVICE
        )

    def route(self, ids: Tensor) -> None:
        self._ids = ids

    def dispatch(self, values: Tensor, scales: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        (values, scales), _, _, self._handle, _ = self._buffer.dispatch(
            (values, scales),
            self._ids,
            weights,
            num_experts=self._experts,
            num_max_tokens_per_rank=self._room,
            num_sms=replay.SMS,
            do_handle_copy=False,
            do_cpu_sync=False,
        )
        return values, scales

    def used_rows(self, counts: list[int]) -> Tensor:
        return torch.arange(sum(counts), device=DEVICE)

    def results(self) -> Tensor:
        return self._results

    def combine(self) -> Tensor:
        sums: Tensor = self._buffer.combine(self._results, self._handle)[0]
        return sums


def measure(shapes: Sequence[Shape]) -> Iterator[Measurement]:
    """Yield dispatch and combine for each shape. The shapes differ only in their tokens."""
    most = max(replay.DECODE_TOKENS, *(shape.tokens for shape in shapes))
    rendezvous()  # makes the CUDA context that NCCL expects
    buffer = deep_ep.ElasticBuffer(
        dist.group.WORLD,
        num_max_tokens_per_rank=most,
        hidden=shapes[0].hidden,
        num_topk=shapes[0].topk,
        allow_hybrid_mode=False,
        num_gpu_timeout_secs=replay.GPU_TIMEOUT_SECONDS,
        explicitly_destroy=True,
    )
    for shape in shapes:
        yield from replay.measure(
            Elastic(buffer, shape, replay.room_for(shape.tokens, most)), shape
        )
    rendezvous()
    buffer.destroy()
