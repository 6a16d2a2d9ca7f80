"""What the decode benchmark prints and catches, and never a time."""

import argparse
import json

import pytest
import torch

import decode


@pytest.mark.parametrize("make", decode.VARIANTS)
def test_a_decode_step_is_timed_and_checked(pe, make, capsys):
    flags = argparse.Namespace(tokens=[3], hidden=256, experts=2 * pe.size, topk=2)
    way = make(flags, pe.device)
    tokens = decode.Tokens.random(3, flags, pe.device)
    assert decode.measure(way, tokens, replays=1) == 0
    way.close()
    if pe.rank == 0:
        line = json.loads(capsys.readouterr().out)
        assert line.pop("us") > 0
        assert line == {"name": way.name, "tokens": 3, "path": "store", "wrong": 0}
    tokens.out[0, tokens.out[0].abs().argmax()] *= 1.25
    tokens.out[2, 5] = torch.nan
    assert tokens.wrong() == 2
