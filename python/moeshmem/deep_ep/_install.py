"""Takes the name `deep_ep`, when asked."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

ALIAS_FOLDER = Path(__file__).resolve().parent / "alias"
installed = False


def _find_real() -> str | None:
    folders = [folder for folder in sys.path if Path(folder).resolve() != ALIAS_FOLDER]
    for finder in sys.meta_path:
        spec = finder.find_spec("deep_ep", folders if finder is PathFinder else None)
        if spec and spec.origin:
            return spec.origin
    return None


def install(*, replace: bool = False) -> None:
    """Makes `import deep_ep` give this package, in this process.

    If DeepEP itself is installed that is an ImportError, unless `replace` is set.
    """
    global installed
    if not replace and (real := _find_real()):
        raise ImportError(
            f"moeshmem will not hide the DeepEP at {real}: uninstall that, or call"
            " install(replace=True)"
        )
    installed = True
    for part in "", ".buffer", ".utils":
        sys.modules["deep_ep" + part] = sys.modules["moeshmem.deep_ep" + part]
