"""Residual blocks. The names of their layers are keys of checkpoints."""

import functools

from torch import nn

from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._activations import MinkowskiReLU
from voxops.minkowski._convolution import MinkowskiConvolution
from voxops.minkowski._normalization import MinkowskiBatchNorm

__all__ = ["BasicBlock", "Bottleneck"]


class _Block(nn.Module):
    relu: nn.Module
    downsample: nn.Module | None

    def _residual(self, x: SparseTensor) -> SparseTensor:
        raise NotImplementedError

    def forward(self, x: SparseTensor) -> SparseTensor:
        total = self._residual(x)
        total += x if self.downsample is None else self.downsample(x)
        result: SparseTensor = self.relu(total)
        return result


class BasicBlock(_Block):
    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        conv = functools.partial(MinkowskiConvolution, dilation=dilation, dimension=dimension)
        norm = functools.partial(MinkowskiBatchNorm, planes, momentum=bn_momentum)
        self.conv1, self.norm1 = conv(inplanes, planes, 3, stride), norm()
        self.conv2, self.norm2 = conv(planes, planes, 3), norm()
        self.relu = MinkowskiReLU(inplace=True)
        self.downsample = downsample

    def _residual(self, x: SparseTensor) -> SparseTensor:
        result: SparseTensor = self.norm2(self.conv2(self.relu(self.norm1(self.conv1(x)))))
        return result


class Bottleneck(_Block):
    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        conv = functools.partial(MinkowskiConvolution, dimension=dimension)
        norm = functools.partial(MinkowskiBatchNorm, momentum=bn_momentum)
        outputs = planes * self.expansion
        self.conv1, self.norm1 = conv(inplanes, planes, 1), norm(planes)
        self.conv2, self.norm2 = conv(planes, planes, 3, stride, dilation), norm(planes)
        self.conv3, self.norm3 = conv(planes, outputs, 1), norm(outputs)
        self.relu = MinkowskiReLU(inplace=True)
        self.downsample = downsample

    def _residual(self, x: SparseTensor) -> SparseTensor:
        x = self.relu(self.norm1(self.conv1(x)))
        result: SparseTensor = self.norm3(self.conv3(self.relu(self.norm2(self.conv2(x)))))
        return result
