"""The overlap of boxes, and non-maximum suppression."""

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import check_tensors
from voxops._runtime.fake import Tensors, data_dependent_size, empty
from voxops._runtime.native import ops


def box_overlap(
    first: Tensor, second: Tensor, mode: str = "iou", *, aligned: bool = False
) -> Tensor:
    """Measure how much rotated rectangles, or boxes, overlap.

    A box that is not finite, or has a size that is not positive, overlaps nothing.

    Args:
        first: Floating [N, 5] rectangles (x, y, dx, dy, yaw), or [N, 7] boxes (x, y, z, dx, dy, dz,
            yaw). The position is the centre, sizes are full lengths, and the yaw, in radians, turns
            +x towards +y.
        second: [M, 5] or [M, 7], like `first`.
        mode: "iou" divides the shared area or volume by the union's, "iof" divides it by the first
            box's, and "intersection" gives it as it is.
        aligned: Whether to compare each row only with the same row of the other. The two then have
            one shape, which may be [B, N, 5 or 7], and gradients reach both. Without it there is no
            gradient, and a backward pass raises.

    Returns:
        [N, M], or if aligned [N] or [B, N], in the promoted dtype of the two.

    Waits for the device:
        No.

    Examples:
        >>> square = torch.tensor([[0.0, 0, 2, 2, 0]])
        >>> voxops.box_overlap(square, torch.tensor([[1.0, 0, 2, 2, 0]]), "iof").tolist()
        [[0.5]]
    """
    check_tensors(first=first, second=second)
    operator = ops._aligned_overlap if aligned else ops._pairwise_overlap
    overlap: Tensor = operator.default(first, second, mode)
    return overlap


def _stacked(
    boxes: Tensor, scores: Tensor, classes: Tensor | None, offsets: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """The arguments of NMS, with a batch [B, N, ...] as stacked rows and their offsets."""
    check_tensors({"classes": classes, "offsets": offsets}, boxes=boxes, scores=scores)
    if boxes.dim() != 3:
        return boxes, scores, classes, offsets
    if offsets is not None:
        raise ValueError("offsets must be None if boxes is a batch [B, N, C]")
    batch, rows = boxes.shape[:2]
    for name, values in (("scores", scores), ("classes", classes)):
        if values is not None and values.shape != (batch, rows):
            raise ValueError(f"{name} must have shape {[batch, rows]}, got {list(values.shape)}")
    return (
        boxes.flatten(0, 1),
        scores.flatten(),
        None if classes is None else classes.flatten(),
        torch.arange(batch + 1, dtype=torch.int32, device=boxes.device) * rows,
    )


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    *,
    classes: Tensor | None = None,
    offsets: Tensor | None = None,
    score_threshold: float | None = None,
    max_count: int | None = None,
) -> Tensor:
    """Visit boxes by falling score, and keep those that no kept box overlaps too much.

    Args:
        boxes: Floating [N, 4] upright rectangles (x1, y1, x2, y2), or [N, 5] or [N, 7] as for
            `box_overlap`. With a leading axis B they are a batch. There may be 2^20 boxes in all.
        scores: [N] or [B, N]. Among equal scores the lowest row comes first. A box whose score is
            NaN is left out.
        iou_threshold: A number from 0 to 1. Only a higher IoU suppresses.
        classes: int32 or int64, shaped like `scores`. A box then suppresses only its own class.
        offsets: For a stacked batch, ascending int32 [B + 1] on the same device: sample b has the
            rows `offsets[b]:offsets[b + 1]`, and a row in no sample is left out. They are not
            checked: each is clamped to [0, N] and raised to the one before it.
        score_threshold: If given, only boxes with a higher score take part.
        max_count: If given, the most boxes to keep of each sample.

    Returns:
        int64 [M]: the kept rows, sample after sample and by falling score. They count through the
        whole batch, so with an axis B they index `boxes.flatten(0, 1)`.

    Waits for the device:
        Yes, to learn M. `nms_padded` does not.

    Examples:
        >>> boxes = torch.tensor([[0.0, 0, 4, 2], [1, 0, 5, 2], [8, 0, 9, 1]])
        >>> voxops.nms(boxes, torch.tensor([0.6, 0.9, 0.3]), 0.5).tolist()
        [1, 2]
    """
    boxes, scores, classes, offsets = _stacked(boxes, scores, classes, offsets)
    kept: Tensor = ops._nms.default(
        boxes, scores, iou_threshold, classes, offsets, score_threshold, max_count
    )
    return kept


def nms_padded(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    *,
    max_count: int,
    classes: Tensor | None = None,
    offsets: Tensor | None = None,
    score_threshold: float | None = None,
) -> Tensor:
    """Do what `nms` does, with a result of fixed size, so that a CUDA graph can capture it.

    Args:
        boxes: Floating [N, 4, 5 or 7] or [B, N, 4, 5 or 7], as for `nms`.
        scores: [N] or [B, N].
        iou_threshold: A number from 0 to 1. Only a higher IoU suppresses.
        max_count: The number of slots for each sample.
        classes: int32 or int64, shaped like `scores`. A box then suppresses only its own class.
        offsets: int32 [B + 1] for a stacked batch, as for `nms`.
        score_threshold: If given, only boxes with a higher score take part.

    Returns:
        int64 [max_count], or [B, max_count] for a batch: each sample's kept rows as `nms` numbers
        them, and then -1.

    Waits for the device:
        No.

    Examples:
        >>> boxes = torch.tensor([[0.0, 0, 4, 2], [1, 0, 5, 2], [8, 0, 9, 1]])
        >>> voxops.nms_padded(boxes, torch.tensor([0.6, 0.9, 0.3]), 0.5, max_count=4).tolist()
        [1, 2, -1, -1]
    """
    boxes, scores, classes, offsets = _stacked(boxes, scores, classes, offsets)
    kept: Tensor = ops._nms_padded.default(
        boxes, scores, iou_threshold, classes, offsets, score_threshold, max_count
    )
    return kept


@register_fake("voxops::_pairwise_overlap")
def _pairwise_overlap(first: Tensor, second: Tensor, mode: str) -> Tensor:
    dtype = torch.promote_types(first.dtype, second.dtype)
    return empty(first, first.shape[0], second.shape[0], dtype=dtype)


@register_fake("voxops::_aligned_overlap")
def _aligned_overlap(first: Tensor, second: Tensor, mode: str) -> Tensor:
    return empty(first, *first.shape[:-1], dtype=torch.promote_types(first.dtype, second.dtype))


@register_fake("voxops::_aligned_overlap_backward")
def _aligned_overlap_backward(grad: Tensor, first: Tensor, second: Tensor, mode: str) -> Tensors:
    return empty(first, *first.shape), empty(second, *second.shape)


@register_fake("voxops::_nms")
def _nms(boxes: Tensor, *others: object) -> Tensor:
    return empty(boxes, data_dependent_size(boxes.shape[0]), dtype=torch.int64)


@register_fake("voxops::_nms_padded")
def _nms_padded(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    classes: Tensor | None,
    offsets: Tensor | None,
    score_threshold: float | None,
    max_count: int,
) -> Tensor:
    batch = () if offsets is None else (offsets.shape[0] - 1,)
    return empty(boxes, *batch, max_count, dtype=torch.int64)
