"""Time a U-Net through voxops.compile, beside eager. Compiling it takes a minute or two."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor, nn

import voxops
from convolution import usual_dtype
from timing import Line, main, voxel_coordinates
from voxops._tools.demo.stages import Grid
from voxops._tools.demo.unet import UNet


class OnTensors(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = UNet(4, 20)

    def forward(self, features: Tensor, coords: Tensor) -> Tensor:
        scores: Tensor = self.network(voxops.SparseTensor(features, coords))
        return scores


def step(model: nn.Module, features: Tensor, coords: Tensor) -> None:
    with torch.set_grad_enabled(model.training):
        scores = model(features, coords)
    if model.training:
        model.zero_grad()
        scores.float().square().mean().backward()


def compiled_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    coords = voxel_coordinates(points, grid)
    features = torch.randn(len(coords), 4, device=points.device, dtype=usual_dtype(points.device))
    for title, training in (("inference", False), ("training step", True)):
        eager = OnTensors().to(features).train(training)
        models = {"voxops": voxops.compile(eager), "eager": eager}
        calls = {name: functools.partial(step, m, features, coords) for name, m in models.items()}
        yield f"compiled {title}", dict(calls)


if __name__ == "__main__":
    main(__doc__, compiled_lines)
