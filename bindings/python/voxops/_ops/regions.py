"""Points in boxes, and the pooling of their features."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import Ints, accumulator_of, as_ints
from voxops._runtime.fake import Tensors, empty
from voxops._runtime.native import ops


def points_in_boxes(
    points: Tensor,
    boxes: Tensor,
    *,
    point_offsets: Tensor | None = None,
    box_offsets: Tensor | None = None,
) -> Tensor:
    """Find the first box that holds each point.

    A point on a box's top or bottom is inside it, and one on a side is not.

    Args:
        points: Floating [N, 3], or [B, N, 3] for a batch.
        boxes: Floating [M, 7] or [B, M, 7]: (x, y, z, dx, dy, dz, yaw), with z at the centre and
            the yaw turning +x towards +y.
        point_offsets: For a stacked batch, ascending int32 [B + 1] on the same device: sample b has
            the rows `offsets[b]:offsets[b + 1]`. A row in no sample meets nothing.
        box_offsets: The same for the boxes. Give both or neither.

    Returns:
        int32 [N] or [B, N]: the lowest box that holds the point, as an index into the axis M, or
        -1.

    Waits for the device:
        No.

    Examples:
        >>> points = torch.tensor([[9.0, 0, 0], [5, 0, 0], [1, 0, 0]])
        >>> boxes = torch.tensor([[0.0, 0, 0, 4, 2, 2, 0], [9, 0, 0, 4, 2, 2, 0]])
        >>> voxops.points_in_boxes(points, boxes).tolist()
        [1, -1, 0]
    """
    first: Tensor = ops.points_in_boxes.default(points, boxes, point_offsets, box_offsets)
    return first


def points_in_boxes_mask(points: Tensor, boxes: Tensor) -> Tensor:
    """Test every point against every box.

    Args:
        points: Floating [N, 3], or [B, N, 3] for a batch. There is no stacked form.
        boxes: Floating [M, 7] or [B, M, 7], as for `points_in_boxes`.

    Returns:
        bool [N, M] or [B, N, M]: whether the box holds the point.

    Waits for the device:
        No.

    Examples:
        >>> boxes = torch.tensor([[0.0, 0, 0, 4, 2, 2, 0], [2, 0, 0, 4, 2, 2, 0]])
        >>> voxops.points_in_boxes_mask(torch.tensor([[1.0, 0, 0], [3, 0, 0]]), boxes).tolist()
        [[True, True], [False, True]]
    """
    mask: Tensor = ops._box_mask.default(points, boxes, False)
    return mask


def roi_aware_pool(
    points: Tensor,
    features: Tensor,
    boxes: Tensor,
    grid: Ints,
    reduce: str = "max",
    *,
    max_points: int | None = None,
    point_offsets: Tensor | None = None,
    box_offsets: Tensor | None = None,
) -> Tensor:
    """Cut each box into equal cells, and reduce the features of each cell's points.

    Args:
        points: Floating [N, 3], or [B, N, 3] for a batch.
        features: Floating [N, C] or [B, N, C]. Gradients reach only them, and a maximum's goes to
            its lowest row.
        boxes: Floating [M, 7] or [B, M, 7], as for `points_in_boxes`.
        grid: The numbers of cells along the box's own x, y and z, or one number for all three.
        reduce: "max", "mean" or "sum". A maximum propagates NaN.
        max_points: If given, a cell uses only its first so many points.
        point_offsets: int32 [B + 1] for a stacked batch, as for `points_in_boxes`.
        box_offsets: The same for the boxes. Give both or neither.

    Returns:
        `[M, *grid, C]` or `[B, M, *grid, C]`, with zeros in empty cells.

    Waits for the device:
        No.

    Examples:
        >>> points = torch.tensor([[-1.0, 0, 0], [1, 0, 0], [1.5, 0, 0]])
        >>> features, box = torch.tensor([[1.0], [2], [4]]), torch.tensor([[0.0, 0, 0, 4, 2, 2, 0]])
        >>> voxops.roi_aware_pool(points, features, box, (2, 1, 1), "mean").flatten().tolist()
        [1.0, 3.0]
    """
    sizes = as_ints("grid", grid)
    if len(sizes) == 1:
        sizes *= 3
    pooled: Tensor = ops._roi_aware_pool.default(
        points, features, boxes, sizes, reduce, max_points, point_offsets, box_offsets
    )[0]
    return pooled


def roi_point_pool(
    points: Tensor,
    features: Tensor,
    boxes: Tensor,
    num_points: int,
    *,
    point_offsets: Tensor | None = None,
    box_offsets: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Gather the features of each box's first points, in the order of their rows.

    Args:
        points: Floating [N, 3], or [B, N, 3] for a batch.
        features: Floating [N, C] or [B, N, C]. Gradients reach only them. To pool the positions
            too, make them part of the features.
        boxes: Floating [M, 7] or [B, M, 7], as for `points_in_boxes`.
        num_points: The number of rows to give each box. If it holds fewer points, they repeat in
            turn.
        point_offsets: int32 [B + 1] for a stacked batch, as for `points_in_boxes`.
        box_offsets: The same for the boxes. Give both or neither.

    Returns:
        The features [M, num_points, C], which are zeros for an empty box, and int32 [M]: how many
        different points each box has there. If the inputs have an axis B, so do both results.

    Waits for the device:
        No.

    Examples:
        >>> points = torch.tensor([[-1.0, 0, 0], [9, 0, 0], [1, 0, 0]])
        >>> features, box = torch.tensor([[1.0], [2], [4]]), torch.tensor([[0.0, 0, 0, 4, 2, 2, 0]])
        >>> pooled, counts = voxops.roi_point_pool(points, features, box, num_points=3)
        >>> pooled.tolist(), counts.tolist()
        ([[[1.0], [4.0], [1.0]]], [2])
    """
    pooled, counts = ops.roi_point_pool.default(
        points, features, boxes, num_points, point_offsets, box_offsets
    )
    return pooled, counts


@register_fake("voxops::points_in_boxes")
def _points_in_boxes(
    points: Tensor,
    boxes: Tensor,
    point_offsets: Tensor | None = None,
    box_offsets: Tensor | None = None,
) -> Tensor:
    return empty(points, *points.shape[:-1], dtype=torch.int32)


@register_fake("voxops::_centre_boxes")
def _centre_boxes(boxes: Tensor) -> Tensor:
    return empty(boxes, *boxes.shape, dtype=accumulator_of(boxes.dtype))


@register_fake("voxops::_box_mask")
def _box_mask(points: Tensor, boxes: Tensor, as_int32: bool) -> Tensor:
    dtype = torch.int32 if as_int32 else torch.bool
    return empty(points, *points.shape[:-1], boxes.shape[-2], dtype=dtype)


@register_fake("voxops::_box_slots")
def _box_slots(
    points: Tensor,
    boxes: Tensor,
    point_offsets: Tensor | None,
    box_offsets: Tensor | None,
    slots: int,
) -> Tensors:
    counts = empty(points, *boxes.shape[:-1], dtype=torch.int32)
    return empty(counts, *counts.shape, slots), counts


@register_fake("voxops::_roi_aware_pool")
def _roi_aware_pool(
    points: Tensor, features: Tensor, boxes: Tensor, grid: Sequence[int], reduce: str, *_: object
) -> Tensors:
    channels = features.shape[-1]
    cells = math.prod([*boxes.shape[:-1], *grid])
    counts = empty(points, cells, dtype=torch.int32)
    decisive_rows = empty(counts, cells, channels if reduce == "max" else 1)
    return empty(features, *boxes.shape[:-1], *grid, channels), counts, decisive_rows


@register_fake("voxops::_roi_aware_pool_backward")
def _roi_aware_pool_backward(
    grad: Tensor, counts: Tensor, decisive_rows: Tensor, points: Tensor, *_: object
) -> Tensor:
    return empty(grad, *points.shape[:-1], grad.shape[-1])
