"""The convolutions' arguments and parameters, worked examples, and the shortcut for size 1."""

import numpy as np
import pytest
import torch
from grid_references import Keyed, checked
from grids import as_dict, layer_for, on_a_line, scene, with_weight

import voxops.spconv as spconv

TAPS = [1, 10, 100]
LINE = {0: 1, 1: 2, 5: 4}


@pytest.mark.parametrize(
    ("kind", "geometry", "taps", "values", "length", "want", "want_length"),
    [
        ("SubMConv", (3,), TAPS, LINE, 6, {0: 210, 1: 21, 5: 40}, 6),
        ("SparseConv", (3, 2, 1), TAPS, LINE, 6, {0: 210, 1: 2, 2: 400}, 3),
        ("SubMConv", (5, 2, 1), [1] * 5, {0: 1, 2: 2}, 3, {0: 3, 2: 3}, 3),
        ("SparseConv", (1, 2, 1), [1], {1: 1, 2: 2}, 4, {1: 1}, 3),
        ("SparseConvTranspose", (3, 1, 0, 2), TAPS, {1: 1}, 2, {1: 1, 3: 10, 5: 100}, 6),
    ],
    ids=["submanifold", "strided", "ignored options", "padded size 1", "dilated transposed"],
)
def test_worked_examples(kind, geometry, taps, values, length, want, want_length, device):
    layer = with_weight(getattr(spconv, f"{kind}1d")(1, 1, *geometry), taps, device)
    y = layer(on_a_line(values, length, device))
    assert (as_dict(y), y.spatial_shape) == (want, [want_length])


def test_arguments_become_attributes():
    layer = spconv.SparseConvTranspose2d(
        np.int64(2), 5, np.array([3, 2]), np.int32(2), (1, 0), [1, 2], output_padding=(0, 1)
    )
    want = {"ndim": 2, "in_channels": 2, "out_channels": 5, "groups": 1, "indice_key": None}
    want |= {"kernel_size": [3, 2], "stride": [2, 2], "padding": [1, 0], "dilation": [1, 2]}
    want |= {"output_padding": [0, 1], "subm": False, "transposed": True, "inverse": False}
    assert {name: getattr(layer, name) for name in want} == want


@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "kind", ["SubMConv", "SparseConv", "SparseConvTranspose", "SparseInverseConv"]
)
def test_parameters_have_one_layout_and_start_uniform(kind, dimension):
    size = [3, 1, 5, 3][:dimension]
    torch.manual_seed(1)
    layer = getattr(spconv, f"{kind}{dimension}d")(2, 4, size, indice_key="key")
    torch.manual_seed(1)
    bound = (2 * np.prod(size)) ** -0.5
    weight, bias = (torch.empty(shape).uniform_(-bound, bound) for shape in ([4, *size, 2], [4]))
    torch.testing.assert_close(dict(layer.state_dict()), {"weight": weight, "bias": bias})
    assert isinstance(layer, spconv.conv.SparseConvolution)
    assert isinstance(layer, spconv.SparseModule)


def test_the_base_class_is_a_layer_too(device):
    x = scene(device)
    for options in ({"subm": True}, {"stride": 2}, {"stride": 2, "transposed": True}):
        checked(spconv.conv.SparseConvolution(2, 3, 4, 3, **options).to(x.features), x)


def test_tuning_arguments_change_nothing(device):
    algorithms = {algo.name: algo.value for algo in spconv.ConvAlgo}
    assert algorithms == {"Native": 0, "MaskImplicitGemm": 1, "MaskSplitImplicitGemm": 2}
    assert spconv.core.ConvAlgo is spconv.ConvAlgo
    x = scene(device)
    for algo in spconv.ConvAlgo:
        options = {"fp32_accum": True, "large_kernel_fast_algo": True, "name": "stem"}
        checked(layer_for(x, "SubMConv", 3, algo=algo, **options), x)


@pytest.mark.parametrize("arguments", [("SubMConv", 3), ("SubMConv", 1), ("SparseConv", 3, 2, 1)])
@pytest.mark.parametrize("training", [False, True])
def test_add_input(arguments, training, device):
    x = scene(device)
    layer = layer_for(x, *arguments).train(training)
    y = checked(layer, x)
    other = y.replace_feature(torch.ones_like(y.features))
    torch.testing.assert_close(layer(x, add_input=other).features, y.features + 1)


def test_the_most_output_rows_are_recorded(device):
    x = scene(device)
    layer = layer_for(x, "SparseConv", 3, 2, 1, record_voxel_count=True)
    few = x.select_by_index(torch.arange(2, device=device))
    most = max(len(layer(y).indices) for y in (few, x, few))
    recorded = layer.state_dict()["max_num_voxels_during_training"]
    assert (recorded.tolist(), recorded.dtype) == ([most], torch.int32)


@pytest.mark.parametrize(
    ("kind", "stride", "want"),
    [
        ("SubMConv", 1, [1, 2]),
        ("SubMConv", 2, [1, 2]),
        ("SparseConv", 1, [1, 2]),
        ("SparseConvTranspose", 1, [1, 2]),
        ("SparseConv", 2, [1, 3]),
        ("SparseConvTranspose", 2, [1, 3]),
    ],
)
def test_size_1_reads_its_weight_as_in_by_out_unless_it_strides(kind, stride, want, device):
    layer = with_weight(getattr(spconv, f"{kind}1d")(2, 2, 1, stride), [1, 2, 3, 4], device)
    x = on_a_line({0: 0}, 4, device).replace_feature(torch.tensor([[1.0, 0]], device=device))
    assert layer(x).features.tolist() == [want]


def test_size_1_neither_reads_nor_stores_its_key(device):
    x = scene(device)
    x = layer_for(x, "SparseConv", 3, 2, 1, indice_key="taken")(x)
    for kind in ("SubMConv", "SparseConv"):
        for key in ("taken", "new"):
            assert list(checked(layer_for(x, kind, 1, indice_key=key), x).indice_dict) == ["taken"]


def test_an_inverse_of_size_1_returns_to_the_keyed_rows(device):
    x = scene(device)
    down = layer_for(x, "SparseConv", 1, 2, indice_key="down")
    y = down(x)
    back = checked(layer_for(y, "SparseInverseConv", 1, "down"), y, Keyed(down, x))
    assert len(back.indices) > len(y.indices)
