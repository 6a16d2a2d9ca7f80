"""The tiled layout and done counters, with experts that the host runs."""

import dataclasses
import time

import pytest
import torch
import torch.distributed as dist

import moeshmem
from late_experts import HALVES, late_experts, second_stream
from moeshmem import _abi
from moeshmem._library import calls, check
from workload import expert, layer, make_tokens, poison, raises, same

SHAPE = moeshmem.Config(hidden=64, experts=6, top_k=2, max_tokens=24, layout="tiled", alignment=8)
MASKED = dataclasses.replace(SHAPE, layout="masked", alignment=1)


@pytest.fixture
def exchange(pe):
    with moeshmem.Exchange(pe, SHAPE) as exchange:
        yield exchange


def copy(pe, to, start, size):
    check(calls.copy(pe._handle, to, start, size))


def read(pe, start, count, dtype):
    words = torch.empty(count, dtype=dtype)
    copy(pe, words.data_ptr(), start, words.nbytes)
    return words


def await_rows(pe, batch):
    """Returns the descriptor, once every used tile has arrived."""
    tiles = _abi.RowTiles(*batch.tiles.tolist())
    used = int((batch.ids[:: tiles.tile_rows] >= 0).sum())
    deadline = time.monotonic_ns() + tiles.timeout_ns
    while used and read(pe, tiles.pending, used, torch.int32).any():
        assert time.monotonic_ns() < deadline
    return tiles


def scatter(pe, batch):
    returns = read(pe, await_rows(pe, batch).returns, batch.capacity, torch.int64)
    results = expert(batch.rows, batch.ids).cpu()
    for row in (batch.ids >= 0).nonzero().flatten().tolist():
        copy(pe, int(returns[row]), results[row].data_ptr(), results[row].nbytes)


def check_step(exchange, seed=0):
    tokens = make_tokens(SHAPE, exchange.pe.rank, seed).to(exchange.pe.device)
    scatter(exchange.pe, batch := exchange.dispatch(*tokens))
    same(exchange.combine(batch, poison(tokens.rows), scattered=True), layer(tokens))
    exchange.wait()


def test_tiles_have_128_rows_by_default(pe, tokens):
    plain = moeshmem.Config(hidden=64, experts=6, top_k=2, max_tokens=24, layout="expert")
    config = dataclasses.replace(plain, layout="tiled")
    assert (plain.alignment, config.alignment, SHAPE.alignment) == (1, 128, 8)
    with moeshmem.Exchange(pe, config) as exchange:
        batch = exchange.dispatch(*tokens)
        assert batch.tiles.dtype == torch.int64 and batch.tiles.shape == (6,)
        assert await_rows(pe, batch).tile_rows == 128 and not (batch.offsets % 128).any()
        results = expert(batch.rows, batch.ids)
        same(exchange.combine(batch, results=results), layer(tokens))


def test_scattered_results(exchange):
    for seed in range(3):
        check_step(exchange, seed)


def test_overlap_follows_the_limit(pe, exchange):
    exchange.limit_workgroups(2)
    assert exchange.overlap().workgroups == (2 if pe.device.type == "cuda" else 0)
    assert exchange.overlap().signals in (False, True)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("config", [SHAPE, MASKED], ids=lambda config: config.layout)
def test_late_results_with_the_callers_counters(pe, config, split):
    rows = 5 if config is MASKED else 8
    with moeshmem.Exchange(pe, config) as exchange:
        for seed in range(2):
            tokens = make_tokens(config, pe.rank, seed).to(pe.device)
            batch = exchange.dispatch(*tokens)
            if config is SHAPE:
                await_rows(pe, batch)
            right, out = expert(batch.rows, batch.ids), poison(tokens.rows)
            late = late_experts(right, batch.ids >= 0, rows)
            with late as (results, done, start), second_stream(start):
                options = {"results": results, "done": done, "done_rows": rows, "threshold": HALVES}
                if split:
                    exchange.combine_send(batch, **options)
                    exchange.combine_receive(batch, out)
                else:
                    exchange.combine(batch, out, **options)
                exchange.wait()
            same(out, layer(tokens))


def test_experts_that_never_signal(pe, world, tokens):
    dist.barrier()
    with moeshmem.PE(world, heap_bytes=1 << 23, timeout=3) as impatient:
        exchange = moeshmem.Exchange(impatient, MASKED)
        dist.barrier()
        batch = exchange.dispatch(*tokens)
        done = torch.zeros_like(batch.counts)
        with raises(
            moeshmem.BrokenError, rf"on PE {pe.rank}, the experts did not signal .* row \d+"
        ):
            exchange.combine(batch, done=done, done_rows=batch.capacity, threshold=1)
            exchange.wait()
        dist.barrier()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"threshold": -1}, "threshold is -1"),
        ({"threshold": 1 << 32}, "threshold is 4294967296"),
        ({"threshold": 0.5}, "threshold is 0.5"),
        ({"scattered": "yes"}, "scattered is 'yes'"),
        ({"done": [0]}, "done is list"),
        ({"done": torch.Tensor.float}, "done is torch.float32"),
        ({"done": lambda done: done[:0]}, r"done has shape \[0\]"),
        ({"done": lambda done: done[::2]}, "done has strides"),
        ({"done": lambda done: done[:1], "done_rows": 8, "threshold": 1}, "done has"),
        ({"done": torch.clone, "threshold": 1}, "done_rows is 0"),
        ({"treshold": 1}, "treshold"),
    ],
)
def test_one_ranks_bad_option_fails_the_batch(pe, exchange, tokens, options, words):
    batch = exchange.dispatch(*tokens)
    done = torch.zeros_like(batch.ids)
    options = {name: value(done) if callable(value) else value for name, value in options.items()}
    kind = TypeError if "treshold" in options else moeshmem.ArgumentError
    with raises(kind, words) if pe.rank == 0 else raises(moeshmem.BatchFailedError, "PE 0"):
        exchange.combine(batch, **(options if pe.rank == 0 else {}))
        exchange.wait()
    check_step(exchange, seed=1)


def test_other_layouts_have_no_tiles(pe, tokens):
    with moeshmem.Exchange(pe, MASKED) as exchange:
        batch = exchange.dispatch(*tokens)
        with raises(moeshmem.ArgumentError, "no tiles"):
            _ = batch.tiles
        with raises(moeshmem.ArgumentError, "scattered is set.*tiled"):
            exchange.combine(batch, scattered=True)


def test_gradients_are_refused(pe, exchange, tokens):
    rows = tokens.rows.clone().requires_grad_(pe.rank == 0)
    kind, words = (moeshmem.BatchFailedError, "PE 0")
    if pe.rank == 0:
        kind, words = moeshmem.UnsupportedError, r"torch.no_grad\(\)"
    with raises(kind, words):
        exchange.dispatch(rows, *tokens[1:])
        exchange.wait()
    check_step(exchange)


@pytest.mark.parametrize("fullgraph", [False, True])
def test_compiling_is_refused_with_a_cure_that_works(patient_pe, tokens, fullgraph):
    def step(rows):
        scatter(patient_pe, batch := exchange.dispatch(rows, *tokens[1:]))
        return exchange.combine(batch, scattered=True)

    with moeshmem.Exchange(patient_pe, SHAPE) as exchange:
        torch.compiler.reset()
        with raises(Exception, "run the layer under torch.compiler.disable"):
            torch.compile(step, backend="eager", fullgraph=fullgraph)(tokens.rows)
        left_out = torch.compiler.disable(step)
        same(
            torch.compile(lambda rows: left_out(-rows), backend="eager")(-tokens.rows),
            layer(tokens),
        )
