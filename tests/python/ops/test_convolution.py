"""Convolution layers: parameters, output rows, autocast and errors."""

import copy
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import voxops
import voxops.minkowski as ME
from voxops import mmcv
from workloads import assert_same_bits, line, sparse


def with_kernel(layer, *values, device="cpu"):
    with torch.no_grad():
        layer.kernel.copy_(torch.tensor(values).view_as(layer.kernel))
    return layer.to(device)


def scene(device, channels=4, rows=300):
    coords = torch.randint(0, 8, (rows, 4)) // torch.tensor([4, 1, 1, 1])
    return voxops.SparseTensor(torch.randn(rows, channels).to(device), coords.to(device))


@pytest.mark.parametrize(
    ("layer", "shapes", "fan"),
    [
        (lambda: ME.MinkowskiConvolution(4, 50, 3, 1, 1, True, dimension=2), (9, 4, 50), 36),
        (lambda: ME.MinkowskiConvolution(4, 50, 1, bias=True, dimension=3), (4, 50), 4),
        (lambda: ME.MinkowskiConvolution(4, 50, 1, 2, bias=True, dimension=1), (1, 4, 50), 4),
        (
            lambda: ME.MinkowskiConvolutionTranspose(4, 50, 2, 2, 1, True, dimension=3),
            (8, 4, 50),
            400,
        ),
        (lambda: ME.MinkowskiChannelwiseConvolution(50, 1, bias=True, dimension=3), (1, 50), 50),
        (lambda: voxops.nn.ChannelwiseConvolution(50, 3, bias=True), (27, 50), 27 * 50),
        (lambda: voxops.nn.Convolution(4, 50, 3, groups=2, bias=True), (27, 2, 50), 54),
    ],
)
def test_parameters_are_minkowski_engines(layer, shapes, fan):
    state = layer().state_dict()
    assert {name: value.shape for name, value in state.items()} == {
        "kernel": shapes,
        "bias": (1, 50),
    }
    assert all(0.8 < value.abs().max() * fan**0.5 <= 1 for value in state.values())


@given(
    size=st.tuples(*[st.integers(1, 4)] * 2),
    stride=st.tuples(*[st.integers(1, 3)] * 2),
    dilation=st.integers(1, 2),
    groups=st.sampled_from([1, 2, 6]),
    seed=st.integers(0, 2**16),
)
def test_it_equals_dense_convolution_at_its_rows(size, stride, dilation, groups, seed, device):
    torch.manual_seed(seed)
    grid = torch.randn(2, 6, 7, 8, dtype=torch.float64) * (torch.rand(2, 1, 7, 8) < 0.4)
    filters = torch.randn(12, 6 // groups, *size, dtype=torch.float64)
    weight = filters.permute(3, 2, 1, 0).flatten(0, 1).to(device)
    region = voxops.KernelRegion.cube(size, dilation)
    y = voxops.convolve(voxops.to_sparse(grid.to(device)), weight, region, stride, groups=groups)
    left, top = (dilation * (k // 2) * (k % 2) for k in size[::-1])
    dense = functional.conv2d(
        functional.pad(grid, (left, 9, top, 9)), filters, None, 1, 0, dilation, groups
    )
    torch.testing.assert_close(y.F.cpu(), dense.movedim(1, 3)[tuple(y.C.cpu().T)])


def test_an_input_outside_every_window_is_lost(device):
    layer = with_kernel(ME.MinkowskiConvolution(1, 1, 3, 3, dimension=1), 1, 2, 4, device=device)
    assert line(layer(sparse({2: 1}, device))) == {0: 0}


def test_a_target_gets_the_derived_stride(device):
    x, target = sparse({4: 1, 6: 3}, device, tensor_stride=2), torch.tensor([[0, 4]], device=device)
    for layer, stride in [
        (ME.MinkowskiConvolution(1, 1, 1, dimension=1), 2),
        (ME.MinkowskiConvolution(1, 1, 1, 2, dimension=1), 4),
        (ME.MinkowskiChannelwiseConvolution(1, 1, dimension=1), 2),
        (ME.MinkowskiGenerativeConvolutionTranspose(1, 1, 1, 2, dimension=1), 1),
    ]:
        y = with_kernel(layer, 5, device=device)(x, target)
        assert (line(y), y.tensor_stride) == ({4: 5}, [stride])


def test_channelwise_layers_take_crosses_and_custom_regions(device):
    x, offsets = sparse({0: 1, 1: 2}, device), torch.tensor([[0], [1], [-1]])
    for options in (
        {"region_type": ME.RegionType.HYPER_CROSS},
        {"region_type": ME.RegionType.CUSTOM, "region_offsets": offsets},
    ):
        generator = ME.KernelGenerator(3, dimension=1, **options)
        layer = ME.MinkowskiChannelwiseConvolution(1, kernel_generator=generator)
        assert line(with_kernel(layer, 1, 10, 100, device=device)(x)) == {0: 21, 1: 102}


def test_expansion_reaches_the_rows_that_see_an_input(device):
    def rows(x, size, stride):
        generator = ME.KernelGenerator(size, stride, expand_coordinates=True, dimension=1)
        return set(line(ME.MinkowskiConvolution(1, 1, kernel_generator=generator).to(device)(x)))

    assert rows(sparse({0: 1}, device), 2, 1) == {-1, 0}
    assert rows(sparse({-4: 1}, device), 3, 3) == {-3}


def test_a_transposed_layer_returns_to_its_own_encoder(device):
    first = sparse({0: 1}, device)
    second = sparse({8: 1, 9: 2}, device, coordinate_manager=first.coordinate_manager)
    down = with_kernel(ME.MinkowskiConvolution(1, 1, 2, 2, dimension=1), 1, 10, device=device)
    up = with_kernel(ME.MinkowskiConvolutionTranspose(1, 1, 2, 2, dimension=1), 1, 2, device=device)
    back = up(down(second))
    assert (line(back), back.coordinate_map_key) == ({8: 21, 9: 42}, second.coordinate_map_key)


def test_a_pointwise_layer_works_on_globally_pooled_rows(device):
    pooled = voxops.global_pool(scene(device))
    layer = ME.MinkowskiConvolution(4, 3, 1, bias=True, dimension=3).to(device)
    torch.testing.assert_close(layer(pooled).F, pooled.F @ layer.kernel + layer.bias)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_lowers_the_precision(low, training, device):
    x, image = scene(device), torch.randn(1, 4, 6, 6, device=device)
    faint = torch.full((1, 6, 6), 1e-20, device=device)  # 0 in float16.
    for layer, call in [
        (voxops.nn.Convolution(4, 8, 3, bias=True), lambda m, t: m(x.to(t)).F),
        (mmcv.MaskedConv2d(4, 8, 3, padding=1), lambda m, t: m(image.to(t), faint)),
    ]:
        with torch.autocast(device, low), torch.set_grad_enabled(training):
            got = call(layer.to(device), torch.float32)
        assert_same_bits(got, call(copy.deepcopy(layer).to(low), low))
        assert got.any()
        if training:
            got.sum().backward()
            assert all(p.grad.dtype == torch.float32 for p in layer.parameters())


def test_only_the_wanted_gradients_are_needed(device):
    x, weight = scene(device).double(), torch.randn(8, 4, 2, dtype=torch.float64, device=device)
    inputs = x.F, weight, weight[0, 0].clone()

    def gradients(*wanted):
        leaves = [t.clone().requires_grad_(i in wanted) for i, t in enumerate(inputs)]
        y = voxops.convolve(x.with_features(leaves[0]), leaves[1], 2, 2, bias=leaves[2]).F
        return torch.autograd.grad(y.square().sum(), [leaves[i] for i in wanted])

    assert_same_bits([gradients(i)[0] for i in range(3)], list(gradients(0, 1, 2)))


def test_a_second_derivative(device):
    """The gradient of a quadratic form is linear, so its derivative along the weight is itself."""
    x, layer = scene(device), voxops.nn.Convolution(4, 4, 3).to(device)
    (grad,) = torch.autograd.grad(layer(x).F.square().sum(), layer.kernel, create_graph=True)
    assert_same_bits(torch.autograd.grad(grad, layer.kernel, layer.kernel.detach())[0], grad)


def test_threads_do_not_change_the_bits():
    x = voxops.SparseTensor(torch.randn(30_000, 40), torch.randint(0, 14, (30_000, 4)))
    layer, masked = (
        voxops.nn.Convolution(40, 24, 2, dimension=3, bias=True),
        mmcv.MaskedConv2d(8, 8, 3),
    )
    image, mask = torch.randn(2, 8, 90, 90), torch.randn(2, 88, 88)

    def results(threads):
        torch.set_num_threads(threads)
        outputs = (
            layer(x.with_features(x.F.requires_grad_())).F,
            masked(image.requires_grad_(), mask),
        )
        leaves = x.F, image, *layer.parameters(), *masked.parameters()
        return [*outputs, *torch.autograd.grad(outputs, leaves, outputs)]

    assert_same_bits(results(1), results(7))


def test_layers_survive_copies(device):
    x = scene(device)
    layer = ME.MinkowskiConvolution(4, 5, 3, 2, bias=True, dimension=3).to(device)
    want = layer(x).F
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer.cpu())).to(device)):
        assert_same_bits(twin(x).F, want)


@pytest.mark.parametrize(
    "options",
    [
        {"padding": 1},
        {"stride": 2, "dilation": 2, "groups": 2, "bias": False},
        {"padding": "same", "dilation": (2, 1)},
        {"padding": 2, "padding_mode": "reflect"},
    ],
    ids=str,
)
def test_the_masked_layer_is_conv2d_times_the_mask(options, device):
    layer, image = mmcv.MaskedConv2d(4, 6, 3, **options).double(), torch.randn(2, 4, 9, 8).double()
    dense = layer(image)
    mask = torch.rand_like(dense[:, 0]) < 0.5
    got = layer.to(device)(image.to(device), mask.to(device))
    torch.testing.assert_close(got.cpu(), dense * mask[:, None])


def test_mmcv_takes_padding_before_stride(device):
    image, weight = torch.ones(1, 1, 3, 3, device=device), torch.ones(1, 1, 3, 3, device=device)
    got = mmcv.masked_conv2d(image, image[0, :, :2, :2], weight, None, 1, 2)
    assert got.tolist() == [[[[4, 4], [4, 4]]]]


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("features must have the weight's 5", lambda x, z: voxops.convolve(x, z(27, 5, 2), 3)),
        ("each of the 27 offsets", lambda x, z: voxops.convolve(x, z(8, 4, 2), 3)),
        ("weight must be 3-dim", lambda x, z: voxops.convolve(x, z(3), 3)),
        ("weight must be a tensor", lambda x, z: voxops.convolve(x, None, 3)),
        ("at least one channel", lambda x, z: voxops.convolve(x, z(27, 4, 0), 3)),
        ("weight's dtype", lambda x, z: voxops.convolve(x, z(27, 4, 2).half(), 3)),
        ("bias must have shape", lambda x, z: voxops.convolve(x, z(4, 2), 1, bias=z(3))),
        ("groups must divide", lambda x, z: voxops.convolve(x, z(2, 3), 1, groups=2)),
        ("must divide the tensor stride", lambda x, z: voxops.convolve_transpose(x, z(4, 2), 1, 2)),
        ("in_channels", lambda x, z: voxops.nn.Convolution(0, 2, 3)),
        ("dimension", lambda x, z: ME.MinkowskiConvolution(4, 2, 3)),
        ("dimension is 2", lambda x, z: ME.MinkowskiConvolution(4, 2, 3, dimension=2)(x)),
        (
            "output's size",
            lambda x, z: voxops.masked_conv2d(z(1, 1, 5, 5), z(1, 5, 5), z(1, 1, 3, 3)),
        ),
        (
            "cover the kernel",
            lambda x, z: voxops.masked_conv2d(z(1, 1, 2, 2), z(1, 0, 0), z(1, 1, 3, 3)),
        ),
        (
            "input must have 2",
            lambda x, z: voxops.masked_conv2d(z(1, 1, 1, 1), z(1, 1, 1), z(1, 2, 1, 1)),
        ),
        (
            "stride",
            lambda x, z: voxops.masked_conv2d(z(1, 1, 1, 1), z(1, 1, 1), z(1, 1, 1, 1), None, 0),
        ),
    ],
)
def test_bad_arguments_are_named(text, call, device):
    with pytest.raises((RuntimeError, TypeError, ValueError, AssertionError), match=text):
        call(scene(device), lambda *shape: torch.zeros(shape, device=device))
