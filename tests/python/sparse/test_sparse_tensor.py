"""SparseTensor, TensorField and the manager's names for maps."""

import copy
import pickle

import pytest
import torch

import voxops
import voxops.minkowski as ME
from workloads import line, sparse, through_torch_save

Mode = ME.SparseTensorQuantizationMode


def repeated(device, **options):
    features = torch.tensor([[-1.0], [5], [-3]], device=device, requires_grad=True)
    coords = torch.tensor([[0, 4], [0, 9], [0, 4]], device=device)
    return features, ME.SparseTensor(features, coords, **options)


@pytest.mark.parametrize(
    ("mode", "value", "grad"),
    [
        (Mode.RANDOM_SUBSAMPLE, -1, [1, 1, 0]),
        (Mode.UNWEIGHTED_AVERAGE, -2, [0.5, 1, 0.5]),
        (Mode.UNWEIGHTED_SUM, -4, [1, 1, 1]),
        (Mode.MAX_POOL, -1, [1, 1, 0]),
    ],
)
def test_quantization_modes(mode, value, grad, device):
    features, x = repeated(device, quantization_mode=mode)
    assert list(line(x).items()) == [(4, value), (9, 5)]
    assert (x.unique_index.tolist(), x.inverse_mapping.tolist()) == ([0, 1], [0, 1, 0])
    assert torch.autograd.grad(x.F.sum(), features)[0][:, 0].tolist() == grad
    field = ME.TensorField(features, torch.tensor([[0, 4.5], [0, 9], [0, 4.1]], device=device))
    assert line(field.sparse(quantization_mode=mode)) == line(x)


@pytest.mark.parametrize("mode", [Mode.NO_QUANTIZATION, Mode.SPLAT_LINEAR_INTERPOLATION])
def test_modes_that_merge_nothing_refuse_repeats(mode):
    assert line(sparse({1: 2}, quantization_mode=mode)) == {1: 2}
    with pytest.raises(ValueError, match="coordinates repeat"):
        repeated("cpu", quantization_mode=mode)


def test_coordinates_are_checked_floored_and_copied():
    coords = torch.tensor([[0, 0], [1, 2]], dtype=torch.int32).T
    x = ME.SparseTensor(torch.ones(2, 1), coords)
    coords += 1
    assert x.C.tolist() == [[0, 1], [0, 2]]
    with pytest.warns(UserWarning, match="floored"):
        assert line(ME.SparseTensor(torch.ones(1, 1), torch.tensor([[0, -0.5]]))) == {-1: 1}
    for message, arguments in {
        "give either": (),
        "a row for each": (coords[:1],),
        "coordinates must hold values": (coords.long() * 2**31,),
        "spatial dimensions": (coords[:, :1],),
        "tensor_stride": (coords, 0),
        "another coordinate manager": (
            None,
            1,
            sparse({0: 1}).coordinate_key,
            x.coordinate_manager,
        ),
    }.items():
        with pytest.raises((ValueError, RuntimeError), match=message):
            ME.SparseTensor(torch.ones(2, 1), *arguments)


def test_samples_with_one_voxel_or_none(device):
    coords = torch.tensor([[2, 7], [0, 5]], device=device)
    x = ME.SparseTensor(torch.tensor([[True], [False]], device=device), coords)
    assert [c.tolist() for c in x.decomposed_coordinates] == [[[5]], [], [[7]]]
    assert [f.tolist() for f in x.decomposed_features] == [[[False]], [], [[True]]]
    assert x.coordinates_at(1).shape == (0, 1)
    with pytest.raises(IndexError):
        x.features_at(3)
    for shift in (-1, 2**30):
        with pytest.raises(ValueError, match="split by sample"):
            ME.SparseTensor(x.F, coords + shift).features_at(0)


def test_arithmetic_on_different_maps(device):
    a = sparse({0: 2, 1: 3}, device)
    b = sparse({1: 1, 2: 4}, device, coordinate_manager=a.coordinate_manager)
    assert list(line(a - b).items()) == [(0, 2), (1, 2), (2, -4)]
    assert line(a * b) == {0: 0, 1: 3, 2: 0}
    assert line(a / b) == {0: float("inf"), 1: 3, 2: 0}
    for wrong in (lambda: a + None, lambda: a + sparse({0: 1}, device), lambda: ME.cat(a, b)):
        with pytest.raises(AssertionError):
            wrong()
    with pytest.raises(AssertionError, match="equal"):
        a += b
    assert ME.cat([a, a * a]).F.tolist() == [[2, 4], [3, 9]]


def test_dense_round_trip(device):
    row = torch.tensor([[[0.0, 0, 7, 0]]], device=device)
    grid, origin, _ = ME.to_sparse(row).dense(row.shape)
    assert (grid.tolist(), origin.tolist()) == (row.tolist(), [[0]])
    assert ME.to_sparse_all(row).dense()[0].tolist() == row.tolist()
    assert line(ME.to_sparse(row.transpose(1, 2), "BXC")) == {2: 7}


def test_dense_refuses_rows_outside_the_grid():
    x = sparse({-2: 1, 2: 3}, tensor_stride=2)
    assert x.dense(min_coordinate=-2)[0].tolist() == [[[1, 0, 3]]]
    for message, options in {
        "below min_coordinate": {"min_coordinate": 0},
        "multiples of the tensor stride": {"min_coordinate": -3},
        "shape must be at least": {"min_coordinate": -2, "shape": torch.Size([1, 1, 2])},
    }.items():
        with pytest.raises(ValueError, match=message):
            x.dense(**options)
    with pytest.raises(ValueError, match="share a cell"):
        sparse({0: 1, 1: 2}, tensor_stride=2).dense()


def test_sparse_changes_nothing_and_includes_its_upper_bound():
    x = sparse({2: 1, 6: 3}, tensor_stride=2)
    coo, low, _ = x.sparse(max_coords=torch.tensor([8]))
    assert (coo.to_dense()[0, :, 0].tolist(), low.tolist()) == ([1, 0, 3, 0], [1])
    assert line(x) == {2: 1, 6: 3}


@pytest.mark.filterwarnings("error")
def test_sparse_does_not_warn():
    torch.set_warn_always(True)
    try:
        coo, _, _ = sparse({2: 1, 3: 5}).sparse()
    finally:
        torch.set_warn_always(False)
    assert coo.to_dense().tolist() == [[[1], [5]]]


def test_slice_of_a_strided_map(device):
    features = torch.tensor([[1.0], [2], [4]], device=device, requires_grad=True)
    field = ME.TensorField(features, torch.tensor([[0, 0.5], [0, -0.5], [0, 2.5]], device=device))
    pooled = ME.MinkowskiSumPooling(2, 2, dimension=1)(field.sparse())
    assert pooled.cat_slice(field).F.tolist() == [[1, 1], [2, 2], [4, 4]]
    assert torch.equal(pooled.slice(field).C, field.C)
    assert torch.autograd.grad(pooled.slice(field).F.sum(), features)[0].tolist() == [[1]] * 3
    assert ME.MinkowskiGlobalSumPooling()(field.sparse()).slice(field).F.tolist() == [[7]] * 3
    assert line(field.sparse(coordinate_map_key=pooled.coordinate_key)) == line(pooled)
    with pytest.raises(ValueError, match="no voxel"):
        sparse({0: 1}, device).slice(field)


def test_slice_onto_a_tensors_input_rows():
    _, x = repeated("cpu")
    assert (x * x).cat_slice(x).F.tolist() == [[1, -1], [25, 5], [1, -1]]


def test_names_of_maps():
    x = sparse({0: 1, 5: 2})
    manager, key = x.coordinate_manager, x.coordinate_map_key
    assert key == ME.CoordinateMapKey([1], "") and {key: 1}[ME.CoordinateMapKey([1], "")]
    assert manager.stride(key, 1) == key
    assert manager.stride(manager.stride(key, 2), 2) == manager.stride(key, 4)
    assert manager.get_coordinates(4).tolist() == [[0, 0], [0, 4]]
    assert manager.insert_and_map(x.C)[0] != key
    unrelated = manager.insert_and_map(torch.tensor([[0, 33]]), 3)[0]
    assert manager.stride(key, 3) != unrelated


def test_the_managers_minkowski_views():
    x = sparse({0: 1, 1: 2, 5: 3})
    manager, fine = x.coordinate_manager, x.coordinate_map_key
    coarse, union = manager.stride(fine, 2), ME.CoordinateMapKey(2)
    pairs = manager.kernel_map(fine, coarse, 2, 2, is_pool=True)
    assert {k: v.tolist() for k, v in pairs.items()} == {0: [[0, 1, 2], [0, 0, 1]]}
    pairs = manager.get_kernel_map(2, 1, 2, 3, is_transpose=True)
    assert {k: v.tolist() for k, v in pairs.items()} == {1: [[0], [0]], 2: [[0, 1], [1, 2]]}
    assert manager.union_map([fine, coarse], union)[1].tolist() == [[0, 1], [0, 3]]
    assert (union.get_tensor_stride(), manager.size(union)) == ([1], 4)
    samples, rows = manager.origin_map(fine)
    assert (samples.tolist(), rows[0].tolist()) == ([0], [0, 1, 2])
    assert manager.number_of_unique_batch_indices() == 1


def test_a_shared_manager():
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    try:
        first = sparse({0: 1})
        assert line(first + sparse({1: 2})) == {0: 1, 1: 2}
        ME.clear_global_coordinate_manager()
        assert sparse({0: 1}).coordinate_manager is not first.coordinate_manager
    finally:
        ME.set_sparse_tensor_operation_mode(
            ME.SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
        )
        ME.clear_global_coordinate_manager()


def encoder_pair(device):
    first = sparse({9: 9}, device)
    fine = sparse({5: 1, 0: 2, 1: 4}, device, coordinate_manager=first.coordinate_manager)
    return fine, voxops.pool(fine, 2, 2, "sum")


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value)), through_torch_save],
)
def test_copies_keep_their_shared_manager_and_its_history(duplicate, device):
    fine, coarse = duplicate(encoder_pair(device))
    assert line(fine + voxops.pool_transpose(coarse, 2, 2)) == {5: 2, 0: 8, 1: 10}


def test_a_tensor_moves_with_its_history(device):
    for source, target in (("cpu", device), (device, "cpu")):
        coarse = encoder_pair(source)[1].to(target, torch.float64)
        up = voxops.pool_transpose(coarse, 2, 2)
        assert (up.C.device.type, up.dtype, line(up)) == (target, torch.float64, {5: 1, 0: 6, 1: 6})


@pytest.mark.parametrize(("number", "merged"), [(0, 1), (1, 2), (2, 4), (4, 3)])
def test_a_field_takes_a_quantization_mode_by_its_number(number, merged):
    field = voxops.TensorField(torch.tensor([[1.0], [3]]), torch.zeros(2, 2))
    for key in (None, field.sparse().coordinate_map_key):
        assert field.sparse(1, key, number).F.tolist() == [[merged]]
