"""Whole steps through the Buffer of the DeepEP interface."""

import contextlib

import torch

from moeshmem import deep_ep
from workload import expert


@contextlib.contextmanager
def open_buffer(world, *sizes, **options):
    buffer = deep_ep.Buffer(world, *sizes, **options)
    yield buffer
    buffer.destroy()


def local_results(buffer, rows):
    """`expert` for the rows of a Buffer's low-latency dispatch."""
    numbers = torch.arange(len(rows), device=rows.device) + buffer.rank * len(rows)
    return expert(rows, numbers[:, None])


def decode_step(buffer, config, tokens, hooks=False, out=None):
    """A layer in a Buffer's low-latency mode, in BF16."""
    rows, _, handle, _, hook = buffer.low_latency_dispatch(
        *tokens[:2], config.max_tokens, config.experts, use_fp8=False, return_recv_hook=hooks
    )
    hooks and hook()
    out, _, hook = buffer.low_latency_combine(
        local_results(buffer, rows), *tokens[1:], handle, return_recv_hook=hooks, out=out
    )
    hooks and hook()
    return out


def prefill(buffer, config, x, ids):
    """Dispatches in normal mode. Returns the rows, the handle and each token's number of copies."""
    for_ranks, _, for_experts, mask, _ = buffer.get_dispatch_layout(ids, config.experts)
    rows, *_, handle, _ = buffer.dispatch(x, None, for_ranks, None, mask, for_experts)
    return rows, handle, mask.sum(1, keepdim=True)
