import dataclasses

import pytest
import torch

import moeshmem
from workload import (
    arrivals,
    compute,
    expert,
    exponents,
    gathered,
    layer,
    make_tokens,
    poison,
    quantize,
    raises,
    same,
)

SHAPE = moeshmem.Config(hidden=256, experts=19, top_k=3, max_tokens=24, layout="expert")
WIDE = dataclasses.replace(SHAPE, hidden=1024, max_tokens=13)


@pytest.mark.parametrize("id_type", [torch.int32, torch.int64])
@pytest.mark.parametrize("count", [None, 0])
def test_a_layer_by_expert(pe, id_type, count):
    with moeshmem.Exchange(pe, dataclasses.replace(SHAPE, alignment=4)) as exchange:
        tokens = make_tokens(SHAPE, pe.rank, count=None if pe.rank else count)
        rows, ids, weights = tokens.to(pe.device)
        batch = exchange.dispatch(rows, ids.to(id_type), weights)
        batch.results.copy_(poison(batch.results))
        for number, first, size in zip(
            exchange.local_experts, batch.offsets.tolist(), batch.counts.tolist(), strict=True
        ):
            own = slice(first, first + size)
            assert first % 4 == 0 and (batch.ids[own] == number).all()
            batch.results[own] = expert(batch.rows[own], batch.ids[own])
        out = poison(rows)
        assert exchange.combine(batch, out) is out
        exchange.wait()
        same(out, layer(tokens))


@pytest.mark.parametrize("kind", ["bf16", "fp8", "opaque"])
def test_rows_by_rank(pe, tokens, kind):
    def opaque(rows):  # these must keep their dtypes and widths
        return rows[:, :10].half(), rows[:, -2:].float()

    sizes = {"row_bytes": 20, "scale_bytes": 8} if kind == "opaque" else {}
    config = dataclasses.replace(SHAPE, layout="rank", rows=kind, **sizes)
    with moeshmem.Exchange(pe, config) as exchange:
        rows, scales = opaque(tokens.rows) if kind == "opaque" else (tokens.rows, None)
        batch = exchange.dispatch(rows, *tokens[1:], scales=scales)
        exchange.wait()
        for source, (rows, ids, weights), _ in arrivals(config, pe):
            own = slice(source * config.max_tokens, source * config.max_tokens + len(rows))
            assert batch.counts[source] == len(rows)
            if kind != "bf16":
                rows, scales = opaque(rows) if kind == "opaque" else quantize(rows, pe.fp8)
                same(batch.scales[own], scales)
            same(batch.rows[own], rows)
            same(batch.ids[own], ids.int())
            same(batch.weights[own], weights)


def test_two_lanes_overlap(pe):
    with moeshmem.Exchange(pe, dataclasses.replace(SHAPE, lanes=2)) as exchange:
        tokens = [make_tokens(SHAPE, pe.rank, lane).to(pe.device) for lane in range(2)]
        batches = [exchange.dispatch_send(*tokens[lane], lane=lane) for lane in range(2)]
        for batch in batches:
            exchange.dispatch_receive(batch)
            batch.results.copy_(expert(batch.rows, batch.ids))
            exchange.combine_send(batch)
        for batch, own in zip(batches, tokens, strict=True):
            same(exchange.combine_receive(batch), layer(own))
        exchange.wait()


def test_tensors_made_in_inference_mode_work_outside_it(pe, tokens):
    with moeshmem.Exchange(pe, SHAPE) as exchange:
        for mode in True, False:
            with torch.inference_mode(mode):
                same(exchange.combine(compute(exchange, tokens)), layer(tokens))


def test_a_graph_replays_with_new_routing_among_eager_calls(pe, gpu):
    with moeshmem.Exchange(pe, SHAPE) as exchange:

        def step(tokens):
            return exchange.combine(compute(exchange, tokens))

        fixed = make_tokens(SHAPE, pe.rank).to(pe.device)
        # The first call of all is the captured one, on the stream that the capture chose.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = step(fixed)
        wrong = torch.zeros((), dtype=torch.int64, device=pe.device)
        for seed in range(1000):
            for old, new in zip(fixed, make_tokens(SHAPE, pe.rank, seed), strict=True):
                old.copy_(new)
            out.fill_(float("nan"))
            graph.replay()
            wrong += (out != layer(fixed)).sum()
            if seed % 7 == 0:
                eager = make_tokens(SHAPE, pe.rank, seed + 1000, seed % 24).to(pe.device)
                wrong += (step(eager) != layer(eager)).sum()
        exchange.wait()
        assert wrong == 0


def test_calls_use_the_current_stream(pe, gpu, tokens):
    with moeshmem.Exchange(pe, SHAPE) as exchange, torch.cuda.stream(torch.cuda.Stream()):
        late = poison(tokens.rows)
        torch.cuda._sleep(100_000_000)
        late.copy_(tokens.rows)
        same(exchange.combine(compute(exchange, tokens._replace(rows=late))), layer(tokens))


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize("scales", ["fp32", "pow2", "ue8m0"])
def test_scales_of_compact_rows(pe, scales, column_major):
    config = dataclasses.replace(
        WIDE, layout="compact", rows="fp8", scales=scales, column_major=column_major, sources=True
    )
    with moeshmem.Exchange(pe, config) as exchange:
        batch = exchange.dispatch(*make_tokens(config, pe.rank).to(pe.device))
        tokens, indexes = gathered(config, pe)
        rows, wanted = quantize(tokens.rows, pe.fp8, scales != "fp32")
        same(batch.rows[: len(rows)], rows)
        same(batch.scales[: len(rows)], exponents(wanted) if scales == "ue8m0" else wanted)
        same(batch.sources[: len(rows)], indexes)
        same(batch.offsets, (batch.counts.cumsum(0) - batch.counts).int())
        assert (batch.scales.stride(0) == 1) == column_major


@pytest.mark.parametrize("column_major", [False, True])
def test_mxfp8_rows(pe, column_major):
    config = dataclasses.replace(WIDE, layout="compact", rows="mxfp8", column_major=column_major)
    with moeshmem.Exchange(pe, config) as exchange:
        batch = exchange.dispatch(*make_tokens(config, pe.rank).to(pe.device))
        groups = gathered(config, pe)[0].rows.float().unflatten(1, (-1, 32))
        scales = (groups.abs().amax(2) / 448).log2().ceil().exp2()
        assert batch.rows.dtype == pe.fp8 and (batch.scales.stride(0) == 1) == column_major
        same(batch.rows[: len(groups)], (groups / scales[..., None]).flatten(1).to(pe.fp8))
        wanted = exponents(scales)
        same(batch.scales[: len(groups)], wanted if column_major else wanted.view(torch.uint8))


def test_replicas_can_move_between_steps_and_loads_add_up(pe):
    logical = dataclasses.replace(WIDE, experts=8)
    tokens = make_tokens(logical, pe.rank).to(pe.device)
    replicas = torch.empty(8, 2, dtype=torch.int32, device=pe.device)
    holds = torch.empty(WIDE.experts, dtype=torch.int64, device=pe.device)
    with moeshmem.Exchange(pe, WIDE) as exchange:
        load = torch.zeros(len(exchange.local_experts), dtype=torch.int32, device=pe.device)

        def step():
            batch = exchange.dispatch(*tokens, replicas=replicas, load=load)
            batch.results.copy_(expert(batch.rows, holds[batch.ids.long()]))
            return exchange.combine(batch)

        if pe.device.type == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                out = step()

            def step():
                graph.replay()
                return out

        wanted = torch.zeros(WIDE.experts, dtype=torch.int64)
        for seed in range(3):
            places = torch.randperm(WIDE.experts, generator=torch.Generator().manual_seed(seed))
            replicas.copy_(places[:16].view(8, 2))
            holds.copy_(places.argsort() // 2)
            same(step(), layer(tokens))
            for source in range(pe.size):
                ids = make_tokens(logical, source).ids
                turns = (torch.arange(len(ids))[:, None] + source) % 2
                wanted += places[2 * ids + turns][ids >= 0].bincount(minlength=WIDE.experts)
        same(load, wanted[exchange.local_experts].int())


def test_a_saved_routing_sends_and_combines_again(pe):
    with moeshmem.Exchange(pe, WIDE) as exchange:
        tokens, others = (make_tokens(WIDE, pe.rank, seed).to(pe.device) for seed in range(2))
        batch = exchange.dispatch(*tokens)
        results, routing = expert(batch.rows, batch.ids), exchange.save_routing(batch)
        exchange.dispatch(*others)
        same(exchange.combine(exchange.resume(routing), results=results), layer(tokens))

        batch = exchange.dispatch(others.rows, routing=routing)
        batch.results.copy_(expert(batch.rows, batch.ids))
        same(exchange.combine(batch), layer(tokens._replace(rows=others.rows)))
        with raises(moeshmem.OutOfOrderError, "call reopen"):
            exchange.combine(batch, results=results)
        with raises(moeshmem.ArgumentError, "has no sources"):
            _ = batch.sources


def test_fp8_results_are_quantised_on_the_wire(pe):
    config = dataclasses.replace(WIDE, top_k=1, results="fp8")
    tokens = make_tokens(config, pe.rank).to(pe.device)
    with moeshmem.Exchange(pe, config) as exchange:
        batch = exchange.dispatch(tokens.rows, tokens.ids)
        batch.results.copy_(batch.rows)
        rows, scales = quantize(tokens.rows.cpu(), pe.fp8, False)
        wanted = rows.float() * scales.repeat_interleave(128, 1) * (tokens.ids.cpu() >= 0)
        assert torch.equal(exchange.combine(batch).cpu(), wanted.bfloat16())


def test_short_results_are_an_error(pe):
    with moeshmem.Exchange(pe, WIDE) as exchange:
        batch = exchange.dispatch(*make_tokens(WIDE, pe.rank).to(pe.device))
        with pytest.raises(moeshmem.Error):
            exchange.combine(batch, results=batch.results[:1].clone())
            exchange.wait()
