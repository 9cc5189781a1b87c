"""Points onto a bounded grid."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import Floats, as_floats, join_clouds
from voxops._runtime.fake import Tensors, data_dependent_size, empty
from voxops._runtime.native import ops

Clouds = Tensor | Sequence[Tensor]


class Voxels(NamedTuple):
    """Voxels in order of their first point, and so sample by sample."""

    points: Tensor
    """[M, max_points, C]: each voxel's first points, padded with zeros."""
    coords: Tensor
    """[M, 3] as (z, y, x), or for a batch [M, 4] as (sample, z, y, x)."""
    counts: Tensor
    """int32 [M]: the points kept."""
    point_to_slot: Tensor
    """int32 [N]: each point's row in `points.flatten(0, 1)`, or -1 if it was not kept."""


def _join(points: Clouds) -> tuple[Tensor, list[int] | None]:
    if isinstance(points, Tensor):
        return points, None
    if not isinstance(points, Sequence) or not all(isinstance(c, Tensor) for c in points):
        raise TypeError(f"points must be a tensor or a list of them, got {type(points).__name__}")
    return join_clouds(points)


def _as_coords(coords: Tensor, coord_dtype: torch.dtype) -> Tensor:
    if coord_dtype not in (torch.int32, torch.int64):
        raise ValueError(f"coord_dtype must be torch.int32 or torch.int64, got {coord_dtype}")
    return coords if coord_dtype == torch.int32 else coords.long()


def dynamic_voxelize(
    points: Clouds,
    voxel_size: Floats,
    point_range: Floats,
    *,
    coord_dtype: torch.dtype = torch.int32,
) -> Tensor:
    """Give each point its cell (z, y, x), or -1 three times if it is outside or not finite.

    Args:
        points: A floating [N, C] with x, y and z first. A list of them is a batch, whose cells are
            concatenated and gain a leading sample column.
        voxel_size: One size, or x, y and z.
        point_range: The three minima, then the three maxima.
    """
    joined, sample_sizes = _join(points)
    sizes, bounds = as_floats("voxel_size", voxel_size), as_floats("point_range", point_range)
    return _as_coords(
        ops.dynamic_voxelize.default(joined, sizes, bounds, sample_sizes), coord_dtype
    )


def hard_voxelize(
    points: Clouds,
    voxel_size: Floats,
    point_range: Floats,
    max_points: int,
    max_voxels: int | None = None,
    *,
    coord_dtype: torch.dtype = torch.int32,
) -> Voxels:
    """Keep the first `max_points` points of the first `max_voxels` voxels of each sample.

    The first three arguments are those of `dynamic_voxelize`. Gradients reach the kept points.
    """
    joined, sample_sizes = _join(points)
    sizes, bounds = as_floats("voxel_size", voxel_size), as_floats("point_range", point_range)
    voxels, coords, counts, point_to_slot = ops.hard_voxelize.default(
        joined, sizes, bounds, max_points, max_voxels, sample_sizes
    )
    return Voxels(voxels, _as_coords(coords, coord_dtype), counts, point_to_slot)


@register_fake("voxops::dynamic_voxelize")
def _dynamic_voxelize(
    points: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    sample_sizes: Sequence[int] | None = None,
) -> Tensor:
    return empty(points, points.shape[0], 3 if sample_sizes is None else 4, dtype=torch.int32)


@register_fake("voxops::hard_voxelize")
def _hard_voxelize(
    points: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int,
    max_voxels: int | None = None,
    sample_sizes: Sequence[int] | None = None,
) -> Tensors:
    voxels = data_dependent_size(points.shape[0])
    coords = empty(points, voxels, 3 if sample_sizes is None else 4, dtype=torch.int32)
    slots = empty(points, voxels, max_points, points.shape[1])
    return slots, coords, empty(coords, voxels), empty(coords, points.shape[0])


@register_fake("voxops::_hard_voxelize_backward")
def _hard_voxelize_backward(grad: Tensor, point_to_slot: Tensor) -> Tensor:
    return empty(grad, point_to_slot.shape[0], grad.shape[2])
