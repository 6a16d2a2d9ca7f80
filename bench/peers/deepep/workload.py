"""Seeded inputs that any rank can rebuild, and the results that they should give."""

from dataclasses import dataclass

import torch
from torch import Tensor

DEVICE = "cuda"
GROUP_CHANNELS = 128


@dataclass(frozen=True)
class Shape:
    """One exchange, with `tokens` on each rank."""

    pes: int
    hidden: int
    experts: int
    topk: int
    tokens: int


@dataclass(frozen=True)
class Workload:
    """Every rank's tokens. The routing follows from the shape, and the values from `seed`."""

    shape: Shape
    seed: int

    def ids(self, rank: int) -> Tensor:
        """Return int64 [tokens, topk]: experts drawn uniformly, without repeats."""
        scores = _uniform(self.shape.tokens, self.shape.experts, seed=rank)
        return scores.topk(self.shape.topk).indices.contiguous()

    def fp8_rows(self, rank: int) -> tuple[Tensor, Tensor]:
        """Return E4M3 [tokens, hidden] and its FP32 scales, one for each group of channels.

        A row's first scale is its token's number among all ranks, so rows can be put in order.
        """
        values = self._values(rank)
        scales = values[:, ::GROUP_CHANNELS].abs().contiguous()
        scales[:, 0] = torch.arange(self.shape.tokens, device=DEVICE) + rank * self.shape.tokens
        return (values * 448).to(torch.float8_e4m3fn), scales

    def counts(self, rank: int) -> list[int]:
        """Return how many rows `rank` receives from each sender."""
        return [int(self._goes_to(sender, rank).sum()) for sender in range(self.shape.pes)]

    def results(self, rank: int) -> Tensor:
        """Return BF16 [received, hidden]: what the experts of `rank` make of its tokens."""
        senders = range(self.shape.pes)
        return torch.cat([self._result(s, rank)[self._goes_to(s, rank)] for s in senders])

    def wrong_received(self, rank: int, values: Tensor, scales: Tensor) -> int:
        """Count the rows that differ from those sent to `rank`, by sender and then by token."""
        want_values, want_scales = [], []
        for sender in range(self.shape.pes):
            sent_values, sent_scales = self.fp8_rows(sender)
            chosen = self._goes_to(sender, rank)
            want_values.append(sent_values.view(torch.uint8)[chosen])
            want_scales.append(sent_scales[chosen])
        wrong_values = _wrong_rows(values.view(torch.uint8), torch.cat(want_values))
        return wrong_values + _wrong_rows(scales, torch.cat(want_scales))

    def wrong_sums(self, rank: int, sums: Tensor) -> int:
        """Count the rows that differ from an FP32 sum in rank order, rounded to BF16."""
        want = torch.zeros(self.shape.tokens, self.shape.hidden, device=DEVICE)
        for holder in range(self.shape.pes):
            want += self._result(rank, holder).float() * self._goes_to(rank, holder)[:, None]
        return _wrong_rows(sums, want.bfloat16())

    def _values(self, rank: int) -> Tensor:
        seed = (self.seed + 1) * self.shape.pes + rank
        return _uniform(self.shape.tokens, self.shape.hidden, seed=seed) * 2 - 1

    def _result(self, sender: int, holder: int) -> Tensor:
        return (self._values(sender) * (holder + 1)).bfloat16()

    def _goes_to(self, sender: int, receiver: int) -> Tensor:
        owners = self.ids(sender) // (self.shape.experts // self.shape.pes)
        return owners.eq(receiver).any(dim=1)


def _uniform(rows: int, columns: int, seed: int) -> Tensor:
    generator = torch.Generator(DEVICE).manual_seed(seed)
    return torch.rand(rows, columns, generator=generator, device=DEVICE)


def _wrong_rows(got: Tensor, want: Tensor) -> int:
    if got.shape != want.shape:
        return max(len(got), len(want), 1)
    return int(got.ne(want).any(dim=1).sum())
