"""`SparseConvTensor`: its attributes, its arithmetic, and the way to a dense grid and back."""

import numpy as np
import pytest
import torch
from grid_references import Rows, as_grid, assert_matches, checked, rows_of
from grids import CHANNELS, layer_for, random_indices, scene, tensor_on, with_repeats

import voxops.spconv as spconv
from voxops.spconv.functional import sparse_add

SHAPES = [(9,), (7, 6), (4, 5, 3), (3, 2, 4, 3)]


def test_it_holds_what_it_was_given(device):
    features, indices = torch.ones(2, 3, device=device), torch.ones(2, 3, device=device).int()
    x = spconv.SparseConvTensor(features, indices, np.array([4, 5]), np.int64(2))
    assert x.features is features
    assert x.indices is indices
    assert (x.spatial_shape, x.spatial_size, x.batch_size, x.indice_dict) == ([4, 5], 20, 2, {})
    assert {type(side) for side in x.spatial_shape} == {int}


def test_the_inert_attributes_can_be_read_and_written():
    x = scene("cpu")
    names = "grid voxel_num benchmark benchmark_record thrust_allocator _timer force_algo"
    for name in [*names.split(), "int8_scale"]:
        setattr(x, name, [getattr(x, name), name])
        assert getattr(x, name)[1] == name


def test_copies_share_the_indices_and_the_keys(device):
    x = scene(device)
    any_rank = torch.ones(2, 3, 4, device=device)
    for y, features in ((x.replace_feature(any_rank), any_rank), (x.shadow_copy(), x.features)):
        assert y is not x
        assert y.features is features
        assert y.indices is x.indices
        assert y.indice_dict is x.indice_dict


@pytest.mark.parametrize("name", ["features", "_features"])
def test_features_can_be_assigned(name, device):
    x = scene(device)
    doubled = 2 * x.features
    setattr(x, name, doubled)
    assert x.features is x._features is doubled


def test_addition_goes_row_by_row(device):
    x, y, row = scene(device), scene(device, seed=1), torch.arange(CHANNELS, device=device)
    want = row + x.features - y.features + row + y.features
    total = row + (x + y.minus()) + row
    total += y
    assert torch.equal(total.indices, x.indices)
    torch.testing.assert_close(total.features, want)


def test_selecting_rows(device):
    x, rows = scene(device), torch.tensor([5, 0, 7], device=device)
    y = x.select_by_index(rows)
    torch.testing.assert_close((y.indices, y.features), (x.indices[rows], x.features[rows]))
    checked(layer_for(y, "SubMConv", 3), y)


@pytest.mark.parametrize("channels_first", [True, False])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_dense(shape, channels_first, device):
    x = scene(device, shape)
    for y in (x, layer_for(x, "SparseConv", 3, 2, 1)(x), tensor_on([], shape, device)):
        got, want = y.dense(channels_first), as_grid(rows_of(y))
        want = want if channels_first else want.movedim(1, -1)
        assert got.is_contiguous()
        torch.testing.assert_close(got.cpu(), want)
        upstream = torch.randn_like(want)
        torch.testing.assert_close(
            *(torch.autograd.grad(grid, y.features, upstream) for grid in (got.cpu(), want))
        )


def test_dense_takes_one_row_of_a_cell_and_gives_it_the_gradient(device):
    x = tensor_on(with_repeats(random_indices((7, 6))), (7, 6), device)
    grid = x.dense(channels_first=False)
    is_taken = (grid[tuple(x.indices.long().T)] == x.features).all(1)
    assert is_taken.sum() == len(x.indices.unique(dim=0))
    assert torch.equal(torch.autograd.grad(grid.sum(), x.features)[0][:, 0], is_taken.double())
    assert torch.equal(x.dense(channels_first=False), grid)


@pytest.mark.parametrize("row", [[0, 7, 0], [0, 0, -1], [2, 0, 0], [-1, 0, 0]], ids=str)
def test_dense_refuses_a_row_outside_the_grid(row, device):
    x = tensor_on([[0, 1, 1], row], (7, 6), device)
    for y in (x, layer_for(x, "SubMConv", 3)(x)):
        with pytest.raises(IndexError, match="spatial_shape"):
            y.dense()


def test_dense_refuses_a_grid_that_has_shrunk(device):
    x = scene(device)
    y = layer_for(x, "SparseConv", 3, 2, 1)(x)
    y.spatial_shape = [2, 2]
    with pytest.raises(IndexError, match="spatial_shape"):
        y.dense()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_from_dense_keeps_the_cells_with_a_channel_that_is_not_zero(shape, device):
    grid = (torch.randn(3, *shape, 2).double().relu() * torch.tensor([1, -1])).requires_grad_()
    is_kept = (grid != 0).any(-1)
    x = spconv.SparseConvTensor.from_dense(grid.to(device))
    cells = [tuple(cell) for cell in is_kept.nonzero().tolist()]
    assert_matches(x, Rows(grid[is_kept], cells, list(shape), 3), [grid], in_order=True)


def test_sparse_add_gives_the_ascending_union(device):
    terms = [scene(device, seed=seed) for seed in range(2)]
    terms.append(tensor_on(with_repeats(random_indices((7, 6), 5)), (7, 6), device))
    terms[0].indice_dict = layer_for(terms[0], "SubMConv", 3, indice_key="a")(terms[0]).indice_dict
    sums = {}
    for rows in map(rows_of, terms):
        for cell, features in zip(rows.cells, rows.features, strict=True):
            sums[cell] = sums.get(cell, 0) + features
    want = Rows(torch.stack([sums[cell] for cell in sorted(sums)]), sorted(sums), [7, 6], 2)
    total = sparse_add(*terms)
    assert_matches(total, want, [x.features for x in terms], in_order=True)
    assert total.indice_dict == {}
