"""The Torchcomms back end, against plain sums of every rank's seeded tensors."""

import importlib.util

import pytest
import torch
import torch.distributed as dist

import moeshmem
from conftest import need
from workload import raises, same

need("torchcomms", importlib.util.find_spec("torchcomms"))
torchcomms = importlib.import_module("torchcomms")


@pytest.fixture(scope="module")
def comm(pe):
    need("ranks", pe.size > 1)
    importlib.import_module("moeshmem.torchcomms")
    comm = torchcomms.new_comm("moeshmem", pe.device, name="test")
    yield comm
    comm.finalize()


def everyones(pe, dtype, *shape):
    """[ranks, *shape] of small integers, whose sums are exact in any order."""
    random = torch.Generator().manual_seed(len(shape))
    return torch.randint(16, (pe.size, *shape), generator=random).to(pe.device, dtype)


def unset(like):
    return torch.full_like(like, -1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_equal_chunks(pe, comm, dtype):
    me, ops, given = pe.rank, torchcomms.ReduceOp, everyones(pe, dtype, pe.size, 1001)
    assert (comm.get_rank(), comm.get_size(), comm.get_backend()) == (me, pe.size, "moeshmem")
    mine, total = given[me], given.sum(0).to(dtype)

    for op, wanted in (ops.SUM, total), (ops.MAX, given.amax(0)):
        comm.all_reduce(got := mine.clone(), op, async_op=True).wait()
        same(got, wanted)
    comm.reduce_scatter_single(got := unset(mine[0]), mine, ops.MIN, False)
    same(got, given.amin(0)[me])
    comm.reduce_scatter(got := unset(mine[0]), list(mine), ops.SUM, False)
    same(got, total[me])
    comm.all_gather_single(got := unset(given), mine, False)
    same(got, given)
    comm.all_gather(list(got := unset(given)), mine, False)
    same(got, given)
    comm.all_to_all_single(got := unset(mine), mine, False)
    same(got, given[:, me])
    comm.all_to_all(list(got := unset(mine)), list(mine), False)
    same(got, given[:, me])
    comm.broadcast(got := mine.clone(), pe.size - 1, False)
    same(got, given[-1])
    comm.barrier(False)

    root = pe.size - 1
    comm.reduce(got := mine.clone(), root, ops.SUM, False)
    same(got, total if me == root else mine)
    comm.gather(list(got := unset(given)), mine, root, False)
    same(got, given if me == root else unset(given))
    comm.scatter(got := unset(mine[0]), list(mine), root, False)
    same(got, given[root, me])


def test_sends_and_receives_round_a_ring(pe, comm):
    given, last = everyones(pe, torch.int64, 1001), (pe.rank - 1) % pe.size
    sending = comm.send(given[pe.rank], (pe.rank + 1) % pe.size, True)
    comm.recv(got := unset(given[0]), last, False)
    sending.wait()
    same(got, given[last])


def test_unequal_chunks(pe, comm):
    me, ranks, given = pe.rank, range(pe.size), everyones(pe, torch.float32, pe.size, pe.size, 3)
    wanted = [given[of, 0, : of + 1] for of in ranks]
    comm.all_gather_v(got := [unset(part) for part in wanted], wanted[me], False)
    same(torch.cat(got), torch.cat(wanted))

    sends = [given[me, to, : (2 * me + to) % 3] for to in ranks]
    wanted = [given[of, me, : (2 * of + me) % 3] for of in ranks]
    sizes = [len(part) for part in wanted], [len(part) for part in sends]
    comm.all_to_all_v_single(got := unset(torch.cat(wanted)), torch.cat(sends), *sizes, False)
    same(got, torch.cat(wanted))


def test_split(pe, comm):
    given = everyones(pe, torch.float32, 5)
    for ranks in list(range(pe.rank % 2, pe.size, 2)), list(range(pe.size))[::-1]:
        part = comm.split(ranks, "part")
        part.all_gather_single(got := unset(given[ranks]), given[pe.rank], False)
        same(got, given[ranks])
        part.finalize()
    assert comm.split([], "nobody") is None
    with raises(moeshmem.ArgumentError, r"ranks is \[\d+, 99\]"):
        comm.split([pe.rank, 99], "wrong")


def test_a_given_store_and_what_is_refused(pe, comm):
    store = dist.distributed_c10d._get_default_store()
    other = torchcomms.new_comm("moeshmem", pe.device, name="test", store=store)
    ones = torch.ones(3, device=pe.device)
    with raises(moeshmem.UnsupportedError, "no reduce_scatter_v"):
        other.reduce_scatter_v(ones, [ones] * pe.size, torchcomms.ReduceOp.SUM, False)
    with raises(moeshmem.UnsupportedError, "PREMUL_SUM"):
        other.all_reduce(ones, torchcomms.ReduceOp.PREMUL_SUM(2.0), False)
    other.all_reduce(ones, torchcomms.ReduceOp.SUM, False)
    assert (ones == pe.size).all()
    other.finalize()
    with raises(moeshmem.ClosedError, "shut down"):
        other.all_reduce(ones, torchcomms.ReduceOp.SUM, False)
