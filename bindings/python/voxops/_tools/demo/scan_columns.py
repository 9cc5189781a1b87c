"""Finds the positions among the named arrays of a file, whatever its format."""

from collections.abc import Collection
from typing import Any

import numpy as np
import numpy.typing as npt

from voxops._tools.demo.street import Scan

Arrays = dict[str, npt.NDArray[Any]]
"""What a file holds, under the file's own names and in its order."""
Columns = dict[str, npt.NDArray[Any]]
"""Arrays [N] of numbers. "x", "y" and "z" come first, and are all float32 or all float64. The
others keep the file's order and types, so that a 32-bit label loses no bit."""

AXES = ("x", "y", "z")
_AXIS_NAMES = (
    AXES,
    ("easting", "northing", "elevation"),
    ("easting", "northing", "height"),
    ("points:0", "points:1", "points:2"),  # ParaView writes these.
)
_MATRIX_NAMES = ("points", "xyz", "coord", "coords", "pos", "positions", "vertices")
MOST_COLUMNS = 16
"""A table that is wider than this, and no longer, is taken to be transposed."""


def axis_names(names: Collection[str]) -> list[str]:
    """The names that stand for x, y and z, in any letter case. It is empty if one is missing."""
    if set(AXES) <= set(names):
        return list(AXES)
    for wanted in _AXIS_NAMES:
        matches = [[name for name in names if name.lower() == axis] for axis in wanted]
        if all(matches):
            found = [name for match in matches for name in match]
            if len(found) > len(AXES):
                raise ValueError(f"the positions are in doubt: it has {', '.join(found)}")
            return found
    return []


def arrange(arrays: Arrays) -> Columns:
    """The positions, and then every other array that has numbers for each point."""
    numbers = {name: array for name, array in arrays.items() if array.dtype.kind in "fiub"}
    if names := axis_names([name for name, array in numbers.items() if array.ndim == 1]):
        xyz, others = [numbers.pop(name) for name in names], {}
        if len({len(axis) for axis in xyz}) > 1:
            raise ValueError(f"x, y and z differ in length: {[len(axis) for axis in xyz]}")
    else:
        matrix = numbers.pop(_matrix_name(arrays))
        xyz = list(matrix.T[:3])
        others = {f"column {i + 1}": matrix[:, i] for i in range(3, matrix.shape[1])}

    is_narrow = all(np.can_cast(axis.dtype, np.float32) for axis in xyz)
    real = np.float32 if is_narrow else np.float64
    table = {name: axis.astype(real) for name, axis in zip(AXES, xyz, strict=True)} | others
    for name, array in numbers.items():
        if array.ndim in (1, 2) and len(array) == len(xyz[0]):
            table |= _split(f"{name} (other)" if name in table else name, array)
    if len(finite_points(positions(table))) == 0:
        raise ValueError("it holds no point with a finite position")
    return table


def positions(table: Columns) -> Scan:
    """[N, 3]: x, y and z."""
    return np.column_stack([table[axis] for axis in AXES])


def finite_points(scan: Scan) -> Scan:
    """The rows of a scan whose x, y and z are all finite."""
    return scan[np.isfinite(scan[:, :3]).all(axis=1)]


def _split(name: str, array: npt.NDArray[Any]) -> Columns:
    if array.ndim == 1 or array.shape[1] == 1:
        return {name: array.reshape(-1)}
    return {f"{name} {i + 1}": column for i, column in enumerate(array.T)}


def _matrix_name(arrays: Arrays) -> str:
    """The name of the one array that has a point in each row."""
    matrices = [
        name
        for name, array in arrays.items()
        if array.ndim == 2 and array.shape[1] >= 3 and array.dtype.kind in "fiu"
    ]
    matrices = [name for name in matrices if name.lower() in _MATRIX_NAMES] or matrices
    if not matrices:
        found = (f"{name} {a.dtype} {list(a.shape)}".strip() for name, a in arrays.items())
        raise ValueError(
            "expected the columns x, y and z, or [points, 3 or more] numbers, got "
            + (", ".join(found) or "nothing")
        )
    if len(matrices) > 1:
        raise ValueError(
            f"the positions are in doubt: they could be {' or '.join(matrices)}. "
            "Name only one of them points"
        )
    shape = arrays[matrices[0]].shape
    if shape[0] <= MOST_COLUMNS < shape[1]:
        raise ValueError(f"expected one point per row, got shape {list(shape)}; transpose it")
    return matrices[0]
