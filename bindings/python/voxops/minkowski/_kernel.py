from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voxops._runtime.arguments import Array, Ints, as_ints, ints_per_axis
from voxops._sparse.modes import RegionType
from voxops._sparse.region import KernelRegion
from voxops._sparse.target import check_sparse, wrong_dimension
from voxops._sparse.tensor import SparseTensor


def _mixed_steps(sizes: list[int], kinds: list[RegionType]) -> list[list[int]]:
    """The centre, the rest of the cube, then the arms of the cross: MinkowskiEngine's order."""
    # These two refuse a volume past the limit, before any time goes into listing it.
    cube = [s if k is RegionType.HYPER_CUBE else 1 for s, k in zip(sizes, kinds, strict=True)]
    KernelRegion.cube(cube)._native.volume(len(sizes))
    KernelRegion.cube(max(sizes))._native.volume(1)
    centre = [0] * len(sizes)
    steps = [centre]
    for kind in (RegionType.HYPER_CUBE, RegionType.HYPER_CROSS):
        for axis, size in enumerate(sizes):
            if kinds[axis] is kind:
                moves = [move - (size - 1) // 2 for move in range(size) if move != (size - 1) // 2]
                starts = steps if kind is RegionType.HYPER_CUBE else [centre]
                steps += [[*s[:axis], move, *s[axis + 1 :]] for s in starts for move in moves]
    return steps


class KernelGenerator:
    """A kernel's geometry. Given to a layer, it overrides the layer's size, stride and dilation.

    `axis_types` makes a kernel that is a cube along some axes and a cross along the others.
    """

    def __init__(
        self,
        kernel_size: Ints = -1,
        stride: Ints = 1,
        dilation: Ints = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: Array | None = None,
        expand_coordinates: bool = False,
        axis_types: Sequence[RegionType] | None = None,
        dimension: int | None = -1,
    ) -> None:
        if dimension is None or dimension < 1:
            raise AssertionError(f"dimension must be given and positive, got {dimension}")
        self.region_type = RegionType(region_type)

        unsized = self.region_type is RegionType.CUSTOM and as_ints("size", kernel_size) == [-1]
        self.kernel_size = (
            [-1] * dimension if unsized else ints_per_axis("kernel_size", kernel_size, dimension)
        )
        self.kernel_stride = ints_per_axis("stride", stride, dimension)
        self.kernel_dilation = ints_per_axis("dilation", dilation, dimension)
        self.is_transpose = is_transpose
        self.region_offsets = region_offsets
        self.expand_coordinates = expand_coordinates
        self.axis_types = axis_types
        self.dimension = dimension
        if self._is_mixed():
            steps = _mixed_steps(self.kernel_size, self._axis_types())
            self._region = KernelRegion.custom(steps, dilation)
        else:
            self._region = self.region_type._region(self.kernel_size, dilation, region_offsets)

    def _axis_types(self) -> list[RegionType]:
        kinds = [RegionType(kind) for kind in self.axis_types or []]
        if len(kinds) != self.dimension or RegionType.CUSTOM in kinds:
            raise AssertionError(
                f"axis_types must hold HYPER_CUBE or HYPER_CROSS for each of {self.dimension} axes"
            )
        return kinds

    def _is_mixed(self) -> bool:
        """Whether `axis_types` shape the kernel. A cross and given offsets ignore them."""
        if self.axis_types is None or self.region_type is RegionType.HYPER_CROSS:
            return False
        if self.region_type is RegionType.CUSTOM:
            return self.region_offsets is None or len(self.region_offsets) == 0
        return RegionType.HYPER_CROSS in self._axis_types()

    def get_kernel(self, tensor_stride: Ints, is_transpose: bool) -> tuple[RegionType, Tensor, int]:
        """The region's type, its int32 offsets if it is no cube or cross, and its volume."""
        if not self._is_mixed():
            given: Any = self.region_offsets if self.region_type is RegionType.CUSTOM else []
            return self.region_type, torch.as_tensor(given, dtype=torch.int32), self.kernel_volume
        spacing = ints_per_axis("tensor_stride", tensor_stride, self.dimension)
        if is_transpose:
            spacing = [a // b for a, b in zip(spacing, self.kernel_stride, strict=True)]
        offsets = torch.tensor(self._region._native.offsets(spacing), dtype=torch.int32)
        return RegionType.CUSTOM, offsets.view(-1, self.dimension), self.kernel_volume

    @property
    def kernel_volume(self) -> int:
        return self._region._native.volume(self.dimension)

    def __repr__(self) -> str:
        return f"KernelGenerator({self._region}, stride={self.kernel_stride})"


def check_dimension(dimension: int, x: SparseTensor) -> None:
    if not isinstance(x, SparseTensor) or dimension != x.coordinate_manager.D:
        check_sparse(x)
        raise AssertionError(wrong_dimension(dimension, x))
