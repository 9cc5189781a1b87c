"""Repeated rows, rows outside the grid, no rows, vast grids, and the order of new rows."""

import pytest
import torch
from grid_references import Keyed, checked, keeps_rows
from grids import assert_same_tensor, layer_for, random_indices, tensor_on, with_repeats

import voxops.spconv as spconv

SHAPE = 7, 6, 5
LAYERS = {
    "submanifold": ("SubMConv", 3),
    "dilated": ("SubMConv", (3, 1, 5), 1, 0, 2),
    "pointwise": ("SubMConv", 1),
    "overlapping": ("SparseConv", 3, 2, 1),
    "tiling": ("SparseConv", 2, 2),
    "sampling": ("SparseConv", 1, 2),
    "growing": ("SparseConv", 3, 1, 1),
    "transposed": ("SparseConvTranspose", 3, 2, 1),
    "maximum": ("SparseMaxPool", 3, 2, 1),
    "mean": ("SparseAvgPool", 2),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


def check_there_and_back(name, x):
    layer = layer_for(x, *LAYERS[name], indice_key="key")
    y = checked(layer, x)
    if not keeps_rows(layer):
        y = checked(layer_for(y, "SparseInverseConv", layer.kernel_size, "key"), y, Keyed(layer, x))
    checked(layer_for(y, "SubMConv", 3), y)


def spilling(indices):
    """Some rows before the grid, some after it, and some in a sample that the batch lacks."""
    return torch.cat([indices - torch.tensor([0, 2, 1, 0]), indices + torch.tensor([1, 7, 0, 1])])


@each_layer
def test_repeated_rows(name, device):
    check_there_and_back(name, tensor_on(with_repeats(random_indices(SHAPE)), SHAPE, device))


@each_layer
def test_rows_outside_the_grid(name, device):
    check_there_and_back(name, tensor_on(spilling(random_indices(SHAPE)), (10, 6, 5), device))


@each_layer
def test_repeated_rows_outside_the_grid(name, device):
    indices = with_repeats(spilling(random_indices(SHAPE, 12)))
    check_there_and_back(name, tensor_on(indices, (10, 6, 5), device))


@each_layer
@pytest.mark.parametrize(
    "indices",
    [[], [[1, 2, 2, 2]], [[0, 2, 2, 2]] * 3, [[0, 90, 0, 0], [5, 1, 1, 1]]],
    ids=["no rows", "one row", "one cell", "all outside"],
)
def test_hardly_any_rows(name, indices, device):
    check_there_and_back(name, tensor_on(indices, SHAPE, device))


@each_layer
@pytest.mark.parametrize("side", [2000, 2**16, 10**9])
def test_a_vast_grid_is_neither_allocated_nor_wrapped(name, side, device):
    near = random_indices((4, 4, 4), 8)
    corners = [[0, 0, 0, 0], [0, side - 4, 0, 0], [0, side - 4, side - 4, side - 4]]
    indices = torch.cat([near + torch.tensor(corner) for corner in corners])
    check_there_and_back(name, tensor_on(indices, [side] * 3, device))


def test_a_deep_chain_near_the_end_of_int32(device):
    x = tensor_on([[0, 0], [0, 2**31 - 3], [0, 2**31 - 2]], [2**31 - 1], device)
    for _ in range(4):
        x = checked(layer_for(x, "SubMConv", 5), x)
        x = checked(layer_for(x, "SparseConv", 3, 2, 1), x)
    assert sorted(x.indices[:, 1].tolist()) == [0, 2**27 - 1]


@each_layer
def test_strided_indices_and_features(name, device):
    x = tensor_on(random_indices(SHAPE), SHAPE, device)
    indices, features = x.indices.T.contiguous().T, x.features.T.contiguous().T
    check_there_and_back(name, spconv.SparseConvTensor(features, indices, SHAPE, x.batch_size))


@each_layer
def test_samples_stay_grouped_and_every_run_agrees(name, device):
    shape = 24, 24, 12
    indices = with_repeats(random_indices(shape, 3000))
    indices = indices[indices[:, 0].argsort(stable=True)]
    x, results = tensor_on(indices, shape, device), []
    layer = layer_for(x, *LAYERS[name])
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(layer(spconv.SparseConvTensor(x.features, x.indices.clone(), shape, 2)))
    samples = results[0].indices[:, 0].tolist()
    assert samples == sorted(samples)
    assert_same_tensor(*results)


def test_a_submanifold_layer_reads_the_row_itself_and_its_neighbours_first_rows(device):
    indices = torch.tensor([[0, 0], [0, 1], [0, 0], [0, 1]], dtype=torch.int32, device=device)
    features = torch.tensor([[1.0], [2.0], [3.0], [4.0]], device=device)
    layer = spconv.SubMConv1d(1, 1, 3, bias=False)
    layer.load_state_dict({"weight": torch.tensor([1.0, 10, 100]).view(1, 3, 1)})
    y = layer.to(device)(spconv.SparseConvTensor(features, indices, [2], 1))
    assert y.features.flatten().tolist() == [210, 21, 230, 41]
