"""MoRI's interface on moeshmem, as vLLM and SGLang call it. docs/engines.md has the differences."""

from . import ops, shmem

__all__ = ["ops", "shmem"]
