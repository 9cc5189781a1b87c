"""Unique rows, and quantization of points into the cells that they occupy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import Array, Floats, as_floats, as_tensor, like
from voxops._runtime.fake import Tensors, data_dependent_size, empty
from voxops._runtime.native import ops


class UniqueRows(NamedTuple):
    """Each field is a tensor, or a NumPy array if the input was one."""

    index: Any
    """int64 [M]: the first occurrence of each distinct row, ascending."""
    inverse: Any
    """int64 [N]: each row's place in `index`."""


class Quantized(NamedTuple):
    """Each field is a tensor, or a NumPy array if the input that it comes from was one."""

    coords: Any
    """[M, D]: the occupied cells, in order of first occurrence."""
    index: Any
    """int64 [M]: each cell's first point."""
    inverse: Any
    """int64 [N]: each point's cell."""
    features: Any
    """[M, ...], or None if none were given."""
    labels: Any
    """[M], or None if none were given."""


def unique_rows(rows: Array) -> UniqueRows:
    """Find the distinct rows of an int32 or int64 matrix, in order of first occurrence."""
    index, inverse = ops.unique_rows.default(as_tensor("rows", rows))
    return UniqueRows(like(rows, index), like(rows, inverse))


def quantize(
    points: Array,
    voxel_size: Floats = 1.0,
    *,
    features: Array | None = None,
    labels: Array | None = None,
    reduce: str = "first",
    ignore_label: int = -100,
    coord_dtype: torch.dtype | None = None,
) -> Quantized:
    """Find the cells floor(points / voxel_size) that the points occupy.

    Args:
        points: [N, D], floating or integer. A point that is not finite, or whose cell does not fit
            `coord_dtype`, is an error.
        voxel_size: One size, or one per column.
        features: [N, ...], to be reduced over each cell. Gradients reach them.
        labels: Integer [N]. A cell whose points disagree gets `ignore_label`.
        reduce: 'first' for any features; 'sum', 'mean' or 'max' for a floating [N, C].
        coord_dtype: torch.int32 or torch.int64. By default int32, and int64 for int64 points.
    """
    cell_features, cell_labels, coords, index, inverse = ops.quantize.default(
        as_tensor("points", points),
        as_floats("voxel_size", voxel_size),
        None if features is None else as_tensor("features", features),
        None if labels is None else as_tensor("labels", labels),
        reduce,
        ignore_label,
        coord_dtype,
    )
    return Quantized(
        like(points, coords),
        like(points, index),
        like(points, inverse),
        None if features is None else like(features, cell_features),
        None if labels is None else like(labels, cell_labels),
    )


@register_fake("voxops::unique_rows")
def _unique_rows(rows: Tensor) -> Tensors:
    index = empty(rows, data_dependent_size(), dtype=torch.int64)
    return index, empty(index, rows.shape[0])


@register_fake("voxops::_quantize_points")
def _quantize_points(
    points: Tensor, voxel_size: Sequence[float], coord_dtype: torch.dtype
) -> Tensors:
    index, inverse = _unique_rows(points)
    return empty(points, index.shape[0], points.shape[1], dtype=coord_dtype), index, inverse


@register_fake("voxops::_voxel_labels")
def _voxel_labels(labels: Tensor, index: Tensor, inverse: Tensor, ignore_label: int) -> Tensor:
    return empty(labels, index.shape[0])
