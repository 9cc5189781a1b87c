"""Cells and kernel regions, for the references of sparse operators. Nothing here calls voxops."""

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
