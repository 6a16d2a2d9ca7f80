"""The back end on the job's device, against gloo on the CPU."""

import datetime

import pytest
import torch
import torch.distributed as dist

import moeshmem
import moeshmem.distributed
from workload import raises, same

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int64, torch.uint8]


@pytest.fixture(scope="module")
def ours(world):
    group = dist.new_group(backend="moeshmem")
    yield group
    dist.destroy_process_group(group)


def all_reduce(make, group, op=dist.ReduceOp.SUM):
    tensor = make(3, 1001)
    dist.all_reduce(tensor, op, group)
    return tensor


def all_reduce_long_and_asynchronous(make, group):
    tensor = make(100_003)
    return dist.all_reduce(tensor, group=group, async_op=True).get_future().wait()[0]


def all_reduce_max_of_a_transpose(make, group):
    tensor = make(5, 7).T
    dist.all_reduce(tensor, dist.ReduceOp.MAX, group)
    return tensor


def reduce_scatter(make, group):
    out = make(5, 3)
    dist.reduce_scatter_tensor(out, make(5 * group.size(), 3), dist.ReduceOp.MIN, group)
    return out


def reduce_scatter_lists(make, group):
    out = make(7)
    dist.reduce_scatter(out, [make(7) for _ in range(group.size())], group=group)
    return out


def all_gather(make, group):
    out = make(3 * group.size(), 5)
    dist.all_gather_into_tensor(out, make(3, 5), group)
    return out


def all_gather_lists(make, group):
    out = [make(2, 3) for _ in range(group.size())]
    dist.all_gather(out, make(2, 3), group)
    return torch.stack(out)


def all_to_all(make, group):
    out = make(2 * group.size(), 3)
    dist.all_to_all_single(out, make(2 * group.size(), 3), group=group)
    return out


def all_to_all_unequal(make, group):
    me, ranks = group.rank(), range(group.size())
    sends, receives = [(2 * me + to) % 3 for to in ranks], [(2 * of + me) % 3 for of in ranks]
    out = make(sum(receives), 3)
    dist.all_to_all_single(out, make(sum(sends), 3), receives, sends, group)
    return out


def broadcast(make, group):
    tensor = make(33)
    dist.broadcast(tensor, group.size() - 1, group)
    return tensor


@pytest.mark.parametrize(
    "call",
    [
        all_reduce,
        all_reduce_long_and_asynchronous,
        all_reduce_max_of_a_transpose,
        reduce_scatter,
        reduce_scatter_lists,
        all_gather,
        all_gather_lists,
        all_to_all,
        all_to_all_unequal,
        broadcast,
    ],
)
def test_results_are_gloos(pe, world, ours, call):
    def maker(device, dtype):
        random = torch.Generator().manual_seed(pe.rank)
        # Small integers, whose sums are exact in any order.
        return lambda *shape: torch.randint(16, shape, generator=random).to(device, dtype)

    for dtype in DTYPES:
        same(call(maker(pe.device, dtype), ours), call(maker("cpu", dtype), world))


def test_averages_lists_and_objects(pe, ours):
    ranks = torch.arange(pe.size, device=pe.device)
    for dtype in torch.float32, torch.float64:
        mean = ranks[pe.rank].to(dtype)
        dist.all_reduce(mean, dist.ReduceOp.AVG, ours)
        assert mean == (pe.size - 1) / 2
    mean = -ranks[pe.rank]
    dist.all_reduce(mean, dist.ReduceOp.AVG, ours)
    assert mean == -((pe.size - 1) // 2)
    received = [ranks.new_zeros(1 + source) for source in range(pe.size)]
    dist.all_to_all(received, [(10 * pe.rank + to).repeat(1 + pe.rank) for to in ranks], ours)
    same(torch.cat(received), (10 * ranks + pe.rank).repeat_interleave(ranks + 1))
    names = [None] * pe.size
    dist.all_gather_object(names, "x" * pe.rank, ours)
    assert names == ["x" * rank for rank in range(pe.size)]
    dist.barrier(ours)
    with raises(moeshmem.UnsupportedError, "no reduce"):
        dist.reduce(ranks, 0, group=ours)


def test_an_all_reduce_in_a_graph(pe, ours, gpu):
    tensor = torch.zeros(1000, device=pe.device)
    dist.all_reduce(tensor, group=ours)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(tensor, group=ours)
    for value in range(5):
        tensor.fill_(value)
        graph.replay()
        assert (tensor == value * pe.size).all()


def test_teams(pe):
    team = range(pe.rank % 2, pe.size, 2)
    communicator = moeshmem.Communicator(pe, team)
    out = torch.zeros(len(team), device=pe.device)
    communicator.all_gather(out, torch.full((1,), float(pe.rank), device=pe.device))
    assert out.tolist() == list(team) and team[communicator.rank] == pe.rank
    communicator.close()
    with raises(moeshmem.ClosedError, "communicator"):
        communicator.barrier()


def test_one_members_bad_tensor_fails_the_call_and_the_next_works(pe):
    communicator = moeshmem.Communicator(pe)
    ones = torch.ones(8, device=pe.device)
    if pe.rank == 0:
        with raises(moeshmem.ArgumentError, "dst has 7 elements and src 8"):
            communicator.all_reduce(ones[:7], ones)
    else:
        with raises(moeshmem.MismatchError, "PE 0"):
            communicator.all_reduce(ones, ones)
            communicator.wait()
        assert ones.isnan().all()
    communicator.all_reduce(ones.fill_(1), ones)
    communicator.wait()
    assert (ones == pe.size).all()
    communicator.close()


@pytest.mark.usefixtures("several")
def test_a_group_gives_up_on_a_rank_at_its_start_and_at_its_end():
    alone, left = (
        dist.new_group(backend="moeshmem", timeout=datetime.timedelta(seconds=seconds))
        for seconds in (0.1, 5)
    )
    dist.barrier()
    dist.all_reduce(torch.ones(1), group=left)
    if dist.get_rank() == 0:
        with raises(moeshmem.PeerTimeoutError, r"waited 0.1 s for ranks \[1"):
            dist.all_reduce(torch.ones(1), group=alone)
    else:
        dist.barrier()
    for group in (alone, left):
        dist.destroy_process_group(group)
    if dist.get_rank() == 0:
        dist.barrier()
