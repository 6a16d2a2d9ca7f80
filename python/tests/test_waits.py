import os
import signal
import threading

import pytest
import torch
import torch.distributed as dist

import moeshmem


def test_ctrl_c_ends_a_wait(world, several):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with moeshmem.PE(world, heap_bytes=16 << 20, timeout=3600) as pe:
        exchange = moeshmem.Exchange(
            pe, moeshmem.Config(hidden=64, experts=pe.size, top_k=1, max_tokens=1)
        )
        rows = torch.ones(1, 64, dtype=torch.bfloat16, device=pe.device)
        ids = torch.zeros(1, 1, dtype=torch.int64, device=pe.device)
        if pe.rank == 0:
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                exchange.dispatch(rows, ids)
                rows.cpu()  # on a GPU, the wait is PyTorch's
        dist.barrier()
        with pytest.raises(moeshmem.AbortedError, match="PE 0 was interrupted"):
            pe.barrier()
    signal.signal(signal.SIGINT, before)
