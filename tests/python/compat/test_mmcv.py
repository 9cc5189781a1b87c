"""voxops.mmcv: mmcv's signatures and results, without its defects."""

import pytest
import torch

from voxops import mmcv

SIZE, BOX = [1, 1, 1], [0, 0, 0, 4, 3, 2]


@pytest.fixture
def points(device):
    rows = [[3.5, 2, 1, 10], [0, 0, 0, 11], [3, 2.5, 1, 12], [4, 0, 0, 13], [3, 2, 1.5, 14]]
    return torch.tensor(rows, device=device)


@pytest.mark.parametrize("limits", [(-1, 5), (5, -1), (-1, -1)])
def test_either_limit_selects_dynamic_mode(points, limits):
    cells = mmcv.voxelization(points, SIZE, BOX, *limits)
    assert cells.dtype == torch.int32
    assert cells.tolist() == [[1, 2, 3], [0, 0, 0], [1, 2, 3], [-1, -1, -1], [1, 2, 3]]


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("size", [SIZE, 1.0, torch.ones(3)], ids=["list", "scalar", "tensor"])
def test_hard_mode(points, size, deterministic):
    voxels, coors, counts = mmcv.voxelization(points, size, BOX, 2, 9, deterministic)
    assert voxels[..., 3].tolist() == [[10, 12], [11, 0]]
    assert (coors.dtype, coors.tolist()) == (torch.int32, [[1, 2, 3], [0, 0, 0]])
    assert (counts.dtype, counts.tolist()) == (torch.int32, [2, 1])


def test_voxelization_module(points):
    layer = mmcv.Voxelization(SIZE, BOX, max_num_points=2, max_voxels=[1, 5])
    assert (layer.max_voxels, layer.pcd_shape, layer.state_dict()) == ((1, 5), [1, 3, 4], {})
    assert (layer.grid_size.dtype, layer.grid_size.tolist()) == (torch.int64, [4, 3, 2])
    assert (len(layer(points)[0]), len(layer.eval()(points)[0])) == (1, 2)
    assert mmcv.Voxelization(SIZE, BOX, 2).max_voxels == (20000, 20000)


def test_grid_size_rounds_as_the_kernels_do():
    assert mmcv.Voxelization(1, [0, 0, 0, 2.5, 3.5, 2.4], 1).grid_size.tolist() == [3, 4, 2]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_scatter_module_takes_samples_in_any_order(dtype, device):
    coors = torch.tensor([[2, 0, 0, 1], [0, 5, 0, 0], [2, 0, 0, 1], [0, -1, -1, -1]], dtype=dtype)
    feats, coors = torch.tensor([[1.0], [2], [5], [9]], device=device), coors.to(device)
    for average, want in ((True, [[2], [3]]), (False, [[2], [5]])):
        layer = mmcv.DynamicScatter(SIZE, BOX, average)
        reduced, voxel_coors = layer(feats, coors)
        assert reduced.tolist() == want
        assert (voxel_coors.dtype, voxel_coors.tolist()) == (dtype, [[0, 5, 0, 0], [2, 0, 0, 1]])
        assert [part.shape for part in layer(feats[:0], coors[:0])] == [(0, 1), (0, 4)]
    assert mmcv.dynamic_scatter(feats, coors)[0].tolist() == [[2], [5]]


def test_dynamic_voxelize_forward_writes_through_strides(points):
    wide = torch.full((5, 4), 7, device=points.device)
    mmcv.dynamic_voxelize_forward(
        points=points,
        voxel_size=torch.ones(3),
        coors_range=torch.tensor(BOX).float(),
        coors=wide[:, 1:],
        NDim=3,
    )
    assert wide[[0, 3]].tolist() == [[7, 1, 2, 3], [7, -1, -1, -1]]


def hard_arguments(points, **changes):
    return {
        "points": points,
        "voxel_size": torch.ones(3),
        "coors_range": torch.tensor(BOX).float(),
        "voxels": points.new_zeros(4, 3, 4),
        "coors": points.new_zeros(4, 3).int(),
        "num_points_per_voxel": points.new_zeros(4).int(),
        "voxel_num": torch.tensor(0),
        "max_points": 3,
        "max_voxels": 4,
        "NDim": 3,
        "deterministic": True,
    } | changes


@pytest.mark.parametrize(
    ("limits", "counts"), [((-1, -1), [3, 1, 0, 0]), ((2, 1), [2, 0, 0, 0]), ((3, 0), [0] * 4)]
)
def test_hard_voxelize_forward_limits(points, limits, counts):
    arguments = hard_arguments(points, max_points=limits[0], max_voxels=limits[1])
    assert mmcv.hard_voxelize_forward(**arguments) is None
    assert arguments["num_points_per_voxel"].tolist() == counts
    assert (arguments["voxels"][..., 3] > 0).sum(1).tolist() == counts
    assert int(arguments["voxel_num"]) == sum(count > 0 for count in counts)


def test_hard_voxelize_forward_takes_buffers_that_are_not_zeroed(points):
    clean, used = hard_arguments(points), hard_arguments(points)
    used["voxels"].fill_(7)
    used["num_points_per_voxel"].fill_(-1000)
    for arguments in (clean, used):
        mmcv.hard_voxelize_forward(**arguments)
    for name in ("voxels", "num_points_per_voxel"):
        assert torch.equal(used[name], clean[name])


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("max_points", lambda value: 4),
        ("max_voxels", lambda value: 5),
        ("NDim", lambda value: 2),
        ("voxel_size", lambda value: value[:2]),
        ("voxels", lambda value: value[..., :3]),
        ("voxels", lambda value: value.double()),
        ("coors", lambda value: value[:2]),
        ("num_points_per_voxel", lambda value: value.float()),
        ("voxel_num", lambda value: value.repeat(2)),
    ],
)
def test_hard_voxelize_forward_checks_its_buffers(points, name, spoil):
    arguments = hard_arguments(points)
    with pytest.raises(RuntimeError, match=f": {name} must"):
        mmcv.hard_voxelize_forward(**arguments | {name: spoil(arguments[name])})


def test_point_to_voxel_checks_its_arguments(points):
    coors = mmcv.voxelization(points, SIZE, BOX, -1, -1)
    with pytest.raises(RuntimeError, match=r"reduce_type .* got 'median'"):
        mmcv.dynamic_point_to_voxel_forward(feats=points, coors=coors, reduce_type="median")
    reduced, _, index, counts = mmcv.dynamic_point_to_voxel_forward(points, coors, "max")
    with pytest.raises(RuntimeError, match=r"coors_idx must hold values in \[-1, 2\)"):
        mmcv.dynamic_point_to_voxel_backward(
            points.clone(), reduced, points, reduced, index + 1, counts, "max"
        )
