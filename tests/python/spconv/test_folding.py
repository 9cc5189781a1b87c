"""`SparseSequential` takes over a plain batch norm and ReLU only where nobody can tell."""

import contextlib
import copy

import pytest
import torch
from grids import CHANNELS, random_indices, scene, tensor_on, with_repeats
from torch import nn
from torch.profiler import ProfilerActivity, profile

import voxops.spconv as spconv

FOLDED, OUR_NORM = "voxops::_convolve_normalized", "voxops::_batch_norm"
WIDTH = 8
CONVOLUTIONS = {
    "submanifold": lambda: [spconv.SubMConv2d(CHANNELS, WIDTH, 3, bias=False)],
    "strided": lambda: [spconv.SparseConv2d(CHANNELS, WIDTH, 3, 2, 1)],
    "transposed": lambda: [spconv.SparseConvTranspose2d(CHANNELS, WIDTH, 2, 2)],
    "inverse": lambda: [
        spconv.SparseMaxPool2d(2, indice_key="pool"),
        spconv.SparseInverseConv2d(CHANNELS, WIDTH, 2, "pool"),
    ],
    "pointwise": lambda: [spconv.SubMConv2d(CHANNELS, WIDTH, 1)],
}


def trained_norm(kind=nn.BatchNorm1d, **options):
    norm = kind(WIDTH, eps=0.01, **options)
    with torch.no_grad():
        for name, values in norm.state_dict(keep_vars=True).items():
            if values.is_floating_point():
                values.uniform_(0.5 if name == "running_var" else -1, 1.5)
    return norm


def block(x, name="submanifold", **options):
    layers = *CONVOLUTIONS[name](), trained_norm(**options), nn.ReLU()
    return spconv.SparseSequential(*layers).to(x.features).eval()


def one_by_one(chain, x):
    for layer in chain.children():
        is_sparse = isinstance(layer, spconv.SparseModule)
        x = layer(x) if is_sparse else x.replace_feature(layer(x.features))
    return x.features


def operators_of(chain, x):
    with profile(activities=[ProfilerActivity.CPU], acc_events=True) as trace:
        chain(x)
    return {event.name for event in trace.events()}


@torch.no_grad()
def assert_unnoticed(chain, x):
    twin = copy.deepcopy(chain)
    torch.testing.assert_close(chain(x).features, one_by_one(twin, x))
    torch.testing.assert_close(chain.state_dict(), twin.state_dict())


@pytest.mark.parametrize("repeats", [False, True], ids=["distinct", "repeats"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_the_result_is_the_same(name, dtype, repeats, device):
    indices = random_indices((7, 6))
    x = tensor_on(with_repeats(indices) if repeats else indices, (7, 6), device, dtype=dtype)
    chain = block(x, name)
    assert_unnoticed(chain, x)
    assert_unnoticed(spconv.SparseSequential(*list(chain.children())[:-1]), x)


@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ["submanifold", "strided", "pointwise"])
def test_half_precision_differs_only_by_rounding(name, low, device):
    x = scene(device, dtype=torch.float32)
    chain = block(x, name)
    with torch.no_grad():
        want = one_by_one(chain, x)
        with torch.autocast(device, low):
            automatic = chain(x).features
        by_hand = chain.to(low)(x.replace_feature(x.features.to(low))).features
    # The features, the weight, the norm's parameters and the result are each rounded once.
    bound = 4 * torch.finfo(low).eps * want.abs().max()
    for got in (automatic, by_hand):
        assert got.dtype == low
        assert (got - want).abs().max() <= bound


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["submanifold", "strided", "transposed", "inverse"])
def test_inference_runs_one_operator(name, mode, device):
    x = scene(device)
    chain = block(x, name)
    with mode():
        operators = operators_of(chain, x)
    assert FOLDED in operators
    assert "aten::batch_norm" not in operators


def test_evaluation_with_gradients_keeps_them(device):
    x = scene(device)
    chain = block(x)
    leaves = x.features, *chain.parameters()
    outputs = chain(x).features, one_by_one(chain, x)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in outputs))


def test_each_call_reads_the_live_tensors(device):
    x = scene(device)
    chain = block(x, "strided")
    for values in chain.state_dict(keep_vars=True).values():
        assert_unnoticed(chain, x)
        values.data += 1  # An edit through `data` leaves no trace in the tensor's version.
    chain[1].eps, chain[1].running_mean = 0.5, -chain[1].running_mean
    assert_unnoticed(chain, x)


@pytest.mark.parametrize(
    "options", [{"affine": False}, {"track_running_stats": False}, {"momentum": None}], ids=str
)
@pytest.mark.parametrize("training", [False, True])
def test_unusual_norms(options, training, device):
    x = scene(device)
    assert_unnoticed(block(x, **options).train(training), x)


def test_a_norm_that_still_trains_is_not_folded(device):
    x = scene(device)
    chain = block(x)
    chain[1].train()
    assert_unnoticed(chain, x)


def doubling(forward):
    def doubled(*arguments):
        y = forward(*arguments)
        return y + y

    return doubled


def subclass(layer):
    kind = type(layer)
    layer.__class__ = type("Doubled", (kind,), {"forward": doubling(kind.forward)})
    return contextlib.nullcontext()


def patch(layer):
    layer.forward = doubling(layer.forward)
    return contextlib.nullcontext()


def hook(layer):
    return layer.register_forward_hook(lambda _, inputs, y: y + y)


def pre_hook(layer):
    return layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + inputs[0])


def global_hook(layer):
    register = nn.modules.module.register_module_forward_hook
    return register(lambda module, inputs, y: y + y if module is layer else y)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("place", [0, 1, 2], ids=["convolution", "norm", "relu"])
@pytest.mark.parametrize("customize", [subclass, patch, hook, pre_hook, global_hook])
def test_a_customized_module_is_called(customize, place, training, device):
    x = scene(device)
    chain = block(x).train(training)
    with customize(chain[place]), torch.no_grad():
        torch.testing.assert_close(chain(x).features, one_by_one(chain, x))


@pytest.mark.parametrize("place", [1, 2], ids=["norm", "relu"])
def test_a_backward_hook_is_called(place, device):
    x, calls = scene(device), []
    chain = block(x).train()
    chain[place].register_full_backward_hook(lambda *_: calls.append(place))
    chain(x).features.sum().backward()
    assert calls == [place]


def training_step(run, chain, x):
    y = run(chain, x)
    return y, torch.autograd.grad(y.square().mean(), [x.features, *chain.parameters()])


def test_training_runs_our_norm_and_keeps_torchs_statistics(device):
    on_host = scene("cpu", dtype=torch.float32)
    twin = block(on_host, momentum=0.3).train()
    chain, x = copy.deepcopy(twin).to(device), scene(device, dtype=torch.float32)
    for _ in range(2):
        on_host.features = torch.randn_like(on_host.features).requires_grad_()
        x.features = on_host.features.to(device)
        got = training_step(lambda chain, x: chain(x).features, chain, x)
        want = training_step(one_by_one, twin, on_host)
        torch.testing.assert_close(got, want, check_device=False)
        torch.testing.assert_close(chain.state_dict(), twin.state_dict(), check_device=False)
    assert OUR_NORM in operators_of(chain, x)
