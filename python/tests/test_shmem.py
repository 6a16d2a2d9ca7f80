import torch

import moeshmem
from moeshmem import shmem
from workload import raises, same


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
