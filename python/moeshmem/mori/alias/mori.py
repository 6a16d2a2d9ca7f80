"""Imported as `mori` when this folder is on the path. It has moeshmem's `ops` and `shmem`."""

import pkgutil
import sys

from moeshmem.mori import ops, shmem

# Engines move their KV caches with `mori.io`, so the rest of an installed MoRI stays in reach.
__path__: list[str] = pkgutil.extend_path([], "mori")
sys.modules.update({"mori.ops": ops, "mori.shmem": shmem})
