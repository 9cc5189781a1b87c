"""OpenPCDet's extensions for boxes, called as its Python wrappers call them."""

import math

import pytest
import torch
from torch.testing import assert_close

from voxops._hooks.pcdet import iou3d_nms, roiaware_pool3d, roipoint_pool3d
from voxops._testing.families.boxes import FOOTPRINT, exact_overlap

CUBE = [0.0, 0, 0, 2, 2, 2, 0]


def some_boxes(count):
    """Their footprints overlap often, and their heights hardly ever."""
    centres = torch.randn(count, 3) * torch.tensor([2, 2, 100])
    return torch.cat([centres, torch.rand(count, 3) * 3 + 1, torch.randn(count, 1) * 3], 1)


def ground_overlap(first, second, mode):
    first, second = first[:, FOOTPRINT].tolist(), second[:, FOOTPRINT].tolist()
    return torch.tensor([[exact_overlap(a, b, mode) for b in second] for a in first])


@pytest.mark.parametrize(
    ("name", "mode", "aligned"),
    [
        ("boxes_overlap_bev_gpu", "intersection", False),
        ("boxes_iou_bev_gpu", "iou", False),
        ("boxes_iou_bev_cpu", "iou", False),
        ("boxes_aligned_overlap_bev_gpu", "intersection", True),
        ("paired_boxes_overlap_bev_gpu", "intersection", True),
        ("boxes_aligned_iou_bev_cpu", "iou", True),
    ],
)
def test_overlap_of_footprints(device, name, mode, aligned):
    first, second = some_boxes(12), some_boxes(12 if aligned else 7)
    expected = ground_overlap(first, second, mode)
    expected = expected.diagonal().unsqueeze(1) if aligned else expected
    out = torch.full(expected.shape, math.nan, device=device)
    getattr(iou3d_nms, name)(first.to(device).requires_grad_(), second.to(device), out)
    assert expected.any()
    assert not out.requires_grad
    assert_close(out.cpu(), expected)


@pytest.mark.parametrize("count", [0, 1, 70])
@pytest.mark.parametrize("upright", [False, True])
def test_nms_fills_a_list_on_the_host(device, upright, count):
    boxes = some_boxes(count)
    compared = boxes * torch.tensor([1, 1, 1, 1, 1, 1, int(not upright)])
    iou, expected = ground_overlap(compared, compared, "iou"), []
    for row in range(count):
        if all(iou[row, earlier] <= 0.2 for earlier in expected):
            expected.append(row)
    keep = torch.empty(count, dtype=torch.int64)
    nms = iou3d_nms.nms_normal_gpu if upright else iou3d_nms.nms_gpu
    kept = nms(boxes.to(device), keep, 0.2)
    assert keep[:kept].tolist() == expected


def test_z_is_the_centre_and_only_the_sides_have_a_margin(device):
    # On a side, just beyond it, well beyond it, on the bottom, and just above the top.
    points = [[1, 0, 0], [0, -1.009, 0], [1.011, 0, 0], [0, 0, -1], [0, 0, 1.005]]
    points = torch.tensor(points, device=device)
    boxes = torch.tensor([[9, *CUBE[1:]], CUBE, CUBE], device=device)
    first = torch.zeros(1, 5, dtype=torch.int32, device=device)
    roiaware_pool3d.points_in_boxes_gpu(boxes[None], points[None], first)
    assert first.tolist() == [[1, -1, -1, 1, -1]]
    mask = torch.zeros(3, 5, dtype=torch.int32, device=device)
    roiaware_pool3d.points_in_boxes_cpu(boxes, points, mask)
    assert mask.tolist() == [[0] * 5, [1, 1, 0, 1, 0], [1, 1, 0, 1, 0]]
    assert boxes[1].tolist() == CUBE


@pytest.mark.parametrize(
    ("method", "value", "gradient"), [("avg", 2, [0.5, 0.5, 0, 1]), ("max", 3, [0, 1, 0, 1])]
)
def test_roi_aware_pool(device, method, value, gradient):
    # The box's own x points along +y. The first cell has three points, and may use two.
    rois = torch.tensor([[0, 0, 5, 4, 2, 2, math.pi / 2]], device=device)
    points = torch.tensor([[0, -1, 4.5]] * 3 + [[0, 2, 5.5]], device=device)
    features = torch.tensor([[1.0], [3], [8], [-4]], device=device, requires_grad=True)
    pool = roiaware_pool3d.RoIAwarePool3dFunction.apply
    pooled = pool(rois, points, features, (2, 1, 2), 3, method)
    assert pooled.tolist() == [[[[[value], [0]]], [[[0], [-4]]]]]
    pooled.sum().backward()
    assert features.grad.flatten().tolist() == gradient


def test_the_buffers_of_the_roi_aware_pool_are_refused():
    for function in (roiaware_pool3d.forward, roiaware_pool3d.backward):
        with pytest.raises(NotImplementedError, match="RoIAwarePool3d works without it"):
            function()


def test_roi_point_pool(device):
    points = torch.full((1, 9, 3), 1.5)
    points[0, 4], points[0, 7] = -0.5, 1
    features = torch.arange(9.0).view(1, 9, 1)
    boxes = torch.tensor([[CUBE, [20, *CUBE[1:]]]])
    out = torch.zeros(1, 2, 3, 4, device=device)
    empty = torch.zeros(1, 2, dtype=torch.int32, device=device)
    roipoint_pool3d.forward(points.to(device), boxes.to(device), features.to(device), out, empty)
    inside, corner = [-0.5, -0.5, -0.5, 4], [1, 1, 1, 7]
    assert out.tolist() == [[[inside, corner, inside], [[0] * 4] * 3]]
    assert empty.tolist() == [[0, 1]]
