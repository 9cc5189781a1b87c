"""Residual blocks. The names of their layers are keys of checkpoints."""

import functools

from torch import nn

from voxops._runtime.modules import is_unobserved
from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._activations import MinkowskiReLU
from voxops.minkowski._convolution import MinkowskiConvolution
from voxops.minkowski._normalization import MinkowskiBatchNorm
from voxops.nn._normalization import BatchNorm1d, normalize

__all__ = ["BasicBlock", "Bottleneck"]


def _is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    return type(module) is kind and is_unobserved(module)


class _Block(nn.Module):
    relu: nn.Module
    downsample: nn.Module | None

    def _activated(
        self, norm: nn.Module, x: SparseTensor, shortcut: SparseTensor | None = None
    ) -> SparseTensor:
        """relu(norm(x) + shortcut), in one kernel each way unless a layer has been replaced."""
        if (
            isinstance(x, SparseTensor)
            and _is_plain(self.relu, MinkowskiReLU)
            and _is_plain(norm, MinkowskiBatchNorm)
            and isinstance(inner := norm._modules["bn"], BatchNorm1d)
            and _is_plain(inner, BatchNorm1d)
            and (shortcut is None or x._shares_rows_with(shortcut))
        ):
            residual = None if shortcut is None else shortcut._F
            return x._sibling(normalize(inner, x._F, relu=True, residual=residual))
        total = norm(x)
        if shortcut is not None:
            total += shortcut
        result: SparseTensor = self.relu(total)
        return result

    def _branch(self, x: SparseTensor) -> tuple[SparseTensor, nn.Module]:
        """The residual branch up to its last layer, and that layer."""
        raise NotImplementedError

    def forward(self, x: SparseTensor) -> SparseTensor:
        branch, last_layer = self._branch(x)
        shortcut = x if self.downsample is None else self.downsample(x)
        return self._activated(last_layer, branch, shortcut)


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

    def _branch(self, x: SparseTensor) -> tuple[SparseTensor, nn.Module]:
        return self.conv2(self._activated(self.norm1, self.conv1(x))), self.norm2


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

    def _branch(self, x: SparseTensor) -> tuple[SparseTensor, nn.Module]:
        x = self._activated(self.norm1, self.conv1(x))
        return self.conv3(self._activated(self.norm2, self.conv2(x))), self.norm3
