import dataclasses

import pytest
import torch

import moeshmem
from workload import arrivals, expert, layer, make_tokens, poison, quantize, same

BY_RANK = moeshmem.Config(hidden=256, experts=19, top_k=3, max_tokens=24)
BY_EXPERT = dataclasses.replace(BY_RANK, layout="expert")


@pytest.mark.parametrize("id_type", [torch.int32, torch.int64])
@pytest.mark.parametrize("count", [None, 0])
def test_a_layer_by_expert(pe, id_type, count):
    with moeshmem.Exchange(pe, dataclasses.replace(BY_EXPERT, alignment=4)) as exchange:
        tokens = make_tokens(BY_EXPERT, pe.rank, count=None if pe.rank else count)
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


@pytest.mark.parametrize("kind", ["bf16", "fp8"])
def test_rows_by_rank(pe, kind):
    config = dataclasses.replace(BY_RANK, rows=kind)
    with moeshmem.Exchange(pe, config) as exchange:
        batch = exchange.dispatch(*make_tokens(config, pe.rank).to(pe.device))
        exchange.wait()
        for source, (rows, ids, weights), _ in arrivals(config, pe):
            own = slice(source * config.max_tokens, source * config.max_tokens + len(rows))
            assert batch.counts[source] == len(rows)
            if kind == "fp8":
                rows, scales = quantize(rows, pe.fp8)
                same(batch.scales[own], scales)
            same(batch.rows[own], rows)
            same(batch.ids[own], ids.int())
            same(batch.weights[own], weights)


def test_opaque_rows_keep_their_dtype_and_width(pe):
    config = dataclasses.replace(BY_RANK, rows="opaque", row_bytes=20, scale_bytes=8)
    with moeshmem.Exchange(pe, config) as exchange:
        rows, ids, weights = make_tokens(config, pe.rank).to(pe.device)
        batch = exchange.dispatch(rows[:, :10].half(), ids, weights, scales=rows[:, -2:].float())
        exchange.wait()
        for source, (rows, _, _), _ in arrivals(config, pe):
            own = slice(source * config.max_tokens, source * config.max_tokens + len(rows))
            same(batch.rows[own], rows[:, :10].half())
            same(batch.scales[own], rows[:, -2:].float())


def test_two_lanes_overlap(pe):
    with moeshmem.Exchange(pe, dataclasses.replace(BY_EXPERT, lanes=2)) as exchange:
        tokens = [make_tokens(BY_EXPERT, pe.rank, lane).to(pe.device) for lane in range(2)]
        batches = [exchange.dispatch_send(*tokens[lane], lane=lane) for lane in range(2)]
        for batch in batches:
            exchange.dispatch_receive(batch)
            batch.results.copy_(expert(batch.rows, batch.ids))
            exchange.combine_send(batch)
        for batch, own in zip(batches, tokens, strict=True):
            same(exchange.combine_receive(batch), layer(own))
        exchange.wait()


def test_tensors_made_in_inference_mode_work_outside_it(pe):
    with moeshmem.Exchange(pe, BY_EXPERT) as exchange:
        tokens = make_tokens(BY_EXPERT, pe.rank).to(pe.device)
        for mode in True, False:
            with torch.inference_mode(mode):
                batch = exchange.dispatch(*tokens)
                batch.results.copy_(expert(batch.rows, batch.ids))
                same(exchange.combine(batch), layer(tokens))


def test_a_graph_replays_with_new_routing_among_eager_calls(pe, gpu):
    with moeshmem.Exchange(pe, BY_EXPERT) as exchange:

        def step(tokens):
            batch = exchange.dispatch(*tokens)
            batch.results.copy_(expert(batch.rows, batch.ids))
            return exchange.combine(batch)

        fixed = make_tokens(BY_EXPERT, pe.rank).to(pe.device)
        # The first call of all is the captured one, on the stream that the capture chose.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = step(fixed)
        wrong = torch.zeros((), dtype=torch.int64, device=pe.device)
        for seed in range(1000):
            for old, new in zip(fixed, make_tokens(BY_EXPERT, pe.rank, seed), strict=True):
                old.copy_(new)
            out.fill_(float("nan"))
            graph.replay()
            wrong += (out != layer(fixed)).sum()
            if seed % 7 == 0:
                eager = make_tokens(BY_EXPERT, pe.rank, seed + 1000, seed % 24).to(pe.device)
                wrong += (step(eager) != layer(eager)).sum()
        exchange.wait()
        assert wrong == 0


def test_calls_use_the_current_stream(pe, gpu):
    with moeshmem.Exchange(pe, BY_EXPERT) as exchange, torch.cuda.stream(torch.cuda.Stream()):
        tokens = make_tokens(BY_EXPERT, pe.rank).to(pe.device)
        late = poison(tokens.rows)
        torch.cuda._sleep(100_000_000)
        late.copy_(tokens.rows)
        batch = exchange.dispatch(late, tokens.ids, tokens.weights)
        batch.results.copy_(expert(batch.rows, batch.ids))
        same(exchange.combine(batch), layer(tokens))
