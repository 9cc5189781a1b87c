"""Executes a program once, on padded tensors."""

import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from voxops._capture import torch_rules, voxops_rules  # noqa: F401 - registers the rules
from voxops._capture.call import RULES, Call
from voxops._capture.lanes import MAPS, Lanes, assign_lanes
from voxops._capture.padding import Padded, Padding, unpadded
from voxops._capture.program import Program
from voxops._capture.rewrites import DESTINATION, fused_convolution, is_size
from voxops._capture.sizes import Shape, Sizes, is_symbolic
from voxops._deploy.fusion import arguments_of
from voxops._runtime.native import ops

_LIBRARIES = str(Path(torch.__file__).parent), str(Path(__file__).parents[1])


def _refusal(node: fx.Node, reason: object) -> NotImplementedError:
    """Names the operator, and the last line of the model's own that led to it."""
    frames = re.findall(
        r'File "(.*)", line (\d+), in .*\n\s*(.*)', node.meta.get("stack_trace", "")
    )
    own = [
        f"\n  {path}:{line}: {code}"
        for path, line, code in frames
        if not path.startswith(_LIBRARIES)
    ]
    return NotImplementedError(
        f"capture: cannot run {node.target}, since {reason}{''.join(own[-1:])}"
    )


class Run:
    """One pass over a program's steps, at one set of capacities.

    Args:
        packed: The packed weight of each convolution. The first run at some sizes fills it.
    """

    def __init__(
        self, program: Program, capacities: Sizes, usual: Sizes, packed: dict[fx.Node, Tensor]
    ) -> None:
        self._program, self._packed = program, packed
        self.padding = Padding(program.device, capacities, usual)
        self._values = pytree.tree_map_only(Tensor, unpadded, program.constants)
        self._concatenations: dict[fx.Node, Tensor] = {}
        self._tables_read: set[tuple[Any, ...]] = set()

    def execute(
        self, inputs: Sequence[Tensor], counts: dict[Any, Tensor], publish: Callable[[], None]
    ) -> list[Any]:
        """Returns the outputs. `publish` is called once the tallies and failures are known, on a
        stream that need not wait for the layers."""
        program, padding = self._program, self.padding
        for symbol, count in counts.items():
            padding.define(symbol, count)
        for node, values in zip(program.inputs, inputs, strict=True):
            self._values[node] = Padded(values, program.shape_of(node.meta["val"]))

        lane_of, lanes = assign_lanes(program.steps), Lanes(program.device)
        last_readers = {node: step for step in program.steps for node in step.all_input_nodes}
        try:
            for step in program.steps:
                padding.reporter, padding.lane = step, lane_of[step]
                after = [*step.all_input_nodes, *padding.definers_of(self._symbols_of(step))]
                with lanes.running(step, lane_of[step], after) as waits:
                    self._values[step] = self._result_of(step, waits)
                for node in step.all_input_nodes:
                    # A stream may reuse memory at once, so what another one reads has to stay.
                    readers = {lane_of.get(user) for user in node.users if not is_size(user)}
                    if last_readers[node] is step and readers == {lane_of.get(node)}:
                        del self._values[node]
            with lanes.running(publish, MAPS, padding.reporters):
                publish()
        finally:
            lanes.join()
        return list(fx.map_arg(program.outputs, self._argument))

    def _shapes_of(self, node: fx.Node) -> list[Shape]:
        traced = pytree.tree_leaves(node.meta.get("val"))
        return [self._program.shape_of(x) if isinstance(x, Tensor) else () for x in traced]

    def _symbols_of(self, step: fx.Node) -> set[Any]:
        """All whose counts the step may read."""
        nodes = [step, *step.all_input_nodes]
        sizes = [size for node in nodes for shape in self._shapes_of(node) for size in shape]
        sizes += [self._program.size_of(node.meta["val"]) for node in nodes if is_size(node)]
        return {symbol for size in sizes for symbol in size.free_symbols}

    def _argument(self, node: fx.Node) -> Any:
        if not is_size(node):
            return self._values[node]
        size = self._program.size_of(node.meta["val"])
        return int(size) if size.is_Integer else size

    def _result_of(self, step: fx.Node, waits: bool) -> Any:
        values: Any = fx.map_arg(step.args, self._argument)
        if step.target is operator.getitem:
            return values[0][values[1]]
        shapes = self._shapes_of(step)
        try:
            if step.target is fused_convolution:
                results = self._convolve(step, waits, *values)
            elif isinstance(step.target, OpOverload):
                arguments = dict(fx.map_arg(arguments_of(step), self._argument))
                results = self._apply_rule(Call(step, arguments, shapes, self.padding))
            elif "val" in step.meta:
                raise NotImplementedError("it holds a branch, a loop or another mode")
            else:  # A rewrite has added it, and it has no padded argument.
                plain = pytree.tree_map_only(Padded, operator.attrgetter("values"), values)
                return pytree.tree_map_only(Tensor, unpadded, step.target(*plain))  # type: ignore[operator]
        except NotImplementedError as reason:
            raise _refusal(step, reason) from None
        leaves, layout = pytree.tree_flatten(results)
        return pytree.tree_unflatten(map(self._padded, leaves, shapes), layout)

    def _padded(self, result: Any, shape: Shape) -> Any:
        if result is None:
            return None
        values, bound = (
            (result.values, result.bound) if isinstance(result, Padded) else (result, None)
        )
        assert values.shape == tuple(map(self.padding.capacity, shape)), (values.shape, shape)
        return Padded(values, shape, bound)

    def _apply_rule(self, call: Call) -> Any:
        target: Any = call.node.target
        if any(map(is_symbolic, pytree.tree_leaves(call.node.meta.get("val")))):
            raise NotImplementedError("it makes the host wait for a value, as item() does")
        if call.node in self._concatenations:
            return self._finish_concatenation(call)
        if found := RULES.get(target) or RULES.get(target.overloadpacket):
            return found(call)
        if not self._symbols_of(call.node):
            return call.execute()
        if torch.Tag.pointwise in target.tags:
            return torch_rules.pointwise(call)
        raise NotImplementedError("it is not known to ignore the rows that pad its arguments")

    def _convolve(
        self,
        step: fx.Node,
        waits: bool,
        features: Padded,
        weight: Padded,
        groups: int,
        neighbors: Padded,
        plan: Padded | None,
        affine: tuple[Padded, Padded] | None,
        residual: Padded | None,
        relu: bool,
    ) -> Tensor:
        size = neighbors.shape[0]
        usual_rows = self.padding.usual(size)
        if step not in self._packed and step.args[1] in self._program.constants:
            self._packed[step] = ops._packed_weight.default(weight.values, groups, usual_rows)
        table = step.args[3:5]
        reuses_table = table in self._tables_read and not waits
        self._tables_read.add(table)
        scale, shift = (vector.values for vector in affine) if affine else (None, None)
        output = self._output_of(step)
        ops._counted_convolve.default(
            *(features.values, weight.values, groups, self._packed.get(step)),
            *(neighbors.values, plan and plan.values, self.padding.count(size)),
            *(scale, shift, residual and residual.values, relu, usual_rows, reuses_table, output),
        )
        return output

    def _allocate(self, node: fx.Node) -> Tensor:
        shape = [self.padding.capacity(size) for size in self._shapes_of(node)[0]]
        return torch.empty(shape, dtype=node.meta["val"].dtype, device=self._program.device)

    def _output_of(self, convolution: fx.Node) -> Tensor:
        if DESTINATION not in convolution.meta:
            return self._allocate(convolution)
        cat, column = convolution.meta[DESTINATION]
        if cat not in self._concatenations:
            self._concatenations[cat] = self._allocate(cat)
        return self._concatenations[cat].narrow(1, column, convolution.meta["val"].shape[1])

    def _finish_concatenation(self, call: Call) -> Tensor:
        """Copies in the parts that no convolution has written."""
        whole, column = self._concatenations.pop(call.node), 0
        for node, part in zip(arguments_of(call.node)["tensors"], call["tensors"], strict=True):
            width = part.values.shape[1]
            if node.meta.get(DESTINATION) != (call.node, column):
                whole.narrow(1, column, width).copy_(part.values)
            column += width
        return whole
