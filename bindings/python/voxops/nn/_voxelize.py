from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from voxops._ops.voxelize import Clouds, Voxels, dynamic_voxelize, hard_voxelize
from voxops._runtime.arguments import Floats, as_floats
from voxops._runtime.native import extension


class _OnGrid(nn.Module):
    def __init__(self, voxel_size: Floats, point_range: Floats) -> None:
        super().__init__()
        self.voxel_size = as_floats("voxel_size", voxel_size)
        self.point_range = as_floats("point_range", point_range)
        extension.grid_cells(self.voxel_size, self.point_range)  # A bad grid fails here.

    @property
    def grid_shape(self) -> tuple[int, int, int]:
        """The cells along z, y and x, which is the order of the coordinates."""
        x, y, z = extension.grid_cells(self.voxel_size, self.point_range)
        return z, y, x

    def extra_repr(self) -> str:
        return f"voxel_size={self.voxel_size}, point_range={self.point_range}"


class DynamicVoxelization(_OnGrid):
    """`voxops.dynamic_voxelize` on a fixed grid."""

    def forward(self, points: Clouds) -> Tensor:
        return dynamic_voxelize(points, self.voxel_size, self.point_range)


class Voxelization(_OnGrid):
    """`voxops.hard_voxelize` on a fixed grid. `max_voxels` may be a (training, evaluation) pair."""

    def __init__(
        self,
        voxel_size: Floats,
        point_range: Floats,
        max_points: int,
        max_voxels: int | Sequence[int | None] | None = None,
    ) -> None:
        super().__init__(voxel_size, point_range)
        self.max_points = max_points
        self.max_voxels = limit_per_mode(max_voxels)

    def forward(self, points: Clouds) -> Voxels:
        max_voxels = self.max_voxels[0 if self.training else 1]
        return hard_voxelize(points, self.voxel_size, self.point_range, self.max_points, max_voxels)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, max_points={self.max_points}, max_voxels={self.max_voxels}"


def limit_per_mode(max_voxels: Any) -> tuple[Any, Any]:
    if not isinstance(max_voxels, Sequence):
        return max_voxels, max_voxels
    if len(max_voxels) != 2:
        raise ValueError(f"max_voxels must be a limit or a (train, eval) pair, got {max_voxels}")
    return max_voxels[0], max_voxels[1]
