"""Rank 0 makes one bad call. It must fail on every rank, and the next must pair with the next.

The layers that fail a GPU's stream run on the CPU here, where they raise in the same call.
"""

import dataclasses

import pytest
import torch
import torch.distributed as dist

import moeshmem
import moeshmem.nn
from buffers import local_results, open_buffer
from moeshmem import deep_ep, shmem
from workload import SHAPE, expert, layer, make_tokens, same

pytestmark = pytest.mark.usefixtures("several")


def fails(call, words):
    """`call` is told whether to misbehave. Its error there has the words, and is no time-out."""
    bad = dist.get_rank() == 0
    with pytest.raises(
        Exception if bad else moeshmem.Error, match=words if bad else None
    ) as caught:
        call(bad)
    assert not isinstance(caught.value, moeshmem.BrokenError | moeshmem.AbortedError)


def spoiled(bad, arguments, changes):
    """A change is a value, or a function of the good one."""
    for name, change in changes.items() if bad else ():
        arguments[name] = change(arguments[name]) if callable(change) else change
    return arguments


@pytest.fixture(scope="module")
def cpu(world):
    with moeshmem.PE(world, device="cpu", heap_bytes=1 << 23) as pe:
        yield pe


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (lambda world, bad: moeshmem.PE(world, timeout=-bad), "timeout"),
        (lambda world, bad: deep_ep.Buffer(world, enable_shrink=bad), "enable_shrink"),
        (lambda world, bad: deep_ep.Buffer(world, -bad), "num_nvl_bytes is -1"),
    ],
)
def test_a_start(world, start, words):
    fails(lambda bad: start(world, bad), words)
    moeshmem.PE(world, heap_bytes=1 << 20).close()


def block_of(length):
    return lambda pe: shmem.empty(pe, (length,), torch.int8)


def exchange_of(**changes):
    return lambda pe: moeshmem.Exchange(pe, dataclasses.replace(SHAPE, **changes))


@pytest.mark.parametrize(
    ("good", "wrong", "words"),
    [
        (exchange_of(), lambda pe: moeshmem.Exchange(pe, None), "config is None"),
        (exchange_of(), exchange_of(lanes=0.5), "lanes is 0.5"),
        (exchange_of(), lambda pe: moeshmem.nn.parallelize(torch.nn.ReLU(), pe, 8), "no module"),
        (moeshmem.Communicator, lambda pe: moeshmem.Communicator(pe, []), "team is"),
        (block_of(1), block_of(-1), "negative"),
    ],
)
def test_a_call_on_the_pe(pe, good, wrong, words):
    fails(lambda bad: (wrong if bad else good)(pe), words)
    moeshmem.Exchange(pe, SHAPE).close()


@pytest.mark.parametrize(
    ("sending", "returning", "words"),
    [
        ({"lane": 1}, {}, "lane is 1"),
        ({"lane": "0"}, {}, "lane is '0'"),
        ({"tag": -1}, {}, "tag is -1"),
        ({"tag": "x"}, {}, "tag is 'x'"),
        ({"tag": 7}, {}, "tag"),
        ({}, {"batch": None}, "batch is NoneType"),
        ({}, {"results": lambda results: results.float()}, "results is torch.float32"),
    ],
)
def test_the_calls_of_an_exchange(pe, sending, returning, words):
    def step(bad, seed=0):
        tokens = make_tokens(SHAPE, pe.rank, seed).to(pe.device)
        batch = exchange.dispatch(*tokens, **spoiled(bad, {}, sending))
        exchange.wait()
        arguments = {"batch": batch, "results": expert(batch.rows, batch.ids)}
        out = exchange.combine(**spoiled(bad, arguments, returning))
        exchange.wait()
        same(out, layer(tokens))

    with moeshmem.Exchange(pe, SHAPE) as exchange:
        fails(step, words)
        step(False, seed=1)


def test_a_resume(pe, tokens):
    with moeshmem.Exchange(pe, SHAPE) as exchange:
        batch = exchange.dispatch(*tokens)
        results, routing = expert(batch.rows, batch.ids), exchange.save_routing(batch)
        fails(lambda bad: (exchange.resume(None if bad else routing), exchange.wait()), "routing")
        same(exchange.combine(exchange.resume(routing), results=results), layer(tokens))


@pytest.fixture
def buffer(world):
    with open_buffer(world, 1 << 21, 1 << 24, True, device="cpu") as buffer:
        yield buffer


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("hooks", [False, True])
@pytest.mark.parametrize(
    ("sending", "returning", "words"),
    [
        ({"x": lambda x: x.float()}, {}, "x is torch.float32"),
        ({"x": None}, {}, "x is NoneType"),
        ({"topk_idx": lambda ids: ids[1:]}, {}, "topk_idx has shape"),
        ({"num_experts": 0}, {}, "num_experts|Experts"),
        ({"num_max_dispatch_tokens_per_rank": 4096}, {}, "num_rdma_bytes"),
        ({"x_global_scale": torch.ones(())}, {}, "use_nvfp4"),
        ({}, {"x": lambda x: x[1:]}, "x has shape"),
        ({}, {"topk_weights": lambda weights: weights.double()}, "topk_weights is"),
        ({}, {"handle": None}, "handle is NoneType"),
        ({}, {"out": torch.empty(1)}, "out is"),
        ({}, {"use_logfmt": True}, "use_logfmt"),
    ],
)
def test_low_latency_mode(buffer, first, hooks, sending, returning, words):
    def step(bad, seed=0):
        tokens = make_tokens(SHAPE, buffer.rank, seed)
        common = {"topk_idx": tokens.ids, "return_recv_hook": hooks}
        sizes = {"num_max_dispatch_tokens_per_rank": 8, "num_experts": SHAPE.experts}
        rows, _, handle, _, hook = buffer.low_latency_dispatch(
            **spoiled(bad, {"x": tokens.rows, "use_fp8": False} | sizes | common, sending)
        )
        hooks and hook()
        results = local_results(buffer, rows)
        arguments = {"x": results, "topk_weights": tokens.weights, "handle": handle} | common
        out, _, hook = buffer.low_latency_combine(**spoiled(bad, arguments, returning))
        hooks and hook()
        same(out, layer(tokens))

    if not first:
        step(False)
    fails(step, words)
    step(False, seed=1)
    step(False, seed=2)


@pytest.mark.parametrize("way", ["counted", "bounded", "by handle"])
@pytest.mark.parametrize(
    ("sending", "returning", "words"),
    [
        ({"x": lambda x: x[:, :3]}, {}, "x has 6 bytes"),
        ({"x": lambda x: x.half()}, {}, "torch.float16|tag"),
        ({"config": 5}, {}, "config is 5"),
        ({"previous_event": 5}, {}, "previous_event"),
        ({"overlap": True}, {}, "overlap"),
        ({}, {"x": lambda x: x.float()}, "x is torch.float32"),
        ({}, {"handle": None}, "handle is NoneType"),
        ({}, {"bias": torch.empty(1)}, "bias is"),
    ],
)
def test_normal_mode(buffer, way, sending, returning, words):
    ids = make_tokens(SHAPE, buffer.rank).ids
    for_ranks, _, for_experts, mask, _ = buffer.get_dispatch_layout(ids, SHAPE.experts)
    routes = {
        "num_tokens_per_rank": for_ranks,
        "is_token_in_rank": mask,
        "num_tokens_per_expert": for_experts,
        "num_worst_tokens": 8 * buffer.group_size * (way == "bounded"),
    }
    saved = buffer.dispatch(make_tokens(SHAPE, buffer.rank).rows, **routes)[4]
    if way == "by handle":
        routes = {"handle": saved}

    def step(bad, seed=0):
        x = make_tokens(SHAPE, buffer.rank, seed).rows
        rows, *_, handle, _ = buffer.dispatch(**spoiled(bad, {"x": x} | routes, sending))
        out = buffer.combine(**spoiled(bad, {"x": rows, "handle": handle or saved}, returning))[0]
        same(out, (x.float() * mask.sum(1, keepdim=True)).bfloat16())

    fails(step, words)
    step(False, seed=1)


class Experts(torch.nn.Module):
    """As `workload.expert`, times a factor that tells layers apart."""

    def __init__(self, factor):
        super().__init__()
        self.num_experts, self.fault = SHAPE.experts, None
        gains = factor * torch.arange(1.0, SHAPE.experts + 1)[:, None, None]
        self.gains = torch.nn.Parameter(gains)

    def forward(self, rows, ids, _):
        if self.fault:
            raise self.fault
        return (rows.float() * self.gains[ids[:, 0], 0]).bfloat16()


@pytest.mark.parametrize(
    ("fault", "words"),
    [("width", "128"), ("weights", "NoneType"), ("experts", "no memory"), ("skip", "tag")],
)
def test_the_layers_of_a_model(cpu, fault, words):
    with moeshmem.Exchange(cpu, SHAPE) as exchange:
        layers = [moeshmem.nn.ExpertParallel(Experts(factor), exchange) for factor in (1, 2)]

        def step(bad):
            rows, ids, weights = make_tokens(SHAPE, cpu.rank)
            rows = rows[:, :64] if bad and fault == "width" else rows
            layers[0].local.fault = MemoryError("no memory") if bad and fault == "experts" else None
            layers[bad and fault == "skip"](
                rows, ids, None if bad and fault == "weights" else weights
            )

        fails(step, words)
        tokens = make_tokens(SHAPE, cpu.rank, seed=1)
        same(layers[1](*tokens), 2 * layer(tokens))


def broadcast_of(dtype):
    return lambda group: dist.broadcast(torch.ones(4, dtype=dtype), 0, group)


def reduce_by(op, dtype):
    return lambda group: dist.all_reduce(torch.ones(4, dtype=dtype), op, group)


@pytest.mark.parametrize(
    ("good", "wrong", "words"),
    [
        (reduce_by(dist.ReduceOp.SUM, torch.float32), wrong, words)
        for wrong, words in [
            (lambda group: group.allreduce([torch.ones(4)] * 2), "list of one"),
            (lambda group: group.allreduce([torch.ones(4, device="meta")]), "'meta'"),
            (lambda group: group.reduce([torch.ones(4)] * 2), "list of one"),
            (reduce_by(dist._make_nccl_premul_sum(2.0), torch.float32), "PREMUL_SUM"),
            (lambda group: dist.all_to_all_single(*torch.ones(2, 97), group=group), "97 rows"),
            (
                lambda group: dist.all_gather([torch.ones(4)], torch.ones(4), group),
                "give . tensors",
            ),
        ]
    ]
    + [
        (reduce_by(dist.ReduceOp.SUM, torch.int64), reduce_by(op, dtype), "PE 0")
        for op, dtype in [(dist.ReduceOp.MAX, torch.int64), (dist.ReduceOp.SUM, torch.float64)]
    ]
    + [(broadcast_of(torch.int64), broadcast_of(torch.float64), "tag")],
)
def test_a_process_group(group, good, wrong, words):
    fails(lambda bad: (wrong if bad else good)(group), words)
    total = torch.full((4,), 10.0 + group.rank())
    dist.all_reduce(total, group=group)
    assert total.tolist() == [sum(10.0 + rank for rank in range(group.size()))] * 4
