"""Builds the C library into the package. The wheel suits any Python and any PyTorch."""

import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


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
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
