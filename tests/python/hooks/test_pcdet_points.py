"""OpenPCDet's PointNet++ extensions, called as its Python wrappers call them."""

import itertools
import math

import pytest
import torch
from point_references import farthest, in_ball, lattice_points, nearest, padded, spans
from torch.testing import assert_close

from voxops._hooks.pcdet import pointnet2_batch as dense
from voxops._hooks.pcdet import pointnet2_stack as stacked
from workloads import ints

# One sample has fewer than three points, and one has no queries.
POINT_COUNTS, QUERY_COUNTS = [40, 2, 5, 30], [9, 4, 0, 8]


def unwritten(device, *shape, dtype=torch.int32):
    return torch.full(shape, 77, dtype=dtype, device=device)


def stacked_queries(points, queries):
    """Each query, with its sample's points and the first row of those."""
    for rows, query_rows in zip(spans(POINT_COUNTS), spans(QUERY_COUNTS), strict=True):
        for query in queries[query_rows]:
            yield query, points[rows], rows.start


def stacked_ball(hits, k):
    return padded(hits, k, hits[0]) if hits else padded([-1], k, 0)


def check_gather(device, features, reference, wrapper, forward, backward):
    """The replaced Python wrapper and the extension's pair, against autograd on `reference`."""
    expected = reference(features.requires_grad_())
    grad_out = torch.randn_like(expected)
    (expected_grad,) = torch.autograd.grad(expected, features, grad_out)
    features, grad_out = features.detach().to(device).requires_grad_(), grad_out.to(device)

    result = wrapper(features)
    result -= 1  # OpenPCDet edits the result in place.
    assert_close(result.cpu(), expected - 1)
    assert_close(torch.autograd.grad(result, features, grad_out)[0].cpu(), expected_grad)

    out, grad = torch.empty_like(grad_out), torch.ones_like(features)
    with torch.no_grad():
        forward(features, out)
        backward(grad_out, grad)
    assert_close(out.cpu(), expected)
    assert_close(grad.cpu(), expected_grad + 1)


@pytest.mark.parametrize("extension", [dense, stacked], ids=["batch", "stack"])
def test_dense_sampling(device, extension):
    points, idx = lattice_points(2, 30), unwritten(device, 2, 9)
    scratch = torch.full((2, 30), 1e10, device=device)
    extension.farthest_point_sampling_wrapper(2, 30, 9, points.to(device), scratch, idx)
    assert idx.tolist() == [farthest(cloud, 9) for cloud in points]


def test_stacked_sampling(device):
    points, idx = lattice_points(77), unwritten(device, 21)
    counts, picks = ints(POINT_COUNTS, device), ints(QUERY_COUNTS, device)
    scratch = torch.full((77,), 1e10, device=device)
    stacked.stack_farthest_point_sampling_wrapper(points.to(device), scratch, counts, idx, picks)
    assert idx.tolist() == [
        rows.start + pick
        for rows, count in zip(spans(POINT_COUNTS), QUERY_COUNTS, strict=True)
        for pick in farthest(points[rows], count)
    ]


def test_dense_ball_query(device):
    points, queries, idx = lattice_points(2, 50), lattice_points(2, 9), unwritten(device, 2, 9, 4)
    queries[1, 3] = 50
    dense.ball_query_wrapper(2, 50, 9, 1.25, 4, queries.to(device), points.to(device), idx)
    for sample, query in itertools.product(range(2), range(9)):
        hits = in_ball(points[sample], queries[sample, query], 1.25) or [0]
        assert idx[sample, query].tolist() == padded(hits, 4, hits[0])


def test_stacked_ball_query(device):
    points, queries, idx = lattice_points(77), lattice_points(21), unwritten(device, 21, 4)
    queries[[2, 20]] = 50
    counts, query_counts = ints(POINT_COUNTS, device), ints(QUERY_COUNTS, device)
    stacked.ball_query_wrapper(
        4, 21, 1.5, 4, queries.to(device), query_counts, points.to(device), counts, idx
    )
    assert idx.tolist() == [
        stacked_ball(in_ball(cloud, query, 1.5), 4)
        for query, cloud, _ in stacked_queries(points, queries)
    ]


def test_voxel_query(device):
    shape, reach = (2, 3, 4, 5), (0, 1, 2)
    cells = (torch.rand(shape) < 0.4).nonzero()
    cells = cells[torch.randperm(len(cells))]
    table = torch.full(shape, -1, dtype=torch.int32)
    table[tuple(cells.T)] = torch.arange(len(cells), dtype=torch.int32)
    query_cells = torch.tensor([*itertools.product((0, 1), (0, 2), (-1, 1), (0, 3, 9))])
    points, queries = cells[:, 1:].flip(1).float(), query_cells[:, 1:].flip(1).float()
    idx = unwritten(device, len(queries), 3)
    tensors = [tensor.to(device) for tensor in (queries, points, query_cells.int(), table)]
    stacked.voxel_query_wrapper(len(queries), *shape[1:], 3, 2.0, *reach, *tensors, idx)
    for found, query_cell in zip(idx.tolist(), query_cells, strict=True):
        steps = (cells - query_cell).abs()
        near = (steps <= torch.tensor([0, *reach])).all(1) & (steps.square().sum(1) <= 4)
        hits = sorted(near.nonzero().flatten().tolist(), key=lambda row: cells[row].tolist())
        assert found == stacked_ball(hits, 3)


@pytest.mark.parametrize("known_count", [2, 20])
def test_dense_three_nn(device, known_count):
    known, unknown = lattice_points(2, known_count), lattice_points(2, 6)
    dist2, idx = unwritten(device, 2, 6, 3, dtype=torch.float32), unwritten(device, 2, 6, 3)
    dense.three_nn_wrapper(2, 6, known_count, unknown.to(device), known.to(device), dist2, idx)
    for sample, row in itertools.product(range(2), range(6)):
        found = zip(dist2[sample, row].tolist(), idx[sample, row].tolist(), strict=True)
        expected = nearest(known[sample], unknown[sample, row], 3)
        assert list(found) == padded(expected, 3, (math.inf, 0))


def test_stacked_three_nn(device):
    known, unknown = lattice_points(77), lattice_points(21)
    dist2, idx = unwritten(device, 21, 3, dtype=torch.float32), unwritten(device, 21, 3)
    counts, query_counts = ints(POINT_COUNTS, device), ints(QUERY_COUNTS, device)
    stacked.three_nn_wrapper(unknown.to(device), query_counts, known.to(device), counts, dist2, idx)
    for row, (query, cloud, start) in enumerate(stacked_queries(known, unknown)):
        found = zip(dist2[row].tolist(), (idx[row] - start).tolist(), strict=True)
        assert list(found) == padded(nearest(cloud, query, 3), 3, (math.inf, 0))


@pytest.mark.parametrize(("name", "shape"), [("gather_points", [6]), ("group_points", [6, 4])])
def test_dense_gathers(device, name, shape):
    rows = torch.randint(7, (2, *shape))
    idx, sizes = rows.int().to(device), (2, 5, 7, *shape)
    check_gather(
        device,
        torch.randn(2, 5, 7),
        lambda features: torch.stack([features[b][:, rows[b]] for b in range(2)]),
        lambda features: dense.grouping_operation(features, idx),
        lambda features, out: getattr(dense, f"{name}_wrapper")(*sizes, features, idx, out),
        lambda grad_out, grad: getattr(dense, f"{name}_grad_wrapper")(*sizes, grad_out, idx, grad),
    )


def test_dense_interpolation(device):
    rows, weights = torch.randint(7, (2, 6, 3)), torch.rand(2, 6, 3)
    given = rows.int().to(device), weights.to(device)
    check_gather(
        device,
        torch.randn(2, 5, 7),
        lambda f: torch.stack([(f[b][:, rows[b]] * weights[b]).sum(2) for b in range(2)]),
        lambda f: dense.three_interpolate(f, *given),
        lambda f, out: dense.three_interpolate_wrapper(2, 5, 7, 6, f, *given, out),
        lambda out, grad: dense.three_interpolate_grad_wrapper(2, 5, 6, 7, out, *given, grad),
    )


def test_stacked_grouping_stays_within_the_sample(device):
    local = torch.randint(-1, 8, (21, 4))
    idx, counts = local.int().to(device), ints(POINT_COUNTS, device)
    idx_counts = ints(QUERY_COUNTS, device)

    def reference(features):
        groups = [
            torch.stack([own[row] if 0 <= row < len(own) else torch.zeros(5) for row in rows], 1)
            for rows, own, _ in stacked_queries(features, local.tolist())
        ]
        return torch.stack(groups)

    check_gather(
        device,
        torch.randn(77, 5),
        reference,
        lambda f: stacked.grouping_operation(f, counts, idx, idx_counts),
        lambda f, out: stacked.group_points_wrapper(4, 21, 5, 4, f, counts, idx, idx_counts, out),
        lambda out, grad: stacked.group_points_grad_wrapper(
            4, 21, 5, 77, 4, out, idx, idx_counts, counts, grad
        ),
    )


def test_stacked_interpolation(device):
    rows, weights = torch.randint(7, (6, 3)), torch.rand(6, 3)
    given = rows.int().to(device), weights.to(device)
    check_gather(
        device,
        torch.randn(7, 5),
        lambda features: (features[rows] * weights.unsqueeze(2)).sum(1),
        lambda features: stacked.three_interpolate(features, *given),
        lambda features, out: stacked.three_interpolate_wrapper(features, *given, out),
        lambda grad_out, grad: stacked.three_interpolate_grad_wrapper(grad_out, *given, grad),
    )


def test_vector_pooling_is_refused_when_called():
    with pytest.raises(NotImplementedError, match=r"vector_pool_wrapper.*OpenPCDet's extensions"):
        stacked.vector_pool_wrapper()
