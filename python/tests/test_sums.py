"""Across machines, the drop-ins sum on each machine first wherever their originals do."""

import pytest
import torch
import torch.distributed as dist

import moeshmem
from buffers import open_buffer
from moeshmem import deep_ep
from moeshmem.mori import ops, shmem
from test_machines import split
from test_tutorial import torchrun
from workload import make_tokens, same

SHAPE = moeshmem.Config(hidden=512, experts=24, top_k=6, max_tokens=40)


def test_the_rest_on_machines_of_two_ranks(world, several, first_rank):
    """A machine of one rank has nothing to sum."""
    split(world, 1 << 20).close()
    if first_rank and world.size() < 4:
        torchrun(f"--nproc-per-node 4 -m pytest -qx -p no:cacheprovider {__file__}")


@pytest.fixture
def machines(world, several, monkeypatch):
    """The ranks of each."""
    split(world, 1 << 20).close()
    monkeypatch.setenv("MOESHMEM_SPLIT", "2")
    half = (world.size() + 1) // 2
    return range(half), range(half, world.size())


def part_of(rank, values):
    return values * (1.37 + rank)


def goes_to(tokens, ranks):
    owners = tokens.ids // (SHAPE.experts // dist.get_world_size())
    return (owners >= ranks.start).logical_and(owners < ranks.stop).any(1, keepdim=True)


def sums(tokens, values, groups, start=0):
    """Each group of ranks adds its parts in FP32 and rounds, and then the groups are added."""
    total = torch.zeros_like(values, dtype=torch.float32) + start
    for group in groups:
        partial = torch.zeros_like(total)
        for rank in group:
            partial += part_of(rank, values) * goes_to(tokens, range(rank, rank + 1))
        total += partial.to(values.dtype)
    return total


def each_rank():
    return [range(rank, rank + 1) for rank in range(dist.get_world_size())]


def combine_and_count(pe, tokens, groups, combine):
    """Requires one row on the network for each token and remote group that it went to."""

    def remote_bytes():
        pe._synchronize()
        return sum(link.packet_bytes for to, link in enumerate(pe.counters()) if to not in pe.near)

    before = remote_bytes()
    results = combine()
    rows = sum(int(goes_to(tokens, group).sum()) for group in groups if group[0] not in pe.near)
    totals = torch.tensor([remote_bytes() - before, rows])
    dist.all_reduce(totals)
    # Each row has room for its weights behind it.
    assert totals[0] == totals[1] * (2 * SHAPE.hidden + 32)
    return results


@pytest.mark.parametrize("round_tokens", [64, 3])
def test_normal_mode(world, machines, tokens, round_tokens):
    room = deep_ep._shapes.room(round_tokens, deep_ep.config.NVL_HIDDEN)
    with open_buffer(world, room.heap_bytes(world.size(), per_machine=len(machines[1]))) as buffer:

        def dispatch(tokens):
            for_ranks, _, loads, mask, _ = buffer.get_dispatch_layout(tokens.ids, SHAPE.experts)
            return buffer.dispatch(tokens.rows, None, for_ranks, None, mask, loads, *tokens[1:])

        rows, _, weights, _, handle, _ = dispatch(tokens)
        # The handle outlasts the messages of its dispatch.
        for seed in 1, 2:
            dispatch(make_tokens(SHAPE, buffer.rank, seed).to(buffer.device))
        results = part_of(buffer.rank, rows)
        out, back, _ = combine_and_count(
            buffer._pe, tokens, machines, lambda: buffer.combine(results, handle, weights)
        )
        same(out, sums(tokens, tokens.rows, machines).bfloat16())
        same(back, tokens.weights * (tokens.ids >= 0))


@pytest.mark.parametrize("off", [None, "allow_hybrid_mode", "allow_multiple_reduction"])
def test_elastic_buffer(world, machines, tokens, off):
    sizes = {"num_max_tokens_per_rank": SHAPE.max_tokens, "hidden": SHAPE.hidden}
    buffer = deep_ep.ElasticBuffer(world, **sizes, **({off: False} if off else {}))
    rows, _, weights, handle, _ = buffer.dispatch(*tokens, num_experts=SHAPE.experts)
    for seed in 1, 2:
        others = make_tokens(SHAPE, world.rank(), seed).to(buffer.device)
        buffer.dispatch(*others, num_experts=SHAPE.experts, do_expand=True)
    results, groups = part_of(world.rank(), rows), each_rank() if off else machines
    out, back, _ = combine_and_count(
        buffer._pe,
        tokens,
        groups,
        lambda: buffer.combine(results, handle, weights, tokens.rows, use_fp32_output=True),
    )
    # The parts are of one size, so FP32 holds their sum in any order.
    same(out, sums(tokens, tokens.rows, groups, start=tokens.rows.float()))
    same(back, tokens.weights * (tokens.ids >= 0))
    buffer.destroy()


@pytest.mark.parametrize(
    ("kernel", "quant_type", "summed"),
    [
        ("InterNodeV1", "none", True),
        ("InterNodeV1LL", "fp8_direct_cast", True),
        ("AsyncLL", "none", False),
    ],
)
def test_mori(world, machines, tokens, kernel, quant_type, summed):
    torch._C._distributed_c10d._register_process_group(kernel, dist.new_group(backend="gloo"))
    shmem.shmem_torch_process_group_init(kernel)
    sizes = SHAPE.hidden, 0, 0, 2, SHAPE.max_tokens, SHAPE.experts // world.size(), SHAPE.top_k
    config = ops.EpDispatchCombineConfig(torch.bfloat16, world.rank(), world.size(), *sizes)
    config.kernel_type, config.quant_type = ops.EpDispatchCombineKernelType[kernel], quant_type
    op = ops.EpDispatchCombineOp(config)
    rows, *_ = op.dispatch(tokens.rows, tokens.weights, None, tokens.ids)
    results, groups = part_of(world.rank(), rows), machines if summed else each_rank()
    out, _ = combine_and_count(
        op._pe, tokens, groups, lambda: op.combine(results, None, tokens.ids)
    )
    same(out[: len(tokens.ids)], sums(tokens, tokens.rows, groups).bfloat16())
    shmem.shmem_finalize()
