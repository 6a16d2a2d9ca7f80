"""A tensor keeps its memory, and nothing else does."""

import gc
import weakref
from pathlib import Path

import pytest
import torch

import moeshmem
from moeshmem import deep_ep, shmem
from workload import SHAPE, expert, layer, raises, same


def test_one_ranks_tensor_keeps_a_closed_exchanges_memory(world, tokens):
    room = 2 * SHAPE.heap_bytes(world.size(), False)
    with moeshmem.PE(world, heap_bytes=room, sdma="off") as pe:
        with moeshmem.Exchange(pe, SHAPE) as exchange:
            kept = [exchange.dispatch(*tokens).rows[1:]][: pe.rank == 0]
        with raises(moeshmem.ClosedError, "closed"):
            exchange.dispatch(*tokens)

        exchange = moeshmem.Exchange(pe, SHAPE)
        batch = exchange.dispatch(*tokens)
        [rows.fill_(7) for rows in kept]
        same(exchange.combine(batch, results=expert(batch.rows, batch.ids)), layer(tokens))
        assert all((rows == 7).all() for rows in kept)
        with raises(moeshmem.HeapFullError, "tensors"):
            moeshmem.Exchange(pe, SHAPE)
        kept.clear()
        moeshmem.Exchange(pe, SHAPE)


@pytest.mark.parametrize("view", [lambda pe, t: t[1:], lambda pe, t: shmem.ptr(pe, t[1:], 0)])
def test_a_view_keeps_a_freed_symmetric_tensors_memory(world, view):
    with moeshmem.PE(world, heap_bytes=2 << 12) as pe:
        old = shmem.empty(pe, (1 << 12,), torch.int8).fill_(7)
        kept = [view(pe, old)][: pe.rank == pe.size - 1]
        shmem.free(pe, old)
        shmem.empty(pe, (1 << 12,), torch.int8).zero_()
        shmem.quiet(pe)
        pe.barrier()
        assert old.numel() == 0 and all((part == 7).all() for part in kept)
        kept.clear()
        shmem.empty(pe, (1 << 12,), torch.int8)


def footprint():
    heaps = Path("/proc/self/maps").read_text().count("memfd:moeshmem")
    return heaps, len(list(Path("/proc/self/fd").iterdir()))


@pytest.mark.parametrize("make", [moeshmem.PE, lambda world: deep_ep.Buffer(world, 1 << 20)])
def test_what_is_dropped_warns_and_is_freed(pe, world, make):
    def drop():
        made = weakref.ref(make(world))
        gc.collect()
        assert made() is None

    moeshmem.PE(world).close()
    before = footprint()
    for _ in range(3):
        with pytest.warns(ResourceWarning, match="dropped while open"):
            drop()
    assert footprint() > before
    moeshmem.PE(world).close()
    assert footprint() == before


def test_a_dropped_pes_tensor_stays_good(world):
    with pytest.warns(ResourceWarning):
        tensor = shmem.empty(moeshmem.PE(world, heap_bytes=1 << 20), (100,), torch.int32).fill_(7)
        gc.collect()
    moeshmem.PE(world, heap_bytes=1 << 20).close()
    assert (tensor == 7).all()
