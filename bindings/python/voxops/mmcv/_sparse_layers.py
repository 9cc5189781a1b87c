"""mmcv's sparse convolution and pooling, which come from spconv 1."""

import math
from typing import ClassVar

from torch import Tensor, nn

from voxops._grid.epilogue import Epilogue, FixedNorm
from voxops._grid.layers import GridConvolution, WindowLayer
from voxops._grid.pairs import IndicePairs
from voxops._grid.tensor import GridT, GridTensor
from voxops._grid.window import Kind, Window
from voxops._runtime.arguments import Ints
from voxops._runtime.opaque import opaque
from voxops._runtime.tracing import sizes_agree
from voxops.mmcv._sparse_modules import SparseConvTensor, SparseModule


def _refuse_stride_with_dilation(layer: WindowLayer) -> None:
    if any(min(pair) > 1 for pair in zip(layer.stride, layer.dilation, strict=True)):
        raise ValueError(
            f"stride and dilation must not both exceed 1 on an axis, got {layer.stride} and "
            f"{layer.dilation}"
        )


class SparseConvolution(GridConvolution, SparseModule):
    """`weight` is [*kernel_size, in, out]. A kernel of size 1 keeps the rows, whatever the stride.

    A layer whose `indice_key` exists reuses that key's pairs tap by tap, whatever its own kernel
    is: Cylinder3D's checkpoints were trained that way. Taps that only one of the two has are
    skipped. `fused_bn` has no effect.
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints = 3,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Ints = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        fused_bn: bool = False,
    ) -> None:
        super().__init__(ndim, kernel_size, stride, padding, dilation)
        _refuse_stride_with_dilation(self)
        self._configure(
            in_channels, out_channels, groups, subm, output_padding, transposed, inverse, indice_key
        )
        self.fused_bn = fused_bn
        self._allocate(bias)

    def reset_parameters(self) -> None:
        # torch takes the fan-in from other axes of this layout. Training recipes are tuned to that.
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
            nn.init.uniform_(self.bias, -bound, bound)

    @opaque
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        return self._convolve(input, None, None, False)

    def _convolve(
        self, input: GridT, norm: FixedNorm | None, residual: Tensor | None, relu: bool
    ) -> GridT:
        self._check_input(input)
        epilogue = Epilogue(self.bias, norm, residual, relu)
        if self.conv1x1:
            return self._multiply(input, epilogue.bias, residual)
        weight = self._checked_weight().flatten(0, -3)
        if self.inverse:
            pairs = self._pairs_to_invert(input)
            features = pairs.convolve_back(pairs.target, input._features, weight, epilogue)
            return input._successor(features, pairs.source.as_mapped(), pairs.source_shape)
        window = self._window()
        shape = window.output_shape(input._spatial_shape, self.output_padding)
        pairs, is_keyed = self._pairs(input, window, shape), self.indice_key is not None
        features = pairs.convolve(input._features, weight[: pairs.taps], epilogue, is_keyed)
        rows = pairs.target.as_mapped() if is_keyed else pairs.target_alone()
        return input._successor(features, rows, shape)

    def _weight_shape(self) -> tuple[int, ...]:
        return *self.kernel_size, self.in_channels, self.out_channels

    def _window(self) -> Window:
        window = self._moving_window("transposed" if self.transposed else "strided")
        if not self.subm:
            return window
        # The padding ignores the dilation, so a dilated kernel is off centre.
        padding = tuple(side // 2 for side in window.size)
        return window._replace(kind="submanifold", stride=(1,) * self.ndim, padding=padding)

    def _pairs(self, input: GridTensor, window: Window, shape: list[int]) -> IndicePairs:
        pairs = input.find_indice_pair(self.indice_key)
        if pairs is not None:
            self._check_count(input, pairs.source.count)
            return pairs
        rows = input._current_rows()
        pairs = IndicePairs(window, rows, input._spatial_shape, shape, input._batch_size)
        if self.indice_key is not None:
            input.indice_dict[self.indice_key] = pairs
        return pairs

    def _pairs_to_invert(self, input: GridTensor) -> IndicePairs:
        pairs = input.find_indice_pair(self.indice_key)
        if pairs is None or pairs.taps != math.prod(self.kernel_size):
            raise ValueError(
                "an inverse convolution needs the indice_key of an earlier layer with as many taps "
                f"as its kernel_size {self.kernel_size}, got {self.indice_key!r}"
            )
        self._check_count(input, pairs.target.count)
        return pairs

    def _check_count(self, input: GridTensor, rows: int) -> None:
        if not sizes_agree(input._features.shape[0], rows):
            raise ValueError(
                f"indice_key {self.indice_key!r} was made for {rows} rows, and is used with "
                f"{input._features.shape[0]}"
            )


class _Convolution(SparseConvolution):
    _NDIM: ClassVar[int]
    _KIND: ClassVar[Kind]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
    ) -> None:
        super().__init__(
            self._NDIM,
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            subm=self._KIND == "submanifold",
            transposed=self._KIND == "transposed",
            indice_key=indice_key,
        )


class _Inverse(SparseConvolution):
    _NDIM: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        indice_key: str | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__(
            self._NDIM,
            in_channels,
            out_channels,
            kernel_size,
            bias=bias,
            inverse=True,
            indice_key=indice_key,
        )


class _MaxPool(WindowLayer, SparseModule):
    """As in mmcv, a maximum starts from 0, so a window of negative features gives 0."""

    _NDIM: ClassVar[int]

    def __init__(
        self, kernel_size: Ints, stride: Ints = 1, padding: Ints = 0, dilation: Ints = 1
    ) -> None:
        super().__init__(self._NDIM, kernel_size, stride, padding, dilation)
        _refuse_stride_with_dilation(self)

    @opaque
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check_input(input)
        window, shape = self._moving_window("strided"), input.spatial_shape
        rows = input._current_rows()
        pairs = IndicePairs(window, rows, shape, window.output_shape(shape), input.batch_size)
        features = pairs.pool(input.features, "max").relu()
        return input._successor(features, pairs.target_alone(), pairs.target_shape)


class SubMConv2d(_Convolution):
    _NDIM, _KIND = 2, "submanifold"


class SubMConv3d(_Convolution):
    _NDIM, _KIND = 3, "submanifold"


class SparseConv2d(_Convolution):
    _NDIM, _KIND = 2, "strided"


class SparseConv3d(_Convolution):
    _NDIM, _KIND = 3, "strided"


class SparseConvTranspose2d(_Convolution):
    _NDIM, _KIND = 2, "transposed"


class SparseConvTranspose3d(_Convolution):
    _NDIM, _KIND = 3, "transposed"


class SparseInverseConv2d(_Inverse):
    _NDIM = 2


class SparseInverseConv3d(_Inverse):
    _NDIM = 3


class SparseMaxPool2d(_MaxPool):
    _NDIM = 2


class SparseMaxPool3d(_MaxPool):
    _NDIM = 3
