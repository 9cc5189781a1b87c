"""Callers assign a tensor's attributes, edit its indices in place, and rebuild it from them."""

import pytest
import torch
from grid_references import Keyed, as_grid, checked, rows_of
from grids import layer_for, scene

import voxops.spconv as spconv


def assign(x):
    x.indices = x.indices.flip(0)


def overwrite(x):
    x.indices.copy_(x.indices.flip(0))


def mirror(x):
    x.indices[:, 1] = x.spatial_shape[0] - 1 - x.indices[:, 1]


def mirror_through_a_view(x):
    x.indices.T[1].neg_().add_(x.spatial_shape[0] - 1)


def repeat_a_row(x):
    x.indices[0] = x.indices[-1]


def mirror_unseen_and_assign_a_clone(x):
    x.indices.data[:, 1] = x.spatial_shape[0] - 1 - x.indices[:, 1]
    x.indices = x.indices.clone()


def rebuilt(x):
    attributes = x.spatial_shape, x.batch_size, x.grid, x.voxel_num, x.indice_dict
    return spconv.SparseConvTensor(x.features, x.indices, *attributes)


def rebuilt_on_a_copy(x):
    y = spconv.SparseConvTensor(x.features, x.indices.clone(), x.spatial_shape, x.batch_size)
    y.indice_dict = dict(x.indice_dict)
    return y


each_edit = pytest.mark.parametrize(
    "edit",
    [
        assign,
        overwrite,
        mirror,
        mirror_through_a_view,
        repeat_a_row,
        mirror_unseen_and_assign_a_clone,
    ],
)


@pytest.fixture(params=[torch.enable_grad, torch.inference_mode])
def in_each_mode(request):
    """Tensors that are made in inference mode do not count their edits."""
    with request.param():
        yield


@each_edit
@pytest.mark.parametrize("stride", [None, 2], ids=["own rows", "derived rows"])
def test_the_next_layer_goes_by_the_new_rows(edit, stride, in_each_mode, device):
    x = scene(device)
    x = layer_for(x, "SparseConv", 3, stride, 1)(x) if stride else x
    x = layer_for(x, "SubMConv", 3, indice_key="same")(x)
    layers = [
        layer_for(x, "SubMConv", 3, indice_key="same"),
        layer_for(x, "SubMConv", 3),
        layer_for(x, "SparseConv", 3, 2, 1),
    ]
    for layer in layers:
        layer(x)
    edit(x)
    for layer in layers:
        checked(layer, x)


@each_edit
def test_an_inverse_goes_by_the_new_rows(edit, in_each_mode, device):
    x = scene(device)
    down = layer_for(x, "SparseConv", 3, 2, 1, indice_key="down")
    y = down(x)
    edit(y)
    checked(layer_for(y, "SparseInverseConv", 3, "down"), y, Keyed(down, x))


@pytest.mark.parametrize("edit", [assign, mirror])
def test_an_inverse_returns_to_the_rows_that_the_keyed_layer_saw(edit, in_each_mode, device):
    x = scene(device)
    down, seen = layer_for(x, "SparseConv", 3, 2, 1, indice_key="down"), rebuilt_on_a_copy(x)
    y = down(x)
    edit(x)
    back = checked(layer_for(y, "SparseInverseConv", 3, "down"), y, Keyed(down, seen))
    checked(layer_for(back, "SubMConv", 3), back)


def test_an_edit_of_one_result_does_not_reach_the_next(in_each_mode, device):
    x = scene(device)
    down = layer_for(x, "SparseConv", 3, 2, 1)
    mirror(down(x))
    y = checked(down, x)
    checked(layer_for(y, "SubMConv", 3), y)


def test_an_edit_reaches_the_tensors_that_share_the_indices(in_each_mode, device):
    x = scene(device)
    layer = layer_for(x, "SubMConv", 3)
    layer(x)
    sharers = x.replace_feature(2 * x.features), x.shadow_copy(), rebuilt(x)
    mirror(x)
    for sharer in sharers:
        assert sharer.indices is x.indices
        checked(layer, sharer)


def test_dense_goes_by_the_new_rows(in_each_mode, device):
    x = scene(device)
    y = layer_for(x, "SparseConv", 3, 2, 1)(x)
    mirror(y)
    torch.testing.assert_close(y.dense().cpu(), as_grid(rows_of(y)))
    y.indices[0, 1] = y.spatial_shape[0]
    with pytest.raises(IndexError, match="spatial_shape"):
        y.dense()


def test_an_edit_after_the_forward_pass_leaves_its_gradient_alone(device):
    x = scene(device)
    layer = layer_for(x, "SubMConv", 3)
    want = torch.autograd.grad(layer(rebuilt_on_a_copy(x)).features.sum(), x.features)
    total = layer(x).features.sum()
    mirror(x)
    torch.testing.assert_close(torch.autograd.grad(total, x.features), want)


@pytest.mark.parametrize(("name", "value"), [("spatial_shape", [4, 9]), ("batch_size", 1)])
def test_a_new_extent_clips_anew(name, value, device):
    x = scene(device)
    down = layer_for(x, "SparseConv", 3, 2, 1)
    before = down(x)
    setattr(x, name, value)
    assert checked(down, x).indices.tolist() != before.indices.tolist()


@pytest.mark.parametrize("rebuild", [rebuilt, rebuilt_on_a_copy])
def test_a_tensor_rebuilt_from_attributes_keeps_its_keys(rebuild, in_each_mode, device):
    x = scene(device)
    x = layer_for(x, "SubMConv", 3, indice_key="same")(x)
    down = layer_for(x, "SparseConv", 3, 2, 1, indice_key="down")
    y = rebuild(down(x))
    y._features = y.features.tanh()
    back = rebuild(checked(layer_for(y, "SparseInverseConv", 3, "down"), y, Keyed(down, x)))
    checked(layer_for(back, "SubMConv", 3, indice_key="same"), back)


def test_keys_go_by_the_rows_that_sparse_add_has_sorted(device):
    x = scene(device)
    x = layer_for(x, "SubMConv", 3, indice_key="same")(x)
    total = spconv.functional.sparse_add(x, x.select_by_index(torch.arange(3, device=device)))
    assert list(total.indice_dict) == ["same"]
    checked(layer_for(total, "SubMConv", 3, indice_key="same"), total)
