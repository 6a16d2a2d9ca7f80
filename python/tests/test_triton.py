"""One-sided calls in Triton kernels. With no GPU, the interpreter runs them on the CPU back end."""

import contextlib
import operator
import re

import numpy as np
import pytest
import torch
import torch.distributed as dist
from triton.runtime.errors import InterpreterError
from triton.tools.tensor_descriptor import TensorDescriptor

import moeshmem
import moeshmem.triton as mt
import one_sided
from conftest import need
from moeshmem import shmem
from test_machines import split
from test_tutorial import ROOT, torchrun
from workload import raises, same

POISON, TAIL = one_sided.POISON.value, one_sided.TAIL.value
THRESHOLD = 128 << 10
ROWS, COUNTS = 3, [0, 2051, THRESHOLD // 2 - 1, THRESHOLD // 2]
PAST_A_STAGING_BUFFER = 600_001
HEAP_BYTES = 16 << 20
COMPARISONS = {"==": "eq", "!=": "ne", ">": "gt", ">=": "ge", "<": "lt", "<=": "le"}


@pytest.fixture(scope="module", params=["stores", "packets", "machines"])
def path(request):
    return request.param


@pytest.fixture(scope="module")
def job(world, path):
    need("ranks", world.size() > 1)
    # Ranks compile between their calls. A heap in host memory has rings even on a shared GPU.
    settings = {"heap_bytes": HEAP_BYTES, "timeout": 120}
    if path == "machines":
        opened = split(world, **settings)
    elif path == "packets":
        opened = moeshmem.PE(world, heap="host", **settings)
    else:
        opened = moeshmem.PE(world, sdma="off", **settings)
    with opened:
        yield opened


@pytest.fixture(scope="module")
def alone(world):
    """A job of this rank only, which can therefore have a short timeout."""
    group, _ = dist.new_subgroups(1)
    with moeshmem.PE(group, heap_bytes=HEAP_BYTES, timeout=0.1) as pe:
        yield pe


def launch(kernel, programs, pe, *arguments, **options):
    kernel[(programs,)](mt.context(pe), *arguments, extern_libs=mt.extern_libs(), **options)


def settle(pe):
    shmem.quiet(pe)
    pe.barrier()


def poisoned(pe, *shape, dtype=torch.int16):
    return torch.full(shape, POISON, dtype=dtype, device=pe.device)


@contextlib.contextmanager
def fails(pe, kind, words):
    """A GPU's kernel leaves its error to the next quiet, and the interpreter raises it at once."""
    with raises(kind, words):
        try:
            yield
        except InterpreterError as error:
            while isinstance(error, InterpreterError):
                error = error.__cause__
            raise error from None
        shmem.quiet(pe)


def random_rows(rank, step, stride):
    generator = np.random.default_rng([rank, step])
    return torch.from_numpy(generator.integers(1 << 15, size=(ROWS, stride), dtype=np.int16))


@pytest.mark.parametrize(
    "call", ["put", "put_nbi", "put_signal", "put_signal_nbi", "get", "get_nbi"]
)
def test_a_transfer_delivers(job, path, call):
    peer, puts = (job.rank + 1) % job.size, call.startswith("put")
    sender = (job.rank - 1) % job.size if puts else peer
    room = ROWS * (PAST_A_STAGING_BUFFER + 16)
    symmetric, in_heap = (shmem.empty(job, (room,), torch.int16) for _ in range(2))
    words = shmem.empty(job, (ROWS,), torch.int64).zero_()
    # A proxy reaches the heap. Other memory goes through staging buffers.
    outside = poisoned(job, room)
    cases = [(in_heap, count) for count in COUNTS] + [
        (outside, 1),
        (outside, PAST_A_STAGING_BUFFER),
    ]
    for step, (local, count) in enumerate(cases, 1):
        stride = count // 8 * 8 + 16
        pair = (symmetric, local) if puts else (local, symmetric)
        dst, src = (each[: ROWS * stride].view(ROWS, stride) for each in pair)
        dst.fill_(POISON)
        src.copy_(random_rows(job.rank, step, stride))
        tails, oks = poisoned(job, ROWS, TAIL).sub_(1), poisoned(job, ROWS)
        settle(job)
        before = job.counters()[peer]
        arguments = dst, src, count, stride, words, step, peer, tails, oks, call
        launch(one_sided.transfer, ROWS, job, *arguments, num_warps=1 if "nbi" in call else 4)
        settle(job)

        sent = random_rows(sender, step, stride)
        wanted = torch.full((ROWS, TAIL + stride), POISON, dtype=torch.int16)
        for row in range(ROWS):
            wanted[row, TAIL + row :][:count] = sent[row, row // 2 :][:count]
            same(tails[row], wanted[row, row + count :][:TAIL])
        assert torch.equal(dst.cpu(), wanted[:, TAIL:])
        assert oks.tolist() == [1] * ROWS
        if puts:
            after, size = job.counters()[peer], 2 * count
            packets = peer not in job.near or (path != "stores" and size >= THRESHOLD)
            assert after.packet_bytes - before.packet_bytes == ROWS * size * packets
            assert after.store_bytes - before.store_bytes == ROWS * size * (not packets)
    for tensor in symmetric, in_heap, words:
        shmem.free(job, tensor)


def test_stores_through_ptr_reach_near_pes(job):
    size, generator = 1024, torch.Generator().manual_seed(0)
    values = torch.randint(1 << 15, (job.size, size), generator=generator, dtype=torch.int16)
    # Two of these owners do not exist.
    owners = torch.randint(-1, job.size + 1, (job.size, size), generator=generator)
    table = shmem.empty(job, (job.size, size), torch.int16).fill_(POISON)
    word, near = shmem.empty(job, (), torch.int64).zero_(), poisoned(job, size)
    settle(job)
    mine = values[job.rank].to(job.device), owners[job.rank].to(job.device)
    launch(one_sided.scatter, 1, job, table, *mine, near, word, (job.rank + 1) % job.size, size)
    settle(job)
    from_near = torch.tensor([[rank in job.near] for rank in range(job.size)])
    same(table, torch.where(from_near & (owners == job.rank), values, POISON))
    assert near.tolist() == [owner in job.near for owner in owners[job.rank].tolist()]
    assert word.item() == job.size

    if job.machines > 1:
        remote = next(rank for rank in range(job.size) if rank not in job.near)
        with fails(job, moeshmem.ArgumentError, f"PE {remote} is on another machine: ask is_near"):
            launch(one_sided.store_on, 1, job, word, remote)
    shmem.free(job, table)
    shmem.free(job, word)


def test_a_product_is_sent_again_in_each_replay(job):
    side, depth = 128, 256

    def factors(rank, step):
        generator = torch.Generator().manual_seed(1000 * step + rank)
        shapes = (side, depth), (depth, side)
        return [torch.randint(-2, 3, shape, generator=generator).half() for shape in shapes]

    left, right = (factor.to(job.device) for factor in factors(job.rank, 0))
    made, steps = poisoned(job, side, side, dtype=torch.half), poisoned(job, 1)
    inbox = shmem.empty(job, (side, side), torch.half)
    word = shmem.empty(job, (), torch.int64).zero_()
    blocks = (left, [side, 64]), (right, [64, side]), (made, [side, side])
    descriptors = [TensorDescriptor.from_tensor(*each) for each in blocks]
    arguments = mt.context(job), *descriptors, made, inbox, word, steps, side

    def run():
        one_sided.multiply[(1,)](*arguments, extern_libs=mt.extern_libs())

    for step in range(1, 4):
        for tensor, factor in zip((left, right), factors(job.rank, step), strict=True):
            tensor.copy_(factor)
        inbox.fill_(float("nan"))
        steps.fill_(step)
        settle(job)
        run()
        theirs = [factor.float() for factor in factors((job.rank - 1) % job.size, step)]
        same(inbox, (theirs[0] @ theirs[1]).half())
        if step == 1 and job.device.type == "cuda":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                run()
            run = graph.replay
    shmem.free(job, inbox)
    shmem.free(job, word)


@pytest.mark.parametrize("comparison", COMPARISONS)
def test_a_wait_ends_when_its_comparison_holds_or_at_the_timeout(alone, comparison):
    # Compared as signed integers, the first value would be the greatest.
    held = 0xFEDC_BA98_7654_3210
    word = shmem.empty(alone, (), torch.int64).fill_(held - (1 << 64))
    for value in 7, held, held + 1:
        seen, oks = poisoned(alone, 256, dtype=torch.int64), poisoned(alone, 256)
        other = torch.tensor(value, dtype=torch.uint64).to(alone.device)
        holds = getattr(operator, COMPARISONS[comparison])(held, value)
        timeout = fails(alone, moeshmem.PeerTimeoutError, str(held))
        with contextlib.nullcontext() if holds else timeout:
            launch(one_sided.wait, 1, alone, word, other, seen, oks, comparison, num_warps=8)
        shmem.quiet(alone)
        same(seen, word.expand(256))
        if holds or alone.device.type == "cuda":
            assert oks.tolist() == [holds] * 256
    shmem.free(alone, word)


@pytest.mark.parametrize("call", ["put_signal", "get"])
def test_a_bad_argument_is_refused_and_moves_nothing(alone, call):
    inside = shmem.empty(alone, (2, 1024), torch.int16)
    words = shmem.empty(alone, (1,), torch.int64).zero_()
    outside, tails = poisoned(alone, 2, 1024), poisoned(alone, TAIL)

    def attempt(memory=inside, count=8, words=words, peer=0):
        memory[0], memory[1] = POISON, 3
        arguments = memory[0], memory[1], count, 0, words, 1, peer, tails, oks, call
        launch(one_sided.transfer, 1, alone, *arguments)

    cases = [
        ({"peer": 1}, "there is no PE 1: use 0 to 0"),
        ({"peer": -1}, "there is no PE -1"),
        ({"memory": outside}, "16 bytes at 0x.* not in the heap"),
        ({"count": HEAP_BYTES}, f"{2 * HEAP_BYTES} bytes at 0x.* not in the heap"),
        ({"count": -1}, "-2"),
    ]
    if call == "put_signal":
        cases.append(({"words": torch.zeros_like(words)}, "8 bytes at 0x.* not in the heap"))
    for wrong, message in cases:
        oks = poisoned(alone, 1).zero_()
        with fails(alone, moeshmem.ArgumentError, message):
            attempt(**wrong)
        assert wrong.get("memory", inside)[0].unique().tolist() == [POISON]
        assert (oks.item(), words.item()) == (0, 0)
    attempt()
    shmem.quiet(alone)
    assert inside[0, :9].tolist() == [3] * 8 + [POISON]
    shmem.free(alone, inside)
    shmem.free(alone, words)


def test_the_manuals_example_prints_what_it_says(first_rank):
    page = (ROOT / "docs/triton.md").read_text()
    assert f"```python\n{(ROOT / 'examples/triton/ring.py').read_text()}```" in page
    [(arguments, shown)] = re.findall(r"\$ torchrun (.*)\n([^`]*)```", page)
    if first_rank:
        assert sorted(torchrun(arguments).splitlines()) == shown.splitlines()
