"""The timeout of a PE that is opened on another interface's behalf."""

import os

# DeepEP waits as long, since serving engines compile kernels between calls.
ENGINE_SECONDS = 100


def unless_overridden(seconds: float) -> float:
    """A PE that is given 0 reads MOESHMEM_TIMEOUT."""
    return 0 if os.environ.get("MOESHMEM_TIMEOUT") else seconds
