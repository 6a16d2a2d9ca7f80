"""moeshmem.nn.MoE. With no GPU, Triton's interpreter runs its kernels on the CPU back end."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
import triton
import triton.language as tl

import moeshmem
from moeshmem import _moe
from moeshmem.nn import MoE
from moeshmem.triton import _gemm, _launch
from test_machines import split
from workload import make_tokens, poison, quantize, raises, same

# Some ranks have one expert more.
SIZES = {"experts": 3, "top_k": 2}


@pytest.fixture(scope="module")
def job(world):
    """Ranks compile between their calls."""
    with moeshmem.PE(world, heap_bytes=1 << 27, timeout=300) as pe:
        yield pe


def make_experts(config, pe, inner=128):
    """All PEs' weights in MoE's order, and their values in FP32. Blocks differ much in size."""
    random, given, scales, plain = torch.Generator().manual_seed(7), [], [], []
    for n, k in (2 * inner, config.hidden), (config.hidden, inner):
        factors = 2 ** (4 * torch.rand(config.experts, n // 128, k // 128, generator=random) - 3)
        each_value = factors.repeat_interleave(128, 1).repeat_interleave(128, 2) / k**0.5
        values = torch.randn(config.experts, n, k, generator=random)
        if config.rows == "fp8":
            given.append((32 * values).to(pe.fp8))
            scales.append(factors / k**0.5 / 32)
            plain.append(given[-1].float() * each_value / 32)
        else:
            given.append((values * each_value).bfloat16())
            plain.append(given[-1].float())
    return given + scales, plain


def make_layer(exchange, inner=128, **options):
    pe, local = exchange.pe, exchange.local_experts
    given, plain = make_experts(exchange.config, pe, inner)
    own = (each[local.start : local.stop].to(pe.device) for each in given)
    return MoE(exchange, *own, **options), plain


def reference(tokens, gate_up, down, fp8=None):
    """The layer in FP32. With `fp8`, each GEMM's rows are first rounded to that format."""

    def rounded(rows):
        if fp8 is None:
            return rows.float()
        codes, scales = quantize(rows, fp8)
        return codes.float() * scales.repeat_interleave(128, 1)

    rows, ids, weights = tokens.to("cpu")
    total = torch.zeros(rows.shape)
    for expert in range(len(down)):
        gate, up = (rounded(rows) @ gate_up[expert].T).chunk(2, 1)
        results = rounded(torch.nn.functional.silu(gate) * up) @ down[expert].T
        total += results * (weights * (ids == expert)).sum(1, keepdim=True)
    return total


def check(out, tokens, plain, config, pe):
    """Each token is within rounding. A wrong row, scale or block would be off by far more."""
    wanted, fp8 = reference(tokens, *plain), config.rows == "fp8"
    assert ((out.cpu() - wanted).norm(dim=1) <= (0.12 if fp8 else 0.01) * wanted.norm(dim=1)).all()
    if fp8:
        # Hopper's FP8 sums are short of FP32, which tips some activations' rounding in each batch.
        wanted = reference(tokens, *plain, pe.fp8)
        assert (out.cpu() - wanted).norm() <= 0.015 * wanted.norm()


# The interpreter is slow, so it gets few blocks. A GPU gets more tiles than the GEMM groups.
ON_CPU = [(False, 128, 384, 128, 9), (True, 64, 256, 256, 9), (True, 128, 128, 128, 150)]
ON_GPU = [(fp8, tile, 1152, 640, 900) for fp8 in (False, True) for tile in (64, 128)]


@pytest.mark.parametrize(
    ("fp8", "tile", "hidden", "inner", "max_tokens"),
    ON_GPU if torch.cuda.is_available() else ON_CPU,
)
def test_every_mode_is_right_and_gives_the_same_bits(job, fp8, tile, hidden, inner, max_tokens):
    config = MoE.config(job.size, **SIZES, hidden=hidden, max_tokens=max_tokens, fp8=fp8)
    config = dataclasses.replace(config, alignment=tile)
    tokens = make_tokens(config, job.rank).to(job.device)
    outputs = []
    for layout, overlap in ("tiled", True), ("tiled", False), ("expert", False):
        with moeshmem.Exchange(job, dataclasses.replace(config, layout=layout)) as exchange:
            layer, plain = make_layer(exchange, inner, overlap=overlap)
            if job.device.type == "cuda":
                layer(poison(tokens.rows), *tokens[1:])
            outputs.append(layer(*tokens))
            exchange.wait()
        same(outputs[-1], outputs[0])
    check(outputs[0], tokens, plain, config, job)


def test_programs_take_each_block_of_each_tile_once_and_in_groups_of_tiles(job):
    @triton.jit
    def record(places, used, n: tl.constexpr, first: tl.constexpr):
        item = tl.arange(0, 32)
        found = _gemm.locate(item, used, n, first)
        for i in tl.static_range(3):
            tl.store(places + 3 * item + i, found[i])

    places = torch.empty(32, 3, dtype=torch.int32, device=job.device)
    for n, first, pairs in (512, True, [(0, 2), (1, 3)]), (384, False, [(0, 1), (2, 2)]):
        record[(1,)](places, 11, n, first)
        groups = range(8), range(8, 11)
        wanted = [[tile, *pair] for tiles in groups for pair in pairs for tile in tiles]
        assert places[:22].tolist() == wanted


def test_a_gemm_does_nothing_for_a_batch_that_was_abandoned(job):
    """A GPU's broken exchange clears the counts and ids, and leaves the last batch's offsets."""
    config = MoE.config(job.size, hidden=128, experts=2 * job.size, top_k=1, max_tokens=4)
    ids, counts, offsets = (
        torch.tensor(words, dtype=torch.int32, device=job.device)
        for words in ([-1] * 128, [0, 0], [0, 64])
    )
    rows = torch.ones(128, 128, dtype=torch.bfloat16, device=job.device)
    # The weights start far into their memory, so a read for expert -1 would show and not crash.
    weights, out = rows.new_ones(2 * job.size + 3, 256, 128)[-2:], poison(rows)
    with moeshmem.Exchange(job, config) as exchange:
        gemms = _launch.Gemms(exchange, SimpleNamespace(ids=ids, counts=counts, offsets=offsets))
        gemms.first((rows, None), (weights, None), (out, None), None, torch.zeros_like(counts), 1)
    assert out.isnan().all()


def test_the_first_gemm_gives_up_on_a_late_tile_by_the_deadline(job):
    """The descriptor is made by hand, and says that tile 1 lacks a row."""
    config = MoE.config(job.size, hidden=128, experts=job.size, top_k=1, max_tokens=140)
    rows, ids, weights = make_tokens(config, job.rank, count=140).to(job.device)
    with moeshmem.Exchange(job, config) as exchange:
        layer, _ = make_layer(exchange)
        batch = exchange.dispatch(rows, torch.full_like(ids, job.rank), weights)
        for lacking, aborted in (0, 0), (1, 2):
            pending = torch.tensor([0, lacking], dtype=torch.int32, device=job.device)
            tiles = torch.tensor([pending.data_ptr(), 0, 0, 10**7, 0, 128], device=job.device)
            out, drawn = torch.empty_like(batch.rows), torch.zeros_like(pending)
            given = (batch.rows, None), (layer.gate_up, None), (out, None)
            _launch.Gemms(exchange, batch).first(*given, tiles, drawn, 2)
            assert tiles[4] == aborted
        exchange.combine(batch)


@pytest.mark.parametrize("settings", [{"sdma": "always", "sdma_threshold": 256}, {"heap": "host"}])
def test_signalled_tiles_leave_while_routing_changes(world, settings):
    with moeshmem.PE(world, heap_bytes=1 << 26, timeout=300, **settings) as pe:
        config = MoE.config(pe.size, **SIZES, hidden=128, max_tokens=70, fp8=True)
        exchange = moeshmem.Exchange(pe, config)
        layer, plain = make_layer(exchange)
        for seed, count in enumerate([70, 0 if pe.rank else 5, 33]):
            tokens = make_tokens(config, pe.rank, seed, count).to(pe.device)
            check(layer(*tokens), tokens, plain, config, pe)
        exchange.wait()


def test_the_gemms_take_turns_over_parts_of_the_tiles(job, monkeypatch):
    """Nine tiles are two groups, so one of three parts is empty."""
    monkeypatch.setattr(_moe, "_LEAST_ITEMS", 1)
    parts, first = [], _launch.Gemms.first
    monkeypatch.setattr(
        _launch.Gemms, "first", lambda *given: parts.append(given[-1]) or first(*given)
    )
    config = MoE.config(job.size, hidden=128, experts=9 * job.size, top_k=2, max_tokens=96)
    tokens = make_tokens(config, job.rank, count=96).to(job.device)
    with moeshmem.Exchange(job, config) as exchange:
        offer = exchange.overlap()._replace(signals=True)
        monkeypatch.setattr(exchange, "overlap", lambda: offer)
        layer, plain = make_layer(exchange, multiprocessors=1)
        check(layer(*tokens), tokens, plain, config, job)
        exchange.wait()
    assert parts == [(0, 3), (1, 3), (2, 3)]


def test_the_same_layer_runs_across_machines_and_under_the_compiler(world, several):
    with split(world, heap_bytes=1 << 26, timeout=300) as pe:
        config = MoE.config(pe.size, hidden=128, experts=pe.size, top_k=2, max_tokens=5)
        exchange = moeshmem.Exchange(pe, config)
        layer, plain = make_layer(exchange)
        tokens = make_tokens(config, pe.rank).to(pe.device)
        doubled = torch.compile(lambda *given: 2 * layer(*given), backend="eager")
        check(doubled(*tokens) / 2, tokens, plain, config, pe)
        exchange.wait()


def test_a_pe_may_have_no_experts(job):
    config = MoE.config(job.size, hidden=128, experts=1, top_k=1, max_tokens=4)
    tokens = make_tokens(config, job.rank).to(job.device)
    with moeshmem.Exchange(job, config) as exchange:
        for overlap in True, False:
            layer, plain = make_layer(exchange, overlap=overlap)
            check(layer(*tokens), tokens, plain, config, job)
        exchange.wait()


def test_a_batch_past_the_capacity_fails_and_the_next_is_right(job):
    config = MoE.config(job.size, hidden=128, experts=2, top_k=1, max_tokens=200, capacity=100)
    assert config.capacity == 128
    rows, ids, weights = make_tokens(config, job.rank, count=200).to(job.device)
    with moeshmem.Exchange(job, config) as exchange:
        layer, plain = make_layer(exchange)
        with raises(moeshmem.Error, "(?i)capacity"):
            layer(rows, torch.zeros_like(ids), weights)
            exchange.wait()
        tokens = make_tokens(config, job.rank, count=3).to(job.device)
        tokens.ids.zero_()
        check(layer(*tokens), tokens, plain, config, job)
        exchange.wait()


@pytest.mark.parametrize("overlap", [True, False])
def test_a_graph_replays_with_new_routing(job, gpu, overlap):
    config = MoE.config(job.size, **SIZES, hidden=384, max_tokens=120, fp8=True)
    with moeshmem.Exchange(job, config) as exchange:
        layer, plain = make_layer(exchange, overlap=overlap)
        given = make_tokens(config, job.rank).to(job.device)
        layer(*given)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = layer(*given)
        for seed in range(1, 5):
            for tensor, values in zip(given, make_tokens(config, job.rank, seed), strict=True):
                tensor.copy_(values)
            out.fill_(torch.nan)
            graph.replay()
            check(out, given, plain, config, job)
        exchange.wait()


def test_a_gemm_that_never_signals_ends_by_the_deadline(world, monkeypatch):
    multiply = _launch.Gemms._multiply
    monkeypatch.setattr(_launch.Gemms, "_multiply", lambda *given: multiply(*given[:-1], False))
    alone, _ = dist.new_subgroups(1)
    with moeshmem.PE(alone, heap_bytes=1 << 24, timeout=0.2) as pe:
        config = MoE.config(1, hidden=128, experts=1, top_k=1, max_tokens=4)
        exchange = moeshmem.Exchange(pe, config)
        offer = exchange.overlap()._replace(signals=True)
        monkeypatch.setattr(exchange, "overlap", lambda: offer)
        layer, _ = make_layer(exchange)
        rows, ids, weights = make_tokens(config, 0).to(pe.device)
        with raises(moeshmem.BrokenError, "on PE 0, the experts did not signal .* row 0"):
            layer(rows, torch.zeros_like(ids), weights)
            exchange.wait()


def test_a_lost_peer_ends_the_layer_by_the_deadline(world, several):
    dist.barrier()
    with moeshmem.PE(world, heap_bytes=1 << 24, timeout=4) as pe:
        config = MoE.config(pe.size, hidden=128, experts=pe.size, top_k=1, max_tokens=4)
        exchange = moeshmem.Exchange(pe, config)
        layer, _ = make_layer(exchange)
        if pe.rank != 1:
            with raises(moeshmem.BrokenError, "PE 1"):
                layer(*make_tokens(config, pe.rank).to(pe.device))
                exchange.wait()
        dist.barrier()


def test_bad_arguments_are_refused(job):
    config = MoE.config(job.size, hidden=128, experts=job.size, top_k=1, max_tokens=4, fp8=True)
    given = [each[:1].to(job.device) for each in make_experts(config, job)[0]]
    with moeshmem.Exchange(job, config) as exchange:
        for place, value, words in [
            (0, given[0].bfloat16(), "gate_up is torch.bfloat16: use torch.float8"),
            (0, given[0][:, :128], r"gate_up has shape \[1, 128, 128\]: give \[1, 256, 128\]"),
            (1, given[1][:, :, :64], "inner size of 64: use a multiple of 128"),
            (1, given[1].mT, "down has strides"),
            (2, None, "gate_up_scales is NoneType"),
            (3, given[3].half(), "down_scales is torch.float16"),
        ]:
            with raises(moeshmem.ArgumentError, words):
                MoE(exchange, *given[:place], value, *given[place + 1 :])
        layer, _ = make_layer(exchange)
        tokens = make_tokens(config, job.rank).to(job.device)
        with raises(moeshmem.UnsupportedError, "no gradients"):
            layer(tokens.rows.clone().requires_grad_(), *tokens[1:])
        with raises(moeshmem.ArgumentError, "gate_up is torch.float16"):
            make_layer(exchange)[0].half()(*tokens)
    for change, words in [
        ({"layout": "expert"}, "layout is 'expert': use 'tiled'"),
        ({"alignment": 8}, "alignment is 8: use 64 or 128"),
        ({"hidden": 136}, "hidden is 136: use a multiple of 128"),
        ({"column_major": True}, "column_major is True"),
        ({"rows": "bf16"}, "gate_up is torch.float8"),
    ]:
        with (
            moeshmem.Exchange(job, dataclasses.replace(config, **change)) as exchange,
            raises(moeshmem.ArgumentError, words),
        ):
            MoE(exchange, *given)


def test_a_layer_says_that_it_needs_triton(monkeypatch, job):
    monkeypatch.setitem(sys.modules, "moeshmem.triton._launch", None)
    config = MoE.config(job.size, hidden=128, experts=1, top_k=1, max_tokens=4)
    with moeshmem.Exchange(job, config) as exchange, raises(moeshmem.UnsupportedError, "Triton"):
        make_layer(exchange)


# What each kernel's code must hold.
WANTED = {
    ("cuda", "90"): {
        "wait": ["acquire", "globaltimer"],
        "first": ["acquire", "globaltimer", "fence.proxy.async.global", "wgmma", "cp.async.bulk"],
        "second": ["sys.release.add", "st.global.v4", "wgmma", "cp.async.bulk"],
    },
    ("hip", "gfx942"): {
        "wait": ["buffer_inv sc1", "s_memrealtime"],
        "first": ["buffer_inv sc1", "s_memrealtime", "v_mfma", "_load_dwordx4"],
        "second": ["buffer_wbl2 sc0 sc1", "v_mfma"],
    },
}


def test_the_kernels_compile_for_both_vendors(world, tmp_path):
    """The ranks share the targets. A new process also shows that moeshmem.nn imports no Triton."""
    program = (
        "import sys, moeshmem.nn; assert 'triton' not in sys.modules;"
        "import compile_gemms; compile_gemms.main(*sys.argv[1:])"
    )
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    for target in list(WANTED)[world.rank() :: world.size()]:
        command, here = [sys.executable, "-c", program, *target], Path(__file__).parent
        printed = subprocess.check_output(command, cwd=here, env=environment, timeout=600)
        kernels = [json.loads(line) for line in printed.splitlines()]
        assert {kernel["role"] for kernel in kernels} == set(WANTED[target])
        for kernel in kernels:
            assert kernel["fits"]
            for word in WANTED[target][kernel["role"]]:
                assert word in kernel["code"], f"{kernel['role']} lacks it"
    dist.barrier()
