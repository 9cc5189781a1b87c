"""Unique rows, and quantization of points into the cells that they occupy."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard, cast

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import Array, Floats, as_floats, as_tensor, join_clouds, like
from voxops._runtime.fake import Tensors, data_dependent_size, empty
from voxops._runtime.native import ops

Arrays = Array | Sequence[Array]


def _is_batch(values: Arrays) -> TypeGuard[Sequence[Array]]:
    return isinstance(values, (list, tuple))


class UniqueRows(NamedTuple):
    """The result of `unique_rows`, for N rows of which M are distinct.

    Each field is a tensor, or a NumPy array if the input was one.

    Attributes:
        index: int64 [M]: the first occurrence of each distinct row, ascending.
        inverse: int64 [N]: each row's place in `index`.

    Examples:
        >>> rows = torch.tensor([[5], [2], [5]])
        >>> index, inverse = voxops.unique_rows(rows)
        >>> torch.equal(rows[index][inverse], rows)
        True
    """

    index: Any
    inverse: Any


class Quantized(NamedTuple):
    """The result of `quantize`, for N points in M voxels.

    Each field is a tensor, or a NumPy array if the input that it comes from was one.

    Attributes:
        coords: [M, D], or [M, 1 + D] for a batch: the voxels, in the order of their first points.
        index: int64 [M]: each voxel's first point.
        inverse: int64 [N]: each point's voxel.
        features: [M, ...]: each voxel's features, or None if none were given.
        labels: [M]: each voxel's label, or None if none were given.

    Examples:
        >>> voxels = voxops.quantize(torch.tensor([[0.2], [3.5], [0.7]]))
        >>> voxels.coords[voxels.inverse].tolist()  # The cell of each point.
        [[0], [3], [0]]
    """

    coords: Any
    index: Any
    inverse: Any
    features: Any
    labels: Any


def unique_rows(rows: Array) -> UniqueRows:
    """Find the distinct rows of an integer matrix, in order of first occurrence.

    Args:
        rows: int32 or int64 [N, D], as a tensor or a NumPy array.

    Returns:
        A `UniqueRows` of `index` [M] and `inverse` [N]. The distinct rows are `rows[index]`.

    Waits for the device:
        Once, to learn M.

    Examples:
        >>> index, inverse = voxops.unique_rows(torch.tensor([[5, 1], [2, 2], [5, 1]]))
        >>> index.tolist(), inverse.tolist()
        ([0, 1], [0, 1, 0])
    """
    index, inverse = ops.unique_rows.default(as_tensor("rows", rows))
    return UniqueRows(like(rows, index), like(rows, inverse))


def _batch_of(clouds: Sequence[Array], voxel_size: list[float]) -> tuple[Tensor, list[float]]:
    """The points after a column of their sample's number, and the sizes after a 1 for it."""
    joined, sizes = join_clouds([as_tensor("each of points", cloud) for cloud in clouds])
    axes = joined.shape[1]
    if len(voxel_size) not in (1, axes):
        raise ValueError(f"voxel_size must hold 1 or {axes} values, got {voxel_size}")
    if joined.element_size() < 4 and joined.dtype != torch.bool:  # It could not count the samples.
        joined = joined.float() if joined.is_floating_point() else joined.int()
    samples = torch.cat([joined.new_full((size, 1), n) for n, size in enumerate(sizes)])
    return torch.cat([samples, joined], 1), [1.0, *voxel_size * (axes // len(voxel_size))]


def _per_point(name: str, values: Arrays | None, clouds: Arrays) -> Tensor | None:
    """One tensor, from one for all points or from one for each cloud of a batch."""
    if values is None:
        return None
    if not (_is_batch(values) and _is_batch(clouds)):
        return as_tensor(name, cast(Array, values))
    parts = [as_tensor(f"each of {name}", part) for part in values]
    rows, wanted = ([part.shape[:1] for part in batch] for batch in (parts, clouds))
    if rows != wanted:
        raise ValueError(f"{name} must have the rows of each cloud of points, {wanted}, got {rows}")
    return torch.cat(parts)


def _like(original: Arrays | None, result: Tensor) -> Any:
    return (
        None
        if original is None
        else like(original[0] if _is_batch(original) else cast(Array, original), result)
    )


def quantize(
    points: Arrays,
    voxel_size: Floats = 1.0,
    *,
    features: Arrays | None = None,
    labels: Arrays | None = None,
    reduce: str = "first",
    ignore_label: int = -100,
    coord_dtype: torch.dtype | None = None,
) -> Quantized:
    """Find the voxels of a cloud, on a grid that has no bounds.

    A point lies in the cell `floor(point / voxel_size)`, whose axes are in the order of the point's
    columns. Every array may be a tensor or a NumPy array.

    Args:
        points: Floating or integer [N, D]. Every column is an axis. A point that is not finite, or
            whose cell does not fit `coord_dtype`, is an error. A list of clouds is a batch, whose
            coordinates gain a leading sample column. Its features and labels may be lists too, and
            `index` and `inverse` count the points of all clouds in turn.
        voxel_size: The side of a cell: one number, or one for each axis.
        features: [N, ...], to be reduced over each voxel. Gradients reach them.
        labels: Integer [N]. A voxel gets the label of its points if they all agree.
        reduce: "first" keeps the features of a voxel's first point. "sum", "mean" and "max" need
            floating features [N, C].
        ignore_label: The label of a voxel whose points disagree.
        coord_dtype: `torch.int32` or `torch.int64`. The default is int32, and int64 for int64
            points.

    Returns:
        A `Quantized` with a row for each of the M voxels, in the order of their first points.

    Waits for the device:
        Once, to learn M.

    Examples:
        >>> points = torch.tensor([[0.4, 0.0], [-0.5, 1.0], [0.1, 0.2]])
        >>> voxels = voxops.quantize(points, 0.5, labels=torch.tensor([1, 2, 3]))
        >>> voxels.coords.tolist(), voxels.labels.tolist()
        ([[0, 0], [-1, 2]], [-100, 2])
    """
    sizes = as_floats("voxel_size", voxel_size)
    if _is_batch(points):
        joined, sizes = _batch_of(points, sizes)
    else:
        joined = as_tensor("points", cast(Array, points))
    cell_features, cell_labels, coords, index, inverse = ops.quantize.default(
        joined,
        sizes,
        _per_point("features", features, points),
        _per_point("labels", labels, points),
        reduce,
        ignore_label,
        coord_dtype,
    )
    return Quantized(
        _like(points, coords),
        _like(points, index),
        _like(points, inverse),
        _like(features, cell_features),
        _like(labels, cell_labels),
    )


@register_fake("voxops::unique_rows")
def _unique_rows(rows: Tensor) -> Tensors:
    index = empty(rows, data_dependent_size(rows.shape[0]), dtype=torch.int64)
    return index, empty(index, rows.shape[0])


@register_fake("voxops::_quantize_points")
def _quantize_points(points: Tensor, voxel_size: Sequence[float], as_int64: bool) -> Tensors:
    coord_dtype = torch.int64 if as_int64 else torch.int32
    index, inverse = _unique_rows(points)
    return empty(points, index.shape[0], points.shape[1], dtype=coord_dtype), index, inverse


@register_fake("voxops::_voxel_labels")
def _voxel_labels(labels: Tensor, index: Tensor, inverse: Tensor, ignore_label: int) -> Tensor:
    return empty(labels, index.shape[0])
