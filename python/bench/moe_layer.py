"""A whole MoE layer: its GEMMs alone, its exchange alone, unfused, and overlapped.

    torchrun --nproc-per-node 8 python/bench/moe_layer.py

On a GPU each is replayed from a graph, and processes that share one need MPS. It prints one JSON
object for each case, with times in microseconds, and fails if an output is wrong.
docs/layer.md explains the fields.
"""

import argparse
import dataclasses
import functools
import gc
import itertools
import json
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import layer_peers
import moeshmem
from common import join_job, positive
from layer_workload import BLOCK, MODELS, Reference, Router, Shape, random_weights, read_trace
from moeshmem.nn import MoE

# A token's relative error. FP8 rounds its row and then its activations to 4 bits.
TOLERANCE = {"bf16": 0.01, "fp8": 0.1}
# A rest is this many times as long as a sample.
REST = 3
Call = Callable[[], object]


def captured(call: Callable[[], Any], device: torch.device, pool: Any = None) -> Callable[[], Any]:
    """Runs the call once, which compiles it. A replay returns the tensors of the capture."""
    call()
    if device.type == "cpu":
        return call
    graph = torch.cuda.CUDAGraph()
    # torch.cuda.graph would also collect garbage and empty the allocator's cache, which is slow.
    torch.cuda.synchronize()
    with torch.cuda.stream(_side_stream()):
        graph.capture_begin(pool)
        result = call()
        graph.capture_end()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


@functools.cache
def _side_stream() -> Any:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def elapsed_us(call: Call, repeats: int, device: torch.device) -> float:
    if device.type == "cpu":
        began = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - began) * 1e6 / repeats
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    call()  # lines the ranks up
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / repeats


def time_in_turn(
    calls: dict[str, Call], flags: argparse.Namespace, device: torch.device, together: bool = True
) -> dict[str, float]:
    """Median times of the slowest rank.

    Long arithmetic lowers a GPU's clock by up to a fifth, for the next call too. So the GPU rests
    before each sample, and each round starts with another call.
    """

    def sample(call: Call, repeats: int) -> float:
        time.sleep(REST * flags.sample_ms / 1e3)
        if together:
            dist.barrier()
        us = torch.tensor(elapsed_us(call, repeats, device))
        if together:
            dist.all_reduce(us, dist.ReduceOp.MAX)
        return float(us)

    names, samples = list(calls), defaultdict(list)
    repeats = {name: max(1, int(flags.sample_ms * 1e3 / sample(calls[name], 1))) for name in names}
    for turn in range(flags.samples):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            samples[name].append(sample(calls[name], repeats[name]))
    return {name: round(statistics.median(samples[name]), 1) for name in names}


def share_of(device: torch.device) -> int:
    """This rank's multiprocessors. Ranks that share a GPU each keep to an equal part."""
    if device.type == "cpu":
        return 1
    gpu, everyones = torch.cuda.get_device_properties(device), [""] * dist.get_world_size()
    dist.all_gather_object(everyones, str(gpu.uuid))
    return int(gpu.multi_processor_count) // everyones.count(str(gpu.uuid))


class Case:
    """One shape's layer in every mode, and the tokens that all its graphs read."""

    def __init__(
        self, exchanges: list[moeshmem.Exchange], shape: Shape, flags: argparse.Namespace
    ) -> None:
        self.exchanges, self.shape, self.flags = exchanges, shape, flags
        tiled = exchanges[0]
        config, self.device, local = tiled.config, tiled.pe.device, len(tiled.local_experts)
        self.share = share_of(self.device)
        dtype = tiled.pe.fp8 if config.rows == "fp8" else torch.bfloat16
        self.both = (
            random_weights(local, 2 * shape.inner, shape.hidden, dtype, self.device),
            random_weights(local, shape.hidden, shape.inner, dtype, self.device),
        )
        given: list[Any] = [*itertools.chain(*zip(*self.both, strict=True))]
        self.layers = {"overlapped": MoE(tiled, *given, multiprocessors=self.share)}
        for name, exchange in zip(("unfused", "unfused_by_expert"), exchanges, strict=False):
            self.layers[name] = MoE(exchange, *given, overlap=False, multiprocessors=self.share)
        self.tokens = [
            torch.randn(config.max_tokens, shape.hidden, device=self.device).bfloat16(),
            Router(shape, [], self.device).draw(config.max_tokens),
            torch.rand(config.max_tokens, shape.top_k, device=self.device) + 0.1,
        ]
        batch = self.receive(tiled)
        self.results = torch.zeros_like(batch.results)
        tiled.combine(batch, results=self.results)
        pool = torch.cuda.graph_pool_handle() if self.device.type == "cuda" else None
        self.capture = functools.partial(captured, device=self.device, pool=pool)
        self.calls = {
            name: self.capture(functools.partial(layer, *self.tokens))
            for name, layer in self.layers.items()
        }
        for name, exchange in zip(("exchange", "exchange_by_expert"), exchanges, strict=False):
            self.calls[name] = self.capture(functools.partial(self.exchange_alone, exchange))

    def receive(self, exchange: moeshmem.Exchange) -> moeshmem.Batch:
        batch = exchange.dispatch(*self.tokens)
        if exchange.config.layout == "tiled":
            self.layers["unfused"]._gemms(exchange, batch).await_all(self.share)
        return batch

    def exchange_alone(self, exchange: moeshmem.Exchange) -> Tensor:
        """What the unfused layer does, without its GEMMs."""
        own = self.results if exchange.config.layout == "tiled" else None
        return exchange.combine(self.receive(exchange), results=own)

    def gemms_alone(self, batch: moeshmem.Batch, programs: int) -> Call:
        def run() -> None:
            drawn = torch.zeros(2, 4, dtype=torch.int32, device=self.device)
            self.layers["unfused"]._compute(batch, drawn, programs)

        return self.capture(run)

    def measure(self, router: Router) -> dict[str, Any]:
        self.tokens[0].normal_()
        self.tokens[1].copy_(router.draw(len(self.tokens[1])))
        # Every call routes alike, so the lane always holds this batch's rows.
        batch = self.receive(self.exchanges[0])
        calls: dict[str, Call] = {"gemms": self.gemms_alone(batch, self.share), **self.calls}
        line: dict[str, Any] = {}
        if self.flags.peers:
            line["one_rank"] = self.measure_gemms(batch)
        self.exchanges[0].combine(batch, results=self.results)
        if self.flags.mega_moe:
            calls["mega_moe"] = self.mega_moe()
        us = time_in_turn(calls, self.flags, self.device)
        exchange = min(us[name] for name in us if name.startswith("exchange"))
        hidden = (us["gemms"] + exchange - us["overlapped"]) / min(us["gemms"], exchange)
        return us | {"hidden": round(hidden, 3)} | line

    def measure_gemms(self, batch: moeshmem.Batch) -> dict[str, float]:
        """The first rank's GEMMs on the whole GPU, beside other libraries' on as many rows."""
        us = {}
        if dist.get_rank() == 0:
            whole = torch.cuda.get_device_properties(self.device).multi_processor_count
            calls = {"moeshmem": self.gemms_alone(batch, whole)}
            # A graph does not keep its tensors alive, so the calls that hold them must stay.
            peers = dict(layer_peers.grouped_gemms(batch.counts.clone(), self.both, self.shape))
            calls |= {name: captured(call, self.device) for name, call in peers.items()}
            us = time_in_turn(calls, self.flags, self.device, together=False)
            us["rows"] = int(batch.counts.sum())
        dist.barrier()
        return us

    def mega_moe(self) -> Call:
        run = layer_peers.mega_moe(self.shape, self.both, self.tokens)
        theirs, ours = self.capture(run), self.calls["overlapped"]().float()
        if not (theirs() - ours).norm() <= TOLERANCE["fp8"] * ours.norm():
            raise RuntimeError("Mega MoE's output is wrong, so its time would mean nothing")
        return theirs

    def check(self, routers: list[Router], replays: int) -> dict[str, Any]:
        """Replays with new rows, routing and weights. The routers take turns."""
        rows, ids, weights = self.tokens
        reference = Reference(self.shape, self.exchanges[0].local_experts, *self.both)
        differ, worst = torch.zeros(2, device=self.device)
        for step in range(replays):
            picks = torch.randint(Reference.ROWS, (len(rows),), device=self.device)
            torch.index_select(reference.rows, 0, picks, out=rows)
            ids.copy_(routers[step % len(routers)].draw(len(rows), step // len(routers)))
            weights.uniform_(0.1, 1.1)
            given = self.calls["overlapped"]()
            out = given.clone()
            given.fill_(torch.nan)
            worst = worst.maximum(reference.error(out, picks, ids, weights))
            # On a GPU's heap this has an exchange of its own, with none of the other's results.
            unfused = self.calls[list(self.layers)[-1]]()
            differ = differ + (unfused.view(torch.int16) != out.view(torch.int16)).any()
            unfused.fill_(torch.nan)
        for exchange in self.exchanges:
            exchange.wait()
        totals = torch.stack([differ, worst]).cpu()
        dist.all_reduce(totals, dist.ReduceOp.MAX)
        return {"replays": replays, "differ": int(totals[0]), "error": round(float(totals[1]), 4)}


def configs_for(
    shape: Shape, dtype: str, tokens: int, flags: argparse.Namespace
) -> list[moeshmem.Config]:
    """The tiled exchange, and the one by expert if GEMMs can read its rows in place."""
    tiled = MoE.config(
        dist.get_world_size(),
        hidden=shape.hidden,
        experts=shape.experts,
        top_k=shape.top_k,
        max_tokens=tokens,
        fp8=dtype == "fp8",
        capacity=flags.capacity,
    )
    return [tiled] if flags.heap == "host" else [tiled, dataclasses.replace(tiled, layout="expert")]


def shape_for(model: str, flags: argparse.Namespace) -> Shape:
    shape = MODELS[model]
    if flags.ep:
        shape = shape._replace(experts=shape.experts // flags.ep * dist.get_world_size())
    return shape._replace(
        **{name: size for name in Shape._fields if (size := getattr(flags, name))}
    )


def run_case(
    pe: moeshmem.PE, model: str, dtype: str, tokens: int, flags: argparse.Namespace
) -> bool:
    """Prints the case's lines, and says whether its outputs were right."""
    shape = shape_for(model, flags)
    exchanges = [moeshmem.Exchange(pe, each) for each in configs_for(shape, dtype, tokens, flags)]
    routers = {name: Router(shape, trace, pe.device) for name, trace in flags.routings.items()}
    case = Case(exchanges, shape, flags)
    if flags.match:
        us = case.measure(routers["uniform"])
        blocks = max(1, round(shape.inner * us["exchange"] / us["gemms"] / BLOCK))
        del case
        case = Case(exchanges, shape := shape._replace(inner=blocks * BLOCK), flags)

    def report(fields: dict[str, Any]) -> None:
        if pe.rank == 0:
            head = {"model": model, "dtype": dtype, "tokens": tokens, "experts": shape.experts}
            print(json.dumps(head | {"inner": shape.inner} | fields), flush=True)

    for name, router in routers.items():
        report({"routing": name} | case.measure(router))
    report(checked := case.check(list(routers.values()), flags.replays))
    del case
    gc.collect()  # the heap is reused only once a batch's tensors are gone
    for exchange in exchanges:
        exchange.close()
    return bool(checked["differ"] == 0 and checked["error"] <= TOLERANCE[dtype])


def run(flags: argparse.Namespace, device: torch.device) -> bool:
    cases = list(itertools.product(flags.model, flags.dtype, flags.tokens))
    ranks = dist.get_world_size()
    heap_bytes = max(
        sum(
            each.heap_bytes(ranks) for each in configs_for(shape_for(model, flags), dtype, n, flags)
        )
        for model, dtype, n in cases
    )
    # Ranks compile between their calls.
    with moeshmem.PE(
        device=device, heap_bytes=heap_bytes, heap=flags.heap, timeout=flags.timeout
    ) as pe:
        return all([run_case(pe, *case, flags) for case in cases])  # noqa: C419


def parse_flags(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--model", nargs="+", choices=MODELS, default=list(MODELS))
    add("--dtype", nargs="+", choices=TOLERANCE, default=["fp8", "bf16"])
    add("--tokens", nargs="+", type=positive, default=[128, 4096], help="on each rank")
    add("--trace", type=Path, help="recorded routing, to run beside uniform: .npy, .jsonl or .csv")
    add("--heap", choices=["device", "host"], help="by default MOESHMEM_HEAP's")
    add("--ep", type=positive, help="give each rank the experts that it would have among this many")
    for name in Shape._fields:
        add(f"--{name.replace('_', '-')}", type=positive, help="in place of the model's")
    add("--capacity", type=positive, default=0, help="in rows: by default the worst case")
    add("--match", action="store_true", help="size the experts to take as long as the exchange")
    add("--replays", type=positive, default=10, help="to check, each with new routing")
    add("--peers", action="store_true", help="also time the grouped GEMMs that are installed")
    add("--mega-moe", action="store_true", help="also time DeepGEMM's Mega MoE, in FP8 on Hopper")
    add("--samples", type=positive, default=5)
    add("--sample-ms", type=float, default=10)
    add("--timeout", type=float, default=120, help="in seconds, for each wait for a peer")
    flags = parser.parse_args(arguments)
    flags.heap = flags.heap or os.environ.get("MOESHMEM_HEAP") or None
    if (flags.peers or flags.mega_moe) and not torch.cuda.is_available():
        parser.error("--peers and --mega-moe need a GPU")
    if flags.mega_moe and (flags.dtype != ["fp8"] or flags.heap == "host"):
        parser.error("--mega-moe needs --dtype fp8, and the heap on the GPU")
    flags.routings = {"uniform": []}
    try:
        flags.routings |= {flags.trace.name: read_trace(flags.trace)} if flags.trace else {}
    except (OSError, ValueError, LookupError, TypeError) as error:
        parser.error(f"--trace {flags.trace} is not a trace: {error!r}")
    return flags


def main() -> None:
    flags = parse_flags()
    device = join_job()
    if flags.mega_moe and dist.get_world_size() > torch.cuda.device_count():
        sys.exit("moe_layer.py: --mega-moe takes a whole GPU: run one rank for each")
    right = run(flags, device)
    dist.destroy_process_group()
    if not right:
        sys.exit("moe_layer.py: outputs were wrong, so the times mean nothing")


if __name__ == "__main__":
    main()
