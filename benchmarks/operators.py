"""Time the operators beside plain PyTorch, and beside each peer that is installed."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType

import torch
from torch import Tensor

import plain
import voxops
import voxops.minkowski
from timing import Call, Line, installed, main, voxel_coordinates, with_backward
from voxops._tools.demo.stages import Grid

MAX_POINTS = 5


def compiled_mmcv() -> ModuleType | None:
    """`mmcv.ops`, unless it is that of mmcv-lite, which the import hook fills with voxops."""
    return installed("mmcv._ext") and installed("mmcv.ops")


def quantize_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    xyz, size = points[:, :3].contiguous(), grid.voxel_size
    rows = torch.nn.functional.pad((xyz / size).floor().int(), (1, 0))
    unique: dict[str, Call] = {
        "voxops": lambda: voxops.unique_rows(rows),
        "plain": lambda: plain.unique_rows(rows),
    }
    quantize: dict[str, Call] = {
        "voxops": lambda: voxops.quantize(xyz, size),
        "plain": lambda: plain.quantize(xyz, size),
    }
    if me := installed("MinkowskiEngine"):
        options = {"return_index": True, "return_inverse": True, "device": xyz.device.type}
        unique["MinkowskiEngine"] = lambda: me.utils.unique_coordinate_map(rows)
        quantize["MinkowskiEngine"] = lambda: me.utils.sparse_quantize(
            xyz, quantization_size=size, **options
        )
    yield "unique_rows", unique
    yield "quantize", quantize


def voxelize_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    size, bounds = grid.voxel_size, grid.point_range
    dynamic: dict[str, Call] = {
        "voxops": lambda: voxops.dynamic_voxelize(points, size, bounds),
        "plain": lambda: plain.dynamic_voxelize(points, size, bounds),
    }
    hard: dict[str, Call] = {
        "voxops": lambda: voxops.hard_voxelize(points, size, bounds, MAX_POINTS),
        "plain": lambda: plain.hard_voxelize(points, size, bounds, MAX_POINTS),
    }
    if mmcv := compiled_mmcv():
        dynamic["mmcv"] = lambda: mmcv.voxelization(points, [size] * 3, bounds, -1, -1)
        hard["mmcv"] = lambda: mmcv.voxelization(
            points, [size] * 3, bounds, MAX_POINTS, len(points)
        )
    yield "dynamic_voxelize", dynamic
    yield f"hard_voxelize, {MAX_POINTS} points", hard


def scatter_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    cells = voxops.dynamic_voxelize(points, grid.voxel_size, grid.point_range)
    narrow = torch.randn(len(points), 4, device=points.device)
    wide = torch.randn(len(points), 64, device=points.device, requires_grad=True)
    scatters: dict[str, Callable[[Tensor, str], Tensor]] = {
        "voxops": lambda x, reduce: voxops.dynamic_scatter(x, cells, reduce).features,
        "plain": lambda x, reduce: plain.dynamic_scatter(x, cells, reduce),
    }
    if (mmcv := compiled_mmcv()) and points.is_cuda:
        scatters["mmcv"] = lambda x, reduce: mmcv.dynamic_scatter(x, cells, reduce)[0]
    means = {name: partial(scatter, narrow, "mean") for name, scatter in scatters.items()}
    yield "scatter mean, 4 channels", dict(means)
    maxima = {name: partial(scatter, wide, "max") for name, scatter in scatters.items()}
    yield "scatter max, 64, with backward", {n: with_backward(f, wide) for n, f in maxima.items()}


def sparse_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    coords = voxel_coordinates(points, grid)
    features = torch.randn(len(coords), 64, device=points.device)
    cube = voxops.KernelRegion.cube(3)

    def kernel_map() -> Tensor:
        manager = voxops.CoordinateManager(3)
        key, _ = manager.insert_and_map(coords)
        return manager.neighbors(key, key, cube)

    yield (
        "hashing and neighbour table",
        {"voxops": kernel_map, "plain": lambda: plain.kernel_map(coords)},
    )

    parents, counts = plain.parents(coords)
    means = plain.pool(features, parents, counts)

    def plain_from_coordinates() -> Tensor:
        parents, counts = plain.parents(coords)
        return plain.pool(features, parents, counts).index_select(0, parents)

    down: dict[str, Call] = {"plain": lambda: plain.pool(features, parents, counts)}
    up: dict[str, Call] = {"plain": lambda: means.index_select(0, parents)}
    both: dict[str, Call] = {"plain": plain_from_coordinates}
    window: dict[str, Call] = {}
    for name, me in (
        ("voxops", voxops.minkowski),
        ("MinkowskiEngine", installed("MinkowskiEngine")),
    ):
        if me is not None:
            down[name], up[name], both[name], window[name] = pooling_calls(me, features, coords)
    yield "mean pooling 2x2x2, 64", down
    yield "transposed pooling 2x2x2, 64", up
    yield "both, from coordinates", both
    yield "max pooling 3x3x3, 64", window


def pooling_calls(me: ModuleType, features: Tensor, coords: Tensor) -> tuple[Call, ...]:
    down = me.MinkowskiAvgPooling(2, 2, dimension=3)
    up = me.MinkowskiPoolingTranspose(2, 2, dimension=3)
    window = me.MinkowskiMaxPooling(3, 1, dimension=3)
    fine = me.SparseTensor(features, coords)
    coarse = down(fine)
    return (
        lambda: down(fine),
        lambda: up(coarse),
        lambda: up(down(me.SparseTensor(features, coords))),
        lambda: window(fine),
    )


if __name__ == "__main__":
    main(__doc__, quantize_lines, voxelize_lines, scatter_lines, sparse_lines)
