"""Seeded property tests against the conformance references."""

import torch
from hypothesis import given
from hypothesis import strategies as st

import voxops
from voxops._testing import Trial
from voxops._testing.case import FLOATS, INDICES, REDUCTIONS
from voxops._testing.families.quantize import check_unique, quantized_cells
from voxops._testing.families.scatter import check_scatter
from voxops._testing.families.voxelize import check_voxels, grid_cells, hard_voxels


@st.composite
def coordinates(draw):
    """Rows over a few values, small or extreme, so that they repeat."""
    dtype = draw(st.sampled_from(INDICES))
    limits = torch.iinfo(dtype)
    value = st.integers(-1, 5) | st.integers(0, limits.max) | st.integers(limits.min, limits.max)
    palette = draw(st.lists(value, min_size=1, max_size=5))
    columns = draw(st.integers(1, 8))
    row = st.lists(st.sampled_from(palette), min_size=columns, max_size=columns)
    return torch.tensor(draw(st.lists(row, max_size=80)), dtype=dtype).view(-1, columns)


@st.composite
def clouds(draw):
    value = st.floats(-3, 3, width=32) | st.integers(-3, 3) | st.floats(width=32)
    rows = draw(st.lists(st.lists(value, min_size=3, max_size=3), max_size=60))
    return torch.tensor(rows, dtype=torch.float32).view(-1, 3).to(draw(st.sampled_from(FLOATS)))


@given(rows=coordinates())
def test_unique_rows_match_a_dictionary(rows, device):
    check_unique(Trial("unique", device), rows)


@given(
    coords=coordinates(),
    channels=st.integers(1, 40),
    dtype=st.sampled_from(FLOATS),
    reduce=st.sampled_from(REDUCTIONS),
)
def test_scatter_matches_a_dictionary(coords, channels, dtype, reduce, device):
    trial = Trial("scatter", device)
    check_scatter(trial, trial.floats(len(coords), channels, dtype=dtype), coords, reduce)


@given(
    points=clouds(),
    size=st.lists(st.floats(0.05, 4), min_size=3, max_size=3),
    max_points=st.integers(1, 6),
    max_voxels=st.none() | st.integers(0, 20),
)
def test_hard_voxelize_matches_a_serial_scan(points, size, max_points, max_voxels, device):
    bounds = (-2, -2.5, -3, 2, 2.5, 3)
    got = voxops.hard_voxelize(points.to(device), size, bounds, max_points, max_voxels)
    cells = grid_cells(points, size, bounds)
    want = hard_voxels(points, cells, max_points, max_voxels)
    check_voxels(Trial("voxelize", device), got, want)


@given(points=clouds(), size=st.floats(0.01, 4))
def test_every_point_lies_in_its_voxel(points, size, device):
    points = points[(points.abs() < 1e4).all(1)]
    got = voxops.quantize(points.to(device), size)
    restored = got.coords[got.inverse].cpu()
    assert torch.equal(restored.long(), quantized_cells(points, size))
    assert len(got.coords) == len(restored.unique(dim=0))
