"""The shapes of layers' outputs."""

from voxops._grid.window import Kind, Window, per_axis
from voxops._runtime.arguments import Ints, as_ints

__all__ = ["get_conv_output_size", "get_deconv_output_size"]


def _window(
    kind: Kind, dimension: int, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> Window:
    return Window(
        kind,
        tuple(per_axis("kernel_size", kernel_size, dimension)),
        tuple(per_axis("stride", stride, dimension)),
        tuple(per_axis("padding", padding, dimension, least=0)),
        tuple(per_axis("dilation", dilation, dimension)),
    )


def get_conv_output_size(
    input_size: Ints, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> list[int]:
    shape = as_ints("input_size", input_size)
    window = _window("strided", len(shape), kernel_size, stride, padding, dilation)
    return window.output_shape(shape)


def get_deconv_output_size(
    input_size: Ints,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    output_padding: Ints,
) -> list[int]:
    shape = as_ints("input_size", input_size)
    window = _window("transposed", len(shape), kernel_size, stride, padding, dilation)
    extra = per_axis("output_padding", output_padding, len(shape), least=0)
    return window.output_shape(shape, extra)
