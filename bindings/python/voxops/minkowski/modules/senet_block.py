"""Residual blocks with squeeze and excitation."""

from torch import nn

from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._activations import MinkowskiReLU, MinkowskiSigmoid
from voxops.minkowski._ops import MinkowskiLinear
from voxops.minkowski._pool import MinkowskiGlobalPooling
from voxops.minkowski._rows import MinkowskiBroadcastMultiplication
from voxops.minkowski.modules.resnet_block import BasicBlock, Bottleneck

__all__ = ["SEBasicBlock", "SEBottleneck", "SELayer"]


class SELayer(nn.Module):
    """Scales each channel by a gate that its sample's means decide. `D` has no effect."""

    def __init__(self, channel: int, reduction: int = 16, D: int = -1) -> None:
        super().__init__()
        self.fc = nn.Sequential(
            MinkowskiLinear(channel, channel // reduction),
            MinkowskiReLU(inplace=True),
            MinkowskiLinear(channel // reduction, channel),
            MinkowskiSigmoid(),
        )
        self.pooling = MinkowskiGlobalPooling()
        self.broadcast_mul = MinkowskiBroadcastMultiplication()

    def forward(self, x: SparseTensor) -> SparseTensor:
        result: SparseTensor = self.broadcast_mul(x, self.fc(self.pooling(x)))
        return result


class SEBasicBlock(BasicBlock):
    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        reduction: int = 16,
        D: int = -1,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=D)
        self.se = SELayer(planes, reduction)

    def _branch(self, x: SparseTensor) -> tuple[SparseTensor, nn.Module]:
        branch, norm = super()._branch(x)
        return norm(branch), self.se


class SEBottleneck(Bottleneck):
    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        D: int = 3,
        reduction: int = 16,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=D)
        self.se = SELayer(planes * self.expansion, reduction)

    def _branch(self, x: SparseTensor) -> tuple[SparseTensor, nn.Module]:
        branch, norm = super()._branch(x)
        return norm(branch), self.se
