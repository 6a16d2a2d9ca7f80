"""DeepEP's tuning knobs."""

import dataclasses

from .._library import integer
from ..config import Config as Shape
from ..errors import ArgumentError

MAX_TOKENS = 16384
MAX_TOP_K = 32
MAX_EXPERTS = 4096


@dataclasses.dataclass(frozen=True)
class Config:
    """`num_sms` is the most workgroups in a kernel of normal mode, as far as they fit. The rest
    size DeepEP's queues, and here only the size hint."""

    num_sms: int = 20
    num_max_nvl_chunked_send_tokens: int = 6
    num_max_nvl_chunked_recv_tokens: int = 256
    num_max_rdma_chunked_send_tokens: int = 6
    num_max_rdma_chunked_recv_tokens: int = 256

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int) or value < 1:
                raise ArgumentError(f"{name} is {value!r}: give a positive integer")

    def get_nvl_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        """Room for as many tokens from each rank, in one round, as DeepEP's queues would hold."""
        tokens = max(1, self.num_sms // 2) * self.num_max_nvl_chunked_recv_tokens
        shape = Shape(
            hidden=round_up(hidden_bytes, 16) // 2,
            experts=MAX_TOP_K,
            top_k=MAX_TOP_K,
            max_tokens=min(tokens, MAX_TOKENS),
            layout="compact",
            sources=True,
        )
        return nvl_bytes(shape, num_ranks)

    def get_rdma_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        """Normal mode goes by `num_nvl_bytes` alone."""
        return 0


def nvl_bytes(shape: Shape, pes: int) -> int:
    """What a shape takes of `num_nvl_bytes`. Room for packets comes on top, so that DeepEP's own
    2 GB for 4096 of DeepSeek-V3's tokens makes one round, as `num_worst_tokens` needs."""
    return shape.heap_bytes(pes, uses_packets=False)


def nvl_room(num_nvl_bytes: int) -> int:
    """What normal mode may take of the heap, with its room for packets."""
    return num_nvl_bytes * 7 // 5


def check_experts(name: str, experts: int, pes: int) -> None:
    if not 0 < integer(name, experts) <= MAX_EXPERTS or experts % pes:
        raise ArgumentError(
            f"{name} is {experts}: give a multiple of the {pes} ranks, up to {MAX_EXPERTS}"
        )


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
