"""mmcv's sparse layers: those of spconv with another weight layout, but for the cases here."""

import copy
import itertools
import pickle

import pytest
import torch
from grid_references import (
    Keyed,
    assert_matches,
    by_dense_torch,
    first_rows,
    gathered,
    rows_of,
    with_bias,
)
from grids import CHANNELS, assert_same_tensor, layer_for, scene
from torch import nn

from voxops import mmcv

SHAPES = {2: (7, 6), 3: (5, 4, 4)}


def old_scene(device, dimension=3):
    return scene(device, SHAPES[dimension], library=mmcv)


def old_layer(x, kind, *geometry, **options):
    return layer_for(x, kind, *geometry, library=mmcv, **options)


def spconv_twin(layer, x, kind, *geometry, **options):
    """A layer of spconv for the references, whose parameters are views of the old layer's."""
    twin = layer_for(x, kind, *geometry, **options)
    del twin.weight
    twin.weight, twin.bias = layer.weight.movedim(-1, 0), layer.bias
    return twin


def assert_equals_reference(y, want, x, layer, in_order=True):
    assert isinstance(y, mmcv.SparseConvTensor)
    assert_matches(y, want, [x.features, *layer.parameters()], in_order)


@pytest.mark.parametrize("dimension", SHAPES)
@pytest.mark.parametrize(
    "arguments",
    [
        ("SubMConv", 3),
        ("SubMConv", 3, 2, 5),
        ("SparseConv", 3, 2, 1),
        ("SparseConv", 2, 1, 1, 2),
        ("SparseConvTranspose", 3, 2, 1),
    ],
    ids=str,
)
def test_a_layer_and_its_inverse_equal_dense_torch(arguments, dimension, device):
    x, (kind, size, *_) = old_scene(device, dimension), arguments
    layer = old_layer(x, *arguments, indice_key="key")
    assert layer.weight.shape == (*[size] * dimension, CHANNELS, CHANNELS + 1)
    y, twin = layer(x), spconv_twin(layer, x, *arguments)
    assert_equals_reference(y, by_dense_torch(twin, x), x, layer, in_order=kind == "SubMConv")
    if kind != "SubMConv":
        inverse = old_layer(y, "SparseInverseConv", size, "key")
        inverse_twin = spconv_twin(inverse, y, "SparseInverseConv", size, "key")
        want = by_dense_torch(inverse_twin, y, Keyed(twin, x))
        assert_equals_reference(inverse(y), want, y, inverse)


def offsets_of(size, dilation=(1, 1, 1)):
    """Of a submanifold layer, whose window starts `size // 2` cells back whatever its dilation."""
    axes = [[r * d - k // 2 for r in range(k)] for k, d in zip(size, dilation, strict=True)]
    return list(itertools.product(*axes))


def by_offsets(layer, x, offsets):
    """Tap number r of the layer's weight meets the cell at offset number r, while both last."""
    rows, taps = rows_of(x), layer.weight.cpu().flatten(0, -3)[: len(offsets)]
    wanted = [
        (sample, *(index + step for index, step in zip(cell, offset, strict=True)))
        for sample, *cell in rows.cells
        for offset in offsets[: len(taps)]
    ]
    values = gathered(rows, first_rows(rows, wanted).view(-1, len(taps)))
    return rows._replace(features=with_bias(layer, torch.einsum("mki,kio->mo", values, taps)))


@pytest.mark.parametrize(
    ("size", "dilation"),
    [((2, 2, 2), (1, 1, 1)), ((4, 1, 3), (1, 1, 1)), ((3, 3, 2), (2, 1, 3))],
    ids=str,
)
def test_a_submanifold_kernel_may_be_even_and_is_off_centre_when_dilated(size, dilation, device):
    x = old_scene(device)
    layer = old_layer(x, "SubMConv", size, 1, 0, dilation)
    assert_equals_reference(layer(x), by_offsets(layer, x, offsets_of(size, dilation)), x, layer)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((1, 3, 3), (3, 1, 3)),
        ((3, 1, 3), (1, 3, 3)),
        ((3, 1, 1), (1, 1, 3)),
        ((3, 3, 3), (1, 3, 3)),
        ((1, 3, 3), (3, 3, 3)),
        ((3, 1, 1), (3, 1, 3)),
    ],
    ids=str,
)
def test_a_shared_key_gives_a_later_kernel_the_first_ones_offsets(first, second, device):
    x = old_scene(device)
    y = old_layer(x, "SubMConv", first, indice_key="shared")(x)
    for source in (y, x):  # The key has reached the input too, as in a second branch.
        layer = old_layer(source, "SubMConv", second, indice_key="shared")
        want = by_offsets(layer, source, offsets_of(first))
        assert_equals_reference(layer(source), want, source, layer)
    assert y.indice_dict is x.indice_dict


def test_a_shared_key_also_holds_where_a_norm_is_folded(device):
    x = old_scene(device)
    x = old_layer(x, "SubMConv", (1, 3, 3), indice_key="shared")(x)
    layer = old_layer(x, "SubMConv", (3, 3, 3), indice_key="shared")
    chain = mmcv.SparseSequential(layer, nn.BatchNorm1d(CHANNELS + 1), nn.ReLU()).to(x.features)
    with torch.no_grad():
        got = chain.eval()(x).features
        want = chain[1](by_offsets(layer, x, offsets_of((1, 3, 3))).features.to(device)).relu()
    torch.testing.assert_close(got, want)


def test_a_strided_layer_reuses_a_key_too(device):
    x = old_scene(device)
    first, second = (old_layer(x, "SparseConv", 3, 2, 1, indice_key="down") for _ in range(2))
    second.load_state_dict(first.state_dict())
    assert_same_tensor(first(x), second(x))


def test_layers_without_a_key_share_nothing(device):
    x = old_scene(device)
    x = old_layer(x, "SubMConv", (1, 3, 3))(x)
    layer = old_layer(x, "SubMConv", (3, 1, 3))
    assert_equals_reference(layer(x), by_offsets(layer, x, offsets_of((3, 1, 3))), x, layer)


@pytest.mark.parametrize("kind", ["SubMConv", "SparseConv", "SparseConvTranspose"])
def test_size_1_ignores_the_stride(kind, device):
    x = old_scene(device)
    layer = old_layer(x, kind, 1, 2)
    assert_equals_reference(layer(x), by_offsets(layer, x, [(0, 0, 0)]), x, layer)


@pytest.mark.parametrize("dimension", SHAPES)
@pytest.mark.parametrize(("given", "meant"), [((2,), (2, 1)), ((3, 2, 1), (3, 2, 1))], ids=str)
def test_maxima_start_from_0_and_the_stride_from_1(given, meant, dimension, device):
    x = old_scene(device, dimension)
    pool = old_layer(x, "SparseMaxPool", *given)
    want = by_dense_torch(layer_for(x, "SparseMaxPool", *meant), x)
    want = want._replace(features=want.features.relu())
    assert_equals_reference(pool(x), want, x, pool, in_order=False)


def test_stride_and_dilation_cannot_both_exceed_1():
    with pytest.raises(ValueError, match="dilation"):
        mmcv.SparseConv3d(1, 1, 3, stride=2, dilation=2)
    assert mmcv.SparseConv2d(1, 1, 3, stride=(2, 1), dilation=(1, 2)).dilation == [1, 2]


def test_an_inverse_names_the_key_that_it_lacks(device):
    x = old_scene(device)
    with pytest.raises(ValueError, match="stage2"):
        old_layer(x, "SparseInverseConv", 3, "stage2")(x)


class Halved(mmcv.SparseModule):
    def forward(self, x):
        x.features = x.features / 2
        return x


def test_features_are_assigned_and_a_sequence_overwrites_its_inputs(device):
    x = old_scene(device)
    want = x.features.tanh() / 2
    assert mmcv.SparseSequential(nn.Tanh(), Halved())(x) is x
    torch.testing.assert_close(x.features, want)


def test_the_tensor_lacks_the_method_by_which_callers_know_spconv_2():
    assert not hasattr(old_scene("cpu"), "replace_feature")


def test_a_spatial_shape_may_be_a_tensor(device):
    x = old_scene(device)
    y = mmcv.SparseConvTensor(x.features, x.indices, torch.tensor(SHAPES[3], device=device), 2)
    layer = old_layer(x, "SparseConv", 3, 2, 1)
    assert torch.equal(layer(y).dense(), layer(x).dense())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
@torch.no_grad()
def test_layers_and_keyed_tensors_can_be_copied(duplicate, device):
    x = old_scene(device)
    y = old_layer(x, "SparseConv", 3, 2, 1, indice_key="down")(x)
    inverse = mmcv.SparseSequential(old_layer(y, "SparseInverseConv", 3, "down"))
    assert_same_tensor(duplicate(inverse)(duplicate(y)), inverse(y))
