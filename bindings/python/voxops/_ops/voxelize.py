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
    """The result of `hard_voxelize`, for N points in M voxels.

    The voxels come in the order of their first points, and so sample by sample.

    Attributes:
        points: [M, max_points, C]: each voxel's first points, padded with zeros.
        coords: [M, 3] as (z, y, x), or for a batch [M, 4] as (sample, z, y, x).
        counts: int32 [M]: how many points each voxel kept.
        point_to_slot: int32 [N]: each point's row in `points.flatten(0, 1)`, or -1 if it was not
            kept.

    Examples:
        >>> cloud = torch.tensor([[0.25, 0, 0], [0.75, 0, 0]])
        >>> voxels = voxops.hard_voxelize(cloud, 1.0, [0, 0, 0, 4, 4, 2], max_points=5)
        >>> (voxels.points.sum(1) / voxels.counts[:, None]).tolist()  # Each voxel's mean.
        [[0.5, 0.0, 0.0]]
    """

    points: Tensor
    coords: Tensor
    counts: Tensor
    point_to_slot: Tensor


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
    """Give each point its cell on a bounded grid, in the order (z, y, x).

    The grid has `round((max - min) / size)` cells along each axis, and a point lies in the cell
    `floor((point - min) / size)`.

    Args:
        points: Floating [N, C], with x, y and z first. A list of such clouds is a batch.
        voxel_size: The side of a cell: one number, or those along x, y and z.
        point_range: The bounds of the grid: (min x, min y, min z, max x, max y, max z).
        coord_dtype: `torch.int32` or `torch.int64`.

    Returns:
        [N, 3] as (z, y, x). For a batch it is [N, 4] as (sample, z, y, x), one cloud after another.
        A point that is outside the grid or not finite gets -1 for z, y and x.

    Waits for the device:
        No.

    Examples:
        >>> cloud = torch.tensor([[3.5, 2.5, 0.5], [9.0, 0.0, 0.0]])
        >>> voxops.dynamic_voxelize(cloud, 1.0, [0, 0, 0, 4, 4, 2]).tolist()
        [[0, 2, 3], [-1, -1, -1]]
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
    """Copy the first points of each voxel of a bounded grid into a padded tensor.

    The grid is that of `dynamic_voxelize`. A point that is outside it or not finite is dropped.

    Args:
        points: Floating [N, C], with x, y and z first. A list of such clouds is a batch. Gradients
            reach the points that are kept.
        voxel_size: The side of a cell: one number, or those along x, y and z.
        point_range: The bounds of the grid: (min x, min y, min z, max x, max y, max z).
        max_points: The most points to keep in a voxel.
        max_voxels: The most voxels to keep of each sample, or None for all. Once there are so many,
            later points still fill the voxels that exist.
        coord_dtype: `torch.int32` or `torch.int64`.

    Returns:
        A `Voxels` with a row for each of the M voxels, in the order of their first points.

    Waits for the device:
        Once, to learn M.

    Examples:
        >>> cloud = torch.tensor([[1.5, 0.5, 0.5], [3.0, 2, 1], [1.2, 0.1, 0.3], [1.9, 0.9, 0.9]])
        >>> voxels = voxops.hard_voxelize(cloud, 1.0, [0, 0, 0, 4, 4, 2], max_points=2)
        >>> voxels.points.shape, voxels.coords.tolist(), voxels.counts.tolist()
        (torch.Size([2, 2, 3]), [[0, 0, 1], [1, 2, 3]], [2, 1])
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
