"""References, cases and samples for points in boxes and RoI pooling."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import voxops
from voxops._runtime.native import ops
from voxops._testing.case import FLOATS, NOT_FLOAT32, REDUCTIONS, Trial, case
from voxops._testing.sample import Calls, Scene, samples

FORMS = ("single", "dense", "stacked")
GRID = (3, 2, 4)


def places_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """float64 [N, M, 3]: where each point lies on each box's axes, from 0 to 1 if it is inside."""
    shifts = points.double()[:, None] - boxes.double()[:, :3]
    ground = torch.complex(shifts[..., 0], shifts[..., 1]) * torch.exp(-1j * boxes.double()[:, 6])
    return torch.stack([ground.real, ground.imag, shifts[..., 2]], 2) / boxes.double()[:, 3:6] + 0.5


def some_boxes(t: Trial, count: int, dtype: torch.dtype) -> Tensor:
    """They overlap, and every fifth lies far above all points."""
    centres, sizes = t.floats(count, 3), t.floats(count, 3).abs() + 1.5
    centres[4::5, 2] += 40
    return torch.cat([centres, sizes, t.floats(count, 1, scale=3)], 1).to(dtype)


def clear_points(t: Trial, count: int, boxes: Tensor) -> Tensor:
    """Points in the order of x, of which none is so near a cell's border that rounding decides."""
    points = t.floats(2 * count + 8, 3, scale=1.5).to(boxes.dtype)
    cells = places_in_boxes(points, boxes) * torch.tensor(GRID)
    points = points[((cells - cells.round()).abs() > 5e-5).flatten(1).all(1)][:count]
    return points[points[:, 0].argsort(stable=True)]


class Batch(NamedTuple):
    """Points and boxes in one of FORMS, with the reference's view of them as stacked rows."""

    arguments: dict[str, Any]
    places: Tensor
    inside: Tensor
    """bool [all points, all boxes]."""

    def per_point(self, rows: Tensor) -> Tensor:
        return rows.reshape(*self.arguments["points"].shape[:-1], *rows.shape[1:])

    def per_box(self, rows: Tensor) -> Tensor:
        return rows.reshape(*self.arguments["boxes"].shape[:-1], *rows.shape[1:])

    def members(self) -> list[list[int]]:
        return [column.nonzero().flatten().tolist() for column in self.inside.T]


def some_batch(t: Trial, form: str, dtype: torch.dtype, points: int, boxes: int) -> Batch:
    """A stacked one has a sample with no points, one with no boxes, and gaps at both ends."""
    if form == "stacked":
        point_starts = [min(1, points), points // 3, points // 3, points // 2, points * 9 // 10]
        box_starts = [min(1, boxes), boxes // 3, boxes // 2, boxes // 2, boxes * 9 // 10]
    else:
        count = 3 if form == "dense" else 1
        point_starts = [sample * points for sample in range(count + 1)]
        box_starts = [sample * boxes for sample in range(count + 1)]
        points, boxes = count * points, count * boxes
    box_rows = some_boxes(t, boxes, dtype)
    point_rows = clear_points(t, points, box_rows)
    places = places_in_boxes(point_rows, box_rows)
    together = torch.zeros(points, boxes, dtype=torch.bool)
    for rows, columns in zip(*map(itertools.pairwise, (point_starts, box_starts)), strict=True):
        together[slice(*rows), slice(*columns)] = True

    arguments = {"points": point_rows, "boxes": box_rows}
    if form == "dense":
        arguments = {key: torch.stack(rows.tensor_split(3)) for key, rows in arguments.items()}
    elif form == "stacked":
        arguments["point_offsets"] = torch.tensor(point_starts, dtype=torch.int32)
        arguments["box_offsets"] = torch.tensor(box_starts, dtype=torch.int32)
    inside = together & ((places > 0) & (places < 1)).all(2)
    return Batch({key: t.put(value) for key, value in arguments.items()}, places, inside)


def pool_cells(batch: Batch, features: Tensor, reduce: str, max_points: int | None) -> Tensor:
    pooled = (
        features.new_zeros(batch.inside.shape[1], *GRID, features.shape[1]) + features[:0].sum()
    )
    cell_of = (batch.places * torch.tensor(GRID)).long()
    for box, rows in enumerate(batch.members()):
        cells: dict[tuple[int, ...], list[int]] = {}
        for row, cell in zip(rows, cell_of[rows, box].tolist(), strict=True):
            cells.setdefault((box, *cell), []).append(row)
        for place, members in cells.items():
            used = features[members[:max_points]]
            pooled[place] = used.max(0).values if reduce == "max" else getattr(used, reduce)(0)
    return batch.per_box(pooled)


SIZES = ((0, 4), (40, 0), (1, 1), (700, 12), (300, 290))


@case("regions", form=FORMS, dtype=(torch.float32,), size=range(len(SIZES)))
@case("regions", form=("dense",), dtype=NOT_FLOAT32, size=(3,))
def boxes_of_each_point(t: Trial, form: str, dtype: torch.dtype, size: int) -> None:
    points, boxes = SIZES[size]
    batch = some_batch(t, form, dtype, points, boxes)
    first = [row.index(True) if True in row else -1 for row in batch.inside.tolist()]
    if form == "dense":
        first = [box if box < 0 else box % boxes for box in first]
    want = batch.per_point(torch.tensor(first, dtype=torch.int32))
    t.equal(voxops.points_in_boxes(**batch.arguments), want)
    if form != "stacked":
        count = 3 if form == "dense" else 1
        mask = batch.per_point(batch.inside.view(count * points, count, boxes).any(1))
        t.equal(voxops.points_in_boxes_mask(**batch.arguments), mask)


@case("regions", form=FORMS, dtype=(torch.float32,), reduce=REDUCTIONS, max_points=(None, 2))
@case("regions", form=("single",), dtype=NOT_FLOAT32, reduce=("mean", "max"), max_points=(3,))
def cells_reduce_their_points(
    t: Trial, form: str, dtype: torch.dtype, reduce: str, max_points: int | None
) -> None:
    batch = some_batch(t, form, dtype, 600, 10 if form == "stacked" else 5)
    features = batch.per_point(t.floats(len(batch.inside), 5, dtype=dtype))
    if reduce == "max":
        features = features.abs()  # The reference on absolute values then has the same winners.
    t.multilinear(
        lambda features: voxops.roi_aware_pool(
            features=features, grid=GRID, reduce=reduce, max_points=max_points, **batch.arguments
        ),
        lambda features: pool_cells(batch, features.flatten(0, -2), reduce, max_points),
        t.put(features).requires_grad_(),
    )


@case("regions", form=FORMS, dtype=(torch.float32,), points=(0, 1500), slots=(1, 70, 600))
@case("regions", form=("dense",), dtype=FLOATS, points=(200,), slots=(20,))
def slots_repeat_the_first_points(
    t: Trial, form: str, dtype: torch.dtype, points: int, slots: int
) -> None:
    batch = some_batch(t, form, dtype, points, 10)
    members = batch.members()
    gap = len(batch.inside)
    rows = [list(itertools.islice(itertools.cycle(rows or [gap]), slots)) for rows in members]

    def pool(features: Tensor) -> Tensor:
        pooled, counts = voxops.roi_point_pool(
            features=features, num_points=slots, **batch.arguments
        )
        want = torch.tensor([min(len(rows), slots) for rows in members], dtype=torch.int32)
        t.equal(counts, batch.per_box(want))
        return pooled

    def reference(features: Tensor) -> Tensor:
        with_zeros = torch.cat([features.flatten(0, -2), features.new_zeros(1, 5)])
        return batch.per_box(with_zeros[torch.tensor(rows)])

    features = batch.per_point(t.floats(len(batch.inside), 5, dtype=dtype))
    t.multilinear(pool, reference, t.put(features).requires_grad_())


@case("regions")
def borders_follow_the_one_formula(t: Trial) -> None:
    """These points lie on faces and between cells but for rounding, so a fused step moves some."""
    box = some_boxes(t, 1, torch.float32)
    x, y, z, dx, dy, dz, yaw = box[0].numpy()
    corners = torch.stack([t.ints(0, cells + 1, 3000) / cells for cells in GRID], 1).double()
    corners[:2000, 1], corners[2000:, 0] = t.floats(2000).sigmoid(), t.floats(1000).sigmoid()
    local = (corners - 0.5) * box[0, 3:6]
    ground = torch.complex(local[:, 0], local[:, 1]) * np.exp(1j * float(yaw))
    points = (torch.stack([ground.real, ground.imag, local[:, 2]], 1) + box[0, :3]).float()

    cosine, sine = np.float32(math.cos(yaw)), np.float32(math.sin(yaw))
    east, north, up = (points.numpy() - np.array([x, y, z])).T
    offsets = np.stack([east * cosine + north * sine, north * cosine - east * sine, up], 1)
    sizes, grid = np.array([dx, dy, dz]), np.array(GRID, np.float32)
    inside = (abs(offsets[:, :2]) < sizes[:2] / 2).all(1) & (abs(up) <= dz / 2)
    cells = np.minimum((offsets + sizes / 2) / (sizes / grid), grid - 1).astype(np.int64)
    want = np.where(inside, np.ravel_multi_index(tuple(cells.T), GRID, mode="clip"), -1)

    t.equal(voxops.points_in_boxes_mask(t.put(points), t.put(box))[:, 0], inside)
    # If each cell's gradient is its number plus 1, a point's gradient tells its cell.
    ones = t.put(torch.ones(len(points), 1)).requires_grad_()
    pooled = voxops.roi_aware_pool(t.put(points), ones, t.put(box), GRID, "sum")
    numbers = t.put(torch.arange(1.0, pooled.numel() + 1).view(pooled.shape))
    t.equal(torch.autograd.grad(pooled, ones, numbers)[0][:, 0], want + 1, torch.float32)


@case("regions", column=range(7))
def a_box_with_a_nan_or_no_size_is_empty(t: Trial, column: int) -> None:
    values = (math.nan, 0, -2) if column in (3, 4, 5) else (math.nan, math.inf)
    boxes = torch.tensor([0.0, 0, 0, 2, 2, 2, 0]).repeat(len(values) + 1, 1)
    boxes[:-1, column] = torch.tensor(values)
    points, boxes = t.put(torch.zeros(1, 3)), t.put(boxes)
    only_the_last = [0] * len(values) + [1]
    t.equal(voxops.points_in_boxes(points, boxes), [len(values)], torch.int32)
    t.equal(voxops.roi_point_pool(points, points, boxes, 2)[1], only_the_last, torch.int32)
    pooled = voxops.roi_aware_pool(points, t.put(torch.ones(1, 1)), boxes, 1)
    t.equal(pooled.flatten(), only_the_last, torch.float32)


@case("regions", value=(math.nan, math.inf, -math.inf))
def a_point_that_is_not_finite_is_outside_and_hides_no_other(t: Trial, value: float) -> None:
    points = t.put(torch.cat([torch.full((3,), value).diag(), torch.zeros(1, 3)]))
    for yaw in (0, 2):
        box = t.put(torch.tensor([[0.0, 0, 0, 2, 2, 2, yaw]]))
        t.equal(voxops.points_in_boxes(points, box), [-1, -1, -1, 0], torch.int32)
        t.equal(voxops.roi_point_pool(points, points, box, 2)[1], [1], torch.int32)


# Sample arguments.


def scenes(s: Scene, forms: tuple[str, ...] = FORMS[1:]) -> Calls:
    for form in forms:
        batch = (2,) if form == "dense" else ()
        boxes = some_boxes(s, 4, s.dtype).view(*batch, -1, 7)
        rows = s.rows // 2 if batch else s.rows
        scene = {"points": s.values(*batch, rows, 3), "boxes": s.put(boxes)}
        starts = {"point_offsets": [0, rows // 3, rows], "box_offsets": [0, 1, 4]}
        for name, offsets in starts.items() if form == "stacked" else ():
            scene[name] = s.put(torch.tensor(offsets, dtype=torch.int32))
        yield scene


def with_features(s: Scene) -> Calls:
    for scene in reversed(list(scenes(s))):
        yield {**scene, "features": s.leaf(*scene["points"].shape[:-1], 2)}


NO_OFFSETS = {"point_offsets": None, "box_offsets": None}


@samples(ops.points_in_boxes.default)
@samples(voxops.points_in_boxes)
def points_in_boxes(s: Scene) -> Calls:
    yield from scenes(s, FORMS[::-1])


@samples(voxops.points_in_boxes_mask)
def points_in_boxes_mask(s: Scene) -> Calls:
    yield from scenes(s, FORMS[:2])


@samples(ops._box_mask.default)
def _box_mask(s: Scene) -> Calls:
    for scene, as_int32 in zip(scenes(s, FORMS[:2]), (False, True), strict=True):
        yield {**scene, "as_int32": as_int32}


@samples(ops._roi_aware_pool.default)
@samples(voxops.roi_aware_pool)
def roi_aware_pool(s: Scene) -> Calls:
    for scene, reduce, cap in zip(with_features(s), ("max", "mean"), (None, 2), strict=True):
        yield {**NO_OFFSETS, **scene, "grid": [2, 1, 2], "reduce": reduce, "max_points": cap}


@samples(ops.roi_point_pool.default)
@samples(voxops.roi_point_pool)
def roi_point_pool(s: Scene) -> Calls:
    for scene in with_features(s):
        yield {**scene, "num_points": 5}


@samples(ops._centre_boxes.default)
def _centre_boxes(s: Scene) -> Calls:
    for scene in scenes(s, ("stacked", "dense")):
        yield {"boxes": scene["boxes"]}


@samples(ops._box_slots.default)
def _box_slots(s: Scene) -> Calls:
    for scene in scenes(s, ("stacked", "single")):
        yield {**NO_OFFSETS, **scene, "slots": 5}


@samples(ops._roi_aware_pool_backward.default)
def _roi_aware_pool_backward(s: Scene) -> Calls:
    for scene, reduce, cap in zip(with_features(s), ("max", "mean"), (None, 2), strict=True):
        options = {**NO_OFFSETS, **scene, "grid": [2, 1, 2], "reduce": reduce, "max_points": cap}
        pooled, counts, decisive_rows = ops._roi_aware_pool.default(**options)
        del options["features"]
        grad = s.leaf(*pooled.shape)
        yield {"grad": grad, "counts": counts, "decisive_rows": decisive_rows, **options}
