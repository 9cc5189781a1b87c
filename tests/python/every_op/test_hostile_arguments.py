"""Every operator, with arguments spoilt in every way: an exception or an answer, never a crash."""

import functools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_torch_integration import OPERATORS, samples
from torch.utils import _pytree as pytree

import voxops
import voxops.minkowski as ME
from voxops import mmcv
from workloads import assert_same_bits

REFUSALS = (RuntimeError, TypeError, ValueError, AssertionError, IndexError)


def scattered(x, *values):
    choices = torch.tensor(values).to(x.dtype)
    picks = torch.arange(x.numel()).mul(7).remainder(len(values))
    return choices[picks].view(x.shape).to(x.device)


SAME_VALUES = {
    "strided": lambda x: torch.stack([x, x], -1)[..., 0],
    "unaligned": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "axes reversed in memory": lambda x: (
        x.permute(axes := tuple(range(x.dim()))[::-1]).contiguous().permute(axes)
    ),
}
TENSOR_FAULTS = [
    *(
        functools.partial(torch.Tensor.to, dtype=dtype)
        for dtype in (
            torch.bool,
            torch.uint8,
            torch.int32,
            torch.int64,
            torch.half,
            torch.double,
            torch.cfloat,
        )
    ),
    lambda x: x.cpu() if x.device.type != "cpu" else x.to("meta"),
    lambda x: x[None],
    lambda x: x.flatten(),
    lambda x: x.new_zeros(()),
    lambda x: x[:0],
    lambda x: x[..., :0],
    lambda x: x[1:],
    lambda x: x[..., 1:],
    lambda x: torch.cat([x, x]),
    lambda x: x[:1].expand_as(x),
    lambda x: x.flip(0),
    lambda x: x.cpu().to_sparse(),
    lambda x: scattered(x, math.nan, math.inf, 1, -1e30) if x.is_floating_point() else x + 1,
    lambda x: scattered(x, -(2**31), 2**31 - 1, -1, 0, 1000),
    lambda x: None,
]
OTHER_FAULTS = [lambda _, v=v: v for v in (-1, 0, 7, 2**31, 2**62, math.nan, True, "?", [], None)]


def public_calls(device):
    """Valid arguments for each function of the Python surface."""
    points = torch.randn(30, 4).to(device)
    coords = (
        torch.cartesian_prod(torch.arange(2), torch.arange(5), torch.arange(3)).int().to(device)
    )
    places, weight = coords + 0.25, torch.randn(9, 4, 2).to(device)
    image, index = points.view(1, 4, 5, 6), torch.arange(3).to(device)
    box, zeros = [-2.0, -2.0, -2.0, 2.0, 2.0, 2.0], functools.partial(torch.zeros, device=device)

    def on_rows(function, *more):
        return lambda f, c, *rest: function(voxops.SparseTensor(f, c), *rest), points, coords, *more

    def filling(function, place):
        def call(*arguments):
            function(*arguments)
            return arguments[place]

        return call

    def on_manager(name, *more):
        return on_rows(
            lambda x, *a: getattr(x.coordinate_manager, name)(x.coordinate_key, *a), *more
        )

    def layer(kind, *arguments, **options):
        def call(x, *a):
            torch.manual_seed(0)
            return kind(*a, **options).to(device)(x)

        return on_rows(call, *arguments)

    def two(function):
        def call(x, f, c):
            return function(x, voxops.SparseTensor(f, c, coordinate_manager=x.coordinate_manager))

        return on_rows(call, points, coords + 1)

    def transposed(function):
        return lambda x, *a: function(voxops.pool(x, 2, 2), *a)

    return {
        "unique_rows": (voxops.unique_rows, coords),
        "quantize": (
            lambda p, s, f, y: voxops.quantize(p, s, features=f, labels=y),
            points,
            0.5,
            points,
            coords[:, 1].contiguous(),
        ),
        "dynamic_voxelize": (voxops.dynamic_voxelize, points, 0.5, box),
        "hard_voxelize": (voxops.hard_voxelize, [points, points], 0.5, box, 2, 9),
        "group_points": (voxops.group_points, coords),
        "dynamic_scatter": (voxops.dynamic_scatter, points, coords // 2, "max"),
        "masked_conv2d": (
            voxops.masked_conv2d,
            image,
            image[:, 0],
            points[:2].view(2, 4, 1, 1),
            points[0, :2],
            1,
            0,
            1,
            1,
        ),
        "SparseTensor": (voxops.SparseTensor, points, coords // 2, 1),
        "to_sparse": (voxops.to_sparse, image, "BCXX"),
        "to_sparse_all": (voxops.to_sparse_all, image),
        "dense": on_rows(lambda x, low: x.dense(min_coordinate=low), 0),
        "split": on_rows(lambda x, sample: x.coordinates_and_features_at(sample), 1),
        "pool": on_rows(
            lambda x, k, s, r, t: voxops.pool(x, k, s, r, target=t), 3, 1, "max", coords[:9]
        ),
        "pool_transpose": on_rows(transposed(voxops.pool_transpose), 3, 2, "mean"),
        "global_pool": on_rows(voxops.global_pool, "max"),
        "convolve": on_rows(
            lambda x, w, k, s, b, g: voxops.convolve(x, w, k, s, bias=b, groups=g),
            weight,
            3,
            1,
            weight[0, 0],
            1,
        ),
        "convolve_transpose": on_rows(transposed(voxops.convolve_transpose), weight, 3, 2),
        "convolution_path": (voxops.convolution_path, weight, 1),
        "prune": on_rows(voxops.prune, points[:, 0] > 0),
        "union": two(voxops.union),
        "subtract": two(lambda a, b: a - b),
        "cat": on_rows(lambda x, f: voxops.cat(x, x.with_features(f)), points),
        "broadcast": two(lambda a, b: voxops.broadcast(b, voxops.global_pool(voxops.union(a, b)))),
        "instance_norm": on_rows(voxops.instance_norm, 1e-5),
        "interpolate": on_rows(voxops.SparseTensor.features_at_coordinates, places),
        "splat": (lambda f, p: voxops.TensorField(f, p).splat(), points, places),
        "slice": (
            lambda f, p, s: (t := voxops.TensorField(f, p)).sparse(s).slice(t),
            points,
            places,
            2,
        ),
        "stride": on_manager("stride", 2),
        "expand": on_manager("expand", 3, 2),
        "batch_norm": layer(functools.partial(ME.MinkowskiBatchNorm, 4), 1e-5, 0.1),
        "channelwise": layer(ME.MinkowskiChannelwiseConvolution, 4, 3, 2, 1, dimension=2),
        "spmm": (ME.spmm, index, index, points[0, :3], [3, 30], points),
        "sparse_quantize": (
            lambda p, f, s: ME.utils.sparse_quantize(p, f, quantization_size=s, device=device),
            points,
            points,
            0.5,
        ),
        "voxelization": (mmcv.voxelization, points, [0.5] * 3, box, 2, 9),
        "hard_voxelize_forward": (
            filling(mmcv.hard_voxelize_forward, 3),
            points,
            torch.ones(3),
            torch.tensor(box),
            zeros(9, 2, 4),
            zeros(9, 3).int(),
            zeros(9).int(),
            torch.tensor(0),
            2,
            9,
            3,
            True,
        ),
        "dynamic_voxelize_forward": (
            filling(mmcv.dynamic_voxelize_forward, 3),
            points,
            torch.ones(3),
            torch.tensor(box),
            zeros(30, 3).int(),
            3,
        ),
        "dynamic_point_to_voxel_forward": (
            mmcv.dynamic_point_to_voxel_forward,
            points,
            coords,
            "mean",
        ),
        "dynamic_point_to_voxel_backward": (
            filling(mmcv.dynamic_point_to_voxel_backward, 0),
            zeros(30, 4),
            points[:2],
            points,
            points[:2],
            coords[:, 0].contiguous(),
            index[1:].int(),
            "mean",
        ),
        "masked_im2col_forward": (
            filling(mmcv.masked_im2col_forward, 3),
            image,
            index,
            index,
            zeros(36, 3),
            3,
            3,
            1,
            1,
        ),
        "masked_col2im_forward": (
            filling(mmcv.masked_col2im_forward, 3),
            points[:4, :3],
            index,
            index,
            zeros(1, 4, 5, 6),
            5,
            6,
            4,
        ),
    }


@functools.cache
def all_calls(device):
    torch.manual_seed(0)
    operators = {
        f"torch.ops.{name}": (getattr(torch.ops.voxops, name), *arguments[0])
        for name, arguments in samples(device, torch.float32).items()
    }
    return operators | public_calls(device)


NAMES = [*(f"torch.ops.{name}" for name in OPERATORS), *public_calls("cpu")]


def results_of(function, arguments, changes=()):
    """Calls it on copies of the arguments, changed by each (place, fault); then differentiates."""
    values, layout = pytree.tree_flatten(arguments)
    values = [
        v.detach().clone().requires_grad_(v.requires_grad) if torch.is_tensor(v) else v
        for v in values
    ]
    for place, change in changes:
        values[place] = change(values[place])
    results = []
    for result in pytree.tree_leaves(function(*pytree.tree_unflatten(values, layout))):
        if isinstance(result, (voxops.SparseTensor, voxops.TensorField)):
            results += [result.C, result.F]
        elif torch.is_tensor(result):
            results.append(result)
    for result in results:
        if result.requires_grad and result.is_floating_point():
            result.sum().backward(retain_graph=True)
    return [result.cpu() for result in results if not result.is_meta]


def faults_for(arguments):
    return [
        (place, fault)
        for place, value in enumerate(pytree.tree_leaves(arguments))
        for fault in (TENSOR_FAULTS if torch.is_tensor(value) else OTHER_FAULTS)
    ]


def survives(function, arguments, changes):
    try:
        results_of(function, arguments, changes)
    except REFUSALS as error:
        assert "INTERNAL ASSERT" not in str(error)
        assert "CUDA error" not in str(error)


def test_every_public_function_is_here():
    functions = {
        name for name in voxops.__all__ if name.islower() and callable(getattr(voxops, name))
    }
    assert functions - set(NAMES) == {"backends", "load_backend"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_one_fault_at_a_time(name, device):
    function, *arguments = all_calls(device)[name]
    want = results_of(function, arguments)
    for change in faults_for(arguments):
        survives(function, arguments, [change])
    assert_same_bits(results_of(function, arguments), want)


@pytest.mark.parametrize("name", NAMES)
def test_the_layout_changes_nothing(name, device):
    function, *arguments = all_calls(device)[name]
    want = results_of(function, arguments)
    plans = {id(part) for value in arguments if isinstance(value, list) for part in value}
    for place, value in enumerate(pytree.tree_leaves(arguments)):
        if torch.is_tensor(value) and not (name.startswith("torch.ops._") and id(value) in plans):
            for change in SAME_VALUES.values():
                torch.testing.assert_close(results_of(function, arguments, [(place, change)]), want)


@pytest.mark.parametrize(
    "name",
    [
        "convolve",
        "convolve_transpose",
        "masked_conv2d",
        "pool",
        "interpolate",
        "splat",
        "batch_norm",
    ],
)
def test_the_gradient_of_a_plain_sum(name, device):
    """Torch passes it as one value with no strides."""
    function, first, *others = all_calls(device)[name]
    leaf = first.clone().requires_grad_()
    result = function(leaf, *others)
    output = getattr(result, "F", result)
    got = torch.autograd.grad(output.sum(), leaf, retain_graph=True)
    assert_same_bits(got, torch.autograd.grad(output, leaf, output.new_ones(output.shape)))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=600)
@given(data=st.data(), name=st.sampled_from(NAMES))
def test_several_faults_at_once(data, name, device):
    function, *arguments = all_calls(device)[name]
    faults = st.sampled_from(faults_for(arguments))
    survives(function, arguments, data.draw(st.lists(faults, max_size=4, unique_by=lambda f: f[0])))
