"""Draws a scan's points beside its voxels, seen from above and coloured by height."""

from pathlib import Path

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from voxops._tools.demo.scan_columns import finite_points
from voxops._tools.demo.street import Scan

_BACKGROUND = "#11141c"
_INK = "#d5d9e3"


def _lowest_first(xyz: Scan) -> Scan:
    return xyz[xyz[:, 2].argsort(kind="stable")]


def draw(scan: Scan, centres: Scan, voxel_size: float, name: str, path: Path) -> None:
    points = _lowest_first(finite_points(scan[:, :3]))
    highest_first = _lowest_first(centres)[::-1]
    tops = highest_first[np.unique(highest_first[:, :2], axis=0, return_index=True)[1]]
    low, high = np.percentile(points, [0.5, 99.5], axis=0)
    margin = 0.06 * (high - low)[:2].max() + voxel_size
    width, height = (high - low)[:2] + 2 * margin
    heights = Normalize(low[2] - 0.15 * (high[2] - low[2]), high[2])

    size = (14, float(np.clip(6.2 * height / width, 2.5, 9)) + 1.1)
    figure = Figure(figsize=size, facecolor=_BACKGROUND, layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    dot = float(np.clip(1e5 / len(points), 0.5, 12))
    left.scatter(*points[:, :2].T, c=points[:, 2], s=dot, linewidths=0, cmap="turbo", norm=heights)
    corners = voxel_size / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    squares = PolyCollection(
        list(tops[:, None, :2] + corners),
        array=tops[:, 2],
        linewidths=0,
        cmap="turbo",
        norm=heights,
    )
    right.add_collection(squares)

    titles = f"{name}: {len(points):,} points", f"{len(centres):,} voxels of size {voxel_size:g}"
    for axes, title in zip((left, right), titles, strict=True):
        axes.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))
        axes.set(aspect="equal", facecolor=_BACKGROUND)
        axes.set_title(title, color=_INK, parse_math=False)
        axes.set_xlabel("x", color=_INK)
        axes.tick_params(colors=_INK)
        axes.spines[:].set_color("#39404f")
    left.set_ylabel("y", color=_INK)
    bar = figure.colorbar(squares, ax=right, shrink=0.8)
    bar.set_label("z", color=_INK)
    bar.ax.tick_params(colors=_INK)
    figure.savefig(path, dpi=110)
