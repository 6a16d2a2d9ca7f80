"""Gradients through dispatch and combine, against one process that has every token and expert."""

import dataclasses

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import moeshmem
from training import CONFIG, LAYOUTS, check_gradients, make_tokens, parallel_layer
from workload import compute, expert, layer, raises, same


@pytest.fixture
def pe(patient_pe):
    return patient_pe


@pytest.fixture(params=LAYOUTS)
def exchange(request, pe):
    alignment = 4 if request.param == "expert" else 1
    config = dataclasses.replace(CONFIG, layout=request.param, alignment=alignment)
    with moeshmem.Exchange(pe, config) as exchange:
        yield exchange
        exchange.wait()


@pytest.fixture
def by_expert(pe):
    with moeshmem.Exchange(pe, CONFIG) as exchange:
        yield exchange
        exchange.wait()


@pytest.fixture
def on_cpu(world):
    """There a call raises its own errors."""
    with moeshmem.PE(world, device="cpu", heap_bytes=1 << 22) as pe:
        yield moeshmem.Exchange(pe, CONFIG)


def test_three_layers_before_one_backward_pass(exchange):
    # Unused rows then hold NaN, which must reach no gradient.
    rows, ids, weights = make_tokens(exchange.pe.rank, count=CONFIG.max_tokens).to(
        exchange.pe.device
    )
    exchange.dispatch(rows * torch.nan, ids, weights * torch.nan)
    check_gradients(exchange, parallel_layer, layers=3)


def test_a_rank_with_no_tokens(exchange):
    check_gradients(exchange, parallel_layer, count=lambda rank: 5 * (rank % 2))


def test_activation_checkpointing(by_expert):
    def recomputed(*arguments):
        return checkpoint(parallel_layer, *arguments, use_reentrant=False)

    check_gradients(by_expert, recomputed, layers=2)


def leaves(pe, experts=CONFIG.experts):
    rows, ids, weights = make_tokens(pe.rank).to(pe.device)
    return rows.requires_grad_(), ids.where(ids < 0, ids % experts), weights.requires_grad_()


def test_ranks_that_get_no_rows_may_skip_their_experts(pe, by_expert):
    rows, ids, weights = leaves(pe, experts=1)
    batch = by_expert.dispatch(rows, ids, weights)
    used = int(batch.counts.sum())
    results = batch.rows[:used] * 2 if used else torch.empty_like(rows[:0])
    by_expert.combine(batch, results=results).sum().backward()
    wanted = 2 * (weights * (ids >= 0)).sum(1, True).expand_as(rows)
    torch.testing.assert_close(rows.grad, wanted.bfloat16())


def test_weights_given_to_the_combine_get_fp32_gradients_but_for_dropped_choices(pe, by_expert):
    rows, ids, weights = leaves(pe)
    kept = ids.clone()
    kept[::2, 0] = -1
    batch = by_expert.dispatch(rows, ids)
    results = expert(batch.rows, batch.ids)
    out = by_expert.combine(
        batch, torch.empty_like(rows), results=results, weights=weights, ids=kept
    )
    gradient = make_tokens(pe.rank, seed=9).rows.to(pe.device)
    out.backward(gradient)
    products = (expert(rows[:, None], ids).double() * gradient[:, None]).sum(2)
    torch.testing.assert_close(weights.grad, (products * (kept >= 0)).float(), rtol=1e-5, atol=1e-4)
    wanted = gradient * (weights * (kept + 1)).sum(1, True)
    torch.testing.assert_close(rows.grad.float(), wanted, rtol=0.02, atol=0)


def test_tokens_routed_by_a_mask(pe):
    rows, _, _ = leaves(pe)
    mask = torch.rand(len(rows), pe.size, device=pe.device) < 0.6
    with moeshmem.Exchange(pe, dataclasses.replace(CONFIG, layout="compact")) as exchange:
        batch = exchange.dispatch(rows, mask=mask)
        exchange.combine(batch, results=batch.rows * (pe.rank + 1)).sum().backward()
    wanted = (mask * torch.arange(1, pe.size + 1, device=pe.device)).sum(1, True)
    same(rows.grad, wanted.expand_as(rows).bfloat16())


def test_two_lanes_in_flight(pe):
    with moeshmem.Exchange(pe, dataclasses.replace(CONFIG, lanes=2)) as exchange:
        both = leaves(pe), leaves(pe, experts=3)
        batches = [exchange.dispatch(*tokens, lane=lane) for lane, tokens in enumerate(both)]
        sum(exchange.combine(batch, results=batch.rows).sum() for batch in batches).backward()
    for rows, ids, weights in both:
        torch.testing.assert_close(weights.grad, rows.float().sum(1, True) * (ids >= 0))
        wanted = (weights * (ids >= 0)).sum(1, True).expand_as(rows)
        torch.testing.assert_close(rows.grad, wanted.bfloat16())


def test_the_forward_pass_has_the_same_bits_and_keeps_its_rules(pe, by_expert):
    tokens = make_tokens(pe.rank).to(pe.device)
    stale = compute(by_expert, leaves(pe))
    batch = compute(by_expert, leaves(pe))
    with pytest.raises(moeshmem.OutOfOrderError):
        by_expert.combine(stale)
    batch = compute(by_expert, leaves(pe))
    same(by_expert.combine(batch).detach(), layer(tokens))
    by_expert.combine_send(batch := compute(by_expert, leaves(pe)))
    same(by_expert.combine_receive(batch), layer(tokens))
    with raises(moeshmem.ArgumentError, "routing is .* torch.no_grad"):
        by_expert.dispatch(leaves(pe)[0], routing=by_expert.save_routing(batch))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rows": "fp8"}, "rows are 'fp8'"),
        ({"results": "fp8"}, "results 'fp8'"),
        ({"hidden": 8}, "hidden is 8: use 12"),
    ],
)
def test_a_backward_pass_that_cannot_be_made_raises(pe, changes, words):
    with moeshmem.Exchange(pe, config := dataclasses.replace(CONFIG, **changes)) as exchange:
        rows, ids, weights = leaves(pe)
        batch = exchange.dispatch(rows[:, : config.hidden].contiguous(), ids, weights)
        out = exchange.combine(batch, results=batch.rows.bfloat16())
        with raises(moeshmem.UnsupportedError, words):
            out.sum().backward()


def test_experts_behind_frozen_tokens_do_not_silently_go_untrained(pe, by_expert):
    tokens = make_tokens(pe.rank).to(pe.device)
    batch = by_expert.dispatch(*tokens)
    batch.results.copy_(batch.rows * torch.ones(1, device=pe.device, requires_grad=True))
    with raises(moeshmem.UnsupportedError, "requires_grad_"):
        by_expert.combine(batch).add_(1).sum().backward()
    assert not by_expert.combine(compute(by_expert, tokens)).requires_grad


@pytest.mark.usefixtures("several")
@pytest.mark.parametrize("bad", [torch.Tensor.float, lambda rows: rows.to("meta")])
def test_tokens_that_are_refused_fail_the_batch_on_every_rank(on_cpu, bad):
    rank = on_cpu.pe.rank
    rows, ids, weights = leaves(on_cpu.pe)
    with pytest.raises(moeshmem.BatchFailedError if rank else moeshmem.ArgumentError):
        on_cpu.dispatch(rows if rank else bad(rows), ids, weights)
    check_gradients(on_cpu, parallel_layer)


@pytest.mark.usefixtures("several")
def test_ranks_that_go_back_through_different_layers_all_fail(on_cpu):
    batches = (on_cpu.dispatch(*leaves(on_cpu.pe), tag=tag) for tag in (1, 2))
    outputs = [on_cpu.combine(batch, results=batch.rows) for batch in batches]
    with raises(moeshmem.Error, "tag"):
        outputs[on_cpu.pe.rank % 2].sum().backward()
    check_gradients(on_cpu, parallel_layer)
