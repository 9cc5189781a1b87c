"""The rules of NMS at ties, thresholds and large sizes, and its arguments."""

import math

import pytest
import torch

import voxops
from voxops._testing import Trial
from voxops._testing.families.boxes import FOOTPRINT, some_boxes
from workloads import assert_replays, assert_same_bits

each_width = pytest.mark.parametrize("width", [4, 5, 7])


def boxes_at(x, width, device, y=0):
    """Boxes of 3 by 1 in the layout with `width` columns."""
    x = torch.as_tensor(x, dtype=torch.float32)
    boxes = torch.tensor([0.0, 0, 0, 3, 1, 1, 0]).repeat(len(x), 1)
    boxes[:, 0], boxes[:, 1] = x, y
    corners = torch.cat([boxes[:, :2] - boxes[:, 3:5] / 2, boxes[:, :2] + boxes[:, 3:5] / 2], 1)
    return {4: corners, 5: boxes[:, FOOTPRINT], 7: boxes}[width].to(device)


def kept(boxes, scores, threshold, **options):
    scores = torch.as_tensor(scores, dtype=torch.float32).to(boxes.device)
    return voxops.nms(boxes, scores, threshold, **options).tolist()


@each_width
def test_ties_go_to_the_lowest_row(width, device):
    assert kept(boxes_at([0] * 200, width, device), [1] * 200, 0.5) == [0]
    assert kept(boxes_at(range(0, 800, 4), width, device), [-0.0, 0.0] * 100, 0.5) == [*range(200)]


@each_width
def test_only_an_iou_above_the_threshold_suppresses(width, device):
    assert kept(boxes_at([0, 3, 9], width, device), [3, 2, 1], 0) == [0, 1, 2]
    assert kept(boxes_at([0, 1], width, device), [2, 1], 0.5) == [0, 1]
    assert kept(boxes_at([0, 1], width, device), [2, 1], 0.4999) == [0]
    assert kept(boxes_at([0, 0], width, device), [2, 1], 1) == [0, 1]


@each_width
def test_a_suppressed_box_suppresses_nothing(width, device):
    assert kept(boxes_at([2, 0, 1], width, device), [1, 3, 2], 0.4) == [1, 0]
    assert kept(boxes_at(range(300), width, device), [1] * 300, 0.4) == [*range(0, 300, 2)]


@each_width
def test_classes_do_not_suppress_each_other(width, device):
    classes = torch.tensor([4, 9, 4], device=device)
    assert kept(boxes_at([-5] * 3, width, device), [3, 2, 1], 0.5, classes=classes) == [0, 1]


def test_height_counts_for_boxes(device):
    cubes = torch.tensor([[0.0, 0, 0, 2, 2, 2, 0], [0, 0, 1, 2, 2, 2, 0]], device=device)
    assert kept(cubes, [2, 1], 0.5) == [0, 1]
    assert kept(cubes, [2, 1], 0.3) == [0]


@each_width
@pytest.mark.parametrize("side", [-2, math.nan, math.inf])
def test_an_invalid_box_is_kept_and_suppresses_nothing(width, side, device):
    boxes = boxes_at([0] * 4, width, "cpu")
    boxes[::2, 3] = side
    assert kept(boxes.to(device), [4, 3, 2, 1], 0) == [0, 1, 2]


def test_scores_at_the_threshold_and_nan_are_left_out(device):
    boxes, scores = boxes_at([0, 4, 8, 12], 5, device), [0.25, math.nan, -math.inf, 0.5]
    assert kept(boxes, scores, 0.5) == [3, 0, 2]
    assert kept(boxes, scores, 0.5, score_threshold=0.25) == [3]


@pytest.mark.parametrize("width", [4, 5])
def test_400000_boxes_on_few_spots(width, device):
    """Each spot first occurs late, so that kept boxes come from all over the input."""
    rows = torch.arange(400_000)
    boxes = boxes_at(rows % (rows // 100_000 + 1) * 4, width, device)
    assert kept(boxes, torch.ones(400_000), 0.5) == [0, 100_001, 200_000, 300_003]


@pytest.mark.parametrize("width", [4, 5])
def test_400000_boxes_in_chains(width, device):
    if device not in ("cpu", "cuda"):
        pytest.skip("the default compares each kept box with all the others")
    rows = torch.arange(400_000)
    boxes = boxes_at(rows % 1000, width, device, y=rows // 1000 * 2)
    assert kept(boxes, -rows, 0.4) == [*range(0, 400_000, 2)]


@each_width
@pytest.mark.parametrize("max_count", [None, 20])
def test_long_samples_keep_the_rows_of_the_cpu(width, max_count, accelerator):
    t = Trial("long samples", "cpu")
    inputs = {
        "boxes": some_boxes(t, 40_000, width, torch.float32, spread=1.5),
        "scores": t.ints(0, 1000, 40_000).float(),
        "classes": t.ints(0, 2, 40_000),
        "offsets": torch.tensor([3, 100, 16_390, 39_000], dtype=torch.int32),
    }
    moved = {name: x.to(accelerator) for name, x in inputs.items()}
    got, want = (voxops.nms(**x, iou_threshold=0.1, max_count=max_count) for x in (moved, inputs))
    assert torch.equal(got.cpu(), want)


def test_a_dense_batch_counts_its_rows_in_turn(device):
    boxes = boxes_at([0, 0, 5, 0, 0, 0], 5, device).view(2, 3, 5)
    scores = torch.tensor([[1.0, 2, 3], [1, 5, 1]], device=device)
    assert voxops.nms(boxes, scores, 0.5).tolist() == [2, 1, 4]
    assert voxops.nms_padded(boxes, scores, 0.5, max_count=3).tolist() == [[2, 1, -1], [4, -1, -1]]


def test_offsets_are_clamped_and_cannot_fall(device):
    offsets = torch.tensor([-7, 2, 1, 99], dtype=torch.int32, device=device)
    boxes, scores = boxes_at([0] * 4, 4, device), torch.ones(4, device=device)
    padded = voxops.nms_padded(boxes, scores, 0.5, max_count=1, offsets=offsets)
    assert padded.tolist() == [[0], [-1], [2]]


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 6), {}, "boxes must have 4, 5 or 7 columns"),
        ((2**20 + 1, 4), {}, "boxes must have at most 1048576 rows"),
        ((2, 4), {"scores": torch.ones(3)}, "scores must have as many rows"),
        ((2, 3, 4), {"scores": torch.ones(3, 2)}, r"scores must have shape \[2, 3\]"),
        ((2, 4), {"classes": torch.ones(2)}, "classes must be int32 or int64"),
        ((2, 4), {"offsets": torch.tensor([0, 2])}, "offsets must be int32"),
        ((1, 2, 4), {"offsets": torch.tensor([0, 2]).int()}, "offsets must be None"),
        ((2, 4), {"iou_threshold": math.nan}, "iou_threshold must lie in"),
        ((2, 4), {"max_count": -1}, "max_count must not be negative"),
        ((2, 4), {"max_count": 2**31}, "max_count must be at most"),
    ],
)
def test_errors_name_the_argument(shape, options, message):
    usual = {"scores": torch.ones(shape[:-1]), "iou_threshold": 0.5, "max_count": 1}
    with pytest.raises((RuntimeError, ValueError), match=message):
        voxops.nms_padded(torch.ones(shape), **usual | options)


def test_a_traced_program_takes_other_sizes():
    class Head(torch.nn.Module):
        def forward(self, boxes, scores):
            first = voxops.nms(boxes[0], scores[0], 0.2)
            padded = voxops.nms_padded(boxes, scores, 0.2, max_count=5)
            return voxops.box_overlap(boxes[0, first], boxes[1]), padded

    def inputs(rows):
        t = Trial("traced", "cpu")
        return some_boxes(t, 2 * rows, 7, torch.float32).view(2, rows, 7), t.floats(2, rows)

    sizes = [{1: torch.export.Dim.DYNAMIC}] * 2
    program = torch.export.export(Head(), inputs(20), dynamic_shapes=sizes).module()
    assert_same_bits(program(*inputs(90)), Head()(*inputs(90)))


def test_the_padded_form_and_overlaps_replay_in_a_cuda_graph(cuda):
    boxes = some_boxes(Trial("graph", "cpu"), 6000, 7, torch.float32, spread=9).to(cuda)
    scores = torch.rand(2, 3000, device=cuda)

    def call():
        return [
            voxops.nms_padded(boxes.view(2, 3000, 7), scores, 0.2, max_count=50),
            voxops.nms_padded(boxes, scores.flatten(), 0.2, max_count=50),
            voxops.box_overlap(boxes, boxes[:9]),
        ]

    assert_replays(call, lambda: (scores.uniform_(), boxes[:, 6].add_(1)))
