"""What the references of several families share. Nothing here calls voxops."""

from typing import Any

import numpy.typing as npt
import torch
from torch import Tensor

Members = dict[tuple[int, ...], list[int]]


def members(rows: Tensor, drop_negative: bool = False) -> Members:
    """Each distinct row, in order of first occurrence, with the positions where it stands."""
    found: Members = {}
    for position, row in enumerate(rows.tolist()):
        if not (drop_negative and min(row) < 0):
            found.setdefault(tuple(row), []).append(position)
    return found


def sorted_members(coords: Tensor) -> Members:
    return dict(sorted(members(coords, drop_negative=True).items()))


def rows_of(groups: Members, like: Tensor) -> Tensor:
    return torch.tensor(list(groups), dtype=like.dtype).view(len(groups), like.shape[1])


def group_of_each(groups: Members, points: int) -> list[int]:
    numbers = [-1] * points
    for number, positions in enumerate(groups.values()):
        for position in positions:
            numbers[position] = number
    return numbers


def positions_of(points: Tensor) -> npt.NDArray[Any]:
    return points.detach().to(torch.promote_types(points.dtype, torch.float32)).numpy()
