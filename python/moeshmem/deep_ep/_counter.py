"""The ranks tell each other their counts before a dispatch in normal mode."""

from typing import NamedTuple

import torch

from ..config import Config
from ..errors import BatchFailedError, MismatchError
from ..exchange import Exchange
from ..pe import PE
from .config import MAX_EXPERTS

# Each rank sends each peer one row of int32: a description of the call, the sender's number of
# tokens, how many of them go to that peer, and how many go to each of the peer's experts.
_TEXT_WORDS = 40
_TOKENS, _ROWS, _LOADS = range(_TEXT_WORDS, _TEXT_WORDS + 3)
_REFUSED = "refused"


class Counts(NamedTuple):
    max_tokens: int
    """The most tokens on any rank, or 0 if the host does not wait to find out."""
    capacity: int
    """The rows that this rank receives, or their bound."""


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

    def count(self, call: str, mask: torch.Tensor, loads: torch.Tensor) -> tuple[Counts, list[int]]:
        """Waits to learn how many rows each rank will send, and how many each local expert gets.

        `call` describes the dispatch, and must be the same on every rank.
        """
        table, local = self._table(call), len(loads) // self._pes
        table[:, _TOKENS].fill_(len(mask))
        table[:, _ROWS] = mask.sum(0)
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
        tokens, rows, *experts = received[:, _TOKENS:].T.tolist()
        return Counts(max(tokens), sum(rows)), [sum(each) for each in experts]

    def refuse(self) -> None:
        """Takes the place of `count`, which then fails on the other ranks."""
        self._swap(self._refusal)

    def compare(self, tag: int) -> None:
        """Fails unless every rank gives the same tag. It does not wait for the host."""
        self._exchange.dispatch(self._refusal[:0], self._to_each[:0], tag=tag)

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
