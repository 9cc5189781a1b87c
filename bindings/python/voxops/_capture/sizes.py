"""Sizes as SymPy's expressions, which is how torch traces them."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch import Tensor
from torch.utils._sympy import functions as torch_functions
from torch.utils._sympy.printers import PythonPrinter

Size = Any
"""An expression. It is a number on an axis that has no padding."""
Shape = tuple[Size, ...]
Sizes = dict[Any, int]
"""A value for each of some symbols."""


def is_symbolic(value: Any) -> bool:
    return isinstance(value, (torch.SymInt, torch.SymBool, torch.SymFloat))


def expression_of(value: Any) -> Any:
    return value.node.expr if is_symbolic(value) else sympy.sympify(value)


def compiled(symbols: Sequence[Any], expressions: Sequence[Any]) -> Callable[..., list[Any]]:
    """A Python function from the symbols' values to the expressions'. SymPy's own substitution
    would take longer than a small network does."""
    modules = [{"math": math, "torch": torch}]
    function: Callable[..., list[Any]] = sympy.lambdify(
        symbols, list(expressions), modules, printer=PythonPrinter(), dummify=False
    )
    return function


_ON_TENSORS: dict[type, Callable[[Tensor, Tensor], Tensor]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    torch_functions.FloorDiv: operator.floordiv,
    torch_functions.Min: torch.minimum,
    torch_functions.Max: torch.maximum,
}


def on_device(size: Size, value_of: Callable[[Size], Tensor]) -> Tensor:
    """Computes a compound size from the values of its terms."""
    if type(size) not in _ON_TENSORS:
        raise NotImplementedError(f"it has a size of the form {size}")
    return functools.reduce(_ON_TENSORS[type(size)], map(value_of, size.args))
