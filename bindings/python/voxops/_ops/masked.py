"""Dense 2-D convolution of the pixels under a mask."""

from typing import Any

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.fake import Tensors, empty
from voxops._runtime.flops import count_flops
from voxops._runtime.native import ops
from voxops._runtime.tracing import is_traced


def masked_conv2d(
    input: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Compute `torch.nn.functional.conv2d` where a mask is above 0, and give 0 elsewhere.

    A pixel under the mask reads all its neighbours, whether they are under the mask or not.
    Gradients reach the input, the weight and the bias, and autocast applies.

    Args:
        input: Floating [B, C, H, W].
        mask: bool or real [B, H', W'], of the size of the *result*. One mask [1, H', W'] may serve
            every sample.
        weight: [outputs, C / groups, height, width], as for `conv2d`.
        bias: [outputs]. It is added only under the mask.
        stride: One number, or (vertical, horizontal).
        padding: The zeros to add on each side: one number, or (vertical, horizontal).
        dilation: One number, or (vertical, horizontal).
        groups: The number of groups of channels that are convolved apart from each other.

    Returns:
        [B, outputs, H', W']. It is channels-last if the input is.

    Waits for the device:
        No, whatever the mask holds.

    Examples:
        >>> image, weight = torch.ones(1, 1, 3, 3), torch.ones(1, 1, 3, 3)
        >>> voxops.masked_conv2d(image, torch.eye(3)[None], weight, padding=1)[0, 0].tolist()
        [[4.0, 0.0, 0.0], [0.0, 9.0, 0.0], [0.0, 0.0, 4.0]]
    """
    window = as_ints("stride", stride), as_ints("padding", padding), as_ints("dilation", dilation)
    result: Tensor = ops.masked_conv2d.default(input, mask, weight, bias, *window, groups)
    return result


def _empty_image(like: Tensor, *shape: Any) -> Tensor:
    last = not like.is_contiguous() and like.is_contiguous(memory_format=torch.channels_last)
    layout = torch.channels_last if last else torch.contiguous_format
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)


@register_fake("voxops::masked_conv2d")
def _masked_conv2d(input: Tensor, mask: Tensor, weight: Tensor, *settings: object) -> Tensor:
    return _empty_image(input, input.shape[0], weight.shape[0], *mask.shape[1:])


@register_fake("voxops::_masked_conv2d_backward")
def _masked_conv2d_backward(
    grad: Tensor, input: Tensor, mask: Tensor, weight: Tensor, *settings: Any
) -> Tensors:
    gradients = (
        _empty_image(input, *input.shape),
        empty(weight, *weight.shape),
        empty(weight, weight.shape[0]),
    )
    return tuple(
        g if wanted else empty(grad, 0) for g, wanted in zip(gradients, settings[-1], strict=True)
    )


@count_flops("masked_conv2d")
def _forward_flops(input: Tensor, mask: Tensor, weight: Tensor, *settings: object) -> int:
    """A traced mask counts as full."""
    active = mask.numel() if is_traced(mask) else int((mask > 0).sum())
    return 2 * active * (input.shape[0] if mask.shape[0] == 1 else 1) * weight.numel()


@count_flops("_masked_conv2d_backward")
def _backward_flops(
    grad: Tensor, input: Tensor, mask: Tensor, weight: Tensor, *settings: Any
) -> int:
    of_input, of_weight, _ = settings[-1]
    return (int(of_input) + int(of_weight)) * _forward_flops(input, mask, weight)
