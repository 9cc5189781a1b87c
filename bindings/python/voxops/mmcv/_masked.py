from torch import Tensor

import voxops
from voxops._runtime.arguments import Ints


def masked_conv2d(
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: Ints = 0,
    stride: Ints = 1,
) -> Tensor:
    """`voxops.masked_conv2d`, with mmcv's order of arguments."""
    return voxops.masked_conv2d(features, mask, weight, bias, stride, padding)


class MaskedConv2d(voxops.nn.MaskedConv2d):
    """`voxops.nn.MaskedConv2d`."""
