"""Tells torch's FlopCounterMode the work of our operators. The formulas lie in `_ops`."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from voxops._runtime.native import ops

Formula = Callable[..., int]

_COUNTER = "torch.utils.flop_counter"
_formulas: dict[str, Formula] = {}


def count_flops(operator: str) -> Callable[[Formula], Formula]:
    """Decorates a function that counts from the operator's arguments."""

    def add(formula: Formula) -> Formula:
        _formulas[operator] = formula
        return formula

    return add


def _register(counter: ModuleType) -> None:
    def without_result(formula: Formula) -> Formula:
        return lambda *arguments, out_val: formula(*arguments)

    for operator, formula in _formulas.items():
        register = counter.register_flop_formula(getattr(ops, operator), get_raw=True)
        register(without_result(formula))


class _CounterLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register(module)


class _CounterFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _COUNTER else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _CounterLoader(name, spec.loader.path)
        return spec


def serve_flop_counter() -> None:
    """Registers the formulas once the counter is imported. It loads Triton, which is slow."""
    if _COUNTER in sys.modules:
        _register(sys.modules[_COUNTER])
    else:
        sys.meta_path.insert(0, _CounterFinder())
