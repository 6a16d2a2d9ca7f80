"""These ranks are child processes, so that they can be stopped or lose their GPU."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import replaying_rank
from conftest import need
from replaying_rank import LATE_RANK, RANKS, STALLED_STEP

# Under MPS a trap would end the other tests' processes, so a job of several ranks has no GPU case.
CASES = [("cpu", "5s")]
if os.environ.get("WORLD_SIZE", "1") == "1":
    CASES.append(pytest.param("cuda", "20s", marks=pytest.mark.traps))


@pytest.mark.parametrize(("device", "deadline"), CASES)
def test_a_stalled_step_is_never_delivered(first_rank, tmp_path, device, deadline):
    need("gpu", device == "cpu" or torch.cuda.is_available())
    if not first_rank:
        return
    environment = {name: text for name, text in os.environ.items() if "TORCHELASTIC" not in name}
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in range(RANKS):
            process = subprocess.Popen(
                [sys.executable, replaying_rank.__file__, str(rank), tmp_path / "store", device],
                env=environment | {"MOESHMEM_TIMEOUT": deadline},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        # The late rank goes on when its input closes, which is once the other has ended.
        printed = [process.communicate(timeout=240) for process in ranks]

    for process, (delivered, errors) in zip(ranks, printed, strict=True):
        print(errors)
        assert delivered.splitlines() == [f"{number} True" for number in range(STALLED_STEP)]
        assert process.returncode != 0
    assert re.search(rf"PE 0 waited \S+ for PE {LATE_RANK}.* raise MOESHMEM_TIMEOUT", printed[0][1])


def test_one_rank_misbehaves(first_rank):
    if first_rank:
        script = Path(__file__).with_name("misbehave.py")
        subprocess.run([sys.executable, script], check=True, timeout=600)
