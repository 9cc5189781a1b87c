"""What Python adds to the operators: arrays, modules, copying and saving."""

import copy
import io
import itertools
import pickle

import numpy as np
import pytest
import torch

import voxops
import voxops.mmcv

BOX = (-2, -2, -2, 2, 2, 2)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(">f4"),
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    ],
    ids=["fortran", "negative_strides", "big_endian", "read_only", "unaligned"],
)
@pytest.mark.parametrize("rows", [0, 1, 3])
@pytest.mark.filterwarnings("error")
def test_arrays_of_any_layout(disguise, rows):
    points = np.array([[0.5, -0.5], [2, 2], [0.1, -0.9]], np.float32)[:rows]
    got = voxops.quantize(disguise(points))
    assert got.coords.tolist() == [[0, -1], [2, 2]][:rows]
    assert got.inverse.tolist() == [0, 1, 0][:rows]


@pytest.mark.parametrize(
    "kinds", [*itertools.product([np.array, torch.tensor], *[[np.array, torch.tensor, None]] * 2)]
)
def test_each_output_is_of_its_inputs_kind(kinds):
    values = [[4], [9], [4]], [[1.0], [5.0], [3.0]], [1, 2, 3]
    points, features, labels = (k and k(v) for k, v in zip(kinds, values, strict=True))
    got = voxops.quantize(points, features=features, labels=labels, reduce="sum")
    sources = points, points, points, features, labels
    expected = [[4], [9]], [0, 1], [0, 1, 0], [[4.0], [5.0]], [-100, 2]
    for output, source, want in zip(got, sources, expected, strict=True):
        assert type(output) is type(source)
        assert source is None or output.tolist() == want


def test_first_takes_features_of_any_shape_and_dtype(device):
    features = torch.arange(12, device=device).view(3, 2, 2) > 4
    got = voxops.quantize(torch.tensor([[1], [1], [0]], device=device), features=features)
    assert torch.equal(got.features, features[[0, 2]])


def test_int64_voxel_coordinates(device):
    points = torch.tensor([[1.5, 0.5, -0.5]], device=device)
    for coords in (
        voxops.dynamic_voxelize(points, 1, BOX, coord_dtype=torch.int64),
        voxops.hard_voxelize(points, 1, BOX, 1, coord_dtype=torch.int64).coords,
    ):
        assert (coords.dtype, coords.tolist()) == (torch.int64, [[1, 2, 3]])


def test_seventy_thousand_samples(device):
    points = torch.zeros(140_000, 3, device=device)
    got = voxops.hard_voxelize(points.split(2), 1, BOX, 1)
    assert torch.equal(got.coords[:, 0].cpu(), torch.arange(70_000, dtype=torch.int32))
    cells = voxops.dynamic_voxelize(points.split(2), 1, BOX)
    assert torch.equal(voxops.dynamic_scatter(points, cells).coords, got.coords)


def test_modules_call_their_functions(device):
    points = 2 * torch.randn(200, 4, device=device)
    cells = voxops.nn.DynamicVoxelization([1, 2, 4], BOX)(points)
    assert torch.equal(cells, voxops.dynamic_voxelize(points, [1, 2, 4], BOX))
    maxima = voxops.nn.DynamicScatter("max")(points, cells)
    assert torch.equal(maxima.features, voxops.dynamic_scatter(points, cells, "max").features)
    sums = voxops.nn.Quantization(2, reduce="sum")(points, points).features
    assert torch.equal(sums, voxops.quantize(points, 2, features=points, reduce="sum").features)


def test_voxelization_has_a_cap_per_mode():
    layer = voxops.nn.Voxelization([1, 2, 4], BOX, 3, max_voxels=(2, None))
    points = 4 * torch.rand(200, 3) - 2
    assert layer.grid_shape == (1, 2, 4)
    assert (len(layer(points).coords), len(layer.eval()(points).coords)) == (2, 8)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize(
    "layer",
    [
        voxops.nn.Voxelization(0.5, BOX, 3, 20),
        voxops.nn.DynamicVoxelization(0.5, BOX),
        voxops.nn.Quantization(0.5),
        voxops.mmcv.Voxelization(0.5, BOX, 3, 20),
    ],
    ids=lambda layer: f"{type(layer).__module__}.{type(layer).__name__}",
)
def test_copies_before_and_after_use(layer, duplicate):
    points = torch.randn(100, 3)
    before, want, after = duplicate(layer), layer(points), duplicate(layer)
    for twin in (before, after):
        torch.testing.assert_close(twin(points), want, rtol=0, atol=0)
    assert b"._" not in pickle.dumps(type(layer), protocol=0)


def test_a_grouping_is_saved_and_moved(device):
    file = io.BytesIO()
    torch.save(voxops.group_points(torch.tensor([[3], [1], [3]])), file)
    grouping = torch.load(io.BytesIO(file.getvalue())).to(device)
    got = voxops.dynamic_scatter(torch.tensor([[1.0], [2], [4]], device=device), grouping, "sum")
    assert (got.features.tolist(), got.coords.tolist()) == ([[2], [5]], [[1], [3]])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int8, torch.int64], ids=str)
def test_quantize_takes_a_batch(dtype, device):
    clouds = [torch.randint(-9, 9, (n % 5, 2)).to(device, dtype) for n in range(300)]
    features = [torch.randn(len(cloud), 3, device=device) for cloud in clouds]
    got = voxops.quantize(clouds, (2, 3), features=features, reduce="sum")
    alone = [
        voxops.quantize(c, (2, 3), features=f, reduce="sum")
        for c, f in zip(clouds, features, strict=True)
    ]
    assert got.coords.tolist() == [
        [n, *cell] for n, q in enumerate(alone) for cell in q.coords.tolist()
    ]
    torch.testing.assert_close(got.features, torch.cat([q.features for q in alone]))
    assert torch.equal(got.inverse[got.index], torch.arange(len(got.index), device=device))


def test_a_batch_of_arrays_gives_arrays():
    clouds = [np.zeros((2, 1)), np.ones((1, 1))]
    got = voxops.quantize(clouds, labels=np.array([4, 4, 7]))
    assert (type(got.coords), got.coords.tolist(), got.labels.tolist()) == (
        np.ndarray,
        [[0, 0], [1, 1]],
        [4, 7],
    )
    with pytest.raises(ValueError, match="features must have the rows of each cloud"):
        voxops.quantize(clouds, features=clouds[::-1])
    with pytest.raises(ValueError, match="voxel_size must hold 1 or 1"):
        voxops.quantize(clouds, (1, 1))
