"""The U-Net that the demo and the benchmarks run."""

import itertools

from torch import Tensor
from torch.nn import Identity, Module, ModuleList, Sequential

import voxops
from voxops import SparseTensor, nn


def _layer(inputs: int, outputs: int, size: int, stride: int = 1, up: bool = False) -> Sequential:
    kind = nn.ConvolutionTranspose if up else nn.Convolution
    return Sequential(kind(inputs, outputs, size, stride), nn.BatchNorm(outputs))


class _Block(Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = Sequential(_layer(inputs, outputs, 3), nn.ReLU(), _layer(outputs, outputs, 3))
        self.shortcut = Identity() if inputs == outputs else _layer(inputs, outputs, 1)
        self.relu = nn.ReLU()

    def forward(self, x: SparseTensor) -> SparseTensor:
        result: SparseTensor = self.relu(self.body(x) + self.shortcut(x))
        return result


class UNet(Module):
    """Four levels of two residual blocks. A `unit` of 32 gives the widths of MinkUNet18."""

    def __init__(self, inputs: int, classes: int, unit: int = 32) -> None:
        super().__init__()
        down, up = [unit * n for n in (1, 1, 2, 4, 8)], [unit * n for n in (8, 8, 4, 3, 3)]
        self.stem = Sequential(_layer(inputs, unit, 3), nn.ReLU())
        self.encoder = ModuleList(
            Sequential(_layer(i, i, 2, 2), nn.ReLU(), _Block(i, o), _Block(o, o))
            for i, o in itertools.pairwise(down)
        )
        self.upsample = ModuleList(
            Sequential(_layer(i, o, 2, 2, up=True), nn.ReLU()) for i, o in itertools.pairwise(up)
        )
        self.decoder = ModuleList(
            Sequential(_Block(o + skip, o), _Block(o, o))
            for o, skip in zip(up[1:], down[-2::-1], strict=True)
        )
        self.head = nn.Linear(up[-1], classes)

    def forward(self, x: SparseTensor) -> Tensor:
        levels = [self.stem(x)]
        for stage in self.encoder:
            levels.append(stage(levels[-1]))
        x = levels.pop()
        for upsample, stage in zip(self.upsample, self.decoder, strict=True):
            x = stage(voxops.cat(upsample(x), levels.pop()))
        scores: Tensor = self.head(x).F
        return scores
