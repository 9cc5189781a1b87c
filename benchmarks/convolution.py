"""Time convolution and a U-Net, beside spconv-triton if it is installed, or else plain PyTorch."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import plain
import voxops
from timing import Call, Line, installed, main, usual_dtype, voxel_coordinates, with_backward
from voxops._tools.demo.stages import Grid
from voxops._tools.demo.unet import UNet

Layer = tuple[Callable[[], Tensor], Tensor]
"""A forward pass, and its weight."""


def our_layer(features: Tensor, coords: Tensor, cached: bool) -> Layer:
    layer = voxops.nn.Convolution(features.shape[1], features.shape[1], 3).to(features)
    x = voxops.SparseTensor(features, coords)
    return lambda: layer(x if cached else voxops.SparseTensor(features, coords)).F, layer.kernel


def spconv_layer(spconv: Any, features: Tensor, coords: Tensor, cached: bool) -> Layer:
    width, indices = features.shape[1], (coords - coords.amin(0)).contiguous()
    shape = (indices[:, 1:].amax(0) + 1).tolist()
    layer = spconv.SubMConv3d(width, width, 3, padding=1, bias=False, indice_key="map")
    layer.to(features).train(features.requires_grad)
    fresh = functools.partial(spconv.SparseConvTensor, features, indices, shape, 1)
    x = layer(fresh()).replace_feature(features)
    return lambda: layer(x if cached else fresh()).features, layer.weight


def plain_layer(features: Tensor, coords: Tensor, cached: bool) -> Layer:
    weight = features.new_empty(27, features.shape[1], features.shape[1]).normal_(0, 0.02)
    known = plain.pairs(coords)
    return lambda: plain.convolve(
        features, weight, known if cached else plain.pairs(coords)
    ), weight.requires_grad_()


def sparse_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    coords, usual = voxel_coordinates(points, grid), usual_dtype(points.device)
    layers: dict[str, Callable[[Tensor, Tensor, bool], Layer]] = {"voxops": our_layer}
    if points.is_cuda and (spconv := installed("spconv_triton.pytorch")):
        layers["spconv-triton"] = functools.partial(spconv_layer, spconv)
    else:
        layers["plain"] = plain_layer
    widths = (32, 64, 128, 256) if points.is_cuda else (32, 128)
    cases = [(mode, width, usual) for mode in ("forward", "training") for width in widths]
    cases.append(("with its map", 32, usual))
    cases += [("forward", 128, torch.float32)] if usual != torch.float32 else []
    for mode, width, dtype in cases:
        features = torch.randn(len(coords), width, device=points.device, dtype=dtype)
        calls: dict[str, Call] = {}
        for name, make in layers.items():
            forward, weight = make(
                features.requires_grad_(mode == "training"), coords, mode != "with its map"
            )
            weight.requires_grad_(mode == "training")
            calls[name] = (
                with_backward(forward, features, weight) if mode == "training" else forward
            )
        yield f"{mode}, {width}, {str(dtype).removeprefix('torch.')}", calls


def masked_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    torch.backends.cudnn.allow_tf32 = False  # cuDNN uses TF32 by default, and voxops does not.
    blobs = torch.rand(1, 50, 84, generator=torch.Generator().manual_seed(0)).to(points.device)
    for dtype in dict.fromkeys((usual_dtype(points.device), torch.float32)):
        shapes = (1, 256, 200, 336), (256, 256, 3, 3), (256,)
        image, weight, bias = (
            torch.randn(shape, device=points.device, dtype=dtype) for shape in shapes
        )
        for share in (0.1, 1):
            mask = (blobs < share).repeat_interleave(4, 1).repeat_interleave(4, 2)
            calls: dict[str, Call] = {
                "voxops": functools.partial(voxops.masked_conv2d, image, mask, weight, bias, 1, 1),
                "dense conv2d": functools.partial(functional.conv2d, image, weight, bias, 1, 1),
            }
            yield f"masked {share:.0%}, {str(dtype).removeprefix('torch.')}", calls


def network_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    coords = voxel_coordinates(points, grid)
    features = torch.randn(len(coords), 4, device=points.device, dtype=usual_dtype(points.device))
    network = UNet(4, 20).to(features)

    @torch.no_grad()
    def infer(model: torch.nn.Module) -> object:
        return model(voxops.SparseTensor(features, coords))

    def train() -> None:
        network.zero_grad()
        network(voxops.SparseTensor(features, coords)).float().square().mean().backward()

    yield "U-Net inference", {"voxops": functools.partial(infer, network.eval())}
    yield (
        "U-Net inference, fused",
        {"voxops": functools.partial(infer, voxops.nn.fuse_for_inference(network))},
    )
    network.train()
    yield "U-Net training step", {"voxops": train}


if __name__ == "__main__":
    main(__doc__, sparse_lines, masked_lines, network_lines)
