"""BEVFusion's `voxel_layer`: an early copy of mmcv's functions, whose cells are (x, y, z).

Its CPU code gives (z, y, x), but its models were trained with the CUDA code. That order holds here
on every device.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from voxops.mmcv import (
    dynamic_point_to_voxel_backward,
    dynamic_point_to_voxel_forward,
    dynamic_voxelize_forward,
    hard_voxelize_forward,
)

__all__ = [
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_voxelize",
    "hard_voxelize",
]


def _on_host(values: Sequence[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device="cpu")


def dynamic_voxelize(
    points: Tensor,
    coors: Tensor,
    voxel_size: Sequence[float],
    coors_range: Sequence[float],
    NDim: int = 3,
) -> None:
    """Fill `coors` [N, 3] with each point's cell, or with -1 three times."""
    dynamic_voxelize_forward(points, _on_host(voxel_size), _on_host(coors_range), coors, NDim)
    coors.copy_(coors.flip(1))


def hard_voxelize(
    points: Tensor,
    voxels: Tensor,
    coors: Tensor,
    num_points_per_voxel: Tensor,
    voxel_size: Sequence[float],
    coors_range: Sequence[float],
    max_points: int,
    max_voxels: int,
    NDim: int = 3,
    deterministic: bool = True,
) -> int:
    """Fill the first rows of the three buffers, and return how many."""
    voxel_num = torch.zeros((), dtype=torch.int64, device="cpu")
    hard_voxelize_forward(
        points,
        voxel_size=_on_host(voxel_size),
        coors_range=_on_host(coors_range),
        voxels=voxels,
        coors=coors,
        num_points_per_voxel=num_points_per_voxel,
        voxel_num=voxel_num,
        max_points=max_points,
        max_voxels=max_voxels,
        NDim=NDim,
        deterministic=deterministic,
    )
    count = int(voxel_num)
    coors[:count] = coors[:count].flip(1)
    return count
