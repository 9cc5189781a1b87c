"""LAS files and their compressed form, LAZ, read by laspy."""

from pathlib import Path

import numpy as np

from voxops._tools.cli import import_extra
from voxops._tools.demo.scan_columns import AXES, Arrays
from voxops._tools.demo.scan_formats import check_count, parsing

_BRIGHTNESSES = ("intensity", "red", "green", "blue")
_FULL_BRIGHTNESS = np.float32(65535)


def read(path: Path) -> Arrays:
    """Scaled positions, intensity and colours from 0 to 1, extra dimensions and classification.

    The other dimensions, such as the time and the scan angle, describe the flight, not the scene.
    """
    laspy = import_extra("laspy")
    if path.suffix.lower() == ".laz":
        import_extra("lazrs")
    with parsing("a LAS or LAZ file"):
        las = laspy.read(path)
    check_count(len(las.points), las.header.point_count)
    present = set(las.point_format.dimension_names)
    arrays = {name: np.asarray(las[name]) for name in AXES}
    arrays |= {name: las[name] / _FULL_BRIGHTNESS for name in _BRIGHTNESSES if name in present}
    others = (*las.point_format.extra_dimension_names, "classification")
    return arrays | {name: np.asarray(las[name]) for name in others}
