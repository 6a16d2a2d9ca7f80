"""What the benchmarks print and catch, and never a time."""

import argparse
import json

import numpy as np
import pytest
import torch

import decode
import layer_workload
import moe_layer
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


def test_a_layer_is_timed_and_checked(pe, capsys):
    sizes = f"--hidden 128 --inner 128 --experts {pe.size} --top-k 1 --tokens 3 --replays 1"
    quick = "--model qwen3-235b --dtype bf16 --samples 1 --sample-ms 0"
    assert moe_layer.run(moe_layer.parse_flags(f"{sizes} {quick}".split()), pe.device)
    if pe.rank == 0:
        timed, checked = map(json.loads, capsys.readouterr().out.splitlines())
        gemms, exchange = timed["gemms"], min(timed["exchange"], timed["exchange_by_expert"])
        saved = gemms + exchange - timed["overlapped"]
        assert timed["hidden"] == pytest.approx(saved / min(gemms, exchange), abs=1e-3)
        assert min(timed["unfused"], timed["unfused_by_expert"]) > 0
        assert (checked["replays"], checked["differ"]) == (1, 0) and checked["error"] > 0


def test_a_layers_check_catches_one_wrong_token(pe):
    shape = layer_workload.Shape(hidden=128, inner=128, experts=pe.size, top_k=1)
    both = [layer_workload.random_weights(1, n, 128, pe.fp8, pe.device) for n in (256, 128)]
    reference = layer_workload.Reference(shape, range(pe.rank, pe.rank + 1), *both)
    gate, up = (reference.rows.float() @ layer_workload.expert_of(both[0], 0).T).chunk(2, 1)
    out = 2 * (gate * gate.sigmoid() * up) @ layer_workload.expert_of(both[1], 0).T
    picks = torch.arange(len(out), device=pe.device)
    tokens = picks, torch.full_like(picks[:, None], pe.rank), torch.full_like(out[:, :1], 2)
    assert reference.error(out, *tokens) < 1e-4
    out[3] = out[4]
    assert reference.error(out, *tokens) > 1
    out[3] = torch.nan
    assert reference.error(out, *tokens) > 1


@pytest.mark.parametrize("suffix", ["npy", "jsonl", "csv"])
def test_routing_follows_a_traces_layers(tmp_path, suffix):
    ids, path = [[[9, 2], [3, 4]], [[1, 2], [4, 3]]], tmp_path / f"trace.{suffix}"
    if suffix == "npy":
        np.save(path, np.array(ids, np.uint8))
    elif suffix == "jsonl":
        path.write_text("".join(json.dumps({"layers": token}) + "\n" for token in ids))
    else:
        rows = [f"{t},{n},{e}" for t, token in enumerate(ids) for n in (0, 1) for e in token[n]]
        path.write_text("\n".join(["# a comment", "step,layer,expert", *rows]))
    shape = layer_workload.Shape(hidden=128, inner=128, experts=8, top_k=3)
    router = layer_workload.Router(shape, layer_workload.read_trace(path), torch.device("cpu"))
    for step, wanted in enumerate([{1, 2}, {3, 4}]):
        drawn = [set(token) for token in router.draw(20, step).tolist()]
        assert all(len(token) == 3 for token in drawn) and set.intersection(*drawn) == wanted
