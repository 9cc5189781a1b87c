"""mmcv's names for overlap and NMS: its layouts, options and results."""

import math

import numpy as np
import pytest
import torch

from voxops import mmcv
from voxops._testing import Trial
from voxops._testing.families.boxes import FOOTPRINT, HARD_KINDS, exact_aligned, hard_pairs

QUARTER = math.pi / 4
DIAGONAL = [[0, 0, 8, 1, QUARTER], [2, 2, 1, 0.5, QUARTER]]
STACKED_CUBES = [[0, 0, 0, 2, 2, 2, 0], [0, 0, 1, 2, 2, 2, 0]]


@pytest.fixture
def floats(device):
    return lambda values: torch.tensor(values, dtype=torch.float32, device=device)


def test_box_iou_rotated(floats):
    long, short = floats(DIAGONAL).requires_grad_().split(1)
    assert mmcv.box_iou_rotated(long, short).item() == pytest.approx(0.0625)
    assert mmcv.box_iou_rotated(short, long, "iof", True).tolist() == [1]
    assert mmcv.box_iou_rotated(long, short, clockwise=False).tolist() == [[0]]
    assert not mmcv.box_iou_rotated(long, short, aligned=True).requires_grad


def test_overlaps_of_boxes(floats):
    low, high = floats(STACKED_CUBES).split(1)
    assert mmcv.boxes_overlap_bev(low, high).tolist() == [[4]]
    assert mmcv.boxes_iou3d(low, high).item() == pytest.approx(1 / 3)
    assert mmcv.diff_iou_rotated_3d(low[None], high[None]).item() == pytest.approx(1 / 3)
    crossed = floats([[0, 1, 4, 3, 0], [0, 1, 4, 3, math.pi / 2]])
    assert mmcv.boxes_iou_bev(*crossed.split(1)).item() == pytest.approx(1 / 3)


def test_nms_options(floats):
    boxes, scores = floats([[0, 0, 1, 1], [1, 0, 2, 1], [9, 9, 10, 10]]), floats([0.5, 0.75, -1])
    dets, keep = mmcv.nms(boxes, scores, 0.3)
    assert (keep.tolist(), dets[0].tolist()) == ([1, 0, 2], [1, 0, 2, 1, 0.75])
    assert mmcv.nms(boxes, scores, iou_thr=0.3, offset=1)[1].tolist() == [1, 2]
    assert mmcv.nms(boxes, scores, 0.3, score_threshold=0.5)[1].tolist() == [1]
    assert mmcv.nms(boxes, scores, 0.3, max_num=2)[1].tolist() == [1, 0]


def test_nms_of_arrays_gives_arrays():
    dets, keep = mmcv.nms(np.float32([[0, 0, 1, 1]] * 2), np.float32([1, 2]), 0.5)
    assert (type(dets), type(keep), keep.tolist()) == (np.ndarray, np.ndarray, [1])


def test_nms_rotated_ignores_labels_and_keeps_angles(floats):
    boxes, scores = floats(DIAGONAL), floats([2, 1])
    assert mmcv.nms_rotated(boxes, scores, 0.05, labels=floats([0, 1]))[1].tolist() == [0]
    dets, keep = mmcv.nms_rotated(boxes, scores, 0.05, clockwise=False)
    assert (keep.tolist(), dets[:, :5].tolist()) == ([0, 1], boxes.tolist())
    assert mmcv.nms_rotated(boxes[:0], scores[:0], 0.5)[1] is None


def test_nms3d_compares_footprints(floats):
    scores = floats([2, 1])
    assert mmcv.nms3d(floats(STACKED_CUBES), scores, 0.5).tolist() == [0]
    crossed = floats([[0, 0, 0, 4, 1, 1, 0], [0, 0, 0, 4, 1, 1, math.pi / 2]])
    assert mmcv.nms3d(crossed, scores, 0.5).tolist() == [0, 1]
    assert mmcv.nms3d_normal(crossed, scores, 0.5).tolist() == [0]
    assert mmcv.nms3d(crossed[:0], scores[:0], 0.5).shape == (0,)


def test_nms_bev_limits(floats):
    boxes = floats([[0, 0, 4, 1, 0], [0, 0, 4, 1, 0], [0, 0, 4, 1, math.pi / 2]])
    scores = floats([2, 3, 1])
    assert mmcv.nms_bev(boxes, scores, 0.5).tolist() == [1, 2]
    assert mmcv.nms_bev(boxes, scores, 0.5, pre_max_size=2).tolist() == [1]
    assert mmcv.nms_bev(boxes, scores, 0.5, post_max_size=1).tolist() == [1]
    assert mmcv.nms_normal_bev(boxes, scores, 0.5).tolist() == [1]


@pytest.mark.parametrize(
    ("kind", "row"), [("nms", [-9, -9, -5, -5]), ("nms_rotated", [-9, -9, 4, 4, 1])]
)
def test_batched_nms(kind, row, floats):
    inputs = floats([row] * 3), floats([1, 2, 3]), floats([0, 1, 1]).long()
    config = {"type": kind, "iou_threshold": 0.5, "split_thr": 2}
    dets, keep = mmcv.batched_nms(*inputs, config)
    assert (keep.tolist(), dets.tolist()) == ([2, 0], [[*row, 3], [*row, 1]])
    assert mmcv.batched_nms(*inputs, config, class_agnostic=True)[1].tolist() == [2]
    assert mmcv.batched_nms(*inputs, config | {"class_agnostic": False}, True)[1].tolist() == [2, 0]
    assert mmcv.batched_nms(*inputs, config | {"max_num": 1})[1].tolist() == [2]
    assert mmcv.batched_nms(*inputs, None)[1].tolist() == [2, 1, 0]
    with pytest.raises(NotImplementedError, match="soft_nms"):
        mmcv.batched_nms(*inputs, config | {"type": "soft_nms"})


def test_corners_and_their_polygon(floats):
    first, second = (mmcv.box2corners(floats([[[x, x, 4, 2, 0]]])) for x in (0, 1))
    assert first.tolist() == [[[[2, 1], [-2, 1], [-2, -1], [2, -1]]]]
    area, polygon = mmcv.oriented_box_intersection_2d(first, second)
    assert area.tolist() == [[3]]
    assert polygon.tolist() == [[[[2, 1], [-1, 1], [-1, 0], [2, 0], [2, 1], *[[0, 0]] * 4]]]


@pytest.mark.parametrize("kind", [kind for kind in HARD_KINDS if kind != "distant"])
def test_the_area_and_polygon_of_corners_are_exact(kind):
    pair = [x[:, FOOTPRINT].double() for x in hard_pairs(Trial(kind, "cpu"), kind, 100)]
    area, polygon = mmcv.oriented_box_intersection_2d(*(mmcv.box2corners(x[None]) for x in pair))
    x, y = polygon[0].unbind(2)
    enclosed = (x[:, :-1] * y[:, 1:] - y[:, :-1] * x[:, 1:]).sum(1) / 2
    own = pair[0][:, 2] * pair[0][:, 3]
    for got in (area[0], enclosed):
        torch.testing.assert_close(got / own, exact_aligned(*pair, "iof"), rtol=0, atol=1e-7)


def test_gradients_pass_through_corners():
    pair = hard_pairs(Trial("corners", "cpu"), "general", 6)
    leaves = [x[None, :, FOOTPRINT].double().requires_grad_() for x in pair]

    def area(first, second):
        corners = mmcv.box2corners(first), mmcv.box2corners(second)
        return mmcv.oriented_box_intersection_2d(*corners)[0]

    assert torch.autograd.gradcheck(area, leaves)
    point = torch.zeros(1, 1, 5, requires_grad=True)
    assert torch.autograd.grad(area(point, point).sum(), point)[0].eq(0).all()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: mmcv.box_iou_rotated(torch.ones(2, 7), torch.ones(2, 7)), "bboxes1"),
        (lambda: mmcv.boxes_iou3d(torch.ones(2, 7), torch.ones(2, 9)), "boxes_b"),
        (lambda: mmcv.diff_iou_rotated_2d(torch.ones(2, 5), torch.ones(2, 5)), "box1"),
        (lambda: mmcv.nms(torch.ones(2, 5), torch.ones(2), 0.5), "boxes"),
        (lambda: mmcv.nms_rotated(torch.ones(2, 4), torch.ones(2), 0.5), "dets"),
        (lambda: mmcv.nms3d(torch.ones(2, 9), torch.ones(2), 0.5), "boxes"),
    ],
)
def test_other_layouts_are_refused(call, name):
    with pytest.raises(ValueError, match=f"{name} must have shape"):
        call()
