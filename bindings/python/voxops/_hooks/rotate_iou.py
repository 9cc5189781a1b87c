"""The rotated overlap of the KITTI metric, which mmdetection3d and OpenPCDet each carry."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import voxops


def _rectangles(boxes: NDArray[np.floating]) -> Tensor:
    """The metric's angle turns +y towards +x, and ours the other way."""
    rectangles = torch.from_numpy(np.array(boxes, np.float32))
    rectangles[..., 4:] *= -1
    return rectangles


def rotate_iou_gpu_eval(
    boxes: NDArray[np.floating],
    query_boxes: NDArray[np.floating],
    criterion: int = -1,
    device_id: int = 0,
) -> NDArray[np.float32]:
    """[N, K]: the overlap of rectangles [N, 5] and [K, 5], each (x, y, dx, dy, angle).

    Criterion -1 divides the shared area by the union's, 0 by the query box's, 1 by the box's, and
    any other by nothing. The arrays are on the host, so the work is done there.
    """
    if len(boxes) == 0 or len(query_boxes) == 0:
        return np.zeros((len(boxes), len(query_boxes)), np.float32)
    first, second = _rectangles(boxes), _rectangles(query_boxes)
    if criterion == 0:
        return voxops.box_overlap(second, first, "iof").T.contiguous().numpy()
    mode = {-1: "iou", 1: "iof"}.get(criterion, "intersection")
    return voxops.box_overlap(first, second, mode).numpy()
