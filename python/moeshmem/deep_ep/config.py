"""DeepEP's tuning knobs."""

import dataclasses

from ..errors import ArgumentError
from ._shapes import room_as, usual_bytes

# num_nvl_bytes is divided between rows and ids as for this hidden size.
NVL_HIDDEN = 1024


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
        return usual_bytes(room_as(NVL_HIDDEN, tokens, -(-hidden_bytes // 2)), num_ranks)

    def get_rdma_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        """Normal mode goes by `num_nvl_bytes` alone."""
        return 0
