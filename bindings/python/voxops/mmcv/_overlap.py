from torch import Tensor

import voxops
from voxops.mmcv._box_layouts import checked, footprints, from_corners, rectangles


def box_iou_rotated(
    bboxes1: Tensor,
    bboxes2: Tensor,
    mode: str = "iou",
    aligned: bool = False,
    clockwise: bool = True,
) -> Tensor:
    """`voxops.box_overlap` of rectangles [N, 5] and [M, 5], with no gradient."""
    first = rectangles("bboxes1", bboxes1, clockwise)
    second = rectangles("bboxes2", bboxes2, clockwise)
    return voxops.box_overlap(first, second, mode, aligned=aligned)


def boxes_overlap_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """[N, M]: the ground area that boxes [N, 7] and [M, 7] share."""
    first, second = footprints("boxes_a", boxes_a), footprints("boxes_b", boxes_b)
    return voxops.box_overlap(first, second, "intersection")


def boxes_iou3d(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """[N, M]: the IoU of boxes [N, 7] and [M, 7], whose z is the centre."""
    first, second = checked("boxes_a", boxes_a, 7), checked("boxes_b", boxes_b, 7)
    return voxops.box_overlap(first.detach(), second.detach())


def boxes_iou_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """[N, M]: the IoU of rectangles (x1, y1, x2, y2, yaw)."""
    first, second = from_corners("boxes_a", boxes_a), from_corners("boxes_b", boxes_b)
    return voxops.box_overlap(first, second).to(boxes_a.dtype)


def diff_iou_rotated_2d(box1: Tensor, box2: Tensor) -> Tensor:
    """[B, N]: the IoU of rectangles [B, N, 5], pair by pair. Gradients reach both."""
    first, second = checked("box1", box1, 5, dims=3), checked("box2", box2, 5, dims=3)
    return voxops.box_overlap(first, second, aligned=True)


def diff_iou_rotated_3d(box3d1: Tensor, box3d2: Tensor) -> Tensor:
    """[B, N]: the IoU of boxes [B, N, 7], pair by pair. Gradients reach both."""
    first, second = checked("box3d1", box3d1, 7, dims=3), checked("box3d2", box3d2, 7, dims=3)
    return voxops.box_overlap(first, second, aligned=True)
