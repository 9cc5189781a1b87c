"""Run the operators on a scan, and draw its points and voxels from above."""

import argparse
from pathlib import Path

import torch

from voxops._runtime.backends import can_use_cuda
from voxops._tools.cli import UsageError, add_load_argument, import_extra, open_device
from voxops._tools.demo import stages
from voxops._tools.demo.scan_columns import finite_points
from voxops._tools.demo.scan_files import SUFFIXES, load_scan
from voxops._tools.demo.scan_origins import local_origins, moved


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan_arguments(parser)
    add_load_argument(parser)
    parser.add_argument("--out", type=Path, default=Path("demo.png"), metavar="PICTURE.png")


def add_scan_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, help=f"{', '.join(SUFFIXES)}; by default a generated street"
    )
    parser.add_argument("--columns", type=int, help="float32 values per point in a .bin file")
    best_device = "cuda" if can_use_cuda() else "cpu"
    parser.add_argument("--device", default=best_device, help="default: %(default)s")
    parser.add_argument("--voxel-size", type=float, help="by default, one that suits the scan")


def run(arguments: argparse.Namespace) -> int:
    import_extra("matplotlib")
    from voxops._tools.demo.picture import draw

    device = open_device(arguments.device, arguments.load)
    scan = load_scan(arguments.file, arguments.columns)
    name = arguments.file.name if arguments.file else "generated street"
    unplaced = len(scan) - len(finite_points(scan))
    note = f", {unplaced:,} of them not finite" if unplaced else ""
    print(f"scan     {name}: {len(scan):,} points of {scan.shape[1]} columns{note}")
    (origin,) = local_origins([scan])
    if origin.any():
        print(f"origin   {', '.join(str(int(value)) for value in origin)}")
    local = moved(scan, origin)
    grid = stages.fit_grid(local, arguments.voxel_size)
    print(f"grid     {' x '.join(map(str, grid.cells))} cells of {grid.voxel_size:g}")
    print(f"backend  {stages.describe_backend(device)}\n")

    centres = stages.run_all(torch.from_numpy(local).to(device), grid) + origin
    try:
        draw(scan, centres, grid.voxel_size, name, arguments.out)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot write --out {arguments.out}: {error}") from error
    print(f"\npicture  {arguments.out}")
    return 0
