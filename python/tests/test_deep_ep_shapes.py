"""A Buffer has one heap, which all shapes share."""

import dataclasses
import itertools

import pytest
import torch
import torch.distributed as dist

import moeshmem
from buffers import decode_step, local_results, open_buffer, prefill
from moeshmem import deep_ep
from workload import gathered, layer, make_tokens, raises, same

SHAPE = moeshmem.Config(hidden=512, experts=24, top_k=3, max_tokens=16)
FORMATS = [{"use_fp8": False}, {}, {"round_scale": True}, {"round_scale": True, "use_ue8m0": True}]


@pytest.fixture
def buffer(world, monkeypatch):
    """It has the sizes that an engine would give, and may not use the group once it is made."""
    nvl = deep_ep.Config(2, 6, 16).get_nvl_buffer_size_hint(1024, world.size())
    rdma = deep_ep.Buffer.get_low_latency_rdma_size_hint(16, 512, world.size(), 24)
    with open_buffer(world, nvl, rdma, True) as buffer:
        monkeypatch.delattr(dist, "all_gather_object")
        yield buffer


def send(buffer, tokens, **options):
    return buffer.low_latency_dispatch(*tokens[:2], SHAPE.max_tokens, SHAPE.experts, **options)


def finish(buffer, tokens, rows, handle):
    return buffer.low_latency_combine(local_results(buffer, rows), *tokens[1:], handle)[0]


def decode(buffer, shape=SHAPE, **how):
    tokens = make_tokens(shape, buffer.rank, **how).to(buffer.device)
    same(decode_step(buffer, shape, tokens), layer(tokens))


def test_formats_sizes_and_modes_alternate(pe, buffer, tokens):
    for options in FORMATS * 2:
        rows, _, handle, _, _ = send(buffer, tokens, **options)
        ones = (rows if options.get("use_fp8") is False else rows[0]).bfloat16().fill_(1)
        out = buffer.low_latency_combine(ones, tokens.ids, torch.ones_like(tokens.weights), handle)
        same(out[0][:, 0], (tokens.ids >= 0).sum(1).bfloat16())
    for hidden, most in itertools.product((512, 256, 384), (16, 5)):
        decode(buffer, dataclasses.replace(SHAPE, hidden=hidden, max_tokens=most))
        x = tokens.rows[:, :hidden]
        rows, handle, copies = prefill(buffer, SHAPE, x, tokens.ids)
        same(buffer.combine(rows, handle)[0], (x.float() * copies).bfloat16())


@pytest.fixture
def opened(monkeypatch):
    shapes, real = [], moeshmem.Exchange.__init__
    monkeypatch.setattr(
        moeshmem.Exchange, "__init__", lambda *given: (real(*given), shapes.append(given[2]))[0]
    )
    return shapes


def test_no_call_opens_an_exchange(pe, buffer, opened, tokens):
    for number in range(2):
        decode(buffer, seed=number)
        (rows, _), _, handle, _, _ = send(buffer, tokens)
        finish(buffer, tokens, rows, handle)
        prefill(buffer, SHAPE, tokens.rows, tokens.ids)
        prefill(buffer, SHAPE, (tokens.rows.to(pe.fp8), tokens.weights), tokens.ids)
    assert not opened


def test_two_shapes_are_in_flight_at_once(pe, buffer, tokens):
    other = dataclasses.replace(SHAPE, hidden=64, experts=4 * pe.size, top_k=7, max_tokens=40)
    drafts = make_tokens(other, pe.rank, 1).to(pe.device)
    rows, _, handle, _, _ = send(buffer, tokens, use_fp8=False)
    same(decode_step(buffer, other, drafts), layer(drafts))
    same(finish(buffer, tokens, rows, handle), layer(tokens))


def test_shapes_are_first_seen_in_a_capture(pe, gpu, buffer, tokens):
    other = dataclasses.replace(SHAPE, hidden=128, top_k=5, max_tokens=30)
    drafts = make_tokens(other, pe.rank, 1).to(pe.device)
    scale, graph = torch.ones(1, device=pe.device), torch.cuda.CUDAGraph()
    ones = torch.ones(24 // pe.size, pe.size * 16, 512, dtype=torch.bfloat16, device=pe.device)
    with torch.cuda.graph(graph):
        handle = send(buffer, tokens, use_nvfp4=True, x_global_scale=scale)[2]
        weights = torch.ones_like(tokens.weights)
        copies = buffer.low_latency_combine(ones, tokens.ids, weights, handle)[0]
        out = decode_step(buffer, other, drafts)
    for seed in range(3):
        copies.fill_(torch.nan), out.fill_(torch.nan)
        graph.replay()
        same(copies[:, 0], (tokens.ids >= 0).sum(1).bfloat16())
        same(out, layer(drafts))
        decode(buffer, seed=seed)


@pytest.mark.parametrize("shrink", [False, True])
@pytest.mark.parametrize(("most", "hidden", "local"), [(1, 64, 40), (50, 8, 1), (9, 1024, 2)])
def test_the_hint_holds_any_top_k_and_format(pe, world, most, hidden, local, shrink):
    shape = moeshmem.Config(hidden=hidden, experts=local * pe.size, top_k=32, max_tokens=most)
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(most, hidden, pe.size, shape.experts)
    x = torch.ones(most, hidden, dtype=torch.bfloat16, device=pe.device)
    ids = (torch.arange(most * 32, device=pe.device) % shape.experts).view(most, 32)
    in_fp4 = {"use_nvfp4": True, "x_global_scale": torch.ones(1, device=pe.device)}
    results = x.new_ones(local, pe.size * most, hidden)
    with open_buffer(world, 0, hint, True, enable_shrink=shrink) as buffer:
        for options in (*FORMATS, in_fp4):
            handle = buffer.low_latency_dispatch(x, ids, most, shape.experts, **options)[2]
            same(
                buffer.low_latency_combine(results, ids, ids.new_ones(most, 32).float(), handle)[0],
                32 * x,
            )


def test_the_hint_is_near_one_shapes_rows_and_results():
    both_lanes = 2 * 2 * 256 * 128 * 2 * 7168
    assert (
        both_lanes
        < deep_ep.Buffer.get_low_latency_rdma_size_hint(128, 7168, 8, 256)
        < 1.17 * both_lanes
    )


def test_a_shape_that_does_not_fit_says_what_would(pe, world, tokens):
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(16, 512, pe.size, 24)
    with open_buffer(world, 0, hint, True) as buffer:
        with pytest.raises(moeshmem.HeapFullError, match=f"num_rdma_bytes is {hint}") as refusal:
            buffer.low_latency_dispatch(*tokens[:2], 999, 24, use_fp8=False)
        most = int(str(refusal.value).rpartition("from 999 to ")[2])
        with raises(moeshmem.HeapFullError, f"to {most}"):
            decode(buffer, dataclasses.replace(SHAPE, max_tokens=most + 1))
        decode(buffer, dataclasses.replace(SHAPE, max_tokens=most))


@pytest.mark.parametrize("field", ["hidden", "experts", "max_tokens"])
def test_ranks_that_differ_in_shape_all_get_an_error(world, several, field):
    odd = dataclasses.replace(SHAPE, **{field: 2 * getattr(SHAPE, field)})
    with open_buffer(world, 0, 1 << 25, True, device="cpu") as buffer:
        shape = odd if buffer.rank else SHAPE
        told = f"{shape.hidden} channels.* {shape.experts} experts, room for {shape.max_tokens} tok"
        with pytest.raises(moeshmem.MismatchError, match=told):
            decode(buffer, shape)
        decode(buffer)


@pytest.mark.parametrize("count", [0, 5])
def test_ranks_may_differ_in_top_k(pe, buffer, count):
    for seed, (odd, top_k) in enumerate([(0, 2), (None, 3), (pe.size - 1, 9)]):
        shape = dataclasses.replace(SHAPE, top_k=top_k) if pe.rank == odd else SHAPE
        decode(buffer, shape, seed=seed, count=count if pe.rank == odd else 9)


def test_what_a_caller_may_hold(pe, buffer):
    local = SHAPE.local_experts(pe.rank, pe.size)
    batches = [make_tokens(SHAPE, pe.rank, seed).to(pe.device) for seed in range(4)]
    counts = []
    for pair in batches[:2], batches[2:]:
        sent = [send(buffer, tokens, use_fp8=False) for tokens in pair]
        for tokens, (rows, count, handle, _, _) in zip(pair, sent, strict=True):
            same(finish(buffer, tokens, rows, handle), layer(tokens))
            counts.append(count)
            rows.set_()  # as SGLang does
    for seed, count in enumerate(counts):
        assert count.tolist() == [len(gathered(SHAPE, pe, [number], seed)[1]) for number in local]


@pytest.mark.parametrize("width", [64, 512, 1000])
def test_results_of_another_width(pe, buffer, opened, width):
    tokens = make_tokens(dataclasses.replace(SHAPE, hidden=1000), pe.rank).to(pe.device)
    wide, _, _ = prefill(buffer, SHAPE, tokens.rows, tokens.ids)
    _, handle, copies = prefill(buffer, SHAPE, tokens.rows[:, :256].to(torch.uint8), tokens.ids)
    opened.clear()
    out = buffer.combine(wide[:, :width], handle)[0]
    same(out, (tokens.rows[:, :width].float() * copies).bfloat16())
    assert not opened


def test_results_whose_widths_differ_are_refused(world, several):
    with open_buffer(world, 1 << 21, device="cpu") as buffer:
        rows, handle, _ = prefill(buffer, SHAPE, *make_tokens(SHAPE, buffer.rank)[:2])
        with raises(moeshmem.ArgumentError, "shape or tag"):
            buffer.combine(rows[:, : 64 - buffer.rank], handle)


def test_a_first_call_alone_ends_by_the_deadline(world, several, monkeypatch):
    monkeypatch.setenv("MOESHMEM_TIMEOUT", "3s")
    with open_buffer(world, 0, 1 << 24, True, device="cpu") as buffer:
        if buffer.rank != 0:
            with raises(moeshmem.PeerTimeoutError, "PE 0"):
                decode(buffer)
        dist.barrier()
        if buffer.rank == 0:
            buffer._pe.abort("it came late")


def test_a_dispatch_from_a_handle_pairs_or_fails(world, several):
    with open_buffer(world, 1 << 17, device="cpu") as buffer:
        x, ids, _ = make_tokens(SHAPE, buffer.rank)
        (rows, handle, _), (_, other, _) = (prefill(buffer, SHAPE, x, ids) for _ in range(2))
        with raises(moeshmem.ArgumentError, "differ in their batch"):
            buffer.dispatch(x, other if buffer.rank else handle)
        with raises(moeshmem.ArgumentError, "refused" if buffer.rank else "x has shape"):
            buffer.dispatch(x.float()[buffer.rank == 0 :], handle)
        same(buffer.dispatch(x.float(), handle)[0], rows.float())


def test_normal_mode_takes_the_most_experts(buffer):
    shape = dataclasses.replace(SHAPE, experts=4096 // buffer.group_size * buffer.group_size)
    x, ids, _ = make_tokens(shape, buffer.rank).to(buffer.device)
    rows, handle, copies = prefill(buffer, shape, x, ids)
    same(buffer.combine(rows, handle)[0], (x.float() * copies).bfloat16())
