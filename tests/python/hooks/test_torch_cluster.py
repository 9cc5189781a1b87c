"""torch_cluster's search and grid, and torch_geometric's form of the grid."""

import itertools

import pytest
import torch
from point_references import lattice_points, nearest, spans

from voxops._hooks import torch_cluster
from voxops._hooks.torch_geometric import voxel_grid


def batch_of(counts, device):
    return torch.repeat_interleave(torch.tensor(counts)).to(device)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_knn_lists_only_the_pairs_that_exist(device, batch_size):
    x_counts, y_counts = [20, 2, 0, 9], [5, 3, 2, 0]
    x, y = lattice_points(31), lattice_points(10)
    batches = batch_of(x_counts, device), batch_of(y_counts, device)
    pairs = torch_cluster.knn(x.to(device), y.to(device), 3, *batches, batch_size=batch_size)
    assert pairs.dtype == torch.int64
    assert pairs.T.tolist() == [
        [query, rows.start + row]
        for rows, queries in zip(spans(x_counts), spans(y_counts), strict=True)
        for query in range(queries.start, queries.stop)
        for _, row in nearest(x[rows], y[query], 3)
    ]


def test_knn_by_angle_and_on_a_line(device):
    x, y = torch.tensor([[1.0, 0], [9, 9]], device=device), torch.ones(1, 2, device=device)
    assert torch_cluster.knn(x, y, 1).tolist() == [[0], [0]]
    assert torch_cluster.knn(x, y, 1, cosine=True).tolist() == [[0], [1]]
    assert torch_cluster.knn(x[:, 0], y[0] * 6, 2).tolist() == [[0, 0, 1, 1], [1, 0, 1, 0]]
    with pytest.raises(ValueError, match="batch_x and batch_y"):
        torch_cluster.knn(x, y, 1, batch_of([2], device))


def test_cells_are_numbered_with_x_fastest_and_the_sample_slowest(device):
    cells = [(x, y, b) for b, y, x in itertools.product(range(2), range(3), range(4))]
    order = torch.randperm(24)
    x, y, batch = torch.tensor(cells)[order].to(device).unbind(1)
    pos = torch.stack([x * 0.5 - 7, y * 2.0 + 1], 1)
    assert voxel_grid(pos, [0.5, 2], batch).tolist() == order.tolist()
    assert voxel_grid(pos, pos.new_tensor([0.5, 2])).tolist() == (order % 12).tolist()
    # This grid has 6 x 11 cells, and the points begin in its cell (2, 1).
    within_bounds = voxel_grid(pos, [0.5, 2], batch, start=[-8, -2], end=[-5.25, 19])
    assert within_bounds.tolist() == (x + 2 + 6 * (y + 1) + 66 * batch).tolist()


def test_one_number_serves_all_axes(device):
    pos = torch.tensor([[1.0, 1], [11, 1], [4, 9], [6, 6]], device=device)
    assert voxel_grid(pos, 5, start=0).tolist() == [0, 2, 3, 4]
    assert voxel_grid(pos, [5]).tolist() == [0, 2, 3, 4]
    assert voxel_grid(pos[:, 0], 3.0).tolist() == [0, 3, 1, 1]
    assert voxel_grid(pos[:0], 5).tolist() == []
