import dataclasses
import subprocess
import sys

import pytest
import torch

import moeshmem
from buffers import local_results, open_buffer
from moeshmem import deep_ep
from workload import (
    arrivals,
    exponents,
    gathered,
    layer,
    make_tokens,
    poison,
    quantize,
    raises,
    same,
)

SHAPE = moeshmem.Config(hidden=512, experts=24, top_k=3, max_tokens=32)


@pytest.fixture(scope="module", params=["one round", "several rounds"])
def normal(request, pe, world):
    tokens = 64 if request.param == "one round" else 4
    config = deep_ep.Config(num_sms=2, num_max_nvl_chunked_recv_tokens=tokens)
    with open_buffer(world, config.get_nvl_buffer_size_hint(1024, pe.size)) as buffer:
        yield buffer


@pytest.fixture(scope="module")
def quick(pe, world):
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(32, SHAPE.hidden, pe.size, SHAPE.experts)
    with open_buffer(world, 0, hint, low_latency_mode=True) as buffer:
        yield buffer


def dispatch(buffer, x, tokens, **options):
    for_ranks, _, for_experts, mask, _ = buffer.get_dispatch_layout(tokens.ids, SHAPE.experts)
    arguments = {"topk_idx": tokens.ids, "topk_weights": tokens.weights, **options}
    *received, event = buffer.dispatch(x, None, for_ranks, None, mask, for_experts, **arguments)
    event.current_stream_wait()
    return received


def ranks_of(ids, pes):
    return (ids[..., None] // (SHAPE.experts // pes) == torch.arange(pes, device=ids.device)).any(1)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_normal_dispatch_and_combine(pe, normal, asynchronous, tokens):
    rows, ids, weights, counts, handle = dispatch(
        normal, tokens.rows, tokens, expert_alignment=4, async_finish=asynchronous
    )
    # What was received is the caller's, and its handle outlasts other batches.
    others = make_tokens(SHAPE, pe.rank, seed=1).to(pe.device)
    dispatch(normal, others.rows, others)

    wanted, indexes = gathered(SHAPE, pe)
    local = SHAPE.local_experts(pe.rank, pe.size)
    here = torch.isin(wanted.ids, torch.tensor(local))
    same(rows, wanted.rows)
    same(ids, torch.where(here, wanted.ids - local.start, -1))
    same(weights, wanted.weights * here)
    assert counts == [-(-int((wanted.ids == number).sum()) // 4) * 4 for number in local]
    sizes = torch.tensor([len(part) for _, _, part in arrivals(SHAPE, pe)])
    same(handle[0][:, pe.rank], sizes.cumsum(0).int())
    same(handle[3], indexes)
    same(handle[4], ranks_of(tokens.ids, pe.size))

    factors = handle[4] * torch.arange(1, pe.size + 1, device=pe.device)
    total = sum((tokens.rows * factor[:, None]).float() for factor in factors.T).bfloat16()
    for bias in None, (tokens.rows, others.rows):
        out, sums, event = normal.combine(
            rows * (pe.rank + 1), handle, weights, bias, async_finish=asynchronous
        )
        event.current_stream_wait()
        same(out, total + tokens.rows + others.rows if bias else total)
        same(sums, tokens.weights * (tokens.ids >= 0))


def test_normal_fp8_without_ids_and_again_by_handle(pe, normal, tokens):
    rows, scales = quantize(tokens.rows.cpu(), pe.fp8)
    x = (rows.to(pe.device), scales.to(pe.device).T.contiguous().T)
    got, ids, weights, _, handle = dispatch(normal, x, tokens, topk_idx=None, topk_weights=None)
    wanted, _ = gathered(SHAPE, pe)
    for part, wanted_part in zip(got, quantize(wanted.rows, pe.fp8), strict=True):
        same(part, wanted_part)
    assert ids is weights is None
    # Two more shapes, so that the handle's own exchange has been closed by its combine.
    for width in 128, 256:
        same(normal.dispatch(tokens.rows[:, :width], handle)[0], wanted.rows[:, :width])
    out, _, _ = normal.combine(torch.ones_like(wanted.rows, device=pe.device), handle)
    same(out, handle[4].sum(1, keepdim=True).expand_as(out).bfloat16())


def test_normal_with_ranks_that_send_or_receive_nothing(pe, normal):
    tokens = make_tokens(SHAPE, pe.rank, count=0 if pe.rank else 20).to(pe.device)
    tokens.ids.fill_(-1)[:, 0] = 0
    rows, _, _, _, handle = dispatch(normal, tokens.rows, tokens)
    same(rows, tokens.rows)
    same(normal.combine(rows, handle)[0], tokens.rows)


def test_normal_with_a_bound_on_rows(pe, world, tokens):
    worst = 32 * pe.size + 5
    with open_buffer(world, 1 << 23) as buffer:

        def step():
            rows, ids, _, counts, handle = dispatch(
                buffer, tokens.rows, tokens, num_worst_tokens=worst
            )
            return rows, ids, counts, buffer.combine(rows, handle)[0]

        rows, ids, counts, out = step()
        if pe.device.type == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                rows, ids, counts, out = step()
            graph.replay()
        wanted, _ = gathered(SHAPE, pe)
        assert counts == [] and len(rows) == worst and (ids[len(wanted.rows) :] == -1).all()
        same(rows[: len(wanted.rows)], wanted.rows)
        copies = ranks_of(tokens.ids, pe.size).sum(1, keepdim=True)
        same(out, (tokens.rows.float() * copies).bfloat16())


@pytest.mark.parametrize("per_machine", [0, 4])
def test_deep_eps_default_buffer_holds_its_default_batch_in_one_round(per_machine):
    room = deep_ep._shapes.room_as(deep_ep.config.NVL_HIDDEN, 4096, 7168)
    assert room.heap_bytes(8, per_machine=per_machine) <= 2 * 10**9


def test_options_that_change_nothing_are_accepted(pe, world, tokens):
    with open_buffer(world, 1 << 22, use_fabric=True, enable_shrink=False) as buffer:
        rows = dispatch(buffer, tokens.rows, tokens, overlap=False, src_signal_expect_value=0)[0]
        same(rows, gathered(SHAPE, pe)[0].rows)


def test_a_handle_may_be_stored_as_its_tensors(pe, normal, tokens):
    rows, *_, handle = dispatch(normal, tokens.rows, tokens)
    stored = [tensor.clone() for tensor in handle]
    copies = ranks_of(tokens.ids, pe.size).sum(1, keepdim=True)
    same(normal.combine(rows, tuple(stored))[0], (tokens.rows.float() * copies).bfloat16())
    # Rows of FP32 need shorter rounds than the handle's.
    same(normal.dispatch(tokens.rows.float(), tuple(stored))[0], rows.float())


@pytest.mark.parametrize(("count", "waits"), [(40, 1), (300, 3)])
def test_many_rounds_seldom_wait_for_the_host(pe, world, monkeypatch, count, waits):
    shape = dataclasses.replace(SHAPE, hidden=1024, max_tokens=count)
    room = deep_ep._shapes.room(2, 1024)
    with open_buffer(world, deep_ep._shapes.bytes_on(pe, room), device=pe.device) as buffer:
        tokens, reads, real = make_tokens(shape, pe.rank).to(pe.device), [], torch.Tensor.cpu
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "cpu", lambda tensor: reads.append(1) or real(tensor))
            rows, *_, handle = dispatch(buffer, (tokens.rows, tokens.rows[:, :3]), tokens)
        wanted, indexes = gathered(shape, pe)
        assert len(reads) == waits and len(handle[1]) == count // 2
        same(rows[0], wanted.rows)
        same(rows[1], wanted.rows[:, :3])
        same(handle[3], indexes)


def test_one_ranks_bad_argument_fails_the_batch_everywhere(pe, normal, tokens):
    if pe.rank == 0:
        with raises(moeshmem.ArgumentError, "topk_weights is torch.float64"):
            dispatch(normal, tokens.rows, tokens, topk_weights=tokens.weights.double())
    else:
        with raises(moeshmem.BatchFailedError, "PE 0"):
            dispatch(normal, tokens.rows, tokens)
    same(dispatch(normal, tokens.rows, tokens)[0], gathered(SHAPE, pe)[0].rows)


def low_latency(buffer, tokens, **options):
    return buffer.low_latency_dispatch(tokens.rows, tokens.ids, 32, SHAPE.experts, **options)


@pytest.mark.parametrize(
    "rounded", [{}, {"round_scale": True}, {"round_scale": True, "use_ue8m0": True}]
)
def test_low_latency_fp8(pe, quick, rounded, tokens):
    local = SHAPE.local_experts(pe.rank, pe.size)
    stats = torch.full((len(local),), 7, dtype=torch.int32, device=pe.device)
    (rows, scales), counts, handle, event, _ = low_latency(
        quick, tokens, cumulative_local_expert_recv_stats=stats, async_finish=True, **rounded
    )
    event.current_stream_wait()
    most, words = 32 * pe.size, 1 if "use_ue8m0" in rounded else 4
    assert rows.shape == (len(local), most, 512) and rows.is_contiguous()
    assert scales.shape == (len(local), most, words) and scales.stride() == (most * words, 1, most)
    same(stats, counts + 7)
    assert tuple(handle)[2:] == (32, 512, 24)
    for at, number in enumerate(local):
        wanted, indexes = gathered(SHAPE, pe, [number])
        wanted_rows, wanted_scales = quantize(wanted.rows, pe.fp8, bool(rounded))
        assert counts[at] == len(indexes)
        same(rows[at, : len(indexes)], wanted_rows)
        same(scales[at, : len(indexes)], exponents(wanted_scales) if words == 1 else wanted_scales)
        same(handle[0][at, : len(indexes)], indexes)
        sizes = torch.tensor([len(part) for _, _, part in arrivals(SHAPE, pe, [number])])
        same(handle[1][at], (sizes.cumsum(0) - sizes) * 2**32 + sizes)


def test_low_latency_micro_batches_overlap(pe, quick):
    for seed in range(0, 6, 2):
        pair = [make_tokens(SHAPE, pe.rank, seed + half).to(pe.device) for half in range(2)]
        sent = [low_latency(quick, tokens, use_fp8=False, return_recv_hook=True) for tokens in pair]
        combines = []
        for (rows, _, handle, _, hook), tokens in zip(sent, pair, strict=True):
            hook()
            options = {"return_recv_hook": True, "out": poison(tokens.rows)}
            results = local_results(quick, rows)
            combines.append(quick.low_latency_combine(results, *tokens[1:], handle, **options))
        for (out, _, hook), tokens in zip(combines, pair, strict=True):
            hook()
            same(out, layer(tokens))


def test_low_latency_combines_again_in_place_and_with_dropped_choices(pe, quick, tokens):
    rows, _, handle, _, _ = low_latency(quick, tokens, use_fp8=False)
    results = local_results(quick, rows)
    same(quick.low_latency_combine(results, *tokens[1:], handle)[0], layer(tokens))
    quick.get_next_low_latency_combine_buffer(handle).copy_(-results)
    fewer = tokens._replace(ids=tokens.ids.masked_fill(tokens.ids % 2 == 0, -1))
    same(quick.low_latency_combine(results, *fewer[1:], handle, zero_copy=True)[0], -layer(fewer))


@pytest.mark.parametrize("in_place", [False, True])
def test_low_latency_skips_dropped_choices_whatever_their_results(pe, quick, in_place, tokens):
    rows, _, handle, _, _ = low_latency(quick, tokens, use_fp8=False)
    results = local_results(quick, rows)
    results[pe.rank * len(rows) % 2 :: 2] = torch.nan
    ids = tokens.ids if in_place else tokens.ids.int()
    ids[ids % 2 == 0] = -1
    out, _, _ = quick.low_latency_combine(results, ids, tokens.weights, handle)
    same(out, layer(tokens._replace(ids=ids)))


def test_low_latency_refuses_a_changed_choice_and_goes_on(world):
    with open_buffer(world, 0, 1 << 25, True, device="cpu") as buffer:
        tokens = make_tokens(SHAPE, buffer.rank)

        def step(ids):
            rows, _, handle, _, _ = low_latency(buffer, tokens, use_fp8=False)
            results = local_results(buffer, rows)
            same(buffer.low_latency_combine(results, ids, tokens.weights, handle)[0], layer(tokens))

        if buffer.rank == 0:
            with raises(moeshmem.ArgumentError, "keep each id"):
                step(tokens.ids.flip(1))
        else:
            step(tokens.ids)
        step(tokens.ids)


def test_low_latency_graphs_mix_with_eager_calls_on_other_ranks(pe, quick, gpu, tokens):

    def step():
        rows, _, handle, _, hook = low_latency(quick, tokens, use_fp8=False, return_recv_hook=True)
        hook()
        out, event, _ = quick.low_latency_combine(
            local_results(quick, rows), *tokens[1:], handle, async_finish=True
        )
        event.current_stream_wait()
        return out

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = step()
    for seed in range(20):
        for old, new in zip(tokens, make_tokens(SHAPE, pe.rank, seed), strict=True):
            old.copy_(new)
        graph.replay() if (seed + pe.rank) % 3 else out.copy_(step())
        same(out, layer(tokens))


def test_what_is_missing_is_refused_by_name(pe, world, quick, tokens):
    for name, call in {
        "get_local_buffer_tensor": lambda: quick.get_local_buffer_tensor(torch.int8),
        "use_mxfp4": lambda: low_latency(quick, tokens, use_mxfp4=True),
        "wait_recv_cost": lambda: low_latency(
            quick, tokens, dispatch_wait_recv_cost_stats=tokens.ids
        ),
        "use_logfmt": lambda: quick.low_latency_combine(*tokens, None, use_logfmt=True),
        "use_int8": lambda: quick.low_latency_combine(*tokens, None, use_int8=True),
    }.items():
        with raises(moeshmem.UnsupportedError, name):
            call()
    with raises(moeshmem.HeapFullError, "num_rdma_bytes"):
        quick.low_latency_dispatch(tokens.rows, tokens.ids, 1024, SHAPE.experts)
    with raises(moeshmem.HeapFullError, "num_nvl_bytes is 0"):
        dispatch(quick, tokens.rows, tokens)


def test_the_name_is_taken_only_on_request(tmp_path):
    (tmp_path / "deep_ep.py").write_text("Buffer = 'real'")
    script = f"""
import runpy, sys
import moeshmem.deep_ep as ours

runpy.run_module("moeshmem.deep_ep")
sys.path.insert(0, {str(tmp_path)!r})
import deep_ep
assert sys.modules.pop("deep_ep").Buffer == "real"

sys.path.insert(0, str(ours._install.ALIAS_FOLDER))
import deep_ep
from deep_ep.utils import EventOverlap
assert deep_ep is ours and EventOverlap is ours.EventOverlap
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip().endswith("alias")
