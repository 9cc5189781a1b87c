"""Time a U-Net and a detector's backbone, captured and compiled, beside eager."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

import voxops
from timing import Line, main, normalized, usual_dtype
from voxops import spconv
from voxops._tools.demo.stages import Grid
from voxops._tools.demo.unet import UNet

POINT_FEATURES = 4
BATCH = 8
TURN = 0.7  # In radians, from one copy in a batch to the next.

DETECTOR_VOXEL = [0.1, 0.1, 0.15]
DETECTOR_RANGE = [-75.2, -75.2, -2.0, 75.2, 75.2, 4.0]
DETECTOR_SHAPE = [41, 1504, 1504]


class ResidualBlock(spconv.SparseModule):
    def __init__(self, width: int, key: str) -> None:
        super().__init__()
        first, second = (
            normalized(spconv.SubMConv3d(width, width, 3, bias=False, indice_key=key))
            for _ in range(2)
        )
        self.body = spconv.SparseSequential(*first, *second[:-1])

    def forward(self, x: Any) -> Any:
        return x.replace_feature(torch.relu(self.body(x).features + x.features))


def backbone() -> nn.Module:
    """CenterPoint's: four levels of two residual blocks, down to the dense map."""
    down = functools.partial(spconv.SparseConv3d, bias=False)
    layers = normalized(spconv.SubMConv3d(POINT_FEATURES, 16, 3, bias=False, indice_key="16"))
    for width in (16, 32, 64, 128):
        if width > 16:
            layers += normalized(down(width // 2, width, 3, 2, (int(width < 128), 1, 1)))
        layers += [ResidualBlock(width, str(width)) for _ in range(2)]
    layers += normalized(down(128, 128, (3, 1, 1), (2, 1, 1)))
    return spconv.SparseSequential(*layers, spconv.ToDense())


class OnTensors(nn.Module):
    """Makes the sparse tensor itself, so that every call builds all maps."""

    def __init__(self, network: nn.Module, sparse: Callable[[Tensor, Tensor], object]) -> None:
        super().__init__()
        self.network, self.sparse = network, sparse

    def forward(self, features: Tensor, coords: Tensor) -> Tensor:
        result: Tensor = self.network(self.sparse(features, coords))
        return result


def training_step(model: nn.Module, features: Tensor, coords: Tensor) -> None:
    model.zero_grad()
    model(features, coords).float().square().mean().backward()


def network_lines(title: str, model: nn.Module, coords: Tensor) -> Iterator[Line]:
    dtype = usual_dtype(coords.device)
    scene = torch.randn(len(coords), POINT_FEATURES, device=coords.device, dtype=dtype), coords
    model.to(coords.device, dtype).eval()
    # The example is another scene than the one that is timed.
    kept = torch.arange(len(coords), device=coords.device) % 20 > 0
    captured = voxops.capture(model, [tuple(rows[kept] for rows in scene)])
    eager = torch.no_grad()(lambda: model(*scene))
    yield f"{title}, captured", {"voxops": lambda: captured(*scene), "eager": eager}

    trained = copy.deepcopy(model).train()
    models = {"voxops": voxops.compile(trained), "eager": trained}
    steps = {name: functools.partial(training_step, m, *scene) for name, m in models.items()}
    yield f"{title}, compiled step", dict(steps)


def batches(points: Tensor) -> Iterator[list[Tensor]]:
    """The scan alone. On an accelerator also a batch of copies, each turned about z."""
    yield [points]
    if points.device.type != "cpu":
        x, y, z = points[:, :3].unbind(1)
        turns = [(math.cos(TURN * number), math.sin(TURN * number)) for number in range(BATCH)]
        yield [torch.stack([x * cos - y * sin, x * sin + y * cos, z], 1) for cos, sin in turns]


def unet_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    for scans in batches(points):
        coords = voxops.quantize([scan[:, :3] for scan in scans], grid.voxel_size).coords
        model = OnTensors(UNet(POINT_FEATURES, 20), voxops.SparseTensor)
        yield from network_lines(f"U-Net x {len(scans)}", model, coords)


def backbone_lines(points: Tensor, _: Grid) -> Iterator[Line]:
    for scans in batches(points):
        coords = voxops.hard_voxelize(scans, DETECTOR_VOXEL, DETECTOR_RANGE, 1).coords
        sparse = functools.partial(
            spconv.SparseConvTensor, spatial_shape=DETECTOR_SHAPE, batch_size=len(scans)
        )
        yield from network_lines(f"backbone x {len(scans)}", OnTensors(backbone(), sparse), coords)


if __name__ == "__main__":
    main(__doc__, unet_lines, backbone_lines)
