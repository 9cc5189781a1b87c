"""Both kinds of voxel generator, against a loop over the points."""

import pickle

import numpy as np
import pytest
import torch

from voxops.spconv import utils
from workloads import assert_same_bits

SIZE, LOW, HIGH = [0.4, 0.1, 0.7, 1.0], [0.0, -0.3, -1.0, 0.0], [2.1, 0.1, 1.3, 2.0]
MAX_POINTS = 3


def arguments(dimension, max_voxels=1000):
    return SIZE[:dimension], LOW[:dimension] + HIGH[:dimension], 5, max_voxels, MAX_POINTS


def cloud(seed=0):
    """Points around the grid. Some lie on the faces of cells, and some are not finite."""
    generator = np.random.default_rng(seed)
    places = generator.uniform(-0.1, 1.1, (300, 4)) * (np.subtract(HIGH, LOW) / SIZE)
    places[::3] = places[::3].round()
    points = np.hstack([LOW + places * SIZE, generator.normal(size=(300, 1))]).astype(np.float32)
    points[[1, 8, 20], 0] = np.nan, np.inf, -np.inf
    return points


def by_a_loop(points, dimension, max_voxels=1000, empty_mean=False):
    size, low, high = (np.float32(values[:dimension]) for values in (SIZE, LOW, HIGH))
    members, ids = {}, []
    for point in points:
        place = np.floor((point[:dimension] - low) / size)
        is_inside = np.all((place >= 0) & (place < np.round((high - low) / size)))
        cell = tuple(int(index) for index in place[::-1]) if is_inside else None
        if is_inside and (cell in members or len(members) < max_voxels):
            members.setdefault(cell, []).append(point)
        ids.append(list(members).index(cell) if cell in members else -1)
    kept = [np.stack(group[:MAX_POINTS]) for group in members.values()]
    voxels = np.zeros((len(kept), MAX_POINTS, points.shape[1]), np.float32)
    for voxel, group in zip(voxels, kept, strict=True):
        voxel[:] = group.mean(0) if empty_mean else 0
        voxel[: len(group)] = group
    indices = np.array(list(members), np.int32).reshape(-1, dimension)
    counts = np.array([len(group) for group in kept], np.int32)
    return [torch.from_numpy(v) for v in (voxels, indices, counts, np.array(ids, np.int64))]


@pytest.mark.parametrize("empty_mean", [False, True])
@pytest.mark.parametrize(("rows", "max_voxels"), [(300, 1000), (300, 4), (300, 0), (0, 9)])
@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_it_equals_a_loop(dimension, rows, max_voxels, empty_mean, device):
    generator = utils.PointToVoxel(*arguments(dimension, max_voxels), device=device)
    points = torch.from_numpy(cloud()[:rows]).to(device).requires_grad_()
    plain = generator(points, empty_mean=empty_mean)
    with_ids = generator.generate_voxel_with_id(points, empty_mean=empty_mean)
    generator(torch.from_numpy(cloud(1)).to(device))  # Earlier results must outlast this call.
    want = by_a_loop(cloud()[:rows], dimension, max_voxels, empty_mean)
    torch.testing.assert_close([*plain, *with_ids], want[:3] + want, check_device=False)
    assert {(v.device, v.requires_grad) for v in (*plain, *with_ids)} == {(points.device, False)}


def test_other_dtypes_are_located_in_float32(device):
    generator = utils.PointToVoxel(*arguments(3), device=device)
    points = torch.from_numpy(cloud()).to(device)
    assert_same_bits(generator(points.double()), generator(points))


def test_the_grid_is_rounded_and_reversed():
    generator = utils.PointToVoxel([1, 2, 1], np.array([0, 0, 1, 2.5, 8.8, 2]), 3, 9, 9)
    assert (generator.grid_size, generator.vsize) == ([1, 4, 3], [1, 2, 1])
    assert generator.coors_range == pytest.approx([1, 0, 0, 2, 8.8, 2.5])


def test_each_voxel_is_padded_with_its_own_mean(device):
    points = torch.tensor([[0.2], [0.4], [2.2], [2.6]], device=device)
    voxels, _, _ = utils.PointToVoxel([1], [0, 4], 1, 9, 3, device)(points, empty_mean=True)
    assert voxels[:, 2, 0].tolist() == pytest.approx([0.3, 2.4])


def test_gathering_fills_in_for_dropped_points(device):
    features = torch.tensor([[1.0, 2], [3, 4]], device=device, requires_grad=True)
    ids = torch.tensor([1, -1, 1, 0], device=device)
    gathered = utils.gather_features_by_pc_voxel_id(features, ids, -7)
    assert gathered.tolist() == [[3, 4], [-7, -7], [3, 4], [1, 2]]
    assert torch.autograd.grad(gathered.sum(), features)[0].tolist() == [[1, 1], [2, 2]]
    labels_of_no_voxels = ids[:0]
    assert utils.gather_features_by_pc_voxel_id(labels_of_no_voxels, ids[1:2]).tolist() == [0]


class CummTensor:
    def __init__(self, array):
        self.array = array

    def numpy(self):
        return self.array.copy()


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, torch.from_numpy, CummTensor])
@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_the_generators_for_arrays(dimension, wrap):
    generator = getattr(utils, f"Point2VoxelCPU{dimension}d")(*arguments(dimension))
    plain = generator.point_to_voxel(wrap(cloud()))
    with_means = generator.point_to_voxel_empty_mean(wrap(cloud()))
    for results, empty_mean in ((plain, False), (with_means, True)):
        wanted = by_a_loop(cloud(), dimension, empty_mean=empty_mean)[:3]
        for result, want in zip(results, wanted, strict=True):
            torch.testing.assert_close(result.numpy(), want.numpy())
            assert not np.shares_memory(result.numpy(), result.numpy_view())
            assert np.shares_memory(result.numpy_view(), result.numpy_view())


class Voxelized(torch.utils.data.Dataset):
    def __init__(self):
        self.for_arrays = utils.Point2VoxelCPU3d(*arguments(3))
        self.for_tensors = utils.PointToVoxel(*arguments(2))

    def __len__(self):
        return 4

    def __getitem__(self, seed):
        points = np.tile(cloud(seed), (200, 1))  # So many rows are shared among threads.
        arrays = [torch.from_numpy(v.numpy()) for v in self.for_arrays.point_to_voxel(points)]
        return [*arrays, *self.for_tensors.generate_voxel_with_id(torch.from_numpy(points))]


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
def test_forked_workers_after_threads():
    torch.set_num_threads(2)
    dataset = Voxelized()
    want = [dataset[seed] for seed in range(len(dataset))]
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    assert_same_bits(list(loader), want)


def test_pickling():
    assert_same_bits(pickle.loads(pickle.dumps(Voxelized()))[0], Voxelized()[0])


def generator_with(**changes):
    names = "vsize_xyz coors_range_xyz num_point_features max_num_voxels max_num_points_per_voxel"
    return utils.PointToVoxel(**dict(zip(names.split(), arguments(2), strict=True)) | changes)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("vsize_xyz", []),
        ("vsize_xyz", [1, 0]),
        ("vsize_xyz", [1, float("nan")]),
        ("vsize_xyz", [1e-12, 0.1]),
        ("vsize_xyz", "wide"),
        ("coors_range_xyz", [0, 0, 0, 1, 1, 1]),
        ("coors_range_xyz", [0, 1, 1, 0]),
        ("coors_range_xyz", [0, 0, 1, float("inf")]),
        ("num_point_features", 1),
        ("max_num_voxels", -1),
        ("max_num_voxels", 2.5),
        ("max_num_points_per_voxel", 0),
    ],
    ids=str,
)
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        generator_with(**{name: value})


WRONG_CALLS = [
    ("pc must be a tensor", lambda: generator_with()(cloud())),
    ("num_point_features", lambda: generator_with()(torch.ones(2, 4))),
    ("pc must be a floating", lambda: generator_with()(torch.ones(2, 5, dtype=torch.int32))),
    ("pc must be on", lambda: generator_with(device="meta")(torch.ones(2, 5))),
    ("vsize_xyz", lambda: utils.Point2VoxelCPU3d(*arguments(2))),
    ("points must be", lambda: utils.Point2VoxelCPU2d(*arguments(2)).point_to_voxel([[1.0] * 5])),
    ("pc_voxel_id", lambda: utils.gather_features_by_pc_voxel_id(torch.ones(2), torch.ones(1))),
    ("pc_voxel_id", lambda: utils.gather_features_by_pc_voxel_id(torch.ones(2), torch.arange(3))),
]


@pytest.mark.parametrize(("message", "call"), WRONG_CALLS)
def test_a_wrong_call_is_named(message, call):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
