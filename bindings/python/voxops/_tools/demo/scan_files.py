"""Reads a scan as an [N, C] array with x, y and z first."""

from pathlib import Path

import numpy as np

from voxops._tools.cli import UsageError, import_extra
from voxops._tools.demo.street import Scan, generate_street

_PLAUSIBLE_COLUMNS = range(3, 17)


def load_scan(path: Path | None, columns: int | None = None) -> Scan:
    """The file's points, or a generated street. float64 stays; anything else becomes float32."""
    suffix = path.suffix.lower() if path else ""
    if columns is not None and suffix != ".bin":
        raise UsageError("--columns is for .bin files only")
    if path is None:
        return generate_street()
    readers = {".npy": _read_npy, ".ply": _read_ply, ".bin": lambda p: _read_bin(p, columns)}
    try:
        if suffix not in readers:
            raise ValueError("only .npy, .bin and .ply files can be read")
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        return _checked(readers[suffix](path))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _checked(scan: Scan) -> Scan:
    if scan.ndim != 2 or scan.shape[1] < 3 or scan.dtype.kind not in "fiu":
        raise ValueError(
            f"expected [points, 3 or more] numbers, got {scan.dtype} {list(scan.shape)}"
        )
    if scan.shape[0] < 17 <= scan.shape[1]:
        raise ValueError(f"expected one point per row, got shape {list(scan.shape)}; transpose it")
    if not np.isfinite(scan[:, :3]).all(axis=1).any():
        raise ValueError("it holds no point with a finite position")
    return np.ascontiguousarray(scan, np.float64 if scan.dtype.itemsize >= 8 else np.float32)


def _read_npy(path: Path) -> Scan:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise ValueError(f"truncated, or not a NumPy array of numbers ({error})") from error


def _read_ply(path: Path) -> Scan:
    plyfile = import_extra("plyfile")
    try:
        ply = plyfile.PlyData.read(path)
    except (plyfile.PlyParseError, UnicodeDecodeError, OverflowError) as error:
        raise ValueError(f"truncated, or not a PLY file ({error})") from error
    vertices = ply["vertex"].data if "vertex" in ply else np.empty(0, [])
    scalars = [name for name in vertices.dtype.names or () if vertices.dtype[name].kind in "fiu"]
    if not {"x", "y", "z"} <= set(scalars):
        raise ValueError("it has no vertex element with the properties x, y and z")
    names = ["x", "y", "z", *(name for name in scalars if name not in ("x", "y", "z"))]
    real = np.result_type(np.float32, *(vertices.dtype[name] for name in names[:3]))
    return np.column_stack([vertices[name].astype(real) for name in names])


def _read_bin(path: Path, columns: int | None) -> Scan:
    if path.stat().st_size % 4:
        raise ValueError("truncated, or not raw float32: its size is no multiple of 4 bytes")
    values = np.fromfile(path, "<f4")
    fitting = [count for count in _PLAUSIBLE_COLUMNS if len(values) % count == 0]
    if columns is None:
        likely = _likely_columns(values)
        if fitting != [likely]:
            raise ValueError(
                f"the column count is in doubt: its {len(values):,} values would fit "
                f"{', '.join(map(str, fitting)) or 'no usual count of'} columns, and look most "
                f"like {likely}. Give it with --columns (KITTI has 4, nuScenes 5)"
            )
        columns = likely
    if columns < 3:
        raise ValueError(f"--columns must be at least 3, got {columns}")
    if len(values) % columns:
        raise ValueError(f"truncated, or not {columns} columns: it holds {len(values):,} values")
    return values.reshape(-1, columns)


def _likely_columns(values: Scan) -> int:
    """The shortest period that sets the columns apart about as well as any does."""
    ranks = values[:200_000].argsort().argsort()
    spread = {
        count: ranks[: len(ranks) // count * count].reshape(-1, count).mean(axis=0).var()
        for count in _PLAUSIBLE_COLUMNS
        if count <= len(ranks)
    }
    return min((c for c in spread if spread[c] >= 0.95 * max(spread.values())), default=3)
