"""mmcv's point tests and RoI pools keep its conventions."""

import pytest
import torch

from voxops import mmcv

STANDING_CUBE = [0.0, 0, 0, 2, 2, 2, 0]


def test_z_is_the_bottom(device):
    heights = [-0.5, 0, 1.5, 2, 2.5]
    points = torch.tensor([[[0, 0, z] for z in heights]], device=device)
    boxes = torch.tensor([[STANDING_CUBE]], device=device)
    first = mmcv.points_in_boxes_part(points, boxes)
    assert (first.tolist(), first.dtype) == ([[-1, 0, 0, 0, -1]], torch.int32)
    for function in (mmcv.points_in_boxes_all, mmcv.points_in_boxes_cpu):
        mask = function(points, boxes)
        assert (mask.tolist(), mask.dtype) == ([[[0], [1], [1], [1], [0]]], torch.int32)
    cells = mmcv.RoIAwarePool3d((1, 1, 2))(boxes[0], points[0], points[0, :, 2:] + 1)
    assert cells.flatten().tolist() == [1, 3]
    assert mmcv.RoIPointPool3d(3)(points, points, boxes)[0][0, 0, :, 2].tolist() == [0, 1.5, 2]
    assert boxes.tolist() == [[STANDING_CUBE]]


def test_a_cell_keeps_one_point_fewer_than_the_cap(device):
    features = torch.tensor([[1.0], [3], [8]], device=device, requires_grad=True)
    rois, points = torch.tensor([STANDING_CUBE], device=device), torch.zeros(3, 3, device=device)
    mean = mmcv.RoIAwarePool3d(1, max_pts_per_voxel=3, mode="avg")(rois, points, features)
    mean.sum().backward()
    assert (mean.tolist(), features.grad.tolist()) == ([[[[[2]]]]], [[0.5], [0.5], [0]])


def test_points_repeat_in_turn_and_an_empty_box_is_flagged(device):
    points = torch.full((1, 9, 3), 5.0)
    points[0, [4, 7]] = 0.5
    features = torch.arange(9.0).view(1, 9, 1).to(device).requires_grad_()
    boxes = torch.tensor([[STANDING_CUBE, [20, *STANDING_CUBE[1:]]]], device=device)
    pooled, empty = mmcv.RoIPointPool3d(5)(points.to(device), features, boxes)
    assert pooled.tolist() == [[[[0.5, 0.5, 0.5, row] for row in (4, 7, 4, 7, 4)], [[0] * 4] * 5]]
    assert (empty.tolist(), empty.dtype) == ([[0, 1]], torch.int32)
    pooled.sum().backward()
    assert features.grad.flatten().tolist() == [0, 0, 0, 0, 3, 0, 0, 2, 0]


def test_autocast_keeps_the_positions_beside_half_features(device):
    points = torch.full((1, 1, 3), 0.123456, device=device)
    boxes = torch.tensor([[STANDING_CUBE]], device=device)
    with torch.autocast(device, torch.bfloat16):
        pooled, _ = mmcv.RoIPointPool3d(1)(points, points.bfloat16(), boxes)
    assert pooled[0, :, :, :3].tolist() == points.tolist()


def test_errors_name_the_argument():
    points, boxes = torch.zeros(1, 5, 3), torch.zeros(1, 2, 7)
    with pytest.raises(RuntimeError, match="points must have shape"):
        mmcv.points_in_boxes_all(torch.zeros(1, 5, 4), boxes)
    with pytest.raises(ValueError, match="rois must have 7 columns"):
        mmcv.RoIAwarePool3d(2)(torch.zeros(2, 9), points[0], points[0])
    with pytest.raises(TypeError, match="boxes must be a floating tensor"):
        mmcv.points_in_boxes_part(points, boxes.int())
    with pytest.raises(ValueError, match="point_features must have a row for each"):
        mmcv.RoIPointPool3d()(points, points[:, :4], boxes)
    with pytest.raises(ValueError, match="mode must be"):
        mmcv.RoIAwarePool3d(2, mode="mean")
    with pytest.raises(ValueError, match="max_pts_per_voxel must be"):
        mmcv.RoIAwarePool3d(2, 0)
