"""A small sparse U-Net, as one writes it for MinkowskiEngine. Only the imports differ."""

import itertools

from torch import Tensor, nn

import voxops.minkowski as ME
from voxops.minkowski.modules.resnet_block import BasicBlock


def normalized(convolution: nn.Module, channels: int) -> nn.Module:
    return nn.Sequential(
        convolution, ME.MinkowskiBatchNorm(channels), ME.MinkowskiReLU(inplace=True)
    )


class Level(nn.Module):
    """Goes down to a coarser grid, through `inner`, and back onto its own rows."""

    def __init__(self, outer: int, width: int, inner: nn.Module) -> None:
        super().__init__()
        self.down = normalized(ME.MinkowskiConvolution(outer, width, 2, 2, dimension=3), width)
        self.block, self.inner = BasicBlock(width, width, dimension=3), inner
        self.up = normalized(
            ME.MinkowskiConvolutionTranspose(width, outer, 2, 2, dimension=3), outer
        )
        self.merge = normalized(ME.MinkowskiConvolution(2 * outer, outer, 3, dimension=3), outer)

    def forward(self, x: ME.SparseTensor) -> ME.SparseTensor:
        context = self.up(self.inner(self.block(self.down(x))))
        merged: ME.SparseTensor = self.merge(ME.cat(x, context))
        return merged


class UNet(ME.MinkowskiNetwork):
    def __init__(
        self, inputs: int, classes: int, widths: tuple[int, ...] = (16, 32, 48, 64)
    ) -> None:
        super().__init__(D=3)
        self.stem = normalized(
            ME.MinkowskiConvolution(inputs, widths[0], 3, dimension=3), widths[0]
        )
        self.levels: nn.Module = nn.Identity()
        for width, outer in itertools.pairwise(reversed(widths)):
            self.levels = Level(outer, width, self.levels)
        self.head = ME.MinkowskiConvolution(widths[0], classes, 1, bias=True, dimension=3)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        """Each point's scores. The points are (sample, x, y, z), in voxels."""
        field = ME.TensorField(features, points)
        scores: Tensor = self.head(self.levels(self.stem(field.sparse()))).slice(field).F
        return scores
