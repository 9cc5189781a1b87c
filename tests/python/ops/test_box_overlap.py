"""The pairs on which overlaps are known to go wrong, and the overlap's arguments."""

import math

import pytest
import torch

import voxops
from voxops._testing import Trial
from voxops._testing.families.boxes import HARD_KINDS, MODES, hard_pairs, some_boxes

CAR = (12.5, -7, 4.4, 1.8, 0.7)
ULP = 2**-20  # Of 12.5 in float32.


def overlap(first, second, device, mode="iou"):
    """The overlap of two rows, which must be the same for all pairs and aligned."""
    a, b = (torch.tensor([row], dtype=torch.float32, device=device) for row in (first, second))
    value = voxops.box_overlap(a, b, mode).item()
    assert voxops.box_overlap(a, b, mode, aligned=True).item() == value
    return value


def raised(rectangle):
    return (*rectangle[:2], 3, *rectangle[2:4], 1.5, rectangle[4])


KNOWN_PAIRS = {
    "turned by pi": (CAR, (*CAR[:4], 0.7 + math.pi), 1),
    "moved by one ulp": (CAR, (12.5 + ULP, *CAR[1:]), 1),
    "two spellings": ((3, 1, 4, 2, 0.3), (3, 1, 2, 4, 0.3 + math.pi / 2), 1),
    "collinear edges": ((0, 0, 8, 1, math.pi / 4), (2, 2, 1, 1, math.pi / 4), 0.125),
    "a shortened copy": ((0, 0, 4, 2, 0.5), (0, 0, 2, 2, 0.5), 0.5),
    "tiny": ((0, 0, 2e-4, 2e-4, 0), (1e-4, 0, 2e-4, 2e-4, 0), 1 / 3),
    "a narrow gap": ((0, 0, 0.1, 0.1, 0), (0.105, 0, 0.1, 0.1, 0), 0),
    "map coordinates": ((5e5, 4e6, 4, 2, 0), (5e5 + 1, 4e6, 4, 2, 0), 0.6),
    "yaw towards +y": ((0, 0, 8, 1, math.pi / 4), (2, 2, 1, 0.5, math.pi / 4), 0.0625),
    "yaw towards -y": ((0, 0, 8, 1, -math.pi / 4), (2, 2, 1, 0.5, -math.pi / 4), 0),
}


@pytest.mark.parametrize("name", KNOWN_PAIRS)
def test_known_pairs(name, device):
    first, second, want = KNOWN_PAIRS[name]
    for a, b in ((first, second), (second, first), (raised(first), raised(second))):
        assert overlap(a, b, device) == pytest.approx(want, rel=2e-6, abs=0)


def test_a_box_with_itself_gives_exactly_1_and_no_gradient(device):
    boxes = some_boxes(Trial("itself", "cpu"), 500, 7, torch.float32, spread=50).to(device)
    first, second = (boxes.clone().requires_grad_() for _ in range(2))
    iou = voxops.box_overlap(first, second, aligned=True)
    assert iou.cpu().eq(1).all()
    for grad in torch.autograd.grad(iou.sum(), (first, second)):
        torch.testing.assert_close(grad.cpu(), torch.zeros(500, 7), rtol=0, atol=1e-6)


@pytest.mark.parametrize("column", [3, 4], ids=["size", "angle"])
def test_collinear_edges_part_with_no_jump(column, device):
    long = torch.tensor([[0, 0, 8, 1, math.pi / 4]])
    short = torch.tensor([2, 2, 1, 1, math.pi / 4]).repeat(201, 1)
    short[:, column] += torch.linspace(-1e-5, 1e-5, 201)
    got = voxops.box_overlap(long.to(device), short.to(device)).cpu()
    torch.testing.assert_close(got, torch.full((1, 201), 0.125), rtol=0, atol=2e-6)


def test_a_sliver(device):
    sliver, square = (0, 0, 1e-6, 500, 0.4), (0, 0, 20, 20, 1)
    want = 1e-6 * 20 / math.cos(0.6) / 400
    assert overlap(sliver, square, device) == pytest.approx(want, rel=1e-5)
    assert 0 <= overlap(square, sliver, device) <= want + 1e-6


def test_a_speck_lies_wholly_within_a_field(device):
    assert overlap((3, 4, 1e-3, 2e-3, 0.3), (0, 0, 900, 700, 1), device, "iof") == 1


def test_z_is_the_centre(device):
    assert overlap((0, 0, 0, 2, 2, 2, 0), (0, 0, 1, 2, 2, 2, 0), device) == pytest.approx(1 / 3)
    assert overlap((0, 0, 0, 2, 2, 2, 0), (0, 0, 1.5, 2, 2, 1, 0), device) == 0


@pytest.mark.parametrize("kind", HARD_KINDS)
def test_gradients_are_finite_on_hard_pairs(kind, device):
    pair = [x.to(device).requires_grad_() for x in hard_pairs(Trial(kind, "cpu"), kind, 200)]
    grads = torch.autograd.grad(voxops.box_overlap(*pair, aligned=True).sum(), pair)
    assert all(grad.cpu().isfinite().all() for grad in grads)


def test_a_shared_edge_counts_once(device):
    """Lengthening the inner box adds a strip of the common width."""
    inner = torch.tensor([[0, 0, 2, 2, 0.5]], device=device, requires_grad=True)
    outer = torch.tensor([[0, 0, 4, 2, 0.5]], device=device, requires_grad=True)
    area = voxops.box_overlap(inner, outer, "intersection", aligned=True)
    grads = torch.autograd.grad(area.sum(), (inner, outer))
    assert [grad.tolist() for grad in grads] == [[[0, 0, 2, 1, 0]], [[0, 0, 0, 1, 0]]]


@pytest.mark.parametrize("mode", MODES)
def test_float32_bits_equal_those_of_the_cpu(mode, accelerator):
    pairs = [hard_pairs(Trial(kind, "cpu"), kind, 50) for kind in HARD_KINDS]
    first, second = (torch.cat(side) for side in zip(*pairs, strict=True))
    got = voxops.box_overlap(first.to(accelerator), second.to(accelerator), mode)
    assert torch.equal(got.cpu(), voxops.box_overlap(first, second, mode))


def test_half_predictions_meet_float32_targets_in_float32(device):
    predicted = torch.tensor([[1000, 0, 4, 2, 0]], dtype=torch.half, device=device).requires_grad_()
    target = torch.tensor([[1000.1, 0, 4, 2, 0]], device=device)
    with torch.autocast(device, torch.half):
        iou = voxops.box_overlap(predicted, target, aligned=True)
    iou.sum().backward()
    assert (iou.dtype, predicted.grad.dtype) == (torch.float32, torch.half)
    assert iou.item() == pytest.approx(3.9 / 4.1, rel=1e-4)


def test_all_pairs_refuse_a_gradient():
    boxes = torch.ones(2, 5, requires_grad=True)
    with pytest.raises(RuntimeError, match="not implemented"):
        voxops.box_overlap(boxes, boxes).sum().backward()


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        ((2, 9), (2, 9), {}, "first must have 5 or 7 columns"),
        ((2, 5), (2, 7), {}, r"second must have shape \[2, 5\]"),
        ((2, 5), (3, 5), {"aligned": True}, r"second must have shape \[2, 5\]"),
        ((2, 3, 5), (3, 2, 5), {"aligned": True}, r"second must have shape \[2, 3, 5\]"),
        ((2, 5), (2, 5), {"mode": "giou"}, "mode must be"),
    ],
)
def test_errors_name_the_argument(first, second, options, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        voxops.box_overlap(torch.ones(first), torch.ones(second), **options)
