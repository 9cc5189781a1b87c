"""Every layer equals dense torch, gradients included, over drawn geometries."""

import math

import pytest
import torch
from grid_references import Keyed, by_brute_force, by_dense_torch, checked, keeps_rows
from grids import layer_for, scene
from hypothesis import given, settings
from hypothesis import strategies as st

KINDS = "SubMConv", "SparseConv", "SparseConvTranspose", "SparseMaxPool", "SparseAvgPool"
LONGEST_SIDE = {1: 24, 2: 9, 3: 6, 4: 4}
LARGEST_KERNEL = {1: 5, 2: 4, 3: 3, 4: 3}


def drawn_scene(draw, dimension, device):
    shape = [draw(st.integers(1, LONGEST_SIDE[dimension])) for _ in range(dimension)]
    seed = draw(st.integers(0, 99))
    torch.manual_seed(seed)
    return scene(device, shape, seed)


def drawn_axis(draw, kind, extent, largest):
    """A size, stride, padding, dilation and output padding that leave at least one cell."""
    sizes = range(1, largest + 1, 2 if kind == "SubMConv" else 1)
    size = draw(st.sampled_from(sizes[::-1]))
    stride, dilation = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    span = dilation * (size - 1) + 1
    if kind == "SparseConvTranspose":
        padding = draw(st.integers(0, min(2, ((extent - 1) * stride + span - 1) // 2)))
    else:
        padding = max(0, math.ceil((span - extent) / 2)) + draw(st.integers(0, 2))
    return size, stride, padding, dilation, draw(st.integers(0, stride - 1))


def drawn_layer(draw, kind, x, key):
    largest = LARGEST_KERNEL[len(x.spatial_shape)]
    axes = [drawn_axis(draw, kind, extent, largest) for extent in x.spatial_shape]
    size, stride, padding, dilation, output_padding = zip(*axes, strict=True)
    options = {} if "Pool" in kind else {"bias": draw(st.booleans())}
    if kind == "SparseConvTranspose":
        options["output_padding"] = output_padding
    if kind.startswith("SparseConv") and math.prod(size + stride) == 1:
        padding = 0
    return layer_for(x, kind, size, stride, padding, dilation, indice_key=key, **options)


def undone(keyed, y, reference):
    inverse = layer_for(y, "SparseInverseConv", keyed.layer.kernel_size, keyed.layer.indice_key)
    return checked(inverse, y, keyed, reference)


@pytest.mark.parametrize(
    ("kind", "dimension"),
    [(kind, n) for kind in KINDS for n in LONGEST_SIDE if (kind, n) != ("SparseAvgPool", 4)],
)
@settings(max_examples=20)
@given(data=st.data())
def test_a_layer_and_its_inverse(kind, dimension, device, data):
    x = drawn_scene(data.draw, dimension, device)
    layer = drawn_layer(data.draw, kind, x, "key")
    y = checked(layer, x, reference=by_dense_torch)
    if not keeps_rows(layer):
        undone(Keyed(layer, x), y, by_dense_torch)


@pytest.mark.parametrize("dimension", [1, 2])
@settings(max_examples=40)
@given(kinds=st.lists(st.sampled_from(KINDS), min_size=2, max_size=4), data=st.data())
def test_a_chain_and_the_way_back(dimension, device, kinds, data):
    x, path = drawn_scene(data.draw, dimension, device), []
    for number, kind in enumerate(kinds):
        layer = drawn_layer(data.draw, kind, x, f"key{number}")
        path += [] if keeps_rows(layer) else [Keyed(layer, x)]
        x = checked(layer, x, reference=by_dense_torch)
        # Overlapping maxima leave equal values, of which the next maximum could choose any.
        x = x.replace_feature(x.features + torch.randn(x.features.shape).to(x.features))
    for keyed in reversed(path):
        x = undone(keyed, x, by_dense_torch)


@pytest.mark.parametrize("reference", [by_dense_torch, by_brute_force])
@pytest.mark.parametrize(("down", "up"), [(2, 2), (2, 3), (3, 2), (4, 2), (2, 4), ((2, 3), (3, 1))])
def test_strides_down_and_up_need_not_divide(down, up, reference, device):
    x = scene(device, (13, 11))
    for kind, stride in [("SparseConv", down), ("SparseConvTranspose", up)] * 2 + [("SubMConv", 1)]:
        x = checked(layer_for(x, kind, 3, stride, 1), x, reference=reference)
    assert len(x.indices) > 0


def test_second_derivatives(device):
    x = scene(device, (5,))
    down = layer_for(x, "SparseConv", 3, 2, 1, indice_key="down")
    same, up = layer_for(down(x), "SubMConv", 3), layer_for(down(x), "SparseInverseConv", 3, "down")

    def network(features):
        return up(same(down(x.replace_feature(features)))).dense().square()

    assert torch.autograd.gradgradcheck(network, [x.features], fast_mode=True)
