from enum import Enum

from torch import Tensor, nn

from voxops._ops.pool import global_pool, run_pooling
from voxops._runtime.arguments import Ints
from voxops._sparse.field import TensorField
from voxops._sparse.target import Target, Window
from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._kernel import KernelGenerator, check_dimension


class _LocalPooling(nn.Module):
    _reduce = "sum"
    _transposed = False
    expand_coordinates = False

    def __init__(
        self,
        kernel_size: Ints = -1,
        stride: Ints = 1,
        dilation: Ints = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_generator = kernel_generator or KernelGenerator(
            kernel_size, stride, dilation, dimension=dimension
        )
        self.dimension = self.kernel_generator.dimension

    def forward(self, input: SparseTensor, coordinates: Target = None) -> SparseTensor:
        check_dimension(self.dimension, input)
        if isinstance(coordinates, Tensor):  # MinkowskiEngine labels these with stride 1.
            coordinates = input.coordinate_manager.insert_and_map(coordinates)[0]
        region, stride = self.kernel_generator._region._native, self.kernel_generator.kernel_stride
        window = Window(region, stride, self._transposed, self.expand_coordinates)
        return run_pooling(input, window, self._reduce, coordinates)[0]

    def extra_repr(self) -> str:
        return repr(self.kernel_generator)


class MinkowskiSumPooling(_LocalPooling):
    """The sum of each window."""


class MinkowskiAvgPooling(_LocalPooling):
    """The mean of the inputs present in each window."""

    _reduce = "mean"


class MinkowskiMaxPooling(_LocalPooling):
    """The maximum of each window and channel."""

    _reduce = "max"


class MinkowskiPoolingTranspose(_LocalPooling):
    """The adjoint of sum pooling."""

    _transposed = True

    def __init__(
        self,
        kernel_size: Ints = -1,
        stride: Ints = 1,
        dilation: Ints = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, dimension)
        self.expand_coordinates = expand_coordinates or self.kernel_generator.expand_coordinates


class PoolingMode(Enum):
    """Only the reduction in a global mode's name matters."""

    LOCAL_SUM_POOLING = 0
    LOCAL_AVG_POOLING = 1
    LOCAL_MAX_POOLING = 2
    GLOBAL_SUM_POOLING_DEFAULT = 3
    GLOBAL_AVG_POOLING_DEFAULT = 4
    GLOBAL_MAX_POOLING_DEFAULT = 5
    GLOBAL_SUM_POOLING_KERNEL = 6
    GLOBAL_AVG_POOLING_KERNEL = 7
    GLOBAL_MAX_POOLING_KERNEL = 8
    GLOBAL_SUM_POOLING_PYTORCH_INDEX = 9
    GLOBAL_AVG_POOLING_PYTORCH_INDEX = 10
    GLOBAL_MAX_POOLING_PYTORCH_INDEX = 11


class MinkowskiGlobalPooling(nn.Module):
    """One row per sample, ascending: by default the mean."""

    _default_mode = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX

    def __init__(self, mode: PoolingMode | None = None) -> None:
        super().__init__()
        self.pooling_mode = PoolingMode(mode or self._default_mode)
        if not self.pooling_mode.name.startswith("GLOBAL"):
            raise ValueError(f"mode must be a global pooling mode, got {self.pooling_mode}")

    def forward(self, input: SparseTensor | TensorField) -> SparseTensor:
        reduction = self.pooling_mode.name.split("_")[1]
        return global_pool(input, {"SUM": "sum", "AVG": "mean", "MAX": "max"}[reduction])

    def extra_repr(self) -> str:
        return f"mode={self.pooling_mode}"


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    _default_mode = PoolingMode.GLOBAL_SUM_POOLING_PYTORCH_INDEX


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    pass


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    _default_mode = PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX
