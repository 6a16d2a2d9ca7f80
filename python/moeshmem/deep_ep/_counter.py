"""The ranks tell each other their counts before a dispatch in normal mode."""

from typing import NamedTuple

import torch

from ..config import Config
from ..errors import BatchFailedError, MismatchError
from ..exchange import Exchange
from ..pe import PE
from ._options import MAX_EXPERTS

# Each rank sends each peer one row of int32: a description of the call, the sender's number of
# tokens, how many of them go to that peer in all and in each round, and how many go to each of
# the peer's experts.
_TEXT_WORDS, ROUNDS = 40, 64
_TOKENS, _ROWS, _BY_ROUND = range(_TEXT_WORDS, _TEXT_WORDS + 3)
_LOADS = _BY_ROUND + ROUNDS
_REFUSED = "refused"


class Counts(NamedTuple):
    max_tokens: int
    """The most tokens on any rank, or 0 if the host does not wait to find out."""
    capacity: int
    """The rows that this rank receives, or their bound."""
    rounds: list[list[int]]
    """The rows from each rank in each of the first ROUNDS rounds."""


def counter_shape(pes: int) -> Config:
    """The exchange in which each rank sends one row of counts to each rank."""
    return Config(
        hidden=8,
        experts=pes,
        top_k=1,
        max_tokens=pes,
        layout="compact",
        rows="opaque",
        row_bytes=4 * (_LOADS + MAX_EXPERTS // pes),
        workgroups=1,
    )


class Counter:
    """Exchanges counts. A refusal travels in the same rows, so that it fails no stream."""

    def __init__(self, pe: PE) -> None:
        self._exchange = Exchange(pe, counter_shape(pe.size))
        self._pes = pe.size
        self._to_each = torch.arange(pe.size, device=pe.device)[:, None]
        self._tables: dict[str, torch.Tensor] = {}
        # This is made now, since a graph cannot copy from the host.
        self._refusal = self._table(_REFUSED)

    def count(
        self, call: str, mask: torch.Tensor, loads: torch.Tensor, step: int
    ) -> tuple[Counts, list[int]]:
        """Waits to learn how many rows each rank will send, and how many each local expert gets.

        `call` describes the dispatch, and must be the same everywhere. A round has `step` tokens.
        """
        table, local = self._table(call), len(loads) // self._pes
        table[:, _TOKENS].fill_(len(mask))
        table[:, _ROWS] = mask.sum(0)
        if len(mask) > step:
            sums = [part.sum(0) for part in torch.split(mask[: ROUNDS * step], step)]
            table[:, _BY_ROUND : _BY_ROUND + len(sums)] = torch.stack(sums, 1)
        table[:, _LOADS : _LOADS + local] = loads.reshape(self._pes, local)
        received = self._swap(table)[:, : _LOADS + local].cpu()
        texts = [row.tobytes().rstrip(b"\0").decode() for row in received[:, :_TEXT_WORDS].numpy()]
        if _REFUSED in texts:
            raise BatchFailedError(f"PE {texts.index(_REFUSED)} refused its part of the dispatch")
        for rank, text in enumerate(texts):
            if text != texts[0]:
                raise MismatchError(
                    f"rank 0 dispatches {texts[0]}, but rank {rank} {text}: make them the same"
                )
        tokens, rows = received[:, _TOKENS:_BY_ROUND].T.tolist()
        firsts = range(0, max(tokens), step)[:ROUNDS]
        rounds = [
            # A rank fills in only the rounds that it has, and none if it has only one.
            [
                0 if first >= sent else total if sent <= step else part
                for sent, total, part in zip(
                    tokens, rows, received[:, _BY_ROUND + number].tolist(), strict=True
                )
            ]
            for number, first in enumerate(firsts)
        ]
        return Counts(max(tokens), sum(rows), rounds), received[:, _LOADS:].sum(0).tolist()

    def refuse(self) -> None:
        """Takes the place of `count`, which then fails on the other ranks."""
        self._swap(self._refusal)

    def _swap(self, table: torch.Tensor) -> torch.Tensor:
        return self._exchange.dispatch(table, self._to_each).rows[: self._pes]

    def _table(self, text: str) -> torch.Tensor:
        if text not in self._tables:
            row = text.encode()[: 4 * _TEXT_WORDS].ljust(self._exchange.config.row_bytes, b"\0")
            # Later calls write to it, and may be outside inference mode.
            with torch.inference_mode(False):
                table = torch.frombuffer(bytearray(row * self._pes), dtype=torch.int32)
                self._tables[text] = table.view(self._pes, -1).to(self._to_each.device)
        return self._tables[text]
