"""What the benchmarks print and catch, and never a time."""

import argparse
import json

import pytest
import torch

import decode
import moeshmem
import overhead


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


def test_eager_calls_are_timed_beside_one_of_pytorchs(pe, capsys, monkeypatch):
    monkeypatch.setattr(overhead, "BURSTS", 1)
    shape = moeshmem.Config(hidden=128, experts=2 * pe.size, top_k=2, max_tokens=3, rows="fp8")
    overhead.measure_all(shape, pe.device)
    if pe.rank == 0:
        lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        assert [line.pop("name") for line in lines] == ["native, by rank", "ElasticBuffer"]
        assert all(len(line) == 3 and min(line.values()) > 0 for line in lines)
