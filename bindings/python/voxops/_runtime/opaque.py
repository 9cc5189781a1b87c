"""Keeps torch.compile out of code that uses a coordinate manager, which it cannot trace."""

from types import FunctionType
from typing import Any, TypeVar

import torch

_Marked = TypeVar("_Marked")


def opaque(target: _Marked) -> _Marked:
    """`torch.compiler.disable` for a function or for a class's methods.

    That one would import the compiler, which takes seconds, and would slow every eager call. The
    marks here are private to torch; where they are missing, compiling warns but stays right.
    """
    frames: Any = torch._C._dynamo.eval_frame
    for member in vars(target).values() if isinstance(target, type) else [target]:
        function = getattr(member, "fget", getattr(member, "__func__", member))
        if isinstance(function, FunctionType) and hasattr(frames, "set_code_exec_strategy"):
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
            vars(function)["_torchdynamo_disable"] = True
    return target
