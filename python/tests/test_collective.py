"""How a Communicator's calls pair, and what one that fails leaves."""

import pytest
import torch

import moeshmem
from moeshmem.collective import Recv, Send
from workload import raises, same


@pytest.fixture
def communicator(pe, several):
    opened = moeshmem.Communicator(pe)
    yield opened
    opened.close()


def gather(communicator, dtype, value, expect=None):
    """Gathers value + rank, and checks the result: NaN if a mismatch is expected."""
    pe = communicator.pe
    mine = torch.full((5,), value + pe.rank, dtype=dtype, device=pe.device)
    out = torch.zeros(pe.size, 5, dtype=dtype, device=pe.device)
    if expect is None:
        communicator.all_gather(out, mine)
        communicator.wait()
        assert out.tolist() == [[value + rank] * 5 for rank in range(pe.size)]
        return
    with raises(moeshmem.MismatchError, expect):
        communicator.all_gather(out, mine)
        communicator.wait()
    assert out.isnan().all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_tags_that_differ(pe, communicator, dtype):
    communicator.set_tag(3 if pe.rank else 4)
    gather(communicator, dtype, 1, "as call 1 with tag 4 but .* as call 1 with tag 3")
    communicator.set_tag(5)
    gather(communicator, dtype, 2)
    with raises(moeshmem.ArgumentError, "tag is 4294967296"):
        communicator.set_tag(1 << 32)


def test_types_of_one_width_that_differ(pe, communicator):
    gather(communicator, torch.half if pe.rank else torch.bfloat16, 1, "bfloat16.* float16")
    gather(communicator, torch.half, 2)


def test_a_refusal_takes_its_turn(pe, communicator):
    ones = torch.ones(pe.size, device=pe.device)

    def counts_are_no_list():
        with raises(moeshmem.ArgumentError, "receives is 7"):
            communicator.all_to_all(ones, ones, 7, 7)

    def a_short_tensor():
        with raises(moeshmem.ArgumentError, f"dst has 1 elements and src {pe.size}"):
            communicator.all_reduce(ones[:1], ones)

    for value, refuse in enumerate([communicator.refuse, counts_are_no_list, a_short_tensor]):
        if pe.rank == 0:
            refuse()
        else:
            gather(communicator, torch.float32, 9, "PE 0.*bad arguments")
        gather(communicator, torch.float32, value)


def test_teams(pe):
    team = range(pe.rank % 2, pe.size, 2)
    communicator = moeshmem.Communicator(pe, team)
    out = torch.zeros(len(team), device=pe.device)
    communicator.all_gather(out, torch.full((1,), float(pe.rank), device=pe.device))
    assert out.tolist() == list(team) and team[communicator.rank] == pe.rank
    communicator.close()
    with raises(moeshmem.ClosedError, "communicator"):
        communicator.barrier()


def test_an_elastic_communicator_goes_on_without_a_stalled_rank(world, several):
    with moeshmem.PE(world, heap_bytes=1 << 25, timeout=3) as pe:
        communicator = moeshmem.Communicator(pe, elastic=True)
        inputs = torch.randn(pe.size, 9000, generator=torch.Generator().manual_seed(1))
        mine = inputs[pe.rank].to(pe.device)
        total, gathered = torch.ones_like(mine), torch.ones_like(inputs, device=pe.device)
        for absent in [], [0]:
            if pe.rank not in absent:
                communicator.all_reduce(total, mine)
                communicator.all_gather(gathered, mine)
                communicator.wait()
                inputs[absent] = 0
                assert communicator.absent() == absent
                assert torch.equal(total.cpu(), sum(inputs)) and torch.equal(gathered.cpu(), inputs)
        if pe.rank != 0:
            with raises(moeshmem.BatchFailedError, "PE 0, the root of a call, is excluded"):
                communicator.broadcast(total, 0)
                communicator.wait()
            assert total.isnan().all()
            pe.mask()
        torch.distributed.barrier()


def test_calls_with_a_root(pe, communicator):
    random = torch.Generator().manual_seed(1)
    given = torch.randint(99, (pe.size, pe.size, 1001), generator=random).float().to(pe.device)
    mine, root = given[pe.rank], pe.size - 1
    total, joined = (
        torch.full_like(like, -1) if pe.rank == root else None for like in (mine, given)
    )
    communicator.reduce(total, mine, root, "max")
    communicator.gather(joined, mine, root)
    communicator.scatter(part := torch.full_like(mine[0], -1), total, root)
    communicator.wait()
    same(part, given.amax(0)[pe.rank])
    if pe.rank == root:
        same(joined, given)


def test_transfers_that_differ_or_are_refused(pe, communicator):
    sent = torch.arange(4, device=pe.device)
    for got, error, words in (
        (sent[:3].clone(), moeshmem.MismatchError, r"send\(32 .* PE 1\).*recv\(24 .* PE 0\)"),
        (sent.double(), moeshmem.MismatchError, "of torch.int64 as .* of torch.float64 as"),
        (None, moeshmem.ArgumentError, "tensor"),
    ):
        if pe.rank == 0:
            with raises(moeshmem.MismatchError, "bad arguments" if got is None else words):
                communicator.send(sent, 1)
                communicator.wait()
        elif pe.rank == 1:
            with raises(error, words):
                communicator.recv(got, 0)
                communicator.wait()
    got, before = torch.full_like(sent, -1), (pe.rank - 1) % pe.size
    communicator.group([Send(sent + pe.rank, (pe.rank + 1) % pe.size, 7), Recv(got, before, 7)])
    communicator.wait()
    same(got, sent + before)
