"""One rank's part in tuning, timing and checking DeepEP v1. All ranks make the same calls."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import deep_ep
import torch
import torch.distributed as dist

from ranks import Measurement, rendezvous, slowest, total
from workload import Shape, Workload

SMS = 16
RING_TOKENS = (128, 256)
DISPATCH_CHUNKS = (4, 6, 8, 12, 16, 24, 32)
COMBINE_CHUNKS = (1, 2, 3, 4, 6, 8, 12, 16)

CALLS_PER_ROUND = 10
TUNING_ROUNDS = 3
TIMED_ROUNDS = 9
HEAD_START_CYCLES = 6_000_000  # about 3 ms


@dataclass(frozen=True)
class Tuning:
    """How many tokens a sender publishes at once, and how many a receiver's ring holds."""

    chunk: int
    ring: int

    def config(self) -> deep_ep.Config:
        """Return the tuning in DeepEP's terms."""
        return deep_ep.Config(SMS, self.chunk, self.ring)

    def __str__(self) -> str:
        return f"{SMS} SMs a rank, MPS, cached layout, chunk {self.chunk}, ring {self.ring}"


def measure(shapes: Sequence[Shape]) -> Iterator[Measurement]:
    """Yield dispatch and combine for each shape. The shapes differ only in their tokens."""
    largest = Tuning(chunk=1, ring=max(RING_TOKENS)).config()
    size = largest.get_nvl_buffer_size_hint(2 * shapes[0].hidden, shapes[0].pes)
    deep_ep.Buffer.set_num_sms(SMS)
    buffer = deep_ep.Buffer(dist.group.WORLD, size, 0, explicitly_destroy=True)
    for shape in shapes:
        yield from _measure_shape(buffer, shape)
    rendezvous()
    buffer.destroy()


def _measure_shape(buffer: deep_ep.Buffer, shape: Shape) -> Iterator[Measurement]:
    rank = dist.get_rank()
    # The check has values of its own, or an output left over from the timing would pass it.
    timed, checked = Workload(shape, seed=0), Workload(shape, seed=1)

    rows = timed.fp8_rows(rank)
    per_rank, _, per_expert, in_rank, _ = buffer.get_dispatch_layout(timed.ids(rank), shape.experts)
    rendezvous()
    _, _, _, _, layout, _ = buffer.dispatch(
        rows,
        num_tokens_per_rank=per_rank,
        is_token_in_rank=in_rank,
        num_tokens_per_expert=per_expert,
    )
    rendezvous()

    tuning, us = _time_best(partial(buffer.dispatch, rows, layout), DISPATCH_CHUNKS)
    rows = checked.fp8_rows(rank)
    rendezvous()
    values, scales = buffer.dispatch(rows, layout, config=tuning.config())[0]
    rendezvous()
    wrong = total(checked.wrong_received(rank, values, scales))
    yield Measurement("dispatch", "deepep", shape.tokens, us, wrong, f"FP8 rows, {tuning}")

    tuning, us = _time_best(partial(buffer.combine, timed.results(rank), layout), COMBINE_CHUNKS)
    results = checked.results(rank)
    rendezvous()
    sums = buffer.combine(results, layout, config=tuning.config())[0]
    rendezvous()
    wrong = total(checked.wrong_sums(rank, sums))
    yield Measurement("combine", "deepep", shape.tokens, us, wrong, f"BF16, {tuning}")


def _time_best(call: Callable[..., object], chunks: Sequence[int]) -> tuple[Tuning, float]:
    def median_us(tuning: Tuning, rounds: int) -> float:
        tuned_call = partial(call, config=tuning.config())
        return statistics.median(_round_us(tuned_call) for _ in range(rounds))

    tunings = [Tuning(chunk, ring) for ring in RING_TOKENS for chunk in chunks]
    median_us(tunings[0], rounds=1)  # warm-up
    best = min(tunings, key=partial(median_us, rounds=TUNING_ROUNDS))
    return best, round(median_us(best, TIMED_ROUNDS), 2)


def _round_us(call: Callable[..., object]) -> float:
    """Return the slowest rank's microseconds per call."""
    start = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    end = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    rendezvous()
    # The calls queue up behind this pause, so Python's own time is not counted. Waiting for one
    # early event lets them run back to back on DeepEP's stream.
    torch.cuda._sleep(HEAD_START_CYCLES)  # type: ignore[no-untyped-call]
    ready = deep_ep.Buffer.capture()
    call(previous_event=ready)  # its barrier lines the ranks up
    start.record()
    for _ in range(CALLS_PER_ROUND):
        call(previous_event=ready)
    end.record()
    torch.cuda.synchronize()
    return slowest(start.elapsed_time(end) * 1e3 / CALLS_PER_ROUND)
