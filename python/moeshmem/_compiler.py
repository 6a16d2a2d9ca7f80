"""Says what torch.compile may trace. It cannot follow addresses or shared memory."""

import types
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._higher_order_ops.effects import _EffectType, _register_effectful_op
from torch._library.custom_ops import CustomOpDef

Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])


def untraced(cls: Class) -> Class:
    """A compiled caller breaks its graph at the class's public members, unless they are inlined."""
    for name, member in list(vars(cls).items()):
        if (name.startswith("_") and name != "__init__") or hasattr(member, "_inlined"):
            continue
        if isinstance(member, property) and member.fget:
            setattr(cls, name, property(untraced_function(member.fget)))
        elif isinstance(member, types.FunctionType):
            setattr(cls, name, untraced_function(member))
    return cls


def untraced_function(function: Function) -> Function:
    # The public call imports the whole compiler, and adds a microsecond to each eager call.
    if not _skip_frames(function):
        return torch.compiler.disable(function)  # type: ignore[no-any-return, no-untyped-call]
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function


def inlined(function: Function) -> Function:
    """The function is traced as a part of its caller's graph, and otherwise runs as written."""
    _skip_frames(function)
    function._inlined = True  # type: ignore[attr-defined]
    return function


def run_while_tracing(function: Function) -> Function:
    """The compiler calls the function itself, so its error is raised and is no graph break."""
    # This is torch.compiler.assume_constant_result, which would import the whole compiler.
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def _skip_frames(function: Callable[..., Any]) -> bool:
    try:
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    except AttributeError:
        return False
    return True


def collective_operator(function: Callable[..., Any]) -> CustomOpDef:
    """Defines torch.ops.moeshmem.NAME. PEs pair calls by order, so none is dropped or moved."""
    # Inductor replays each part of a function on its own, but the host must see a batch whole.
    operator = torch.library.custom_op(
        f"moeshmem::{function.__name__}",
        function,
        mutates_args=(),
        tags=[torch.Tag.cudagraph_unsafe],
    )
    _register_effectful_op(operator._opoverload, _EffectType.ORDERED)
    return operator
