from torch import Tensor, nn

from voxops._ops.masked import masked_conv2d


class MaskedConv2d(nn.Conv2d):
    """A `torch.nn.Conv2d` that, given a mask, computes only where it is above 0.

    It has the arguments and the parameters of `torch.nn.Conv2d`, so either loads the other's state
    dict.

    Call:
        It takes an `input` [B, in_channels, H, W] and a `mask` [B or 1, H', W'], as
        `voxops.masked_conv2d` does. It returns [B, out_channels, H', W'], with zeros outside the
        mask. Without a mask it is torch's convolution.

    Waits for the device:
        No.

    Examples:
        >>> layer = voxops.nn.MaskedConv2d(2, 8, kernel_size=3, padding=1)
        >>> result = layer(torch.ones(1, 2, 5, 5), torch.eye(5)[None])
        >>> result.shape, result[0, 0, 0, 1].item()
        (torch.Size([1, 8, 5, 5]), 0.0)
    """

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return super().forward(input)
        padding = self.padding
        if isinstance(padding, str) or self.padding_mode != "zeros":
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            input = nn.functional.pad(input, self._reversed_padding_repeated_twice, mode)
            padding = (0, 0)
        return masked_conv2d(
            input, mask, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )
