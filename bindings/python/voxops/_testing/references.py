"""The operators in dictionaries, loops and NumPy. Nothing here calls voxops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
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


def reduce(features: Tensor, groups: Members, reduction: str) -> Tensor:
    values = features.detach().double().numpy()
    function: Any = {"sum": np.sum, "mean": np.mean, "max": np.max}[reduction]
    reduced = np.array([function(values[rows], axis=0) for rows in groups.values()])
    return torch.from_numpy(reduced.reshape(len(groups), features.shape[1]))


def reduce_gradient(features: Tensor, groups: Members, reduction: str, grad: Tensor) -> Tensor:
    values = features.detach().double().numpy()
    result = np.zeros_like(values)
    for rows, upstream in zip(groups.values(), grad.double().numpy(), strict=True):
        if reduction == "max":  # argmax takes the first NaN, or else the first of a tie
            result[np.array(rows)[values[rows].argmax(0)], np.arange(len(upstream))] = upstream
        else:
            result[rows] = upstream / (len(rows) if reduction == "mean" else 1)
    return torch.from_numpy(result)


def _positions(points: Tensor) -> npt.NDArray[Any]:
    return points.detach().to(torch.promote_types(points.dtype, torch.float32)).numpy()


def quantized_cells(points: Tensor, voxel_size: Sequence[float] | float) -> Tensor:
    positions = _positions(points)
    return torch.from_numpy(np.floor(positions / np.array(voxel_size, positions.dtype))).long()


def grid_cells(points: Tensor, voxel_size: Sequence[float], bounds: Sequence[float]) -> Tensor:
    size = np.array(voxel_size, np.float32)
    low, high = np.array(bounds, np.float32).reshape(2, 3)
    counts = np.floor(((high - low) / size).astype(np.float64) + 0.5)
    with np.errstate(invalid="ignore", over="ignore"):
        cells = np.floor((_positions(points)[:, :3] - low) / size)
    cells[~((cells >= 0) & (cells < counts)).all(axis=1)] = -1
    return torch.from_numpy(cells[:, ::-1].astype(np.int32))


def hard_voxels(
    points: Tensor, cells: Tensor, max_points: int, max_voxels: int | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Voxels, coordinates, counts and each point's slot. `cells` may start with a sample column."""
    kept: Members = {}
    per_sample: dict[tuple[int, ...], int] = {}
    for cell, rows in members(cells, drop_negative=True).items():
        per_sample[cell[:-3]] = per_sample.get(cell[:-3], 0) + 1
        if max_voxels is None or per_sample[cell[:-3]] <= max_voxels:
            kept[cell] = rows[:max_points]
    slots = [-1] * len(points)
    for voxel, rows in enumerate(kept.values()):
        for place, row in enumerate(rows):
            slots[row] = voxel * max_points + place
    slot = torch.tensor(slots, dtype=torch.int32)
    voxels = points.new_zeros(len(kept), max_points, points.shape[1])
    voxels.view(-1, points.shape[1])[slot[slot >= 0]] = points.detach()[slot >= 0]
    counts = torch.tensor([len(rows) for rows in kept.values()], dtype=torch.int32)
    return voxels, rows_of(kept, cells), counts, slot
