"""A Torchcomms back end, over the torch.distributed one. Torchcomms finds it as "moeshmem"."""

import collections
import itertools
import os
import types
from collections.abc import Callable
from typing import Any

import torch
import torchcomms
from torch._C._distributed_c10d import PrefixStore
from torch.distributed import Work
from torch.distributed.rendezvous import rendezvous

from .distributed import NAME, ProcessGroup, _in_turn, _missing
from .errors import ArgumentError, StartError
from .pe import choose_device

Tensors = list[torch.Tensor]

# In the order in which Torchcomms' own back ends read them.
_RANK_VARIABLES = (
    ("TORCHCOMM_RANK", "TORCHCOMM_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("RANK", "WORLD_SIZE"),
)

# A name can be used again, and a store keeps the keys of the communicator that had it.
_uses: collections.Counter[str] = collections.Counter()


class _SplitError(ArgumentError, RuntimeError):
    """Torchcomms' callers expect a RuntimeError."""


def _rank_and_size() -> tuple[int, int]:
    for rank, size in _RANK_VARIABLES:
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    raise StartError("no launcher gave a rank: use torchrun, or set TORCHCOMM_RANK and _SIZE")


def _options(op: Any = None, root: int = 0) -> Any:
    """What ProcessGroup reads of torch.distributed's options."""
    reduction = types.SimpleNamespace(op=op and op.type)
    return types.SimpleNamespace(asyncOp=False, reduceOp=reduction, rootRank=root)


def _missing_collective(name: str) -> Callable[..., None]:
    refuse = _in_turn(_missing(name))
    return lambda backend, *arguments: refuse(backend._group, *arguments)


def _unless_awaited(work: Work, async_op: bool) -> Work | None:
    if async_op:
        return work
    work.wait()
    return None


class Backend(torchcomms.TorchCommBackend):  # type: ignore[misc]
    """Collectives run on the current stream, `async_op` or not, so only transfers return work."""

    def init(self, device: torch.device, name: str, options: Any) -> None:
        rank, size = _rank_and_size()
        store = options.store
        if store is None:
            store, _, _ = next(rendezvous("env://", rank, size, timeout=options.timeout))
        _uses[name] += 1
        self._open(device, name, options, PrefixStore(str(_uses[name]), store), rank, size)

    def _open(
        self, device: torch.device, name: str, options: Any, store: Any, rank: int, size: int
    ) -> None:
        self._name, self._device, self._splits = name, choose_device(device), itertools.count()
        self._store = PrefixStore(f"{NAME}/{name}", store)
        self._group = ProcessGroup(self._store, rank, size, options.timeout)
        # Now, so that even the first collective can be captured.
        self._group._on(self._device)

    def finalize(self) -> None:
        self._group.shutdown()

    def get_rank(self) -> int:
        return self._group.rank()

    def get_size(self) -> int:
        return self._group.size()

    def get_backend_name(self) -> str:
        return NAME

    def get_comm_name(self) -> str:
        return self._name

    def split(self, ranks: list[int], name: str, options: Any) -> "Backend | None":
        me, number = self.get_rank(), next(self._splits)
        if not ranks:
            return None
        if me not in ranks or len(set(ranks) & set(range(self.get_size()))) != len(ranks):
            raise _SplitError(
                f"ranks is {ranks}: give none, or distinct ranks below {self.get_size()} that"
                f" include this one, {me}"
            )
        part, store = Backend(), PrefixStore(f"{number}/{min(ranks)}", self._store)
        part._open(self._device, name, options, store, ranks.index(me), len(ranks))
        return part

    def all_reduce(self, tensor: torch.Tensor, op: Any, _: bool) -> None:
        self._group.allreduce([tensor], _options(op))

    def reduce_scatter(self, output: torch.Tensor, inputs: Tensors, op: Any, _: bool) -> None:
        self._group.reduce_scatter([output], [inputs], _options(op))

    def reduce_scatter_single(
        self, output: torch.Tensor, input: torch.Tensor, op: Any, _: bool
    ) -> None:
        self._group.reduce_scatter_single(output, input, _options(op))

    def all_gather(self, outputs: Tensors, input: torch.Tensor, _: bool) -> None:
        self._group.allgather([outputs], [input], _options())

    def all_gather_v(self, outputs: Tensors, input: torch.Tensor, _: bool) -> None:
        self._group.alltoall(outputs, [input] * len(outputs), _options())

    def all_gather_single(self, output: torch.Tensor, input: torch.Tensor, _: bool) -> None:
        self._group.all_gather_single(output, input, _options())

    def all_to_all(self, outputs: Tensors, inputs: Tensors, _: bool) -> None:
        self._group.alltoall(outputs, inputs, _options())

    def all_to_all_single(self, output: torch.Tensor, input: torch.Tensor, _: bool) -> None:
        self._group.all_to_all_single(output, input, [], [], _options())

    def all_to_all_v_single(
        self,
        output: torch.Tensor,
        input: torch.Tensor,
        receives: list[int],
        sends: list[int],
        _: bool,
    ) -> None:
        self._group.all_to_all_single(output, input, receives, sends, _options())

    def broadcast(self, tensor: torch.Tensor, root: int, _: bool) -> None:
        self._group.broadcast([tensor], _options(root=root))

    def barrier(self, _: bool) -> None:
        """Holds up the stream, as NCCL's does."""
        self._group._on(self._device).barrier()

    def reduce(self, tensor: torch.Tensor, root: int, op: Any, _: bool) -> None:
        self._group.reduce([tensor], _options(op, root))

    def gather(self, outputs: Tensors, input: torch.Tensor, root: int, _: bool) -> None:
        self._group.gather([outputs], [input], _options(root=root))

    def scatter(self, output: torch.Tensor, inputs: Tensors, root: int, _: bool) -> None:
        self._group.scatter([output], [inputs], _options(root=root))

    def send(self, tensor: torch.Tensor, peer: int, async_op: bool) -> Work | None:
        return _unless_awaited(self._group.send([tensor], peer), async_op)

    def recv(self, tensor: torch.Tensor, peer: int, async_op: bool) -> Work | None:
        return _unless_awaited(self._group.recv([tensor], peer), async_op)

    reduce_scatter_v = _missing_collective("reduce_scatter_v")


torchcomms.register_backend(NAME, Backend)
