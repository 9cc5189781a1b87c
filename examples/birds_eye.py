"""A picture of a sweep from above, with its true and its detected boxes."""

from pathlib import Path

import torch
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from torch import Tensor

from sweeps import RADIUS, Sweep

TRUE_COLOUR, DETECTED_COLOUR = "#8ecae6", "#d1360f"


def corners(boxes: Tensor) -> Tensor:
    """[K, 4, 2]: the x and y of each footprint's corners."""
    signs = torch.tensor([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    unturned = torch.view_as_complex(signs * boxes[:, None, 3:5] / 2)
    return boxes[:, None, :2] + torch.view_as_real(unturned * (1j * boxes[:, 6:]).exp())


def draw(sweep: Sweep, boxes: Tensor, scores: Tensor, path: Path) -> None:
    figure = Figure(figsize=(7.5, 7.5), layout="constrained")
    axes = figure.subplots()
    truth = PolyCollection(list(corners(sweep.cars).numpy()), color=TRUE_COLOUR, label="true car")
    axes.add_collection(truth)
    x, y, z, _ = sweep.points[sweep.points[:, 2].argsort()].T  # High points are drawn last.
    axes.scatter(x, y, c=z, s=1.5, linewidths=0, cmap="Greys", vmin=-2.2, vmax=-0.8)
    outlines = PolyCollection(list(corners(boxes).numpy()), label="detected, with its score")
    outlines.set(facecolor="none", edgecolor=DETECTED_COLOUR, linewidth=1.2)
    axes.add_collection(outlines)
    for box, score in zip(boxes.tolist(), scores.tolist(), strict=True):
        axes.text(box[0], box[1] + 2.5, f"{score:.2f}", size=8, ha="center", color=DETECTED_COLOUR)
    limits = (-RADIUS - 4, RADIUS + 4)
    axes.set(aspect="equal", xlim=limits, ylim=limits, xlabel="x (m)", ylabel="y (m)")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)
