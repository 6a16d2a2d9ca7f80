"""One-sided calls, and the counters of each link."""

import threading
import time

import pytest
import torch
import torch.distributed as dist

import moeshmem
from moeshmem import shmem
from workload import SHAPE, raises, same


def rows_of(rank):
    return torch.randn(300, 512, generator=torch.Generator().manual_seed(rank))


def test_a_ring_of_puts(pe):
    following, before = (pe.rank + 1) % pe.size, (pe.rank - 1) % pe.size
    inbox, word = shmem.empty(pe, (300, 512), torch.float32), shmem.empty(pe, (), torch.int64)
    inbox.fill_(float("nan"))
    word.zero_()
    shmem.quiet(pe)
    pe.barrier()

    mine = rows_of(pe.rank).to(pe.device)
    shmem.put(pe, inbox[:1], mine[:1], following)
    shmem.put_signal(pe, inbox[1:], mine[1:], word, 3, following)
    shmem.wait_until(pe, word, ">=", 3)
    same(inbox, rows_of(before))
    pe.barrier()
    back = torch.zeros_like(mine)
    shmem.get(pe, back, inbox, following)
    same(back, mine)
    same(shmem.ptr(pe, inbox[7], following), mine[7])

    with raises(moeshmem.ArgumentError, "not in the heap"):
        shmem.put(pe, back, mine, following)
    with raises(moeshmem.ArgumentError, "src has shape"):
        shmem.put(pe, inbox, mine[1:], following)
    shmem.free(pe, inbox)
    shmem.free(pe, word)


def test_only_a_gpu_has_a_kernel_context(pe):
    if pe.device.type == "cuda":
        assert any(shmem.kernel_context(pe))
    else:
        with raises(moeshmem.ArgumentError, "CPU"):
            shmem.kernel_context(pe)


def test_a_put_is_counted(pe):
    following = (pe.rank + 1) % pe.size
    inbox = shmem.empty(pe, (6,), torch.int32)
    before = pe.counters()[following]
    shmem.put(pe, inbox, torch.arange(6, dtype=torch.int32, device=pe.device), following)
    shmem.quiet(pe)
    pe.barrier()
    after = pe.counters()[following]
    assert after.store_bytes + after.packet_bytes == before.store_bytes + before.packet_bytes + 24
    same(pe.peek(inbox), torch.arange(6, dtype=torch.int32))
    with raises(moeshmem.ArgumentError, "use torch.int32"):
        pe.peek(inbox.float())
    shmem.free(pe, inbox)


@pytest.mark.parametrize("sdma", ["auto", "on", "off"])
def test_the_mode_chooses_the_path_of_a_collective(world, several, sdma):
    with moeshmem.PE(world, device="cpu", sdma=sdma) as pe:
        team = moeshmem.Communicator(pe)
        share = torch.full((512 << 10,), pe.rank, dtype=torch.uint8)
        everyone = shmem.empty(pe, (pe.size, len(share)), torch.uint8)
        team.all_gather(everyone, everyone[pe.rank].copy_(share))
        same(everyone[:, -1], torch.arange(pe.size, dtype=torch.uint8))
        assert any(link.packets for link in pe.counters()) == (sdma == "on")


def test_a_thread_sees_whom_a_dispatch_waits_for(pe, several, tokens):
    """The other PEs dispatch only once PE 0's thread has seen it wait for PE 1."""
    start, seen = pe.counters()[1].peer_wait_ns, []

    def watch():
        deadline = time.monotonic() + 15
        while not seen and time.monotonic() < deadline:
            if pe.counters()[1].peer_wait_ns > start + 20_000_000:
                seen.append(True)
            time.sleep(0.001)
        dist.barrier()

    with moeshmem.Exchange(pe, SHAPE) as exchange:
        watcher = threading.Thread(target=watch if pe.rank == 0 else dist.barrier)
        watcher.start()
        if pe.rank != 0:
            watcher.join()
        exchange.dispatch(*tokens)
        exchange.wait()
        watcher.join()
    assert seen or pe.rank != 0
