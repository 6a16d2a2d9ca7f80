"""The back end on the job's device, against gloo on the CPU."""

import concurrent.futures
import datetime

import pytest
import torch
import torch.distributed as dist

import moeshmem
from workload import raises, same

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int64, torch.uint8]


def results(group, device, dtype):
    """Makes each call on small integers, whose sums are exact in any order."""
    me, size, random = group.rank(), group.size(), torch.Generator().manual_seed(group.rank())

    def make(*shape):
        return torch.randint(16, shape, generator=random).to(device, dtype)

    dist.all_reduce(out := make(3, 1001), group=group)
    yield "all_reduce", out
    work = dist.all_reduce(make(100_003), group=group, async_op=True)
    yield "all_reduce, long and asynchronous", work.get_future().wait()[0]
    dist.all_reduce(out := make(5, 7).T, dist.ReduceOp.MAX, group)
    yield "all_reduce of a transpose", out
    dist.reduce_scatter_tensor(out := make(5, 3), make(5 * size, 3), dist.ReduceOp.MIN, group)
    yield "reduce_scatter", out
    dist.reduce_scatter(out := make(7), [make(7) for _ in range(size)], group=group)
    yield "reduce_scatter of a list", out
    dist.all_gather_into_tensor(out := make(3 * size, 5), make(3, 5), group)
    yield "all_gather", out
    dist.all_gather(out := [make(2, 3) for _ in range(size)], make(2, 3), group)
    yield "all_gather into a list", out
    dist.all_to_all_single(out := make(2 * size, 3), make(2 * size, 3), group=group)
    yield "all_to_all", out
    sends = [(2 * me + to) % 3 for to in range(size)]
    takes = [(2 * of + me) % 3 for of in range(size)]
    dist.all_to_all_single(out := make(sum(takes), 3), make(sum(sends), 3), takes, sends, group)
    yield "all_to_all of unequal chunks", out
    dist.broadcast(out := make(33), size - 1, group)
    yield "broadcast", out

    # gloo leaves partial results off a reduce's root.
    root = size - 1
    dist.reduce(out := make(7, 301), root, group=group)
    yield "reduce", out if me == root else out[:0]
    out = [make(2, 3) for _ in range(size)]
    dist.gather(make(2, 3), out if me == root else None, root, group)
    yield "gather", out
    parts = [make(40_001) for _ in range(size)]
    dist.scatter(out := make(40_001), parts if me == root else None, root, group)
    yield "scatter", out
    if size == 1:
        return

    after, before, out = (me + 1) % size, (me - 1) % size, make(100_003)
    if me == 0:
        dist.send(out, root, group, tag=5)
    elif me == root:
        dist.recv(out, 0, group, tag=5)
    yield "send and recv", out
    sending = dist.isend(make(50_001), after, group)
    dist.all_reduce(make(3), group=group)
    dist.irecv(out := make(50_001), before, group).wait()
    sending.wait()
    yield "isend and irecv round a ring, across a collective", out
    out = [make(length) for _ in range(size) for length in (70_001, 3)]
    others = [(part, index // 2) for index, part in enumerate(out) if index // 2 != me]
    batch = [dist.P2POp(dist.isend, make(len(part)), peer, group) for part, peer in others]
    batch += [dist.P2POp(dist.irecv, part, peer, group) for part, peer in others]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    yield "batch_isend_irecv", out


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_are_gloos(pe, world, group, dtype):
    ours, gloos = dict(results(group, pe.device, dtype)), dict(results(world, "cpu", dtype))
    torch.testing.assert_close(ours, gloos, rtol=0, atol=0, check_device=False)


def test_averages_lists_and_objects(pe, group):
    ranks = torch.arange(pe.size, device=pe.device)
    for dtype in torch.float32, torch.float64:
        mean = ranks[pe.rank].to(dtype)
        dist.all_reduce(mean, dist.ReduceOp.AVG, group)
        assert mean == (pe.size - 1) / 2
    mean = -ranks[pe.rank]
    dist.all_reduce(mean, dist.ReduceOp.AVG, group)
    assert mean == -((pe.size - 1) // 2)
    received = [ranks.new_zeros(1 + source) for source in range(pe.size)]
    dist.all_to_all(received, [(10 * pe.rank + to).repeat(1 + pe.rank) for to in ranks], group)
    same(torch.cat(received), (10 * ranks + pe.rank).repeat_interleave(ranks + 1))
    names = [None] * pe.size
    dist.all_gather_object(names, "x" * pe.rank, group)
    assert names == ["x" * rank for rank in range(pe.size)]
    dist.barrier(group)
    with raises(moeshmem.UnsupportedError, "no receive from any source"):
        dist.recv(ranks, group=group)


@pytest.mark.usefixtures("several")
def test_a_batch_is_one_group_that_starts_unawaited(pe, group, monkeypatch):
    lengths, plain = [], moeshmem.Communicator.group
    monkeypatch.setattr(
        moeshmem.Communicator,
        "group",
        lambda on, made: (lengths.append(len(made)), plain(on, made)),
    )
    given = torch.arange(12 * pe.size, device=pe.device).view(-1, 3, 4)
    got, before = torch.zeros_like(given[0]).T, (pe.rank - 1) % pe.size
    works = dist.batch_isend_irecv(
        [
            dist.P2POp(dist.isend, given[pe.rank].T, (pe.rank + 1) % pe.size, group),
            dist.P2POp(dist.irecv, got, before, group),
        ]
    )
    # Rank 0 waits for its own only once the others' have ended.
    if pe.rank == 0:
        dist.barrier()
    works[1].wait()
    same(got, given[before].T)
    if pe.rank != 0:
        dist.barrier()
    assert lengths == [2]


@pytest.mark.usefixtures("several")
def test_another_threads_transfer_stays_out_of_a_batch(pe, group, monkeypatch):
    sent = torch.arange(5) + pe.rank
    got, own, before = torch.zeros_like(sent), torch.zeros_like(sent), (pe.rank - 1) % pe.size
    plain, others = group.recv, []

    def after_another_threads(*arguments):
        with concurrent.futures.ThreadPoolExecutor() as threads:
            others.append(threads.submit(plain, [own], pe.rank).result())
        return plain(*arguments)

    monkeypatch.setattr(group, "recv", after_another_threads)
    batch = [dist.P2POp(dist.isend, sent, (pe.rank + 1) % pe.size, group)]
    for work in dist.batch_isend_irecv([*batch, dist.P2POp(dist.irecv, got, before, group)]):
        work.wait(datetime.timedelta(seconds=60))
    group.send([sent], pe.rank).wait()
    others[0].wait()
    same(got, torch.arange(5) + before)
    same(own, sent)


def test_an_all_reduce_in_a_graph(pe, group, gpu):
    tensor = torch.zeros(1000, device=pe.device)
    dist.all_reduce(tensor, group=group)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(tensor, group=group)
    for value in range(5):
        tensor.fill_(value)
        graph.replay()
        assert (tensor == value * pe.size).all()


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


@pytest.mark.usefixtures("several")
def test_a_first_transfer_on_the_cpu_needs_no_other_rank():
    fresh = dist.new_group(backend="moeshmem", timeout=datetime.timedelta(seconds=60))
    me, size, sent = dist.get_rank(), dist.get_world_size(), torch.arange(5)
    if me == size - 1:
        dist.send(sent, 0, fresh)
    elif me == 0:
        dist.recv(got := torch.zeros_like(sent), size - 1, fresh)
        same(got, sent)
    dist.barrier()
    assert not fresh._communicators

    # That pair keeps its own job, beside the group's.
    dist.barrier(fresh)
    got = torch.zeros(size, 5, dtype=sent.dtype)
    batch = [dist.P2POp(dist.isend, sent + me, peer, fresh) for peer in range(size)]
    batch += [dist.P2POp(dist.irecv, got[peer], peer, fresh) for peer in range(size)]
    dist.batch_isend_irecv(batch)[0].wait()
    same(got, sent + torch.arange(size)[:, None])
    dist.destroy_process_group(fresh)
