"""Jobs whose ranks are dealt to two machines, which talk through UCX on loopback."""

import dataclasses

import pytest
import torch.distributed as dist

import moeshmem
from workload import expert, layer, make_tokens, raises, same

CONFIG = moeshmem.Config(hidden=256, experts=8, top_k=2, max_tokens=5, layout="expert")


def split(world, heap_bytes):
    try:
        return moeshmem.PE(world, split=2, heap_bytes=heap_bytes)
    except moeshmem.StartError as error:
        if "libucp" not in str(error):
            raise
        pytest.skip("needs UCX")


def test_a_layer_fits_the_heap_that_was_planned(world, several):
    with split(world, CONFIG.heap_bytes(world.size(), per_machine=world.size() // 2)) as pe:
        tokens = make_tokens(CONFIG, pe.rank).to(pe.device)
        with moeshmem.Exchange(pe, CONFIG) as exchange:
            batch = exchange.dispatch(*tokens)
            batch.results.copy_(expert(batch.rows, batch.ids))
            same(exchange.combine(batch), layer(tokens))


def test_sums_on_a_machine_are_not_fp8():
    with raises(moeshmem.ArgumentError, "SumOnMachine"):
        dataclasses.replace(CONFIG, results="fp8", sum_on_machine=True).heap_bytes(2, per_machine=1)


def test_a_far_pe_is_masked(world, several):
    with split(world, 1 << 20) as pe:
        half = (pe.size + 1) // 2
        assert pe.machines == 2
        assert pe.near == (range(half) if pe.rank < half else range(half, pe.size))
        if pe.rank != pe.size - 1:
            pe.mask(pe.size - 1)
            assert pe.masked() == [pe.size - 1]
        dist.barrier()
