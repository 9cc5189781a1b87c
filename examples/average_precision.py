"""Average precision of 3-D boxes, over several scenes."""

from collections.abc import Sequence

import torch
from torch import Tensor

import voxops

Detections = tuple[Tensor, Tensor]
"""One scene's boxes [M, 7] and their scores [M]."""


def find_hits(detections: Detections, truth: Tensor, least_iou: float) -> Tensor:
    """bool [M]: by falling score, each box claims the unclaimed true box that it fits best."""
    boxes, scores = detections
    ious = voxops.box_overlap(boxes, truth)
    hits = torch.zeros(len(boxes), dtype=torch.bool)
    for row in scores.argsort(descending=True, stable=True):
        if (ious[row] >= least_iou).any():
            hits[row] = True
            ious[:, ious[row].argmax()] = -1
    return hits


def average_precision(
    found: Sequence[Detections], truths: Sequence[Tensor], least_iou: float
) -> float:
    """The area under the curve of precision over recall, with all scenes' boxes in one ranking.

    The precision at each recall is the best one at that recall or a higher one.
    """
    hits = torch.cat([find_hits(*scene, least_iou) for scene in zip(found, truths, strict=True)])
    hits = hits[torch.cat([scores for _, scores in found]).argsort(descending=True, stable=True)]
    precision = hits.cumsum(0) / torch.arange(1, len(hits) + 1)
    envelope = precision.flip(0).cummax(0).values.flip(0)
    return float(envelope[hits].sum() / sum(len(truth) for truth in truths))
