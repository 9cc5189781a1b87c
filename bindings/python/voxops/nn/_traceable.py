"""Decides from a module's source whether a torch.fx trace of it can be trusted.

A tracer passes stand-ins for the arguments. Asking a stand-in for its truth or its length raises.
But Python answers `x is None` or `isinstance(x, ...)` without asking it, and a `with` block leaves
no trace at all, so the graph would silently compute something else.
"""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from torch import nn

_LIBRARIES = {"torch", "voxops", *sys.stdlib_module_names}
_QUESTIONS = {"isinstance", "type", "hasattr", "getattr", "callable", "is_tensor", "id", "hash"}
_FORMATTERS = {"str", "repr", "format"}
_GLOBAL_STATE = {"is_grad_enabled", "is_autocast_enabled", "is_inference_mode_enabled"}


def names_in(node: ast.AST) -> set[str]:
    """Every variable and attribute that the code mentions."""
    parts = [part for part in ast.walk(node) if isinstance(part, (ast.Name, ast.Attribute))]
    return {part.id if isinstance(part, ast.Name) else part.attr for part in parts}


def bindings_in(tree: ast.AST) -> Iterable[tuple[ast.AST, ast.expr, bool]]:
    """Each (target, value, whether the target is an element of the value)."""
    for node in ast.walk(tree):
        if isinstance(node, (ast.For, ast.comprehension)):
            yield node.target, node.iter, True
        elif isinstance(node, ast.Assign):
            yield from ((t, node.value, not isinstance(t, ast.Name)) for t in node.targets)
        elif isinstance(node, (ast.AugAssign, ast.AnnAssign, ast.NamedExpr)) and node.value:
            yield node.target, node.value, False


def sources_of(module: nn.Module) -> list[ast.AST] | None:
    """The syntax trees of the user's functions that `forward` may run, or None if one has none."""
    scopes = [vars(module), *map(vars, type(module).__mro__)]
    pending: list[Any] = [scope["forward"] for scope in scopes if "forward" in scope]
    trees: dict[Callable[..., Any], ast.AST] = {}
    while pending:
        found = pending.pop()
        function = inspect.unwrap(getattr(found, "__func__", getattr(found, "fget", found)))
        if not isinstance(function, FunctionType) or function in trees:
            continue
        if (function.__module__ or "").partition(".")[0] in _LIBRARIES:
            continue
        try:
            trees[function] = ast.parse(textwrap.dedent(inspect.getsource(function)))
        except (OSError, SyntaxError):
            return None
        names = names_in(trees[function])
        visible = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        imported = [vars(visible[n]) for n in names if isinstance(visible.get(n), ModuleType)]
        pending += [
            scope[name]
            for scope in (visible, *imported, *scopes)
            for name in names
            if isinstance(scope.get(name), (FunctionType, staticmethod, classmethod, property))
        ]
    return list(trees.values())


def _variables_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _traced_variables(tree: ast.AST) -> set[str]:
    """The parameters, and the variables that are computed from them."""
    traced = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} - {"self"}
    while True:
        targets = [
            target for target, value, _ in bindings_in(tree) if _variables_in(value) & traced
        ]
        grown = traced.union(*map(_variables_in, targets)) - {"self"}
        if grown == traced:
            return traced
        traced = grown


def _escapes_the_tracer(node: ast.AST, traced: set[str]) -> bool:
    if isinstance(node, (ast.With, ast.Try, ast.Match)):
        return True
    if isinstance(node, ast.FunctionDef):  # A decorator such as torch.autocast is a `with` block.
        return any(isinstance(decorator, ast.Call) for decorator in node.decorator_list)
    if isinstance(node, ast.Compare):
        by_identity = (ast.Is, ast.IsNot, ast.In, ast.NotIn)
        asks = any(isinstance(operation, by_identity) for operation in node.ops)
        return asks and bool(_variables_in(node) & traced)
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", getattr(node.func, "attr", None))
        asks = name in _QUESTIONS or name in _FORMATTERS
        subject = _variables_in(node.args[0]) if node.args else set()
        return name in _GLOBAL_STATE or (asks and bool(subject & traced))
    return False


def is_traceable(module: nn.Module) -> bool:
    """Whether a tracer would see all that its `forward` does, or else raise."""
    parameters = inspect.signature(module.forward).parameters.values()
    if any(p.default is not p.empty or p.kind is not p.POSITIONAL_OR_KEYWORD for p in parameters):
        return False
    trees = sources_of(module)
    return trees is not None and not any(
        _escapes_the_tracer(node, traced)
        for tree in trees
        for traced in [_traced_variables(tree)]
        for node in ast.walk(tree)
    )
