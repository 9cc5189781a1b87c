"""Kernel regions, derived maps and pooling windows in dictionaries. Nothing here calls voxops."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Cell = tuple[int, ...]


class Geometry(NamedTuple):
    kind: str
    """'cube', 'cross', or 'custom', whose `shape` is its offsets."""
    shape: Sequence[int] | Sequence[Cell]
    stride: Cell
    dilation: int = 1

    @property
    def by_cell(self) -> bool:
        return tuple(self.shape) == self.stride

    def offsets(self, spacing: int = 1) -> list[Cell]:
        sides = [side for side in self.shape if isinstance(side, int)]
        steps = [row for row in self.shape if isinstance(row, tuple)]
        if self.kind == "cube":
            axes = [range(-(k // 2), k // 2 + 1) if k % 2 else range(k) for k in sides]
            steps = [row[::-1] for row in itertools.product(*axes[::-1])]
        elif self.kind == "cross":
            steps = [(0,) * len(sides)]
            for axis, side in enumerate(sides):
                arm = [*range(1, side // 2 + 1), *range(-(side // 2), 0)]
                steps += [tuple(step * (a == axis) for a in range(len(sides))) for step in arm]
        return [tuple(step * self.dilation * spacing for step in row) for row in steps]


def cells_of(coords: Tensor) -> list[Cell]:
    return [tuple(row) for row in coords.tolist()]


def distinct(cells: Iterable[Cell]) -> list[Cell]:
    return list(dict.fromkeys(cells))


def as_coords(cells: Sequence[Cell], dimension: int) -> Tensor:
    return torch.tensor(cells, dtype=torch.int32).view(-1, 1 + dimension)


def moved(cell: Cell, offset: Cell, sign: int = 1) -> Cell:
    return (cell[0], *(x + sign * step for x, step in zip(cell[1:], offset, strict=True)))


def parent(cell: Cell, stride: Sequence[int]) -> Cell:
    return (cell[0], *(x // step * step for x, step in zip(cell[1:], stride, strict=True)))


def windows(fine: list[Cell], coarse: list[Cell], g: Geometry, spacing: int) -> list[list[int]]:
    """For each coarse cell, the fine rows that it pools, in the order that breaks a tie."""
    if g.by_cell:
        parents = [parent(cell, [spacing * step for step in g.stride]) for cell in fine]
        return [[row for row, p in enumerate(parents) if p == cell] for cell in coarse]
    row_at, offsets = {cell: row for row, cell in enumerate(fine)}, g.offsets(spacing)
    return [[row_at[m] for o in offsets if (m := moved(cell, o)) in row_at] for cell in coarse]


def transposed(members: list[list[int]], fine_rows: int) -> list[list[int]]:
    result: list[list[int]] = [[] for _ in range(fine_rows)]
    for coarse_row, rows in enumerate(members):
        for row in rows:
            result[row].append(coarse_row)
    return result


def pooled(features: Tensor, members: list[list[int]], reduce: str) -> Tensor:
    """Differentiable. torch's max takes the first NaN, or else the first of a tie."""
    rows = [features[:0]]
    for window in (features[indices] for indices in members):
        if reduce == "max" and len(window):
            rows.append(window.max(0, keepdim=True).values)
        else:
            rows.append(window.sum(0, True) / (max(len(window), 1) if reduce == "mean" else 1))
    return torch.cat(rows)


def convolved(
    features: Tensor, weight: Tensor, sources: list[Cell], targets: list[Cell], offsets: list[Cell]
) -> Tensor:
    """Differentiable. Each target sums the sources at its offsets, times their matrices."""
    row_at = {cell: row for row, cell in enumerate(sources)}
    table = [[row_at.get(moved(cell, offset), -1) for offset in offsets] for cell in targets]
    padded = torch.cat([features, features.new_zeros(1, features.shape[1])])
    gathered = padded[torch.tensor(table, dtype=torch.long).view(-1, len(offsets))]
    groups = features.shape[1] // weight.shape[1]
    left, right = gathered.unflatten(2, (groups, -1)), weight.unflatten(2, (groups, -1))
    return torch.einsum("mkgi,kigo->mgo", left, right).flatten(1)
