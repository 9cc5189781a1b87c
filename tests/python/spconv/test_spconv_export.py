"""Exported networks equal eager on scenes that they have not seen."""

import copy
import io

import pytest
import torch
from grids import CHANNELS, SAMPLES, random_indices, with_repeats
from torch import nn

import voxops
import voxops.spconv as spconv

SHAPE = [9, 8]


class Network(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = spconv.SparseSequential(*layers)

    def forward(self, features, indices):
        y = self.layers(spconv.SparseConvTensor(features, indices, SHAPE, SAMPLES))
        return y if isinstance(y, torch.Tensor) else (y.features, y.indices)


NETWORKS = {
    "a backbone": lambda: Network(
        spconv.SubMConv2d(CHANNELS, 4, 3, indice_key="same"),
        nn.BatchNorm1d(4),
        nn.ReLU(),
        spconv.SubMConv2d(4, 4, 3, indice_key="same"),
        spconv.SparseConv2d(4, 5, 3, 2, 1),
        nn.BatchNorm1d(5),
        spconv.ToDense(),
    ),
    "there and back": lambda: Network(
        spconv.SparseConv2d(CHANNELS, 4, 2, 2, indice_key="down"),
        spconv.SubMConv2d(4, 4, 3),
        spconv.SparseInverseConv2d(4, 2, 2, "down"),
        spconv.SubMConv2d(2, 3, 1),
    ),
    "pooled and transposed": lambda: Network(
        spconv.SparseMaxPool2d(3, 2, 1),
        spconv.SparseConvTranspose2d(CHANNELS, 2, 3, 3),
        spconv.SparseAvgPool2d(2),
    ),
    "a global mean": lambda: Network(spconv.SparseGlobalAvgPool()),
    "a global maximum": lambda: Network(spconv.SparseGlobalMaxPool()),
    "a grid": lambda: Network(spconv.ToDense()),
}


def arguments(indices, device):
    return torch.randn(len(indices), CHANNELS).to(device), indices.to(device, torch.int32)


@pytest.mark.parametrize("name", NETWORKS)
def test_it_equals_eager_on_other_scenes(name, device):
    network, file = NETWORKS[name]().to(device).eval(), io.BytesIO()
    torch.export.save(voxops.export(network, [arguments(random_indices(SHAPE), device)]), file)
    program = torch.export.load(io.BytesIO(file.getvalue())).module()
    scenes = [random_indices(SHAPE, rows, seed=1) for rows in (0, 1, 2, 57)]
    with torch.no_grad():
        for indices in [*scenes, with_repeats(scenes[-1])]:
            inputs = arguments(indices, device)
            torch.testing.assert_close(program(*inputs), network(*inputs))


def test_a_program_for_training_has_gradients_and_updates_the_statistics(device):
    network, twin = (NETWORKS["a backbone"]().to(device) for _ in range(2))
    twin.load_state_dict(network.state_dict())
    program = voxops.export(network, [arguments(random_indices(SHAPE), device)]).module()
    inputs = arguments(with_repeats(random_indices(SHAPE, seed=1)), device)
    for run in (program, twin):
        run(*inputs).square().mean().backward()
    torch.testing.assert_close(network.state_dict(), twin.state_dict())
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (network, twin)))


class WithEarlierEffect(nn.Module):
    """Its first layer has changed something by the time the indices are looked at."""

    def __init__(self, first):
        super().__init__()
        self.first, self.network = first, NETWORKS["a backbone"]()

    def forward(self, features, indices):
        return self.network(self.first(features), indices)


class UncountedNorm(nn.BatchNorm1d):
    """The schema of torch's operator does not say that it moves the statistics."""

    def forward(self, rows):
        return nn.functional.batch_norm(rows, self.running_mean, self.running_var, training=True)


@pytest.mark.parametrize(
    "first",
    [nn.Identity(), nn.BatchNorm1d(CHANNELS), UncountedNorm(CHANNELS), nn.Dropout()],
    ids=lambda layer: type(layer).__name__,
)
def test_a_compiled_step_takes_effect_once_whether_or_not_indices_repeat(first, device):
    network = WithEarlierEffect(copy.deepcopy(first)).to(device)
    twin, compiled = copy.deepcopy(network), voxops.compile(network)
    distinct = random_indices(SHAPE)
    for indices in (with_repeats(distinct), distinct, with_repeats(distinct), distinct[:9]):
        given, results = arguments(indices, device), []
        for run in (compiled, twin):
            torch.manual_seed(0)
            grid = run(*given)
            # The gradient of a bias before a norm is 0, and would compare only rounding errors.
            weights = [parameter for parameter in run.parameters() if parameter.dim() > 1]
            results.append((grid, torch.autograd.grad(grid.square().sum(), weights)))
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(network.state_dict(), twin.state_dict())


@pytest.mark.filterwarnings("ignore:.*Profiler clears")
def test_a_compiled_backbone_does_no_work_for_repeats_that_are_not_there(device):
    compiled = voxops.compile(NETWORKS["a backbone"]().to(device))
    given = arguments(random_indices(SHAPE), device)
    compiled(*given)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        compiled(*given)
    called = [event.name for event in profile.events()]
    assert "voxops::_convolve" in called
    assert "voxops::_spread_groups" not in called


def test_a_program_refuses_a_row_outside_its_dense_grid(device):
    program = voxops.export(NETWORKS["a grid"](), [arguments(random_indices(SHAPE), device)])
    with pytest.raises((RuntimeError, ValueError), match="spatial_shape"):
        program.module()(*arguments(random_indices(SHAPE) + torch.tensor([0, 5, 0]), device))
