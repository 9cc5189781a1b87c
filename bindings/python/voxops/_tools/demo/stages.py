"""The demo's pipeline: each operator in turn, counted and timed."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

import voxops
from voxops._tools.cli import UsageError
from voxops._tools.demo.scan_columns import finite_points
from voxops._tools.demo.street import Scan
from voxops._tools.demo.unet import UNet

_Result = TypeVar("_Result")
_MAX_POINTS = 10
_PICKS = 256
_NEIGHBORS = 32


class Grid(NamedTuple):
    voxel_size: float
    point_range: list[float]
    cells: tuple[int, ...]
    """Along x, y and z."""


def fit_grid(scan: Scan, voxel_size: float | None) -> Grid:
    """A grid around the finite points. By default, 100 to 250 cells span most of them."""
    xyz = finite_points(scan[:, :3]).astype(np.float64)
    if voxel_size is None:
        extent = float(np.ptp(np.percentile(xyz, [2, 98], axis=0), axis=0).max()) or 1.0
        decade = 10 ** np.floor(np.log10(extent / 250))
        voxel_size = float(min(s * decade for s in (1, 2, 5, 10) if s * decade >= extent / 250))
    if not 0 < voxel_size < np.inf:
        raise UsageError(f"--voxel-size must be positive, got {voxel_size}")
    low = (np.floor(xyz.min(axis=0) / voxel_size) - 1) * voxel_size
    high = (np.ceil(xyz.max(axis=0) / voxel_size) + 1) * voxel_size
    point_range = [*low.tolist(), *high.tolist()]
    try:
        shape = voxops.nn.DynamicVoxelization(voxel_size, point_range).grid_shape
    except RuntimeError as error:
        raise UsageError(f"no grid fits this scan; try another --voxel-size ({error})") from error
    return Grid(voxel_size, point_range, shape[::-1])


def describe_backend(device: torch.device) -> str:
    if device.type == "cpu":
        return f"cpu ({torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()})"
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    return f"{device.type} ({device})"


def median_ms(call: Callable[[], object], device: torch.device, repeat: int) -> float:
    """The median wall clock of a call that is waited for."""
    times = []
    wait = torch.get_device_module(device).synchronize
    for _ in range(repeat):
        wait(device)
        start = time.perf_counter()
        call()
        wait(device)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def run_all(points: Tensor, grid: Grid) -> Scan:
    """Print a line per stage, and return the centres of the occupied voxels as x, y, z."""

    def stage(
        name: str, call: Callable[[], _Result], counts: Callable[[_Result], str], repeat: int = 9
    ) -> _Result:
        result = call()
        print(f"{name:18} {median_ms(call, points.device, repeat):8.3f} ms   {counts(result)}")
        return result

    size, bounds = grid.voxel_size, grid.point_range
    cells = stage(
        "dynamic_voxelize",
        lambda: voxops.dynamic_voxelize(points, size, bounds),
        lambda cells: f"{int((cells[:, 0] >= 0).sum()):,} points on the grid",
    )
    placed = points[cells[:, 0] >= 0, :3] - points.new_tensor(bounds[:3])
    stage(
        "quantize",
        lambda: voxops.quantize(placed, size),
        lambda voxels: f"{len(voxels.coords):,} voxels",
    )
    stage(
        "hard_voxelize",
        lambda: voxops.hard_voxelize(points, size, bounds, _MAX_POINTS),
        lambda voxels: (
            f"{len(voxels.coords):,} voxels keep {int(voxels.counts.sum()):,} points, "
            f"at most {_MAX_POINTS} each"
        ),
    )
    means = stage(
        "dynamic_scatter",
        lambda: voxops.dynamic_scatter(points, cells, "mean"),
        lambda means: f"{len(means.coords):,} means of {means.features.shape[1]} channels",
    )
    stage(
        "  grouping reused",
        lambda: voxops.dynamic_scatter(points, means.grouping, "max"),
        lambda maxima: f"{len(maxima.coords):,} maxima",
    )
    centres = means.features[:, :3].contiguous()
    picks = stage(
        "farthest_points",
        lambda: voxops.farthest_points(centres, min(_PICKS, len(centres))),
        lambda picks: f"{len(picks):,} of the means, spread evenly",
        repeat=3,
    )
    queries, radius = centres[picks], 4 * size
    stage(
        "ball_query",
        lambda: voxops.ball_query(centres, queries, radius, _NEIGHBORS),
        lambda rows: (
            f"{int((rows >= 0).sum()):,} neighbours within {radius:g} of those, "
            f"at most {_NEIGHBORS} each"
        ),
        repeat=3,
    )
    coords = torch.nn.functional.pad(means.coords, (1, 0))
    fine = stage(
        "SparseTensor",
        lambda: voxops.SparseTensor(means.features, coords),
        lambda x: f"{len(x):,} voxels",
    )
    coarse = stage(
        "pool",
        lambda: voxops.pool(fine, 2, 2, "mean"),
        lambda x: f"{len(x):,} cells of 2 x 2 x 2, on cached maps",
    )
    stage(
        "pool_transpose",
        lambda: voxops.pool_transpose(coarse, 2, 2),
        lambda x: f"{len(x):,} voxels again",
    )
    network = (
        UNet(fine.shape[1], 20, unit=8).to(points.device, points.dtype).requires_grad_(False).eval()
    )
    stage(
        "U-Net",
        lambda: network(voxops.SparseTensor(means.features, coords)),
        lambda scores: f"{len(scores):,} voxels scored by an untrained network, maps included",
        repeat=3,
    )
    return np.asarray((means.coords.cpu().numpy()[:, ::-1] + 0.5) * size + bounds[:3])
