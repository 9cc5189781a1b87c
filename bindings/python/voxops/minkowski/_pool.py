from torch import Tensor
from torch.nn.functional import pad

from voxops._ops.pool import global_pool, run_pooling
from voxops._runtime.arguments import Ints
from voxops._runtime.opaque import opaque
from voxops._sparse.field import TensorField
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.modes import NumberedEnum
from voxops._sparse.rows import to_points
from voxops._sparse.target import Target, Window, given_key
from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._base import MinkowskiModuleBase
from voxops.minkowski._kernel import KernelGenerator, check_dimension


@opaque
def _at_stride_1(x: SparseTensor, coordinates: Tensor) -> CoordinateMapKey:
    """MinkowskiEngine's pooling labels the coordinates that it is given with tensor stride 1."""
    manager = x.coordinate_manager
    return manager._wrap(
        manager._native.insert_target(x.coordinate_map_key._native, coordinates, [1])
    )


@opaque
def on_target(pooled: SparseTensor, target: Target) -> SparseTensor:
    """Gives each row of the target its sample's row of `pooled`, or zeros if that has none."""
    manager = pooled.coordinate_manager
    given = _at_stride_1(pooled, target) if isinstance(target, Tensor) else target
    key = manager._own_key(manager._wrap(given_key(pooled, given)))
    samples = manager._native.locate(pooled.coordinate_map_key._native, manager._coordinates(key))
    return pooled._sibling(to_points(pad(pooled.F, (0, 0, 1, 0)), samples + 1), key)


class _LocalPooling(MinkowskiModuleBase):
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
        if coordinates is not None and isinstance(coordinates, Tensor):
            coordinates = _at_stride_1(input, coordinates)
        kernel = self.kernel_generator
        region, stride = kernel._region._native, kernel.kernel_stride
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


class PoolingMode(NumberedEnum):
    """Only the reduction in a mode's name matters."""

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

    @property
    def _reduce(self) -> str:
        return {"SUM": "sum", "AVG": "mean", "MAX": "max"}[self.name.split("_")[1]]


class MinkowskiGlobalPooling(MinkowskiModuleBase):
    """One row per sample, ascending: by default the mean."""

    _default_mode = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX

    def __init__(self, mode: PoolingMode | None = None) -> None:
        super().__init__()
        self.pooling_mode = PoolingMode(mode or self._default_mode)
        if not self.pooling_mode.name.startswith("GLOBAL"):
            raise ValueError(f"mode must be a global pooling mode, got {self.pooling_mode}")

    def forward(
        self, input: SparseTensor | TensorField, coordinates: Target = None
    ) -> SparseTensor:
        pooled = global_pool(input, self.pooling_mode._reduce)
        return pooled if coordinates is None else on_target(pooled, coordinates)

    def extra_repr(self) -> str:
        return f"mode={self.pooling_mode}"


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    _default_mode = PoolingMode.GLOBAL_SUM_POOLING_PYTORCH_INDEX


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    pass


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    _default_mode = PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX
