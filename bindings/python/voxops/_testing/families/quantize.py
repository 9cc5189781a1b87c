"""References, cases and samples for unique_rows and quantize."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

import voxops
import voxops.minkowski
from voxops._runtime.native import ops
from voxops._testing import references
from voxops._testing.case import FLOATS, INDICES, LAYOUTS, REDUCTIONS, Trial, case
from voxops._testing.families.scatter import reduce_gradient, reduced
from voxops._testing.sample import Calls, Scene, samples

# References. They call nothing of voxops.


def quantized_cells(points: Tensor, voxel_size: Sequence[float] | float) -> Tensor:
    positions = references.positions_of(points)
    return torch.from_numpy(np.floor(positions / np.array(voxel_size, positions.dtype))).long()


# Conformance cases.


def check_maps(t: Trial, index: Tensor, inverse: Tensor, rows: Tensor) -> references.Members:
    groups = references.members(rows)
    t.equal(index, [positions[0] for positions in groups.values()], torch.int64)
    t.equal(inverse, references.group_of_each(groups, len(rows)), torch.int64)
    return groups


def check_unique(t: Trial, rows: Tensor, layout: str = "contiguous") -> None:
    index, inverse = voxops.unique_rows(t.put(rows, layout))
    check_maps(t, index, inverse, rows)


@case("unique_rows", dtype=INDICES, columns=(1, 2, 3, 4, 7, 8, 70))
def any_dimension(t: Trial, dtype: torch.dtype, columns: int) -> None:
    distinct = t.ints(-40, 40, 300, columns, dtype=dtype)
    check_unique(t, distinct[t.ints(0, 300, 1000)])


@case("unique_rows", rows=(0, 1, 2, 31, 32, 33, 1023, 1024, 1025, 60_000))
def any_length(t: Trial, rows: int) -> None:
    check_unique(t, t.ints(-12, 12, rows, 4))


@case("unique_rows")
def long_runs(t: Trial) -> None:
    check_unique(t, t.ints(0, 3, 400, 3).repeat_interleave(t.ints(1, 200, 400), dim=0))


@case("unique_rows", dtype=INDICES)
def distant_rows_stay_apart(t: Trial, dtype: torch.dtype) -> None:
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    rows = [[0, 0, 0], [65536, 0, 0], [0, 0, 2097152], [-65536, 0, 0], [-1, -1, -1]]
    rows += [[low, low, low], [high, high, high], [low, high, 0], [high // 2 + 1, 0, 0]]
    check_unique(t, torch.tensor(rows + rows[::-1], dtype=dtype))


@case("unique_rows", layout=LAYOUTS)
def any_layout(t: Trial, layout: str) -> None:
    check_unique(t, t.ints(-2, 2, 500, 4), layout)


@case("quantize", dtype=FLOATS, coord_dtype=INDICES, rows=(0, 2000))
def floats(t: Trial, dtype: torch.dtype, coord_dtype: torch.dtype, rows: int) -> None:
    points = t.floats(rows, 3, dtype=dtype)
    for size in (0.3, [0.1, 0.7, 3.0]):
        got = voxops.quantize(t.put(points), size, coord_dtype=coord_dtype)
        cells = quantized_cells(points, size).to(coord_dtype)
        t.equal(got.coords, references.rows_of(check_maps(t, got.index, got.inverse, cells), cells))


@case("quantize", layout=LAYOUTS, columns=(1, 4, 7))
def float_layouts(t: Trial, layout: str, columns: int) -> None:
    points = t.floats(300, columns)
    got = voxops.quantize(t.put(points, layout), 0.9)
    check_maps(t, got.index, got.inverse, quantized_cells(points, 0.9))


@case("quantize")
def floors_and_never_truncates(t: Trial) -> None:
    points = torch.tensor([[-0.5], [0.5], [-0.0], [-1.0], [-(2.0**31)]])
    t.equal(voxops.quantize(t.put(points)).coords, [[-1], [0], [-(2**31)]], torch.int32)


@case("quantize")
def divides_in_the_points_precision(t: Trial) -> None:
    for dtype, cell in ((torch.float32, 3), (torch.float64, 2)):
        got = voxops.quantize(t.put(torch.tensor([[0.3]], dtype=dtype)), 0.1)
        t.equal(got.coords, [[cell]], torch.int32)


@case("quantize", dtype=INDICES)
def integers_divide_exactly(t: Trial, dtype: torch.dtype) -> None:
    points = t.put(torch.tensor([[16777219], [-3], [2**31 - 1], [16777218]], dtype=dtype))
    t.equal(voxops.quantize(points).coords, points.cpu())
    t.equal(voxops.quantize(points, 2).coords, [[8388609], [-2], [2**30 - 1]], dtype)
    t.equal(voxops.quantize(points[:2], 0.5).coords, [[33554438], [-6]], dtype)


@case("quantize", value=(math.nan, math.inf, -math.inf, 3e9, 2.0**31))
def refuses_what_has_no_cell(t: Trial, value: float) -> None:
    points = t.floats(3000, 2)
    points[2345, 1] = value
    t.raises("points", lambda: voxops.quantize(t.put(points)))
    t.equal(voxops.quantize(t.put(torch.ones(2, 1))).coords, [[1]], torch.int32)


@case("quantize")
def int64_holds_what_int32_cannot(t: Trial) -> None:
    far = t.put(torch.tensor([[3e9]]))
    t.equal(voxops.quantize(far, coord_dtype=torch.int64).coords, [[3_000_000_000]], torch.int64)
    wide = t.put(torch.tensor([[2**31]]))
    t.raises("points", lambda: voxops.quantize(wide, coord_dtype=torch.int32))


@case("quantize", dtype=(torch.int16, *INDICES), rows=(0, 3000))
def labels(t: Trial, dtype: torch.dtype, rows: int) -> None:
    points = t.ints(0, 12, rows, 3)
    point_labels = t.ints(-1, 2, rows, dtype=dtype)
    got = voxops.quantize(t.put(points), labels=t.put(point_labels), ignore_label=-1)
    seen = [set(point_labels[rows].tolist()) for rows in references.members(points).values()]
    t.equal(got.labels, [found.pop() if len(found) == 1 else -1 for found in seen], dtype)


@case("quantize", reduce=("first", *REDUCTIONS), dtype=FLOATS)
def features(t: Trial, reduce: str, dtype: torch.dtype) -> None:
    points, values = t.ints(-3, 3, 700, 3), t.floats(700, 5, dtype=dtype)
    leaf = t.put(values).requires_grad_()
    got = voxops.quantize(t.put(points), features=leaf, reduce=reduce)
    groups = references.members(points)
    if reduce == "first":
        groups, reduce = {cell: rows[:1] for cell, rows in groups.items()}, "sum"
    magnitude = float(reduced(values.abs(), groups, "sum").max())
    t.close(got.features, reduced(values, groups, reduce), dtype, magnitude)
    grad = t.floats(len(groups), 5, dtype=dtype)
    (got_grad,) = torch.autograd.grad(got.features, leaf, t.put(grad))
    t.close(got_grad, reduce_gradient(values, groups, reduce, grad), dtype)


@case("quantize")
def duplicates_and_their_maps(t: Trial) -> None:
    points, values = torch.tensor([[4], [9], [4]]), torch.tensor([[1.0], [5.0], [3.0]])
    got = voxops.quantize(t.put(points), features=t.put(values), reduce="mean")
    t.equal(got.coords, [[4], [9]])
    t.equal(got.features, [[2.0], [5.0]])
    t.equal(got.inverse, [0, 1, 0])


# Sample arguments.


@samples(voxops.unique_rows)
@samples(ops.unique_rows.default)
def unique_rows(s: Scene) -> Calls:
    yield {"rows": s.cells()}
    yield {"rows": s.cells().long()}


@samples(voxops.quantize)
@samples(ops.quantize.default)
def quantize(s: Scene) -> Calls:
    for reduce in ("first", *REDUCTIONS):
        yield {
            "points": s.values(s.rows, 3),
            "voxel_size": [1.0],
            "features": s.leaf(s.rows, 4),
            "labels": s.cells()[:, 0].contiguous(),
            "reduce": reduce,
        }
    yield {"points": s.values(s.rows, 3), "voxel_size": [0.5]}


@samples(ops._quantize_points.default)
def _quantize_points(s: Scene) -> Calls:
    yield {"points": s.values(s.rows, 4), "voxel_size": [0.5], "as_int64": False}
    yield {"points": s.cells(), "voxel_size": [2.0], "as_int64": True}


@samples(ops._voxel_labels.default)
def _voxel_labels(s: Scene) -> Calls:
    index, inverse = voxops.unique_rows(s.cells())
    point_labels = s.cells()[:, 0].contiguous()
    yield {"labels": point_labels, "index": index, "inverse": inverse, "ignore_label": -100}


@samples(functools.partial(voxops.minkowski.utils.sparse_quantize, return_index=True))
def sparse_quantize(s: Scene) -> Calls:
    points, values = s.values(s.rows, 3), s.values(s.rows, 4)
    yield {"coordinates": points, "features": values, "quantization_size": 0.5, "device": s.device}
