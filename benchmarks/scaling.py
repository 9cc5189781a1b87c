"""Time the operators at several sizes and thread counts, in the scan's order or shuffled."""

import argparse
import statistics
import sys
import time

import numpy as np
import torch
from torch import Tensor

import voxops
from timing import Call, stacked, usual_dtype, voxel_coordinates
from voxops._tools.cli import UsageError, open_device
from voxops._tools.cli.demo import add_scan_arguments
from voxops._tools.demo.scan_files import load_scan
from voxops._tools.demo.stages import Grid, describe_backend, fit_grid


def calls_on(points: Tensor, grid: Grid) -> dict[str, Call]:
    size, bounds = grid.voxel_size, grid.point_range
    xyz, cells = points[:, :3].contiguous(), voxops.dynamic_voxelize(points, size, bounds)
    coords = voxel_coordinates(points, grid)
    dtype = usual_dtype(points.device)
    x = voxops.SparseTensor(torch.randn(len(coords), 32, device=points.device, dtype=dtype), coords)
    weight = torch.randn(27, 32, 32).to(x.F)
    return {
        "quantize": lambda: voxops.quantize(xyz, size),
        "voxelize": lambda: voxops.hard_voxelize(points, size, bounds, 5),
        "scatter": lambda: voxops.dynamic_scatter(points, cells),
        "pool": lambda: voxops.pool(x, 2, 2),
        "convolve": lambda: voxops.convolve(x, weight, 3),
        "with its map": lambda: voxops.convolve(voxops.SparseTensor(x.F, coords), weight, 3),
    }


def measure(call: Call, device: torch.device, between_torch: bool) -> str:
    """The median time in ms and, on a GPU, the most memory that the call adds, in MiB."""
    busy, wait = torch.ones(1 << 20), torch.get_device_module(device).synchronize
    times: list[float] = []
    warm_at = time.perf_counter() + 0.1
    while len(times) < 5:
        if between_torch:
            busy.add_(1)
        start = time.perf_counter()
        call()
        wait(device)
        if start > warm_at:
            times.append(time.perf_counter() - start)
    text = f"{1e3 * statistics.median(times):.3f}"
    if device.type != "cuda":
        return text
    torch.cuda.reset_peak_memory_stats()
    call()
    return f"{text} / {(torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()) >> 20}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_scan_arguments(parser)
    parser.set_defaults(voxel_size=0.1)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--threads", type=int, nargs="+", default=[torch.get_num_threads()])
    parser.add_argument("--shuffle", action="store_true")
    arguments = parser.parse_args()
    device = open_device(arguments.device)
    print(describe_backend(device), "in ms / MiB" if device.type == "cuda" else "in ms")
    for copies in arguments.copies:
        scan = stacked(load_scan(arguments.file, arguments.columns), copies)
        scan = np.random.default_rng(0).permutation(scan) if arguments.shuffle else scan
        calls = calls_on(torch.from_numpy(scan).to(device), fit_grid(scan, arguments.voxel_size))
        print(f"{len(scan):,} points".ljust(26), *(f"{name:>14}" for name in calls))
        for threads in arguments.threads:
            torch.set_num_threads(threads)
            for between in (False, True) if device.type == "cpu" and threads > 1 else (False,):
                label = f"{threads} threads" if device.type == "cpu" else ""
                label += ", between torch" if between else ""
                cells = (measure(call, device, between) for call in calls.values())
                print(label.ljust(26), *(f"{text:>14}" for text in cells), flush=True)


if __name__ == "__main__":
    try:
        main()
    except UsageError as error:
        sys.exit(str(error))
