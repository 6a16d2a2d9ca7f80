"""Every test is one rank's part of a job, on a GPU if there is one:

    torchrun --nproc-per-node 2 -m pytest -x

Plain pytest makes a job of one.
"""

import os

import pytest
import torch
import torch.distributed as dist

import moeshmem
import moeshmem.distributed
from workload import make_tokens

# Triton reads this when it is imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# What a machine may lack. A skip for a name that is listed in MOESHMEM_TEST_REQUIRE is a failure.
REMEDIES = {
    "gpu": "use a PyTorch that sees a GPU",
    "ranks": "use torchrun",
    "torchcomms": "install Torchcomms",
    "ucx": "install Debian's libucx0",
}
REQUIRED = set(os.environ.get("MOESHMEM_TEST_REQUIRE", "").split(",")) - {""}


def need(thing, available):
    """The only way to skip a test."""
    if not available:
        assert thing not in REQUIRED, f"{thing} is required but missing: {REMEDIES[thing]}"
        pytest.skip(f"not available: {thing} ({REMEDIES[thing]})", allow_module_level=True)


def pytest_configure(config):
    config.addinivalue_line("markers", "traps: makes a kernel trap, so it must run alone")
    if unknown := REQUIRED - set(REMEDIES):
        raise pytest.UsageError(f"MOESHMEM_TEST_REQUIRE has unknown names: {unknown}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and "not available: " not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped without need(): {report.longrepr}"
    return report


pytest_make_collect_report = pytest_runtest_makereport


@pytest.fixture(scope="session", autouse=True)
def world():
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    if torch.cuda.is_available():
        torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())
    yield dist.group.WORLD
    dist.destroy_process_group()


@pytest.fixture(scope="session")
def pe(world):
    with moeshmem.PE(world) as pe:
        yield pe


@pytest.fixture(scope="module")
def patient_pe(world):
    """For ranks that compile between their calls."""
    with moeshmem.PE(world, heap_bytes=1 << 24, timeout=300) as pe:
        yield pe


@pytest.fixture
def tokens(request, pe):
    """This rank's tokens for the test module's SHAPE."""
    return make_tokens(request.module.SHAPE, pe.rank).to(pe.device)


@pytest.fixture
def several(pe):
    need("ranks", pe.size > 1)


@pytest.fixture
def gpu(pe):
    need("gpu", pe.device.type == "cuda")


@pytest.fixture(scope="module")
def group(world):
    group = dist.new_group(backend="moeshmem")
    yield group
    dist.destroy_process_group(group)


@pytest.fixture
def first_rank(world):
    """Says whether this rank runs a test that starts a job of its own. The others wait for it."""
    yield world.rank() == 0
    dist.barrier()
