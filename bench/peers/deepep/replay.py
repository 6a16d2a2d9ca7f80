"""Times and checks a library whose calls can be captured, as replays of a graph."""

import statistics
from collections.abc import Callable, Iterator
from typing import Protocol

import torch
import torch.distributed as dist
from torch import Tensor

from ranks import Measurement, rendezvous, slowest, total
from workload import DEVICE, Shape, Workload

SMS = 16
GPU_TIMEOUT_SECONDS = 10
DECODE_TOKENS = 128

CALLS_PER_GRAPH = 20
ROUNDS = 5
ROUND_US = 10_000


class Library(Protocol):
    """One rank's end of an exchange by rank. Its tensors have a row for each slot, used or not."""

    peer: str
    settings: str

    def route(self, ids: Tensor) -> None:
        """Set the experts of the tokens that later dispatches send."""

    def dispatch(self, values: Tensor, scales: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the received values and scales."""

    def used_rows(self, counts: list[int]) -> Tensor:
        """Return the slots that are filled when each sender sends its count."""

    def results(self) -> Tensor:
        """Return the tensor that the experts write."""

    def combine(self) -> Tensor:
        """Return the sums of the latest dispatch's tokens."""


def room_for(tokens: int, most: int) -> int:
    """Return the tokens to size a buffer for. Each size compiles new kernels, so there are two."""
    return DECODE_TOKENS if tokens <= DECODE_TOKENS else most


def measure(library: Library, shape: Shape) -> Iterator[Measurement]:
    """Yield the dispatch and the combine of a shape."""
    rank = dist.get_rank()
    # The check has values of its own, or an output left over from the timing would pass it.
    timed, checked = Workload(shape, seed=0), Workload(shape, seed=1)
    ids, rows = timed.ids(rank), timed.fp8_rows(rank)
    weights = torch.ones(ids.shape, device=DEVICE)
    rendezvous()
    library.route(ids)
    us = _time(lambda: library.dispatch(*rows, weights))

    checked_rows = checked.fp8_rows(rank)
    rendezvous()
    values, scales = library.dispatch(*checked_rows, weights)
    rendezvous()
    used = library.used_rows(checked.counts(rank))
    in_order = used[scales[used, 0].argsort()]
    wrong = checked.wrong_received(rank, values.view(torch.uint8)[in_order], scales[in_order])
    yield Measurement("dispatch", library.peer, shape.tokens, us, total(wrong), library.settings)

    library.results()[in_order] = timed.results(rank)
    us = _time(library.combine)
    library.results()[in_order] = checked.results(rank)
    rendezvous()
    sums = library.combine()
    rendezvous()
    wrong = checked.wrong_sums(rank, sums)
    yield Measurement("combine", library.peer, shape.tokens, us, total(wrong), library.settings)


def _time(call: Callable[[], object]) -> float:
    """Return the median round's microseconds for a call on the slowest rank."""
    rendezvous()
    call()  # compiles and loads its kernels
    rendezvous()
    graph = torch.cuda.CUDAGraph()
    # NCCL's own threads call the driver at any time.
    with torch.cuda.graph(graph, capture_error_mode="relaxed"):
        for _ in range(CALLS_PER_GRAPH):
            call()
    replays = max(1, int(ROUND_US / CALLS_PER_GRAPH / _round_us(graph, 1)))
    return round(statistics.median(_round_us(graph, replays) for _ in range(ROUNDS)), 2)


def _round_us(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    start = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    end = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    rendezvous()
    graph.replay()  # lines the ranks up
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    rendezvous()
    return slowest(start.elapsed_time(end) * 1e3 / (replays * CALLS_PER_GRAPH))
