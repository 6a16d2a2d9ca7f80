"""Time an installed DeepEP's dispatch and combine, with all ranks on one GPU."""

import argparse
import importlib
from collections.abc import Iterator, Sequence
from functools import partial

import workers
from ranks import Measurement
from workload import Shape


def measure(version: int, shapes: Sequence[Shape]) -> Iterator[Measurement]:
    """Import DeepEP only in a rank: that starts CUDA, which a forked process cannot inherit."""
    yield from importlib.import_module(f"deepep_v{version}").measure(shapes)


def main() -> None:
    """Time the version that the flags ask for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--version",
        type=int,
        choices=(1, 2),
        default=1,
        help="1 for Buffer's intranode mode, or 2 for ElasticBuffer, which needs NCCL 2.30",
    )
    flags = workers.parse_flags(parser)
    workers.run(partial(measure, flags.version), flags)


if __name__ == "__main__":
    main()
