"""References, cases and samples for dynamic and hard voxelization."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

import voxops
import voxops.mmcv
from voxops._runtime.native import ops
from voxops._testing import references
from voxops._testing.case import FLOATS, LAYOUTS, Trial, case
from voxops._testing.sample import Calls, Scene, samples

SIZE = (0.5, 0.4, 1.5)
RANGE = (-3.0, -2.0, -3.0, 3.0, 2.8, 3.0)
UNIT = ((1.0, 1.0, 1.0), (0.0, 0.0, 0.0, 4.0, 1.0, 1.0))


# References. They call nothing of voxops.


def grid_cells(points: Tensor, voxel_size: Sequence[float], bounds: Sequence[float]) -> Tensor:
    size = np.array(voxel_size, np.float32)
    low, high = np.array(bounds, np.float32).reshape(2, 3)
    counts = np.floor(((high - low) / size).astype(np.float64) + 0.5)
    if points.dtype == torch.float64:  # They are measured in their own precision, on as many cells.
        size, low = np.array(voxel_size), np.array(bounds[:3])
    with np.errstate(invalid="ignore", over="ignore"):
        cells = np.floor((references.positions_of(points)[:, :3] - low) / size)
    cells[~((cells >= 0) & (cells < counts)).all(axis=1)] = -1
    return torch.from_numpy(cells[:, ::-1].astype(np.int32))


def hard_voxels(
    points: Tensor, cells: Tensor, max_points: int, max_voxels: int | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Voxels, coordinates, counts and each point's slot. `cells` may start with a sample column."""
    kept: references.Members = {}
    per_sample: dict[tuple[int, ...], int] = {}
    for cell, rows in references.members(cells, drop_negative=True).items():
        per_sample[cell[:-3]] = per_sample.get(cell[:-3], 0) + 1
        if max_voxels is None or per_sample[cell[:-3]] <= max_voxels:
            kept[cell] = rows[:max_points]
    slots = [-1] * len(points)
    for voxel, rows in enumerate(kept.values()):
        for place, row in enumerate(rows):
            slots[row] = voxel * max_points + place
    slot = torch.tensor(slots, dtype=torch.int32)
    voxels = points.new_zeros(len(kept), max_points, points.shape[1])
    voxels.view(-1, points.shape[1])[slot[slot >= 0]] = points.detach()[slot >= 0]
    counts = torch.tensor([len(rows) for rows in kept.values()], dtype=torch.int32)
    return voxels, references.rows_of(kept, cells), counts, slot


# Conformance cases.


def along_x(*xs: float) -> Tensor:
    return torch.tensor([[x, 0.5, 0.5] for x in xs])


def batch_cells(clouds: Sequence[Tensor]) -> Tensor:
    cells = grid_cells(torch.cat(list(clouds)), SIZE, RANGE)
    samples = torch.repeat_interleave(torch.tensor([len(cloud) for cloud in clouds]))
    return torch.cat([samples.int()[:, None], cells], 1)


def check_voxels(t: Trial, got: Sequence[Tensor], want: Sequence[Tensor]) -> None:
    for got_part, want_part in zip(got, want, strict=True):
        t.equal(got_part, want_part)


@case("dynamic_voxelize", dtype=FLOATS, rows=(0, 1, 5000))
def cells(t: Trial, dtype: torch.dtype, rows: int) -> None:
    points = t.floats(rows, 5, dtype=dtype, scale=2)
    got = voxops.dynamic_voxelize(t.put(points), SIZE, RANGE)
    t.equal(got, grid_cells(points, SIZE, RANGE))


@case("dynamic_voxelize", layout=LAYOUTS)
def any_layout(t: Trial, layout: str) -> None:
    points = t.floats(300, 4, scale=2)
    got = voxops.dynamic_voxelize(t.put(points, layout), SIZE, RANGE)
    t.equal(got, grid_cells(points, SIZE, RANGE))


@case("dynamic_voxelize")
def edges_and_non_finite_points(t: Trial) -> None:
    points = along_x(0, 3.5, 4, -0.01, math.nan, math.inf, -math.inf, 3e38)
    got = voxops.dynamic_voxelize(t.put(points), *UNIT)
    t.equal(got, [[0, 0, 0], [0, 0, 3]] + [[-1, -1, -1]] * 6, torch.int32)


@case("dynamic_voxelize")
def every_border_of_a_fine_grid(t: Trial) -> None:
    size, bounds = (0.05, 1, 1), (0, 0, 0, 70.4, 1, 1)
    points = along_x(*(0.05 * border for border in range(1409)))
    got = voxops.dynamic_voxelize(t.put(points), size, bounds)
    t.equal(got, grid_cells(points, size, bounds))


@case("dynamic_voxelize")
def the_rounded_grid_decides(t: Trial) -> None:
    points = t.put(along_x(2.2, 2.7))
    for high, xs in ((2.5, [2, 2]), (2.4, [-1, -1])):
        got = voxops.dynamic_voxelize(points, 1.0, (0, 0, 0, high, 1, 1))
        t.equal(got[:, 2], xs, torch.int32)


@case("dynamic_voxelize")
def float64_is_not_narrowed(t: Trial) -> None:
    points = torch.tensor([[1 - 1e-12, 0.5, 0.5]], dtype=torch.float64)
    t.equal(voxops.dynamic_voxelize(t.put(points), *UNIT), [[0, 0, 0]], torch.int32)


@case("dynamic_voxelize")
def batch(t: Trial) -> None:
    clouds = [t.floats(rows, 3, scale=2) for rows in (0, 200, 0, 300, 0)]
    t.equal(voxops.dynamic_voxelize([t.put(c) for c in clouds], SIZE, RANGE), batch_cells(clouds))


@case("hard_voxelize", dtype=FLOATS, columns=(3, 4, 8), layout=("contiguous",))
@case("hard_voxelize", dtype=(torch.float32,), columns=(4,), layout=LAYOUTS)
def values_and_gradients(t: Trial, dtype: torch.dtype, columns: int, layout: str) -> None:
    points = t.floats(2000, columns, dtype=dtype, scale=2)
    leaf = t.put(points, layout).requires_grad_()
    got = voxops.hard_voxelize(leaf, SIZE, RANGE, 3, 300)
    want = hard_voxels(points, grid_cells(points, SIZE, RANGE), 3, 300)
    check_voxels(t, got, want)
    grad, slots = t.floats(*want[0].shape, dtype=dtype), want[3]
    (got_grad,) = torch.autograd.grad(got.points, leaf, t.put(grad))
    t.equal(got_grad, torch.where(slots[:, None] >= 0, grad.flatten(0, 1)[slots], 0))


@case("hard_voxelize", rows=(0, 1, 40_000), max_points=(1, 100), max_voxels=(0, 7, None))
def caps(t: Trial, rows: int, max_points: int, max_voxels: int | None) -> None:
    points = t.floats(rows, 4)
    got = voxops.hard_voxelize(t.put(points), SIZE, RANGE, max_points, max_voxels)
    cells = grid_cells(points, SIZE, RANGE)
    check_voxels(t, got, hard_voxels(points, cells, max_points, max_voxels))


@case("hard_voxelize")
def the_scan_goes_on_past_a_cap(t: Trial) -> None:
    points = along_x(0.1, 1.1, 0.2, 1.2, 0.3, 0.4, 0.5)
    got = voxops.hard_voxelize(t.put(points), *UNIT, 2, 1)
    t.equal(got.points, points[None, [0, 2]])
    t.equal(got.counts, [2], torch.int32)


@case("hard_voxelize", rows=(0, 9))
def no_valid_point(t: Trial, rows: int) -> None:
    leaf = t.put(torch.full((rows, 4), math.nan)).requires_grad_()
    got = voxops.hard_voxelize(leaf, SIZE, RANGE, 5)
    t.equal(got.points, torch.zeros(0, 5, 4))
    t.equal(got.coords, torch.zeros(0, 3, dtype=torch.int32))
    t.equal(torch.autograd.grad(got.points.sum(), leaf)[0], torch.zeros(rows, 4))


@case("hard_voxelize", kind=("single", "with_empty_samples", "many"), max_voxels=(2, 100))
def batches(t: Trial, kind: str, max_voxels: int) -> None:
    sizes = {"single": [300], "with_empty_samples": [0, 500, 0, 40, 0], "many": [3] * 600}[kind]
    clouds = [t.floats(rows, 4, scale=2) for rows in sizes]
    got = voxops.hard_voxelize([t.put(cloud) for cloud in clouds], SIZE, RANGE, 2, max_voxels)
    want = hard_voxels(torch.cat(clouds), batch_cells(clouds), 2, max_voxels)
    check_voxels(t, got, want)


@case("hard_voxelize")
def a_grid_of_any_size(t: Trial) -> None:
    size, bounds = (1e-3,) * 3, (-1e6,) * 3 + (1e6,) * 3
    points = t.floats(200, 3, scale=1e5).repeat(2, 1)
    want = hard_voxels(points, grid_cells(points, size, bounds), 2, None)
    check_voxels(t, voxops.hard_voxelize(t.put(points), size, bounds, 2), want)


@case("hard_voxelize")
def calls_share_nothing(t: Trial) -> None:
    first, second = t.floats(500, 4), t.floats(500, 4)
    on_device = t.put(first)
    got = voxops.hard_voxelize(on_device, SIZE, RANGE, 3)
    voxops.hard_voxelize(t.put(second), SIZE, RANGE, 3)
    cells = grid_cells(first, SIZE, RANGE)
    check_voxels(t, got, hard_voxels(first, cells, 3, None))
    t.equal(on_device, first)


@case("hard_voxelize", deterministic=(True, False), layout=("contiguous", "column_slice"))
def into_buffers(t: Trial, deterministic: bool, layout: str) -> None:
    points = t.floats(900, 4, scale=2)
    cells = grid_cells(points, SIZE, RANGE)
    # Any order is allowed without `deterministic`, so no cap may bind, and rows are sorted.
    max_points, max_voxels = (3, 200) if deterministic else (40, 900)
    voxels = t.put(torch.zeros(max_voxels, max_points, 4), layout)
    coords = t.put(torch.zeros(max_voxels, 3, dtype=torch.int32), layout)
    counts, found = t.put(torch.zeros(max_voxels, dtype=torch.int32)), torch.tensor(0)
    grid = torch.tensor(SIZE), torch.tensor(RANGE)
    voxops.mmcv.hard_voxelize_forward(
        t.put(points),
        *grid,
        voxels,
        coords,
        counts,
        found,
        max_points,
        max_voxels,
        3,
        deterministic,
    )
    want = hard_voxels(points, cells, max_points, max_voxels)[:3]
    got = [buffer[: int(found)] for buffer in (voxels, coords, counts)]
    if deterministic:
        check_voxels(t, got, want)
    else:
        check_voxels(t, [t.put(part) for part in canonical(*got)], canonical(*want))


def canonical(voxels: Tensor, coords: Tensor, counts: Tensor) -> list[Tensor]:
    order = [rows[0] for rows in references.sorted_members(coords.cpu()).values()]
    return [voxels.cpu().sort(1).values[order], coords.cpu()[order], counts.cpu()[order]]


# Sample arguments.


GRID = {"voxel_size": [0.5, 0.5, 1.0], "point_range": [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0]}


def two_samples(s: Scene) -> list[int]:
    return [s.rows // 3, s.rows - s.rows // 3]


@samples(voxops.dynamic_voxelize)
def dynamic_voxelize(s: Scene) -> Calls:
    yield {"points": s.values(s.rows, 4), **GRID}
    yield {"points": [s.values(rows, 4) for rows in two_samples(s)], **GRID}


@samples(ops.dynamic_voxelize.default)
def _dynamic_voxelize(s: Scene) -> Calls:
    yield {"points": s.leaf(s.rows, 4), **GRID}
    yield {"points": s.values(s.rows, 4), **GRID, "sample_sizes": two_samples(s)}


@samples(voxops.hard_voxelize)
def hard_voxelize(s: Scene) -> Calls:
    clouds = [s.leaf(rows, 4) for rows in two_samples(s)]
    yield {"points": clouds, **GRID, "max_points": 2, "max_voxels": 3}


@samples(ops.hard_voxelize.default)
def _hard_voxelize(s: Scene) -> Calls:
    for batch in ({}, {"max_voxels": 5, "sample_sizes": two_samples(s)}):
        yield {"points": s.leaf(s.rows, 4), **GRID, "max_points": 2, **batch}


@samples(ops._hard_voxelize_backward.default)
def _hard_voxelize_backward(s: Scene) -> Calls:
    voxels, _, _, slots = ops.hard_voxelize(s.values(s.rows, 4), **GRID, max_points=2)
    yield {"grad": voxels, "point_to_slot": slots}


@samples(voxops.mmcv.voxelization)
def voxelization(s: Scene) -> Calls:
    size, bounds = GRID.values()
    limits = {"max_points": 2, "max_voxels": 9}
    yield {"points": s.leaf(s.rows, 4), "voxel_size": size, "coors_range": bounds, **limits}


def extension_inputs(s: Scene) -> dict[str, Any]:
    size, bounds = map(torch.tensor, GRID.values())
    return {"points": s.values(s.rows, 4), "voxel_size": size, "coors_range": bounds, "NDim": 3}


@samples(voxops.mmcv.dynamic_voxelize_forward, filled=("coors",))
def dynamic_voxelize_forward(s: Scene) -> Calls:
    yield {**extension_inputs(s), "coors": s.put(torch.zeros(s.rows, 3, dtype=torch.int32))}


@samples(
    voxops.mmcv.hard_voxelize_forward,
    filled=("voxels", "coors", "num_points_per_voxel", "voxel_num"),
)
def hard_voxelize_forward(s: Scene) -> Calls:
    yield {
        **extension_inputs(s),
        "voxels": s.put(torch.zeros(9, 2, 4, dtype=s.dtype)),
        "coors": s.put(torch.zeros(9, 3, dtype=torch.int32)),
        "num_points_per_voxel": s.put(torch.zeros(9, dtype=torch.int32)),
        "voxel_num": torch.tensor(0),
        "max_points": 2,
        "max_voxels": 9,
        "deterministic": True,
    }
