from torch import nn

from voxops._ops.pool import global_pool, run_pooling
from voxops._runtime.arguments import Ints, as_ints
from voxops._sparse.field import TensorField
from voxops._sparse.region import Kernel, KernelRegion, layer_region
from voxops._sparse.target import Target, Window
from voxops._sparse.tensor import SparseTensor


class _Windowed(nn.Module):
    def __init__(self, region: KernelRegion, stride: Ints, reduce: str) -> None:
        super().__init__()
        self.region = region
        self.stride = as_ints("stride", stride)
        self.reduce = reduce

    def extra_repr(self) -> str:
        return f"{self.region}, stride={self.stride}, reduce={self.reduce!r}"


class Pooling(_Windowed):
    """`voxops.pool` with fixed settings."""

    def __init__(
        self,
        kernel: Kernel | None = None,
        stride: Ints = 1,
        reduce: str = "mean",
        *,
        kernel_size: Ints | None = None,
        dilation: Ints = 1,
    ) -> None:
        super().__init__(layer_region(kernel, kernel_size, dilation), stride, reduce)

    def forward(self, x: SparseTensor, target: Target = None) -> SparseTensor:
        return run_pooling(x, Window(self.region._native, self.stride), self.reduce, target)[0]


class PoolingTranspose(_Windowed):
    """`voxops.pool_transpose` with fixed settings."""

    def __init__(
        self,
        kernel: Kernel | None = None,
        stride: Ints = 1,
        reduce: str = "sum",
        *,
        kernel_size: Ints | None = None,
        dilation: Ints = 1,
        expand_coordinates: bool = False,
    ) -> None:
        super().__init__(layer_region(kernel, kernel_size, dilation), stride, reduce)
        self.expand_coordinates = expand_coordinates

    def forward(self, x: SparseTensor, target: Target = None) -> SparseTensor:
        region, expand = self.region._native, self.expand_coordinates
        window = Window(region, self.stride, transposed=True, expand_coordinates=expand)
        return run_pooling(x, window, self.reduce, target)[0]


class GlobalPooling(nn.Module):
    """`voxops.global_pool` with a fixed reduction."""

    def __init__(self, reduce: str = "mean") -> None:
        super().__init__()
        self.reduce = reduce

    def forward(self, x: SparseTensor | TensorField) -> SparseTensor:
        return global_pool(x, self.reduce)

    def extra_repr(self) -> str:
        return f"reduce={self.reduce!r}"
