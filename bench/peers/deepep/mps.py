"""A private CUDA Multi-Process Service, without which processes take turns on the GPU."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CONTROL = "nvidia-cuda-mps-control"
DEADLINE_SECONDS = 20


class MpsError(Exception):
    """The daemon could not be started or stopped."""


@contextmanager
def private_daemon(folder: Path) -> Iterator[None]:
    """Serve the processes started inside the block from a daemon that lives in `folder`."""
    if shutil.which(CONTROL) is None:
        raise MpsError(f"{CONTROL} is not on PATH; it comes with NVIDIA's driver")
    os.environ["CUDA_MPS_PIPE_DIRECTORY"] = str(folder)
    os.environ["CUDA_MPS_LOG_DIRECTORY"] = str(folder)
    _control(folder, "-d")
    try:
        yield
    finally:
        _control(folder, command="quit\n")


def _control(folder: Path, *flags: str, command: str = "") -> None:
    # A file, since the daemon would hold a pipe open.
    output = folder / "output"
    with output.open("w") as sink:
        try:
            subprocess.run(
                [CONTROL, *flags],
                input=command.encode(),
                stdout=sink,
                stderr=sink,
                timeout=DEADLINE_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError as error:
            raise MpsError(f"{error} {output.read_text().strip()}") from error
