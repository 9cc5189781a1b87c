"""Sparse tensors and fields behave as torch's tensors do, and keep their values exact."""

import inspect
import io

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import voxops
import voxops.minkowski
import voxops.mmcv
from voxops import nn
from workloads import line, run_python, sparse


def field_on(x):
    return voxops.TensorField(x.F, x.C + torch.tensor([0, 0.5], device=x.device))


each_kind = pytest.mark.parametrize("kind", [lambda x: x, field_on], ids=["tensor", "field"])


@each_kind
def test_arithmetic_with_numbers(kind, device):
    x = kind(sparse({0: 2, 3: 4}, device))
    for function in (
        lambda x: x * 2,
        lambda x: 2 * x,
        lambda x: np.float32(2) * x,
        lambda x: -x,
        lambda x: 1 - x,
        lambda x: x - 1,
        lambda x: 8 / x,
        lambda x: x / 8,
        lambda x: x**2,
        lambda x: sum([x, x]),
        lambda x: torch.full((1,), 3.0, device=device) * x,
    ):
        y = function(x)
        assert type(y) is type(x) and torch.equal(y.C, x.C)
        assert y.F.tolist() == function(x.F).tolist()
    x += 1
    assert x.F.tolist() == [[3], [5]]


@each_kind
def test_casts_and_copies_leave_the_object_alone(kind, device):
    x = kind(sparse({0: 2, 3: 4}, device))
    assert (x.half().dtype, x.bfloat16().dtype, x.to(torch.int8).dtype) == (
        torch.half,
        torch.bfloat16,
        torch.int8,
    )
    x.clone().F.zero_()
    assert (x.dtype, x.F.tolist()) == (torch.float32, [[2], [4]])
    assert voxops.cat(x, x.clone()).size(1) == x.size(0) == x.size(-2) == 2
    moved = x.cpu()
    assert (moved.device.type, moved.C.device.type, moved.C.tolist()) == (
        "cpu",
        "cpu",
        x.C.tolist(),
    )
    assert moved.to(device).C.device == x.C.device


@each_kind
def test_cuda(kind, cuda):
    x = kind(sparse({0: 2, 3: 4})).cuda()
    assert (x.get_device(), x.C.device.type) == (0, "cuda")
    assert voxops.global_pool(x, "sum").F.tolist() == [[6]]


def test_requires_grad_reaches_the_callers_tensor():
    for make in (voxops.SparseTensor, voxops.TensorField):
        features = torch.ones(2, 1)
        make(features, torch.tensor([[0, 1], [0, 2]]), requires_grad=True).F.sum().backward()
        assert features.grad.tolist() == [[1], [1]]


def test_a_sample_is_split_off_once(monkeypatch):
    coords = torch.stack([torch.arange(512).repeat(2), torch.arange(1024)], 1)
    x, sorts, argsort = voxops.SparseTensor(coords.float(), coords), [], torch.Tensor.argsort
    monkeypatch.setattr(
        torch.Tensor, "argsort", lambda *a, **k: sorts.append(1) or argsort(*a, **k)
    )
    assert [x.features_at(b)[:, 1].tolist() for b in range(512)] == [
        [b, b + 512] for b in range(512)
    ]
    assert x.coordinates_at(-1).tolist() == [[511], [1023]]
    assert len(sorts) == 1


def test_rows_off_their_grid_give_the_inputs_or_an_error(device):
    x = sparse({1: 1, 3: 2, 5: 4}, device, tensor_stride=2)
    for function in (voxops.pool, voxops.pool_transpose):
        assert line(function(x, 1)) == line(x)
    assert line(voxops.pool(x, 3, 1, "sum")) == {1: 3, 3: 7, 5: 6}
    assert line(voxops.pool(x, 2, 2, "sum")) == {0: 3, 4: 4}
    for would_miss_them in (
        lambda: voxops.pool(x, 3, 2),
        lambda: voxops.convolve(x, x.F.new_ones(2, 1, 1), 2, 2),
        lambda: voxops.pool_transpose(x, 2, 2),
        lambda: x.features_at_coordinates(x.C.float()),
    ):
        with pytest.raises(RuntimeError, match="multiples of their tensor_stride"):
            would_miss_them()


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32, torch.int64], ids=str)
def test_a_field_far_from_the_origin(dtype, device):
    points = torch.tensor([[0, 108_000_000 + i] for i in range(8)], dtype=dtype, device=device)
    field = voxops.TensorField(torch.arange(8.0, device=device)[:, None], points)
    x = field.sparse()
    assert x.C.tolist() == field.C.tolist() == x.slice(x).C.tolist() == points.tolist()
    assert x.slice(field).F.tolist() == x.interpolate(field).F.tolist() == field.F.tolist()
    assert voxops.TensorField(field.F, points % 1000).C.dtype == torch.float32


def test_the_gradient_for_the_points(device):
    points = torch.tensor([[0, 0.25]], device=device, requires_grad=True)
    sparse({0: 3, 1: 5}, device).features_at_coordinates(points).backward()
    sparse({0: 3, 2: 5}, device, tensor_stride=2).features_at_coordinates(points).backward()
    assert points.grad.tolist() == [[0, 2 + 1]]


def test_a_missing_sample_column_is_named():
    x = voxops.SparseTensor(torch.ones(1, 3), torch.zeros(1, 3, dtype=torch.int32))
    with pytest.raises(
        RuntimeError, match=r"dimension is 3.* 4 columns, got 3.*column is the sample"
    ):
        nn.Convolution(3, 4, 3)(x)


def test_layers_take_torchs_keywords():
    x = sparse({0: 1, 1: 10, 2: 100})
    for layer in (
        nn.Convolution(1, 1, kernel_size=3, dilation=2, dimension=1),
        nn.ConvolutionTranspose(1, 1, 3, dilation=2, dimension=1),
        nn.ChannelwiseConvolution(1, kernel_size=3.0, stride=1.0, dilation=2, dimension=1),
        nn.Pooling(kernel_size=3, dilation=2, reduce="sum"),
        nn.PoolingTranspose(kernel_size=3, dilation=2),
    ):
        for parameter in layer.parameters():
            torch.nn.init.ones_(parameter)
        assert line(layer(x)) == {0: 101, 1: 10, 2: 101}
    for wrong in ({}, {"kernel": 3, "kernel_size": 3}, {"kernel": 2.5}):
        with pytest.raises(TypeError, match="kernel_size"):
            nn.Convolution(1, 1, **wrong)
    with pytest.raises(ValueError, match="dilation belongs"):
        nn.Pooling(voxops.KernelRegion.cross(3), dilation=2)


def test_results_load_with_weights_only():
    points = torch.rand(9, 3)
    results = [
        voxops.hard_voxelize(points, 0.5, (0, 0, 0, 1, 1, 1), 2),
        voxops.quantize(points, 0.5),
        voxops.unique_rows(points.int()),
        voxops.dynamic_scatter(points, points.int()),
        voxops.KernelRegion.cross(3, 2),
        voxops.TensorField(points, points),
    ]
    file = io.BytesIO()
    torch.save(results, file)
    assert repr(torch.load(io.BytesIO(file.getvalue()), weights_only=True)) == repr(results)


def test_each_class_has_its_source():
    for module in (voxops, nn, voxops.minkowski, voxops.mmcv):
        for kind in filter(inspect.isclass, (getattr(module, name) for name in module.__all__)):
            assert f"class {kind.__name__}" in inspect.getsource(kind)


def test_the_flop_counter_counts_the_pairs_that_exist(device):
    x = sparse({0: 1, 1: 2, 5: 3}, device)  # A kernel of size 3 has five pairs here.
    x = x.with_features(x.F.repeat(1, 4).requires_grad_())
    layer = nn.Convolution(4, 6, 3, dimension=1, groups=2).to(device)
    with FlopCounterMode(display=False) as counter:
        y = layer(x).F
        assert counter.get_total_flops() == 2 * 5 * 2 * 6
        y.sum().backward()
    assert counter.get_total_flops() == 3 * 2 * 5 * 2 * 6
    image, mask = torch.ones(2, 4, 3, 3, device=device), torch.eye(3).to(device)[None]
    with FlopCounterMode(display=False) as counter:
        nn.MaskedConv2d(4, 6, 3, padding=1).to(device)(image, mask).sum().backward()
    assert counter.get_total_flops() == 2 * 2 * 6 * 4 * 6 * 9


def test_the_flop_counter_may_be_imported_after_voxops():
    code = """
import sys, torch, voxops
assert "torch.utils.flop_counter" not in sys.modules
from torch.utils.flop_counter import FlopCounterMode
with FlopCounterMode(display=False) as counter:
    voxops.convolve(voxops.to_sparse_all(torch.ones(1, 2, 5)), torch.ones(2, 3), 1)
print(counter.get_total_flops())
"""
    assert run_python(code) == "60\n"
