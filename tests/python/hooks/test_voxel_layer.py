"""BEVFusion's voxelization, called as its Python wrapper calls it, against a loop over points."""

import math

import pytest
import torch

from voxops._hooks.mmdet3d import voxel_layer

SIZE, RANGE, CELLS = [0.5, 1.0, 2.0], [-1.0, 0.0, 0.0, 2.0, 4.0, 4.0], (6, 4, 2)


def cell_of(point):
    """(x, y, z), or None outside."""
    cell = tuple(math.floor((point[axis] - RANGE[axis]) / SIZE[axis]) for axis in range(3))
    return cell if all(0 <= cell[axis] < CELLS[axis] for axis in range(3)) else None


@pytest.fixture
def points():
    return torch.randint(-12, 36, (300, 5)) / 8


def test_dynamic(device, points):
    coors = torch.zeros(len(points), 3, dtype=torch.int32).to(device)
    voxel_layer.dynamic_voxelize(points.to(device), coors, SIZE, RANGE, 3)
    assert coors.tolist() == [list(cell_of(point) or [-1] * 3) for point in points.tolist()]


@pytest.mark.parametrize("max_voxels", [10, 100])
def test_hard(device, points, max_voxels):
    members = {}
    for point in filter(cell_of, points.tolist()):
        members.setdefault(cell_of(point), []).append(point)
    kept = {cell: rows[:2] for cell, rows in list(members.items())[:max_voxels]}

    voxels = torch.zeros(max_voxels, 2, 5).to(device)
    coors = torch.zeros(max_voxels, 3, dtype=torch.int32).to(device)
    counts = torch.zeros(max_voxels, dtype=torch.int32).to(device)
    count = voxel_layer.hard_voxelize(
        points.to(device), voxels, coors, counts, SIZE, RANGE, 2, max_voxels, 3, True
    )
    assert coors[:count].tolist() == [list(cell) for cell in kept]
    assert counts[:count].tolist() == [len(rows) for rows in kept.values()]
    assert voxels[:count].tolist() == [[*rows, [0] * 5][:2] for rows in kept.values()]
