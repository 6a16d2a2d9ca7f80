"""4-bit rows, against a plain computation in PyTorch."""

import dataclasses

import pytest
import torch

import moeshmem
from workload import gathered, raises, same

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
