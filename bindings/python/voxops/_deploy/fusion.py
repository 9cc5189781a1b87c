"""Fuses the norm, the residual sum and the ReLU of an exported graph into the step before them."""

import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from voxops._runtime.native import ops

aten = torch.ops.aten


def arguments_of(node: fx.Node) -> dict[str, Any]:
    """The arguments of an operator's node by name, with the defaults filled in."""
    schema = node.target._schema.arguments  # type: ignore[union-attr]
    given = {argument.name: value for argument, value in zip(schema, node.args, strict=False)}
    return {argument.name: argument.default_value for argument in schema} | given | node.kwargs


def writes(node: fx.Node) -> bool:
    """Whether it may change a tensor. A batch norm changes only its own statistics."""
    if node.op != "call_function" or node.target is ops._batch_norm.default:
        return False
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable)
    return isinstance(node.target, torch._ops.HigherOrderOperator)


class _Chain:
    """Nodes that each take the only copy of the one before. They can be merged at the last one's
    place, since nothing in between changes what they read, or reads the statistics they move."""

    def __init__(self, *nodes: fx.Node, moved: tuple[fx.Node, ...] = ()) -> None:
        self.nodes, self._moved = list(nodes), set(moved)

    def _user(self, *targets: Any) -> fx.Node | None:
        users = list(self.nodes[-1].users)
        if len(users) != 1 or users[0].target not in targets:
            return None
        between = self.nodes[0].next
        while between is not users[0]:
            interferes = writes(between) or self._moved & set(between.all_input_nodes)
            if interferes and between not in self.nodes:
                return None
            between = between.next
        return users[0]

    def take(self, *targets: Any) -> fx.Node | None:
        """Adds the next node, if it calls one of the targets on this chain's result."""
        user = self._user(*targets)
        if user is None or user.args[0] is not self.nodes[-1]:
            return None
        self.nodes.append(user)
        return user

    def take_sum(self) -> fx.Node | None:
        """Adds a sum with a tensor of the same shape and dtype, and returns that tensor."""
        total, ours = self._user(aten.add.Tensor, aten.add_.Tensor), self.nodes[-1]
        if total is None or total.kwargs:
            return None
        if total.target is aten.add_.Tensor and total.args[0] is not ours:
            return None
        others = [term for term in total.args if term is not ours]
        if len(others) != 1 or not isinstance(others[0], fx.Node):
            return None
        mine, theirs = ours.meta["val"], others[0].meta["val"]
        if not isinstance(theirs, Tensor) or (theirs.dtype, theirs.dim()) != (mine.dtype, 2):
            return None
        if not statically_known_true(sym_eq(tuple(theirs.shape), tuple(mine.shape))):
            return None
        self.nodes.append(total)
        return others[0]

    def take_relu(self) -> bool:
        return self.take(aten.relu.default, aten.relu_.default) is not None

    def merge_into(self, target: Any, arguments: dict[str, Any], kept: int = 1) -> None:
        """The first node becomes a call of `target`. The first `kept` nodes move to the end."""
        first, last = self.nodes[0], self.nodes[-1]
        if len(self.nodes) == kept:
            return
        first.target, first.kwargs = target, {}
        first.args = tuple(arguments[argument.name] for argument in target._schema.arguments)
        for node in self.nodes[:kept]:
            last.prepend(node)
        last.replace_all_uses_with(self.nodes[kept - 1])
        for node in reversed(self.nodes[kept:]):
            node.graph.erase_node(node)


def _fuse_into_convolution(convolution: fx.Node) -> None:
    given, target, chain = arguments_of(convolution), convolution.target, _Chain(convolution)
    is_bare = given["residual"] is None and not given["relu"]
    if is_bare and "mean" not in given and (node := chain.take(ops._batch_norm_inference.default)):
        norm, target = arguments_of(node), ops._convolve_normalized.default
        given |= {"mean": norm["running_mean"], "variance": norm["running_var"]}
        given |= {"scale": norm["weight"], "shift": norm["bias"], "eps": norm["eps"]}
    if is_bare:
        given["residual"] = chain.take_sum()
    given["relu"] |= chain.take_relu()
    chain.merge_into(target, given)


def _fuse_into_batch_norm(norm: fx.Node) -> None:
    given = arguments_of(norm)
    results = [user for user in norm.users if user.users]
    if given["relu"] or [(r.target, r.args[1]) for r in results] != [(operator.getitem, 0)]:
        return
    statistics = given["running_mean"], given["running_var"], given["batches"]
    chain = _Chain(norm, results[0], moved=statistics)
    residual = chain.take_sum()
    if chain.take_relu():
        for unused in [user for user in norm.users if not user.users]:
            norm.graph.erase_node(unused)
        chain.merge_into(norm.target, given | {"residual": residual, "relu": True}, kept=2)


def fuse_layers(graph: fx.Graph, needs_gradients: bool) -> None:
    """A convolution's gradient knows no epilogue, so with gradients only batch norms take any."""
    convolutions = ops._convolve.default, ops._convolve_normalized.default
    for node in list(graph.nodes):
        if node.target is ops._batch_norm.default:
            _fuse_into_batch_norm(node)
        elif node.target in convolutions and not needs_gradients:
            _fuse_into_convolution(node)
