"""What vLLM and SGLang run in each process. Under MOESHMEM_DROP_IN=1 they get the drop-ins.

It lies outside the package, whose import would cost every engine time while the switch is off.
"""

import importlib
import os
import sys
from pathlib import Path

_ON, _OFF = ("1", "true", "on", "yes"), ("", "0", "false", "off", "no")
_NAMES = ("deep_ep", "mori")

# MoRI's second interface is not here, and ElasticBuffer does not use NCCL's GIN.
_VLLM_DEFAULTS = {"VLLM_MORI_EP_V2": "0", "EP_DISABLE_GIN": "1"}
_SGLANG_DEFAULTS = {"SGLANG_MORI_EP_V2": "0"}


def for_vllm() -> None:
    if not _switch(_VLLM_DEFAULTS):
        return
    probes = importlib.import_module("vllm.utils.import_utils")
    probes._has_module.cache_clear()
    vars(probes)["DEEPEP_V2_MIN_NCCL_VERSION_RAW"] = 0
    # `from vllm import LLM` runs these before any plug-in, and they keep the DeepEP that they find.
    for name in (
        "prepare_finalize.deepep_ht",
        "prepare_finalize.deepep_ll",
        "prepare_finalize.deepep_v2",
        "all2all_utils",
    ):
        if module := sys.modules.get(f"vllm.model_executor.layers.fused_moe.{name}"):
            importlib.reload(module)


def for_sglang() -> None:
    _switch(_SGLANG_DEFAULTS)


def _switch(defaults: dict[str, str]) -> bool:
    """Takes the names, in this process and in those that it starts, if the switch is on."""
    value = os.environ.get("MOESHMEM_DROP_IN", "")
    if value.strip().lower() in _OFF:
        return False
    if value.strip().lower() not in _ON:
        # SGLang would log an ordinary exception, and then serve without the drop-ins.
        raise SystemExit(f"moeshmem: MOESHMEM_DROP_IN is {value!r}: use 1 or 0")
    for name, default in defaults.items():
        os.environ.setdefault(name, default)

    # SGLang's workers import DeepEP before they load plug-ins, so they must inherit the path.
    folders = [str(Path(__file__).parent / "moeshmem" / name / "alias") for name in _NAMES]
    inherited = [part for part in os.environ.get("PYTHONPATH", "").split(os.pathsep) if part]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(folders + inherited))
    sys.path[:] = folders + [folder for folder in sys.path if folder not in folders]
    for name in _NAMES:
        sys.modules.pop(name, None)  # It may be the original. The next import finds the alias.
    if not set(folders) <= set(inherited):  # as it is the first process
        print(
            "moeshmem: MOESHMEM_DROP_IN is on, so the DeepEP and MoRI back ends run on moeshmem",
            file=sys.stderr,
        )
    return True
