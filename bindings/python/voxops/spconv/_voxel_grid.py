"""Hard voxelization in any dimension, in the float32 arithmetic of `voxops.hard_voxelize`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from voxops._ops.quantize import unique_rows
from voxops._ops.scatter import group_points
from voxops._runtime.arguments import Floats, as_floats


@dataclass(frozen=True)
class VoxelGrid:
    """A box cut into equal cells. Each list has the order of a point's columns, x first."""

    size: list[float]
    low: list[float]
    high: list[float]
    cells: list[int]


class NumberedVoxels(NamedTuple):
    """Voxels in order of their first point."""

    indices: Tensor
    """int32 [M, D]: their cells, with x last."""
    point_to_voxel: Tensor
    """int64 [N]: each point's voxel, or -1."""


def make_grid(vsize_xyz: Floats, coors_range_xyz: Floats) -> VoxelGrid:
    """The grid of a generator's arguments, which are checked and rounded to float32."""
    sizes, bounds = as_floats("vsize_xyz", vsize_xyz), as_floats("coors_range_xyz", coors_range_xyz)
    if not sizes or not all(0 < size < math.inf for size in sizes):
        raise ValueError(f"vsize_xyz must hold a positive, finite size for each axis, got {sizes}")
    if len(bounds) != 2 * len(sizes):
        raise ValueError(
            f"coors_range_xyz must hold {len(sizes)} minima and then as many maxima, one for each "
            f"size in vsize_xyz, got {bounds}"
        )
    with np.errstate(all="ignore"):  # The check below refuses whatever is not finite.
        size, low, high = np.array(sizes + bounds, dtype=np.float32).reshape(3, -1)
        cells = np.floor(((high - low) / size).astype(np.float64) + 0.5)  # A half rounds up.
    if not ((cells >= 1) & (cells < 2**31)).all():
        raise ValueError(
            f"coors_range_xyz {bounds} and vsize_xyz {sizes} must give from 1 to 2^31 - 1 cells on "
            f"each axis, got {cells.tolist()}"
        )
    return VoxelGrid(size.tolist(), low.tolist(), high.tolist(), cells.astype(np.int64).tolist())


def number_voxels(points: Tensor, grid: VoxelGrid, max_voxels: int) -> NumberedVoxels:
    """The first `max_voxels` cells that float32 points occupy."""
    size, low, cells = points.new_tensor([grid.size, grid.low, grid.cells])
    places = (points[:, : len(size)] - low) / size
    inside = ((places >= 0) & (places < cells)).all(1).nonzero().squeeze(1)
    indices = places[inside].int().flip(1)
    first_points, voxels = unique_rows(indices)
    point_to_voxel = voxels.new_full((len(points),), -1)
    point_to_voxel[inside] = voxels.masked_fill(voxels >= max_voxels, -1)
    return NumberedVoxels(indices[first_points[:max_voxels]], point_to_voxel)


def fill_voxels(points: Tensor, point_to_voxel: Tensor, max_points: int) -> tuple[Tensor, Tensor]:
    """Each voxel's first points [M, max_points, C], padded with zeros, and their int32 count."""
    groups = group_points(point_to_voxel[:, None])
    counts = groups.offsets.diff().clamp(max=max_points)
    voxel, slot = filled_slots(counts, max_points).nonzero().unbind(1)
    voxels = points.new_zeros(len(counts), max_points, points.shape[1])
    voxels[voxel, slot] = points[groups.order[groups.offsets[voxel] + slot]]
    return voxels, counts


def filled_slots(counts: Tensor, max_points: int) -> Tensor:
    """bool [M, max_points]: which slots of each voxel hold a point."""
    return torch.arange(max_points, device=counts.device) < counts[:, None]
