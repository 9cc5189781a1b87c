"""One step of a program, as its rule sees it."""

from collections.abc import Callable
from typing import Any

import sympy
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from voxops._capture.padding import Padded, Padding
from voxops._capture.sizes import Shape, Size


class Call:
    """An operator's node with its arguments, which a rule may replace before it executes it.

    Attributes:
        arguments: By name, with defaults filled in. A tensor is a `Padded`, and a size that is not
            fixed an expression.
        shapes: The shape of each result.
    """

    def __init__(
        self, node: fx.Node, arguments: dict[str, Any], shapes: list[Shape], padding: Padding
    ) -> None:
        self.node, self.arguments, self.shapes, self.padding = node, arguments, shapes, padding

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def plain(self, value: Any) -> Any:
        """An argument as an operator takes it: whole tensors, and capacities for sizes."""

        def plain_leaf(leaf: Any) -> Any:
            if isinstance(leaf, sympy.Basic):
                return self.padding.capacity(leaf)
            return leaf.values if isinstance(leaf, Padded) else leaf

        return pytree.tree_map(plain_leaf, value)

    def execute(self, /, **replaced: Any) -> Any:
        """Calls the step's own operator, with some arguments replaced."""
        operator: Any = self.node.target
        values = self.plain(self.arguments | replaced)
        by_name = {a.name for a in operator._schema.arguments if a.kwarg_only}
        in_order = (value for name, value in values.items() if name not in by_name)
        return operator(*in_order, **{name: values[name] for name in by_name})

    @staticmethod
    def size(value: Any) -> Size:
        """A size as an expression, also if it is fixed."""
        return sympy.sympify(value)

    @property
    def capacity(self) -> int:
        """The capacity of the first result's rows."""
        return self.padding.capacity(self.shapes[0][0])

    def count_of(self, name: str) -> Tensor:
        """The live rows of a tensor argument."""
        return self.padding.count(self[name].shape[0])

    def report(self, tally: Tensor) -> None:
        """Records a counted operator's tally, which is for the first result's rows."""
        self.padding.report(self.shapes[0][0], tally[0])
        self.padding.fail_if(tally[1])


Rule = Callable[[Call], Any]
"""Returns the step's results as tensors, or as `Padded` ones, of which only the bound is kept. It
raises NotImplementedError, with the reason, if they would depend on the padding."""

RULES: dict[Any, Rule] = {}


def rule(*targets: Any) -> Callable[[Rule], Rule]:
    """Registers a rule for these operators, or for all overloads of these packets."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(targets, function))
        return function

    return register
