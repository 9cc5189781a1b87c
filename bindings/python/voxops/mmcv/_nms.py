from typing import Any

import torch
from torch import Tensor

import voxops
from voxops._runtime.arguments import Array, as_tensor, like, widened
from voxops.mmcv._box_layouts import checked, footprints, from_corners, rectangles


def _detections(boxes: Tensor, scores: Tensor, keep: Tensor) -> Tensor:
    return torch.cat([boxes, scores[:, None]], 1).index_select(0, keep)


def _keep_upright(
    boxes: Tensor,
    scores: Tensor,
    classes: Tensor | None,
    /,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> Tensor:
    checked("boxes", boxes, 4)
    if offset not in (0, 1):
        raise ValueError(f"offset must be 0 or 1, got {offset!r}")
    if offset:
        boxes = torch.cat([boxes[:, :2], widened(boxes[:, 2:]) + 1], 1)
    return voxops.nms(
        boxes,
        scores,
        iou_threshold,
        classes=classes,
        score_threshold=score_threshold if score_threshold > 0 else None,
        max_count=max_num if max_num > 0 else None,
    )


def _keep_rotated(
    boxes: Tensor,
    scores: Tensor,
    classes: Tensor | None,
    /,
    iou_threshold: float,
    clockwise: bool = True,
) -> Tensor:
    return voxops.nms(rectangles("boxes", boxes, clockwise), scores, iou_threshold, classes=classes)


def nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float | None = None,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
    *,
    iou_thr: float | None = None,
) -> tuple[Any, Any]:
    """NMS of rectangles (x1, y1, x2, y2). Returns the kept ones with their scores, and their rows.

    `offset` is added to every width and height. `score_threshold` and `max_num` count only if they
    are positive. `iou_thr` is an older name of `iou_threshold`. NumPy arrays give NumPy arrays.
    """
    thresholds = [value for value in (iou_threshold, iou_thr) if value is not None]
    if len(thresholds) != 1:
        raise TypeError("nms needs exactly one of iou_threshold and iou_thr")
    rows, values = as_tensor("boxes", boxes), as_tensor("scores", scores)
    keep = _keep_upright(rows, values, None, thresholds[0], offset, score_threshold, max_num)
    return like(boxes, _detections(rows, values, keep)), like(boxes, keep)


def nms_rotated(
    dets: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    clockwise: bool = True,
) -> tuple[Tensor, Tensor | None]:
    """NMS of rectangles [N, 5]. Returns the kept ones with their scores, and their rows.

    As in mmcv, `labels` has no effect, and no boxes give (dets, None).
    """
    if dets.shape[0] == 0:
        return dets, None
    keep = voxops.nms(rectangles("dets", dets, clockwise), scores, iou_threshold)
    return _detections(dets, scores, keep), keep


def nms3d(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The kept rows of boxes [N, 7], by the IoU of their footprints."""
    return voxops.nms(footprints("boxes", boxes), scores, iou_threshold)


def nms3d_normal(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """`nms3d`, as if every yaw were 0."""
    unturned = torch.nn.functional.pad(footprints("boxes", boxes)[:, :4], (0, 1))
    return voxops.nms(unturned, scores, iou_threshold)


def nms_bev(
    boxes: Tensor,
    scores: Tensor,
    thresh: float,
    pre_max_size: int | None = None,
    post_max_size: int | None = None,
) -> Tensor:
    """The kept rows of rectangles (x1, y1, x2, y2, yaw).

    Only the best `pre_max_size` take part, and at most `post_max_size` are kept.
    """
    rows = from_corners("boxes", boxes)
    if pre_max_size is None:
        return voxops.nms(rows, scores, thresh, max_count=post_max_size)
    if scores.shape != rows.shape[:1]:
        raise ValueError(f"scores must have shape {list(rows.shape[:1])}, got {list(scores.shape)}")
    best = scores.argsort(descending=True, stable=True)[:pre_max_size]
    return best[voxops.nms(rows[best], scores[best], thresh, max_count=post_max_size)]


def nms_normal_bev(boxes: Tensor, scores: Tensor, thresh: float) -> Tensor:
    """`nms_bev`, as if every yaw were 0."""
    return voxops.nms(checked("boxes", boxes, 5)[:, :4], scores, thresh)


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    nms_cfg: dict[str, Any] | None,
    class_agnostic: bool = False,
) -> tuple[Tensor, Tensor]:
    """NMS within each class of `idxs`. Returns the kept boxes with their scores, and their rows.

    `nms_cfg` holds the `type`, which is 'nms' (the default) or 'nms_rotated', and that function's
    arguments. Its `class_agnostic` overrides the parameter, and `split_thr` is not needed. With
    None, the boxes are only sorted.
    """
    if nms_cfg is None:
        keep = scores.argsort(descending=True, stable=True)
        return _detections(boxes, scores, keep), keep
    options = {"iou_threshold" if key == "iou_thr" else key: nms_cfg[key] for key in nms_cfg}
    options.pop("split_thr", None)
    kind, max_num = options.pop("type", "nms"), options.pop("max_num", -1)
    classes = None if options.pop("class_agnostic", class_agnostic) else idxs.long()
    if kind in ("nms", nms):
        keep = _keep_upright(boxes, scores, classes, max_num=max_num, **options)
    elif kind in ("nms_rotated", nms_rotated):
        keep = _keep_rotated(boxes, scores, classes, **options)[: max_num if max_num > 0 else None]
    else:
        raise NotImplementedError(f"nms_cfg's type must be 'nms' or 'nms_rotated', got {kind!r}")
    return _detections(boxes, scores, keep), keep
