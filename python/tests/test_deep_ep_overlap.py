"""Single-batch overlap, with the keywords, streams and hooks that SGLang uses."""

import pytest
import torch
import torch.distributed as dist

import moeshmem
from buffers import decode_step, local_results, open_buffer
from late_experts import HALVES, late_experts, pause, second_stream
from moeshmem import deep_ep
from workload import layer, make_tokens, poison, raises, same

SHAPE = moeshmem.Config(hidden=256, experts=24, top_k=8, max_tokens=24)


def low_latency_buffer(world, **options):
    sizes = SHAPE.max_tokens, SHAPE.hidden, world.size(), SHAPE.experts
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(*sizes)
    return open_buffer(world, 0, hint, True, **options)


@pytest.fixture(scope="module")
def buffer(world):
    with low_latency_buffer(world) as buffer:
        yield buffer


def dispatch(buffer, tokens, **options):
    sizes = SHAPE.max_tokens, SHAPE.experts
    return buffer.low_latency_dispatch(*tokens[:2], *sizes, use_fp8=False, **options)


def step(buffer, tokens, block_m, finish="hook", zero_copy=False):
    """Without `block_m` it uses the form that has a counter for each expert."""
    rows, counts, handle, _, _ = dispatch(buffer, tokens)
    used = torch.arange(rows.size(1), device=rows.device) < counts[:, None]
    own = buffer.get_next_low_latency_combine_buffer(handle) if zero_copy else None
    right, out = local_results(buffer, rows), poison(tokens.rows)
    # SGLang has counters for the least block_m that the GEMM could choose.
    late = late_experts(right, used, block_m or rows.size(1), own, spare=7 if block_m else 0)
    with late as (results, done, start):
        form = {"src_signals": done.view(torch.uint32), "src_signal_expect_value": HALVES}
        if block_m:
            form = {"comp_signal": done, "block_m": block_m, "threshold": HALVES}
            form |= {"packed_recv_count": counts, "num_sms": 3}
        with second_stream(start) as stream:
            _, event, hook = buffer.low_latency_combine(
                x=results,
                topk_idx=tokens.ids,
                topk_weights=tokens.weights,
                handle=handle,
                zero_copy=zero_copy,
                async_finish=finish == "event",
                return_recv_hook=finish == "hook",
                out=out,
                overlap=True,
                **form,
            )
        if stream:
            stream.wait_stream(torch.cuda.current_stream())
        hook() if hook else event.current_stream_wait()
        if stream:
            torch.cuda.current_stream().wait_stream(stream)
    return out


@pytest.mark.parametrize(
    ("block_m", "finish", "zero_copy"),
    [
        (10, "hook", False),
        (64, "hook", False),
        (None, "hook", False),
        (10, "hook", True),
        (None, "hook", True),
        (10, "event", False),
        (None, "call", False),
    ],
)
def test_late_results_give_the_plain_combines_bits(buffer, block_m, finish, zero_copy):
    # The last rank has no tokens in the second step, and its experts have none in the third.
    for seed in range(3):
        idle = seed == 1 and buffer.rank == buffer.group_size - 1
        tokens = make_tokens(SHAPE, buffer.rank, seed, 0 if idle else None).to(buffer.device)
        if seed == 2:
            tokens.ids[tokens.ids >= SHAPE.experts - SHAPE.experts // buffer.group_size] = -1
        out = step(buffer, tokens, block_m, finish, zero_copy)
        same(out, layer(tokens))
        same(out, decode_step(buffer, SHAPE, tokens))


def test_with_a_mask(world, tokens):
    with low_latency_buffer(world, enable_shrink=True) as buffer:
        same(step(buffer, tokens, 16), layer(tokens))


@pytest.mark.parametrize("block_m", [16, None])
def test_in_a_graph(buffer, gpu, tokens, block_m):
    step(buffer, tokens, block_m)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = step(buffer, tokens, block_m)
    for seed in range(5):
        for old, new in zip(tokens, make_tokens(SHAPE, buffer.rank, seed), strict=True):
            old.copy_(new)
        graph.replay()
        same(out, layer(tokens))


def test_a_hook_follows_its_send_on_another_stream(buffer, gpu, tokens):
    def late_send(call, *arguments, **options):
        with second_stream(torch.cuda.current_stream().record_event()):
            pause(buffer.device, times=50)
            *returned, hook = call(*arguments, return_recv_hook=True, **options)
        hook()
        return returned

    rows, _, handle, _ = late_send(dispatch, buffer, tokens)
    results, out = local_results(buffer, rows), poison(tokens.rows)
    late_send(buffer.low_latency_combine, results, *tokens[1:], handle, out=out)
    same(out, layer(tokens))


def test_without_overlap_the_keywords_have_no_effect(buffer, tokens):
    for form in (
        {"src_signals": None, "src_signal_expect_value": 0},
        {"comp_signal": None, "block_m": 64, "threshold": 28, "num_sms": 3},
    ):
        rows, counts, handle, _, _ = dispatch(buffer, tokens)
        arguments = local_results(buffer, rows), *tokens[1:], handle
        out, _, _ = buffer.low_latency_combine(*arguments, packed_recv_count=counts, **form)
        same(out, layer(tokens))


def test_a_gemm_that_never_signals(world, monkeypatch):
    """On a GPU this would trap, so test_tiles.py has that case."""
    monkeypatch.setenv("MOESHMEM_TIMEOUT", "3s")
    tokens = make_tokens(SHAPE, world.rank())
    dist.barrier()
    with low_latency_buffer(world, device="cpu") as buffer:
        rows, counts, handle, _, _ = dispatch(buffer, tokens)
        form = {"src_signals": torch.zeros_like(counts), "src_signal_expect_value": 1}
        with raises(moeshmem.Error, r"on PE \d, the experts did not signal .* row \d+"):
            buffer.low_latency_combine(rows, *tokens[1:], handle, overlap=True, **form)


@pytest.fixture(scope="module")
def raising(world):
    """A refusal would fail the peers' streams on a GPU."""
    with low_latency_buffer(world, device="cpu") as buffer:
        yield buffer


def by_expert(signals, value=1):
    return {"comp_signal": None, "src_signals": signals, "src_signal_expect_value": value}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x, done: {"comp_signal": None}, "overlap is set.* comp_signal or src_signals"),
        (lambda x, done: {"src_signals": done}, "both given"),
        (lambda x, done: {"comp_signal": done.long()}, "comp_signal is torch.int64"),
        (lambda x, done: {"comp_signal": done[1:]}, r"comp_signal has \d+ counters.* block_m=1024"),
        (lambda x, done: {"block_m": 8}, r"comp_signal has \d+ counters.* block_m=8"),
        (lambda x, done: {"block_m": 0}, "block_m is 0"),
        (lambda x, done: {"threshold": 0}, "threshold is 0"),
        (lambda x, done: {"threshold": 1 << 31}, "threshold is 2147483648"),
        (lambda x, done: {"num_sms": -1}, "num_sms is -1"),
        (lambda x, done: {"packed_recv_count": done[1:]}, "packed_recv_count has shape"),
        (lambda x, done: {"x": x.mT.contiguous().mT}, "x has strides"),
        (lambda x, done: by_expert(done[1:]), "src_signals has shape"),
        (lambda x, done: by_expert(done.to("meta")), "src_signals is on meta"),
        (lambda x, done: by_expert(done, 0), "src_signal_expect_value is 0"),
        (lambda x, done: by_expert(done, "1"), "src_signal_expect_value is '1'"),
    ],
)
def test_one_ranks_bad_keyword_fails_the_batch(raising, change, words):
    tokens, bad = make_tokens(SHAPE, raising.rank), raising.rank == 0
    rows, counts, handle, _, _ = dispatch(raising, tokens)
    done = torch.ones_like(counts)
    arguments = {"x": rows, "topk_idx": tokens.ids, "topk_weights": tokens.weights}
    arguments |= {"overlap": True, "comp_signal": done, "block_m": 1024, "threshold": 1}
    with raises(moeshmem.ArgumentError, words) if bad else raises(moeshmem.Error, "PE 0"):
        raising.low_latency_combine(
            handle=handle, **arguments | (change(rows, done) if bad else {})
        )
    same(decode_step(raising, SHAPE, tokens), layer(tokens))
