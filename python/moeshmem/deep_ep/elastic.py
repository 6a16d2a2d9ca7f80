"""DeepEP v2's buffers. The names and order of the arguments are DeepEP's."""

import contextlib
import functools
import socket
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from .. import _abi
from .._compiler import untraced
from .._library import calls, check, integer
from .._rendezvous import Rendezvous
from .._tensors import address, capturing, check_matrix, check_tensor
from .._timeout import ENGINE_SECONDS
from ..errors import ArgumentError, ClosedError, Error, HeapFullError, UnsupportedError
from ..pe import choose_device
from . import _elastic, _shapes
from ._elastic import EPHandle, Options, Plan
from ._heap import open_for, open_pe
from ._options import MAX_TOP_K, Rows, at_least, check_experts, refuse, round_up, terms
from ._shapes import Shapes, Sizes
from ._stream import SideStream, keep_for_current_stream, raw_event
from .utils import EventHandle, EventOverlap

Result = TypeVar("Result")
_IDS, _BF16, _FP32 = (torch.int64, torch.int32), (torch.bfloat16,), (torch.float32,)
_MOST_ALIGNMENT = 1024
_MOST_PLANS = 1024
# Memory that is given in bytes alone is divided between rows and ids as for this hidden size.
_USUAL_HIDDEN = 2048


def get_physical_domain_size(group: Any) -> tuple[int, int]:
    """The machines, and the ranks on each. It is collective."""
    hosts = [""] * group.size()
    dist.all_gather_object(hosts, socket.gethostname(), group)
    return len(set(hosts)), len(hosts) // len(set(hosts))


def get_logical_domain_size(group: Any, allow_hybrid_mode: bool = True) -> tuple[int, int]:
    """All ranks are one domain, as counts and rows are the same on any number of machines."""
    return 1, group.size()


def _kind(tensor: Any) -> object:
    """All that the checks ask of a tensor."""
    return tensor.shape, tensor.dtype, tensor.device, tensor.layout


def _events(
    previous: object, before_epilogue: object, asynchronous: bool, deferred: bool
) -> tuple[EventHandle | None, EventHandle | None]:
    """Checks how a call is to overlap with the caller's work, and returns its two events."""
    if deferred and not asynchronous:
        raise ArgumentError("defer_epilogue is set: set async_with_compute_stream too")
    if previous is before_epilogue is None:
        return None, None
    first = raw_event("previous_event", previous)
    return first, raw_event("previous_event_before_epilogue", before_epilogue)


@untraced
class ElasticBuffer:
    """DeepEP 2.1's buffer. Making and destroying it are collective.

    It takes all its memory when it is made. Any shape that fits then works in any call, even while
    a graph is captured. A kernel that gives up fails its stream.
    """

    def __init__(
        self,
        group: Any,
        num_bytes: int | None = None,
        num_cpu_bytes: int = 0,
        num_max_tokens_per_rank: int = 0,
        hidden: int = 0,
        num_topk: int = 0,
        use_fp8_dispatch: bool = False,
        deterministic: bool = False,
        allow_hybrid_mode: bool = True,
        allow_multiple_reduction: bool = True,
        prefer_overlap_with_compute: bool = True,
        sl_idx: int | None = 3,
        num_allocated_qps: int = 0,
        num_cpu_timeout_secs: int = 300,
        num_gpu_timeout_secs: float = ENGINE_SECONDS,
        explicitly_destroy: bool = False,
        *,
        device: torch.device | str | None = None,
        **others: object,
    ) -> None:
        rendezvous = Rendezvous(group)
        self.group, self.rank_idx, self.num_ranks = group, rendezvous.rank, rendezvous.size
        try:
            refuse(num_cpu_bytes=num_cpu_bytes, **others)
            most = at_least(0, "num_max_tokens_per_rank", num_max_tokens_per_rank)
            self._hidden, self._timeout = at_least(0, "hidden", hidden), num_gpu_timeout_secs
            if num_bytes is not None:
                num_bytes = at_least(1, "num_bytes", num_bytes)
            elif not (most and hidden):
                raise ArgumentError(
                    "the buffer has no size: give num_bytes, or num_max_tokens_per_rank and hidden"
                )
            else:
                _shapes.usual_bytes(_shapes.room(most, hidden), self.num_ranks)  # checks the limits
            self.device = choose_device(device)
        except Exception:
            rendezvous.refuse()
            raise
        self.num_max_tokens_per_rank, self.deterministic = most, deterministic
        self.allow_hybrid_mode, self.explicitly_destroy = allow_hybrid_mode, explicitly_destroy
        self.allow_multiple_reduction = allow_multiple_reduction
        self.prefer_overlap_with_compute = prefer_overlap_with_compute
        self.num_allocated_qps = num_allocated_qps
        self._side = SideStream(self.device)
        self._open(num_bytes)
        self.num_scaleout_ranks, self.num_scaleup_ranks = 1, self.num_ranks
        self.scaleout_rank_idx, self.scaleup_rank_idx = 0, self.rank_idx
        self.num_rdma_ranks, self.num_nvlink_ranks = self._pe.machines, len(self._pe.near)

    def _open(self, num_bytes: int | None) -> None:
        open_with = functools.partial(open_pe, self.group, self.device, timeout=self._timeout)
        if num_bytes is None:
            room = _shapes.room(self.num_max_tokens_per_rank, self._hidden)
            pe, num_bytes = open_for(room, self.num_ranks, open_with)
        else:
            pe, hidden = open_with(num_bytes), self._hidden or _USUAL_HIDDEN
            if not (room := _shapes.largest_room(pe, hidden, num_bytes)).max_tokens:
                pe.close()
                raise HeapFullError(
                    f"num_bytes is {num_bytes}, which holds no token: use get_buffer_size_hint"
                )
        sums = bool(self.allow_hybrid_mode and self.allow_multiple_reduction)
        self.num_bytes, self._pe, self._shapes = num_bytes, pe, Shapes(pe, room, sums)
        self._plans: dict[object, Plan] = {}
        self._destroyed = False
        self._last_stream: tuple[int, Any] = (-1, None)
        self._deferred: Callable[[], object] | None = None

    def destroy(self) -> None:
        self._destroyed = True
        self._pe.close()

    @staticmethod
    def get_buffer_size_hint(
        group: Any,
        num_max_tokens_per_rank: int,
        hidden: int,
        num_topk: int = 0,
        use_fp8_dispatch: bool = False,
        allow_hybrid_mode: bool = True,
        allow_multiple_reduction: bool = True,
    ) -> int:
        """Room for that many tokens with any top-k, in BF16 or any narrower type."""
        most = num_max_tokens_per_rank
        # A buffer that is given no hidden size must hold them too.
        rooms = _shapes.room(most, hidden), _shapes.room_as(_USUAL_HIDDEN, most, hidden)
        return round_up(max(_shapes.usual_bytes(room, group.size()) for room in rooms), 2 << 20)

    @staticmethod
    def capture() -> EventHandle:
        return EventHandle()

    def get_comm_stream(self) -> torch.cuda.Stream:
        return self._side.require()

    def get_physical_domain_size(self) -> tuple[int, int]:
        return self.num_rdma_ranks, self.num_nvlink_ranks

    def get_logical_domain_size(self) -> tuple[int, int]:
        return 1, self.num_ranks

    def get_theoretical_num_sms(self, *_: object, **__: object) -> int:
        """As many as fill a Hopper GPU's links. A call with `num_sms=0` suits any GPU."""
        return 32

    def get_theoretical_num_qps(self, num_sms: int) -> int:
        return 1

    def barrier(
        self, use_comm_stream: bool = True, with_cpu_sync: bool = False, sequential: bool = True
    ) -> None:
        """Holds up the current stream until every rank has got as far."""
        self._begin({})
        pe = self._pe
        check(calls.barrier_on_stream(pe._handle, self._stream_in_order(), _abi.Team()))
        if with_cpu_sync:
            pe._synchronize()

    def _begin(self, others: dict[str, object]) -> None:
        if self._destroyed:
            raise ClosedError("the buffer has been destroyed")
        # The next call overwrites the rows that a deferred epilogue has yet to copy.
        if deferred := self._deferred:
            deferred()
        if others:
            refuse(**others)

    def _stream_in_order(self) -> int:
        """Returns the current stream, which is then behind the buffer's last call."""
        if (stream := self._pe._stream()) != self._last_stream[0] and self._side.stream:
            current = torch.cuda.current_stream(self.device)
            SideStream.follow(current, self._last_stream[1])
            self._last_stream = stream, current
        return stream

    def _run(
        self,
        work: Callable[[int], Result],
        inputs: tuple[object, ...],
        previous: EventHandle | None,
        asynchronous: bool,
    ) -> tuple[Result, EventOverlap]:
        """Gives `work` its stream, which is the current one unless the caller wants overlap."""
        if previous is None and not asynchronous:
            return work(self._stream_in_order()), EventOverlap()
        return self._side.run(
            lambda: work(self._stream_in_order()), inputs, EventOverlap(previous), asynchronous
        )

    def _take_turn(self, call: str) -> None:
        """Every refusal comes here, so that the peers' call pairs with no later one."""
        # An error here is dropped so that the caller sees the refusal. Later calls repeat it.
        if not self._destroyed:
            with contextlib.suppress(Error):
                self._stream_in_order()
                self._shapes.exchange._refuse(call, 0)

    def _shape(self, sizes: Sizes) -> int:
        try:
            return self._shapes.get(sizes)
        except HeapFullError:
            row_bytes = max(sizes.row_bytes + sizes.scale_bytes, 2 * sizes.hidden)
            raise HeapFullError(
                f"the buffer's {self.num_bytes} bytes hold {self._shapes.most_tokens(sizes)} tokens"
                f" a rank of {row_bytes} bytes with top-{sizes.top_k}, and num_max_tokens_per_rank"
                f" is {sizes.max_tokens}: lower that, or make the buffer with a larger num_bytes"
            ) from None

    def _own(self, handle: object) -> EPHandle:
        if not isinstance(handle, EPHandle):
            raise ArgumentError(f"handle is {type(handle).__name__}: give the one from dispatch")
        if handle._plan.pe is not self._pe:
            raise ArgumentError(
                "handle is of another buffer, or from before a resize: dispatch again"
            )
        return handle

    def _new_plan(self, rows: Any, scales: Any, ids: Any, weights: Any, given: Options) -> Plan:
        device, experts = self.device, given.experts
        tokens, width = check_matrix("x", rows, device, None)
        row_bytes, scale_bytes = width * rows.element_size(), 0
        if row_bytes % 16 or not row_bytes:
            raise ArgumentError(f"x has {row_bytes} bytes in a row: give a multiple of 16")
        if scales is not None:
            scale_bytes = 4 * check_matrix("the scales in x", scales, device, None, tokens)[1]
            if scales.element_size() != 4:
                raise ArgumentError(f"the scales in x are {scales.dtype}: view them as int32")
        _, top_k = check_matrix("topk_idx", ids, device, _IDS, tokens)
        if not 0 < top_k <= MAX_TOP_K:
            raise ArgumentError(f"topk_idx has {top_k} columns: give a top-k of 1 to {MAX_TOP_K}")
        if weights is not None:
            check_tensor("topk_weights", weights, device, _FP32, (tokens, top_k))
        check_experts("num_experts", experts, self.num_ranks)
        if experts > self.num_ranks * _shapes.MOST_COUNTED_EXPERTS:
            raise ArgumentError(
                f"num_experts is {experts}: give up to {_shapes.MOST_COUNTED_EXPERTS} a rank"
            )
        most = at_least(1, "num_max_tokens_per_rank", given.max_tokens)
        if tokens > most:
            raise ArgumentError(
                f"x has {tokens} tokens, and num_max_tokens_per_rank is {most}: raise that"
            )
        alignment = 1 if given.alignment is None else integer("expert_alignment", given.alignment)
        if not 0 < alignment <= _MOST_ALIGNMENT:
            raise ArgumentError(f"expert_alignment is {alignment}: give 1 to {_MOST_ALIGNMENT}")
        if given.zero_padding and not given.expands:
            raise ArgumentError("do_zero_padding is set: set do_expand too")
        workgroups = at_least(0, "num_sms", given.workgroups or 0)
        options = Options(int(experts), most, alignment, workgroups, *map(bool, given[4:]))
        sizes = Sizes(options.experts, top_k, most, row_bytes, scale_bytes)
        self._shape(sizes)
        # Results are usually as wide as the rows, and a combine costs less in its dispatch's shape.
        both = sizes._replace(hidden=round_up(min(width, _shapes.MOST_HIDDEN), 8))
        if self._shapes.most_tokens(both) >= most:
            sizes = both
        return Plan(self._shapes, sizes, options, rows, scales, ids, weights is not None)

    def _plan(self, rows: Any, scales: Any, ids: Any, weights: Any, *options: Any) -> Plan:
        """Checks the arguments, unless an earlier call's were of the same kind."""
        try:
            key = (
                _kind(rows),
                scales is None or _kind(scales),
                _kind(ids),
                weights is None or _kind(weights),
                options,
            )
            plan = self._plans.get(key)
        except (AttributeError, RuntimeError, TypeError):  # not a tensor; nested; not hashable
            return self._new_plan(rows, scales, ids, weights, Options(*options))
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._new_plan(rows, scales, ids, weights, Options(*options))
        return plan

    def dispatch(
        self,
        x: Rows,
        topk_idx: torch.Tensor | None = None,
        topk_weights: torch.Tensor | None = None,
        cumulative_local_expert_recv_stats: torch.Tensor | None = None,
        num_experts: int | None = None,
        num_max_tokens_per_rank: int | None = None,
        expert_alignment: int | None = None,
        num_sms: int = 0,
        num_qps: int = 0,
        previous_event: EventHandle | None = None,
        previous_event_before_epilogue: EventHandle | None = None,
        async_with_compute_stream: bool = False,
        allocate_on_comm_stream: bool = False,
        handle: EPHandle | None = None,
        do_handle_copy: bool = True,
        do_cpu_sync: bool | None = None,
        do_expand: bool = False,
        do_zero_padding: bool = False,
        use_tma_aligned_col_major_sf: bool = False,
        defer_epilogue: bool = False,
        **others: object,
    ) -> Any:
        """Returns rows or (rows, scales), ids, weights, a handle and an event.

        `x` is [tokens, any] of any dtype, or that with [tokens, any] scales of a 4-byte dtype. What
        is returned is new. It has a row for each token received, whose ids are local and -1 for
        other ranks' experts. With `do_expand` it has a row for each token and local expert.

        It waits for the host to learn the number of rows, unless `do_cpu_sync` is False or a
        `handle` gives the routing. With `defer_epilogue` it returns only the event, whose `wait`
        returns the rest.
        """
        load, asynchronous = cumulative_local_expert_recv_stats, async_with_compute_stream
        ids: Any = topk_idx
        try:
            self._begin(others)
            rows, scales = x if isinstance(x, tuple) and len(x) == 2 else (x, None)
            if handle is not None:
                if ids is not None or do_cpu_sync or bool(do_expand) != self._own(handle).do_expand:
                    raise ArgumentError(
                        "a handle has its own routing: give no topk_idx or do_cpu_sync, and"
                        " do_expand as in its dispatch"
                    )
                check_matrix("x", rows, self.device, None, handle._plan.tokens)
                num_experts, num_max_tokens_per_rank, expert_alignment = handle._plan.options[:3]
                ids, num_sms, do_cpu_sync = handle._ids, num_sms or handle.num_sms, False
            plan = self._plan(
                rows,
                scales,
                ids,
                topk_weights,
                num_experts,
                num_max_tokens_per_rank or self.num_max_tokens_per_rank,
                expert_alignment,
                num_sms,
                do_expand,
                do_zero_padding,
                use_tma_aligned_col_major_sf,
                do_cpu_sync is None or do_cpu_sync,
            )
            if load is not None:
                name = "cumulative_local_expert_recv_stats"
                address(name, load, self.device, (torch.int32,), (plan.local,))
            if plan.options.counts_on_host and capturing(self.device):
                raise ArgumentError("a graph cannot wait for the counts: set do_cpu_sync=False")
            previous, before_epilogue = _events(
                previous_event, previous_event_before_epilogue, asynchronous, defer_epilogue
            )
            self._shapes.limit_workgroups(plan.options.workgroups)
        except Exception:
            self._take_turn("resume" if handle is not None and topk_idx is None else "dispatch")
            raise

        given = rows, scales, ids, topk_weights, load, handle
        own_ids = None if do_handle_copy else topk_idx
        if asynchronous or previous or before_epilogue:
            overlap = previous, before_epilogue, asynchronous, defer_epilogue
            return self._dispatch_beside(plan, given, own_ids, *overlap)
        stream = self._stream_in_order()
        batch, ids = plan.send(stream, *given)
        return *plan.arrange(stream, batch, ids, handle, own_ids), EventOverlap()

    def _dispatch_beside(
        self,
        plan: Plan,
        given: tuple[Any, ...],
        own_ids: torch.Tensor | None,
        previous: EventHandle | None,
        before_epilogue: EventHandle | None,
        asynchronous: bool,
        deferred: bool,
    ) -> Any:
        """A dispatch that takes or gives events."""
        cached = given[-1]

        def send(stream: int) -> tuple[Any, torch.Tensor]:
            return plan.send(stream, *given)

        def arrange(stream: int, batch: Any, ids: torch.Tensor) -> tuple[Any, ...]:
            if before_epilogue is not None:
                before_epilogue.current_stream_wait()
            results = plan.arrange(stream, batch, ids, cached, own_ids)
            return *results, results[3]._memory  # which the caller's stream reads too

        inputs = given, cached and cached._memory
        if not deferred:
            results, event = self._run(
                lambda stream: arrange(stream, *send(stream)), inputs, previous, asynchronous
            )
            return *results[:4], event
        sent, event = self._run(send, inputs, previous, True)
        return self._defer(event, lambda stream: arrange(stream, *sent))

    def _defer(
        self, event: EventOverlap, arrange: Callable[[int], tuple[Any, ...]]
    ) -> EventOverlap:
        @functools.cache
        def finish() -> tuple[tuple[Any, ...], EventOverlap]:
            self._deferred = None
            return self._run(arrange, (), event.event, True)

        def wait() -> tuple[Any, ...]:
            results, done = finish()
            done.current_stream_wait()
            # A later call may have finished it from another stream.
            keep_for_current_stream(results)
            return results[:4]

        self._deferred = finish
        event.register_hook_after_wait(wait)
        return event

    def combine(
        self,
        x: torch.Tensor,
        handle: EPHandle,
        topk_weights: torch.Tensor | None = None,
        bias: torch.Tensor | tuple[torch.Tensor, torch.Tensor] | None = None,
        num_sms: int = 0,
        num_qps: int = 0,
        previous_event: EventHandle | None = None,
        previous_event_before_epilogue: EventHandle | None = None,
        async_with_compute_stream: bool = False,
        allocate_on_comm_stream: bool = False,
        defer_epilogue: bool = False,
        use_fp32_output: bool = False,
        **others: object,
    ) -> Any:
        """Returns each token's unweighted sum of `x`, its `topk_weights` back, and an event.

        `x` is BF16, with the dispatch's rows. The sum starts from the biases, is in FP32, and adds
        each rank's part in the order of the last choice that the rank holds. With
        `allow_hybrid_mode` and `allow_multiple_reduction`, several machines each sum their ranks'
        parts first, and round that to BF16.
        """
        device, biases = self.device, terms(bias)
        try:
            self._begin(others)
            plan = self._own(handle)._plan
            tokens, top_k, (experts, most) = plan.tokens, plan.top_k, plan.options[:2]
            # A rank's one row of a token is its own sum, and so is not rounded.
            if (
                handle.do_expand
                and not self.allow_multiple_reduction
                and min(top_k, plan.local) > 1
            ):
                raise UnsupportedError(
                    "allow_multiple_reduction is off, but moeshmem's expanded combine rounds each"
                    " rank's sum: turn it on (in vLLM, VLLM_DEEPEP_V2_ALLOW_MULTIPLE_REDUCTION=1),"
                    " or dispatch without do_expand"
                )
            rows = handle.num_expanded_tokens if handle.do_expand else handle.num_recv_tokens
            _, hidden = check_matrix("x", x, device, _BF16, rows)
            if hidden % 8 or not hidden:
                raise ArgumentError(f"x has {hidden} columns: give a multiple of 8")
            if topk_weights is not None:
                size = (rows,) if handle.do_expand else (rows, top_k)
                check_tensor("topk_weights", topk_weights, device, _FP32, size)
            if len(biases) > 2:
                raise ArgumentError(f"bias has {len(biases)} tensors: give one or two")
            for term in biases:
                check_tensor("bias", term, device, _BF16, (tokens, hidden))
            previous, before_epilogue = _events(
                previous_event,
                previous_event_before_epilogue,
                async_with_compute_stream,
                defer_epilogue,
            )
            shape = plan.shape
            if hidden != plan.hidden:
                shape = self._shape(Sizes(experts, top_k, most, hidden=hidden))
            self._shapes.limit_workgroups(at_least(0, "num_sms", num_sms or handle.num_sms))
        except Exception:
            self._take_turn("resume")
            raise

        def work(stream: int) -> tuple[torch.Tensor, torch.Tensor | None]:
            if before_epilogue is not None:
                before_epilogue.current_stream_wait()
            try:
                call = _elastic.Combine(
                    shape,
                    handle,
                    x.contiguous(),
                    None if topk_weights is None else _elastic.local_weights(handle, topk_weights),
                    [term.contiguous() for term in biases],
                    x.new_empty((tokens, hidden), dtype=torch.float32 if use_fp32_output else None),
                    None if topk_weights is None else topk_weights.new_empty((tokens, top_k)),
                )
            except Exception:
                self._shapes.exchange._refuse("resume", 0)
                raise
            _elastic.combine(stream, call)
            return call.out, call.weight_sums

        inputs = (x, topk_weights, bias, handle._memory)
        results, event = self._run(work, inputs, previous, async_with_compute_stream)
        if not defer_epilogue:
            return (*results, event)
        event.register_hook_after_wait(lambda: results)
        return event


@untraced
class EPBuffer(ElasticBuffer):
    """The same buffer as DeepEP 2.5 and later have it, with fewer arguments in other places."""

    def __init__(
        self,
        group: Any,
        num_bytes: int | None = None,
        num_max_tokens_per_rank: int = 0,
        hidden: int = 0,
        num_topk: int = 0,
        use_fp8_dispatch: bool = False,
        lb_allocation_plan_or_num_bytes: object = 0,
        *rest: Any,
        **options: Any,
    ) -> None:
        sizes = num_max_tokens_per_rank, hidden, num_topk, use_fp8_dispatch
        options["lb_allocation_plan_or_num_bytes"] = lb_allocation_plan_or_num_bytes
        super().__init__(group, num_bytes, 0, *sizes, *rest, **options)

    def dispatch(self, *given: Any, **options: Any) -> Any:
        if len(given) < 14:
            options.setdefault("do_handle_copy", False)
        return super().dispatch(*_without_epilogue_event(given, 10), **options)

    def combine(self, *given: Any, **options: Any) -> Any:
        return super().combine(*_without_epilogue_event(given, 7), **options)

    def resize(self, num_bytes: int, lb_allocation_plan_or_num_bytes: object = 0) -> None:
        """Replaces the memory. It is collective, and ends every handle and graph of the buffer."""
        try:
            self._begin({"lb_allocation_plan_or_num_bytes": lb_allocation_plan_or_num_bytes})
            num_bytes = at_least(1, "num_bytes", num_bytes)
        except Exception:
            self._pe._refuse()
            raise
        self._pe.barrier()
        self.destroy()
        self._open(num_bytes)


def _without_epilogue_event(given: tuple[Any, ...], position: int) -> tuple[Any, ...]:
    """Fills the place of `previous_event_before_epilogue`, which 2.5 has dropped."""
    return (*given[:position], None, *given[position:]) if len(given) > position else given
