"""Finds out how deep a module's `forward` looks into its children.

Fusion replaces a traced child with a graph, which can be called and nothing else. So a child must
stay as it is if its parent loops over it, indexes it or reads its attributes.
"""

import ast
import math
from collections import defaultdict

from torch import nn

from voxops.nn._traceable import bindings_in, sources_of

_EVERY_CHILD = "*"
_ITERATORS = {"zip", "enumerate", "reversed", "list", "tuple", "iter"}
_VIEWS = {"children", "named_children", "items", "values", "_modules"}
# How deep these functions look into a module that is passed to them. Any other may read all of it.
_LEVELS_READ = {"checkpoint": 0, "len": 1, "isinstance": 1, "hasattr": 1}
_BINDING_PASSES = 16

Paths = set[tuple[str, int]]
"""What an expression may be: a child of this name, or something that many levels inside it."""


class _Reader:
    """Follows a module's children through the variables of one function. `self` has depth -1."""

    def __init__(self, children: set[str], tree: ast.AST) -> None:
        self.children = children
        self.variables: dict[str, Paths] = defaultdict(set, self={(_EVERY_CHILD, -1)})
        for _ in range(
            _BINDING_PASSES
        ):  # A variable may be bound from one that is bound further down.
            for target, value, is_element in bindings_in(tree):
                paths = self.inside(value) if is_element else self.paths_of(value)
                for name in ast.walk(target):
                    if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                        self.variables[name.id] |= paths

    def inside(self, node: ast.AST) -> Paths:
        return {(name, depth + 1) for name, depth in self.paths_of(node)}

    def paths_of(self, node: ast.AST) -> Paths:
        match node:
            case ast.Name(id=name):
                return set(self.variables[name])
            case ast.Attribute(value=owner, attr=name) if name in _VIEWS:
                return self.paths_of(owner)
            case ast.Attribute(value=owner, attr=name):
                within = {path for path in self.inside(owner) if path != (_EVERY_CHILD, 0)}
                return within or ({(name, 0)} if name in self.children else set())
            case ast.Subscript(value=owner, slice=ast.Slice()):
                return self.paths_of(owner)
            case (
                ast.Subscript(value=owner) | ast.Call(func=ast.Name(id="getattr"), args=[owner, *_])
            ):
                return self.inside(owner)
            case ast.Call(func=ast.Attribute(attr=name) as view) if name in _VIEWS:
                return self.paths_of(view)
            case ast.Call(func=ast.Name(id=name), args=parts) if name in _ITERATORS:
                return set().union(*map(self.paths_of, parts))
            case ast.Tuple(elts=parts) | ast.List(elts=parts):  # Its elements are the modules.
                return {(name, depth - 1) for part in parts for name, depth in self.paths_of(part)}
            case ast.IfExp(body=one, orelse=other):
                return self.paths_of(one) | self.paths_of(other)
        return set()

    def reads(self, node: ast.AST) -> set[tuple[str, float]]:
        """The deepest that this one node looks."""
        found: set[tuple[str, float]] = set(self.paths_of(node))
        if isinstance(node, (ast.For, ast.comprehension)):
            found |= self.inside(node.iter)
        if isinstance(node, (ast.Subscript, ast.Starred)):
            found |= self.inside(node.value)
        if isinstance(node, ast.Call):
            function = getattr(node.func, "id", getattr(node.func, "attr", ""))
            levels = (
                1 if function in {*_ITERATORS, "getattr"} else _LEVELS_READ.get(function, math.inf)
            )
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
            passed = set().union(*map(self.paths_of, given)) - {(_EVERY_CHILD, -1)}
            found |= {(name, depth + levels) for name, depth in passed}
        return found


def reach_into_children(module: nn.Module) -> dict[str, float]:
    """For each child, how many levels inside it `forward` may look. With 0 it is only called."""
    children = {name: child for name, child in module._modules.items() if child is not None}
    trees = sources_of(module)
    if trees is None:  # With no source to read, only a Sequential is likely to be taken apart.
        return {name: isinstance(child, nn.Sequential) for name, child in children.items()}
    reach: dict[str, float] = defaultdict(int)
    for tree in trees:
        reader = _Reader(set(children), tree)
        for node in ast.walk(tree):
            for name, depth in reader.reads(node):
                reach[name] = max(reach[name], depth)
    return {name: max(reach[name], reach[_EVERY_CHILD]) for name in children}
