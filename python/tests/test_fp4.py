"""4-bit rows, against a plain computation in PyTorch."""

import dataclasses

import pytest
import torch

import moeshmem
from buffers import open_buffer
from moeshmem import deep_ep
from workload import expert, gathered, layer, raises, same

SHAPE = moeshmem.Config(hidden=192, experts=8, top_k=3, max_tokens=70, layout="masked")


def e2m1(values):
    """Of two nearest codes the even one comes first, and so wins."""
    codes = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7], dtype=torch.uint8)
    levels = torch.tensor([0, 1, 2, 4, 0.5, 1.5, 3, 6], dtype=torch.float64)
    nearest = (values.abs().clamp(max=6)[..., None] - levels).abs().argmin(-1)
    both = (codes[nearest] + 8 * values.signbit()).to(torch.uint8).flatten(1)
    return both[:, ::2] | both[:, 1::2] << 4


def mxfp4(rows):
    groups = rows.float().unflatten(1, (-1, 32))
    exponents = (groups.abs().amax(2) / 6).log2().ceil()
    return e2m1(groups / exponents.exp2()[..., None]), (exponents + 127).to(torch.uint8)


def nvfp4(rows, global_scale):
    groups = rows.float().unflatten(1, (-1, 16))
    scales = (groups.abs().amax(2) * (global_scale * (1 / 6))).clamp(max=448)
    scales = scales.to(torch.float8_e4m3fn)
    factors = 1 / (scales.float() * (1 / global_scale))
    return e2m1(groups * factors[..., None]), scales.view(torch.uint8)


def own_scales(rows):
    return torch.tensor(2688.0) / rows.float().abs().amax(1, keepdim=True)


def unswizzled(scales):
    """From [experts, row tiles, column tiles, 32, 4, 4] to [experts, rows, columns]."""
    return scales.permute(0, 1, 4, 3, 2, 5).flatten(4).flatten(1, 3)


def each_expert(pe):
    for at, number in enumerate(SHAPE.local_experts(pe.rank, pe.size)):
        rows = gathered(SHAPE, pe, [number])[0].rows
        yield (at, slice(len(rows))), rows


@pytest.mark.parametrize("swizzled", [False, True])
@pytest.mark.parametrize("form", ["mxfp4", "nvfp4", "per_token"])
def test_native_rows(pe, tokens, form, swizzled):
    fields = {"rows": "nvfp4", "scales": form} if form == "per_token" else {"rows": form}
    scale = torch.tensor(700.0)
    options = {"global_scale": scale.to(pe.device)} if form == "nvfp4" else {}
    with moeshmem.Exchange(pe, dataclasses.replace(SHAPE, swizzled=swizzled, **fields)) as exchange:
        batch = exchange.dispatch(*tokens, **options)
        scales, groups = batch.scales, 6 if form == "mxfp4" else 12
        if swizzled:
            scales = unswizzled(scales.view(len(scales), -1, -(-groups // 4), 32, 4, 4))
            scales = scales[..., :groups]
        for used, rows in each_expert(pe):
            if form == "per_token":
                scale = own_scales(rows)
                same(batch.row_scales[used], 1 / scale.flatten())
            wanted = mxfp4(rows) if form == "mxfp4" else nvfp4(rows, scale)
            same(batch.rows[used], wanted[0])
            same(scales[used], wanted[1])


def test_a_bad_global_scale_is_refused(pe, tokens):
    with moeshmem.Exchange(pe, dataclasses.replace(SHAPE, rows="nvfp4")) as exchange:
        for scale, words in (
            (None, "global_scale is missing"),
            (2.0, "global_scale is float: give a torch.Tensor"),
            (torch.ones(2, device=pe.device), r"global_scale has shape \[2\]"),
        ):
            with raises(moeshmem.ArgumentError, words):
                exchange.dispatch(*tokens, global_scale=scale)


@pytest.fixture
def buffer(pe, world):
    sizes = SHAPE.max_tokens, SHAPE.hidden, pe.size, SHAPE.experts
    hint = deep_ep.Buffer.get_low_latency_rdma_size_hint(*sizes)
    with open_buffer(world, 0, hint, low_latency_mode=True) as buffer:
        yield buffer


def finish_layer(pe, buffer, tokens, handle):
    """The experts work on the rows as they were before quantising."""
    numbers = SHAPE.local_experts(pe.rank, pe.size)
    results = torch.full((len(numbers), pe.size * SHAPE.max_tokens, SHAPE.hidden), torch.nan)
    for number, (used, rows) in zip(numbers, each_expert(pe), strict=True):
        results[used] = expert(rows, torch.tensor(number)).float()
    out, _, _ = buffer.low_latency_combine(results.bfloat16().to(pe.device), *tokens[1:], handle)
    same(out, layer(tokens))


# SGLang gives a scalar, and vLLM the same value for each expert.
@pytest.mark.parametrize(("shape", "hooks"), [((), False), ((SHAPE.experts,), True)])
def test_the_drop_in_quantises_to_nvfp4(pe, buffer, tokens, shape, hooks):
    scale = torch.full(shape, 700.0, device=pe.device)
    sizes = SHAPE.max_tokens, SHAPE.experts
    (rows, scales), counts, handle, _, hook = buffer.low_latency_dispatch(
        *tokens[:2], *sizes, use_nvfp4=True, x_global_scale=scale, return_recv_hook=hooks
    )
    hooks and hook()
    rows, scales = rows.permute(2, 0, 1), scales.permute(5, 2, 4, 0, 1, 3)
    assert rows.shape == (len(counts), pe.size * SHAPE.max_tokens, 96) and rows.is_contiguous()
    assert scales.dtype == torch.float8_e4m3fn and scales.is_contiguous()
    for used, sent in each_expert(pe):
        wanted = nvfp4(sent, torch.tensor(700.0))
        assert counts[used[0]] == len(sent)
        same(rows[used], wanted[0])
        same(unswizzled(scales.view(torch.uint8))[used], wanted[1])
    finish_layer(pe, buffer, tokens, handle)


@pytest.mark.parametrize("swizzled", [False, True])
@pytest.mark.parametrize("per_token", [False, True])
def test_the_drop_in_carries_nvfp4(pe, buffer, tokens, per_token, swizzled):
    def quantized(rows):
        return *nvfp4(rows, own_scales(rows)), 1 / own_scales(rows).flatten()

    x, x_scales, own = (part.to(pe.device) for part in quantized(tokens.rows.cpu()))
    dtype = torch.uint8 if per_token else torch.float8_e4m3fn
    for count in 0, len(x):
        received, _, handle, event, _ = buffer.low_latency_dispatch_fp4(
            x[:count],
            x_scales[:count].view(dtype),
            tokens.ids[:count],
            SHAPE.max_tokens,
            SHAPE.experts,
            per_token_scale=own[:count] if per_token else None,
            async_finish=True,
            swizzle_scales=swizzled,
        )
        event.current_stream_wait()
    rows, scales, row_scales = received
    assert scales.dtype == dtype and rows.is_contiguous()
    assert row_scales.is_contiguous() if per_token else row_scales is None
    scales = scales.view(torch.uint8)
    if swizzled:
        scales = unswizzled(scales.permute(5, 2, 4, 0, 1, 3))
    for used, sent in each_expert(pe):
        for got, wanted in zip((rows, scales, row_scales), quantized(sent), strict=True):
            got is None or same(got[used], wanted)
    finish_layer(pe, buffer, tokens, handle)


def test_the_drop_in_refuses_bad_nvfp4(pe, buffer, tokens):
    sizes = tokens.ids, SHAPE.max_tokens, SHAPE.experts
    x = torch.zeros(len(tokens.ids), 96, dtype=torch.uint8, device=pe.device)
    for words, scale in {"only one of": None, "is empty": tokens.weights[:0]}.items():
        with raises(moeshmem.ArgumentError, words):
            buffer.low_latency_dispatch(tokens.rows, *sizes, use_nvfp4=True, x_global_scale=scale)
    for words, (rows, scales, own) in {
        "x is torch.bfloat16": (tokens.rows, x[:, :12], None),
        "x has 160 channels": (x[:, :80], x[:, :10], None),
        "x_scales has shape": (x, x[:, :6], None),
        "per_token_scale has shape": (x, x[:, :12], tokens.weights),
    }.items():
        with raises(moeshmem.ArgumentError, words):
            buffer.low_latency_dispatch_fp4(rows, scales, *sizes, per_token_scale=own)
