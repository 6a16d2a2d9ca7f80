"""A new process takes a killed rank's place. The ranks are child processes that run this file."""

import contextlib
import dataclasses
import os
import subprocess
import sys
import uuid

import pytest
import torch

import moeshmem
from moeshmem import balance
from workload import SHAPE, compute, layer, make_tokens, same

PLACES = 2


def run_rank():
    """Does what each line of the input says, and answers with a line."""
    rank, invitation = int(sys.argv[1]), os.environ.get("INVITATION")
    options = {"invitation": invitation, "rank": rank} if invitation else {"max_pes": PLACES}
    with moeshmem.PE(heap_bytes=1 << 22, **options) as pe:
        if invitation:
            with pytest.raises(moeshmem.MismatchError, match=f"{SHAPE.max_tokens} .*:99 "):
                moeshmem.Exchange(pe, dataclasses.replace(SHAPE, elastic=True, max_tokens=99))
            config = balance.Config(experts=PLACES, slots=PLACES)
            with balance.Balancer(pe, config, [torch.zeros(1, device=pe.device)]) as balancer:
                assert sorted(balancer.plan().experts.tolist()) == list(range(PLACES))
        exchange = moeshmem.Exchange(pe, dataclasses.replace(SHAPE, elastic=True))
        tokens = make_tokens(SHAPE, rank)

        def step():
            out = exchange.combine(compute(exchange, tokens))
            absent = [r for r in range(PLACES) if r != rank and pe.masked()]
            owners = tokens.ids // (SHAPE.experts // PLACES)
            lost = torch.isin(owners, torch.tensor(absent, dtype=owners.dtype, device=pe.device))
            same(out, layer(tokens._replace(ids=tokens.ids.masked_fill(lost, -1))))
            return bool(exchange.losses()), pe.masked()

        commands = {"step": step, "admit": lambda: pe.admit(1 - rank)}
        commands |= {"rejoin": pe.rejoin, "invitation": pe.invitation}
        for line in sys.stdin:
            print(commands[line.strip()](), flush=True)


def ask(*questions):
    for process, command in questions:
        print(command, file=process.stdin, flush=True)
    return [process.stdout.readline().strip() for process, _ in questions]


def test_a_job_grows_and_its_first_rank_is_replaced(first_rank):
    if not first_rank:
        return
    with contextlib.ExitStack() as stack:

        def start(rank, **variables):
            process = subprocess.Popen(
                [sys.executable, __file__, str(rank)],
                env=os.environ | {"MOESHMEM_TIMEOUT": "120s"} | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        survivor = start(0, MOESHMEM_RANK="0", MOESHMEM_PES="1", MOESHMEM_JOB=uuid.uuid4().hex)
        assert ask((survivor, "step")) == ["(True, [1])"]
        for place in (1, 0):
            joiner = start(place, INVITATION=ask((survivor, "invitation"))[0])
            assert ask((joiner, "step")) == [f"(True, [{place}])"]
            assert ask((joiner, "rejoin"), (survivor, "admit")) == ["None", f"[{place}]"]
            assert ask((joiner, "step"), (survivor, "step")) == ["(False, [])"] * 2
            survivor.kill()
            survivor = joiner


def test_a_joiner_needs_an_invitation_and_a_rank():
    with pytest.raises(moeshmem.ArgumentError, match="both the job's invitation and the rank"):
        moeshmem.PE(invitation="0" * 64)
    with pytest.raises(moeshmem.StartError, match=r"malformed: pass what pe\.invitation"):
        moeshmem.PE(invitation="nonsense", rank=0)


if __name__ == "__main__":
    run_rank()
