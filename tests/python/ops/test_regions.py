"""Points in boxes and RoI pooling: the conventions, the edge cases and the errors."""

import math

import pytest
import torch

import voxops
from workloads import assert_replays, assert_same_bits, ints

CUBE = [0, 0, 0, 2, 2, 2, 0]


def floats(rows, device):
    return torch.tensor(rows, dtype=torch.float32, device=device)


def first_boxes(points, boxes, device):
    return voxops.points_in_boxes(floats(points, device), floats(boxes, device)).tolist()


def test_z_is_the_centre(device):
    assert first_boxes([[0, 0, 1.5], [0, 0, -0.5]], [CUBE], device) == [-1, 0]


def test_yaw_turns_x_towards_y(device):
    box = [0, 0, 0, 10, 2, 2, math.pi / 4]
    assert first_boxes([[3, 3, 0], [3, -3, 0]], [box], device) == [0, -1]


def test_the_sides_are_outside_and_the_top_and_bottom_inside_with_no_margin(device):
    def held(distance):
        axes = torch.cat([torch.eye(3), -torch.eye(3)]) * distance
        # Each point goes alone, so that it is also the whole of the bounds that cull boxes.
        return [first_boxes([point], [CUBE], device) == [0] for point in axes.tolist()]

    assert held(1 - 2**-24) == [True] * 6
    assert held(1) == [False, False, True] * 2
    assert held(1 + 2**-23) == [False] * 6


def test_the_lowest_box_wins(device):
    boxes = [[9, 0, 0, 2, 2, 2, 0]] * 300 + [CUBE] * 300
    assert first_boxes([[0, 0, 0], [9, 0, 0]], boxes, device) == [300, 0]


def test_float64_positions_keep_their_precision(device):
    points = torch.tensor([[5e5, 4e6 + 0.99, 0], [5e5, 4e6 + 1.01, 0]], dtype=torch.float64)
    box = floats([[5e5, 4e6, 0, 2, 2, 2, 0]], device)
    assert voxops.points_in_boxes(points.to(device), box).tolist() == [0, -1]


def test_an_infinite_height_makes_a_pillar(device):
    points = floats([[0.5, 0, 1e30], [3, 0, 0]], device)
    box = floats([[0, 0, 0, 2, 2, math.inf, 0]], device)
    pooled = voxops.roi_aware_pool(points, floats([[1], [2]], device), box, (2, 1, 2))
    assert pooled.flatten().tolist() == [0, 0, 1, 0]


def test_a_negative_maximum_and_an_empty_cell(device):
    features = floats([[7], [-4]], device).requires_grad_()
    points = floats([[5, 5, 5], [0.5, 0, 0]], device)
    pooled = voxops.roi_aware_pool(points, features, floats([CUBE], device), (2, 1, 1))
    pooled.sum().backward()
    assert (pooled.flatten().tolist(), features.grad.flatten().tolist()) == ([0, -4], [0, 1])


def test_a_maximum_propagates_nan_and_a_tie_goes_to_the_lowest_row(device):
    features = floats([[1, 1], [3, math.nan], [3, 9]], device).requires_grad_()
    pooled = voxops.roi_aware_pool(features.new_zeros(3, 3), features, floats([CUBE], device), 1)
    pooled.sum().backward()
    assert str(pooled.flatten().tolist()) == "[3.0, nan]"
    assert features.grad.tolist() == [[0, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize("axis", range(3))
def test_300_cells_on_an_axis(axis, device):
    points, grid = torch.zeros(300, 3), [1, 1, 1]
    points[:, axis], grid[axis] = (torch.arange(300) + 0.5) / 150 - 1, 300
    features = torch.arange(300.0)[:, None].to(device)
    pooled = voxops.roi_aware_pool(points.to(device), features, floats([CUBE], device), grid)
    assert pooled.flatten().tolist() == list(range(300))


@pytest.mark.parametrize("max_points", [None, 0, 1, 33, 1500])
def test_crowded_cells_use_their_first_points(max_points, device):
    points = torch.zeros(5000, 3)
    points[::3, 0] = -0.5
    features = torch.arange(5000.0, dtype=torch.float64)[:, None]
    inputs = points.to(device), features.to(device), floats([CUBE] * 2, device)
    pooled = voxops.roi_aware_pool(*inputs, (2, 1, 1), "sum", max_points=max_points)
    want = [features[side][:max_points].sum().item() for side in (points[:, 0] < 0, ~points.any(1))]
    assert pooled.flatten().tolist() == want * 2


def test_a_batch_of_no_samples(device):
    points, boxes = torch.zeros(0, 5, 3, device=device), torch.zeros(0, 2, 7, device=device)
    assert voxops.points_in_boxes(points, boxes).shape == (0, 5)
    assert voxops.points_in_boxes_mask(points, boxes).shape == (0, 5, 2)
    assert voxops.roi_aware_pool(points, points, boxes, 4).shape == (0, 2, 4, 4, 4, 3)
    assert voxops.roi_point_pool(points, points, boxes, 4)[0].shape == (0, 2, 4, 3)


def test_offsets_past_either_end_are_clamped(device):
    points, boxes = torch.zeros(3, 3, device=device), floats([CUBE] * 2, device)
    offsets = {"point_offsets": ints([-5, 1, 99], device), "box_offsets": ints([-1, 1, 9], device)}
    assert voxops.points_in_boxes(points, boxes, **offsets).tolist() == [0, 1, 1]
    assert voxops.roi_point_pool(points, points, boxes, 4, **offsets)[1].tolist() == [1, 2]


STARTS = torch.tensor([0, 4], dtype=torch.int32)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"points": torch.zeros(4, 4)}, r"points must have shape \[rows, 3\].*got \[4, 4\]"),
        ({"boxes": torch.zeros(2, 9)}, r"boxes must have shape \[rows, 7\].*got \[2, 9\]"),
        ({"boxes": torch.zeros(1, 2, 7)}, "boxes must be 2-dimensional"),
        ({"points": torch.zeros(4, 3).int()}, "points must be float16"),
        (
            {"points": torch.zeros(2, 4, 3), "boxes": torch.zeros(3, 2, 7)},
            "boxes must have as many",
        ),
        ({"features": torch.zeros(5, 2)}, "features must have a row for each of the points"),
        ({"grid": (2, 2)}, "grid must have three sizes"),
        ({"grid": 0}, "grid must have three sizes"),
        ({"grid": 1000}, "grid must give at most"),
        ({"reduce": "avg"}, "reduce must be"),
        ({"max_points": -1}, "max_points must not be negative"),
        ({"point_offsets": STARTS}, "point_offsets and box_offsets must be given together"),
        ({"point_offsets": STARTS.long(), "box_offsets": STARTS}, "point_offsets must be int32"),
        ({"point_offsets": STARTS, "box_offsets": STARTS[:1]}, "box_offsets must have as many"),
        ({"point_offsets": STARTS[:0], "box_offsets": STARTS[:0]}, "point_offsets must not be"),
    ],
)
def test_an_error_names_the_argument(changes, message):
    valid = {"points": torch.zeros(4, 3), "features": torch.zeros(4, 2), "boxes": torch.zeros(2, 7)}
    with pytest.raises(RuntimeError, match=f"roi_aware_pool: {message}"):
        voxops.roi_aware_pool(**{**valid, "grid": 2, **changes})


@pytest.mark.parametrize("count", [0, 2**30])
def test_num_points_is_limited(count):
    with pytest.raises(RuntimeError, match="roi_point_pool: num_points must be from 1 to"):
        voxops.roi_point_pool(torch.zeros(4, 3), torch.zeros(4, 2), torch.zeros(2, 7), count)


def test_an_exported_program_takes_other_sizes():
    class Head(torch.nn.Module):
        def forward(self, points, boxes):
            cells = voxops.roi_aware_pool(points, points, boxes, 2)
            pooled, _ = voxops.roi_point_pool(points, points, boxes, 4)
            return cells, pooled, voxops.points_in_boxes(points, boxes)

    any_rows = {0: torch.export.Dim.DYNAMIC}
    example = torch.randn(50, 3), torch.rand(5, 7) + 0.5
    program = torch.export.export(Head(), example, dynamic_shapes=(any_rows, any_rows))
    inputs = torch.randn(400, 3), torch.rand(9, 7) + 0.5
    assert_same_bits(program.run_decompositions().module()(*inputs), Head()(*inputs))


def test_all_can_be_captured(cuda):
    points, boxes = torch.randn(2, 3000, 3, device=cuda), torch.rand(2, 20, 7, device=cuda) + 0.5

    def call():
        tests = voxops.points_in_boxes(points, boxes), voxops.points_in_boxes_mask(points, boxes)
        cells = voxops.roi_aware_pool(points, points, boxes, 3)
        return [*tests, cells, *voxops.roi_point_pool(points, points, boxes, 40)]

    assert_replays(call, points.normal_)
