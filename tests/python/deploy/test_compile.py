"""voxops.compile gives one graph for each mode, and equals eager."""

import copy

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import voxops
from deployed import NETWORKS, conv, on_sparse, scene, small_unet
from voxops.nn import BatchNorm, ReLU
from workloads import sparse


@pytest.fixture(autouse=True)
def _no_earlier_graphs():
    torch.compiler.reset()


def step(run, network, rows, device):
    """The outputs, and the gradients of the features and the parameters."""
    features, coords = scene(rows, device)
    outputs = run(features.requires_grad_(), coords)
    return outputs, torch.autograd.grad(
        outputs[0].square().sum(), [features, *network.parameters()]
    )


@pytest.mark.parametrize("name", sorted(NETWORKS.keys() - {"fused"}))
def test_each_layer_is_one_graph_with_its_gradients(name, device):
    network, counter = NETWORKS[name]().to(device), CompileCounterWithBackend("aot_eager")
    compiled = voxops.compile(network, backend=counter)
    for rows in (40, 300, 9):
        torch.testing.assert_close(
            *(step(run, network, rows, device) for run in (compiled, network))
        )
    assert counter.frame_count == 1


def test_inductor_follows_the_mode_and_shares_the_state(device):
    network = small_unet().to(device)
    twin, counter = copy.deepcopy(network), CompileCounterWithBackend("inductor")
    compiled = voxops.compile(network, backend=counter)
    for training, rows in (
        (True, 40),
        (False, 57),
        (True, 300),
        (False, 1),
        (False, 0),
        (False, 9),
    ):
        network.train(training)
        twin.train(training)
        if training:
            got, want = step(compiled, network, rows, device), step(twin, twin, rows, device)
        else:
            with torch.no_grad():
                got, want = compiled(*scene(rows, device)), twin(*scene(rows, device))
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(network.state_dict(), twin.state_dict())
    assert counter.frame_count == 2


@pytest.mark.parametrize("training", [True, False])
def test_norms_sums_and_relus_are_fused(training, device):
    def body(m, x):
        branch, skip = m[1](m[0](x)), m[3](m[2](x))
        kept = m[5](m[4](branch + skip))  # Its sum is needed by itself.
        return voxops.cat(m[4](kept + x), kept)

    layers = conv(3), BatchNorm(4), conv(1), BatchNorm(4), ReLU(), BatchNorm(4)
    network = on_sparse(body, *layers).to(device).train(training)
    twin, calls = copy.deepcopy(network), []

    def recording(graph, _):
        calls.extend(str(node.target) for node in graph.graph.nodes)
        return graph

    for compiled in (voxops.compile(network), voxops.compile(network, backend=recording)):
        if training:
            got, want = step(compiled, network, 50, device), step(twin, twin, 50, device)
        else:
            with torch.no_grad():
                got, want = compiled(*scene(50, device)), twin(*scene(50, device))
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(network.state_dict(), twin.state_dict())
    assert calls.count("aten.relu.default") == calls.count("aten.add.Tensor") == 1


def test_it_notices_what_a_graph_has_assumed(device):
    network = small_unet().to(device).eval()
    compiled = voxops.compile(network)
    features, coords = scene(57, device)

    @torch.no_grad()
    def check(dtype=torch.float32):
        torch.testing.assert_close(
            *(run(features.to(dtype), coords) for run in (compiled, network))
        )

    check()
    network.layers[0][0].kernel.data.mul_(2)
    network.layers[0][1].bn.running_mean = torch.ones(4, device=device)
    check()
    with torch.autocast(device, torch.bfloat16):
        check()
    network.double()
    check(torch.float64)
    assert compiled.train() is compiled and network.training
    assert copy.deepcopy(compiled).model is not network


def test_a_sparse_argument_is_refused():
    with pytest.raises(TypeError, match="build it inside"):
        voxops.compile(voxops.nn.ReLU())(sparse({0: 1}))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options", [{"backend": "cudagraphs", "dynamic": False}, {"mode": "reduce-overhead"}], ids=str
)
def test_torchs_cuda_graphs_on_alternating_clouds(options, cuda):
    network = small_unet().to(cuda).eval()
    compiled = torch.compile(network, **options)
    with torch.no_grad():
        for rows in (57, 300) * 4:
            torch.testing.assert_close(compiled(*scene(rows, cuda)), network(*scene(rows, cuda)))
