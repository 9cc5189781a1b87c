"""Sampling and neighbour search: their properties, their limits and their errors."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import voxops
from voxops import mmcv
from voxops._testing.families import points as reference
from workloads import assert_replays, assert_same_bits

COORDINATES = st.one_of(
    st.integers(-3, 3).map(float),
    st.floats(-4, 4, width=32),
    st.sampled_from([math.nan, math.inf, 1e19, -3e38, 1e-23]),
)


@st.composite
def clouds(draw, columns, sizes=(0, 1, 5, 40, 700)):
    """Rows whose coordinates come from a few values, so that ties and repeats abound."""
    values = torch.tensor(draw(st.lists(COORDINATES, min_size=1, max_size=12)))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 99)))
    shape = (draw(st.sampled_from(sizes)), columns)
    return values[torch.randint(len(values), shape, generator=generator)]


def offsets_of(parts, device):
    sizes = torch.tensor([0, *map(len, parts)])
    return sizes.cumsum(0).to(device, torch.int32)


@given(data=st.data(), columns=st.integers(1, 3), count=st.integers(0, 12))
def test_stacked_samples_are_sampled_as_if_alone(data, columns, count, device):
    parts = data.draw(st.lists(clouds(columns), min_size=1, max_size=3))
    offsets = offsets_of(parts, device)
    got = voxops.farthest_points(torch.cat(parts).to(device), count, offsets=offsets)
    for picks, part, start in zip(got.tolist(), parts, offsets.tolist(), strict=False):
        want = reference.farthest_reference(part, count)
        assert picks == [-1 if row < 0 else start + row for row in want]


@given(data=st.data(), columns=st.integers(1, 5), k=st.integers(1, 40), radius=st.floats(0, 6))
def test_searches_equal_brute_force(data, columns, k, radius, device):
    points, queries = data.draw(clouds(columns)), data.draw(clouds(columns, (0, 1, 50)))
    distances = reference.squared_distances(points, queries)
    there = points.to(device), queries.to(device)
    got = [result.cpu() for result in voxops.nearest_neighbors(*there, k)]
    assert_same_bits(got, list(reference.nearest_reference(distances, k)))
    rows = voxops.ball_query(*there, radius, k, min_radius=radius / 2)
    assert torch.equal(rows.cpu(), reference.ball_reference(distances, radius / 2, radius, k))


@settings(max_examples=15)
@given(seed=st.integers(0, 99), count=st.integers(2, 40))
def test_no_point_is_farther_from_the_picks_than_the_next_pick(seed, count, device):
    cloud = torch.randn(3000, 3, generator=torch.Generator().manual_seed(seed)).to(device)
    picks = voxops.farthest_points(cloud, count)
    assert torch.equal(voxops.farthest_points(cloud, count - 1), picks[:-1])
    gaps = voxops.nearest_neighbors(cloud[picks[:-1]], cloud, 1)[1]
    assert gaps.argmax() == picks[-1]


@pytest.mark.parametrize("samples", [1, 12])
def test_the_thread_count_changes_nothing(samples):
    cloud = (torch.randn(samples, 240_000 // samples, 3) * 20).round()
    queries = cloud[:, : 12_000 // samples]

    def results(threads):
        torch.set_num_threads(threads)
        found = voxops.nearest_neighbors(cloud, queries, 5)
        return [*found, voxops.ball_query(cloud, queries, 2, 5), voxops.farthest_points(cloud, 99)]

    assert_same_bits(results(3), results(1))


def test_no_neighbour_comes_from_another_sample(device):
    points = torch.arange(11.0, device=device)[:, None]
    offsets = {
        "point_offsets": torch.tensor([0, 2, 2, 11], dtype=torch.int32, device=device),
        "query_offsets": torch.tensor([0, 1, 2, 3], dtype=torch.int32, device=device),
    }
    queries = torch.full((3, 1), 1.0, device=device)
    rows = voxops.nearest_neighbors(points, queries, 3, **offsets)[0]
    assert rows.tolist() == [[1, 0, -1], [-1, -1, -1], [2, 3, 4]]
    rows = voxops.ball_query(points, queries, 9.0, 3, **offsets)
    assert rows.tolist() == [[0, 1, -1], [-1, -1, -1], [2, 3, 4]]


def test_float64_keeps_its_precision(device):
    points = (4e6 + torch.tensor([[0], [2e-6], [1e-6]], dtype=torch.float64)).to(device)
    assert voxops.nearest_neighbors(points, points[:1].float(), 3)[0].tolist() == [[0, 2, 1]]
    assert voxops.ball_query(points, points[:1], 1.5e-6, 3).tolist() == [[0, 2, -1]]
    assert voxops.farthest_points(points, 3).tolist() == [0, 1, 2]


def test_a_cloud_may_be_its_own_queries_in_a_gradient(device):
    cloud = torch.randn(12, 3, dtype=torch.float64).to(device).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: voxops.nearest_neighbors(x, x, 3)[1], cloud)


CLOUD = torch.zeros(4, 3)
HUGE = torch.zeros(1, 1, 3).expand(2**15, 2**15 + 1, 3)
OFFSETS = torch.tensor([0, 4], dtype=torch.int32)
TABLE, CELLS = torch.zeros(1, 2, 2, 2).int(), torch.zeros(4, 4).int()


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: voxops.farthest_points(torch.zeros(4, 4), 2), r"points must .* \[rows, 1 to 3\]"),
        (lambda: voxops.farthest_points(CLOUD.int(), 2), "points must be float16"),
        (lambda: voxops.farthest_points(HUGE, 2), "points must have at most 1073741824 rows"),
        (lambda: voxops.farthest_points(CLOUD, -1), "count must be from 0"),
        (lambda: voxops.farthest_points(CLOUD, 2**30 + 1), "count must be from 0 to 1073741824"),
        (lambda: voxops.farthest_points(CLOUD, 2, pick_offsets=OFFSETS), "together with offsets"),
        (lambda: voxops.farthest_points(CLOUD, 2, offsets=OFFSETS.long()), "offsets must be int32"),
        (lambda: voxops.farthest_points(CLOUD[None], 2, offsets=OFFSETS), "with offsets, points"),
        (lambda: voxops.farthest_points_by_distance(CLOUD, 2), r"distances .* \[rows, rows\]"),
        (lambda: voxops.farthest_points_by_distance(CLOUD[:0, :0], 2), "must not be empty"),
        (lambda: voxops.nearest_neighbors(CLOUD, CLOUD[:, :2], 1), r"queries .* \[rows, 3\]"),
        (lambda: voxops.nearest_neighbors(CLOUD, CLOUD[None], 1), "queries must be 2-dim"),
        (lambda: voxops.nearest_neighbors(CLOUD, CLOUD, 0), "k must be from 1"),
        (lambda: voxops.nearest_neighbors(CLOUD, CLOUD, 2**28 + 1), "to 268435456 for 4 queries"),
        (lambda: voxops.nearest_neighbors(CLOUD, CLOUD, 1, point_offsets=OFFSETS), "together"),
        (lambda: voxops.ball_query(CLOUD, CLOUD, math.nan, 1), "radius must not be negative"),
        (lambda: voxops.ball_query(CLOUD, CLOUD, 1, 1, min_radius=-1), "min_radius must not be"),
        (lambda: voxops.voxel_query(CLOUD, CLOUD, TABLE, CELLS, -1, 1, 1), "reach must have"),
        (lambda: voxops.voxel_query(CLOUD, CLOUD, TABLE[0], CELLS, 1, 1, 1), "table must be 4-dim"),
        (lambda: voxops.voxel_query(CLOUD, CLOUD, TABLE, CELLS[1:], 1, 1, 1), "cells must have"),
    ],
)
def test_errors_name_the_argument(call, text):
    with pytest.raises(RuntimeError, match=text):
        call()


class Stage(torch.nn.Module):
    def forward(self, cloud, centres):
        return [
            mmcv.furthest_point_sample(cloud, 300),
            mmcv.ball_query(0.0, 0.3, 8, cloud, centres),
            mmcv.knn(4, cloud, centres),
            *mmcv.three_nn(cloud, centres),
            *mmcv.chamfer_distance(cloud, centres),
        ]


def test_an_exported_program_takes_any_number_of_points():
    any_rows = {1: torch.export.Dim.DYNAMIC}
    example = torch.randn(2, 50, 3), torch.randn(2, 7, 3)
    program = torch.export.export(Stage(), example, dynamic_shapes=(any_rows, any_rows))
    inputs = torch.randn(2, 400, 3), torch.randn(2, 30, 3)
    assert_same_bits(program.run_decompositions().module()(*inputs), Stage()(*inputs))


@pytest.mark.parametrize("points", [500, 9000])
def test_it_can_all_be_captured(points, cuda):
    clouds = torch.randn(2, points, 3, device=cuda), torch.randn(2, 700, 3, device=cuda)
    assert_replays(lambda: Stage()(*clouds), clouds[0].normal_)
