"""The voxel generators of `spconv.pytorch.utils` and `spconv.utils`."""

import numbers
from typing import Any, ClassVar, Protocol

import numpy.typing as npt
import torch
from torch import Tensor

from voxops._ops.voxelize import hard_voxelize
from voxops._runtime.arguments import Array, Floats, as_tensor, check_tensor, check_tensors
from voxops._runtime.tracing import require
from voxops.spconv._voxel_grid import fill_voxels, filled_slots, make_grid, number_voxels

__all__ = [
    "Point2VoxelCPU1d",
    "Point2VoxelCPU2d",
    "Point2VoxelCPU3d",
    "Point2VoxelCPU4d",
    "PointToVoxel",
    "gather_features_by_pc_voxel_id",
]


def _at_least(least: int, name: str, value: int) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an int, got {value!r}")
    if not least <= value < 2**31:
        raise ValueError(f"{name} must be from {least} to 2^31 - 1, got {value}")
    return int(value)


def _padded_with_means(voxels: Tensor, counts: Tensor) -> Tensor:
    means = voxels.sum(1, keepdim=True) / counts[:, None, None]
    return torch.where(filled_slots(counts, voxels.shape[1])[:, :, None], voxels, means)


class PointToVoxel:
    """Gathers points into the voxels of a bounded grid, in any dimension.

    A point's cell is floor((point - minimum) / size) in float32. Points outside the grid and those
    with a NaN position are dropped. Voxels and their points come in the order of the input, on
    every device. A generator keeps nothing between calls.

    Args:
        vsize_xyz: A voxel's size along each of the D axes, x first.
        coors_range_xyz: The D minima, then the D maxima.
        num_point_features: The columns C of the points, whose first D are the position.
        max_num_voxels: The most voxels. Later points still fill those that exist.
        max_num_points_per_voxel: The most points that a voxel keeps.
        device: Where the points will be.
    """

    def __init__(
        self,
        vsize_xyz: Floats,
        coors_range_xyz: Floats,
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        self._grid = make_grid(vsize_xyz, coors_range_xyz)
        self.num_point_features = _at_least(self.ndim, "num_point_features", num_point_features)
        self.max_num_voxels = _at_least(0, "max_num_voxels", max_num_voxels)
        self.max_num_points_per_voxel = _at_least(
            1, "max_num_points_per_voxel", max_num_points_per_voxel
        )
        self.device = torch.device(device)

    @property
    def ndim(self) -> int:
        return len(self._grid.size)

    @property
    def grid_size(self) -> list[int]:
        """The cells along each axis, in the order of the indices: z, y, x."""
        return self._grid.cells[::-1]

    @property
    def vsize(self) -> list[float]:
        """A voxel's size, as z, y, x."""
        return self._grid.size[::-1]

    @property
    def coors_range(self) -> list[float]:
        """The minima and then the maxima, each as z, y, x."""
        return self._grid.low[::-1] + self._grid.high[::-1]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Voxelize one cloud. This waits for the device.

        Args:
            pc: The points, a floating [N, C]. No gradient reaches them.
            clear_voxels: Has no effect, since the results are always new tensors.
            empty_mean: Whether to pad a voxel with the mean of its kept points, and not with zeros.

        Returns:
            The voxels (float32 [M, max_num_points_per_voxel, C]), their indices (int32 [M, D], as
            z, y, x) and the number of points that each has kept (int32 [M]).
        """
        return self._voxelize(self._checked("pc", pc), empty_mean)

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What a call returns, and each point's voxel (int64 [N]) or -1.

        A point that found its voxel full still has that voxel's number.
        """
        return self._voxelize_with_ids(self._checked("pc", pc), empty_mean)

    def _checked(self, name: str, points: Tensor) -> Tensor:
        """The points in float32, without their gradient."""
        check_tensor(name, points)
        if points.shape[1:] != (self.num_point_features,) or not points.is_floating_point():
            raise ValueError(
                f"{name} must be a floating [N, {self.num_point_features}], as num_point_features "
                f"says, got {points.dtype} {list(points.shape)}"
            )
        if points.device.type != self.device.type:
            raise ValueError(
                f"{name} must be on the generator's device, {self.device}, got {points.device}"
            )
        return points.detach().float()

    def _voxelize(self, points: Tensor, empty_mean: bool) -> tuple[Tensor, Tensor, Tensor]:
        """`hard_voxelize` does it in one operator, but knows only three dimensions."""
        if self.ndim != 3:
            return self._voxelize_with_ids(points, empty_mean)[:3]
        grid, limits = self._grid, (self.max_num_points_per_voxel, self.max_num_voxels)
        voxels, indices, counts, _ = hard_voxelize(points, grid.size, grid.low + grid.high, *limits)
        return _padded_with_means(voxels, counts) if empty_mean else voxels, indices, counts

    def _voxelize_with_ids(
        self, points: Tensor, empty_mean: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        indices, ids = number_voxels(points, self._grid, self.max_num_voxels)
        voxels, counts = fill_voxels(points, ids, self.max_num_points_per_voxel)
        return _padded_with_means(voxels, counts) if empty_mean else voxels, indices, counts, ids


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Give each point the features of its voxel.

    Args:
        seg_res_features: [M, ...], a row for each voxel. Gradients reach them.
        pc_voxel_id: Integer [N], as from `PointToVoxel.generate_voxel_with_id`, on any device.
        invalid_value: What a point gets whose id is -1.
    """
    check_tensors(seg_res_features=seg_res_features, pc_voxel_id=pc_voxel_id)
    if seg_res_features.dim() == 0:
        raise ValueError("seg_res_features must have a row for each voxel, got a scalar")
    if pc_voxel_id.dim() != 1 or pc_voxel_id.dtype not in (torch.int32, torch.int64):
        raise ValueError(
            "pc_voxel_id must be an int32 or int64 [N], got "
            f"{pc_voxel_id.dtype} {list(pc_voxel_id.shape)}"
        )
    is_valid = (pc_voxel_id >= -1) & (pc_voxel_id < seg_res_features.shape[0])
    ids = require(pc_voxel_id, is_valid, "pc_voxel_id must hold -1 or rows of seg_res_features")
    # The filler comes last, which is where an index of -1 leads.
    filler = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, filler])[ids.to(seg_res_features.device)]


class _HasNumpy(Protocol):
    """A tensor of cumm, the library in which spconv's CPU generators take their points."""

    def numpy(self) -> npt.NDArray[Any]: ...


class _HostArray:
    """A result of a CPU generator, which can be read as a tensor of cumm is."""

    def __init__(self, values: Tensor) -> None:
        self._values: npt.NDArray[Any] = values.numpy()

    @property
    def shape(self) -> list[int]:
        return list(self._values.shape)

    def numpy(self) -> npt.NDArray[Any]:
        """A copy of the values."""
        return self._values.copy()

    def numpy_view(self) -> npt.NDArray[Any]:
        """The values themselves, which no later call overwrites."""
        return self._values


_HostVoxels = tuple[_HostArray, _HostArray, _HostArray]


class _Point2VoxelCPU:
    """`PointToVoxel` on the CPU with a fixed dimension, for the arrays of a data loader."""

    _NDIM: ClassVar[int]

    def __init__(
        self,
        vsize_xyz: Floats,
        coors_range_xyz: Floats,
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        self._generator = PointToVoxel(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )
        if self._generator.ndim != self._NDIM:
            raise ValueError(
                f"vsize_xyz of a {type(self).__name__} must hold {self._NDIM} sizes, "
                f"got {vsize_xyz}"
            )

    @property
    def grid_size(self) -> list[int]:
        """The cells along each axis, in the order of the indices: z, y, x."""
        return self._generator.grid_size

    def point_to_voxel(self, points: Array | _HasNumpy, clear_voxels: bool = True) -> _HostVoxels:
        """The three results of a `PointToVoxel`, each with `numpy()` and `numpy_view()`.

        Args:
            points: A floating [N, C], as an array, a CPU tensor or a tensor of cumm.
            clear_voxels: Has no effect, since the results are always new arrays.
        """
        return self._voxelize(points, empty_mean=False)

    def point_to_voxel_empty_mean(
        self, points: Array | _HasNumpy, clear_voxels: bool = True
    ) -> _HostVoxels:
        """`point_to_voxel`, but each voxel is padded with the mean of its kept points."""
        return self._voxelize(points, empty_mean=True)

    def _voxelize(self, points: Any, empty_mean: bool) -> _HostVoxels:
        if not isinstance(points, Tensor) and hasattr(points, "numpy"):
            points = points.numpy()
        checked = self._generator._checked("points", as_tensor("points", points))
        voxels, indices, counts = self._generator._voxelize(checked, empty_mean)
        return _HostArray(voxels), _HostArray(indices), _HostArray(counts)


class Point2VoxelCPU1d(_Point2VoxelCPU):
    """A voxel generator for arrays of points on a line."""

    _NDIM = 1


class Point2VoxelCPU2d(_Point2VoxelCPU):
    """A voxel generator for arrays of points in a plane."""

    _NDIM = 2


class Point2VoxelCPU3d(_Point2VoxelCPU):
    """A voxel generator for arrays of points in space."""

    _NDIM = 3


class Point2VoxelCPU4d(_Point2VoxelCPU):
    """A voxel generator for arrays of points in four dimensions."""

    _NDIM = 4
