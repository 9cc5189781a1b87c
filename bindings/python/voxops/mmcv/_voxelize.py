from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from voxops._ops.voxelize import dynamic_voxelize, hard_voxelize
from voxops._runtime.arguments import Floats, as_floats
from voxops._runtime.native import extension
from voxops.nn._voxelize import limit_per_mode


def _rounded(name: str, values: Floats) -> list[float]:
    """mmcv's grid is float32, even for float64 points."""
    return [float(np.float32(value)) for value in as_floats(name, values)]


def voxelization(
    points: Tensor,
    voxel_size: Floats,
    coors_range: Floats,
    max_points: int = 35,
    max_voxels: int = 20000,
    deterministic: bool = True,
) -> Tensor | tuple[Tensor, Tensor, Tensor]:
    """Return (voxels, coors, num_points), or each point's cell if a limit is -1.

    The result is deterministic whatever `deterministic` says.
    """
    if getattr(points, "dtype", None) == torch.float64:
        voxel_size = _rounded("voxel_size", voxel_size)
        coors_range = _rounded("coors_range", coors_range)
    if max_points == -1 or max_voxels == -1:
        return dynamic_voxelize(points, voxel_size, coors_range)
    voxels = hard_voxelize(points, voxel_size, coors_range, max_points, max_voxels)
    return voxels.points, voxels.coords, voxels.counts


class Voxelization(nn.Module):
    """`voxelization` on a fixed grid. `max_voxels` may be a (training, evaluation) pair."""

    def __init__(
        self,
        voxel_size: Floats,
        point_cloud_range: Floats,
        max_num_points: int,
        max_voxels: int | Sequence[int] = 20000,
        deterministic: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.max_num_points = max_num_points
        self.max_voxels = limit_per_mode(max_voxels)
        self.deterministic = deterministic
        x, y, z = extension.grid_cells(
            _rounded("voxel_size", voxel_size), _rounded("point_cloud_range", point_cloud_range)
        )
        self.grid_size = torch.tensor([x, y, z], device="cpu")
        self.pcd_shape = [1, y, x]

    def forward(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        return voxelization(
            input,
            self.voxel_size,
            self.point_cloud_range,
            self.max_num_points,
            self.max_voxels[0 if self.training else 1],
            self.deterministic,
        )

    def extra_repr(self) -> str:
        return (
            f"voxel_size={self.voxel_size}, point_cloud_range={self.point_cloud_range}, "
            f"max_num_points={self.max_num_points}, max_voxels={self.max_voxels}, "
            f"deterministic={self.deterministic}"
        )
