"""MoRI's start and end of a job. Its puts and symmetric tensors are not here."""

from torch._C._distributed_c10d import _resolve_process_group

from ..errors import ArgumentError
from . import _job

__all__ = ["shmem_finalize", "shmem_torch_process_group_init"]


def shmem_torch_process_group_init(group_name: str) -> int:
    """Has later ops use the group that is registered under this name. It is collective."""
    try:
        group = _resolve_process_group(group_name)  # type: ignore[arg-type]
    except (RuntimeError, TypeError):
        raise ArgumentError(
            f"group_name is {group_name!r}, which no group has: register one with"
            " torch._C._distributed_c10d._register_process_group"
        ) from None
    _job.start(group)
    return 0


def shmem_finalize() -> int:
    """Closes every op. It is collective."""
    _job.finish()
    return 0
