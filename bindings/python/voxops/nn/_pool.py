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
    """Applies `voxops.pool` with fixed settings.

    Args:
        kernel: The kernel region: the size of a cube (one number, or one for each axis), or a
            `KernelRegion`.
        stride: How many times coarser the output's grid is: one number, or one for each axis.
        reduce: "sum", "mean" or "max".
        kernel_size: Another name for the size of a cube, as in torch. Give it or `kernel`.
        dilation: The factor on the offsets of a cube. A `KernelRegion` has its own.

    Call:
        It takes a sparse tensor `x` with features [N, C], and optionally a `target` as for
        `voxops.pool`. It returns a sparse tensor with features [M, C].

    Waits for the device:
        Only to make a map, as `voxops.pool` does.

    Examples:
        >>> x = voxops.SparseTensor(torch.ones(3, 4), torch.tensor([[0, 0], [0, 1], [0, 5]]))
        >>> voxops.nn.Pooling(kernel=2, stride=2, reduce="max")(x).C.tolist()
        [[0, 0], [0, 4]]
    """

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
    """Applies `voxops.pool_transpose` with fixed settings.

    Args:
        kernel: The kernel region: the size of a cube (one number, or one for each axis), or a
            `KernelRegion`.
        stride: How many times finer the output's grid is: one number, or one for each axis.
        reduce: "sum" or "mean".
        kernel_size: Another name for the size of a cube, as in torch. Give it or `kernel`.
        dilation: The factor on the offsets of a cube. A `KernelRegion` has its own.
        expand_coordinates: Whether to output every cell that a window reaches, in place of the rows
            that the input was strided from.

    Call:
        It takes a sparse tensor `x` with features [N, C], and optionally a `target` as for
        `voxops.pool_transpose`. It returns a sparse tensor with features [M, C].

    Waits for the device:
        Only to make a map, as `voxops.pool_transpose` does.

    Examples:
        >>> x = voxops.SparseTensor(torch.ones(3, 4), torch.tensor([[0, 0], [0, 1], [0, 5]]))
        >>> voxops.nn.PoolingTranspose(kernel=2, stride=2)(voxops.pool(x, 2, 2)).C.tolist()
        [[0, 0], [0, 1], [0, 5]]
    """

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
    """Applies `voxops.global_pool` with a fixed reduction.

    Args:
        reduce: "sum", "mean" or "max".

    Call:
        It takes a sparse tensor or a field `x` with features [N, C], and returns a sparse tensor
        with features [B, C]: a row for each sample that has any.

    Waits for the device:
        At the first call on a map, to learn its samples. For a field it waits at every call.

    Examples:
        >>> x = voxops.SparseTensor(torch.ones(3, 4), torch.tensor([[0, 0], [0, 1], [0, 5]]))
        >>> voxops.nn.GlobalPooling("sum")(x).F.tolist()
        [[3.0, 3.0, 3.0, 3.0]]
    """

    def __init__(self, reduce: str = "mean") -> None:
        super().__init__()
        self.reduce = reduce

    def forward(self, x: SparseTensor | TensorField) -> SparseTensor:
        return global_pool(x, self.reduce)

    def extra_repr(self) -> str:
        return f"reduce={self.reduce!r}"
