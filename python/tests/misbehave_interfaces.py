"""The interfaces that misbehave.py drives: their calls, their bad arguments, and plain answers.

A call is a method that takes a layer. It reaches the library through `make`, which may spoil the
arguments and raises if the call fails, and then it checks what it was given.
"""

import contextlib
import ctypes
import dataclasses
import datetime
import functools
from typing import ClassVar, NamedTuple

import torch
import torch.distributed as dist

import moeshmem
import moeshmem.distributed
from moeshmem import _abi, deep_ep
from moeshmem._library import calls, check
from workload import Tokens, expert, layer, make_tokens, poison

SHAPE = moeshmem.Config(hidden=16, experts=6, top_k=2, max_tokens=8, layout="expert", maskable=True)


tokens_of = functools.lru_cache(64)(make_tokens)


def same(got, wanted):
    assert got.dtype == wanted.dtype and torch.equal(got, wanted), f"{got} is not {wanted}"


class Mistake(NamedTuple):
    """In any of `calls`, `argument` becomes `value`, or what that makes of the good one."""

    calls: str
    argument: str
    value: object
    retried: bool = False
    """The peers still need the call, so it is made again."""
    guessed: bool = False
    """It hides where the peers are, so more than its layer may fail."""


class Interface:
    layers: ClassVar[list[str]]
    """The calls of each kind of layer."""
    mistakes: ClassVar[list[Mistake]]
    masks = False

    def __init__(self, make, store, rank, size, deadline):
        self.make, self.store, self.deadline = make, store, deadline
        self.rank, self.size, self.live = rank, size, range(size)
        self.group = moeshmem.distributed._StoreGroup(
            store, "start", rank, range(size), store.timeout
        )

    def recover(self, live):
        """With no way to mask, the survivors start a job of their own."""
        with contextlib.suppress(moeshmem.Error):  # a peer may be elsewhere
            self.close()
        store = dist.PrefixStore("after", self.store)
        self.__init__(self.make, store, live.index(self.rank), len(live), self.deadline)
        self.open()

    def shape(self, at):
        return SHAPE

    def tokens(self, at, rank):
        return tokens_of(self.shape(at), rank, at.seed, (at.seed >> 4 * rank) % 9)

    def arrivals(self, at, experts):
        """The rows that have any of the experts, by source and then by token."""
        sources = (self.tokens(at, rank) for rank in self.live)
        return torch.cat(
            [rows[torch.isin(ids, torch.tensor(experts)).any(1)] for rows, ids, _ in sources]
        )

    def output(self, at):
        rows, ids, weights = self.tokens(at, self.rank)
        owners = ids // (SHAPE.experts // self.size)
        kept = torch.isin(owners, torch.tensor(self.live))
        return layer(Tokens(rows, ids.where(kept, -1), weights))

    def chunks(self, at, length, dtype=torch.float32):
        """What each member has for each, in whole numbers whose sums are exact."""
        size, random = len(self.live), torch.Generator().manual_seed(at.seed)
        return torch.randint(1 << 20, (size, size, length), generator=random).to(dtype)


DISPATCHES, COMBINES = "dispatch dispatch_send", "combine combine_send"


class Python(Interface):
    masks = True
    layers: ClassVar = [
        "dispatch combine",
        "dispatch_send dispatch_receive combine_send combine_receive",
        "dispatch combine reopen combine",
        "dispatch save_routing resume combine",
        "all_reduce",
        "all_gather",
        "open_exchange",
    ]
    mistakes: ClassVar = [
        Mistake(DISPATCHES, "rows", None),
        Mistake(DISPATCHES, "rows", torch.Tensor.float),
        Mistake(DISPATCHES, "ids", lambda ids: ids + 100),
        Mistake(DISPATCHES, "weights", "heavy"),
        Mistake(DISPATCHES, "tag", -1),
        Mistake(DISPATCHES, "tag", 1000),
        Mistake(DISPATCHES + " resume", "lane", 1),
        Mistake(DISPATCHES + " resume", "lane", "first"),
        Mistake(COMBINES + " reopen", "batch", None),
        Mistake(COMBINES, "results", torch.Tensor.float),
        Mistake(COMBINES, "results", lambda results: results[:1]),
        Mistake("dispatch_receive combine_receive save_routing", "batch", None, retried=True),
        Mistake("combine combine_receive", "out", torch.empty(1), retried=True),
        Mistake("resume", "routing", None),
        Mistake("all_reduce all_gather", "src", None),
        Mistake("all_reduce all_gather", "dst", lambda dst: dst[1:]),
        Mistake("all_reduce", "op", "max"),
        Mistake("all_reduce", "op", "median"),
        Mistake("open_exchange", "config", None),
        Mistake("open_exchange", "config", dataclasses.replace(SHAPE, top_k=1)),
    ]

    def open(self):
        self.pe = moeshmem.PE(self.group, device="cpu", timeout=self.deadline)
        self.exchange = moeshmem.Exchange(self.pe, SHAPE)
        self.communicator = moeshmem.Communicator(self.pe)

    def close(self):
        if hasattr(self, "pe"):
            self.pe.close()

    def recover(self, live):
        self.live = live
        self.pe.mask(*set(range(self.size)).difference(live))
        self.exchange.recover()
        self.communicator.close()
        team = range(live[0], live[-1] + 1, live[1] - live[0])
        self.communicator = moeshmem.Communicator(self.pe, team)

    def on_exchange(self, name, **arguments):
        return self.make(getattr(self.exchange, name), **arguments)

    def on_communicator(self, name, **arguments):
        self.make(getattr(self.communicator, name), **arguments)

    def send(self, name, at):
        tokens = self.tokens(at, self.rank)._asdict()
        at.batch = self.on_exchange(name, **tokens, lane=0, tag=at.tag)

    def received(self, at):
        batch, rows = at.batch, [self.arrivals(at, [e]) for e in self.exchange.local_experts]
        assert batch.counts.tolist() == [len(each) for each in rows]
        same(batch.rows[: batch.counts.sum()], torch.cat(rows))
        at.results, at.wanted = expert(batch.rows, batch.ids), self.output(at)

    def dispatch(self, at):
        self.send("dispatch", at)
        self.received(at)

    def dispatch_send(self, at):
        self.send("dispatch_send", at)

    def dispatch_receive(self, at):
        self.on_exchange("dispatch_receive", batch=at.batch)
        self.received(at)

    def combine(self, at):
        out = poison(at.wanted)
        self.on_exchange("combine", batch=at.batch, out=out, results=at.results)
        same(out, at.wanted)

    def combine_send(self, at):
        self.on_exchange("combine_send", batch=at.batch, results=at.results)

    def combine_receive(self, at):
        out = poison(at.wanted)
        self.on_exchange("combine_receive", batch=at.batch, out=out)
        same(out, at.wanted)

    def reopen(self, at):
        self.on_exchange("reopen", batch=at.batch)
        at.results, at.wanted = 2 * at.results, 2 * at.wanted

    def save_routing(self, at):
        at.routing = self.on_exchange("save_routing", batch=at.batch)

    def resume(self, at):
        at.batch = self.on_exchange("resume", routing=at.routing, lane=0)

    def collective(self, name, at, answer, **others):
        sources = self.chunks(at, 1000 if at.seed % 2 else 4)[:, 0]
        dst = poison(wanted := answer(sources))
        self.communicator.set_tag(at.tag)
        self.on_communicator(name, dst=dst, src=sources[self.communicator.rank], **others)
        same(dst, wanted)

    def all_reduce(self, at):
        self.collective("all_reduce", at, lambda sources: sources.sum(0), op="sum")

    def all_gather(self, at):
        self.collective("all_gather", at, torch.Tensor.flatten)

    def open_exchange(self, at):
        config = dataclasses.replace(SHAPE, max_tokens=at.number)
        self.make(moeshmem.Exchange, pe=self.pe, config=config).close()


def edited(**fields):
    def edit(structure):
        copy = type(structure).from_buffer_copy(structure)
        for name, value in fields.items():
            setattr(copy, name, value)
        return copy

    edit.__qualname__ = f"edited({fields})"
    return edit


def from_a_newer_header(structure):
    """It has a field that the library does not know, and that is set."""
    memory = bytearray(bytes(structure) + b"\1" * 8)
    longer = type(structure).from_buffer(memory)
    longer.size = len(memory)
    return longer


def call_c(name, **arguments):
    check(getattr(calls, name)(*arguments.values()))


class C(Python):
    """The package opens the objects and wraps the memory. The calls go straight to the library."""

    mistakes: ClassVar = [
        *(
            Mistake(names, argument, value, retried)
            for names, argument, retried in [
                (DISPATCHES, "tokens", False),
                (DISPATCHES + " resume", "to", False),
                (COMBINES + " reopen", "batch", False),
                ("dispatch_receive combine_receive save_routing", "batch", True),
                ("combine", "out", False),
                ("combine_receive", "out", True),
                ("resume", "routing", False),
                ("open_exchange", "config", False),
            ]
            for value in (None, edited(size=0), edited(size=12))
        ),
        Mistake(DISPATCHES, "tokens", from_a_newer_header),
        Mistake(DISPATCHES, "tokens", edited(count=1, rows=0)),
        Mistake(DISPATCHES, "tokens", edited(count=1 << 62)),
        Mistake(DISPATCHES, "tokens", edited(lane=1)),
        Mistake(DISPATCHES, "tokens", edited(tag=-1)),
        Mistake(COMBINES, "results", edited(size=0)),
        Mistake(COMBINES, "results", edited(count=1)),
        Mistake(COMBINES, "results", from_a_newer_header),
        Mistake("combine combine_receive", "out", edited(rows=0), retried=True),
        Mistake("resume", "routing", edited(bytes=16)),
        Mistake("resume", "lane", -1),
        Mistake("all_reduce all_gather", "dst", None),
        Mistake("all_reduce all_gather", "count", -1),
        Mistake("all_reduce all_gather", "count", 2),
        Mistake("all_reduce all_gather", "kind", 9),
        Mistake("all_reduce", "op", _abi.REDUCE["max"]),
        Mistake("open_exchange", "config", edited(layout=9)),
        Mistake("open_exchange", "exchange", None),
    ]

    def on_handle(self, name, handle, **arguments):
        self.make(functools.partial(call_c, name), handle=handle, stream=0, **arguments)

    def on_exchange(self, name, batch=None, results=None, out=None, **given):
        exchange, made, arguments = self.exchange, _abi.Batch(_abi.Batch.SIZE), {}
        if batch is not None:
            arguments["batch"] = batch._raw
        if results is not None:
            arguments["results"] = _abi.Results(_abi.Results.SIZE, len(results), results.data_ptr())
        if out is not None:
            arguments["out"] = _abi.Output(_abi.Output.SIZE, out.data_ptr())
        if name in DISPATCHES.split():
            tokens = _abi.Tokens(_abi.Tokens.SIZE, len(given["rows"]), wide_ids=1, tag=given["tag"])
            for field in ("rows", "ids", "weights"):
                setattr(tokens, field, given[field].data_ptr())
            arguments = {"tokens": tokens, "to": made}
        elif name == "dispatch_receive":
            arguments["into"] = None
        elif name == "resume":
            arguments = {"routing": given["routing"][0], "lane": 0, "to": made}
        elif name == "save_routing":
            memory = torch.empty(1 << 16, dtype=torch.uint8)
            arguments["to"] = _abi.Routing(_abi.Routing.SIZE, memory.data_ptr(), len(memory))
        self.on_handle(name, exchange._handle, **arguments)
        if name == "save_routing":
            return arguments["to"], memory
        return moeshmem.Batch(exchange._arrays, made, 0, 0)

    def on_communicator(self, name, dst, src, **others):
        buffers = {"dst": dst.data_ptr(), "src": src.data_ptr(), "count": len(src)}
        others = {key: _abi.REDUCE[op] for key, op in others.items()}
        kind = _abi.TYPE["float32"]
        self.on_handle(name, self.communicator._handle, **buffers, kind=kind, **others)

    def open_exchange(self, at):
        config, made = dataclasses.replace(SHAPE, max_tokens=at.number), ctypes.c_uint64()
        call = functools.partial(call_c, "exchange_open")
        self.make(call, pe=self.pe._handle, config=config._structure(), exchange=made)
        check(calls.exchange_close(made))


SENDS, RETURNS = "low_dispatch low_dispatch_send", "low_combine low_combine_send"
NORMAL = "dispatch bounded_dispatch"


class DropIn(Interface):
    """Its calls have no tags, so where a script has them each layer has a width of its own."""

    layers: ClassVar = [
        "low_dispatch low_combine",
        "low_dispatch_send low_dispatch_hook low_combine_send low_combine_hook",
        "dispatch combine",
        "bounded_dispatch combine",
    ]
    mistakes: ClassVar = [
        Mistake(f"{SENDS} {NORMAL}", "x", None, guessed=True),
        Mistake(f"{SENDS} {NORMAL}", "x", lambda x: x[:, :8].contiguous(), guessed=True),
        Mistake(f"{SENDS} {RETURNS} combine", "x", torch.Tensor.float),
        Mistake(NORMAL, "x", torch.Tensor.half),
        Mistake(SENDS, "topk_idx", lambda ids: ids + 100),
        Mistake(f"{SENDS} {RETURNS}", "topk_idx", torch.Tensor.float),
        Mistake(SENDS, "num_experts", 0, guessed=True),
        Mistake(f"{SENDS} {RETURNS} {NORMAL} combine", "overlap", True),
        Mistake(f"{RETURNS} combine", "handle", None),
        Mistake(RETURNS, "out", torch.empty(1)),
        Mistake(NORMAL, "is_token_in_rank", None, guessed=True),
        Mistake(NORMAL + " combine", "config", 5),
    ]

    def open(self):
        self.buffer = deep_ep.Buffer(self.group, 1 << 20, 1 << 22, True, device="cpu")
        self.experts = list(SHAPE.local_experts(self.rank, self.size))

    def close(self):
        if hasattr(self, "buffer"):
            self.buffer.destroy()

    def shape(self, at):
        return dataclasses.replace(SHAPE, hidden=SHAPE.hidden + 8 * at.tag)

    def low_dispatch_send(self, at, split=True):
        rows, ids, _ = self.tokens(at, self.rank)
        at.rows, at.counts, at.handle, _, at.receive = self.make(
            self.buffer.low_latency_dispatch,
            x=rows,
            topk_idx=ids,
            num_max_dispatch_tokens_per_rank=SHAPE.max_tokens,
            num_experts=SHAPE.experts,
            use_fp8=False,
            return_recv_hook=split,
        )

    def low_dispatch(self, at):
        self.low_dispatch_send(at, split=False)
        self.received(at)

    def low_dispatch_hook(self, at):
        self.make(at.receive)
        self.received(at)

    def received(self, at):
        for rows, count, number in zip(at.rows, at.counts, self.experts, strict=True):
            same(rows[:count], self.arrivals(at, [number]))
        at.results = expert(at.rows, torch.tensor(self.experts)[:, None])

    def low_combine_send(self, at, split=True):
        rows, ids, weights = self.tokens(at, self.rank)
        at.out, _, at.finish = self.make(
            self.buffer.low_latency_combine,
            x=at.results,
            topk_idx=ids,
            topk_weights=weights,
            handle=at.handle,
            out=poison(rows),
            return_recv_hook=split,
        )

    def low_combine(self, at):
        self.low_combine_send(at, split=False)
        same(at.out, self.output(at))

    def low_combine_hook(self, at):
        self.make(at.finish)
        same(at.out, self.output(at))

    def dispatch(self, at, bound=0):
        x, ids, _ = self.tokens(at, self.rank)
        for_ranks, _, for_experts, at.mask, _ = self.buffer.get_dispatch_layout(ids, SHAPE.experts)
        rows, *_, at.handle, _ = self.make(
            self.buffer.dispatch,
            x=x,
            num_tokens_per_rank=for_ranks,
            is_token_in_rank=at.mask,
            num_tokens_per_expert=for_experts,
            num_worst_tokens=bound,
        )
        wanted = self.arrivals(at, self.experts)
        same(rows[: len(wanted)] if bound else rows, wanted)
        at.results = rows * 2**self.rank

    def bounded_dispatch(self, at):
        self.dispatch(at, self.size * SHAPE.max_tokens)

    def combine(self, at):
        out = self.make(self.buffer.combine, x=at.results, handle=at.handle)[0]
        gains = (at.mask * 2 ** torch.arange(self.size)).sum(1, keepdim=True)
        same(out, (self.tokens(at, self.rank).rows.float() * gains).bfloat16())


SUM = dist.ReduceOp.SUM


class ProcessGroup(Interface):
    """Its calls have no tags, so where a script has them each layer has a length of its own."""

    layers: ClassVar = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast"]
    mistakes: ClassVar = [
        Mistake("all_reduce broadcast", "tensor", lambda tensor: tensor[1:]),
        Mistake("all_reduce broadcast", "tensor", lambda tensor: tensor.to("meta")),
        Mistake("all_reduce", "tensor", lambda tensor: tensor.view(torch.int32)),
        Mistake("all_reduce", "tensor", lambda tensor: tensor.view(torch.bfloat16)),
        Mistake("all_reduce reduce_scatter", "op", lambda _: dist.ReduceOp.MAX),
        Mistake("all_reduce reduce_scatter", "op", lambda _: dist._make_nccl_premul_sum(2.0)),
        Mistake("all_gather", "tensor_list", lambda tensors: tensors[1:]),
        Mistake("reduce_scatter all_to_all", "output", lambda output: output[1:]),
        Mistake("reduce_scatter", "input", torch.Tensor.double),
        Mistake("all_to_all", "input_split_sizes", [1]),
        Mistake("broadcast", "src", 1),
        Mistake("broadcast", "src", 7),
    ]

    def open(self):
        timeout = datetime.timedelta(seconds=self.deadline)
        dist.init_process_group("moeshmem", None, timeout, self.size, self.rank, self.store)

    def close(self):
        if dist.is_initialized():
            dist.destroy_process_group()

    def inputs(self, at):
        length, dtype = at.tag + (500 if at.seed % 2 else 4), (torch.float32, torch.int64)
        return self.chunks(at, length, dtype[at.seed % 3 == 0])

    def all_reduce(self, at):
        sources = self.inputs(at)[:, 0]
        self.make(dist.all_reduce, tensor=(tensor := sources[self.rank].clone()), op=SUM)
        same(tensor, sources.sum(0))

    def broadcast(self, at):
        sources = self.inputs(at)[:, 0]
        self.make(dist.broadcast, tensor=(tensor := sources[self.rank].clone()), src=0)
        same(tensor, sources[0])

    def all_gather(self, at):
        out = torch.full_like(sources := self.inputs(at)[:, 0].contiguous(), -1)
        self.make(dist.all_gather, tensor_list=list(out), tensor=sources[self.rank])
        same(out, sources)

    def reduce_scatter(self, at):
        out = torch.full_like((chunks := self.inputs(at))[0, 0], -1)
        self.make(dist.reduce_scatter_tensor, output=out, input=chunks[self.rank].flatten(), op=SUM)
        same(out, chunks[:, self.rank].sum(0))

    def all_to_all(self, at):
        out = torch.full_like((chunks := self.inputs(at))[0], -1)
        self.make(dist.all_to_all_single, output=out, input=chunks[self.rank])
        same(out, chunks[:, self.rank])


INTERFACES = {"c": C, "python": Python, "drop-in": DropIn, "process-group": ProcessGroup}
