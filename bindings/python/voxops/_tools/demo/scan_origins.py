"""Brings georeferenced scans to the origin, where float32 is fine enough for them."""

from collections.abc import Sequence

import numpy as np

from voxops._tools.demo.scan_columns import finite_points
from voxops._tools.demo.street import Scan

# Scans that lie within this many metres of the origin stay where they are.
_NEAR = 100.0
# Scans move by whole steps, so that round voxel sizes cut them in the same places as before.
_STEP = 10.0
_HEIGHT_STEP = 1.0


def local_origins(scans: Sequence[Scan]) -> Scan:
    """float64 [scans, 3]: what to subtract from the positions of each scan.

    Scans of one place share an origin, which keeps their heights comparable. Tiles that lie apart
    each get their own, in their middle and on their ground.
    """
    anchors = np.array([_middle_of_the_ground(scan[:, :3]) for scan in scans])
    if np.abs(anchors).max() <= _NEAR:
        return np.zeros_like(anchors)
    if np.ptp(anchors, axis=0).max() <= _NEAR:
        shared = np.round(np.median(anchors, axis=0) / _STEP) * _STEP
        return np.tile(shared, (len(scans), 1))
    steps = np.array([_STEP, _STEP, _HEIGHT_STEP])
    return np.asarray(np.round(anchors / steps) * steps)


def moved(scan: Scan, origin: Scan) -> Scan:
    """A copy of the scan, in its own dtype, whose positions are measured from `origin`."""
    result = scan.copy()
    result[:, :3] -= origin
    return result


def _middle_of_the_ground(xyz: Scan) -> list[float]:
    """Percentiles place it, so that stray points do not."""
    x, y, z = finite_points(xyz).T
    return [float(np.median(x)), float(np.median(y)), float(np.percentile(z, 10))]
