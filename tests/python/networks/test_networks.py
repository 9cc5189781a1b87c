"""Whole networks as citizens of PyTorch."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import voxops
import voxops.minkowski as ME
from voxops._tools.demo.unet import UNet
from voxops.minkowski.modules.resnet_block import BasicBlock, Bottleneck
from workloads import assert_same_bits


def scene(device="cpu", rows=3000, seed=0, channels=4):
    generator = torch.Generator().manual_seed(seed)
    coords = torch.randint(0, 48, (rows, 4), generator=generator) // torch.tensor([24, 1, 1, 12])
    features = torch.randn(rows, channels, generator=generator)
    return voxops.SparseTensor(features.to(device), coords.to(device))


def trained(device, steps=3, precision=None):
    torch.manual_seed(1)
    network = UNet(4, 3, unit=4).to(device)
    optimizer = torch.optim.SGD(network.parameters(), 0.05, momentum=0.9)
    scaler, losses = torch.GradScaler(device, 256, enabled=precision is not None), []
    for step in range(steps):
        x = scene(device, seed=step)
        with torch.autocast(device, precision, enabled=precision is not None):
            loss = nn.functional.cross_entropy(network(x), x.F[:, :3].argmax(1))
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    return network, losses


@pytest.mark.parametrize("precision", [None, torch.float16], ids=str)
def test_training_learns_and_repeats_bit_for_bit(precision, device):
    (first, losses), (second, _) = (trained(device, 8, precision) for _ in range(2))
    assert losses[-1] < 0.9 * losses[0]
    assert_same_bits(first.state_dict(), second.state_dict())


def test_inference_mode_and_copies(device):
    network = trained(device, 1)[0].eval()
    file = io.BytesIO()
    torch.save(network, file)
    twins = copy.deepcopy(network), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    with torch.inference_mode():
        want = network(scene(device))
        nn.init.zeros_(network.stem[0][0].kernel)
        assert_same_bits([twin(scene(device)) for twin in twins], [want] * 2)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant, device):
    network, x = UNet(4, 3, unit=4).to(device), scene(device)

    def gradients(wrap):
        network.zero_grad()
        features = x.F.clone().requires_grad_()
        wrap(lambda f: network(x.with_features(f)), features).square().sum().backward()
        return [features.grad, *(p.grad for p in network.parameters())]

    got = gradients(lambda run, f: checkpoint(run, f, use_reentrant=reentrant))
    assert_same_bits(got, gradients(lambda run, f: run(f)))


class PointNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            ME.MinkowskiConvolution(3, 8, 3, dimension=3),
            BasicBlock(8, 8, dimension=3),
            ME.MinkowskiMaxPooling(2, 2, dimension=3),
            ME.MinkowskiConvolutionTranspose(8, 2, 2, 2, dimension=3),
        )

    def forward(self, points):
        cells = voxops.quantize(points, 0.5, features=points, reduce="mean")
        x = ME.SparseTensor(cells.features, nn.functional.pad(cells.coords, (1, 0)))
        return self.body(x).F.tanh()[cells.inverse]


@pytest.mark.filterwarnings("error:.*Dynamo does not know")
def test_a_compiled_network_matches_eager(device):
    torch.compiler.reset()
    network = PointNetwork().to(device).eval()
    compiled = torch.compile(network, dynamic=True, backend="aot_eager")
    for rows in (10, 300, 1, 0):
        points = torch.randn(rows, 3, device=device)
        outputs = compiled(points), network(points)
        torch.testing.assert_close(*outputs)
        torch.testing.assert_close(
            *(torch.autograd.grad(y.sum(), network.body[0].kernel) for y in outputs)
        )


def with_statistics(network):
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm1d):
            for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                nn.init.uniform_(values, 0.5, 1.5)
    return network.double().eval()


def count(network, kind):
    return sum(isinstance(module, kind) for module in network.modules())


def test_fusion_leaves_only_convolutions(device):
    network, x = with_statistics(UNet(4, 3, unit=4)).to(device), scene(device).double()
    before = copy.deepcopy(network.state_dict())
    fused = voxops.nn.fuse_for_inference(network)
    assert count(fused, voxops.nn.FusedConvolution) == count(network, voxops.nn.BatchNorm)
    assert count(fused, (voxops.nn.BatchNorm, voxops.nn.ReLU)) == 0
    assert "+" not in fused.code
    assert_same_bits(network.state_dict(), before)
    for twin in (fused, copy.deepcopy(fused), pickle.loads(pickle.dumps(fused))):
        torch.testing.assert_close(twin(x), network(x))


class Awkward(nn.Module):
    """Calls `body(self, x)`, which fusion must not change."""

    def __init__(self, body):
        super().__init__()
        self.body, self.block = body, Bottleneck(4, 1, dimension=3)
        self.conv, self.norm = (
            ME.MinkowskiConvolution(4, 4, 3, bias=True, dimension=3),
            ME.MinkowskiBatchNorm(4),
        )
        self.wide = ME.MinkowskiConvolution(4, 4, 2, expand_coordinates=True, dimension=3)
        self.relu, self.rectify = ME.MinkowskiReLU(), ME.MinkowskiReLU(inplace=True)

    def forward(self, x):
        return self.body(self, self.block(x) - x)


def used_twice(m, x):
    y = m.conv(x)
    return m.norm(y) * y


def input_changes_meanwhile(m, x):
    y = m.norm(m.conv(x))
    return y + m.rectify(x)


def sum_in_place(m, x):
    alias = x
    x += m.conv(x)
    x *= x
    x -= m.norm(x)
    return alias


def remembers(m, x):
    m.seen = m.conv(x)
    return m.relu(m.seen)


AWKWARD = {
    "used twice": used_twice,
    "input changes": input_changes_meanwhile,
    "sum in place": sum_in_place,
    "remembers": remembers,
    "shared layer": lambda m, x: m.conv(m.relu(m.norm(m.conv(x)))),
    "other rows": lambda m, x: m.relu(m.wide(x) + x),
    "a tensor": lambda m, x: ME.MinkowskiFunctional.relu(m.conv(x) + x.F[:1]),
    "tests a type": lambda m, x: m.conv(x) if isinstance(x, ME.SparseTensor) else x,
    "tests a size": lambda m, x: m.norm(m.conv(x)) if len(x) > 5 else x,
}


@pytest.mark.parametrize("name", AWKWARD)
def test_fusion_keeps_the_meaning(name):
    network = with_statistics(Awkward(AWKWARD[name]))
    fused = voxops.nn.fuse_for_inference(network)
    with torch.no_grad():
        got, want = (run(scene().double()) for run in (fused, network))
    torch.testing.assert_close((got.C, got.F), (want.C, want.F))
    assert count(fused, voxops.nn.FusedConvolution) >= 3


def test_fusion_leaves_hooked_and_parametrized_layers_alone():
    network = with_statistics(BasicBlock(4, 4, dimension=3))
    nn.utils.parametrize.register_parametrization(network.conv1, "kernel", nn.Tanh())
    network.norm2.register_forward_hook(lambda _, inputs, y: y * y)
    x = scene().double()
    torch.testing.assert_close(voxops.nn.fuse_for_inference(network)(x).F, network(x).F)


def test_a_fused_network_is_differentiable_in_its_input(device):
    network = with_statistics(BasicBlock(4, 4, dimension=3)).to(device)
    x = scene(device).double()
    x.requires_grad_()
    runs = network, voxops.nn.fuse_for_inference(network)
    torch.testing.assert_close(*(torch.autograd.grad(run(x).F.square().sum(), x.F) for run in runs))


def test_on_cached_maps_a_training_step_never_waits(cuda):
    network, x = UNet(4, 3, unit=8).to(cuda), scene(cuda)
    network(x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        scores = network(x)
        scores.sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        replayed = network(x)
    graph.replay()
    assert_same_bits(replayed, scores)


class Scenes(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, seed):
        weight = torch.arange(27 * 16).remainder(5).view(27, 4, 4).float()
        return voxops.convolve(scene(rows=20_000, seed=seed), weight, 3, 2)


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_may_convolve_and_return_sparse_tensors(start):
    want = [(x.C, x.F) for x in (Scenes()[0], Scenes()[1])]
    loader = torch.utils.data.DataLoader(
        Scenes(), None, num_workers=1, multiprocessing_context=start, timeout=120
    )
    assert_same_bits([(x.C, x.F) for x in loader], want)
