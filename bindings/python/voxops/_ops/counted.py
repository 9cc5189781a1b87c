"""The fake rules of the operators that `voxops.capture` runs on buffers of a fixed capacity."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.fake import Tensors, empty, plan_handle


def _ints(like: Tensor, *shape: int) -> Tensor:
    return empty(like, *shape, dtype=torch.int32)


def _tally(like: Tensor) -> Tensor:
    return _ints(like, 2)


@register_fake("voxops::_counted_distinct")
def _counted_distinct(
    rows: Tensor, count: Tensor, stride: Sequence[int] | None, capacity: int
) -> Tensors:
    index, inverse = (empty(rows, size, dtype=torch.int64) for size in (capacity, rows.shape[0]))
    return empty(rows, capacity, rows.shape[1]), index, inverse, _tally(rows)


@register_fake("voxops::_counted_expand")
def _counted_expand(
    coords: Tensor,
    count: Tensor,
    offsets: Sequence[int],
    grid: Sequence[int],
    extent: Sequence[int] | None,
    with_table: bool,
    capacity: int,
) -> Tensors:
    table = empty(coords, capacity if with_table else 0, len(offsets) // (coords.shape[1] - 1))
    return empty(coords, capacity, coords.shape[1]), table, _tally(coords)


@register_fake("voxops::_counted_search")
def _counted_search(
    coords: Tensor,
    count: Tensor,
    plan: Tensor | None,
    queries: Tensor,
    query_count: Tensor,
    offsets: Sequence[int],
) -> Tensor:
    return empty(queries, queries.shape[0], len(offsets) // (coords.shape[1] - 1))


@register_fake("voxops::_counted_group_points")
def _counted_group_points(coords: Tensor, capacity: int) -> Tensors:
    tables = (_ints(coords, size) for size in (coords.shape[0], coords.shape[0], capacity + 1))
    return empty(coords, capacity, coords.shape[1]), *tables, _tally(coords)


@register_fake("voxops::_counted_hard_voxelize")
def _counted_hard_voxelize(
    points: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int,
    max_voxels: int | None,
    sample_starts: Tensor | None,
    capacity: int,
) -> Tensors:
    voxels = empty(points, capacity, max_points, points.shape[1])
    coords = _ints(points, capacity, 3 if sample_starts is None else 4)
    return voxels, coords, _ints(points, capacity), _ints(points, points.shape[0]), _tally(points)


register_fake("voxops::_counted_search_plan", lambda *arguments: plan_handle())
register_fake("voxops::_packed_weight", lambda *arguments: plan_handle())
register_fake("voxops::_counted_convolve", lambda *arguments: None)
