"""float64 points keep their precision on a grid far from the origin."""

import torch

import voxops
from voxops import mmcv

NORTH = 0.1, (0, 5_400_000.3, 0, 1, 5_400_001.3, 1)


def test_the_range_is_not_rounded(device):
    points = [[0.05, 5_400_000.35, 0.05], [0.05, 5_400_000.29, 0.05], [0.05, 5_400_001.31, 0.05]]
    points = torch.tensor(points, dtype=torch.float64, device=device)
    assert voxops.dynamic_voxelize(points, *NORTH).tolist() == [[0, 0, 0], [-1] * 3, [-1] * 3]
    assert voxops.nn.DynamicVoxelization(*NORTH).grid_shape == (10, 10, 10)
    # mmcv's float32 range starts at 5,400,000.5 and ends at 5,400,001.5.
    assert mmcv.voxelization(points, *NORTH, -1).tolist() == [[-1] * 3, [-1] * 3, [0, 8, 0]]


def test_a_far_grid_equals_one_at_the_origin(device):
    near = (torch.randint(-2, 12, (500, 4)) / 10 + 0.05).double().to(device)
    far = (
        near + torch.tensor([0, 5_400_000.3, 0, 0], dtype=torch.float64).to(device)
    ).requires_grad_()
    got = voxops.hard_voxelize(far.chunk(2), *NORTH, 2, 100)
    want = voxops.hard_voxelize(near.float().chunk(2), 0.1, (0, 0, 0, 1, 1, 1), 2, 100)
    torch.testing.assert_close(got[1:], want[1:])
    kept = got.point_to_slot >= 0
    assert torch.equal(got.points.flatten(0, 1)[got.point_to_slot[kept]], far[kept])
    assert got.points[..., 3].ne(0).sum() == kept.sum()
    assert torch.equal(torch.autograd.grad(got.points.sum(), far)[0][:, 0], kept.double())
