import numbers

import torch
from torch import Tensor, nn

from voxops._ops.convolution import run_convolution
from voxops._runtime.arguments import Ints, ints_per_axis
from voxops._runtime.modules import parameter_of
from voxops._runtime.native import extension
from voxops._sparse.region import Kernel, layer_region
from voxops._sparse.target import Target, Window, wrong_dimension
from voxops._sparse.tensor import SparseTensor


class ConvolutionBase(nn.Module):
    """The parameters are MinkowskiEngine's: `kernel` [K, inputs / groups, outputs], which loses its
    first axis if K and the stride are 1, and `bias` [1, outputs]."""

    is_transpose = False
    _is_channelwise = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: Kernel | None = None,
        stride: Ints = 1,
        *,
        kernel_size: Ints | None = None,
        dilation: Ints = 1,
        dimension: int = 3,
        groups: int = 1,
        bias: bool = False,
        expand_coordinates: bool = False,
    ) -> None:
        super().__init__()
        sizes = {"in_channels": in_channels, "out_channels": out_channels, "dimension": dimension}
        most = extension.MAX_CHANNELS
        for name, size in (sizes | {"groups": groups}).items():
            if not (isinstance(size, numbers.Integral) and 1 <= size <= most):
                raise ValueError(f"{name} must be an int from 1 to {most}, got {size!r}")
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups must divide {in_channels} and {out_channels}, got {groups}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.region = layer_region(kernel, kernel_size, dilation)
        self.stride = ints_per_axis("stride", stride, dimension)
        self.dimension = dimension
        self.expand_coordinates = expand_coordinates
        self.kernel_volume = self.region._native.volume(dimension)
        shape = [self.kernel_volume, in_channels // groups, out_channels]
        if self._is_channelwise:
            del shape[1]
        elif self.kernel_volume == max(self.stride) == 1:
            del shape[0]
        self.kernel = nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.empty(1, out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self, is_transpose: bool | None = None) -> None:
        """Draw the weight and the bias anew, uniformly within 1 / sqrt(fan) of 0.

        The fan is K times the input channels, or the output channels if `is_transpose`, which by
        default follows the layer's kind.
        """
        by_outputs = self.is_transpose if is_transpose is None else is_transpose
        channels = self.out_channels if by_outputs else self.in_channels
        fan = self.kernel_volume * (channels if self._is_channelwise else channels // self.groups)
        for parameter in (self.kernel, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -(fan**-0.5), fan**-0.5)

    def _run(
        self,
        x: SparseTensor,
        target: Target = None,
        *,
        residual: Tensor | None = None,
        relu: bool = False,
    ) -> SparseTensor:
        # Release 0.1.0 let a layer of dimension 1 take any input whose kernel has as many offsets.
        if isinstance(x, SparseTensor) and self.dimension not in (1, x.coordinate_manager.D):
            raise RuntimeError(wrong_dimension(self.dimension, x))
        kernel, bias = parameter_of(self, "kernel"), parameter_of(self, "bias")
        weight = kernel.unsqueeze(1) if self._is_channelwise else kernel
        window = Window(
            self.region._native, self.stride, self.is_transpose, self.expand_coordinates
        )
        return run_convolution(x, weight, window, target, self.groups, bias, residual, relu)

    def forward(self, x: SparseTensor, target: Target = None) -> SparseTensor:
        return self._run(x, target)

    def extra_repr(self) -> str:
        groups = f", groups={self.groups}" if self.groups > 1 else ""
        channels = f"{self.in_channels}, {self.out_channels}"
        return f"{channels}, {self.region}, stride={self.stride}{groups}"


class Convolution(ConvolutionBase):
    """Applies `voxops.convolve` with a learned weight.

    The parameters are MinkowskiEngine's. The weight is named `kernel`, and is
    [K, in_channels / groups, out_channels], without the first axis if K and the stride are 1.
    `bias` is [1, out_channels].

    Args:
        in_channels: The number of channels of the input.
        out_channels: The number of channels of the output.
        kernel: The kernel region: the size of a cube (one number, or one for each axis), or a
            `KernelRegion`.
        stride: How many times coarser the output's grid is: one number, or one for each axis.
        kernel_size: Another name for the size of a cube, as in torch. Give it or `kernel`.
        dilation: The factor on the offsets of a cube. A `KernelRegion` has its own.
        dimension: The number of axes of space, D.
        groups: The number of groups of channels that are convolved apart from each other.
        bias: Whether to learn a bias. Unlike in torch, there is none by default.
        expand_coordinates: Whether to output every cell whose window holds an input.

    Call:
        It takes a sparse tensor `x` with features [N, in_channels], and optionally a `target` as
        for `voxops.convolve`. It returns a sparse tensor with features [M, out_channels].

    Waits for the device:
        Only to make a map, as `voxops.convolve` does.

    Examples:
        >>> coords = torch.tensor([[0, 0, 0, 0], [0, 1, 0, 0], [0, 5, 0, 0]])
        >>> x = voxops.SparseTensor(torch.ones(3, 4), coords)
        >>> y = voxops.nn.Convolution(4, 16, kernel=2, stride=2)(x)
        >>> y.shape, y.tensor_stride
        (torch.Size([2, 16]), [2, 2, 2])
    """


class ConvolutionTranspose(ConvolutionBase):
    """Applies `voxops.convolve_transpose` with a learned weight.

    Its parameters `kernel` and `bias` are shaped like those of `nn.Convolution`.

    Args:
        in_channels: The number of channels of the input.
        out_channels: The number of channels of the output.
        kernel: The kernel region: the size of a cube (one number, or one for each axis), or a
            `KernelRegion`.
        stride: How many times finer the output's grid is: one number, or one for each axis.
        kernel_size: Another name for the size of a cube, as in torch. Give it or `kernel`.
        dilation: The factor on the offsets of a cube. A `KernelRegion` has its own.
        dimension: The number of axes of space, D.
        groups: The number of groups of channels that are convolved apart from each other.
        bias: Whether to learn a bias. Unlike in torch, there is none by default.
        expand_coordinates: Whether to output every cell that an offset reaches, in place of the
            rows that the input was strided from.

    Call:
        It takes a sparse tensor `x` with features [N, in_channels], and optionally a `target` as
        for `voxops.convolve_transpose`. It returns a sparse tensor with features [M, out_channels].

    Waits for the device:
        Only to make a map, as `voxops.convolve_transpose` does.

    Examples:
        >>> coords = torch.tensor([[0, 0, 0, 0], [0, 1, 0, 0], [0, 5, 0, 0]])
        >>> x = voxops.SparseTensor(torch.ones(3, 4), coords)
        >>> y = voxops.nn.ConvolutionTranspose(4, 8, kernel=2, stride=2)(voxops.pool(x, 2, 2))
        >>> y.shape, y.coordinate_map_key == x.coordinate_map_key
        (torch.Size([3, 8]), True)
    """

    is_transpose = True


class ChannelwiseConvolution(ConvolutionBase):
    """Convolves each channel by itself, which is also called a depthwise convolution.

    The weight is named `kernel`, and is [K, channels]. `bias` is [1, channels].

    Args:
        channels: The number of channels of the input and of the output.
        kernel: The kernel region: the size of a cube (one number, or one for each axis), or a
            `KernelRegion`.
        stride: How many times coarser the output's grid is: one number, or one for each axis.
        kernel_size: Another name for the size of a cube, as in torch. Give it or `kernel`.
        dilation: The factor on the offsets of a cube. A `KernelRegion` has its own.
        dimension: The number of axes of space, D.
        bias: Whether to learn a bias.

    Call:
        It takes a sparse tensor `x` with features [N, channels], and optionally a `target` as for
        `voxops.convolve`. It returns a sparse tensor with features [M, channels].

    Waits for the device:
        Only to make a map, as `voxops.convolve` does.

    Examples:
        >>> coords = torch.tensor([[0, 0, 0, 0], [0, 1, 0, 0], [0, 5, 0, 0]])
        >>> x = voxops.SparseTensor(torch.ones(3, 4), coords)
        >>> layer = voxops.nn.ChannelwiseConvolution(4, kernel=3)
        >>> layer.kernel.shape, layer(x).shape
        (torch.Size([27, 4]), torch.Size([3, 4]))
    """

    _is_channelwise = True

    def __init__(
        self,
        channels: int,
        kernel: Kernel | None = None,
        stride: Ints = 1,
        *,
        kernel_size: Ints | None = None,
        dilation: Ints = 1,
        dimension: int = 3,
        bias: bool = False,
    ) -> None:
        region = layer_region(kernel, kernel_size, dilation)
        super().__init__(
            channels, channels, region, stride, dimension=dimension, groups=channels, bias=bias
        )
