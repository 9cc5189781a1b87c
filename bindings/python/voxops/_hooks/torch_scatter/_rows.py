"""Reductions along any axis of a tensor, in torch_scatter's terms.

The axis is moved to the front and the others are flattened, which gives rows [N, C]. A *winner* is
the row that a minimum or a maximum came from, and N for a group that has none.
"""

import math

import torch
from torch import Tensor

import voxops

_TORCH_NAMES = {"sum": "sum", "mean": "mean", "mul": "prod", "min": "amin", "max": "amax"}


def canonical(reduce: str) -> str:
    """The name of a reduction, of which 'sum' has a second."""
    if reduce != "add" and reduce not in _TORCH_NAMES:
        raise ValueError(f"reduce must be one of {', '.join(_TORCH_NAMES)}, got {reduce!r}")
    return "sum" if reduce == "add" else reduce


def as_rows(src: Tensor, dim: int) -> Tensor:
    moved = src.movedim(dim, 0)
    return moved.reshape(len(moved), math.prod(moved.shape[1:]))


def from_rows(rows: Tensor, src: Tensor, dim: int) -> Tensor:
    """Groups [S, C] in the shape of `src`, with S in place of its axis `dim`."""
    others = src.movedim(dim, 0).shape[1:]
    return rows.view(len(rows), *others).movedim(0, dim).contiguous()


def as_winners(native: Tensor, rows: int) -> Tensor:
    """Our winners, which are int32 and -1 for an empty group, as torch_scatter's."""
    return native.long().masked_fill_(native < 0, rows)


def _by_torch(rows: Tensor, index: Tensor, size: int, reduce: str) -> Tensor:
    """Products, and reductions of integers, which are exact in any order. We have neither."""
    # One more group receives the rows that are dropped.
    groups = index.long().masked_fill((index < 0) | (index >= size), size).expand_as(rows)
    start = rows.new_full((size + 1, rows.shape[1]), int(reduce == "mul"))
    return start.scatter_reduce(0, groups, rows, _TORCH_NAMES[reduce], include_self=False)[:size]


def _as_one_column(index: Tensor) -> Tensor:
    """[N * C] for an index [N, C], so that each column of each group is a group of its own."""
    columns = index.shape[1]
    return (index.long() * columns + torch.arange(columns, device=index.device)).flatten()


def reduced(rows: Tensor, index: Tensor, size: int, reduce: str) -> Tensor:
    """[size, C], for an `index` [N, 1] or [N, C] whose entries outside the groups are dropped."""
    if reduce == "mul" or not rows.is_floating_point():
        return _by_torch(rows, index, size, reduce)
    if index.shape[1] == 1:
        return voxops.reduce_by_index(rows, index[:, 0], size, reduce)
    columns = rows.shape[1]
    flat = voxops.reduce_by_index(
        rows.reshape(-1, 1), _as_one_column(index), size * columns, reduce
    )
    return flat.view(size, columns)


def extremes(rows: Tensor, index: Tensor, size: int, reduce: str) -> tuple[Tensor, Tensor]:
    """`reduced` for 'min' and 'max', and the winners. Among equals the lowest row wins."""
    count = len(rows)
    if rows.is_floating_point() and index.shape[1] == 1:
        values, winners = voxops.reduce_by_index(
            rows, index[:, 0], size, reduce, return_winners=True
        )
        return values, as_winners(winners, count)
    values = reduced(rows, index, size, reduce)
    if size == 0:
        return values, values.long()
    best = values.gather(0, index.long().clamp(0, size - 1).expand_as(rows))
    wins = (rows == best) | rows.isnan()
    # A row is counted from the end, so that the maximum finds the lowest, and no winner gives 0.
    from_end = torch.arange(count, 0, -1, device=rows.device).unsqueeze(1)
    return values, count - _by_torch(from_end * wins, index, size, "max")
