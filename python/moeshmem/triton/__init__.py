"""Triton functions for kernels on NVIDIA's and AMD's GPUs. docs/triton.md is the manual.

`import moeshmem` does not import this package, so only its users need Triton.
"""

from ._shmem import context as context
from ._shmem import extern_libs as extern_libs
from ._shmem import fence as fence
from ._shmem import get as get
from ._shmem import get_nbi as get_nbi
from ._shmem import is_near as is_near
from ._shmem import my_pe as my_pe
from ._shmem import n_pes as n_pes
from ._shmem import ptr as ptr
from ._shmem import put as put
from ._shmem import put_nbi as put_nbi
from ._shmem import put_signal as put_signal
from ._shmem import put_signal_nbi as put_signal_nbi
from ._shmem import quiet as quiet
from ._shmem import signal as signal
from ._shmem import signal_fetch as signal_fetch
from ._shmem import wait_until as wait_until
from ._tiles import await_row_tile as await_row_tile
from ._tiles import return_address as return_address
from ._tiles import signal_row_tile as signal_row_tile
