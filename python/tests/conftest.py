"""Every test is one rank's part of a job, on a GPU if there is one:

    torchrun --nproc-per-node 2 -m pytest -x

Plain pytest makes a job of one.
"""

import os

import pytest
import torch
import torch.distributed as dist

import moeshmem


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


@pytest.fixture
def several(pe):
    if pe.size == 1:
        pytest.skip("needs several ranks: use torchrun")


@pytest.fixture
def gpu(pe):
    if pe.device.type != "cuda":
        pytest.skip("needs a GPU")
