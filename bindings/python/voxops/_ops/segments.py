"""Reduction of rows by an index or by offsets, and what is built on it."""

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._ops.scatter import Grouping, group_points
from voxops._runtime.arguments import Ints, as_ints, check_tensors
from voxops._runtime.fake import Tensors, empty
from voxops._runtime.native import ops
from voxops._runtime.tracing import sizes_agree

_MOST_CELLS = 2**30


def _sizes(name: str, size: Any) -> list[Any]:
    """Like `as_ints`, but a tracer's symbolic sizes stay symbolic."""
    if isinstance(size, (tuple, list)):
        return [value for part in size for value in _sizes(name, part)]
    return [size] if isinstance(size, torch.SymInt) else as_ints(name, size)


def _tables(index: Tensor | Grouping, sizes: list[int]) -> Sequence[Tensor]:
    """Each row's group, the order and the offsets, as the private operators take them."""
    if isinstance(index, Grouping):
        return index.point_to_voxel, index.order, index.offsets
    tables: Sequence[Tensor] = ops._group_cells.default(index, sizes, False)
    return tables


def _tables_of_size(index: Tensor | Grouping, size: Ints | None) -> Sequence[Tensor]:
    """`_tables`, for a `size` that a grouping may do without, and must otherwise agree with."""
    if size is None:
        if not isinstance(index, Grouping):
            raise TypeError("size must be given, unless index is a Grouping")
        return _tables(index, [])
    sizes = _sizes("size", size)
    if isinstance(index, Grouping):
        groups = index.offsets.shape[0] - 1
        if not sizes_agree(math.prod(sizes), groups):
            raise ValueError(f"size must be that of the grouping, {groups}, got {size}")
    return _tables(index, sizes)


def _reduced(
    features: Tensor, tables: Sequence[Tensor], reduce: str, return_winners: bool
) -> Tensor | tuple[Tensor, Tensor]:
    results: tuple[Tensor, Tensor] = ops._reduce_by_index.default(
        features, *tables, reduce, return_winners
    )
    return results if return_winners else results[0]


def group_by_index(index: Tensor, size: Ints) -> Grouping:
    """Sort rows by their group once, for several reductions.

    Args:
        index: int32 or int64 [N]: each row's group. A row whose group is out of range is dropped.
            For the cells of a grid it is [N, D], and the groups are the cells in row-major order.
        size: The number of groups, or the grid's D sizes.

    Returns:
        A `Grouping`, which `reduce_by_index`, `bev_pool` and `rank_in_group` take in place of an
        index. Its voxels are the groups, empty ones included, and their `coords` have no columns.

    Waits for the device:
        No.

    Examples:
        >>> groups = voxops.group_by_index(torch.tensor([2, 0, 2, 7]), 3)
        >>> groups.order.tolist(), groups.offsets.tolist()
        ([1, 0, 2, 3], [0, 1, 1, 3])
    """
    groups, order, offsets = ops._group_cells.default(index, _sizes("size", size), False)
    return Grouping([empty(offsets, offsets.shape[0] - 1, 0), groups, order, offsets])


@overload
def reduce_by_index(
    features: Tensor,
    index: Tensor | Grouping,
    size: Ints | None = ...,
    reduce: str = ...,
    *,
    return_winners: Literal[False] = ...,
) -> Tensor: ...
@overload
def reduce_by_index(
    features: Tensor,
    index: Tensor | Grouping,
    size: Ints | None = ...,
    reduce: str = ...,
    *,
    return_winners: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def reduce_by_index(
    features: Tensor,
    index: Tensor | Grouping,
    size: Ints | None = None,
    reduce: str = "sum",
    *,
    return_winners: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Reduce the rows of each group, in a fixed order.

    Args:
        features: Floating [N, C]. Gradients reach them, and that of a minimum or a maximum goes to
            its winner: the lowest row that attains it.
        index: int32 or int64 [N] or [N, D], as for `group_by_index`. A row whose group is out of
            range is dropped. A `Grouping` may take its place, and is not sorted again.
        size: The number of groups, or a grid's D sizes. A `Grouping` does not need it.
        reduce: "sum", "mean", "min" or "max". The last two propagate NaN.
        return_winners: Whether to return the winners of "min" or "max" too.

    Returns:
        [groups, C], with zeros for an empty group. With `return_winners` it is followed by the
        winners, int32 [groups, C], with -1 for an empty group.

    Waits for the device:
        No.

    Examples:
        >>> features, index = torch.tensor([[-3.0], [-8], [-1]]), torch.tensor([0, 2, 0])
        >>> voxops.reduce_by_index(features, index, 3).tolist()
        [[-4.0], [0.0], [-8.0]]
        >>> maxima, winners = voxops.reduce_by_index(features, index, 3, "max", return_winners=True)
        >>> maxima.tolist(), winners.tolist()
        ([[-1.0], [0.0], [-8.0]], [[2], [-1], [1]])
    """
    return _reduced(features, _tables_of_size(index, size), reduce, return_winners)


@overload
def reduce_by_offsets(
    features: Tensor, offsets: Tensor, reduce: str = ..., *, return_winners: Literal[False] = ...
) -> Tensor: ...
@overload
def reduce_by_offsets(
    features: Tensor, offsets: Tensor, reduce: str = ..., *, return_winners: Literal[True]
) -> tuple[Tensor, Tensor]: ...
def reduce_by_offsets(
    features: Tensor, offsets: Tensor, reduce: str = "sum", *, return_winners: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """Reduce runs of consecutive rows, such as the samples of a stacked batch. It needs no sort.

    Args:
        features: Floating [N, C]. Gradients reach them, as for `reduce_by_index`.
        offsets: int32 or int64 [M + 1]: group m has the rows `offsets[m]:offsets[m + 1]`. They are
            clamped to [0, N], and a row in no group is dropped. If they descend, the result is
            unspecified.
        reduce: "sum", "mean", "min" or "max". The last two propagate NaN.
        return_winners: Whether to return the lowest row that attains each minimum or maximum too.

    Returns:
        [M, C], with zeros for an empty group. With `return_winners` it is followed by int32 [M, C]:
        rows of `features`, or -1 for an empty group.

    Waits for the device:
        No.

    Examples:
        >>> features = torch.tensor([[1.0], [3], [8]])
        >>> voxops.reduce_by_offsets(features, torch.tensor([0, 0, 2, 3]), "mean").tolist()
        [[0.0], [2.0], [8.0]]
    """
    check_tensors(features=features)
    if features.dim() != 2:
        raise ValueError(f"features must be 2-dimensional, got shape {list(features.shape)}")
    tables = ops._group_by_offsets.default(offsets, features.shape[0])
    return _reduced(features, tables, reduce, return_winners)


def rank_in_group(index: Tensor | Grouping, size: Ints | None = None) -> Tensor:
    """Number the rows of each group from 0, in row order.

    Args:
        index: int32 or int64 [N] or [N, D], or a `Grouping`, as for `reduce_by_index`.
        size: The number of groups, or a grid's D sizes. If an index [N] comes without it, any value
            that is not negative names a group, however large it is.

    Returns:
        int32 [N]: each row's place in its group, or -1 for a dropped row.

    Waits for the device:
        Only if `index` is a tensor and there is no `size`.

    Examples:
        >>> voxops.rank_in_group(torch.tensor([7, 3, 7, -1, 7])).tolist()
        [0, 0, 1, -1, 2]
    """
    if size is None and not isinstance(index, Grouping):
        check_tensors(index=index)
        if index.dim() != 1:
            raise ValueError(f"index must be 1-dimensional, got shape {list(index.shape)}")
        index = group_points(index.unsqueeze(1))
    ranks: Tensor = ops._rank_in_group.default(*_tables_of_size(index, size))
    return ranks


def bev_pool(features: Tensor, cells: Tensor | Grouping, shape: Ints) -> Tensor:
    """Sum features into the cells of a bird's-eye-view canvas.

    Args:
        features: Floating [N, C]. Gradients reach them.
        cells: int32 or int64 [N, 1 + D]: each row's sample, and then its cell. A row outside the
            canvas is dropped. The result of `group_by_index(cells, shape)` may take their place,
            and is not sorted again.
        shape: `(B, *grid)`: the number of samples, and then the grid's D sizes.

    Returns:
        Contiguous `[B, C, *grid]`, with zeros in empty cells.

    Waits for the device:
        No.

    Examples:
        >>> features, cells = torch.tensor([[4.0], [5.0]]), torch.tensor([[0, 1, 2], [0, 1, 2]])
        >>> voxops.bev_pool(features, cells, (1, 2, 3)).tolist()
        [[[[0.0, 0.0, 0.0], [0.0, 0.0, 9.0]]]]
    """
    sizes = _sizes("shape", shape)
    if isinstance(cells, Tensor) and cells.shape[1:] != (len(sizes),):
        raise ValueError(
            f"cells must have a column for each size of the shape {sizes}, got {list(cells.shape)}"
        )
    # Comparing a symbolic size would restrict the program, so the kernel alone checks those.
    fixed = [size for size in sizes if not isinstance(size, torch.SymInt)]
    if min(fixed, default=0) < 0 or math.prod(fixed) > _MOST_CELLS:
        raise ValueError(
            f"shape must not be negative, and must give at most {_MOST_CELLS} cells, got {sizes}"
        )
    canvas: Tensor = ops._bev_pool.default(features, *_tables(cells, sizes), sizes)
    return canvas


def _fake_tables(like: Tensor, rows: int, groups: int) -> Tensors:
    return tuple(empty(like, length, dtype=torch.int32) for length in (rows, rows, groups + 1))


@register_fake("voxops::_group_cells")
def _group_cells(index: Tensor, size: Sequence[int], batched: bool) -> Tensors:
    samples, rows = index.shape[:2] if batched else (1, index.shape[0])
    return _fake_tables(index, samples * rows, samples * math.prod(size))


@register_fake("voxops::_group_by_offsets")
def _group_by_offsets(offsets: Tensor, rows: int) -> Tensors:
    return _fake_tables(offsets, rows, offsets.shape[0] - 1)


@register_fake("voxops::_reduce_by_index")
def _reduce_by_index(
    features: Tensor, index: Tensor, order: Tensor, offsets: Tensor, reduce: str, with_winners: bool
) -> Tensors:
    reduced = empty(features, offsets.shape[0] - 1, features.shape[1])
    return reduced, empty(index, *reduced.shape) if with_winners else empty(index, 0)


@register_fake("voxops::_rank_in_group")
def _rank_in_group(index: Tensor, order: Tensor, offsets: Tensor) -> Tensor:
    return empty(index, index.shape[0])


@register_fake("voxops::_bev_pool")
def _bev_pool(
    features: Tensor, index: Tensor, order: Tensor, offsets: Tensor, shape: Sequence[int]
) -> Tensor:
    return empty(features, shape[0], features.shape[1], *shape[1:])
