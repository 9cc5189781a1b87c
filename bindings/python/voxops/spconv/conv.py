"""Submanifold, strided, transposed and inverse convolution."""

import functools
import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from voxops._grid.epilogue import Epilogue, FixedNorm, check_residual
from voxops._grid.layers import GridConvolution
from voxops._grid.tensor import GridT, GridTensor
from voxops._grid.window import Axes, Window
from voxops._runtime.arguments import Ints
from voxops._runtime.modules import parameter_of
from voxops._runtime.opaque import opaque
from voxops.spconv._keys import keys_after_inverse, output_of, pairs_for, pairs_to_invert
from voxops.spconv._voxel_count import CountsVoxels
from voxops.spconv.core import ConvAlgo, SparseConvTensor
from voxops.spconv.modules import SparseModule

__all__ = [
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseConvolution",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
]


class SparseConvolution(GridConvolution, CountsVoxels, SparseModule):
    """torch's dense convolution, or its transpose, read at the output's rows.

    `weight` is [out, *kernel_size, in] for every kind. `algo`, `fp32_accum` and
    `large_kernel_fast_algo` have no effect: sums are always accumulated in at least float32.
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
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(ndim, kernel_size, stride, padding, dilation)
        self._configure(
            in_channels, out_channels, groups, subm, output_padding, transposed, inverse, indice_key
        )
        self.conv1x1 &= subm or max(self.stride) == 1
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"padding must be 0 for kernel_size 1 and stride 1, got {padding}")
        self.name, self.algo, self.fp32_accum = name, algo, fp32_accum
        self.large_kernel_fast_algo = large_kernel_fast_algo
        self._allocate(bias)
        self._start_count(record_voxel_count and not (subm or inverse))

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    @opaque
    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        """The features of `add_input` are added to the output's, row by row."""
        if add_input is not None and not isinstance(add_input, GridTensor):
            raise TypeError(f"add_input must be a SparseConvTensor, got {type(add_input).__name__}")
        return self._convolve(input, None, None if add_input is None else add_input.features, False)

    def _convolve(
        self, input: GridT, norm: FixedNorm | None, residual: Tensor | None, relu: bool
    ) -> GridT:
        self._check_input(input)
        key, epilogue = self.indice_key, Epilogue(parameter_of(self, "bias"), norm, residual, relu)
        if self.conv1x1 and not (self.inverse and key in input.indice_dict):
            return self._multiply(input, epilogue.bias, residual)
        weight = self._matrices()
        if self.inverse:
            pairs, rows = pairs_to_invert(input, key, self.kernel_size)
            if residual is not None:
                check_residual(residual, pairs.source.count, self.out_channels)
            features = pairs.convolve_back(rows, input._features, weight, epilogue)
            output = input._successor(features, pairs.source.as_mapped(), pairs.source_shape)
            output.indice_dict = keys_after_inverse(input, key)
            return output
        pairs = pairs_for(input, key, self._window(), self.output_padding)
        if residual is not None:
            check_residual(residual, pairs.target.count, self.out_channels)
        features = pairs.convolve(input._features, weight, epilogue, is_keyed=key is not None)
        self._count(features)
        return output_of(input, key, pairs, features)

    def _matrices(self) -> Tensor:
        """The weight as [taps, in, out]."""
        weight, inputs, outputs = self._checked_weight(), self.in_channels, self.out_channels
        if self.conv1x1:  # An inverse, whose checkpoints were trained on the shortcut's layout.
            return weight.reshape(1, inputs, outputs)
        if torch.is_grad_enabled() or not weight.is_contiguous():
            return weight.reshape(outputs, -1, inputs).permute(1, 2, 0)
        taps = math.prod(self.kernel_size)  # One view is faster than two, but its gradient is not.
        return weight.as_strided((taps, inputs, outputs), (inputs, 1, taps * inputs))

    def _weight_shape(self) -> tuple[int, ...]:
        return self.out_channels, *self.kernel_size, self.in_channels

    def _window(self) -> Window:
        if not self.subm:
            return self._moving_window("transposed" if self.transposed else "strided")
        return _centred(tuple(self.kernel_size), tuple(self.dilation))


@functools.lru_cache(maxsize=256)
def _centred(size: Axes, dilation: Axes) -> Window:
    if any(side % 2 == 0 for side in size):
        raise ValueError(f"kernel_size must be odd for a submanifold convolution, got {list(size)}")
    padding = tuple(side // 2 * step for side, step in zip(size, dilation, strict=True))
    return Window("submanifold", size, (1,) * len(size), padding, dilation)


class _Submanifold(SparseConvolution):
    """The output has the input's rows, in their order. `stride` and `padding` have no effect."""

    _NDIM: ClassVar[int]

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
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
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
            subm=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            large_kernel_fast_algo=large_kernel_fast_algo,
            name=name,
        )


class _Strided(SparseConvolution):
    """The output has every cell of its grid that a tap joins to an input."""

    _NDIM: ClassVar[int]
    _TRANSPOSED: ClassVar[bool] = False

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
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        *,
        output_padding: Ints = 0,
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
            output_padding=output_padding,
            transposed=self._TRANSPOSED,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            large_kernel_fast_algo=large_kernel_fast_algo,
            name=name,
        )


class _Transposed(_Strided):
    _TRANSPOSED = True


class _Inverse(SparseConvolution):
    """The pairs of the layer with this `indice_key`, backwards. The output has that layer's input
    rows, in their order."""

    _NDIM: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self._NDIM,
            in_channels,
            out_channels,
            kernel_size,
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            large_kernel_fast_algo=large_kernel_fast_algo,
            name=name,
        )


class SubMConv1d(_Submanifold):
    _NDIM = 1


class SubMConv2d(_Submanifold):
    _NDIM = 2


class SubMConv3d(_Submanifold):
    _NDIM = 3


class SubMConv4d(_Submanifold):
    _NDIM = 4


class SparseConv1d(_Strided):
    _NDIM = 1


class SparseConv2d(_Strided):
    _NDIM = 2


class SparseConv3d(_Strided):
    _NDIM = 3


class SparseConv4d(_Strided):
    _NDIM = 4


class SparseConvTranspose1d(_Transposed):
    _NDIM = 1


class SparseConvTranspose2d(_Transposed):
    _NDIM = 2


class SparseConvTranspose3d(_Transposed):
    _NDIM = 3


class SparseConvTranspose4d(_Transposed):
    _NDIM = 4


class SparseInverseConv1d(_Inverse):
    _NDIM = 1


class SparseInverseConv2d(_Inverse):
    _NDIM = 2


class SparseInverseConv3d(_Inverse):
    _NDIM = 3


class SparseInverseConv4d(_Inverse):
    _NDIM = 4
