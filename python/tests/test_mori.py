"""MoRI's interface, called as vLLM and SGLang call it."""

import dataclasses

import pytest
import torch
import torch.distributed as dist

import moeshmem
from moeshmem.mori import ops, shmem
from workload import arrivals, gathered, make_tokens, raises, same

Kernel = ops.EpDispatchCombineKernelType
HIDDEN, LOCAL, TOP_K, MOST = 256, 3, 3, 16


@pytest.fixture(scope="module")
def registered(world):
    torch._C._distributed_c10d._register_process_group("mori", dist.new_group(backend="gloo"))


@pytest.fixture
def job(registered):
    shmem.shmem_torch_process_group_init("mori")
    yield
    shmem.shmem_finalize()


@pytest.fixture
def cpu_job(registered, monkeypatch):
    """On a GPU a failed batch fails the stream, and on the CPU it raises."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    shmem.shmem_torch_process_group_init("mori")
    yield
    shmem.shmem_finalize()


@pytest.fixture
def shape(pe):
    return moeshmem.Config(hidden=HIDDEN, experts=LOCAL * pe.size, top_k=TOP_K, max_tokens=MOST)


def open_op(**changes):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    config = ops.EpDispatchCombineConfig(
        torch.bfloat16, rank, ranks, HIDDEN, 0, 0, 2, MOST, LOCAL, TOP_K
    )
    return ops.EpDispatchCombineOp(dataclasses.replace(config, **changes))


def experts(rows, weights, ids, rank):
    """A rank's share of each row, where expert e multiplies by e + 1."""
    factors = (weights * (ids + 1) * (ids // LOCAL == rank)).double().sum(1, keepdim=True)
    return (rows.double() * factors).float().bfloat16()


def layer(tokens):
    total = torch.zeros_like(tokens.rows, dtype=torch.float32)
    for rank in range(dist.get_world_size()):
        total += experts(tokens.rows, tokens.weights, tokens.ids, rank)
    return total.bfloat16()


def step(op, tokens):
    ids = tokens.ids.int()
    rows, weights, _, their_ids, _ = op.dispatch(tokens.rows, tokens.weights, None, ids)
    out, _ = op.combine(experts(rows, weights, their_ids, dist.get_rank()), None, ids)
    return out[: len(ids)]


def step_in_halves(op, tokens):
    ids = tokens.ids.int()
    rows, weights, _, their_ids, _ = op.dispatch_send(tokens.rows, tokens.weights, None, ids)
    op.dispatch_recv()
    out, _ = op.combine_send(experts(rows, weights, their_ids, dist.get_rank()), None, ids)
    op.combine_recv()
    return out[: len(ids)]


@pytest.mark.parametrize("kernel", [Kernel.IntraNode, Kernel.AsyncLL])
def test_a_layer_gives_the_plain_sums(job, pe, shape, kernel):
    op = open_op(kernel_type=kernel)
    for seed, count in enumerate([None, MOST, 0, pe.rank % 2 * 5, None, 1]):
        tokens = make_tokens(shape, pe.rank, seed, count)
        with torch.inference_mode(seed == 0):
            out = (step_in_halves if seed % 2 else step)(op, tokens.to(pe.device))
        same(out, layer(tokens))
        out.fill_(float("nan"))


@pytest.mark.parametrize(
    ("dtype", "width", "scale_dtype", "scale_dim"),
    [
        (torch.float8_e4m3fn, HIDDEN, torch.float32, HIDDEN // 128),
        (torch.float8_e4m3fnuz, HIDDEN, torch.float32, 1),
        (torch.float4_e2m1fn_x2, HIDDEN // 2, torch.float8_e8m0fnu, HIDDEN // 32),
    ],
)
def test_quantised_rows_arrive_as_they_are(job, pe, shape, dtype, width, scale_dtype, scale_dim):
    def payload(rank, seed):
        random = torch.Generator().manual_seed(1000 * seed + rank)
        sizes = width, scale_dim * scale_dtype.itemsize
        count = len(make_tokens(shape, rank).rows)
        return [torch.randint(256, (count, n), generator=random).byte() for n in sizes]

    op = open_op(scale_dim=scale_dim, scale_type_size=scale_dtype.itemsize, data_type=dtype)
    for seed in range(2):
        tokens = make_tokens(shape, pe.rank, seed).to(pe.device)
        rows, scales = (part.to(pe.device) for part in payload(pe.rank, seed))
        got = op.dispatch(rows.view(dtype), tokens.weights, scales.view(scale_dtype), tokens.ids)
        rows, weights, scales, ids, total = got
        wanted, _ = gathered(shape, pe, seed=seed)
        used = len(wanted.ids)
        same(total, torch.tensor([used], dtype=torch.int32))
        same(ids[:used], wanted.ids.int())
        same(weights[:used], wanted.weights)
        assert (ids[used:] == -1).all()
        assert (rows.dtype, scales.dtype) == (dtype, scale_dtype)
        assert rows.shape == (op.max_num_tokens_to_recv(), width)
        assert all(tensor.is_contiguous() for tensor in got)
        for part, tensor in enumerate([rows, scales]):
            sent = [payload(pe_, seed)[part][at] for pe_, _, at in arrivals(shape, pe, seed=seed)]
            same(tensor.view(torch.uint8)[:used], torch.cat(sent))


def test_an_op_for_fp8_also_takes_rows_that_are_not_yet_quantised(job, pe, shape):
    op = open_op(data_type=torch.float8_e4m3fn, scale_dim=2, scale_type_size=4)
    tokens = make_tokens(shape, pe.rank)
    same(step(op, tokens.to(pe.device)), layer(tokens))


def test_experts_are_counted_when_either_half_asks(job, pe, shape):
    op = open_op(kernel_type=Kernel.AsyncLL)
    for seed in range(3):
        rows, ids, weights = make_tokens(shape, pe.rank, seed).to(pe.device)
        op.local_expert_count.fill_(-1)
        if seed == 0:
            op.dispatch(rows, weights, None, ids, call_local_expert_count=True)
        else:
            op.dispatch_send(rows, weights, None, ids, call_local_expert_count=seed == 1)
            op.dispatch_recv(call_local_expert_count=seed == 2)
        chosen = gathered(shape, pe, seed=seed)[0].ids
        wanted = [(chosen == pe.rank * LOCAL + local).sum() for local in range(LOCAL)]
        same(op.local_expert_count, torch.stack(wanted).int())


def test_results_may_end_at_the_last_used_row_and_travel_as_fp8(job, pe, shape):
    op, tokens = open_op(quant_type="fp8_blockwise"), make_tokens(shape, pe.rank).to(pe.device)
    off = {"routing": None, "return_routing": False}
    rows, weights, _, ids, total = op.dispatch(tokens.rows, tokens.weights, None, tokens.ids, **off)
    results = experts(rows, weights, ids, pe.rank)[: total.item()]
    out, _ = op.combine(results, None, tokens.ids, routing=None)
    assert out.shape == (MOST, HIDDEN)
    got, wanted = out[: len(tokens.ids)], layer(tokens)
    torch.testing.assert_close(got, wanted, rtol=0.08, atol=0.01)
    assert not torch.equal(got, wanted)


@pytest.mark.parametrize("run", [step, step_in_halves])
def test_a_graph_replays_between_eager_calls(gpu, job, pe, shape, run):
    op, fixed = open_op(kernel_type=Kernel.AsyncLL), make_tokens(shape, pe.rank).to(pe.device)
    run(op, fixed)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = run(op, fixed)
    for seed in range(1, 20):
        tokens, eager = make_tokens(shape, pe.rank, seed), make_tokens(shape, pe.rank, 99, seed % 7)
        for old, new in zip(fixed, tokens, strict=True):
            old.copy_(new)
        out.fill_(float("nan"))
        graph.replay()
        same(out, layer(tokens))
        same(run(op, eager.to(pe.device)), layer(eager))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"hidden_dim": 100}, "hidden_dim is 100"),
        ({"num_experts_per_token": 33}, "num_experts_per_token is 33"),
        ({"num_experts_per_rank": 5000}, r"num_experts_per_rank \* world_size is"),
        ({"max_num_inp_token_per_rank": 0}, "max_num_inp_token_per_rank is 0"),
        ({"scale_dim": -1}, "scale_dim is -1"),
        ({"world_size": 99}, "world_size is 99"),
        ({"quant_type": "int8"}, "quant_type is 'int8'"),
        ({"kernel_type": "AsyncLL"}, "kernel_type is 'AsyncLL'"),
        ({"use_external_inp_buf": False}, "use_external_inp_buf"),
    ],
)
def test_a_bad_setting_on_one_rank_fails_on_all(job, pe, change, words):
    with raises(moeshmem.Error, words if pe.rank == 0 else "rank 0 refused"):
        open_op(**(change if pe.rank == 0 else {}))


def test_ranks_that_differ_are_told_how(several, job, pe, shape):
    with raises(moeshmem.MismatchError, "num_experts_per_token is 2 on rank 0 and 3 on rank 1"):
        open_op(num_experts_per_token=3 if pe.rank else 2)
    op, tokens = open_op(), make_tokens(shape, pe.rank).to(pe.device)
    rows = tokens.rows if pe.rank else tokens.rows.to(torch.float8_e4m3fn)
    with raises(moeshmem.MismatchError, "same dtypes and widths"):
        op.dispatch(rows, tokens.weights, None, tokens.ids)
    same(step(op, tokens), layer(tokens))


BAD_DISPATCHES = [
    ({"input": torch.zeros(MOST + 1, HIDDEN)}, "max_num_inp_token_per_rank is 16"),
    ({"input": torch.zeros(MOST, HIDDEN)}, "input has 1024 bytes in a row"),
    ({"input": torch.zeros(MOST, 3)}, "input has 12 bytes in a row"),
    ({"indices": torch.zeros(MOST, 2, dtype=torch.int32)}, "indices has shape"),
    ({"weights": torch.zeros(MOST, TOP_K).half()}, "weights is torch.float16"),
    ({"scales": torch.zeros(MOST, 2)}, r"scale_dim \* scale_type_size is 0"),
    ({"return_routing": True}, "lacks return_routing"),
]
BAD_COMBINES = [
    ({"input": torch.zeros(MOST, HIDDEN)}, "input is torch.float32"),
    ({"weights": torch.zeros(MOST, TOP_K)}, "lacks weights"),
]


@pytest.mark.parametrize("halves", [False, True])
def test_a_refused_call_takes_its_turn(cpu_job, pe, shape, halves):
    op, tokens = open_op(kernel_type=Kernel.AsyncLL), make_tokens(shape, pe.rank, count=MOST)
    good = {"input": tokens.rows, "weights": tokens.weights, "scales": None, "indices": tokens.ids}

    def fails(call, arguments, change, words):
        with raises(moeshmem.Error, words if pe.rank == 0 else "refused") as caught:
            getattr(op, call + "_send" * halves)(**arguments | (change if pe.rank == 0 else {}))
            getattr(op, call + "_recv")()
        assert not isinstance(caught.value, moeshmem.BrokenError)
        same(step(op, tokens), layer(tokens))

    for change, words in BAD_DISPATCHES:
        fails("dispatch", good, change, words)
    fails("dispatch", good, {"input": torch.zeros(MOST, 4)}, "an op for each format")
    for change, words in BAD_COMBINES:
        rows = op.dispatch(**good)[0]
        fails("combine", {"input": rows, "weights": None, "indices": tokens.ids}, change, words)


def test_calls_out_of_order_name_the_missing_one(job, pe, shape):
    op, tokens = open_op(kernel_type=Kernel.AsyncLL), make_tokens(shape, pe.rank).to(pe.device)
    with raises(moeshmem.OutOfOrderError, "call dispatch first"):
        op.dispatch_recv()
    rows = op.dispatch_send(tokens.rows, tokens.weights, None, tokens.ids)[0]
    with raises(moeshmem.OutOfOrderError, "call dispatch_recv first"):
        op.combine(rows, None, tokens.ids)
    op.dispatch_recv()
    with raises(moeshmem.OutOfOrderError, "call combine first"):
        op.combine_recv()
    shmem.shmem_finalize()
    with raises(moeshmem.OutOfOrderError, "call shmem_torch_process_group_init first"):
        open_op()
    with raises(moeshmem.ArgumentError, "group_name is 'other'"):
        shmem.shmem_torch_process_group_init("other")
