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
        """The numbers of cells along z, y and x, which is the order of the coordinates."""
        x, y, z = extension.grid_cells(self.voxel_size, self.point_range)
        return z, y, x

    def extra_repr(self) -> str:
        return f"voxel_size={self.voxel_size}, point_range={self.point_range}"


class DynamicVoxelization(_OnGrid):
    """Applies `voxops.dynamic_voxelize` on a fixed grid.

    Args:
        voxel_size: The side of a cell: one number, or those along x, y and z.
        point_range: The bounds of the grid: (min x, min y, min z, max x, max y, max z).

    Call:
        It takes floating `points` [N, C] with x, y and z first, and returns int32 [N, 3] as (z, y,
        x). For a list of clouds it returns [N, 4] as (sample, z, y, x).

    Waits for the device:
        No.

    Examples:
        >>> layer = voxops.nn.DynamicVoxelization(1.0, [0, 0, 0, 8, 4, 2])
        >>> layer.grid_shape, layer(torch.tensor([[3.5, 2.5, 0.5]])).tolist()
        ((2, 4, 8), [[0, 2, 3]])
    """

    def forward(self, points: Clouds) -> Tensor:
        return dynamic_voxelize(points, self.voxel_size, self.point_range)


class Voxelization(_OnGrid):
    """Applies `voxops.hard_voxelize` on a fixed grid.

    Args:
        voxel_size: The side of a cell: one number, or those along x, y and z.
        point_range: The bounds of the grid: (min x, min y, min z, max x, max y, max z).
        max_points: The most points to keep in a voxel.
        max_voxels: The most voxels to keep of each sample, or None for all. A pair gives one limit
            for training and another for eval mode.

    Call:
        It takes floating `points` [N, C] with x, y and z first, or a list of such clouds. It
        returns a `Voxels`.

    Waits for the device:
        Once, to learn the number of voxels.

    Examples:
        >>> layer = voxops.nn.Voxelization(1.0, [0, 0, 0, 8, 4, 2], max_points=5)
        >>> layer(torch.tensor([[3.5, 2.5, 0.5], [3.1, 2.2, 0.0]])).counts.tolist()
        [2]
    """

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
    """The limits for training and for eval mode, from one limit or from that pair."""
    if not isinstance(max_voxels, Sequence):
        return max_voxels, max_voxels
    if len(max_voxels) != 2:
        raise ValueError(f"max_voxels must be a limit or a (train, eval) pair, got {max_voxels}")
    return max_voxels[0], max_voxels[1]
