"""`iou3d_nms_cuda`: overlap and NMS of the footprints of boxes [N, 7]."""

import torch
from torch import Tensor

import voxops
from voxops.mmcv._box_layouts import footprints


def _overlap(first: Tensor, second: Tensor, mode: str, aligned: bool = False) -> Tensor:
    first, second = footprints("boxes_a", first), footprints("boxes_b", second)
    return voxops.box_overlap(first, second, mode, aligned=aligned)


def boxes_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    """Fill `out` [N, M] with the ground area that each pair shares."""
    out.copy_(_overlap(boxes_a, boxes_b, "intersection"))


def boxes_iou_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    """Fill `out` [N, M] with the IoU of each pair's footprints."""
    out.copy_(_overlap(boxes_a, boxes_b, "iou"))


def boxes_aligned_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    """Fill `out` [N, 1] with the ground area that the boxes of each row share."""
    out.copy_(_overlap(boxes_a, boxes_b, "intersection", aligned=True).view_as(out))


def boxes_aligned_iou_bev_cpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    """Fill `out` [N, 1] with the IoU of the footprints of each row."""
    out.copy_(_overlap(boxes_a, boxes_b, "iou", aligned=True).view_as(out))


boxes_iou_bev_cpu = boxes_iou_bev_gpu
paired_boxes_overlap_bev_gpu = boxes_aligned_overlap_bev_gpu


def _keep_in_order(rectangles: Tensor, keep: Tensor, threshold: float) -> int:
    # Among equal scores the lowest row comes first, which is the order that the caller sorted.
    scores = rectangles.new_zeros(len(rectangles))
    # The padded form lets the copy to the host be the only wait for the device.
    keep.copy_(voxops.nms_padded(rectangles, scores, threshold, max_count=len(rectangles)))
    return int((keep >= 0).sum())


def nms_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """NMS of boxes that are sorted by falling score. Returns how many are kept, and writes their
    rows to the front of `keep`, which is int64 [N] on the CPU."""
    return _keep_in_order(footprints("boxes", boxes), keep, threshold)


def nms_normal_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """`nms_gpu` with every yaw taken as 0."""
    centre, size, _ = footprints("boxes", boxes).split(2, 1)
    return _keep_in_order(torch.cat([centre - size / 2, centre + size / 2], 1), keep, threshold)
