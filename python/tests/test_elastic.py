"""DeepEP v2's interface."""

import dataclasses

import pytest
import torch

import moeshmem
from moeshmem import deep_ep
from workload import arrivals, expert, gathered, make_tokens, quantize, raises, same

SHAPE = moeshmem.Config(hidden=256, experts=24, top_k=5, max_tokens=16)


@pytest.fixture(scope="module")
def buffer(world):
    buffer = deep_ep.ElasticBuffer(world, num_max_tokens_per_rank=16, hidden=256)
    yield buffer
    buffer.destroy()


def dispatch(buffer, tokens, x=None, shape=SHAPE, **options):
    return buffer.dispatch(
        tokens.rows if x is None else x,
        tokens.ids,
        tokens.weights,
        num_experts=shape.experts,
        num_max_tokens_per_rank=shape.max_tokens,
        **options,
    )


def part_of(rank, rows):
    """Each rank's results have another scale, so that the order of a sum in FP32 shows."""
    return rows * 300.0**rank


def sums(tokens, pes, part, shape=SHAPE, start=0):
    """Adds `part(rank)` for each rank that has a token, at the last choice that the rank holds."""
    owners = (tokens.ids // (shape.experts // pes)).cpu()
    total = torch.zeros_like(tokens.rows, dtype=torch.float32) + start
    parts = [part(rank).float() for rank in range(pes)]
    for token, row in enumerate(owners.tolist()):
        for k, owner in enumerate(row):
            if owner >= 0 and owner not in row[k + 1 :]:
                total[token] += parts[owner][token]
    return total


def flat_step(buffer, tokens, shape=SHAPE):
    rows, _, _, handle, _ = dispatch(buffer, tokens, shape=shape, do_cpu_sync=False)
    return buffer.combine(part_of(buffer.rank_idx, rows), handle, use_fp32_output=True)[0]


def flat_sums(buffer, tokens, shape=SHAPE):
    return sums(tokens, buffer.num_ranks, lambda rank: part_of(rank, tokens.rows), shape)


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_flat(pe, buffer, tokens, waits, asynchronous):
    local = SHAPE.local_experts(pe.rank, pe.size)
    load = torch.full((len(local),), 7, dtype=torch.int32, device=pe.device)
    rows, ids, weights, handle, event = dispatch(
        buffer,
        tokens,
        cumulative_local_expert_recv_stats=load,
        expert_alignment=4,
        do_cpu_sync=waits,
        async_with_compute_stream=asynchronous,
    )
    event.current_stream_wait()
    # What was received is the caller's, and its handle outlasts other batches.
    others = make_tokens(SHAPE, pe.rank, seed=1).to(pe.device)
    dispatch(buffer, others)

    wanted, _ = gathered(SHAPE, pe)
    count, here = len(wanted.rows), torch.isin(wanted.ids, torch.tensor(local))
    assert len(rows) == handle.num_recv_tokens == (count if waits else 16 * pe.size)
    same(rows[:count], wanted.rows)
    same(ids[:count], torch.where(here, wanted.ids - local.start, -1))
    same(weights[:count], wanted.weights)
    assert (ids[count:] == -1).all()
    counts = torch.tensor([int((wanted.ids == number).sum()) for number in local])
    aligned = -(-counts // 4) * 4
    same(load, counts.int() + 7)
    assert handle.num_recv_tokens_per_expert_list == (aligned.tolist() if waits else [])
    same(handle.psum_num_recv_tokens_per_expert, aligned.cumsum(0).int())
    sources = [16 * source + indexes for source, _, indexes in arrivals(SHAPE, pe)]
    same(handle.recv_src_metadata[:count, 0], torch.cat(sources))
    ends = torch.tensor([len(each) for each in sources]).cumsum(0).int()
    same(handle.psum_num_recv_tokens_per_scaleup_rank, ends)

    biases = tokens.rows * 3, others.rows
    out, back, event = buffer.combine(
        part_of(pe.rank, rows), handle, weights, biases, async_with_compute_stream=asynchronous
    )
    event.current_stream_wait()
    start = biases[0].float() + biases[1].float()
    total = sums(tokens, pe.size, lambda rank: part_of(rank, tokens.rows), start=start)
    same(out, total.bfloat16())
    same(back, tokens.weights * (tokens.ids >= 0))


@pytest.mark.parametrize("waits", [True, False])
def test_expanded_and_again_by_handle(pe, buffer, tokens, waits):
    options = {"do_expand": True, "use_tma_aligned_col_major_sf": True}
    x = tuple(part.to(pe.device) for part in quantize(tokens.rows.cpu(), pe.fp8))
    (rows, scales), ids, weights, handle, _ = dispatch(
        buffer, tokens, x, expert_alignment=3, do_cpu_sync=waits, **options
    )
    plain, _, _, again, _ = buffer.dispatch(
        tokens.rows, handle=handle, do_zero_padding=True, **options
    )
    assert ids is None and again is handle and scales.stride() == (1, -(-len(rows) // 4) * 4)
    local, start = SHAPE.local_experts(pe.rank, pe.size), 0
    results = torch.full_like(plain, float("nan"))
    for at, number in enumerate(local):
        wanted, _ = gathered(SHAPE, pe, [number])
        end = start + len(wanted.rows)
        assert handle.psum_num_recv_tokens_per_expert[at] == end
        assert handle.num_unaligned_recv_tokens_per_expert[at] == len(wanted.rows)
        for got, part in zip((rows, scales), quantize(wanted.rows, pe.fp8), strict=True):
            same(got[start:end].contiguous(), part)
        same(weights[start:end], wanted.weights[wanted.ids == number])
        results[start:end] = expert(plain[start:end], torch.tensor(number, device=pe.device))
        start = -(-end // 3) * 3
        assert not plain[end:start].any()
    assert not waits or len(rows) == start

    def part(rank):
        total = torch.zeros_like(tokens.rows, dtype=torch.float32)
        for ids in tokens.ids.T:
            total += expert(tokens.rows, ids).float() * (ids // len(local) == rank)[:, None]
        return total.bfloat16()

    out, back, _ = buffer.combine(results, handle, weights, use_fp32_output=True)
    same(out, sums(tokens, pe.size, part))
    same(back, tokens.weights * (tokens.ids >= 0))


def test_an_expanded_combine_that_may_round_only_once_is_exact_or_refused(world):
    sizes = {"num_max_tokens_per_rank": 16, "hidden": 256, "device": "cpu"}
    buffer = deep_ep.ElasticBuffer(world, **sizes, allow_multiple_reduction=False)
    tokens = make_tokens(SHAPE, world.rank())
    rows, _, _, handle, _ = dispatch(buffer, tokens, do_expand=True)
    with raises(moeshmem.UnsupportedError, "allow_multiple_reduction is off.*turn it on"):
        buffer.combine(rows, handle)
    same(flat_step(buffer, tokens), flat_sums(buffer, tokens))

    one_each = dataclasses.replace(SHAPE, experts=world.size(), top_k=world.size())
    tokens = make_tokens(one_each, world.rank())
    rows, _, _, handle, _ = dispatch(buffer, tokens, shape=one_each, do_expand=True)
    out, _, _ = buffer.combine(part_of(world.rank(), rows), handle, use_fp32_output=True)
    same(out, flat_sums(buffer, tokens, one_each))
    buffer.destroy()


def test_shapes_change_from_call_to_call_with_no_set_up(pe, buffer, monkeypatch):
    monkeypatch.delattr(moeshmem.Exchange, "__init__")
    for seed, (hidden, experts, top_k, most) in enumerate(
        [(256, 24, 5, 16), (64, 48, 2, 60), (512, 24, 9, 7), (8, 72, 32, 1), (256, 24, 5, 16)]
    ):
        shape = moeshmem.Config(hidden=hidden, experts=experts, top_k=top_k, max_tokens=most)
        count = 0 if seed % 2 and pe.rank else None
        tokens = make_tokens(shape, pe.rank, seed, count).to(pe.device)
        same(flat_step(buffer, tokens, shape), flat_sums(buffer, tokens, shape))


def test_a_shapes_first_call_may_be_captured(pe, gpu, buffer):
    shape = dataclasses.replace(SHAPE, hidden=136, top_k=4)
    tokens, graph = make_tokens(shape, pe.rank).to(pe.device), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = flat_step(buffer, tokens, shape)
    for seed in 1, 2:
        for tensor, fresh in zip(tokens, make_tokens(shape, pe.rank, seed), strict=True):
            tensor.copy_(fresh)
        graph.replay()
        same(out, flat_sums(buffer, tokens, shape))
        others = make_tokens(SHAPE, pe.rank, seed).to(pe.device)
        same(flat_step(buffer, others), flat_sums(buffer, others))


def test_deferred_epilogues_and_a_resize(pe, world, tokens):
    hint = deep_ep.EPBuffer.get_buffer_size_hint(world, 16, 256)
    buffer, later = deep_ep.EPBuffer(world, hint), {"async_with_compute_stream": True}
    batches = tokens, make_tokens(SHAPE, pe.rank, seed=1).to(pe.device)
    events = [dispatch(buffer, each, defer_epilogue=True, **later) for each in batches]
    for each, event in zip(batches, events, strict=True):
        rows, _, _, handle = event.wait()
        assert handle.topk_idx is each.ids
        out, _ = buffer.combine(
            part_of(pe.rank, rows), handle, defer_epilogue=True, use_fp32_output=True, **later
        ).wait()
        same(out, flat_sums(buffer, each))

    wide = dataclasses.replace(SHAPE, hidden=8192, max_tokens=hint // 8192)
    wide_tokens = make_tokens(wide, pe.rank, count=3).to(pe.device)
    with raises(moeshmem.HeapFullError, rf"{hint} bytes hold \d+ tokens.* larger num_bytes"):
        dispatch(buffer, wide_tokens, shape=wide)
    buffer.resize(buffer.get_buffer_size_hint(world, wide.max_tokens, 8192))
    same(flat_step(buffer, wide_tokens, wide), flat_sums(buffer, wide_tokens, wide))
    with raises(moeshmem.ArgumentError, "before a resize"):
        buffer.combine(rows, handle)
    buffer.destroy()


@pytest.fixture(scope="module")
def on_cpu(world):
    """On a GPU the peers of a rank that refuses would trap."""
    buffer = deep_ep.ElasticBuffer(world, num_max_tokens_per_rank=16, hidden=256, device="cpu")
    yield buffer
    buffer.destroy()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x": torch.zeros(16, 4)[:, :3]}, "12 bytes in a row"),
        ({"x": (torch.zeros(16, 4), torch.zeros(16, 4).half())}, "view them as int32"),
        ({"shape": dataclasses.replace(SHAPE, max_tokens=15)}, "x has 16 tokens"),
        ({"shape": dataclasses.replace(SHAPE, experts=0)}, "num_experts is 0"),
        ({"expert_alignment": 0}, "expert_alignment is 0"),
        ({"do_zero_padding": True}, "set do_expand too"),
        ({"defer_epilogue": True}, "set async_with_compute_stream too"),
        ({"previous_event": 1}, "previous_event is 1"),
        ({"handle": ()}, "handle"),
        ({"lb_plan": 1}, "lb_plan"),
    ],
)
def test_one_ranks_refusal_fails_the_batch_everywhere(on_cpu, options, words):
    tokens = make_tokens(SHAPE, on_cpu.rank_idx)
    with raises(moeshmem.Error, "PE 0" if on_cpu.rank_idx else words):
        dispatch(on_cpu, tokens, **({} if on_cpu.rank_idx else options))
    same(flat_step(on_cpu, tokens), flat_sums(on_cpu, tokens))


@pytest.mark.parametrize("name", ["rows", "ids", "weights"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda tensor: tensor[:3],
        lambda tensor: tensor[:, :3],
        lambda tensor: tensor.to("meta"),
        lambda tensor: tensor.to_sparse(),
        lambda tensor: tensor.numel(),
        lambda tensor: tensor.to(torch.int8)[:, :5],
    ],
)
def test_a_good_call_lets_no_bad_one_of_its_kind_through(on_cpu, name, spoil):
    tokens = make_tokens(SHAPE, on_cpu.rank_idx)
    dispatch(on_cpu, tokens)
    with raises(moeshmem.ArgumentError, "^(x|topk_idx|topk_weights) "):
        dispatch(on_cpu, tokens._replace(**{name: spoil(getattr(tokens, name))}))


def test_calls_of_one_kind_share_no_memory(pe, buffer, monkeypatch):
    monkeypatch.setattr(deep_ep.elastic, "_MOST_PLANS", 2)
    batches = [
        make_tokens(SHAPE, pe.rank, seed, count).to(pe.device)
        for seed, count in enumerate((7, 7, 1, 0, 7))
    ]
    batches[1] = batches[1]._replace(ids=batches[1].ids.T.contiguous().T)
    sent = [dispatch(buffer, each, do_cpu_sync=False) for each in batches]
    assert len(buffer._plans) <= 2
    for each, (rows, _, _, handle, _) in zip(batches, sent, strict=True):
        same(handle.topk_idx, each.ids.long().contiguous())
        out, _, _ = buffer.combine(part_of(pe.rank, rows), handle, use_fp32_output=True)
        same(out, flat_sums(buffer, each))


def test_ranks_that_disagree_all_get_an_error(on_cpu, several):
    rank, tokens = on_cpu.rank_idx, make_tokens(SHAPE, on_cpu.rank_idx)
    narrow = dataclasses.replace(SHAPE, top_k=5 if rank else 2)
    with raises(moeshmem.MismatchError, f"top-{narrow.top_k} of 24 experts"):
        dispatch(on_cpu, make_tokens(narrow, rank))
    with raises(moeshmem.MismatchError, "tag"):
        dispatch(on_cpu, tokens, tokens.rows if rank else tokens.rows.half())
    rows, _, _, handle, _ = dispatch(on_cpu, tokens, an_option_that_is_off=0)
    # The first time, the ranks whose width is that of the dispatch learn only that PE 0 declined.
    for error, told in (moeshmem.BatchFailedError, "PE 0"), (moeshmem.ArgumentError, "shape"):
        with raises(error, told) if rank else raises(moeshmem.ArgumentError, "shape"):
            on_cpu.combine(rows if rank else rows[:, :128], handle)
    with raises(moeshmem.ArgumentError, "refused" if rank else "x is torch.float32"):
        on_cpu.combine(rows if rank else rows.float(), handle)
    same(flat_step(on_cpu, tokens), flat_sums(on_cpu, tokens))


def test_handles_and_weights_of_other_batches_are_never_taken(on_cpu, several):
    rank = on_cpu.rank_idx
    batches = [make_tokens(SHAPE, rank, seed) for seed in range(2)]
    sent = [dispatch(on_cpu, tokens, do_handle_copy=False) for tokens in batches]
    with raises(moeshmem.ArgumentError, "differ in their batch"):
        on_cpu.dispatch(batches[0].rows, handle=sent[min(rank, 1)][3])
    rows, _, weights, handle, _ = sent[0]
    batches[0].ids.copy_(batches[1].ids)
    same(on_cpu.dispatch(batches[0].rows, handle=handle)[0], rows)
    on_cpu.combine(rows, handle, weights)
    if rank:
        on_cpu.combine(rows, handle)
    else:
        with raises(moeshmem.MismatchError, "without weights"):
            on_cpu.combine(rows, handle, weights)
