from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from voxops._grid.tensor import GridTensor
from voxops._runtime.batch_norm_export import ExportableBatchNorm
from voxops._sparse.base import FeatureRows

Example = tuple[Any, ...]

FEWEST_ROWS = 2
"""torch takes a size of 0 or 1 in an example for a constant."""


def check_arguments(leaves: Sequence[Any]) -> None:
    if any(isinstance(leaf, (FeatureRows, GridTensor)) for leaf in leaves):
        raise TypeError(
            "a program's arguments must be tensors, got a sparse tensor or a TensorField. Pass "
            "features and coordinates, and build it inside the model's forward."
        )


def fewest_rows(leaves: Sequence[Any]) -> int:
    """The fewest rows that any matrix among the arguments has."""
    sizes = [leaf.shape[0] for leaf in leaves if isinstance(leaf, Tensor) and leaf.dim() >= 2]
    return min(sizes, default=FEWEST_ROWS)


def _kind_of(leaf: Any) -> Any:
    return (leaf.dim(), leaf.dtype, leaf.device) if isinstance(leaf, Tensor) else leaf


def checked_leaves(examples: Sequence[Example]) -> list[list[Any]]:
    """The values in each example. The examples may differ in their tensors' sizes only."""
    if not (
        isinstance(examples, (list, tuple))
        and examples
        and all(isinstance(e, tuple) for e in examples)
    ):
        raise TypeError(
            "examples must be a list of one or more tuples, each with the model's arguments"
        )
    flattened = [pytree.tree_flatten(example) for example in examples]
    for leaves, _ in flattened:
        check_arguments(leaves)
    kinds = [([*map(_kind_of, leaves)], layout) for leaves, layout in flattened]
    if any(kind != kinds[0] for kind in kinds):
        raise ValueError("examples must differ only in the sizes and values of their tensors")
    return [leaves for leaves, _ in flattened]


def _dynamic_axes(versions: Sequence[Tensor]) -> dict[int, Any]:
    """An axis that differs between the examples must stay dynamic. The rows do if they can."""
    sizes = enumerate(zip(*(tensor.shape for tensor in versions), strict=True))
    varying = {axis: Dim.DYNAMIC for axis, seen in sizes if len(set(seen)) > 1}
    return ({0: Dim.AUTO} if versions[0].dim() > 0 else {}) | varying


def export(model: nn.Module, examples: Sequence[Example]) -> ExportedProgram:
    """Export a model as one program for any number of rows, through `torch.export.export`.

    Args:
        model: A module that takes and returns plain tensors, and builds its sparse tensors itself.
        examples: A list of tuples, each with the arguments of one call. One of them needs at least
            2 rows. The first axis of every tensor stays dynamic, and so does any other axis that
            differs between the examples.

    Returns:
        The program, which has the model's mode and shares its parameters. If every layer is in eval
        mode, it leaves out the tables that only gradients need.

    Waits for the device:
        The program waits wherever one of its operators does, as when it makes a map.

    Examples:
        >>> class Voxels(torch.nn.Module):
        ...     def forward(self, points):
        ...         return voxops.quantize(points, 0.5).coords
        >>> program = voxops.export(Voxels(), [(torch.rand(100, 3),)])
        >>> program.module()(torch.ones(7, 3)).tolist()
        [[2, 2, 2]]
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    is_training = any(layer.training for layer in model.modules())
    with torch.set_grad_enabled(is_training and torch.is_grad_enabled()):
        return export_in_this_grad_mode(model, examples)


def export_in_this_grad_mode(model: nn.Module, examples: Sequence[Example]) -> ExportedProgram:
    """`export`, but the caller's grad mode decides whether the program has gradients' tables."""
    leaves = checked_leaves(examples)
    best = max(range(len(leaves)), key=lambda number: fewest_rows(leaves[number]))
    matrices = [x for x in leaves[best] if isinstance(x, Tensor) and x.dim() >= 2]
    if matrices and max(x.shape[0] for x in matrices) < FEWEST_ROWS:
        raise ValueError(f"examples must hold one with at least {FEWEST_ROWS} rows")
    # The copies are compact and distinct, so the program assumes no stride and no aliasing.
    arguments = pytree.tree_map_only(Tensor, _compact_copy, examples[best])
    shapes: Any = torch.export.ShapesCollection()
    for traced, *versions in zip(pytree.tree_leaves(arguments), *leaves, strict=True):
        if isinstance(traced, Tensor):
            shapes[traced] = _dynamic_axes(versions)
    with ExportableBatchNorm():
        return torch.export.export(model, arguments, dynamic_shapes=shapes, strict=False)


def _compact_copy(tensor: Tensor) -> Tensor:
    copy = tensor.detach().clone(memory_format=torch.contiguous_format)
    return copy.requires_grad_(tensor.requires_grad)
