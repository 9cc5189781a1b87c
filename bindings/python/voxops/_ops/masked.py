from torch import Tensor

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import ops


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
    """`torch.nn.functional.conv2d` where `mask` is above 0, and 0 elsewhere.

    Args:
        input: [B, C, H, W]. If it is channels-last, so is the result.
        mask: [B, H', W'], of the output's size. One mask [1, H', W'] may serve every sample.
    """
    window = as_ints("stride", stride), as_ints("padding", padding), as_ints("dilation", dilation)
    result: Tensor = ops.masked_conv2d.default(input, mask, weight, bias, *window, groups)
    return result
