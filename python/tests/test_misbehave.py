"""The short form of misbehave.py, whose ranks are child processes so that they can be stopped."""

import subprocess
import sys
from pathlib import Path

import torch.distributed as dist


def test_one_rank_misbehaves(world):
    try:
        if world.rank() == 0:
            script = Path(__file__).with_name("misbehave.py")
            subprocess.run([sys.executable, script], check=True, timeout=600)
    finally:
        dist.barrier()
