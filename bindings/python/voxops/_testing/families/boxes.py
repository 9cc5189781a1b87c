"""References, cases and samples for the overlap of boxes, and for NMS."""

import cmath
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

import voxops
from voxops._runtime.native import ops
from voxops._testing.case import FLOATS, Trial, case
from voxops._testing.sample import Calls, Scene, samples

MODES = ("iou", "iof", "intersection")
FOOTPRINT = [0, 1, 3, 4, 6]
Row = Sequence[float]


def as_box(row: Row) -> Row:
    """(x, y, z, dx, dy, dz, yaw), from any of the three layouts."""
    if len(row) == 4:
        x1, y1, x2, y2 = row
        row = ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, 0)
    return (row[0], row[1], 0, row[2], row[3], 1, row[4]) if len(row) == 5 else row


def outline(box: Row, origin: complex) -> list[complex]:
    """The footprint's corners as x + iy, anticlockwise."""
    centre, heading = complex(*box[:2]) - origin, cmath.exp(1j * box[6])
    signs = ((1, 1), (-1, 1), (-1, -1), (1, -1))
    return [centre + complex(u * box[3], v * box[4]) / 2 * heading for u, v in signs]


def sides(ring: list[complex]) -> list[tuple[complex, complex]]:
    return list(itertools.pairwise(ring + ring[:1]))


def clipped_area(a: Row, b: Row) -> float:
    """The area that is left of one footprint after cutting it along each side of the other."""
    origin = complex(*a[:2])
    ring = outline(a, origin)
    for start, stop in sides(outline(b, origin)):
        edges, ring = sides(ring), []
        for p, q in edges:
            p_depth, q_depth = (((v - start) * (stop - start).conjugate()).imag for v in (p, q))
            if p_depth >= 0:
                ring.append(p)
            if (p_depth >= 0) != (q_depth >= 0):
                ring.append(p + (q - p) * p_depth / (p_depth - q_depth))
    return sum((p.conjugate() * q).imag for p, q in sides(ring)) / 2


def exact_overlap(first: Row, second: Row, mode: str = "iou") -> float:
    """By polygon clipping in float64, for valid boxes."""
    a, b = as_box(first), as_box(second)
    if math.dist(a[:2], b[:2]) > (math.hypot(*a[3:5]) + math.hypot(*b[3:5])) / 2:
        return 0
    height = min(a[5], b[5], (a[5] + b[5]) / 2 - abs(a[2] - b[2]))
    shared = clipped_area(a, b) * max(height, 0)
    own, other = math.prod(a[3:6]), math.prod(b[3:6])
    return shared / {"iou": own + other - shared, "iof": own, "intersection": 1}[mode]


def exact_aligned(first: Tensor, second: Tensor, mode: str = "iou") -> Tensor:
    pairs = zip(first.tolist(), second.tolist(), strict=True)
    return torch.tensor([exact_overlap(a, b, mode) for a, b in pairs], dtype=torch.float64)


def greedy(
    boxes: Tensor, scores: Tensor, threshold: float, classes: Tensor, rows: Sequence[int]
) -> list[int]:
    """The kept ones of `rows`."""
    shapes, values, labels = boxes.tolist(), scores.tolist(), classes.tolist()
    kept: list[int] = []
    for row in sorted(rows, key=lambda row: -values[row]):
        rivals = (other for other in kept if labels[other] == labels[row])
        if all(exact_overlap(shapes[other], shapes[row]) <= threshold for other in rivals):
            kept.append(row)
    return kept


def some_boxes(t: Trial, count: int, width: int, dtype: torch.dtype, spread: float = 1) -> Tensor:
    """Boxes with sides of 1.5 to 3.5, whose centres have the deviation `spread`."""
    centres = t.floats(count, 3, dtype=torch.float64) * torch.tensor([spread, spread, 0.4])
    sizes = 2.5 + t.floats(count, 3, dtype=torch.float64).tanh()
    if width == 4:
        return torch.cat([(centres - sizes / 2)[:, :2], (centres + sizes / 2)[:, :2]], 1).to(dtype)
    boxes = torch.cat([centres, sizes, t.floats(count, 1, dtype=torch.float64, scale=3)], 1)
    return (boxes[:, FOOTPRINT] if width == 5 else boxes).to(dtype)


def hard_pairs(t: Trial, kind: str, count: int) -> tuple[Tensor, Tensor]:
    """float32 boxes [count, 7] on which a list of vertices with tolerances goes wrong."""
    first, second = (some_boxes(t, count, 7, torch.float64) for _ in range(2))
    fraction = t.floats(count, dtype=torch.float64).sigmoid()
    heading = torch.stack([first[:, 6].cos(), first[:, 6].sin()], 1)
    if kind not in ("general", "tiny", "distant"):
        second = first.clone()
    if kind == "half_turn":
        second[:, 6] += math.pi
    elif kind == "quarter_turn":
        second[:, 3:5] = first[:, [4, 3]]
        second[:, 6] += math.pi / 2
    elif kind == "barely_turned":
        second[:, 6] += 10 ** (-8 * fraction)
    elif kind == "shortened":
        second[:, 3] *= fraction
    elif kind == "shifted":
        second[:, :2] += heading * (fraction * first[:, 3])[:, None]
    elif kind == "touching":
        second[:, :2] += heading * first[:, 3:4]
    elif kind == "nested":
        second[:, 3:6] *= 0.3 * fraction[:, None]
        second[:, 6] += 6 * fraction
    for boxes in (first, second):
        if kind == "tiny":
            boxes[:, :6] *= 1e-4
        elif kind == "distant":
            boxes[:, :3] += torch.tensor([5e5, 4e6, 900])
    return first.float(), second.float()


HARD_KINDS = (
    *("general", "identical", "half_turn", "quarter_turn", "barely_turned"),
    *("shortened", "shifted", "touching", "nested", "tiny", "distant"),
)


@case("box_overlap", kind=HARD_KINDS)
def float32_is_within_1e5_of_exact(t: Trial, kind: str) -> None:
    first, second = hard_pairs(t, kind, 400)
    for a, b in ((first, second), (second[:, FOOTPRINT], first[:, FOOTPRINT])):
        got = voxops.box_overlap(t.put(a), t.put(b), aligned=True).cpu()
        torch.testing.assert_close(got.double(), exact_aligned(a, b), rtol=0, atol=1e-5)
        t.equal(t.put(got.clamp(0, 1)), got)


@case("box_overlap", width=(5, 7), mode=MODES, dtype=FLOATS, shape=((19, 35),))
@case(
    "box_overlap",
    width=(5,),
    mode=("iou",),
    dtype=(torch.float32,),
    shape=((0, 3), (3, 0), (1, 4200), (4200, 1), (70, 130)),
)
def all_pairs(t: Trial, width: int, mode: str, dtype: torch.dtype, shape: tuple[int, int]) -> None:
    first, second = (some_boxes(t, count, width, dtype, spread=2) for count in shape)
    rows, columns = first.repeat_interleave(shape[1], 0), second.repeat(shape[0], 1)
    got = voxops.box_overlap(t.put(first), t.put(second), mode)
    largest = 3.5**3 if mode == "intersection" else 1
    t.close(got, exact_aligned(rows, columns, mode).view(shape), dtype, 4 * largest)
    aligned = voxops.box_overlap(t.put(rows), t.put(columns), mode, aligned=True)
    t.equal(got.flatten(), aligned.cpu())


@case("box_overlap", width=(5, 7), mode=MODES, dtype=(torch.float32, torch.float64))
def gradients_are_the_slopes_of_the_exact_overlap(
    t: Trial, width: int, mode: str, dtype: torch.dtype
) -> None:
    pair = torch.stack([some_boxes(t, 20, width, dtype) for _ in range(2)])
    leaves = [t.put(boxes).requires_grad_() for boxes in pair]
    weights = t.floats(20, dtype=dtype)
    overlap = voxops.box_overlap(leaves[0], leaves[1], mode, aligned=True)
    got = torch.stack(torch.autograd.grad(overlap, leaves, t.put(weights))).cpu()

    want = torch.zeros_like(pair, dtype=torch.float64)
    for side, column in itertools.product(range(2), range(width)):
        step = torch.zeros_like(want)
        step[side, :, column] = 1e-6
        up, down = (exact_aligned(moved[0], moved[1], mode) for moved in (pair + step, pair - step))
        want[side, :, column] = (up - down) / 2e-6 * weights
    tolerance = (1e-5 if dtype == torch.float32 else 1e-7) * float(want.abs().max())
    torch.testing.assert_close(got.double(), want, rtol=0, atol=tolerance)


@case("box_overlap", width=(5, 7), value=(0, -2, math.nan, math.inf))
def invalid_boxes_overlap_nothing(t: Trial, width: int, value: float) -> None:
    sizes = [2, 3] if width == 5 else [3, 4, 5]
    spoilt = [[column] for column in (sizes if math.isfinite(value) else range(width))]
    good = some_boxes(t, len(spoilt) + 1, width, torch.float32, spread=0.1)
    bad = good.clone()
    for row, columns in enumerate([*spoilt, sizes[-2:]]):
        bad[row, columns] = value
    for mode, pair in itertools.product(MODES, ((good, bad), (bad, good), (bad, bad))):
        first, second = (t.put(boxes).requires_grad_() for boxes in pair)
        t.equal(voxops.box_overlap(first, second, mode), torch.zeros(len(bad), len(bad)))
        overlap = voxops.box_overlap(first, second, mode, aligned=True)
        t.equal(overlap, torch.zeros(len(bad)))
        for grad in torch.autograd.grad(overlap.sum(), (first, second)):
            t.equal(grad, torch.zeros_like(bad))


@case("nms", width=(4, 5, 7), dtype=FLOATS, count=(150,), threshold=(0.313,))
@case("nms", width=(4, 5), dtype=(torch.float32,), count=(0, 1, 65, 600), threshold=(0, 0.613))
def keeps_the_greedy_rows(
    t: Trial, width: int, dtype: torch.dtype, count: int, threshold: float
) -> None:
    boxes, scores = some_boxes(t, count, width, dtype, spread=4), t.ints(-20, 20, count).to(dtype)
    want = greedy(boxes, scores, threshold, torch.zeros(count), range(count))
    t.equal(voxops.nms(t.put(boxes), t.put(scores), threshold), want, torch.int64)
    for size in (0, 7, count + 3):
        padded = voxops.nms_padded(t.put(boxes), t.put(scores), threshold, max_count=size)
        t.equal(padded, (want + [-1] * size)[:size], torch.int64)


@case("nms", width=(4, 7), max_count=(9, 300))
def samples_and_classes_stay_apart(t: Trial, width: int, max_count: int) -> None:
    offsets = [5, 70, 70, 71, 100, 128, 390]
    boxes, scores = some_boxes(t, 400, width, torch.float32, spread=2), t.floats(400)
    classes = t.ints(-1, 2, 400, dtype=torch.int64) << 40
    scores[::17] = math.nan
    want = [
        greedy(boxes, scores, 0.2, classes, [r for r in range(*ends) if scores[r] > -1])[:max_count]
        for ends in itertools.pairwise(offsets)
    ]
    padded = [rows + [-1] * (max_count - len(rows)) for rows in want]
    for function, rows in ((voxops.nms, [*itertools.chain(*want)]), (voxops.nms_padded, padded)):
        got = function(
            t.put(boxes),
            t.put(scores),
            0.2,
            classes=t.put(classes),
            offsets=t.put(torch.tensor(offsets, dtype=torch.int32)),
            score_threshold=-1,
            max_count=max_count,
        )
        t.equal(got, rows)


# Sample arguments.


def _pair(s: Scene, width: int, first_rows: int, second_rows: int) -> dict[str, Tensor]:
    counts = {"first": first_rows, "second": second_rows}
    return {name: s.put(some_boxes(s, count, width, s.dtype)) for name, count in counts.items()}


def _leaves(s: Scene, width: int, *batch: int) -> dict[str, Tensor]:
    """Aligned boxes in few rows, since a check of gradients makes two calls for each number."""
    rows = s.rows // 4
    pair = _pair(s, width, rows, rows)
    return {name: x.view(*batch, rows, width).requires_grad_() for name, x in pair.items()}


def _candidates(s: Scene, width: int) -> dict[str, object]:
    boxes = s.put(some_boxes(s, s.rows, width, s.dtype))
    return {"boxes": boxes, "scores": s.values(s.rows), "iou_threshold": 0.1}


def _nms_options(s: Scene) -> dict[str, object]:
    return {
        "classes": s.put(s.ints(0, 2, s.rows)),
        "offsets": s.put(torch.tensor([0, s.rows // 3, s.rows], dtype=torch.int32)),
        "score_threshold": -1.0,
        "max_count": 6,
    }


@samples(ops._pairwise_overlap.default)
def _pairwise_overlap(s: Scene) -> Calls:
    yield {**_pair(s, 7, s.rows, 3), "mode": "iof"}


@samples(ops._aligned_overlap.default)
def _aligned_overlap(s: Scene) -> Calls:
    yield {**_leaves(s, 7), "mode": "iou"}


@samples(ops._aligned_overlap_backward.default)
def _aligned_overlap_backward(s: Scene) -> Calls:
    yield {"grad": s.values(s.rows), **_pair(s, 5, s.rows, s.rows), "mode": "iou"}


@samples(voxops.box_overlap)
def box_overlap(s: Scene) -> Calls:
    yield {**_leaves(s, 5, 1), "mode": "iof", "aligned": True}
    yield _pair(s, 5, s.rows, 3)


@samples(ops._nms.default)
def _nms(s: Scene) -> Calls:
    yield _candidates(s, 5) | _nms_options(s)
    yield _candidates(s, 4) | dict.fromkeys(_nms_options(s))


@samples(ops._nms_padded.default)
def _nms_padded(s: Scene) -> Calls:
    yield _candidates(s, 4) | _nms_options(s)
    yield _candidates(s, 4) | dict.fromkeys(_nms_options(s)) | {"max_count": 40}


@samples(voxops.nms)
def nms(s: Scene) -> Calls:
    yield _candidates(s, 7)


@samples(voxops.nms_padded)
def nms_padded(s: Scene) -> Calls:
    boxes = s.put(some_boxes(s, 2 * s.rows, 4, s.dtype)).view(2, s.rows, 4)
    yield {"boxes": boxes, "scores": s.values(2, s.rows), "iou_threshold": 0.3, "max_count": 8}
