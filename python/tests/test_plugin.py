"""MOESHMEM_DROP_IN, in programs that import and start workers in the order that the engines do."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = (Path(__file__).parents[2] / "pyproject.toml").read_text()
MOE = "vllm/model_executor/layers/fused_moe"
ORIGINALS = {
    "deep_ep/__init__.py": "class Buffer: pass",
    "mori/__init__.py": "",
    "mori/io.py": "ENGINE = 'original'",
    "mori/ops.py": "class EpDispatchCombineOp: pass",
}
VLLM = {
    "vllm/utils/import_utils.py": """
import functools, importlib.util
DEEPEP_V2_MIN_NCCL_VERSION_RAW = 23004
@functools.cache
def _has_module(name):
    return importlib.util.find_spec(name) is not None
""",
    f"{MOE}/prepare_finalize/deepep_ht.py": "from deep_ep import Buffer",
    f"{MOE}/all2all_utils.py": """
from vllm.utils import import_utils
if import_utils._has_module("deep_ep"):
    from .prepare_finalize.deepep_ht import Buffer
def choose():
    return Buffer.__module__, import_utils.DEEPEP_V2_MIN_NCCL_VERSION_RAW <= 22000
""",
}


@pytest.fixture
def engine(tmp_path, first_rank):
    """Runs a program in which `load` calls the group's entry point. Other ranks get None."""

    def run(group, switch, files, program):
        [(module, function)] = re.findall(rf'"{group}"\]\nmoeshmem = "(.*):(.*)"', PROJECT)
        main = f"import os, sys\nfrom {module} import {function} as load\n{program}"
        for name, text in (files | {"main.py": main}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        environment = os.environ | {"MOESHMEM_DROP_IN": switch}
        if switch is None:
            del environment["MOESHMEM_DROP_IN"]
        command = [sys.executable, tmp_path / "main.py"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    return run if first_rank else None


@pytest.mark.parametrize("group", ["vllm.general_plugins", "sglang.srt.plugins"])
@pytest.mark.parametrize("switch", [None, "0"])
def test_off_it_changes_nothing_and_imports_nothing(engine, group, switch):
    program = """
before = dict(os.environ), list(sys.path)
load()
print(before == (os.environ, sys.path), {"torch", "moeshmem", "vllm"} & set(sys.modules))
"""
    if engine:
        ran = engine(group, switch, {}, program)
        assert (ran.stdout, ran.stderr) == ("True set()\n", "")


def test_another_value_stops_an_engine_that_catches_errors(engine):
    if engine:
        ran = engine("sglang.srt.plugins", "2", {}, "try: load()\nexcept Exception: pass")
        assert ran.returncode and "MOESHMEM_DROP_IN is '2': use 1 or 0" in ran.stderr


def test_workers_that_import_before_they_load_plugins_get_the_drop_ins(engine):
    program = """
import multiprocessing, subprocess
from deep_ep import Buffer

def work():
    load()
    import mori.ops
    from mori.io import ENGINE
    print(Buffer.__module__, mori.ops.EpDispatchCombineOp.__module__, ENGINE)
    print(os.environ["SGLANG_MORI_EP_V2"])

if __name__ == "__main__":
    load()
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
    find = "import importlib.util as u; print('alias' in u.find_spec('deep_ep').origin)"
    subprocess.run([sys.executable, "-c", find])
"""
    if engine:
        ran = engine("sglang.srt.plugins", "1", ORIGINALS, program)
        wanted = ["moeshmem.deep_ep.buffer", "moeshmem.mori.ops", "original", "0", "True"]
        assert ran.stdout.split() == wanted, ran.stderr
        assert ran.stderr.count("MOESHMEM_DROP_IN is on") == 1


@pytest.mark.parametrize("installed", [{}, ORIGINALS], ids=["absent", "installed"])
def test_vllm_forgets_what_it_found_before_the_plugin_ran(engine, installed):
    program = """
from vllm.model_executor.layers.fused_moe.all2all_utils import choose
load()
print(*choose(), os.environ["EP_DISABLE_GIN"], os.environ["VLLM_MORI_EP_V2"])
"""
    # An empty __init__.py keeps an installed vLLM from taking the name.
    files = VLLM | installed | {"vllm/__init__.py": ""}
    if engine:
        ran = engine("vllm.general_plugins", "1", files, program)
        assert ran.stdout.split() == ["moeshmem.deep_ep.buffer", "True", "1", "0"], ran.stderr
