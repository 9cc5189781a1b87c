from torch import Tensor, nn

from voxops._ops.masked import masked_conv2d


class MaskedConv2d(nn.Conv2d):
    """A `Conv2d` that, given a mask, computes only where it is above 0 and gives 0 elsewhere."""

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
