"""A decode step's exchange as an engine makes it through the drop-in, beside the native calls.

    torchrun --nproc-per-node 8 python/bench/decode.py

A step is a dispatch of BF16 tokens as FP8 and then a combine. The drop-in's calls are split, with
each hook called at once, and its results lie in the caller's own tensor. The native calls are
whole, with results in the heap. ElasticBuffer never quantises, so it and the native calls in its
layout are given FP8 rows. On a GPU steps are replayed from a graph, and processes that share one
need MPS. It prints one JSON object for each figure, and fails if an output is wrong.
"""

import argparse
import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch
import torch.distributed as dist
from torch import Tensor

import moeshmem
from common import join_job, positive
from moeshmem import deep_ep

STEPS_PER_GRAPH, SAMPLES = 20, 5
GROUP_CHANNELS = 128
# Rounding to E4M3 is off by up to 1/16, and each of BF16's roundings by 1/256.
TOLERANCE = 0.08


@dataclass(frozen=True)
class Tokens:
    """One rank's batch. Expert e multiplies a row by e + 1."""

    rows: Tensor
    ids: Tensor
    weights: Tensor
    out: Tensor
    quantized: tuple[Tensor, Tensor]

    @classmethod
    def random(cls, count: int, flags: argparse.Namespace, device: torch.device) -> "Tokens":
        rows = torch.randn(count, flags.hidden, dtype=torch.bfloat16, device=device)
        ids = torch.rand(count, flags.experts, device=device).topk(flags.topk).indices
        groups = rows.float().view(count, -1, GROUP_CHANNELS)
        scales = groups.abs().amax(2) / 448
        codes = (groups / scales[..., None]).flatten(1).to(torch.float8_e4m3fn)
        weights = torch.rand(count, flags.topk, device=device)
        return cls(rows, ids, weights, torch.empty_like(rows), (codes, scales))

    def wrong(self) -> int:
        gain = (self.weights * (self.ids + 1)).sum(1, keepdim=True)
        near = torch.isclose(self.out.float() / gain, self.rows.float(), TOLERANCE, 1e-3)
        return int((~near).any(1).sum())


def dequantized(rows: Tensor, scales: Tensor) -> Tensor:
    return rows.float() * scales.repeat_interleave(GROUP_CHANNELS, dim=-1)


class DropIn:
    name = "drop-in"

    def __init__(self, flags: argparse.Namespace, device: torch.device) -> None:
        ranks = dist.get_world_size()
        self._max_tokens, self._experts = max(flags.tokens), flags.experts
        size = deep_ep.Buffer.get_low_latency_rdma_size_hint(
            self._max_tokens, flags.hidden, ranks, flags.experts
        )
        self._buffer = deep_ep.Buffer(dist.group.WORLD, 0, size, True, device=device)
        self.pe = self._buffer._pe
        shape = (flags.experts // ranks, ranks * self._max_tokens, flags.hidden)
        self._results = torch.empty(shape, dtype=torch.bfloat16, device=device)

    def step(self, tokens: Tokens, run_experts: bool) -> None:
        (rows, scales), counts, handle, _, hook = self._buffer.low_latency_dispatch(
            tokens.rows, tokens.ids, self._max_tokens, self._experts, return_recv_hook=True
        )
        assert hook is not None
        hook()
        if run_experts:
            first = dist.get_rank() * len(counts)
            for local, count in enumerate(counts.tolist()):
                values = dequantized(rows[local, :count], scales[local, :count])
                self._results[local, :count] = values * (first + local + 1)
        _, _, hook = self._buffer.low_latency_combine(
            self._results, tokens.ids, tokens.weights, handle, return_recv_hook=True, out=tokens.out
        )
        assert hook is not None
        hook()

    def close(self) -> None:
        self._buffer.destroy()


class Elastic:
    name = "ElasticBuffer"

    def __init__(self, flags: argparse.Namespace, device: torch.device) -> None:
        self._buffer = deep_ep.ElasticBuffer(
            dist.group.WORLD,
            num_max_tokens_per_rank=max(flags.tokens),
            hidden=flags.hidden,
            device=device,
        )
        self.pe, self._experts = self._buffer._pe, flags.experts

    def step(self, tokens: Tokens, run_experts: bool) -> None:
        received, ids, weights, handle, _ = self._buffer.dispatch(
            tokens.quantized,
            tokens.ids,
            tokens.weights,
            num_experts=self._experts,
            num_max_tokens_per_rank=len(tokens.ids),
            do_cpu_sync=False,
        )
        if run_experts:
            first = self.pe.rank * self._experts // self.pe.size
            gain = ((first + ids + 1) * weights * (ids >= 0)).sum(1, keepdim=True)
            self._results = (dequantized(*received) * gain).bfloat16()
        tokens.out.set_(self._buffer.combine(self._results, handle)[0])

    def close(self) -> None:
        self._buffer.destroy()


class Native:
    def __init__(
        self,
        layout: Literal["expert", "rank", "compact"],
        flags: argparse.Namespace,
        device: torch.device,
    ) -> None:
        self.name = "native, compact" if layout == "compact" else f"native, by {layout}"
        config = moeshmem.Config(
            hidden=flags.hidden,
            experts=flags.experts,
            top_k=flags.topk,
            max_tokens=max(flags.tokens),
            rows="fp8",
            layout=layout,
        )
        if layout == "compact":
            scale_bytes = 4 * flags.hidden // GROUP_CHANNELS
            config = replace(config, rows="opaque", row_bytes=flags.hidden, scale_bytes=scale_bytes)
        self.pe = moeshmem.PE(device=device, heap_bytes=config.heap_bytes(dist.get_world_size()))
        self._exchange = moeshmem.Exchange(self.pe, config)

    def step(self, tokens: Tokens, run_experts: bool) -> None:
        config = self._exchange.config
        rows, scales = tokens.quantized if config.row_bytes else (tokens.rows, None)
        batch = self._exchange.dispatch(rows, tokens.ids, tokens.weights, scales=scales)
        if run_experts:
            gain = batch.ids + 1
            if config.layout != "expert":
                is_local = batch.ids // (config.experts // self.pe.size) == self.pe.rank
                gain = (gain * batch.weights * is_local).sum(1)
            batch.results.copy_(dequantized(batch.rows, batch.scales) * gain[:, None])
        self._exchange.combine(batch, tokens.out)

    def close(self) -> None:
        self.pe.close()


VARIANTS: list[Callable[[argparse.Namespace, torch.device], DropIn | Elastic | Native]] = [
    DropIn,
    functools.partial(Native, "expert"),
    functools.partial(Native, "rank"),
    Elastic,
    functools.partial(Native, "compact"),
]


def rendezvous(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()
    dist.barrier()


def time_steps(step: Callable[[], None], device: torch.device, replays: int) -> float:
    """The median sample's microseconds for a step, on the slowest rank."""

    def steps() -> None:
        for _ in range(STEPS_PER_GRAPH):
            step()

    replay: Callable[[], None] = steps
    if device.type == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            steps()
        replay = graph.replay

    def sample() -> float:
        rendezvous(device)
        replay()  # lines the ranks up
        if device.type == "cpu":
            began = time.perf_counter()
            for _ in range(replays):
                replay()
            return (time.perf_counter() - began) * 1e6
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
        start.record()
        for _ in range(replays):
            replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3

    times = torch.tensor([sample() for _ in range(SAMPLES)])
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return float(statistics.median(times.tolist())) / (replays * STEPS_PER_GRAPH)


def measure(variant: DropIn | Elastic | Native, tokens: Tokens, replays: int) -> int:
    """Prints a figure, and returns how many outputs were wrong."""
    device = tokens.rows.device
    # Every step routes alike, so the experts' first results serve for all.
    rendezvous(device)
    variant.step(tokens, run_experts=True)
    tokens.out.fill_(torch.nan)
    rendezvous(device)
    before = sum(link.packets for link in variant.pe.counters())
    us = time_steps(lambda: variant.step(tokens, run_experts=False), device, replays)
    rendezvous(device)
    after = sum(link.packets for link in variant.pe.counters())
    totals = torch.tensor([after - before, tokens.wrong()])
    dist.all_reduce(totals)
    packets, wrong = totals.tolist()
    if dist.get_rank() == 0:
        path = "sdma" if packets else "store"
        line = {"name": variant.name, "tokens": len(tokens.rows), "path": path, "us": round(us, 2)}
        print(json.dumps(line | {"wrong": wrong}), flush=True)
    return int(wrong)


def parse_flags() -> argparse.Namespace:
    def counts(text: str) -> list[int]:
        return [positive(field) for field in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tokens", type=counts, default="1,16,128", help="a rank, as a list")
    parser.add_argument("--hidden", type=positive, default=7168)
    parser.add_argument("--experts", type=positive, default=256)
    parser.add_argument("--topk", type=positive, default=8)
    parser.add_argument("--replays", type=positive, default=5, help="of 20 steps, in a sample")
    flags = parser.parse_args()
    if flags.hidden % GROUP_CHANNELS or flags.topk > flags.experts:
        parser.error("give a --hidden that is a multiple of 128, and a --topk of at most --experts")
    return flags


def main() -> None:
    flags = parse_flags()
    device = join_job()
    batches, wrong = [Tokens.random(count, flags, device) for count in flags.tokens], 0
    for make in VARIANTS:
        variant = make(flags, device)
        wrong += sum(measure(variant, tokens, flags.replays) for tokens in batches)
        variant.close()
    dist.destroy_process_group()
    if wrong:
        sys.exit(f"decode.py: {wrong} outputs were wrong, so the times mean nothing")


if __name__ == "__main__":
    main()
