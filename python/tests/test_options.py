"""What the drop-in's tests leave out: placement, saved routings and the other forms of scales."""

import dataclasses

import pytest
import torch

import moeshmem
from workload import expert, exponents, gathered, layer, make_tokens, quantize, raises, same

CONFIG = moeshmem.Config(hidden=1024, experts=19, top_k=3, max_tokens=13, layout="expert")


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize("scales", ["fp32", "pow2", "ue8m0"])
def test_scales_of_compact_rows(pe, scales, column_major):
    config = dataclasses.replace(
        CONFIG, layout="compact", rows="fp8", scales=scales, column_major=column_major, sources=True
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


def test_replicas_can_move_between_steps_and_loads_add_up(pe):
    logical = dataclasses.replace(CONFIG, experts=8)
    tokens = make_tokens(logical, pe.rank).to(pe.device)
    replicas = torch.empty(8, 2, dtype=torch.int32, device=pe.device)
    holds = torch.empty(CONFIG.experts, dtype=torch.int64, device=pe.device)
    with moeshmem.Exchange(pe, CONFIG) as exchange:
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

        wanted = torch.zeros(CONFIG.experts, dtype=torch.int64)
        for seed in range(3):
            places = torch.randperm(CONFIG.experts, generator=torch.Generator().manual_seed(seed))
            replicas.copy_(places[:16].view(8, 2))
            holds.copy_(places.argsort() // 2)
            same(step(), layer(tokens))
            for source in range(pe.size):
                ids = make_tokens(logical, source).ids
                turns = (torch.arange(len(ids))[:, None] + source) % 2
                wanted += places[2 * ids + turns][ids >= 0].bincount(minlength=CONFIG.experts)
        same(load, wanted[exchange.local_experts].int())


def test_a_saved_routing_sends_and_combines_again(pe):
    with moeshmem.Exchange(pe, CONFIG) as exchange:
        tokens, others = (make_tokens(CONFIG, pe.rank, seed).to(pe.device) for seed in range(2))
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
    config = dataclasses.replace(CONFIG, top_k=1, results="fp8")
    tokens = make_tokens(config, pe.rank).to(pe.device)
    with moeshmem.Exchange(pe, config) as exchange:
        batch = exchange.dispatch(tokens.rows, tokens.ids)
        batch.results.copy_(batch.rows)
        rows, scales = quantize(tokens.rows.cpu(), pe.fp8, False)
        wanted = rows.float() * scales.repeat_interleave(128, 1) * (tokens.ids.cpu() >= 0)
        assert torch.equal(exchange.combine(batch).cpu(), wanted.bfloat16())


def test_short_results_are_an_error(pe):
    with moeshmem.Exchange(pe, CONFIG) as exchange:
        batch = exchange.dispatch(*make_tokens(CONFIG, pe.rank).to(pe.device))
        with pytest.raises(moeshmem.Error):
            exchange.combine(batch, results=batch.results[:1].clone())
            exchange.wait()
