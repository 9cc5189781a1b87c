"""References, cases and samples for grouping points, and for reducing over the groups."""

import itertools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

import voxops
import voxops.minkowski
import voxops.mmcv
from voxops._runtime.native import ops
from voxops._testing import references
from voxops._testing.case import FLOATS, INDICES, LAYOUTS, REDUCTIONS, Trial, case
from voxops._testing.sample import Calls, Scene, samples

# References. They call nothing of voxops.


def reduced(features: Tensor, groups: references.Members, reduction: str) -> Tensor:
    values = features.detach().double().numpy()
    function: Any = {"sum": np.sum, "mean": np.mean, "max": np.max}[reduction]
    reduced = np.array([function(values[rows], axis=0) for rows in groups.values()])
    return torch.from_numpy(reduced.reshape(len(groups), features.shape[1]))


def reduce_gradient(
    features: Tensor, groups: references.Members, reduction: str, grad: Tensor
) -> Tensor:
    values = features.detach().double().numpy()
    result = np.zeros_like(values)
    for rows, upstream in zip(groups.values(), grad.double().numpy(), strict=True):
        if reduction == "max":  # argmax takes the first NaN, or else the first of a tie
            result[np.array(rows)[values[rows].argmax(0)], np.arange(len(upstream))] = upstream
        else:
            result[rows] = upstream / (len(rows) if reduction == "mean" else 1)
    return torch.from_numpy(result)


# Conformance cases.


def check_grouping(t: Trial, got: voxops.Grouping, coords: Tensor) -> references.Members:
    groups = references.sorted_members(coords)
    voxel_of = references.group_of_each(groups, len(coords))
    dropped = [point for point, voxel in enumerate(voxel_of) if voxel < 0]
    t.equal(got.coords, references.rows_of(groups, coords))
    t.equal(got.point_to_voxel, voxel_of, torch.int32)
    t.equal(got.order, list(itertools.chain(*groups.values(), dropped)), torch.int32)
    t.equal(got.offsets, [0, *itertools.accumulate(map(len, groups.values()))], torch.int32)
    return groups


def check_scatter(
    t: Trial, features: Tensor, coords: Tensor, reduce: str, layout: str = "contiguous"
) -> None:
    leaf, dtype = t.put(features, layout).requires_grad_(), features.dtype
    got = voxops.dynamic_scatter(leaf, t.put(coords, layout), reduce)
    groups = check_grouping(t, got.grouping, coords)
    magnitudes = reduced(features.abs().nan_to_num(0, 0), groups, reduce)
    magnitude = 0 if reduce == "max" else max(magnitudes.flatten().tolist(), default=0)
    t.close(got.features, reduced(features, groups, reduce), dtype, magnitude)
    without_grad = voxops.dynamic_scatter(leaf.detach(), got.grouping, reduce)
    t.equal(without_grad.features, got.features.detach().cpu())
    grad = t.floats(*got.features.shape, dtype=dtype)
    (got_grad,) = torch.autograd.grad(got.features, leaf, t.put(grad, layout))
    t.close(got_grad, reduce_gradient(features, groups, reduce, grad), dtype)
    t.equal(leaf, features)


@case("group_points", dtype=INDICES, columns=(1, 2, 3, 4, 7, 64), spread=("narrow", "wide", "full"))
def sorted_in_any_dimension(t: Trial, dtype: torch.dtype, columns: int, spread: str) -> None:
    largest = {"narrow": 4, "wide": 70_000, "full": torch.iinfo(dtype).max}[spread]
    values = torch.cat(
        [t.ints(0, largest, 3, dtype=dtype), torch.tensor([0, largest], dtype=dtype)]
    )
    coords = values[t.ints(0, 5, 400, columns)][t.ints(0, 400, 1500)]
    coords[t.ints(0, 1500, 100), t.ints(0, columns, 100)] = t.ints(-3, 0, 100, dtype=dtype)
    check_grouping(t, voxops.group_points(t.put(coords)), coords)


@case("group_points", rows=(0, 1, 2, 31, 32, 33, 1023, 1024, 1025, 60_000))
def any_length(t: Trial, rows: int) -> None:
    coords = t.ints(-1, 40, rows, 3)
    check_grouping(t, voxops.group_points(t.put(coords)), coords)


@case("group_points")
def far_from_the_origin(t: Trial) -> None:
    coords = t.ints(0, 9, 800, 3, dtype=torch.int64) + torch.tensor([2**32 - 4, 2**62, 2**31 - 4])
    check_grouping(t, voxops.group_points(t.put(coords)), coords)


@case("dynamic_scatter", reduce=REDUCTIONS, dtype=FLOATS, channels=(1, 3, 8, 17, 128))
@case("dynamic_scatter", reduce=REDUCTIONS, dtype=(torch.float32,), channels=(0, 4, 1025))
def values_and_gradients(t: Trial, reduce: str, dtype: torch.dtype, channels: int) -> None:
    check_scatter(t, t.floats(600, channels, dtype=dtype), t.ints(-1, 5, 600, 3), reduce)


@case("dynamic_scatter", reduce=REDUCTIONS, layout=LAYOUTS)
def any_layout(t: Trial, reduce: str, layout: str) -> None:
    check_scatter(t, t.floats(300, 8), t.ints(-1, 3, 300, 4, dtype=torch.int64), reduce, layout)


@case("dynamic_scatter", reduce=REDUCTIONS, invalid=("none", "some", "all", "no_points"))
def invalid_points(t: Trial, reduce: str, invalid: str) -> None:
    low, end = {"some": (-1, 2), "all": (-1, 0)}.get(invalid, (0, 2))
    rows = 0 if invalid == "no_points" else 50
    check_scatter(t, t.floats(rows, 4), t.ints(low, end, rows, 3), reduce)


@case("dynamic_scatter", reduce=REDUCTIONS, channels=(3, 8, 136))
def crowded_voxels(t: Trial, reduce: str, channels: int) -> None:
    counts = torch.tensor([5, 63, 64, 65, 59, 128, 9000, 1, 700, 4096, 200])
    coords = torch.repeat_interleave(counts)[t.floats(int(counts.sum())).argsort()] - 1
    # Small whole numbers add up exactly in any order, and tie often.
    features = t.ints(-50, 50, len(coords), channels).float()
    check_scatter(t, features, coords[:, None], reduce)


@case("dynamic_scatter", dtype=FLOATS, copies=(1, 3000))
def max_of_special_values(t: Trial, dtype: torch.dtype, copies: int) -> None:
    nan, inf = math.nan, math.inf
    pairs = [(-7, -7), (-inf, -inf), (1, nan), (nan, 1), (nan, nan), (5, 5), (inf, nan), (-inf, 0)]
    features = torch.tensor(pairs, dtype=dtype).T.repeat_interleave(copies, 0)
    check_scatter(t, features, torch.zeros(len(features), 1, dtype=torch.int32), "max")


@case("dynamic_scatter", dtype=(torch.float16, torch.bfloat16))
def accumulates_in_float32(t: Trial, dtype: torch.dtype) -> None:
    ones, coords = t.put(torch.ones(4096, 2, dtype=dtype)), t.put(torch.zeros(4096, 1).int())
    t.equal(voxops.dynamic_scatter(ones, coords, "sum").features, [[4096, 4096]], dtype)
    t.equal(voxops.dynamic_scatter(ones, coords, "mean").features, [[1, 1]], dtype)


@case("dynamic_scatter")
def gradient_of_a_plain_sum(t: Trial) -> None:
    leaf = t.put(torch.ones(3, 4)).requires_grad_()
    voxops.dynamic_scatter(leaf, t.put(torch.tensor([[2], [-1], [2]]))).features.sum().backward()
    t.equal(torch.as_tensor(leaf.grad), [[0.5] * 4, [0.0] * 4, [0.5] * 4])


@case("dynamic_scatter")
def repeats_bit_for_bit(t: Trial) -> None:
    features, coords = t.put(t.floats(20_000, 4)), t.put(t.ints(0, 6, 20_000, 2))
    first = voxops.dynamic_scatter(features, coords, "sum").features.cpu()
    for _ in range(19):
        t.equal(voxops.dynamic_scatter(features, coords, "sum").features, first)


@case("dynamic_scatter", reduce=REDUCTIONS, rows=(0, 400))
def extension_functions(t: Trial, reduce: str, rows: int) -> None:
    features, coords = t.ints(-3, 3, rows, 5).float(), t.ints(-1, 4, rows, 3)
    features[:1] = math.nan
    groups = references.sorted_members(coords)
    values, voxel_coords, voxel_of, counts = voxops.mmcv.dynamic_point_to_voxel_forward(
        t.put(features), t.put(coords), reduce
    )
    t.close(values, reduced(features, groups, reduce), torch.float32)
    t.equal(voxel_coords, references.rows_of(groups, coords))
    t.equal(voxel_of, references.group_of_each(groups, rows), torch.int32)
    t.equal(counts, [len(members) for members in groups.values()], torch.int32)
    grad, result = t.floats(len(groups), 5), t.put(torch.full((rows, 5), math.nan))
    voxops.mmcv.dynamic_point_to_voxel_backward(
        result, t.put(grad), t.put(features), values, voxel_of, counts, reduce
    )
    t.close(result, reduce_gradient(features, groups, reduce, grad), torch.float32)


# Sample arguments.


def some_groups(s: Scene) -> dict[str, Any]:
    """A grouping, as the private operators take it."""
    _, point_to_voxel, order, offsets = ops.group_points(s.cells())
    return {"point_to_voxel": point_to_voxel, "order": order, "offsets": offsets, "crowded": True}


@samples(voxops.group_points)
@samples(ops.group_points.default)
def group_points(s: Scene) -> Calls:
    yield {"coords": s.cells()}
    yield {"coords": s.cells().long()}


@samples(voxops.dynamic_scatter)
@samples(ops.dynamic_scatter.default)
def dynamic_scatter(s: Scene) -> Calls:
    for reduce in reversed(REDUCTIONS):
        yield {"features": s.leaf(s.rows, 4), "coords": s.cells(), "reduce": reduce}


@samples(ops._group_by_index.default)
def _group_by_index(s: Scene) -> Calls:
    groups = some_groups(s)
    yield {"point_to_voxel": groups["point_to_voxel"], "voxels": len(groups["offsets"]) - 1}


@samples(ops._reduce_groups.default)
def _reduce_groups(s: Scene) -> Calls:
    for reduce in REDUCTIONS:
        yield {"features": s.leaf(s.rows, 4), **some_groups(s), "reduce": reduce}


@samples(ops._max_groups.default)
def _max_groups(s: Scene) -> Calls:
    yield {"features": s.values(s.rows, 4), **some_groups(s), "crowded": False}


@samples(ops._reduce_groups_backward.default)
def _reduce_groups_backward(s: Scene) -> Calls:
    groups = some_groups(s)
    maxima, winners = ops._max_groups(s.values(s.rows, 4), **groups)
    tables = {name: groups[name] for name in ("point_to_voxel", "offsets")}
    yield {"grad": maxima, **tables, "winners": winners, "reduce": "max"}


@samples(ops._spread_groups.default)
def _spread_groups(s: Scene) -> Calls:
    groups = some_groups(s)
    yield {"features": s.leaf(len(groups["offsets"]) - 1, 4), **groups}


@samples(voxops.mmcv.dynamic_point_to_voxel_forward)
def dynamic_point_to_voxel_forward(s: Scene) -> Calls:
    yield {"feats": s.values(s.rows, 4), "coors": s.cells(), "reduce_type": "mean"}


@samples(voxops.mmcv.dynamic_point_to_voxel_backward, filled=("grad_feats",))
def dynamic_point_to_voxel_backward(s: Scene) -> Calls:
    points = s.values(s.rows, 4)
    means, _, voxel_of, counts = voxops.mmcv.dynamic_point_to_voxel_forward(
        points, s.cells(), "mean"
    )
    yield {
        "grad_feats": torch.zeros_like(points),
        "grad_reduced_feats": s.values(*means.shape),
        "feats": points,
        "reduced_feats": means,
        "coors_idx": voxel_of,
        "reduce_count": counts,
        "reduce_type": "mean",
    }


@samples(voxops.minkowski.spmm)
def spmm(s: Scene) -> Calls:
    rows, columns = (s.put(s.ints(0, end, s.rows, dtype=torch.int64)) for end in (3, 9))
    yield {
        "rows": rows,
        "cols": columns,
        "vals": s.leaf(s.rows),
        "size": [3, 9],
        "mat": s.leaf(9, 4),
    }
