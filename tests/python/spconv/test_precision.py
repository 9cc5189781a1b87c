"""Four dtypes, and autocast. Whole numbers keep a convolution exact in all of them."""

import pytest
import torch
from grid_references import Keyed, checked
from grids import layer_for, random_indices, scene, tensor_on, with_repeats

import voxops.spconv as spconv

HALVES = torch.float16, torch.bfloat16
DTYPES = *HALVES, torch.float32, torch.float64
CONVOLUTIONS = [
    ("SubMConv", 3),
    ("SubMConv", 1),
    ("SparseConv", 3, 2, 1),
    ("SparseConvTranspose", 2, 2),
]


def make_whole(*tensors):
    with torch.no_grad():
        for tensor in tensors:
            tensor.copy_(torch.randint(-1, 2, tensor.shape))


def whole_scene(device, dtype, repeats):
    indices = random_indices((7, 6), 20)
    x = tensor_on(with_repeats(indices) if repeats else indices, (7, 6), device, dtype=dtype)
    make_whole(x.features)
    return x


@pytest.mark.parametrize("repeats", [False, True], ids=["distinct", "repeats"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("arguments", CONVOLUTIONS, ids=str)
def test_a_convolution(arguments, dtype, repeats, device):
    x = whole_scene(device, dtype, repeats)
    layer = layer_for(x, *arguments)
    make_whole(*layer.parameters())
    assert checked(layer, x).features.dtype == dtype


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", ["SparseMaxPool", "SparseAvgPool"])
def test_pooling_and_an_inverse(kind, dtype, device):
    x = scene(device, dtype=dtype)
    with torch.no_grad():
        x.features.copy_(torch.randperm(x.features.numel()).view(x.features.shape))
    pool = layer_for(x, kind, 3, 2, 1, indice_key="pool")
    y = checked(pool, x)
    y = y.replace_feature(y.features.detach().clone().requires_grad_())
    inverse = layer_for(y, "SparseInverseConv", 3, "pool")
    make_whole(y.features, *inverse.parameters())
    z = checked(inverse, y, Keyed(pool, x))
    summaries = spconv.SparseGlobalMaxPool()(z), spconv.SparseGlobalAvgPool()(z)
    assert {result.dtype for result in (y.features, z.features, z.dense(), *summaries)} == {dtype}


@pytest.mark.parametrize("repeats", [False, True], ids=["distinct", "repeats"])
@pytest.mark.parametrize("training", [False, True], ids=["eval", "train"])
@pytest.mark.parametrize("low", HALVES, ids=str)
@pytest.mark.parametrize("arguments", CONVOLUTIONS, ids=str)
def test_autocast_gives_the_dtype_that_was_asked_for(arguments, low, training, repeats, device):
    x = whole_scene(device, torch.float32, repeats)
    layer = layer_for(x, *arguments).train(training)
    make_whole(*layer.parameters())
    layer.forward = torch.autocast(device, low)(layer.forward)
    assert checked(layer, x).features.dtype == low
