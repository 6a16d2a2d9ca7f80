"""Unequal lists, coalescing and functional collectives, against sums of every rank's tensors."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Shard

import moeshmem
from workload import same

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

DTYPES = [torch.float32, torch.bfloat16, torch.int64]


def everyones(pe, dtype, *shape):
    """[ranks, *shape] of small integers, whose sums are exact in any order."""
    random = torch.Generator().manual_seed(sum(shape))
    return torch.randint(16, (pe.size, *shape), generator=random).to(pe.device, dtype)


def unset(like):
    return torch.full_like(like, -1)


def total(given):
    return given.sum(0).to(given.dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [(1, 3), (5, 0, 2), (0, 9001), (0,)])
def test_unequal_lists(pe, group, dtype, rows):
    me, given = pe.rank, [everyones(pe, dtype, 3, rows[r % len(rows)]) for r in range(pe.size)]
    wanted = [part[rank].T for rank, part in enumerate(given)]
    dist.all_gather(got := [unset(part) for part in wanted], wanted[me], group)
    same(torch.cat(got), torch.cat(wanted))
    for op, reduced in (
        (dist.ReduceOp.SUM, total(given[me])),
        (dist.ReduceOp.MIN, given[me].amin(0)),
    ):
        mine = [part[me].T for part in given]
        dist.reduce_scatter(out := unset(reduced.T), mine, op, group, async_op=True).wait()
        same(out, reduced.T)


@pytest.mark.parametrize("async_ops", [False, True])
@pytest.mark.parametrize("with_device", [False, True])
def test_the_coalescing_manager(pe, group, with_device, async_ops):
    me = pe.rank
    given = [everyones(pe, dtype, pe.size, 1 + 3000 * n) for n, dtype in enumerate(DTYPES)]

    def coalesced(call, outputs):
        with dist._coalescing_manager(group, pe.device if with_device else None, async_ops) as work:
            for out, each in zip(outputs, given, strict=True):
                call(out, each[me].flatten())
        work.wait()
        return outputs

    def check(got, wanted):
        for out, each in zip(got, given, strict=True):
            same(out, wanted(each).flatten())

    def reduce(out, _):
        dist.all_reduce(out, dist.ReduceOp.MAX, group)

    def gather(out, mine):
        dist.all_gather_into_tensor(out, mine, group)

    def scatter(out, mine):
        dist.reduce_scatter_tensor(out, mine, group=group)

    check(coalesced(reduce, [each[me].flatten().clone() for each in given]), lambda t: t.amax(0))
    check(coalesced(gather, [unset(each.flatten()) for each in given]), lambda t: t)
    check(coalesced(scatter, [unset(each[0, 0]) for each in given]), lambda t: total(t)[me])


def test_all_gather_coalesced(pe, group):
    given = [everyones(pe, torch.float32, length, 2) for length in (3, 1, 50)]
    got = [unset(each) for each in given]
    by_rank = [[each[rank] for each in got] for rank in range(pe.size)]
    dist.all_gather_coalesced(by_rank, [each[pe.rank] for each in given], group)
    same(torch.cat(got, 1), torch.cat(given, 1))


@pytest.mark.parametrize("compiled", [False, True])
def test_functional_collectives(pe, group, compiled):
    me, size = pe.rank, pe.size
    a, b = everyones(pe, torch.float32, 2 * size, size), everyones(pe, torch.int64, size, 5)

    def calls(x, y):
        return [
            functional.all_reduce(x, "max", group),
            functional.all_gather_tensor(x, 0, group),
            functional.reduce_scatter_tensor(x, "sum", 0, group),
            functional.all_to_all_single(y, None, None, group),
            functional.broadcast(y, size - 1, group),
            *functional.all_reduce_coalesced([x, y], "sum", group),
            *functional.all_gather_into_tensor_coalesced([x, y], group),
            *functional.reduce_scatter_tensor_coalesced([x, y], "min", [0, 0], group),
        ]

    wanted = [
        a.amax(0),
        torch.cat(list(a)),
        total(a).chunk(size)[me],
        b[:, me],
        b[-1],
        *(total(a), total(b)),
        *(a.flatten(0, 1), b.flatten(0, 1)),
        *(a.amin(0).chunk(size)[me], b.amin(0).chunk(size)[me]),
    ]
    run = torch.compile(calls, backend="aot_eager", fullgraph=True) if compiled else calls
    for got, each in zip(run(a[me], b[me]), wanted, strict=True):
        same(got + 0, each)


def test_a_dtensor_and_its_gradient(pe, group):
    mesh, given = DeviceMesh.from_group(group, pe.device.type), everyones(pe, torch.float32, 7, 3)
    mine = given[pe.rank].clone().requires_grad_()
    whole = DTensor.from_local(mine, mesh, [Partial()]).redistribute(mesh, [Shard(0)]).full_tensor()
    same(whole.detach() + 0, total(given))
    whole.backward(given[0])
    same(mine.grad + 0, given[0])


def ones(*lengths):
    return [torch.ones(length) for length in lengths]


def gather(group, first, mine=None):
    parts = ones(first, *[4] * (group.size() - 1))
    dist.all_gather(parts, parts[group.rank()].clone() if mine is None else mine, group)


def scatter(group, first, mine=None):
    parts = ones(first, *[4] * (group.size() - 1))
    dist.reduce_scatter(parts[group.rank()].clone() if mine is None else mine, parts, group=group)


def reduce(group, *tensors):
    group.allreduce_coalesced(list(tensors))


FOUR, META = torch.ones(4), torch.ones(4, device="meta")


@pytest.mark.usefixtures("several")
@pytest.mark.parametrize(
    ("call", "good", "bad", "words"),
    [
        (gather, [2], [3], "tag"),
        (scatter, [2], [4], "tag"),
        (gather, [2], [2, FOUR], r"have \[2, 4.* 4 elements in that of rank 0"),
        (scatter, [2], [2, FOUR], r"have \[2, 4.* 4 elements in that of rank 0"),
        (reduce, [FOUR] * 2, [FOUR] * 3, "tag"),
        (reduce, [FOUR] * 2, [FOUR], "tag"),
        (reduce, [FOUR] * 2, [], "0 inputs"),
        (reduce, [FOUR] * 3, [FOUR, META, FOUR], "'meta'"),
    ],
)
def test_ranks_whose_lists_differ_all_fail_and_stay_in_step(group, call, good, bad, words):
    first = group.rank() == 0
    with pytest.raises(moeshmem.Error, match=words if first else None) as caught:
        call(group, *(bad if first else good))
    assert not isinstance(caught.value, moeshmem.BrokenError)
    dist.all_gather(got := ones(*[1] * group.size()), torch.tensor([group.rank() + 5.0]), group)
    assert torch.cat(got).tolist() == [rank + 5 for rank in range(group.size())]
