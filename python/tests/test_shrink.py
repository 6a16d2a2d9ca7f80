"""Elastic exchanges, natively and under the drop-in's enable_shrink."""

import dataclasses
import time

import torch
import torch.distributed as dist

import moeshmem
from buffers import decode_step, open_buffer
from moeshmem import deep_ep
from moeshmem.deep_ep import _shrink
from workload import SHAPE, compute, layer, make_tokens, raises, same


def without(tokens, size, ranks):
    """The tokens less their choices on those ranks, and where those were."""
    lost = torch.isin(tokens.ids.cpu() // (SHAPE.experts // size), torch.tensor(ranks))
    return tokens._replace(ids=tokens.ids.masked_fill(lost.to(tokens.ids.device), -1)), lost


def absent_for(rank, size, late):
    return [other for other in range(size) if other != rank and late in (rank, other)]


def test_a_native_step_says_which_tokens_lack_an_expert(world, several, tokens):
    with moeshmem.PE(world, heap_bytes=1 << 22) as pe:
        exchange, late = moeshmem.Exchange(pe, dataclasses.replace(SHAPE, elastic=True)), 1
        if pe.rank == 0:
            pe.exclude(late)
        dist.barrier()
        rest, lost = without(tokens, pe.size, absent_for(pe.rank, pe.size, late))
        same(exchange.combine(compute(exchange, tokens)), layer(rest))
        wanted = {t: row.nonzero().flatten().tolist() for t, row in enumerate(lost) if row.any()}
        assert wanted and exchange.losses() == wanted
        assert (exchange.losses(), pe.masked()) == ({}, [late])
        if pe.rank == late:
            pe.rejoin()
        else:
            while not pe.joining():
                time.sleep(0.001)
            assert pe.admit(late) == [late]
        same(exchange.combine(compute(exchange, tokens)), layer(tokens))
        assert (exchange.losses(), pe.masked()) == ({}, [])


def shrinking_buffer(world):
    size = deep_ep.Buffer.get_low_latency_rdma_size_hint(8, 128, world.size(), 24)
    return open_buffer(world, 0, size, True, enable_shrink=True)


def mask_of(buffer):
    status = torch.full((buffer.group_size,), 7, dtype=torch.int32, device=buffer.device)
    buffer.low_latency_query_mask_buffer(status)
    return [rank for rank, masked in enumerate(status.tolist()) if masked]


def test_a_stalled_rank_is_masked_in_the_step_that_misses_it(world, several, tokens, monkeypatch):
    monkeypatch.setenv("MOESHMEM_TIMEOUT", "3s")
    dist.barrier()
    with shrinking_buffer(world) as buffer:
        late, size = world.size() - 1, world.size()
        assert mask_of(buffer) == []
        same(decode_step(buffer, SHAPE, tokens), layer(tokens))
        absent = absent_for(buffer.rank, size, late)
        if buffer.rank == late:
            dist.barrier()
        out = decode_step(buffer, SHAPE, tokens, hooks=True)
        assert mask_of(buffer) == absent
        same(out, layer(without(tokens, size, absent)[0]))
        if buffer.rank != late:
            dist.barrier()
        # This is how vLLM recovers.
        buffer.get_local_buffer_tensor(dtype=torch.int8, use_rdma_buffer=True).zero_()
        buffer.low_latency_clean_mask_buffer()
        assert mask_of(buffer) == []
        same(decode_step(buffer, SHAPE, tokens), layer(tokens))


def test_a_rank_is_masked_by_hand_and_stays_so_if_it_is_silent(world, several, monkeypatch):
    monkeypatch.setattr(_shrink, "GRACE_SECONDS", 0.1)
    with shrinking_buffer(world) as buffer:
        tokens, size = make_tokens(SHAPE, buffer.rank).to(buffer.device), world.size()
        same(decode_step(buffer, SHAPE, tokens), layer(tokens))
        dist.barrier()
        if buffer.rank != 0:
            buffer.low_latency_update_mask_buffer(0, True)
            buffer.clean_low_latency_buffer(8, 128, 24)
            buffer.low_latency_clean_mask_buffer()
            assert mask_of(buffer) == [0]
            same(decode_step(buffer, SHAPE, tokens), layer(without(tokens, size, [0])[0]))
        dist.barrier()
        buffer.low_latency_update_mask_buffer(0, False)
        same(decode_step(buffer, SHAPE, tokens), layer(tokens))
        with raises(moeshmem.ArgumentError, f"{size}"):
            buffer.low_latency_update_mask_buffer(size, True)
        with raises(moeshmem.ArgumentError, "mask_status"):
            buffer.low_latency_query_mask_buffer(tokens.ids)
