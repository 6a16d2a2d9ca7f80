"""Compiled callers. Inductor's graphs go through what "aot_eager" has, and take far longer."""

import dataclasses

import pytest
import torch

import moeshmem
from buffers import decode_step, open_buffer
from training import CONFIG, check_gradients, parallel_layer
from workload import SHAPE, compute, expert, layer, make_tokens, raises, same


def check_compiled(pe, step):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    for seed, run in enumerate([torch.compile(step, backend=backend)] * 2 + [step]):
        tokens = make_tokens(SHAPE, pe.rank, seed).to(pe.device)
        same(run(*tokens), layer(tokens))
    assert graphs, "the experts were not compiled"


def whole(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **options)


@pytest.fixture
def exchange(patient_pe):
    with moeshmem.Exchange(patient_pe, SHAPE) as exchange:
        yield exchange


@pytest.mark.parametrize("untraced", [["dispatch"], ["combine"], ["dispatch", "combine"]])
def test_calls_that_are_left_out_of_the_graph(exchange, untraced):
    dispatch, combine = (
        torch.compiler.disable(call) if call.__name__ in untraced else call
        for call in (exchange.dispatch, exchange.combine)
    )

    def step(*tokens):
        batch = dispatch(*tokens)
        rows, ids, results = batch.rows, batch.ids, batch.results
        results.copy_(expert(rows, ids))
        return combine(batch)

    torch.compiler.reset()
    check_compiled(exchange.pe, step)


def test_halves_break_the_graph(exchange):
    def step(*tokens):
        exchange.combine_send(batch := compute(exchange, tokens))
        return exchange.combine_receive(batch)

    check_compiled(exchange.pe, step)


def test_one_graph_takes_any_number_of_tokens(exchange):
    step, pe = whole(lambda *tokens: exchange.combine(compute(exchange, tokens))), exchange.pe
    for seed, count in enumerate([8, 5, 2, 7]):
        tokens = make_tokens(SHAPE, pe.rank, seed, count).to(pe.device)
        with torch.compiler.set_stance("fail_on_recompile" if seed > 1 else "default"):
            same(step(*tokens), layer(tokens))


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({"layout": "masked", "rows": "fp8", "column_major": True}, ["scales", "offsets"]),
        ({"layout": "expert", "sources": True}, ["sources", "source_counts"]),
        ({"layout": "compact", "rows": "opaque", "row_bytes": 256, "scale_bytes": 12}, ["scales"]),
    ],
)
def test_a_traced_batch_has_what_an_eager_one_has(patient_pe, changes, names):
    config, device = dataclasses.replace(SHAPE, **changes), patient_pe.device
    tokens = make_tokens(config, patient_pe.rank).to(device)
    scales = tokens.weights if config.scale_bytes else None

    def receive(load):
        batch = exchange.dispatch(*tokens, scales=scales, load=load, tag=5)
        return [load, *(getattr(batch, name) for name in ["rows", "ids", "counts", *names])]

    with moeshmem.Exchange(patient_pe, config) as exchange, torch.no_grad():
        load = torch.ones(len(exchange.local_experts), dtype=torch.int32, device=device)
        got = whole(receive)(load.clone())
        for copy, own in zip(got, receive(load), strict=True):
            assert copy.stride() == own.stride() and copy.data_ptr() != own.data_ptr()
            same(copy, own)


def test_a_call_whose_output_is_unused_is_still_made(exchange):
    tokens = make_tokens(SHAPE, exchange.pe.rank).to(exchange.pe.device)

    def step():
        exchange.combine(compute(exchange, tokens))
        return tokens.rows + 1

    stale = compute(exchange, tokens)
    whole(step)()
    with pytest.raises(moeshmem.OutOfOrderError):
        exchange.combine(stale)


def test_a_refusal_in_a_graph_names_the_argument(exchange):
    rows, ids, weights = make_tokens(SHAPE, exchange.pe.rank).to(exchange.pe.device)
    with raises(moeshmem.ArgumentError, "weights is torch.float64"):
        whole(lambda: exchange.dispatch(rows, ids, weights.double()).rows)()


@pytest.mark.parametrize("layout", ["rank", "expert"])
def test_gradients(patient_pe, layout):
    with moeshmem.Exchange(patient_pe, dataclasses.replace(CONFIG, layout=layout)) as exchange:
        check_gradients(exchange, whole(parallel_layer), layers=2)


def test_inductor(patient_pe, gpu):
    with moeshmem.Exchange(patient_pe, CONFIG) as exchange:
        check_gradients(exchange, whole(parallel_layer, "inductor"), layers=2)


def test_the_drop_in(pe, world):
    with open_buffer(world, 0, 1 << 24, True) as buffer:
        check_compiled(pe, lambda *tokens: decode_step(buffer, SHAPE, tokens, hooks=True) + 0)


@pytest.mark.parametrize("scales", ["e4m3", "per_token"])
def test_nvfp4(patient_pe, scales):
    shape = dataclasses.replace(SHAPE, rows="nvfp4", scales=scales)
    tokens = make_tokens(shape, patient_pe.rank).to(patient_pe.device)
    factor = torch.tensor([300.0], device=patient_pe.device) if scales == "e4m3" else None

    def step(*tokens):
        batch = exchange.dispatch(*tokens, global_scale=factor)
        used = batch.ids >= 0
        last = batch.scales[:, 0] if scales == "e4m3" else batch.row_scales
        return batch.rows * used[:, None], torch.where(used, last, 0)

    with moeshmem.Exchange(patient_pe, shape) as exchange:
        for got, wanted in zip(whole(step)(*tokens), step(*tokens), strict=True):
            same(got, wanted)
