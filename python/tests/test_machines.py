"""Jobs whose ranks are dealt to two machines, which talk through UCX on loopback."""

import dataclasses

import torch
import torch.distributed as dist

import moeshmem
from conftest import need
from moeshmem import deep_ep
from workload import expert, layer, make_tokens, raises, same

CONFIG = moeshmem.Config(hidden=256, experts=8, top_k=2, max_tokens=5, layout="expert")


def split(world, heap_bytes):
    try:
        return moeshmem.PE(world, split=2, heap_bytes=heap_bytes)
    except moeshmem.StartError as error:
        need("ucx", "libucp.so.0: cannot open shared object file" not in str(error))
        need("nvidia", "AMD GPUs" not in str(error))
        raise


def test_a_layer_fits_the_heap_that_was_planned(world, several):
    with split(world, CONFIG.heap_bytes(world.size(), per_machine=world.size() // 2)) as pe:
        tokens = make_tokens(CONFIG, pe.rank).to(pe.device)
        with moeshmem.Exchange(pe, CONFIG) as exchange:
            batch = exchange.dispatch(*tokens)
            batch.results.copy_(expert(batch.rows, batch.ids))
            same(exchange.combine(batch), layer(tokens))


def test_sums_on_a_machine_are_not_fp8():
    with raises(moeshmem.ArgumentError, "sum_on_machine is set"):
        dataclasses.replace(CONFIG, results="fp8", sum_on_machine=True).heap_bytes(2, per_machine=1)


def test_a_remote_pe_is_masked(world, several):
    with split(world, 1 << 20) as pe:
        half = (pe.size + 1) // 2
        assert pe.machines == 2
        assert pe.near == (range(half) if pe.rank < half else range(half, pe.size))
        if pe.rank != pe.size - 1:
            pe.mask(pe.size - 1)
            assert pe.masked() == [pe.size - 1]
        dist.barrier()


def test_deep_eps_buffer_in_both_modes(world, several, monkeypatch):
    split(world, 1 << 20).close()
    monkeypatch.setenv("MOESHMEM_SPLIT", "2")
    shape = moeshmem.Config(hidden=512, experts=24, top_k=3, max_tokens=32)
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(32, 512, world.size(), 24)
    buffer = deep_ep.Buffer(world, 1 << 22, hint, low_latency_mode=True)
    assert buffer._pool._per_machine == world.size() // 2
    tokens = make_tokens(shape, world.rank()).to(buffer.device)

    for_ranks, _, for_experts, mask, _ = buffer.get_dispatch_layout(tokens.ids, 24)
    rows, *_, handle, _ = buffer.dispatch(tokens.rows, None, for_ranks, None, mask, for_experts)
    copies = mask.sum(1, keepdim=True)
    same(buffer.combine(rows, handle)[0], (tokens.rows.float() * copies).bfloat16())

    rows, _, handle, _, _ = buffer.low_latency_dispatch(*tokens[:2], 32, 24, use_fp8=False)
    numbers = torch.tensor(shape.local_experts(world.rank(), world.size()), device=rows.device)
    out, _, _ = buffer.low_latency_combine(expert(rows, numbers[:, None]), *tokens[1:], handle)
    same(out, layer(tokens))
    buffer.destroy()
