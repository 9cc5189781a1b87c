from voxops._runtime.arguments import Ints
from voxops._sparse.modes import NumberedEnum
from voxops._sparse.target import Target
from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._base import MinkowskiModuleBase
from voxops.minkowski._kernel import KernelGenerator, check_dimension
from voxops.nn._convolution import ConvolutionBase


class ConvolutionMode(NumberedEnum):
    """Accepted, and has no effect."""

    DEFAULT = 0
    DIRECT_GEMM = 1
    COPY_GEMM = 2


class _Convolution(ConvolutionBase, MinkowskiModuleBase):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints = -1,
        stride: Ints = 1,
        dilation: Ints = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        generator = kernel_generator or KernelGenerator(
            kernel_size,
            stride,
            dilation,
            self.is_transpose,
            expand_coordinates=expand_coordinates,
            dimension=dimension,
        )
        super().__init__(
            in_channels,
            out_channels,
            generator._region,
            generator.kernel_stride,
            dimension=generator.dimension,
            groups=in_channels if self._is_channelwise else 1,
            bias=bias,
            expand_coordinates=expand_coordinates or generator.expand_coordinates,
        )
        self.kernel_generator = generator
        self.convolution_mode = convolution_mode

    def forward(self, input: SparseTensor, coordinates: Target = None) -> SparseTensor:
        check_dimension(self.dimension, input)
        return self._run(input, coordinates)


class MinkowskiConvolution(_Convolution):
    """`voxops.nn.Convolution`."""


class MinkowskiConvolutionTranspose(_Convolution):
    """`voxops.nn.ConvolutionTranspose`."""

    is_transpose = True


class MinkowskiGenerativeConvolutionTranspose(_Convolution):
    """A transposed convolution onto every cell that its kernel reaches."""

    is_transpose = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints = -1,
        stride: Ints = 1,
        dilation: Ints = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            dilation,
            bias,
            kernel_generator,
            expand_coordinates=True,
            convolution_mode=convolution_mode,
            dimension=dimension,
        )


class MinkowskiChannelwiseConvolution(_Convolution):
    """`voxops.nn.ChannelwiseConvolution`."""

    _is_channelwise = True

    def __init__(
        self,
        in_channels: int,
        kernel_size: Ints = -1,
        stride: Ints = 1,
        dilation: Ints = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int = -1,
    ) -> None:
        shape = in_channels, in_channels, kernel_size, stride, dilation
        super().__init__(*shape, bias, kernel_generator, dimension=dimension)


class MinkowskiDepthwiseConvolution(MinkowskiChannelwiseConvolution):
    """Its name in the fork that ConvNeXt V2 uses."""
