"""DeepEP's Buffer. The names and order of the arguments are DeepEP's, since callers use both."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from .._compiler import untraced
from .._library import integer
from .._rendezvous import Rendezvous
from .._tensors import capturing, check_tensor
from ..errors import ArgumentError, ClosedError, Error, MaskedError, PeerTimeoutError
from ..exchange import Exchange
from ..pe import PE, choose_device
from . import _fp4, _low_latency, _normal, _shrink, _signals
from ._counter import Counts, counter_shape
from ._heap import open_for, open_pe
from ._options import Rows, at_least, check_experts, refuse, round_up, terms, unsupported
from ._stream import SideStream
from .config import Config
from .utils import EventHandle, EventOverlap

Hook = Callable[[], None]


@untraced
class Buffer:
    """DeepEP v1's Buffer. Making and destroying it are collective.

    It allocates its heap when it is made, which is its only use of `group`. Any shape that fits
    then works in any call, even while a graph is captured. A kernel that gives up fails its stream,
    so the step's output is never delivered.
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
        self.group = comm if group is None else group
        rendezvous = Rendezvous(self.group)
        self.rank: int = rendezvous.rank
        self.group_size: int = rendezvous.size
        try:
            refuse(**others)
            if enable_shrink and not low_latency_mode:
                raise ArgumentError("enable_shrink is set: set low_latency_mode too")
            if not allow_nvlink_for_low_latency_mode:
                unsupported("allow_nvlink_for_low_latency_mode=False")
            self.num_nvl_bytes = at_least(0, "num_nvl_bytes", num_nvl_bytes)
            self.num_rdma_bytes = at_least(0, "num_rdma_bytes", num_rdma_bytes)
            self.device = choose_device(device)
            counter = counter_shape(self.group_size)
            heap_bytes = max(counter.heap_bytes(self.group_size, per_machine=n) for n in (0, 1))
            rdma_bytes = self.num_rdma_bytes * bool(low_latency_mode)
            room = _low_latency.room_in(rdma_bytes, self.group_size, bool(enable_shrink))
        except Exception:
            rendezvous.refuse()
            raise
        self.low_latency_mode = low_latency_mode
        self.explicitly_destroy = explicitly_destroy
        self.enable_shrink = bool(enable_shrink)

        def open_with(low_latency_bytes: int) -> PE:
            total = heap_bytes + self.num_nvl_bytes + low_latency_bytes
            return open_pe(self.group, self.device, total, elastic=self.enable_shrink)

        self._pe = open_for(room, self.group_size, open_with)[0] if room else open_with(0)
        self._normal = _normal.Normal(self._pe, self.num_nvl_bytes)
        self._low_latency = _low_latency.LowLatency(self._pe, room, self.num_rdma_bytes)
        self._side = SideStream(self.device)
        self._destroyed = False

    def destroy(self) -> None:
        """Frees the memory, once no tensor of a low-latency dispatch is left."""
        self._destroyed = True
        # A rank that has stalled, or that the others have masked, leaves without them.
        with contextlib.suppress(*(PeerTimeoutError, MaskedError) * self.enable_shrink):
            self._pe.close()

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

    get_combine_config = get_dispatch_config

    @staticmethod
    def get_low_latency_rdma_size_hint(
        num_max_dispatch_tokens_per_rank: int, hidden: int, num_ranks: int, num_experts: int
    ) -> int:
        """Room for that shape with any top-k and format, and so for any that needs less."""
        most = num_max_dispatch_tokens_per_rank
        return _low_latency.size_hint(most, hidden, num_ranks, num_experts)

    def get_comm_stream(self) -> torch.cuda.Stream:
        return self._side.require()

    def _begin(self, others: dict[str, object], previous_event: object = None) -> None:
        if self._destroyed:
            raise ClosedError("the Buffer has been destroyed")
        if others:
            refuse(**others)
        if previous_event is not None and not isinstance(previous_event, EventOverlap):
            raise ArgumentError(f"previous_event is {previous_event!r}: use Buffer.capture()")

    def _take_turn(self, take: Callable[..., None], *arguments: object) -> None:
        """Every refusal comes here, so that the peers' call pairs with no later one."""
        # An error here is dropped so that the caller sees the refusal. Later calls repeat it.
        if not self._destroyed:
            with contextlib.suppress(Error):
                self._side.run(lambda: take(*arguments), (), None, False)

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
        """Returns int32 token counts by rank, None, int32 token counts by expert, a bool
        [tokens, ranks] of where each token goes, and an event. `topk_idx` is [tokens, top_k]."""
        self._begin(others, previous_event)
        check_experts("num_experts", num_experts, self.group_size)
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
        """Returns rows or (rows, scales), ids, weights, each expert's count, a handle and an event.

        `x` is [tokens, hidden] of any dtype, or that with [tokens, any] scales. What is returned
        has a row for each token received. Its ids are local, and -1 for other ranks' experts.

        It waits for the host, unless it is given `num_worst_tokens`.
        """
        normal, pes, device = self._normal, self.group_size, self.device
        bounded = bool(num_worst_tokens)
        counting, known = handle is None and not bounded, Counts(0, num_worst_tokens, [])
        if counting and capturing(device):
            raise ArgumentError("a graph cannot wait for the counts: give num_worst_tokens")
        try:
            self._begin({})
            metadata, ints = normal.metadata(x, topk_idx, topk_weights), (torch.int32,)
            if handle is not None:
                (*_, mask, _), (experts, _, step, *_), known = _normal.unpack(handle, device, pes)
                check_tensor("x", metadata.rows, device, None, (len(mask), None))
            else:
                size = (len(metadata.rows), pes)
                mask = check_tensor(
                    "is_token_in_rank", is_token_in_rank, device, (torch.bool,), size
                )
                check_tensor("num_tokens_per_rank", num_tokens_per_rank, device, ints, (pes,))
                loads = check_tensor(
                    "num_tokens_per_expert", num_tokens_per_expert, device, ints, (None,)
                )
                check_experts("the length of num_tokens_per_expert", experts := len(loads), pes)
            sizes = normal.sizes(metadata, experts)
            if handle is not None and known.rounds and step <= sizes.max_tokens:
                sizes = sizes._replace(max_tokens=step)
            # Wider rows than the handle's may need shorter rounds, whose counts it does not have.
            counting |= handle is not None and sizes.max_tokens < min(step, known.max_tokens)
            self._begin(others, previous_event)
            refuse(num_tokens_per_rdma_rank=num_tokens_per_rdma_rank)
            at_least(0, "num_worst_tokens", num_worst_tokens)
            if integer("expert_alignment", expert_alignment) < 1:
                raise ArgumentError(f"expert_alignment is {expert_alignment}: give 1 or more")
            call, workgroups = _normal.Dispatch(metadata, mask, sizes), self._workgroups(config)
        except Exception:
            if handle is not None:
                self._take_turn(normal.refuse, "resume")
            elif counting:
                self._take_turn(normal.counter.refuse)
            else:
                self._take_turn(normal.refuse, "dispatch")
            raise

        def work() -> tuple[_normal.Metadata, _normal.Handle, list[int]]:
            counts, arrivals = known, list[int]()
            if handle is not None:
                normal.check_same_batch(handle)
            if counting:
                counts, arrivals = normal.count(call, loads if handle is None else None)
            return *normal.dispatch(call, counts, workgroups), arrivals

        inputs = (x, handle, is_token_in_rank, num_tokens_per_expert, topk_idx, topk_weights)
        (got, made, arrivals), event = self._side.run(work, inputs, previous_event, async_finish)
        rows: Rows = got.rows
        if got.scales is not None:
            rows = (got.rows, got.scales[:, 0] if x[1].dim() == 1 else got.scales)
        if handle is not None:
            return rows, got.ids, got.weights, None, None, event
        aligned = [round_up(load, expert_alignment) for load in arrivals]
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
        """Returns each token's unweighted sum of `x`, the same of `topk_weights`, and an event.

        `x` is [tokens received, hidden] in BF16, and `topk_weights` [tokens received, top_k].
        """
        normal = self._normal
        try:
            self._begin(others, previous_event)
            workgroups = self._workgroups(config)
            checked = normal.check_combine(x, handle, topk_weights, bias)
        except Exception:
            self._take_turn(normal.refuse, "resume")
            raise

        def work() -> tuple[torch.Tensor, torch.Tensor | None]:
            out, sums = normal.combine(x, checked, topk_weights, workgroups)
            for term in terms(bias):
                out += term.detach()
            return out, sums

        inputs = (x, tuple(handle), topk_weights, bias)
        (out, sums), event = self._side.run(work, inputs, previous_event, async_finish)
        return out, sums, event

    def _begin_low_latency(self, others: dict[str, object], async_finish: bool, hook: bool) -> None:
        self._begin(others)
        if not self.low_latency_mode:
            raise ArgumentError("low_latency_mode is False: make the Buffer with it")
        if hook and async_finish:
            raise ArgumentError("async_finish and return_recv_hook are both set: choose one")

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
        *,
        use_nvfp4: bool = False,
        x_global_scale: torch.Tensor | None = None,
        **others: object,
    ) -> tuple[Rows, torch.Tensor, Any, EventOverlap, Hook | None]:
        """Returns rows or (rows, scales), each local expert's count, a handle, an event and a hook.

        `x` is [tokens, hidden] in BF16, and `topk_idx` [tokens, top_k]. The rows are [local
        experts, ranks * num_max_dispatch_tokens_per_rank, hidden], in FP8 with `use_fp8`. Their
        column-major scales have an FP32 for each 128 channels, or an int32 for each 512 in UE8M0.

        `use_nvfp4` overrides `use_fp8`, and needs `x_global_scale`, whose first FP32 is read. The
        rows are then uint8, permuted to [rows, hidden / 2, local experts]. Their scales are E4M3,
        swizzled: [32, 4, rows / 128, 4, hidden / 64, local experts], rounded up.

        The rows and scales are the Buffer's own memory. Two batches can be in flight, and a batch's
        rows last until the first dispatch after its combine. The counts are the caller's.
        """
        mode, most = self._low_latency, num_max_dispatch_tokens_per_rank
        load, split = cumulative_local_expert_recv_stats, return_recv_hook
        kind: _low_latency.Format = "bf16"
        if use_nvfp4:
            kind = "nvfp4"
        elif use_fp8:
            kind = "ue8m0" if use_ue8m0 else "pow2" if round_scale else "fp32"
        try:
            self._begin_low_latency(others, async_finish, split)
            if dispatch_wait_recv_cost_stats is not None:
                refuse(dispatch_wait_recv_cost_stats=dispatch_wait_recv_cost_stats)
            if kind == "ue8m0" and not round_scale:
                raise ArgumentError("use_ue8m0 is set: set round_scale too")
            inputs = {}
            if use_nvfp4 or x_global_scale is not None:
                inputs = _fp4.global_scale(use_nvfp4, x_global_scale, self._pe.device)
            most = integer("num_max_dispatch_tokens_per_rank", most)
            experts = integer("num_experts", num_experts)
            shape = mode.check_dispatch(x, topk_idx, most, experts, load, kind)
        except Exception:
            self._take_turn(mode.refuse_dispatch)
            raise
        counts, handle, event, hook = self._send_low_latency(
            shape, x, topk_idx, load, inputs, async_finish, split
        )
        if use_nvfp4:
            return _fp4.received_nvfp4(handle.batch), counts, handle, event, hook
        # Each call gives new tensors, as SGLang empties those that it has finished with.
        rows = handle.batch.rows.detach()
        return (
            (rows, handle.batch.scales.detach()) if use_fp8 else rows,
            counts,
            handle,
            event,
            hook,
        )

    def low_latency_dispatch_fp4(
        self,
        x: torch.Tensor,
        x_scales: torch.Tensor,
        topk_idx: torch.Tensor,
        num_max_dispatch_tokens_per_rank: int,
        num_experts: int,
        *,
        per_token_scale: torch.Tensor | None = None,
        async_finish: bool = False,
        return_recv_hook: bool = False,
        swizzle_scales: bool = False,
        **others: object,
    ) -> tuple[tuple[Any, Any, Any], torch.Tensor, Any, EventOverlap, Hook | None]:
        """`low_latency_dispatch` of rows that are already in NVFP4, as SGLang's fork has it.

        `x` is [tokens, hidden / 2] in uint8, `x_scales` [tokens, hidden / 16] in uint8 or E4M3, and
        `per_token_scale` [tokens] in FP32. The first result has those three, with [local experts,
        rows] in place of tokens. With `swizzle_scales` the scales are shaped as under `use_nvfp4`.
        """
        mode, most = self._low_latency, num_max_dispatch_tokens_per_rank
        kind = _fp4.Quantized(per_token_scale is not None, bool(swizzle_scales))
        try:
            self._begin_low_latency(others, async_finish, return_recv_hook)
            inputs = _fp4.given_scales(x, x_scales, per_token_scale, self._pe.device)
            most = integer("num_max_dispatch_tokens_per_rank", most)
            experts = integer("num_experts", num_experts)
            shape = mode.check_dispatch(x, topk_idx, most, experts, None, kind)
        except Exception:
            self._take_turn(mode.refuse_dispatch)
            raise
        counts, handle, event, hook = self._send_low_latency(
            shape, x, topk_idx, None, inputs, async_finish, return_recv_hook
        )
        return _fp4.received(handle.batch, kind, x_scales.dtype), counts, handle, event, hook

    def _send_low_latency(
        self,
        shape: Exchange,
        x: torch.Tensor,
        ids: torch.Tensor,
        load: torch.Tensor | None,
        inputs: _fp4.Inputs,
        async_finish: bool,
        split: bool,
    ) -> tuple[torch.Tensor, _low_latency.Handle, EventOverlap, Hook | None]:
        if split:
            handle, counts = self._low_latency.dispatch(shape, x, ids, load, split, inputs)
            return counts, handle, EventOverlap(), handle.receive
        work = functools.partial(self._low_latency.dispatch, shape, x, ids, load, split, inputs)
        read = (x, ids, load, *inputs.values())
        (handle, counts), event = self._side.run(work, read, None, async_finish)
        return counts, handle, event, None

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
        *,
        overlap: bool = False,
        **others: object,
    ) -> tuple[torch.Tensor, EventOverlap, Hook | None]:
        """Returns each token's weighted sum, as [tokens, hidden] in BF16, an event and a hook.

        `x` has the shape of the dispatch's rows, in BF16. `topk_idx` and the FP32 `topk_weights`
        are [tokens, top_k]. An id that has become -1 since the dispatch is left out.

        With `overlap`, a GEMM on another stream may still be writing `x`. Rows are sent as it
        raises their counters, which you zero each step. There are two forms, whose keywords have
        no effect without `overlap`:

        comp_signal, block_m=64, threshold, num_sms=3, packed_recv_count: each `block_m` rows of a
            local expert have a counter, and are written once that has reached `threshold`.
        src_signals, src_signal_expect_value: each local expert has one counter. It takes 32 SMs.
        """
        mode, split = self._low_latency, return_recv_hook
        keywords = _signals.take_keywords(others) if others else others
        try:
            self._begin_low_latency(others, async_finish, split)
            if use_logfmt or combine_wait_recv_cost_stats is not None:
                refuse(
                    use_logfmt=use_logfmt, combine_wait_recv_cost_stats=combine_wait_recv_cost_stats
                )
            call = mode.check_combine(x, topk_idx, topk_weights, handle, zero_copy, out)
            signals = _signals.checked(handle.exchange, call[1], keywords) if overlap else None
        except Exception:
            self._take_turn(mode.refuse_combine, handle)
            raise
        if split:
            sums, hook = mode.combine(*call, signals, split)
            return sums, EventOverlap(), hook
        work = functools.partial(mode.combine, *call, signals, split)
        (sums, _), event = self._side.run(work, (call, signals), None, async_finish)
        return sums, event, None

    def get_next_low_latency_combine_buffer(self, handle: Any) -> torch.Tensor:
        """Where to write the results for a combine with `zero_copy`."""
        handle = _low_latency.checked(handle)
        handle.reopen()
        return handle.batch.results  # type: ignore[no-any-return]

    def clean_low_latency_buffer(
        self, num_max_dispatch_tokens_per_rank: int, hidden: int, num_experts: int
    ) -> None:
        """Gives up any batch in flight. No memory needs cleaning.

        With `enable_shrink` it is collective, and masks a rank that does not make the call.
        """
        self._low_latency.forget_batches()
        if self.enable_shrink:
            self._low_latency.mask_absent_ranks()

    def _begin_mask_call(self) -> PE:
        self._begin({})
        if not self.enable_shrink:
            raise ArgumentError("enable_shrink is False: make the Buffer with it")
        return self._pe

    def get_local_buffer_tensor(
        self, dtype: torch.dtype, size: Any = None, offset: int = 0, use_rdma_buffer: bool = False
    ) -> torch.Tensor:
        """An empty tensor, as engines ask for it only to clear it before they clean the mask."""
        if size is not None or not self.enable_shrink:
            unsupported("get_local_buffer_tensor")
        return torch.empty(0, dtype=dtype, device=self.device)

    def low_latency_update_mask_buffer(self, rank_to_mask: int, mask: bool = False) -> None:
        """Masks a rank for all ranks. To unmask it, every live rank and that one make the call."""
        _shrink.update(self._begin_mask_call(), rank_to_mask, mask)
        if not mask:
            self._low_latency.forget_batches()

    def low_latency_query_mask_buffer(self, mask_status: torch.Tensor) -> None:
        """Behind the current stream's work, sets an int32 for each rank: 1 if it is masked."""
        _shrink.query(self._begin_mask_call(), self._low_latency.exchange, mask_status)

    def low_latency_clean_mask_buffer(self) -> None:
        """Unmasks every rank that makes this call too. It is collective, and waits for the host."""
        _shrink.clean(self._begin_mask_call())
        self._low_latency.recover()
