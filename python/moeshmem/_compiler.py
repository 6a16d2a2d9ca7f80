"""Keeps torch.compile out of the package, whose addresses and shared memory it cannot follow."""

import types
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Class = TypeVar("Class", bound=type)


def untraced(cls: Class) -> Class:
    """A compiled caller breaks its graph at the class's public members, which run as written."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name != "__init__":
            continue
        if isinstance(member, property) and member.fget:
            setattr(cls, name, property(_disable(member.fget)))
        elif isinstance(member, types.FunctionType):
            setattr(cls, name, _disable(member))
    return cls


def _disable(function: Any) -> Callable[..., Any]:
    # The public call imports the whole compiler, and adds a microsecond to each eager call.
    try:
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    except AttributeError:
        return torch.compiler.disable(function)  # type: ignore[no-any-return, no-untyped-call]
    function._torchdynamo_disable = True
    return function  # type: ignore[no-any-return]
