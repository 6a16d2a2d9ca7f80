"""The README and the tutorial show whole programs, and what those print."""

import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = (ROOT / "README.md").read_text() + (ROOT / "docs/tutorial.md").read_text()
PROGRAMS = sorted((ROOT / "examples/tutorial").glob("*.py"))


def test_the_pages_show_each_program_as_it_is():
    shown = re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL)
    assert sorted(shown) == sorted(program.read_text() for program in PROGRAMS)


@pytest.mark.parametrize("name", [program.name for program in PROGRAMS if program.stem != "toy"])
def test_a_program_prints_what_its_page_says(first_rank, name):
    [(arguments, shown)] = re.findall(rf"\$ torchrun (.*/{name})\n([^`]*)```", PAGES)
    if first_rank:
        assert sorted(torchrun(arguments).splitlines()) == sorted(shown.splitlines())


def torchrun(arguments):
    """Runs a job of its own, at another port than that of the tests' job."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(free.getsockname()[1])}
    command = [sys.executable, "-m", "torch.distributed.run", *shlex.split(arguments)]
    return subprocess.check_output(
        command, cwd=ROOT, env=os.environ | address, text=True, timeout=240
    )
