import dataclasses
import os
import signal
import threading
import weakref

import pytest
import torch

import moeshmem
from moeshmem._arguments import DispatchOptions
from workload import compute, layer, make_tokens, raises, same

CONFIG = moeshmem.Config(hidden=64, experts=16, top_k=2, max_tokens=8, layout="expert")


@pytest.fixture
def exchange(pe):
    with moeshmem.Exchange(pe, CONFIG) as exchange:
        yield exchange


@pytest.fixture
def tokens(pe):
    return make_tokens(CONFIG, pe.rank, count=8).to(pe.device)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "spoil", "kind", "words"),
    [
        ("rows", lambda t: t.float(), moeshmem.ArgumentError, "rows is torch.float32"),
        ("rows", lambda t: t[:, :32], moeshmem.ArgumentError, r"rows has shape \[8, 32\]"),
        ("rows", lambda t: t[0, 0], moeshmem.ArgumentError, r"rows has shape \[\]"),
        ("rows", lambda t: t.T.contiguous().T, moeshmem.ArgumentError, "rows has strides"),
        ("rows", lambda t: t.to("meta"), moeshmem.ArgumentError, "rows is on meta"),
        ("rows", lambda t: t.tolist(), moeshmem.ArgumentError, "rows is list"),
        ("ids", lambda t: t[:7], moeshmem.ArgumentError, r"ids has shape \[7, 2\]"),
        ("ids", lambda t: t.short(), moeshmem.ArgumentError, "ids is torch.int16"),
        ("ids", lambda t: t.T.contiguous().T, moeshmem.ArgumentError, "ids has strides"),
        ("weights", lambda t: t.half(), moeshmem.ArgumentError, "weights is torch.float16"),
        ("weights", lambda t: t[:, :1], moeshmem.ArgumentError, "weights has shape"),
        ("weights", lambda t: t.to("meta"), moeshmem.ArgumentError, "weights is on meta"),
        ("weights", lambda t: t.T.contiguous().T, moeshmem.ArgumentError, "weights has strides"),
        ("ids", lambda t: t + 17, moeshmem.ExpertIdError, "PE 0, token"),
        ("weights", lambda t: t.to_sparse(), moeshmem.ArgumentError, "weights is sparse"),
        ("weights", lambda t: t.to_sparse_csr(), moeshmem.ArgumentError, "weights is sparse"),
        ("rows", lambda t: torch.nested.as_nested_tensor(t), moeshmem.ArgumentError, "or nested"),
        ("weights", lambda t: t.cpu().numpy(), moeshmem.ArgumentError, "weights is ndarray"),
    ],
)
def test_one_ranks_bad_tokens_fail_the_batch_and_the_next_works(
    pe, exchange, tokens, name, spoil, kind, words
):
    with raises(kind, words) if pe.rank == 0 else raises(moeshmem.BatchFailedError, "PE 0"):
        spoiled = tokens._replace(**{name: spoil(getattr(tokens, name))})
        exchange.dispatch(*(spoiled if pe.rank == 0 else tokens))
        exchange.wait()
    same(exchange.combine(compute(exchange, tokens)), layer(tokens))
    exchange.wait()


@pytest.mark.parametrize("name", [*DispatchOptions.__annotations__, "lode"])
def test_no_option_is_ignored(exchange, tokens, name):
    with raises(TypeError if name == "lode" else moeshmem.ArgumentError, name):
        exchange.dispatch(*tokens, **{name: "junk"})


def test_too_many_tokens(pe, exchange):
    with raises(moeshmem.TokenCountError, "9 tokens"):
        exchange.dispatch(*make_tokens(CONFIG, pe.rank, count=9).to(pe.device))


def test_a_refused_output_can_be_given_again(exchange, tokens):
    batch = compute(exchange, tokens)
    with raises(moeshmem.ArgumentError, "out is torch.float32"):
        exchange.combine(batch, tokens.rows.float())
    same(exchange.combine(batch), layer(tokens))


def test_stale_and_foreign_batches(pe, exchange, tokens):
    stale = exchange.dispatch(*tokens)
    fresh = exchange.dispatch(*tokens)
    with raises(moeshmem.OutOfOrderError, r"batch \d+ was released"):
        exchange.combine(stale)
    with raises(moeshmem.ArgumentError, "batch is NoneType"):
        exchange.combine(None)
    with raises(moeshmem.ArgumentError, "lane is 1"):
        exchange.dispatch(*tokens, lane=1)
    with moeshmem.Exchange(pe, CONFIG) as other, raises(moeshmem.OutOfOrderError, "this exchange"):
        other.combine(fresh)


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"hidden": 7}, moeshmem.ArgumentError, "hidden is 7"),
        ({"top_k": 2.0}, moeshmem.ArgumentError, "top_k is 2.0"),
        ({"top_k": 2**64 + 2}, moeshmem.ArgumentError, "top_k is 1844"),
        ({"layout": "flat"}, moeshmem.ArgumentError, "layout is 'flat'"),
        ({"hidden": 32768, "max_tokens": 65536}, moeshmem.HeapFullError, "lower max_tokens"),
    ],
)
def test_bad_shapes(pe, change, kind, words):
    with raises(kind, words):
        moeshmem.Exchange(pe, dataclasses.replace(CONFIG, **change))


def test_ranks_that_disagree(pe, several):
    with raises(moeshmem.MismatchError, "hidden:64.*hidden:72"):
        moeshmem.Exchange(pe, dataclasses.replace(CONFIG, hidden=64 + 8 * pe.rank))


@pytest.mark.parametrize(
    "arguments", [{"group": "world"}, {"device": "meta"}, {"timeout": -1}, {"sdma": "yes"}]
)
def test_bad_settings(arguments):
    with raises(moeshmem.ArgumentError, next(iter(arguments))):
        moeshmem.PE(**arguments)


def test_an_error_of_the_all_gather_comes_through():
    class Communicator:
        Get_rank, Get_size = staticmethod(lambda: 0), staticmethod(lambda: 1)

        def allgather(self, _):
            raise ConnectionError("no route")

    with raises(ConnectionError, "no route"):
        moeshmem.PE(Communicator())


def test_use_after_close(world, tokens):
    with moeshmem.PE(world, heap_bytes=1 << 22) as pe:
        exchange = moeshmem.Exchange(pe, CONFIG)
        batch = compute(exchange, tokens)
        kept, memory = batch.rows[1:], weakref.ref(pe._claim)
        before = kept.clone()
    for call in (
        lambda: exchange.dispatch(*tokens),
        lambda: exchange.combine(batch),
        lambda: batch.rows,
        lambda: moeshmem.Exchange(pe, CONFIG),
        pe.barrier,
    ):
        with raises(moeshmem.ClosedError, "closed"):
            call()
    exchange.close()
    same(kept.view(torch.int16), before.view(torch.int16))
    del kept
    assert memory() is None


def test_a_missing_peer_is_named(world, several, tokens):
    with moeshmem.PE(world, heap_bytes=1 << 22, timeout=3) as pe:
        exchange = moeshmem.Exchange(pe, CONFIG)
        if pe.rank != 0:
            with raises(moeshmem.PeerTimeoutError, "PE 0"):
                exchange.dispatch(*tokens)
                exchange.wait()
        torch.distributed.barrier()


def test_ctrl_c_ends_a_wait(world, several, tokens):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with moeshmem.PE(world, heap_bytes=1 << 22, timeout=3600) as pe:
        exchange = moeshmem.Exchange(pe, CONFIG)
        if pe.rank == 0:
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                exchange.dispatch(*tokens)
                tokens.rows.cpu()  # on a GPU, the wait is PyTorch's
        torch.distributed.barrier()
        with raises(moeshmem.AbortedError, "PE 0 was interrupted"):
            pe.barrier()
    signal.signal(signal.SIGINT, before)


def test_survivors_go_on_without_a_stalled_rank(world, several, tokens):
    config = dataclasses.replace(CONFIG, maskable=True)
    with moeshmem.PE(world, heap_bytes=1 << 22, timeout=3) as pe:
        exchange = moeshmem.Exchange(pe, config)
        if pe.rank != 0:
            with pytest.raises(moeshmem.BrokenError) as caught:
                exchange.dispatch(*tokens)
                exchange.wait()
            pe.mask(caught.value.pe)
            exchange.recover()
            lost = (tokens.ids >= 0) & (tokens.ids < config.local_experts(0, pe.size).stop)
            left = tokens._replace(ids=tokens.ids.masked_fill(lost, -1))
            same(exchange.combine(compute(exchange, tokens)), layer(left))
            assert pe.masked() == [0] and exchange.dropped() == lost.any(1).sum()
        torch.distributed.barrier()
        if pe.rank == 0:
            with pytest.raises(moeshmem.MaskedError):
                pe.barrier()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused(pe):
    if (child := os.fork()) == 0:
        try:
            pe.barrier()
        except moeshmem.StartError:
            os._exit(0)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
