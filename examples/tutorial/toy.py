"""A toy MoE layer, in which each expert is one matrix."""

import torch

import moeshmem

HIDDEN, EXPERTS, TOP_K, TOKENS = 256, 4, 2, 6
CONFIG = moeshmem.Config(hidden=HIDDEN, experts=EXPERTS, top_k=TOP_K, max_tokens=TOKENS)

torch.manual_seed(0)  # Every rank makes the same parameters.
GATE = torch.randn(HIDDEN, EXPERTS) / 16
MATRICES = (torch.randn(EXPERTS, HIDDEN, HIDDEN) / 16).bfloat16()


def tokens(seed: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Some tokens, with the experts and the weights that the router chooses for them."""
    x = torch.randn(TOKENS, HIDDEN, generator=torch.Generator().manual_seed(1 + seed))
    scores, ids = (x @ GATE).topk(TOP_K)
    return x.bfloat16(), ids, scores.softmax(1)


def check(y: torch.Tensor, seed: int, tolerance: float = 0.01) -> None:
    """Compares y with the layer's output for those tokens, computed on this rank alone."""
    x, ids, weights = tokens(seed)
    wanted = torch.einsum("th,tkho,tk->to", x.float(), MATRICES[ids].float(), weights)
    error = (y.cpu() - wanted).norm(dim=1) / wanted.norm(dim=1)
    assert (error < tolerance).all(), error


def say(rank: int, text: str) -> None:
    """Prints a line in one write, so that the ranks' lines do not run together."""
    print(f"rank {rank}: {text}\n", end="", flush=True)
