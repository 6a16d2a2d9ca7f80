"""Jobs whose ranks are dealt to two machines, which talk through UCX on loopback."""

import dataclasses

import torch.distributed as dist

import moeshmem
from buffers import decode_step, open_buffer, prefill
from conftest import need
from moeshmem import deep_ep
from workload import SHAPE, compute, layer, raises, same


def split(world, heap_bytes, **settings):
    try:
        return moeshmem.PE(world, split=2, heap_bytes=heap_bytes, **settings)
    except moeshmem.StartError as error:
        need("ucx", "libucp.so.0: cannot open shared object file" not in str(error))
        raise


def test_a_layer_fits_the_heap_that_was_planned(world, several, tokens):
    heap_bytes = SHAPE.heap_bytes(world.size(), per_machine=world.size() // 2)
    with split(world, heap_bytes) as pe, moeshmem.Exchange(pe, SHAPE) as exchange:
        same(exchange.combine(compute(exchange, tokens)), layer(tokens))


def test_sums_on_a_machine_are_not_fp8():
    with raises(moeshmem.ArgumentError, "sum_on_machine is set"):
        dataclasses.replace(SHAPE, results="fp8", sum_on_machine=True).heap_bytes(2, per_machine=1)


def test_a_remote_pe_is_masked(world, several):
    with split(world, 1 << 20) as pe:
        half = (pe.size + 1) // 2
        assert pe.machines == 2
        assert pe.near == (range(half) if pe.rank < half else range(half, pe.size))
        if pe.rank != pe.size - 1:
            pe.mask(pe.size - 1)
            assert pe.masked() == [pe.size - 1]
        dist.barrier()


def test_deep_eps_buffer_in_both_modes(world, several, monkeypatch, tokens):
    split(world, 1 << 20).close()
    monkeypatch.setenv("MOESHMEM_SPLIT", "2")
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(8, 128, world.size(), 24)
    with open_buffer(world, 1 << 22, hint, low_latency_mode=True) as buffer:
        assert buffer._pe._per_machine == world.size() // 2
        rows, handle, copies = prefill(buffer, SHAPE, *tokens[:2])
        same(buffer.combine(rows, handle)[0], (tokens.rows.float() * copies).bfloat16())
        same(decode_step(buffer, SHAPE, tokens), layer(tokens))

    # Machines this small need more memory than the buffer first takes.
    elastic = deep_ep.ElasticBuffer(world, num_max_tokens_per_rank=8, hidden=128)
    rows, _, _, handle, _ = elastic.dispatch(*tokens, num_experts=24)
    same(elastic.combine(rows, handle)[0], (tokens.rows.float() * copies).bfloat16())
    elastic.destroy()
