"""Builds the C library into the package. The wheel suits any Python and any PyTorch.

`make wheel` links against an old glibc, and asks for the manylinux tag with MOESHMEM_MANYLINUX.
"""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

GLIBC_MINOR = 28
GLIBC_LIBRARIES = {"libc.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2"}


def _check_manylinux(binary: Path) -> None:
    # auditwheel cannot read the empty table of versions that Go's linker writes.
    headers = subprocess.check_output(["objdump", "-p", binary], text=True)
    libraries = re.findall(r"NEEDED +(\S+)", headers)
    versions = re.findall(r"^ +0x\w+ 0x\w+ \d+ (\S+)$", headers, re.MULTILINE)
    beyond = [name for name in libraries if name not in GLIBC_LIBRARIES]
    for name in versions:
        if not (found := re.match(r"GLIBC_2\.(\d+)", name)) or int(found[1]) > GLIBC_MINOR:
            beyond.append(name)
    if beyond:
        raise RuntimeError(
            f"{binary.name} needs {', '.join(beyond)}, which glibc 2.{GLIBC_MINOR} lacks: link it"
            " against that, as `make wheel` does"
        )


class LibraryHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if missing := [tool for tool in ("go", "make", "cc") if shutil.which(tool) is None]:
            raise RuntimeError(f"building moeshmem needs {' and '.join(missing)} on PATH")
        native = Path(self.root, "python", "moeshmem", "native")
        shutil.rmtree(native, ignore_errors=True)
        with tempfile.TemporaryDirectory() as built:
            subprocess.run(["make", "-s", "lib", f"LIB_DIR={built}"], cwd=self.root, check=True)
            # A wheel holds no links, so the library would be in it twice.
            shutil.copytree(
                built, native, ignore=shutil.ignore_patterns("libmoeshmem.so", "pkgconfig")
            )
        platform = sysconfig.get_platform().replace("-", "_")
        if os.environ.get("MOESHMEM_MANYLINUX") == "1":
            for binary in (native / "lib").iterdir():
                _check_manylinux(binary)
            platform = platform.replace("linux", f"manylinux_2_{GLIBC_MINOR}")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform}"
