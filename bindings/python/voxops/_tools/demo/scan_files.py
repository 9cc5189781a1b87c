"""The one reader of users' scans, for the demo, the benchmarks and the examples."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from voxops._tools.cli import UsageError
from voxops._tools.demo.scan_columns import Arrays, Columns, arrange, finite_points, positions
from voxops._tools.demo.scan_formats import arrays, delimited, las, pcd, ply, raw
from voxops._tools.demo.street import Scan, generate_street

_READERS: dict[str, Callable[[Path], Arrays]] = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".bin": raw.read,
    ".ply": ply.read,
    ".pcd": pcd.read,
    ".las": las.read,
    ".laz": las.read,
    ".xyz": delimited.read,
    ".csv": delimited.read,
}
SUFFIXES = tuple(_READERS)
# In metres, a step between stored positions that is coarser than a LiDAR's noise.
_COARSE_STEP = 0.03


def load_scan(path: Path | None, columns: int | None = None) -> Scan:
    """[N, C] with x, y and z first: the file's points, or a generated street.

    The result is float64 unless float32 holds every value of the type that stores the positions.
    """
    if path is None:
        _refuse_columns(columns)
        return generate_street()
    table = read_columns(path, columns)
    return np.stack(list(table.values()), axis=1, dtype=table["x"].dtype)


def read_columns(path: Path, columns: int | None = None) -> Columns:
    """The file's columns by name. `columns` is the number of values per point in a .bin file.

    A file that is damaged or ambiguous raises a UsageError that names the file and the cause.
    """
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise UsageError(f"{path}: only {', '.join(SUFFIXES)} files can be read")
    read = _READERS[suffix]
    if suffix == ".bin":
        read = functools.partial(raw.read, columns=columns)
    else:
        _refuse_columns(columns)
    try:
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        table = arrange(read(path))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    _warn_of_coarse_positions(path, positions(table))
    return table


def _refuse_columns(columns: int | None) -> None:
    if columns is not None:
        raise UsageError("--columns is for .bin files only")


def _warn_of_coarse_positions(path: Path, xyz: Scan) -> None:
    distance = np.median(np.abs(finite_points(xyz)), axis=0).max()
    if np.spacing(distance) > _COARSE_STEP:
        print(
            f"warning: {path} stores its positions as {xyz.dtype}, which has steps of "
            f"{np.spacing(distance):g} at {distance:,.0f}. Export it again as float64, or with "
            "its offset removed",
            file=sys.stderr,
        )
