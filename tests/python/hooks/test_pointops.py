"""Pointcept's pointops, whose offsets are the ends of the samples."""

import pytest
import torch
from point_references import farthest, lattice_points, nearest, padded, spans
from torch.testing import assert_close

from voxops._hooks.pointcept import pointops

POINT_COUNTS, QUERY_COUNTS = [30, 2, 20], [7, 2, 5]


def ends(counts, device):
    return torch.tensor(counts).cumsum(0).to(device)


def neighbours(points, queries, query_counts, k):
    """Rows of the stack and plain distances, padded as pointops pads them."""
    found = [
        padded([(d, rows.start + row) for d, row in nearest(points[rows], query, k)], k, (1e10, -1))
        for rows, query_rows in zip(spans(POINT_COUNTS), spans(query_counts), strict=True)
        for query in queries[query_rows]
    ]
    squared, rows = torch.tensor(found).unbind(2)
    return rows.int(), squared.sqrt()


def test_sampling(device):
    points = lattice_points(52)
    picks = pointops.farthest_point_sampling(
        points.to(device), ends(POINT_COUNTS, device), ends(QUERY_COUNTS, device)
    )
    assert picks.dtype == torch.int32
    assert picks.tolist() == [
        rows.start + pick
        for rows, count in zip(spans(POINT_COUNTS), QUERY_COUNTS, strict=True)
        for pick in farthest(points[rows], count)
    ]


def test_knn_query(device):
    points, queries = lattice_points(52), lattice_points(14)
    cloud = points.to(device).requires_grad_(), ends(POINT_COUNTS, device)
    found = pointops.knn_query(4, *cloud, queries.to(device), ends(QUERY_COUNTS, device))
    assert_close(found, neighbours(points, queries, QUERY_COUNTS, 4), check_device=False)
    own = pointops.knn_query(4, *cloud)
    assert_close(own, neighbours(points, points, POINT_COUNTS, 4), check_device=False)
    assert not own[1].requires_grad


@pytest.mark.parametrize("with_xyz", [False, True])
def test_grouping_has_zeros_in_gaps(device, with_xyz):
    inputs = torch.randn(52, 5), lattice_points(52), lattice_points(14)
    rows, _ = neighbours(*inputs[1:], QUERY_COUNTS, 4)
    features, points, queries = (tensor.requires_grad_() for tensor in inputs)
    expected = torch.cat([points[rows] - queries[:, None], features[rows]], 2)
    expected = (expected * (rows >= 0).unsqueeze(2))[..., 0 if with_xyz else 3 :]

    grouped, idx = pointops.knn_query_and_group(
        features.to(device),
        points.to(device),
        ends(POINT_COUNTS, device),
        queries.to(device),
        ends(QUERY_COUNTS, device),
        nsample=4,
        with_xyz=with_xyz,
    )
    assert_close((grouped.cpu(), idx.cpu()), (expected, rows))
    grad, inputs = torch.randn_like(expected), inputs if with_xyz else inputs[:1]
    assert_close(
        torch.autograd.grad(grouped.cpu(), inputs, grad),
        torch.autograd.grad(expected, inputs, grad),
    )


def test_grouping_centres_on_the_points_themselves_and_widens_half_features(device):
    points = torch.tensor([[100.125, 0, 0], [100.25, 0, 1]], device=device)
    features = torch.tensor([[3], [5]], dtype=torch.bfloat16, device=device)
    idx = torch.tensor([[1], [-1]], dtype=torch.int32, device=device)
    with torch.autocast(device, torch.bfloat16):
        grouped = pointops.grouping(idx, features, points, with_xyz=True)
    assert grouped.tolist() == [[[0.125, 0, 1, 5]], [[0, 0, 0, 0]]]
    assert pointops.grouping(idx, features, points).dtype == torch.float32


def test_interpolation(device):
    points, queries = lattice_points(52), lattice_points(14)
    queries[0] = points[3]
    features = torch.randn(52, 5, requires_grad=True)
    rows, distances = neighbours(points, queries, QUERY_COUNTS, 3)
    weights = torch.nn.functional.normalize(1 / (distances + 1e-8), p=1) * (rows >= 0)
    expected = (features[rows] * weights.unsqueeze(2)).sum(1)

    tensors = [tensor.to(device) for tensor in (points, queries, features)]
    result = pointops.interpolation(
        *tensors, ends(POINT_COUNTS, device), ends(QUERY_COUNTS, device)
    )
    assert_close(result.cpu(), expected)
    grad = torch.randn_like(expected)
    assert_close(
        torch.autograd.grad(result.cpu(), features, grad),
        torch.autograd.grad(expected, features, grad),
    )


def test_errors():
    with pytest.raises(ValueError, match="nsample and offset must be given"):
        pointops.knn_query_and_group(torch.ones(2, 1), torch.ones(2, 3))
    with pytest.raises(NotImplementedError, match=r"pointops\.aggregation.*libs/pointops"):
        pointops.aggregation()
