"""References, cases and samples for farthest point sampling and neighbour search."""

import itertools
import math
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

import voxops
from voxops._runtime.arguments import widened
from voxops._runtime.native import ops
from voxops._testing.case import FLOATS, NOT_FLOAT32, Trial, case
from voxops._testing.sample import Calls, Scene, samples

Array = npt.NDArray[Any]

FORMS = ("single", "dense", "stacked")
KINDS = ("normal", "lattice", "repeated", "one_place", "line", "outlier", "not_finite")


def squared_distances(points: Tensor, queries: Tensor) -> Array:
    """[M, N] by the one formula, each step rounded. A pair that never matches has infinity."""
    first, second = (widened(cloud.detach().cpu()).numpy() for cloud in (queries, points))
    total = np.zeros((len(first), len(second)), first.dtype)
    with np.errstate(all="ignore"):
        for column in range(first.shape[1]):
            total += np.square(first[:, None, column] - second[:, column])
    return np.where(np.isnan(total), np.inf, total)


def padded(values: Array, size: int, fill: float) -> Array:
    """The first `size` of the values, and then `fill`."""
    return np.pad(values[:size], (0, max(size - len(values), 0)), constant_values=fill)


def farthest_reference(points: Tensor, count: int) -> list[int]:
    """The picks in one sample, by their definition."""
    nearest = np.where(points.isfinite().all(1).numpy(), np.inf, -1)
    picks = []
    for _ in range(count):
        if nearest.max(initial=-1) < 0:
            return [-1] * count
        picks.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, squared_distances(points, points[picks[-1], None])[0])
    return picks


def nearest_reference(distances: Array, k: int) -> tuple[Tensor, Tensor]:
    """The rows and distances [M, k], from all squared distances [M, N]."""
    with_gaps = np.pad(distances, ((0, 0), (0, k)), constant_values=np.inf)
    rows = with_gaps.argsort(1, kind="stable")[:, :k]
    nearest = np.take_along_axis(with_gaps, rows, 1)
    return torch.tensor(np.where(nearest < np.inf, rows, -1)).int(), torch.tensor(nearest)


def first_rows(hits: Array, k: int) -> Tensor:
    """int32 [M, k]: where each row of `hits` [M, N] is first true, and then -1."""
    rows = np.array([padded(row.nonzero()[0], k, -1) for row in hits], np.int32)
    return torch.tensor(rows).view(len(hits), k)


def ball_reference(distances: Array, min_radius: float, radius: float, k: int) -> Tensor:
    inner, outer = np.square(np.array([min_radius, radius], distances.dtype))
    return first_rows((distances == 0) | ((distances >= inner) & (distances < outer)), k)


def some_cloud(t: Trial, kind: str, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    """A cloud of one of KINDS, with most points within 2 of the origin."""
    cloud = t.floats(rows, columns, dtype=dtype)
    if kind == "lattice":
        return (2 * cloud).round() / 2
    if kind == "repeated":
        return cloud[t.ints(0, rows // 8 + 1, rows, dtype=torch.int64)]
    if kind == "one_place":
        return torch.full_like(cloud, 0.3)
    if kind == "line":
        return cloud[:, :1].repeat(1, columns)
    if kind == "outlier":
        cloud[rows // 2 : rows // 2 + 1] = 6e4
    if kind == "not_finite":
        for first, value in enumerate((math.nan, math.inf, -math.inf)):
            cloud[first::11, first % columns] = value
    return cloud


class Layout:
    """The division of a cloud's rows into samples, in one of FORMS.

    A stacked one has an empty sample, at the place `empty`, and rows in no sample at both ends.
    """

    def __init__(self, form: str, rows: int, empty: int = 1) -> None:
        self.form, self.rows = form, 3 * rows if form == "dense" else rows
        self.starts = [sample * rows for sample in range(4 if form == "dense" else 2)]
        if form == "stacked":
            self.starts = [min(1, rows), rows // 3, rows // 2, rows * 9 // 10]
            self.starts.insert(empty, self.starts[empty])
        self.spans = [slice(*ends) for ends in itertools.pairwise(self.starts)]

    def batch(self, rows: Tensor) -> Tensor:
        return torch.stack(rows.tensor_split(3)) if self.form == "dense" else rows

    def offsets(self, t: Trial) -> Tensor | None:
        return t.put(torch.tensor(self.starts).int()) if self.form == "stacked" else None


def expect_picks(t: Trial, cloud: Tensor, rows: Layout, count: int) -> None:
    want = torch.tensor([farthest_reference(cloud[span], count) for span in rows.spans]).int()
    if rows.form == "stacked":
        want = want.where(want < 0, want + torch.tensor(rows.starts[:-1]).int()[:, None])
    got = voxops.farthest_points(t.put(rows.batch(cloud)), count, offsets=rows.offsets(t))
    t.equal(got, want[0] if rows.form == "single" else want)


@case("points", kind=KINDS, form=("single",), dtype=(torch.float32,), rows=(2500,))
@case("points", kind=("lattice", "not_finite"), form=FORMS, dtype=(torch.float32,), rows=(9, 300))
@case("points", kind=("normal",), form=("dense",), dtype=NOT_FLOAT32, rows=(300,))
def picks_are_the_farthest(t: Trial, kind: str, form: str, dtype: torch.dtype, rows: int) -> None:
    layout = Layout(form, rows)
    expect_picks(t, some_cloud(t, kind, layout.rows, 3, dtype), layout, 20)


@case("points", columns=(1, 2))
def each_sample_gets_its_own_count(t: Trial, columns: int) -> None:
    rows, picks = Layout("stacked", 200), Layout("stacked", 30, empty=2)
    cloud = t.floats(rows.rows, columns)
    want = [-1] * picks.rows
    for span, slots in zip(rows.spans, picks.spans, strict=True):
        found = farthest_reference(cloud[span], slots.stop - slots.start)
        want[slots] = [-1 if row < 0 else span.start + row for row in found]
    got = voxops.farthest_points(
        t.put(cloud), picks.rows, offsets=rows.offsets(t), pick_offsets=picks.offsets(t)
    )
    t.equal(got, want, torch.int32)


@case("points", kind=("normal", "lattice", "not_finite"), dtype=(torch.float32, torch.float64))
def a_matrix_gives_the_picks_of_its_points(t: Trial, kind: str, dtype: torch.dtype) -> None:
    clouds = [some_cloud(t, kind, 150, 5, dtype) for _ in range(2)]
    matrices = np.stack([squared_distances(cloud, cloud) for cloud in clouds])
    matrices[matrices == np.inf] = np.nan
    got = voxops.farthest_points_by_distance(t.put(torch.tensor(matrices)), 20)
    t.equal(got, [farthest_reference(cloud, 20) for cloud in clouds], torch.int32)


class Search:
    """Two clouds in one of FORMS, with the reference's view of them as stacked rows."""

    def __init__(self, t: Trial, form: str, kind: str, shape: tuple[int, ...], dtype: Any) -> None:
        points, queries, columns = shape
        self.point_rows, self.query_rows = Layout(form, points), Layout(form, queries, empty=2)
        self.points = some_cloud(t, kind, self.point_rows.rows, columns, dtype)
        self.queries = some_cloud(t, kind, self.query_rows.rows, columns, dtype)
        self.arguments: dict[str, Any] = {
            "points": t.put(self.point_rows.batch(self.points)),
            "queries": t.put(self.query_rows.batch(self.queries)),
            "point_offsets": self.point_rows.offsets(t),
            "query_offsets": self.query_rows.offsets(t),
        }
        everywhere = squared_distances(self.points, self.queries)
        self.distances = np.full_like(everywhere, np.inf)
        for pair in zip(self.query_rows.spans, self.point_rows.spans, strict=True):
            self.distances[pair] = everywhere[pair]

    def as_result(self, rows: Tensor) -> Tensor:
        """Rows of the stack, in the numbers and the shape that the operators give them."""
        if self.point_rows.form == "dense":
            rows = rows.where(rows < 0, rows % max(self.point_rows.starts[1], 1))
        return self.query_rows.batch(rows)

    def expect_both(self, t: Trial, k: int) -> None:
        want_rows, want_distances = nearest_reference(self.distances, k)
        rows, distances = voxops.nearest_neighbors(k=k, **self.arguments)
        t.equal(rows, self.as_result(want_rows))
        t.equal(distances, self.query_rows.batch(want_distances))
        for min_radius, radius in ((0, 0.5), (0.5, math.sqrt(2 * self.points.shape[1]))):
            rows = voxops.ball_query(radius=radius, k=k, min_radius=min_radius, **self.arguments)
            t.equal(rows, self.as_result(ball_reference(self.distances, min_radius, radius, k)))


@case("points", kind=KINDS, form=("single",), dtype=(torch.float32,), points=(2500,), k=(16,))
@case("points", kind=("lattice",), form=FORMS, dtype=(torch.float32,), points=(0, 9, 300), k=(40,))
@case("points", kind=("normal",), form=("dense",), dtype=NOT_FLOAT32, points=(300,), k=(3,))
def searches_equal_brute_force(
    t: Trial, kind: str, form: str, dtype: torch.dtype, points: int, k: int
) -> None:
    Search(t, form, kind, (points, 70, 3), dtype).expect_both(t, k)


@case("points", columns=(1, 2, 5, 64), form=FORMS[1:])
def features_serve_as_positions(t: Trial, columns: int, form: str) -> None:
    Search(t, form, "normal", (150, 40, columns), torch.float32).expect_both(t, 20)


@case("points", kind=("normal", "not_finite"), form=FORMS, k=(1, 12))
def distances_pull_on_both_clouds(t: Trial, kind: str, form: str, k: int) -> None:
    """Some samples have fewer points than `k`, and their gaps must pass nothing on."""
    search = Search(t, form, kind, (30, 50, 3), torch.float32)
    rows = nearest_reference(search.distances, k)[0].long()
    weights = t.floats(*rows.shape)
    query, slot = (rows >= 0).nonzero(as_tuple=True)
    point = rows[query, slot]
    shifts = search.queries[query].double() - search.points[point].double()
    pulls = 2 * weights[query, slot, None] * shifts

    leaves = [search.arguments[name].requires_grad_() for name in ("points", "queries")]
    distances = voxops.nearest_neighbors(k=k, **search.arguments)[1]
    grads = torch.autograd.grad(distances, leaves, t.put(search.query_rows.batch(weights)))
    for grad, index, terms in zip(grads, (point, query), (-pulls, pulls), strict=True):
        zeros = terms.new_zeros(grad.shape).flatten(0, -2)
        magnitude = float(zeros.index_add(0, index, terms.abs()).max())
        t.close(grad.flatten(0, -2), zeros.index_add(0, index, terms), torch.float32, magnitude)


def some_windows(t: Trial, points: int, queries: int) -> tuple[Tensor, Tensor]:
    """A table with gaps of both kinds, and cells of which some lie outside it."""
    cells = torch.cat([t.ints(-1, 9, queries, 1) // 4, t.ints(-1, 6, queries, 3)], 1)
    return t.ints(-3, points + 3, 2, 4, 5, 6), cells


@case("points", dtype=FLOATS, k=(3, 40))
def windows_are_read_in_the_tables_order(t: Trial, dtype: torch.dtype, k: int) -> None:
    points, queries = (some_cloud(t, "lattice", rows, 3, dtype) for rows in (100, 60))
    table, cells = some_windows(t, len(points), len(queries))
    reach, entries = (1, 0, 3), table.flatten().numpy()
    places = np.indices(table.shape).reshape(4, -1).T
    is_visited = (abs(places - cells.numpy()[:, None]) <= (0, *reach)).all(2)
    is_row = (entries >= 0) & (entries < len(points))
    is_near = squared_distances(points, queries)[:, entries % len(points)] <= 2.5**2
    found = first_rows(is_visited & is_row & is_near, k)
    got = voxops.voxel_query(
        t.put(points), t.put(queries), t.put(table), t.put(cells), reach, 2.5, k
    )
    t.equal(got, table.flatten()[found].masked_fill(found < 0, -1))


# Sample arguments.


def offsets_of(s: Scene, *starts: int) -> Tensor:
    return s.put(torch.tensor(starts, dtype=torch.int32))


def queries_beside(points: int) -> int:
    """Few, since the defaults compare all pairs."""
    return min(points // 5, 64)


def searches(s: Scene, forms: tuple[str, ...] = FORMS[::-1]) -> Calls:
    for form in forms:
        batch = (2,) if form == "dense" else ()
        points = s.rows // 2 if batch else s.rows
        queries = queries_beside(points)
        search = {"points": s.leaf(*batch, points, 3), "queries": s.leaf(*batch, queries, 3)}
        if form == "stacked":
            search["point_offsets"] = offsets_of(s, 0, points // 3, points)
            search["query_offsets"] = offsets_of(s, 0, queries // 2, queries)
        yield search


@samples(ops.farthest_points.default)
@samples(voxops.farthest_points)
def farthest_points(s: Scene) -> Calls:
    stacked = {"points": s.values(s.rows, 3), "offsets": offsets_of(s, 0, s.rows // 3, s.rows)}
    yield {**stacked, "count": 5, "pick_offsets": offsets_of(s, 0, 2, 5)}
    yield {**stacked, "count": 2}
    yield {"points": s.values(2, s.rows // 2, 2), "count": min(s.rows, 4)}


@samples(ops.farthest_points_by_distance.default)
@samples(voxops.farthest_points_by_distance)
def farthest_points_by_distance(s: Scene) -> Calls:
    points = min(s.rows, 300)
    for batch in ((2,), ()):
        yield {"distances": s.values(*batch, points, points).abs(), "count": min(points, 4)}


@samples(ops.nearest_neighbors.default)
@samples(voxops.nearest_neighbors)
def nearest_neighbors(s: Scene) -> Calls:
    for search, k in zip(searches(s, FORMS[:0:-1]), (3, 1), strict=True):
        yield {**search, "k": k}


@samples(ops.ball_query.default)
@samples(voxops.ball_query)
def ball_query(s: Scene) -> Calls:
    for search in searches(s):
        yield {**search, "radius": 1.5, "k": 4, "min_radius": 0.25}


@samples(ops.voxel_query.default)
@samples(voxops.voxel_query)
def voxel_query(s: Scene) -> Calls:
    table, cells = map(s.put, some_windows(s, s.rows, s.rows))
    clouds = {"points": s.values(s.rows, 3), "queries": s.values(s.rows, 3)}
    yield {**clouds, "table": table, "cells": cells, "reach": [1, 0, 2], "radius": 2.0, "k": 4}


@samples(ops._chamfer.default)
def _chamfer(s: Scene) -> Calls:
    yield {"first": s.leaf(2, s.rows // 2, 2), "second": s.leaf(2, queries_beside(s.rows), 2)}


@samples(ops._neighbor_pulls.default)
def _neighbor_pulls(s: Scene) -> Calls:
    for batch in ((2,), ()):
        yield {
            "grad": s.values(*batch, s.rows, 2),
            "points": s.values(*batch, s.rows, 3),
            "queries": s.values(*batch, s.rows, 3),
            "rows": s.put(s.ints(-1, s.rows, *batch, s.rows, 2)),
        }
