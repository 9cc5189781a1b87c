"""Changes to a whole program that leave its results as they are, but for rounding."""

from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from voxops._capture.sizes import is_symbolic
from voxops._deploy.fusion import arguments_of, fuse_layers
from voxops._runtime.arguments import accumulator_of
from voxops._runtime.native import ops

aten = torch.ops.aten

DESTINATION = "voxops_destination"
"""In a convolution's meta: the concatenation that it writes into, and its first column there."""

_ALIGNED_CHANNELS = 8  # So many make up whole 16-byte units in every dtype.

_COPY_HOST_OPERANDS = (aten.copy, aten.index, aten.index_put, aten.where)


def fused_convolution(
    features: Tensor,
    weight: Tensor,
    groups: int,
    neighbors: Tensor,
    plan: Tensor | None,
    affine: tuple[Tensor, Tensor] | None,
    residual: Tensor | None,
    relu: bool,
) -> Tensor:
    """A node's target: the sums, times a scale, plus a shift, plus the residual, then the ReLU."""
    raise AssertionError("only its rule executes this")


def _affine(weight: Tensor, bias: Tensor | None, norm: list[Any]) -> Any:
    """A convolution's bias and the norm after it, as one scale and one shift."""
    wide = accumulator_of(weight.dtype)
    shift = weight.new_zeros(weight.shape[2], dtype=wide) if bias is None else bias.to(wide)
    if not norm:
        return torch.ones_like(shift), shift
    mean, variance, gain, offset, eps = pytree.tree_map_only(Tensor, lambda x: x.to(wide), norm)
    scale = (variance + eps).rsqrt() * (1 if gain is None else gain)
    return scale, (shift - mean) * scale + (0 if offset is None else offset)


def drop_checks(graph: fx.Graph) -> None:
    """The host checks sizes after a run, and dtypes cannot differ from those that were traced."""
    for check in (
        aten._assert_scalar,
        aten._assert_tensor_metadata,
        aten.sym_constrain_range_for_size,
    ):
        for node in graph.find_nodes(op="call_function", target=check.default):
            graph.erase_node(node)
    graph.eliminate_dead_code()


def fuse_convolutions(graph: fx.Graph) -> None:
    """Turns each convolution, with the norm, sum and ReLU that follow it, into one node."""
    fuse_layers(graph, needs_gradients=False)
    for node in list(graph.nodes):
        if node.target not in (ops._convolve.default, ops._convolve_normalized.default):
            continue
        given, affine = arguments_of(node), None
        norm = [
            given[name] for name in ("mean", "variance", "scale", "shift", "eps") if name in given
        ]
        if norm or given["bias"] is not None:
            with graph.inserting_before(node):
                affine = graph.call_function(_affine, (given["weight"], given["bias"], norm))
        operands = (given[name] for name in ("features", "weight", "groups", "neighbors", "plan"))
        node.target = fused_convolution
        node.args = (*operands, affine, given["residual"], given["relu"])


def concatenate_in_place(graph: fx.Graph) -> None:
    """Lets convolutions write into the concatenation of channels that they are part of."""
    for cat in graph.find_nodes(op="call_function", target=aten.cat.default):
        parts, axis = (arguments_of(cat)[name] for name in ("tensors", "dim"))
        whole = cat.meta["val"]
        if whole.dim() != 2 or axis not in (1, -1):
            continue
        widths = [part.meta["val"].shape[-1] for part in parts]
        if any(is_symbolic(width) or width % _ALIGNED_CHANNELS for width in widths):
            continue
        for number, part in enumerate(parts):
            if part.target is fused_convolution and part.meta["val"].dtype == whole.dtype:
                part.meta.setdefault(DESTINATION, (cat, sum(widths[:number])))


def is_size(node: fx.Node) -> bool:
    """Whether the node computes a size, or a condition on sizes, from other sizes alone."""
    asks_a_tensor = getattr(node.target, "overloadpacket", None) in (aten.sym_size, aten.sym_numel)
    is_arithmetic = not isinstance(node.target, torch._ops.OpOverload)
    value = node.meta.get("val")
    return (asks_a_tensor or is_arithmetic) and (is_symbolic(value) or isinstance(value, int))


def fold_constants(graph: fx.Graph, constants: dict[fx.Node, Any]) -> list[fx.Node]:
    """Adds all nodes that depend on no argument to `constants`, and returns those left to run."""
    steps = []
    for node in graph.nodes:
        if node.op != "call_function" or is_size(node):
            continue
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        has_fixed_shape = not any(
            is_symbolic(size)
            for result in pytree.tree_leaves(node.meta.get("val"))
            for size in getattr(result, "shape", [result])
        )
        if has_fixed_shape and not is_random and constants.keys() >= set(node.all_input_nodes):
            arguments, keywords = fx.map_arg((node.args, node.kwargs), constants.__getitem__)
            constants[node] = node.target(*arguments, **keywords)
        else:
            steps.append(node)
    return steps


def move_host_operands(steps: list[fx.Node], constants: dict[fx.Node, Any]) -> None:
    """torch lets some constants stay on the CPU, such as the 0 in `x[mask] = 0`, and copies them
    over in each call. A graph cannot record that, so such a step gets a copy made now."""
    for step in steps:
        if getattr(step.target, "overloadpacket", None) not in _COPY_HOST_OPERANDS:
            continue
        device = step.meta["val"].device
        for node in step.all_input_nodes:
            if isinstance(value := constants.get(node), Tensor) and value.device != device:
                with step.graph.inserting_before(step):
                    moved = step.graph.node_copy(node)
                constants[moved] = value.to(device)
                step.replace_input_with(node, moved)
