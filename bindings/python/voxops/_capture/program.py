"""A model as a functional graph, with all that the graph assumes of a call."""

import dataclasses
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from voxops._capture import rewrites
from voxops._capture.sizes import Shape, Sizes, compiled, expression_of, is_symbolic
from voxops._deploy.export import Example, export

aten = torch.ops.aten

# The decompositions of the first three merge a padded axis with an earlier one. Those of the others
# would be much slower than their kernels.
_KEPT_WHOLE = re.compile(r"aten\.(stack|linear|matmul|\w*scaled_dot_product\w*|upsample\w*)\.\w+")


def _functional(exported: ExportedProgram) -> ExportedProgram:
    """The same program in torch's core operators, of which none writes to its arguments."""
    decompositions = torch.export.default_decompositions()
    for operator in list(decompositions):
        if _KEPT_WHOLE.fullmatch(str(operator)):
            del decompositions[operator]
    with warnings.catch_warnings():  # Torch warns here of a class that only it uses.
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
        program: ExportedProgram = exported.run_decompositions(decompositions)
    for spec in program.graph_signature.output_specs:
        if spec.kind != OutputKind.USER_OUTPUT:
            raise NotImplementedError(f"capture: the model writes to {spec.target}, in place")
    return program


def _equal_sizes(conditions: Sequence[Any]) -> dict[Any, Any]:
    """For a size that must equal an earlier one, that one. Both then get the same capacity."""

    def serial_number(symbol: Any) -> int:
        """torch names sizes that depend on the data u0, u1 and so on. Those of inputs get -1."""
        return int(symbol.name[1:]) if symbol.name.startswith("u") else -1

    aliases: dict[Any, Any] = {}
    for condition in conditions:
        if isinstance(condition := condition.xreplace(aliases), sympy.Eq):
            newest = max(condition.free_symbols, key=serial_number)
            others = set(condition.args) - {newest}
            if (
                serial_number(newest) >= 0
                and len(others) == 1
                and not (other := others.pop()).has(newest)
            ):
                aliases = {key: size.xreplace({newest: other}) for key, size in aliases.items()}
                aliases[newest] = other
    return aliases


@dataclasses.dataclass(frozen=True)
class _TensorKind:
    dtype: torch.dtype
    device: torch.device
    dimensions: int


def _kind_of(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return _TensorKind(leaf.dtype, leaf.device, leaf.dim())
    return type(leaf), leaf


class Program:
    """The exported model after all rewrites. It does not depend on any capacity.

    Attributes:
        inputs: The placeholder of each tensor among the arguments.
        constants: The value of each node that depends on no argument.
        steps: The nodes that a run executes, in order.
        outputs: The leaves of the result, as nodes or plain values.
        conditions: What the program asserts of sizes that depend on the data.
    """

    def __init__(self, model: nn.Module, examples: Sequence[Example]) -> None:
        exported = _functional(export(model, examples))
        graph, specs = exported.graph, exported.graph_signature.input_specs
        leaves, self._argument_layout = pytree.tree_flatten(examples[0])
        self._kinds = [_kind_of(leaf) for leaf in leaves]
        self.result_layout = exported.call_spec.out_spec

        stored = exported.state_dict | exported.constants
        self.inputs: list[fx.Node] = []
        self.constants: dict[fx.Node, Any] = {}
        for node, spec in zip(graph.find_nodes(op="placeholder"), specs, strict=True):
            if spec.kind != InputKind.USER_INPUT:
                self.constants[node] = stored[str(spec.target)]
            elif isinstance(node.meta["val"], Tensor):
                self.inputs.append(node)
        self.device: torch.device = self.inputs[0].meta["val"].device

        asserts = graph.find_nodes(op="call_function", target=aten._assert_scalar.default)
        asserted = [expression_of(node.args[0].meta["val"]) for node in asserts]
        self._aliases = _equal_sizes(asserted)
        self.conditions = [condition.xreplace(self._aliases) for condition in asserted]
        self._accepts = self._compile_input_check(exported)

        rewrites.drop_checks(graph)
        rewrites.fuse_convolutions(graph)
        rewrites.concatenate_in_place(graph)
        self.steps = rewrites.fold_constants(graph, self.constants)
        rewrites.move_host_operands(self.steps, self.constants)
        self.outputs: list[Any] = list(graph.output_node().args[0])

    @property
    def found_symbols(self) -> set[Any]:
        """The sizes that depend on the data."""
        traced = pytree.tree_leaves([step.meta.get("val") for step in self.steps])
        shapes = [self.shape_of(result) for result in traced if isinstance(result, Tensor)]
        symbols = {symbol for shape in shapes for size in shape for symbol in size.free_symbols}
        return symbols - self._places.keys()

    def size_of(self, value: Any) -> Any:
        """The expression of a traced size."""
        return expression_of(value).xreplace(self._aliases)

    def shape_of(self, traced: Tensor) -> Shape:
        return tuple(map(self.size_of, traced.shape))

    def _compile_input_check(self, exported: ExportedProgram) -> Callable[..., list[Any]]:
        """A function of the input symbols, which gives the inputs' sizes and then the guards."""
        traced = [size for node in self.inputs for size in node.meta["val"].shape]
        sizes = [self.size_of(size) for size in traced]
        self._places = {size: place for place, size in enumerate(sizes) if size.is_Symbol}
        environments = {size.node.shape_env for size in traced if is_symbolic(size)}
        guards = [e.replace(guard.expr) for e in environments for guard in e.guards]
        for symbol in self._places:
            bounds = exported.range_constraints[symbol]
            guards.append(symbol >= bounds.lower)
            if isinstance(bounds.upper, sympy.Integer):
                guards.append(symbol <= bounds.upper)
        guards = [guard for guard in guards if guard.free_symbols <= self._places.keys()]
        self._accepted = [True] * len(guards)
        return compiled(list(self._places), sizes + guards)

    def match(self, arguments: Example) -> tuple[list[Tensor], Sizes] | None:
        """The tensors of a call and the values of their symbols, if the program holds for it."""
        leaves, layout = pytree.tree_flatten(arguments)
        if layout != self._argument_layout or [*map(_kind_of, leaves)] != self._kinds:
            return None
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        given = [size for tensor in tensors for size in tensor.shape]
        sizes = {symbol: given[place] for symbol, place in self._places.items()}
        fits = self._accepts(*sizes.values()) == given + self._accepted
        return (tensors, sizes) if fits else None
