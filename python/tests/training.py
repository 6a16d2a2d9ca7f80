"""A layer with real experts, on an exchange and in one process, and a check of its gradients."""

import torch

import moeshmem
import workload

CONFIG = moeshmem.Config(hidden=32, experts=7, top_k=3, max_tokens=8, layout="expert")
LAYOUTS = ["rank", "compact", "expert", "masked"]


def make_tokens(rank, seed=0, count=None):
    """Every third token repeats an id."""
    tokens = workload.make_tokens(CONFIG, rank, seed, count)
    tokens.ids[::3, 2] = tokens.ids[::3, 0]
    return tokens


def all_experts(rows, matrices):
    """[..., experts, hidden]: what each expert makes of each row."""
    return torch.einsum("...h,eho->...eo", rows.to(matrices.dtype), matrices).tanh()


def plain_layer(rows, ids, weights, matrices, experts):
    chosen = ids[..., None] == torch.arange(experts.start, experts.stop, device=ids.device)
    shares = (weights[..., None] * chosen).sum(-2)
    return (all_experts(rows, matrices) * shares[..., None]).sum(-2)


def parallel_layer(exchange, rows, ids, weights, matrices):
    """Computes unused rows too, as a captured or compiled layer must."""
    batch = exchange.dispatch(rows, ids, weights)
    if exchange.config.layout in ("rank", "compact"):
        choices = batch.ids, batch.weights
    else:
        choices = batch.ids[..., None], torch.ones_like(batch.ids[..., None])
    batch.results.copy_(plain_layer(batch.rows, *choices, matrices, exchange.local_experts))
    return exchange.combine(batch)


def check_gradients(exchange, layer, layers=1, count=lambda rank: None):
    """The loss is the sum of every rank's, each a random weighting of its last output."""
    pe, local = exchange.pe, exchange.local_experts
    random = torch.Generator().manual_seed(layers)
    shape = layers, CONFIG.experts, CONFIG.hidden, CONFIG.hidden
    matrices = torch.randn(shape, generator=random) / CONFIG.hidden**0.5

    def run(rank, layer, matrices, dtype):
        steps = [make_tokens(rank, n, count(rank)).to(matrices.device) for n in range(layers + 1)]
        first = rows = steps[0].rows.to(dtype).requires_grad_()
        weights = torch.stack([step.weights for step in steps[:-1]]).requires_grad_()
        for n in range(layers):
            rows = rows + layer(rows, steps[n].ids, weights[n], matrices[n])
        (rows * steps[-1].rows).sum().backward()
        return {"output": rows.detach(), "tokens": first.grad, "weights": weights.grad}

    mine = matrices[:, local.start : local.stop].to(pe.device).clone().requires_grad_()
    got = run(pe.rank, lambda *given: layer(exchange, *given), mine, torch.bfloat16)
    whole, experts = matrices.double().requires_grad_(), range(CONFIG.experts)
    wanted = [
        run(rank, lambda *given: plain_layer(*given, experts), whole, torch.float64)
        for rank in range(pe.size)
    ][pe.rank]
    got["experts"], wanted["experts"] = mine.grad, whole.grad[:, local.start : local.stop]
    for name, exact in wanted.items():
        assert got[name].shape == exact.shape
        assert (got[name].cpu() - exact).norm() <= 0.01 * layers * exact.norm(), name
