"""What the benchmark scripts share: their input, their layers, their clock and their table."""

import argparse
import importlib
import sys
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import voxops
from chart import draw_chart
from voxops._tools.cli import UsageError, open_device
from voxops._tools.cli.demo import add_scan_arguments
from voxops._tools.demo.scan_columns import finite_points
from voxops._tools.demo.scan_files import load_scan
from voxops._tools.demo.scan_origins import local_origins, moved
from voxops._tools.demo.stages import Grid, describe_backend, fit_grid, median_ms
from voxops._tools.demo.street import Scan

Call = Callable[[], object]
Line = tuple[str, dict[str, Call]]
"""A line of the table: its title, and the call of "voxops" and of each peer."""
Lines = Callable[[Tensor, Grid], Iterator[Line]]
"""A section of the table, which is made from the scan's points and their grid."""


def installed(module: str) -> ModuleType | None:
    """A peer's module, or None if it is absent or the import hook would give voxops for it."""
    try:
        found = importlib.import_module(module)
    except ImportError:
        return None
    return None if found.__name__.partition(".")[0] == "voxops" else found


def usual_dtype(device: torch.device) -> torch.dtype:
    """The dtype in which networks are timed on this device."""
    return torch.float32 if device.type == "cpu" else torch.float16


def normalized(convolution: Any) -> list[nn.Module]:
    """A convolution in spconv's interface, and the batch norm and the ReLU that follow it."""
    return [convolution, nn.BatchNorm1d(convolution.out_channels), nn.ReLU()]


def with_backward(forward: Callable[[], Tensor], *leaves: Tensor) -> Call:
    def call() -> object:
        out = forward()
        return torch.autograd.grad(out, leaves, out.detach())

    return call


def stacked(scan: Scan, copies: int) -> Scan:
    """Copies of the finite points, one above another, in float32 and near the origin."""
    scan = finite_points(scan)
    scan = moved(scan, local_origins([scan])[0]).astype(np.float32)
    lift = np.eye(scan.shape[1], dtype=np.float32)[2] * (np.ptp(scan[:, 2]) + 1)
    return np.concatenate([scan + copy * lift for copy in range(copies)])


def voxel_coordinates(points: Tensor, grid: Grid) -> Tensor:
    return torch.nn.functional.pad(voxops.quantize(points[:, :3], grid.voxel_size).coords, (1, 0))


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


def _run(description: str, sections: tuple[Lines, ...]) -> None:
    parser = argparse.ArgumentParser(description=description)
    add_scan_arguments(parser)
    parser.set_defaults(voxel_size=0.1)
    parser.add_argument("--copies", type=int, default=1, help="stack the scan, for a larger input")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--chart", metavar="PICTURE.png", help="draw the lines that have a peer")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    device = open_device(arguments.device)

    scan = stacked(load_scan(arguments.file, arguments.columns), arguments.copies)
    grid, points = fit_grid(scan, arguments.voxel_size), torch.from_numpy(scan).to(device)
    voxels = len(voxops.quantize(points[:, :3], grid.voxel_size).coords)
    print(f"{len(scan):,} points in {voxels:,} voxels; {describe_backend(device)}; times in ms")
    table = {}
    for lines in sections:
        for name, calls in lines(points, grid):
            times = time_calls(calls, device, arguments.rounds)
            table[name] = dict(times)
            ours = times.pop("voxops")
            others = "".join(
                f"   {peer} {ms:8.3f} ({ms / ours:.1f}x)" for peer, ms in times.items()
            )
            print(f"{name:31} voxops {ours:8.3f}{others}", flush=True)
    if arguments.chart:
        draw_chart(table, f"{voxels:,} voxels, {describe_backend(device)}", arguments.chart)


def main(description: str, *sections: Lines) -> None:
    try:
        _run(description, sections)
    except UsageError as error:
        sys.exit(str(error))
