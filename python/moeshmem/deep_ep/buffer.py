"""DeepEP's Buffer. The names and order of the arguments are DeepEP's, since engines use both."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .._group import Introduction
from .._library import integer
from .._tensors import capturing, check_tensor
from ..errors import ArgumentError, ClosedError, UnsupportedError
from ..pe import choose_device
from . import _low_latency, _normal
from ._normal import Rows
from ._pool import Place
from ._stream import SideStream
from .config import MOST_CHOICES, Config, round_up
from .utils import EventHandle, EventOverlap

Hook = Callable[[], None]


def _unsupported(name: str) -> NoReturn:
    raise UnsupportedError(f"moeshmem's Buffer does not have {name}: turn it off, or use DeepEP")


def _refuse(**options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            _unsupported(name)


class Buffer:
    """DeepEP v1's Buffer. Making and destroying it are collective.

    Memory is allocated at the first call with a shape, up to `num_nvl_bytes` and room for packets
    in normal mode, and `num_rdma_bytes` in low-latency mode. That call cannot be captured.
    """

    num_sms: int = 20

    def __init__(
        self,
        group: Any,
        num_nvl_bytes: int = 0,
        num_rdma_bytes: int = 0,
        low_latency_mode: bool = False,
        num_qps_per_rank: int = 24,
        allow_nvlink_for_low_latency_mode: bool = True,
        allow_mnnvl: bool = False,
        use_fabric: bool = False,
        explicitly_destroy: bool = False,
        enable_shrink: bool = False,
        comm: Any = None,
        *,
        device: torch.device | str | None = None,
        **others: object,
    ) -> None:
        _refuse(use_fabric=use_fabric, enable_shrink=enable_shrink, **others)
        if not allow_nvlink_for_low_latency_mode:
            _unsupported("allow_nvlink_for_low_latency_mode=False")
        self.group = comm if group is None else group
        member = Introduction(self.group)
        self.rank: int = member.rank
        self.group_size: int = member.size
        self.num_nvl_bytes = integer("num_nvl_bytes", num_nvl_bytes)
        self.num_rdma_bytes = integer("num_rdma_bytes", num_rdma_bytes)
        self.low_latency_mode = low_latency_mode
        self.explicitly_destroy = explicitly_destroy
        self.enable_shrink = False
        self.device = choose_device(device)
        place = Place(self.group, self.device, self.group_size)
        self._normal = _normal.Normal(place, self.num_nvl_bytes)
        self._low_latency = _low_latency.LowLatency(self._normal.place, self.num_rdma_bytes)
        self._side = SideStream(self.device)
        self._destroyed = False

    def destroy(self) -> None:
        """Frees the memory. Without it that lasts until the process ends."""
        self._destroyed = True
        self._low_latency.pool.close()
        self._normal.close()

    @staticmethod
    def is_sm90_compiled() -> bool:
        """Whether there is FP8, which is what callers want to know."""
        return True

    @staticmethod
    def set_num_sms(new_num_sms: int) -> None:
        Buffer.num_sms = Config(new_num_sms).num_sms

    @staticmethod
    def capture() -> EventOverlap:
        return EventOverlap(EventHandle())

    @staticmethod
    def get_dispatch_config(num_ranks: int) -> Config:
        return Config(Buffer.num_sms)

    @staticmethod
    def get_combine_config(num_ranks: int) -> Config:
        return Config(Buffer.num_sms)

    @staticmethod
    def get_low_latency_rdma_size_hint(
        num_max_dispatch_tokens_per_rank: int, hidden: int, num_ranks: int, num_experts: int
    ) -> int:
        """A bound for any top-k and format. Only what a shape needs is allocated."""
        sizes = (num_max_dispatch_tokens_per_rank, hidden, num_experts, MOST_CHOICES)
        return max(
            _low_latency.shape_of(*sizes, "bf16").heap_bytes(num_ranks),
            _low_latency.shape_of(*sizes, "fp32").heap_bytes(num_ranks),
        )

    def get_comm_stream(self) -> torch.cuda.Stream:
        return self._side.stream or _unsupported("a stream on the CPU")

    def _begin(self, others: dict[str, object]) -> None:
        if self._destroyed:
            raise ClosedError("the Buffer has been destroyed")
        if others:
            _refuse(**others)

    def _check_experts(self, name: str, experts: int) -> None:
        if not 0 < integer(name, experts) <= _normal.MOST_EXPERTS or experts % self.group_size:
            raise ArgumentError(
                f"{name} is {experts}: give a multiple of the {self.group_size} ranks, up to"
                f" {_normal.MOST_EXPERTS}"
            )

    def _workgroups(self, config: Config | None) -> int:
        if not isinstance(config, Config | None):
            raise ArgumentError(f"config is {config!r}: give a Config of this package")
        return config.num_sms if config else Buffer.num_sms

    def get_dispatch_layout(
        self,
        topk_idx: torch.Tensor,
        num_experts: int,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
        **others: object,
    ) -> tuple[torch.Tensor, None, torch.Tensor, torch.Tensor, EventOverlap]:
        """The tokens for each rank; None; those for each expert; each token's ranks; an event."""
        self._begin(others)
        self._check_experts("num_experts", num_experts)
        check_tensor("topk_idx", topk_idx, self.device, _low_latency.IDS, (None, None))
        (for_ranks, for_experts, mask), event = self._side.run(
            lambda: _normal.layout(topk_idx, num_experts, self.group_size),
            (topk_idx,),
            previous_event,
            async_finish,
        )
        return for_ranks, None, for_experts, mask, event

    def dispatch(
        self,
        x: Rows,
        handle: Any = None,
        num_tokens_per_rank: torch.Tensor | None = None,
        num_tokens_per_rdma_rank: torch.Tensor | None = None,
        is_token_in_rank: torch.Tensor | None = None,
        num_tokens_per_expert: torch.Tensor | None = None,
        topk_idx: torch.Tensor | None = None,
        topk_weights: torch.Tensor | None = None,
        expert_alignment: int = 1,
        num_worst_tokens: int = 0,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
        **others: object,
    ) -> tuple[Rows, torch.Tensor | None, torch.Tensor | None, Any, Any, EventOverlap]:
        """Rows or (rows, scales); local ids; weights; each expert's count; a handle; an event.

        It waits for the host, unless it is given `num_worst_tokens`.
        """
        self._begin(others)
        _refuse(num_tokens_per_rdma_rank=num_tokens_per_rdma_rank)
        normal, pes, workgroups = self._normal, self.group_size, self._workgroups(config)
        counting = handle is None and not num_worst_tokens
        if counting and capturing(self.device):
            raise ArgumentError("a graph cannot wait for the counts: give num_worst_tokens")

        def checked() -> tuple[_normal.Cargo, torch.Tensor, int]:
            cargo = normal.cargo(x, topk_idx, topk_weights)
            if integer("expert_alignment", expert_alignment) < 1:
                raise ArgumentError(f"expert_alignment is {expert_alignment}: give 1 or more")
            if integer("num_worst_tokens", num_worst_tokens) < 0:
                raise ArgumentError(f"num_worst_tokens is {num_worst_tokens}: give 0 or more")
            if handle is not None:
                mask = _normal.checked(handle).mask
                check_tensor("x", cargo.rows, self.device, None, (len(mask), None))
                return cargo, mask, handle.shape.experts
            ints, size = (torch.int32,), (len(cargo.rows), pes)
            mask = check_tensor(
                "is_token_in_rank", is_token_in_rank, self.device, (torch.bool,), size
            )
            check_tensor("num_tokens_per_rank", num_tokens_per_rank, self.device, ints, (pes,))
            loads = check_tensor(
                "num_tokens_per_expert", num_tokens_per_expert, self.device, ints, (None,)
            )
            self._check_experts("the length of num_tokens_per_expert", len(loads))
            return cargo, mask, len(loads)

        def work() -> tuple[_normal.Cargo, _normal.Handle, list[int]]:
            try:
                cargo, mask, experts = checked()
            except ArgumentError:
                if counting:
                    normal.refuse()
                raise
            loads: list[int] = []
            if handle is not None:
                counts = handle.counts
            elif num_worst_tokens or num_tokens_per_expert is None:
                counts = _normal.Counts(0, num_worst_tokens)
            else:
                counts, loads = normal.count(mask, num_tokens_per_expert)
            return *normal.dispatch(cargo, mask, experts, counts, workgroups), loads

        inputs = (x, handle, is_token_in_rank, num_tokens_per_expert, topk_idx, topk_weights)
        (got, made, loads), event = self._side.run(work, inputs, previous_event, async_finish)
        rows: Rows = got.rows
        if got.scales is not None:
            rows = (got.rows, got.scales[:, 0] if x[1].dim() == 1 else got.scales)
        if handle is not None:
            return rows, got.ids, got.weights, None, None, event
        aligned = [round_up(load, expert_alignment) for load in loads]
        return rows, got.ids, got.weights, aligned, made, event

    def combine(
        self,
        x: torch.Tensor,
        handle: Any,
        topk_weights: torch.Tensor | None = None,
        bias: torch.Tensor | tuple[torch.Tensor, torch.Tensor] | None = None,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
        **others: object,
    ) -> tuple[torch.Tensor, torch.Tensor | None, EventOverlap]:
        """Each token's plain sum of rows; the same of `topk_weights`, if given; an event."""
        self._begin(others)
        handle, workgroups = _normal.checked(handle), self._workgroups(config)

        def work() -> tuple[torch.Tensor, torch.Tensor | None]:
            out, sums = self._normal.combine(x, handle, topk_weights, workgroups)
            for term in bias if isinstance(bias, tuple) else (bias,):
                if term is not None:
                    out += check_tensor("bias", term, self.device, (out.dtype,), out.shape)
            return out, sums

        inputs = (x, topk_weights, bias)
        (out, sums), event = self._side.run(work, inputs, previous_event, async_finish)
        return out, sums, event

    def _run_low_latency(
        self, work: Callable[[], Any], inputs: tuple[object, ...], async_finish: bool, hook: bool
    ) -> tuple[Any, EventOverlap]:
        if not self.low_latency_mode:
            raise ArgumentError("low_latency_mode is False: make the Buffer with it")
        if not hook:
            return self._side.run(work, inputs, None, async_finish)
        if async_finish:
            raise ArgumentError("async_finish and return_recv_hook are both set: choose one")
        return work(), EventOverlap()

    def low_latency_dispatch(
        self,
        x: torch.Tensor,
        topk_idx: torch.Tensor,
        num_max_dispatch_tokens_per_rank: int,
        num_experts: int,
        cumulative_local_expert_recv_stats: torch.Tensor | None = None,
        dispatch_wait_recv_cost_stats: torch.Tensor | None = None,
        use_fp8: bool = True,
        round_scale: bool = False,
        use_ue8m0: bool = False,
        async_finish: bool = False,
        return_recv_hook: bool = False,
        **others: object,
    ) -> tuple[Rows, torch.Tensor, Any, EventOverlap, Hook | None]:
        """Rows or (rows, scales); each local expert's count; a handle; an event; a hook.

        The tensors are the Buffer's own. Two batches can be in flight, and a batch's tensors last
        until the first dispatch after its combine.
        """
        self._begin(others)
        _refuse(dispatch_wait_recv_cost_stats=dispatch_wait_recv_cost_stats)
        self._check_experts("num_experts", num_experts)
        most = integer("num_max_dispatch_tokens_per_rank", num_max_dispatch_tokens_per_rank)
        kind: _low_latency.Format = "bf16"
        if use_fp8:
            if use_ue8m0 and not round_scale:
                raise ArgumentError("use_ue8m0 is set: set round_scale too")
            kind = "ue8m0" if use_ue8m0 else "pow2" if round_scale else "fp32"
        load, split = cumulative_local_expert_recv_stats, return_recv_hook
        (handle, hook), event = self._run_low_latency(
            lambda: self._low_latency.dispatch(x, topk_idx, most, num_experts, load, kind, split),
            (x, topk_idx, load),
            async_finish,
            split,
        )
        batch = handle.batch
        return (
            (batch.rows, batch.scales) if use_fp8 else batch.rows,
            batch.counts,
            handle,
            event,
            hook,
        )

    def low_latency_combine(
        self,
        x: torch.Tensor,
        topk_idx: torch.Tensor,
        topk_weights: torch.Tensor,
        handle: Any,
        use_logfmt: bool = False,
        zero_copy: bool = False,
        async_finish: bool = False,
        return_recv_hook: bool = False,
        out: torch.Tensor | None = None,
        combine_wait_recv_cost_stats: torch.Tensor | None = None,
        **others: object,
    ) -> tuple[torch.Tensor, EventOverlap, Hook | None]:
        """Each token's weighted sum; an event; a hook."""
        self._begin(others)
        _refuse(use_logfmt=use_logfmt, combine_wait_recv_cost_stats=combine_wait_recv_cost_stats)
        handle, split = _low_latency.checked(handle), return_recv_hook
        results = None if zero_copy else check_tensor("x", x, self.device, None, None)
        (sums, hook), event = self._run_low_latency(
            lambda: self._low_latency.combine(results, topk_idx, topk_weights, handle, out, split),
            (x, topk_idx, topk_weights, out),
            async_finish,
            split,
        )
        return sums, event, hook

    def get_next_low_latency_combine_buffer(self, handle: Any) -> torch.Tensor:
        """Where to write the results for a combine with `zero_copy`."""
        handle = _low_latency.checked(handle)
        handle.reopen()
        return handle.batch.results  # type: ignore[no-any-return]

    def clean_low_latency_buffer(
        self, num_max_dispatch_tokens_per_rank: int, hidden: int, num_experts: int
    ) -> None:
        """Gives up any batch in flight. No memory needs cleaning."""
        self._low_latency.forget_batches()

    def get_local_buffer_tensor(self, *_: object, **__: object) -> NoReturn:
        _unsupported("get_local_buffer_tensor")

    def low_latency_update_mask_buffer(self, rank_to_mask: int, mask: bool = False) -> NoReturn:
        _unsupported("low_latency_update_mask_buffer")

    def low_latency_query_mask_buffer(self, mask_status: torch.Tensor) -> NoReturn:
        _unsupported("low_latency_query_mask_buffer")

    def low_latency_clean_mask_buffer(self) -> NoReturn:
        _unsupported("low_latency_clean_mask_buffer")
