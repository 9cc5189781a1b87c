"""Keeps torch.compile out of code that uses a coordinate manager, which it cannot trace."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import torch
from torch.compiler import is_dynamo_compiling

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Instance = TypeVar("_Instance")
_this_module = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    """Makes `run_eagerly` when the compiler first looks it up.

    `torch.compiler.disable` imports the compiler, which would add seconds to `import voxops`.
    """
    if name != "run_eagerly":
        raise AttributeError(name)
    run_eagerly = torch.compiler.disable(lambda function, args, kwargs: function(*args, **kwargs))
    return vars(_this_module).setdefault(name, run_eagerly)


def opaque(function: _Function) -> _Function:
    """`torch.compiler.disable`, with almost no cost for an eager call."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return _this_module.run_eagerly(function, args, kwargs)
        return function(*args, **kwargs)

    # The compiler keeps a bounded cache for each code object, so wrappers must not share one.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return cast(_Function, functools.update_wrapper(call, function))


def opaque_methods(cls: type[_Instance]) -> type[_Instance]:
    """Applies `opaque` to the constructor and the public methods of a class."""
    wrap = functools.cache(opaque)  # A method with two names stays one object.
    for name, member in list(vars(cls).items()):
        if isinstance(member, FunctionType) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, wrap(member))
    return cls
