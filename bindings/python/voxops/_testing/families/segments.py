"""References, cases and samples for reduction by an index or by offsets."""

import collections
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

import voxops
from voxops._runtime.native import ops
from voxops._testing.case import FLOATS, INDICES, Trial, case
from voxops._testing.sample import Calls, Scene, samples

EXTREMES = ("min", "max")
WITH_MIN = ("sum", "mean", *EXTREMES)

# References. They call nothing of voxops.


def rows_by_group(index: Tensor, size: int) -> list[list[int]]:
    groups: list[list[int]] = [[] for _ in range(size)]
    for row, group in enumerate(index.tolist()):
        if 0 <= group < size:
            groups[group].append(row)
    return groups


def winners_of(features: Tensor, groups: list[list[int]], reduce: str) -> Tensor:
    """NumPy's argmin and argmax take the first NaN, or else the first of a tie."""
    values = features.detach().cpu().double().numpy()
    winners = np.full((len(groups), features.shape[1]), -1, np.int32)
    for group, rows in enumerate(groups):
        if rows:
            winners[group] = np.array(rows)[getattr(values[rows], f"arg{reduce}")(0)]
    return torch.from_numpy(winners)


def of_winners(features: Tensor, winners: Tensor) -> Tensor:
    return torch.nn.functional.pad(features, (0, 0, 1, 0)).gather(0, winners.long() + 1)


def summed(features: Tensor, groups: list[list[int]], mean: bool = False) -> Tensor:
    sums = [features[rows].sum(0) / (max(len(rows), 1) if mean else 1) for rows in groups]
    return torch.stack(sums) if sums else features[:0]


def ranks_of(index: list[int], size: float) -> list[int]:
    counters: dict[int, itertools.count[int]] = collections.defaultdict(itertools.count)
    return [next(counters[group]) if 0 <= group < size else -1 for group in index]


# Conformance cases.


def check_reduction(
    t: Trial, call: Callable[..., Any], features: Tensor, groups: list[list[int]], reduce: str
) -> None:
    """`call` takes the features, and the keywords `reduce` and `return_winners`."""
    leaf = t.put(features).requires_grad_()
    if reduce in EXTREMES:
        winners = winners_of(features, groups, reduce)
        extremes, got = call(leaf.detach(), reduce=reduce, return_winners=True)
        t.equal(got, winners)
        t.equal(extremes, of_winners(features, winners))
        t.multilinear(lambda f: call(f, reduce=reduce), lambda f: of_winners(f, winners), leaf)
    else:
        mean = reduce == "mean"
        t.multilinear(lambda f: call(f, reduce=reduce), lambda f: summed(f, groups, mean), leaf)


def check_by_index(t: Trial, features: Tensor, index: Tensor, size: int, reduce: str) -> None:
    def call(values: Tensor, **options: Any) -> Any:
        return voxops.reduce_by_index(values, t.put(index), size, **options)

    check_reduction(t, call, features, rows_by_group(index, size), reduce)


@case("segments", reduce=WITH_MIN, dtype=FLOATS, channels=(3, 40))
def by_index(t: Trial, reduce: str, dtype: torch.dtype, channels: int) -> None:
    features = t.floats(200, channels, dtype=dtype, scale=4).round()  # Whole numbers tie often.
    check_by_index(t, features, t.ints(-2, 72, 200, dtype=torch.int64), 70, reduce)


@case("segments", reduce=WITH_MIN, rows=(0, 5), size=(0, 3))
def empty_groups(t: Trial, reduce: str, rows: int, size: int) -> None:
    check_by_index(t, t.floats(rows, 2), torch.ones(rows, dtype=torch.int32), size, reduce)


@case("segments", copies=(1, 3000))
def min_of_special_values(t: Trial, copies: int) -> None:
    nan, inf = math.nan, math.inf
    pairs = [(7, 7), (inf, inf), (1, nan), (nan, 1), (nan, nan), (-inf, nan), (inf, 0)]
    features = torch.tensor(pairs).T.repeat_interleave(copies, 0)
    index = torch.ones(len(features), dtype=torch.int32)
    minima, winners = voxops.reduce_by_index(
        t.put(features), t.put(index), 2, "min", return_winners=True
    )
    t.equal(winners, winners_of(features, rows_by_group(index, 2), "min"))
    t.equal(minima, of_winners(features, winners.cpu()))
    t.equal(minima[0].signbit(), [False] * len(pairs))


@case("segments", reduce=WITH_MIN, dtype=INDICES)
def by_offsets(t: Trial, reduce: str, dtype: torch.dtype) -> None:
    limits = torch.iinfo(dtype)
    for bounds in ([0, 0, 2, 300], [7, 9, 9, 200, 290], [limits.min, -1, 5, 301, limits.max], [4]):
        offsets = t.put(torch.tensor(bounds, dtype=dtype))

        def call(values: Tensor, offsets: Tensor = offsets, **options: Any) -> Any:
            return voxops.reduce_by_offsets(values, offsets, **options)

        groups = [list(range(max(a, 0), min(b, 300))) for a, b in itertools.pairwise(bounds)]
        check_reduction(t, call, t.ints(-9, 9, 300, 4).float(), groups, reduce)


@case("segments", dtype=INDICES)
def an_index_never_wraps_into_range(t: Trial, dtype: torch.dtype) -> None:
    limits = torch.iinfo(dtype)
    index = torch.tensor([1, limits.min, limits.min + 1, limits.max // 2 + 2, limits.max, 0])
    groups = voxops.group_by_index(t.put(index.to(dtype)), 2)
    t.equal(groups.point_to_voxel, [1, -1, -1, -1, -1, 0], torch.int32)
    t.equal(groups.order, [5, 0, 1, 2, 3, 4], torch.int32)
    t.equal(groups.offsets, [0, 1, 2], torch.int32)


@case("segments", size=(None, 0, 9), rows=(0, 3000))
def ranks(t: Trial, size: int | None, rows: int) -> None:
    index = t.ints(-1, 12, rows, dtype=torch.int64) * (2**40 if size is None else 1)
    want = ranks_of(index.tolist(), math.inf if size is None else size)
    t.equal(voxops.rank_in_group(t.put(index), size), want, torch.int32)


@case("segments", dtype=FLOATS, channels=(3, 40), rows=(0, 400))
def onto_a_canvas(t: Trial, dtype: torch.dtype, channels: int, rows: int) -> None:
    shape = (2, 3, 1, 7)
    cells = torch.stack([t.ints(-1, size + 1, rows) for size in shape], 1)
    places = {cell: place for place, cell in enumerate(itertools.product(*map(range, shape)))}
    index = torch.tensor([places.get(tuple(cell), -1) for cell in cells.tolist()])
    groups = rows_by_group(index, len(places))
    for given in (t.put(cells), voxops.group_by_index(t.put(cells.long()), shape)):
        t.multilinear(
            lambda f, given=given: voxops.bev_pool(f, given, shape),
            lambda f: summed(f, groups).view(*shape, channels).movedim(-1, 1),
            t.put(t.floats(rows, channels, dtype=dtype)).requires_grad_(),
        )


# Sample arguments.

# An operator that takes only integers needs a scene of just one floating dtype.
ONE_DTYPE = (torch.float32,)


def some_index(s: Scene) -> Tensor:
    return s.put(s.ints(-1, 7, s.rows))


def some_offsets(s: Scene) -> Tensor:
    return s.put(torch.tensor([1, 1, 3, 8, 9], dtype=torch.int32) * s.rows // 10)


def some_tables(s: Scene) -> dict[str, Tensor]:
    """Six groups, as the private operators take them."""
    tables = ops._group_cells(some_index(s), [6], False)
    return dict(zip(("index", "order", "offsets"), tables, strict=True))


@samples(voxops.group_by_index, dtypes=ONE_DTYPE)
def group_by_index(s: Scene) -> Calls:
    yield {"index": s.cells(), "size": [2, 3, 2]}


@samples(ops._group_cells.default, dtypes=ONE_DTYPE)
def _group_cells(s: Scene) -> Calls:
    yield {"index": s.cells().long(), "size": [4], "batched": True}
    yield {"index": s.cells(), "size": [2, 3, 2], "batched": False}


@samples(ops._group_by_offsets.default, dtypes=ONE_DTYPE)
def _group_by_offsets(s: Scene) -> Calls:
    yield {"offsets": some_offsets(s), "rows": s.rows}


@samples(voxops.reduce_by_index)
def reduce_by_index(s: Scene) -> Calls:
    for reduce in reversed(WITH_MIN):
        yield {"features": s.leaf(s.rows, 2), "index": some_index(s), "size": 6, "reduce": reduce}


@samples(voxops.reduce_by_offsets)
def reduce_by_offsets(s: Scene) -> Calls:
    rows = {"features": s.leaf(s.rows, 2), "offsets": some_offsets(s)}
    yield {**rows, "reduce": "min", "return_winners": True}
    yield {**rows, "reduce": "mean"}


@samples(ops._reduce_by_index.default)
def _reduce_by_index(s: Scene) -> Calls:
    for reduce, with_winners in (("min", True), ("mean", False)):
        options = {"reduce": reduce, "with_winners": with_winners}
        yield {"features": s.leaf(s.rows, 2), **some_tables(s), **options}


@samples(voxops.rank_in_group, dtypes=ONE_DTYPE)
def rank_in_group(s: Scene) -> Calls:
    yield {"index": some_index(s), "size": 6}
    yield {"index": some_index(s).long()}


@samples(ops._rank_in_group.default, dtypes=ONE_DTYPE)
def _rank_in_group(s: Scene) -> Calls:
    yield some_tables(s)


@samples(voxops.bev_pool)
def bev_pool(s: Scene) -> Calls:
    yield {"features": s.leaf(s.rows, 4), "cells": s.cells(), "shape": [2, 3, 2]}


@samples(ops._bev_pool.default)
def _bev_pool(s: Scene) -> Calls:
    yield {"features": s.leaf(s.rows, 2), **some_tables(s), "shape": [2, 3]}
