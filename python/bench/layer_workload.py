"""The shapes, weights and routing of moe_layer.py, and the plain layer that checks it."""

import csv
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

BLOCK = 128
# BF16 values and None, or FP8 values and their scales.
Matrix = tuple[Tensor, Tensor | None]


class Shape(NamedTuple):
    hidden: int
    inner: int
    experts: int
    top_k: int


MODELS = {"deepseek-v3": Shape(7168, 2048, 256, 8), "qwen3-235b": Shape(4096, 1536, 128, 8)}


def quantized(rows: Tensor, dtype: torch.dtype) -> Matrix:
    """Rows in BF16, or in FP8 with a scale for each 128 channels."""
    if dtype == torch.bfloat16:
        return rows.bfloat16(), None
    groups = rows.float().view(len(rows), -1, BLOCK)
    scales = groups.abs().amax(-1).clamp(min=1e-4) / torch.finfo(dtype).max
    return (groups / scales[..., None]).flatten(-2).to(dtype), scales


def plain(values: Tensor, scales: Tensor | None) -> Tensor:
    """A matrix of rows or of weights in FP32."""
    if scales is None:
        return values.float()
    each_value = scales.repeat_interleave(len(values) // len(scales), 0).repeat_interleave(BLOCK, 1)
    return values.float() * each_value


def expert_of(weights: Matrix, expert: int) -> Tensor:
    return plain(weights[0][expert], None if weights[1] is None else weights[1][expert])


def random_weights(count: int, n: int, k: int, dtype: torch.dtype, device: torch.device) -> Matrix:
    """Weights that keep a row's size."""
    values, scales = torch.empty(count, n, k, dtype=dtype, device=device), None
    deviation = k**-0.5
    if dtype != torch.bfloat16:
        scales = torch.empty(count, n // BLOCK, k // BLOCK, device=device).uniform_(0.5, 1.5)
        scales *= deviation / 32
        deviation = 32
    for expert in values:
        expert.copy_(torch.empty(n, k, dtype=torch.bfloat16, device=device).normal_(0, deviation))
    return values, scales


def read_trace(path: Path) -> list[list[list[int]]]:
    """The experts of each layer's tokens, from a file in one of the formats of docs/traces.md."""
    if path.suffix == ".npy":
        ids = np.load(path)
        return ids.reshape(len(ids), -1, ids.shape[-1]).swapaxes(0, 1).tolist()  # type: ignore[no-any-return]
    lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
    if path.suffix == ".jsonl":
        tokens = [json.loads(line)["layers"] for line in lines]
        return [list(layer) for layer in zip(*tokens, strict=True)]
    layers: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader(lines):
        layers[int(row["layer"])][row["step"]].append(int(row["expert"]))
    return [list(layers[layer].values()) for layer in sorted(layers)]


class Router:
    """Draws uniform routing, or tokens of a trace's layer.

    A trace's ids are taken modulo the experts, and choices that it lacks are drawn uniformly.
    """

    def __init__(self, shape: Shape, trace: list[list[list[int]]], device: torch.device) -> None:
        self._top_k, self._layers = shape.top_k, []
        for tokens in trace or [[[]]]:
            chosen = torch.zeros(len(tokens), shape.experts)
            rows = [token for token, ids in enumerate(tokens) for _ in ids]
            chosen[rows, [each % shape.experts for ids in tokens for each in ids]] = 1
            self._layers.append(chosen.to(device))

    def draw(self, tokens: int, step: int | None = None) -> Tensor:
        """Each step has the next layer. The default is the middle one."""
        layer = self._layers[len(self._layers) // 2 if step is None else step % len(self._layers)]
        scores = layer[torch.randint(len(layer), (tokens,), device=layer.device)]
        return (scores + torch.rand_like(scores)).topk(self._top_k).indices


class Reference:
    """Every expert's FP32 result for a few rows. A batch made of those rows is cheap to check."""

    ROWS = 8

    def __init__(self, shape: Shape, local: range, gate_up: Matrix, down: Matrix) -> None:
        device = down[0].device
        random = torch.Generator().manual_seed(0)
        self.rows = torch.randn(self.ROWS, shape.hidden, generator=random).bfloat16().to(device)
        results = torch.zeros(shape.experts, self.ROWS, shape.hidden)
        for i, expert in enumerate(local):
            gate, up = (self.rows.float() @ expert_of(gate_up, i).T).chunk(2, 1)
            results[expert] = (torch.nn.functional.silu(gate) * up) @ expert_of(down, i).T
        dist.all_reduce(results)
        self._results = results.flatten(0, 1).to(device)

    def error(self, out: Tensor, picks: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        """The worst token's relative error, where token t is row `picks[t]`. NaN counts as 1e9."""
        wanted = torch.nn.functional.embedding_bag(
            ids * self.ROWS + picks[:, None], self._results, mode="sum", per_sample_weights=weights
        )
        errors: Tensor = (out - wanted).norm(dim=1) / wanted.norm(dim=1)
        return errors.nan_to_num(1e9).max()
