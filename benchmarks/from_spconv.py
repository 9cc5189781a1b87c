"""Time layers and a detector's backbone in spconv's interface, beside spconv if it is installed."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

import voxops.spconv
from timing import Call, Line, installed, main, normalized, voxel_coordinates
from voxops._tools.demo.stages import Grid

POINT_FEATURES = 4
STAGE_WIDTHS = 16, 32, 64, 128


def libraries_for(device: torch.device, training: bool) -> dict[str, Any]:
    """spconv's backward pass needs a GPU, and its CPU wheel has no kernels for one."""
    spconv, build = installed("spconv.pytorch"), installed("spconv.cppconstants")
    if spconv is None or build is None:
        return {"voxops": voxops.spconv}
    can_run = not training if device.type == "cpu" else not build.CPU_ONLY_BUILD
    return {"voxops": voxops.spconv} | ({"spconv": spconv} if can_run else {})


def fresh_inputs(spconv: Any, points: Tensor, grid: Grid, width: int) -> Callable[[], Any]:
    """Makes the scan's tensor anew for each call, so that its maps are part of every time."""
    coords = voxel_coordinates(points, grid)
    indices = (coords - coords.amin(0))[:, [0, 3, 2, 1]].contiguous()
    shape = (indices[:, 1:].amax(0) + 1).tolist()
    features = torch.randn(len(indices), width, device=points.device)
    return functools.partial(spconv.SparseConvTensor, features, indices, shape, 1)


def backbone(spconv: Any) -> nn.Module:
    """Four stages of three convolutions, of which all but the first start with a stride of 2."""

    layers, inputs = [], POINT_FEATURES
    for stage, width in enumerate(STAGE_WIDTHS):
        same = functools.partial(spconv.SubMConv3d, bias=False, indice_key=f"stage{stage}")
        down = functools.partial(spconv.SparseConv3d, stride=2, padding=1, bias=False)
        layers += normalized((down if stage else same)(inputs, width, 3))
        layers += normalized(same(width, width, 3)) + normalized(same(width, width, 3))
        inputs = width
    network: nn.Module = spconv.SparseSequential(*layers, spconv.ToDense())
    return network


def inference(model: nn.Module, fresh: Callable[[], Any], device: torch.device) -> Call:
    """In float16 on a GPU. The tensors are cast, since spconv ignores autocast in eval mode."""
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    model.to(device, dtype).eval()
    features = fresh().features.to(dtype)
    return torch.no_grad()(lambda: model(fresh().replace_feature(features)))


def training_step(model: nn.Module, fresh: Callable[[], Any], device: torch.device) -> Call:
    """The forward and the backward pass, under float16 autocast on a GPU."""
    model.to(device).train()

    def step() -> None:
        model.zero_grad()
        with torch.autocast(device.type, torch.float16, enabled=device.type == "cuda"):
            dense = model(fresh())
        dense.backward(dense.detach())

    return step


def layer_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    for size, padding in ((3, 1), (2, 0)):
        calls = {
            name: inference(
                spconv.SparseConv3d(32, 64, size, 2, padding, bias=False),
                fresh_inputs(spconv, points, grid, 32),
                points.device,
            )
            for name, spconv in libraries_for(points.device, training=False).items()
        }
        yield f"size {size}, stride 2, with its map", calls


def backbone_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    for title, prepare in (("inference", inference), ("training step", training_step)):
        calls = {
            name: prepare(
                backbone(spconv), fresh_inputs(spconv, points, grid, POINT_FEATURES), points.device
            )
            for name, spconv in libraries_for(points.device, prepare is training_step).items()
        }
        yield f"backbone {title}", calls


if __name__ == "__main__":
    main(__doc__, layer_lines, backbone_lines)
