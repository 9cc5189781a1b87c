"""Farthest point sampling and neighbour search."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import Ints, accumulator_of, as_ints
from voxops._runtime.fake import Tensors, empty
from voxops._runtime.native import ops


def farthest_points(
    points: Tensor, count: int, *, offsets: Tensor | None = None, pick_offsets: Tensor | None = None
) -> Tensor:
    """Pick points that spread evenly over a cloud.

    The first pick is the first point. Each later one is the point that is farthest from its nearest
    earlier pick, and the lowest row among equals. Once every position has been picked, the first
    pick repeats. A point with a NaN or an infinite column is never picked.

    Args:
        points: Floating [N, D], or [B, N, D] for a batch, where D is 1, 2 or 3.
        count: The number of picks in each sample. With `pick_offsets` it is their total.
        offsets: For a stacked batch, ascending int32 [B + 1] on the same device: sample b has the
            rows `offsets[b]:offsets[b + 1]`.
        pick_offsets: The same for the picks, if stacked samples need different numbers of them.

    Returns:
        int32 indices into the axis N: [count] for one sample or with `pick_offsets`, and otherwise
        [B, count]. A sample with no point to pick gets -1.

    Waits for the device:
        No.

    Examples:
        >>> voxops.farthest_points(torch.tensor([[0.0], [1], [9], [5]]), 3).tolist()
        [0, 2, 3]
    """
    picks: Tensor = ops.farthest_points.default(points, count, offsets, pick_offsets)
    return picks


def farthest_points_by_distance(distances: Tensor, count: int) -> Tensor:
    """Do what `farthest_points` does, under distances of your own.

    Args:
        distances: Floating [N, N] or [B, N, N], whose row i holds the distances from point i. A
            point whose distance to itself is NaN is never picked. Any other NaN is ignored, and a
            negative distance counts as 0.
        count: The number of picks in each sample.

    Returns:
        int32 [count] or [B, count]: the picked rows. A sample with no point to pick gets -1.

    Waits for the device:
        No.

    Examples:
        >>> distances = torch.tensor([[0.0, 1, 4], [1, 0, 2], [4, 2, 0]])
        >>> voxops.farthest_points_by_distance(distances, 2).tolist()
        [0, 2]
    """
    picks: Tensor = ops.farthest_points_by_distance.default(distances, count)
    return picks


def nearest_neighbors(
    points: Tensor,
    queries: Tensor,
    k: int,
    *,
    point_offsets: Tensor | None = None,
    query_offsets: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Find each query's `k` nearest points, exactly.

    A pair whose squared distance is NaN or infinite is never a match.

    Args:
        points: Floating [N, D], or [B, N, D] for a batch. D may be any number of columns.
        queries: Floating [M, D] or [B, M, D]. They may be the points themselves, and then each is
            among its own neighbours.
        k: The number of neighbours, which may exceed N.
        point_offsets: For a stacked batch, ascending int32 [B + 1] on the same device: sample b has
            the rows `offsets[b]:offsets[b + 1]`. A row in no sample meets nothing.
        query_offsets: The same for the queries. Give both or neither.

    Returns:
        int32 indices into the axis N, and the squared distances, both [M, k] or [B, M, k]. They
        ascend by distance and then by row, and slots that are left over hold -1 and infinity. The
        distances are float32 unless a cloud is float64, and their gradients reach both clouds.

    Waits for the device:
        No.

    Examples:
        >>> points, queries = torch.tensor([[0.0], [5], [3]]), torch.tensor([[4.5]])
        >>> rows, squared = voxops.nearest_neighbors(points, queries, k=2)
        >>> rows.tolist(), squared.tolist()
        ([[1, 2]], [[0.25, 2.25]])
    """
    distances, rows = ops.nearest_neighbors.default(
        points, queries, k, point_offsets, query_offsets
    )
    return rows, distances


def ball_query(
    points: Tensor,
    queries: Tensor,
    radius: float,
    k: int,
    *,
    min_radius: float = 0.0,
    point_offsets: Tensor | None = None,
    query_offsets: Tensor | None = None,
) -> Tensor:
    """Find the first `k` points within a radius of each query.

    Args:
        points: Floating [N, D], or [B, N, D] for a batch. D may be any number of columns.
        queries: Floating [M, D] or [B, M, D].
        radius: A point must be nearer than this.
        k: The most points to find for a query. They are the lowest rows, not the nearest.
        min_radius: A point must be at least so far away. One at the very centre is always found.
        point_offsets: int32 [B + 1] for a stacked batch, as for `nearest_neighbors`.
        query_offsets: The same for the queries. Give both or neither.

    Returns:
        int32 [M, k] or [B, M, k]: ascending indices into the axis N, and then -1.

    Waits for the device:
        No.

    Examples:
        >>> points, queries = torch.tensor([[0.9], [5.0], [0.1]]), torch.tensor([[0.0]])
        >>> voxops.ball_query(points, queries, radius=1.0, k=3).tolist()
        [[0, 2, -1]]
    """
    rows: Tensor = ops.ball_query.default(
        points, queries, radius, k, min_radius, point_offsets, query_offsets
    )
    return rows


def voxel_query(
    points: Tensor,
    queries: Tensor,
    table: Tensor,
    cells: Tensor,
    reach: Ints,
    radius: float,
    k: int,
) -> Tensor:
    """Find points within a radius of each query, looking only into the cells around it.

    Args:
        points: Floating [N, 3], such as the centres of voxels.
        queries: Floating [M, 3].
        table: int32 [B, G0, G1, G2], for a grid of G0 x G1 x G2 cells: each cell's row of `points`.
            A value that is no such row is a gap.
        cells: int32 [M, 4]: each query's sample and cell, which may lie outside the table.
        reach: How many cells a query looks from its own on each axis, or one number for all three.
        radius: A point may be at most so far from the query.
        k: The most points to find for a query.

    Returns:
        int32 [M, k]: the first rows that are found, in the table's order, and then -1.

    Waits for the device:
        No.

    Examples:
        >>> points, queries = torch.tensor([[0.0, 0, 2], [0, 0, 0]]), torch.tensor([[0.0, 0, 1]])
        >>> table = torch.tensor([[[[1, -1, 0]]]], dtype=torch.int32)
        >>> cells = torch.tensor([[0, 0, 0, 1]], dtype=torch.int32)
        >>> voxops.voxel_query(points, queries, table, cells, reach=1, radius=1.0, k=3).tolist()
        [[1, 0, -1]]
    """
    steps = as_ints("reach", reach)
    if len(steps) == 1:
        steps *= 3
    rows: Tensor = ops.voxel_query.default(points, queries, table, cells, steps, radius, k)
    return rows


def _distance_dtype(points: Tensor, queries: Tensor) -> torch.dtype:
    return accumulator_of(torch.promote_types(points.dtype, queries.dtype))


def _per_query(queries: Tensor, *slots: int, dtype: torch.dtype = torch.int32) -> Tensor:
    return empty(queries, *queries.shape[:-1], *slots, dtype=dtype)


@register_fake("voxops::farthest_points")
def _farthest_points(
    points: Tensor, count: int, offsets: Tensor | None = None, pick_offsets: Tensor | None = None
) -> Tensor:
    if offsets is not None and pick_offsets is None:
        return empty(points, offsets.shape[0] - 1, count, dtype=torch.int32)
    return empty(points, *points.shape[:-2], count, dtype=torch.int32)


@register_fake("voxops::farthest_points_by_distance")
def _farthest_points_by_distance(distances: Tensor, count: int) -> Tensor:
    return empty(distances, *distances.shape[:-2], count, dtype=torch.int32)


@register_fake("voxops::nearest_neighbors")
def _nearest_neighbors(
    points: Tensor,
    queries: Tensor,
    k: int,
    point_offsets: Tensor | None = None,
    query_offsets: Tensor | None = None,
) -> Tensors:
    return _per_query(queries, k, dtype=_distance_dtype(points, queries)), _per_query(queries, k)


@register_fake("voxops::ball_query")
def _ball_query(
    points: Tensor,
    queries: Tensor,
    radius: float,
    k: int,
    min_radius: float = 0.0,
    point_offsets: Tensor | None = None,
    query_offsets: Tensor | None = None,
) -> Tensor:
    return _per_query(queries, k)


@register_fake("voxops::voxel_query")
def _voxel_query(
    points: Tensor,
    queries: Tensor,
    table: Tensor,
    cells: Tensor,
    reach: Sequence[int],
    radius: float,
    k: int,
) -> Tensor:
    return _per_query(queries, k)


@register_fake("voxops::_chamfer")
def _chamfer(first: Tensor, second: Tensor) -> Tensors:
    dtype = _distance_dtype(first, second)
    there, back = _per_query(first, dtype=dtype), _per_query(second, dtype=dtype)
    return there, back, _per_query(first), _per_query(second)


@register_fake("voxops::_neighbor_pulls")
def _neighbor_pulls(grad: Tensor, points: Tensor, queries: Tensor, rows: Tensor) -> Tensors:
    pulls = empty(grad, rows.numel(), points.shape[-1], dtype=_distance_dtype(points, queries))
    return pulls, empty(rows, rows.numel())
