"""Time the operators beside plain PyTorch, and beside each peer that is installed."""

import argparse
import importlib
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

import plain
import voxops
import voxops.minkowski
from voxops._cli import UsageError, open_device
from voxops._cli.demo import add_scan_arguments
from voxops._demo.scan_files import load_scan
from voxops._demo.stages import Grid, describe_backend, fit_grid, median_ms

Call = Callable[[], object]
Line = tuple[str, dict[str, Call]]
MAX_POINTS = 5


def installed(module: str) -> ModuleType | None:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def with_backward(forward: Callable[[], Tensor], leaf: Tensor) -> Call:
    def call() -> object:
        out = forward()
        return torch.autograd.grad(out, leaf, out.detach())

    return call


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
    if mmcv := installed("mmcv.ops"):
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
    if (mmcv := installed("mmcv.ops")) and points.is_cuda:
        scatters["mmcv"] = lambda x, reduce: mmcv.dynamic_scatter(x, cells, reduce)[0]
    means = {name: partial(scatter, narrow, "mean") for name, scatter in scatters.items()}
    yield "scatter mean, 4 channels", dict(means)
    maxima = {name: partial(scatter, wide, "max") for name, scatter in scatters.items()}
    yield "scatter max, 64, with backward", {n: with_backward(f, wide) for n, f in maxima.items()}


def sparse_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    cells = voxops.quantize(points[:, :3], grid.voxel_size).coords
    coords = torch.nn.functional.pad(cells, (1, 0))
    features = torch.randn(len(coords), 64, device=points.device)
    cube = voxops.KernelRegion.cube(3)

    def kernel_map() -> Tensor:
        manager = voxops.CoordinateManager(3)
        key, _ = manager.insert_and_map(coords)
        return manager.neighbors(key, key, cube)

    yield (
        "hashing and 3x3x3 kernel map",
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


def time_calls(calls: dict[str, Call], device: torch.device, rounds: int) -> dict[str, float]:
    """On the CPU the calls alternate, so that drift hits them alike and each runs between torch
    operators. On a GPU each runs in a row of its own, as a layer in a loop would."""
    for call in calls.values():
        warm_at = time.perf_counter() + 0.2
        while time.perf_counter() < warm_at:
            median_ms(call, device, 1)
    if device.type != "cpu":
        return {name: median_ms(call, device, rounds) for name, call in calls.items()}
    times = [[median_ms(call, device, 1) for call in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, np.median(times, axis=0).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_scan_arguments(parser)
    parser.set_defaults(voxel_size=0.1)
    parser.add_argument("--copies", type=int, default=1, help="stack the scan, for a larger input")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    device = open_device(arguments.device)

    scan = load_scan(arguments.file, arguments.columns)
    scan = scan[np.isfinite(scan[:, :3]).all(axis=1)].astype(np.float32)
    lift = np.eye(scan.shape[1], dtype=np.float32)[2] * (np.ptp(scan[:, 2]) + 1)
    scan = np.concatenate([scan + copy * lift for copy in range(arguments.copies)])
    grid, points = fit_grid(scan, arguments.voxel_size), torch.from_numpy(scan).to(device)
    voxels = len(voxops.quantize(points[:, :3], grid.voxel_size).coords)
    print(f"{len(scan):,} points in {voxels:,} voxels; {describe_backend(device)}; times in ms")
    for lines in (quantize_lines, voxelize_lines, scatter_lines, sparse_lines):
        for name, calls in lines(points, grid):
            times = time_calls(calls, device, arguments.rounds)
            ours = times.pop("voxops")
            others = "".join(
                f"   {peer} {ms:8.3f} ({ms / ours:.1f}x)" for peer, ms in times.items()
            )
            print(f"{name:31} voxops {ours:8.3f}{others}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except UsageError as error:
        sys.exit(str(error))
