from voxops._runtime.arguments import Array, Ints, as_ints
from voxops._runtime.native import extension
from voxops._sparse.modes import RegionType
from voxops._sparse.target import check_sparse
from voxops._sparse.tensor import SparseTensor


class KernelGenerator:
    """A kernel's geometry. Given to a layer, it overrides the layer's size, stride and dilation."""

    def __init__(
        self,
        kernel_size: Ints = -1,
        stride: Ints = 1,
        dilation: Ints = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: Array | None = None,
        expand_coordinates: bool = False,
        axis_types: object = None,
        dimension: int | None = -1,
    ) -> None:
        if dimension is None or dimension < 1:
            raise AssertionError(f"dimension must be given and positive, got {dimension}")
        self.region_type = RegionType(region_type)
        if axis_types is not None and self.region_type is RegionType.HYPER_CUBE:
            raise AssertionError("axis_types must be None for a HYPER_CUBE")

        def per_axis(name: str, values: Ints) -> list[int]:
            return extension.per_axis(name, as_ints(name, values), dimension)

        unsized = self.region_type is RegionType.CUSTOM and as_ints("size", kernel_size) == [-1]
        self.kernel_size = [-1] * dimension if unsized else per_axis("kernel_size", kernel_size)
        self.kernel_stride = per_axis("stride", stride)
        self.kernel_dilation = per_axis("dilation", dilation)
        self.is_transpose = is_transpose
        self.region_offsets = region_offsets
        self.expand_coordinates = expand_coordinates
        self.axis_types = axis_types
        self.dimension = dimension
        self._region = self.region_type._region(self.kernel_size, dilation, region_offsets)

    @property
    def kernel_volume(self) -> int:
        return self._region._native.volume(self.dimension)

    def __repr__(self) -> str:
        return f"KernelGenerator({self._region}, stride={self.kernel_stride})"


def check_dimension(dimension: int, x: SparseTensor) -> None:
    check_sparse(x)
    if dimension != x.D:
        raise AssertionError(f"the layer's dimension is {dimension}, the input's {x.D}")
